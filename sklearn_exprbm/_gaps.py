"""Missing cells, filled by mean field."""

from typing import Protocol

import numpy as np
from scipy.sparse import issparse

from ._encoding import Encoder, as_dense
from ._model import Model
from ._typing import Array, Matrix

MEAN_FIELD_STEPS = 20


class Products(Protocol):
    """A model's two passes, in NumPy or in the engine."""

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array: ...

    def visible_inputs(self, h: Array) -> Array: ...


def has_gaps(v: Matrix) -> bool:
    return bool(np.isnan(v.data if issparse(v) else v).any())


def refuse_gaps(v: Matrix, subject: str) -> None:
    if has_gaps(v):
        raise ValueError(
            f"{subject} needs whole rows, but X has missing cells (NaN) or unseen "
            "categories. Drop those rows, or fill them with impute."
        )


def complete(
    v: Matrix,
    products: Products,
    model: Model,
    encoder: Encoder,
    n_steps: int = MEAN_FIELD_STEPS,
) -> Matrix:
    """Start each gap at its column's mean, and pass means up and down."""
    if not has_gaps(v):
        return v
    out = as_dense(v).copy()
    rows = np.isnan(out).any(axis=1)
    known = out[rows]
    is_gap, means = np.isnan(known), encoder.mean
    for _ in range(n_steps):
        h = products.hidden_means(np.where(is_gap, means, known).astype(out.dtype))
        inputs = model.guard_inputs(products.visible_inputs(h))
        means = np.clip(model.visible.activation(inputs), *encoder.confines)
    out[rows] = np.where(is_gap, means, known)
    return out


def cell_weights(v: Array, encoder: Encoder) -> Array:
    """Give 0 for a gap, and for other cells what scales their sum to a whole row's."""
    shares = encoder.layer.shares
    is_known = ~np.isnan(v)
    known_share = np.einsum("ij,j->i", is_known, shares)[:, None] / shares.sum()
    return is_known / np.where(known_share > 0, known_share, 1)
