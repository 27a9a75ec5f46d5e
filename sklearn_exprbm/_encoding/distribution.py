"""A numeric column's distribution, without the values that few rows hold."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from .._utils.typing import Array

DECIMAL_STEPS = (1000, 100, 10, 1, 0.5, *(10.0**-d for d in range(1, 10)))
CLOCK_STEPS = (86400, 3600, 900, 300, 60, 1, 1e-3, 1e-6)  # These are seconds.
_MAX_VALUES, _MAX_INTERVALS = 1024, 512
_ON_GRID = 0.95  # A few odd cells do not change a column's grid.
_WILD_ROWS = 2  # So many rows at each end of a column may be typos or totals.
_ROWS_TO_JUDGE = 20  # Fewer rows cannot show that a value is wild.
_SINGLE_NOISE, _DOUBLE_NOISE = 5e-7, 1e-13  # These are shares of a value's size.


class Distribution(NamedTuple):
    """Pieces in ascending order: single values, and intervals that are uniform.

    A value that enough rows hold is a piece by itself, whose ends are equal. The other
    values are spread over intervals, whose ends lie between the real values.
    """

    lows: Array
    highs: Array
    counts: Array
    step: float  # Values in an interval lie on a grid of this step, unless it is 0.

    @classmethod
    def of(
        cls,
        values: Array,
        counts: Array,
        min_frequency: int,
        steps: tuple[float, ...] = DECIMAL_STEPS,
    ) -> Self:
        """Summarise values, of which so many rows hold each."""
        values, at = np.unique(values, return_inverse=True)
        counts = np.bincount(at, counts, len(values)).astype(float)
        if min_frequency <= _WILD_ROWS:  # Otherwise so few extremes are hidden anyway.
            is_usual = ~_is_wild(values, counts)
            values, counts = values[is_usual], counts[is_usual]
        if len(values) > 1 and not real_span(values[0], values[-1]):
            values, counts = values[[counts.argmax()]], counts.sum(keepdims=True)
        is_kept = counts >= max(min_frequency, 2)
        is_kept[np.argsort(-counts, kind="stable")[_MAX_VALUES:]] = False
        # Rare values that lie side by side form a run. A short run would show them, so
        # its rows go to the nearest value that is kept.
        runs = np.cumsum(is_kept | np.r_[True, is_kept[:-1]]) if len(values) else at
        is_hidden = ~is_kept & (np.bincount(runs, counts)[runs] < min_frequency)
        if is_hidden.all():
            mean = np.array([values @ counts / max(counts.sum(), 1)])
            return cls(mean, mean, np.array([counts.sum()]), 0.0)
        kept = np.flatnonzero(is_kept)
        if is_hidden.any():
            nearest = kept[_nearest(values[kept], values[is_hidden])]
            np.add.at(counts, nearest, counts[is_hidden])
        pieces = [(values[i], values[i], counts[i]) for i in kept]
        is_spread = ~is_kept & ~is_hidden
        rare = np.flatnonzero(is_spread)
        for run in np.split(rare, np.flatnonzero(np.diff(runs[rare])) + 1):
            ends = (run[:1] == 0).any(), (run[-1:] == len(values) - 1).any()
            most = min_frequency - 1
            trims = [most if end else min(most, 1) for end in ends]
            size = max(min_frequency, counts.sum() / _MAX_INTERVALS)
            if len(run):
                pieces += _intervals(values[run], counts[run], size, trims)
        lows, highs, shares = np.array(sorted(pieces)).T.copy()
        some = is_spread if is_spread.any() else is_kept
        return cls(lows, highs, shares, _find_step(values[some], steps))

    @property
    def middles(self) -> Array:
        return self.lows / 2 + self.highs / 2

    def quantiles(self, ranks: Array) -> Array:
        """Give the values below which these shares of the rows lie, on the grid."""
        running = self.counts.cumsum()
        at = running.searchsorted(ranks * running[-1]).clip(max=len(running) - 1)
        rest = (running[at] - ranks * running[-1]) / np.maximum(self.counts[at], 1e-300)
        return self._on_grid(self.highs[at] - rest * (self.highs - self.lows)[at], at)

    def nearest(self, x: Array) -> Array:
        """Move numbers to the nearest that the column could hold."""
        at = (self.lows[1:] / 2 + self.highs[:-1] / 2).searchsorted(x)
        return self._on_grid(x.clip(self.lows[at], self.highs[at]), at)

    def at_least(self, x: Array) -> Array:
        """Raise numbers to the next that the column could hold."""
        at = self.highs.searchsorted(x).clip(max=len(self.highs) - 1)
        next_piece = self._on_grid(self.lows[at], at)
        rounded = round_to(x, self.step)
        rounded = round_to(rounded + self.step * (rounded < x), self.step)
        return np.where(next_piece >= x, next_piece, rounded)

    def at_most(self, x: Array) -> Array:
        mirrored = self._replace(lows=-self.highs[::-1], highs=-self.lows[::-1])
        return 0.0 - mirrored.at_least(-x)

    def _on_grid(self, x: Array, at: Array) -> Array:
        is_value = self.lows[at] == self.highs[at]
        return np.where(is_value, self.lows[at], round_to(x, self.step))


def real_span(low: Array, high: Array) -> Array:
    """Give the width of a range, or zero if it could be rounding errors alone.

    Whole numbers are exact, so a width of one is real however large they are.
    """
    with np.errstate(over="ignore"):
        span = high - low
        is_single = (low.astype(np.float32) == low) & (high.astype(np.float32) == high)
    noise = abs(high) * np.where(is_single, _SINGLE_NOISE, _DOUBLE_NOISE)
    return np.where((span <= noise) & (span < 1), 0, span)


def round_to(x: Array, step: float) -> Array:
    x = x.astype(np.float64)
    if not step:
        return x
    if step >= 1:
        return np.rint(x / step) * step
    is_small = abs(x) < 2**52  # A larger float is an integer, and might overflow.
    if step == 0.5:
        return np.where(is_small, np.rint(x * is_small * 2) / 2, x)
    return np.where(is_small, np.round(x * is_small, round(-np.log10(step))), x)


def _is_wild(values: Array, counts: Array) -> Array:
    """Mark the few extremes that lie a whole range beyond all the other values."""
    running = counts.cumsum()
    if counts.sum() < _ROWS_TO_JUDGE:
        return np.zeros(len(values), bool)
    inner = running.searchsorted([_WILD_ROWS + 1, running[-1] - _WILD_ROWS])
    # Python's floats overflow without a warning, and an infinite reach is right then.
    low, high = values[inner].tolist()
    reach = high - low or np.inf
    return (values < low - reach) | (values > high + reach)


def _intervals(
    values: Array, counts: Array, size: float, trims: list[int]
) -> list[tuple[float, float, float]]:
    """Cut a run of rare values into intervals, and pull its ends in by so many rows."""
    running = counts.cumsum()
    between = np.r_[values[0], values[1:] / 2 + values[:-1] / 2, values[-1]]
    n_rows, last = running[-1], len(values)
    first = min(running.searchsorted(trims[0]) + 1, last // 2) if trims[0] else 0
    stop = last
    if trims[1]:
        stop = max((n_rows - running + counts >= trims[1]).sum() - 1, (last + 1) // 2)
    # The tails get fewer rows in an interval, as their values lie further apart.
    ranks = np.sin(np.linspace(0, np.pi / 2, int(n_rows / size) + 1)) ** 2
    inner = np.unique(running.searchsorted(ranks * n_rows, "right"))
    cuts = [first, *inner[(inner > first) & (inner < stop)], stop]
    rows = np.diff([0, *running[np.array(cuts[1:-1], int) - 1], n_rows])
    ends = between[np.array(cuts)]
    if first == stop:  # With only two values, take the middle half of their gap.
        ends = ends + np.ptp(values) * np.array([-0.25, 0.25]) * (last == 2)
    return [(low, high, n) for (low, high), n in zip(pairwise(ends), rows, strict=True)]


def _nearest(values: Array, x: Array) -> Array:
    return (values[1:] / 2 + values[:-1] / 2).searchsorted(x)


def _find_step(values: Array, steps: tuple[float, ...]) -> float:
    """Find the coarsest grid on which nearly all values lie, but for rounding."""
    with np.errstate(over="ignore"):
        is_single = (values.astype(np.float32) == values).all()
    tolerance = abs(values) * (1e-7 if is_single else 1e-14)
    for step in steps:
        errors = abs(round_to(values, step) - values)
        is_near = errors <= np.minimum(tolerance, step / 100)
        if is_near.mean() >= _ON_GRID:
            return float(step)
    return 0.0
