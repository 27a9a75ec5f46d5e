"""The scaling of columns between the units of ``X`` and those of the model."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array, issparse

from .._layer import Layer
from .._model import Independent
from .._typing import Array, Matrix
from ..units import Gaussian
from .blocks import Rows, as_dense
from .statistics import ColumnStatistics

# The deviation alone would make a rarely lit pixel an outlier of hundreds.
_MAX_SCALES_IN_RANGE = 8
_GUARD_DEVIATIONS = 2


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
        self.edges = layer.clip(
            self._scaled(np.stack([statistics.minimum, statistics.maximum]))
        )
        self.low, self.high = self._guard()
        # Drawn or inferred real values may be kept to the data's own range.
        is_discrete = layer.describe(lambda unit: unit.is_discrete)
        low, high = np.where(is_discrete, [self.low, self.high], self.edges)
        self.confines = (low, high)
        self._is_identity = not self.is_gaussian.any()
        self._keeps_zeros = self._is_identity and bool(
            (self.low <= 0).all() and (self.high >= 0).all()
        )

    def encode(self, block: Matrix, dtype: DTypeLike) -> Matrix:
        """Encode rows. Sparse ones stay sparse if zeros mean zeros to the model."""
        if issparse(block) and self._keeps_zeros:
            return csr_array(block.astype(dtype, copy=False))
        values = as_dense(block)
        if not self._is_identity:
            values = self._scaled(values)
        with np.errstate(over="ignore"):  # the guard clips what is too large
            return np.ascontiguousarray(values, dtype)

    def read(self, rows: Rows) -> Matrix:
        """Encode rows for an engine."""
        return self.encode(rows.read(), np.float32)

    def decode(self, values: Array) -> Array:
        return self.layer.clip(values * self.scale + self.offset)

    def independent_inputs(self) -> Array:
        """Give the visible inputs that reproduce the column means.

        Half a row's worth of doubt keeps them finite where a mean lies on a bound.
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

    def _guard(self) -> tuple[Array, Array]:
        """Give the range of the data, with a margin for the sampler's noise."""
        layer, edges = self.layer, self.edges
        with np.errstate(invalid="ignore"):  # a group's edges are no row of it
            deviations = np.sqrt(np.fmax(layer.variance(layer.inverse(edges)), 1))
        margins = _GUARD_DEVIATIONS * deviations * ~self.is_constant
        low, high = edges[0] - margins[0], edges[1] + margins[1]
        is_discrete = layer.describe(lambda unit: unit.is_discrete)
        low = np.where(is_discrete, layer.clip(np.floor(low)), low)
        high = np.where(is_discrete, layer.clip(np.ceil(high)), high)
        for _, start, stop in layer.groups:  # their total keeps them in check
            low[start:stop], high[start:stop] = -np.inf, np.inf
        return low, high
