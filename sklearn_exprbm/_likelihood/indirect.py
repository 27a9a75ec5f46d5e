"""Indirect sampling likelihood (Breuleux et al. 2011)."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from .._encoding.matrix import block_slices, read_dense
from .._utils.typing import Array, Matrix

# At 0.5 the kernel is flat, and at 1 its logarithm is infinite. The grid lies between.
_BETAS = np.linspace(0.5 + 1e-6, 1 - 1e-6, 51)


def indirect_likelihood(
    samples: Matrix, valid: Matrix, test: Matrix
) -> tuple[float, float]:
    """Return the test rows' mean log-density, and the ``beta`` that suits ``valid``."""
    log_shares = _log_distance_shares(samples, valid)
    # A mixture can have several peaks, so a grid comes before the local search.
    best = int(np.argmax([_log_density(log_shares, beta) for beta in _BETAS]))
    neighbours = _BETAS[max(best - 1, 0) : best + 2]
    beta = minimize_scalar(
        lambda beta: -_log_density(log_shares, beta),
        bounds=(neighbours[0], neighbours[-1]),
        method="bounded",
        options={"xatol": 1e-7},
    ).x
    return _log_density(_log_distance_shares(samples, test), beta), float(beta)


def _log_density(log_shares: Array, beta: float) -> float:
    """Return the rows' mean log-density, which depends only on their distances."""
    distances = np.arange(log_shares.shape[1])
    log_kernel = distances[::-1] * np.log(beta) + distances * np.log1p(-beta)
    return float(logsumexp(log_shares + log_kernel, axis=1).mean())


def _log_distance_shares(samples: Matrix, X: Matrix) -> Array:
    """Find, for each row, the share of the samples at each Hamming distance."""
    n_samples, width = samples.shape
    counts = np.zeros((X.shape[0], width + 1))
    for some in block_slices(n_samples, width):
        signs = _signs(samples, some)
        for rows in block_slices(X.shape[0], max(len(signs), width)):
            # A product of signs is the agreements less the disagreements.
            distances = (width - _signs(X, rows) @ signs.T).astype(np.intp) // 2
            for count, row in zip(counts[rows], distances, strict=True):
                count += np.bincount(row, minlength=width + 1)
    with np.errstate(divide="ignore"):
        return np.log(counts / n_samples)


def _signs(X: Matrix, rows: slice) -> Array:
    return 2 * read_dense(X, rows).astype(np.float32) - 1
