"""Arrays and lists of text, such as aligned sequences."""

from typing import Any

import numpy as np

from .._utils.typing import Array


def holds_text(X: Any) -> bool:
    if isinstance(X, np.ndarray):
        return X.dtype.kind in "UST" or (X.dtype == object and _are_letters(X))
    if not (isinstance(X, list) and X):
        return False
    rows = (row if isinstance(row, list | tuple) else [row] for row in X)
    return all(row and all(isinstance(cell, str) for cell in row) for row in rows)


def _are_letters(X: Array) -> bool:
    """Tell objects that are single letters, or missing, from numbers and mixtures."""
    cells = X.ravel()
    if not all(
        x is None or (isinstance(x, str) and len(x) < 2) or x != x for x in cells
    ):
        return False
    return any(isinstance(x, str) and not x.isdigit() for x in cells)


def as_letters(X: Any) -> Array:
    cure = "np.array([list(s) for s in sequences])"
    if isinstance(X, list) and len(lengths := set(map(len, X))) > 1:
        raise ValueError(
            f"The rows of X have from {min(lengths)} to {max(lengths)} letters. Align "
            f"them, with a letter such as '-' for gaps, and pass {cure}."
        )
    if isinstance(X, np.ndarray) and X.dtype.kind in "OT":
        X = np.vectorize(lambda x: x if isinstance(x, str) else "", [object])(X)
    if (letters := np.asarray(X).astype(str)).ndim != 2:
        raise ValueError(
            f"X must have a column for each site, but has the shape {letters.shape}. "
            f"For aligned sequences, pass {cure}."
        )
    return letters
