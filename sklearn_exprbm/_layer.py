"""A layer: runs of columns, each of one kind of unit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from ._typing import Array
from .units import Unit


class Segment(NamedTuple):
    unit: Unit
    start: int
    stop: int


@dataclass(frozen=True)
class Layer:
    """Contiguous segments, with the units' functions applied across all of them."""

    segments: tuple[Segment, ...]

    @classmethod
    def uniform(cls, unit: Unit, size: int) -> Self:
        return cls((Segment(unit, 0, size),))

    @classmethod
    def from_columns(cls, units: Sequence[Unit]) -> Self:
        segments, start = [], 0
        for unit, run in groupby(units):
            stop = start + len(list(run))
            segments.append(Segment(unit, start, stop))
            start = stop
        return cls(tuple(segments))

    @property
    def size(self) -> int:
        return self.segments[-1].stop

    @cached_property
    def columns(self) -> dict[Unit, Array]:
        """The columns of each kind of unit."""
        runs: dict[Unit, list[Array]] = {}
        for unit, start, stop in self.segments:
            runs.setdefault(unit, []).append(np.arange(start, stop))
        return {unit: np.concatenate(parts) for unit, parts in runs.items()}

    def describe(self, fact: Callable[[Unit], object]) -> Array:
        """Give a fact about each column's unit."""
        facts = np.array([fact(segment.unit) for segment in self.segments])
        return np.repeat(facts, [stop - start for _, start, stop in self.segments])

    def mask(self, *kinds: type[Unit]) -> Array:
        """Tell which columns have a unit of one of these very classes."""
        return self.describe(lambda unit: type(unit) in kinds)

    def unit_at(self, column: int) -> Unit:
        return next(unit for unit, _, stop in self.segments if column < stop)

    def apply(self, function: Callable[..., Array], *arrays: Array) -> Array:
        """Call ``function(unit, *arrays)`` on the columns of each kind of unit."""
        if len(self.segments) == 1:
            return function(self.segments[0].unit, *arrays)
        arrays = tuple(np.broadcast_arrays(*arrays))
        result = np.empty(arrays[0].shape, np.result_type(*arrays))
        for unit, columns in self.columns.items():
            result[..., columns] = function(unit, *(a[..., columns] for a in arrays))
        return result

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        low = self.describe(lambda unit: unit.bounds[0])
        return low, self.describe(lambda unit: unit.bounds[1])

    def limit(self, x: Array) -> Array:
        """Clip inputs to the size at which their activations stay finite."""
        return self.apply(lambda u, x: np.clip(x, -u.input_limit, u.input_limit), x)

    def activation(self, x: Array) -> Array:
        return self.apply(lambda unit, x: unit.activation(x), x)

    def variance(self, x: Array) -> Array:
        return self.apply(lambda unit, x: unit.variance(x), x)

    def antiderivative(self, x: Array) -> Array:
        return self.apply(lambda unit, x: unit.antiderivative(x), x)

    def inverse(self, h: Array) -> Array:
        return self.apply(lambda unit, h: unit.inverse(h), h)

    def finite_inverse(self, h: Array, margin: float = 1e-3) -> Array:
        """Invert values that are first moved ``margin`` inside their bounds."""
        lowest, highest = self.bounds
        return self.inverse(np.clip(h, lowest + margin, highest - margin))

    def conjugate(self, h: Array) -> Array:
        return self.apply(lambda unit, h: unit.conjugate(h), h)

    def base_energy(self, h: Array) -> Array:
        return self.apply(lambda unit, h: unit.base_energy(h), h)

    def divergence(self, x: Array, h: Array) -> Array:
        return self.apply(lambda unit, x, h: unit.divergence(x, h), x, h)

    def clip(self, h: Array) -> Array:
        return self.apply(lambda unit, h: unit.clip(h), h)

    def sample(self, x: Array, rng: np.random.Generator) -> Array:
        return self.apply(lambda unit, x: unit.sample(x, rng), x)
