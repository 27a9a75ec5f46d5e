"""From the columns of ``X`` to the model's, where each level of a category has one."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse

from .._layer import Placement
from .._typing import Array, Matrix
from ..units import Categorical, Multinomial
from .blocks import as_dense, read_rows
from .census import Census
from .table import Table, check_text_is_categories

_MAX_AUTO_TOTAL = 1000


@dataclass(frozen=True)
class Schema:
    names: Sequence[Any]  # of the columns of X: a frame's own, or their numbers
    levels: dict[int, list[Any]]  # of each column of categories
    # For each group of counts: its first column in X and the one after its last, the
    # total that longer rows are scaled down to, and the median total.
    counts: list[tuple[int, int, int, int]]
    one_hot: list[tuple[int, int]]  # the spans of categories that X has as levels
    empty: list[int]  # columns with no values, which may prove to be text

    @classmethod
    def learn(
        cls, census: Census, placements: Sequence[Placement], is_chunk: bool
    ) -> Self:
        """Find the levels and totals, given the units asked for."""
        levels, counts, one_hot, asked = {}, [], [], set()
        tallies = dict(census.tallies)
        for unit, columns in placements:
            start, stop = int(columns[0]), int(columns[-1]) + 1
            asked |= set(columns.tolist())
            if census.n_hot.get(start, 0) > census.n_rows / 2:
                one_hot.append((start, stop))
                tallies = {j: t for j, t in tallies.items() if not start <= j < stop}
            elif isinstance(unit, Multinomial):
                median = census.median_total(start)
                total = (
                    min(median, _MAX_AUTO_TOTAL)
                    if unit.total == "auto"
                    else unit.n_draws
                )
                counts.append((start, stop, total, median))
        for j, tally in sorted(tallies.items()):
            form = census.label_types.get(j)
            if form and form.kind == "text" and j not in asked:
                check_text_is_categories(tally, census.names[j])
            if found := _find_levels(tally, form.categories if form else (), is_chunk):
                levels[j] = found
        empty = [j for j in census.label_types.keys() - asked if j not in levels]
        empty += np.flatnonzero(census.is_empty).tolist()
        return cls(census.names, levels, counts, one_hot, empty)

    @cached_property
    def starts(self) -> Array:
        """Where each column of ``X`` starts among the model's, and then the end."""
        widths = np.ones(len(self.names) + 1, np.intp)
        widths[0] = 0
        for j, levels in self.levels.items():
            widths[j + 1] = len(levels)
        return widths.cumsum()

    def expand_names(self, names: Sequence[Any]) -> Sequence[Any]:
        if not self.levels:
            return names
        expanded = []
        for j, name in enumerate(names):
            levels = self.levels.get(j)
            expanded += [f"{name}={level}" for level in levels] if levels else [name]
        return expanded

    def expand_placements(self, placements: Sequence[Placement]) -> list[Placement]:
        """Place the units among the model's columns, each group by itself."""
        starts, totals = self.starts, {start: n for start, _, n, _ in self.counts}
        placed = [
            Placement(Categorical(), np.arange(starts[j], starts[j + 1]))
            for j in self.levels
        ]
        for unit, columns in placements:
            first = int(columns[0])
            if unit == Multinomial():
                unit = Multinomial(totals.get(first, 1))
            if first in dict(self.one_hot) or not isinstance(unit, Categorical):
                placed.append(Placement(unit, starts[columns]))
        return placed

    def expand(self, table: Table, is_strict: bool = False) -> Matrix:
        """Give ``X`` in the model's columns, which are worked out as rows are read.

        Unseen categories are missing cells, or an error if ``is_strict``.
        """
        numbers, codes, unseen = table.numbers, {}, []
        for j in table.labels.keys() - self.levels.keys():
            numbers = numbers.copy() if numbers is table.numbers else numbers
            texts = [x for x in table.values(j) if isinstance(x, str)]
            if texts and j in self.empty:
                numbers[:, j] = np.nan
                unseen.append(f"{texts[0]!r} in column {self.names[j]!r}")
            else:
                numbers[:, j] = _as_numbers(table.labels[j], self.names[j])
        for j, levels in self.levels.items():
            index = {level: code for code, level in enumerate(levels)} | {None: -1}
            values = table.values(j)
            codes[j] = np.array([index.get(value, -2) for value in values], np.int32)
            unseen += [
                f"{values[row]!r} in column {self.names[j]!r}"
                for row in np.flatnonzero(codes[j] == -2)[:1]
            ]
        if unseen and is_strict:
            raise ValueError(
                f"These categories were not seen in fit: {', '.join(unseen)}."
            )
        if unseen:
            warnings.warn(
                "Categories that were not seen in fit are treated as missing: "
                f"{', '.join(unseen)}.",
                stacklevel=5,
            )
        if not (self.levels or self.counts or self.one_hot):
            return numbers
        expanded: Any = Expanded(self, numbers, codes)
        return expanded

    def collapse(self, cells: Array) -> Array:
        """Add up the cells of each category's levels."""
        return (
            np.add.reduceat(cells, self.starts[:-1], axis=1) if self.levels else cells
        )

    def totals(self, source: Table | int, total: int | None = None) -> Array:
        """Give each row's total in each multinomial group, for a table or so many rows.

        Where there is none, it is ``total`` or else the median.
        """
        n_rows = source if isinstance(source, int) else source.shape[0]
        totals = np.full((n_rows, len(self.counts)), np.nan)
        for column, (start, stop, _, median) in zip(totals.T, self.counts, strict=True):
            if isinstance(source, Table):
                column[:] = np.rint(source.row_sums(start, stop))
            column[np.isnan(column)] = median if total is None else total
        return totals


@dataclass(frozen=True)
class Expanded:
    """A matrix of the model's columns, as far as reading its rows goes."""

    schema: Schema
    numbers: Matrix
    codes: dict[int, Array]  # negative where missing

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape[0], int(self.schema.starts[-1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.numbers.dtype

    def __getitem__(self, rows: slice | Array) -> Matrix:
        block: Any = read_rows(self.numbers, rows)
        block = block.astype(np.float32 if block.dtype == np.float32 else np.float64)
        has_gaps = issparse(self.numbers) and np.isnan(block.data).any()
        if self.codes or self.schema.one_hot or has_gaps:
            block = as_dense(block)
        for start, stop, total, _ in self.schema.counts:
            self._scale(block, start, stop, total)
        for start, stop in self.schema.one_hot:
            _settle_one_hot(block[:, start:stop], self.schema.names[start])
        if not self.codes:
            return block
        starts = self.schema.starts
        out = np.repeat(block, np.diff(starts), axis=1)
        for j, codes in self.codes.items():
            some = codes[rows][:, None]
            one_hot = some == np.arange(starts[j + 1] - starts[j])
            out[:, starts[j] : starts[j + 1]] = np.where(some < 0, np.nan, one_hot)
        return out

    def _scale(self, block: Any, start: int, stop: int, total: int) -> None:
        counts = block[:, start:stop]
        sums = np.asarray(abs(counts).sum(axis=1, dtype=np.float64)).ravel()
        factors = total / np.maximum(sums, total)
        if not isinstance(block, np.ndarray):
            is_inside = (start <= block.indices) & (block.indices < stop)
            block.data[is_inside] *= np.repeat(factors, np.diff(block.indptr))[
                is_inside
            ]
            return
        if not np.isnan(counts[np.isnan(sums)]).all():
            names = self.schema.names
            raise ValueError(
                f"Columns {names[start]!r} to {names[stop - 1]!r} share one total, so "
                "in a row they must be all missing or all known. For counts with "
                "single cells missing, use 'poisson' units."
            )
        counts *= factors[:, None]


def _settle_one_hot(levels: Array, name: object) -> None:
    """Complete each row that shows its level. One of nothing but zeros is missing."""
    is_on, is_gap = levels == 1, np.isnan(levels)
    is_on |= is_gap & ((levels != 0).sum(axis=1, keepdims=True) == 1)
    is_shown = is_on.sum(axis=1) == 1
    if (~is_shown & is_gap.any(axis=1) & ~is_gap.all(axis=1)).any():
        raise ValueError(
            f"The one-hot columns from {name!r} are one category, so a row must show "
            "its level, or have them all missing."
        )
    levels[:] = np.where(is_shown[:, None], is_on, np.nan)


def _find_levels(
    seen: Collection[Any], declared: Sequence[Any], is_chunk: bool
) -> list[Any]:
    if declared:  # a later chunk may bring those that the first one lacks
        return [level for level in declared if is_chunk or level in seen]
    levels = sorted(
        seen, key=lambda x: (0, x) if isinstance(x, int | float) else (1, str(x))
    )
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in levels]


def _as_numbers(labels: Array, name: object) -> Array:
    try:
        numbers = labels.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name!r} must hold numbers: {error}.") from error
    if np.isinf(numbers).any():
        raise ValueError(f"Column {name!r} contains infinity.")
    return numbers
