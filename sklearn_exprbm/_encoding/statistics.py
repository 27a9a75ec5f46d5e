"""Running statistics of the columns."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from .._typing import Array
from .blocks import Rows, as_dense

_CACHED_CELLS = 2**17  # several passes over a dense block are cheap at this size
_SPARSE_CELLS = 2**24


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
    has_gaps: bool

    @classmethod
    def of(cls, rows: Rows) -> Self:
        with np.errstate(over="ignore", invalid="ignore"):  # see check_measurable
            is_sparse = issparse(rows[:1].read())
            cells = (
                _SPARSE_CELLS if is_sparse else max(_CACHED_CELLS, 32 * rows.X.shape[1])
            )
            parts = (cls._of_block(b.read(), b.weights) for b in rows.blocks(cells))
            return reduce(cls.merge, parts)

    def merge(self, other: Self) -> Self:
        weights = self.weights + other.weights
        share = other.weights / np.where(weights > 0, weights, 1)
        shift = other.mean - self.mean

        def extreme(pick: np.ufunc, ours: Array, theirs: Array) -> Array:
            both = np.where(self.weights > 0, pick(ours, theirs), theirs)
            return np.where(other.weights > 0, both, ours)

        return type(self)(
            self.n_rows + other.n_rows,
            self.total_weight + other.total_weight,
            self.mean + share * shift,
            (1 - share) * (self.variance + share * shift**2) + share * other.variance,
            extreme(np.minimum, self.minimum, other.minimum),
            extreme(np.maximum, self.maximum, other.maximum),
            self.is_binary & other.is_binary,
            weights,
            self.has_gaps or other.has_gaps,
        )

    @classmethod
    def _of_block(cls, block: Any, weights: Array) -> Self:
        whole = (cls._of_sparse if issparse(block) else cls._of_dense)(block, weights)
        if not np.isnan(whole.mean).any():
            return whole
        return cls._with_gaps(as_dense(block).astype(np.float64), weights)

    @classmethod
    def _with_gaps(cls, block: Array, weights: Array) -> Self:
        is_known = ~np.isnan(block)
        known_weights = np.einsum("i,ij->j", weights, is_known)
        shares = (
            weights[:, None] * is_known / np.where(known_weights > 0, known_weights, 1)
        )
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
            has_gaps=not is_known.all(),
        )

    @classmethod
    def _of_dense(cls, block: Any, weights: Array) -> Self:
        shares = weights / weights.sum()
        values = block.astype(np.float64, order="C")
        # einsum, unlike @, leaves BLAS's threads asleep: they would fight the engine's.
        mean = np.einsum("i,ij->j", shares, values)
        values -= mean
        values *= values
        return cls(
            len(block),
            float(weights.sum()),
            mean,
            np.einsum("i,ij->j", shares, values),
            block.min(axis=0).astype(np.float64),
            block.max(axis=0).astype(np.float64),
            ((block == 0) | (block == 1)).all(axis=0),
            np.full(len(mean), weights.sum()),
            has_gaps=False,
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
            has_gaps=False,
        )
