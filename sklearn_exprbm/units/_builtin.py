"""The built-in units.

The compiled engine runs a unit by its own kernel if `UNIT_KINDS` has its name, and else
from a lookup table. The GPU engine runs the activations and samplers here as they are,
so they keep to elementwise functions.
"""

from functools import singledispatch
from typing import Any

import numpy as np
from scipy import special
from scipy.special import gammaln, logit, spence, xlogy

from .._utils.typing import Array
from ._base import Unit

_MAX_EXPONENT = 30.0  # The square of e^30 still fits in a float32.


@singledispatch
def logistic(x: Any) -> Array:
    """Compute ``1 / (1 + exp(-x))``. Other kinds of array register their own."""
    return special.expit(x)


def _softplus(x: Array) -> Array:
    """Compute ``log(1 + exp(x))`` in a form that cannot overflow."""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _negative_entropy(p: Array) -> Array:
    return xlogy(p, p) + xlogy(1 - p, 1 - p)


class Builtin(Unit):
    """A unit whose functions all have closed forms."""

    bounds = (-np.inf, np.inf)
    input_limit = np.inf

    def variance(self, x: Array) -> Array:
        return self.derivative(x)

    def _check(self) -> None:
        # A user's subclass may have changed the activation, so it is checked.
        if not is_builtin(self):
            super()._check()


def is_builtin(unit: Unit) -> bool:
    """Tell whether a unit is this package's own, and not a user's subclass."""
    return isinstance(unit, Builtin) and unit.__module__.startswith(f"{__package__}.")


class Bernoulli(Builtin):
    """A binary unit, 0 or 1, with the logistic activation. Sampled exactly.

    Examples
    --------
    >>> Bernoulli().activation(np.array([0.0, 2.0])).round(2)
    array([0.5 , 0.88])
    """

    name = "bernoulli"
    bounds = (0.0, 1.0)
    is_discrete = True

    def activation(self, x: Array) -> Array:
        return logistic(x)

    def derivative(self, x: Array) -> Array:
        return logistic(x) * logistic(-x)

    def antiderivative(self, x: Array) -> Array:
        return _softplus(x)

    def inverse(self, h: Array) -> Array:
        return logit(h)

    def conjugate(self, h: Array) -> Array:
        return _negative_entropy(h)

    def base_energy(self, h: Array) -> Array:
        return np.zeros_like(h)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return (rng.random(np.shape(x)) < logistic(x)).astype(float)


class NoisyTanh(Builtin):
    """A real-valued unit with the activation ``tanh(x / 2) / 2``.

    Examples
    --------
    >>> NoisyTanh().activation(np.array([0.0, 2.0])).round(2)
    array([0.  , 0.38])
    """

    name = "noisy_tanh"
    bounds = (-0.5, 0.5)

    def activation(self, x: Array) -> Array:
        return np.tanh(x / 2) / 2

    def derivative(self, x: Array) -> Array:
        return logistic(x) * logistic(-x)

    def antiderivative(self, x: Array) -> Array:
        return _softplus(x) - x / 2

    def inverse(self, h: Array) -> Array:
        return logit(h + 0.5)

    def conjugate(self, h: Array) -> Array:
        return _negative_entropy(h + 0.5)


class Tanh(NoisyTanh):
    """A binary unit, -1/2 or +1/2. Sampled exactly.

    Its activation is ``tanh(x / 2) / 2``, not ``tanh(x)``.

    Examples
    --------
    >>> Tanh().activation(np.array([0.0, 2.0])).round(2)
    array([0.  , 0.38])
    """

    name = "tanh"
    is_discrete = True

    def base_energy(self, h: Array) -> Array:
        return np.zeros_like(h)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return Bernoulli()._draw(x, rng) - 0.5


class ArcSinh(Builtin):
    """A unit with the activation ``arcsinh(x)``, which grows like a logarithm.

    Examples
    --------
    >>> ArcSinh().activation(np.array([-1.0, 100.0])).round(2)
    array([-0.88,  5.3 ])
    """

    name = "arcsinh"

    def activation(self, x: Array) -> Array:
        return np.arcsinh(x)

    def derivative(self, x: Array) -> Array:
        return 1 / np.hypot(1, x)

    def antiderivative(self, x: Array) -> Array:
        return x * np.arcsinh(x) - np.hypot(1, x)

    def inverse(self, h: Array) -> Array:
        return np.sinh(h)

    def conjugate(self, h: Array) -> Array:
        return np.cosh(h)


class SymSqU(Builtin):
    """A symmetric square-root unit, ``sign(x) sqrt(abs(x))``.

    Its derivative is infinite at zero, so the variance of a sample is capped at 1.

    Examples
    --------
    >>> SymSqU().activation(np.array([-4.0, 9.0]))
    array([-2.,  3.])
    """

    name = "symsqu"

    def activation(self, x: Array) -> Array:
        return np.sign(x) * np.sqrt(np.abs(x))

    def derivative(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            return 0.5 / np.sqrt(np.abs(x))

    def antiderivative(self, x: Array) -> Array:
        return 2 / 3 * np.abs(x) ** 1.5

    def inverse(self, h: Array) -> Array:
        return h * np.abs(h)

    def conjugate(self, h: Array) -> Array:
        return np.abs(h) ** 3 / 3

    def variance(self, x: Array) -> Array:
        return np.minimum(self.derivative(x), 1)


class Gaussian(Builtin):
    """A linear unit with Gaussian noise. Sampled exactly.

    In the visible layer each column is scaled inside the model, and has its own noise.

    Examples
    --------
    >>> Gaussian().activation(np.array([-1.0, 2.0]))
    array([-1.,  2.])
    """

    name = "gaussian"

    def activation(self, x: Array) -> Array:
        return np.positive(x)  # It is a copy, which the caller may change.

    def derivative(self, x: Array) -> Array:
        return np.ones_like(x)

    def antiderivative(self, x: Array) -> Array:
        return x**2 / 2

    def inverse(self, h: Array) -> Array:
        return np.positive(h)

    def conjugate(self, h: Array) -> Array:
        return h**2 / 2

    def base_energy(self, h: Array) -> Array:
        return (h**2 + np.log(2 * np.pi)) / 2

    def divergence(self, x: Array, h: Array) -> Array:
        return (x - h) ** 2 / 2


class Softplus(Builtin):
    """A smooth rectifier, ``log(1 + exp(x))``.

    Examples
    --------
    >>> Softplus().activation(np.array([0.0, 5.0])).round(2)
    array([0.69, 5.01])
    """

    name = "softplus"
    bounds = (0.0, np.inf)

    def activation(self, x: Array) -> Array:
        return _softplus(x)

    def derivative(self, x: Array) -> Array:
        return logistic(x)

    def antiderivative(self, x: Array) -> Array:
        # It is -Li2(-e^x), reflected so that the exponential cannot overflow.
        tail = -spence(1 + np.exp(-np.abs(x)))
        return np.where(x > 0, x**2 / 2 + np.pi**2 / 6 - tail, tail)

    def inverse(self, h: Array) -> Array:
        with np.errstate(divide="ignore"):
            return h + np.log(-np.expm1(-h))

    def conjugate(self, h: Array) -> Array:
        # The inverse is infinite at zero, where the conjugate's limit is zero.
        x = self.inverse(np.maximum(h, 1e-30))
        return h * x - self.antiderivative(x)


class ReLU(Builtin):
    """A rectified linear unit, ``max(0, x)``.

    Examples
    --------
    >>> ReLU().activation(np.array([-1.0, 2.0]))
    array([0., 2.])
    """

    name = "relu"
    bounds = (0.0, np.inf)

    def activation(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def derivative(self, x: Array) -> Array:
        return np.heaviside(x, 0)

    def antiderivative(self, x: Array) -> Array:
        return np.maximum(x, 0) ** 2 / 2

    def inverse(self, h: Array) -> Array:
        return np.positive(h)

    def conjugate(self, h: Array) -> Array:
        return h**2 / 2


class ReQU(Builtin):
    """A rectified quadratic unit, ``max(0, x) ** 2``.

    Examples
    --------
    >>> ReQU().activation(np.array([-1.0, 2.0]))
    array([0., 4.])
    """

    name = "requ"
    bounds = (0.0, np.inf)

    def activation(self, x: Array) -> Array:
        return np.maximum(x, 0) ** 2

    def derivative(self, x: Array) -> Array:
        return 2 * np.maximum(x, 0)

    def antiderivative(self, x: Array) -> Array:
        return np.maximum(x, 0) ** 3 / 3

    def inverse(self, h: Array) -> Array:
        return np.sqrt(h)

    def conjugate(self, h: Array) -> Array:
        return 2 / 3 * h**1.5


class SymQU(Builtin):
    """A symmetric quadratic unit, ``x abs(x)``.

    Examples
    --------
    >>> SymQU().activation(np.array([-3.0, 2.0]))
    array([-9.,  4.])
    """

    name = "symqu"

    def activation(self, x: Array) -> Array:
        return x * np.abs(x)

    def derivative(self, x: Array) -> Array:
        return 2 * np.abs(x)

    def antiderivative(self, x: Array) -> Array:
        return np.abs(x) ** 3 / 3

    def inverse(self, h: Array) -> Array:
        return np.sign(h) * np.sqrt(np.abs(h))

    def conjugate(self, h: Array) -> Array:
        return 2 / 3 * np.abs(h) ** 1.5


class Exp(Builtin):
    """A real-valued unit with the activation ``exp(x)``.

    Examples
    --------
    >>> Exp().activation(np.array([0.0, 1.0])).round(2)
    array([1.  , 2.72])
    """

    name = "exp"
    bounds = (0.0, np.inf)
    input_limit = _MAX_EXPONENT

    def activation(self, x: Array) -> Array:
        return np.exp(x)

    def derivative(self, x: Array) -> Array:
        return np.exp(x)

    def antiderivative(self, x: Array) -> Array:
        return np.exp(x)

    def inverse(self, h: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(h)

    def conjugate(self, h: Array) -> Array:
        return xlogy(h, h) - h


class Sinh(Builtin):
    """A unit with the activation ``sinh(x)``.

    Examples
    --------
    >>> Sinh().activation(np.array([-1.0, 2.0])).round(2)
    array([-1.18,  3.63])
    """

    name = "sinh"
    input_limit = _MAX_EXPONENT

    def activation(self, x: Array) -> Array:
        return np.sinh(x)

    def derivative(self, x: Array) -> Array:
        return np.cosh(x)

    def antiderivative(self, x: Array) -> Array:
        return np.cosh(x)

    def inverse(self, h: Array) -> Array:
        return np.arcsinh(h)

    def conjugate(self, h: Array) -> Array:
        return h * np.arcsinh(h) - np.hypot(1, h)


class Poisson(Exp):
    """A count with the mean ``exp(x)``. Sampled exactly, at any rate.

    Examples
    --------
    >>> Poisson().activation(np.array([0.0, 1.0])).round(2)
    array([1.  , 2.72])
    """

    name = "poisson"
    is_discrete = True

    def base_energy(self, h: Array) -> Array:
        return gammaln(self.clip(h) + 1)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        # This makes floats of the counts, for the GPU's arrays as well as NumPy's.
        return np.multiply(rng.poisson(np.exp(x)), 1.0)


class NReLU(ReLU):
    """Nair and Hinton's noisy rectifier: ``max(0, Normal(x, logistic(x)))``.

    Its activation is taken as ``max(0, x)``, though the samples' mean is a little
    higher. ``variance`` is that of the noise, before it is rectified.

    Examples
    --------
    >>> bool(NReLU().sample(np.zeros(100), random_state=0).min() == 0)
    True
    """

    name = "nrelu"

    def variance(self, x: Array) -> Array:
        return logistic(x)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return np.maximum(rng.normal(x, np.sqrt(logistic(x))), 0)


BUILTIN_UNITS: dict[str, Unit] = {
    unit.name: unit
    for unit in (
        Bernoulli(),
        Tanh(),
        NoisyTanh(),
        ArcSinh(),
        SymSqU(),
        Gaussian(),
        Softplus(),
        ReLU(),
        ReQU(),
        SymQU(),
        Exp(),
        Sinh(),
        Poisson(),
        NReLU(),
    )
}
