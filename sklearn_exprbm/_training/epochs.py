"""The loop over epochs."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from .._encoding import Encoder, Rows
from .._engine import MAX_ROWS, Ladder, Learner, Memory, TemperedLearner
from .._model import Model
from .._progress import Progress, show_progress
from .._randomness import Purpose, generator
from .._rates import Rates
from .._tractable import classify, needs_flips
from .._typing import Array
from .batches import Batches
from .defaults import choose_learning_rate, choose_n_iter
from .monitor import Monitor
from .pinned import relink, unlink
from .schedule import epoch_rates, has_stalled, hold_out
from .settings import Settings

_MONITORED_ROWS = 256
_EPOCHS_TO_DIVERGE = 4
_MIN_RATES_ROWS = 1000
_RATES_COST = 15  # the rates take a row for every so many that were trained on


class Training:
    """One call's training. It works on copies, and `results` gives them at any time."""

    def __init__(
        self,
        model: Model,
        memory: Memory,
        rows: Rows,
        encoder: Encoder,
        settings: Settings,
        n_earlier_epochs: int,
    ) -> None:
        self.encoder, self._settings, self._seed = encoder, settings, memory.seed
        model = relink(model, memory.unlinked)
        self._n_earlier_epochs = n_earlier_epochs
        self._rows, monitored = _split(rows, settings, memory.seed)
        self._monitor = Monitor(monitored, encoder, model)
        self._batches = Batches(len(self._rows), settings.batch_size)
        self.n_epochs = choose_n_iter(settings, self._batches.count)
        self.learning_rate = choose_learning_rate(
            settings, encoder, model.hidden, self._batches.size
        )
        self._learner = make_learner(
            model, memory, encoder, settings, self.learning_rate, self._batches
        )
        self._rates: Rates | None = None
        self.errors: list[float] = []

    def run(self) -> None:
        total = self.n_epochs * len(self._rows)
        with show_progress(self._settings.verbose, total, "rows") as progress:
            progress.describe(f"epoch 0/{self.n_epochs}")
            for epoch in range(self.n_epochs):
                self._run_epoch(epoch, progress)
                error = self._monitor.error(self._learner)
                self.errors.append(error)
                progress.describe(f"epoch {epoch + 1}/{self.n_epochs}", error=error)
                patience, tol = self._settings.n_iter_no_change, self._settings.tol
                is_last = (
                    has_stalled(self.errors, patience, tol)
                    or epoch + 1 == self.n_epochs
                )
                self._check(is_last)
                if is_last:
                    break
        n_rows = max(_MIN_RATES_ROWS, len(self.errors) * len(self._rows) // _RATES_COST)
        self._rates = self._gather_rates(n_rows)

    def results(self) -> tuple[Model, Memory, Rates]:
        if not self._learner.is_finite():
            raise self._divergence(
                max(len(self.errors) - 1, 0), "the weights are not finite"
            )
        model, memory = self._learner.results()
        # After Ctrl-C there is time for a few rows only.
        rates = self._rates or self._gather_rates(MAX_ROWS)
        memory.unlinked = unlink(model, self.encoder, rates)
        return model, memory, rates

    def stuck_share(self) -> float:
        return self._monitor.stuck_share(self._learner)

    def _gather_rates(self, n_rows: int) -> Rates:
        rows = self._rows
        if n_rows < len(rows):
            order = generator(self._seed, Purpose.RATES).permutation(len(rows))
            rows = rows[np.sort(order[:n_rows])]
        total = rows.weights.sum()
        return self._learner.gather_rates(
            (self.encoder.encode(block.read(), np.float32), block.weights / total)
            for block in rows.blocks()
        )

    def _run_epoch(self, epoch: int, progress: Progress) -> None:
        rows, statistics = self._rows, self.encoder.statistics
        if self._settings.shuffle:
            rng = generator(self._seed, Purpose.SHUFFLE, self._n_earlier_epochs + epoch)
            rows = rows[rng.permutation(len(rows))]
        self._learner.begin_epoch()
        mean_weight = statistics.total_weight / statistics.n_rows
        for block, turns in self._batches.blocks(
            rows, self._schedule(epoch), mean_weight, self._learner.turn_work()
        ):
            self._learner.train(self.encoder.encode(block.read(), np.float32), turns)
            progress.advance(len(block))

    def _schedule(self, epoch: int) -> Array:
        """Give each batch's rate, which may fall to zero over the second half."""
        n_batches = self._batches.count
        if self._settings.learning_rate_schedule == "constant":
            return np.full(n_batches, float(self.learning_rate))
        return epoch_rates(self.learning_rate, epoch, self.n_epochs, n_batches)

    def _check(self, is_last: bool) -> None:
        """Raise if training has diverged. A spike that passes is forgiven."""
        epoch, error = len(self.errors) - 1, self.errors[-1]
        if not math.isfinite(error):
            raise self._divergence(epoch, "the reconstruction error is not finite")
        n_bad_epochs = 1 if is_last else _EPOCHS_TO_DIVERGE
        recent = self.errors[-n_bad_epochs:]
        if len(recent) == n_bad_epochs and self._monitor.is_far_off(min(recent)):
            raise self._divergence(
                epoch,
                f"the reconstruction error is {error:.4g}, against "
                f"{self._monitor.baseline:.4g} for the column means",
            )

    def _divergence(self, epoch: int, symptom: str) -> ValueError:
        cures = [f"a learning_rate below {self.learning_rate:.3g}"]
        if self._settings.solver != "adam":
            cures.append("solver='adam'")
        if not self._settings.center:
            cures.append("center=True")
        if self._settings.algorithm != "cd":
            cures.append("algorithm='cd'")
        if self._settings.init_scale != "auto":
            cures.append("a smaller init_scale")
        return ValueError(
            f"Training diverged in epoch {self._n_earlier_epochs + epoch + 1}: "
            f"{symptom}. Try {', or '.join(cures)}."
        )


def make_learner(
    model: Model,
    memory: Memory,
    encoder: Encoder,
    settings: Settings,
    learning_rate: float,
    batches: Batches,
) -> Learner:
    make: Callable[..., Learner] = Learner
    if settings.algorithm == "pt":
        classify(model.visible, model.hidden, "algorithm='pt'")
        base = encoder.independent_model(model.hidden, memory.hidden_offset)
        ladder = Ladder(base, needs_flips(model.hidden), settings.n_temperatures)
        make = partial(TemperedLearner, ladder=ladder)
    return make(
        model,
        memory,
        settings.update_rule(encoder, learning_rate),
        n_rows=batches.turn_size,
        splits_batches=batches.turns_each > 1,
        n_threads=settings.n_threads,
    )


def _split(rows: Rows, settings: Settings, seed: int) -> tuple[Rows, Rows]:
    """Give the rows to train on and the rows to monitor."""
    if settings.n_iter_no_change and settings.validation_fraction:
        return hold_out(rows, settings.validation_fraction, seed)
    order = generator(seed, Purpose.MONITOR).permutation(len(rows))
    return rows, rows[np.sort(order[:_MONITORED_ROWS])]
