"""The up-down algorithm (Hinton, Osindero and Teh 2006)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._encoding.matrix import Rows, as_dense
from .._encoding.statistics import ColumnStatistics
from .._engine.cpu.directed import DirectedLayer
from .._engine.cpu.engine import CompiledTrainingEngine
from .._engine.interface import MAX_ROWS, MicroBatches, OptimizerState, UpdateRule
from .._inference.fitted import FittedRBM
from .._inference.lazy import Completed
from .._inference.passes import Inference
from .._inference.stack import Stack
from .._model.rbm import Model, SufficientStatistics
from .._training.batches import Batches
from .._training.constant_columns import detach_constant_columns
from .._training.dataset import Dataset
from .._training.loop import Evaluation
from .._training.monitor import Monitor, Monitors
from .._training.params import Settings
from .._training.trainer import Checkpoint, load_engine, schedule_of
from .._utils.progress import Progress
from .._utils.randomness import Purpose, derive_seed, generator
from .._utils.typing import Array, Matrix
from .fine_tuning import FineTuner, UntiedWeights

_STATISTICS_ROWS = 5000  # They give a mean to about 1% of a deviation.


class UpDown(FineTuner):
    """Wake-sleep in the directed layers, and the top RBM's own algorithm above them.

    Each layer has its own settings, and the top RBM's also give the batches and the
    schedule. The loss is the reconstruction error through the whole net.
    """

    name = "Up-down fine-tuning"
    _rate = 1.0  # Each layer multiplies this by its own rate.

    def __init__(
        self, stack: Stack, settings: Sequence[Settings], data: Dataset
    ) -> None:
        self._stack = stack
        self._layers = stack.layers
        self._settings = settings
        lowest = stack.layers[0]
        top = settings[-1]
        data = data.read(stack.lowest.state.schema)
        self._is_constant = _find_constant_columns(
            lowest, data.check_range(stack.lowest.state)
        )
        optimizer = stack.rbms[-1].state.optimizer
        # The count of draws gives each further call its own random numbers.
        self._seed = derive_seed(optimizer.seed, Purpose.LAYERS, optimizer.n_draws)
        self._monitors = Monitors(
            data.rows,
            data.validation_rows,
            top.held_out_share,
            self._seed,
            lambda rows, _: Monitor(rows, lowest.encoder, lowest.model),
        )
        rows = self._monitors.training_rows
        self._rows = replace(rows, X=Completed(rows.X, lowest.conditional))
        self._batches = Batches(len(rows), top.batch_size)
        super().__init__(schedule_of(top), len(rows), top.verbose)

        # Each lower layer becomes two directed ones, and only the top stays an RBM.
        below = range(len(settings) - 1)
        self._recognition = [self._directed(i, is_generative=False) for i in below]
        self._generative = [self._directed(i, is_generative=True) for i in below]
        start = Checkpoint(stack.layers[-1].model, optimizer)
        engine = load_engine(start, stack.layers[-1].encoder, top, self._batches.size)
        assert isinstance(engine, CompiledTrainingEngine)
        self._rbm = engine
        self._statistics: SufficientStatistics | None = None

    def train_epoch(self, epoch: int, progress: Progress) -> Evaluation:
        self._rbm.begin_epoch()
        return super().train_epoch(epoch, progress)

    def _read(self, rows: Rows) -> Array:
        return as_dense(rows.read())

    def _update(self, v: Array, rows: Rows, batch: MicroBatches) -> None:
        top_batch = batch.scaled(self._settings[-1].learning_rate)
        self._rbm.train(self._wake(v, batch), top_batch)
        self._sleep(self._rbm.read_fantasies(len(v)), batch)

    def _evaluate(self) -> Evaluation:
        return self._monitors.evaluate(self)

    def _wake(self, v: Array, batch: MicroBatches) -> Array:
        """Recognise the data, and teach the generative weights to give it back."""
        visible, hidden = self._sample_up(v)
        for i, layer in enumerate(self._generative):
            rate = batch.scaled(self._settings[i].learning_rate).last_rate
            layer.learn_downward(visible[i], hidden[i], batch.row_weights, rate)
        return visible[-1]

    def _sleep(self, v: Array, batch: MicroBatches) -> None:
        """Sample down from the top, and teach the recognition weights the causes."""
        for i, layer in reversed(list(enumerate(self._recognition))):
            h = self._layers[i + 1].encoder.decode(v).astype(np.float32)
            v = self._generative[i].sample_visible(h)
            residuals = (h - layer.forward(v)[0]) * batch.row_weights[:, None]
            rate = batch.scaled(self._settings[i].learning_rate).last_rate
            layer.learn_upward(residuals, rate)

    def _sample_up(self, v: Array) -> tuple[list[Array], list[Array]]:
        """Return each layer's encoded rows, and the hidden samples."""
        visible = [v]
        hidden = []
        for layer, above in zip(self._recognition, self._layers[1:], strict=True):
            hidden.append(above.model.visible.clip(layer.sample_hidden(visible[-1])))
            visible.append(as_dense(above.encoder.encode(hidden[-1], np.float32)))
        return visible, hidden

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array:
        """Pass means up the whole net, as a `Monitor` asks of an RBM."""
        return self._rbm.hidden_means(self._top_means(v), out)

    def visible_inputs(self, h: Array) -> Array:
        """Pass means down it."""
        engines = [*self._generative, self._rbm]
        for i in reversed(range(1, len(engines))):
            h = self._layers[i].decode(engines[i].visible_inputs(h))
        return engines[0].visible_inputs(h)

    def _top_means(self, v: Matrix) -> Matrix:
        for layer, above in zip(self._recognition, self._layers[1:], strict=True):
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
        values = self._layers[0].encoder.edges[0]
        means = self._stack.lowest.state.statistics.hidden
        for lowest in (up[0], down[0]):
            detach_constant_columns(lowest, self._is_constant, values, means)
        *below, top = self._stack.rbms
        statistics = self._statistics or self._statistics_so_far(model)
        state = replace(
            top.state, optimizer=optimizer, statistics=statistics, detached={}
        )
        return UntiedWeights(
            list(map(FittedRBM.parameters_of, below, up)),
            list(map(FittedRBM.parameters_of, below, down)),
            top.parameters_of(model)._asdict() | {"_state": state},
        )

    def _statistics_so_far(self, model: Model) -> SufficientStatistics:
        """Take them without using a random number, so that training can go on."""
        rows = self._some_rows(MAX_ROWS)
        v = as_dense(self._top_means(self._read(rows)))
        return model.statistics(v, rows.weights)

    def _some_rows(self, n_rows: int) -> Rows:
        return self._rows.some(n_rows, generator(self._seed, Purpose.STATISTICS))

    def _directed(self, i: int, is_generative: bool) -> DirectedLayer:
        """Load one direction of a layer. It is centred on what that direction reads."""
        settings = self._settings[i]
        layer = self._layers[i]
        rule = UpdateRule(
            layer.encoder.mean,
            adam=settings.solver == "adam",
            momentum=settings.momentum,
            center=bool(settings.center),
            offset_rate=0,
            alpha=settings.alpha,
            l1_ratio=settings.l1_ratio,
        )
        seed = derive_seed(self._seed, Purpose.LAYERS, int(is_generative), i)
        hidden_means = self._stack.rbms[i].state.statistics.hidden
        state = OptimizerState(
            seed, hidden_means if is_generative else 0 * hidden_means
        )
        model = layer.downward if is_generative else layer.model
        return DirectedLayer(model, state, rule, self._batches.size, settings.n_threads)


def _find_constant_columns(lowest: Inference, column_stats: ColumnStatistics) -> Array:
    """Mark the columns that never left a bound, in pre-training or in these rows."""
    encoder = lowest.encoder
    # An earlier chunk may have varied where these rows do not.
    has_weights = lowest.model.weights.any(axis=1) | lowest.downward.weights.any(axis=1)
    encoder = replace(encoder, column_stats=encoder.column_stats.merge(column_stats))
    return encoder.stays_at_bound() & ~has_weights
