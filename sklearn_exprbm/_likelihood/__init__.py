"""Likelihoods: the partition function, and the measures that do without it."""

from .bound import check_binary, draw_bounds
from .indirect import indirect_likelihood
from .likelihood import Likelihood

__all__ = ["Likelihood", "check_binary", "draw_bounds", "indirect_likelihood"]
