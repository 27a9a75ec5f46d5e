"""Learning a table's schema, from summaries that can be merged over shards.

`summarize` looks at the rows, and `learn_schema` looks only at the summary. So a fit on
a cluster learns the same schema as a local one.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._model.layer import Placement
from .._utils.randomness import generator
from .._utils.typing import Array
from ..units import Categorical, Multinomial, Ordinal
from .casting import extended_categories
from .choice import CodecChooser
from .codecs import Category, Codec, Counts, Dates, Numbers, OneHot
from .columns import Column, ColumnError
from .dtypes import ColumnType
from .matrix import block_slices, read_dense
from .schema import Schema, raise_errors
from .table import Table
from .text import check_header

# This bounds the memory of a tally. It is a round number, and far more than the few
# hundred pieces of a `Distribution` need.
MAX_TALLIED_ROWS = 100_000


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

    header: Schema  # This has the names and types of the columns, and no codecs.
    tallies: dict[int, Counter[Any]]  # the values of each column that may need a codec
    groups: dict[tuple[int, ...], Any]  # summaries of the columns that may share a unit
    n_known: Array
    has_fractions: Array
    # This has a row for each shard, with a checksum of where each column is missing.
    # It is 0 for a column that needs no flag.
    checksums: Array
    errors: dict[int, ColumnError]
    warnings: list[str]

    def merge(self, other: Self) -> Self:
        types = list(self.header.types)
        for j, theirs in enumerate(other.header.types):
            # In a shard where a column is empty, its type says nothing.
            if not self.n_known[j] or theirs.scale > types[j].scale:
                types[j] = theirs
        columns = self.tallies.keys() | other.tallies.keys()
        return replace(
            self,
            header=replace(self.header, types=types),
            tallies={j: self.tally(j) + other.tally(j) for j in columns},
            groups={key: x + other.groups[key] for key, x in self.groups.items()},
            n_known=self.n_known + other.n_known,
            has_fractions=self.has_fractions | other.has_fractions,
            checksums=np.vstack([self.checksums, other.checksums]),
            errors=other.errors | self.errors,
        )

    def tally(self, j: int) -> Counter[Any]:
        return self.tallies.get(j, Counter())


def summarize(table: Table, rows: Array, options: Options, max_rows: int) -> Summary:
    """Summarise some rows. A column of many numbers is tallied on ``max_rows``."""
    binned = set(options.binned)
    categorical = set(table.labels)
    groups: dict[tuple[int, ...], Any] = {}
    for unit, placed in options.requested:
        columns = tuple(placed.tolist())
        if isinstance(unit, Ordinal):
            binned.update(columns)
        elif isinstance(unit, Multinomial):
            groups[columns] = Counts.summarize(table, columns, rows)
        elif isinstance(unit, Categorical):
            # These are either one-hot columns of one category, or each a category.
            groups[columns] = OneHot.summarize(table, columns, rows)
            categorical.update(columns)

    types = []
    for j, column in enumerate(table.columns):
        is_usable = j not in table.errors
        types.append(column.type if is_usable else ColumnType("other", None))
        if is_usable and options.ordinal and column.has_exact_numbers:
            binned.add(j)  # Bins keep the cells that they were learned from exactly.

    tallies = {
        j: _tally(table.column(j), rows, max_rows, j in binned)
        for j in (binned | categorical) - table.errors.keys()
    }
    return Summary(
        Schema.blank(table, types),
        tallies,
        groups,
        *_scan_cells(table, rows, options.add_indicator),
        table.errors,
        check_header(table.names, table.frame) if table.library else [],
    )


def _tally(column: Column, rows: Array, max_rows: int, is_binned: bool) -> Counter[Any]:
    tally = column.tally(rows)
    # Bins can be learned from a sample, but a category needs every one of its levels.
    can_sample = column.type.kind == "time" or (is_binned and not column.type.is_label)
    if can_sample and len(tally) > max_rows:
        return column.tally(generator(0).choice(rows, max_rows, replace=False))
    return tally


def _scan_cells(
    table: Table, rows: Array, add_indicator: bool
) -> tuple[Array, Array, Array]:
    """Return a summary's ``n_known``, ``has_fractions`` and ``checksums``."""
    n_columns = table.shape[1]
    n_known = np.zeros(n_columns, int)
    has_fractions = np.zeros(n_columns, bool)
    checksums = np.zeros((1, n_columns), int)
    # A matrix without flags needs none of these, and may be huge.
    if table.library or add_indicator:
        for some in block_slices(len(rows), n_columns):
            cells = read_dense(table.numbers, rows[some])
            is_missing = np.isnan(cells)
            n_known += (~is_missing).sum(axis=0)
            has_fractions |= (np.floor(cells) < cells).any(axis=0)
            for j in np.flatnonzero(is_missing.any(axis=0) & add_indicator):
                where = np.flatnonzero(is_missing[:, j]) + some.start
                checksums[0, j] = zlib.crc32(where.tobytes(), checksums[0, j] + 1)
    return n_known, has_fractions, checksums


def learn_schema(
    options: Options, previous: Schema | None, summary: Summary
) -> tuple[Schema, list[str]]:
    """Return the schema, and warnings, which a cluster's worker could not show.

    A ``previous`` schema is kept, except for the columns that have outgrown it. A
    first fit starts from a schema in which every column is empty.
    """
    previous = previous or _first_schema(options, summary)
    header = summary.header
    requested = {j: unit for unit, some in options.requested for j in some.tolist()}
    codecs: dict[int, Codec | None] = {x.start: x for x in previous.special}
    errors = dict(summary.errors)
    warnings = list(summary.warnings)
    is_empty = (summary.n_known < options.min_frequency) & bool(header.library)

    for j in sorted(summary.tallies.keys() - errors.keys()):
        own = header.types[j] if header.library else ColumnType("real", float)
        if own.is_label and isinstance(requested.get(j), Categorical | Ordinal | None):
            is_empty[j] = True  # Below, this is undone if any label is kept.
        old = previous.codec_at(j)
        was_empty = previous.is_empty[j]
        stays_plain = isinstance(old, Numbers) and not was_empty
        if stays_plain or old.is_group or j in options.settled:
            continue
        chooser = CodecChooser(
            j,
            header.names[j],
            own,
            summary.tallies[j],
            options.min_frequency,
            options.min_number_frequency,
            options.is_chunk,
            warnings,
        )
        unit = requested.get(j, options.ordinal)
        try:
            codecs[j] = chooser.revise(old, was_empty, unit)
        except ColumnError as error:
            errors[j] = error
    raise_errors(errors, summary.warnings)

    special = [codec for _, codec in sorted(codecs.items()) if codec]
    is_empty[[x.start for x in special if isinstance(x, Category | Dates)]] = False
    schema = replace(
        previous,
        special=special,
        is_integer=previous.is_integer & ~summary.has_fractions,
        is_empty=previous.is_empty & is_empty,
    )
    return replace(schema, types=_revise_types(previous, schema, summary)), warnings


def _first_schema(options: Options, summary: Summary) -> Schema:
    """Decide what later chunks cannot change: the groups of columns, and the flags."""
    groups: list[Codec] = []
    for unit, placed in options.requested:
        columns = tuple(placed.tolist())
        if isinstance(unit, Multinomial):
            groups.append(Counts.learn(columns, summary.groups[columns], unit))
        elif isinstance(unit, Categorical) and summary.groups[columns] > 0:
            groups.append(OneHot(columns[0], columns[-1] + 1))
    groups.sort(key=lambda codec: codec.start)
    # Columns that are missing in the same rows share a flag.
    indicators = defaultdict(list)
    for j in np.flatnonzero(summary.checksums.any(axis=0)).tolist():
        indicators[summary.checksums[:, j].tobytes()].append(j)
    return replace(summary.header, special=groups, indicators=list(indicators.values()))


def _revise_types(old: Schema, new: Schema, summary: Summary) -> list[ColumnType]:
    """Return the types in which new rows are written, after the latest rows."""
    types = list(old.types)
    for j, latest in enumerate(summary.header.types if types else []):
        # Earlier rows may not have shown the type that the column needs.
        is_outgrown = (
            old.is_empty[j] != new.is_empty[j]
            or old.is_integer[j] != new.is_integer[j]
            or latest.scale > types[j].scale
        )
        if is_outgrown and old.library == summary.header.library:
            types[j] = latest
        # A category dtype must hold the codec's levels, but not give rare ones away.
        if types[j].kind == "category" and (types[j].categories or latest.categories):
            levels = new.categories[j].levels if j in new.categories else []
            rare = summary.tally(j).keys() - levels
            known = extended_categories(types[j].categories, levels, latest.categories)
            common = tuple(x for x in known if x not in rare)
            types[j] = replace(types[j], categories=common)
    return types
