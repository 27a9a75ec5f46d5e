"""Finding the rules that a table's rows obey, or reading those that the user lists.

Here ``x`` has one number for each cell, and then the flags of missing cells. A rule is
a pair of its columns, and a ``graph`` is a square mask of such pairs.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from .._utils.randomness import generator
from .._utils.typing import Array
from .bins import Bins
from .codecs import Dates
from .codecs.category import UNSEEN
from .constraints import AT_MOST, DETERMINES, Constraints, Gap, Lookup, Order
from .distribution import CLOCK_STEPS, DECIMAL_STEPS, Distribution, round_to
from .matrix import Rows
from .schema import Schema, read_coded

# A rule needs this many rows that would break it if its columns were unrelated. The
# chance that none does is then about exp(-20).
_EVIDENCE = 20
# The rest are round numbers, and are not critical.
_MAX_CELLS = 2**23  # Rules are found on this many cells, and then checked on all.
_GROUP_ROWS = 20  # A key that fewer rows hold could be one person.
_MAX_NUMERIC_KEYS = 32  # So could each key, among more numbers than these.
_MAX_DISTORTION = 0.03  # A lookup may lower the share of a value by this much.
_SHORT_GAP = 0.2  # A short gap is at most this share of its column's spread.
_OFTEN_SHORT = 0.2  # A gap that is short in over this share of the rows is modelled,
_MOSTLY_KNOWN = 0.95  # and so is one that is known in this share of them.

Pairs = list[tuple[int, int]]


def learn(
    requested: str | Sequence[str], schema: Schema, rows: Rows, min_frequency: int
) -> Constraints:
    """Make the rules that are listed, or for "auto" those that some rows show."""
    # The seed is fixed, so that the rules do not depend on ``random_state``.
    rng = generator(0)
    x = _read(schema, rows.some(_MAX_CELLS // len(schema.names), rng))
    if requested == "auto":
        shuffled = rng.permutation(x)
        orders = _find_orders(shuffled, schema)
        lookups = _find_lookups(shuffled, schema, min_frequency)
        evidence = _EVIDENCE
    else:
        parsed = [_parse(text, schema) for text in requested]
        orders = [pair for word, pair in parsed if word == AT_MOST]
        lookups = [pair for word, pair in parsed if word == DETERMINES]
        # The user vouches for a listed rule.
        evidence = 0
    orders = _in_order(orders, x.shape[1])
    lookups = _in_order(lookups, x.shape[1])
    # The upper column of an order may also get a column for its gap above the lower.
    uppers = dict.fromkeys(upper for _, upper in orders)
    gaps = (_make_gap(x, j, orders, schema, min_frequency) for j in uppers)
    return Constraints(
        [Order(i, j) for i, j in orders],
        [_make_lookup(x, i, j, schema, min_frequency, evidence) for i, j in lookups],
        [gap for gap in gaps if gap],
    )


def obeyed(
    constraints: Constraints, schema: Schema, rows: Rows, min_frequency: int
) -> Constraints:
    """Keep the rules that no row breaks, and let the lookups learn new keys.

    The gaps stay even if their orders go, because the model has units for them.
    """
    orders = constraints.orders
    lookups = constraints.lookups
    for block in rows.blocks():
        x = _read(schema, block)
        orders = [rule for rule in orders if not rule.is_broken_by(x)]
        extended = (
            old.extended(_make_lookup(x, old.first, old.second, schema, min_frequency))
            for old in lookups
        )
        lookups = [rule for rule in extended if not rule.is_broken_by(x)]
    return replace(constraints, orders=orders, lookups=lookups)


def _read(schema: Schema, rows: Rows) -> Array:
    """Return one number for each cell and flag, and NaN where no rule can use it."""
    coded = read_coded(rows.X, rows.indices)
    x = np.full(coded.shape, np.nan)
    for j in schema.column_bins:
        x[:, j] = coded[:, j]
    for j in schema.categories:
        x[:, j] = np.where(coded[:, j] == UNSEEN, np.nan, coded[:, j])
    return np.hstack([x, *schema.flags(coded)])


def _find_orders(x: Array, schema: Schema) -> Pairs:
    """Find the columns that are never above others, in rows that have been shuffled."""
    graph = np.zeros((x.shape[1], x.shape[1]), bool)
    for i in schema.column_bins:
        rows = x[~np.isnan(x[:, i])]
        is_broken = (rows[:, [i]] > rows).any(axis=0)
        # Of two columns that are equal, only the first is listed as below the other.
        above = np.flatnonzero(~is_broken & ~graph[:, i])
        # Cells of different rows are unrelated, and so show what chance would do.
        evidence = (rows[:-1, [i]] > rows[1:, above]).sum(axis=0)
        for j in above[evidence >= _EVIDENCE].tolist():
            graph[i, j] = i != j and _can_order(schema, i, j)
    return _not_implied(graph, np.ones(len(graph), bool))


def _find_lookups(x: Array, schema: Schema, min_frequency: int) -> Pairs:
    """Find the columns that determine others, in rows that have been shuffled."""
    n_columns = len(schema.names)
    graph = np.zeros((x.shape[1], x.shape[1]), bool)
    # Each column settles each flag in this many rows.
    n_settled = np.zeros((n_columns, len(schema.indicators)))
    # Of two columns that determine each other, the labels make the better key.
    for i in [*schema.categories, *schema.column_bins]:
        n_known = (~np.isnan(x[:, i])).sum()
        order = np.argsort(x[:, i])[:n_known]
        _, starts, counts = np.unique(
            x[order, i], return_index=True, return_counts=True
        )
        if not _can_be_key(counts, i in schema.column_bins, min_frequency):
            continue
        cells, flags = np.hsplit(x[order], [n_columns])
        n_missing = np.add.reduceat(flags, starts)
        n_settled[i] = counts @ _settles(n_missing, counts, _EVIDENCE)
        # A key determines a column if that never varies among the rows of one key.
        varies = np.fmax.reduceat(cells, starts) > np.fmin.reduceat(cells, starts)
        for j in np.flatnonzero(~varies.any(axis=0)).tolist():
            if i != j and not graph[j, i] and _chance_conflicts(x, i, j) >= _EVIDENCE:
                graph[i, j] = _distortion(x, i, j, min_frequency) <= _MAX_DISTORTION
    # A flag gets one rule, from the column that settles it in the most rows.
    flagged = np.flatnonzero(n_settled.any(axis=0))
    graph[n_settled.argmax(axis=0)[flagged], n_columns + flagged] = True
    # A chain of lookups breaks where a cell is missing.
    return _not_implied(graph, ~np.isnan(x).any(axis=0))


def _can_be_key(counts: Array, is_numeric: bool, min_frequency: int) -> bool:
    """Tell whether most rows share their value of a column with enough others.

    If a key stood for a person, its lookups would hold and reproduce that person.
    """
    is_secret = min_frequency > 1
    if is_secret and is_numeric and len(counts) > _MAX_NUMERIC_KEYS:
        return False
    least = max(min_frequency, _GROUP_ROWS if is_secret else 2)
    return bool(counts[counts >= least].sum() > counts.sum() / 2)


def _settles(n_missing: Array, counts: Array, evidence: int) -> Array:
    """Mark each key whose rows all agree on a flag, where chance would not do that.

    ``n_missing`` and the result have a row for each key, and a column for each flag.
    """
    counts = counts[:, None]
    expected = counts * n_missing.sum(axis=0) / max(counts.sum(), 1)
    agrees = (n_missing == 0) | (n_missing == counts)
    return agrees & (abs(n_missing - expected) >= evidence)


def _chance_conflicts(x: Array, i: int, j: int) -> int:
    """Count the rows that would break a lookup, if its columns were unrelated."""
    keys, values = _known_pairs(x, i, j)
    keys = np.sort(keys)  # The keys are now unrelated to the values beside them.
    return ((keys[1:] == keys[:-1]) & (values[1:] != values[:-1])).sum()


def _distortion(x: Array, i: int, j: int, min_frequency: int) -> float:
    """Return the most by which a lookup would lower the share of one of its values.

    Rare keys are left out, and the values that they lead to become rarer with them.
    """
    is_known = ~np.isnan(x[:, j])
    keys = x[is_known, i]
    _, key_codes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_kept = (counts[key_codes] >= min_frequency) & ~np.isnan(keys)
    _, codes = np.unique(x[is_known, j], return_inverse=True)
    shares = np.bincount(codes) / len(codes)
    kept_shares = np.bincount(codes, is_kept) / max(is_kept.sum(), 1)
    return float((shares - kept_shares).max())


def _known_pairs(x: Array, i: int, j: int) -> Array:
    """Return two columns, in the rows where both are known."""
    both = x[:, [i, j]]
    return both[~np.isnan(both).any(axis=1)].T


def _not_implied(graph: Array, can_bridge: Array) -> Pairs:
    """List the rules that no chain of others gives through ``can_bridge`` columns."""
    steps = csgraph.shortest_path(graph * can_bridge[:, None], "D", unweighted=True)
    leads_on = np.isfinite(steps) & (steps > 0)
    is_implied = graph.astype(float) @ leads_on > 0
    return [(i, j) for i, j in np.argwhere(graph & ~is_implied).tolist()]


def _in_order(pairs: Pairs, n_columns: int) -> Pairs:
    """Put each rule after those that lead to its first column."""
    graph = np.zeros((n_columns, n_columns))
    for pair in pairs:
        graph[pair] = 1
    n_ancestors = np.isfinite(csgraph.shortest_path(graph, "D")).sum(axis=0)
    return sorted(set(pairs), key=lambda pair: (n_ancestors[pair[1]], pair[::-1]))


def _can_order(schema: Schema, i: int, j: int) -> bool:
    if not {i, j} <= schema.column_bins.keys():
        return False
    first = schema.codec_at(i)
    second = schema.codec_at(j)
    if isinstance(first, Dates) and isinstance(second, Dates):
        # Each column is counted on its own wall clock.
        return first.clock.zone == second.clock.zone
    return type(first) is type(second)


def _can_look_up(schema: Schema, i: int, j: int) -> bool:
    coded = schema.column_bins.keys() | schema.categories.keys()
    return i in coded and (j in coded or j >= len(schema.names))


def _parse(text: str, schema: Schema) -> tuple[str, tuple[int, int]]:
    """Return the word of a listed rule, and its two columns."""

    def refusal(problem: str) -> ValueError:
        return ValueError(f"The constraint {text!r} {problem}.")

    columns = {str(name): j for j, name in enumerate(schema.rule_names)}
    # A column's name may itself hold either word, so every split is tried.
    splits = [
        (word[0], [text[: word.start()], text[word.end() :]])
        for word in re.finditer(f"{AT_MOST}|{DETERMINES}", text)
    ]
    if not splits:
        raise refusal("must be 'a <= b' or 'a determines b', with those spaces")
    word, names = min(splits, key=lambda split: len(split[1] - columns.keys()))
    if unknown := [name for name in names if name not in columns]:
        problem = (
            f"names {unknown[0]!r}, but it must relate two of the columns "
            f"{list(columns)[:20]}"
        )
        if "missing" in unknown[0]:
            problem += (
                ". A rule on missing cells needs add_indicator=True, and names the "
                "first of any columns that are always missing together"
            )
        raise refusal(problem)
    i, j = map(columns.__getitem__, names)
    if i == j:
        raise refusal("relates a column to itself")
    if word == AT_MOST and not _can_order(schema, i, j):
        raise refusal(
            "must compare two numbers, or two dates of one time zone, and both need "
            "ordinal units"
        )
    if word == DETERMINES and not _can_look_up(schema, i, j):
        raise refusal("needs ordinal or categorical units for both its columns")
    return word, (i, j)


def _make_gap(
    x: Array, j: int, orders: Pairs, schema: Schema, min_frequency: int
) -> Gap | None:
    """Return the gap below a column, if it says more than the column's own unit.

    Training draws a missing gap apart from its two ends, which blurs all three. So a
    gap that is often missing is modelled only if many rows lie close to their bound.
    """
    codec: Any = schema.codec_at(j)
    lower = [first for first, second in orders if second == j]
    gap = Gap(j, lower, codec.bins)  # Its own bins are learned from its sizes.
    sizes = gap.sizes(x)
    sizes = sizes[np.isfinite(sizes)]
    if len(sizes) < min_frequency:
        return None
    # A difference has rounding errors, which would hide that two gaps are equal.
    step = min(schema.column_bins[k].distribution.step for k in (j, *lower))
    sizes = round_to(sizes, step)
    steps = CLOCK_STEPS if isinstance(codec, Dates) else DECIMAL_STEPS
    distribution = Distribution.of(sizes, np.ones(len(sizes)), min_frequency, steps)
    gap = Gap(j, lower, Bins.learn(distribution, codec.requested))
    is_often_short = np.mean(sizes <= _SHORT_GAP * codec.bins.spread) > _OFTEN_SHORT
    is_mostly_known = len(sizes) >= _MOSTLY_KNOWN * len(x)
    if (is_often_short or is_mostly_known) and gap.is_narrower_than(codec.bins):
        return gap
    return None


def _make_lookup(
    x: Array,
    i: int,
    j: int,
    schema: Schema,
    min_frequency: int,
    evidence: int = _EVIDENCE,
) -> Lookup:
    """Pair each frequent value of column ``i`` with the first that it has in ``j``."""
    cells, values = _known_pairs(x, i, j)
    keys, firsts, codes, counts = np.unique(
        cells, return_index=True, return_inverse=True, return_counts=True
    )
    is_kept = counts >= min_frequency
    if j >= len(schema.names):  # A flag is determined only by the keys that settle it.
        n_missing = np.bincount(codes, values)[:, None]
        is_kept &= _settles(n_missing, counts, evidence).ravel()
        if not (evidence or is_kept.any()):  # The user has listed this rule.
            names = schema.rule_names
            raise ValueError(f"No value of {names[i]!r} determines {names[j]}.")
    return Lookup(i, j, keys[is_kept], values[firsts[is_kept]], counts[is_kept])
