"""What is known of each of the model's columns, from the rows seen so far."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from .._engine.cpu.panels import as_floats
from .._engine.cpu.runtime import kernels
from .._utils.typing import Array
from .distribution import real_span
from .incomplete import cell_blocks, read_cells, stores_cells
from .matrix import Rows, as_dense

_CACHED_CELLS = 2**18  # a second pass over a dense block is cheap at this size
_SPARSE_CELLS = 2**24
_PRIOR_ROWS, _FEW_CELLS = 5, 20
_LEAST_SPAN = 1 / 8  # of all the cells' range, for a column on their scale


@dataclass(frozen=True)
class ColumnStatistics:
    """What is known of each column from the rows seen so far, in ``float64``."""

    n_rows: int
    total_weight: float
    mean: Array
    variance: Array
    minimum: Array
    maximum: Array
    is_binary: Array  # every value is 0 or 1
    # The weight of each column's known cells. If that is zero, so are its statistics.
    weights: Array
    has_missing: bool

    @classmethod
    def of(cls, rows: Rows) -> Self:
        with np.errstate(over="ignore", invalid="ignore"):  # see check_measurable
            if stores_cells(rows.X):
                blocks = (rows[some] for some in cell_blocks(rows.X, len(rows)))
                return reduce(cls.merge, map(cls._of_cells, blocks))
            is_sparse = issparse(rows[:1].read())
            least = max(_CACHED_CELLS, 32 * rows.X.shape[1])
            cells = _SPARSE_CELLS if is_sparse else least
            parts = (cls._of_block(b.read(), b.weights) for b in rows.blocks(cells))
            return reduce(cls.merge, parts)

    @property
    def known_share(self) -> float:
        """The share of the cells that are not missing."""
        return float(self.weights.mean() / self.total_weight)

    @property
    def is_mostly_missing(self) -> bool:
        """Whether it is better to skip the missing cells than to draw them.

        Drawing them would cost complete rows, and would mostly train on the model's
        noise. On ratings, the two predict equally well when about 62% are missing.
        """
        return 0 < self.known_share < 0.38

    @property
    def mean_weight(self) -> float:
        return self.total_weight / self.n_rows

    @property
    def span(self) -> Array:
        """The width of each column's range, which is zero for a constant column."""
        return real_span(self.minimum, self.maximum)

    def pooled(self) -> Self:
        """Add a few rows that are like all the cells, if most columns share one scale.

        An item with one rating would otherwise be a constant.
        """
        if not (is_seen := self.weights > 0).any():
            return self
        shares, spans = self.weights / self.weights.sum(), self.span
        low, high = self.minimum[is_seen].min(), self.maximum[is_seen].max()
        mean = (shares * self.mean).sum()
        is_alike = (self.minimum <= mean) & (mean <= self.maximum)
        is_alike &= spans >= _LEAST_SPAN * (high - low)
        if shares[is_alike].sum() < 0.5:
            return self
        row = self.mean_weight
        low, high = self.minimum[is_alike].min(), self.maximum[is_alike].max()
        is_within = ~is_seen | ((low <= self.minimum) & (self.maximum <= high))
        is_alike |= (self.weights < _FEW_CELLS * row) & is_within
        shares = self.weights * is_alike / (self.weights * is_alike).sum()
        mean = (shares * self.mean).sum()
        variance = (shares * (self.variance + (self.mean - mean) ** 2)).sum()
        moments: Any = (np.full(len(shares), x) for x in (mean, variance, low, high))
        is_binary = self.is_binary[is_alike].all() | ~is_alike
        prior: Any = (*moments, is_binary, _PRIOR_ROWS * row * is_alike, False)
        return self.merge(type(self)(0, 0.0, *prior))

    def merge(self, other: Self) -> Self:
        weights = self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1)
        with np.errstate(over="ignore", invalid="ignore"):  # see check_measurable
            shift = other.mean - self.mean
            ours = (1 - share) * (self.variance + share * shift**2)
            mean, variance = self.mean + share * shift, ours + share * other.variance

        def extreme(pick: np.ufunc, ours: Array, theirs: Array) -> Array:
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

    @classmethod
    def _of_block(cls, block: Any, weights: Array) -> Self:
        whole = (cls._of_sparse if issparse(block) else cls._of_dense)(block, weights)
        if not np.isnan(whole.mean).any():
            return whole
        return cls._with_missing(as_dense(block).astype(np.float64), weights)

    @classmethod
    def _with_missing(cls, block: Array, weights: Array) -> Self:
        is_known = ~np.isnan(block)
        known_weights = np.einsum("i,ij->j", weights, is_known)
        totals = np.where(known_weights > 0, known_weights, 1)
        shares = weights[:, None] * is_known / totals
        values = np.where(is_known, block, 0)
        mean = (shares * values).sum(axis=0)
        return cls(
            len(block),
            float(weights.sum()),
            mean,
            (shares * (is_known * (values - mean)) ** 2).sum(axis=0),
            np.nan_to_num(np.fmin.reduce(block)),
            np.nan_to_num(np.fmax.reduce(block)),
            ((values == 0) | (values == 1)).all(axis=0),
            known_weights,
            has_missing=not is_known.all(),
        )

    @classmethod
    def _of_cells(cls, rows: Rows) -> Self:
        cells, size = read_cells(rows.X, rows.indices), rows.X.shape[1]
        values, columns = cells.data.astype(np.float64), cells.indices
        weights = np.repeat(rows.weights, np.diff(cells.indptr))
        totals = np.bincount(columns, weights, size).astype(np.float64)
        shares = weights / totals[columns]
        mean = np.bincount(columns, shares * values, size).astype(np.float64)
        minimum, maximum = np.full((2, size), np.nan)
        minimum[columns] = maximum[columns] = values
        np.minimum.at(minimum, columns, values)
        np.maximum.at(maximum, columns, values)
        return cls(
            len(rows),
            float(rows.weights.sum()),
            mean,
            np.bincount(columns, shares * (values - mean[columns]) ** 2, size) + 0.0,
            np.nan_to_num(minimum),
            np.nan_to_num(maximum),
            np.bincount(columns, (values != 0) & (values != 1), size) == 0,
            totals,
            has_missing=cells.nnz < len(rows) * size,
        )

    @classmethod
    def _of_dense(cls, block: Any, weights: Array) -> Self:
        out = np.empty((5, block.shape[1]))
        kernels().describe(as_floats(block), weights / weights.sum(), out)
        mean, variance, minimum, maximum, n_others = out
        return cls(
            len(block),
            float(weights.sum()),
            mean,
            variance,
            minimum,
            maximum,
            n_others == 0,
            np.full(len(mean), weights.sum()),
            has_missing=False,
        )

    @classmethod
    def _of_sparse(cls, block: Any, weights: Array) -> Self:
        n_rows, n_columns = block.shape
        block = csr_array(block, dtype=np.float64)
        values, columns = block.data, block.indices
        shares = np.repeat(weights / weights.sum(), np.diff(block.indptr))

        def column_sums(terms: Array | None) -> Array:
            return np.bincount(columns, terms, n_columns).astype(np.float64)

        mean = column_sums(shares * values)
        has_zeros = column_sums(None) < n_rows
        zeros_share = has_zeros * np.maximum(1 - column_sums(shares), 0)
        minimum = np.where(has_zeros, 0, np.inf)
        maximum = np.where(has_zeros, 0, -np.inf)
        np.minimum.at(minimum, columns, values)
        np.maximum.at(maximum, columns, values)
        return cls(
            n_rows,
            float(weights.sum()),
            mean,
            column_sums(shares * (values - mean[columns]) ** 2) + zeros_share * mean**2,
            minimum,
            maximum,
            column_sums((values != 0) & (values != 1)) == 0,
            np.full(n_columns, weights.sum()),
            has_missing=False,
        )
