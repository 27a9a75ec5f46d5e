"""The up-down algorithm (Hinton, Osindero and Teh 2006)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._encoding import Rows, as_dense
from .._engine import CompiledLearner, DirectedLayer, Memory, UpdateRule
from .._inference import Inference, Untied
from .._model import Model
from .._progress import show_progress
from .._randomness import Purpose, derive_seed, generator
from .._rates import Rates
from .._typing import Array
from .batches import each_turn
from .epochs import Job
from .local import learner_for
from .monitor import MONITORED_ROWS, Monitor
from .schedule import epoch_rates
from .settings import Settings

_RATES_ROWS = 5000


class Stage(NamedTuple):
    """A layer of the net, and how it learns."""

    fitted: Inference
    settings: Settings
    hidden_means: Array
    rate: float


class UpDown:
    """Wake-sleep in the directed layers, and the top RBM's own algorithm above them."""

    def __init__(
        self, stages: Sequence[Stage], memory: Memory, rows: Rows, seed: int
    ) -> None:
        *self._below, self._top = stages
        self._lowest, self._rows, self._seed = stages[0].fitted, rows, seed
        self._batches = self._top.settings.batches(len(rows))
        self._recognition = [
            self._directed(stage, stage.fitted.model, (0, i), 0 * stage.hidden_means)
            for i, stage in enumerate(self._below)
        ]
        self._generative = [
            self._directed(stage, stage.fitted.downward, (1, i), stage.hidden_means)
            for i, stage in enumerate(self._below)
        ]
        top = self._top
        job = Job(top.fitted.model, memory, top.fitted.encoder, top.settings)
        learner = learner_for(job, top.rate, self._batches)
        assert isinstance(learner, CompiledLearner)
        self._rbm = learner

    def run(self, n_epochs: int, decays: bool, verbose: int) -> None:
        n_batches, rows = self._batches.count, self._rows
        with show_progress(verbose, n_epochs * len(rows), "rows") as progress:
            for epoch in range(n_epochs):
                progress.describe(f"up-down {epoch + 1}/{n_epochs}")
                shuffled = rows.shuffled(generator(self._seed, Purpose.SHUFFLE, epoch))
                paces = (
                    epoch_rates(1.0, epoch, n_epochs, n_batches)
                    if decays
                    else np.ones(n_batches)
                )
                self._rbm.begin_epoch()
                for block, turns in self._batches.blocks(
                    shuffled, paces, rows.weights.mean(), 1
                ):
                    v = self._read(block)
                    for turn, (some, weights, pace) in enumerate(each_turn(turns)):
                        top_rows = self._wake(v[some], weights, pace)
                        self._rbm.train(top_rows, turns.single(turn, self._top.rate))
                        self._sleep(
                            self._rbm.read_fantasies(len(weights)), weights, pace
                        )
                        progress.advance(len(weights))
                self._check(epoch, is_last=epoch + 1 == n_epochs)

    def results(self) -> tuple[list[Model], list[Model], tuple[Model, Memory, Rates]]:
        """Give the recognition and the generative models, and the top RBM's state."""
        rows = self._rows.some(_RATES_ROWS, generator(self._seed, Purpose.RATES))
        pieces = rows.blocks(self._batches.turn_size * rows.X.shape[1])
        model, memory = self._rbm.results()
        rates = self._rbm.gather_rates(
            (self._up(self._read(piece))[0][-1], piece.weights / rows.weights.sum())
            for piece in pieces
        )
        return (
            [layer.results()[0] for layer in self._recognition],
            [layer.results()[0] for layer in self._generative],
            (model, memory, rates),
        )

    def _wake(self, v: Array, weights: Array, pace: float | None) -> Array:
        """Recognise the data, and teach the generative weights to give it back."""
        visible, hidden = self._up(v)
        for i, (layer, stage) in enumerate(
            zip(self._generative, self._below, strict=True)
        ):
            layer.learn_downward(
                visible[i], hidden[i], weights, pace and pace * stage.rate
            )
        return visible[-1]

    def _sleep(self, v: Array, weights: Array, pace: float | None) -> None:
        """Dream down from the top RBM, and teach the recognition weights the causes."""
        above = self._top
        for i, stage in reversed(list(enumerate(self._below))):
            h = above.fitted.encoder.decode(v).astype(np.float32)
            v, above = self._generative[i].sample_visible(h), stage
            misses = h - self._recognition[i].forward(v)[0]
            self._recognition[i].learn_upward(
                misses * weights[:, None], pace and pace * stage.rate
            )

    def _up(self, v: Array) -> tuple[list[Array], list[Array]]:
        """Sample upwards. Give each layer's encoded rows, and the hidden samples."""
        visible, hidden = [v], []
        for layer, above in zip(
            self._recognition, [*self._below[1:], self._top], strict=True
        ):
            hidden.append(
                above.fitted.model.visible.clip(layer.sample_hidden(visible[-1]))
            )
            visible.append(
                as_dense(above.fitted.encoder.encode(hidden[-1], np.float32))
            )
        return visible, hidden

    def _read(self, rows: Rows) -> Array:
        return as_dense(self._lowest.complete(rows.read(), np.float32))

    def _directed(
        self, stage: Stage, model: Model, key: tuple[int, int], hidden_offset: Array
    ) -> DirectedLayer:
        variance, settings = model.noise_variance, stage.settings
        rule = UpdateRule(
            stage.fitted.encoder.mean,
            (variance, variance),
            adam=settings.solver == "adam",
            momentum=settings.momentum,
            center=bool(settings.center),
            alpha=settings.alpha,
            offset_rate=0,
        )
        return DirectedLayer(
            model,
            Memory(derive_seed(self._seed, Purpose.LAYERS, *key), hidden_offset),
            rule,
            n_rows=self._batches.turn_size,
            splits_batches=self._batches.turns_each > 1,
            n_threads=settings.n_threads,
        )

    def _check(self, epoch: int, is_last: bool) -> None:
        layers = [self._rbm, *self._recognition, *self._generative]
        if not all(layer.is_finite() for layer in layers):
            symptom = "the weights are not finite"
        elif is_last and self._is_far_off():
            symptom = "the reconstruction error is far above that of the column means"
        else:
            return
        raise ValueError(
            f"Up-down fine-tuning diverged in epoch {epoch + 1}: {symptom}. Try a "
            "lower fine_tune_rate_factor."
        )

    def _is_far_off(self) -> bool:
        rows = self._rows.some(MONITORED_ROWS, generator(self._seed, Purpose.MONITOR))
        monitor = Monitor(rows, self._lowest.encoder, self._lowest.model)
        reading = monitor.read(Untied(self._recognition[0], self._generative[0]))
        return not reading.error <= reading.limit
