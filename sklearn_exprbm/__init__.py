"""Exponential-family restricted Boltzmann machines and deep belief nets."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from . import inspection, metrics, units
from ._classifier import DBNClassifier
from ._conversion import from_bernoulli_rbm
from ._dbn import DBN
from ._imputer import RBMImputer
from ._multiple_imputation import multiple_impute
from ._patches import PatchRBM
from ._rbm import ExpRBM
from ._regressor import DBNRegressor
from ._show_versions import show_versions
from ._tabular import TabularRBM
from ._version import __version__

__all__ = [
    "DBN",
    "DBNClassifier",
    "DBNRegressor",
    "ExpRBM",
    "PatchRBM",
    "RBMImputer",
    "TabularRBM",
    "__version__",
    "from_bernoulli_rbm",
    "inspection",
    "metrics",
    "multiple_impute",
    "show_versions",
    "units",
]


def __getattr__(name: str) -> _ModuleType:
    """Import the modules that need an extra when they are first used."""
    if name in ("dask", "plotting"):
        try:
            return _import_module(f"{__name__}.{name}")
        except ImportError as error:  # hasattr expects an AttributeError
            raise AttributeError(str(error)) from error
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
