"""From the model's columns, through the codecs, to the user's kind of table.

This has two steps. `Writer.means`, `fills` and `samples` decode the model's columns
into one number for each cell. `Writer.write` and `fill` then turn those into cells.
Cells that the user gave are copied from the user's own table, and never decoded.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from .._utils.typing import Array, Uniform
from . import frames, series
from .casting import cast_cells
from .codecs import Category, Dates, Numbers
from .codecs.category import UNSEEN
from .columns import Column, ColumnError
from .dtypes import general_type
from .encoder import Encoder
from .matrix import AnyMatrix, as_dense
from .schema import Schema, read_coded
from .table import Table


@dataclass(frozen=True)
class Writer:
    """Decodes rows into one number for each cell, and writes tables of them."""

    schema: Schema
    encoder: Encoder

    @property
    def is_empty(self) -> Array:
        """Mark the columns of ``X`` of which the model knows nothing."""
        return self.encoder.statistics.weights[self.schema.first_columns] == 0

    def means(self, values: Array, total: int | None) -> Array:
        """Decode means, with each category's likeliest level."""
        spans = self.schema.spans
        return self._join(
            [codec.means(values[:, span], total) for codec, span in spans]
        )

    def fills(self, means: Array, known: Array) -> Array:
        """Decode means into valid values that agree with the ``known`` cells."""
        schema = self.schema
        # The chains clip in float32, which can round past the end of an integer dtype.
        means = np.where(self.encoder.is_gaussian, self._clip(means), means)
        numbers = self._join([c.fills(means[:, span]) for c, span in schema.spans])
        bits = [j for j, own in enumerate(schema.types) if own.kind == "boolean"]
        numbers[:, bits] = np.rint(numbers[:, bits])
        gaps = [gap.bins.estimate(means[:, span]) for gap, span in schema.gap_spans]
        return self._constrain(numbers, known, gaps)

    def samples(
        self,
        values: Array,
        uniform: Uniform,
        known: Array | float = np.nan,
        is_exact: bool = False,
        complete: bool = True,
    ) -> Array:
        """Decode drawn rows. Unless ``complete``, their flags leave cells missing."""
        schema = self.schema
        parts = []
        for codec, span in schema.spans:
            part = codec.samples(values[:, span], uniform)
            if isinstance(codec, Numbers):  # These keep to the training range.
                clipped = self._clip(part, span)
                if schema.library:
                    is_integer = schema.is_integer[codec.start : codec.stop]
                    part = np.where(is_integer, np.rint(clipped), clipped)
                else:  # An array keeps discrete values, and an exact sampler's tails.
                    is_kept = self.encoder.is_discrete[span] | is_exact
                    part = np.where(is_kept, part, clipped.astype(part.dtype))
            parts.append(part)
        numbers = self._join(parts)
        if not complete:
            numbers[self._find_blanks(values, numbers)] = np.nan
        gaps = [gap.bins.draw(values[:, s], uniform) for gap, s in schema.gap_spans]
        return self._constrain(numbers, known, gaps)

    def _clip(self, values: Array, span: slice = np.s_[:]) -> Array:
        """Clip some of the model's columns to their range in the training rows."""
        statistics = self.encoder.statistics
        return values.clip(statistics.minimum[span], statistics.maximum[span])

    def _join(self, parts: list[Array]) -> Array:
        numbers = np.hstack(parts)
        numbers[:, self.is_empty] = np.nan
        return numbers

    def _find_blanks(self, values: Array, numbers: Array) -> Array:
        """Mark the cells of drawn rows that their flags or the rules call missing."""
        schema = self.schema
        is_blank = np.zeros(numbers.shape, bool)
        for i, columns in enumerate(schema.indicators, len(schema.sources)):
            is_blank[:, columns] = values[:, [i]] > 0.5
        # A rule overrides the flag that the model drew, if the row shows its key.
        for rule in schema.constraints.lookups:
            if rule.second >= len(schema.names):
                columns = schema.indicators[rule.second - len(schema.names)]
                flags = rule.find(numbers[:, rule.first])
                rows = np.flatnonzero(~np.isnan(flags) & ~is_blank[:, rule.first])
                is_blank[np.ix_(rows, columns)] = flags[rows, None]
        return is_blank

    def _constrain(
        self, numbers: Array, known: Array | float, gaps: list[Array]
    ) -> Array:
        """Put the known cells in, and change the others so as to obey the rules."""
        schema = self.schema
        is_free = np.broadcast_to(np.isnan(known), numbers.shape)
        numbers = np.where(is_free, numbers, known)
        # Rounding must come first, or it could break an order again.
        singles = [j for j, own in enumerate(schema.types) if own.is_single]
        numbers[:, singles] = numbers[:, singles].astype(np.float32)
        # A known cell fixes its flag at 0, which can decide the key of that flag.
        flags = np.where(is_free[:, schema.flagged], np.nan, 0)
        cells = np.hstack([numbers, flags], dtype=numbers.dtype)
        is_free = np.hstack([is_free, np.zeros(flags.shape, bool)])
        schema.constraints.enforce(cells, is_free, gaps, schema.column_bins)
        return cells[:, : len(schema.names)]

    def write(
        self, numbers: Array, dtype: Any, like: Any = None, as_means: bool = False
    ) -> Any:
        """Make a table like the training data's, with the index of ``like``.

        ``dtype`` is that of a matrix. Means stay floats, whatever their column held.
        """
        schema = self.schema
        if not schema.library:
            return self._as_matrix(numbers, dtype)
        columns = []
        for j, target in enumerate(schema.types):
            codec = schema.codec_at(j)
            cells = numbers[:, j]
            if not as_means or isinstance(codec, Category | Dates):
                cells = codec.write(cells)
            elif not schema.is_empty[j]:
                target = general_type("real", schema.library)
            columns.append(series.new_column(cells, target, schema.library))
        return self._as_table(columns, like)

    def fill(
        self, table: Table, X: AnyMatrix, rows: Array, numbers: Array, dtype: Any
    ) -> Any:
        """Copy a table, which was read as ``X``, and fill the gaps of some rows."""
        schema = self.schema
        # Text in a column that was empty is missing to the model, but must stay.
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
            column = table.column(k)
            own = is_filled[:, k]
            cells = schema.codec_at(k).write(numbers[own, k], column)
            if table.library == schema.library:
                fitted = schema.types[k]
            else:
                kind = "text" if k in schema.categories else "real"
                fitted = general_type(kind, table.library)
            columns[k] = series.fill_column(
                column, rows[own], cells, fitted, table.library
            )
        return frames.with_columns(table.frame, columns)

    def _as_matrix(self, numbers: Array, dtype: Any) -> Array:
        out = as_dense(numbers).astype(dtype)
        for j, codec in self.schema.categories.items():
            out[:, j] = codec.write(numbers[:, j])
        return out

    def _as_table(self, columns: list[Any], like: Any) -> Any:
        schema = self.schema
        library = schema.library or "numpy"
        return frames.make_table(
            library, schema.names, schema.level_names, columns, like
        )

    def as_rows(self, given: Any, n_rows: int, as_means: bool) -> Any:
        """Make the ``given`` of ``sample`` into a table with the training columns.

        A single row is repeated ``n_rows`` times.
        """
        names = self.schema.names
        library = self.schema.library
        source = frames.library_of(given)
        is_sparse = issparse(given)
        if is_sparse:  # It stays sparse, as its absent cells may be the ones to draw.
            is_one_row = given.shape[0] == 1
            return csr_array(given)[np.zeros(n_rows, int)] if is_one_row else given
        if source and not library and given.shape[1] == len(names):
            # The model knows no names, so the columns count by their position.
            is_one_row = len(given) == 1
            return np.asarray(given, object).repeat(n_rows, 0) if is_one_row else given

        if source:
            cells = {
                column.name: column.cells if source == library else column.objects()
                for column in frames.columns_of(given)
            }
        elif isinstance(given, Mapping) or hasattr(given, "to_dict"):
            cells = {k: np.array(x, object, ndmin=1) for k, x in dict(given).items()}
        else:
            rows = np.array(np.ma.filled(np.ma.array(given, object), np.nan), ndmin=2)
            if rows.shape[1:] != (len(names),):
                return rows  # Validation will refuse it, in scikit-learn's words.
            cells = dict(zip(names, rows.T, strict=True))

        if unknown := cells.keys() - names:
            name = unknown.pop()
            raise ValueError(f"given names the column {name!r}, which X did not have.")
        lengths = set(map(len, cells.values())) - {1}
        if len(lengths) > 1:
            raise ValueError("The columns of given must have one length, or one value.")
        positions = np.arange(max(lengths, default=n_rows))
        columns = []
        for j, name in enumerate(names):
            column = cells.get(name, np.array([None]))
            if library and isinstance(column, np.ndarray):
                column = self._as_column(j, Column(name, column), library, as_means)
            columns.append(series.take(column, positions % len(column)))
        return self._as_table(columns, given if lengths else None)

    def _as_column(self, j: int, column: Column, library: str, as_means: bool) -> Any:
        """Put loose cells into the dtype that their column had in ``fit``."""
        codec = self.schema.codec_at(j)
        target = self.schema.types[j]
        cells = column.objects()
        if isinstance(codec, Category):
            codes = codec.read(column)
            cells = np.where(codes == UNSEEN, cells, codec.write(codes))
            if UNSEEN in codes:
                target = general_type("text", library)
        elif isinstance(codec, Dates):
            # A time of the right class is kept, since seconds would round it.
            is_kept = [isinstance(x, type(codec.clock.cell(0))) for x in cells]
            cells = np.where(is_kept, cells, codec.write(codec.read(column)))
        elif as_means:
            target = general_type("real", library)
        elif target.kind == "boolean" and cast_cells(cells, target) is None:
            problem = f"is boolean, so it cannot be given {column.values[0]!r}"
            raise ColumnError(column.name, problem)
        return series.new_column(cells, target, library)
