"""A numeric column's distribution, without the values that few rows hold.

Throughout, a midpoint is written ``a / 2 + b / 2``, since ``a + b`` could overflow.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from .._utils.typing import Array

# These are the grids on which a column's values may lie, from the coarsest down.
DECIMAL_STEPS = (1000, 100, 10, 1, 0.5, *(10.0**-d for d in range(1, 10)))
CLOCK_STEPS = (86400, 3600, 900, 300, 60, 1, 1e-3, 1e-6)  # These are seconds.

# These five are round numbers, and are not critical.
_MAX_VALUES = 1024
_MAX_INTERVALS = 512
_ON_GRID = 0.95  # If this share of the values lie on a grid, the column has that grid.
_WILD_ROWS = 2  # This many rows at each end of a column may be typos or totals.
_ROWS_TO_JUDGE = 20  # Fewer rows cannot show that a value is wild.

# Rounding may move a value by this share of its size. These are about 4 units in the
# last place of a float32, and 450 of a float64.
_SINGLE_NOISE = 5e-7
_DOUBLE_NOISE = 1e-13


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
        steps: Sequence[float] = DECIMAL_STEPS,
    ) -> Self:
        """Summarise values, so that none shows unless ``min_frequency`` rows hold it.

        ``counts`` has the rows of each value, and ``steps`` are the grids to try.
        """
        values, positions = np.unique(values, return_inverse=True)
        counts = np.bincount(positions, counts, len(values)).astype(float)
        if min_frequency <= _WILD_ROWS:  # Otherwise so few extremes are hidden anyway.
            is_usual = ~_is_wild(values, counts)
            values = values[is_usual]
            counts = counts[is_usual]
        if len(values) > 1 and not real_span(values[0], values[-1]):
            # The column is constant but for rounding errors.
            values = values[[counts.argmax()]]
            counts = counts.sum(keepdims=True)

        is_kept = counts >= max(min_frequency, 2)
        is_kept[np.argsort(-counts, kind="stable")[_MAX_VALUES:]] = False
        kept = np.flatnonzero(is_kept)
        # Rare values that lie side by side form a run, which is spread over intervals.
        # A short run would show them, so its rows go to the nearest value that is kept.
        runs = np.cumsum(is_kept | np.r_[True, is_kept[:-1]])
        is_hidden = ~is_kept & (np.bincount(runs, counts)[runs] < min_frequency)
        is_spread = ~is_kept & ~is_hidden
        if is_hidden.all():
            mean = np.array([values @ counts / max(counts.sum(), 1)])
            return cls(mean, mean, counts.sum(keepdims=True), 0.0)
        nearest = _midpoints(values[kept]).searchsorted(values[is_hidden])
        np.add.at(counts, kept[nearest], counts[is_hidden])

        pieces = [(values[i], values[i], counts[i]) for i in kept]
        size = max(min_frequency, counts.sum() / _MAX_INTERVALS)
        # The ends of a run must not show its outermost values. An end of the whole
        # column is pulled in furthest, so that fewer than `min_frequency` rows cannot
        # set the range.
        outer_trim = min_frequency - 1
        inner_trim = min(outer_trim, 1)
        for run in np.unique(runs[is_spread]):
            start, stop = runs.searchsorted([run, run + 1])
            pieces += _intervals(
                values[start:stop],
                counts[start:stop],
                size,
                outer_trim if start == 0 else inner_trim,
                outer_trim if stop == len(values) else inner_trim,
            )
        lows, highs, counts = np.array(sorted(pieces)).T.copy()
        step = _find_step(values[is_spread if is_spread.any() else is_kept], steps)
        return cls(lows, highs, counts, step)

    @property
    def is_value(self) -> Array:
        """Mark the pieces that are single values."""
        return self.lows == self.highs

    def quantiles(self, ranks: Array) -> Array:
        """Return the values below which these shares of the rows lie, on the grid."""
        running = self.counts.cumsum()
        n_below = ranks * running[-1]
        pieces = running.searchsorted(n_below).clip(max=len(running) - 1)
        # An empty column has one piece, with a count of 0.
        counts = np.maximum(self.counts[pieces], 1e-300)
        share_above = (running[pieces] - n_below) / counts
        widths = self.highs[pieces] - self.lows[pieces]
        return self._on_grid(self.highs[pieces] - share_above * widths, pieces)

    def nearest(self, x: Array) -> Array:
        """Move numbers to the nearest that the column could hold."""
        pieces = (self.lows[1:] / 2 + self.highs[:-1] / 2).searchsorted(x)
        return self._on_grid(x.clip(self.lows[pieces], self.highs[pieces]), pieces)

    def at_least(self, x: Array) -> Array:
        """Raise numbers to the start of the next piece, or else up to the grid."""
        pieces = self.highs.searchsorted(x).clip(max=len(self.highs) - 1)
        start = self._on_grid(self.lows[pieces], pieces)
        rounded = round_to(x, self.step)
        rounded = round_to(rounded + self.step * (rounded < x), self.step)
        return np.where(start >= x, start, rounded)

    def at_most(self, x: Array) -> Array:
        """Lower numbers as `at_least` raises them."""
        mirrored = self._replace(lows=-self.highs[::-1], highs=-self.lows[::-1])
        return 0.0 - mirrored.at_least(-x)  # A plain minus could give -0.0.

    def _on_grid(self, x: Array, pieces: Array) -> Array:
        """Round numbers in some pieces. A single value need not lie on the grid."""
        lows = self.lows[pieces]
        return np.where(self.is_value[pieces], lows, round_to(x, self.step))


@np.errstate(over="ignore")
def real_span(low: Array, high: Array) -> Array:
    """Return the width of a range, or zero if it could be rounding errors alone.

    Whole numbers are exact, so a width of one is real however large they are.
    """
    span = high - low
    is_single = _is_single(low) & _is_single(high)
    noise = abs(high) * np.where(is_single, _SINGLE_NOISE, _DOUBLE_NOISE)
    return np.where((span <= noise) & (span < 1), 0, span)


def round_to(x: Array, step: float) -> Array:
    """Round to a multiple of ``step``, or not at all if that is 0."""
    x = x.astype(np.float64)
    if not step:
        return x
    if step >= 1:
        return np.rint(x / step) * step
    is_small = abs(x) < 2**52  # A larger float is an integer, and might overflow.
    small = x * is_small
    if step == 0.5:
        return np.where(is_small, np.rint(small * 2) / 2, x)
    # Rounding to decimals gives 0.3, where three steps of 0.1 would not.
    return np.where(is_small, np.round(small, round(-np.log10(step))), x)


@np.errstate(over="ignore")
def _is_single(x: Array) -> Array:
    """Mark the numbers that may have come from ``float32``."""
    return x.astype(np.float32) == x


def _midpoints(values: Array) -> Array:
    return values[1:] / 2 + values[:-1] / 2


def _is_wild(values: Array, counts: Array) -> Array:
    """Mark the few extremes that lie a whole range beyond all the other values."""
    if counts.sum() < _ROWS_TO_JUDGE:
        return np.zeros(len(values), bool)
    running = counts.cumsum()
    inner = running.searchsorted([_WILD_ROWS + 1, running[-1] - _WILD_ROWS])
    # Python's floats overflow without a warning, and an infinite reach is right then.
    low, high = values[inner].tolist()
    reach = high - low or np.inf
    return (values < low - reach) | (values > high + reach)


def _intervals(
    values: Array, counts: Array, size: float, low_trim: int, high_trim: int
) -> Iterable[tuple[float, float, float]]:
    """Cut a run of rare values into intervals that average ``size`` rows.

    Return the two ends and the count of each. The run's own ends are pulled in past
    ``low_trim`` and ``high_trim`` rows, but no further than its middle.
    """
    running = counts.cumsum()
    n_rows = running[-1]
    n_values = len(values)
    # A cut is the number of values below it, and lies halfway between two of them.
    first = 0
    if low_trim:
        first = min(int(running.searchsorted(low_trim)) + 1, n_values // 2)
    last = n_values
    if high_trim:
        last = max(int((running <= n_rows - high_trim).sum()), (n_values + 1) // 2)
    # The tails get fewer rows in an interval, as their values lie further apart.
    ranks = np.sin(np.linspace(0, np.pi / 2, int(n_rows / size) + 1)) ** 2
    inner = np.unique(running.searchsorted(ranks * n_rows, "right"))
    inner = inner[(inner > first) & (inner < last)]

    places = np.r_[values[0], _midpoints(values), values[-1]]
    ends = places[[first, *inner, last]]
    if first == last and n_values == 2:  # Take the middle half of their gap.
        ends += np.ptp(values) * np.array([-0.25, 0.25])
    sizes = np.diff([0, *running[inner - 1], n_rows])
    return zip(ends[:-1], ends[1:], sizes, strict=True)


def _find_step(values: Array, steps: Sequence[float]) -> float:
    """Find the coarsest grid on which nearly all values lie, but for rounding."""
    # This is about 1 unit in the last place of a float32, or 45 of a float64.
    tolerance = abs(values) * (1e-7 if _is_single(values).all() else 1e-14)
    for step in steps:
        errors = abs(round_to(values, step) - values)
        # Without the second limit, large numbers would lie on every fine grid.
        is_near = errors <= np.minimum(tolerance, step / 100)
        if is_near.mean() >= _ON_GRID:
            return float(step)
    return 0.0
