"""A feed-forward net that learns by back-propagation, with or without labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._encoding.matrix import as_dense
from .._engine.cpu.directed import DirectedLayer
from .._engine.interface import BatchSize, MicroBatches, OptimizerState, UpdateRule
from .._model.rbm import Model, Products
from .._utils.randomness import Purpose, derive_seed, generator
from .._utils.typing import Array, Matrix

TYPICAL_ROWS = 1000  # This many rows are enough to centre the layers on.
# A unit is weak if it varies over the rows by less than this share of its own noise.
_MIN_SIGNAL = 0.1
_SPREAD = 2  # A weak unit's new input has this deviation, to stand out from that noise.


class Penalty(NamedTuple):
    """The penalties on a layer's weights, and on the squares of its outputs."""

    alpha: float
    l1_ratio: float = 0.0
    activity: float = 0.0


class Network:
    """Layers in the compiled engine. The last is linear, and its outputs have no noise.

    Each model leads from its visible layer to its hidden one.
    """

    def __init__(
        self, layers: Sequence[DirectedLayer], penalties: Sequence[Penalty]
    ) -> None:
        self.layers = layers
        self._penalties = penalties
        self._passes: list[tuple[Array, Array]] = []

    def forward(self, v: Matrix, noise: float = 0.0) -> Array:
        """Return the outputs for a micro-batch, and keep what `backward` needs."""
        self._passes = []
        for layer in self.layers:
            outputs, slopes = layer.forward(v, 0 if layer is self.layers[-1] else noise)
            self._passes.append((outputs, slopes))
            v = outputs
        return outputs

    def backward(self, residuals: Array, batch: MicroBatches) -> None:
        """Learn from the latest `forward`, given minus the gradient at its outputs."""
        weights = batch.row_weights[:, None]
        delta = (residuals * weights).astype(np.float32, copy=False)
        for i, layer in reversed(list(enumerate(self.layers))):
            outputs, slopes = self._passes[i]
            if activity := self._penalties[i].activity:
                delta -= activity * weights * outputs
            gradient = delta * slopes
            if i:  # This must read the weights before they change.
                delta = layer.pass_back(gradient)
            layer.learn_upward(gradient, batch.last_rate)

    def models(self) -> list[Model]:
        return [layer.results()[0] for layer in self.layers]


def load_network(
    models: Sequence[Model],
    v: Matrix,
    penalties: Sequence[Penalty],
    size: BatchSize,
    n_threads: int | None,
    seed: int,
    is_fine_tuned: bool = False,
) -> Network:
    """Prepare to train by Adam. Each layer is centred on what it reads from ``v``.

    Weak units start afresh, unless the net ``is_fine_tuned`` already.
    """
    layers = []
    for i, (model, penalty) in enumerate(zip(models, penalties, strict=True)):
        if model is not models[-1] and not is_fine_tuned:
            rng = generator(seed, Purpose.WEIGHTS, i)
            model = reinitialize_weak_units(model, v, rng)
        rule = UpdateRule(
            np.asarray(v.mean(axis=0)),
            adam=True,
            momentum=0.9,
            center=True,
            offset_rate=0,
            alpha=penalty.alpha,
            l1_ratio=penalty.l1_ratio,
            l1_warm_up=100,  # This is a tenth of the updates of a small fit.
        )
        layer_seed = derive_seed(seed, Purpose.LAYERS, i)
        state = OptimizerState(layer_seed, np.zeros(model.hidden.size))
        layers.append(DirectedLayer(model, state, rule, size, n_threads))
        v = layers[-1].hidden_means(v)
    return Network(layers, penalties)


def drop(v: Matrix, share: float | Array, rng: np.random.Generator) -> Matrix:
    """Zero some cells, and scale up the rest to keep their mean.

    Dense rows may have a ``share`` for each column.
    """
    if not np.any(share):
        return v
    v = v.copy()
    cells = v if isinstance(v, np.ndarray) else v.data
    cells *= rng.random(cells.shape, np.float32) >= np.float32(share)
    cells /= np.float32(1 - share)
    return v


def feed_forward(models: Sequence[Products], v: Matrix) -> Array:
    for model in models[:-1]:
        v = model.hidden_means(v)
    return models[-1].hidden_means(v)


def reinitialize_weak_units(model: Model, v: Matrix, rng: np.random.Generator) -> Model:
    """Add random weights to the hidden units that barely vary over these rows.

    An RBM drops whatever the columns do not share, though the targets may depend on it.
    A unit that is dead, or weaker than its own noise, gets no useful gradient.
    """
    v = np.clip(as_dense(v).astype(np.float64), model.low, model.high)
    centred = v - v.mean(axis=0)
    hidden = model.hidden
    inputs = hidden.limit(model.hidden_inputs(v))
    signal = hidden.activation(inputs).var(axis=0)
    is_weak = signal <= _MIN_SIGNAL * hidden.variance(inputs).mean(axis=0) + 1e-6
    if not is_weak.any() or not centred.any():
        return model
    spread = _SPREAD * min(hidden.rate_tolerance, 1)
    fresh = rng.normal(size=(v.shape[1], is_weak.sum())) * centred.any(axis=0)[:, None]
    # A floor on the columns' power keeps the weights moderate if the rows barely vary.
    fresh *= spread / np.sqrt(max((centred**2).sum() / len(v), 0.01))
    weights = model.weights.copy()
    weights[:, is_weak] += fresh
    # The new biases make the units bend at random places among the rows.
    bias = model.hidden.bias.copy()
    thresholds = rng.normal(0, spread / 2, is_weak.sum())
    mean_inputs = np.einsum("i,ij->j", v.mean(axis=0), weights[:, is_weak])
    bias[is_weak] = thresholds - mean_inputs
    return model.with_parameters(weights=weights, hidden_bias=bias)
