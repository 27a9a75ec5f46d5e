"""Matrices that are read a block of rows at a time, and never copied whole."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.sparse import issparse

from .._utils.typing import Array, Matrix

# A block of this many cells takes 16 MB in float64. That is little memory, and yet the
# work on it outweighs Python's overhead.
BLOCK_CELLS = 2**21
# A matrix of over 1 GB in float32 may be a mapped file, so it is shuffled within
# windows of 256 MB, which any page cache holds. See `Rows.shuffled`.
_LARGE_CELLS = 2**28
_WINDOW_CELLS = 2**26
_RUNS_IN_WINDOW = 1024


class LazyMatrix(ABC):
    """A matrix whose rows are computed when they are read.

    It offers only what `read_rows` needs, so it can stand wherever `AnyMatrix` does.
    """

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    stored_width: int  # A row is computed from this many cells in memory or on a disk.
    # Training may keep a copy of the rows, unless that would defeat their purpose.
    is_cacheable = True

    @abstractmethod
    def __getitem__(self, rows: slice | Array) -> Matrix: ...


AnyMatrix: TypeAlias = Matrix | LazyMatrix


def block_slices(n_rows: int, width: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Cut rows of this width into blocks of about this many cells."""
    step = max(cells // width, 1)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def read_rows(X: AnyMatrix, rows: slice | Array) -> Matrix:
    """Take rows of ``X``. Sparse ones come as a copy, sorted and without duplicates."""
    block = X[rows]
    if issparse(block) and not block.has_canonical_format:
        block = block.copy()
        block.sum_duplicates()
    return block


def read_dense(X: AnyMatrix, rows: slice | Array) -> Array:
    return as_dense(X[rows])


def as_dense(block: Matrix) -> Array:
    return block.toarray() if issparse(block) else block


def has_missing(block: Matrix) -> bool:
    return bool(np.isnan(block.data if issparse(block) else block).any())


def float_dtype(X: AnyMatrix) -> np.dtype[np.floating]:
    """Return the type in which ``X`` is computed and its results are returned."""
    is_single = X.dtype.kind == "f" and X.dtype.itemsize == 4
    return np.dtype(np.float32 if is_single else np.float64)


def stored_width(X: AnyMatrix) -> int:
    """Count the cells in memory or on a disk that one row is read from."""
    return X.stored_width if isinstance(X, LazyMatrix) else X.shape[1]


@dataclass(frozen=True)
class Rows:
    """Some rows of ``X``, each with a positive weight."""

    X: AnyMatrix
    indices: Array
    weights: Array

    @classmethod
    def weighted(cls, X: AnyMatrix, weights: Array) -> Self:
        """Take the rows whose weight is not zero."""
        indices = np.flatnonzero(weights)
        return cls(X, indices, weights[indices])

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, positions: slice | Array) -> Self:
        return type(self)(self.X, self.indices[positions], self.weights[positions])

    def some(self, n_rows: int, rng: np.random.Generator) -> Self:
        """Choose up to this many at random, and keep their order."""
        if n_rows >= len(self):
            return self
        return self[np.sort(rng.permutation(len(self))[:n_rows])]

    def shuffled(self, rng: np.random.Generator) -> Self:
        """Return the rows in a random order, which suits a disk if there are many.

        Runs of neighbouring rows are dealt into windows, and each window is shuffled.
        A mapped file is then read once an epoch, if the page cache holds one window.
        The order depends on the size alone, so storage changes no result.
        """
        n_rows = len(self)
        width = stored_width(self.X)
        if n_rows * width <= _LARGE_CELLS:
            return self[rng.permutation(n_rows)]
        run = max(_WINDOW_CELLS // _RUNS_IN_WINDOW // width, 1)
        starts = run * rng.permutation(math.ceil(n_rows / run))
        order = starts[:, None] + np.arange(run)
        order = order[order < n_rows]
        for window in np.array_split(order, math.ceil(n_rows / run / _RUNS_IN_WINDOW)):
            rng.shuffle(window)
        return self[order]

    def read(self) -> Matrix:
        return read_rows(self.X, self.indices)

    def blocks(self, cells: int = BLOCK_CELLS) -> Iterator[Self]:
        """Cut into pieces of about ``cells`` values."""
        return (self[rows] for rows in block_slices(len(self), self.X.shape[1], cells))
