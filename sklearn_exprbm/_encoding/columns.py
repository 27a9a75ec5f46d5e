"""One column of the user's table, whichever library holds it.

A frame's column is a narwhals Series, and any other column is an array. Both are read
as numbers, or as their distinct values.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.typing import Array
from .dtypes import ColumnType, describe_objects, describe_series
from .levels import meaning


class ColumnError(ValueError):
    """A column cannot be used. The arguments are its name and the problem."""

    def __str__(self) -> str:
        return "Column {!r} {}.".format(*self.args)


def is_missing(cell: Any) -> bool:
    """Recognise None, and all that differs from itself: NaN, NaT and ``pd.NA``."""
    differs = cell != cell  # For pd.NA this is pd.NA, which has no truth value.
    return cell is None or not (differs is False or differs is np.False_)


def take_objects(values: Sequence[Any], codes: Array) -> Array:
    """Return the value at each code, or None for -1, in an array of objects."""
    # Unlike `np.array`, this leaves a value that is a tuple in one piece.
    return np.fromiter([*values, None], object)[codes]


@dataclass(frozen=True)
class Column:
    """A column's cells. Those that equal the ``marker`` are missing too."""

    name: Any
    cells: Any  # a narwhals Series, or an array
    marker: Any = np.nan

    @cached_property
    def type(self) -> ColumnType:
        if not isinstance(self.cells, np.ndarray):
            is_pandas = self.cells.implementation.is_pandas()
            if is_pandas and self.cells.to_native().dtype == object:
                return describe_objects(self.values, "object")
            return describe_series(self.cells)
        if self._has_numeric_dtype:
            return ColumnType("real", self.cells.dtype)
        dtype = "object" if self.cells.dtype == object else "str"
        # Single letters are taken on trust. Longer texts may be numbers or ids.
        if self.values and all(isinstance(x, str) and len(x) == 1 for x in self.values):
            return ColumnType("category", dtype)
        return describe_objects(self.values, dtype)

    @property
    def values(self) -> list[Any]:
        """The distinct known cells, as Python objects."""
        return self._factorized[0]

    @property
    def codes(self) -> Array:
        """The position of each cell in `values`, or -1 if it is missing."""
        return self._factorized[1]

    @cached_property
    def has_exact_numbers(self) -> bool:
        """Whether it holds decimals or long integers, which floats would change."""
        if self.type.kind == "integer":
            return bool((abs(self.numbers()) >= 2**53).any())
        return self.type.kind == "decimal"

    def numbers(self) -> Array:
        """Read the cells as floats, with NaN for the missing ones."""
        if not self._has_numeric_dtype:
            return self.spread([self._number(value) for value in self.values])
        numbers = self._floats()
        marker = meaning(self.marker)
        if isinstance(marker, str):
            return numbers
        # The marker must be rounded as the cells were.
        float_type = np.float32 if self.type.is_single else np.float64
        return np.where(numbers == float_type(float(marker)), np.nan, numbers)

    def spread(self, numbers: Sequence[float] | Array) -> Array:
        """Turn a number for each of `values` into one for each cell, or into NaN."""
        return np.append(np.asarray(numbers, float), np.nan)[self.codes]

    def objects(self) -> Array:
        """Return the cells as Python objects, with None for the missing ones."""
        return take_objects(self.values, self.codes)

    def tally(self, rows: Array) -> Counter[Any]:
        """Count how many of some rows hold each value that occurs among them."""
        # NumPy counts far faster, where floats hold the cells exactly.
        if self._has_numeric_dtype and not self.has_exact_numbers:
            numbers = self.numbers()[rows]
            found, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
            values = found.tolist()
        else:
            codes = self.codes[rows]
            found, counts = np.unique(codes[codes >= 0], return_counts=True)
            values = take_objects(self.values, found)
        return Counter(dict(zip(values, counts.tolist(), strict=True)))

    @property
    def _has_numeric_dtype(self) -> bool:
        if isinstance(self.cells, np.ndarray):
            return self.cells.dtype.kind in "biuf"
        return self.type.is_numeric and self.type.name != "object"

    def _floats(self) -> Array:
        if isinstance(self.cells, np.ndarray):
            return self.cells.astype(float)
        native = self.cells.to_native()
        if self.cells.implementation.is_polars():
            return self.cells.cast(nw.Float64).to_numpy()
        if self.cells.implementation.is_pyarrow():  # narwhals would refuse to round.
            return native.cast("float64", safe=False).to_numpy()
        return native.to_numpy(float, na_value=np.nan)  # narwhals fails on sparse ones.

    @cached_property
    def _factorized(self) -> tuple[list[Any], Array]:
        is_array = isinstance(self.cells, np.ndarray)
        cells = self.cells.tolist() if is_array else self.cells.to_list()
        index: dict[Any, int] = {}
        try:
            codes = np.array([index.setdefault(x, len(index)) for x in cells], np.intp)
        except TypeError as error:
            problem = f"holds lists or other collections ({error}). Split or drop it"
            raise ColumnError(self.name, problem) from error

        markers = set() if is_missing(self.marker) else {meaning(self.marker)}
        if is_array and not self._has_numeric_dtype:
            markers.add("")  # An array of text has no other way to leave a cell empty.
        is_known = [
            not (is_missing(x) or (markers and meaning(x) in markers)) for x in index
        ]
        positions = np.where(is_known, np.cumsum(is_known, dtype=np.intp) - 1, -1)
        return list(compress(index, is_known)), positions[codes]

    def _number(self, value: Any) -> float:
        number = meaning(value) if isinstance(value, str) else value
        if number == "nan":
            return np.nan
        if not isinstance(number, Real | Decimal | np.bool_):
            raise ColumnError(self.name, f"must hold numbers, but holds {value!r}")
        return float(number)
