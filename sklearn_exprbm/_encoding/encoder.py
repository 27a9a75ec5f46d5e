"""The scaling from the units of ``X`` to the model's."""

from copy import copy
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array, issparse

from .._engine.cpu.panels import as_floats
from .._engine.cpu.runtime import kernels
from .._model.layer import Layer
from .._model.linear import TableModel
from .._model.rbm import Independent, Model
from .._utils.typing import Array, Matrix
from ..units import Gaussian
from .incomplete import cell_blocks, read_cells
from .matrix import AnyMatrix, Rows, as_dense, read_rows
from .statistics import ColumnStatistics

# The deviation alone would make a rarely lit pixel an outlier of hundreds.
_MAX_SCALES_IN_RANGE = 8
_MAX_OFFSET = 100  # in scales
_CELLS_TO_TRUST = 80  # A column with so many cells of pure noise is trusted by half.
_MARGIN = 2  # deviations beyond the data's range, at which values are clipped


class Encoder:
    """Maps a Gaussian column to ``(x - offset) / scale`` and leaves the others alone.

    A constant Gaussian column has a scale of zero, and is encoded as zero.

    A model that ``skips_missing`` cells is an `ObservedModel`. Its columns may have few
    cells, so their ``statistics`` are pooled; ``column_stats`` has them as they are.
    Two cells of one of its rows have the ``row_correlation``, on average.

    The last ``n_flags`` columns mark which cells are missing. With a ``table_model``,
    the first ``n_linear`` hidden units stand for it, and never change.
    """

    def __init__(
        self,
        layer: Layer,
        column_stats: ColumnStatistics,
        skips_missing: bool = False,
        n_flags: int = 0,
        row_correlation: float = 0.0,
        table_model: TableModel | None = None,
    ) -> None:
        self.layer, self.column_stats = layer, column_stats
        self.skips_missing, self.n_flags = skips_missing, n_flags
        self.row_correlation = row_correlation
        self.table_model = table_model
        self.n_linear = table_model.n_factors if table_model else 0
        self._visible = table_model.curved(layer) if table_model else layer
        statistics = column_stats.pooled() if skips_missing else column_stats
        self.statistics = statistics
        self.is_gaussian = layer.mask(Gaussian)
        span = statistics.span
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
        self.limits = (low, high)
        self._keeps_zeros = self._is_identity and (low <= 0).all() and (high >= 0).all()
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

    def encode_dense(
        self, X: AnyMatrix, rows: slice | Array, dtype: DTypeLike
    ) -> Array:
        """Read and encode some rows, with NaN for their missing cells."""
        return as_dense(self.encode(read_rows(X, rows), dtype))

    def read(self, rows: Rows) -> Matrix:
        """Encode rows for a learner."""
        if self.skips_missing:
            return self.read_cells(rows.X, rows.indices, np.float32)
        return self.encode(rows.read(), np.float32)

    def read_cells(
        self, X: AnyMatrix, rows: slice | Array, dtype: DTypeLike
    ) -> csr_array:
        """Encode the observed cells of some rows."""
        cells = read_cells(X, rows)
        values = (cells.data - self.offset[cells.indices]) * self.gain[cells.indices]
        with np.errstate(over="ignore"):  # the model clips what is too large
            values = values.astype(dtype)
        cells = csr_array((values, cells.indices, cells.indptr), cells.shape)
        return self.without_row_offsets(cells)[0]

    def without_row_offsets(self, cells: csr_array) -> tuple[csr_array, Array]:
        """Take out each row's own level, such as a user's generosity, and give it too.

        The level is the mean of the row's cells, shrunk as a random effect is.
        """
        if not (correlation := self.row_correlation):
            return cells, np.zeros(cells.shape[0])
        counts, sums, _ = self._row_sums(cells)
        offsets = correlation * sums / (1 + correlation * (counts - 1))
        shifts = np.repeat(offsets, np.diff(cells.indptr))
        shifts *= self.is_gaussian[cells.indices]
        values = (cells.data - shifts).astype(cells.dtype)
        return csr_array((values, cells.indices, cells.indptr), cells.shape), offsets

    def pair_sums(self, rows: Rows) -> Array:
        """Count the pairs of cells that share a row, and sum their products."""
        totals = np.zeros(2)
        for some in (rows[x] for x in cell_blocks(rows.X, len(rows))):
            cells = self.read_cells(some.X, some.indices, float)
            counts, sums, squares = self._row_sums(cells)
            # Weigh a row by its cells and not its pairs, or long rows would dominate.
            weights = some.weights / np.maximum(counts, 1)
            totals += np.array([counts * (counts - 1), sums**2 - squares]) @ weights
        return totals

    def shrink(self, inputs: Array, noise: Array, columns: Any = slice(None)) -> Array:
        """Pull predicted inputs towards their columns' own, where cells were few.

        The weights of an item with a handful of ratings are mostly noise.
        """
        n_cells = self.column_stats.weights / self.column_stats.mean_weight
        trust = (n_cells / (n_cells + _CELLS_TO_TRUST * noise))[columns]
        usual = self.independent_inputs()[columns]
        return usual + trust * (inputs - usual)

    def with_row_offsets(self, pair_sums: Array) -> "Encoder":
        n_pairs, products = pair_sums
        return self.with_row_correlation(np.clip(products / (n_pairs or 1), 0, 0.9))

    def with_row_correlation(self, correlation: float) -> "Encoder":
        encoder = copy(self)
        encoder.row_correlation = float(correlation)
        return encoder

    def _row_sums(self, cells: csr_array) -> list[Array]:
        """Give the count, sum and sum of squares of each row's Gaussian cells."""
        columns, n_rows = cells.indices, cells.shape[0]
        values = cells.data.clip(self.low[columns], self.high[columns])
        rows = np.repeat(np.arange(n_rows), np.diff(cells.indptr))
        is_used = self.is_gaussian[columns]
        return [np.bincount(rows, is_used * values**k, n_rows) for k in range(3)]

    def unclipped(self) -> "Encoder":
        """Make a copy under which no value is clipped to the range of the data."""
        encoder = copy(self)
        encoder.high = np.full(self.layer.size, np.inf)
        encoder.low = -encoder.high
        encoder.limits = (encoder.low, encoder.high)
        return encoder

    def updated(self, layer: Layer, column_stats: ColumnStatistics) -> "Encoder":
        """Take in the statistics of more rows."""
        return self.replaced(
            layer, self.column_stats.merge(column_stats), self.table_model
        )

    def replaced(
        self, layer: Layer, column_stats: ColumnStatistics, table: TableModel | None
    ) -> "Encoder":
        """Make an encoder of other columns, which treats missing cells alike."""
        missing = (self.skips_missing, self.n_flags, self.row_correlation)
        return Encoder(layer, column_stats, *missing, table)

    def guess(
        self,
        v: Array,
        rng: np.random.Generator | None = None,
        n_draws: int | None = None,
    ) -> Array:
        """Fill missing cells cheaply: by any table model, and else with their means.

        With ``rng`` that model draws them. If ``n_draws`` is 1, all the rows share
        their random numbers, so that none depends on the others.
        """
        if table := self.table_model:
            deviations = (
                table.model.draw_deviations(n_draws or len(v), rng) if rng else 0.0
            )
            v = table.complete(v, self.layer, deviations)
        return np.where(np.isnan(v), self.mean.astype(v.dtype), v)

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
        visible = self._visible.with_parameters(
            bias=visible_bias, noise_variance=noise_variance
        )
        hidden = hidden.with_parameters(bias=hidden_bias, **hidden.shapes)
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
