"""Draws given some cells, by chains that start at free samples which suit those cells.

A model is accurate near its data, but a long chain with few known cells drifts away
from there. So each row takes its start from a pool of free samples, in proportion to
the chance of its known cells. If many samples suit the row, that is already a draw from
the conditional, and the chain need only make it a new row.
"""

import numpy as np
from scipy.special import softmax

from ..._encoding.matrix import block_slices
from ..._model.rbm import Model
from ..._utils.randomness import Purpose, generator
from ..._utils.typing import Array
from ..conditional import Conditional

# A row needs only a short chain if its effective number of suitable starts is so large.
_ENOUGH_STARTS = 10
_SHORT_BURN_IN = 1


def pool_size(n_samples: int) -> int:
    """Offer each row several starts, but keep the cost of the pool bounded."""
    return min(max(4 * n_samples, 2000), 10_000)


def sample_given(
    conditional: Conditional, v: Array, pool: Array, burn_in: int | None
) -> Array:
    """Draw the cells of ``v`` that are NaN. None chooses each row's burn-in."""
    rng = generator(conditional.seed, Purpose.GIVEN)
    picks, is_settled = _pick_starts(conditional.model, v, pool, rng)
    is_short = is_settled[:, None] & (burn_in is None)
    start = np.where(np.isnan(v), pool[picks], v)
    # A row without missing cells is left alone. So the first call, in which the rows of
    # short chains are filled in, runs only the long chains, and the second the rest.
    long = conditional.draw(np.where(is_short, start, v), start, burn_in)
    return conditional.draw(np.where(is_short, v, long), start, _SHORT_BURN_IN)


def _pick_starts(
    model: Model, v: Array, pool: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Pick a sample of the pool for each row, and tell whether many would have done.

    Given a sample's hidden state, the cells are independent, and each has the
    log-probability ``(value * input - F(input)) / dispersion``, up to a constant.
    """
    layer = model.visible
    inputs = model.clip_inputs(model.visible_inputs(model.sample_hidden(pool, rng)))
    inputs = inputs.astype(np.float64)
    slopes = inputs / layer.dispersion
    normalizers = layer.antiderivative(inputs) / layer.dispersion
    picks = np.empty(len(v), np.intp)
    n_effective = np.empty(len(v))
    for rows in block_slices(len(v), len(pool)):
        # The rows are often all alike. Infinity, unlike NaN, equals itself.
        marked = np.nan_to_num(v[rows], nan=np.inf)
        distinct, at = np.unique(marked, return_inverse=True, axis=0)
        is_known = np.isfinite(distinct)
        log_chances = np.where(is_known, distinct, 0) @ slopes.T
        chances = softmax(log_chances - is_known @ normalizers.T, axis=1)
        running = chances.cumsum(axis=1)[at]
        picks[rows] = (running < rng.random((len(at), 1)) * running[:, -1:]).sum(axis=1)
        n_effective[rows] = 1 / (chances**2).sum(axis=1)[at]
    return picks, n_effective >= _ENOUGH_STARTS
