"""A column of labels, of which the model has a one-hot column for each level."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._utils.typing import Array, Matrix
from ...units import Categorical, Unit
from ..columns import Column, ColumnError, take_objects
from ..levels import LevelIndex, spelling
from ..matrix import as_dense
from .base import Codec

UNSEEN = -1
"""The number of a cell that is known, but is none of the levels."""


@dataclass(frozen=True)
class Category(Codec):
    """Reads a label as the position of its level, and writes the level as it was."""

    levels: list[Any]
    # Levels were left out, because they were too rare or only declared by the dtype.
    # An unseen value may then be one of those, so it gets no warning.
    is_partial: bool = False
    hides_levels: bool = False  # Some training rows held a level that was left out.
    rare_share: float = 0.0  # This share of new rows may be expected to have no level.

    reads_numbers = True

    @classmethod
    def learn(
        cls, j: int, tally: Counter[Any], declared: Sequence[Any], min_frequency: int
    ) -> Self | None:
        """Keep the levels that enough rows hold, in any declared order."""
        everything = declared or sorted(map(_as_integer, tally), key=_numbers_first)
        levels = [x for x in everything if tally[x] >= min_frequency]
        if not levels:
            return None
        is_partial = len(levels) < len(everything)
        hides_levels = any(count < min_frequency for count in tally.values())
        # New labels turn up as often as those seen once: the Good-Turing estimate.
        n_rare = sum(n for n in tally.values() if n < max(min_frequency, 2))
        rare_share = n_rare / max(tally.total(), 1)
        return cls(j, j + 1, levels, is_partial, hides_levels, rare_share)

    def extended(self, later: Self) -> Self:
        """Add the levels of later rows."""
        index = LevelIndex(self.levels)
        new = [level for level in later.levels if not index.find(level)]
        return replace(
            self,
            levels=self.levels + new,
            is_partial=self.is_partial or later.is_partial,
            hides_levels=self.hides_levels or later.hides_levels,
            rare_share=min(self.rare_share, later.rare_share),
        )

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        return [(Categorical(), len(self.levels))]

    def visible_names(self, names: Sequence[Any]) -> Sequence[Any]:
        return [f"{names[self.start]}={level}" for level in self.levels]

    def read(self, column: Column) -> Array:
        index = LevelIndex(self.levels, column.type.is_single)
        codes = []
        for value in column.values:
            found = index.find(value)
            if len(found) > 1:
                levels = [self.levels[code] for code in found]
                raise ColumnError(
                    column.name,
                    f"holds {value!r}, which may be any of the levels {levels}. Read "
                    "it with the dtype that it had in fit",
                )
            codes.append(found[0] if found else UNSEEN)
        return column.spread(codes).astype(np.float32)

    def expand(self, block: Matrix, names: Sequence[Any]) -> Array:
        codes = as_dense(block)
        codes[codes == UNSEEN] = np.nan
        return np.where(np.isnan(codes), codes, codes == np.arange(self.width))

    def means(self, values: Array, total: int | None) -> Array:
        return values.argmax(axis=1)[:, None].astype(float)

    def write(self, numbers: Array, like: Column | None = None) -> Array:
        return take_objects(self.levels, np.nan_to_num(numbers, nan=-1).astype(np.intp))


def merge_spellings(tally: Counter[Any]) -> Counter[Any]:
    """Count values that are spelt alike as the commonest of them."""
    commonest: dict[str, Any] = {}
    # Ties go by the text, so that the order of the rows does not matter.
    for value in sorted(tally, key=lambda x: (-tally[x], repr(x))):
        commonest.setdefault(spelling(_as_integer(value)), value)
    merged = Counter[Any]()
    for value, count in tally.items():
        merged[commonest[spelling(_as_integer(value))]] += count
    return merged


def _numbers_first(level: Any) -> tuple[int, Any]:
    return (0, level) if isinstance(level, int | float) else (1, str(level))


def _as_integer(level: Any) -> Any:
    """Turn 1.0 into 1, since a column of integers becomes floats if it has a gap."""
    is_integer = isinstance(level, float) and level.is_integer() and abs(level) < 2**53
    return int(level) if is_integer else level
