"""A unit from nothing but its activation."""

from collections.abc import Callable
from typing import Any

from .._utils.typing import Array
from ._base import Unit
from ._curve import Curve


def from_function(f: Callable[[Array], Any], *, name: str | None = None) -> Unit:
    """Make a unit from a non-decreasing function.

    The function is tabulated once, out to inputs of 4,096 or values of 1e13, and goes
    on in straight lines. The unit keeps the table alone, so it can be pickled
    whatever the function is. It is sampled from ``Normal(f(x), f'(x))``.

    Parameters
    ----------
    f : callable
        Takes a NumPy array, and gives the activation of each element.
    name : str or None, default=None
        What to call the unit. None takes the function's name.

    Returns
    -------
    unit : Unit
        For either layer. Its antiderivative is zero at zero.

    Raises
    ------
    ValueError
        If the function decreases or is not finite somewhere. The message says where.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_exprbm import units
    >>> relu6 = units.from_function(lambda x: np.clip(x, 0, 6), name="relu6")
    >>> relu6.bounds
    (0.0, 6.0)
    >>> relu6.antiderivative(np.array([2.0, 7.0])).round(3)
    array([ 2., 24.])
    """
    if not callable(f):
        raise ValueError(f"f must be a function of a NumPy array; got {f!r}.")
    return Tabulated(Curve.of(f), name or getattr(f, "__name__", "function"))


class Tabulated(Unit):
    """The unit that :func:`from_function` makes."""

    def __init__(self, curve: Curve, name: str) -> None:
        self._curve = curve
        self.name = name

    def activation(self, x: Array) -> Array:
        """Look up ``f(x)``."""
        return self._curve.activation(x)

    def __repr__(self) -> str:
        return f"from_function({self.name})"

    def __getstate__(self) -> dict[str, Any]:
        # The table is all that is left of the function, so it must be saved.
        return {"_curve": self._curve, "name": self.name}

    def _identity(self) -> dict[str, Any]:
        return {"values": self._curve.y, "knots": self._curve.x}
