"""The log partition function without sampling."""

import math

import numpy as np
from scipy.special import logsumexp

from .._encoding.matrix import block_slices
from .._model.layer import Layer
from .._model.rbm import Model
from .._model.tractable import count_states, gaussian_coupling, list_variables
from .._utils.progress import show_progress
from .._utils.typing import Array

MAX_ENUMERATED_UNITS = 25  # Each further unit would double the time.
_CACHED_CELLS = 2**16  # Blocks are small, so that they stay in the processor's cache.


def enumerate_visible(model: Model, verbose: int) -> float:
    """Sum over every state of a finite visible layer."""
    n_states = count_states(model.visible)
    if n_states > 2**MAX_ENUMERATED_UNITS:
        raise ValueError(
            f"Enumeration is limited to a binary layer of {MAX_ENUMERATED_UNITS} "
            f"units, but the smallest layer here has as many states as "
            f"{math.log2(n_states):.4g} binary units. Use method='ais'."
        )
    parts = []
    with show_progress(verbose, n_states, "states") as progress:
        for block in block_slices(n_states, max(model.weights.shape), _CACHED_CELLS):
            v = _states(model.visible, np.arange(*block.indices(n_states)))
            parts.append(logsumexp(-model.free_energy(v)))
            progress.advance(len(v))
    return float(logsumexp(parts))


def _states(layer: Layer, numbers: Array) -> Array:
    """Return the layer's states that have these numbers, with a digit for each unit."""
    states = [variable.states(layer) for variable in list_variables(layer)]
    digits = np.unravel_index(numbers, list(map(len, states)))
    return np.hstack([own[digit] for own, digit in zip(states, digits, strict=True)])


def integrate_gaussians(model: Model) -> float:
    """Integrate two Gaussian layers.

    With ``v = bias + noise * z``, it is the mean of ``exp(|x + M'z|^2 / 2)`` over a
    standard normal ``z``, where ``x`` is the hidden input at ``z = 0``.
    """
    coupling = gaussian_coupling(model)
    x = model.hidden_inputs(model.visible.bias.astype(np.float64))
    _, gains, directions = np.linalg.svd(coupling, full_matrices=False)
    slack = 1 - gains**2
    shifts = gains * (directions @ x)
    return float(x @ x + (shifts**2 / slack - np.log(slack)).sum()) / 2
