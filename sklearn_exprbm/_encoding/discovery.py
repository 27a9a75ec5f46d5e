"""Finding the rules that a table's rows obey, or reading those that the user lists."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from .._utils.randomness import generator
from .._utils.typing import Array
from .bins import Bins
from .codecs import Binned, Category, Dates
from .codecs.category import UNSEEN
from .constraints import AT_MOST, DETERMINES, Constraints, Gap, Lookup, Order
from .distribution import CLOCK_STEPS, DECIMAL_STEPS, Distribution, round_to
from .matrix import Rows
from .schema import Schema, read_coded

# A rule needs so many rows that would break it if its columns were unrelated. The
# chance that none does is then about exp(-20).
_EVIDENCE = 20
# Keys that fewer rows hold, or more numbers than these, could each be one person.
_GROUP_ROWS = 20
_MAX_NUMERIC_KEYS = 32
_CLOSE = 0.2  # This is a share both of the rows and of a column's spread.
_MOSTLY_KNOWN = 0.95
_MAX_DISTORTION = 0.03
_MAX_CELLS = 2**23  # Rules are found on so many cells, and then checked on all.
Pairs = list[tuple[int, int]]


def learn(
    requested: str | Sequence[str], schema: Schema, rows: Rows, min_frequency: int
) -> Constraints:
    """Make the rules that are listed, or for "auto" those that some rows show."""
    rng = generator(0)
    x = _read(schema, rows.some(_MAX_CELLS // len(schema.names), rng))
    if requested == "auto":
        shuffled = rng.permutation(x)
        orders = _find_orders(shuffled, schema)
        lookups = _find_lookups(shuffled, schema, min_frequency)
    else:
        orders, lookups = _parse(requested, schema)
    evidence = _EVIDENCE if requested == "auto" else 0
    orders, lookups = _in_order(orders, x.shape[1]), _in_order(lookups, x.shape[1])
    uppers = dict.fromkeys(second for _, second in orders)
    gaps = (_make_gap(x, j, orders, schema, min_frequency) for j in uppers)
    return Constraints(
        [Order(*pair) for pair in orders],
        [_make_lookup(x, *pair, schema, min_frequency, evidence) for pair in lookups],
        [gap for gap in gaps if gap],
    )


def obeyed(
    constraints: Constraints, schema: Schema, rows: Rows, min_frequency: int
) -> Constraints:
    """Keep the rules that no row breaks, and let the lookups learn new keys."""
    for block in rows.blocks():
        x = _read(schema, block)
        lookups = [
            rule.extended(_make_lookup(x, *rule[:2], schema, min_frequency))
            for rule in constraints.lookups
        ]
        constraints = replace(constraints, lookups=lookups).obeyed_by(x)
    return constraints


def _read(schema: Schema, rows: Rows) -> Array:
    """Give one number for each cell and flag, and NaN where no rule can use it."""
    x = np.full((len(rows), len(schema.names)), np.nan)
    coded = read_coded(rows.X, rows.indices)
    for codec in schema.special:
        if isinstance(codec, Binned | Category):
            cells = coded[:, codec.start]
            is_unseen = (cells == UNSEEN) & isinstance(codec, Category)
            x[:, codec.start] = np.where(is_unseen, np.nan, cells)
    flags = [np.isnan(coded[:, list(j)]).all(axis=1) for j in schema.indicators]
    return np.column_stack([x, *flags])


def _find_orders(x: Array, schema: Schema) -> Pairs:
    """Find the orders in rows that have been shuffled."""
    graph = np.zeros((x.shape[1],) * 2, bool)
    for i in schema.column_bins:
        rows = x[~np.isnan(x[:, i])]
        above = np.flatnonzero(~(rows[:, [i]] > rows).any(axis=0) & ~graph[:, i])
        evidence = (rows[:-1, [i]] > rows[1:, above]).sum(axis=0)
        for j in above[evidence >= _EVIDENCE].tolist():
            graph[i, j] = i != j and _can_order(schema, i, j)
    return _not_implied(graph, np.ones(len(graph), bool))


def _find_lookups(x: Array, schema: Schema, min_frequency: int) -> Pairs:
    """Find the columns that determine others, in rows that have been shuffled."""
    n_columns = len(schema.names)
    graph = np.zeros((x.shape[1],) * 2, bool)
    n_settled = np.zeros((n_columns, len(schema.indicators)))
    # Of two columns that determine each other, the labels make the better key.
    for i in sorted(range(n_columns), key=schema.column_bins.__contains__):
        order = np.argsort(x[:, i])[: (~np.isnan(x[:, i])).sum()]
        _, starts, counts = np.unique(x[order, i], True, return_counts=True)
        if not _can_be_key(counts, i in schema.column_bins, min_frequency):
            continue
        cells, flags = np.split(x[order], [n_columns], axis=1)
        n_settled[i] = counts @ _settles(np.add.reduceat(flags, starts), counts)
        highs, lows = (f.reduceat(cells, starts) for f in (np.fmax, np.fmin))
        for j in np.flatnonzero(~(highs > lows).any(axis=0)).tolist():
            # The sorted keys are now unrelated to the values beside them.
            keys, values = _known_pairs(x, i, j).T
            keys = np.sort(keys)
            evidence = ((keys[1:] == keys[:-1]) & (values[1:] != values[:-1])).sum()
            if i != j and not graph[j, i] and evidence >= _EVIDENCE:
                graph[i, j] = _distortion(x, i, j, min_frequency) <= _MAX_DISTORTION
    # A flag gets one rule, from the column that settles it in the most rows.
    flagged = np.flatnonzero(n_settled.any(axis=0))
    graph[n_settled.argmax(axis=0)[flagged], n_columns + flagged] = True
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


def _settles(n_missing: Array, counts: Array, evidence: int = _EVIDENCE) -> Array:
    """Mark each key whose rows all agree on a flag, where chance would not do that."""
    counts = counts[:, None]
    expected = counts * n_missing.sum(axis=0) / max(counts.sum(), 1)
    agrees = (n_missing == 0) | (n_missing == counts)
    return agrees & (abs(n_missing - expected) >= evidence)


def _not_implied(graph: Array, can_bridge: Array) -> Pairs:
    """List the rules that no chain of others gives, by way of some of the columns."""
    steps = csgraph.shortest_path(graph * can_bridge[:, None], "D", unweighted=True)
    is_implied = graph.astype(float) @ (np.isfinite(steps) & (steps > 0)) > 0
    return [(i, j) for i, j in np.argwhere(graph & ~is_implied).tolist()]


def _distortion(x: Array, i: int, j: int, min_frequency: int) -> float:
    """Give the most by which a lookup would lower the share of one of its values.

    Rare keys are left out, and the values that they lead to become rarer with them.
    """
    keys, values = x[~np.isnan(x[:, j])][:, [i, j]].T
    _, key_at, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_kept = (counts[key_at] >= min_frequency) & ~np.isnan(keys)
    value_at = np.unique(values, return_inverse=True)[1]
    kept_shares = np.bincount(value_at, is_kept) / max(is_kept.sum(), 1)
    return float((np.bincount(value_at) / len(values) - kept_shares).max())


def _known_pairs(x: Array, i: int, j: int) -> Array:
    both = x[:, [i, j]]
    return both[~np.isnan(both).any(axis=1)]


def _can_order(schema: Schema, i: int, j: int) -> bool:
    if not {i, j} <= schema.column_bins.keys():
        return False
    first, second = schema.codec_at(i), schema.codec_at(j)
    if isinstance(first, Dates) and isinstance(second, Dates):
        # Each column is counted on its own wall clock.
        return first.clock.zone == second.clock.zone
    return type(first) is type(second) is Binned


def _can_look_up(schema: Schema, i: int, j: int) -> bool:
    coded = {x.start for x in schema.special if isinstance(x, Binned | Category)}
    return i in coded and (j in coded or j >= len(schema.names))


def _parse(texts: Sequence[str], schema: Schema) -> tuple[Pairs, Pairs]:
    """Give the columns of the listed orders, and those of the listed lookups."""
    found: dict[str, Pairs] = {AT_MOST: [], DETERMINES: []}
    columns = {str(name): j for j, name in enumerate(schema.rule_names)}
    for text in texts:
        readings = [
            (word, i, columns[rest])
            for word, (name, i) in product(found, columns.items())
            if (rest := text.removeprefix(name + word)) != text and rest in columns
        ]
        if len(readings) != 1 or readings[0][1] == readings[0][2]:
            raise ValueError(
                f"The constraint {text!r} must be 'a <= b' or 'a determines b', where "
                f"a and b are two of the columns {list(columns)[:20]}. A rule "
                "on missing cells needs add_indicator=True, and names the first of any "
                "columns that are always missing together."
            )
        word, i, j = readings[0]
        if not (_can_order if word == AT_MOST else _can_look_up)(schema, i, j):
            raise ValueError(
                f"The constraint {text!r} does not suit its columns. Both need ordinal "
                "or categorical units, and '<=' compares two numbers, or two dates "
                "of one time zone."
            )
        found[word].append((i, j))
    return found[AT_MOST], found[DETERMINES]


def _in_order(pairs: Pairs, n_columns: int) -> Pairs:
    """Put each rule after those that lead to its first column."""
    graph = np.zeros((n_columns, n_columns))
    for pair in pairs:
        graph[pair] = 1
    n_above = np.isfinite(csgraph.shortest_path(graph, "D")).sum(axis=0)
    return sorted(set(pairs), key=lambda pair: (n_above[pair[1]], pair[1], pair[0]))


def _make_gap(
    x: Array, j: int, orders: Pairs, schema: Schema, min_frequency: int
) -> Gap | None:
    """Give the gap below a column, if it says more than the column's own unit.

    Training draws a missing gap apart from its two ends, which blurs all three. So a
    gap that is often missing is modelled only if many rows lie close to their bound.
    """
    codec: Any = schema.codec_at(j)
    gap = Gap(j, [first for first, second in orders if second == j], codec.bins)
    step = min(schema.column_bins[k].distribution.step for k in (j, *gap.lower))
    sizes = gap.sizes(x)
    sizes = round_to(sizes[np.isfinite(sizes)], step)
    sizes, counts = np.unique(sizes, return_counts=True)
    steps = CLOCK_STEPS if isinstance(codec, Dates) else DECIMAL_STEPS
    if counts.sum() < min_frequency:
        return None
    distribution = Distribution.of(sizes, counts, min_frequency, steps)
    gap = gap._replace(bins=Bins.learn(distribution, codec.requested))
    is_close = counts[sizes <= _CLOSE * codec.bins.spread].sum() > _CLOSE * counts.sum()
    is_known = counts.sum() >= _MOSTLY_KNOWN * len(x)
    return gap if (is_known or is_close) and gap.is_narrower_than(codec.bins) else None


def _make_lookup(
    x: Array,
    i: int,
    j: int,
    schema: Schema,
    min_frequency: int,
    evidence: int = _EVIDENCE,
) -> Lookup:
    both = _known_pairs(x, i, j)
    keys, firsts, at, counts = np.unique(both[:, 0], True, True, True)
    is_kept = counts >= min_frequency
    if j >= len(schema.names):
        is_kept &= _settles(np.bincount(at, both[:, 1])[:, None], counts, evidence)[
            :, 0
        ]
        if not (evidence or is_kept.any()):
            names = schema.rule_names
            raise ValueError(f"No value of {names[i]!r} determines {names[j]}.")
    return Lookup(i, j, keys[is_kept], both[firsts[is_kept], 1], counts[is_kept])
