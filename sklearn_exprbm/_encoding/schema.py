"""The codecs of all the columns of ``X``, and reading ``X`` through them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from .._model.layer import Placement
from .._utils.randomness import generator
from .._utils.typing import Array, Matrix
from .._utils.warnings import warn
from ..units import Bernoulli, Ordinal
from .codecs import CODECS
from .codecs.base import Candidate, Codec, Summary
from .codecs.numbers import Numbers
from .frames import ColumnType, adapter
from .report import Report, column_error
from .table import Table, as_dense, block_slices, float_dtype, read_rows
from .text import check_layout


def summarize(
    table: Table, asked: Sequence[Placement], rows: Array, add_indicator: bool
) -> Summary:
    """Let each codec summarise, among some ``rows``, the columns that it is offered."""
    report, parts, offered = table.start_report(), {}, set[int]()
    if table.library:
        check_layout(table, report)
    for candidate in _candidates(table, asked):
        offered.update(columns := candidate.columns)
        with report.collect(min(columns, default=0)):
            parts[candidate] = candidate.codec.summarize(table, columns, rows)
    for j in table.labels.keys() - offered:
        with report.collect(j):
            table.parse(j)
    missing = _fingerprint_missing(table, rows) if add_indicator else np.zeros(0)
    return Summary(table.names, table.library, table.types, parts, report, missing)


def _fingerprint_missing(table: Table, rows: Array) -> Array:
    """Give each column a number, which is shared by those missing in the same rows."""
    marks, sums = np.zeros(table.shape[0], np.int64), np.zeros(table.shape[1], np.int64)
    marks[rows] = generator(0).integers(1, 2**31, len(rows))
    for some in block_slices(*table.shape):
        sums += marks[some] @ table.find_missing(some)
    return sums


def _candidates(table: Table, asked: Sequence[Placement]) -> Iterator[Candidate]:
    kinds = {j: column_type.kind for j, column_type in enumerate(table.types)}
    for unit, placed in asked:
        columns = tuple(placed.tolist())
        own = {j: kinds.pop(j, "real") for j in columns}
        if isinstance(unit, Ordinal):
            for j, kind in own.items():
                codecs = (codec for codec in CODECS if kind in codec.ordinal_kinds)
                yield from (Candidate(codec, (j,), unit) for codec in codecs)
        for codec in (codec for codec in CODECS if codec.unit_type is type(unit)):
            groups = [columns] if codec.is_group else zip(columns)
            yield from (Candidate(codec, group, unit) for group in groups)
    for j, kind in kinds.items():
        yield from (Candidate(c, (j,), None) for c in CODECS if kind in c.dtype_kinds)
    if table.library:
        yield Candidate(Numbers, (), None)


@dataclass(frozen=True)
class Schema:
    """How the columns of ``X`` map to the model's. The codecs cover them in order."""

    names: Sequence[Any]  # a frame's own, or the columns' positions
    codecs: Sequence[Codec]
    library: str | None = None  # of a frame
    types: Sequence[ColumnType] = ()  # of a frame's columns
    # After the codecs' columns, the model has a flag for each of these lists: whether
    # those columns of X, which were always missing together, are missing.
    indicators: Sequence[Sequence[int]] = ()

    @classmethod
    def learn(cls, summary: Summary) -> tuple[Self, list[str]]:
        """Give the schema, and warnings, which a cluster's worker could not show."""
        n_columns, codecs, report = len(summary.names), [], summary.report
        is_free = np.ones(n_columns, bool)
        offered = (x for kind in CODECS for x in summary.parts if x.codec is kind)
        for candidate in (x for x in offered if is_free[x.columns[0]]):
            with report.collect(candidate.columns[0]):
                if codec := candidate.codec.learn(candidate, summary, report):
                    codecs.append(codec)
                    is_free[codec.start : codec.stop] = False
        report.raise_errors()
        rest = Numbers.unknown(n_columns)
        if summary.library:
            rest = Numbers.learn(Candidate(Numbers, (), None), summary, report)
        alike: dict[int, list[int]] = {}
        for j in np.flatnonzero(summary.missing).tolist():
            alike.setdefault(summary.missing[j], []).append(j)
        frame = (summary.library, summary.types)
        covering = with_numbers_between(codecs, rest)
        return cls(
            summary.names, covering, *frame, [*alike.values()]
        ), report.hints + report.warnings

    def updated(self, counts: Array) -> Self:
        """Take in the `count_values` of later rows."""
        codecs = [
            c.updated(counts) if isinstance(c, Numbers) else c for c in self.codecs
        ]
        # An empty column may have been typed as text, and now prove to hold numbers.
        types = list(self.types)
        for j in np.flatnonzero(counts[-1]).tolist():
            if types[j].holds_labels and not self.codec_at(j).has_values(j):
                types[j] = adapter(self.library).real
        return replace(self, codecs=codecs, types=types)

    @cached_property
    def spans(self) -> list[tuple[Codec, slice]]:
        """Each codec, with its columns among the model's."""
        stops = np.cumsum([codec.width for codec in self.codecs]).tolist()
        return list(zip(self.codecs, map(slice, [0, *stops], stops), strict=True))

    @property
    def width(self) -> int:
        return self.spans[-1][1].stop + len(self.indicators)

    @cached_property
    def sources(self) -> Array:
        """The column of ``X`` that each of the model's comes from."""
        return np.concatenate(
            [np.resize(np.arange(c.start, c.stop), c.width) for c in self.codecs]
        )

    @property
    def has_labels(self) -> bool:
        return any(codec.dtype_kinds for codec in self.codecs)

    def codec_at(self, column: int) -> Codec:
        return self.codecs[bisect_right(self.codecs, column, key=lambda c: c.stop)]

    def visible_names(self, names: Sequence[Any] | None = None) -> list[Any]:
        names = self.names if names is None else names
        own = [name for codec in self.codecs for name in codec.visible_names(names)]
        return own + [f"{names[columns[0]]} is missing" for columns in self.indicators]

    def place(self, asked: Sequence[Placement]) -> list[Placement]:
        """Place the codecs' units and the user's among the model's columns."""
        placements = []
        for codec, span in self.spans:
            start = span.start
            for unit, size in codec.runs:
                placements.append(Placement(unit, np.arange(start, start + size)))
                start += size
        for unit, columns in asked:
            codecs = [self.codec_at(j) for j in columns.tolist()]
            if len(left := columns[[not codec.serves(unit) for codec in codecs]]):
                placements.append(Placement(unit, self.sources.searchsorted(left)))
        flags = np.arange(self.spans[-1][1].stop, self.width)
        return [*placements, Placement(Bernoulli(), flags)]

    def read(
        self,
        table: Table,
        use: Literal["infer", "impute", "train", "clamp", "again"] = "infer",
    ) -> Matrix:
        """Give ``X`` in the model's columns, which are worked out as rows are read.

        Unseen categories are missing values, but cannot be clamped.
        """
        self._check_order(table)
        cells: dict[int, Array] = {}
        report = table.start_report()
        for codec in self.codecs:
            with report.collect(codec.start):
                cells |= codec.read(table, report)
        if use == "clamp":
            self._check_booleans(table, cells, report)
        report.raise_errors()
        if use == "train":
            self._warn_if_outgrown(table, cells)
        is_inference = use in ("infer", "impute")
        found = ", ".join(report.unseen + ([] if is_inference else report.unused))
        if found and use == "clamp":
            raise ValueError(f"These categories were not seen in fit: {found}.")
        if found and use != "again":
            warn(
                "Categories that were not seen in fit are treated as missing, so "
                f"impute replaces them: {found}."
                if is_inference
                else "Categories that were not seen in fit, or only in rows of zero "
                f"weight, are treated as missing: {found}."
            )
        is_plain = not (cells or self.indicators) and all(
            isinstance(c, Numbers) for c in self.codecs
        )
        expanded: Any = Expanded(self, table.numbers, cells, use in ("impute", "clamp"))
        return table.numbers if is_plain else expanded

    def _warn_if_outgrown(self, table: Table, cells: dict[int, Array]) -> None:
        """Name the columns whose bins, from a first chunk, cannot hold these rows."""
        some, names = slice(None, None, table.shape[0] // 1000 + 1), []
        for codec in (codec for codec in self.codecs if codec.ordinal_kinds):
            j = codec.start
            x = cells[j][some] if j in cells else as_dense(table.numbers[some][:, [j]])
            if codec.is_outgrown(x.ravel()):
                names.append(self.names[j])
        if names:
            warn(
                f"Most values of the columns {names} lie beyond the range that was "
                "first seen, and count as its ends. Call fit, or start partial_fit "
                "with rows from all over the data."
            )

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

    def _check_booleans(
        self, table: Table, cells: dict[int, Array], report: Report
    ) -> None:
        for j, dtype in enumerate(self.types):
            if dtype.kind == "boolean":
                x = cells[j] if j in cells else as_dense(table.numbers[:, [j]])
                for value in x[(x == x) & (x != 0) & (x != 1)][:1]:
                    problem = f"is boolean, so it cannot be given {value:g}"
                    report.errors[j] = str(column_error(self.names[j], problem))

    def visible_columns(self) -> list[list[int]]:
        """Give the model's columns that come from each one of ``X``."""
        columns: list[list[int]] = [[] for _ in self.names]
        for i, sources in enumerate([*self.sources[:, None], *self.indicators]):
            for j in sources:
                columns[j].append(i)
        return columns

    def collapse(self, values: Array) -> Array:
        """Add up the model's columns that come from each one of ``X``."""
        starts = self.sources.searchsorted(np.arange(len(self.names)))
        sums = np.add.reduceat(values[:, : len(self.sources)], starts, axis=1)
        sums[:, [first for first, *_ in self.indicators]] += values[
            :, len(self.sources) :
        ]
        return sums

    def find_blanks(self, values: Array) -> Array:
        """Mark the cells of ``X`` that drawn rows of the model's flag as missing."""
        is_blank = np.zeros((len(values), len(self.names)), bool)
        flags = values[:, len(self.sources) :].T
        for columns, flag in zip(self.indicators, flags, strict=True):
            is_blank[:, columns] = flag[:, None] > 0.5
        return is_blank

    def totals(self, rows: Table | int, total: int | None = None) -> list[Array]:
        return [sums for codec in self.codecs for sums in codec.totals(rows, total)]


def with_numbers_between(codecs: Sequence[Codec], rest: Numbers) -> list[Codec]:
    """Put codecs in order, with runs of the ``rest`` between them."""
    ordered = sorted(codecs, key=lambda codec: codec.start)
    starts = [0, *(codec.stop for codec in ordered)]
    stops = [*(codec.start for codec in ordered), rest.stop]
    runs = [rest.sliced(a, b) for a, b in zip(starts, stops, strict=True) if a < b]
    return sorted([*ordered, *runs], key=lambda codec: codec.start)


@dataclass(frozen=True)
class Expanded:
    """Acts as a matrix of the model's columns, as far as reading its rows goes."""

    schema: Schema
    numbers: Matrix
    cells: dict[int, Array]  # the columns that the codecs have replaced
    is_partial: bool  # NaN is a cell to be worked out, so its flag is unknown

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape[0], self.schema.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.numbers.dtype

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
        parts: list[Any] = [
            c.expand(block[:, c.start : c.stop], names) for c in self.schema.codecs
        ] + flags
        if len(parts) == 1:
            return parts[0]
        if all(map(sparse.issparse, parts)):
            return sparse.csr_array(sparse.hstack(parts, "csr"))
        return np.hstack(list(map(as_dense, parts)))

    def _flag(self, cells: Matrix) -> Array:
        is_missing = np.isnan(as_dense(cells)).all(axis=1, keepdims=True)
        return np.where(is_missing, np.nan if self.is_partial else 1, 0).astype(
            cells.dtype
        )


def find_missing(X: Matrix, rows: slice | Array) -> Array:
    """Mark the missing cells of ``X``, in some rows of what `Schema.read` gave."""
    block = X.coded(rows) if isinstance(X, Expanded) else read_rows(X, rows)
    return np.isnan(as_dense(block))
