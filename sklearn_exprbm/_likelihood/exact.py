"""The log partition function without sampling."""

import numpy as np
from scipy.special import logsumexp

from .._encoding import block_slices
from .._model import Model
from .._progress import show_progress
from .._tractable import gaussian_coupling

MAX_ENUMERATED_UNITS = 25
_CACHED_CELLS = 2**16


def enumerate_visible(model: Model, verbose: int) -> float:
    """Sum over every state of a binary visible layer."""
    n_units = model.visible.size
    if n_units > MAX_ENUMERATED_UNITS:
        raise ValueError(
            f"Enumeration is limited to a binary layer of {MAX_ENUMERATED_UNITS} "
            f"units, and the smallest here has {n_units}. Use method='ais'."
        )
    n_states, parts = 2**n_units, []
    with show_progress(verbose, n_states, "states") as progress:
        for block in block_slices(n_states, max(model.weights.shape), _CACHED_CELLS):
            numbers = np.arange(*block.indices(n_states))[:, None]
            v = model.visible.bounds[0] + ((numbers >> np.arange(n_units)) & 1)
            parts.append(logsumexp(-model.free_energy(v)))
            progress.advance(len(v))
    return float(logsumexp(parts))


def integrate_gaussians(model: Model) -> float:
    """Integrate two Gaussian layers.

    With ``v = bias + noise * z``, it is the mean of ``exp(|x + M'z|^2 / 2)`` over a
    standard normal ``z``, where ``x`` is the hidden input at ``z = 0``.
    """
    coupling = gaussian_coupling(model)
    x = model.hidden_inputs(model.visible_bias.astype(np.float64))
    _, gains, directions = np.linalg.svd(coupling, full_matrices=False)
    slack = 1 - gains**2
    pulls = gains * (directions @ x)
    return float(x @ x + (pulls**2 / slack - np.log(slack)).sum()) / 2
