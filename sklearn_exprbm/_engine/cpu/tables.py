"""The tables of ``units/tables.pxd``, from which the engine runs any unit."""

import numpy as np

from ..._utils.typing import Array
from ...units import Unit

_EDGES = np.outer(2.0 ** np.arange(-4, 14), np.arange(64, 128) / 64).ravel() - 1 / 16
_N_PIECES = 17 * 64 + 1  # on each side of zero
_LARGEST = 1e30


def tabulate(unit: Unit) -> Array:
    """Give a ``Piece`` for each range of inputs, positive and negative in turn."""
    start = np.outer(_EDGES[:_N_PIECES], [1, -1]).ravel()
    width = np.outer(np.diff(_EDGES[: _N_PIECES + 1]), [1, -1]).ravel()

    def at(share: float) -> Array:
        return np.clip(start + share * width, -unit.input_limit, unit.input_limit)

    with np.errstate(over="ignore"):
        near, middle, far = (unit.activation(at(share)) for share in (0, 0.5, 1))
        # The variance may jump at the ends, where an activation has its kinks.
        early, late = unit.variance(at(0.25)), unit.variance(at(0.75))
        area = unit.antiderivative(start)
    bend = 2 * (near - 2 * middle + far) / width**2
    variance_slope = 2 * (late - early) / width
    bend[-2:] = variance_slope[-2:] = 0  # the last pieces go on for ever
    slope = (far - near) / width - bend * width
    variance = early - variance_slope * width / 4
    columns = [start, near, slope, bend, variance, variance_slope, area, 0 * start]
    return np.clip(np.column_stack(columns), -_LARGEST, _LARGEST).astype(np.float32)
