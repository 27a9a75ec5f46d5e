"""One column of the user's table, whichever library holds it.

A frame's column is a narwhals Series. A column of a list, or of an array of text or
objects, is an array of objects. Both are read as numbers, or as their distinct values.
"""

import builtins
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from importlib import import_module
from numbers import Integral, Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.typing import Array
from .clock import zone_name
from .levels import meaning

NUMERIC_KINDS = ("real", "integer", "decimal", "boolean")
_KIND_OF_OBJECTS: dict[str, tuple[type, ...]] = {
    "boolean": (bool, np.bool_),
    "integer": (Integral,),
    "real": (Real,),
    "decimal": (Decimal, Real),
    "time": (date, time, timedelta),
}


class ColumnError(ValueError):
    """A column cannot be used."""

    def __init__(self, name: Any, problem: str) -> None:
        super().__init__(name, problem)

    def __str__(self) -> str:
        return "Column {!r} {}.".format(*self.args)


class ColumnType(NamedTuple):
    """A column's dtype as plain data, which any version of its library can read."""

    kind: str  # one of `NUMERIC_KINDS`, or "text", "category", "time" or "other"
    name: str
    categories: tuple[Any, ...] = ()
    ordered: bool = False
    arrow: bytes = b""  # An Arrow type is kept as a schema in Arrow's own format.
    arguments: tuple[Any, ...] = ()  # a time's unit and zone, or a decimal's digits


def is_missing(cell: Any) -> bool:
    """Recognise None, and all that differs from itself: NaN, NaT and ``pd.NA``."""
    differs = cell != cell
    return cell is None or not (differs is False or differs is np.False_)


@dataclass(frozen=True)
class Column:
    """A column's cells. Those that equal the ``marker`` are missing too."""

    name: Any
    cells: Any  # a narwhals Series, or an array of objects or text
    marker: Any = np.nan

    @cached_property
    def type(self) -> ColumnType:
        if isinstance(self.cells, np.ndarray) and self._has_numeric_dtype:
            return ColumnType("real", self.cells.dtype.name)
        if isinstance(self.cells, np.ndarray):
            name = "object" if self.cells.dtype == object else "str"
            # Single letters are taken on trust. Longer texts may be numbers or ids.
            are_letters = (isinstance(x, str) and len(x) == 1 for x in self.values)
            if self.values and all(are_letters):
                return ColumnType("category", name)
            return self._type_of_objects(name)
        if str(getattr(self.cells.to_native(), "dtype", "")) == "object":
            return self._type_of_objects("object")
        return _describe(self.cells)

    @property
    def values(self) -> list[Any]:
        """The distinct known cells, as Python objects."""
        return self._factorized[0]

    @property
    def codes(self) -> Array:
        """The position of each cell in `values`, or -1 if it is missing."""
        return self._factorized[1]

    @property
    def is_numeric(self) -> bool:
        return self.type.kind in NUMERIC_KINDS

    @property
    def float_type(self) -> "builtins.type[np.floating]":
        is_single = self.type.name.lower() in ("float32", "float[pyarrow]")
        return np.float32 if is_single else np.float64

    @property
    def has_exact_numbers(self) -> bool:
        """Whether it holds decimals or long integers, which floats would change."""
        is_integer = self.type.kind == "integer"
        is_long = is_integer and bool((abs(self.numbers()) >= 2**53).any())
        return is_long or self.type.kind == "decimal"

    @property
    def is_plain(self) -> bool:
        """Whether floats hold the cells exactly."""
        return self._has_numeric_dtype and not self.has_exact_numbers

    def numbers(self) -> Array:
        """Read the cells as floats, with NaN for the missing ones."""
        if self._has_numeric_dtype:
            x = self.cells if isinstance(self.cells, np.ndarray) else self._floats()
            meant = meaning(self.marker)
            marker = np.nan if isinstance(meant, str) else float(meant)
            return np.where(x == self.float_type(marker), np.nan, x)
        return self.spread([self._number(value) for value in self.values])

    def spread(self, numbers: Sequence[float] | Array) -> Array:
        """Give each cell the number of its value, and NaN if it is missing."""
        return np.append(np.asarray(numbers, float), np.nan)[self.codes]

    def objects(self) -> Array:
        """Give the cells as Python objects, with None for the missing ones."""
        return np.fromiter([*self.values, None], object)[self.codes]

    def tally(self, rows: Array) -> Counter[Any]:
        """Count how many of some rows hold each value."""
        counts = np.bincount(self.codes[rows] + 1, minlength=len(self.values) + 1)[1:]
        return +Counter(dict(zip(self.values, counts.tolist(), strict=True)))

    @cached_property
    def _has_numeric_dtype(self) -> bool:
        if isinstance(self.cells, np.ndarray):
            return self.cells.dtype.kind in "biuf"
        return self.is_numeric and self.type.name != "object"

    def _floats(self) -> Array:
        native = self.cells.to_native()
        if self.cells.implementation.is_pandas():  # narwhals cannot read sparse ones.
            is_empty = native.isna().all()
            if is_empty:
                return np.full(len(native), np.nan)
            return native.to_numpy(float, na_value=np.nan)
        if self.cells.implementation.is_pyarrow():  # It would refuse to round.
            return native.cast("float64", safe=False).to_numpy()
        return self.cells.cast(nw.Float64).to_numpy()

    @cached_property
    def _factorized(self) -> tuple[list[Any], Array]:
        is_array, index = isinstance(self.cells, np.ndarray), dict[Any, int]()
        cells: Iterable[Any] = self.cells.tolist() if is_array else self.cells.to_list()
        try:
            codes = np.array([index.setdefault(x, len(index)) for x in cells], np.intp)
        except TypeError as error:
            problem = f"holds lists or other collections ({error}). Split or drop it"
            raise ColumnError(self.name, problem) from error
        is_kept = [not is_missing(x) for x in index]
        # An array of text has no other way to leave a cell empty.
        markers = [""] if is_array and not self._has_numeric_dtype else []
        if self.marker == self.marker:
            markers.append(self.marker)
        for marker in map(meaning, markers):
            is_kept = [
                k and meaning(x) != marker for k, x in zip(is_kept, index, strict=True)
            ]
        positions = np.where(is_kept, np.cumsum(is_kept, dtype=np.intp) - 1, -1)
        values = [x for x, kept in zip(index, is_kept, strict=True) if kept]
        return values, positions[codes]

    def _type_of_objects(self, name: str) -> ColumnType:
        types = set(map(type, self.values))
        kinds = (
            k
            for k, x in _KIND_OF_OBJECTS.items()
            if all(issubclass(t, x) for t in types)
        )
        kind = next(kinds, "text") if types else "real"
        decimals = (x for x in self.values if isinstance(x, Decimal))
        exponents = (x.as_tuple().exponent for x in decimals)
        digits = (None, -int(next(exponents))) if kind == "decimal" else ()
        return ColumnType(kind, name, arguments=digits)

    def _number(self, value: Any) -> float:
        number = meaning(value) if isinstance(value, str) else value
        if number == "nan":
            return np.nan
        if not isinstance(number, Real | Decimal | np.bool_):
            raise ColumnError(self.name, f"must hold numbers, but holds {value!r}")
        return float(number)


def _describe(series: Any) -> ColumnType:
    """Describe a Series. narwhals does not tell the ways to store one kind apart."""
    native, dtype = series.to_native(), series.dtype
    kind, arguments = _kind_of(dtype), list[Any]()
    if kind == "decimal":
        arguments = [dtype.precision, dtype.scale]
    if series.implementation.is_pyarrow():
        return _describe_arrow(native, kind, arguments)
    own, name = native.dtype, str(getattr(native.dtype, "subtype", native.dtype))
    if hasattr(own, "pyarrow_dtype"):
        return _describe_arrow(native.array.__arrow_array__(), kind, arguments)
    if series.implementation.is_polars():
        name = str(own.base_type())
        arguments += [
            getattr(own, x) for x in ("time_unit", "time_zone") if hasattr(own, x)
        ]
        categories = tuple(own.categories) if name == "Enum" else ()
        kind = "real" if name in ("Null", "Float16") else kind
        return ColumnType(kind, name, categories, arguments=tuple(arguments))
    if name == "category":
        categories = tuple(own.categories.tolist())
        return ColumnType("category", name, categories, bool(own.ordered))
    if zone := zone_name(getattr(own, "tz", None)):
        name = f"datetime64[{own.unit}, {zone}]"
    kinds = {"b": "boolean", "i": "integer", "u": "integer", "f": "real", "M": "time"}
    return ColumnType(kinds.get(own.kind, kind), name)


def _describe_arrow(cells: Any, kind: str, arguments: Any) -> ColumnType:
    pa, storage, categories = import_module("pyarrow"), cells.type, dict[Any, None]()
    if pa.types.is_dictionary(storage):
        for chunk in cells.chunks:
            categories |= dict.fromkeys(chunk.dictionary.drop_null().to_pylist())
    is_real = pa.types.is_null(storage) or pa.types.is_floating(storage)
    kind = "real" if is_real else "time" if pa.types.is_date(storage) else kind
    schema = pa.schema({"": storage}).serialize().to_pybytes()
    name = f"{storage}[pyarrow]"
    return ColumnType(kind, name, tuple(categories), False, schema, tuple(arguments))


def _kind_of(dtype: Any) -> str:
    tests = {
        "boolean": dtype == nw.Boolean,
        "integer": dtype.is_integer(),
        "decimal": dtype.is_decimal(),
        "real": dtype.is_float(),
        "time": dtype.is_temporal(),
        "category": dtype in (nw.Categorical, nw.Enum),
        "text": dtype == nw.String,
    }
    return next((kind for kind, holds in tests.items() if holds), "other")
