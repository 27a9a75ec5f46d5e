"""The engine: blocks of ``float32`` rows in, updates or Gibbs sweeps out."""

from .engine import BLOCK_WORK, MAX_ROWS, Engine
from .layout import check_size
from .learner import Learner, Memory, Turns, UpdateRule

__all__ = [
    "BLOCK_WORK",
    "MAX_ROWS",
    "Engine",
    "Learner",
    "Memory",
    "Turns",
    "UpdateRule",
    "check_size",
]
