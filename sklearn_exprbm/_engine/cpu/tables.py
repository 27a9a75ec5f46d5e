"""The tables of ``units/tables.pxd``, from which the engine runs any unit."""

import numpy as np

from ..._utils.typing import Array
from ...units import Unit

# `find_pieces` numbers the pieces by the leading bits of the float |x| + 1/16. So there
# are 64 for each power of two, and the edges must be just these.
_EDGES = np.outer(2.0 ** np.arange(-4, 14), np.arange(64, 128) / 64).ravel() - 1 / 16
_N_PIECES = 17 * 64 + 1  # Each side of zero has this many, up to `LAST_PIECE`.
_LARGEST = 1e30  # It is a round number that float32 can hold.


def tabulate(unit: Unit) -> Array:
    """Return a ``Piece`` for each range of inputs, positive and negative in turn.

    On a piece, the mean is the parabola through its two ends and its middle, and the
    variance is a straight line.
    """
    start = np.outer(_EDGES[:_N_PIECES], [1, -1]).ravel()
    width = np.outer(np.diff(_EDGES[: _N_PIECES + 1]), [1, -1]).ravel()

    def at(share: float) -> Array:
        return np.clip(start + share * width, -unit.input_limit, unit.input_limit)

    with np.errstate(over="ignore"):
        near, middle, far = (unit.activation(at(share)) for share in (0, 0.5, 1))
        # The variance may jump at the ends, where an activation has its kinks.
        early = unit.variance(at(0.25))
        late = unit.variance(at(0.75))
        area = unit.antiderivative(start)
    bend = 2 * (near - 2 * middle + far) / width**2
    variance_slope = 2 * (late - early) / width
    bend[-2:] = variance_slope[-2:] = 0  # The last pieces go on for ever.
    slope = (far - near) / width - bend * width
    variance = early - variance_slope * width / 4
    columns = [start, near, slope, bend, variance, variance_slope, area, 0 * start]
    return np.clip(np.column_stack(columns), -_LARGEST, _LARGEST).astype(np.float32)
