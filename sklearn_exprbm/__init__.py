"""Exponential-family restricted Boltzmann machines and deep belief nets."""

from . import metrics, units
from ._classifier import DBNClassifier
from ._dbn import DBN
from ._imputer import RBMImputer
from ._rbm import ExpRBM
from ._regressor import DBNRegressor
from ._show_versions import show_versions
from ._version import __version__

__all__ = [
    "DBN",
    "DBNClassifier",
    "DBNRegressor",
    "ExpRBM",
    "RBMImputer",
    "__version__",
    "metrics",
    "show_versions",
    "units",
]
