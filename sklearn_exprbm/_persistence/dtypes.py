"""A column's type as plain data, which other versions of its library can read.

A model in memory keeps the library's own dtype objects. Their pickles may not outlast
the library's version, and skops cannot load them.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from typing import Any

from .._encoding.clock import as_tzinfo, zone_of
from .._encoding.dtypes import ColumnType


def save_type(own: ColumnType) -> tuple[Any, ...]:
    """Return the arguments of `load_type`, but for the library."""
    dtype = own.dtype
    name = str(dtype)
    arrow = b""
    arguments: tuple[Any, ...] = (
        (own.precision, own.scale) if own.kind == "decimal" else ()
    )
    if own.is_arrow:
        arrow = import_module("pyarrow").schema({"": dtype}).serialize().to_pybytes()
    elif hasattr(dtype, "base_type"):  # This is one of polars.
        name = str(dtype.base_type())
        fields = (
            field for field in ("time_unit", "time_zone") if hasattr(dtype, field)
        )
        arguments += tuple(getattr(dtype, field) for field in fields)
    elif getattr(dtype, "tz", None):
        # pandas can read only a zone's name in the database, or a plain offset.
        zone = as_tzinfo(zone_of(datetime(2000, 1, 1, tzinfo=dtype.tz)))
        name = f"datetime64[{dtype.unit}, {zone}]"
    return own.kind, name, own.categories, own.ordered, arrow, arguments


def load_type(
    library: str,
    kind: str,
    name: str,
    categories: tuple[Any, ...],
    ordered: bool,
    arrow: bytes = b"",  # a schema in Arrow's own format
    arguments: Sequence[Any] = (),  # a decimal's digits, or a time's unit and zone
) -> ColumnType:
    dtype: Any = name  # pandas and NumPy take a name for a dtype.
    # The library may be missing, or too old for this dtype. The model must still open,
    # as it needs the dtype only to make new rows.
    with suppress(Exception):
        if arrow:
            pa = import_module("pyarrow")
            dtype = pa.ipc.read_schema(pa.py_buffer(arrow)).types[0]
        elif library == "polars":
            dtype = getattr(import_module(library), name)
            dtype = dtype(*arguments) if arguments else dtype
    precision, scale = arguments if kind == "decimal" else (None, 0)
    return ColumnType(kind, dtype, categories, ordered, precision, scale or 0)
