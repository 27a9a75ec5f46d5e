"""The codecs of all the columns of ``X``, and reading ``X`` through them.

The model's columns are those of each codec, in the order of ``X``. A column that has a
`Gap` is followed by the gap's own columns, and the flags of missing cells come last.
"""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._model.layer import Placement
from .._utils.typing import Array, Matrix
from .._utils.warnings import warn
from ..units import Bernoulli, Ordinal
from .bins import Bins
from .codecs import Binned, Category, Codec, Counts, Numbers
from .codecs.binned import name_ramps
from .codecs.category import UNSEEN
from .columns import ColumnError
from .constraints import Constraints, Gap
from .dtypes import ColumnType
from .matrix import (
    AnyMatrix,
    LazyMatrix,
    as_dense,
    float_dtype,
    read_rows,
    stored_width,
)
from .table import Table

# These are round numbers, and are not critical.
_MAX_QUOTED = 5
_ROWS_TO_CHECK_RANGE = 1000


@dataclass(frozen=True)
class Schema:
    """How the columns of ``X`` map to the model's."""

    names: Sequence[Any]  # a frame's labels, or the columns' positions
    level_names: Sequence[Any]  # what pandas calls each level of those labels
    library: str | None
    types: Sequence[ColumnType]  # A matrix has none.
    is_integer: Array  # A frame's column has held no fraction.
    is_empty: Array  # A frame's column has held no value that the model keeps.
    special: Sequence[Codec] = ()  # The columns without a codec here are plain numbers.
    # The model has a flag for each of these lists: whether those columns of X, which
    # were always missing together, are missing.
    indicators: Sequence[Sequence[int]] = ()
    constraints: Constraints = field(default_factory=Constraints)
    default_unit: Ordinal | None = None  # In a ``TabularRBM``, "ordinal" means this.

    @classmethod
    def blank(cls, table: Table, types: Sequence[ColumnType]) -> Self:
        """Return the schema of a table's columns, before any cell has been seen."""
        level_names = list(
            table.frame.columns.names if table.library == "pandas" else []
        )
        everywhere = np.ones(table.shape[1], bool)
        return cls(
            table.names, level_names, table.library, types, everywhere, everywhere
        )

    @cached_property
    def codecs(self) -> list[Codec]:
        """The codecs of all the columns, in order."""
        # Plain columns lie between the end of one special codec and the next one.
        starts = [0, *(codec.stop for codec in self.special)]
        stops = [*(codec.start for codec in self.special), len(self.names)]
        plain = [Numbers(a, b) for a, b in zip(starts, stops, strict=True) if a < b]
        return sorted([*self.special, *plain], key=lambda codec: codec.start)

    def codec_at(self, column: int) -> Codec:
        return self.codecs[bisect_right(self.codecs, column, key=lambda c: c.stop)]

    @cached_property
    def categories(self) -> dict[int, Category]:
        """The codec of each column of labels."""
        return {x.start: x for x in self.special if isinstance(x, Category)}

    @cached_property
    def column_bins(self) -> dict[int, Bins]:
        """The bins of each column of numbers or dates that has any."""
        return {x.start: x.bins for x in self.special if isinstance(x, Binned)}

    @property
    def flagged(self) -> list[int]:
        """The column of ``X`` after which each flag is named."""
        return [columns[0] for columns in self.indicators]

    @cached_property
    def sources(self) -> Array:
        """The column of ``X`` that each of the model's comes from, but for flags."""
        own = [np.resize(np.arange(c.start, c.stop), c.width) for c in self.codecs]
        gaps = [np.full(gap.bins.width, gap.column) for gap in self.constraints.gaps]
        return np.sort(np.concatenate(own + gaps))

    @cached_property
    def first_columns(self) -> Array:
        """The first of the model's columns that comes from each one of ``X``."""
        return self.sources.searchsorted(np.arange(len(self.names)))

    @property
    def width(self) -> int:
        return len(self.sources) + len(self.indicators)

    @cached_property
    def spans(self) -> list[tuple[Codec, slice]]:
        """Each codec, with its columns among the model's."""
        firsts = self.first_columns.tolist()
        return [
            (codec, slice(firsts[codec.start], firsts[codec.start] + codec.width))
            for codec in self.codecs
        ]

    @cached_property
    def gap_spans(self) -> list[tuple[Gap, slice]]:
        """Each gap, with its columns among the model's."""
        spans = []
        for gap in self.constraints.gaps:
            stop = int(self.sources.searchsorted(gap.column, "right"))
            spans.append((gap, slice(stop - gap.bins.width, stop)))
        return spans

    @property
    def bins(self) -> list[tuple[Bins, slice]]:
        """The bins of each ordinal unit, with its columns among the model's."""
        own = [
            (bins, slice(span.start + offset, span.start + offset + bins.width))
            for codec, span in self.spans
            if isinstance(codec, Binned)
            for offset, bins in codec.all_bins
        ]
        return own + [(gap.bins, span) for gap, span in self.gap_spans]

    @property
    def rule_names(self) -> list[Any]:
        """The columns and then the flags, as the constraints call them."""
        names = [f"x{j}" if self.library in (None, "numpy") else j for j in self.names]
        return names + [f"whether {names[j]} is missing" for j in self.flagged]

    def visible_names(self, names: Sequence[Any] | None = None) -> list[Any]:
        """Name the model's columns, after the schema's or other names for ``X``."""
        names = self.names if names is None else names
        own: list[Any] = [None] * len(self.sources)
        for codec, span in self.spans:
            own[span] = codec.visible_names(names)
        for gap, span in self.gap_spans:
            own[span] = name_ramps(gap.bins, f"gap below {names[gap.column]}")
        return own + [f"{names[j]} is missing" for j in self.flagged]

    def visible_columns(self) -> list[list[int]]:
        """Return the model's columns that come from each one of ``X``."""
        columns: list[list[int]] = [[] for _ in self.names]
        for i, sources in enumerate([*self.sources[:, None], *self.indicators]):
            for j in sources:
                columns[j].append(i)
        return columns

    def collapse(self, values: Array) -> Array:
        """Add up the model's columns that come from each one of ``X``."""
        own, flags = np.hsplit(values, [len(self.sources)])
        sums = np.add.reduceat(own, self.first_columns, axis=1)
        sums[:, self.flagged] += flags
        return sums

    def place(self, requested: Sequence[Placement]) -> list[Placement]:
        """Place the codecs' units and the user's among the model's columns."""
        placements = [
            Placement(gap.bins.unit, np.r_[span]) for gap, span in self.gap_spans
        ]
        for codec, span in self.spans:
            start = span.start
            for unit, size in codec.runs:
                placements.append(Placement(unit, np.arange(start, start + size)))
                start += size
        for unit, columns in requested:
            # Where a codec stands for the requested unit, its own units are placed
            # already.
            left = [j for j in columns.tolist() if not self.codec_at(j).serves(unit)]
            if left:
                placements.append(Placement(unit, self.first_columns[left]))
        flags = np.arange(len(self.sources), self.width)
        return [*placements, Placement(Bernoulli(), flags)]

    def kept_columns(self, previous: "Schema") -> Array:
        """Return the place of each of the model's columns in a previous schema.

        A column that is new, or whose meaning has changed, gets -1.
        """
        kept = np.full(self.width, -1)
        for codec, span in self.spans:
            old = previous.codec_at(codec.start)
            places = previous.first_columns[codec.start : codec.stop]
            if isinstance(codec, Numbers):
                columns = range(codec.start, codec.stop)
                was_plain = [isinstance(previous.codec_at(j), Numbers) for j in columns]
                kept[span] = np.where(was_plain, places, -1)
            elif codec.extends(old):
                kept[span][: old.width] = places[0] + np.arange(old.width)
        gaps = zip(self.gap_spans, previous.gap_spans, strict=True)
        for (_, span), (_, old_span) in gaps:
            kept[span] = np.r_[old_span]
        kept[len(self.sources) :] = np.arange(len(previous.sources), previous.width)
        return kept

    def totals(self, rows: Table | int, total: int | None = None) -> list[Array]:
        """Return what each group of counts adds up to, as in `Counts.totals`."""
        groups = (codec for codec in self.special if isinstance(codec, Counts))
        return [codec.totals(rows, total) for codec in groups]

    def flags(self, coded: Matrix) -> list[Array]:
        """Return a column for each flag, from rows with one number for each cell."""
        groups = (as_dense(coded[:, list(columns)]) for columns in self.indicators)
        return [np.isnan(x).all(axis=1, keepdims=True).astype(x.dtype) for x in groups]

    def read(self, table: Table, warns: bool = True) -> AnyMatrix:
        """Return ``X`` in the model's columns, which are computed as rows are read."""
        cells = self._read_cells(table)
        if warns:
            partial = {j for j, codec in self.categories.items() if codec.is_partial}
            if unseen := self._quote_unseen(table, cells, partial):
                warn(
                    "The model treats values that fit did not see as missing: "
                    f"{unseen}."
                )
        if cells or self.special or self.indicators:
            return Expanded(self, table.numbers, cells)
        return table.numbers

    def read_given(self, table: Table) -> AnyMatrix:
        """Read rows to condition on, and refuse a level that no training row had."""
        cells = self._read_cells(table)
        # Where rare levels were left out, an unseen one cannot be told from those.
        whole = {j for j, codec in self.categories.items() if not codec.hides_levels}
        if unseen := self._quote_unseen(table, cells, cells.keys() - whole):
            raise ValueError(f"These categories were not seen in fit: {unseen}.")
        if unseen := self._quote_unseen(table, cells, whole):
            warn(
                "These given values are copied, but do not affect the other columns, "
                f"because too few training rows held them: {unseen}."
            )
        return self.read(table, warns=False)

    def _read_cells(self, table: Table) -> dict[int, Array]:
        """Return a number for each cell of the columns that are not plain numbers."""
        self._check_order(table)
        cells = {}
        errors = dict(table.errors)
        own = {codec.start for codec in self.special if codec.reads_numbers}
        for j in sorted((own | table.labels) - errors.keys()):
            if self.is_empty[j] and j not in own:  # The model cannot use this text.
                cells[j] = np.full(table.shape[0], np.nan, np.float32)
                continue
            try:
                cells[j] = table.read(j, self.codec_at(j).read)
            except ColumnError as error:
                errors[j] = error
        raise_errors(errors)
        return cells

    def _check_order(self, table: Table) -> None:
        """Refuse moved columns, which scikit-learn does only if names are text."""
        if not (self.library and table.library) or table.names == self.names:
            return
        shared = set(self.names) & set(table.names)
        # A frame that was made from an array has the labels 0, 1, 2 and so on.
        is_unnamed = table.names == list(range(len(self.names)))
        if is_unnamed and len(shared) < len(self.names):
            return
        for ours, theirs in zip(self.names, table.names, strict=True):
            if theirs in shared and theirs != ours:
                raise ValueError(
                    f"Column {theirs!r} stands where column {ours!r} stood in fit. The "
                    "columns must be in the same order as they were in fit."
                )

    def _quote_unseen(
        self, table: Table, cells: dict[int, Array], skipped: Iterable[int]
    ) -> str:
        """Quote the known cells for which the model has no level."""
        found = []
        for j in sorted(cells.keys() - skipped):
            values = []
            if self.is_empty[j]:
                values = table.column(j).values
            elif j in self.categories and UNSEEN in cells[j]:
                column = table.column(j)
                codes = np.unique(column.codes[cells[j] == UNSEEN])
                values = [column.values[code] for code in codes]
            if not values:
                continue
            quoted = ", ".join(map(repr, values[:_MAX_QUOTED]))
            if len(values) > _MAX_QUOTED:
                quoted += f" and {len(values) - _MAX_QUOTED} more"
            found.append(f"{quoted} in column {self.names[j]!r}")
        return ", ".join(found)

    def find_outgrown(self, X: AnyMatrix) -> set[int]:
        """Return the columns whose values mostly lie beyond the range of their bins."""
        if not isinstance(X, Expanded):
            return set()
        step = X.shape[0] // _ROWS_TO_CHECK_RANGE + 1
        cells = X.coded(slice(None, None, step))
        return {
            j
            for j, bins in self.column_bins.items()
            if bins.is_outgrown(as_dense(cells[:, [j]]))
        }

    def warn_of_outgrown(self, columns: set[int]) -> None:
        if names := [self.names[j] for j in sorted(columns)]:
            warn(
                f"Most values of the columns {names} lie beyond the range of the "
                "training rows, so they are clipped to that range. Fit a new model on "
                "rows that cover the whole range."
            )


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
        """Return a copy of some rows, with one number for each cell of ``X``."""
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
        schema = self.schema
        block = self.coded(rows)
        flags = schema.flags(block)  # These come first, as a codec may edit the block.
        gaps = {gap.column: gap for gap in schema.constraints.gaps}
        parts: list[Any] = []
        for codec in schema.codecs:
            parts.append(codec.expand(block[:, codec.start : codec.stop], schema.names))
            if codec.start in gaps:
                parts.append(gaps[codec.start].ramps(as_dense(block)))
        parts += flags
        if len(parts) == 1:
            return parts[0]
        if all(map(sparse.issparse, parts)):
            return sparse.csr_array(sparse.hstack(parts, "csr"))
        return np.hstack(list(map(as_dense, parts)))


def read_coded(X: AnyMatrix, rows: slice | Array) -> Array:
    """Return one number for each cell, in some rows of what `Schema.read` returned."""
    return as_dense(X.coded(rows) if isinstance(X, Expanded) else read_rows(X, rows))
