"""The reconstruction error during training, and the faults that it shows."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from .._encoding import Encoder, Rows, as_dense
from .._encoding.blocks import BLOCK_CELLS
from .._gaps import Products, cell_weights, complete
from .._model import Model
from .._typing import Array, Matrix

MONITORED_ROWS = 256
DIVERGED = 5  # times the error of a constant guess
_MEAN_FIELD_STEPS = 3  # fewer than a score takes, since this follows every epoch
_STUCK = 1e-3  # the most that a dead or saturated unit varies, or could


class Reading(NamedTuple):
    error: float
    baseline: float  # the error of the column means
    limit: float  # beyond which training has diverged


class _Block(NamedTuple):
    v: Matrix
    known: Array  # with zeros for gaps
    weights: Array  # of each cell in the mean


class Monitor:
    """Scores a fixed set of rows."""

    def __init__(self, rows: Rows, encoder: Encoder, model: Model) -> None:
        self._rows, self._encoder, self._model = rows, encoder, model
        self._total_weight = rows.weights.sum()
        self._kept: list[_Block] = []
        if len(rows) * rows.X.shape[1] <= BLOCK_CELLS:
            self._kept = list(self._blocks())
        # The divergence is a misfit plus F*(v), and the last term never changes.
        layer, independent = model.visible, encoder.independent_inputs()
        self._constant = sum(
            np.einsum("ij,ij->", weights, layer.conjugate(known.astype(np.float64)))
            for _, known, weights in self._blocks()
        )
        # These rows may lack the outliers that set a Gaussian column's scale.
        usual = encoder.variance[encoder.is_gaussian].sum() / 2
        self._baseline = max(self._error(lambda v: independent[None]), float(usual))

    def read(self, engine: Products) -> Reading:
        def inputs(v: Matrix) -> Array:
            h = engine.hidden_means(self._complete(v, engine))
            return self._model.guard_inputs(engine.visible_inputs(h))

        # A few rows can lie very near the means by chance.
        slack = self._model.visible.size * max(1 / len(self._rows), 1e-3)
        return Reading(
            self._error(inputs), self._baseline, DIVERGED * self._baseline + slack
        )

    def _error(self, inputs: Callable[[Matrix], Array]) -> float:
        total = self._constant
        with np.errstate(all="ignore"):  # a diverged model gives NaN, which is reported
            for v, known, weights in self._blocks():
                misfits = self._model.visible.misfit(inputs(v), known)
                total += np.einsum("ij,ij->", weights, misfits)
        return float(np.maximum(total, 0))

    def _blocks(self) -> Iterable[_Block]:
        return self._kept or map(self._prepare, self._rows.blocks())

    def _prepare(self, rows: Rows) -> _Block:
        v = self._encoder.read(rows)
        known, weights = as_dense(v), rows.weights[:, None] / self._total_weight
        if self._encoder.statistics.has_gaps:
            weights = weights * cell_weights(known, self._encoder)
            known = np.nan_to_num(known)
        return _Block(
            v, self._model.visible.clip(known), np.broadcast_to(weights, v.shape)
        )

    def _complete(self, v: Matrix, engine: Products) -> Matrix:
        return complete(v, engine, self._model, self._encoder, _MEAN_FIELD_STEPS)

    def stuck_share(self, engine: Products) -> float:
        """Give the share of hidden units that sit where their activation is flat."""
        v = as_dense(self._complete(next(iter(self._blocks())).v, engine))
        if (v == v[0]).all():
            return 0.0
        means = engine.hidden_means(v).astype(np.float64)
        edges = np.stack([means.min(axis=0), means.max(axis=0)])
        hidden = self._model.hidden
        slopes = hidden.variance(hidden.inverse(hidden.clip(edges)))
        is_stuck = (edges[1] - edges[0] < _STUCK) & (slopes.max(axis=0) < _STUCK)
        return float(is_stuck.mean())
