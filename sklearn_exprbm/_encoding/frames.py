"""Whole tables of each library: taking them apart, and putting them together.

A table's ``library`` is "pandas", "polars", "pyarrow", or "numpy" for an array of text
or objects. The first three are imported only when they are needed.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .columns import Column


def library_of(X: object) -> str | None:
    """Name the library if ``X`` is one of its DataFrames."""
    tests = {
        "pandas": nw.dependencies.is_pandas_dataframe,
        "polars": nw.dependencies.is_polars_dataframe,
        "pyarrow": nw.dependencies.is_pyarrow_table,
    }
    return next((name for name, holds in tests.items() if holds(X)), None)


def names_of(X: Any) -> Sequence[Any]:
    """Return a frame's column labels, or an array's positions."""
    if library_of(X) == "pyarrow":
        return X.column_names
    return list(X.columns) if hasattr(X, "columns") else range(X.shape[1])


def columns_of(X: Any, marker: Any = np.nan) -> list[Column]:
    cells = X.T if isinstance(X, np.ndarray) else _wrap(X).iter_columns()
    pairs = zip(names_of(X), cells, strict=True)
    return [Column(name, own, marker) for name, own in pairs]


def with_columns(X: Any, columns: Mapping[int, Any]) -> Any:
    """Copy a table, with the columns at some positions replaced."""
    if isinstance(X, np.ndarray):
        return np.column_stack([columns.get(j, x) for j, x in enumerate(X.T)])
    frame = _wrap(X)
    new = [series.alias(frame.columns[j]) for j, series in columns.items()]
    out = frame.with_columns(new).to_native()
    if library_of(X) == "pandas":
        # Before pandas 3, editing a shared column would change the user's frame.
        out = out.set_axis(X.columns, axis=1).copy()
        out.attrs = X.attrs
    return out


def make_table(
    library: str,
    names: Sequence[Any],
    level_names: Sequence[Any],
    columns: Sequence[Any],
    like: Any,
) -> Any:
    """Put new columns together, with the index of ``like`` if that is a pandas frame.

    ``level_names`` are what pandas calls the levels of the labels in ``names``.
    """
    if library == "numpy":
        return np.column_stack(columns)
    if library != "pandas":
        return nw.from_dict(dict(zip(names, columns, strict=True))).to_native()
    import pandas as pd

    # narwhals takes neither repeated labels nor several levels of them.
    natives = [column.to_native().reset_index(drop=True) for column in columns]
    frame = pd.DataFrame(dict(enumerate(natives)))
    frame.columns = pd.Index(names)
    if len(level_names) == frame.columns.nlevels:
        frame.columns.names = level_names
    if library_of(like) == "pandas":
        frame.index = like.index
        if list(like.columns) == list(names):  # Its labels have their very dtype.
            frame.columns = like.columns
    return frame


def to_pandas(X: Any) -> Any:
    """Convert a polars or pyarrow table, and keep the kinds of its columns."""
    if library_of(X) == "pyarrow":
        return X.to_pandas()
    import pandas as pd

    # The method of polars needs pyarrow. NumPy does not, but lacks two kinds of dtype.
    frame = pd.DataFrame({series.name: series.to_numpy() for series in X})
    for column in columns_of(X):
        cells = frame[column.name]
        if column.type.kind == "category":
            levels = column.type.categories
            frame[column.name] = pd.Categorical(cells, levels or None, bool(levels))
        elif zone := getattr(column.type.dtype, "time_zone", None):
            frame[column.name] = cells.dt.tz_localize("UTC").dt.tz_convert(zone)
    return frame


def _wrap(X: Any) -> Any:
    if library_of(X) == "pandas":  # narwhals needs labels that are distinct strings.
        X = X.set_axis([str(j) for j in range(X.shape[1])], axis=1)
    return nw.from_native(X, eager_only=True)
