"""The weights of columns that never leave a bound, such as a pixel that is never lit.

No row holds them in check, and together they can make false modes that outweigh all the
data. So a fitted model goes without them, and only training takes them up again.
"""

from dataclasses import replace

import numpy as np

from .._encoding import Encoder
from .._model import Model
from .._rates import Rates
from .._typing import Array


def unlink(model: Model, encoder: Encoder, rates: Rates) -> dict[str, Array]:
    """Fold the weights into the biases, which keeps the training rows' features."""
    low, high = encoder.edges
    is_pinned = (low == high) & np.equal(model.visible.bounds, low).any(axis=0)
    if not is_pinned.any():
        return {}
    weights = model.weights[is_pinned]
    visible = np.einsum("ij,j->i", weights, rates.hidden)
    hidden = np.einsum("ij,i->j", weights, low[is_pinned])
    model.visible_bias[is_pinned] += visible
    model.hidden_bias += hidden
    model.weights[is_pinned] = 0
    return {
        "columns": is_pinned,
        "weights": weights,
        "visible": visible,
        "hidden": hidden,
    }


def relink(model: Model, unlinked: dict[str, Array]) -> Model:
    """Undo `unlink` in a copy, so that training goes on as if it had never stopped."""
    if not unlinked:
        return model
    weights, visible_bias = np.array(model.weights), np.array(model.visible_bias)
    weights[unlinked["columns"]] += unlinked["weights"]
    visible_bias[unlinked["columns"]] -= unlinked["visible"]
    hidden_bias = model.hidden_bias - unlinked["hidden"]
    return replace(
        model, weights=weights, visible_bias=visible_bias, hidden_bias=hidden_bias
    )
