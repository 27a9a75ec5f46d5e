"""What every unit has in common."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .._utils.randomness import to_seed
from .._utils.typing import Array, RandomState
from ._curve import Curve


class Unit(ABC):
    """A stochastic neuron, defined by a non-decreasing activation ``f``.

    The same object serves the visible or the hidden layer. Its methods work
    elementwise on arrays: ``x`` is the unit's input and ``h`` its value.

    A subclass needs only :meth:`activation`. Whatever else it does not define in closed
    form is worked out numerically, as by :func:`from_function`.

    Attributes
    ----------
    is_discrete : bool
        Whether samples take separate values, all within ``bounds``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_exprbm.units import ReQU
    >>> x = np.array([-1.0, 3.0])
    >>> ReQU().activation(x)
    array([0., 9.])
    >>> ReQU().divergence(x, ReQU().activation(x))
    array([0., 0.])
    """

    is_discrete: ClassVar[bool] = False

    @abstractmethod
    def activation(self, x: Array) -> Array:
        """Compute ``f(x)``, the unit's mean."""

    def derivative(self, x: Array) -> Array:
        """Compute ``f'(x)``."""
        return self._curve.derivative(x)

    def antiderivative(self, x: Array) -> Array:
        """Compute ``F(x)``, the function whose derivative is ``f``."""
        return self._curve.antiderivative(x)

    def inverse(self, h: Array) -> Array:
        """Find an input whose activation is ``h``."""
        return self._curve.inverse(h)

    def conjugate(self, h: Array) -> Array:
        """Compute ``F*(h)``, the convex conjugate of ``F``, within ``bounds``."""
        # The table's inverse stays finite at the bounds, where a closed form may not.
        x = self._curve.inverse(h)
        return h * x - self.antiderivative(x)

    def variance(self, x: Array) -> Array:
        """Compute the variance of a sample.

        It is ``f'(x)``, but for a cusp or a step no more than twice the mean slope
        nearby.
        """
        nearby = (self.activation(x + 0.125) - self.activation(x - 0.125)) / 0.25
        return np.clip(self.derivative(x), 0, 2 * np.maximum(nearby, 0))

    def base_energy(self, h: Array) -> Array:
        """Compute the unit's own term in the energy.

        It is ``F*(h)`` less the log of the base measure, which is taken as constant
        where it is not known.
        """
        return self.conjugate(self.clip(h))

    def divergence(self, x: Array, h: Array) -> Array:
        """Compute the Bregman divergence ``F(x) + F*(h) - x h``.

        It is never negative, and is zero at ``h = f(x)``.
        """
        h = self.clip(h)
        return np.maximum(self._input_terms(x, h) + self.conjugate(h), 0)

    def clip(self, h: Array) -> Array:
        """Move values into ``bounds``, which an approximate sample can leave."""
        return np.clip(h, *self.bounds)

    def sample(self, x: Array, random_state: RandomState = None) -> Array:
        """Draw a value for each input.

        Unless stated, it comes from Laplace's approximation, ``Normal(f(x), f'(x))``.
        """
        return self._draw(x, np.random.default_rng(to_seed(random_state)))

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        """Sample with a generator. A built-in unit with an exact draw overrides it."""
        return rng.normal(self.activation(x), np.sqrt(self.variance(x)))

    def _input_terms(self, x: Array, h: Array) -> Array:
        """Compute the part of the divergence that depends on the input."""
        return self.antiderivative(x) - x * h

    def _residual(self, x: Array, h: Array) -> Array:
        """Compute minus the derivative of the divergence with respect to the input."""
        return h - self.activation(x)

    @cached_property
    def name(self) -> str:
        """What the unit is called."""
        return type(self).__name__.lower()

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The closed range of ``f``."""
        return self._curve.bounds

    @cached_property
    def input_limit(self) -> float:
        """The size to which inputs are clipped, so that activations stay finite."""
        return self._curve.input_limit

    @cached_property
    def _curve(self) -> Curve:
        """The table from which whatever has no closed form is worked out."""
        return Curve.of(self.activation)

    def _check(self) -> None:
        """Refuse a unit that the engine could not run as it is defined."""
        if self.is_discrete or type(self).sample is not Unit.sample:
            raise ValueError(
                f"{self!r} is discrete or has its own sampler, but the engine draws "
                "custom units from Normal(f(x), variance(x)). Derive it from Unit, and "
                "define variance rather than sample."
            )
        _ = self._curve  # Tabulating the activation checks it.

    def _identity(self) -> dict[str, Any]:
        """Return the attributes by which units are compared, without the caches."""
        derived = ("_curve", "name", "bounds", "input_limit")
        return {key: value for key, value in vars(self).items() if key not in derived}

    def __getstate__(self) -> dict[str, Any]:
        # The table is large, and is made again on demand.
        return {key: value for key, value in vars(self).items() if key != "_curve"}

    def __repr__(self) -> str:
        settings = (f"{k}={v!r}" for k, v in self._identity().items() if k[0] != "_")
        return f"{type(self).__name__}({', '.join(settings)})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Unit) or type(other) is not type(self):
            return False
        ours = self._identity()
        theirs = other._identity()
        return ours.keys() == theirs.keys() and all(
            np.array_equal(ours[key], theirs[key]) for key in ours
        )

    def __hash__(self) -> int:
        # Settings may be arrays, which have no hash. Equality tells such units apart.
        return hash(type(self))
