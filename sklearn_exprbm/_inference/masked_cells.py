"""Masking known cells, to see how well a model fills them."""

import numpy as np
from scipy.special import kl_div

from .._encoding.matrix import (
    AnyMatrix,
    block_slices,
)
from .._utils.typing import Array
from ..units import Multinomial
from .conditional import Conditional

_MARGIN = 1e-6  # This keeps the error of a confident wrong guess finite.


def masked_cell_errors(
    conditional: Conditional, X: AnyMatrix, fraction: float, rng: np.random.Generator
) -> Array:
    """Return each row's error on a ``fraction`` of its cells, scaled to a whole row.

    The ramps of a number, or the levels of a label, are masked together.
    """
    model = conditional.model
    layer = conditional.encoder.layer
    firsts = np.flatnonzero(layer.starts_variable)
    widths = np.diff(firsts, append=layer.size)
    out = np.empty(X.shape[0])
    for rows in block_slices(*X.shape):
        v = conditional.encoder.encode_dense(X, rows, np.float64)
        is_known = ~np.isnan(v)
        may_mask = is_known & ~layer.mask(Multinomial)
        is_masked = np.repeat(_choose(may_mask[:, firsts], fraction, 1, rng), widths, 1)
        shown = np.where(is_masked, np.nan, v)
        # Counts are masked as zeros, and are scored on how they share their total. So
        # at least two are masked, as one would have all of that total.
        for group in layer.counts:
            is_masked[:, group] = _choose(is_known[:, group], fraction, 2, rng)
            left = np.where(is_masked[:, group], 0, v[:, group])
            shown[:, group] = _scaled_like(left, v[:, group])

        means = conditional.means(shown)
        cells = layer.divergence(layer.finite_inverse(means, _MARGIN), np.nan_to_num(v))
        for group in layer.counts:
            expected = layer.activation(model.visible_inputs(model.hidden_means(means)))
            truth = np.where(is_masked[:, group], v[:, group], 0)
            guess = is_masked[:, group] * np.maximum(expected[:, group], _MARGIN)
            cells[:, group] = kl_div(truth, _scaled_like(guess, truth))
        n_masked = np.maximum(is_masked[:, firsts].sum(axis=1), 1)
        out[rows] = np.where(is_masked, cells, 0).sum(axis=1) * len(firsts) / n_masked
    return out


def _choose(
    is_known: Array, fraction: float, least: int, rng: np.random.Generator
) -> Array:
    """Mark a random fraction of each row's known cells, and at least this many."""
    ranks = np.where(is_known, rng.random(is_known.shape), 1).argsort().argsort()
    wanted = np.ceil(fraction * is_known.sum(axis=1, keepdims=True))
    return is_known & (ranks < np.maximum(wanted, least))


def _scaled_like(counts: Array, other: Array) -> Array:
    """Scale each row of counts to the total of the other's row."""
    totals = counts.sum(axis=1, keepdims=True)
    return counts * other.sum(axis=1, keepdims=True) / np.where(totals > 0, totals, 1)
