"""A layer: runs of columns, each of one kind of unit, and what the units learn."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils.typing import Array
from ..units import Categorical, DReLU, Gaussian, Multinomial, Unit
from ..units._drelu import SHAPE_RANGES
from ..units._groups import Group
from ..units._names import to_name
from ..units._ordinal import FittedOrdinal

# Without this round floor, a nearly flat activation would get a huge learning rate.
_MIN_SLOPE = 0.05


class Segment(NamedTuple):
    """Adjacent columns that have the same unit."""

    unit: Unit
    start: int
    stop: int


class Placement(NamedTuple):
    """A unit, and the columns that are to have it."""

    unit: Unit
    columns: Array


@dataclass
class Layer:
    """Contiguous segments, with the units' functions applied across all of them.

    A layer of a model also owns its learned ``parameters``, with a value for each
    column: the ``"bias"``, and any that its units add, such as the Gaussian
    ``"noise_variance"``. Code that saves, averages or checks them goes by the dict, and
    needs no names. Layers are equal if their units are.
    """

    segments: tuple[Segment, ...]
    parameters: dict[str, Array] = field(default_factory=dict, compare=False)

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

    def extended(self, unit: Unit, size: int) -> Self:
        """Add this many columns of a unit at the end."""
        runs = [(own, stop - start) for own, start, stop in self.segments]
        return self.from_runs([*runs, (unit, size)]) if size else self

    def to_runs(self) -> list[tuple[str | Unit, int]]:
        """Return each segment's unit, by its name if it has one, and its size."""
        return [(to_name(unit), stop - start) for unit, start, stop in self.segments]

    def with_units(self, placements: Sequence[Placement]) -> Self:
        """Replace the units of some columns. Later placements cover earlier ones."""
        everything: list[tuple[Unit, Any]]
        everything = [(u, slice(start, stop)) for u, start, stop in self.segments]
        everything += placements
        # Number each column by the last entry that covers it, and find the runs.
        owners = np.empty(self.size, np.intp)
        for number, (_, columns) in enumerate(everything):
            owners[columns] = number
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        sizes = np.diff(starts, append=self.size).tolist()
        units = (everything[number][0] for number in owners[starts])
        return self.from_runs(zip(units, sizes, strict=True))

    def with_parameters(self, **parameters: Array) -> Self:
        """Return a copy in which these parameters are added or replaced."""
        layer = copy(self)  # A copy keeps the cached properties.
        layer.parameters = self.parameters | parameters
        return layer

    @property
    def bias(self) -> Array:
        return self.parameters["bias"]

    @property
    def dispersion(self) -> Array:
        """What each value is divided by on its way to the other layer.

        As in a generalised linear model, it is a Gaussian unit's noise variance.
        """
        return self.parameters.get("noise_variance", np.ones(self.size))

    @property
    def shapes(self) -> dict[str, Array]:
        """The shape parameters of every column, if the layer has any dReLU unit.

        Until they are learned they are the units' own. Other columns hold the defaults.
        """
        if not any(isinstance(unit, DReLU) for unit in self.columns):
            return {}

        def initial(name: str) -> Array:
            default = getattr(DReLU(), name)
            return self.describe(lambda unit: float(getattr(unit, name, default)))

        learned = self.parameters
        return {k: learned[k] if k in learned else initial(k) for k in SHAPE_RANGES}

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
        """Whether each column starts a variable: later levels and ramps do not."""
        starts = ~self.mask(Categorical, FittedOrdinal)
        starts[[segment.start for segment in self.segments]] = True
        return starts

    @cached_property
    def shares(self) -> Array:
        """One over the number of columns in each column's variable."""
        widths = np.diff(np.flatnonzero(self.starts_variable), append=self.size)
        return np.repeat(1 / widths, widths)

    def describe(self, fact: Callable[[Unit], object]) -> Array:
        """Return ``fact(unit)`` for each column's unit."""
        facts = np.array([fact(segment.unit) for segment in self.segments])
        return np.repeat(facts, [stop - start for _, start, stop in self.segments])

    def mask(self, *kinds: type[Unit]) -> Array:
        """Tell which columns have a unit of one of these very classes."""
        return self.describe(lambda unit: type(unit) in kinds)

    def unit_at(self, column: int) -> Unit:
        return next(unit for unit, _, stop in self.segments if column < stop)

    def apply(self, function: Callable[..., Array], *arrays: Array) -> Array:
        """Call ``function(unit, *arrays)`` on the columns of each kind of unit."""
        # A layer of one unit needs no copies of its columns.
        if len(self.segments) == 1:
            return function(self.shaped(self.segments[0].unit, slice(None)), *arrays)
        arrays = tuple(np.broadcast_arrays(*arrays))
        result = np.empty(arrays[0].shape, np.result_type(*arrays))
        # Equal units are worked out together, but each group has a softmax of its own.
        parts: list[tuple[Unit, Any]] = [(u, slice(a, b)) for u, a, b in self.groups]
        parts += [(u, c) for u, c in self.columns.items() if not isinstance(u, Group)]
        for unit, columns in parts:
            own = (a[..., columns] for a in arrays)
            result[..., columns] = function(self.shaped(unit, columns), *own)
        return result

    def shaped(self, unit: Unit, columns: Any) -> Unit:
        """Return a unit with the shapes that it has learned in some columns, if any."""
        if not isinstance(unit, DReLU):
            return unit
        return unit._with(**{name: x[columns] for name, x in self.shapes.items()})

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The least and the greatest mean of each column."""
        low = self.describe(lambda unit: unit.bounds[0])
        return low, self.describe(lambda unit: unit.bounds[1])

    @property
    def is_rectified(self) -> Array:
        """Mark the units that are exactly zero for negative inputs."""
        return (self.activation(np.full(self.size, -1.0)) == 0) & (self.bounds[0] == 0)

    def steepest(self, reach: float) -> float:
        """Return the greatest slope of any activation, for inputs up to this size."""
        inputs = np.linspace(-reach, reach, 25)
        return float(max(_MIN_SLOPE, *(u.variance(inputs).max() for u in self.columns)))

    @property
    def rate_tolerance(self) -> float:
        """The learning rate that suits these hidden units, over that of linear ones."""
        steepest = self.steepest(reach=3)  # The powers below were found by experiment.
        return steepest**-0.7 if steepest < 1 else steepest**-0.4

    def limit(self, x: Array) -> Array:
        """Clip inputs to the size at which their activations stay finite."""
        return self.apply(lambda u, x: np.clip(x, -u.input_limit, u.input_limit), x)

    # Each of these applies the `Unit` method of the same name to every column.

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

    def input_terms(self, x: Array, h: Array) -> Array:
        """Compute the part of the divergence that depends on the input."""
        return self.apply(lambda unit, x, h: unit._input_terms(x, h), x, h)

    def residual(self, x: Array, h: Array) -> Array:
        """Compute minus the gradient of the divergence with respect to the input."""
        return self.apply(lambda unit, x, h: unit._residual(x, h), x, h)

    def clip(self, h: Array) -> Array:
        return self.apply(lambda unit, h: unit.clip(h), h)

    def sample(self, x: Array, rng: np.random.Generator) -> Array:
        return self.apply(lambda unit, x: unit.sample(x, rng), x)

    def energy(self, v: Array) -> Array:
        """Compute the layer's own terms in the energy of each row."""
        is_gaussian = self.mask(Gaussian)
        noise = np.sqrt(self.dispersion)
        # A Gaussian unit's bias is its centre. Any other's multiplies its value.
        terms = self.base_energy((v - is_gaussian * self.bias) / noise)
        terms += np.where(is_gaussian, np.log(noise), -self.bias * v)
        return terms.sum(axis=1)

    def log_probability(self, x: Array, v: Array) -> Array:
        """Compute each value's log-probability under its input, for exact units."""
        is_gaussian = self.mask(Gaussian)
        noise = np.sqrt(self.dispersion, dtype=float)
        # A Gaussian value is a standard one at an input of zero.
        v = np.where(is_gaussian, (v - x) / noise, v)
        x = np.where(is_gaussian, 0, x)
        return -self.input_terms(x, v) - self.base_energy(v) - np.log(noise)

    def log_partition(self, x: Array) -> float:
        """Compute the log partition function of the layer alone, at these inputs."""
        # A Gaussian unit's energy also holds the square of its own bias.
        squares = self.mask(Gaussian) * self.bias**2 / 2
        return ((self.antiderivative(x) - squares) / self.dispersion).sum()
