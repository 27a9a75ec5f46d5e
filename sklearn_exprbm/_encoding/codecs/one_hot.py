"""Adjacent columns of zeros and ones that are the levels of one category."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._utils.typing import Array, Matrix
from ...units import Categorical, Unit
from ..matrix import as_dense, block_slices, read_dense
from ..table import Table
from .base import Codec


@dataclass(frozen=True)
class OneHot(Codec):
    """Takes the columns if most rows show a level. A row of zeros is missing."""

    is_group = True

    @classmethod
    def summarize(cls, table: Table, columns: Sequence[int], rows: Array) -> float:
        """Return the number of rows that show a level, less the number that do not.

        The result is minus infinity if the columns cannot be one-hot. So a sum over
        shards is positive only if the codec suits the whole table.
        """
        start = columns[0]
        stop = columns[-1] + 1
        if not 1 < len(columns) == stop - start or table.labels & set(columns):
            return -np.inf
        n_hot = 0
        for some in block_slices(len(rows), table.shape[1]):
            x = np.nan_to_num(read_dense(table.numbers, rows[some])[:, start:stop])
            if not (np.isin(x, (0, 1)).all() and (x.sum(axis=1) <= 1).all()):
                return -np.inf
            n_hot += int(x.sum())
        return 2 * n_hot - len(rows)

    def serves(self, requested: Unit) -> bool:
        return isinstance(requested, Categorical)

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        return [(Categorical(), self.stop - self.start)]

    def expand(self, block: Matrix, names: Sequence[Any]) -> Array:
        """Complete each row that shows its level, by a one or by all the zeros."""
        levels = as_dense(block)
        is_missing = np.isnan(levels)
        has_one_left = (levels != 0).sum(axis=1, keepdims=True) == 1
        is_on = (levels == 1) | (is_missing & has_one_left)
        is_shown = is_on.sum(axis=1) == 1
        is_partly_missing = is_missing.any(axis=1) & ~is_missing.all(axis=1)
        if (is_partly_missing & ~is_shown).any():
            raise ValueError(
                f"The one-hot columns from {names[self.start]!r} are one category, so "
                "a row must show its level with a 1, or else be missing in all of them."
            )
        return np.where(is_shown[:, None], is_on, np.nan).astype(levels.dtype)

    def fills(self, means: Array) -> Array:
        return np.eye(self.width, dtype=means.dtype)[means.argmax(axis=1)]
