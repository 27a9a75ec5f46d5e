"""The epochs of one RBM: from its settings to an engine, and from rows to updates."""

import math
from abc import abstractmethod
from functools import partial
from typing import NamedTuple

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.matrix import LazyMatrix, Rows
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
from .._utils.typing import Matrix
from ..units import DReLU
from ..units._drelu import SHAPE_RANGES
from . import auto
from .batches import Batches
from .dataset import Dataset
from .encoded import EncodedRows
from .loop import Evaluation, Schedule, Trainer
from .monitor import Monitors, make_monitor
from .params import Settings

_MIN_STATISTICS_ROWS = 1000
_STATISTICS_COST = 15  # The statistics take one row for so many that were trained on.
_VARIANCE_RATE = 2.0
_NEGLIGIBLE_WEIGHT = 1e-3  # This is a share of the largest weight.


class Checkpoint(NamedTuple):
    """A model, with all that its training needs to go on."""

    model: Model
    optimizer: OptimizerState
    n_epochs: int = 0


class RBMTrainer(Trainer):
    """Trains one RBM. A subclass says where the rows are and how they are read."""

    def __init__(self, start: Checkpoint, settings: Settings, n_rows: int) -> None:
        super().__init__(
            schedule_of(settings), n_rows, settings.verbose, start.n_epochs
        )
        self.settings, self.seed = settings, start.optimizer.seed
        self.inactive_share = 0.0  # of the hidden units, once training has finished
        self._statistics: SufficientStatistics | None = None

    def finish(self) -> None:
        """Take the statistics that sampling needs. No epoch may follow."""
        n_rows = len(self.history.losses) * self.n_rows // _STATISTICS_COST
        self._statistics = self._gather(max(n_rows, _MIN_STATISTICS_ROWS), True)
        if self.settings.l1_ratio:  # The penalty may have left a unit without weights.
            is_cut_off = ~self.result()[0].weights.any(axis=0)
            self.inactive_share = max(self.inactive_share, is_cut_off.mean())

    def result(self) -> tuple[Model, OptimizerState, SufficientStatistics]:
        """Give copies as of the last whole update, without disturbing training."""
        model, optimizer = self._checkpoint()
        self.check_finite([model])
        if self.settings.alpha * self.settings.l1_ratio and self.schedule.decays:
            model = _without_least_weights(model)
        # After Ctrl-C there is time for a few rows only.
        statistics = self._statistics or self._gather(MAX_ROWS, False)
        # A penalised model falls short of the data's statistics by the penalty's
        # gradient. A sampler that made up for that would bring the single rows back.
        l2 = self.settings.alpha * (1 - self.settings.l1_ratio)
        if l2:
            shortfall = l2 * model.visible.dispersion[:, None] * model.weights
            products = (statistics.products - shortfall).astype(np.float32)
            statistics = statistics._replace(products=products)
        return model, optimizer, statistics

    def cures(self) -> list[str]:
        settings = self.settings
        return [
            f"a learning_rate below {settings.learning_rate:.3g}",
            *["solver='adam'"] * (settings.solver != "adam"),
            *["center=True"] * (not settings.center),
            *["algorithm='cd'"] * (settings.algorithm != "cd"),
            f"an init_scale below {settings.init_scale:.3g}",
        ]

    @abstractmethod
    def _checkpoint(self) -> tuple[Model, OptimizerState]: ...

    @abstractmethod
    def _gather(self, n_rows: int, is_finished: bool) -> SufficientStatistics:
        """Average the statistics over about so many rows."""

    def _shuffler(self, epoch: int) -> np.random.Generator | None:
        rng = generator(self.seed, Purpose.SHUFFLE, self.n_earlier_epochs + epoch)
        return rng if self.settings.shuffle else None


class LocalTrainer(RBMTrainer):
    """Trains one RBM in this process."""

    def __init__(
        self, data: Dataset, encoder: Encoder, start: Checkpoint, settings: Settings
    ) -> None:
        model, optimizer, _ = start
        make = partial(make_monitor, encoder, model)
        self._monitors = Monitors(data, settings, optimizer.seed, make)
        self._rows, self._encoder = self._monitors.training_rows, encoder
        super().__init__(start, settings, len(self._rows))
        self._batches = batches_of(settings, len(self._rows))
        self._engine = load_engine(start, encoder, settings, self._batches.size)
        seed = derive_seed(optimizer.seed, optimizer.n_draws)
        self._encoded = EncodedRows(encoder, settings.n_threads, seed)
        self._is_on_device = False

    def train_epoch(self, epoch: int, progress: Progress) -> Evaluation:
        if epoch == 0 and self.schedule.n_epochs > 1:
            self._cache_rows()
        rng, engine, batches = self._shuffler(epoch), self._engine, self._batches
        rows = self._rows.shuffled(rng) if rng else self._rows
        rates = self.schedule.learning_rates(
            self.settings.learning_rate, epoch, batches.count
        )
        mean_weight, work = self._encoder.statistics.mean_weight, engine.batch_work()
        engine.begin_epoch()
        for block, micro_batches in batches.blocks(rows, rates, mean_weight, work):
            engine.train(self._read(block, epoch), micro_batches)
            progress.advance(len(block))
        return self._monitors.evaluate(engine.products())

    def _checkpoint(self) -> tuple[Model, OptimizerState]:
        return self._engine.results()

    def _gather(self, n_rows: int, is_finished: bool) -> SufficientStatistics:
        engine, encoder = self._engine, self._encoder
        if is_finished:
            monitor = self._monitors.monitor
            self.inactive_share = monitor.inactive_share(engine.products())
            engine.retire()
        else:  # Taking statistics ends an engine's training, so use another engine.
            now = Checkpoint(*engine.results())
            engine = load_engine(now, encoder, self.settings, self._batches.size)
        rng = generator(self.seed, Purpose.STATISTICS)
        rows = self._monitors.training_rows.some(n_rows, rng)
        return gather_statistics(engine, self._encoded, rows)

    def _cache_rows(self) -> None:
        """Encode the rows only once, and let a GPU keep them if they never change."""
        rows, encoded = self._rows, self._encoded
        if isinstance(rows.X, LazyMatrix) and not rows.X.is_cacheable:
            return
        blocks = map(self._encoder.read, rows.blocks())
        cache = None
        if not encoded.draws_missing:
            cache = self._engine.cache_rows(len(rows), blocks)
        if cache is None:
            encoded.keep(rows, self.schedule.n_epochs)
        else:
            self._rows = Rows(cache, np.arange(len(rows)), rows.weights)
            self._is_on_device = True

    def _read(self, block: Rows, epoch: int) -> Matrix:
        if self._is_on_device:
            return block.read()
        return self._encoded.read(block, self._engine.current_model, epoch)


def schedule_of(settings: Settings) -> Schedule:
    decays = settings.learning_rate_schedule == "decay"
    return Schedule(settings.n_iter, decays, settings.n_iter_no_change, settings.tol)


def batches_of(settings: Settings, n_rows: int) -> Batches:
    # The engine for observed cells takes a batch of any size in one piece.
    skips = settings.missing_strategy == "skip"
    max_rows = n_rows if skips else settings.hardware.max_rows
    return Batches(n_rows, settings.batch_size, max_rows)


def gather_statistics(
    engine: TrainingEngine, encoded: EncodedRows, rows: Rows
) -> SufficientStatistics:
    total, model = rows.weights.sum(), engine.current_model
    blocks = ((encoded.read(x, model), x.weights / total) for x in rows.blocks())
    return engine.statistics(blocks)


def load_engine(
    start: Checkpoint, encoder: Encoder, settings: Settings, size: BatchSize
) -> TrainingEngine:
    """Copy a model into the engine that will train it."""
    model, optimizer, _ = start
    rule = _update_rule(model, encoder, settings)
    needs_float32 = settings.chains.tempering or encoder.skips_missing
    if settings.precision != "float32" and (needs_float32 or settings.hardware.is_gpu):
        raise ValueError(
            f"precision={settings.precision!r} cannot run on a GPU, with "
            "algorithm='pt' or with missing_strategy='skip'. Use 'auto' or 'float32'."
        )
    if not settings.chains.tempering:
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
    is_learned = model.hidden.mask(DReLU)
    for name, fixed in model.hidden.shapes.items():
        low, high = (np.where(is_learned, x, fixed) for x in SHAPE_RANGES[name])
        bounds[f"hidden_{name}"] = low, high
    chains, (_, gain) = settings.chains, auto.typical_row(encoder)
    is_adam = settings.solver == "adam"
    has_target = settings.sparsity_target is not None
    firing_rates = model.hidden.is_rectified * settings.min_firing_rate
    is_pushed = firing_rates.any() and settings.sparsity_cost
    has_fractions = (model.visible.mask(*BINARY) & ~encoder.statistics.is_binary).any()
    return UpdateRule(
        visible_offset=encoder.mean,
        bounds=bounds,
        # Adam's steps are all of one size, and a log variance has further to go.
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
