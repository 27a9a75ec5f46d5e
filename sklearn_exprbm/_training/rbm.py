"""The epochs of one RBM."""

import math
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._encoding.table import Rows
from .._engine.interface import MAX_ROWS, OptimizerState
from .._model.rbm import Model, SufficientStatistics
from .._utils.progress import Progress, Task
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array, Matrix
from ..units._ordinal import FittedOrdinal
from .loop import Batches, Evaluation, Training
from .monitor import MONITORED_ROWS, Monitors, make_monitor
from .settings import Job

_MIN_STATISTICS_ROWS = 1000
_STATISTICS_COST = 15  # they take one row for every so many that were trained on
# With fewer rows than so many for each column, a trial run chooses the epochs.
_MIN_ROWS, _ROWS_PER_COLUMN = 50, 4
_HELD_OUT, _PATIENCE = 0.2, 30
# One also does if under this share of the cells is known. It is judged on its fills.
_MANY_MISSING, _ROWS_WITH_HIDDEN_CELLS, _PATIENT_UPDATES = 0.8, 1000, 200
_LEARNED = 0.8  # of a constant guess's loss. To go back above that guess is unstable.
_NEGLIGIBLE = 1e-3  # of the largest weight
_STRETCH = 1.4  # the real run needs more epochs than the trial, since its rate decays


class Trained(NamedTuple):
    """What training makes of an RBM."""

    model: Model
    state: OptimizerState
    statistics: SufficientStatistics  # of the data under the model


class _Trial(NamedTuple):
    """A run that finds how many epochs the rows can take."""

    n_rows: int  # the most to hold out
    patience: int
    hides: bool  # it is judged on filling cells, and not on reconstructing them


class RBMTraining(Training):
    """What training in this process and on a cluster have in common."""

    def __init__(self, job: Job, n_rows: int, n_workers: int = 1) -> None:
        self._job, settings = job, job.settings
        self._batches = settings.batches(n_rows)
        # Workers take their steps side by side.
        schedule = job.schedule(n_rows, math.ceil(self._batches.count / n_workers))
        super().__init__(schedule, n_rows, settings.verbose, job.n_earlier_epochs)
        self.learning_rate = job.learning_rate(self._batches.n_rows, n_workers)
        self._statistics: SufficientStatistics | None = None

    def run(self, task: Task) -> None:
        super().run(task)
        n_rows = len(self.losses) * self._n_rows // _STATISTICS_COST
        self._statistics = self._gather(max(n_rows, _MIN_STATISTICS_ROWS), True)

    def results(self) -> Trained:
        model, state = self._checkpoint()
        self._check_finite([model])
        if self._job.settings.thins_weights:
            model = without_least_weights(model)
        # After Ctrl-C there is time for a few rows only.
        return Trained(model, state, self._statistics or self._gather(MAX_ROWS, False))

    @property
    @abstractmethod
    def precision(self) -> str:
        """What the products read."""

    @abstractmethod
    def inactive_share(self) -> float:
        """Give the share of the hidden units that are dead or saturated."""

    @abstractmethod
    def _checkpoint(self) -> tuple[Model, OptimizerState]:
        """Give copies, as of the last whole update."""

    @abstractmethod
    def _gather(self, n_rows: int, is_done: bool) -> SufficientStatistics:
        """Average over about so many rows. Training may go on, unless ``is_done``."""

    def _shuffler(self, epoch: int) -> np.random.Generator | None:
        key = (Purpose.SHUFFLE, self._job.n_earlier_epochs + epoch)
        return (
            generator(self._job.state.seed, *key)
            if self._job.settings.shuffle
            else None
        )

    def _cures(self) -> list[str]:
        settings = self._job.settings
        return [
            f"a learning_rate below {self.learning_rate:.3g}",
            *["solver='adam'"] * (settings.solver != "adam"),
            *["center=True"] * (not settings.center),
            *settings.negative_phase.cures,
            *["a smaller init_scale"] * (settings.init_scale != "auto"),
        ]


def without_least_weights(model: Model) -> Model:
    """Finish an L1 penalty's work. Noise keeps weights that belong at zero near it."""
    sizes = abs(model.weights)
    is_kept = sizes >= _NEGLIGIBLE * sizes.max()
    return model.with_parameters(weights=model.weights * is_kept)


class LocalTraining(RBMTraining):
    """Training by one learner, in this process."""

    def __init__(
        self, job: Job, rows: Rows, validation: Rows | None, hides: bool = False
    ) -> None:
        kind = partial(make_monitor, hides=hides)
        self._monitors = Monitors(job, rows, validation, job.state.seed, kind)
        super().__init__(job, len(self._monitors.training_rows))
        self._trainer, self._trial = self._start(job), self._plan_trial()
        if self._trial:
            self.schedule = job.schedule(self._n_rows, self._batches.count, True)

    def run(self, task: Task) -> None:
        if plan := self._trial:
            self.schedule = self.schedule._replace(n_epochs=self._run_trial(plan))
        super().run(task)

    def _plan_trial(self) -> _Trial | None:
        """Tell how to try out automatic epochs, if they are likely to overfit."""
        job, layer = self._job, self._job.encoder.layer
        is_free = job.settings.n_iter == "auto" and not job.settings.n_iter_no_change
        # Held-out rows cannot judge a model that has seen them, or ordinal units.
        is_fair = not (job.n_earlier_epochs or layer.mask(FittedOrdinal).any())
        if not (is_free and is_fair and self._n_rows >= _MIN_ROWS):
            return None
        if job.encoder.seen.known_share < _MANY_MISSING and not layer.groups:
            patience = math.ceil(_PATIENT_UPDATES / self._batches.count)
            return _Trial(_ROWS_WITH_HIDDEN_CELLS, max(patience, 2), hides=True)
        is_wide = self._n_rows < _ROWS_PER_COLUMN * layer.size
        is_long = self.schedule.n_epochs > _PATIENCE
        return _Trial(MONITORED_ROWS, _PATIENCE, False) if is_wide and is_long else None

    def _run_trial(self, plan: _Trial) -> int:
        """Train a copy on most of the rows, to see when it starts to fail the rest."""
        n_epochs, rows = self.schedule.n_epochs, self._monitors.training_rows
        settings = replace(
            self._job.settings,
            n_iter=math.ceil(n_epochs / _STRETCH),
            learning_rate_schedule="constant",
            n_iter_no_change=plan.patience,
            validation_fraction=min(_HELD_OUT, plan.n_rows / len(rows)),
        )
        job = replace(self._job, settings=settings)
        trial = LocalTraining(job, rows, None, plan.hides)
        with suppress(ValueError):  # if training diverges, the real run will say so
            Training.run(trial, Task())
        if not trial.schedule.has_stalled(trial.losses):
            return n_epochs
        return min(math.ceil(_STRETCH * (np.nanargmin(trial.losses) + 1)), n_epochs)

    def _run_epoch(self, epoch: int, progress: Progress) -> Evaluation:
        if epoch == 0 and self.schedule.n_epochs > 1:
            self._trainer.cache_rows()
        count = self._batches.count
        learning_rates = self.schedule.learning_rates(self.learning_rate, epoch, count)
        self._trainer.run(learning_rates, self._shuffler(epoch), progress)
        evaluation = self._monitors.evaluate(self._trainer.learner.products())
        fallback = self._job.settings.negative_phase.fallback
        has_learned = (
            min(self.losses, default=math.inf) < _LEARNED * evaluation.baseline
        )
        if fallback and has_learned and not evaluation.loss < evaluation.baseline:
            settings = replace(self._job.settings, algorithm=fallback)
            self._job = replace(self._job, settings=settings)
            self._trainer = self._start(self._job)
            return self._run_epoch(epoch, Progress())
        return evaluation

    @property
    def precision(self) -> str:
        return self._trainer.learner.precision

    def inactive_share(self) -> float:
        return self._inactive_share

    def _checkpoint(self) -> tuple[Model, OptimizerState]:
        return self._trainer.learner.results()

    def _gather(self, n_rows: int, is_done: bool) -> SufficientStatistics:
        trainer, monitor = self._trainer, self._monitors.monitor
        rng = generator(self._job.state.seed, Purpose.STATISTICS)
        if is_done:
            self._inactive_share = monitor.inactive_share(trainer.learner.products())
            trainer.learner.retire()
        else:
            model, state = self._checkpoint()
            trainer = self._start(replace(self._job, model=model, state=state))
        return trainer.statistics(n_rows, rng)

    def _start(self, job: Job) -> "Trainer":
        rows = self._monitors.training_rows
        return Trainer(job, rows, self._batches, self.learning_rate)


class Trainer:
    """Feeds an engine's learner with rows, a block at a time."""

    def __init__(self, job: Job, rows: Rows, batches: Batches, rate: float) -> None:
        self.learner = job.learner(rate, batches.size)
        self._rows, self._batches = rows, batches
        seen = job.encoder.statistics
        self._mean_weight = seen.total_weight / seen.n_rows
        self._read: Callable[[Rows], Matrix] = job.encoder.read

    def run(
        self, learning_rates: Array, rng: np.random.Generator | None, progress: Progress
    ) -> None:
        """Make a pass with a rate for each batch, shuffled if there is an ``rng``."""
        rows = self._rows.shuffled(rng) if rng else self._rows
        self.learner.begin_epoch()
        for block, batches in self._batches.blocks(
            rows, learning_rates, self._mean_weight, self.learner.micro_batch_work()
        ):
            self.learner.train(self._read(block), batches)
            progress.advance(len(block))

    def statistics(self, n_rows: int, rng: np.random.Generator) -> SufficientStatistics:
        rows = self._rows.some(n_rows, rng)
        total = rows.weights.sum()
        return self.learner.statistics(
            (self._read(block), block.weights / total) for block in rows.blocks()
        )

    def cache_rows(self) -> None:
        """Let a GPU keep the encoded rows, so that each is sent only once."""
        rows = self._rows
        if hasattr(rows.X, "stored_width"):  # a layer's features are never kept whole
            return
        cache = self.learner.cache_rows(len(rows), map(self._read, rows.blocks()))
        if cache is not None:
            self._rows = Rows(cache, np.arange(len(rows)), rows.weights)
            self._read = Rows.read
