"""Reading a few rows at a time, so that ``X`` is never copied or made dense whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from .._typing import Array, Matrix

BLOCK_CELLS = 2**21
# Beyond this size, rows are shuffled by runs and within windows. See `Rows.shuffled`.
_LARGE_CELLS, _WINDOW_CELLS, _RUNS_IN_WINDOW = 2**28, 2**26, 1024


def block_slices(n_rows: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    step = max(cells // width, 1)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def read_rows(X: Matrix, rows: slice | Array) -> Matrix:
    """Take rows of ``X``. Sparse ones come as a copy, sorted and without duplicates."""
    block = X[rows]
    if issparse(block) and not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def as_dense(block: Matrix) -> Array:
    return block.toarray() if issparse(block) else block


def stored_width(X: Matrix) -> int:
    """Count the cells that a row is read from, if it is worked out from others."""
    width: Any = getattr(X, "stored_width", X.shape[1])
    return width


@dataclass(frozen=True)
class Rows:
    """Some rows of ``X``, each with a positive weight."""

    X: Matrix
    indices: Array
    weights: Array

    @classmethod
    def weighted(cls, X: Matrix, weights: Array) -> Self:
        """Take the rows whose weight is not zero."""
        indices = np.flatnonzero(weights)
        return cls(X, indices, weights[indices])

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, positions: slice | Array) -> Self:
        return replace(
            self, indices=self.indices[positions], weights=self.weights[positions]
        )

    def some(self, n_rows: int, rng: np.random.Generator) -> Self:
        """Choose up to so many at random, and keep their order."""
        if n_rows >= len(self):
            return self
        return self[np.sort(rng.permutation(len(self))[:n_rows])]

    def shuffled(self, rng: np.random.Generator) -> Self:
        """Give the rows in a random order, which suits a disk if there are many.

        Runs of neighbouring rows are dealt into windows, and each window is shuffled.
        A mapped file is then read once an epoch, if the page cache holds one window.
        The order depends on the size alone, so storage changes no result.
        """
        n_rows, width = len(self), stored_width(self.X)
        if n_rows * width <= _LARGE_CELLS:
            return self[rng.permutation(n_rows)]
        run = max(_WINDOW_CELLS // _RUNS_IN_WINDOW // width, 1)
        order = (
            run * rng.permutation(-(-n_rows // run))[:, None] + np.arange(run)
        ).ravel()
        order = order[order < n_rows]
        for window in np.array_split(order, -(-n_rows // (run * _RUNS_IN_WINDOW))):
            rng.shuffle(window)
        return self[order]

    def read(self) -> Matrix:
        return read_rows(self.X, self.indices)

    def blocks(self, cells: int = BLOCK_CELLS) -> Iterator[Self]:
        """Cut into pieces of about ``cells`` values."""
        return (self[rows] for rows in block_slices(len(self), self.X.shape[1], cells))
