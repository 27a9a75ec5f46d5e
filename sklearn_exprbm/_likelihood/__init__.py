"""Likelihoods: the partition function, and the measures that do without it."""

from .indirect import indirect_likelihood
from .likelihood import Likelihood

__all__ = ["Likelihood", "indirect_likelihood"]
