"""Columns of numbers or booleans, which the model takes as they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._utils.typing import Array
from ...units import Categorical, Ordinal, Unit
from ..report import Report
from ..table import Table, as_dense, block_slices, read_rows
from .base import Candidate, Codec, SampleContext, Summary

_MOSTLY = 2 / 3
_MIDDLE_QUANTILES = np.linspace(0.25, 0.75, 11)


@dataclass(frozen=True)
class Numbers(Codec):
    """A run of such columns. What it knows of them is learned from frames alone."""

    is_whole: Array
    is_empty: Array  # in training, so the column may prove to be text
    amounts: dict[int, Array]  # usual non-zero values of a column that is mostly zeros

    @classmethod
    def unknown(cls, n_columns: int) -> Self:
        never = np.zeros(n_columns, bool)
        return cls(0, n_columns, never, never, {})

    @classmethod
    def summarize(cls, table: Table, columns: Sequence[int], rows: Array) -> Array:
        """Stack `count_values` on each mostly zero column's middle quantiles.

        Summaries are added up over shards. A row of ones between the two then counts
        the shards that gave quantiles, so that `learn` can average them.
        """
        counts = count_values(table)
        quantiles = np.zeros((1 + len(_MIDDLE_QUANTILES), table.shape[1]))
        for j in _mostly_zeros(counts):
            column = as_dense(table.numbers[:, [j]]).astype(np.float64)
            quantiles[:, j] = 1, *np.quantile(column[column > 0], _MIDDLE_QUANTILES)
        return np.vstack([counts, quantiles])

    @classmethod
    def learn(cls, candidate: Candidate, summary: Summary, report: Report) -> Self:
        counts, (n_shards, *sums) = np.split(
            summary.parts[candidate], [-1 - len(_MIDDLE_QUANTILES)]
        )
        amounts = {
            j: np.array([total[j] for total in sums]) / n_shards[j]
            for j in _mostly_zeros(counts)
            if n_shards[j]
        }
        n_known, n_whole = counts[:2]
        return cls(0, len(n_known), n_known == n_whole, n_known == 0, amounts)

    def sliced(self, start: int, stop: int) -> Self:
        """Take a run out of a codec of all the columns."""
        amounts = {j: x for j, x in self.amounts.items() if start <= j < stop}
        own = slice(start, stop)
        return type(self)(start, stop, self.is_whole[own], self.is_empty[own], amounts)

    def updated(self, counts: Array) -> Self:
        """Note the columns in which later rows have fractions, or the first numbers."""
        n_known, n_whole, n_numbers = counts[[0, 1, 4], self.start : self.stop]
        is_whole = self.is_whole & (n_known == n_whole)
        return replace(
            self, is_whole=is_whole, is_empty=self.is_empty & (n_numbers == 0)
        )

    def serves(self, asked: Unit) -> bool:
        # A column without one level cannot be a category.
        return isinstance(asked, Categorical | Ordinal) and bool(self.is_empty.any())

    def has_values(self, column: int) -> bool:
        return not self.is_empty[column - self.start]

    def _parse(self, table: Table, column: int, report: Report) -> Array:
        text = next((x for x in table.labels[column] if isinstance(x, str)), None)
        if text is None or self.has_values(column):
            return table.parse(column)
        report.unseen.append(f"{text!r} in column {table.names[column]!r}")
        return np.full(table.shape[0], np.nan)

    def samples(self, values: Array, context: SampleContext) -> Array:
        """Keep to the training range; in a frame, to zeros and whole numbers too."""
        encoder, own = context.encoder, context.columns
        low, high = encoder.statistics.minimum[own], encoder.statistics.maximum[own]
        if not context.is_frame:
            # An array keeps the values of discrete units, and an exact sampler's tails.
            is_kept = encoder.is_discrete[own] | context.is_exact
            return np.where(
                is_kept, values, values.clip(low, high).astype(values.dtype)
            )
        values = values.clip(low, high)
        for j in sorted(self.amounts):
            if encoder.is_gaussian[own][i := j - self.start]:
                values[:, i] = _round_to_zero(
                    values[:, i], self.amounts[j], context.rng
                )
        return np.where(self.is_whole, np.rint(values), values)


def count_values(table: Table) -> Array:
    """Count each column's known, whole, zero and positive values, and its numbers."""
    counts = np.zeros((5, table.shape[1]))
    for rows in block_slices(*table.shape):
        x = as_dense(read_rows(table.numbers, rows)).astype(np.float64)
        counts += np.sum([x == x, x == np.rint(x), x == 0, x > 0, x == x], axis=1)
    for j, labels in table.labels.items():
        counts[:, j] = sum(label is not None for label in labels), 0, 0, 0, 0
    return counts


def _mostly_zeros(counts: Array) -> list[int]:
    """Find such columns, unless most are: that is an image, which must not speckle."""
    n_known, _, n_zeros, n_positive, _ = counts
    is_found = (n_zeros > _MOSTLY * n_known) & (n_zeros + n_positive == n_known)
    is_found &= n_positive > 0
    return np.flatnonzero(is_found).tolist() if is_found.mean() <= 0.5 else []


def _round_to_zero(x: Array, amounts: Array, rng: np.random.Generator) -> Array:
    """Round small values at random to zero or a usual amount, which keeps their mean.

    Gaussian noise would otherwise turn a column's many zeros into small amounts.
    """
    amount = rng.choice(amounts, len(x))
    return np.where(x < amount, amount * (rng.random(len(x)) * amount < x), x)
