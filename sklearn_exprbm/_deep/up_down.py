"""The up-down algorithm (Hinton, Osindero and Teh 2006)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._encoding.matrix import Rows, as_dense
from .._encoding.statistics import ColumnStatistics
from .._engine.cpu.directed import DirectedLayer
from .._engine.cpu.engine import CompiledTrainingEngine
from .._engine.interface import MAX_ROWS, MicroBatches, OptimizerState, UpdateRule
from .._inference.fitted import FittedRBM
from .._inference.passes import Inference
from .._inference.stack import Stack, UntiedWeights
from .._model.rbm import Model, SufficientStatistics
from .._training.batches import Batches
from .._training.dataset import Dataset
from .._training.initialization import detach_constant_columns
from .._training.layers import check_range
from .._training.loop import Evaluation, Trainer
from .._training.monitor import Monitor, Monitors
from .._training.params import Settings
from .._training.trainer import Checkpoint, load_engine, schedule_of
from .._utils.progress import Progress
from .._utils.randomness import Purpose, derive_seed, generator
from .._utils.typing import Array, Matrix

_STATISTICS_ROWS = 5000


class Stage(NamedTuple):
    """A layer of the net, and how it learns."""

    fitted: Inference
    settings: Settings
    hidden_means: Array

    @property
    def learning_rate(self) -> float:
        return self.settings.learning_rate


class UpDown(Trainer):
    """Wake-sleep in the directed layers, and the top RBM's own algorithm above them.

    The top RBM's settings give the batches and the schedule. The loss is the
    reconstruction error through the whole net.
    """

    name = "Up-down fine-tuning"

    def __init__(
        self, stack: Stack, settings: Sequence[Settings], data: Dataset
    ) -> None:
        means = [rbm.state.statistics.hidden for rbm in stack.rbms]
        self._stack, self._lowest = stack, stack.layers[0]
        *below, top = self._stages = list(map(Stage, stack.layers, settings, means))
        data = data.read(stack.lowest.state.schema)
        self._is_constant = _find_constant_columns(stack, data.rows)
        optimizer = stack.rbms[-1].state.optimizer
        self._seed = derive_seed(optimizer.seed, Purpose.LAYERS, optimizer.n_draws)
        encoder, model = self._lowest.encoder, self._lowest.model
        self._monitors = Monitors(
            data, top.settings, self._seed, lambda x, _: Monitor(x, encoder, model)
        )
        rows = self._monitors.training_rows
        self._rows = replace(rows, X=self._lowest.completed(rows.X))
        self._batches = Batches(len(rows), top.settings.batch_size)
        super().__init__(schedule_of(top.settings), len(rows), top.settings.verbose)
        self._recognition, self._generative = [], []
        for i, stage in enumerate(below):
            up, down, offset = stage.fitted.model, stage.fitted.downward, means[i]
            self._recognition.append(self._directed(stage, up, (0, i), 0 * offset))
            self._generative.append(self._directed(stage, down, (1, i), offset))
        start, size = Checkpoint(top.fitted.model, optimizer), self._batches.size
        engine = load_engine(start, top.fitted.encoder, top.settings, size)
        assert isinstance(engine, CompiledTrainingEngine)
        self._rbm = engine
        self._statistics: SufficientStatistics | None = None

    def train_epoch(self, epoch: int, progress: Progress) -> Evaluation:
        rows = self._rows.shuffled(generator(self._seed, Purpose.SHUFFLE, epoch))
        decay = self.schedule.learning_rates(1.0, epoch, self._batches.count)
        mean_weight = self._rows.weights.mean()
        top_rate = self._stages[-1].learning_rate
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

    def finish(self) -> None:
        """Take the top RBM's statistics, which sampling needs. No epoch may follow."""
        rows = self._some_rows(_STATISTICS_ROWS)
        blocks = (
            (self._sample_up(self._read(b))[0][-1], b.weights / rows.weights.sum())
            for b in rows.blocks(self._batches.size.n_rows * rows.X.shape[1])
        )
        self._checkpoint = self._rbm.results()
        self._statistics = self._rbm.statistics(blocks)

    def result(self) -> UntiedWeights:
        up = [layer.results()[0] for layer in self._recognition]
        down = [layer.results()[0] for layer in self._generative]
        model, optimizer = self._checkpoint if self._statistics else self._rbm.results()
        self.check_finite([*up, *down, model])
        values, means = self._lowest.encoder.edges[0], self._stages[0].hidden_means
        for lowest in (up[0], down[0]):
            detach_constant_columns(lowest, self._is_constant, values, means)
        *below, top = self._stack.rbms
        statistics = self._statistics or self._statistics_so_far(model)
        state = replace(
            top.state, optimizer=optimizer, statistics=statistics, detached={}
        )
        return UntiedWeights(
            list(map(FittedRBM.with_model, below, up)),
            list(map(FittedRBM.with_model, below, down)),
            top.with_model(model)._asdict() | {"_state": state},
        )

    def _statistics_so_far(self, model: Model) -> SufficientStatistics:
        """Take them without using a random number, so that training can go on."""
        rows = self._some_rows(MAX_ROWS)
        v = as_dense(self._top_means(self._read(rows)))
        return model.statistics(v, rows.weights)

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

    def cures(self) -> list[str]:
        return ["a lower fine_tune_rate_factor"]


def _find_constant_columns(stack: Stack, rows: Rows) -> Array:
    """Refuse rows out of range, and mark the columns that have never left a bound."""
    state, lowest = stack.lowest.state, stack.layers[0]
    layer, column_stats = state.encoder.layer, ColumnStatistics.of(rows)
    check_range(layer, column_stats, state.schema.visible_names())
    # An earlier chunk may have varied where these rows do not.
    has_weights = lowest.model.weights.any(axis=1) | lowest.downward.weights.any(axis=1)
    return state.encoder.updated(layer, column_stats).stays_at_bound() & ~has_weights
