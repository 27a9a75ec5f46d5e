"""The one loop over epochs, for an RBM and for every kind of fine-tuning."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._model.rbm import Model
from .._utils.callbacks import Task
from .._utils.progress import Progress, show_progress
from .._utils.typing import Array

DIVERGED = 5  # A loss of this many times that of a constant prediction is divergence.
_EPOCHS_TO_DIVERGE = 5  # A shorter spike is forgiven, unless training ends in it.


class Schedule(NamedTuple):
    """How long training runs, and how its learning rate falls."""

    n_epochs: int
    decays: bool
    patience: int | None  # Early stopping waits this many epochs for an improvement.
    tol: float  # An improvement must be at least this share of the loss.

    def learning_rates(
        self, rate: float, epoch: int, n_batches: int, part: int = 0, n_parts: int = 1
    ) -> Array:
        """Return the learning rate of each batch in an epoch, or in one of its parts.

        If it decays, it falls evenly to zero over the second half of training.
        """
        if not self.decays:
            return np.full(n_batches, float(rate))
        done = epoch * n_parts + part + np.arange(n_batches) / n_batches
        return rate * np.minimum(1, 2 * (1 - done / (self.n_epochs * n_parts)))

    def has_stalled(self, losses: list[float]) -> bool:
        n = self.patience
        if n is None or len(losses) <= n:
            return False
        return min(losses[-n:]) >= min(losses[:-n]) * (1 - self.tol)


class Evaluation(NamedTuple):
    """How an epoch ended."""

    loss: float
    baseline: float  # This is the loss of a constant prediction.
    limit: float  # Beyond this loss, training has diverged.
    validation_loss: float | None = None


@dataclass
class History:
    """The losses after each epoch so far."""

    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)


class Trainer(ABC):
    """Trains private copies of some models, an epoch at a time."""

    name = "Training"
    loss_name = "reconstruction error"

    def __init__(
        self, schedule: Schedule, n_rows: int, verbose: int, n_earlier_epochs: int = 0
    ) -> None:
        self.schedule = schedule
        self.n_rows = n_rows
        self.verbose = verbose
        self.n_earlier_epochs = n_earlier_epochs  # A warm start goes on counting.
        self.history = History()

    @abstractmethod
    def train_epoch(self, epoch: int, progress: Progress) -> Evaluation:
        """Make one pass over the rows, and measure the loss."""

    @abstractmethod
    def cures(self) -> list[str]:
        """Suggest what to change if training diverges."""

    def close(self) -> None:
        """Drop any work that was begun for later epochs, however training has ended."""
        return

    def finish(self) -> None:
        """Do whatever follows the last epoch."""
        return

    def check_loss(self, evaluation: Evaluation, n_epochs: int) -> None:
        """Raise if the loss is not finite, or stays too high for this many epochs."""
        loss = evaluation.loss
        recent = self.history.losses[-n_epochs:]
        if not math.isfinite(loss):
            raise self._divergence(f"the {self.loss_name} is not finite")
        if len(recent) == n_epochs and min(recent) > evaluation.limit:
            raise self._divergence(
                f"the {self.loss_name} is {loss:.4g}, against "
                f"{evaluation.baseline:.4g} for a constant prediction"
            )

    def check_finite(self, models: Iterable[Model]) -> None:
        if not all(model.is_finite() for model in models):
            raise self._divergence("the weights are not finite")

    def _divergence(self, symptom: str) -> ValueError:
        epoch = self.n_earlier_epochs + max(len(self.history.losses), 1)
        cures = ", or ".join(self.cures())
        return ValueError(
            f"{self.name} diverged in epoch {epoch}: {symptom}. Try {cures}."
        )


def run_epochs(trainer: Trainer, task: Task, stage: str = "epoch") -> None:
    """Train until the last epoch, until the loss stalls, or until a callback asks."""
    history = trainer.history
    n_epochs = trainer.schedule.n_epochs
    label = trainer.loss_name.split()[-1]  # The progress bar has room for one word.
    if not n_epochs:
        return
    n_rows = n_epochs * trainer.n_rows
    with closing(trainer), show_progress(trainer.verbose, n_rows, "rows") as progress:
        progress.describe(f"{stage} 0/{n_epochs}")
        for epoch in range(n_epochs):
            subtask = task.begin("epoch")
            evaluation = trainer.train_epoch(epoch, progress)
            history.losses.append(evaluation.loss)
            figures = {label: evaluation.loss}
            if evaluation.validation_loss is not None:
                history.validation_losses.append(evaluation.validation_loss)
                figures["validation"] = evaluation.validation_loss
            progress.describe(f"{stage} {epoch + 1}/{n_epochs}", **figures)
            trainer.check_loss(evaluation, _EPOCHS_TO_DIVERGE)
            watched = history.validation_losses or history.losses
            if subtask.end() or trainer.schedule.has_stalled(watched):
                break
        trainer.check_loss(evaluation, 1)
