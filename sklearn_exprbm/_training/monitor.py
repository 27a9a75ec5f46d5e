"""The reconstruction error during training, and the faults that it shows."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._encoding.encoder import Encoder
from .._encoding.incomplete import cell_blocks, select_cells
from .._encoding.matrix import (
    BLOCK_CELLS,
    Rows,
    as_dense,
    has_missing,
)
from .._engine.cpu.engine import CompiledEngine
from .._inference.conditional import Conditional, cell_weights
from .._model.observed import ObservedModel
from .._model.rbm import Model, Products
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array, Matrix
from . import auto
from .dataset import Dataset, hold_out
from .loop import DIVERGED, Evaluation
from .params import RBMParams

MONITORED_ROWS = 256
_FOLDS, _ENOUGH_CELLS = 5, 30_000
_MAX_CANCELLATION = 30  # This costs under two of the seven digits of a float32.
_INACTIVE = 1e-3  # the most that a dead or saturated unit varies, and its slope


class Monitors:
    """Chooses the rows of the loss curve and of the validation curve, and scores them.

    The loss curve follows a fixed sample of the training rows. If early stopping has to
    hold rows out, those rows serve both curves. ``make`` gives the monitor of some
    rows, and is told whether they are held out.
    """

    def __init__(
        self,
        data: Dataset,
        params: RBMParams,
        seed: int,
        make: Callable[[Rows, bool], "Monitor"],
    ) -> None:
        rows = data.rows
        self._validator: Monitor | None = None
        if data.validation is None and params.held_out_share:
            rows, held_out = hold_out(rows, params.held_out_share, seed)
            self.monitor = self._validator = make(held_out, True)
        else:
            some = rows.some(MONITORED_ROWS, generator(seed, Purpose.MONITOR))
            self.monitor = make(some, False)
        if data.validation:
            self._validator = make(data.validation.rows, True)
        self.training_rows = rows

    def evaluate(self, engine: Products) -> Evaluation:
        evaluation = held_out = self.monitor.evaluate(engine)
        if self._validator is None:
            return evaluation
        if self._validator is not self.monitor:
            held_out = self._validator.evaluate(engine)
        return evaluation._replace(validation_loss=held_out.loss)


class Block(NamedTuple):
    """Encoded rows, ready to be scored."""

    v: Matrix
    known: Array  # with zeros for missing values
    weights: Array  # of each cell in the mean


class Monitor:
    """Scores a fixed set of rows: if it ``hides`` cells, on those cells alone."""

    def __init__(
        self, rows: Rows, encoder: Encoder, model: Model, hides: bool = False
    ) -> None:
        self._rows, self._encoder, self._model = rows, encoder, model
        self._total_weight, self._hides = rows.weights.sum(), hides
        # These rows may lack the outliers that set a Gaussian column's scale.
        usual = encoder.variance[encoder.is_gaussian].sum() / 2
        self._baseline = max(self._start(encoder.independent_inputs()), float(usual))
        self._tolerated = self._baseline
        if encoder.n_linear:  # Rows that defy the fixed units start with a huge error.
            self._tolerated = max(self._baseline, self._loss(model))

    def _start(self, independent: Array) -> float:
        """Prepare the rows, and give the error of independent columns."""
        rows, layer = self._rows, self._model.visible
        self._kept: list[Block] = []
        if len(rows) * rows.X.shape[1] <= BLOCK_CELLS:
            self._kept = list(self._blocks())
        # The divergence is its input terms plus F*(v), and F*(v) never changes.
        self._constant = sum(
            np.einsum("ij,ij->", weights, layer.conjugate(known.astype(np.float64)))
            for _, known, weights in self._blocks()
        )
        return self._error_at(lambda v: independent[None])

    def evaluate(self, engine: Any) -> Evaluation:
        # A few rows can lie very near the means by chance.
        slack = self._model.visible.size * max(1 / len(self._rows), 1e-3)
        limit = DIVERGED * self._tolerated + slack
        return Evaluation(self._loss(engine), self._baseline, limit)

    def _loss(self, engine: Any) -> float:
        if self._hides:
            model = engine.current_model()
            conditional = Conditional(model, self._encoder, 1)
            return self._error_at(
                lambda v: model.visible.finite_inverse(conditional.means(v, True))
            )
        # The compiled engine takes all the steps in one call, but in float32. That will
        # not do for large counts, whose terms nearly cancel the constant.
        keeps_digits = abs(self._constant) < _MAX_CANCELLATION * self._baseline
        if isinstance(engine, CompiledEngine) and keeps_digits:
            return self._error(engine.input_terms)

        def inputs(v: Matrix) -> Array:
            h = engine.hidden_means(v)
            return self._model.clip_inputs(engine.visible_inputs(h))

        return self._error_at(inputs)

    def _error_at(self, inputs: Callable[[Matrix], Array]) -> float:
        layer = self._model.visible
        return self._error(lambda v, known: layer.input_terms(inputs(v), known))

    def _error(self, input_terms: Callable[[Matrix, Array], Array]) -> float:
        total = self._constant
        with np.errstate(all="ignore"):  # a diverged model gives NaN, which is reported
            for v, known, weights in self._blocks():
                total += np.einsum("ij,ij->", weights, input_terms(v, known))
        return float(np.maximum(total, 0))

    def _blocks(self) -> Iterable[Block]:
        return self._kept or map(self._prepare, self._rows.blocks())

    def _prepare(self, rows: Rows) -> Block:
        v = self._encoder.encode(rows.read(), np.float32)
        known, weights = as_dense(v), rows.weights[:, None] / self._total_weight
        if self._hides:
            is_hidden = _deal(rows, known.shape) == 0
            v = np.where(is_hidden, np.nan, known)
            known = np.where(is_hidden, known, np.nan)
        if has_missing(v):
            weights = weights * cell_weights(known, self._encoder)
            known = np.nan_to_num(known)
            if not self._hides:  # A guess at the missing cells is enough for a curve.
                v = self._encoder.guess(as_dense(v))
        known = self._model.visible.clip(known)
        return Block(v, known, np.broadcast_to(weights, v.shape))

    def inactive_share(self, engine: Any) -> float:
        """Give the share of hidden units that sit where their activation is flat."""
        means = self._hidden_means(engine).astype(np.float64)
        if not len(means):
            return 0.0
        edges = np.stack([means.min(axis=0), means.max(axis=0)])
        hidden = self._model.hidden
        slopes = hidden.variance(hidden.inverse(hidden.clip(edges)))
        is_flat = slopes.max(axis=0) < _INACTIVE
        return float(np.mean(is_flat & (edges[1] - edges[0] < _INACTIVE)))

    def _hidden_means(self, engine: Any) -> Array:
        """Give those of some rows, or of none if the rows are all the same."""
        v = as_dense(next(iter(self._blocks())).v)
        return np.empty(0) if (v == v[0]).all() else engine.hidden_means(v)


class CellMonitor(Monitor):
    """The same for an `ObservedModel`, at the cost of the observed cells."""

    def _start(self, independent: Array) -> float:
        model = ObservedModel(self._model, self._encoder.mean)
        return self._average(
            lambda _, cells: model.errors(cells, independent[cells.indices])
        )

    def _loss(self, engine: ObservedModel) -> float:
        def errors(shown: csr_array, scored: csr_array) -> Array:
            h = engine.hidden_means(shown)
            inputs, noise = engine.inputs_at(scored, h), engine.model.visible.dispersion
            if self._hides:
                inputs = self._encoder.shrink(inputs, noise, scored.indices)
            return engine.errors(scored, inputs)

        with np.errstate(all="ignore"):  # a diverged model gives NaN, which is reported
            return self._average(errors)

    def _average(self, errors: Callable[[csr_array, csr_array], Array]) -> float:
        total, total_weight, every = 0.0, 0.0, self._rows
        for some in cell_blocks(every.X, len(every), self._model.hidden.size):
            rows = every[some]
            cells = self._encoder.read_cells(rows.X, rows.indices, np.float32)
            splits = _hide_in_turn(rows, cells) if self._hides else [(cells, cells)]
            means = np.mean([errors(*split) for split in splits], axis=0)
            # Each hidden cell counts alike, or users with few ratings would decide.
            weights = rows.weights * (np.diff(cells.indptr) if self._hides else 1)
            total += float(means @ weights)
            total_weight += weights.sum()
        return float(total / (total_weight or 1))

    def _hidden_means(self, engine: ObservedModel) -> Array:
        X, rows = self._rows.X, self._rows.indices[:MONITORED_ROWS]
        cells = self._encoder.read_cells(X, rows, np.float32)
        is_even = len(np.unique(cells.data)) < 2
        return np.empty(0) if is_even else engine.hidden_means(cells)


def make_monitor(
    encoder: Encoder, model: Model, rows: Rows, is_held_out: bool
) -> Monitor:
    hides = is_held_out and auto.validates_on_hidden_cells(encoder)
    kind = CellMonitor if encoder.skips_missing else Monitor
    return kind(rows, encoder, model, hides)


def _deal(rows: Rows, shape: tuple[int, ...]) -> Array:
    """Deal a block's cells into folds, in the same way whenever it is read."""
    return generator(int(rows.indices[0])).integers(_FOLDS, size=shape)


def _hide_in_turn(
    rows: Rows, cells: csr_array
) -> Iterator[tuple[csr_array, csr_array]]:
    """Give the shown and the hidden cells of as many folds as a steady score needs."""
    folds = _deal(rows, (cells.nnz,))
    for fold in range(_FOLDS if cells.nnz < _ENOUGH_CELLS else 1):
        yield select_cells(cells, folds != fold), select_cells(cells, folds == fold)
