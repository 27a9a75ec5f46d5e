"""The codecs of all the columns of ``X``, and reading ``X`` through them."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._model.layer import Placement
from .._utils.typing import Array, Matrix
from .._utils.warnings import warn
from ..units import Bernoulli, Categorical, Ordinal
from .bins import Bins
from .codecs import Binned, Category, Codec, Numbers
from .codecs.binned import name_ramps
from .codecs.category import UNSEEN
from .columns import ColumnError, ColumnType
from .constraints import Constraints, Gap
from .matrix import (
    AnyMatrix,
    LazyMatrix,
    as_dense,
    float_dtype,
    read_rows,
    stored_width,
)
from .table import Table


@dataclass(frozen=True)
class Schema:
    """How the columns of ``X`` map to the model's."""

    names: Sequence[Any]  # a frame's labels, or the columns' positions
    library: str | None
    types: Sequence[ColumnType]  # A matrix has none.
    special: Sequence[Codec]  # The columns that have no codec here are plain numbers.
    # After the codecs' columns, the model has a flag for each of these lists: whether
    # those columns of X, which were always missing together, are missing.
    indicators: Sequence[Sequence[int]]
    is_integer: Array  # A frame's column has held no fraction.
    is_empty: Array  # A frame's column has held no value that the model keeps.
    constraints: Constraints = field(default_factory=Constraints)
    default_unit: Ordinal | None = None  # In a ``TabularRBM``, "ordinal" means this.

    @cached_property
    def codecs(self) -> list[Codec]:
        """The codecs of all the columns, in order."""
        starts = [0, *(codec.stop for codec in self.special)]
        stops = [*(codec.start for codec in self.special), len(self.names)]
        runs = [Numbers(a, b) for a, b in zip(starts, stops, strict=True) if a < b]
        return sorted([*self.special, *runs], key=lambda codec: codec.start)

    @cached_property
    def spans(self) -> list[tuple[Codec, slice]]:
        """Each codec, with its columns among the model's."""
        starts = self.sources.searchsorted([c.start for c in self.codecs]).tolist()
        pairs = zip(self.codecs, starts, strict=True)
        return [(codec, slice(start, start + codec.width)) for codec, start in pairs]

    @cached_property
    def gap_spans(self) -> list[tuple[Gap, slice]]:
        """Each gap, with its columns among the model's. They follow its column's."""
        gaps = self.constraints.gaps
        stops = self.sources.searchsorted([gap.column for gap in gaps], "right")
        pairs = zip(gaps, stops.tolist(), strict=True)
        return [(gap, slice(stop - gap.bins.width, stop)) for gap, stop in pairs]

    @property
    def width(self) -> int:
        return len(self.sources) + len(self.indicators)

    @cached_property
    def sources(self) -> Array:
        """The column of ``X`` that each of the model's comes from."""
        own = [np.resize(np.arange(c.start, c.stop), c.width) for c in self.codecs]
        gaps = [np.full(gap.bins.width, gap.column) for gap in self.constraints.gaps]
        return np.sort(np.concatenate(own + gaps))

    @cached_property
    def first_columns(self) -> Array:
        """The first of the model's columns that comes from each one of ``X``."""
        return self.sources.searchsorted(np.arange(len(self.names)))

    @property
    def rule_names(self) -> list[Any]:
        """The columns and then the flags, as the constraints call them."""
        names = [f"x{j}" if self.library in (None, "numpy") else j for j in self.names]
        return names + [f"whether {names[j]} is missing" for j, *_ in self.indicators]

    @property
    def bins(self) -> list[tuple[Bins, slice]]:
        """The bins of each ordinal unit, with its columns among the model's."""
        return [
            (bins, slice(span.start + first, span.start + first + bins.width))
            for codec, span in self.spans
            if isinstance(codec, Binned)
            for first, bins in codec.all_bins
        ] + [(gap.bins, span) for gap, span in self.gap_spans]

    @cached_property
    def column_bins(self) -> dict[int, Bins]:
        return {x.start: x.bins for x in self.special if isinstance(x, Binned)}

    def codec_at(self, column: int) -> Codec:
        return self.codecs[bisect_right(self.codecs, column, key=lambda c: c.stop)]

    def visible_names(self, names: Sequence[Any] | None = None) -> list[Any]:
        names = self.names if names is None else names
        own: list[Any] = [None] * len(self.sources)
        for codec, span in self.spans:
            own[span] = codec.visible_names(names)
        for gap, span in self.gap_spans:
            own[span] = name_ramps(gap.bins, f"gap below {names[gap.column]}")
        return own + [f"{names[columns[0]]} is missing" for columns in self.indicators]

    def place(self, requested: Sequence[Placement]) -> list[Placement]:
        """Place the codecs' units and the user's among the model's columns."""
        placements = [
            Placement(gap.bins.unit, np.arange(span.start, span.stop))
            for gap, span in self.gap_spans
        ]
        for codec, span in self.spans:
            start = span.start
            for unit, size in codec.runs:
                placements.append(Placement(unit, np.arange(start, start + size)))
                start += size
        for unit, columns in requested:
            codecs = [self.codec_at(j) for j in columns.tolist()]
            is_left = np.array([not codec.serves(unit) for codec in codecs], bool)
            if isinstance(unit, Categorical | Ordinal):  # Empty columns have no levels.
                is_left &= [not isinstance(codec, Numbers) for codec in codecs]
            if len(left := columns[is_left]):
                placements.append(Placement(unit, self.sources.searchsorted(left)))
        flags = np.arange(len(self.sources), self.width)
        return [*placements, Placement(Bernoulli(), flags)]

    def read(self, table: Table, warns: bool = True) -> AnyMatrix:
        """Give ``X`` in the model's columns, which are worked out as rows are read."""
        self._check_order(table)
        cells, errors = dict[int, Array](), dict(table.errors)
        own = {codec.start for codec in self.special if codec.reads_numbers}
        for j in sorted((own | table.labels) - errors.keys()):
            column, codec = table.column(j), self.codec_at(j)
            try:
                if self.is_empty[j] and not codec.reads_numbers:
                    cells[j] = np.full(table.shape[0], np.nan, np.float32)
                else:
                    cells[j] = codec.read(column)
            except ColumnError as error:
                errors[j] = error
        raise_errors(errors)
        rows = Expanded(self, table.numbers, cells)
        new = [j for j in cells if not getattr(self.codec_at(j), "is_partial", False)]
        if warns and (unseen := self._quote_unseen(table, rows, new)):
            warn(f"The model treats values that fit did not see as missing: {unseen}.")
        return rows if cells or self.special or self.indicators else table.numbers

    def read_given(self, table: Table) -> AnyMatrix:
        """Read rows to condition on, and refuse a level that no training row had."""
        rows = self.read(table, warns=False)
        whole = [x.start for x in self.special if not getattr(x, "hides_levels", True)]
        if unseen := self._quote_unseen(table, rows, whole):
            raise ValueError(f"These categories were not seen in fit: {unseen}.")
        if unseen := self._quote_unseen(table, rows, range(len(self.names))):
            warn(
                "These given values are copied, but do not affect the other columns, "
                f"because too few training rows held them: {unseen}."
            )
        return rows

    def _quote_unseen(
        self, table: Table, rows: AnyMatrix, columns: Sequence[int]
    ) -> str:
        """Quote the known cells of some columns that the model has no level for."""
        if not isinstance(rows, Expanded):
            return ""
        found = []
        for j in sorted(rows.cells.keys() & set(columns)):
            is_unseen = np.full(table.shape[0], self.is_empty[j])
            if isinstance(self.codec_at(j), Category):
                is_unseen = rows.cells[j] == UNSEEN
            if not is_unseen.any():
                continue
            column = table.column(j)
            if len(codes := np.setdiff1d(column.codes[is_unseen], -1)):
                values = ", ".join(repr(column.values[i]) for i in codes[:5])
                more = f" and {len(codes) - 5} more" if len(codes) > 5 else ""
                found.append(f"{values}{more} in column {self.names[j]!r}")
        return ", ".join(found)

    def warn_if_outgrown(self, rows: AnyMatrix) -> None:
        """Name the columns whose values mostly lie beyond the range of their bins."""
        if not isinstance(rows, Expanded):
            return
        x = rows.coded(slice(None, None, rows.shape[0] // 1000 + 1))
        binned = (codec for codec in self.special if isinstance(codec, Binned))
        columns = [
            c.start for c in binned if c.bins.is_outgrown(as_dense(x[:, [c.start]]))
        ]
        if names := [self.names[j] for j in columns]:
            warn(
                f"Most values of the columns {names} lie beyond the range of the "
                "training rows, so they are clipped to that range. Fit a new model on "
                "rows that cover the whole range."
            )

    def kept_columns(self, earlier: "Schema") -> Array:
        """Give each of the model's columns its place in an earlier schema, or -1."""
        kept = np.full(self.width, -1)
        for codec, span in self.spans:
            old = earlier.codec_at(codec.start)
            first = earlier.sources.searchsorted(codec.start)
            if isinstance(codec, Numbers):
                columns = range(codec.start, codec.stop)
                is_plain = [isinstance(earlier.codec_at(j), Numbers) for j in columns]
                places = earlier.sources.searchsorted(columns)
                kept[span] = np.where(is_plain, places, -1)
            elif codec is old or (
                isinstance(codec, Category) and isinstance(old, Category)
            ):
                kept[span][: old.width] = first + np.arange(old.width)
        gaps = zip(self.gap_spans, earlier.gap_spans, strict=True)
        for (_, span), (_, old_span) in gaps:
            kept[span] = np.arange(old_span.start, old_span.stop)
        kept[len(self.sources) :] = np.arange(len(earlier.sources), earlier.width)
        return kept

    def _check_order(self, table: Table) -> None:
        """Refuse moved columns, which scikit-learn does only if names are text."""
        if not (self.library and table.library) or table.names == self.names:
            return
        shared = set(self.names) & set(table.names)
        is_unnamed = table.names == list(range(len(self.names)))
        if is_unnamed and len(shared) < len(self.names):
            return
        for ours, theirs in zip(self.names, table.names, strict=True):
            if theirs in shared and theirs != ours:
                raise ValueError(
                    f"Column {theirs!r} stands where column {ours!r} stood in fit. The "
                    "columns must be in the same order as they were in fit."
                )

    def visible_columns(self) -> list[list[int]]:
        """Give the model's columns that come from each one of ``X``."""
        columns: list[list[int]] = [[] for _ in self.names]
        for i, sources in enumerate([*self.sources[:, None], *self.indicators]):
            for j in sources:
                columns[j].append(i)
        return columns

    def collapse(self, values: Array) -> Array:
        """Add up the model's columns that come from each one of ``X``."""
        unflagged = values[:, : len(self.sources)]
        sums = np.add.reduceat(unflagged, self.first_columns, axis=1)
        flagged = [first for first, *_ in self.indicators]
        sums[:, flagged] += values[:, len(self.sources) :]
        return sums

    def find_blanks(self, values: Array, numbers: Array) -> Array:
        """Mark the cells of drawn rows that their flags or the rules call missing."""
        is_blank = np.zeros(numbers.shape, bool)
        flags = values[:, len(self.sources) :].T
        for columns, flag in zip(self.indicators, flags, strict=True):
            is_blank[:, columns] = flag[:, None] > 0.5
        for rule in self.constraints.lookups:
            if (k := rule.second - len(self.names)) >= 0:
                flag = rule.find(numbers[:, rule.first])
                rows = np.flatnonzero(~np.isnan(flag) & ~is_blank[:, rule.first])
                is_blank[np.ix_(rows, self.indicators[k])] = flag[rows, None]
        return is_blank

    def totals(self, rows: Table | int, total: int | None = None) -> list[Array]:
        return [sums for codec in self.codecs for sums in codec.totals(rows, total)]


def raise_errors(errors: Mapping[int, ColumnError], hints: Sequence[str] = ()) -> None:
    """Refuse every bad column at once, after any hints at a common cause."""
    if errors:
        raise ValueError("\n".join([*hints, *(str(errors[j]) for j in sorted(errors))]))


class Expanded(LazyMatrix):
    """The model's columns, which the codecs compute from those of the user's table."""

    def __init__(
        self, schema: Schema, numbers: AnyMatrix, cells: dict[int, Array]
    ) -> None:
        self.schema = schema
        self.numbers = numbers
        self.cells = cells  # The codecs have read these columns in place of `numbers`.
        self.shape = (numbers.shape[0], schema.width)
        self.dtype = numbers.dtype
        self.stored_width = stored_width(numbers)

    def coded(self, rows: slice | Array) -> Matrix:
        """Give a copy of rows, with one number for each cell of ``X``."""
        block: Any = read_rows(self.numbers, rows)
        # Seconds since 1970 need float64, whatever the other columns are.
        dtypes = {cells.dtype for cells in self.cells.values()}
        block = block.astype(np.result_type(float_dtype(block), *dtypes))
        if self.cells:
            block = as_dense(block)
        for j, cells in self.cells.items():
            block[:, j] = cells[rows]
        return block

    def __getitem__(self, rows: slice | Array) -> Matrix:
        block, names = self.coded(rows), self.schema.names
        flags = [self._flag(block[:, list(x)]) for x in self.schema.indicators]
        gaps = {gap.column: gap for gap in self.schema.constraints.gaps}
        parts: list[Any] = []
        for codec in self.schema.codecs:
            parts.append(codec.expand(block[:, codec.start : codec.stop], names))
            if codec.start in gaps:
                parts.append(gaps[codec.start].ramps(as_dense(block)))
        parts += flags
        if len(parts) == 1:
            return parts[0]
        if all(map(sparse.issparse, parts)):
            return sparse.csr_array(sparse.hstack(parts, "csr"))
        return np.hstack(list(map(as_dense, parts)))

    def _flag(self, cells: Matrix) -> Array:
        is_missing = np.isnan(as_dense(cells)).all(axis=1, keepdims=True)
        return is_missing.astype(cells.dtype)


def read_coded(X: AnyMatrix, rows: slice | Array) -> Array:
    """Give one number for each cell, in some rows of what `Schema.read` gave."""
    return as_dense(X.coded(rows) if isinstance(X, Expanded) else read_rows(X, rows))
