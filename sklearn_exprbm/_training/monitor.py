"""The reconstruction error during training, and the faults that it shows."""

from collections.abc import Callable

import numpy as np

from .._encoding import Encoder, Rows, as_dense
from .._gaps import Products, cell_weights, complete
from .._model import Model
from .._typing import Array, Matrix

_DIVERGED = 5  # times the error of the column means
_MEAN_FIELD_STEPS = 3  # fewer than a score takes, since this follows every epoch
_STUCK = 1e-3  # the most that a dead or saturated unit varies, or could


class Monitor:
    """Scores a fixed set of rows."""

    def __init__(self, rows: Rows, encoder: Encoder, model: Model) -> None:
        self._rows, self._encoder, self._model = rows, encoder, model
        self._total_weight = rows.weights.sum()
        # The divergence is a misfit plus F*(v), and the last term never changes.
        layer, independent = model.visible, encoder.independent_inputs()
        self._constant = 0.0
        for block in rows.blocks():
            v, weights = self._known(encoder.encode(block.read(), np.float64), block)
            self._constant += np.einsum("ij,ij->", weights, layer.conjugate(v))
        # These rows may lack the outliers that set a Gaussian column's scale.
        usual = encoder.variance[encoder.is_gaussian].sum() / 2
        self.baseline = max(self._error(lambda v: independent[None]), float(usual))

    def error(self, engine: Products) -> float:
        def inputs(v: Matrix) -> Array:
            h = engine.hidden_means(self._complete(v, engine))
            return self._model.guard_inputs(engine.visible_inputs(h))

        return self._error(inputs)

    def _error(self, inputs: Callable[[Matrix], Array]) -> float:
        total = self._constant
        with np.errstate(all="ignore"):  # a diverged model gives NaN, which is reported
            for block in self._rows.blocks():
                v = self._encoder.encode(block.read(), np.float32)
                known, weights = self._known(v, block)
                misfits = self._model.visible.misfit(inputs(v), known)
                total += np.einsum("ij,ij->", weights, misfits)
        return float(np.maximum(total, 0))

    def _known(self, v: Matrix, block: Rows) -> tuple[Array, Array]:
        """Give the cells, with zeros for gaps, and each one's weight in the mean."""
        v, weights = as_dense(v), block.weights[:, None] / self._total_weight
        if self._encoder.statistics.has_gaps:
            v, weights = np.nan_to_num(v), weights * cell_weights(v, self._encoder)
        return self._model.visible.clip(v), np.broadcast_to(weights, v.shape)

    def _complete(self, v: Matrix, engine: Products) -> Matrix:
        return complete(v, engine, self._model, self._encoder, _MEAN_FIELD_STEPS)

    def is_far_off(self, error: float) -> bool:
        # A few rows can lie very near the means by chance.
        slack = self._model.visible.size * max(1 / len(self._rows), 1e-3)
        return not error <= _DIVERGED * self.baseline + slack

    def stuck_share(self, engine: Products) -> float:
        """Give the share of hidden units that sit where their activation is flat."""
        v = as_dense(self._encoder.encode(next(self._rows.blocks()).read(), np.float32))
        v = as_dense(self._complete(v, engine))
        if (v == v[0]).all():
            return 0.0
        means = engine.hidden_means(v).astype(np.float64)
        edges = np.stack([means.min(axis=0), means.max(axis=0)])
        hidden = self._model.hidden
        slopes = hidden.variance(hidden.inverse(hidden.clip(edges)))
        is_stuck = (edges[1] - edges[0] < _STUCK) & (slopes.max(axis=0) < _STUCK)
        return float(is_stuck.mean())
