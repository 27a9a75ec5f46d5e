"""Measures of a fitted model, and scorers for a search."""

from ._errors import imputation_error, reconstruction_error
from ._likelihood import (
    log_likelihood,
    log_likelihood_bounds,
    log_partition,
    pseudo_log_likelihood,
    variational_bound,
)
from ._samples import indirect_sampling_likelihood
from ._scorer import scorer
from ._tables import copying_score, detection_score

__all__ = [
    "copying_score",
    "detection_score",
    "imputation_error",
    "indirect_sampling_likelihood",
    "log_likelihood",
    "log_likelihood_bounds",
    "log_partition",
    "pseudo_log_likelihood",
    "reconstruction_error",
    "scorer",
    "variational_bound",
]
