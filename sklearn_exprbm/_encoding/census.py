"""What a schema needs to know of the rows, in a form that adds up over tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._layer import Placement
from .._typing import Array
from ..units import Categorical, Multinomial
from .blocks import as_dense, block_slices, read_rows
from .frames import ColumnType, adapter, library_of
from .table import Table


@dataclass(frozen=True)
class Census:
    """Groups of columns are keyed by their first one."""

    names: Sequence[Any]
    n_rows: int
    tallies: dict[int, Counter[Any]]  # of each column that may be one of categories
    label_types: dict[int, ColumnType]
    n_hot: dict[int, int]  # rows with a level, in groups that may be one-hot already
    totals: dict[int, Counter[int]]  # of the rows that have any, in groups of counts
    is_empty: Array  # of a frame's columns of numbers

    @classmethod
    def of(cls, table: Table, placements: Sequence[Placement], rows: Array) -> Self:
        """Count among some ``rows``, given the units that are asked for."""
        tallied, n_hot, totals = set(table.labels), {}, {}
        for unit, columns in placements:
            start, stop = int(columns[0]), int(columns[-1]) + 1
            is_adjacent = len(columns) == stop - start
            tallied -= set(columns.tolist())
            if isinstance(unit, Categorical):
                tallied |= set(columns.tolist())
                if is_adjacent and (n := _count_hot(table, start, stop)) is not None:
                    n_hot[start] = n
            elif isinstance(unit, Multinomial):
                if not is_adjacent:
                    raise ValueError(
                        "A 'multinomial' unit's columns must be next to each other."
                    )
                sums = table.row_sums(start, stop)[rows]
                totals[start] = Counter(np.rint(sums[sums > 0]).tolist())
        types = {}
        if table.labels:
            library = adapter(library_of(table.frame))
            frame_columns = library.columns(table.frame)
            types = {j: library.describe(frame_columns[j]) for j in table.labels}
        is_empty: Any = np.zeros(table.shape[1], bool)
        if table.frame is not None and isinstance(table.numbers, np.ndarray):
            is_empty = np.isnan(table.numbers).all(axis=0)
        tallies = {j: _tally(table, j, rows) for j in sorted(tallied)}
        return cls(table.names, table.shape[0], tallies, types, n_hot, totals, is_empty)

    def merge(self, other: Self) -> Self:
        return type(self)(
            self.names,
            self.n_rows + other.n_rows,
            _add(self.tallies, other.tallies),
            other.label_types | self.label_types,
            {j: n + other.n_hot[j] for j, n in self.n_hot.items() if j in other.n_hot},
            _add(self.totals, other.totals),
            self.is_empty & other.is_empty,
        )

    def median_total(self, start: int) -> int:
        if not (tally := self.totals[start]):
            return 1
        totals, counts = np.transpose(sorted(tally.items()))
        last = counts.sum() - 1
        middle = np.searchsorted(counts.cumsum(), [last // 2, (last + 1) // 2], "right")
        return max(round(totals[middle].mean()), 1)


def _add(
    ours: dict[int, Counter[Any]], theirs: dict[int, Counter[Any]]
) -> dict[int, Counter[Any]]:
    return ours | {j: ours.get(j, Counter()) + tally for j, tally in theirs.items()}


def _tally(table: Table, column: int, rows: Array) -> Counter[Any]:
    cells = table.values(column)
    try:
        tally = Counter(cells[row] for row in rows.tolist())
    except TypeError as error:
        raise ValueError(
            f"Column {table.names[column]!r} holds no categories: {error}."
        ) from error
    del tally[None]
    return tally


def _count_hot(table: Table, start: int, stop: int) -> int | None:
    """Count the rows with a level, unless the columns are not those of one category."""
    if stop - start == 1 or table.labels.keys() & set(range(start, stop)):
        return None
    n_hot = 0
    for rows in block_slices(*table.shape):
        block = np.nan_to_num(as_dense(read_rows(table.numbers, rows))[:, start:stop])
        if not (np.isin(block, (0, 1)).all() and (block.sum(axis=1) <= 1).all()):
            return None
        n_hot += int(block.sum())
    return n_hot
