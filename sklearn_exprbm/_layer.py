"""A layer: runs of columns, each of one kind of unit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ._typing import Array
from .units import Categorical, Multinomial, Unit
from .units._groups import Group

_FLAT = 0.05  # a gentler slope earns no higher rate


class Segment(NamedTuple):
    unit: Unit
    start: int
    stop: int


class Placement(NamedTuple):
    unit: Unit
    columns: Array


@dataclass(frozen=True)
class Layer:
    """Contiguous segments, with the units' functions applied across all of them."""

    segments: tuple[Segment, ...]

    @classmethod
    def uniform(cls, unit: Unit, size: int) -> Self:
        return cls((Segment(unit, 0, size),))

    @classmethod
    def from_runs(cls, runs: Iterable[tuple[Unit, int]]) -> Self:
        """Lay units side by side. Equal neighbours merge, unless they are groups."""
        segments: list[Segment] = []
        for unit, size in runs:
            start = segments[-1].stop if segments else 0
            stop = start + size
            if segments and segments[-1].unit == unit and not isinstance(unit, Group):
                start = segments.pop().start
            segments.append(Segment(unit, start, stop))
        return cls(tuple(segments))

    def with_units(self, placements: Sequence[Placement]) -> Self:
        """Replace the units of some columns. Later placements cover earlier ones."""
        everything: list[tuple[Unit, Any]]
        everything = [(u, slice(start, stop)) for u, start, stop in self.segments]
        everything += placements
        owners = np.empty(self.size, np.intp)
        for number, (_, columns) in enumerate(everything):
            owners[columns] = number
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        sizes = np.diff(starts, append=self.size).tolist()
        units = (everything[number][0] for number in owners[starts])
        return self.from_runs(zip(units, sizes, strict=True))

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

    @cached_property
    def groups(self) -> list[tuple[Group, int, int]]:
        """The segments whose columns share one softmax."""
        return [(u, a, b) for u, a, b in self.segments if isinstance(u, Group)]

    @cached_property
    def counts(self) -> list[slice]:
        """The columns of each multinomial group."""
        return [slice(a, b) for u, a, b in self.groups if isinstance(u, Multinomial)]

    @cached_property
    def starts_variable(self) -> Array:
        """Whether each column starts a variable: a category's later levels do not."""
        starts = ~self.mask(Categorical)
        starts[[segment.start for segment in self.segments]] = True
        return starts

    @cached_property
    def shares(self) -> Array:
        """How much of a variable each column is."""
        widths = np.diff(np.flatnonzero(self.starts_variable), append=self.size)
        return np.repeat(1 / widths, widths)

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
        parts: list[tuple[Unit, Any]] = [(u, slice(a, b)) for u, a, b in self.groups]
        parts += [(u, c) for u, c in self.columns.items() if not isinstance(u, Group)]
        for unit, columns in parts:
            result[..., columns] = function(unit, *(a[..., columns] for a in arrays))
        return result

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        low = self.describe(lambda unit: unit.bounds[0])
        return low, self.describe(lambda unit: unit.bounds[1])

    def steepest(self, reach: float) -> float:
        """Give the greatest slope of any activation, for inputs up to this size."""
        inputs = np.linspace(-reach, reach, 25)
        return float(max(_FLAT, *(u.variance(inputs).max() for u in self.columns)))

    @property
    def rate_tolerance(self) -> float:
        """The learning rate that these hidden units bear, over that of linear ones."""
        steepest = self.steepest(reach=3)
        return steepest**-0.7 if steepest < 1 else steepest**-0.4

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

    def misfit(self, x: Array, h: Array) -> Array:
        return self.apply(lambda unit, x, h: unit._misfit(x, h), x, h)

    def clip(self, h: Array) -> Array:
        return self.apply(lambda unit, h: unit.clip(h), h)

    def sample(self, x: Array, rng: np.random.Generator) -> Array:
        return self.apply(lambda unit, x: unit.sample(x, rng), x)
