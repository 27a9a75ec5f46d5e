"""Columns of DataFrames and of text arrays, read and rebuilt with their own dtypes.

Neither pandas nor polars is imported until one of its frames has been seen.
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
    arrow: bytes = b""  # an Arrow-backed column's type, as a schema in Arrow's format
    arguments: tuple[str | None, ...] = ()  # of a polars dtype: a time's unit and zone

    @property
    def holds_labels(self) -> bool:
        return self.kind in ("text", "category")


def adapter(library: str | None) -> "Pandas | Polars | Letters":
    if library == "numpy":
        return Letters()
    return Pandas() if library == "pandas" else Polars()


class Pandas:
    """Reads and makes pandas columns."""

    real = ColumnType("real", "float64")
    text = ColumnType("text", "object")
    boolean = ColumnType("boolean", "bool")

    def __init__(self) -> None:
        self._pd = import_module("pandas")

    def columns(self, frame: Any) -> list[Any]:
        return [column for _, column in frame.items()]

    def is_plain(self, frame: Any) -> bool:
        return all(
            not isinstance(dtype, self._pd.ArrowDtype)
            and dtype.kind in "biufc"
            and getattr(dtype, "fill_value", 0) == 0
            for dtype in frame.dtypes
        )

    def describe(self, column: Any) -> ColumnType:
        dtype = column.dtype
        if isinstance(dtype, self._pd.ArrowDtype):
            return self._describe_arrow(column)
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

    def _describe_arrow(self, column: Any) -> ColumnType:
        pa = import_module("pyarrow")
        own, types = column.dtype.pyarrow_dtype, pa.types
        if types.is_null(own) or types.is_decimal(own):
            return self.real
        tests = {
            "boolean": types.is_boolean,
            "integer": types.is_integer,
            "real": types.is_floating,
            "time": types.is_temporal,
            "category": types.is_dictionary,
            "text": lambda own: str(own) in ("string", "large_string", "string_view"),
        }
        kind = next((kind for kind, test in tests.items() if test(own)), "other")
        schema = pa.schema({"": own}).serialize().to_pybytes()
        declared: list[Any] = []
        if kind == "category":
            chunks = column.array.__arrow_array__().chunks
            declared = [x for chunk in chunks for x in chunk.dictionary.to_pylist()]
        categories = tuple(dict.fromkeys(x for x in declared if x is not None))
        return ColumnType(kind, str(column.dtype), categories, arrow=schema)

    def numbers(self, column: Any) -> Array:
        if column.isna().all():
            return np.full(len(column), np.nan)
        return column.to_numpy(np.float64, na_value=np.nan)

    def objects(self, column: Any) -> Array:
        if isinstance(column.dtype, self._pd.ArrowDtype):
            return _objects(import_module("pyarrow").array(column).to_pylist())
        values = column.astype(object).to_numpy(copy=True)
        values[column.isna().to_numpy()] = None
        return values

    def make_column(self, values: Array, form: ColumnType) -> Any:
        if form.arrow:
            pa = import_module("pyarrow")
            own = pa.ipc.read_schema(pa.py_buffer(form.arrow)).types[0]
            plain = pa.array(values.tolist(), getattr(own, "value_type", own))
            cells = plain
            if form.kind == "category":
                levels = pa.array(form.categories, own.value_type)
                codes = import_module("pyarrow.compute").index_in(plain, levels)
                cells = pa.DictionaryArray.from_arrays(codes, levels).cast(own)
            return self._pd.Series(self._pd.arrays.ArrowExtensionArray(cells))
        if form.kind == "category":
            # Among floats, pandas would round a large integer.
            is_mixed = len(set(map(type, form.categories))) > 1
            categories = (
                self._pd.Index(form.categories, object) if is_mixed else form.categories
            )
            return self._pd.Categorical(values, categories, form.ordered)
        return self._pd.Series(values, dtype=values.dtype).astype(form.name)

    def blank(self, column: Any, is_missing: Array) -> Any:
        column = self._pd.Series(column)
        if isinstance(column.dtype, self._pd.ArrowDtype):
            cells = np.where(is_missing, np.array(None), self.objects(column))
            return self.make_column(cells, self.describe(column))
        return column.mask(is_missing)

    def column_like(self, values: Array, column: Any) -> Any:
        return self._pd.Series(values, dtype=column.dtype)

    def mixed_column(self, values: Array) -> Any:
        return self._pd.Series(values, dtype=object)

    def make_frame(self, names: list[Any], columns: list[Any], like: Any = None) -> Any:
        series = (self._pd.Series(column).reset_index(drop=True) for column in columns)
        frame = self._pd.DataFrame(dict(enumerate(series)))
        frame.columns = names
        if isinstance(like, self._pd.DataFrame):
            frame.index = like.index
        return frame


class Polars:
    """Reads and makes polars columns."""

    real = ColumnType("real", "Float64")
    text = ColumnType("text", "String")
    boolean = ColumnType("boolean", "Boolean")

    def __init__(self) -> None:
        self._pl = import_module("polars")

    def columns(self, frame: Any) -> list[Any]:
        return frame.get_columns()

    def is_plain(self, frame: Any) -> bool:
        # NumPy has no integers of 128 bits, in which polars would join these.
        if {"Int128", "UInt128", "UInt64"} & set(map(str, frame.dtypes)):
            return False
        return all(dtype.is_float() or dtype.is_integer() for dtype in frame.dtypes)

    def describe(self, column: Any) -> ColumnType:
        dtype = column.dtype
        name = str(dtype.base_type())
        if name == "Enum":
            return ColumnType("category", name, tuple(dtype.categories))
        if dtype.is_integer() or dtype.is_float():
            return ColumnType("integer" if dtype.is_integer() else "real", name)
        if name in ("Decimal", "Null"):
            return self.real
        if name in ("Datetime", "Duration"):
            zone = [dtype.time_zone] if name == "Datetime" else []
            return ColumnType("time", name, arguments=(dtype.time_unit, *zone))
        kinds = {"Boolean": "boolean", "String": "text", "Categorical": "category"}
        return ColumnType(
            "time" if dtype.is_temporal() else kinds.get(name, "other"), name
        )

    def numbers(self, column: Any) -> Array:
        if column.null_count() == len(column):
            return np.full(len(column), np.nan)
        return column.cast(self._pl.Float64).to_numpy()

    def objects(self, column: Any) -> Array:
        return _objects(column.to_list())

    def make_column(self, values: Array, form: ColumnType) -> Any:
        pl = self._pl
        dtype = (
            pl.Enum(form.categories) if form.name == "Enum" else getattr(pl, form.name)
        )
        dtype = dtype(*form.arguments) if form.arguments else dtype
        items = values.tolist() if values.dtype == object else values
        own = dtype if form.kind == "integer" else None  # a guess might round them
        return pl.Series(values=items, dtype=own, strict=False).cast(dtype)

    def blank(self, column: Any, is_missing: Array) -> Any:
        return self._pl.select(
            self._pl.when(self._pl.Series(~is_missing)).then(column)
        ).to_series()

    def column_like(self, values: Array, column: Any) -> Any:
        return self._pl.Series(values=values.tolist(), dtype=column.dtype)

    def mixed_column(self, values: Array) -> Any:
        return self._pl.Series(values=_objects(values.tolist()).tolist(), strict=False)

    def make_frame(self, names: list[Any], columns: list[Any], like: Any = None) -> Any:
        return self._pl.DataFrame(dict(zip(names, columns, strict=True)))


class Letters:
    """Reads and makes the columns of NumPy arrays of text, where "" is missing."""

    real = boolean = text = ColumnType("text", "str")

    def columns(self, frame: Array) -> list[Any]:
        return list(frame.T)

    def is_plain(self, frame: Array) -> bool:
        return False

    def describe(self, column: Array) -> ColumnType:
        """Take single letters on trust. Longer texts may be numbers or ids."""
        is_letter = np.char.str_len(column).max(initial=0) <= 1
        return ColumnType("category", "str") if is_letter else self.text

    def numbers(self, column: Array) -> Array:
        return column.astype(np.float64)

    def objects(self, column: Array) -> Array:
        return _objects([cell or None for cell in column.tolist()])

    def make_column(self, values: Array, form: ColumnType) -> Any:
        return self.mixed_column(values)

    def blank(self, column: Array, is_missing: Array) -> Any:
        return np.where(is_missing, "", column)

    def column_like(self, values: Array, column: Array) -> Any:
        return self.mixed_column(values)

    def mixed_column(self, values: Array) -> Any:
        return np.array(["" if x is None else x for x in _objects(list(values))], str)

    def make_frame(self, names: list[Any], columns: list[Any], like: Any = None) -> Any:
        return np.column_stack(columns)


def _objects(cells: list[Any]) -> Array:
    """Make an array of cells in which NaN, like null, is None."""
    return np.fromiter(
        (None if isinstance(x, float) and x != x else x for x in cells), object
    )
