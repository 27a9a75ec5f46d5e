"""Rules between the columns of a table, and making new cells obey them.

Rules work on one number for each cell, which is what the codecs read and write.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils.typing import Array
from .bins import Bins
from .distribution import round_to

AT_MOST, DETERMINES = " <= ", " determines "
_SPIKE = 0.05  # A value with this share of the rows is drawn by the column's own unit.
_NARROWER = 0.8  # A gap says more than a column if it has this share of its spread.


class Order(NamedTuple):
    """The column ``first`` is never above the column ``second``."""

    first: int
    second: int

    def broken_by(self, x: Array) -> Array:
        return x[:, self.first] > x[:, self.second]


class Lookup(NamedTuple):
    """The value in the column ``first`` determines that in the column ``second``.

    The flags of missing cells count as columns after the table's own. A flag may be
    determined by only some of the keys.
    """

    first: int
    second: int
    keys: Array  # These ascend.
    values: Array
    counts: Array

    def find(self, keys: Array) -> Array:
        """Give each key's value, or NaN if too few rows held that key."""
        at = self.keys.searchsorted(keys)
        is_found = np.append(self.keys, np.nan)[at] == keys
        return np.where(is_found, np.append(self.values, np.nan)[at], np.nan)

    def extended(self, later: "Lookup") -> "Lookup":
        keys, at = np.unique(np.r_[self.keys, later.keys], return_index=True)
        values = np.r_[self.values, later.values]
        counts = np.r_[self.counts, later.counts]
        return self._replace(keys=keys, values=values[at], counts=counts[at])

    def broken_by(self, x: Array) -> Array:
        return _differ(self.find(x[:, self.first]), x[:, self.second])


class Gap(NamedTuple):
    """How far a column lies above the columns that bound it, as an ordinal unit.

    A short gap between two wide columns, such as the length of a stay, is far below
    the resolution of their own units.
    """

    column: int
    lower: list[int]
    bins: Bins

    def floor(self, x: Array) -> Array:
        return np.fmax.reduce(x[:, self.lower], axis=1)

    def sizes(self, x: Array) -> Array:
        with np.errstate(over="ignore"):  # An infinite gap is in the last bin.
            return x[:, self.column] - self.floor(x)

    def ramps(self, x: Array) -> Array:
        return self.bins.ramps(self.sizes(x)).astype(x.dtype)

    def is_narrower_than(self, bins: Bins) -> bool:
        return self.bins.spread < _NARROWER * bins.spread


@dataclass(frozen=True)
class Constraints:
    """A table's rules. In each list, a rule comes before those that depend on it."""

    orders: Sequence[Order] = ()
    lookups: Sequence[Lookup] = ()
    gaps: Sequence[Gap] = ()

    @property
    def has_rules(self) -> bool:
        return bool(self.orders or self.lookups)

    def describe(self, names: Sequence[Any]) -> list[str]:
        def spell(rules: Sequence[Order | Lookup], word: str) -> list[str]:
            return [f"{names[x.first]}{word}{names[x.second]}" for x in rules]

        return spell(self.orders, AT_MOST) + spell(self.lookups, DETERMINES)

    def obeyed_by(self, x: Array) -> Self:
        """Drop the rules that these rows break. The model keeps its gap units."""
        orders = [rule for rule in self.orders if not rule.broken_by(x).any()]
        lookups = [rule for rule in self.lookups if not rule.broken_by(x).any()]
        return replace(self, orders=orders, lookups=lookups)

    def shared_with(self, other: Self) -> Self:
        orders = [rule for rule in self.orders if rule in other.orders]
        pairs = {rule[:2] for rule in other.lookups}
        lookups = [rule for rule in self.lookups if rule[:2] in pairs]
        return replace(self, orders=orders, lookups=lookups)

    def enforce(
        self, x: Array, is_free: Array, gaps: Sequence[Array], bins: dict[int, Bins]
    ) -> None:
        """Change free cells, in place, so that each row obeys the rules.

        ``x`` ends with the flags. ``gaps`` has the model's value of each gap, and
        ``bins`` those of the columns.
        """
        is_free = is_free & ~np.isnan(x)
        for gap, sizes in zip(self.gaps, gaps, strict=True):
            if all(Order(j, gap.column) in self.orders for j in gap.lower):
                _place_by_gap(x, is_free, gap, sizes, bins)
        self._keep_orders(x, is_free, bins)
        if self.lookups:
            _keep_lookups(x, is_free, self.lookups)
            self._keep_orders(x, is_free, bins)

    def _keep_orders(self, x: Array, is_free: Array, bins: dict[int, Bins]) -> None:
        """Raise the upper cells, and then lower what is above a cell that is fixed.

        A missing cell passes its own bound on, because implied rules are not listed.
        """
        floors = x.copy()
        for first, second in self.orders:
            rows = (floors[:, first] > x[:, second]) & is_free[:, second]
            x[rows, second] = bins[second].distribution.at_least(floors[rows, first])
            passed_on = np.fmax(floors[:, first], floors[:, second])
            floors[:, second] = np.where(
                np.isnan(x[:, second]), passed_on, x[:, second]
            )
        ceilings = x.copy()
        for first, second in reversed(self.orders):
            rows = (x[:, first] > ceilings[:, second]) & is_free[:, first]
            x[rows, first] = bins[first].distribution.at_most(ceilings[rows, second])
            passed_on = np.fmin(ceilings[:, first], ceilings[:, second])
            ceilings[:, first] = np.where(np.isnan(x[:, first]), passed_on, x[:, first])


def _keep_lookups(x: Array, is_free: Array, lookups: Sequence[Lookup]) -> None:
    """Look up the dependent cells. Each cell that has been used is then fixed."""
    for rule in lookups:
        _look_up(x, is_free, rule, ~is_free[:, rule.first])
    for first in dict.fromkeys(rule.first for rule in lookups):
        rules = [rule for rule in lookups if rule.first == first]
        _match_key(x, is_free, rules)
        is_free[:, first] = False
        for rule in rules:
            _look_up(x, is_free, rule, True)


def _differ(x: Array, y: Array) -> Array:
    """Mark where two numbers are both known, and are not equal."""
    return (x < y) | (x > y)


@np.errstate(over="ignore")  # An infinite sum is out of range.
def _place_by_gap(
    x: Array, is_free: Array, gap: Gap, sizes: Array, bins: dict[int, Bins]
) -> None:
    """Work out one end of a gap from the other, where the result is in its range.

    If the other end lies above its own range, as in later data, the result follows it.
    """
    upper, lower = gap.column, gap.lower[0]
    is_broken = gap.floor(x) > x[:, upper]

    def place(j: int, values: Array, rows: Array, others: list[int]) -> Array:
        lows, highs, counts, step = distribution = bins[j].distribution
        # A sum would seldom hit a spike, such as the day on which a study ended.
        spikes = lows[(lows == highs) & (counts > _SPIKE * counts.sum())]
        rows = rows & is_free[:, j] & (is_broken | ~np.isin(x[:, j], spikes))
        tops = [bins[k].distribution.highs[-1] for k in others]
        is_later = ((x[:, others] > tops) & ~is_free[:, others]).any(axis=1)
        is_later &= rows & (values > highs[-1]) & np.isfinite(values)
        x[is_later, j] = round_to(values[is_later], step)
        rows &= (lows[0] <= values) & (values <= highs[-1])
        x[rows, j] = distribution.nearest(values[rows])
        return rows | is_later

    is_placed = place(upper, gap.floor(x) + sizes, np.ones(len(x), bool), gap.lower)
    if len(gap.lower) == 1 and gap.is_narrower_than(bins[lower]):
        place(lower, x[:, upper] - sizes, ~is_placed, [upper])


def _look_up(x: Array, is_free: Array, rule: Lookup, rows: Array | bool) -> None:
    values = rule.find(x[:, rule.first])
    rows = rows & is_free[:, rule.second] & ~np.isnan(values)
    x[rows, rule.second], is_free[rows, rule.second] = values[rows], False


def _match_key(x: Array, is_free: Array, rules: Sequence[Lookup]) -> None:
    """Where a free key contradicts fixed cells, take the commonest key that fits."""
    first, seconds = rules[0].first, [rule.second for rule in rules]
    keys = rules[0].keys[np.argsort(-rules[0].counts, kind="stable")]
    table = np.transpose([rule.find(keys) for rule in rules])
    fixed = np.where(is_free[:, seconds], np.nan, x[:, seconds])
    found = np.transpose([rule.find(x[:, first]) for rule in rules])
    for i in np.flatnonzero(is_free[:, first] & _differ(found, fixed).any(axis=1)):
        fits = ((table == fixed[i]) | np.isnan(fixed[i])).all(axis=1)
        if fits.any():
            x[i, first] = keys[fits.argmax()]
