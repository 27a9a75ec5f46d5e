"""The columns' statistics, and the scaling from the units of ``X`` to the model's."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array, issparse

from .._engine.cpu.panels import as_floats
from .._engine.cpu.runtime import kernels
from .._model.layer import Layer
from .._model.rbm import Independent, Model
from .._utils.typing import Array, Matrix
from ..units import Gaussian
from .table import Rows, as_dense

_CACHED_CELLS = 2**18  # a second pass over a dense block is cheap at this size
_SPARSE_CELLS = 2**24
# The deviation alone would make a rarely lit pixel an outlier of hundreds.
_MAX_SCALES_IN_RANGE = 8
_MAX_OFFSET = 100  # in scales
_MARGIN = 2  # deviations beyond the data's range, at which values are clipped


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
            is_sparse = issparse(rows[:1].read())
            least = max(_CACHED_CELLS, 32 * rows.X.shape[1])
            cells = _SPARSE_CELLS if is_sparse else least
            parts = (cls._of_block(b.read(), b.weights) for b in rows.blocks(cells))
            return reduce(cls.merge, parts)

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


class Encoder:
    """Maps a Gaussian column to ``(x - offset) / scale`` and leaves the others alone.

    A constant Gaussian column has a scale of zero, and is encoded as zero.
    """

    def __init__(self, layer: Layer, statistics: ColumnStatistics) -> None:
        self.layer, self.statistics = layer, statistics
        self.is_gaussian = layer.mask(Gaussian)
        span = statistics.maximum - statistics.minimum
        spread = np.maximum(np.sqrt(statistics.variance), span / _MAX_SCALES_IN_RANGE)
        centre = np.clip(statistics.mean, statistics.minimum, statistics.maximum)
        self.offset = np.where(self.is_gaussian, centre, 0)
        self.scale = np.where(self.is_gaussian, spread * (span > 0), 1)
        self.is_constant = self.scale == 0
        self.gain = ~self.is_constant / np.where(self.is_constant, 1, self.scale)
        self.mean = layer.clip(self._scaled(centre))
        self.variance = statistics.variance * self.gain * self.gain
        extremes = np.stack([statistics.minimum, statistics.maximum])
        self.edges = layer.clip(self._scaled(extremes))
        self.is_discrete = layer.describe(lambda unit: unit.is_discrete)
        self.low, self.high = self._clip_range()
        # Drawn or inferred real values may be kept to the data's own range.
        low, high = np.where(self.is_discrete, [self.low, self.high], self.edges)
        self.data_range = (low, high)
        self._is_identity = not self.is_gaussian.any()
        # The range that values are clipped to, in the units of X.
        low, high = (x * self.scale + self.offset for x in (self.low, self.high))
        self.limits, self.allows_zeros = (
            (low, high),
            (low <= 0).all() & (high >= 0).all(),
        )
        self._keeps_zeros = self._is_identity and self.allows_zeros
        # Otherwise the terms of a product in the units of X would cancel.
        self.is_near_zero = (abs(self.offset) * self.gain).max() <= _MAX_OFFSET

    def encode(self, block: Matrix, dtype: DTypeLike) -> Matrix:
        """Encode rows. Sparse ones stay sparse if zeros mean zeros to the model."""
        if issparse(block) and self._keeps_zeros:
            return csr_array(block.astype(dtype, copy=False))
        values = as_dense(block)
        if not self._is_identity and dtype == np.float32:
            out = np.empty(values.shape, np.float32)
            kernels().scale(as_floats(values), self.offset, self.gain, out)
            return out
        if not self._is_identity:
            values = self._scaled(values)
        with np.errstate(over="ignore"):  # the model clips what is too large
            return np.ascontiguousarray(values, dtype)

    def read(self, rows: Rows) -> Matrix:
        """Encode rows for an engine."""
        return self.encode(rows.read(), np.float32)

    def decode(self, values: Array) -> Array:
        return self.layer.clip(values * self.scale + self.offset)

    def model(
        self,
        hidden: Layer,
        weights: Array,
        visible_bias: Array,
        hidden_bias: Array,
        noise_variance: Array,
    ) -> Model:
        """Make a model of the encoded columns."""
        visible = self.layer.with_parameters(
            bias=visible_bias, noise_variance=noise_variance
        )
        hidden = hidden.with_parameters(bias=hidden_bias)
        return Model(visible, hidden, weights, self.low, self.high)

    def stays_at_bound(self) -> Array:
        """Mark the columns that are constant at a bound of their unit."""
        low, high = self.edges
        return (low == high) & np.equal(self.layer.bounds, low).any(axis=0)

    def independent_inputs(self) -> Array:
        """Give the visible inputs that reproduce the column means.

        A mean on a bound is moved in by half a row's share, to keep them finite.
        """
        return self.layer.finite_inverse(self.mean, 0.5 / (self.statistics.n_rows + 1))

    def independent_model(self, hidden: Layer, hidden_means: Array) -> Independent:
        inputs = hidden.finite_inverse(hidden_means.astype(np.float64))
        return Independent(self.independent_inputs(), inputs)

    @property
    def log_scale(self) -> float:
        """What a log-density loses on its way to the units of ``X``."""
        return np.log(self.scale[~self.is_constant]).sum()

    def _scaled(self, values: Array) -> Array:
        scaled = np.subtract(values, self.offset, dtype=np.float64)
        scaled *= self.gain
        return scaled

    def _clip_range(self) -> tuple[Array, Array]:
        """Give the range of the data, with a margin for the sampler's noise."""
        layer, edges = self.layer, self.edges
        with np.errstate(invalid="ignore"):  # a group's extremes are no valid row
            deviations = np.sqrt(np.fmax(layer.variance(layer.inverse(edges)), 1))
        margins = _MARGIN * deviations * ~self.is_constant
        low, high = edges[0] - margins[0], edges[1] + margins[1]
        low = np.where(self.is_discrete, layer.clip(np.floor(low)), low)
        high = np.where(self.is_discrete, layer.clip(np.ceil(high)), high)
        for _, start, stop in layer.groups:  # their total bounds them already
            low[start:stop], high[start:stop] = -np.inf, np.inf
        return low, high
