"""From the model's columns, through the codecs, to the user's kind of table.

Cells that the user gave are copied from the user's own table, and never decoded.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from .._utils.typing import Array, Uniform
from . import frames
from .codecs import Category, Dates, Numbers
from .columns import Column, ColumnError, ColumnType
from .encoder import Encoder
from .matrix import AnyMatrix, as_dense
from .schema import Schema, read_coded
from .table import Table


@dataclass(frozen=True)
class Writer:
    """Decodes rows into one number for each cell, and writes tables of them."""

    schema: Schema
    encoder: Encoder

    def means(self, values: Array, total: int | None) -> Array:
        """Decode means, with each category's likeliest level."""
        return self._join(c.means(values[:, s], total) for c, s in self.schema.spans)

    def fills(self, means: Array, known: Array) -> Array:
        """Decode means into valid values that agree with the ``known`` cells."""
        # The chains clip in float32, which can round past the end of an integer dtype.
        column_stats = self.encoder.statistics
        clipped = means.clip(column_stats.minimum, column_stats.maximum)
        means = np.where(self.encoder.is_gaussian, clipped, means)
        numbers = self._join(c.fills(means[:, span]) for c, span in self.schema.spans)
        bits = [j for j, x in enumerate(self.schema.types) if x.kind == "boolean"]
        numbers[:, bits] = np.rint(numbers[:, bits])
        gaps = [gap.bins.estimate(means[:, x]) for gap, x in self.schema.gap_spans]
        return self._constrained(numbers, known, gaps)

    def samples(
        self,
        values: Array,
        uniform: Uniform,
        known: Array | float = np.nan,
        is_exact: bool = False,
        complete: bool = True,
    ) -> Array:
        """Decode drawn rows. Plain numbers keep to the training range."""
        schema, encoder, parts = self.schema, self.encoder, []
        for codec, span in schema.spans:
            x = codec.samples(values[:, span], uniform)
            if isinstance(codec, Numbers):
                column_stats = encoder.statistics
                clipped = x.clip(column_stats.minimum[span], column_stats.maximum[span])
                if schema.library:
                    is_integer = schema.is_integer[codec.start : codec.stop]
                    x = np.where(is_integer, np.rint(clipped), clipped)
                else:  # An array keeps discrete values, and an exact sampler's tails.
                    is_kept = encoder.is_discrete[span] | is_exact
                    x = np.where(is_kept, x, clipped.astype(x.dtype))
            parts.append(x)
        numbers = self._join(iter(parts))
        if not complete:
            numbers[schema.find_blanks(values, numbers)] = np.nan
        gaps = [gap.bins.draw(values[:, x], uniform) for gap, x in schema.gap_spans]
        return self._constrained(numbers, known, gaps)

    def write(
        self, numbers: Array, dtype: Any, like: Any = None, as_means: bool = False
    ) -> Any:
        """Make a table like the training data's. Means stay floats in any dtype."""
        schema, library = self.schema, self.schema.library
        if not library:
            return self._as_matrix(numbers, dtype)
        columns = []
        for j, own in enumerate(schema.types):
            codec = schema.codec_at(j)
            is_float = as_means and not isinstance(codec, Category | Dates)
            if is_float and not schema.is_empty[j]:
                own = frames.general_type("real", library)
            cells = numbers[:, j] if is_float else codec.write(numbers[:, j])
            columns.append(frames.new_column(cells, own, library))
        return frames.make_table(library, schema.names, columns, like)

    def fill(
        self, table: Table, X: AnyMatrix, rows: Array, numbers: Array, dtype: Any
    ) -> Any:
        """Copy a table, which was read as ``X``, and fill the gaps of some rows."""
        is_open = table.find_missing(rows) | ~self.is_empty
        is_filled = np.isnan(read_coded(X, rows)) & is_open & ~np.isnan(numbers)
        if not table.library:
            out = table.numbers[:].astype(dtype, copy=True)
            if not isinstance(out, np.ndarray):
                out.sum_duplicates()
            i, j = np.nonzero(is_filled)
            if len(i):
                out[rows[i], j] = self._as_matrix(numbers, dtype)[i, j]
            return out
        columns = {}
        for k in np.flatnonzero(is_filled.any(axis=0)).tolist():
            column, own = table.column(k), is_filled[:, k]
            cells = self.schema.codec_at(k).write(numbers[own, k], column)
            fitted = self._fitted_type(k, table.library)
            columns[k] = frames.fill_column(
                column, rows[own], cells, fitted, table.library
            )
        return frames.with_columns(table.frame, columns)

    @property
    def is_empty(self) -> Array:
        """Mark the columns of ``X`` of which the model knows nothing."""
        firsts = self.schema.first_columns
        return self.encoder.statistics.weights[firsts] == 0

    def as_rows(self, given: Any, n_rows: int, as_means: bool) -> Any:
        """Make the ``given`` of ``sample`` into a table with the training columns.

        A single row is repeated ``n_rows`` times.
        """
        names, library = list(self.schema.names), self.schema.library
        is_sparse = issparse(given)
        if is_sparse:  # Its absent cells may be the ones to draw.
            return (
                csr_array(given)[np.zeros(n_rows, int)]
                if given.shape[0] == 1
                else given
            )
        if source := frames.library_of(given):
            own = frames.columns_of(given)
            if not library and len(own) == len(names):
                return _repeated(given, n_rows) if len(given) == 1 else given
            cells = {x.name: x.cells if source == library else x.objects() for x in own}
        elif isinstance(given, Mapping) or hasattr(given, "to_dict"):
            cells = {k: np.array(x, object, ndmin=1) for k, x in dict(given).items()}
        else:
            rows = np.array(np.ma.filled(np.ma.array(given, object), np.nan), ndmin=2)
            if rows.shape[1:] != (len(names),):
                return rows
            cells = dict(zip(names, rows.T, strict=True))
        for name in cells.keys() - set(names):
            raise ValueError(f"given names the column {name!r}, which X did not have.")
        n_given = max(map(len, cells.values()), default=1)
        n_rows, columns = n_rows if n_given == 1 else n_given, []
        for j, name in enumerate(names):
            column = cells.get(name, np.array([None]))
            if len(column) not in (1, n_given):
                raise ValueError(
                    "The columns of given must have one length, or one value."
                )
            if isinstance(column, np.ndarray) and library:
                column = self._as_column(j, column, library, as_means)
            columns.append(frames.take(column, np.arange(n_rows) % len(column)))
        like = given if n_given > 1 else None
        return frames.make_table(library or "numpy", names, columns, like)

    def _as_column(self, j: int, cells: Array, library: str, as_means: bool) -> Any:
        """Put loose cells into the dtype that their column had in ``fit``."""
        codec, column = self.schema.codec_at(j), Column(self.schema.names[j], cells)
        dtype, values = self.schema.types[j], column.values
        if isinstance(codec, Category):
            found = codec.read(Column(column.name, np.fromiter(values, object)))
            values = [
                x if i < 0 else codec.levels[int(i)]
                for x, i in zip(values, found, strict=True)
            ]
            if not (found >= 0).all():
                dtype = frames.general_type("text", library)
        elif isinstance(codec, Dates):
            seconds = codec.read(Column(column.name, np.fromiter(values, object)))
            is_own = [isinstance(x, type(codec.clock.cell(0))) for x in values]
            values = [
                x if own else codec.clock.cell(s)
                for x, s, own in zip(values, seconds, is_own, strict=True)
            ]
        elif as_means:
            dtype = frames.general_type("real", library)
        elif dtype.kind == "boolean" and frames.convert(cells, dtype) is None:
            raise ColumnError(
                column.name, f"is boolean, so it cannot be given {values[0]!r}"
            )
        return frames.new_column(
            np.fromiter([*values, None], object)[column.codes], dtype, library
        )

    def _fitted_type(self, j: int, library: str) -> ColumnType:
        if library == self.schema.library:
            return self.schema.types[j]
        is_label = isinstance(self.schema.codec_at(j), Category)
        return frames.general_type("text" if is_label else "real", library)

    def _constrained(
        self, numbers: Array, known: Array | float, gaps: list[Array]
    ) -> Array:
        is_free = np.broadcast_to(np.isnan(known), numbers.shape)
        numbers = np.where(is_free, numbers, known)
        # Rounding must come first, or it could break an order again.
        types = enumerate(self.schema.types)
        singles = [j for j, x in types if x.name.lower() == "float32"]
        numbers[:, singles] = numbers[:, singles].astype(np.float32)
        # That a cell is known can decide the column that determines its flag.
        flagged = [first for first, *_ in self.schema.indicators]
        x = np.hstack(
            [numbers, np.where(is_free[:, flagged], np.nan, 0)], dtype=numbers.dtype
        )
        is_free = np.pad(is_free, [(0, 0), (0, len(flagged))])
        self.schema.constraints.enforce(x, is_free, gaps, self.schema.column_bins)
        return x[:, : numbers.shape[1]]

    def _join(self, parts: Iterator[Array]) -> Array:
        numbers = np.hstack(list(parts))
        numbers[:, self.is_empty] = np.nan
        return numbers

    def _as_matrix(self, numbers: Array, dtype: Any) -> Array:
        out = as_dense(numbers).astype(dtype)
        for codec in (x for x in self.schema.special if isinstance(x, Category)):
            out[:, codec.start] = codec.write(numbers[:, codec.start])
        return out


def _repeated(frame: Any, n_rows: int) -> Array:
    return np.repeat(np.asarray(frame, object), n_rows, axis=0)
