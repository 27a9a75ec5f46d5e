"""A column of numbers, of which the model has the ramps of an ordinal unit."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._utils.typing import Array, Matrix, Uniform
from ...units import Ordinal, Unit
from ..bins import Bins
from ..columns import Column
from ..distribution import Distribution
from ..matrix import as_dense
from .base import Codec


@dataclass(frozen=True)
class Binned(Codec):
    """Reads a number as its bin, and writes values that the column could hold.

    A float cannot stand for every value, such as a long integer or a ``Decimal``. So
    ``cells`` keeps the frequent values as they were, beside their ``numbers``.
    """

    bins: Bins
    requested: Ordinal
    numbers: list[float]
    cells: list[Any]

    @classmethod
    def learn(
        cls, j: int, tally: Counter[Any], unit: Ordinal, min_frequency: int
    ) -> Self:
        numbers, counts = np.array(list(tally), float), np.array(list(tally.values()))
        distribution = Distribution.of(numbers, counts, min_frequency)
        exact = {
            float(x): x
            for x in tally
            if float(x) != x or not isinstance(x, int | float)
        }
        bins = Bins.learn(distribution, unit)
        return cls(j, j + 1, bins, unit, *kept_cells(distribution, exact))

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        return [(self.bins.unit, self.bins.width)]

    @property
    def all_bins(self) -> list[tuple[int, Bins]]:
        """The bins of each of its ordinal units, after that unit's first column."""
        return [(0, self.bins)]

    def serves(self, requested: Unit) -> bool:
        return requested == self.requested

    def visible_names(self, names: Sequence[Any]) -> Sequence[Any]:
        return name_ramps(self.bins, names[self.start])

    def tally(self) -> Counter[Any]:
        """Give values that stand for the rows from which the bins were learned."""
        distribution = self.bins.distribution
        cells = self.write(distribution.nearest(distribution.middles)).tolist()
        tally = Counter[Any]()
        for cell, count in zip(cells, distribution.counts.tolist(), strict=True):
            tally[cell] += round(count)
        return +tally

    def expand(self, block: Matrix, names: Sequence[Any]) -> Array:
        return self.bins.ramps(as_dense(block)[:, 0]).astype(block.dtype)

    def means(self, values: Array, total: int | None) -> Array:
        return self.bins.means(values)[:, None]

    def samples(self, values: Array, uniform: Uniform) -> Array:
        return self.bins.draw(values, uniform)[:, None]

    def fills(self, means: Array) -> Array:
        return self.bins.estimate(means)[:, None]

    def write(self, numbers: Array, like: Column | None = None) -> Array:
        return self._write(numbers, float) if self.cells else numbers

    def _write(
        self, numbers: Array, make: Callable[[float], Any], keeps: bool = True
    ) -> Array:
        """Pick the kept cells by their numbers, and ``make`` the others."""
        kept = dict(zip(self.numbers, self.cells, strict=True)) if keeps else {}
        distinct, at = np.unique(numbers, return_inverse=True)
        cells = (
            None if x != x else kept[x] if x in kept else make(x)
            for x in distinct.tolist()
        )
        return np.fromiter(cells, object)[at]


def kept_cells(
    distribution: Distribution, cells: dict[float, Any]
) -> tuple[list[float], list[Any]]:
    """Give the numbers and the cells of the values that a distribution keeps."""
    values = distribution.lows[distribution.lows == distribution.highs].tolist()
    numbers = [x for x in values if x in cells]
    return numbers, [cells[x] for x in numbers]


def name_ramps(bins: Bins, name: Any, spell: Any = "{:g}".format) -> list[str]:
    """Name each ramp by the value at which it starts to rise."""
    starts = np.interp(np.arange(bins.width), bins.positions, bins.centres)
    return [f"{name}>{spell(start)}" for start in starts]
