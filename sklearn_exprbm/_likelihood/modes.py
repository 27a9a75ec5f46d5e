"""A search for modes that annealing would not find.

Hidden units that grow fast can give nearly all the mass to a few states far from any
data. No chain gets there, so the weights of AIS look healthy while its answer is wrong.
"""

import numpy as np
from scipy.special import logsumexp

from .._model import Model

_MAX_STARTS = 128
_MAX_ROUNDS = 10


def log_mass_of_modes(model: Model) -> float:
    """Give a lower bound on the log partition function, for a binary visible layer.

    The search starts from the states that drive a hidden unit hardest, either way. As
    ``F`` is convex, setting each visible unit by the sign of its input loses no mass.
    """
    low = model.visible.bounds[0]
    signs = np.vstack([model.weights.T > 0, model.weights.T < 0])
    own_weights = np.tile(model.weights.T, (2, 1))
    extremes = np.einsum("ji,ji->j", low + signs, own_weights).reshape(2, -1)
    peaks = model.hidden.antiderivative(extremes + model.hidden_bias).ravel()
    v = low + signs[np.argsort(-peaks, kind="stable")[:_MAX_STARTS]]
    for _ in range(_MAX_ROUNDS):
        v = np.unique(low + (model.visible_inputs(model.hidden_means(v)) > 0), axis=0)
    return float(logsumexp(-model.free_energy(v)))
