"""What every unit has in common."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from .._randomness import to_seed
from .._typing import Array, RandomState


class Unit(ABC):
    """A stochastic neuron, defined by a non-decreasing activation ``f``.

    The same object serves the visible or the hidden layer. Its methods work
    elementwise on arrays: ``x`` is the unit's input and ``h`` its value.

    Attributes
    ----------
    name : str
        What the unit is called in an estimator's parameters.
    bounds : tuple of float
        The closed range of ``f``.
    input_limit : float
        Training and ``transform`` clip inputs to this size, so that they stay finite.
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

    name: ClassVar[str]
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    input_limit: ClassVar[float] = np.inf
    is_discrete: ClassVar[bool] = False

    @abstractmethod
    def activation(self, x: Array) -> Array:
        """Compute ``f(x)``, the unit's mean."""

    @abstractmethod
    def derivative(self, x: Array) -> Array:
        """Compute ``f'(x)``."""

    @abstractmethod
    def antiderivative(self, x: Array) -> Array:
        """Compute ``F(x)``, the function whose derivative is ``f``."""

    @abstractmethod
    def inverse(self, h: Array) -> Array:
        """Find an input whose activation is ``h``."""

    @abstractmethod
    def conjugate(self, h: Array) -> Array:
        """Compute ``F*(h)``, the convex conjugate of ``F``, within ``bounds``."""

    def variance(self, x: Array) -> Array:
        """Compute the variance of a sample, which is ``f'(x)`` unless stated."""
        return self.derivative(x)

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
        return np.maximum(self.antiderivative(x) + self.conjugate(h) - x * h, 0)

    def clip(self, h: Array) -> Array:
        """Move values into ``bounds``, which an approximate sample can leave."""
        return np.clip(h, *self.bounds)

    def sample(self, x: Array, random_state: RandomState = None) -> Array:
        """Draw a value for each input.

        Unless stated, it comes from Laplace's approximation, ``Normal(f(x), f'(x))``.
        """
        return self._draw(x, np.random.default_rng(to_seed(random_state)))

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        return rng.normal(self.activation(x), np.sqrt(self.variance(x)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))
