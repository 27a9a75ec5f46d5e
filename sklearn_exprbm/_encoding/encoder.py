"""The scaling from the units of ``X`` to the model's."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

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
from .matrix import AnyMatrix, Rows, as_dense, read_rows
from .statistics import ColumnStatistics

# A column's range is at most this many scales wide. With its standard deviation as the
# scale, a rarely lit pixel would be an outlier of hundreds.
_MAX_SCALES_IN_RANGE = 8
# With a mean of this many scales, a product in the units of X loses two digits.
_MAX_OFFSET = 100
# Values are clipped this many deviations of the unit's noise beyond the data's range.
_MARGIN = 2


@dataclass(eq=False)
class Encoder:
    """Maps a Gaussian column to ``(x - offset) / scale`` and leaves the others alone.

    A constant Gaussian column has a scale of zero, and is encoded as zero. Only the
    fields are saved, and the other attributes are derived from them.

    These ranges each have a row of lower ends and a row of upper ends:

    - ``edges`` are the extremes of the encoded training rows.
    - ``low`` and ``high`` add a margin to those. The model clips values there.
    - ``limits`` are ``low`` and ``high`` in the units of ``X``.
    - ``valid_range`` is ``low`` and ``high``, cut to the bounds of the units.
    - ``data_range`` drops the margin of real values, for drawing and inferring them.
    """

    layer: Layer
    column_stats: ColumnStatistics
    n_flags: int = 0  # This many of the last columns mark which cells are missing.
    # The first `n_linear` hidden units stand for this model, and never change.
    table_model: TableModel | None = None
    row_correlation: float = 0.0  # Only an `ObservedEncoder` has one.

    skips_missing: ClassVar[bool] = False

    def __post_init__(self) -> None:
        layer = self.layer
        statistics = self.statistics
        self.is_gaussian = layer.mask(Gaussian)
        self.is_discrete = layer.describe(lambda unit: unit.is_discrete)
        self._scales_columns = self.is_gaussian.any()

        span = statistics.span
        spread = np.maximum(np.sqrt(statistics.variance), span / _MAX_SCALES_IN_RANGE)
        # Rounding can put the mean of a constant column outside its range.
        centre = np.clip(statistics.mean, statistics.minimum, statistics.maximum)
        self.offset = np.where(self.is_gaussian, centre, 0)
        self.scale = np.where(self.is_gaussian, spread * (span > 0), 1)
        self.is_constant = self.scale == 0
        self.gain = 1 / np.where(self.is_constant, np.inf, self.scale)
        self.has_small_offsets = (abs(self.offset) * self.gain).max() <= _MAX_OFFSET

        # These are the statistics of the encoded columns.
        self.mean = layer.clip(self._scaled(centre))
        self.variance = statistics.variance * self.gain * self.gain
        extremes = np.stack([statistics.minimum, statistics.maximum])
        self.edges = layer.clip(self._scaled(extremes))

        clip_range = self._clip_range()
        self.low, self.high = clip_range
        self.limits = clip_range * self.scale + self.offset
        self.data_range = np.where(self.is_discrete, clip_range, self.edges)
        allows_zeros = (self.low <= 0).all() and (self.high >= 0).all()
        self._keeps_zeros = allows_zeros and not self._scales_columns

    @cached_property
    def statistics(self) -> ColumnStatistics:
        """The statistics that set the scales, which a subclass may smooth."""
        return self.column_stats

    @property
    def read_share(self) -> float:
        """The share of a row's cells that training reads, drawn ones included."""
        return 1.0

    @property
    def n_linear(self) -> int:
        return self.table_model.n_factors if self.table_model else 0

    @property
    def valid_range(self) -> Array:
        lowest, highest = self.layer.bounds
        return np.array([np.maximum(self.low, lowest), np.minimum(self.high, highest)])

    def encode(self, block: Matrix, dtype: DTypeLike) -> Matrix:
        """Encode rows. Sparse ones stay sparse if zeros mean zeros to the model."""
        if issparse(block) and self._keeps_zeros:
            return csr_array(block.astype(dtype, copy=False))
        values = as_dense(block)
        if self._scales_columns and dtype == np.float32:  # The kernel needs one pass.
            out = np.empty(values.shape, np.float32)
            kernels().scale(as_floats(values), self.offset, self.gain, out)
            return out
        if self._scales_columns:
            values = self._scaled(values)
        with np.errstate(over="ignore"):  # The model clips what is too large.
            return np.ascontiguousarray(values, dtype)

    def encode_dense(
        self, X: AnyMatrix, rows: slice | Array, dtype: DTypeLike
    ) -> Array:
        """Read and encode some rows, with NaN for their missing cells."""
        return as_dense(self.encode(read_rows(X, rows), dtype))

    def encode_rows(
        self, X: AnyMatrix, rows: slice | Array, dtype: DTypeLike
    ) -> Matrix:
        """Read and encode some rows, in the form that this model's passes take."""
        return self.encode(read_rows(X, rows), dtype)

    def read(self, rows: Rows) -> Matrix:
        """Encode rows for training."""
        return self.encode_rows(rows.X, rows.indices, np.float32)

    def unclipped(self) -> Self:
        """Make a copy under which no value is clipped to the range of the data."""
        encoder = copy(self)
        encoder.limits = np.full(self.limits.shape, [[-np.inf], [np.inf]])
        encoder.low, encoder.high = encoder.limits
        return encoder

    def guess(self, v: Array, deviations: Array | float = 0.0) -> Array:
        """Fill missing cells cheaply: by any table model, and else with their means.

        With ``deviations`` from `draw_deviations`, the table model draws the cells.
        """
        if self.table_model:
            v = self.table_model.complete(v, self.layer, deviations)
        return np.where(np.isnan(v), self.mean.astype(v.dtype), v)

    def draw_deviations(self, n_rows: int, rng: np.random.Generator) -> Array | float:
        table = self.table_model
        return table.model.draw_deviations(n_rows, rng) if table else 0.0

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
        """Return the visible inputs that reproduce the column means.

        A mean on a bound is moved in by half a row's share, to keep them finite.
        """
        return self.layer.finite_inverse(self.mean, 0.5 / (self.statistics.n_rows + 1))

    def independent_model(self, hidden: Layer, hidden_means: Array) -> Independent:
        """Return the inputs under which unconnected layers have the data's means."""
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

    def _clip_range(self) -> Array:
        """Return the range of the data, with a margin for the sampler's noise."""
        layer = self.layer
        with np.errstate(invalid="ignore"):  # A group's extremes are no valid row.
            variances = np.fmax(layer.variance(layer.inverse(self.edges)), 1)
        margins = _MARGIN * np.sqrt(variances) * ~self.is_constant
        low, high = self.edges + margins * [[-1], [1]]
        whole = layer.clip(np.array([np.floor(low), np.ceil(high)]))
        clip_range = np.where(self.is_discrete, whole, [low, high])
        for _, start, stop in layer.groups:  # Their total bounds them already.
            clip_range[:, start:stop] = [[-np.inf], [np.inf]]
        return clip_range

    @cached_property
    def _visible(self) -> Layer:
        """The layer, with any curves that a table model adds to its ordinal units."""
        return self.table_model.curved(self.layer) if self.table_model else self.layer
