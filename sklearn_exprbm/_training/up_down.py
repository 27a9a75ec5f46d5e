"""The up-down algorithm (Hinton, Osindero and Teh 2006)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.table import Rows, as_dense
from .._engine.cpu.directed import DirectedLayer
from .._engine.cpu.engine import CompiledLearner
from .._engine.interface import MAX_ROWS, MicroBatches, OptimizerState, UpdateRule
from .._inference.passes import Inference
from .._model.rbm import Model
from .._utils.progress import Progress, Task
from .._utils.randomness import Purpose, derive_seed, generator
from .._utils.typing import Array, Matrix
from .initialization import detach_constant_columns
from .loop import Evaluation, Training
from .monitor import Monitor, Monitors
from .rbm import Trained
from .settings import Job, Settings

_STATISTICS_ROWS = 5000


class Stage(NamedTuple):
    """A layer of the net, and how it learns."""

    fitted: Inference
    settings: Settings
    hidden_means: Array
    learning_rate: float


class UpDown(Training):
    """Wake-sleep in the directed layers, and the top RBM's own algorithm above them.

    The top RBM's settings give the batches and the schedule. The loss is the
    reconstruction error through the whole net.
    """

    name = "Up-down fine-tuning"

    def __init__(
        self,
        stages: Sequence[Stage],
        state: OptimizerState,
        rows: Rows,
        validation: Rows | None,
        is_constant: Array,
    ) -> None:
        *self._below, top = self._stages = stages
        self._lowest, self._is_constant = stages[0].fitted, is_constant
        self._seed = derive_seed(state.seed, Purpose.LAYERS, state.n_draws)
        job = Job(top.fitted.model, state, top.fitted.encoder, top.settings)
        lowest = replace(job, model=self._lowest.model, encoder=self._lowest.encoder)
        self._monitors = Monitors(lowest, rows, validation, self._seed, _monitor)
        rows = self._monitors.training_rows
        self._rows = replace(rows, X=self._lowest.completed(rows.X))
        self._batches = top.settings.batches(len(self._rows))
        schedule = top.settings.schedule(self._batches.count)
        super().__init__(schedule, len(self._rows), top.settings.verbose)
        self._recognition, self._generative = [], []
        for i, stage in enumerate(self._below):
            up, down, means = (
                stage.fitted.model,
                stage.fitted.downward,
                stage.hidden_means,
            )
            self._recognition.append(self._directed(stage, up, (0, i), 0 * means))
            self._generative.append(self._directed(stage, down, (1, i), means))
        learner = job.learner(top.learning_rate, self._batches.size)
        assert isinstance(learner, CompiledLearner)
        self._rbm = learner
        self._final: Trained | None = None

    def _run_epoch(self, epoch: int, progress: Progress) -> Evaluation:
        rows = self._rows.shuffled(generator(self._seed, Purpose.SHUFFLE, epoch))
        decay = self.schedule.learning_rates(1.0, epoch, self._batches.count)
        mean_weight, top_rate = (
            self._rows.weights.mean(),
            self._stages[-1].learning_rate,
        )
        self._rbm.begin_epoch()
        for block, batches in self._batches.blocks(rows, decay, mean_weight):
            v = self._read(block)
            for some, batch in batches.each():
                self._rbm.train(self._wake(v[some], batch), batch.scaled(top_rate))
                self._sleep(self._rbm.read_fantasies(len(batch.row_weights)), batch)
                progress.advance(len(batch.row_weights))
        return self._monitors.evaluate(self)

    def _wake(self, v: Array, batch: MicroBatches) -> Array:
        """Recognise the data, and teach the generative weights to give it back."""
        visible, hidden = self._sample_up(v)
        for i, layer in enumerate(self._generative):
            rate = batch.scaled(self._stages[i].learning_rate).last_rate
            layer.learn_downward(visible[i], hidden[i], batch.row_weights, rate)
        return visible[-1]

    def _sleep(self, v: Array, batch: MicroBatches) -> None:
        """Sample down from the top, and teach the recognition weights the causes."""
        for i, layer in reversed(list(enumerate(self._recognition))):
            h = self._stages[i + 1].fitted.encoder.decode(v).astype(np.float32)
            v = self._generative[i].sample_visible(h)
            residuals = (h - layer.forward(v)[0]) * batch.row_weights[:, None]
            rate = batch.scaled(self._stages[i].learning_rate).last_rate
            layer.learn_upward(residuals, rate)

    def _sample_up(self, v: Array) -> tuple[list[Array], list[Array]]:
        """Give each layer's encoded rows, and the hidden samples."""
        visible, hidden = [v], []
        for layer, (above, *_) in zip(self._recognition, self._stages[1:], strict=True):
            hidden.append(above.model.visible.clip(layer.sample_hidden(visible[-1])))
            visible.append(as_dense(above.encoder.encode(hidden[-1], np.float32)))
        return visible, hidden

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array:
        """Pass means up the whole net, as a `Monitor` asks of an RBM."""
        return self._rbm.hidden_means(self._top_means(v), out)

    def visible_inputs(self, h: Array) -> Array:
        """Pass means down it."""
        for i, layer in reversed(list(enumerate([*self._generative, self._rbm]))[1:]):
            h = self._stages[i].fitted.decode(layer.visible_inputs(h))
        return self._generative[0].visible_inputs(h)

    def _top_means(self, v: Matrix) -> Matrix:
        for layer, (above, *_) in zip(self._recognition, self._stages[1:], strict=True):
            v = above.encoder.encode(layer.hidden_means(v), np.float32)
        return v

    def run(self, task: Task) -> None:
        super().run(task)
        model, state = self._rbm.results()
        rows = self._some_rows(_STATISTICS_ROWS)
        blocks = (
            (self._sample_up(self._read(b))[0][-1], b.weights / rows.weights.sum())
            for b in rows.blocks(self._batches.size.n_rows * rows.X.shape[1])
        )
        self._final = Trained(model, state, self._rbm.statistics(blocks))

    def results(self) -> tuple[list[Model], list[Model], Trained]:
        """Give the recognition models, the generative ones, and the top RBM's state."""
        up = [layer.results()[0] for layer in self._recognition]
        down = [layer.results()[0] for layer in self._generative]
        top = self._final or self._top_so_far()
        self._check_finite([*up, *down, top.model])
        values, means = self._lowest.encoder.edges[0], self._stages[0].hidden_means
        for lowest in (up[0], down[0]):
            detach_constant_columns(lowest, self._is_constant, values, means)
        return up, down, top

    def _top_so_far(self) -> Trained:
        """Take statistics without a random number, so that training can go on."""
        (model, state), rows = self._rbm.results(), self._some_rows(MAX_ROWS)
        v = as_dense(self._top_means(self._read(rows)))
        return Trained(model, state, model.statistics(v, rows.weights))

    def _some_rows(self, n_rows: int) -> Rows:
        return self._rows.some(n_rows, generator(self._seed, Purpose.STATISTICS))

    def _read(self, rows: Rows) -> Array:
        return as_dense(rows.read())

    def _directed(
        self, stage: Stage, model: Model, key: tuple[int, int], hidden_offset: Array
    ) -> DirectedLayer:
        settings = stage.settings
        rule = UpdateRule(
            stage.fitted.encoder.mean,
            adam=settings.solver == "adam",
            momentum=settings.momentum,
            center=bool(settings.center),
            offset_rate=0,
            alpha=settings.alpha,
            l1_ratio=settings.l1_ratio,
        )
        seed = derive_seed(self._seed, Purpose.LAYERS, *key)
        state = OptimizerState(seed, hidden_offset)
        return DirectedLayer(model, state, rule, self._batches.size, settings.n_threads)

    def _cures(self) -> list[str]:
        return ["a lower fine_tune_rate_factor"]


def _monitor(rows: Rows, encoder: Encoder, model: Model, is_held_out: bool) -> Monitor:
    """Score a net on its reconstructions, whether or not the rows are held out."""
    return Monitor(rows, encoder, model)
