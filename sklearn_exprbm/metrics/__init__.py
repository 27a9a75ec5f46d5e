"""Measures of a fitted model, and scorers for a search."""

from ._bound import variational_bound
from ._imputation import imputation_error
from ._likelihood import log_likelihood, log_partition, pseudo_log_likelihood
from ._reconstruction import reconstruction_error
from ._samples import indirect_sampling_likelihood
from ._scorer import scorer

__all__ = [
    "imputation_error",
    "indirect_sampling_likelihood",
    "log_likelihood",
    "log_partition",
    "pseudo_log_likelihood",
    "reconstruction_error",
    "scorer",
    "variational_bound",
]
