"""What is known of each of the model's columns, from the rows seen so far."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from .._engine.cpu.panels import as_floats
from .._engine.cpu.runtime import kernels
from .._model.observed import with_values
from .._utils.typing import Array
from .distribution import real_span
from .incomplete import cell_blocks, observed_cells, select_cells, stores_cells
from .matrix import Rows, has_missing

# The kernel reads a dense block twice, and 1 MB of it stays in the cache meanwhile.
_DENSE_CELLS = 2**18
_SPARSE_CELLS = 2**24  # A sparse block stores few of its cells, so it can span more.
# On ratings, drawing and skipping the missing cells predict equally well at this share.
_BREAK_EVEN_KNOWN_SHARE = 0.38
# `ColumnStatistics.pooled` explains these three. They are round numbers.
_PRIOR_ROWS = 5
_FEW_CELLS = 20
_LEAST_SPAN = 1 / 8


@dataclass(frozen=True)
class ColumnStatistics:
    """The weighted statistics of each column's known cells, in ``float64``."""

    n_rows: int
    total_weight: float
    mean: Array
    variance: Array
    minimum: Array
    maximum: Array
    is_binary: Array  # Every value is 0 or 1.
    # The weight of each column's known cells. If that is zero, so are its statistics.
    weights: Array
    has_missing: bool

    @classmethod
    def of(cls, rows: Rows) -> Self:
        X = rows.X
        if stores_cells(X):
            parts = (
                cls._of_cells(X.cells(rows.indices[some]), rows.weights[some])
                for some in cell_blocks(X, len(rows))
            )
        elif issparse(rows[:1].read()):
            blocks = rows.blocks(_SPARSE_CELLS)
            parts = (cls._of_sparse(b.read(), b.weights) for b in blocks)
        else:
            # A merge costs as much as several rows, so even a wide block has 32 rows.
            blocks = rows.blocks(max(_DENSE_CELLS, 32 * X.shape[1]))
            parts = (cls._of_dense(b.read(), b.weights) for b in blocks)
        with np.errstate(over="ignore", invalid="ignore"):  # See `check_measurable`.
            return reduce(cls.merge, parts)

    @property
    def known_share(self) -> float:
        """The share of the cells that are not missing."""
        return float(self.weights.mean() / self.total_weight)

    @property
    def is_mostly_missing(self) -> bool:
        """Whether it is better to skip the missing cells than to draw them.

        Drawing them would cost complete rows, and would mostly train on the model's
        noise.
        """
        return 0 < self.known_share < _BREAK_EVEN_KNOWN_SHARE

    @property
    def mean_weight(self) -> float:
        return self.total_weight / self.n_rows

    @property
    def span(self) -> Array:
        """The width of each column's range, which is zero for a constant column."""
        return real_span(self.minimum, self.maximum)

    def pooled(self) -> Self:
        """Add `_PRIOR_ROWS` rows that are like all the cells, if those share a scale.

        An item with one rating would otherwise be a constant. A column is on the shared
        scale if its range holds the grand mean and `_LEAST_SPAN` of the whole range,
        or if it has under `_FEW_CELLS` cells and they lie within that scale.
        """
        is_seen = self.weights > 0
        if not is_seen.any():
            return self
        grand_mean = np.average(self.mean, weights=self.weights)
        whole_span = self.maximum[is_seen].max() - self.minimum[is_seen].min()
        is_alike = (self.minimum <= grand_mean) & (grand_mean <= self.maximum)
        is_alike &= self.span >= _LEAST_SPAN * whole_span
        if np.average(is_alike, weights=self.weights) < 0.5:
            return self

        low = self.minimum[is_alike].min()
        high = self.maximum[is_alike].max()
        is_within = ~is_seen | ((low <= self.minimum) & (self.maximum <= high))
        is_alike |= is_within & (self.weights < _FEW_CELLS * self.mean_weight)
        weights = self.weights * is_alike
        mean = np.average(self.mean, weights=weights)
        variance = np.average(self.variance + (self.mean - mean) ** 2, weights=weights)
        return self.with_cells(
            _PRIOR_ROWS * self.mean_weight * is_alike,
            is_binary=self.is_binary[is_alike].all() | ~is_alike,
            mean=mean,
            variance=variance,
            minimum=low,
            maximum=high,
        )

    def merge(self, other: Self) -> Self:
        """Combine two sets of rows, by the formula of Chan, Golub and LeVeque."""
        weights = self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            shift = other.mean - self.mean
            mean = self.mean + share * shift
            variance = (1 - share) * (self.variance + share * shift**2)
            variance += share * other.variance

        def extreme(pick: np.ufunc, ours: Array, theirs: Array) -> Array:
            # The zeros of a column without known cells are no extremes.
            both = np.where(self.weights > 0, pick(ours, theirs), theirs)
            return np.where(other.weights > 0, both, ours)

        return type(self)(
            self.n_rows + other.n_rows,
            self.total_weight + other.total_weight,
            mean,
            variance,
            extreme(np.minimum, self.minimum, other.minimum),
            extreme(np.maximum, self.maximum, other.maximum),
            self.is_binary & other.is_binary,
            weights,
            self.has_missing or other.has_missing,
        )

    def with_cells(self, weights: Array, **statistics: Any) -> Self:
        """Add cells of these weights and statistics, which count as no further rows."""
        cells = replace(self, n_rows=0, total_weight=0, weights=weights, **statistics)
        return self.merge(cells)

    @classmethod
    def _of_cells(cls, cells: csr_array, row_weights: Array) -> Self:
        """Describe the stored cells, and take the others as missing."""
        n_rows, n_columns = cells.shape
        columns = cells.indices
        values = cells.data.astype(np.float64)

        def column_sums(terms: Array) -> Array:
            return np.bincount(columns, terms, n_columns).astype(np.float64)

        def extreme(pick: np.ufunc) -> Array:
            found = np.zeros(n_columns)
            found[columns] = values  # Any of a column's values will do as a start.
            pick.at(found, columns, values)
            return found

        weights = np.repeat(row_weights, np.diff(cells.indptr))
        totals = column_sums(weights)
        shares = weights / totals[columns]
        mean = column_sums(shares * values)
        return cls(
            n_rows,
            float(row_weights.sum()),
            mean,
            column_sums(shares * (values - mean[columns]) ** 2),
            extreme(np.minimum),
            extreme(np.maximum),
            column_sums((values != 0) & (values != 1)) == 0,
            totals,
            has_missing=cells.nnz < n_rows * n_columns,
        )

    @classmethod
    def _of_sparse(cls, block: Any, weights: Array) -> Self:
        """Describe the stored cells, and add the zeros that are not stored."""
        stored = cls._of_cells(select_cells(block, ~np.isnan(block.data)), weights)
        is_stored = with_values(block, np.ones(block.nnz))
        has_zeros = is_stored.sum(axis=0) < len(weights)
        # The floor keeps rounding from losing the zero of a very light row.
        zero_weights = np.maximum(weights.sum() - weights @ is_stored, weights.min())
        whole = stored.with_cells(
            has_zeros * zero_weights,
            is_binary=True,
            mean=0,
            variance=0,
            minimum=0,
            maximum=0,
        )
        return replace(whole, has_missing=has_missing(block))

    @classmethod
    def _of_dense(cls, block: Any, weights: Array) -> Self:
        out = np.empty((5, block.shape[1]))
        kernels().describe(as_floats(block), weights / weights.sum(), out)
        mean, variance, minimum, maximum, n_not_binary = out
        if np.isnan(mean).any():  # The kernel cannot leave missing cells out.
            return cls._of_cells(observed_cells(block), weights)
        return cls(
            len(block),
            float(weights.sum()),
            mean,
            variance,
            minimum,
            maximum,
            n_not_binary == 0,
            np.full(len(mean), weights.sum()),
            has_missing=False,
        )
