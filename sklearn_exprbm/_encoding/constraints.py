"""Rules between the columns of a table, and making new cells obey them.

Rules work on rows ``x`` with one number for each cell, as the codecs read and write.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils.typing import Array
from .bins import Bins
from .distribution import round_to

AT_MOST = " <= "
DETERMINES = " determines "
# These two are round numbers, and are not critical.
_SPIKE = 0.05  # A value with this share of the rows is drawn by the column's own unit.
_NARROWER = 0.8  # A gap says more than a column if it has this share of its spread.


class Order(NamedTuple):
    """The column ``first`` is never above the column ``second``."""

    first: int
    second: int

    def is_broken_by(self, x: Array) -> bool:
        return bool((x[:, self.first] > x[:, self.second]).any())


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
        """Return each key's value, or NaN if too few rows held that key."""
        at = self.keys.searchsorted(keys)  # A large key or NaN lands past the end.
        is_found = np.append(self.keys, np.nan)[at] == keys
        return np.where(is_found, np.append(self.values, np.nan)[at], np.nan)

    def extended(self, later: "Lookup") -> "Lookup":
        """Add the keys of later rows. A key that is known keeps its value."""
        keys, at = np.unique(np.r_[self.keys, later.keys], return_index=True)
        values = np.r_[self.values, later.values]
        counts = np.r_[self.counts, later.counts]
        return self._replace(keys=keys, values=values[at], counts=counts[at])

    def is_broken_by(self, x: Array) -> bool:
        return bool(_differ(self.find(x[:, self.first]), x[:, self.second]).any())


class Gap(NamedTuple):
    """How far a column lies above the columns that bound it, as an ordinal unit.

    A short gap between two wide columns, such as the length of a stay, is far below
    the resolution of their own units.
    """

    column: int
    lower: list[int]
    bins: Bins

    def floor(self, x: Array) -> Array:
        """Return the highest bound, or NaN if any is missing, as it may be that one."""
        return x[:, self.lower].max(axis=1)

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
        """Spell the rules as the ``constraints`` parameter takes them."""

        def spell(rules: Sequence[Order | Lookup], word: str) -> list[str]:
            return [f"{names[x.first]}{word}{names[x.second]}" for x in rules]

        return spell(self.orders, AT_MOST) + spell(self.lookups, DETERMINES)

    def shared_with(self, other: Self) -> Self:
        """Keep the rules that another shard's rows obey too."""
        orders = [rule for rule in self.orders if rule in other.orders]
        pairs = {(rule.first, rule.second) for rule in other.lookups}
        lookups = [x for x in self.lookups if (x.first, x.second) in pairs]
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
            # A later chunk may have broken the orders that made the gap.
            if all(Order(j, gap.column) in self.orders for j in gap.lower):
                _place_by_gap(x, is_free, gap, sizes, bins)
        self._keep_orders(x, is_free, bins)
        if self.lookups:
            _keep_lookups(x, is_free, self.lookups)
            self._keep_orders(x, is_free, bins)  # A new value may have broken an order.

    def _keep_orders(self, x: Array, is_free: Array, bins: dict[int, Bins]) -> None:
        """Raise the upper cells, and then lower what is above a cell that is fixed.

        A missing cell passes its own bound on, because implied rules are not listed.
        """
        floors = x.copy()
        for first, second in self.orders:
            rows = (floors[:, first] > x[:, second]) & is_free[:, second]
            x[rows, second] = bins[second].distribution.at_least(floors[rows, first])
            floors[:, second] = np.fmax(floors[:, first], floors[:, second])
            np.copyto(floors[:, second], x[:, second], where=~np.isnan(x[:, second]))
        ceilings = x.copy()
        for first, second in reversed(self.orders):
            rows = (x[:, first] > ceilings[:, second]) & is_free[:, first]
            x[rows, first] = bins[first].distribution.at_most(ceilings[rows, second])
            ceilings[:, first] = np.fmin(ceilings[:, first], ceilings[:, second])
            np.copyto(ceilings[:, first], x[:, first], where=~np.isnan(x[:, first]))


def _keep_lookups(x: Array, is_free: Array, lookups: Sequence[Lookup]) -> None:
    """Look up the dependent cells. Each cell that has been used is then fixed."""
    # Keys that the user gave come first, since their values may fix other keys.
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
    is_broken = gap.floor(x) > x[:, gap.column]

    def place(j: int, values: Array, rows: Array, others: list[int]) -> Array:
        """Set column ``j`` in some of these rows, and mark which."""
        own = bins[j].distribution
        # A sum would seldom hit a spike, such as the day on which a study ended. So a
        # cell that was drawn at one stays there.
        spikes = own.lows[own.is_value & (own.counts > _SPIKE * own.counts.sum())]
        rows = rows & (is_broken | ~np.isin(x[:, j], spikes))

        tops = [bins[k].distribution.highs[-1] for k in others]
        is_later = ((x[:, others] > tops) & ~is_free[:, others]).any(axis=1)
        follows = rows & is_later & (values > own.highs[-1]) & np.isfinite(values)
        x[follows, j] = round_to(values[follows], own.step)

        is_within = rows & (own.lows[0] <= values) & (values <= own.highs[-1])
        x[is_within, j] = own.nearest(values[is_within])
        return follows | is_within

    upper = gap.column
    lower = gap.lower[0]
    is_placed = place(upper, gap.floor(x) + sizes, is_free[:, upper], gap.lower)
    # Among several bounds, the gap does not say which one is the highest.
    if len(gap.lower) == 1 and gap.is_narrower_than(bins[lower]):
        place(lower, x[:, upper] - sizes, is_free[:, lower] & ~is_placed, [upper])


def _look_up(x: Array, is_free: Array, rule: Lookup, rows: Array | bool) -> None:
    """Set the free cells that a rule determines in some rows, and fix them."""
    values = rule.find(x[:, rule.first])
    rows = rows & is_free[:, rule.second] & ~np.isnan(values)
    x[rows, rule.second] = values[rows]
    is_free[rows, rule.second] = False


def _match_key(x: Array, is_free: Array, rules: Sequence[Lookup]) -> None:
    """Where a free key contradicts fixed cells, take the commonest key that fits."""
    first = rules[0].first
    seconds = [rule.second for rule in rules]
    keys = rules[0].keys[np.argsort(-rules[0].counts, kind="stable")]
    # These three have a column for each rule.
    table = np.transpose([rule.find(keys) for rule in rules])
    fixed = np.where(is_free[:, seconds], np.nan, x[:, seconds])
    found = np.transpose([rule.find(x[:, first]) for rule in rules])
    for i in np.flatnonzero(is_free[:, first] & _differ(found, fixed).any(axis=1)):
        fits = ((table == fixed[i]) | np.isnan(fixed[i])).all(axis=1)
        if fits.any():
            x[i, first] = keys[fits.argmax()]
