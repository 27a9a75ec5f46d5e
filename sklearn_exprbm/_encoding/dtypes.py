"""What kind of values a column holds, and the dtype in which its library holds them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from importlib import import_module
from numbers import Integral, Real
from typing import Any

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
# The libraries name their dtypes much alike, so the start of a name tells its kind.
# narwhals would not do, as it lacks sparse columns and several widths of numbers.
_KINDS_OF_DTYPES = {
    "boolean": "bool",
    "integer": r"u?int\d",
    "real": "float|halffloat|double|null",
    "decimal": "decimal",
    "time": "date|time|duration",
    "category": "categor|enum|dictionary",
    "text": "str$|string|large_string",
    "other": "",
}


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
    precision: int | None = None  # A decimal has at most this many digits,
    scale: int = 0  # and this many of them come after the point.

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
    cells = series.to_native()
    dtype = dtype_of(cells)
    if hasattr(dtype, "pyarrow_dtype"):
        cells = cells.array.__arrow_array__()
        dtype = cells.type
    elif hasattr(dtype, "fill_value"):  # The column is sparse, but new ones are dense.
        dtype = dtype.subtype
    name = str(dtype).lower()
    kind = next(
        kind for kind, start in _KINDS_OF_DTYPES.items() if re.match(start, name)
    )
    if kind == "decimal":
        return ColumnType(kind, dtype, precision=dtype.precision, scale=dtype.scale)
    if kind != "category":
        return ColumnType(kind, dtype)

    if name.startswith("dictionary"):  # Each of Arrow's chunks has its own levels.
        dictionaries = (chunk.dictionary.drop_null() for chunk in cells.chunks)
        levels = (level for own in dictionaries for level in own.to_pylist())
        return ColumnType(kind, dtype, tuple(dict.fromkeys(levels)))
    if series.implementation.is_pandas():
        declared = dtype.categories.tolist()
        return ColumnType(kind, name, tuple(declared), bool(dtype.ordered))
    # In polars, only an Enum has levels of its own.
    declared = dtype.categories if name.startswith("enum") else ()
    return ColumnType(kind, dtype.base_type(), tuple(declared))


def dtype_of(cells: Any) -> Any:
    """Return the dtype of a Series of pandas or polars, or of an Arrow array."""
    return cells.dtype if hasattr(cells, "dtype") else cells.type
