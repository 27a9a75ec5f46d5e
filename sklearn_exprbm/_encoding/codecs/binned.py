"""A column of numbers, of which the model has the ramps of an ordinal unit."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._utils.typing import Array, Matrix, Uniform
from ...units import Ordinal, Unit
from ..bins import Bins
from ..columns import Column, take_objects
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
        numbers = np.array(list(tally), float)
        counts = np.array(list(tally.values()))
        bins = Bins.learn(Distribution.of(numbers, counts, min_frequency), unit)
        inexact = {
            float(x): x
            for x in tally
            if float(x) != x or not isinstance(x, int | float)
        }
        return cls(j, j + 1, bins, unit, *frequent_cells(bins, inexact))

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        return [(self.bins.unit, self.bins.width)]

    @property
    def all_bins(self) -> list[tuple[int, Bins]]:
        """The offset of each ordinal unit among the codec's columns, and its bins."""
        return [(0, self.bins)]

    def serves(self, requested: Unit) -> bool:
        return requested == self.requested

    def extends(self, old: Codec) -> bool:
        # A codec that has been to a Dask worker is a copy, so values must be compared.
        # Bins are learned anew only from more rows, which changes their counts.
        if not isinstance(old, type(self)) or old.width != self.width:
            return False
        counts = self.bins.distribution.counts
        return np.array_equal(counts, old.bins.distribution.counts)

    def visible_names(self, names: Sequence[Any]) -> Sequence[Any]:
        return name_ramps(self.bins, names[self.start])

    def tally(self) -> Counter[Any]:
        """Return values that stand for the rows from which the bins were learned."""
        pieces = self.bins.distribution
        middles = pieces.nearest(pieces.lows / 2 + pieces.highs / 2)
        tally = Counter[Any]()
        for cell, count in zip(
            self.write(middles).tolist(), pieces.counts, strict=True
        ):
            tally[cell] += round(count)
        return +tally  # This drops the counts of zero.

    def expand(self, block: Matrix, names: Sequence[Any]) -> Array:
        return self.bins.ramps(as_dense(block)[:, 0]).astype(block.dtype)

    def means(self, values: Array, total: int | None) -> Array:
        return self.bins.means(values)[:, None]

    def samples(self, values: Array, uniform: Uniform) -> Array:
        return self.bins.draw(values, uniform)[:, None]

    def fills(self, means: Array) -> Array:
        return self.bins.estimate(means)[:, None]

    def write(self, numbers: Array, like: Column | None = None) -> Array:
        return make_cells(numbers, self._kept, float) if self.cells else numbers

    @property
    def _kept(self) -> dict[float, Any]:
        return dict(zip(self.numbers, self.cells, strict=True))


def make_cells(
    numbers: Array, kept: dict[float, Any], make: Callable[[float], Any]
) -> Array:
    """Pick the ``kept`` cells by their numbers, and ``make`` the other known ones."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    cells = [kept[x] if x in kept else make(x) for x in distinct.tolist()]
    # NaN sorts last, which is where `take_objects` has None.
    return take_objects(cells, distinct.searchsorted(numbers))


def frequent_cells(
    bins: Bins, cells: dict[float, Any]
) -> tuple[list[float], list[Any]]:
    """Return the numbers and the cells of the values that the bins keep."""
    pieces = bins.distribution
    numbers = [x for x in pieces.lows[pieces.is_value].tolist() if x in cells]
    return numbers, [cells[x] for x in numbers]


def name_ramps(
    bins: Bins, name: Any, spell: Callable[[Any], Any] = "{:g}".format
) -> list[str]:
    """Name each ramp by the value at which it starts to rise."""
    return [f"{name}>{spell(start)}" for start in bins.at_knots(bins.centres)[:-1]]
