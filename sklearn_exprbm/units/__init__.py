"""Stochastic units, each defined by a non-decreasing activation."""

from ._base import Unit
from ._builtin import (
    ArcSinh,
    Bernoulli,
    Exp,
    Gaussian,
    NoisyTanh,
    Poisson,
    ReLU,
    ReQU,
    Sinh,
    Softplus,
    SymQU,
    SymSqU,
    Tanh,
)

__all__ = [
    "ArcSinh",
    "Bernoulli",
    "Exp",
    "Gaussian",
    "NoisyTanh",
    "Poisson",
    "ReLU",
    "ReQU",
    "Sinh",
    "Softplus",
    "SymQU",
    "SymSqU",
    "Tanh",
    "Unit",
]
