"""Choosing a codec for each column, from summaries that can be merged over shards."""

import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._model.layer import Placement
from .._utils.randomness import generator
from .._utils.typing import Array
from ..units import Categorical, Multinomial, Ordinal, Unit
from .codecs import Binned, Category, Codec, Counts, Dates, OneHot
from .codecs.base import time_error
from .codecs.category import merge_spellings
from .columns import NUMERIC_KINDS, Column, ColumnError, ColumnType
from .frames import extended_categories
from .matrix import block_slices, read_dense
from .schema import Schema, raise_errors
from .table import Table
from .text import check_categories, check_header

MAX_TALLIED_ROWS = 100_000
ROWS_TO_SETTLE = 50  # A stream's bins are learned anew until they have so many rows.


class Options(NamedTuple):
    """What the parameters ask of the codecs."""

    requested: Sequence[Placement]
    binned: Collection[int]  # These numbers are cut into bins, though nobody asked.
    ordinal: Ordinal | None  # They get this unit, and so do dates.
    add_indicator: bool
    min_frequency: int  # Nothing may show a value that fewer rows of one call hold.
    min_number_frequency: int  # A number that fewer rows hold is spread out.
    is_chunk: bool
    settled: Collection[int] = ()  # A linear model depends on these columns' bins.


@dataclass(frozen=True)
class Summary:
    """What codecs are learned from."""

    names: Sequence[Any]
    library: str | None
    types: list[ColumnType]
    tallies: dict[int, Counter[Any]]  # of the columns that may need a codec
    groups: dict[tuple[int, ...], Any]  # of the columns that may share a unit
    counts: Array  # Each column has so many known cells, and so many fractions.
    patterns: Array  # Columns that are missing in the same rows have the same numbers.
    errors: dict[int, ColumnError]
    doubts: list[str]

    def merge(self, other: Self) -> Self:
        # In a shard where a column is empty, its type says nothing.
        pairs = zip(self.types, other.types, self.counts[0], strict=False)
        columns = self.tallies.keys() | other.tallies.keys()
        return replace(
            self,
            types=[ours if n_known else theirs for ours, theirs, n_known in pairs],
            tallies={j: self.tally(j) + other.tally(j) for j in columns},
            groups={key: x + other.groups[key] for key, x in self.groups.items()},
            counts=self.counts + other.counts,
            patterns=np.vstack([self.patterns, other.patterns]),
            errors=other.errors | self.errors,
        )

    def tally(self, j: int) -> Counter[Any]:
        return self.tallies.get(j, Counter())


def summarize(
    table: Table, rows: Array, options: Options, max_rows: int = MAX_TALLIED_ROWS
) -> Summary:
    """Summarise some rows. A column of many numbers is tallied on ``max_rows``."""
    ordinal = set(options.binned)
    if options.ordinal:  # Bins keep the cells that they were learned from exactly.
        usable = set(range(len(table.columns))) - table.errors.keys()
        ordinal.update(j for j in usable if table.columns[j].has_exact_numbers)
    tallied = ordinal | table.labels
    groups = {}
    for unit, placed in options.requested:
        columns = tuple(placed.tolist())
        if isinstance(unit, Categorical | Multinomial):
            codec = OneHot if isinstance(unit, Categorical) else Counts
            groups[columns] = codec.summarize(table, columns, rows)
        if isinstance(unit, Categorical | Ordinal):
            tallied.update(columns)
        if isinstance(unit, Ordinal):
            ordinal.update(columns)
    tallies = {}
    for j in sorted(tallied - table.errors.keys()):
        column = table.column(j)
        most = max_rows if j in ordinal or column.type.kind == "time" else len(rows)
        tallies[j] = _tally(column, rows, most)
    counts, patterns = np.zeros((2, table.shape[1])), np.zeros((1, table.shape[1]), int)
    if table.library or options.add_indicator:
        for some in block_slices(len(rows), table.shape[1]):
            x = read_dense(table.numbers, rows[some]).astype(float)
            counts += np.sum([x == x, x % 1 > 0], axis=1)
            is_flagged = np.isnan(x).any(axis=0) & options.add_indicator
            for j in np.flatnonzero(is_flagged).tolist():
                where = np.flatnonzero(np.isnan(x[:, j])) + some.start
                patterns[0, j] = zlib.crc32(where.tobytes(), patterns[0, j] + 1)
    types = [
        ColumnType("other", "") if j in table.errors else column.type
        for j, column in enumerate(table.columns)
    ]
    doubts = check_header(table.names, table.frame) if table.library else []
    about = (table.names, table.library, types)
    return Summary(*about, tallies, groups, counts, patterns, table.errors, doubts)


def learn_schema(
    options: Options, earlier: Schema | None, summary: Summary
) -> tuple[Schema, list[str]]:
    """Give the schema, and warnings, which a cluster's worker could not show.

    An ``earlier`` schema is kept, except for the columns that have outgrown it.
    """
    codecs = list(earlier.special) if earlier else _learn_groups(options, summary)
    old = {j: codec for codec in codecs for j in range(codec.start, codec.stop)}
    units = {j: unit for unit, some in options.requested for j in some.tolist()}
    errors, doubts = dict(summary.errors), list(summary.doubts)
    types = list(earlier.types if earlier else summary.types)
    for j in sorted(summary.tallies.keys() - errors.keys()):
        was_empty = earlier is None or earlier.is_empty[j]
        if (j in old and old[j].is_group) or not (j in old or was_empty):
            continue
        if j in options.settled:
            continue
        unit = units.get(j, options.ordinal)
        try:
            codec = _revise(old.get(j), was_empty, j, unit, options, summary, doubts)
        except ColumnError as error:
            errors[j] = error
            continue
        codecs = [x for x in codecs if x.start != j] + ([codec] if codec else [])
    raise_errors(errors, summary.doubts)
    is_integer = summary.counts[1] == 0
    is_empty = summary.counts[0] < options.min_frequency
    is_empty &= bool(summary.library)
    for j in summary.tallies:  # Labels can all be too rare to keep.
        is_label = bool(types) and summary.types[j].kind in ("text", "category")
        if is_label and isinstance(units.get(j), Categorical | Ordinal | None):
            is_empty[j] = True
    is_empty[[x.start for x in codecs if isinstance(x, Category | Dates)]] = False
    special = sorted(codecs, key=lambda codec: codec.start)
    if earlier is None:
        alike: dict[bytes, list[int]] = {}
        for j in np.flatnonzero(summary.patterns.any(axis=0)).tolist():
            alike.setdefault(summary.patterns[:, j].tobytes(), []).append(j)
        types = _with_common_levels(types, special, summary)
        about = (summary.names, summary.library, types)
        return Schema(*about, special, [*alike.values()], is_integer, is_empty), doubts
    if earlier.library == summary.library:
        has_first_fraction = earlier.is_integer & ~is_integer & bool(summary.library)
        has_changed = (earlier.is_empty & ~is_empty) | has_first_fraction
        for j in np.flatnonzero(has_changed).tolist():
            types[j] = summary.types[j]
    types = _with_common_levels(types, special, summary)
    is_integer, is_empty = is_integer & earlier.is_integer, is_empty & earlier.is_empty
    changes: Any = {"special": special, "is_integer": is_integer, "is_empty": is_empty}
    return replace(earlier, types=types, **changes), doubts


def _with_common_levels(
    types: list[ColumnType], codecs: list[Codec], summary: Summary
) -> list[ColumnType]:
    """Let category dtypes hold the codecs' levels, but not give rare ones away."""
    levels = {x.start: x.levels for x in codecs if isinstance(x, Category)}
    types = list(types)
    for j, (dtype, latest) in enumerate(zip(types, summary.types, strict=False)):
        if dtype.kind == "category" and (dtype.categories or latest.categories):
            own = levels.get(j, [])
            rare = summary.tally(j).keys() - own
            known = extended_categories(dtype.categories, own, latest)
            types[j] = dtype._replace(
                categories=tuple(x for x in known if x not in rare)
            )
    return types


def _tally(column: Column, rows: Array, max_rows: int) -> Counter[Any]:
    if not column.is_plain:
        tally = column.tally(rows)
    else:
        x = column.numbers()[rows]
        values, counts = np.unique(x[x == x], return_counts=True)
        tally = Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))
    if len(tally) <= max_rows or column.type.kind in ("text", "category"):
        return tally
    return _tally(column, generator(0).choice(rows, max_rows, replace=False), max_rows)


def _learn_groups(options: Options, summary: Summary) -> list[Codec]:
    codecs: list[Codec] = []
    for unit, placed in options.requested:
        columns = tuple(placed.tolist())
        if isinstance(unit, Multinomial):
            codecs.append(Counts.learn(columns, summary.groups[columns], unit))
        elif isinstance(unit, Categorical) and summary.groups[columns] > 0:
            codecs.append(OneHot(columns[0], columns[-1] + 1))
    return codecs


def _revise(
    old: Codec | None,
    was_empty: bool,
    j: int,
    unit: Unit | None,
    options: Options,
    summary: Summary,
    doubts: list[str],
) -> Codec | None:
    """Give a column's codec, after any earlier rows and these."""
    tally, name = summary.tallies[j], summary.names[j]
    dtype = summary.types[j] if summary.types else ColumnType("real", "float64")
    if isinstance(old, Category):
        later = _learn(j, name, dtype, tally, Categorical(), options, [])
        return old.extended(later) if isinstance(later, Category) else old
    if not isinstance(old, Binned) or was_empty:
        is_settled = old is not None and not tally
        if is_settled:
            return old
        return _learn(j, name, dtype, tally, unit, options, doubts)
    n_rows, is_constant = old.bins.distribution.counts.sum(), len(old.bins.shares) == 1
    if not (n_rows < ROWS_TO_SETTLE or is_constant) or not tally:
        return old
    if dtype.kind not in NUMERIC_KINDS and not isinstance(old, Dates):
        return old
    new = _learn(j, name, dtype, old.tally() + tally, old.requested, options, [])
    return new if type(new) is type(old) else old


def _learn(
    j: int,
    name: Any,
    dtype: ColumnType,
    tally: Counter[Any],
    unit: Unit | None,
    options: Options,
    doubts: list[str],
) -> Codec | None:
    """Choose a column's codec. None leaves it to be read as plain numbers."""
    least = options.min_number_frequency
    keeps_all = options.is_chunk and options.min_frequency == 1
    if keeps_all and tally.total() < ROWS_TO_SETTLE:
        least = 1  # Later chunks must be able to add to these counts.
    if tally.total() < options.min_frequency:  # Even their mean would show the values.
        tally = Counter()
    if dtype.kind == "time" and tally and not isinstance(unit, Categorical | Ordinal):
        raise time_error(name)
    if dtype.kind == "other" and tally:
        raise ColumnError(name, f"holds {dtype.name} values. Convert it, or drop it")
    if isinstance(unit, Ordinal) and not (dtype.categories and options.is_chunk):
        is_numeric = dtype.kind in NUMERIC_KINDS or not tally
        # Integers that are too long for floats to tell apart can only be labels.
        if is_numeric and (len(tally) > 1000 or _floats_are_exact(tally)):
            doubts += _check_integer_dates(tally, name)
            return Binned.learn(j, tally, unit, least)
        may_be_dates = dtype.kind in ("time", "text")
        if may_be_dates and (dates := Dates.from_cells(j, name, tally, unit, least)):
            return dates
    is_label = unit is None and dtype.kind in ("text", "category")
    if not (is_label or isinstance(unit, Categorical | Ordinal)):
        return None
    if not dtype.categories:
        tally = merge_spellings(tally)
        if dtype.kind == "text" and not isinstance(unit, Categorical) and tally:
            doubts += check_categories(tally, name)
    # A later chunk may bring the declared levels that the first one lacks.
    least = 0 if keeps_all and dtype.categories else options.min_frequency
    return Category.learn(j, tally, dtype.categories, least)


def _floats_are_exact(tally: Counter[Any]) -> bool:
    """Tell whether different values stay different as floats."""
    return len(set(map(float, tally))) == len(tally)


def _check_integer_dates(tally: Counter[Any], name: Any) -> list[str]:
    x = np.array(list(tally), float)
    is_date = (x >= 18e6) & (x < 22e6) & (x % 1 == 0) & (abs(x % 100 - 16) <= 15)
    if len(x) < 20 or not (is_date & (abs(x // 100 % 100 - 6.5) < 6)).all():
        return []
    return [
        f"Column {name!r} holds numbers such as {x[0]:.0f}, which look like dates. "
        "Convert it to a date dtype, or new values in it will not be dates."
    ]
