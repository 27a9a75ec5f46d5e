"""From the model's columns, through the codecs, to the user's kind of table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._utils.randomness import Purpose, generator
from .._utils.typing import Array, Matrix
from .codecs.base import SampleContext
from .encoder import Encoder
from .frames import adapter
from .merging import cast, fill_column, fits, number_column
from .schema import Schema, find_missing
from .table import Table, as_dense, library_of


@dataclass(frozen=True)
class Writer:
    """Puts together the cells that the codecs give."""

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
            for cells, dtype in zip(
                self._columns(parts), self.schema.types, strict=True
            )
        ]
        return library.make_frame(list(self.schema.names), columns, like)

    def samples(
        self,
        values: Array,
        seed: int,
        like: Any = None,
        given: tuple[Table, Matrix] | None = None,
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
        if given:
            table, rows = given[0], np.arange(len(values)) % given[0].shape[0]
            is_given = ~find_missing(given[1], rows)
            like = table.frame if table.shape[0] == len(values) > 1 else None
        if not schema.library:
            out = _matrix(parts, values.dtype)
            out[is_blank] = np.nan
            if given:
                np.copyto(out, as_dense(table.numbers[rows]), "unsafe", is_given)
            return out
        library, columns = adapter(schema.library), []
        for j, cells in enumerate(self._columns(parts)):
            dtype = schema.types[j]
            if dtype.kind == "integer" and not fits(cells, dtype):
                dtype = library.real
            is_number, cells = cells.dtype != object, cast(cells, dtype)
            if given and not is_number:
                cells = schema.codec_at(j).with_given(cells, table, rows)
            if given and is_number and is_given[:, j].any():
                own = table.parse(j) if j in table.labels else table.values(j)
                cells = np.where(is_given[:, j], np.array(own, object)[rows], cells)
                columns.append(number_column(cells, dtype, schema.library))
            else:
                columns.append(library.make_column(cells, dtype))
            if is_blank[:, j].any():
                columns[j] = library.blank(columns[j], is_blank[:, j])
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
        return library.make_frame(names, [library.mixed_column(x) for x in rows.T])

    def _columns(self, parts: list[Array]) -> Iterator[Array]:
        """Cut into columns. A text column that was empty in fit gets only nulls."""
        for j, cells in enumerate(column for part in parts for column in part.T):
            is_empty = not self.schema.codec_at(j).has_values(j)
            has_no_label = is_empty and self.schema.types[j].holds_labels
            yield np.full(len(cells), None) if has_no_label else cells


def _matrix(parts: list[Array], dtype: np.dtype[Any]) -> Array:
    return (parts[0] if len(parts) == 1 else np.hstack(parts)).astype(dtype, copy=False)
