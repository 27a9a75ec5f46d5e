"""Training by one learner, in this process."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._encoding import Rows
from .._engine import Ladder, Learner, Memory, TemperedLearner, make_learner
from .._features import Features
from .._model import Model
from .._progress import Progress
from .._randomness import Purpose, generator
from .._rates import Rates
from .._tractable import classify, needs_flips
from .._typing import Array, Matrix
from .batches import Batches
from .epochs import Job, Training
from .monitor import MONITORED_ROWS, Monitor, Reading
from .schedule import hold_out


class Trainer:
    """A learner, and the rows that it is fed."""

    def __init__(self, job: Job, rows: Rows, batches: Batches, rate: float) -> None:
        self.learner = learner_for(job, rate, batches)
        self._rows = rows
        self._batches = batches
        self._statistics = job.encoder.statistics
        self._read: Callable[[Rows], Matrix] = job.encoder.read

    def keep_rows(self) -> None:
        """Let a GPU hold the encoded rows, so that each is sent only once."""
        rows = self._rows
        if isinstance(rows.X, Features):  # a whole layer's values are never held
            return
        kept = self.learner.keep(len(rows), map(self._read, rows.blocks()))
        if kept is not None:
            self._rows = Rows(kept, np.arange(len(rows)), rows.weights)
            self._read = Rows.read

    def run(
        self, rates: Array, rng: np.random.Generator | None, progress: Progress
    ) -> None:
        """Make a pass with a rate for each batch, shuffled if there is an ``rng``."""
        rows = self._rows.shuffled(rng) if rng else self._rows
        mean_weight = self._statistics.total_weight / self._statistics.n_rows
        self.learner.begin_epoch()
        for block, turns in self._batches.blocks(
            rows, rates, mean_weight, self.learner.turn_work()
        ):
            self.learner.train(self._read(block), turns)
            progress.advance(len(block))

    def gather_rates(self, n_rows: int, rng: np.random.Generator) -> Rates:
        rows = self._rows.some(n_rows, rng)
        total = rows.weights.sum()
        return self.learner.gather_rates(
            (self._read(block), block.weights / total) for block in rows.blocks()
        )


class LocalTraining(Training):
    def __init__(self, job: Job, rows: Rows) -> None:
        seed, fraction = job.memory.seed, job.settings.held_out_share
        if fraction:
            rows, self._monitored = hold_out(rows, fraction, seed)
        else:
            self._monitored = rows.some(
                MONITORED_ROWS, generator(seed, Purpose.MONITOR)
            )
        super().__init__(job, len(rows))
        self._trainer = Trainer(self._job, rows, self._batches, self.learning_rate)

    def stuck_share(self) -> float:
        return self._monitor.stuck_share(self._trainer.learner)

    def _run_epoch(self, epoch: int, progress: Progress) -> Reading:
        if epoch == 0 and self.n_epochs > 1:
            self._trainer.keep_rows()
        rates = self._schedule(epoch, self._batches.count)
        self._trainer.run(rates, self._shuffler(epoch), progress)
        return self._monitor.read(self._trainer.learner)

    def _state(self) -> tuple[Model, Memory]:
        return self._trainer.learner.results()

    def _gather_rates(self, n_rows: int) -> Rates:
        return self._trainer.gather_rates(
            n_rows, generator(self._job.memory.seed, Purpose.RATES)
        )

    @cached_property
    def _monitor(self) -> Monitor:
        return Monitor(self._monitored, self.encoder, self._job.model)


def learner_for(job: Job, learning_rate: float, batches: Batches) -> Learner:
    model, memory, encoder, settings = job.model, job.memory, job.encoder, job.settings
    rule = settings.update_rule(encoder, learning_rate)
    n_rows, splits = batches.turn_size, batches.turns_each > 1
    if settings.algorithm != "pt":
        return make_learner(
            model, memory, rule, settings.hardware, n_rows=n_rows, splits_batches=splits
        )
    classify(model.visible, model.hidden, "algorithm='pt'")
    base = encoder.independent_model(model.hidden, memory.hidden_offset)
    ladder = Ladder(base, needs_flips(model.hidden), settings.n_temperatures)
    return TemperedLearner(
        model,
        memory,
        rule,
        ladder,
        n_rows=n_rows,
        splits_batches=splits,
        n_threads=settings.n_threads,
    )
