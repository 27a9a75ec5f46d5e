"""Reading a few rows at a time, so that ``X`` is never copied or made dense whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from scipy.sparse import issparse

from .._typing import Array, Matrix

BLOCK_CELLS = 2**21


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


@dataclass(frozen=True)
class Rows:
    """Some rows of ``X``, each with a positive weight."""

    X: Matrix
    indices: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, positions: slice | Array) -> Self:
        return replace(
            self, indices=self.indices[positions], weights=self.weights[positions]
        )

    def read(self) -> Matrix:
        return read_rows(self.X, self.indices)

    def blocks(self, cells: int = BLOCK_CELLS) -> Iterator[Self]:
        """Cut into pieces of about ``cells`` values."""
        return (self[rows] for rows in block_slices(len(self), self.X.shape[1], cells))
