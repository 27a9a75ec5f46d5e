"""Sampling: Markov chains, and the methods that run them."""

from .chains import Plan
from .sampler import Sampler

__all__ = ["Plan", "Sampler"]
