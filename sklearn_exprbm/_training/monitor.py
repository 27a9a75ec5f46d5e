"""The reconstruction error during training, and the faults that it shows."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.table import BLOCK_CELLS, Rows, as_dense, has_missing
from .._inference.missing import Products, cell_weights, complete
from .._model.rbm import Model
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array, Matrix
from .loop import DIVERGED, Evaluation, hold_out
from .settings import Job

MONITORED_ROWS = 256
_MEAN_FIELD_STEPS = 3  # fewer than a score takes, since this follows every epoch
_INACTIVE = 1e-3  # the most that a dead or saturated unit varies, and its slope


class Monitors:
    """Chooses the rows of the loss curve and of the validation curve, and scores them.

    The first are a fixed sample of the training rows. If early stopping has to hold
    rows out, those serve both curves.
    """

    def __init__(
        self, job: Job, rows: Rows, validation: Rows | None, seed: int
    ) -> None:
        self._job, self._validation = job, validation
        if validation is None and (share := job.settings.held_out_share):
            rows, self._validation = hold_out(rows, share, seed)
            self._monitored = self._validation
        else:
            rng = generator(seed, Purpose.MONITOR)
            self._monitored = rows.some(MONITORED_ROWS, rng)
        self.training_rows = rows

    @cached_property
    def monitor(self) -> "Monitor":
        return Monitor(self._monitored, self._job.encoder, self._job.model)

    @cached_property
    def _validator(self) -> "Monitor":
        assert self._validation is not None
        return Monitor(self._validation, self._job.encoder, self._job.model)

    def evaluate(self, engine: Products) -> Evaluation:
        evaluation = held_out = self.monitor.evaluate(engine)
        if self._validation is None:
            return evaluation
        if self._validation is not self._monitored:
            held_out = self._validator.evaluate(engine)
        return evaluation._replace(validation_loss=held_out.loss)


class _Block(NamedTuple):
    """Encoded rows, ready to be scored."""

    v: Matrix
    known: Array  # with zeros for missing values
    weights: Array  # of each cell in the mean


class Monitor:
    """Scores a fixed set of rows."""

    def __init__(self, rows: Rows, encoder: Encoder, model: Model) -> None:
        self._rows, self._encoder, self._model = rows, encoder, model
        self._total_weight = rows.weights.sum()
        self._kept: list[_Block] = []
        if len(rows) * rows.X.shape[1] <= BLOCK_CELLS:
            self._kept = list(self._blocks())
        # The divergence is its input terms plus F*(v), and F*(v) never changes.
        layer, independent = model.visible, encoder.independent_inputs()
        self._constant = sum(
            np.einsum("ij,ij->", weights, layer.conjugate(known.astype(np.float64)))
            for _, known, weights in self._blocks()
        )
        # These rows may lack the outliers that set a Gaussian column's scale.
        usual = encoder.variance[encoder.is_gaussian].sum() / 2
        self._baseline = max(self._error(lambda v: independent[None]), float(usual))

    def evaluate(self, engine: Products) -> Evaluation:
        def inputs(v: Matrix) -> Array:
            h = engine.hidden_means(self._complete(v, engine))
            return self._model.clip_inputs(engine.visible_inputs(h))

        # A few rows can lie very near the means by chance.
        slack = self._model.visible.size * max(1 / len(self._rows), 1e-3)
        limit = DIVERGED * self._baseline + slack
        return Evaluation(self._error(inputs), self._baseline, limit)

    def _error(self, inputs: Callable[[Matrix], Array]) -> float:
        total = self._constant
        with np.errstate(all="ignore"):  # a diverged model gives NaN, which is reported
            for v, known, weights in self._blocks():
                terms = self._model.visible.input_terms(inputs(v), known)
                total += np.einsum("ij,ij->", weights, terms)
        return float(np.maximum(total, 0))

    def _blocks(self) -> Iterable[_Block]:
        return self._kept or map(self._prepare, self._rows.blocks())

    def _prepare(self, rows: Rows) -> _Block:
        v = self._encoder.read(rows)
        known, weights = as_dense(v), rows.weights[:, None] / self._total_weight
        if has_missing(v):
            weights = weights * cell_weights(known, self._encoder)
            known = np.nan_to_num(known)
        known = self._model.visible.clip(known)
        return _Block(v, known, np.broadcast_to(weights, v.shape))

    def _complete(self, v: Matrix, engine: Products) -> Matrix:
        if not has_missing(v):
            return v
        return complete(v, engine, self._model, self._encoder, _MEAN_FIELD_STEPS)

    def inactive_share(self, engine: Products) -> float:
        """Give the share of hidden units that sit where their activation is flat."""
        v = as_dense(self._complete(next(iter(self._blocks())).v, engine))
        if (v == v[0]).all():
            return 0.0
        means = engine.hidden_means(v).astype(np.float64)
        edges = np.stack([means.min(axis=0), means.max(axis=0)])
        hidden = self._model.hidden
        slopes = hidden.variance(hidden.inverse(hidden.clip(edges)))
        is_flat = slopes.max(axis=0) < _INACTIVE
        return float(np.mean(is_flat & (edges[1] - edges[0] < _INACTIVE)))
