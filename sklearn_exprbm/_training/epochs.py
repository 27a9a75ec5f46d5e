"""The loop over epochs."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from .._encoding import Encoder
from .._engine import MAX_ROWS, Memory
from .._model import Model
from .._progress import Progress, show_progress
from .._randomness import Purpose, generator
from .._rates import Rates
from .._typing import Array
from .defaults import RBM_EPOCHS, choose_learning_rate, choose_n_iter
from .monitor import Reading
from .pinned import relink, unlink
from .schedule import epoch_rates, has_stalled
from .settings import Settings

_EPOCHS_TO_DIVERGE = 4
_MIN_RATES_ROWS = 1000
_RATES_COST = 15  # the rates take a row for every so many that were trained on


@dataclass(frozen=True)
class Job:
    """Where one call's training starts, and how it goes."""

    model: Model
    memory: Memory
    encoder: Encoder
    settings: Settings
    n_earlier_epochs: int = 0


class Training(ABC):
    """One call's training. It works on copies, and `results` gives them at any time."""

    def __init__(self, job: Job, n_rows: int, n_lanes: int = 1) -> None:
        self._job = replace(job, model=relink(job.model, job.memory.unlinked))
        self.encoder, self._settings, self._n_rows = job.encoder, job.settings, n_rows
        self._batches = job.settings.batches(n_rows)
        n_steps = math.ceil(self._batches.count / n_lanes)  # lanes step side by side
        self.n_epochs = choose_n_iter(job.settings.n_iter, n_steps, RBM_EPOCHS)
        self.learning_rate = choose_learning_rate(
            job.settings, job.encoder, job.model.hidden, self._batches.size, n_lanes
        )
        self._rates: Rates | None = None
        self.errors: list[float] = []

    def run(self) -> None:
        total = self.n_epochs * self._n_rows
        with show_progress(self._settings.verbose, total, "rows") as progress:
            progress.describe(f"epoch 0/{self.n_epochs}")
            for epoch in range(self.n_epochs):
                reading = self._run_epoch(epoch, progress)
                self.errors.append(reading.error)
                progress.describe(
                    f"epoch {epoch + 1}/{self.n_epochs}", error=reading.error
                )
                patience, tol = self._settings.n_iter_no_change, self._settings.tol
                is_last = (
                    has_stalled(self.errors, patience, tol)
                    or epoch + 1 == self.n_epochs
                )
                self._check(reading, is_last)
                if is_last:
                    break
        n_rows = max(_MIN_RATES_ROWS, len(self.errors) * self._n_rows // _RATES_COST)
        self._rates = self._gather_rates(n_rows)

    def results(self) -> tuple[Model, Memory, Rates]:
        model, memory = self._state()
        if not all(np.isfinite(values).all() for values in model.parameters.values()):
            raise self._divergence(
                max(len(self.errors) - 1, 0), "the weights are not finite"
            )
        # After Ctrl-C there is time for a few rows only.
        rates = self._rates or self._gather_rates(MAX_ROWS)
        memory.unlinked = unlink(model, self.encoder, rates)
        return model, memory, rates

    @abstractmethod
    def stuck_share(self) -> float: ...

    @abstractmethod
    def _run_epoch(self, epoch: int, progress: Progress) -> Reading: ...

    @abstractmethod
    def _state(self) -> tuple[Model, Memory]:
        """Give copies, as of the last whole update."""

    @abstractmethod
    def _gather_rates(self, n_rows: int) -> Rates: ...

    def _shuffler(self, epoch: int) -> np.random.Generator | None:
        if not self._settings.shuffle:
            return None
        return generator(
            self._job.memory.seed, Purpose.SHUFFLE, self._job.n_earlier_epochs + epoch
        )

    def _schedule(
        self, epoch: int, n_batches: int, part: int = 0, n_parts: int = 1
    ) -> Array:
        """Give the rate of each batch in an epoch, or in one of its equal parts."""
        if self._settings.learning_rate_schedule == "constant":
            return np.full(n_batches, float(self.learning_rate))
        return epoch_rates(
            self.learning_rate,
            epoch * n_parts + part,
            self.n_epochs * n_parts,
            n_batches,
        )

    def _check(self, reading: Reading, is_last: bool) -> None:
        """Raise if training has diverged. A spike that passes is forgiven."""
        epoch = len(self.errors) - 1
        if not math.isfinite(reading.error):
            raise self._divergence(epoch, "the reconstruction error is not finite")
        n_bad_epochs = 1 if is_last else _EPOCHS_TO_DIVERGE
        recent = self.errors[-n_bad_epochs:]
        if len(recent) == n_bad_epochs and min(recent) > reading.limit:
            raise self._divergence(
                epoch,
                f"the reconstruction error is {reading.error:.4g}, against "
                f"{reading.baseline:.4g} for the column means",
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
            f"Training diverged in epoch {self._job.n_earlier_epochs + epoch + 1}: "
            f"{symptom}. Try {', or '.join(cures)}."
        )
