"""A column of labels, of which the model has a one-hot column for each level."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._utils.typing import Array, Matrix
from ...units import Categorical, Unit
from ..table import Table, as_dense
from .base import Candidate, Codec, Summary

_SPELT_NUMBER = re.compile(r"\s*[-+]?[$€£]?\s*\d[\d.,' ]*(e[-+]?\d+)?\s*%?\s*", re.I)
_SPELT_DATE = re.compile(r"\s*\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?")
_FEW_LEVELS, _MANY_LEVELS = 10, 40


@dataclass(frozen=True)
class Category(Codec):
    """Reads a label as the number of its level, and writes the likeliest level."""

    levels: list[Any]

    dtype_kinds = ("text", "category")
    unit_type = Categorical

    @classmethod
    def summarize(cls, table: Table, columns: Sequence[int], rows: Array) -> Any:
        cells = table.values(columns[0])
        try:
            tally = Counter(cells[row] for row in rows.tolist())
        except TypeError as error:
            raise ValueError(
                f"Column {table.names[columns[0]]!r} holds no categories: {error}."
            ) from error
        del tally[None]
        return tally

    @classmethod
    def learn(cls, candidate: Candidate, summary: Summary) -> Self | None:
        (j,), tally = candidate.columns, summary.parts[candidate]
        declared = summary.types[j].categories if summary.types else ()
        if candidate.unit is None and summary.types[j].kind == "text":
            check_text_is_categories(tally, summary.names[j])
        if declared:  # a later chunk may bring those that the first one lacks
            levels = [x for x in declared if x in tally or not summary.is_complete]
        else:
            levels = [_whole(x) for x in sorted(tally, key=_numbers_first)]
        return cls(j, j + 1, levels) if levels else None

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def unit(self) -> Unit:
        return Categorical()

    def visible_names(self, names: Sequence[Any]) -> Sequence[Any]:
        return [f"{names[self.start]}={level}" for level in self.levels]

    def read(self, table: Table, unseen: list[str]) -> dict[int, Array]:
        index = {level: code for code, level in enumerate(self.levels)} | {None: -1}
        values = table.values(self.start)
        codes = np.array([index.get(value, -2) for value in values], np.float32)
        for row in np.flatnonzero(codes == -2)[:1]:
            unseen.append(f"{values[row]!r} in column {table.names[self.start]!r}")
        return {self.start: np.where(codes < 0, np.nan, codes)}

    def expand(self, block: Matrix, names: Sequence[Any]) -> Array:
        codes = as_dense(block)
        return np.where(np.isnan(codes), codes, codes == np.arange(self.width))

    def means(self, values: Array, total: int | None) -> Array:
        return np.fromiter(self.levels, object)[values.argmax(axis=1), None]


def _numbers_first(level: Any) -> tuple[int, Any]:
    return (0, level) if isinstance(level, int | float) else (1, str(level))


def _whole(level: Any) -> Any:
    return int(level) if isinstance(level, float) and level.is_integer() else level


def check_text_is_categories(tally: Counter[Any], name: object) -> None:
    """Refuse names, ids, and numbers or dates that were read as text."""
    texts = [str(value) for value in tally]
    levels = set(texts)

    def most_are(pattern: re.Pattern[str]) -> bool:
        n_matches = sum(bool(pattern.fullmatch(level)) for level in levels)
        return len(levels) > _FEW_LEVELS and n_matches > 0.8 * len(levels)

    has_decimal_commas = any("," in level for level in levels) and all(
        map(_SPELT_NUMBER.fullmatch, levels)
    )
    share = len(levels) / max(tally.total(), 1)
    if most_are(_SPELT_DATE):
        problem = "dates written as text. Turn them into numbers"
    elif most_are(_SPELT_NUMBER) or has_decimal_commas:
        problem = (
            "numbers written as text. Convert them, as with read_csv's options for "
            "decimal marks and missing values"
        )
    elif (len(levels) >= _FEW_LEVELS and share > 0.9) or (
        len(levels) > _MANY_LEVELS and share > 0.5
    ):
        problem = (
            f"{len(levels)} different texts in {tally.total()} cells, like names or "
            "ids. Drop it"
        )
    else:
        return
    raise ValueError(
        f"Column {name!r} holds {problem}, or give it a category dtype if values such "
        f"as {texts[0]!r} really are categories."
    )
