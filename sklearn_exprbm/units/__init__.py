"""Stochastic units, each defined by a non-decreasing activation."""

from ._base import Unit
from ._builtin import (
    ArcSinh,
    Bernoulli,
    Exp,
    Gaussian,
    NoisyTanh,
    NReLU,
    Poisson,
    ReLU,
    ReQU,
    Sinh,
    Softplus,
    SymQU,
    SymSqU,
    Tanh,
)
from ._custom import from_function
from ._drelu import DReLU
from ._groups import Categorical, Multinomial
from ._ordinal import Ordinal
from ._sharp import SharpSoftplus

__all__ = [
    "ArcSinh",
    "Bernoulli",
    "Categorical",
    "DReLU",
    "Exp",
    "Gaussian",
    "Multinomial",
    "NReLU",
    "NoisyTanh",
    "Ordinal",
    "Poisson",
    "ReLU",
    "ReQU",
    "SharpSoftplus",
    "Sinh",
    "Softplus",
    "SymQU",
    "SymSqU",
    "Tanh",
    "Unit",
    "from_function",
]
