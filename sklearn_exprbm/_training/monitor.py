"""The reconstruction error during training, and the faults that it shows."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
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
from .._encoding.observed import ObservedEncoder
from .._engine.cpu.engine import CompiledEngine
from .._inference.conditional import Conditional, cell_weights
from .._model.observed import ObservedModel
from .._model.rbm import Model, Products
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array, Matrix
from . import auto
from .loop import DIVERGED, Evaluation

MONITORED_ROWS = 256  # The engine scores this many rows in one go.
# A monitor that masks cells masks one of this many folds. With too few cells for a
# steady score, it masks each fold in turn.
_FOLDS = 5
_ENOUGH_CELLS = 30_000
_MAX_CANCELLATION = 30  # This costs under two of the seven digits of a float32.
_INACTIVE = 1e-3  # A dead or saturated unit varies less than this, and is this flat.


class Monitors:
    """Chooses the rows of the loss curve and of the validation curve, and scores them.

    The loss curve follows a fixed sample of the training rows. If early stopping has to
    hold a share of the rows out, those serve both curves. ``make`` returns the monitor
    of some rows, and is told whether they are held out.
    """

    def __init__(
        self,
        rows: Rows,
        validation: Rows | None,
        held_out_share: float | None,
        seed: int,
        make: Callable[[Rows, bool], "Monitor"],
    ) -> None:
        self._validator = make(validation, True) if validation else None
        if held_out_share and not validation:
            rows, held_out = hold_out(rows, held_out_share, seed)
            self.monitor = self._validator = make(held_out, True)
        else:
            some = rows.some(MONITORED_ROWS, generator(seed, Purpose.MONITOR))
            self.monitor = make(some, False)
        self.training_rows = rows

    def evaluate(self, engine: Products) -> Evaluation:
        evaluation = held_out = self.monitor.evaluate(engine)
        if self._validator is None:
            return evaluation
        if self._validator is not self.monitor:
            held_out = self._validator.evaluate(engine)
        return evaluation._replace(validation_loss=held_out.loss)


def hold_out(
    rows: Rows, fraction: float, seed: int, strata: Array | None = None
) -> tuple[Rows, Rows]:
    """Split off validation rows. Every stratum keeps at least one row for training.

    If that leaves none to hold out, the training rows serve for validation too.
    """
    order = generator(seed, Purpose.MONITOR).permutation(len(rows))
    labels = np.zeros(len(rows)) if strata is None else strata[order]
    is_held = np.zeros(len(rows), bool)
    for label in np.unique(labels):
        stratum = order[labels == label]
        n_held = min(math.ceil(fraction * len(stratum)), len(stratum) - 1)
        is_held[stratum[:n_held]] = True
    return (rows[~is_held], rows[is_held]) if is_held.any() else (rows, rows)


class Block(NamedTuple):
    """Encoded rows, ready to be scored."""

    shown: Matrix  # The model reconstructs these.
    targets: Array  # These are zeros where a cell is not scored.
    weights: Array  # Each cell has this weight in the mean.


class Monitor:
    """Scores a fixed set of rows. If it ``masks`` cells, it scores those cells alone.

    The error of a cell is the Bregman divergence ``F(x) - x * target + F*(target)``.
    Here ``x`` is the input that reconstructs it, ``F`` is the antiderivative of the
    unit's activation, and ``F*`` is its conjugate. Only the first two terms, the input
    terms, change in training.
    """

    def __init__(
        self, rows: Rows, encoder: Encoder, model: Model, masks: bool = False
    ) -> None:
        self._rows = rows
        self._encoder = encoder
        self._model = model
        self._masks = masks
        # Divergence is judged against the error of the column means. These rows may
        # lack the outliers that set a Gaussian column's scale, so that error is at
        # least what it is over all the rows, which is half the variance.
        usual = float(encoder.variance[encoder.is_gaussian].sum() / 2)
        self._baseline = max(self._error_of_means(encoder.independent_inputs()), usual)
        tolerated = self._baseline
        if encoder.n_linear:  # Rows that defy the table model start with a huge error.
            tolerated = max(tolerated, self._loss(model))
        # A few rows can lie very near the means by chance.
        slack = model.visible.size * max(1 / len(rows), 1e-3)
        self._limit = DIVERGED * tolerated + slack

    def evaluate(self, engine: Products) -> Evaluation:
        with np.errstate(all="ignore"):  # Divergence gives NaN, which is reported.
            return Evaluation(self._loss(engine), self._baseline, self._limit)

    def inactive_share(self, engine: Products) -> float:
        """Return the share of hidden units that sit where their activation is flat."""
        v = self._varied_rows()
        if v is None:
            return 0.0
        means = engine.hidden_means(v).astype(np.float64)
        edges = np.stack([means.min(axis=0), means.max(axis=0)])
        hidden = self._model.hidden
        slopes = hidden.variance(hidden.inverse(hidden.clip(edges)))
        is_flat = slopes.max(axis=0) < _INACTIVE
        return float(np.mean(is_flat & (edges[1] - edges[0] < _INACTIVE)))

    def _varied_rows(self) -> Matrix | None:
        """Return the first block, or None if its rows are identical."""
        v = self._encoder.guess(as_dense(next(iter(self._blocks())).shown))
        return None if (v == v[0]).all() else v

    def _error_of_means(self, inputs: Array) -> float:
        """Return the error if every row is reconstructed by the same inputs."""
        return self._error_at(lambda v: inputs[None])

    def _loss(self, engine: Any) -> float:
        if self._masks:
            model = engine.current_model()
            conditional = Conditional(model, self._encoder, n_threads=1)
            return self._error_at(
                lambda v: model.visible.finite_inverse(conditional.means(v, True))
            )
        # The compiled engine takes all the steps in one call, but in float32. That will
        # not do for large counts, whose terms nearly cancel the constant.
        keeps_digits = abs(self._constant) < _MAX_CANCELLATION * self._baseline
        if isinstance(engine, CompiledEngine) and keeps_digits:
            return self._error(engine.input_terms)
        return self._error_at(
            lambda v: self._model.clip_inputs(
                engine.visible_inputs(engine.hidden_means(v))
            )
        )

    def _error_at(self, inputs: Callable[[Matrix], Array]) -> float:
        layer = self._model.visible
        return self._error(lambda v, targets: layer.input_terms(inputs(v), targets))

    def _error(self, input_terms: Callable[[Matrix, Array], Array]) -> float:
        total = self._constant
        for shown, targets, weights in self._blocks():
            total += np.einsum("ij,ij->", weights, input_terms(shown, targets))
        return float(np.maximum(total, 0))  # Unlike `max`, this keeps a NaN.

    @cached_property
    def _constant(self) -> float:
        conjugate = self._model.visible.conjugate
        return sum(
            np.einsum("ij,ij->", weights, conjugate(targets.astype(np.float64)))
            for _, targets, weights in self._blocks()
        )

    def _blocks(self) -> Iterable[Block]:
        """Keep the rows if they are one block, and otherwise prepare them each time."""
        if len(self._rows) * self._rows.X.shape[1] <= BLOCK_CELLS:
            return [self._only_block]
        return map(self._prepare, self._rows.blocks())

    @cached_property
    def _only_block(self) -> Block:
        return self._prepare(self._rows)

    def _prepare(self, rows: Rows) -> Block:
        shown = self._encoder.encode(rows.read(), np.float32)
        targets = as_dense(shown)
        if self._masks:
            is_masked = _deal(rows, targets.shape) == 0
            shown = np.where(is_masked, np.nan, targets)
            targets = np.where(is_masked, targets, np.nan)
        elif has_missing(shown):  # A guess at the missing cells is enough for a curve.
            shown = self._encoder.guess(targets)
        return self._block(rows, shown, targets)

    def _block(self, rows: Rows, shown: Matrix, targets: Array) -> Block:
        """Weigh the cells, of which those with a target of NaN are not scored."""
        weights = rows.weights[:, None] / self._rows.weights.sum()
        if has_missing(targets):
            weights = weights * cell_weights(targets, self._encoder)
            targets = np.nan_to_num(targets)
        targets = self._model.visible.clip(targets)
        return Block(shown, targets, np.broadcast_to(weights, targets.shape))


class ObservedMonitor(Monitor):
    """Scores an `ObservedModel`, at a cost in proportion to the observed cells."""

    _encoder: ObservedEncoder

    def _varied_rows(self) -> Matrix | None:
        cells = self._read(self._rows[:MONITORED_ROWS])
        return cells if len(np.unique(cells.data)) > 1 else None

    def _error_of_means(self, inputs: Array) -> float:
        model = ObservedModel(self._model, self._encoder.mean)
        return self._average(
            lambda _, cells: model.errors(cells, inputs[cells.indices])
        )

    def _loss(self, engine: ObservedModel) -> float:
        def errors(shown: csr_array, scored: csr_array) -> Array:
            inputs = engine.inputs_at(scored, engine.hidden_means(shown))
            if self._masks:  # These are predictions, so they are shrunk as in `impute`.
                noise = engine.model.visible.dispersion
                inputs = self._encoder.shrink(inputs, noise, scored.indices)
            return engine.errors(scored, inputs)

        return self._average(errors)

    def _average(self, errors: Callable[[csr_array, csr_array], Array]) -> float:
        """Average the rows' ``errors``, which takes the shown and the scored cells."""
        total = total_weight = 0.0
        for some in cell_blocks(self._rows.X, len(self._rows), self._model.hidden.size):
            rows = self._rows[some]
            cells = self._read(rows)
            splits = _mask_in_turn(rows, cells) if self._masks else [(cells, cells)]
            means = np.mean([errors(*split) for split in splits], axis=0)
            # Each masked cell counts alike, or users with few ratings would decide.
            weights = rows.weights * (np.diff(cells.indptr) if self._masks else 1)
            total += float(means @ weights)
            total_weight += weights.sum()
        return float(total / (total_weight or 1))

    def _read(self, rows: Rows) -> csr_array:
        return self._encoder.encode_rows(rows.X, rows.indices, np.float32)


def make_monitor(
    encoder: Encoder, model: Model, rows: Rows, is_held_out: bool
) -> Monitor:
    masks = is_held_out and auto.validates_on_masked_cells(encoder)
    kind = ObservedMonitor if encoder.skips_missing else Monitor
    return kind(rows, encoder, model, masks)


def _deal(rows: Rows, shape: tuple[int, ...]) -> Array:
    """Deal a block's cells into folds, in the same way whenever it is read."""
    return generator(int(rows.indices[0])).integers(_FOLDS, size=shape)


def _mask_in_turn(
    rows: Rows, cells: csr_array
) -> Iterator[tuple[csr_array, csr_array]]:
    """Yield the shown and the masked cells of as many folds as a steady score needs."""
    folds = _deal(rows, (cells.nnz,))
    for fold in range(_FOLDS if cells.nnz < _ENOUGH_CELLS else 1):
        yield select_cells(cells, folds != fold), select_cells(cells, folds == fold)
