"""From the model's columns, through the codecs, to the user's kind of table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._utils.randomness import Purpose, generator
from .._utils.typing import Array, Matrix
from .codecs.base import SampleContext
from .encoder import Encoder
from .frames import ColumnType, adapter
from .merging import cast, fill_column, fits, number_column
from .schema import Schema, find_missing
from .table import Table, as_dense, library_of

Given = tuple[Table, Array] | None
"""The rows that samples are conditioned on, and which of their cells are known."""


@dataclass(frozen=True)
class Writer:
    """Puts together the cells that the codecs give."""

    schema: Schema
    encoder: Encoder

    def means(
        self, values: Array, total: int | None, like: Any = None, given: Given = None
    ) -> Any:
        """Write means as floats, and each category as its likeliest level."""
        parts = [c.means(values[:, span], total) for c, span in self.schema.spans]
        if not self.schema.library:
            return _with_given(_matrix(parts, values.dtype), given)
        library, columns = adapter(self.schema.library), []
        for j, cells in enumerate(self._columns(parts)):
            is_number = cells.dtype != object
            dtype = library.real if is_number else self.schema.types[j]
            is_plain = is_number and not given
            columns.append(cells if is_plain else self._column(j, cells, dtype, given))
        return self._frame(columns, like, given)

    def samples(
        self,
        values: Array,
        seed: int,
        like: Any = None,
        given: Given = None,
        is_exact: bool = False,
        complete: bool = False,
    ) -> Any:
        """Write drawn rows, and put back the cells of a table that was ``given``."""
        schema, rng = self.schema, generator(seed, Purpose.ROUNDING)
        options = (bool(schema.library), is_exact, rng)
        parts = [
            codec.samples(values[:, span], SampleContext(self.encoder, span, *options))
            for codec, span in schema.spans
        ]
        is_blank = schema.find_blanks(values) & (not complete)
        if not schema.library:
            out = _matrix(parts, values.dtype)
            out[is_blank] = np.nan
            return _with_given(out, given)
        library, columns = adapter(schema.library), []
        for j, cells in enumerate(self._columns(parts)):
            dtype = schema.types[j]
            if dtype.kind == "integer" and not fits(cells, dtype):
                dtype = library.real
            columns.append(self._column(j, cells, dtype, given))
            if is_blank[:, j].any():
                columns[j] = library.blank(columns[j], is_blank[:, j])
        return self._frame(columns, like, given)

    def fill(self, table: Table, X: Matrix, rows: Array, means: Array) -> Any:
        """Fill the missing cells of a table, which was read as ``X``, in ``rows``."""
        schema, is_missing = self.schema, find_missing(X, rows)
        parts = [codec.fills(means[:, span]) for codec, span in schema.spans]
        if not table.library or not (schema.library or table.labels):
            out: Any = table.numbers.astype(means.dtype, copy=True)
            if not isinstance(out, np.ndarray):
                out.sum_duplicates()
            if is_missing.any():
                i, k = np.nonzero(is_missing)
                out[rows[i], k] = _matrix(parts, means.dtype)[i, k]
            return out
        library, columns = adapter(table.library), list(table.columns)
        for j, fills in enumerate(column for part in parts for column in part.T):
            codec, is_filled = schema.codec_at(j), is_missing[:, j]
            fitted = schema.types[j] if schema.library else library.real
            holds_labels = fitted.holds_labels or table.types[j].holds_labels
            if not is_filled.any() or (holds_labels and not codec.has_values(j)):
                continue
            if schema.library != table.library:  # its dtypes have other names
                usual = library.boolean if fitted.kind == "boolean" else library.real
                fitted = library.text if isinstance(fills[0], str) else usual
            place = (table, j, rows[is_filled])
            columns[j] = fill_column(*place, fills[is_filled], codec, fitted)
        return library.make_frame(list(table.names), columns, table.frame)

    def as_rows(self, given: Any) -> Any:
        """Make the ``given`` of ``sample`` into rows like the training data's."""
        names, fitted = list(self.schema.names), self.schema.library
        if source := library_of(given):
            if not fitted or (source == fitted and list(given.columns) == names):
                return given
            columns = map(adapter(source).objects, adapter(source).columns(given))
            given = dict(zip(given.columns, columns, strict=True))
        if issparse(given):  # its absent cells may be the ones to draw
            return given
        if isinstance(given, Mapping) or hasattr(given, "to_dict"):
            cells = dict(given)
            for name in cells.keys() - set(names):
                raise ValueError(
                    f"given names the column {name!r}, which X did not have."
                )
            values = (np.array(cells.get(name), object, ndmin=1) for name in names)
            given = np.column_stack(np.broadcast_arrays(*values))
        rows = np.array(given, object, ndmin=2)
        if not fitted or rows.shape[1:] != (len(names),):
            return rows
        library = adapter(fitted)
        return library.make_frame(names, [library.mixed_column(x) for x in rows.T])

    def _column(self, j: int, cells: Array, dtype: ColumnType, given: Given) -> Any:
        """Make a frame's column, with its given cells put back."""
        schema, is_number = self.schema, cells.dtype != object
        assert schema.library
        cells = cast(cells, dtype)
        if given:
            table, rows = given[0], np.arange(len(cells)) % given[0].shape[0]
            if not is_number:
                cells = schema.codec_at(j).with_given(cells, table, rows)
            elif (is_given := given[1][rows, j]).any():
                own = table.parse(j) if j in table.labels else table.values(j)
                cells = np.where(is_given, np.array(own, object)[rows], cells)
                return number_column(cells, dtype, schema.library)
        return adapter(schema.library).make_column(cells, dtype)

    def _frame(self, columns: list[Any], like: Any, given: Given) -> Any:
        if given:
            like = given[0].frame if given[0].shape[0] == len(columns[0]) > 1 else None
        library = adapter(self.schema.library)
        return library.make_frame(list(self.schema.names), columns, like)

    def _columns(self, parts: list[Array]) -> Iterator[Array]:
        """Cut into columns. A text column that was empty in fit gets only nulls."""
        for j, cells in enumerate(column for part in parts for column in part.T):
            is_empty = not self.schema.codec_at(j).has_values(j)
            has_no_label = is_empty and self.schema.types[j].holds_labels
            yield np.full(len(cells), None) if has_no_label else cells


def _matrix(parts: list[Array], dtype: np.dtype[Any]) -> Array:
    return (parts[0] if len(parts) == 1 else np.hstack(parts)).astype(dtype, copy=False)


def _with_given(out: Array, given: Given) -> Array:
    if given:
        rows = np.arange(len(out)) % given[0].shape[0]
        np.copyto(out, as_dense(given[0].numbers[rows]), "unsafe", given[1][rows])
    return out
