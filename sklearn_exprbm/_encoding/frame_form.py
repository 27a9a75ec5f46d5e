"""What a training frame's columns looked like, and making samples look the same."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._typing import Array
from .blocks import as_dense, block_slices, read_rows
from .encoder import Encoder
from .frames import adapter, library_of
from .schema import Schema
from .table import Table

_MOSTLY = 2 / 3
_MIDDLE = np.linspace(0.25, 0.75, 11)


@dataclass(frozen=True)
class FrameForm:
    library: str
    types: Sequence[tuple[Any, ...]]  # the fields of each ColumnType
    is_whole: Array
    amounts: dict[int, Array]  # in a column that is mostly zeros, usual other values

    @classmethod
    def of(cls, table: Table) -> Self | None:
        if not (name := library_of(table.frame)):
            return None
        n_zeros, n_positive, n_known, is_whole = _count(table)
        is_sparse = (n_zeros > _MOSTLY * n_known) & (n_zeros + n_positive == n_known)
        is_sparse &= n_positive > 0
        amounts = {}
        if is_sparse.mean() <= 0.5:  # or else it is an image, which this would speckle
            for j in np.flatnonzero(is_sparse).tolist():
                column = as_dense(table.numbers[:, [j]]).astype(np.float64)
                amounts[j] = np.quantile(column[column > 0], _MIDDLE)
        library = adapter(name)
        types = [tuple(library.describe(c)) for c in library.columns(table.frame)]
        return cls(name, types, is_whole, amounts)

    def after(self, table: Table) -> Self:
        """Give up whole numbers in the columns where later rows have fractions."""
        return replace(self, is_whole=self.is_whole & _count(table)[3])

    def merge(self, other: Self) -> Self:
        """Join two revisions of one form."""
        return replace(self, is_whole=self.is_whole & other.is_whole)

    def tidy(
        self, values: Array, schema: Schema, encoder: Encoder, rng: np.random.Generator
    ) -> Array:
        """Give samples the columns' ranges, whole numbers and exact zeros."""
        starts, statistics = schema.starts, encoder.statistics
        low, high = statistics.minimum.copy(), statistics.maximum.copy()
        for group in encoder.layer.counts:  # their statistics are those of scaled rows
            low[group], high[group] = 0, np.inf
        values = np.clip(values, low, high)
        for j, amounts in self.amounts.items():
            if encoder.is_gaussian[starts[j]]:
                values[:, starts[j]] = _gather_noise(values[:, starts[j]], amounts, rng)
        is_whole = np.repeat(self.is_whole, np.diff(starts))
        return np.where(is_whole, np.rint(values), values)


def _count(table: Table) -> tuple[Array, Array, Array, Array]:
    """Count each column's zeros, positive and known cells, and say if all are whole."""
    counts = np.zeros((4, table.shape[1]))
    for rows in block_slices(*table.shape):
        x = as_dense(read_rows(table.numbers, rows)).astype(np.float64)
        counts += np.sum([x == 0, x > 0, x == x, x == np.rint(x)], axis=1)
    return counts[0], counts[1], counts[2], counts[2] == counts[3]


def _gather_noise(x: Array, amounts: Array, rng: np.random.Generator) -> Array:
    """Round small values at random to zero or a usual amount, which keeps their mean.

    Gaussian noise would otherwise turn a column's many zeros into small amounts.
    """
    amount = rng.choice(amounts, len(x))
    return np.where(x < amount, amount * (rng.random(len(x)) * amount < x), x)
