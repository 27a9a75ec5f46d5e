"""When the rate falls, and when training stops early."""

import math
from collections.abc import Sequence

import numpy as np

from .._encoding import Rows
from .._randomness import Purpose, generator
from .._typing import Array


def epoch_rates(rate: float, epoch: int, n_epochs: int, n_batches: int) -> Array:
    """Give each batch's rate, which falls to zero over the second half of training."""
    done = (epoch + np.arange(n_batches) / n_batches) / n_epochs
    return rate * np.minimum(1, 2 * (1 - done))


def hold_out(
    rows: Rows, fraction: float, seed: int, strata: Array | None = None
) -> tuple[Rows, Rows]:
    """Give the rows to train on, some of every stratum, and those to validate on."""
    order = generator(seed, Purpose.MONITOR).permutation(len(rows))
    is_held = np.zeros(len(rows), bool)
    for group in (
        [order]
        if strata is None
        else (order[strata[order] == s] for s in np.unique(strata))
    ):
        is_held[group[: min(math.ceil(fraction * len(group)), len(group) - 1)]] = True
    return (rows[~is_held], rows[is_held]) if is_held.any() else (rows, rows)


def has_stalled(errors: Sequence[float], patience: int | None, tol: float) -> bool:
    if patience is None or len(errors) <= patience:
        return False
    return min(errors[-patience:]) >= min(errors[:-patience]) * (1 - tol)
