"""A finite variable given the rest of its row, with the hidden units summed out."""

from itertools import product

import numpy as np
from scipy.special import softmax

from .._encoding.encoder import Encoder
from .._encoding.table import as_dense, block_slices
from .._model.rbm import Model
from .._model.tractable import Variable, list_variables
from .._utils.typing import Array
from .missing import complete

_MEAN_FIELD_STEPS, _ROUNDS = 3, 2
_CACHED_CELLS = 2**15


def state_logits(model: Model, rest: Array, variable: Variable) -> Array:
    """Give the log odds of each state, from the hidden inputs without the variable."""
    shifts = variable.states @ model.weights[variable.columns]
    logits = np.empty((len(rest), len(shifts)))
    for rows in block_slices(len(rest), shifts.size, _CACHED_CELLS):
        logits[rows] = model.hidden.antiderivative(rest[rows, None] + shifts).sum(
            axis=2
        )
    return (
        logits
        + variable.states @ model.visible.bias[variable.columns]
        + variable.log_base
    )


def exact_means(v: Array, model: Model, encoder: Encoder) -> Array:
    """Give the means of the missing variables of a finite visible layer.

    They are exact for one in a row. Several are updated in turn, each with the others
    at their means. A chain does worse here, as it may wander far from the data.
    """
    means = as_dense(complete(v, model, model, encoder, _MEAN_FIELD_STEPS))
    inputs, is_missing = model.hidden_inputs(means), np.isnan(v)
    counts = is_missing[:, model.visible.starts_variable].sum(axis=1)
    for number, variable in product(range(_ROUNDS), list_variables(model.visible)):
        own = variable.columns
        rows = np.flatnonzero(is_missing[:, own.start] & (counts > min(number, 1)))
        rest = inputs[rows] - means[rows, own] @ model.weights[own]
        chances = softmax(state_logits(model, rest, variable), axis=1)
        means[rows, own] = chances @ variable.states
        inputs[rows] = rest + means[rows, own] @ model.weights[own]
    return means
