"""Missing values, inferred by mean field."""

from typing import Protocol

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.incomplete import observed_cells
from .._encoding.table import as_dense, has_missing
from .._model.observed import ObservedModel
from .._model.rbm import Model
from .._utils.typing import Array, Matrix

MEAN_FIELD_STEPS = 20
_SOFT_EDGE = 0.1  # in scales


class Products(Protocol):
    """A model's two passes, in NumPy or in the engine."""

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array: ...

    def visible_inputs(self, h: Array) -> Array: ...


def refuse_missing(v: Matrix, subject: str) -> None:
    if has_missing(v):
        raise ValueError(
            f"{subject} needs whole rows, but X has missing cells (NaN) or unseen "
            "categories. Drop those rows, or fill them with impute. To learn levels "
            "that no row has, declare them in a category dtype and call partial_fit."
        )


def complete(
    v: Matrix,
    products: Products,
    model: Model,
    encoder: Encoder,
    n_steps: int = MEAN_FIELD_STEPS,
) -> Matrix:
    """Start each missing value at its column's mean, and pass means up and down."""
    out = as_dense(v).copy()
    rows = np.isnan(out).any(axis=1)
    known = out[rows]
    is_missing, means = np.isnan(known), encoder.mean
    if encoder.skips_missing:
        means, n_steps = predict(known, ObservedModel(model, means), encoder), 0
    for _ in range(n_steps):
        guess = np.where(is_missing, means, known).astype(out.dtype)
        h = products.hidden_means(guess)
        inputs = model.clip_inputs(products.visible_inputs(h))
        means = np.clip(model.visible.activation(inputs), *encoder.data_range)
    out[rows] = np.where(is_missing, means, known)
    return out


def predict(v: Array, model: ObservedModel, encoder: Encoder) -> Array:
    """Give the means in one pass, if the model was trained on observed cells alone."""
    means, (low, high) = model.predict(observed_cells(v)), encoder.data_range
    # A hard clip would tie the best items, so real values only approach their range.
    below, above = (np.exp(-abs(means - edge) / _SOFT_EDGE) for edge in (low, high))
    rounding = _SOFT_EDGE * (np.log1p(below) - np.log1p(above))
    return np.clip(means, low, high) + rounding * encoder.is_gaussian


def cell_weights(v: Array, encoder: Encoder) -> Array:
    """Give 0 where missing, and elsewhere what scales a sum to a whole row's."""
    shares = encoder.layer.shares
    is_known = ~np.isnan(v)
    known_share = np.einsum("ij,j->i", is_known, shares)[:, None] / shares.sum()
    return is_known / np.where(known_share > 0, known_share, 1)
