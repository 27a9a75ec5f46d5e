"""Displays in scikit-learn's manner: ``from_estimator`` computes, ``plot`` draws."""

from ._activations import ActivationDisplay
from ._conditional import ConditionalDisplay
from ._couplings import CouplingDisplay
from ._filters import FilterDisplay
from ._importances import ImportanceDisplay
from ._loss_curve import LossCurveDisplay
from ._maps import FeatureMapDisplay
from ._reconstructions import ReconstructionDisplay
from ._samples import SampleDisplay
from ._tables import TableDisplay

__all__ = [
    "ActivationDisplay",
    "ConditionalDisplay",
    "CouplingDisplay",
    "FeatureMapDisplay",
    "FilterDisplay",
    "ImportanceDisplay",
    "LossCurveDisplay",
    "ReconstructionDisplay",
    "SampleDisplay",
    "TableDisplay",
]
