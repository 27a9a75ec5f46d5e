"""A search for modes that annealing would not find.

Hidden units that grow fast can give nearly all the mass to a few states far from any
data. No chain gets there, so the weights of AIS look healthy while its answer is wrong.
"""

import numpy as np
from scipy.special import logsumexp

from .._layer import Layer
from .._model import Model
from .._typing import Array

_MAX_STARTS = 128
_MAX_ROUNDS = 10


def log_mass_of_modes(model: Model) -> float:
    """Give a lower bound on the log partition function, for a finite visible layer.

    The search starts from the states that drive a hidden unit hardest, either way. As
    ``F`` is convex, setting each visible unit to suit its input loses no mass.
    """
    weights, layer = model.weights.T, model.visible
    extremes = _likeliest(layer, np.vstack([weights, -weights]))
    inputs = np.einsum("ji,ji->j", extremes, np.tile(weights, (2, 1))).reshape(2, -1)
    peaks = model.hidden.antiderivative(inputs + model.hidden_bias).ravel()
    v = extremes[np.argsort(-peaks, kind="stable")[:_MAX_STARTS]]
    for _ in range(_MAX_ROUNDS):
        v = _likeliest(layer, model.visible_inputs(model.hidden_means(v)))
        v = np.unique(v, axis=0)
    return float(logsumexp(-model.free_energy(v)))


def _likeliest(layer: Layer, inputs: Array) -> Array:
    v = layer.bounds[0] + (inputs > 0)
    for _, start, stop in layer.groups:
        best = inputs[:, start:stop].argmax(axis=1)[:, None]
        v[:, start:stop] = np.arange(stop - start) == best
    return v
