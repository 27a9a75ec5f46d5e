"""The engine: blocks of ``float32`` rows in, updates or Gibbs sweeps out."""

from .directed import DirectedLayer
from .engine import BLOCK_WORK, MAX_ROWS, Engine, chain_groups
from .layout import check_size
from .learner import Learner, Memory, Turns, UpdateRule
from .rates import RatesEngine
from .tempered import Ladder, TemperedEngine
from .tempered_learner import TemperedLearner

__all__ = [
    "BLOCK_WORK",
    "MAX_ROWS",
    "DirectedLayer",
    "Engine",
    "Ladder",
    "Learner",
    "Memory",
    "RatesEngine",
    "TemperedEngine",
    "TemperedLearner",
    "Turns",
    "UpdateRule",
    "chain_groups",
    "check_size",
]
