"""The engines: blocks of ``float32`` rows in, updates or Gibbs sweeps out."""

from .devices import check_hardware, make_engine, make_learner
from .directed import DirectedLayer
from .engine import CompiledEngine
from .interface import BLOCK_WORK, MAX_ROWS, ChainEngine, Engine, Hardware, Learner
from .layout import check_size
from .learner import CompiledLearner
from .rates import RatesEngine
from .tempered import Ladder, TemperedEngine
from .tempered_learner import TemperedLearner
from .threads import allow_threads
from .updates import Memory, Turns, UpdateRule

__all__ = [
    "BLOCK_WORK",
    "MAX_ROWS",
    "ChainEngine",
    "CompiledEngine",
    "CompiledLearner",
    "DirectedLayer",
    "Engine",
    "Hardware",
    "Ladder",
    "Learner",
    "Memory",
    "RatesEngine",
    "TemperedEngine",
    "TemperedLearner",
    "Turns",
    "UpdateRule",
    "allow_threads",
    "check_hardware",
    "check_size",
    "make_engine",
    "make_learner",
]
