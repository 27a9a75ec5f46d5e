"""An activation known only by its values, and all that follows from them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.interpolate import PchipInterpolator, PPoly

from .._utils.typing import Array

# Each power of two from 2^-16 to 2^12 has 256 knots. So round numbers, where an
# activation is likely to have its kinks, are among them.
_POSITIVE = np.r_[
    np.outer(2.0 ** np.arange(-16, 12), np.arange(256, 512) / 256).flat, 4096
]
_KNOTS = np.r_[-_POSITIVE[::-1], 0, _POSITIVE]
_MAX_VALUE = 1.1e13  # It is e^30, whose square still fits in a float32.
# Further out than this, a formula may overflow on its way to a modest value.
_MUST_BE_FINITE = 30
_ROUNDING = 1e-6  # A relative fall this small may be the rounding of a float32.
# A tail is taken as bounded if each doubling of the input gives at most this share of
# the previous one's rise. The share is 1 for a logarithm, and 1/2 for arctan.
_CONVERGING = 0.75


class Curve:
    """A monotonic cubic through points, with straight tails: flat, if bounded."""

    def __init__(self, x: Array, y: Array) -> None:
        self.x = x
        self.y = y
        with np.errstate(all="ignore"):
            self._spline = PchipInterpolator(x, y)
        low, self._low_slope = self._tail(x[0])
        high, self._high_slope = self._tail(x[-1])
        self.bounds = (low, high)
        # Where the table ends because the values explode, inputs are clipped there.
        is_steep = np.abs(y[[0, -1]]) > _MAX_VALUE / 1000
        self.input_limit = float(np.where(is_steep, np.abs(x[[0, -1]]), np.inf).min())

    @classmethod
    def of(cls, f: Callable[[Array], Any]) -> Self:
        """Tabulate a function as far out as it stays moderate, or refuse it."""
        y = _evaluate(f)
        zero = len(_POSITIVE)
        first = zero + 1 - _count_usable(_KNOTS[zero::-1], y[zero::-1])
        stop = zero + _count_usable(_KNOTS[zero:], y[zero:])
        x = _KNOTS[first:stop]
        y = y[first:stop]
        _check_rising(x, y)
        return cls(x, np.maximum.accumulate(y))

    def activation(self, x: Array) -> Array:
        inside, beyond, slope = self._split(x)
        return np.clip(self._spline(inside) + slope * beyond, *self.bounds)

    def derivative(self, x: Array) -> Array:
        inside, beyond, slope = self._split(x)
        return np.where(beyond == 0, np.maximum(self._spline(inside, 1), 0), slope)

    def antiderivative(self, x: Array) -> Array:
        inside, beyond, slope = self._split(x)
        return self._area(inside) + beyond * (self._spline(inside) + slope * beyond / 2)

    def inverse(self, h: Array) -> Array:
        """Find the input nearest to zero that gives ``h``."""
        x = self.x
        y = self.y
        at_zero = self._spline(0.0)
        inside = np.clip(h, y[0], y[-1])
        # Find the interval, and on a flat stretch take the end that is nearer to zero.
        after = np.where(
            h > at_zero, y.searchsorted(inside), y.searchsorted(inside, "right")
        )
        i = np.clip(after - 1, 0, len(x) - 2)
        # Interpolate within it, take one Newton step, and go on along a tail.
        guess = x[i] + _ratio(inside - y[i], y[i + 1] - y[i]) * (x[i + 1] - x[i])
        guess += _ratio(inside - self._spline(guess), self._spline(guess, 1))
        slope = np.where(h > at_zero, self._high_slope, self._low_slope)
        guess = np.clip(guess, x[i], x[i + 1]) + _ratio(h - inside, slope)
        return np.where(h == at_zero, 0, guess)

    def _split(self, x: Array) -> tuple[Array, Array, Array]:
        """Return the nearest input in the table, the rest, and the slope out there."""
        inside = np.clip(x, self.x[0], self.x[-1])
        return inside, x - inside, np.where(x > 0, self._high_slope, self._low_slope)

    def _tail(self, end: float) -> tuple[float, float]:
        """Return the bound and the slope beyond one end."""
        near, middle, far = self._spline([end / 4, end / 2, end])
        if abs(far - middle) <= _CONVERGING * abs(middle - near):
            # Further rises are taken to shrink likewise, as a geometric series.
            ratio = float(_ratio(abs(far - middle), abs(middle - near)))
            return float(far + (far - middle) * ratio / (1 - ratio)), 0.0
        return float(np.sign(end) * np.inf), float(self._spline(end, 1))

    @cached_property
    def _area(self) -> PPoly:
        """The integral, summed from zero outwards so that tails cost no digits."""
        coefficients = self._spline.antiderivative().c.copy()
        # The last row holds each piece's constant, the integral up to its start.
        coefficients[-1] = 0
        areas = np.polynomial.polynomial.polyval(
            np.diff(self.x), coefficients[::-1], tensor=False
        )
        zero = self.x.searchsorted(0)
        coefficients[-1, :zero] = -np.cumsum(areas[:zero][::-1])[::-1]
        coefficients[-1, zero + 1 :] = np.cumsum(areas[zero:-1])
        return PPoly(coefficients, self.x)

    def __reduce__(self) -> tuple[type[Self], tuple[Array, Array]]:
        return type(self), (self.x, self.y)


def _ratio(a: Any, b: Any) -> Array:
    """Compute ``a / b``, or zero where ``b`` is not positive."""
    return np.where(b > 0, a / np.where(b > 0, b, 1), 0 * a)


def _evaluate(f: Callable[[Array], Any]) -> Array:
    """Return the function's value at every knot, or say why it has none."""
    try:
        with np.errstate(all="ignore"):
            y = np.asarray(f(_KNOTS.copy()))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The activation must take a NumPy array, but it raised {error!r}. Write "
            "it with NumPy's functions, or wrap it in np.vectorize."
        ) from error
    if y.shape != _KNOTS.shape or y.dtype.kind not in "biuf":
        raise ValueError(
            "The activation must give one real number for each input, but for "
            f"{len(_KNOTS)} inputs it gave shape {y.shape} and dtype {y.dtype}."
        )
    return y.astype(np.float64)


def _count_usable(x: Array, y: Array) -> int:
    """Count the moderate values on the way out from zero, and refuse an early end."""
    is_usable = np.abs(y) <= _MAX_VALUE
    if is_usable.all():
        return len(y)
    end = int(is_usable.argmin())
    is_finite = np.isfinite(y[end])
    if abs(x[end]) < (1 if is_finite else _MUST_BE_FINITE):
        problem = "too large" if is_finite else "not finite"
        raise ValueError(
            f"The activation is {problem} at x = {x[end]:.4g}: it is {y[end]:g}."
        )
    return end


def _check_rising(x: Array, y: Array) -> None:
    """Refuse a function that is constant, or that falls by more than rounding."""
    usual = np.abs(y[np.abs(x) <= 1]).max()
    falls = np.maximum.accumulate(y) - y > _ROUNDING * (usual + np.abs(y))
    if falls.any():
        # The message names the top and the bottom of the fall that is nearest to zero.
        bottom = np.flatnonzero(falls)[np.abs(x[falls]).argmin()]
        top = bottom - y[bottom::-1].argmax()
        bottom = top + y[top:].argmin()
        raise ValueError(
            f"The activation must not decrease, but it falls from {y[top]:.4g} at "
            f"x = {x[top]:.4g} to {y[bottom]:.4g} at x = {x[bottom]:.4g}."
        )
    if y[0] >= y[-1]:
        raise ValueError(f"The activation is {y[0]:g} everywhere, but it must rise.")
