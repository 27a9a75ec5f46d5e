"""Columns of pandas and polars DataFrames, read and rebuilt with their own dtypes.

Neither library is imported until one of its frames has been seen.
"""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .._utils.typing import Array

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_TIMES = {
    "date",
    "datetime",
    "datetime64",
    "time",
    "timedelta",
    "timedelta64",
    "period",
}


class ColumnType(NamedTuple):
    """A column's dtype in plain terms, which any version of its library can read."""

    kind: str  # "real", "integer", "boolean", "text", "category", "time" or "other"
    name: str
    categories: tuple[Any, ...] = ()
    ordered: bool = False

    @property
    def holds_labels(self) -> bool:
        return self.kind in ("text", "category")


def adapter(library: str | None) -> "Pandas | Polars":
    return Pandas() if library == "pandas" else Polars()


class Pandas:
    """Reads and makes pandas columns."""

    real = ColumnType("real", "float64")
    text = ColumnType("text", "object")

    def __init__(self) -> None:
        self._pd = import_module("pandas")

    def columns(self, frame: Any) -> list[Any]:
        return [column for _, column in frame.items()]

    def is_plain(self, frame: Any) -> bool:
        return all(
            dtype.kind in "biufc" and getattr(dtype, "fill_value", 0) == 0
            for dtype in frame.dtypes
        )

    def describe(self, column: Any) -> ColumnType:
        dtype = column.dtype
        if isinstance(dtype, self._pd.CategoricalDtype):
            categories = tuple(dtype.categories.tolist())
            return ColumnType("category", "category", categories, bool(dtype.ordered))
        name = str(dtype.subtype if isinstance(dtype, self._pd.SparseDtype) else dtype)
        kinds = {
            "b": "boolean",
            "i": "integer",
            "u": "integer",
            "f": "real",
            "c": "other",
        }
        if dtype.kind in kinds:
            return ColumnType(kinds[dtype.kind], name)
        held = self._pd.api.types.infer_dtype(column.dropna())
        if held in _NUMBERS:
            return self.real
        if dtype.kind in "mM" or held in _TIMES:
            return ColumnType("time", name)
        return ColumnType("boolean" if held == "boolean" else "text", name)

    def numbers(self, column: Any) -> Array:
        return column.to_numpy(np.float64, na_value=np.nan)

    def objects(self, column: Any) -> Array:
        values = column.astype(object).to_numpy(copy=True)
        values[column.isna().to_numpy()] = None
        return values

    def make_column(self, values: Array, form: ColumnType) -> Any:
        if form.kind == "category":
            return self._pd.Categorical(values, form.categories, form.ordered)
        return self._pd.Series(values, dtype=values.dtype).astype(form.name)

    def infer_column(self, values: Array) -> Any:
        return self._pd.Series(values, dtype=object)

    def make_frame(self, names: list[Any], columns: list[Any], like: Any = None) -> Any:
        series = (self._pd.Series(column).reset_index(drop=True) for column in columns)
        frame = self._pd.DataFrame(dict(enumerate(series)))
        frame.columns = names
        if isinstance(like, self._pd.DataFrame):
            frame.index = like.index
        return frame

    def repeat(self, frame: Any, n: int) -> Any:
        return frame.iloc[[0] * n].reset_index(drop=True)


class Polars:
    """Reads and makes polars columns."""

    real = ColumnType("real", "Float64")
    text = ColumnType("text", "String")

    def __init__(self) -> None:
        self._pl = import_module("polars")

    def columns(self, frame: Any) -> list[Any]:
        return frame.get_columns()

    def is_plain(self, frame: Any) -> bool:
        return all(dtype.is_float() or dtype.is_integer() for dtype in frame.dtypes)

    def describe(self, column: Any) -> ColumnType:
        dtype = column.dtype
        name = str(dtype.base_type())
        if name == "Enum":
            return ColumnType("category", name, tuple(dtype.categories))
        if dtype.is_integer() or dtype.is_float():
            return ColumnType("integer" if dtype.is_integer() else "real", name)
        if name == "Decimal" or column.null_count() == len(column):
            return self.real
        kinds = {"Boolean": "boolean", "String": "text", "Categorical": "category"}
        return ColumnType(
            "time" if dtype.is_temporal() else kinds.get(name, "other"), name
        )

    def numbers(self, column: Any) -> Array:
        if column.null_count() == len(column):
            return np.full(len(column), np.nan)
        return column.cast(self._pl.Float64).to_numpy()

    def objects(self, column: Any) -> Array:
        return np.array(column.to_list(), dtype=object)

    def make_column(self, values: Array, form: ColumnType) -> Any:
        pl = self._pl
        dtype = (
            pl.Enum(form.categories) if form.name == "Enum" else getattr(pl, form.name)
        )
        items = values.tolist() if values.dtype == object else values
        return pl.Series(values=items, strict=False).cast(dtype)

    def infer_column(self, values: Array) -> Any:
        cells = [x if x == x else None for x in values.tolist()]
        return self._pl.Series(values=cells, strict=False)

    def make_frame(self, names: list[Any], columns: list[Any], like: Any = None) -> Any:
        return self._pl.DataFrame(dict(zip(names, columns, strict=True)))

    def repeat(self, frame: Any, n: int) -> Any:
        return frame[[0] * n]
