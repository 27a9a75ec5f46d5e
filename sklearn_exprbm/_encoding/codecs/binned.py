"""A column of numbers, of which the model has the ramps of an ordinal unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._utils.typing import Array, Matrix
from ...units import Ordinal, Unit
from ..bins import Bins, Histogram
from ..report import Report
from ..table import Table, as_dense
from .base import Candidate, Codec, SampleContext, Summary


@dataclass(frozen=True)
class Binned(Codec):
    """Reads a number as its bin, and writes values that the column could hold."""

    bins: Bins
    asked: Ordinal

    ordinal_kinds = ("real", "integer", "boolean")

    @classmethod
    def summarize(cls, table: Table, columns: Sequence[int], rows: Array) -> Histogram:
        (j,) = columns
        x = as_dense(table.numbers[:, [j]]).ravel()[rows]
        return Histogram.of(x.astype(table.precision(j)))

    @classmethod
    def learn(cls, candidate: Candidate, summary: Summary, report: Report) -> Self:
        _, (j,), unit = candidate
        assert isinstance(unit, Ordinal)
        return cls(j, j + 1, Bins.learn(summary.parts[candidate], unit), unit)

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        return [(self.bins.unit, self.bins.width)]

    def serves(self, asked: Unit) -> bool:
        return asked == self.asked

    def visible_names(self, names: Sequence[Any]) -> Sequence[Any]:
        return name_ramps(self.bins, names[self.start])

    def expand(self, block: Matrix, names: Sequence[Any]) -> Array:
        return self.bins.ramps(as_dense(block)[:, 0]).astype(block.dtype)

    def means(self, values: Array, total: int | None) -> Array:
        return self.bins.means(values)[:, None]

    def samples(self, values: Array, context: SampleContext) -> Array:
        return self.bins.draw(values, context.rng)[:, None]

    def fills(self, means: Array) -> Array:
        return self.bins.nearest(self.bins.means(means))[:, None]

    def is_outgrown(self, x: Array) -> bool:
        return self.bins.is_outgrown(x)


def name_ramps(bins: Bins, name: Any, spell: Any = "{:g}".format) -> list[str]:
    """Name each ramp by the value at which it starts to rise."""
    starts = np.interp(np.arange(bins.width), bins.positions, bins.centres)
    return [f"{name}>{spell(start)}" for start in starts]
