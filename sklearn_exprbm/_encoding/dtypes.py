"""What kind of values a column holds, and the dtype in which its library holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

# Objects are of the first of these kinds that suits them all.
_KINDS_OF_OBJECTS: dict[str, tuple[type, ...]] = {
    "boolean": (bool, np.bool_),
    "integer": (Integral,),
    "real": (Real,),
    "decimal": (Decimal, Real),
    "time": (date, time, timedelta),
    "text": (object,),
}
_KINDS_IN_NUMPY = {"b": "boolean", "i": "integer", "u": "integer", "f": "real"}


@dataclass(frozen=True)
class ColumnType:
    """A column's kind, and what is needed to make another column like it."""

    # "boolean", "integer", "real", "decimal", "text", "category", "time" or "other"
    kind: str
    # This is the library's own object, or a name that the library takes for one. A
    # column that pandas keeps in Arrow has Arrow's.
    dtype: Any
    # The levels are kept apart from the dtype, so that a model can forget rare ones.
    categories: tuple[Any, ...] = ()
    ordered: bool = False
    precision: int | None = None  # A decimal has at most so many digits,
    scale: int = 0  # and so many of them come after the point.

    @cached_property
    def name(self) -> str:
        return str(self.dtype).lower()

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("boolean", "integer", "real", "decimal")

    @property
    def is_label(self) -> bool:
        return self.kind in ("text", "category")

    @property
    def is_single(self) -> bool:
        return self.name in ("float32", "float")  # The second is Arrow's name.

    @property
    def is_arrow(self) -> bool:
        return type(self.dtype).__module__.startswith("pyarrow")


def general_type(kind: str, library: str) -> ColumnType:
    """Return a library's usual type for "real" numbers, or for any "text"."""
    dtype: Any = float if kind == "real" else str
    if library == "pyarrow":
        dtype = import_module(library).from_numpy_dtype(dtype)
    elif library == "numpy" or (library == "pandas" and kind == "text"):
        dtype = "object"
    return ColumnType(kind, dtype)


def describe_objects(values: Sequence[Any], dtype: str) -> ColumnType:
    """Return the type of a column whose dtype says nothing, from its known values."""
    if not values:
        return ColumnType("real", dtype)
    classes = set(map(type, values))
    kind = next(
        kind
        for kind, allowed in _KINDS_OF_OBJECTS.items()
        if all(issubclass(own, allowed) for own in classes)
    )
    decimals = [x for x in values if isinstance(x, Decimal) and x.is_finite()]
    scale = max([0, *(-int(x.as_tuple().exponent) for x in decimals)])
    return ColumnType(kind, dtype, scale=scale)


def describe_series(series: Any) -> ColumnType:
    """Return the type of a narwhals Series."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        return _describe_arrow(native)
    if series.implementation.is_polars():
        return _describe_polars(native.dtype, _kind_of(series.dtype))
    dtype = native.dtype
    if hasattr(dtype, "pyarrow_dtype"):
        return _describe_arrow(native.array.__arrow_array__())
    if dtype.name == "category":
        categories = tuple(dtype.categories.tolist())
        return ColumnType("category", dtype.name, categories, bool(dtype.ordered))
    # narwhals knows neither half floats nor sparse columns. New columns are dense.
    if kind := _KINDS_IN_NUMPY.get(dtype.kind):
        return ColumnType(kind, getattr(dtype, "subtype", dtype))
    return ColumnType("time" if dtype.kind == "M" else _kind_of(series.dtype), dtype)


def _describe_polars(dtype: Any, kind: str) -> ColumnType:
    name = str(dtype.base_type())
    if kind == "decimal":
        return ColumnType(kind, dtype, precision=dtype.precision, scale=dtype.scale)
    if kind == "category":
        categories = tuple(dtype.categories) if name == "Enum" else ()
        return ColumnType(kind, dtype.base_type(), categories)
    return ColumnType("real" if name in ("Null", "Float16") else kind, dtype)


def _describe_arrow(cells: Any) -> ColumnType:
    # narwhals does not know all the widths of Arrow's decimals, floats and dates.
    types = import_module("pyarrow").types
    dtype = cells.type
    if types.is_decimal(dtype):
        return ColumnType("decimal", dtype, (), False, dtype.precision, dtype.scale)
    if types.is_null(dtype) or types.is_floating(dtype):
        return ColumnType("real", dtype)
    if types.is_date(dtype):
        return ColumnType("time", dtype)
    if types.is_dictionary(dtype):
        dictionaries = (chunk.dictionary.drop_null() for chunk in cells.chunks)
        levels = (level for own in dictionaries for level in own.to_pylist())
        return ColumnType("category", dtype, tuple(dict.fromkeys(levels)))
    return ColumnType(_kind_of(nw.from_native(cells, series_only=True).dtype), dtype)


def _kind_of(dtype: Any) -> str:
    """Return the kind of a narwhals dtype."""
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
