"""Supervised fine-tuning of a stack, by back-propagation with noisy hidden units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import RidgeCV

from .._encoding.matrix import Rows
from .._encoding.statistics import ColumnStatistics
from .._engine.interface import MicroBatches
from .._inference.lazy import Completed
from .._inference.passes import Inference
from .._model.layer import Layer
from .._model.rbm import Model
from .._training import auto
from .._training.batches import Batches
from .._training.loop import DIVERGED, Evaluation, Schedule
from .._training.monitor import hold_out
from .._utils import rules
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array, Matrix
from ..units import Bernoulli, Gaussian
from .backpropagation import TYPICAL_ROWS, Penalty, drop, feed_forward, load_network
from .fine_tuning import FineTuner

_L1_WEIGHT = 0.1  # An L1 penalty is this share of the L2 penalty that it replaces.

NetParameters = list[tuple[Array, Array]]
"""The weights and the biases of each layer of a feed-forward net."""
Loss = Callable[[Array, Array], tuple[Array, Array]]
"""From outputs and targets to each row's loss, and minus its gradient."""


def cross_entropy(outputs: Array, classes: Array) -> tuple[Array, Array]:
    rows = np.arange(len(classes))
    log_chances = log_softmax(outputs, axis=1)
    residuals = -np.exp(log_chances)
    residuals[rows, classes] += 1
    return -log_chances[rows, classes], residuals


def squared_error(outputs: Array, targets: Array) -> tuple[Array, Array]:
    return ((targets - outputs) ** 2).sum(axis=1) / 2, targets - outputs


@dataclass(frozen=True)
class FineTuningParams:
    """The parameters of a supervised net, each with the values that it may take."""

    pretrain: Annotated[bool, rules.BOOLEAN]
    n_iter: Annotated[Literal["auto"] | int, rules.AUTO | rules.COUNT]
    learning_rate: Annotated[Literal["auto"] | float, rules.AUTO | rules.POSITIVE]
    batch_size: Annotated[int | None, rules.NONE | rules.COUNT]
    noise: Annotated[Literal["auto"] | float, rules.AUTO | rules.NOT_NEGATIVE]
    dropout: Annotated[float, rules.BELOW_ONE]
    alpha: Annotated[Literal["auto"] | float, rules.AUTO | rules.NOT_NEGATIVE]
    early_stopping: Annotated[bool, rules.BOOLEAN]
    validation_fraction: Annotated[float, rules.FRACTION]
    n_iter_no_change: Annotated[int, rules.COUNT]
    tol: Annotated[float, rules.NOT_NEGATIVE]
    n_threads: Annotated[int | None, rules.NONE | rules.THREADS]
    verbose: Annotated[int, rules.VERBOSE]


class Labelled(NamedTuple):
    """Rows, and a target for every row of the matrix that they are from."""

    rows: Rows
    targets: Array

    def completed(self, lowest: Inference, flagged: Array) -> "Labelled":
        X = Completed(self.rows.X, lowest.conditional, flagged)
        return self._replace(rows=replace(self.rows, X=X))


class SupervisedFineTuning(FineTuner):
    """Fine-tunes a pre-trained stack, with a linear output layer on top, by Adam."""

    loss_name = "loss"

    def __init__(
        self,
        stack: Sequence[Inference],
        output_bias: Array,
        data: Labelled,
        validation: Labelled | None,
        loss: Loss,
        params: FineTuningParams,
        seed: int,
    ) -> None:
        self._loss = loss
        self._params = params
        self._seed = seed
        self._rng = generator(seed, Purpose.DRAWS)
        # That a cell is missing can say something about the target.
        self.flagged = _incomplete_variables(data.rows, stack[0].model.visible)
        data = data.completed(stack[0], self.flagged)
        self._validation = validation and validation.completed(stack[0], self.flagged)
        rows, self._targets = data
        targets = self._targets[rows.indices]
        losses, _ = loss(np.tile(output_bias, (len(rows), 1)), targets)
        self._baseline = float(np.average(losses, weights=rows.weights))
        if params.early_stopping and validation is None:
            strata = targets if loss is cross_entropy else None
            rows, held_out = hold_out(rows, params.validation_fraction, seed, strata)
            self._validation = data._replace(rows=held_out)
        self._rows = rows
        self._batches = Batches(len(rows), params.batch_size)

        # Resolve each "auto".
        n_columns = int(stack[0].model.visible.starts_variable.sum())
        typical = rows.some(TYPICAL_ROWS, generator(seed, Purpose.STATISTICS))
        v = typical.read()
        unexplained = 1.0
        if loss is squared_error:
            unexplained = _unexplained_share(v, self._targets[typical.indices])
        choices = auto.fine_tuning(
            len(rows), n_columns, self._batches.count, unexplained
        )
        given = vars(params)
        self.resolved = {
            k: x if given[k] == "auto" else given[k] for k, x in choices.items()
        }
        self._rate = self.resolved["learning_rate"]
        patience = params.n_iter_no_change if params.early_stopping else None
        schedule = Schedule(self.resolved["n_iter"], True, patience, params.tol)
        super().__init__(schedule, len(rows), params.verbose)

        parameters = _pretrained_parameters(stack, len(self.flagged), output_bias)
        models = feed_forward_net(stack, parameters)
        penalties = _penalties(self.resolved["alpha"], n_columns, len(models))
        self._network = load_network(
            models, v, penalties, self._batches.size, params.n_threads, seed
        )
        self._best: list[Model] | None = None
        self._epoch_loss = 0.0

    def _read(self, rows: Rows) -> Matrix:
        return drop(rows.read(), self._params.dropout, self._rng)

    def _update(self, v: Matrix, rows: Rows, batch: MicroBatches) -> None:
        outputs = self._network.forward(v, self.resolved["noise"])
        losses, residuals = self._loss(outputs, self._targets[rows.indices])
        self._network.backward(residuals, batch)
        self._epoch_loss += float((losses * batch.row_weights).sum())

    def _evaluate(self) -> Evaluation:
        """Score the validation rows. Under early stopping, keep the best models."""
        loss = self._epoch_loss / self._batches.count
        self._epoch_loss = 0.0
        limit = DIVERGED * self._baseline + 1  # A constant target has no baseline.
        if self._validation is None:
            return Evaluation(loss, self._baseline, limit)
        rows, targets = self._validation
        total = 0.0
        for block in rows.blocks():
            outputs = feed_forward(self._network.layers, block.read())
            losses, _ = self._loss(outputs, targets[block.indices])
            total += (losses * block.weights).sum()
        latest = float(total / rows.weights.sum())
        if self._params.early_stopping:
            least = min([latest, *self.history.validation_losses])
            if latest == least:
                self._best = self._network.models()
            if least < limit:  # A good epoch is kept, whatever follows it.
                limit = math.inf
        return Evaluation(loss, self._baseline, limit, latest)

    def result(self) -> NetParameters:
        models = self._best or self._network.models()
        self.check_finite(models)
        return [(model.weights, model.hidden.bias) for model in models]

    def cures(self) -> list[str]:
        return [f"a learning_rate below {self._rate:.3g}"]


def feed_forward_net(
    stack: Sequence[Inference], parameters: NetParameters
) -> list[Model]:
    """Give a stack's layers these parameters, with a linear layer for the last pair.

    Any further weights of the lowest layer are for the flags of missing cells.
    """
    lowest = stack[0].model
    n_flags = len(parameters[0][0]) - lowest.visible.size
    outputs = [layer.upward.hidden for layer in stack]
    inputs = [layer.model.visible for layer in stack] + outputs[-1:]
    inputs[0] = inputs[0].extended(Bernoulli(), n_flags)
    outputs.append(Layer.uniform(Gaussian(), len(parameters[-1][1])))
    models = []
    for v, h, (weights, bias) in zip(inputs, outputs, parameters, strict=True):
        visible = Layer(v.segments, {"bias": np.zeros(v.size)})
        models.append(Model.of(visible, h.with_parameters(bias=bias), weights))
    # Only the rows themselves are clipped, and not the features.
    low = np.r_[lowest.low, np.zeros(n_flags)]
    high = np.r_[lowest.high, np.ones(n_flags)]
    return [replace(models[0], low=low, high=high), *models[1:]]


def _penalties(alpha: float, n_columns: int, n_layers: int) -> list[Penalty]:
    """Give a table's lowest layer an L1 penalty in place of the L2 one.

    Most of a table's columns and levels say nothing about the target. As the columns
    grow to those of an image, the penalty passes through an elastic net to L2.
    """
    l1_share = 1 - auto.width_share(n_columns)
    l1 = _L1_WEIGHT * l1_share
    total = l1 + 1 - l1_share
    return [Penalty(total * alpha, l1 / total), *[Penalty(alpha)] * (n_layers - 1)]


def _unexplained_share(v: Matrix, targets: Array) -> float:
    """Return the share of the targets' variance that a linear model cannot predict."""
    variance = targets.var(axis=0).mean()
    if not variance:
        return 1.0
    ridge = RidgeCV(np.logspace(-2, 4, 7)).fit(v.astype(np.float64), targets)
    # Rounding keeps the last bits, which depend on the threads, out of the penalty.
    return float(np.clip(round(-ridge.best_score_ / variance, 3), 0.001, 1))


def _incomplete_variables(rows: Rows, layer: Layer) -> Array:
    """Return the first column of each number or category that some of the rows lack."""
    column_stats = ColumnStatistics.of(rows)
    is_incomplete = column_stats.weights < (1 - 1e-9) * column_stats.total_weight
    return np.flatnonzero(is_incomplete & layer.starts_variable)


def _pretrained_parameters(
    stack: Sequence[Inference], n_flags: int, output_bias: Array
) -> NetParameters:
    """Take the recognition weights. Above the lowest, they take in the scaling too."""
    parameters = []
    for below, layer in zip([None, *stack], stack, strict=False):
        weights = layer.upward.upward_weights.astype(float)
        bias = layer.upward.hidden.bias
        if below:
            weights = weights * _gain_under_noise(layer, below.upward.hidden)[:, None]
            bias = bias - np.einsum("ij,i->j", weights, layer.encoder.offset)
        else:
            weights = np.pad(weights, [(0, n_flags), (0, 0)])
        parameters.append((weights, bias))
    return [*parameters, (np.zeros((len(bias), len(output_bias))), output_bias)]


def _gain_under_noise(layer: Inference, below: Layer) -> Array:
    """Scale an upper layer's columns, now that the units below add their own noise.

    A Gaussian column's weights are divided by its noise variance, which pre-training
    on means may have left tiny.
    """
    encoder = layer.encoder
    learned = encoder.scale**2 * layer.model.visible.dispersion
    added = below.variance(below.finite_inverse(encoder.statistics.mean))
    share = learned / np.maximum(learned + added, 1e-30)
    return encoder.gain * np.where(encoder.is_gaussian, share, 1)
