"""The bins of an ordinal unit: from values to its ramps, and back.

A column is cut into bins at its quantiles, and each bin has a *position* from 0 to the
number of ramps. Ramp ``m`` of a value is ``clip(position - m, 0, 1)``, so the ramps
rise one after another, and add up to the position. A *knot* is a whole position, where
one ramp ends and the next begins.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from .._utils.typing import Array, Uniform
from ..units import Ordinal
from ..units._ordinal import FittedOrdinal, ramps_at
from .distribution import Distribution, real_span, round_to
from .text import FEW_LEVELS

# These five are round numbers, and are not critical.
_CLIPPING_STEPS = 5
_FEW_CELLS = 10  # So few cells can all lie beyond a range by chance.
_LARGE_SPIKE = 0.15  # A value with this share of the rows gets ramps of its own.
_OUTLIER = 2  # An outlier lies this many ranges beyond the middle 98% of the rows.
_RARE_CODE = 0.2  # A rare code has less than this share of the likeliest one's chance.
# Positions are multiples of one over this, so that they are exact in float32.
_TICKS_PER_RAMP = 2**14


class Bins(NamedTuple):
    """A column's distribution, cut into bins.

    A value ``x`` is in bin ``i`` if ``edges[i - 1] < x <= edges[i]``.
    """

    distribution: Distribution
    edges: Array
    shares: Array  # Each bin has this share of the training rows.
    centres: Array  # A bin counts as this value in a mean.
    positions: Array

    @classmethod
    def learn(cls, distribution: Distribution, unit: Ordinal) -> Self:
        # An empty column has one piece, which holds no rows.
        counts = distribution.counts if distribution.counts.any() else np.ones(1)
        shares = counts / counts.sum()
        firsts = _cut(shares, distribution.is_value, int(unit.n_bins))
        shares = np.add.reduceat(shares, firsts)
        edges = find_edges(
            distribution.lows, distribution.highs, ~distribution.is_value, firsts
        )
        centres = find_centres(distribution, shares)
        positions = _find_positions(centres, _choose_knots(shares, int(unit.n_ramps)))
        return cls(distribution, edges, shares, centres, positions)

    @property
    def unit(self) -> FittedOrdinal:
        return FittedOrdinal(self.positions, self.shares)

    @property
    def width(self) -> int:
        """The number of ramps. A constant column has one, which stays at 0."""
        return max(round(self.positions[-1]), 1)

    @property
    def states(self) -> Array:
        """The ramps, with a row for each bin."""
        return ramps_at(self.positions, self.width)

    @property
    def median(self) -> float:
        return self.centres[self.shares.cumsum().searchsorted(0.5)]

    @property
    def spread(self) -> float:
        """The mean distance of the values from their median."""
        return float(self.shares @ abs(self.centres - self.median))

    def ramps(self, x: Array) -> Array:
        """Return the ramps of each value's bin, or NaN if the column was empty."""
        is_missing = np.isnan(x) | ~self.distribution.counts.any()
        positions = self.positions[self.edges.searchsorted(x)]
        return ramps_at(np.where(is_missing, np.nan, positions), self.width)

    def at_knots(self, scores: Array) -> Array:
        """Interpolate a score for each bin at the knots."""
        return np.interp(np.arange(self.width + 1), self.positions, scores)

    def slopes(self, scores: Array) -> Array:
        """Return the weights under which the ramps follow a score for each bin."""
        return np.diff(self.at_knots(scores))

    def standardized(self, scores: Array) -> Array:
        """Scale the bins' scores to a mean of 0 and a variance of 1 over the rows."""
        scores = scores / max(abs(scores).max(), 1e-300)  # Its square could overflow.
        scores = scores - self.shares @ scores
        return scores / max(np.sqrt(self.shares @ scores**2), 1e-300)

    def standardizing_slopes(self) -> Array:
        """Return the ramps' weights in a z-score with no heavier tails than a normal's.

        A linear model multiplies z-scores, so it would vastly overrate how often the
        far values of two columns meet. Beyond ``z``, a normal tail holds at most a
        share of ``exp(-z**2 / 2)``. Each bin is pulled in until its own tail does too.
        """
        tails = np.array([self.shares.cumsum(), self.shares[::-1].cumsum()[::-1]])
        below, above = np.sqrt(-2 * np.log(tails.clip(max=0.5)))
        scores = self.centres
        # Clipping lowers the variance, which pushes the z-scores out again.
        for _ in range(_CLIPPING_STEPS):
            slopes = self.slopes(self.standardized(scores).clip(-below, above))
            scores = self.states @ slopes
        return slopes

    def is_outgrown(self, x: Array) -> bool:
        """Tell whether values mostly lie beyond the range of the bins."""
        known = x[~np.isnan(x)]
        below = real_span(known, self.distribution.lows[0])
        above = real_span(self.distribution.highs[-1], known)
        return len(known) >= _FEW_CELLS and bool(np.mean(below + above > 0) > 0.5)

    def means(self, ramps: Array) -> Array:
        """Return the mean of the column, which is linear in the means of its ramps."""
        rises = np.einsum("im,m->i", ramps, self.slopes(self.centres))
        means = self.centres[0] + rises
        return means.clip(self.distribution.lows[0], self.distribution.highs[-1])

    def estimate(self, ramps: Array) -> Array:
        """Return the value nearest to the mean, unless that would mislead."""
        pieces = self.distribution
        lows = pieces.lows
        highs = pieces.highs
        means = self.means(ramps)

        # A mean may fall between the ordinary values and a mark such as 9999. If that
        # gap is over half of the range, the median is used. The ends are halved first,
        # so that their differences cannot overflow.
        above = lows.searchsorted(means).clip(max=len(lows) - 1)
        is_wide = lows[above] / 2 - highs[above - 1] / 2 > highs[-1] / 4 - lows[0] / 4
        is_misleading = is_wide & (means > highs[above - 1])
        # The mean of a ramp is about the chance that the value lies beyond it.
        medians = self.at_knots(self.centres)[(ramps > 0.5).sum(axis=1)]
        values = pieces.nearest(np.where(is_misleading, medians, means))

        if lows[0] == highs[0] == 0 and len(lows) > FEW_LEVELS:
            # An amount is often zero or else large, and its mean belongs in between.
            is_small = means < lows[1]
            values[is_small] = round_to(means[is_small], pieces.step)

        if pieces.is_value.all() and len(lows) == self.width + 1:
            # These are codes, with a knot for each. A rare one can be both the mean
            # and the median, and gives way to the likeliest.
            chances = -np.diff(ramps, axis=1, prepend=1, append=0)
            own = chances[np.arange(len(values)), self.edges.searchsorted(values)]
            is_rare = own < _RARE_CODE * chances.max(axis=1)
            values = np.where(is_rare, lows[chances.argmax(axis=1)], values)
        return values

    def draw(self, ramps: Array, uniform: Uniform) -> Array:
        """Draw a value within each row's bin, as often as the training rows had it."""
        bins = self.unit._bin_of(ramps)
        # At the very end of a bin, rounding could give a value of the next one.
        within = np.clip(uniform(), 1e-6, 1 - 1e-6)
        ranks = self.shares.cumsum()[bins] - within * self.shares[bins]
        return self.distribution.quantiles(ranks)


def find_edges(lows: Array, highs: Array, is_interval: Array, firsts: Array) -> Array:
    """Return the edges between bins that begin with the pieces ``firsts``.

    An edge lies halfway between two pieces of one kind. Between an interval and a
    single value, it lies a thousandth of the way from that value. So the value's bin
    takes little but that value, and yet tolerates its rounding errors.
    """
    above = firsts[1:]
    below = above - 1
    way_up = 0.5 + 0.499 * (1.0 * is_interval[below] - is_interval[above])
    return (1 - way_up) * highs[below] + way_up * lows[above]


def find_centres(distribution: Distribution, shares: Array) -> Array:
    """Return each bin's median, with outliers pulled in."""
    off_grid = distribution._replace(step=0.0)
    medians = off_grid.quantiles(shares.cumsum() - shares / 2)
    # Python's floats overflow without a warning, and an infinite reach is right then.
    low, high = off_grid.quantiles(np.array([0.01, 0.99])).tolist()
    reach = _OUTLIER * (high - low) or np.inf
    return medians.clip(low - reach, high + reach)


def _cut(shares: Array, is_value: Array, n_bins: int) -> Array:
    """Group pieces into at most ``n_bins`` bins, and return the first piece of each.

    A *spike* is a single value with more than a bin's share. It is alone in its bin.
    """
    if len(shares) <= n_bins:
        return np.arange(len(shares))
    # A spike takes one bin and may cut another in two, so under half can be spikes.
    is_spike = is_value & (shares > 1 / n_bins)
    is_spike[np.argsort(-shares * is_value, kind="stable")[(n_bins - 1) // 2 :]] = False
    n_runs_of_spikes = (is_spike[1:] & ~is_spike[:-1]).sum()
    n_other_bins = n_bins - is_spike.sum() - n_runs_of_spikes

    # The other pieces are binned by the rank of their middle.
    rest = shares * ~is_spike
    ranks = ((rest.cumsum() - rest / 2) / rest.sum()).clip(0, 1 - 1e-12)
    # Blending in the arcsine law gives the tails smaller shares, as their values lie
    # further apart.
    ranks = ranks / 2 + np.arcsin(np.sqrt(ranks)) / np.pi
    is_first = (np.diff(np.floor(ranks * n_other_bins)) > 0) | is_spike[1:]
    return np.flatnonzero(np.r_[True, is_first | is_spike[:-1]])


def _choose_knots(shares: Array, n_ramps: int) -> Array:
    """Return the bins at which one ramp ends and the next begins."""
    last = len(shares) - 1
    if last <= n_ramps:
        return np.arange(last + 1)
    # A large spike gets a ramp on each side, so that the model can single it out. The
    # spikes may take about half of the ramps.
    knots = {0, last}
    max_segments = min((n_ramps + 1) // 2 + 1, n_ramps)
    for spike in np.argsort(-shares, kind="stable")[: (shares > _LARGE_SPIKE).sum()]:
        more = knots | {max(spike - 1, 0), spike, min(spike + 1, last)}
        if len(more) - 1 <= max_segments:
            knots = more
    # Add each other ramp to the segment that has the most bins for each ramp.
    ends = sorted(knots)
    n_bins = np.diff(ends)
    counts = np.ones(len(n_bins), int)
    for _ in range(n_ramps - len(counts)):
        counts[np.argmax(n_bins / counts)] += 1
    inner = list(map(np.linspace, ends, ends[1:], counts + 1))
    return np.unique(np.rint(np.concatenate(inner)).astype(int))


def _find_positions(centres: Array, knots: Array) -> Array:
    """Let each ramp rise in step with the values, but keep all its bins apart."""
    positions = np.zeros(len(centres))
    for ramp, (first, last) in enumerate(pairwise(knots)):
        n_steps = last - first
        rises = centres[first : last + 1] / 2 - centres[first] / 2
        # Outliers that were pulled in can all have one centre.
        shares = rises / rises[-1] if rises[-1] else np.linspace(0, 1, n_steps + 1)
        # Each step gets one tick, and the other ticks are shared out by the rises.
        ticks = np.arange(n_steps + 1) + np.rint(shares * (_TICKS_PER_RAMP - n_steps))
        positions[first : last + 1] = ramp + ticks / _TICKS_PER_RAMP
    return positions
