"""Adjacent columns of counts that are draws from one softmax, such as words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._utils.typing import Array, Matrix, Uniform
from ...units import Multinomial, Unit
from ..matrix import as_dense, block_slices, has_missing, read_rows
from ..table import Table
from .base import Codec

_MAX_AUTO_TOTAL = 1000  # This is a round number, which bounds the draws for one row.

Totals = Counter[float]  # This many rows have each total.


@dataclass(frozen=True)
class Counts(Codec):
    """Scales longer rows down to ``total``, and writes rows of the ``median`` total.

    Unlike in the replicated softmax, the hidden bias is not scaled by the row's length,
    because leaving it unscaled gave better features.
    """

    total: int
    median: int

    is_group = True

    @classmethod
    def summarize(cls, table: Table, columns: Sequence[int], rows: Array) -> Totals:
        """Tally the totals of the rows that have any counts."""
        start = columns[0]
        stop = columns[-1] + 1
        if len(columns) != stop - start:
            raise ValueError(
                "A 'multinomial' unit's columns must be next to each other."
            )
        sums = _row_sums(table, start, stop)[rows]
        return Counter(np.rint(sums[sums > 0]).tolist())

    @classmethod
    def learn(cls, columns: Sequence[int], totals: Totals, unit: Multinomial) -> Self:
        median = _median(totals or Counter([1]))
        total = min(median, _MAX_AUTO_TOTAL) if unit.total == "auto" else unit.n_draws
        return cls(columns[0], columns[-1] + 1, total, median)

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        return [(Multinomial(self.total), self.stop - self.start)]

    def serves(self, requested: Unit) -> bool:
        return requested in (Multinomial(), Multinomial(self.total))

    def expand(self, block: Matrix, names: Sequence[Any]) -> Matrix:
        counts: Any = as_dense(block) if has_missing(block) else block
        sums = np.asarray(abs(counts).sum(axis=1, dtype=np.float64)).ravel()
        # The factor is 1 for a row of at most the total.
        factors = self.total / np.maximum(sums, self.total)
        if not isinstance(counts, np.ndarray):
            counts.data *= np.repeat(factors, np.diff(counts.indptr))
            return counts
        if not np.isnan(counts[np.isnan(sums)]).all():
            raise ValueError(
                f"Columns {names[self.start]!r} to {names[self.stop - 1]!r} share one "
                "total, so in a row they must be all missing or all known. For counts "
                "with single cells missing, use 'poisson' units."
            )
        counts *= factors[:, None]
        return counts

    def means(self, values: Array, total: int | None) -> Array:
        return values * ((self.median if total is None else total) / self.total)

    def samples(self, values: Array, uniform: Uniform) -> Array:
        return values  # The sampler has drawn them with their `totals`.

    def totals(self, rows: Table | int, total: int | None) -> Array:
        """Return the counts' totals, in a table's rows or in this many new ones."""
        usual = self.median if total is None else total
        if isinstance(rows, int):
            return np.full(rows, usual)
        sums = _row_sums(rows, self.start, self.stop)
        return np.nan_to_num(sums.round(), nan=usual)


def _row_sums(table: Table, start: int, stop: int) -> Array:
    blocks = (read_rows(table.numbers, rows) for rows in block_slices(*table.shape))
    sums = [block[:, start:stop].astype(np.float64).sum(axis=1) for block in blocks]
    return np.maximum(np.concatenate(sums), 0)


def _median(tally: Totals) -> int:
    """Return the rounded median, without listing rows that may fill a cluster."""
    totals, counts = np.transpose(sorted(tally.items()))
    last = counts.sum() - 1
    middle = np.searchsorted(counts.cumsum(), [last // 2, (last + 1) // 2], "right")
    return max(round(totals[middle].mean()), 1)
