"""The user's ``X``, read a few rows at a time: never copied or made dense whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from .._utils.typing import Array, Matrix
from .columns import Column, ColumnError
from .frames import columns_of, names_of

BLOCK_CELLS = 2**21
# Beyond this size, rows are shuffled by runs and within windows. See `Rows.shuffled`.
_LARGE_CELLS, _WINDOW_CELLS, _RUNS_IN_WINDOW = 2**28, 2**26, 1024


@dataclass(frozen=True)
class Table:
    """Validated rows, which no codec has read yet."""

    numbers: Matrix  # NaN marks a missing cell, and the columns of labels are zeros.
    frame: Any = None  # the DataFrame, or the array of text or objects
    library: str | None = None
    marker: Any = np.nan
    labels: frozenset[int] = frozenset()  # These columns do not hold numbers.
    errors: dict[int, ColumnError] = field(default_factory=dict)

    @classmethod
    def of_columns(cls, frame: Any, library: str, marker: Any) -> Self:
        """Read a table whose columns may each have their own type."""
        columns, labels, errors = columns_of(frame, marker), set(), {}
        numbers, is_single = np.zeros(frame.shape, order="F"), []
        for j, column in enumerate(columns):
            try:
                if not column.is_numeric:
                    labels.add(j)
                    numbers[column.codes < 0, j] = np.nan
                    continue
                numbers[:, j] = check_finite(column.numbers(), column.name)
            except ColumnError as error:
                errors[j] = error
                continue
            if column.type.kind != "boolean":
                is_single.append(column.type.name.lower() == "float32")
        dtype = np.float32 if is_single and all(is_single) else np.float64
        numbers = np.ascontiguousarray(numbers, dtype)
        table = cls(numbers, frame, library, marker, frozenset(labels), errors)
        vars(table)["columns"] = columns  # They keep what they have worked out.
        return table

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape

    @cached_property
    def names(self) -> Sequence[Any]:
        return names_of(self.frame) if self.library else range(self.shape[1])

    @cached_property
    def columns(self) -> list[Column]:
        return columns_of(self.frame, self.marker) if self.library else []

    def column(self, j: int) -> Column:
        """Give one column, of a frame or of a matrix."""
        if self.library:
            return self.columns[j]
        return Column(j, as_dense(self.numbers[:, [j]]).ravel())

    def find_missing(self, rows: slice | Array) -> Array:
        return np.isnan(as_dense(read_rows(self.numbers, rows)))


def check_finite(numbers: Array, name: Any) -> Array:
    if np.isinf(numbers).any():
        raise ColumnError(
            name, "contains infinity. Replace it with a number, or with NaN"
        )
    return numbers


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


def has_missing(block: Matrix) -> bool:
    return bool(np.isnan(block.data if issparse(block) else block).any())


def float_dtype(X: Matrix) -> np.dtype[np.floating]:
    """Give the type in which ``X`` is computed and its results are returned."""
    is_single = X.dtype.kind == "f" and X.dtype.itemsize == 4
    return np.dtype(np.float32 if is_single else np.float64)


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
        return type(self)(self.X, self.indices[positions], self.weights[positions])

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
        order = run * rng.permutation(-(-n_rows // run))[:, None] + np.arange(run)
        order = order[order < n_rows]
        for window in np.array_split(order, -(-n_rows // (run * _RUNS_IN_WINDOW))):
            rng.shuffle(window)
        return self[order]

    def read(self) -> Matrix:
        return read_rows(self.X, self.indices)

    def blocks(self, cells: int = BLOCK_CELLS) -> Iterator[Self]:
        """Cut into pieces of about ``cells`` values."""
        return (self[rows] for rows in block_slices(len(self), self.X.shape[1], cells))
