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


def hold_out(rows: Rows, fraction: float, seed: int) -> tuple[Rows, Rows]:
    """Give the rows to train on and the rows to validate on, which one row is both."""
    if len(rows) == 1:
        return rows, rows
    order = generator(seed, Purpose.MONITOR).permutation(len(rows))
    n = min(math.ceil(fraction * len(rows)), len(rows) - 1)
    return rows[np.sort(order[n:])], rows[np.sort(order[:n])]


def has_stalled(errors: Sequence[float], patience: int | None, tol: float) -> bool:
    if patience is None or len(errors) <= patience:
        return False
    return min(errors[-patience:]) >= min(errors[:-patience]) * (1 - tol)
