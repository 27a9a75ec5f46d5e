"""From the model's columns, through the codecs, to the user's kind of table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.randomness import Purpose, generator
from .._utils.typing import Array, Matrix
from .codecs.base import SampleContext
from .encoder import Encoder
from .frames import ColumnType, adapter
from .schema import Schema, find_missing
from .table import Table, as_dense, library_of


@dataclass(frozen=True)
class Writer:
    """Puts together the cells that the codecs give. It is the only way out."""

    schema: Schema
    encoder: Encoder

    def means(self, values: Array, total: int | None, like: Any = None) -> Any:
        """Write means as floats, and each category as its likeliest level."""
        parts = [c.means(values[:, span], total) for c, span in self.schema.spans]
        if not self.schema.library:
            return _matrix(parts, values.dtype)
        library = adapter(self.schema.library)
        columns = [
            library.make_column(cells, dtype) if cells.dtype == object else cells
            for cells, dtype in zip(_columns(parts), self.schema.types, strict=True)
        ]
        return library.make_frame(list(self.schema.names), columns, like)

    def samples(
        self,
        values: Array,
        seed: int,
        like: Any = None,
        given: tuple[Table, Matrix] | None = None,
        is_exact: bool = False,
    ) -> Any:
        """Write drawn rows, and put back the cells of a table that was ``given``."""
        schema, rng = self.schema, generator(seed, Purpose.ROUNDING)
        options = (bool(schema.library), is_exact, rng)
        parts = [
            codec.samples(values[:, span], SampleContext(self.encoder, span, *options))
            for codec, span in schema.spans
        ]
        if given:
            rows = np.arange(len(values)) % given[0].shape[0]
            table, is_missing = given[0].take(rows), find_missing(given[1], rows)
        if not schema.library:
            out = _matrix(parts, values.dtype)
            if given:
                np.copyto(out, as_dense(table.numbers), "unsafe", ~is_missing)
            return out
        library, columns = adapter(schema.library), []
        for j, cells in enumerate(_columns(parts)):
            dtype = schema.types[j]
            if dtype.kind == "integer" and not _fits(cells, dtype):
                dtype = library.real
            if given:
                cells, dtype = _merge(table, j, is_missing[:, j], cells, dtype)
            columns.append(library.make_column(_cast(cells, dtype), dtype))
        like = table.frame if given else like
        return library.make_frame(list(schema.names), columns, like)

    def fill(self, table: Table, X: Matrix, rows: Array, means: Array) -> Any:
        """Fill the missing cells of a table, which was read as ``X``, in ``rows``."""
        schema, is_missing = self.schema, find_missing(X, rows)
        parts = [codec.fills(means[:, span]) for codec, span in schema.spans]
        if not table.library or not (schema.library or table.labels):
            out: Any = table.numbers.astype(means.dtype, copy=True)
            if not isinstance(out, np.ndarray):
                out.sum_duplicates()
            if is_missing.any():
                i, j = np.nonzero(is_missing)
                out[rows[i], j] = _matrix(parts, means.dtype)[i, j]
            return out
        library, columns = adapter(table.library), list(table.columns)
        for k, fills in enumerate(_columns(parts)):
            if not is_missing[:, k].any():
                continue
            cells = np.zeros(table.shape[0], fills.dtype)
            is_filled, dtype = np.zeros(len(cells), bool), table.types[k]
            cells[rows], is_filled[rows] = fills, is_missing[:, k]
            if schema.library and is_filled.all():  # its dtype then says nothing
                fitted = schema.types[k]
                is_numeric = fitted.kind in ("real", "integer")
                if schema.library == table.library and not is_numeric:
                    dtype = fitted
                elif isinstance(fills[0], str):
                    dtype = library.text
            cells, dtype = _merge(table, k, is_filled, cells, dtype)
            columns[k] = library.make_column(_cast(cells, dtype), dtype)
        return library.make_frame(list(table.names), columns, table.frame)

    def as_rows(self, given: Any) -> Any:
        """Make the ``given`` of ``sample`` into rows like the training data's."""
        names, fitted = list(self.schema.names), self.schema.library
        if source := library_of(given):
            if not fitted or (source == fitted and list(given.columns) == names):
                return given
            columns = map(adapter(source).objects, adapter(source).columns(given))
            given = dict(zip(given.columns, columns, strict=True))
        if isinstance(given, Mapping) or hasattr(given, "to_dict"):
            cells = dict(given)
            for name in cells.keys() - set(names):
                raise ValueError(
                    f"given names the column {name!r}, which X did not have."
                )
            values = (np.array(cells.get(name), object, ndmin=1) for name in names)
            given = np.column_stack(np.broadcast_arrays(*values))
        rows = np.array(as_dense(given), object, ndmin=2)
        if not fitted or rows.shape[1:] != (len(names),):
            return rows
        library = adapter(fitted)
        return library.make_frame(names, list(map(library.infer_column, rows.T)))


def _matrix(parts: list[Array], dtype: np.dtype[Any]) -> Array:
    return (parts[0] if len(parts) == 1 else np.hstack(parts)).astype(dtype, copy=False)


def _columns(parts: list[Array]) -> Iterable[Array]:
    return (column for part in parts for column in part.T)


def _merge(
    table: Table, j: int, is_new: Array, cells: Array, dtype: ColumnType
) -> tuple[Array, ColumnType]:
    """Put a table's own cells among the new ones, with a dtype that can take all."""
    library = adapter(table.library)
    merged = library.objects(table.columns[j])
    merged[is_new] = _cast(cells[is_new], dtype).tolist()
    if dtype.kind in ("integer", "boolean") and not _fits(merged, dtype):
        dtype = library.real
    if dtype.categories:
        categories = dict.fromkeys([*dtype.categories, *merged.tolist()])
        dtype = dtype._replace(categories=tuple(categories))
    return merged, dtype


def _fits(cells: Array, dtype: ColumnType) -> bool:
    """Tell whether a boolean or integer dtype can take these numbers."""
    numbers, low, high = cells.astype(float), 0, 1
    if dtype.kind == "integer":
        limits = np.iinfo(dtype.name.lower().partition("[")[0])
        low, high = limits.min, limits.max
    return bool((numbers == np.clip(np.rint(numbers), float(low), float(high))).all())


def _cast(cells: Array, dtype: ColumnType) -> Array:
    """Round numbers that a column of this type could not take."""
    if cells.dtype == object:
        return cells
    if dtype.kind == "boolean":
        return cells > 0.5
    return np.rint(cells).astype(np.int64) if dtype.kind == "integer" else cells
