"""The user's ``X``, read a few rows at a time: never copied or made dense whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from .._utils.typing import Array, Matrix
from .frames import ColumnType, adapter
from .levels import meaning
from .report import Report, column_error

BLOCK_CELLS = 2**21
# Beyond this size, rows are shuffled by runs and within windows. See `Rows.shuffled`.
_LARGE_CELLS, _WINDOW_CELLS, _RUNS_IN_WINDOW = 2**28, 2**26, 1024
_INFINITE = "contains infinity. Replace it with a number, or with NaN"


@dataclass(frozen=True)
class Table:
    """Validated rows, which no codec has read yet."""

    numbers: Matrix  # with NaN where a cell is missing, and zeros in columns of labels
    labels: dict[int, Array] = field(default_factory=dict)  # with None where missing
    frame: Any = None  # the DataFrame that it came from
    library: str | None = None
    infinite: Sequence[int] = ()  # a frame's columns in which NaN replaced infinity

    @classmethod
    def of_mixed_frame(cls, frame: Any, name: str) -> Self:
        library, labels, is_single = adapter(name), {}, []
        numbers = np.zeros(frame.shape, order="F")
        for j, column in enumerate(library.columns(frame)):
            dtype = library.describe(column)
            if dtype.kind in ("real", "integer", "boolean"):
                numbers[:, j] = library.numbers(column)
                if dtype.kind != "boolean":
                    is_single.append(dtype.name.lower() == "float32")
            else:
                labels[j] = library.objects(column)
        infinite = np.flatnonzero(np.isinf(numbers).any(axis=0)).tolist()
        numbers[np.isinf(numbers)] = np.nan
        precision = np.float32 if is_single and all(is_single) else np.float64
        return cls(
            np.ascontiguousarray(numbers, precision), labels, frame, name, infinite
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape

    @cached_property
    def names(self) -> Sequence[Any]:
        positions = range(self.shape[1])
        return (
            list(getattr(self.frame, "columns", positions))
            if self.library
            else positions
        )

    @cached_property
    def columns(self) -> list[Any]:
        """A frame's own columns."""
        return adapter(self.library).columns(self.frame) if self.library else []

    @cached_property
    def types(self) -> list[ColumnType]:
        return [adapter(self.library).describe(column) for column in self.columns]

    def labels_in(self, start: int, stop: int) -> list[int]:
        return (
            [j for j in range(start, stop) if j in self.labels] if self.labels else []
        )

    def precision(self, column: int) -> type[np.floating]:
        """Give the type of a column's floats, before they joined the others."""
        name = self.types[column].name if self.library else self.numbers.dtype.name
        return (
            np.float32 if name.lower() in ("float32", "float[pyarrow]") else np.float64
        )

    def values(self, column: int, is_exact: bool = False) -> list[Any]:
        """List a column's cells, with None for those that are missing.

        A frame's numbers keep their own type if ``is_exact``, or if floats round them.
        """
        if column in self.labels:
            return self.labels[column].tolist()
        numbers = as_dense(self.numbers[:, [column]]).ravel()
        if self.library and (is_exact or (abs(numbers.astype(float)) >= 2**53).any()):
            return adapter(self.library).objects(self.columns[column]).tolist()
        return [x if x == x else None for x in numbers.tolist()]

    def parse(self, column: int) -> Array:
        """Read a column of labels as numbers, or refuse it."""
        name, dtype, cells = self.names[column], self.types[column], self.labels[column]
        if not dtype.holds_labels:
            held = "dates or times" if dtype.kind == "time" else f"{dtype.name} values"
            cure = "Turn them into numbers or categories, or drop it"
            cure += ". A TabularRBM takes them as they are" * (dtype.kind == "time")
            raise column_error(name, f"holds {held}. {cure}")
        try:
            numbers = np.array(
                [np.nan if x is None else float(meaning(x)) for x in cells]
            )
        except ValueError as error:
            text = next(
                x
                for x in cells
                if x is not None
                and isinstance(meaning(x), str)
                and str(meaning(x)) != "nan"
            )
            cure = "Convert it, or make it a missing value"
            raise column_error(
                name, f"must hold numbers, but holds {text!r}. {cure}"
            ) from error
        if np.isinf(numbers).any():
            raise column_error(name, _INFINITE)
        return numbers

    def start_report(self) -> Report:
        """Give the errors that no codec could mend."""
        errors = {j: str(column_error(self.names[j], _INFINITE)) for j in self.infinite}
        return Report(errors)

    def find_missing(self, rows: slice) -> Array:
        is_missing = np.isnan(as_dense(read_rows(self.numbers, rows)))
        for j, cells in self.labels.items():
            is_missing[:, j] = [x is None for x in cells[rows]]
        return is_missing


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


def library_of(X: object) -> str | None:
    """Name the library if ``X`` is one of its DataFrames."""
    for cls in type(X).__mro__:
        library = cls.__module__.partition(".")[0]
        if cls.__name__ == "DataFrame" and library in ("pandas", "polars"):
            return library
    return None
