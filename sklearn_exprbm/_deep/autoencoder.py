"""A stack, unrolled into an encoder and a decoder (Hinton and Salakhutdinov 2006)."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .._encoding.matrix import (
    Rows,
    as_dense,
    has_missing,
)
from .._encoding.statistics import ColumnStatistics
from .._inference.conditional import cell_weights
from .._inference.fitted import FittedRBM, Parameters
from .._inference.passes import Inference
from .._inference.stack import Stack, UntiedWeights
from .._model import observed
from .._model.layer import Layer
from .._model.rbm import Model
from .._training import auto
from .._training.batches import Batches
from .._training.dataset import Dataset
from .._training.layers import check_range
from .._training.loop import Evaluation, Trainer
from .._training.monitor import Block, Monitor, Monitors
from .._training.params import Settings
from .._training.trainer import schedule_of
from .._utils.progress import Progress
from .._utils.randomness import Purpose, derive_seed, generator
from .._utils.typing import Array, Matrix
from ..units import Gaussian
from .backpropagation import TYPICAL_ROWS, Penalty, drop, feed_forward, load_network

_DROPOUT = 0.3  # At full strength, this share of the cells is dropped.
# This penalty centres the code, and keeps a few far rows from crowding the rest into
# the middle of a plot. From 0.003 to 0.03 it hardly changes the reconstruction error.
_CODE_PENALTY = 0.01
_HIDDEN = 0.5  # A model of observed cells is not shown this share of them in training.


class Autoencoder(Trainer):
    """Back-propagates the reconstruction error through the encoder and the decoder."""

    name = "Fine-tuning"

    def __init__(
        self, stack: Stack, settings: Settings, data: Dataset, n_earlier_epochs: int
    ) -> None:
        self._stack = stack
        self._lowest = lowest = stack.layers[0]
        self._rate = settings.learning_rate
        self._seed = seed = derive_seed(stack.seed, Purpose.LAYERS, n_earlier_epochs)
        self._rng = generator(seed, Purpose.DRAWS)

        schema = stack.lowest.state.schema
        data = data.read(schema)
        if data.is_chunk:  # Pre-training has checked the rows of a whole fit.
            column_stats = ColumnStatistics.of(data.rows)
            check_range(lowest.encoder.layer, column_stats, schema.visible_names())
        self._monitors = Monitors(
            data, settings, seed, lambda rows, _: _NetMonitor(rows, lowest)
        )
        self._rows = rows = self._monitors.training_rows
        self._completed = lowest.completed(rows.X)
        self._batches = Batches(len(rows), settings.batch_size)
        schedule = schedule_of(settings)
        super().__init__(schedule, len(rows), settings.verbose, n_earlier_epochs)

        self._strength = auto.augmentation_strength(lowest.encoder, data.is_chunk)
        models = unroll(stack)
        n_rows = lowest.encoder.statistics.n_rows
        penalties = [Penalty(1 / n_rows)] * len(models)
        penalties[len(stack.rbms) - 1] = Penalty(1 / n_rows, activity=_CODE_PENALTY)
        typical = rows.some(TYPICAL_ROWS, generator(seed, Purpose.STATISTICS))
        self._network = load_network(
            models,
            self._inputs(_clip(lowest, _read(lowest, typical)), typical),
            penalties,
            self._batches.size,
            settings.n_threads,
            seed,
            is_fine_tuned=data.is_chunk,
        )

    def train_epoch(self, epoch: int, progress: Progress) -> Evaluation:
        rows = self._rows.shuffled(generator(self._seed, Purpose.SHUFFLE, epoch))
        rates = self.schedule.learning_rates(self._rate, epoch, self._batches.count)
        blocks = self._batches.blocks(rows, rates, rows.weights.mean())
        dropout = self._strength * _DROPOUT * ~self._lowest.encoder.is_gaussian
        with np.errstate(all="ignore"):  # A diverged net gives NaN, which is reported.
            for block, batches in blocks:
                cells = _clip(self._lowest, _read(self._lowest, block))
                for some, batch in batches.each():
                    targets = self._augment(cells[some], block.weights[some])
                    inputs = self._inputs(targets, block[some])
                    outputs = self._network.forward(drop(inputs, dropout, self._rng))
                    residuals = reconstruction_residuals(self._lowest, outputs, targets)
                    self._network.backward(residuals, batch)
                    progress.advance(len(targets))
        return self._monitors.evaluate(self)

    def _augment(self, cells: Array, weights: Array) -> Array:
        """Make new rows near these, so that the net cannot learn the rows by heart.

        Each row moves part of the way to another (Zhang et al. 2018), and Gaussian
        cells gain noise. Neither changes the principal axes, so both draw the net
        towards PCA without shrinking its reconstructions.
        """
        rng = self._rng
        # The rows are shuffled, so reversing them pairs them at random. A row moves at
        # most to the pair's weighted mean, so a light row hardly moves a heavy one.
        other_weights = weights[::-1]
        reach = self._strength * other_weights / (weights + other_weights)
        shares = (reach * rng.random(len(cells))).astype(np.float32)
        step = shares[:, None] * (cells[::-1] - cells)
        step[np.isnan(step)] = 0
        is_gaussian = self._lowest.encoder.is_gaussian
        if is_gaussian.any():
            # Uniform noise is the quickest to draw. Its deviation is the strength.
            widths = np.float32(np.sqrt(12) * self._strength) * is_gaussian
            step += widths * (rng.random(cells.shape, np.float32) - 0.5)
        return _clip(self._lowest, cells + step)

    def _inputs(self, cells: Array, rows: Rows) -> Array:
        """Give what the net reads in training."""
        if self._lowest.encoder.skips_missing:
            # Without hidden cells to predict, it would learn nothing of missing ones.
            cells = np.where(self._rng.random(cells.shape) < _HIDDEN, np.nan, cells)
        return _fill(
            self._lowest, cells, lambda: as_dense(self._completed[rows.indices])
        )

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array:
        """Pass rows through the encoder, as a `Monitor` asks of an RBM."""
        return feed_forward(self._network.layers[: len(self._stack.rbms)], v)

    def visible_inputs(self, h: Array) -> Array:
        """Pass codes through the decoder."""
        return feed_forward(self._network.layers[len(self._stack.rbms) :], h)

    def result(self) -> UntiedWeights:
        models = self._network.models()
        self.check_finite(models)
        return fold(self._stack, models)

    def cures(self) -> list[str]:
        return ["a lower fine_tune_rate_factor"]


class _NetMonitor(Monitor):
    """Scores the net on rows whose missing cells are filled as ``transform`` does."""

    def __init__(self, rows: Rows, lowest: Inference) -> None:
        self._lowest = lowest
        super().__init__(rows, lowest.encoder, lowest.model)

    def _prepare(self, rows: Rows) -> Block:
        cells = self._model.visible.clip(_read(self._lowest, rows))
        infer = partial(self._lowest.conditional.means, cells, is_quick=True)
        shares = rows.weights[:, None] / self._total_weight
        return Block(
            _fill(self._lowest, _clip(self._lowest, cells), infer),
            np.nan_to_num(cells),
            shares * cell_weights(cells, self._encoder),
        )


def reconstruction_residuals(lowest: Inference, outputs: Array, cells: Array) -> Array:
    """Give minus the gradient of each row's error, at the decoder's outputs.

    An output beyond the range of the data is drawn back as if it lay at the edge, or
    else one long document could make a Poisson unit's gradient overflow.
    """
    residuals = lowest.model.visible.residual(lowest.model.clip_inputs(outputs), cells)
    if has_missing(cells):
        residuals[np.isnan(cells)] = 0
        residuals *= cell_weights(cells, lowest.encoder)
    return residuals


def _read(lowest: Inference, rows: Rows) -> Array:
    """Encode rows, with NaN for their missing cells."""
    encoder = lowest.encoder
    if not encoder.skips_missing:
        return as_dense(encoder.read(rows))
    known = encoder.read_cells(rows.X, rows.indices, np.float32).tocoo()
    cells = np.full(known.shape, np.nan, np.float32)
    cells[known.row, known.col] = known.data
    return cells


def _clip(lowest: Inference, cells: Array) -> Array:
    """Keep cells where the decoder can reach them, or its weights would run away."""
    encoder = lowest.encoder
    least, greatest = encoder.layer.bounds
    low = np.maximum(encoder.low, least, dtype=np.float32)
    high = np.minimum(encoder.high, greatest, dtype=np.float32)
    return np.minimum(np.maximum(cells, low), high)


def _fill(lowest: Inference, cells: Array, infer: Callable[[], Array]) -> Array:
    """Give the net's inputs, in which something stands in for each missing cell."""
    if not has_missing(cells):
        return cells
    is_missing = np.isnan(cells)
    if not lowest.encoder.skips_missing:
        return np.where(is_missing, infer(), cells)
    # As in an `ObservedModel`, a missing cell is at its column's mean, and the known
    # cells are moved further from theirs to make up for it.
    means = lowest.encoder.mean
    gains = observed.gain((~is_missing).sum(axis=1, keepdims=True), len(means))
    return np.where(is_missing, means, means + gains * (cells - means)).astype("f4")


def unroll(stack: Stack) -> list[Model]:
    """Give the layers of the encoder, and then those of the decoder.

    The net reads encoded rows, and its outputs are the inputs of their visible units.
    """
    up, down = stack.layers[0].model, stack.layers[0].downward
    encoder = [_feed(up.upward_weights, up.hidden, up.hidden.bias)]
    linear = Layer.uniform(Gaussian(), down.visible.size)
    decoder = [_feed(down.weights.T, linear, down.visible.bias)]
    for upward, downward in zip(
        stack.recognition[1:], stack.generative[1:], strict=True
    ):
        components, hidden_bias, *_ = upward.parameters
        encoder.append(_feed(components.T, upward.inference.model.hidden, hidden_bias))
        components, _, visible_bias, noise, _ = downward.parameters
        visible = downward.state.encoder.layer
        decoder.append(_feed(components * noise**2, visible, visible_bias))
    return encoder + decoder[::-1]


def fold(stack: Stack, models: Sequence[Model]) -> UntiedWeights:
    """Undo `unroll`, so that each layer has a set of weights for each direction."""
    untied = UntiedWeights([], [], {})
    for rbm, up, down in zip(stack.rbms, models, reversed(models), strict=False):
        to_parameters = partial(_parameters, rbm, rbm is stack.lowest, up, down)
        untied.recognition.append(to_parameters(up.weights))
        untied.generative.append(to_parameters(down.weights.T))
    return untied


def _parameters(
    rbm: FittedRBM, is_encoded: bool, up: Model, down: Model, weights: Array
) -> Parameters:
    """Give an RBM these weights, the biases of both directions, and a noise of 1."""
    noise = np.ones(len(weights))
    if is_encoded:
        model = rbm.inference.model.with_parameters(
            weights=weights,
            hidden_bias=up.hidden.bias,
            visible_bias=down.hidden.bias,
            visible_noise_variance=noise,
        )
        return rbm.with_model(model)
    shapes = rbm.parameters.hidden_shapes_
    arrays = (weights.T, up.hidden.bias, down.hidden.bias, noise, shapes)
    return Parameters(*(array.astype(rbm.dtype) for array in arrays))


def _feed(weights: Array, units: Layer, bias: Array) -> Model:
    """Make a layer of a feed-forward net, which takes any numbers as its inputs."""
    inputs = Layer.uniform(Gaussian(), len(weights))
    inputs = inputs.with_parameters(bias=np.zeros(len(weights)))
    return Model.of(inputs, units.with_parameters(bias=bias), weights)
