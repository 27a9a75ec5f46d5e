"""The hidden unit for the features of a table."""

import numpy as np

from .._utils.typing import Array
from ._builtin import Builtin, Softplus

SHARPNESS = 3  # The kernels have the same number, in units/activations.pxd.


class SharpSoftplus(Builtin):
    """A smooth rectifier with a tighter bend, ``log(1 + exp(3 x)) / 3``.

    It gives the features of :class:`Softplus` from weights a third as large. Large
    random weights would tie the columns together in ways that the data does not.

    Examples
    --------
    >>> SharpSoftplus().activation(np.array([0.0, 5.0])).round(2)
    array([0.23, 5.  ])
    """

    name = "sharp_softplus"
    bounds = (0.0, np.inf)

    def activation(self, x: Array) -> Array:
        return Softplus().activation(SHARPNESS * x) / SHARPNESS

    def derivative(self, x: Array) -> Array:
        return Softplus().derivative(SHARPNESS * x)

    def antiderivative(self, x: Array) -> Array:
        return Softplus().antiderivative(SHARPNESS * x) / SHARPNESS**2

    def inverse(self, h: Array) -> Array:
        return Softplus().inverse(SHARPNESS * h) / SHARPNESS
