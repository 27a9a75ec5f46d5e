"""A column's histogram: cutting it into bins, and drawing values within them."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add
from typing import NamedTuple, Self

import numpy as np

from .._utils.typing import Array
from ..units import Ordinal
from ..units._ordinal import FittedOrdinal
from .table import block_slices

_MAX_VALUES = 1024  # beyond so many, a histogram keeps quantiles
_DECIMAL_STEPS = (1000, 100, 10, 1, 0.5, *(10.0**-d for d in range(1, 10)))
CLOCK_STEPS = (86400, 3600, 900, 300, 60, 1, 1e-3, 1e-6)  # in seconds
_FEW_SINGLES = 0.1  # the share of rows whose value is their own, in a column of codes
_FEW_CELLS = 10  # which can lie beyond a range by chance
_LARGE_SPIKE = 0.15  # a value with this share of the rows gets ramps of its own
_OUTLIER = 2  # times the range of the middle 98% of the rows
_RESOLUTION = 2.0**-14  # of positions, which float32 then holds exactly


@dataclass(frozen=True)
class Histogram:
    """Sorted values and their counts. Those of blocks or shards add up."""

    values: Array
    counts: Array
    steps: frozenset[float]  # of the grids on which every value lies
    grain: float = 0  # the rows that one quantile stands for, or 0 if all are kept

    @classmethod
    def of(cls, x: Array, steps: tuple[float, ...] = _DECIMAL_STEPS) -> "Histogram":
        blocks = (x[rows] for rows in block_slices(max(len(x), 1), 1))
        return reduce(add, (cls._of_block(b[~np.isnan(b)], steps) for b in blocks))

    @classmethod
    def _of_block(cls, x: Array, steps: tuple[float, ...]) -> "Histogram":
        values, counts = np.unique(x, return_counts=True)
        fits = (s for s in steps if (_round(values, s).astype(x.dtype) == values).all())
        return cls(values.astype(float), counts * 1.0, frozenset(fits)).thinned()

    def __add__(self, other: Self) -> "Histogram":
        values, at = np.unique(np.r_[self.values, other.values], return_inverse=True)
        counts = np.bincount(at, np.r_[self.counts, other.counts], len(values))
        grain = max(self.grain, other.grain)
        return Histogram(values, counts, self.steps & other.steps, grain).thinned()

    def thinned(self) -> "Histogram":
        if len(self.values) <= _MAX_VALUES:
            return self
        running = self.counts.cumsum()
        ranks = np.linspace(0, running[-1], _MAX_VALUES)
        kept, times = np.unique(running.searchsorted(ranks), return_counts=True)
        grain = running[-1] / _MAX_VALUES
        return Histogram(self.values[kept], grain * times, self.steps, grain)


class Bins(NamedTuple):
    """The bins of an ordinal unit, and the values in each."""

    values: Array
    shares: Array  # of the rows, for each value
    spreads: Array  # whether a value stands for those up to its neighbours too
    step: float  # of the column's grid, or 0
    firsts: Array  # each bin's first value
    centres: Array  # what each bin counts as in a mean
    positions: Array  # each bin's sum of ramps

    @classmethod
    def learn(cls, histogram: Histogram, unit: Ordinal) -> Self:
        values, counts = histogram.values, histogram.counts
        if not len(values):
            values, counts = np.zeros(1), np.ones(1)
        shares, is_single = counts / counts.sum(), counts <= max(histogram.grain, 1)
        spreads = is_single & (
            bool(histogram.grain) or is_single @ shares > _FEW_SINGLES
        )
        firsts = _cut(shares, int(unit.n_bins))
        masses, running = np.add.reduceat(shares, firsts), shares.cumsum()
        medians = values[running.searchsorted(masses.cumsum() - masses / 2)]
        low, high = values[running.searchsorted([0.01, 0.99])]
        reach = _OUTLIER * (high - low) or np.inf
        centres = medians.clip(low - reach, high + reach)
        positions = _place(centres, _choose_knots(masses, int(unit.n_ramps)))
        step = max(histogram.steps, default=0) if len(histogram.values) else 0
        return cls(values, shares, spreads, float(step), firsts, centres, positions)

    @property
    def unit(self) -> FittedOrdinal:
        return FittedOrdinal(self.positions, np.add.reduceat(self.shares, self.firsts))

    @property
    def width(self) -> int:
        return max(round(self.positions[-1]), 1)

    def ramps(self, x: Array) -> Array:
        """Give the ramps of each value's bin. One between two bins takes the nearer."""
        below, above = self.firsts[1:] - 1, self.firsts[1:]
        # Beside values that spread, the bin of a spike takes little but the spike.
        share = 0.5 + 0.499 * (1.0 * self.spreads[below] - self.spreads[above])
        edges = (1 - share) * self.values[below] + share * self.values[above]
        positions = np.where(np.isnan(x), np.nan, self.positions[edges.searchsorted(x)])
        return np.clip(positions[:, None] - np.arange(self.width), 0, 1)

    def is_outgrown(self, x: Array) -> bool:
        known = x[~np.isnan(x)]
        is_beyond = (known < self.values[0]) | (known > self.values[-1])
        return len(known) >= _FEW_CELLS and bool(is_beyond.mean() > 0.5)

    def means(self, ramps: Array) -> Array:
        """Give the mean of the column, which is linear in the means of its ramps."""
        knots = np.interp(np.arange(self.width + 1), self.positions, self.centres)
        means = knots[0] + np.einsum("im,m->i", ramps, np.diff(knots))
        return means.clip(self.values[0], self.values[-1])

    def nearest(self, x: Array) -> Array:
        """Move numbers to the nearest that the column could hold."""
        if self.spreads.any():
            return _round(x, self.step)
        edges = self.values[1:] / 2 + self.values[:-1] / 2
        return self.values[edges.searchsorted(x)]

    def draw(self, ramps: Array, rng: np.random.Generator) -> Array:
        """Draw a value within each row's bin, as often as the training rows had it."""
        bins = self.unit._bin_of(ramps)
        running = np.r_[0, self.shares.cumsum()]
        firsts, stops = (
            self.firsts[bins],
            np.r_[self.firsts[1:], len(self.values)][bins],
        )
        ranks = rng.uniform(running[firsts], running[stops])
        at = (running.searchsorted(ranks, "right") - 1).clip(firsts, stops - 1)
        places = at + self.spreads[at] * rng.uniform(-0.5, 0.5, len(at))
        # A gap beside a spike, as between zero and the least amount, stays empty.
        is_open = self.spreads[
            np.where(places < at, at - 1, at + 1).clip(0, len(self.values) - 1)
        ]
        x = np.interp(
            np.where(is_open, places, at), np.arange(len(self.values)), self.values
        )
        return np.where(self.spreads[at], _round(x, self.step), x)


def _round(x: Array, step: float) -> Array:
    x = x.astype(np.float64)
    if not step:
        return x
    if step >= 0.5:
        return np.rint(x / step) * step
    is_small = abs(x) < 2**52  # a larger float is whole, and might overflow
    return np.where(is_small, np.round(x * is_small, round(-np.log10(step))), x)


def _cut(shares: Array, n_bins: int) -> Array:
    """Give each bin's first value. A value with over a bin's share is alone in one."""
    if len(shares) <= n_bins:
        return np.arange(len(shares))
    commonest = np.argsort(-shares, kind="stable")[: (n_bins - 1) // 2]
    is_spike = np.isin(np.arange(len(shares)), commonest) & (shares > 1 / n_bins)
    rest = shares * ~is_spike
    ranks = ((rest.cumsum() - rest / 2) / rest.sum()).clip(0, 1 - 1e-12)
    # The tails get narrower shares, as their values lie further apart.
    ranks = ranks / 2 + np.arcsin(np.sqrt(ranks)) / np.pi
    numbers = np.floor(ranks * (n_bins - 2 * is_spike.sum()))
    return np.flatnonzero(
        np.r_[True, (np.diff(numbers) > 0) | is_spike[1:] | is_spike[:-1]]
    )


def _choose_knots(masses: Array, n_ramps: int) -> Array:
    """Give the bins at which one ramp ends and the next begins."""
    last = len(masses) - 1
    if last <= n_ramps:
        return np.arange(last + 1)
    knots = {0, last}
    for spike in np.argsort(-masses, kind="stable")[: (masses > _LARGE_SPIKE).sum()]:
        more = knots | set(np.clip([spike - 1, spike, spike + 1], 0, last).tolist())
        if len(more) - 1 <= (n_ramps + 1) // 2 + 1 and len(more) - 1 <= n_ramps:
            knots = more
    # The other ramps go, one by one, where the bins of each would be most.
    starts = np.array(sorted(knots))
    widths, counts = np.diff(starts), np.ones(len(knots) - 1, int)
    for _ in range(n_ramps - len(counts)):
        counts[np.argmax(widths / counts)] += 1
    inner = map(np.linspace, starts, starts[1:], counts + 1)
    return np.unique(np.rint(np.concatenate(list(inner))).astype(int))


def _place(centres: Array, knots: Array) -> Array:
    """Let each ramp rise in step with the values, but keep all its bins apart."""
    positions = np.zeros(len(centres))
    for ramp, (first, last) in enumerate(pairwise(knots)):
        rises = centres[first : last + 1] / 2 - centres[first] / 2
        n_bins, is_flat = last - first, not rises[-1]
        shares = np.linspace(0, 1, n_bins + 1) if is_flat else rises / rises[-1]
        ticks = np.rint(shares * (1 / _RESOLUTION - n_bins)) + np.arange(n_bins + 1)
        positions[first : last + 1] = ramp + ticks * _RESOLUTION
    return positions
