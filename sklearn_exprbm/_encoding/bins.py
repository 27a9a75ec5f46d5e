"""The bins of an ordinal unit: from values to its ramps, and back."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from .._utils.typing import Array, Uniform
from ..units import Ordinal
from ..units._ordinal import FittedOrdinal, ramps_at
from .distribution import Distribution, real_span, round_to
from .text import FEW_LEVELS

_CLIPPING_STEPS = 5
_FEW_CELLS = 10  # So few cells can all lie beyond a range by chance.
_LARGE_SPIKE = 0.15  # A value with this share of the rows gets ramps of its own.
_OUTLIER = 2  # An outlier lies this many ranges beyond the middle 98% of the rows.
_RARE_CODE = 0.2  # A rare code has less than this share of the likeliest one's chance.
_RESOLUTION = 2.0**-14  # Positions on this grid are exact in float32.


class Bins(NamedTuple):
    """A column's distribution, cut into bins."""

    distribution: Distribution
    edges: Array  # These lie between the bins.
    shares: Array
    centres: Array  # A bin counts as this value in a mean.
    positions: Array  # A bin's position is the sum of its ramps.

    @classmethod
    def learn(cls, distribution: Distribution, unit: Ordinal) -> Self:
        lows, highs, counts, _ = distribution
        counts = counts if counts.any() else np.ones(1)
        firsts = _cut(counts / counts.sum(), lows == highs, int(unit.n_bins))
        shares = np.add.reduceat(counts / counts.sum(), firsts)
        # Beside an interval, the bin of a single value takes little but that value.
        is_interval, below, above = 1.0 * (lows < highs), firsts[1:] - 1, firsts[1:]
        lean = 0.5 + 0.499 * (is_interval[below] - is_interval[above])
        edges = (1 - lean) * highs[below] + lean * lows[above]
        centres = find_centres(distribution, shares)
        positions = _place(centres, _choose_knots(shares, int(unit.n_ramps)))
        return cls(distribution, edges, shares, centres, positions)

    @property
    def unit(self) -> FittedOrdinal:
        return FittedOrdinal(self.positions, self.shares)

    @property
    def width(self) -> int:
        return max(round(self.positions[-1]), 1)

    @property
    def states(self) -> Array:
        """The ramps, with a row for each bin."""
        return ramps_at(self.positions, self.width)

    @property
    def spread(self) -> float:
        """The mean distance of the values from their median."""
        median = self.centres[self.shares.cumsum().searchsorted(0.5)]
        return float(self.shares @ abs(self.centres - median))

    def ramps(self, x: Array) -> Array:
        """Give the ramps of each value's bin. Bins that hold no rows know no value."""
        is_missing = np.isnan(x) | ~self.distribution.counts.any()
        bins = self.edges.searchsorted(x)
        positions = np.where(is_missing, np.nan, self.positions[bins])
        return ramps_at(positions, self.width)

    def standardized(self, scores: Array) -> Array:
        """Give a score for each bin a mean of 0 and a variance of 1 over the rows."""
        scores = scores / max(abs(scores).max(), 1e-300)
        scores = scores - self.shares @ scores
        return scores / max(np.sqrt(self.shares @ scores**2), 1e-300)

    def slopes(self, scores: Array) -> Array:
        """Give the weights under which the ramps follow a score for each bin."""
        return np.diff(np.interp(np.arange(self.width + 1), self.positions, scores))

    def standardizing_slopes(self) -> Array:
        """Give the ramps' weights in a z-score with no heavier tails than a normal one.

        A linear model multiplies z-scores, so it would vastly overrate how often the
        far values of two columns meet. Beyond ``z``, a normal tail holds at most a
        share of ``exp(-z**2 / 2)``. Each bin is pulled in until its own tail does too.
        """
        shares = self.shares
        tails = np.array([shares.cumsum(), shares[::-1].cumsum()[::-1]])
        below, above = np.sqrt(-2 * np.log(tails.clip(max=0.5)))
        scores = self.centres
        for _ in range(_CLIPPING_STEPS):
            clipped = self.standardized(scores).clip(-below, above)
            slopes = self.slopes(clipped)
            scores = self.states @ slopes
        return slopes

    def is_outgrown(self, x: Array) -> bool:
        """Tell whether values mostly lie well beyond the range of the bins."""
        known, (lows, highs, *_) = x[~np.isnan(x)], self.distribution
        is_beyond = real_span(known, lows[0]) + real_span(highs[-1], known) > 0
        return len(known) >= _FEW_CELLS and bool(is_beyond.mean() > 0.5)

    def means(self, ramps: Array) -> Array:
        """Give the mean of the column, which is linear in the means of its ramps."""
        knots = np.interp(np.arange(self.width + 1), self.positions, self.centres)
        means = knots[0] + np.einsum("im,m->i", ramps, np.diff(knots))
        return means.clip(self.distribution.lows[0], self.distribution.highs[-1])

    def estimate(self, ramps: Array) -> Array:
        """Give the value nearest to the mean, unless that would mislead.

        A mean between the ordinary values and a mark such as 9999 gives way to the
        median. A rare code gives way to the likeliest, as it can be the median too.
        """
        (lows, highs, *_), means = self.distribution, self.means(ramps)
        after = lows.searchsorted(means).clip(max=len(lows) - 1)
        # Halving first keeps the differences of huge numbers finite.
        half_gaps = (lows[after] / 2 - highs[after - 1] / 2) * (
            means > highs[after - 1]
        )
        is_misleading = half_gaps > highs[-1] / 4 - lows[0] / 4
        medians = np.interp((ramps > 0.5).sum(axis=1), self.positions, self.centres)
        values = self.distribution.nearest(np.where(is_misleading, medians, means))
        if lows[0] == highs[0] == 0 and len(lows) > FEW_LEVELS:
            # An amount is often zero or else large, and its mean belongs in between.
            is_small = means < lows[1]
            values[is_small] = round_to(means[is_small], self.distribution.step)
        if not ((lows == highs).all() and len(lows) == self.width + 1):
            return values
        # The mean of a ramp is about the chance that the value lies beyond it.
        chances = -np.diff(ramps, axis=1, prepend=1, append=0)
        own = chances[np.arange(len(values)), self.edges.searchsorted(values)]
        is_rare = own < _RARE_CODE * chances.max(axis=1)
        return np.where(is_rare, lows[chances.argmax(axis=1)], values)

    def draw(self, ramps: Array, uniform: Uniform) -> Array:
        """Draw a value within each row's bin, as often as the training rows had it."""
        bins, within = self.unit._bin_of(ramps), np.clip(uniform(), 1e-6, 1 - 1e-6)
        ranks = self.shares.cumsum()[bins] - within * self.shares[bins]
        return self.distribution.quantiles(ranks)


def find_centres(distribution: Distribution, shares: Array) -> Array:
    """Give each bin's median, with outliers pulled in."""
    smooth = distribution._replace(step=0.0)
    # Python's floats overflow without a warning, and an infinite reach is right then.
    low, high = smooth.quantiles(np.array([0.01, 0.99])).tolist()
    reach = _OUTLIER * (high - low) or np.inf
    return smooth.quantiles(shares.cumsum() - shares / 2).clip(
        low - reach, high + reach
    )


def _cut(shares: Array, is_value: Array, n_bins: int) -> Array:
    """Give each bin's first piece. A value with over a bin's share is alone in one."""
    if len(shares) <= n_bins:
        return np.arange(len(shares))
    commonest = np.argsort(-shares * is_value, kind="stable")[: (n_bins - 1) // 2]
    is_spike = np.isin(np.arange(len(shares)), commonest) & (shares > 1 / n_bins)
    is_spike &= is_value
    rest = shares * ~is_spike
    ranks = ((rest.cumsum() - rest / 2) / rest.sum()).clip(0, 1 - 1e-12)
    # The tails get narrower shares, as their values lie further apart.
    ranks = ranks / 2 + np.arcsin(np.sqrt(ranks)) / np.pi
    # Each spike takes a bin, and each run of spikes may cut another bin in two.
    n_runs = (is_spike[1:] & ~is_spike[:-1]).sum()
    numbers = np.floor(ranks * (n_bins - is_spike.sum() - n_runs))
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
