"""A stack, unrolled into an encoder and a decoder (Hinton and Salakhutdinov 2006)."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .._encoding.matrix import (
    Rows,
    as_dense,
    has_missing,
)
from .._engine.interface import MicroBatches
from .._inference.conditional import cell_weights
from .._inference.fitted import FittedRBM, Parameters
from .._inference.lazy import Completed
from .._inference.passes import Inference
from .._inference.stack import Stack
from .._model import observed
from .._model.layer import Layer
from .._model.rbm import Model
from .._training import auto
from .._training.batches import Batches
from .._training.dataset import Dataset
from .._training.loop import Evaluation
from .._training.monitor import Block, Monitor, Monitors
from .._training.params import Settings
from .._training.trainer import schedule_of
from .._utils.randomness import Purpose, derive_seed, generator
from .._utils.typing import Array, Matrix
from ..units import Gaussian
from .backpropagation import TYPICAL_ROWS, Penalty, drop, feed_forward, load_network
from .fine_tuning import FineTuner, UntiedWeights

_DROPOUT = 0.3  # At full strength, this share of the cells is dropped.
# This penalty centres the code, and keeps a few far rows from crowding the rest into
# the middle of a plot. From 0.003 to 0.03 it hardly changes the reconstruction error.
_CODE_PENALTY = 0.01
_MASKED_SHARE = 0.5  # A model of observed cells trains with this share of them masked.


class Autoencoder(FineTuner):
    """Back-propagates the reconstruction error through the encoder and the decoder."""

    def __init__(
        self, stack: Stack, settings: Settings, data: Dataset, n_earlier_epochs: int
    ) -> None:
        self._stack = stack
        self._lowest = lowest = stack.layers[0]
        self._rate = settings.learning_rate
        self._seed = seed = derive_seed(stack.seed, Purpose.LAYERS, n_earlier_epochs)
        self._rng = generator(seed, Purpose.DRAWS)

        data = data.read(stack.lowest.state.schema)
        if data.is_chunk:  # Pre-training has checked the rows of a whole fit.
            data.check_range(stack.lowest.state)
        self._monitors = Monitors(
            data.rows,
            data.validation_rows,
            settings.held_out_share,
            seed,
            lambda rows, _: _NetMonitor(rows, lowest),
        )
        self._rows = rows = self._monitors.training_rows
        self._completed = Completed(rows.X, lowest.conditional)
        self._batches = Batches(len(rows), settings.batch_size)
        schedule = schedule_of(settings)
        super().__init__(schedule, len(rows), settings.verbose, n_earlier_epochs)

        self._strength = auto.augmentation_strength(lowest.encoder, data.is_chunk)
        # Gaussian cells get noise in `_augment`, and the others are dropped instead.
        self._dropout = self._strength * _DROPOUT * ~lowest.encoder.is_gaussian
        models = unroll(stack)
        n_rows = lowest.encoder.statistics.n_rows
        # The penalty on the weights is a standard normal prior.
        penalties = [Penalty(1 / n_rows)] * len(models)
        penalties[len(stack.rbms) - 1] = Penalty(1 / n_rows, activity=_CODE_PENALTY)
        typical = rows.some(TYPICAL_ROWS, generator(seed, Purpose.STATISTICS))
        self._network = load_network(
            models,
            self._inputs(self._read(typical), typical),
            penalties,
            self._batches.size,
            settings.n_threads,
            seed,
            is_fine_tuned=data.is_chunk,
        )

    def _read(self, rows: Rows) -> Array:
        cells = self._lowest.encoder.encode_dense(rows.X, rows.indices, np.float32)
        return _clip(self._lowest, cells)

    def _update(self, v: Array, rows: Rows, batch: MicroBatches) -> None:
        targets = self._augment(v, rows.weights)
        inputs = drop(self._inputs(targets, rows), self._dropout, self._rng)
        outputs = self._network.forward(inputs)
        residuals = reconstruction_residuals(self._lowest, outputs, targets)
        self._network.backward(residuals, batch)

    def _evaluate(self) -> Evaluation:
        return self._monitors.evaluate(self)

    def _augment(self, cells: Array, weights: Array) -> Array:
        """Make new rows near these, so that the net cannot learn the rows by heart.

        Each row moves part of the way to another (Zhang et al. 2018), and Gaussian
        cells gain noise. The new rows are the targets too. They have the principal axes
        of the real rows but less of their curvature, so the net is drawn towards PCA.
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
        """Return what the net reads in training."""
        if self._lowest.encoder.skips_missing:
            # Without masked cells to predict, it would learn nothing of missing ones.
            cells = np.where(
                self._rng.random(cells.shape) < _MASKED_SHARE, np.nan, cells
            )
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


class _NetMonitor(Monitor):
    """Scores the net on rows whose missing cells are filled as ``transform`` does."""

    def __init__(self, rows: Rows, lowest: Inference) -> None:
        self._lowest = lowest
        super().__init__(rows, lowest.encoder, lowest.model)

    def _prepare(self, rows: Rows) -> Block:
        cells = self._encoder.encode_dense(rows.X, rows.indices, np.float32)
        cells = self._model.visible.clip(cells)
        infer = partial(self._lowest.conditional.means, cells, is_quick=True)
        shown = _fill(self._lowest, _clip(self._lowest, cells), infer)
        return self._block(rows, shown, cells)


def reconstruction_residuals(lowest: Inference, outputs: Array, cells: Array) -> Array:
    """Return minus the gradient of each row's error, at the decoder's outputs.

    An output beyond the range of the data is drawn back as if it lay at the edge, or
    else one long document could make a Poisson unit's gradient overflow.
    """
    residuals = lowest.model.visible.residual(lowest.model.clip_inputs(outputs), cells)
    if has_missing(cells):
        residuals[np.isnan(cells)] = 0
        residuals *= cell_weights(cells, lowest.encoder)
    return residuals


def _clip(lowest: Inference, cells: Array) -> Array:
    """Keep cells where the decoder can reach them, or its weights would run away."""
    low, high = lowest.encoder.valid_range.astype(np.float32)
    return np.minimum(np.maximum(cells, low), high)


def _fill(lowest: Inference, cells: Array, infer: Callable[[], Array]) -> Array:
    """Return the net's inputs, in which something stands in for each missing cell."""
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
    """Return the layers of the encoder, and then those of the decoder.

    The net reads encoded rows, and its outputs are the inputs of their visible units.
    """
    up = stack.layers[0].model
    down = stack.layers[0].downward
    linear = Layer.uniform(Gaussian(), down.visible.size)
    encoder = [_feed(up.upward_weights, up.hidden, up.hidden.bias)]
    decoder = [_feed(down.weights.T, linear, down.visible.bias)]
    # The upper layers read features unscaled, so they take the public parameters.
    for rbm in stack.recognition[1:]:
        own = rbm.parameters
        hidden = rbm.inference.model.hidden
        encoder.append(_feed(own.components_.T, hidden, own.intercept_hidden_))
    for rbm in stack.generative[1:]:
        own = rbm.parameters
        weights = own.components_ * own.visible_noise_**2
        decoder.append(_feed(weights, rbm.state.encoder.layer, own.intercept_visible_))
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
        return rbm.parameters_of(model)
    shapes = rbm.parameters.hidden_shapes_
    arrays = (weights.T, up.hidden.bias, down.hidden.bias, noise, shapes)
    return Parameters(*(array.astype(rbm.dtype) for array in arrays))


def _feed(weights: Array, units: Layer, bias: Array) -> Model:
    """Make a layer of a feed-forward net, which takes any numbers as its inputs."""
    inputs = Layer.uniform(Gaussian(), len(weights))
    inputs = inputs.with_parameters(bias=np.zeros(len(weights)))
    return Model.of(inputs, units.with_parameters(bias=bias), weights)
