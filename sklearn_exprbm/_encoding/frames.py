"""Whole tables of each library, and new cells in a column's own dtype.

A table's ``library`` is "pandas", "polars", "pyarrow", or "numpy" for an array of text
or objects. None of the first three is imported until one of its frames has been seen.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from importlib import import_module
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.typing import Array
from .columns import Column, ColumnType, is_missing
from .levels import LevelIndex, meaning


def library_of(X: object) -> str | None:
    """Name the library if ``X`` is one of its DataFrames."""
    tests = {
        "pandas": nw.dependencies.is_pandas_dataframe,
        "polars": nw.dependencies.is_polars_dataframe,
        "pyarrow": nw.dependencies.is_pyarrow_table,
    }
    return next((name for name, holds in tests.items() if holds(X)), None)


def names_of(X: Any) -> Sequence[Any]:
    """Give a frame's column labels, or an array's positions."""
    names = getattr(X, "column_names", None) if library_of(X) == "pyarrow" else None
    return names or (list(X.columns) if hasattr(X, "columns") else range(X.shape[1]))


def columns_of(X: Any, marker: Any = np.nan) -> list[Column]:
    names = names_of(X)
    cells = list(X.T) if isinstance(X, np.ndarray) else _open(X).iter_columns()
    return [Column(name, own, marker) for name, own in zip(names, cells, strict=True)]


def with_columns(X: Any, columns: Mapping[int, Any]) -> Any:
    """Copy a table, with the columns at some positions replaced."""
    if isinstance(X, np.ndarray):
        return np.column_stack([columns.get(j, x) for j, x in enumerate(X.T)])
    frame = _open(X)
    new = [series.alias(frame.columns[j]) for j, series in columns.items()]
    out = frame.with_columns(new).to_native()
    if library_of(X) == "pandas":
        out = out.set_axis(X.columns, axis=1).copy()
        out.attrs = X.attrs
    return out


def make_table(
    library: str, names: Sequence[Any], columns: Sequence[Any], like: Any = None
) -> Any:
    """Put new columns together, with the axes of ``like`` if it has any."""
    if library == "numpy":
        return np.column_stack(columns)
    if library != "pandas":
        return nw.from_dict(dict(zip(names, columns, strict=True))).to_native()
    # narwhals takes neither repeated labels nor several levels of them.
    pd, natives = import_module("pandas"), (x.to_native() for x in columns)
    frame = pd.DataFrame({j: x.reset_index(drop=True) for j, x in enumerate(natives)})
    frame = frame.set_axis(pd.Index(names), axis=1)
    if library_of(like) != "pandas":
        return frame
    labels = like.columns if list(like.columns) == list(names) else frame.columns
    return frame.set_axis(like.index).set_axis(labels, axis=1)


def make_column(cells: Array, dtype: ColumnType, library: str) -> Any:
    """Make a column of cells that suit the dtype. None and NaN are missing."""
    is_blank = np.isnan(cells) if cells.dtype.kind == "f" else None
    if is_blank is not None and is_blank.any() and (library != "pandas" or dtype.arrow):
        cells = np.where(is_blank, np.array(None), cells)
    if library == "numpy":
        blank = "" if dtype.name == "str" else None
        cells = np.fromiter((blank if x is None else x for x in cells.tolist()), object)
        return cells.astype(dtype.name)
    module = import_module(library)
    items = cells.tolist() if cells.dtype == object else cells
    if dtype.arrow:
        native = _arrow_array(items, dtype)
        if library == "pandas":
            native = module.Series(module.arrays.ArrowExtensionArray(native))
    elif library == "polars":
        arguments = [dtype.categories] if dtype.name == "Enum" else dtype.arguments
        kind = getattr(module, dtype.name)
        kind = kind(*arguments) if arguments else kind
        exact = None if dtype.kind in ("category", "real", "time") else kind
        native = module.Series(values=items, dtype=exact, strict=False).cast(kind)
    elif dtype.kind == "category":
        # Among floats, pandas would round a large integer.
        is_mixed = len(set(map(type, dtype.categories))) > 1
        levels = module.Index(dtype.categories, object if is_mixed else None)
        native = module.Series(module.Categorical(cells, levels, dtype.ordered))
    else:
        native = module.Series(cells, dtype=cells.dtype)
        has_blanks = dtype.name != "object" and native.isna().any()
        is_plain = re.fullmatch(r"u?int\d+|bool", dtype.name)  # These hold no NaN.
        wider = object if native.isna().all() else float
        native = native.astype(wider if has_blanks and is_plain else dtype.name)
    return nw.from_native(native, series_only=True)


def fill_column(
    column: Column, rows: Array, cells: Array, fitted: ColumnType, library: str
) -> Any:
    """Copy a column with new cells in some rows. Its other cells are not touched.

    The dtype changes only if it cannot hold the new cells.
    """
    old, dtype = column.cells, column.type
    if fitted.kind in ("integer", "boolean") and not column.is_numeric:
        typed = convert(cells, fitted)  # Among text, 3 must not be spelt "3.0".
        cells = cells if typed is None else typed
    suited = convert(cells, dtype, column.values if cells.dtype == object else ())
    if len(rows) == len(old) and (suited is None or _is_guess(dtype, fitted, library)):
        # An empty column's dtype says nothing, so it takes the one that it had in fit.
        return new_column(cells, fitted, library)
    if library == "numpy":
        out = old.astype(object)
        out[rows] = cells if suited is None else suited
        return make_column(out, dtype, library)
    if suited is None:
        whole, real = column.objects(), general_type("real", library)
        whole[rows] = cells
        if column.is_numeric and (floats := convert(whole, real)) is not None:
            return make_column(floats, real, library)
        dtype = general_type("text", library)
        suited = cells if dtype.name == "object" else cells.astype(str).astype(object)
        old = _cast(old, make_column(suited, dtype, library))
    elif dtype.categories and not set(suited) <= {*dtype.categories, None}:
        dtype = dtype._replace(
            categories=extended_categories(dtype.categories, suited, fitted)
        )
        old = make_column(column.objects(), dtype, library)
    # Picking rows by position is the one way that works for every dtype.
    new = _cast(make_column(suited, dtype, library), old)
    positions = np.arange(len(old))
    positions[rows] = len(old) + np.arange(len(rows))
    both = nw.concat([part.alias("cells").to_frame() for part in (old, new)])
    return take(both["cells"], positions)


def _is_guess(dtype: ColumnType, fitted: ColumnType, library: str) -> bool:
    """Recognise a dtype that a library gives a column only because it is empty."""
    if library == "numpy" or dtype.categories:
        return False
    if dtype.kind == "text":  # polars reads an empty column of a file as text.
        return fitted.kind not in ("text", "category")
    return dtype.kind == "category" or bool(re.match("(?i)null|object", dtype.name))


def take(cells: Any, positions: Array) -> Any:
    """Pick cells of a Series or of an array by position."""
    try:
        return cells[positions]
    except NotImplementedError:  # Arrow cannot do it for string views.
        column, library = Column(None, cells), str(cells.implementation)
        return make_column(column.objects()[positions], column.type, library)


def new_column(cells: Array, dtype: ColumnType, library: str) -> Any:
    """Make a column in a dtype, or in a more general one if that cannot hold it."""
    if (suited := convert(cells, dtype)) is None:
        is_number = all(isinstance(x, Real | None) for x in cells.tolist())
        dtype, suited = general_type("real" if is_number else "text", library), cells
    return make_column(suited, dtype, library)


def general_type(kind: str, library: str) -> ColumnType:
    """Give a library's usual dtype for "real" numbers, or for any "text"."""
    if library == "pyarrow":
        pa = import_module("pyarrow")
        empty = pa.chunked_array([], pa.float64() if kind == "real" else pa.string())
        return Column(None, nw.from_native(empty, series_only=True)).type
    names = {"polars": ("Float64", "String"), "pandas": ("float64", "object")}
    return ColumnType(kind, names.get(library, ("object",) * 2)[kind != "real"])


def convert(cells: Array, dtype: ColumnType, own: Sequence[Any] = ()) -> Array | None:
    """Put cells in a dtype's type, or give None if it cannot hold one of them.

    A level is spelt as the column's ``own`` values or its categories spell it.
    """
    if cells.dtype != object and dtype.kind == "real":
        return cells
    index = LevelIndex(levels := [*dtype.categories, *own])

    def suit(cell: Any) -> Any:
        if is_missing(cell):
            return None
        found = index.find(cell) if levels else []
        return levels[found[0]] if len(found) == 1 else _suit(cell, dtype, levels)

    if cells.dtype != object and dtype.kind in ("integer", "boolean"):
        cells = np.rint(cells) if dtype.kind == "integer" else np.rint(cells.clip(0, 1))
    with suppress(ValueError, ArithmeticError):
        suited = {cell: suit(cell) for cell in dict.fromkeys(cells.tolist())}
        return np.fromiter((suited.get(x) for x in cells.tolist()), object)
    return None


def _suit(cell: Any, dtype: ColumnType, levels: Sequence[Any]) -> Any:
    """Give one cell in a dtype's type, or raise a ``ValueError``."""
    kind = dtype.kind
    if kind in ("text", "category"):
        is_text = isinstance(levels[0], str) if levels else dtype.name != "object"
        return str(cell) if is_text else cell
    if kind in ("time", "other"):
        return cell
    if isinstance(number := meaning(cell), str):
        raise ValueError(f"{cell!r} is not a number.")
    if kind == "decimal":
        n_digits, scale = dtype.arguments[0], dtype.arguments[1] or 0
        if n_digits and abs(number) >= 10 ** (n_digits - scale):
            raise ValueError(f"{cell!r} does not fit.")
        return cell if isinstance(cell, Decimal) else round(number, scale)
    if kind == "real" and (
        isinstance(cell, float) or float(number) == number or number % 1
    ):
        return float(number)
    low, high = (0, 1) if kind == "boolean" else (-np.inf, np.inf)
    if bits := re.match(r"(u?)int(\d+)", dtype.name.lower()):
        high = 2 ** (int(bits[2]) - (not bits[1])) - 1
        low = 0 if bits[1] else -high - 1
    if isinstance(cell, float):  # A float rounds the highest integer upwards.
        number = Decimal(high if float(high) == cell else cell)
    if kind == "real" or number != int(number) or not low <= int(number) <= high:
        raise ValueError(f"{cell!r} does not fit.")
    return bool(number) if kind == "boolean" else int(number)


def extended_categories(
    categories: Sequence[Any], cells: Iterable[Any], fitted: ColumnType
) -> tuple[Any, ...]:
    """Add new cells to the categories, in the order of ``fit`` if they share it."""
    index, last = LevelIndex(fitted.categories), [len(fitted.categories)]
    ranks = {x: index.find(x) or last for x in [*categories, *cells] if x is not None}
    own = [ranks[x] for x in categories]
    return tuple(sorted(ranks, key=ranks.__getitem__) if own == sorted(own) else ranks)


def _open(X: Any) -> Any:
    if library_of(X) == "pandas":  # narwhals needs labels that are distinct strings.
        X = X.set_axis([str(j) for j in range(X.shape[1])], axis=1)
    return nw.from_native(X, eager_only=True)


def _cast(series: Any, like: Any) -> Any:
    """Cast to the very dtype of another Series, of which narwhals has only the kind."""
    native, other = series.to_native(), like.to_native()
    if series.implementation.is_pandas():
        native = native.astype(other.dtype)
    else:
        native = native.cast(other.dtype if hasattr(other, "dtype") else other.type)
    return nw.from_native(native, series_only=True)


def _arrow_array(items: Any, dtype: ColumnType) -> Any:
    pa = import_module("pyarrow")
    own = pa.ipc.read_schema(pa.py_buffer(dtype.arrow)).types[0]
    if dtype.kind != "category":
        is_real = pa.types.is_floating(own)
        return pa.chunked_array([pa.array(items, None if is_real else own).cast(own)])
    levels = pa.array(dtype.categories, own.value_type)
    plain = pa.array(items, own.value_type)
    codes = import_module("pyarrow.compute").index_in(plain, levels)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, levels).cast(own)])
