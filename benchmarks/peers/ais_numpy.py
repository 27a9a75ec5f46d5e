"""Annealed importance sampling of a binary RBM, in float32 NumPy."""

from itertools import pairwise

import numpy as np


def log_partition(
    weights: np.ndarray,
    biases: tuple[np.ndarray, np.ndarray],
    means: tuple[np.ndarray, np.ndarray],
    n_chains: int,
    n_steps: int,
    seed: int,
) -> tuple[float, float]:
    """Give log Z and its standard error, from independent units with these means."""
    rng = np.random.default_rng(seed)
    a, c = biases
    a0, c0 = (np.log(m / (1 - m)).astype(np.float32) for m in means)

    def draw(x: np.ndarray) -> np.ndarray:
        return (rng.random(x.shape, np.float32) * (1 + np.exp(-x)) < 1).astype("f4")

    def softplus(x: np.ndarray) -> np.ndarray:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))

    v, log_weights = draw(np.tile(a0, (n_chains, 1))), np.zeros(n_chains)
    betas = np.linspace(0, 1, n_steps + 1, dtype=np.float32)
    with np.errstate(over="ignore"):
        for old, new in pairwise(betas):
            shift = v @ weights + (c - c0)
            x = c0 + new * shift
            log_weights += (new - old) * (v @ (a - a0))
            log_weights += (softplus(x) - softplus(c0 + old * shift)).sum(axis=1)
            v = draw(a0 + new * (draw(x) @ weights.T + (a - a0)))
    ratios = np.exp(log_weights - log_weights.max())
    log_base = softplus(np.r_[a0, c0].astype(float)).sum()
    return (
        log_base + log_weights.max() + np.log(ratios.mean()),
        ratios.std(ddof=1) / ratios.mean() / np.sqrt(n_chains),
    )
