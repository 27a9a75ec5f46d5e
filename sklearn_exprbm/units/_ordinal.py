"""Ordered values in bins, whose base measure is the column's own histogram."""

from numbers import Integral

import numpy as np
from scipy.special import softmax

from .._utils.typing import Array
from ._groups import Group

MAX_BINS = 256  # The kernels have room for this many, in units/ordinal.pxd.
# `Ordinal.inverse` stops when the means are this close, or after this many steps. The
# ridge keeps a covariance invertible where a ramp hardly varies. None is critical.
_TOLERANCE = 1e-7
_NEWTON_STEPS = 40
_RIDGE = 1e-9


def ramps_at(positions: Array, n_ramps: int) -> Array:
    """Return a row of ramps for each position, such as ``[1, 1, 0.5, 0]`` for 2.5."""
    return np.clip(positions[:, None] - np.arange(n_ramps), 0, 1)


def nearest(positions: Array, values: Array) -> Array:
    """Return the index of the nearest of the sorted positions, for each value."""
    midpoints = (positions[1:] + positions[:-1]) / 2
    return midpoints.searchsorted(values)


class Ordinal(Group):
    """A number or a date, as one of several ordered bins. Visible only.

    ``fit`` cuts each column at its quantiles, and a common value gets a bin to itself.
    The unit is a softmax over the bins, whose odds at zero input are the column's
    histogram. So skew, spikes, caps and outliers need no scaler.

    The hidden layer sees a few ramps, which rise from 0 to 1 one after another along
    the bins, so that neighbouring bins share their weights. The methods take a column
    for each ramp, along the last axis; outside a model the bins are equally likely.

    Parameters
    ----------
    n_bins : int, default=64
        The most bins of a column, up to 256.
    n_ramps : int, default=8
        The most ramps of a column, and so of its columns in ``components_``.

    Examples
    --------
    >>> Ordinal(n_bins=5, n_ramps=2).activation(np.zeros(2))
    array([0.7, 0.3])
    """

    name = "ordinal"
    bounds = (0.0, 1.0)

    def __init__(self, n_bins: int = 64, n_ramps: int = 8) -> None:
        for name, value, least in (("n_bins", n_bins, 2), ("n_ramps", n_ramps, 1)):
            if not (isinstance(value, Integral) and least <= value <= MAX_BINS):
                raise ValueError(
                    f"{name} must be an integer from {least} to {MAX_BINS}; "
                    f"got {value!r}."
                )
        self.n_bins = n_bins
        self.n_ramps = n_ramps

    def _bins(self) -> tuple[Array, Array]:
        """Return each bin's position, which is its ramps' sum, and its log share."""
        positions = np.linspace(0, self.n_ramps, self.n_bins)
        return positions, np.full(self.n_bins, -np.log(self.n_bins))

    def _bin_of(self, h: Array) -> Array:
        """Return the bin that each row of ramps is nearest to."""
        positions, _ = self._bins()
        return nearest(positions, h.sum(axis=-1, dtype=np.float64))

    def _logits(self, x: Array) -> tuple[Array, Array]:
        """Return the bins' log odds and their ramps, in the precision of ``x``."""
        positions, log_shares = self._bins()
        ramps = ramps_at(positions, x.shape[-1]).astype(x.dtype)
        # einsum, unlike @, gives the same bits on any number of threads.
        logits = np.einsum("...m,mk->...k", x, ramps.T.copy())
        return logits + log_shares.astype(x.dtype), ramps

    def activation(self, x: Array) -> Array:
        logits, ramps = self._logits(x)
        return np.einsum("...k,mk->...m", softmax(logits, axis=-1), ramps.T.copy())

    def derivative(self, x: Array) -> Array:
        logits, ramps = self._logits(x)
        chances = softmax(logits, axis=-1)
        return np.maximum(chances @ ramps**2 - (chances @ ramps) ** 2, 0)

    def antiderivative(self, x: Array) -> Array:
        """Share ``F`` equally among the columns, so that they add up to it."""
        logits = self._logits(x)[0]
        highest = logits.max(axis=-1, keepdims=True)
        total = highest + np.log(np.exp(logits - highest).sum(axis=-1, keepdims=True))
        return total / x.shape[-1] + np.zeros_like(x)

    def inverse(self, h: Array) -> Array:
        """Solve for the input by Newton's method. A ramp at 0 or 1 needs infinity."""
        rows = h.reshape(-1, h.shape[-1])
        inputs = np.zeros(rows.shape)
        ridge = _RIDGE * np.eye(h.shape[-1])
        is_open = ((rows > 0) & (rows < 1)).all(axis=1) & (self.n_bins > 1)
        for _ in range(_NEWTON_STEPS):
            logits, ramps = self._logits(inputs[is_open])
            chances = softmax(logits, axis=1)
            means = chances @ ramps
            gradient = rows[is_open] - means
            if not (abs(gradient) > _TOLERANCE).any():
                break
            covariance = (ramps.T * chances[:, None]) @ ramps
            covariance -= means[:, :, None] * means[:, None]
            step = np.linalg.solve(covariance + ridge, gradient[..., None])[..., 0]
            # A step that moves the log odds far may overshoot.
            reach = np.ptp(step @ ramps.T, axis=1, keepdims=True)
            inputs[is_open] += step / np.maximum(reach / 2, 1)
        return np.where(
            h <= 0, -np.inf, np.where(h >= 1, np.inf, inputs.reshape(h.shape))
        )

    def conjugate(self, h: Array) -> Array:
        """Compute ``F*`` of a value whose bin is certain, which is its base energy."""
        return self.base_energy(h)

    def base_energy(self, h: Array) -> Array:
        surprise = -self._bins()[1][self._bin_of(h), None]
        return surprise / h.shape[-1] + np.zeros_like(h)

    def divergence(self, x: Array, h: Array) -> Array:
        """Compute minus the log-probability of the bin, shared among its ramps."""
        return np.maximum(self._input_terms(x, h) + self.conjugate(h), 0)

    def _input_terms(self, x: Array, h: Array) -> Array:
        return self.antiderivative(x) - (x * h).mean(axis=-1, keepdims=True)

    def _draw(self, x: Array, rng: np.random.Generator) -> Array:
        logits, ramps = self._logits(x.astype(np.float64))
        # The greatest logit after Gumbel noise is a draw from the softmax.
        return ramps[(logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)]


class FittedOrdinal(Ordinal):
    """The unit of one column, with the bins that ``fit`` found in it."""

    _curve_of_bins: Array | float = 0.0

    def __init__(self, positions: Array, shares: Array) -> None:
        self.n_bins = len(positions)
        self.n_ramps = max(round(positions[-1]), 1)
        self._positions = positions
        self._shares = shares

    def _bins(self) -> tuple[Array, Array]:
        return self._positions, np.log(self._shares) + self._curve_of_bins

    def with_curve(self, curve: Array) -> "FittedOrdinal":
        """Return a copy that adds a value to each bin's log base measure."""
        unit = FittedOrdinal(self._positions, self._shares)
        unit._curve_of_bins = curve
        return unit

    def __hash__(self) -> int:
        # A layer keeps its units in a dict, and may have thousands of this class.
        return hash((self._positions.tobytes(), self._shares.tobytes()))
