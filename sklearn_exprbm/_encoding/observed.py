"""The encoder of a model that reads only the observed cells, as of ratings."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from .._model.observed import row_numbers, with_values
from .._utils.typing import Array
from .encoder import Encoder
from .incomplete import cell_blocks, read_cells
from .matrix import AnyMatrix, Rows
from .statistics import ColumnStatistics

_CELLS_TO_TRUST = 80  # A column with this many cells of pure noise is trusted by half.
_MAX_ROW_CORRELATION = 0.9  # At 1, a row's offset would take away all of a lone cell.


class ObservedEncoder(Encoder):
    """Encodes rows for an `ObservedModel`, as CSR that stores their observed cells.

    It also takes out each row's own level, such as a user's generosity.
    """

    skips_missing = True

    @cached_property
    def statistics(self) -> ColumnStatistics:
        """The statistics, pooled because a column may have very few cells."""
        return self.column_stats.pooled()

    @property
    def read_share(self) -> float:
        return self.column_stats.known_share

    def encode_rows(
        self, X: AnyMatrix, rows: slice | Array, dtype: DTypeLike
    ) -> csr_array:
        cells = read_cells(X, rows)
        values = (cells.data - self.offset[cells.indices]) * self.gain[cells.indices]
        with np.errstate(over="ignore"):  # The model clips what is too large.
            cells = with_values(cells, values.astype(dtype))
        return self.without_row_offsets(cells)[0]

    def without_row_offsets(self, cells: csr_array) -> tuple[csr_array, Array]:
        """Return the cells less their rows' offsets, and those offsets.

        An offset is the best linear prediction of a random effect. For ``n`` cells and
        the row correlation ``r``, that is ``r * sum(cells) / (1 + r * (n - 1))``.
        """
        correlation = self.row_correlation
        if not correlation:
            return cells, np.zeros(cells.shape[0])
        counts, sums, _ = self._row_sums(cells)
        offsets = correlation * sums / (1 + correlation * (counts - 1))
        shifts = offsets[row_numbers(cells)] * self.is_gaussian[cells.indices]
        return with_values(cells, (cells.data - shifts).astype(cells.dtype)), offsets

    def sum_pairs(self, rows: Rows) -> Array:
        """Count the pairs of cells that share a row, and sum their products."""
        totals = np.zeros(2)
        for some in cell_blocks(rows.X, len(rows)):
            cells = self.encode_rows(rows.X, rows.indices[some], float)
            counts, sums, squares = self._row_sums(cells)
            # Weigh a row by its cells and not its pairs, or long rows would dominate.
            weights = rows.weights[some] / np.maximum(counts, 1)
            totals += np.array([counts * (counts - 1), sums**2 - squares]) @ weights
        return totals

    def with_row_offsets(self, n_pairs: float, products: float) -> Self:
        """Set the row correlation from the totals of `sum_pairs`."""
        correlation = np.clip(products / (n_pairs or 1), 0, _MAX_ROW_CORRELATION)
        return replace(self, row_correlation=float(correlation))

    def shrink(
        self, inputs: Array, noise: Array, columns: slice | Array = np.s_[:]
    ) -> Array:
        """Pull predicted inputs towards their columns' own, where cells were few.

        The weights of an item with a handful of ratings are mostly noise.
        """
        n_cells = self.column_stats.weights / self.column_stats.mean_weight
        trust = n_cells / (n_cells + _CELLS_TO_TRUST * noise)
        usual = self.independent_inputs()[columns]
        return usual + trust[columns] * (inputs - usual)

    def _row_sums(self, cells: csr_array) -> list[Array]:
        """Return the count, sum and sum of squares of each row's Gaussian cells."""
        columns = cells.indices
        values = cells.data.clip(self.low[columns], self.high[columns])
        is_used = self.is_gaussian[columns]
        rows = row_numbers(cells)
        return [
            np.bincount(rows, is_used * values**k, cells.shape[0]) for k in range(3)
        ]
