"""The variational lower bound on a deep belief net's likelihood."""

from collections.abc import Sequence

import numpy as np

from .._encoding.matrix import AnyMatrix, block_slices
from .._inference.passes import Inference
from .._model.tractable import BINARY
from .._utils.progress import show_progress
from .._utils.typing import Array


def check_binary(stack: Sequence[Inference]) -> None:
    """Refuse a net whose layers below the top do not have binary hidden states."""
    for i, layer in enumerate(stack[:-1]):
        hidden = layer.model.hidden
        if not hidden.mask(*BINARY).all() or hidden != stack[i + 1].model.visible:
            raise ValueError(
                "The bound needs every hidden layer below the top one to be "
                "'bernoulli' or 'tanh', in both RBMs that share it, and that of "
                f"layers[{i}] is not."
            )


def draw_bounds(
    stack: Sequence[Inference],
    X: AnyMatrix,
    n_draws: int,
    rng: np.random.Generator,
    verbose: int,
) -> Array:
    """Draw ``log p(v, h) - log Q(h | v)`` for each row, but for the top ``log Z``.

    The result has the shape (n_draws, n_rows).
    """
    *below, top = stack
    encoder = stack[0].encoder
    out = np.zeros((n_draws, X.shape[0]))
    width = max(max(layer.model.weights.shape) for layer in stack)
    with show_progress(verbose, out.size, "draws") as progress:
        for rows in block_slices(X.shape[0], width):
            data = encoder.encode_dense(X, rows, np.float64)
            for total in out[:, rows]:
                v = data
                for layer in below:
                    hidden = layer.model.hidden
                    inputs = layer.model.hidden_inputs(v)
                    h = hidden.sample(inputs, rng)
                    # These terms are -log Q(h | v), and the cells are log p(v | h).
                    total += hidden.input_terms(inputs, h).sum(axis=1)
                    down = layer.downward
                    cells = down.visible.log_probability(down.visible_inputs(h), v)
                    total += cells[:, ~layer.encoder.is_constant].sum(axis=1)
                    v = h
                total -= top.model.free_energy(v)
                progress.advance(len(v))
    return out - encoder.log_scale
