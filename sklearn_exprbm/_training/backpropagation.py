"""Supervised fine-tuning of a stack, by back-propagation with noisy hidden units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import log_softmax

from .._encoding import Rows
from .._engine import DirectedLayer, Hardware, Memory, UpdateRule
from .._gaps import Products
from .._inference import Inference
from .._model import Model
from .._progress import Progress, show_progress
from .._randomness import Purpose, derive_seed, generator
from .._typing import Array, Matrix
from .batches import Batches, each_turn
from .defaults import AutoEpochs, choose_n_iter
from .monitor import DIVERGED
from .revival import revive
from .schedule import epoch_rates, has_stalled, hold_out

_AUTO_EPOCHS = AutoEpochs(least=30, most=100, n_updates=1000)
_PRIOR_PRECISION = 3  # of a weight: the penalty then fades as the rows grow
_FEW_COLUMNS = 20
_OFFSET_ROWS = 1000

Loss = Callable[[Array, Array], tuple[Array, Array]]
"""From outputs and targets to each row's loss, and minus its gradient."""


def cross_entropy(outputs: Array, classes: Array) -> tuple[Array, Array]:
    rows, log_chances = np.arange(len(classes)), log_softmax(outputs, axis=1)
    pull = -np.exp(log_chances)
    pull[rows, classes] += 1
    return -log_chances[rows, classes], pull


def squared_error(outputs: Array, targets: Array) -> tuple[Array, Array]:
    return ((targets - outputs) ** 2).sum(axis=1) / 2, targets - outputs


@dataclass(frozen=True)
class TuningSettings:
    """The parameters of the supervised estimators that training reads."""

    n_iter: Literal["auto"] | int
    learning_rate: float
    batch_size: int | None
    noise: float
    dropout: float
    alpha: Literal["auto"] | float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    tol: float
    n_threads: int | None
    verbose: int


def feed_forward(models: Sequence[Products], v: Matrix) -> Array:
    for model in models[:-1]:
        v = model.hidden_means(v)
    return models[-1].hidden_means(v)


def propagate(
    layers: Sequence[DirectedLayer],
    v: Matrix,
    targets: Array,
    weights: Array,
    loss: Loss,
    noise: float,
    rate: float | None,
) -> float:
    """Pass rows up with noise, and the loss's gradient down. Give the loss."""
    slopes = []
    for layer in layers:
        outputs, slope = layer.forward(v, 0 if layer is layers[-1] else noise)
        v = outputs
        slopes.append(slope)
    losses, pull = loss(outputs, targets)
    pull = (pull * weights[:, None]).astype(np.float32)
    for layer, slope in zip(layers[::-1], slopes[::-1], strict=True):
        gradient = pull * slope
        if layer is not layers[0]:
            pull = layer.pass_back(gradient)
        layer.learn_upward(gradient, rate)
    return float((losses * weights).sum())


class Backpropagation:
    """Trains copies of the models, of which the last gives the outputs."""

    def __init__(
        self,
        lowest: Inference,
        models: Sequence[Model],
        rows: Rows,
        targets: Array,
        loss: Loss,
        settings: TuningSettings,
        seed: int,
    ) -> None:
        self._lowest, self._targets, self._loss = lowest, targets, loss
        self._settings, self._seed = settings, seed
        self._rows, self._held_out = rows, None
        if settings.early_stopping:
            strata = targets[rows.indices] if loss is cross_entropy else None
            self._rows, self._held_out = hold_out(
                rows, settings.validation_fraction, seed, strata
            )
        guesses = np.tile(models[-1].hidden_bias, (len(rows), 1))
        self._baseline = np.average(
            loss(guesses, targets[rows.indices])[0], 0, rows.weights
        )
        self._batches = Batches(len(self._rows), settings.batch_size, Hardware())
        self._layers = self._make_layers(models)
        self._rng = generator(seed, Purpose.DRAWS)
        self._best: list[Model] | None = None
        self.losses: list[float] = []
        self.validation_losses: list[float] = []

    def run(self) -> None:
        settings = self._settings
        n_epochs = choose_n_iter(settings.n_iter, self._batches.count, _AUTO_EPOCHS)
        with show_progress(
            settings.verbose, n_epochs * len(self._rows), "rows"
        ) as progress:
            for epoch in range(n_epochs):
                rates = epoch_rates(
                    settings.learning_rate, epoch, n_epochs, self._batches.count
                )
                self.losses.append(self._run_epoch(epoch, rates, progress))
                progress.describe(f"epoch {epoch + 1}/{n_epochs}", loss=self.losses[-1])
                self._check(is_last=epoch + 1 == n_epochs and self._held_out is None)
                if self._held_out is not None and self._validate(self._held_out):
                    break

    def results(self) -> list[Model]:
        """Give the models, those of the best epoch if rows were held out."""
        return self._best or [layer.results()[0] for layer in self._layers]

    def _make_layers(self, models: Sequence[Model]) -> list[DirectedLayer]:
        rows = self._rows.some(_OFFSET_ROWS, generator(self._seed, Purpose.RATES))
        v, layers = self._read(rows), []
        alpha = self._settings.alpha
        if alpha == "auto":
            # On many columns pre-training learns much, which a penalty would undo.
            alpha = (
                _PRIOR_PRECISION / len(self._rows) * min(_FEW_COLUMNS / v.shape[1], 1)
            )
        for i, model in enumerate(models):
            if model is not models[-1]:
                model = revive(model, v, generator(self._seed, Purpose.WEIGHTS, i))
            ones, means = np.ones(model.visible.size), np.asarray(v.mean(axis=0))
            rule = UpdateRule(
                means,
                (ones, ones),
                adam=True,
                momentum=0.9,
                center=True,
                alpha=alpha,
                offset_rate=0,
            )
            memory = Memory(
                derive_seed(self._seed, Purpose.LAYERS, i), np.zeros(model.hidden.size)
            )
            layer = DirectedLayer(
                model,
                memory,
                rule,
                n_rows=self._batches.turn_size,
                splits_batches=self._batches.turns_each > 1,
                n_threads=self._settings.n_threads,
            )
            layers.append(layer)
            v = layer.hidden_means(v)
        return layers

    def _run_epoch(self, epoch: int, rates: Array, progress: Progress) -> float:
        rows = self._rows.shuffled(generator(self._seed, Purpose.SHUFFLE, epoch))
        total = 0.0
        with np.errstate(all="ignore"):  # a diverged net gives NaN, which is reported
            for block, turns in self._batches.blocks(
                rows, rates, rows.weights.mean(), 1
            ):
                v, targets = self._drop(self._read(block)), self._targets[block.indices]
                for some, weights, rate in each_turn(turns):
                    total += propagate(
                        self._layers,
                        v[some],
                        targets[some],
                        weights,
                        self._loss,
                        self._settings.noise,
                        rate,
                    )
                    progress.advance(len(weights))
        return total / self._batches.count

    def _read(self, rows: Rows) -> Matrix:
        return self._lowest.complete(rows.read(), np.float32)

    def _drop(self, v: Matrix) -> Matrix:
        """Zero some encoded cells, and scale up the rest to keep their mean."""
        if not (share := self._settings.dropout):
            return v
        v = v.copy()
        cells = v if isinstance(v, np.ndarray) else v.data
        cells *= self._rng.random(cells.shape, np.float32) >= share
        cells /= np.float32(1 - share)
        return v

    def _check(self, is_last: bool) -> None:
        """Raise if training has diverged. A spike that passes is forgiven."""
        loss, limit = self.losses[-1], DIVERGED * self._baseline + 1
        if not (
            math.isfinite(loss) and all(layer.is_finite() for layer in self._layers)
        ):
            symptom = "the loss or the weights are not finite"
        elif is_last and loss > limit:
            symptom = (
                f"the loss is {loss:.4g}, against {self._baseline:.4g} for a constant"
            )
        else:
            return
        raise ValueError(
            f"Fine-tuning diverged in epoch {len(self.losses)}: {symptom}. Try a "
            f"learning_rate below {self._settings.learning_rate:.3g}."
        )

    def _validate(self, rows: Rows) -> bool:
        """Score the held-out rows, keep the best models, and tell whether to stop."""
        total = 0.0
        for block in rows.blocks():
            outputs = feed_forward(self._layers, self._read(block))
            losses = self._loss(outputs, self._targets[block.indices])[0]
            total += (losses * block.weights).sum()
        self.validation_losses.append(float(total / rows.weights.sum()))
        if self.validation_losses[-1] <= min(self.validation_losses):
            self._best = [layer.results()[0] for layer in self._layers]
        return has_stalled(
            self.validation_losses, self._settings.n_iter_no_change, self._settings.tol
        )
