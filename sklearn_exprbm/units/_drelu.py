"""The double rectified linear unit, whose shape is learned."""

from copy import copy
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
from scipy.special import erfcx, expit, log_ndtr, ndtri_exp

from .._utils.typing import Array
from ._builtin import Builtin

SHAPE_RANGES = {
    "curvature_above": (0.01, 1000.0),
    "curvature_below": (0.01, 1000.0),
    "threshold_above": (-50.0, 50.0),
    "threshold_below": (-50.0, 50.0),
}
"""The parameters of a shape, and the ranges within which ``float32`` can learn them."""
# Beyond this many deviations, this many terms of a continued fraction are exact in
# float64.
_FAR = 6
_N_TERMS = 30
_BISECTIONS = 60  # Each gains a bit, and a float64 has 53.


class _Side(NamedTuple):
    """The part of the conditional on one side of zero: a truncated normal."""

    log_mass: Array
    mean: Array  # This and the variance are those of the distance from zero.
    variance: Array
    cut: Array  # Zero lies this many deviations beyond the untruncated mean.
    width: Array  # This is that deviation.


def _side(pull: Array, curvature: Array) -> _Side:
    """Integrate ``exp(pull t - curvature t^2 / 2)`` over positive ``t``."""
    width = curvature**-0.5
    z = -np.asarray(pull, np.float64) * width
    # The Mills ratio is a normal's mass beyond z over its density at z. Each of its two
    # forms would overflow on the other's side, so it is given only its own.
    below = np.minimum(z, 0)
    above = np.maximum(z, 0)
    log_mills = np.where(
        z < 0,
        below**2 / 2 + log_ndtr(-below) + np.log(2 * np.pi) / 2,
        np.log(np.sqrt(np.pi / 2) * erfcx(above / np.sqrt(2))),
    )
    hazard = np.exp(-log_mills)
    mean = np.asarray(hazard - z)
    variance = np.asarray(1 - hazard * mean)
    # Those differences cancel in the tail, so use Laplace's continued fraction there.
    far = z[z > _FAR]
    rest = np.zeros_like(far)
    for k in range(_N_TERMS, 1, -1):
        rest = k / (far + rest)
    mean[z > _FAR] = 1 / (far + rest)
    variance[z > _FAR] = (rest - 1 / (far + rest)) / (far + rest)
    return _Side(log_mills + np.log(width), mean * width, variance * width**2, z, width)


class DReLU(Builtin):
    """A unit with a quadratic potential on each side of zero. Hidden only.

    The potential is ``curvature * h**2 / 2 + threshold * h``, with a pair of parameters
    for each sign of ``h`` (Tubiana, Cocco and Monasson 2019). Linear, rectified, sparse
    and nearly binary units are among its shapes. It is sampled exactly.

    Training learns each unit's parameters, and holds its variance over the data at 1.
    The arguments are where that starts. The learned ones are ``hidden_shapes_``.

    Parameters
    ----------
    curvature_above, curvature_below : float, default=1.0
        From 0.01 to 1,000. Far from zero, the activation's slopes are their inverses.
    threshold_above, threshold_below : float, default=0.0
        From -50 to 50. If the first is the greater, the activation is flat between
        them. If it is the smaller, there is a step.

    Examples
    --------
    >>> sparse = DReLU(threshold_above=4, threshold_below=-4)
    >>> sparse.activation(np.array([-10.0, 1.0, 10.0])).round(1)
    array([-6. ,  0.1,  6. ])
    """

    name = "drelu"

    def __init__(
        self,
        curvature_above: float = 1.0,
        curvature_below: float = 1.0,
        threshold_above: float = 0.0,
        threshold_below: float = 0.0,
    ) -> None:
        self.curvature_above = curvature_above
        self.curvature_below = curvature_below
        self.threshold_above = threshold_above
        self.threshold_below = threshold_below
        for name, (low, high) in SHAPE_RANGES.items():
            value = getattr(self, name)
            if not (isinstance(value, Real) and low <= float(value) <= high):
                raise ValueError(
                    f"{name} must be a number from {low:g} to {high:g}; got {value!r}."
                )

    def _with(self, **shapes: Array) -> Self:
        """Return a copy that has a shape for each column of its inputs."""
        units = copy(self)
        vars(units).update({k: np.asarray(x, np.float64) for k, x in shapes.items()})
        return units

    def activation(self, x: Array) -> Array:
        above, below, odds = self._sides(x)
        return expit(odds) * above.mean - expit(-odds) * below.mean

    def derivative(self, x: Array) -> Array:
        above, below, odds = self._sides(x)
        # The variance of a mixture is that within its parts plus that between them.
        p = expit(odds)
        q = expit(-odds)
        between = p * q * (above.mean + below.mean) ** 2
        return p * above.variance + q * below.variance + between

    def antiderivative(self, x: Array) -> Array:
        above, below, _ = self._sides(x)
        return np.logaddexp(above.log_mass, below.log_mass)

    def inverse(self, h: Array) -> Array:
        # Each side's mean is within a deviation of its rectified line, which gives
        # a range to bisect.
        curvature = np.maximum(self.curvature_above, self.curvature_below)
        least = np.minimum(self.curvature_above, self.curvature_below)
        reach = abs(self.threshold_above) + abs(self.threshold_below)
        high = reach + curvature * (abs(h) + 10 / np.sqrt(least))
        low = -high
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_low = self.activation(middle) < h
            low = np.where(is_low, middle, low)
            high = np.where(is_low, high, middle)
        return (low + high) / 2

    def conjugate(self, h: Array) -> Array:
        x = self.inverse(h)
        return h * x - self.antiderivative(x)

    def base_energy(self, h: Array) -> Array:
        above = self.curvature_above * h / 2 + self.threshold_above
        below = self.curvature_below * h / 2 + self.threshold_below
        return h * np.where(h > 0, above, below)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        above, below, odds = self._sides(x)
        is_above = rng.random(odds.shape) < expit(odds)
        cut = np.where(is_above, above.cut, below.cut)
        # Invert the tail beyond the cut, in logarithms so that it cannot underflow.
        normal = -ndtri_exp(log_ndtr(-cut) - rng.exponential(size=cut.shape))
        return np.where(is_above, above.width, -below.width) * (normal - cut)

    def _sides(self, x: Array) -> tuple[_Side, _Side, Array]:
        """Return both sides, and the log odds of the upper one."""
        above = _side(x - self.threshold_above, np.asarray(self.curvature_above))
        below = _side(self.threshold_below - x, np.asarray(self.curvature_below))
        return above, below, above.log_mass - below.log_mass
