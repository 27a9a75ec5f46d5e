"""A column of labels, of which the model has a one-hot column for each level."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._utils.typing import Array, Matrix
from ...units import Categorical, Ordinal, Unit
from ..levels import LevelIndex, spelling
from ..report import Report, column_error
from ..table import Table, as_dense
from ..text import check_categories
from .base import Candidate, Codec, Summary


@dataclass(frozen=True)
class Category(Codec):
    """Reads a label as the number of its level, and writes the likeliest level.

    The ``unused`` levels are declared by the dtype, but no training row had them. The
    model knows nothing of such a cell, but nothing overwrites it.
    """

    levels: list[Any]
    unused: list[Any]

    dtype_kinds = ("text", "category")
    unit_type = Categorical
    ordinal_kinds = dtype_kinds

    @classmethod
    def summarize(cls, table: Table, columns: Sequence[int], rows: Array) -> Any:
        cells = table.values(columns[0])
        return _tally([cells[row] for row in rows.tolist()], table.names[columns[0]])

    @classmethod
    def learn(
        cls, candidate: Candidate, summary: Summary, report: Report
    ) -> Self | None:
        (j,), tally = candidate.columns, summary.parts[candidate]
        declared = summary.types[j].categories if summary.types else ()
        if declared:  # a later chunk may bring those that the first one lacks
            levels = [x for x in declared if x in tally or not summary.is_complete]
            unused = [x for x in declared if x not in tally and summary.is_complete]
        else:
            tally = _merge_spellings(tally)
            if candidate.unit != Categorical() and summary.types[j].kind == "text":
                check_categories(tally, summary.names[j], summary.library, report)
            levels, unused = [_whole(x) for x in sorted(tally, key=_numbers_first)], []
        return cls(j, j + 1, levels, unused) if levels else None

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        return [(Categorical(), len(self.levels))]

    def serves(self, asked: Unit) -> bool:
        return isinstance(asked, Categorical | Ordinal)  # labels have no order

    def visible_names(self, names: Sequence[Any]) -> Sequence[Any]:
        return [f"{names[self.start]}={level}" for level in self.levels]

    def read(self, table: Table, report: Report) -> dict[int, Array]:
        cells, name = table.values(self.start), table.names[self.start]
        codes = self._codes(table, cells)
        if unseen := [repr(x) for x in codes if np.isnan(codes[x])]:
            more = f" and {len(unseen) - 5} more" if len(unseen) > 5 else ""
            report.unseen.append(f"{', '.join(unseen[:5])}{more} in column {name!r}")
        for value in [x for x in codes if codes[x] >= self.width][:1]:
            report.unused.append(
                f"{value!r} in column {name!r}, which its dtype only declared"
            )
        return {self.start: np.array([codes.get(x, np.nan) for x in cells], np.float32)}

    def expand(self, block: Matrix, names: Sequence[Any]) -> Array:
        codes = as_dense(block)
        codes[codes >= self.width] = np.nan
        return np.where(np.isnan(codes), codes, codes == np.arange(self.width))

    def means(self, values: Array, total: int | None) -> Array:
        return np.fromiter(self.levels, object)[values.argmax(axis=1), None]

    def spellings(self, table: Table) -> dict[Any, Any]:
        cells = [*table.types[self.start].categories, *table.values(self.start)]
        codes = reversed(self._codes(table, cells).items())
        return {self.levels[int(code)]: x for x, code in codes if code < self.width}

    def _codes(self, table: Table, cells: list[Any]) -> dict[Any, float]:
        """Give the number of each distinct value's level, or NaN if it has none."""
        levels, name = [*self.levels, *self.unused], table.names[self.start]
        index, codes = LevelIndex(levels, table.precision(self.start)), {}
        for value in _tally(cells, name):
            found = index.find(value)
            if len(found) > 1:
                raise column_error(
                    name,
                    f"holds {value!r}, which may be any of the levels "
                    f"{[levels[code] for code in found]}. Read it with the dtype that "
                    "it had in fit",
                )
            codes[value] = found[0] if found else np.nan
        return codes


def _tally(cells: list[Any], name: Any) -> Counter[Any]:
    try:
        tally = Counter(cells)
    except TypeError as error:
        raise column_error(name, f"holds no categories ({error}). Drop it") from error
    del tally[None]
    return tally


def _merge_spellings(tally: Counter[Any]) -> Counter[Any]:
    """Count values that are spelt alike as the commonest of them."""
    commonest: dict[str, Any] = {}
    for value in sorted(tally, key=lambda x: (-tally[x], repr(x))):
        commonest.setdefault(spelling(_whole(value)), value)
    merged = Counter[Any]()
    for value, count in tally.items():
        merged[commonest[spelling(_whole(value))]] += count
    return merged


def _numbers_first(level: Any) -> tuple[int, Any]:
    return (0, level) if isinstance(level, int | float) else (1, str(level))


def _whole(level: Any) -> Any:
    is_whole = isinstance(level, float) and level.is_integer() and abs(level) < 2**53
    return int(level) if is_whole else level
