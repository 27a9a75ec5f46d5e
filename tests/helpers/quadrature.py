"""A dReLU unit's conditional, by numerical integration of its potential."""

import numpy as np
from scipy.integrate import simpson

# Linear, rectified, sparse, nearly binary, lopsided, and the extremes.
SHAPES = [
    (1, 1, 0, 0),
    (1, 1000, 0, -20),
    (0.5, 2, 4, -4),
    (9, 9, -9, 9),
    (0.01, 3, 1, 2),
    (0.01, 0.01, 50, -50),
]
INPUTS = [-300.0, -30.0, -5.0, -0.4, 0.0, 1.5, 7.0, 45.0, 300.0]
_NATS = 40  # below the peak of a side, where its grid ends


class DReLUIntegrals:
    def __init__(self, shape, x):
        above, below = shape[::2], shape[1::2]
        grids = [-_grid(below[1] - x, below[0])[::-1], _grid(x - above[1], above[0])]
        self._h = h = np.array(grids)
        curvature, threshold = np.array([below, above]).T[..., None]
        logs = (x - threshold) * h - curvature * h**2 / 2
        self._density = np.exp(logs - logs.max())
        mass = self._average(1)
        self._density /= mass
        self.log_mass, self.mean = logs.max() + np.log(mass), self._average(h)
        self.variance = self._average((h - self.mean) ** 2)

    def cdf(self, values):
        steps = (self._density[:, 1:] + self._density[:, :-1]) / 2 * np.diff(self._h)
        shares = np.pad(steps, ((0, 0), (1, 0))).cumsum()
        return np.interp(values, self._h.ravel(), shares)

    def _average(self, values):
        return simpson(self._density * values, x=self._h).sum()


def _grid(pull, curvature):
    """Cover the mass of ``exp(pull t - curvature t^2 / 2)`` over positive ``t``."""
    peak, reach = max(pull / curvature, 0), np.sqrt(2 * _NATS / curvature)
    if pull < 0:
        reach = min(reach, _NATS / -pull)
    return np.linspace(max(peak - reach, 0), peak + reach, 4001)
