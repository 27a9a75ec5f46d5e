"""Making a column in its library's own dtype, and filling the gaps of one.

A column comes back as a narwhals Series, or as an array if the library is "numpy".
"""

import re
from dataclasses import replace
from decimal import Decimal
from importlib import import_module
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.typing import Array
from .casting import cast_cells, extended_categories
from .columns import Column
from .dtypes import ColumnType, dtype_of, general_type
from .levels import meaning


def new_column(cells: Array, target: ColumnType, library: str) -> Any:
    """Make a column of a type, or of a more general one if that cannot hold it."""
    cast = cast_cells(cells, target)
    if cast is not None:
        return _make_column(cast, target, library)
    is_numeric = all(isinstance(x, Real | None) for x in cells.tolist())
    target = general_type("real" if is_numeric else "text", library)
    return _make_column(cells, target, library)


def fill_column(
    column: Column, rows: Array, cells: Array, fitted: ColumnType, library: str
) -> Any:
    """Copy a column with new cells in some rows. Its other cells keep their values.

    The dtype changes only if it cannot hold the new cells. ``fitted`` is the type that
    the column had in ``fit``.
    """
    target = column.type
    if target.name == "object":  # The cells in hand may happen to be round numbers.
        target = replace(target, scale=max(target.scale, fitted.scale))
    if fitted.kind in ("integer", "boolean") and not target.is_numeric:
        integers = cast_cells(cells, fitted)  # Among text, 3 must not be spelt "3.0".
        cells = cells if integers is None else integers
    cast = cast_cells(cells, target, column.values if cells.dtype == object else ())

    old = column.cells
    if len(rows) == len(old) and (cast is None or _is_guess(target, fitted, library)):
        # An empty column's dtype says nothing, so it takes the one that it had in fit.
        return new_column(cells, fitted, library)
    if library == "numpy":
        out = old.astype(object)
        out[rows] = cells if cast is None else cast
        return _make_column(out, target, library)
    if cast is None:
        return _fill_wider(column, rows, cells, library)
    if target.categories and not set(cast) <= {*target.categories, None}:
        categories = extended_categories(target.categories, cast, fitted.categories)
        target = replace(target, categories=categories)
        old = _make_column(column.objects(), target, library)
    return _put(old, rows, _cast_like(_make_column(cast, target, library), old))


def _fill_wider(column: Column, rows: Array, cells: Array, library: str) -> Any:
    """Fill a numeric column whose dtype cannot hold the new cells.

    It becomes floats if they hold every cell, and otherwise objects or text.
    """
    target = general_type("real", library)
    whole = column.objects()
    whole[rows] = cells
    floats = cast_cells(whole, target)
    decimals = (x for x in column.values if isinstance(x, Decimal))
    if floats is not None and all(meaning(float(x)) == x for x in decimals):
        return _make_column(floats, target, library)
    target = general_type("text", library)
    if target.name != "object":
        cells = cells.astype(str).astype(object)
    new = _make_column(cells, target, library)
    return _put(_cast_like(column.cells, new), rows, new)


def _is_guess(own: ColumnType, fitted: ColumnType, library: str) -> bool:
    """Recognise a dtype that a library gives a column only because it is empty."""
    if library == "numpy" or own.categories:
        return False
    if own.kind == "text":  # polars reads an empty column of a file as text.
        return not fitted.is_label
    return own.kind == "category" or own.name in ("null", "object")


def _put(old: Any, rows: Array, new: Any) -> Any:
    """Replace some rows of a Series by those of another, which has the same dtype."""
    # Picking rows by position is the one way that works for every dtype.
    positions = np.arange(len(old))
    positions[rows] = len(old) + np.arange(len(rows))
    both = nw.concat([part.alias("cells").to_frame() for part in (old, new)])
    return take(both["cells"], positions)


def take(cells: Any, positions: Array) -> Any:
    """Pick cells of a Series or of an array by position."""
    try:
        return cells[positions]
    except NotImplementedError:  # Arrow cannot do it for string views.
        column = Column(None, cells)
        library = str(cells.implementation)
        return _make_column(column.objects()[positions], column.type, library)


def _cast_like(series: Any, like: Any) -> Any:
    """Cast to the very dtype of another Series, of which narwhals has only the kind."""
    native = series.to_native()
    cast = native.astype if series.implementation.is_pandas() else native.cast
    native = cast(dtype_of(like.to_native()))
    return nw.from_native(native, series_only=True)


def _make_column(cells: Array, target: ColumnType, library: str) -> Any:
    """Make a column of cells that its type can hold. None and NaN are missing."""
    if library == "pandas" and not target.is_arrow:
        return nw.from_native(_pandas_series(cells, target), series_only=True)
    # The other libraries take NaN for a number, and only None for a missing cell.
    if cells.dtype.kind == "f" and np.isnan(cells).any():
        cells = np.where(np.isnan(cells), np.array(None), cells)
    if library == "numpy":
        blank = "" if target.name == "str" else None
        objects = (blank if x is None else x for x in cells.tolist())
        return np.fromiter(objects, object).astype(target.dtype)

    module = import_module(library)
    items = cells.tolist() if cells.dtype == object else cells
    if library == "polars":
        dtype = target.dtype
        if target.name == "enum":
            dtype = dtype(target.categories)
        # Without a dtype, polars would not take long integers and decimals exactly.
        exact = None if target.kind in ("category", "real", "time") else dtype
        native = module.Series(values=items, dtype=exact, strict=False).cast(dtype)
    else:
        native = _arrow_array(items, target)
        if library == "pandas":
            native = module.Series(module.arrays.ArrowExtensionArray(native))
    return nw.from_native(native, series_only=True)


def _pandas_series(cells: Array, target: ColumnType) -> Any:
    import pandas as pd

    if target.kind == "category":
        # Among floats, pandas would round a large integer.
        is_mixed = len(set(map(type, target.categories))) > 1
        levels = pd.Index(target.categories, object if is_mixed else None)
        return pd.Series(pd.Categorical(cells, levels, target.ordered))
    series = pd.Series(cells, dtype=cells.dtype)
    # NumPy's integers and booleans cannot be missing. The nullable ones have capitals.
    if re.fullmatch(r"u?int\d+|bool", str(target.dtype)) and series.isna().any():
        return series.astype(object if series.isna().all() else float)
    return series.astype(target.dtype)


def _arrow_array(items: Any, target: ColumnType) -> Any:
    pa = import_module("pyarrow")
    dtype = target.dtype
    if target.kind == "category":
        # The dictionary is made here, so that it keeps its order and unused levels.
        levels = pa.array(target.categories, dtype.value_type)
        values = pa.array(items, dtype.value_type)
        codes = import_module("pyarrow.compute").index_in(values, levels)
        array = pa.DictionaryArray.from_arrays(codes, levels)
    else:
        # pyarrow 17 makes half floats of Python's only by a cast.
        array = pa.array(items, None if pa.types.is_floating(dtype) else dtype)
    return pa.chunked_array([array.cast(dtype)])
