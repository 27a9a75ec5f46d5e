"""The reconstruction error during training, and the faults that it shows."""

import numpy as np

from .._encoding import Encoder, Rows, as_dense
from .._engine import Engine
from .._model import Model

_DIVERGED = 5  # times the error of the column means
_STUCK = 1e-3  # the most that a dead or saturated unit varies, or could


class Monitor:
    """Scores a fixed set of rows."""

    def __init__(self, rows: Rows, encoder: Encoder, model: Model) -> None:
        self._rows, self._encoder, self._model = rows, encoder, model
        self._total_weight = rows.weights.sum()
        # The divergence is F(x) - x v + F*(v), and the last term never changes.
        layer, independent = model.visible, encoder.independent_inputs()
        self._constant, means = 0.0, np.zeros(layer.size)
        for block in rows.blocks():
            v = layer.clip(as_dense(encoder.encode(block.read(), np.float64)))
            shares = block.weights / self._total_weight
            self._constant += np.einsum("i,ij->", shares, layer.conjugate(v))
            means += np.einsum("i,ij->j", shares, v)
        terms = layer.antiderivative(independent) - independent * means
        # These rows may lack the outliers that set a Gaussian column's scale.
        usual = encoder.variance[encoder.is_gaussian].sum() / 2
        self.baseline = float(max(self._constant + terms.sum(), usual))

    def error(self, engine: Engine) -> float:
        layer, total = self._model.visible, self._constant
        with np.errstate(all="ignore"):  # a diverged model gives NaN, which is reported
            for block in self._rows.blocks():
                v = self._encoder.encode(block.read(), np.float32)
                x = engine.visible_inputs(engine.hidden_means(v))
                x = self._model.guard_inputs(x)
                terms = layer.antiderivative(x) - x * layer.clip(as_dense(v))
                total += np.einsum("i,ij->", block.weights, terms) / self._total_weight
        return float(np.maximum(total, 0))

    def is_far_off(self, error: float) -> bool:
        # A few rows can lie very near the means by chance.
        slack = self._model.visible.size * max(1 / len(self._rows), 1e-3)
        return not error <= _DIVERGED * self.baseline + slack

    def stuck_share(self, engine: Engine) -> float:
        """Give the share of hidden units that sit where their activation is flat."""
        v = as_dense(self._encoder.encode(next(self._rows.blocks()).read(), np.float32))
        if (v == v[0]).all():
            return 0.0
        means = engine.hidden_means(v).astype(np.float64)
        edges = np.stack([means.min(axis=0), means.max(axis=0)])
        hidden = self._model.hidden
        slopes = hidden.variance(hidden.inverse(hidden.clip(edges)))
        is_stuck = (edges[1] - edges[0] < _STUCK) & (slopes.max(axis=0) < _STUCK)
        return float(is_stuck.mean())
