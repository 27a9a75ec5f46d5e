"""From the model's columns back to an array or a DataFrame like the user's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._randomness import Purpose, generator
from .._typing import Array, Matrix
from .blocks import as_dense, read_rows
from .encoder import Encoder
from .frame_form import FrameForm
from .frames import ColumnType, adapter, library_of
from .schema import Schema
from .table import Table


@dataclass(frozen=True)
class Writer:
    schema: Schema
    form: FrameForm | None
    encoder: Encoder

    def with_total(self, means: Array, total: int | None = None) -> Array:
        """Scale multinomial means from the model's total to this one, or the median."""
        starts = self.schema.starts
        for start, stop, own, median in self.schema.counts:
            means[:, starts[start] : starts[stop]] *= (
                median if total is None else total
            ) / own
        return means

    def means(self, values: Array, like: Any = None) -> Any:
        """Write means as floats, and each category as its likeliest level."""
        if self.form is None:
            return self._array(values)
        library = adapter(self.form.library)
        columns = [
            library.make_column(column, ColumnType(*self.form.types[j]))
            if j in self.schema.levels
            else column
            for j, column in enumerate(self._columns(values))
        ]
        return library.make_frame(list(self.schema.names), columns, like)

    def samples(
        self, values: Array, seed: int, given: Table | None = None, like: Any = None
    ) -> Any:
        """Write drawn rows. A frame gets its dtypes, ranges and whole numbers back."""
        if self.form is None:
            out = self._array(values)
            if given is None:
                return out
            return np.where(self._gaps(given), out, as_dense(given.numbers)).astype(
                out.dtype
            )
        library, columns = adapter(self.form.library), []
        rng = generator(seed, Purpose.ROUNDING)
        values = self.form.tidy(values, self.schema, self.encoder, rng)
        for j, column in enumerate(self._columns(values)):
            form = ColumnType(*self.form.types[j])
            if form.kind == "integer" and j not in self.schema.levels:
                form = form if _holds(form, column) else library.real
            if given is not None:
                column, form = self._merge(given, j, column, form)
            columns.append(library.make_column(_cast(column, form), form))
        like = like if given is None else given.frame
        return library.make_frame(list(self.schema.names), columns, like)

    def fill(self, table: Table, rows: Array, means: Array) -> Any:
        """Fill the missing cells of ``table``, which all lie in ``rows``."""
        name = library_of(table.frame)
        for start, stop in self.schema.one_hot:
            levels = means[:, self.schema.starts[start] : self.schema.starts[stop]]
            levels[:] = np.arange(stop - start) == levels.argmax(axis=1)[:, None]
        if not name or not (self.form or table.labels):
            return self._fill_matrix(table, rows, means)
        library, columns = adapter(name), []
        for j, (native, some) in enumerate(
            zip(library.columns(table.frame), self._columns(means), strict=True)
        ):
            if not self._is_gap(table, j).any():
                columns.append(native)
                continue
            column = np.zeros(table.shape[0], some.dtype)
            form = library.describe(native)
            column[rows] = some
            if (
                self.form and self._is_gap(table, j).all()
            ):  # its dtype then says nothing
                fitted = ColumnType(*self.form.types[j])
                if self.form.library == name and fitted.kind not in ("real", "integer"):
                    form = fitted
                elif isinstance(some[0], str):
                    form = library.text
            column, form = self._merge(table, j, column, form)
            columns.append(library.make_column(_cast(column, form), form))
        return library.make_frame(list(table.frame.columns), columns, table.frame)

    def _fill_matrix(self, table: Table, rows: Array, means: Array) -> Matrix:
        out: Any = table.numbers.astype(means.dtype, copy=True)
        i, j = np.nonzero(self._gaps(Table(read_rows(table.numbers, rows))))
        if not isinstance(out, np.ndarray):
            out.sum_duplicates()
        if len(i):
            out[rows[i], j] = self._array(means)[i, j]
        return out

    def _merge(
        self, table: Table, j: int, column: Array, form: ColumnType
    ) -> tuple[Array, ColumnType]:
        """Put the table's own cells into a column, with a dtype that holds them."""
        library = adapter(library_of(table.frame))
        is_gap = self._is_gap(table, j)
        merged = library.objects(library.columns(table.frame)[j])
        merged[is_gap] = _cast(column[is_gap], form).tolist()
        if form.kind in ("integer", "boolean") and not _holds(
            form, merged.astype(float)
        ):
            form = library.real
        if form.categories:
            extra = [
                x for x in dict.fromkeys(merged.tolist()) if x not in form.categories
            ]
            form = form._replace(categories=(*form.categories, *extra))
        return merged, form

    def _is_gap(self, table: Table, j: int) -> Array:
        if j in self.schema.levels:
            levels = set(self.schema.levels[j])
            return np.array([value not in levels for value in table.values(j)], bool)
        return np.array([value is None for value in table.values(j)], bool)

    def _gaps(self, table: Table) -> Array:
        gaps = np.isnan(as_dense(table.numbers))
        for j in self.schema.levels:
            gaps[:, j] = self._is_gap(table, j)
        return gaps

    def _columns(self, values: Array) -> list[Array]:
        starts = self.schema.starts
        columns = list(values[:, starts[:-1]].T)
        for j, levels in self.schema.levels.items():
            codes = values[:, starts[j] : starts[j + 1]].argmax(axis=1)
            columns[j] = np.fromiter(levels, object)[codes]
        return columns

    def _array(self, values: Array) -> Array:
        if not self.schema.levels:
            return values
        return np.column_stack(self._columns(values)).astype(values.dtype)


def _holds(form: ColumnType, numbers: Array) -> bool:
    """Tell whether a boolean or integer dtype can hold these numbers."""
    low, high = 0, 1
    if form.kind == "integer":
        limits = np.iinfo(form.dtype.lower().partition("[")[0])
        low, high = limits.min, limits.max
    return bool((numbers == np.clip(np.rint(numbers), float(low), float(high))).all())


def _cast(column: Array, form: ColumnType) -> Array:
    """Round numbers that a column of this type could not hold."""
    if column.dtype == object:
        return column
    if form.kind == "boolean":
        return column > 0.5
    return np.rint(column).astype(np.int64) if form.kind == "integer" else column
