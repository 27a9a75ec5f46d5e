"""Hiding known cells from a model, to see how well it fills them."""

import numpy as np
from scipy.special import kl_div

from .._encoding.matrix import (
    AnyMatrix,
    block_slices,
)
from .._utils.typing import Array
from ..units import Multinomial
from .conditional import Conditional

_MARGIN = 1e-6  # keeps the error of a confident wrong guess finite


def hidden_cell_errors(
    conditional: Conditional, X: AnyMatrix, fraction: float, rng: np.random.Generator
) -> Array:
    model, encoder = conditional.model, conditional.encoder
    layer, out = encoder.layer, np.empty(X.shape[0])
    firsts = np.flatnonzero(layer.starts_variable)
    for rows in block_slices(*X.shape):
        v = encoder.encode_dense(X, rows, np.float64)
        is_known = ~np.isnan(v)
        is_single = (is_known & ~layer.mask(Multinomial))[:, firsts]
        chosen = _choose(is_single, fraction, 1, rng)
        is_hidden = np.repeat(chosen, np.diff(np.r_[firsts, layer.size]), axis=1)
        for group in layer.counts:  # a single count would follow from the hidden total
            is_hidden[:, group] = _choose(is_known[:, group], fraction, 2, rng)
        shown = np.where(is_hidden, np.nan, v)
        for group in layer.counts:
            left = np.where(is_hidden[:, group], 0, v[:, group])
            shown[:, group] = _scaled_like(left, v[:, group])
        means = conditional.means(shown)
        cells = layer.divergence(layer.finite_inverse(means, _MARGIN), np.nan_to_num(v))
        # Counts are scored on how the hidden ones are shared among their columns.
        for group in layer.counts:
            expected = layer.activation(model.visible_inputs(model.hidden_means(means)))
            truth = np.where(is_hidden[:, group], v[:, group], 0)
            guess = is_hidden[:, group] * np.maximum(expected[:, group], _MARGIN)
            cells[:, group] = kl_div(truth, _scaled_like(guess, truth))
        errors = np.where(is_hidden, cells, 0).sum(axis=1)
        n_hidden = np.maximum(is_hidden[:, firsts].sum(axis=1), 1)
        out[rows] = errors * len(firsts) / n_hidden
    return out


def _choose(
    is_known: Array, fraction: float, least: int, rng: np.random.Generator
) -> Array:
    ranks = np.where(is_known, rng.random(is_known.shape), 1).argsort().argsort()
    wanted = np.ceil(fraction * is_known.sum(axis=1, keepdims=True))
    return is_known & (ranks < np.maximum(wanted, least))


def _scaled_like(counts: Array, other: Array) -> Array:
    totals = counts.sum(axis=1, keepdims=True)
    return counts * other.sum(axis=1, keepdims=True) / np.where(totals > 0, totals, 1)
