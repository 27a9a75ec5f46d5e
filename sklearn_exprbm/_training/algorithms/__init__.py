"""The negative phases of RBM training, by the name that ``algorithm`` takes."""

from .cd import ContrastiveDivergence
from .fpcd import FastPersistentCD
from .pcd import PersistentCD
from .restarted_pcd import RestartedPCD
from .tempering import ParallelTempering

ALGORITHMS = {
    "cd": ContrastiveDivergence(),
    "pcd": PersistentCD(),
    "restarted_pcd": RestartedPCD(),
    "fpcd": FastPersistentCD(),
    "pt": ParallelTempering(),
}
