"""The epochs of one RBM: from its settings to an engine, and from rows to updates."""

import math
from abc import abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.matrix import Rows
from .._engine.cpu.tempering import Ladder, TemperingTrainingEngine
from .._engine.devices import make_training_engine
from .._engine.interface import (
    MAX_ROWS,
    BatchSize,
    OptimizerState,
    TrainingEngine,
    UpdateRule,
)
from .._model.rbm import Model, SufficientStatistics
from .._model.tractable import BINARY, classify, needs_flips
from .._utils.progress import Progress
from .._utils.randomness import Purpose, derive_seed, generator
from .._utils.typing import Array
from ..units import DReLU
from ..units._drelu import SHAPE_RANGES
from . import auto
from .batches import Batches
from .encoded import EncodedRows
from .loop import Evaluation, Schedule, Trainer
from .monitor import Monitors, make_monitor
from .params import Settings

# The last statistics take one row for this many that were trained on, which bounds
# their share of a fit's time. They need at least 1,000 rows to be steady.
_TRAINED_ROWS_PER_STATISTIC = 15
_MIN_STATISTICS_ROWS = 1000
_VARIANCE_RATE = 2.0  # This relative rate pulls a dReLU unit's variance to 1.
_NEGLIGIBLE_WEIGHT = 1e-3  # This is a share of the largest weight.


class Checkpoint(NamedTuple):
    """A model, with all that its training needs to go on."""

    model: Model
    optimizer: OptimizerState
    n_epochs: int = 0


class RBMTrainer(Trainer):
    """Trains one RBM. A subclass says where the rows are and how they are read."""

    def __init__(self, start: Checkpoint, settings: Settings, n_rows: int) -> None:
        schedule = schedule_of(settings)
        super().__init__(schedule, n_rows, settings.verbose, start.n_epochs)
        self.settings = settings
        self.seed = start.optimizer.seed
        self.inactive_share = 0.0  # `finish` finds the share of the dead hidden units.
        self._statistics: SufficientStatistics | None = None

    def finish(self) -> None:
        """Take the statistics that sampling needs. No epoch may follow."""
        n_rows = len(self.history.losses) * self.n_rows // _TRAINED_ROWS_PER_STATISTIC
        self._statistics = self._gather(max(n_rows, _MIN_STATISTICS_ROWS), True)
        if self.settings.l1_ratio:  # The penalty may have left a unit without weights.
            is_cut_off = ~self.result()[0].weights.any(axis=0)
            self.inactive_share = max(self.inactive_share, is_cut_off.mean())

    def result(self) -> tuple[Model, OptimizerState, SufficientStatistics]:
        """Return copies as of the last whole update, without disturbing training."""
        settings = self.settings
        model, optimizer = self._checkpoint()
        self.check_finite([model])
        if settings.alpha * settings.l1_ratio and self.schedule.decays:
            model = _without_least_weights(model)
        # After Ctrl-C there is time for a few rows only.
        statistics = self._statistics or self._gather(MAX_ROWS, False)
        # A penalised model falls short of the data's statistics by the penalty's
        # gradient. A sampler that made up for that would undo the penalty, and so
        # come near to reproducing the training rows.
        if l2 := settings.alpha * (1 - settings.l1_ratio):
            shortfall = l2 * model.visible.dispersion[:, None] * model.weights
            products = (statistics.products - shortfall).astype(np.float32)
            statistics = statistics._replace(products=products)
        return model, optimizer, statistics

    def cures(self) -> list[str]:
        settings = self.settings
        safe = {"solver": "adam", "center": True, "algorithm": "cd"}
        return [
            f"a learning_rate below {settings.learning_rate:.3g}",
            *(f"{k}={x!r}" for k, x in safe.items() if getattr(settings, k) != x),
            f"an init_scale below {settings.init_scale:.3g}",
        ]

    @abstractmethod
    def _checkpoint(self) -> tuple[Model, OptimizerState]: ...

    @abstractmethod
    def _gather(self, n_rows: int, is_finished: bool) -> SufficientStatistics:
        """Average the statistics over about this many rows.

        If training ``is_finished``, set `inactive_share` too.
        """

    def _shuffler(self, epoch: int) -> np.random.Generator | None:
        rng = generator(self.seed, Purpose.SHUFFLE, self.n_earlier_epochs + epoch)
        return rng if self.settings.shuffle else None


class LocalTrainer(RBMTrainer):
    """Trains one RBM in this process."""

    def __init__(
        self,
        rows: Rows,
        validation: Rows | None,
        encoder: Encoder,
        start: Checkpoint,
        settings: Settings,
    ) -> None:
        seed = start.optimizer.seed
        make = partial(make_monitor, encoder, start.model)
        self._monitors = Monitors(rows, validation, settings.held_out_share, seed, make)
        self._rows = self._monitors.training_rows
        super().__init__(start, settings, len(self._rows))
        self._encoder = encoder
        self._learner = Learner(start, encoder, settings, self.n_rows)

    def train_epoch(self, epoch: int, progress: Progress) -> Evaluation:
        learner = self._learner
        if epoch == 0 and self.schedule.n_epochs > 1:
            learner.encoded.keep(self._rows, self.schedule.n_epochs)
        rng = self._shuffler(epoch)
        rows = self._rows.shuffled(rng) if rng else self._rows
        rate = self.settings.learning_rate
        rates = self.schedule.learning_rates(rate, epoch, learner.batches.count)
        learner.train(rows, rates, epoch, progress)
        return self._monitors.evaluate(learner.engine.products())

    def _checkpoint(self) -> tuple[Model, OptimizerState]:
        return self._learner.engine.results()

    def _gather(self, n_rows: int, is_finished: bool) -> SufficientStatistics:
        learner = self._learner
        if is_finished:
            products = learner.engine.products()
            self.inactive_share = self._monitors.monitor.inactive_share(products)
            learner.engine.retire()
        else:  # Taking statistics ends an engine's training, so use another engine.
            now = Checkpoint(*self._checkpoint())
            learner = Learner(now, self._encoder, self.settings, self.n_rows)
        rng = generator(self.seed, Purpose.STATISTICS)
        return learner.statistics(self._rows.some(n_rows, rng))


class Learner:
    """Cuts rows into batches, encodes them, and trains an engine on them.

    ``n_rows`` is the number of rows in each call of `train`. A local fit has one for
    all its epochs. On a cluster, each task makes its own.
    """

    def __init__(
        self, start: Checkpoint, encoder: Encoder, settings: Settings, n_rows: int
    ) -> None:
        # The engine for observed cells takes a batch of any size in one piece.
        max_rows = n_rows if encoder.skips_missing else settings.hardware.max_rows
        self.batches = Batches(n_rows, settings.batch_size, max_rows)
        self.engine = load_engine(start, encoder, settings, self.batches.size)
        seed = derive_seed(start.optimizer.seed, start.optimizer.n_draws)
        self.encoded = EncodedRows(encoder, self.engine, settings.n_threads, seed)
        self._mean_weight = encoder.statistics.mean_weight

    def train(self, rows: Rows, rates: Array, epoch: int, progress: Progress) -> None:
        """Make one pass over the rows, with these learning rates for the batches."""
        work = self.engine.batch_work()
        self.engine.begin_epoch()
        for block, batches in self.batches.blocks(rows, rates, self._mean_weight, work):
            self.engine.train(self.encoded.read(block, epoch), batches)
            progress.advance(len(block))

    def statistics(self, rows: Rows) -> SufficientStatistics:
        """Average over some rows. No training may follow."""
        total = rows.weights.sum()
        blocks = ((self.encoded.read(x), x.weights / total) for x in rows.blocks())
        return self.engine.statistics(blocks)


def schedule_of(settings: Settings) -> Schedule:
    decays = settings.learning_rate_schedule == "decay"
    return Schedule(settings.n_iter, decays, settings.n_iter_no_change, settings.tol)


def load_engine(
    start: Checkpoint, encoder: Encoder, settings: Settings, size: BatchSize
) -> TrainingEngine:
    """Copy a model into the engine that will train it."""
    model, optimizer, _ = start
    rule = _update_rule(model, encoder, settings)
    if settings.precision != "float32" and auto.needs_float32(settings):
        raise ValueError(
            f"precision={settings.precision!r} cannot run on a GPU, with "
            "algorithm='pt' or with missing_strategy='skip'. Use 'auto' or 'float32'."
        )
    if not settings.negative_phase.tempering:
        return make_training_engine(model, optimizer, rule, size, settings.hardware)
    # Replicas may only swap between exact moves, so the model must have a likelihood.
    classify(model.visible, model.hidden, "algorithm='pt'")
    base = encoder.independent_model(model.hidden, optimizer.hidden_offset)
    ladder = Ladder(base, needs_flips(model.hidden), settings.n_temperatures)
    n_threads = settings.n_threads
    return TemperingTrainingEngine(model, optimizer, rule, size, n_threads, ladder)


def _update_rule(model: Model, encoder: Encoder, settings: Settings) -> UpdateRule:
    """Put the settings in the terms of an engine."""
    bounds = {"visible_noise_variance": auto.noise_variance_range(settings, encoder)}
    if settings.visible_noise == "shared":  # It stays where the linear start put it.
        bounds["visible_noise_variance"] = (model.visible.dispersion,) * 2
    # Units of other kinds beside dReLU ones have shapes too, which stay fixed.
    is_learned = model.hidden.mask(DReLU)
    for name, fixed in model.hidden.shapes.items():
        low, high = (np.where(is_learned, x, fixed) for x in SHAPE_RANGES[name])
        bounds[f"hidden_{name}"] = low, high
    chains = settings.negative_phase
    gain = auto.row_gain(encoder)
    is_adam = settings.solver == "adam"
    has_target = settings.sparsity_target is not None
    firing_rates = model.hidden.is_rectified * settings.min_firing_rate
    is_pushed = firing_rates.any() and settings.sparsity_cost
    has_fractions = (model.visible.mask(*BINARY) & ~encoder.statistics.is_binary).any()
    return UpdateRule(
        visible_offset=encoder.mean,
        bounds=bounds,
        # This multiplies the learning rate of the log noise variances and the shapes.
        # Adam's steps are all of one size, and those have further to go than a weight.
        unit_rate_factor=4 * math.sqrt(gain) if is_adam else gain,
        variance_rate=_VARIANCE_RATE,
        n_gibbs_steps=settings.n_gibbs_steps,
        persistent=chains.persistent,
        restart_share=chains.restart_share,
        restart_period=chains.restart_period,
        fast_rate=settings.learning_rate if chains.fast_decay else 0.0,
        fast_decay=chains.fast_decay,
        samples_data=bool(settings.sample_fractions and has_fractions),
        adam=is_adam,
        momentum=settings.momentum,
        center=bool(settings.center),
        n_fixed=encoder.n_linear,
        offset_rate=chains.offset_rate,
        alpha=settings.alpha,
        l1_ratio=settings.l1_ratio,
        gradient_clip=settings.gradient_clip or 0.0,
        sparsity_target=settings.sparsity_target or 0.0,
        sparsity_cost=settings.sparsity_cost if has_target else 0.0,
        least_firing_rates=firing_rates if is_pushed else None,
        firing_cost=settings.sparsity_cost,
        skips_missing=encoder.skips_missing,
    )


def _without_least_weights(model: Model) -> Model:
    """Finish an L1 penalty's work. Noise keeps weights that belong at zero near it."""
    sizes = abs(model.weights)
    is_kept = sizes >= _NEGLIGIBLE_WEIGHT * sizes.max()
    return model.with_parameters(weights=model.weights * is_kept)
