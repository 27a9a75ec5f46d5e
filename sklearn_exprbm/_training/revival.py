"""Fresh weights for hidden units that pre-training has left with nothing to say.

An RBM drops whatever the columns do not share, though the targets may depend on it, and
back-propagation cannot wake a unit that is dead or drowned in its own noise.
"""

from dataclasses import replace

import numpy as np

from .._encoding import as_dense
from .._model import Model
from .._typing import Matrix

_MIN_SIGNAL = 0.1  # a unit's variance over the rows, as a share of that of its noise
_SPREAD = 2  # of its new input, which must stand out from that noise


def revive(model: Model, v: Matrix, rng: np.random.Generator) -> Model:
    """Add random weights that spread a weak unit's input over these rows."""
    v = np.clip(as_dense(v).astype(np.float64), model.low, model.high)
    hidden, centred = model.hidden, v - v.mean(axis=0)
    inputs = hidden.limit(model.hidden_inputs(v))
    signal = hidden.activation(inputs).var(axis=0)
    is_weak = signal <= _MIN_SIGNAL * hidden.variance(inputs).mean(axis=0) + 1e-6
    if not is_weak.any() or not centred.any():
        return model
    spread = _SPREAD * min(hidden.rate_tolerance, 1)
    fresh = rng.normal(size=(v.shape[1], is_weak.sum())) * centred.any(axis=0)[:, None]
    # A floor on the columns' power keeps the weights moderate if the rows barely vary.
    fresh *= spread / np.sqrt(max((centred**2).sum() / len(v), 0.01))
    weights, bias = model.weights.copy(), model.hidden_bias.copy()
    weights[:, is_weak] += fresh
    thresholds = rng.normal(0, spread / 2, is_weak.sum())
    bias[is_weak] = thresholds - np.einsum(
        "i,ij->j", v.mean(axis=0), weights[:, is_weak]
    )
    return replace(model, weights=weights, hidden_bias=bias)
