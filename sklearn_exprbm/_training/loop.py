"""The one loop over epochs, and how an epoch is cut into batches."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from .._encoding.table import BLOCK_CELLS, Rows
from .._engine.interface import BLOCK_WORK, BatchSize, Hardware, MicroBatches
from .._model.rbm import Model
from .._utils.progress import Progress, Task, show_progress
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array

DIVERGED = 5  # times the loss of a constant guess
_EPOCHS_TO_DIVERGE = 5  # a shorter spike is forgiven, unless training ends in it
_GPU_CELLS = 2**24  # a card waits between blocks, so they are longer


class Schedule(NamedTuple):
    """How long training runs, and how its learning rate falls."""

    n_epochs: int
    decays: bool
    patience: int | None  # epochs without an improvement, after which it stops
    tol: float  # the least improvement that counts, as a share of the loss

    def learning_rates(
        self, rate: float, epoch: int, n_batches: int, part: int = 0, n_parts: int = 1
    ) -> Array:
        """Give the rate of each batch in an epoch, or in one of its equal parts."""
        if not self.decays:
            return np.full(n_batches, float(rate))
        done = epoch * n_parts + part + np.arange(n_batches) / n_batches
        return rate * np.minimum(1, 2 * (1 - done / (self.n_epochs * n_parts)))

    def has_stalled(self, losses: list[float]) -> bool:
        if (n := self.patience) is None or len(losses) <= n:
            return False
        return min(losses[-n:]) >= min(losses[:-n]) * (1 - self.tol)


class AutoEpochs(NamedTuple):
    """What ``n_iter="auto"`` is: enough epochs for so many updates, within limits."""

    least: int
    most: int
    n_updates: int

    def resolve(self, n_iter: Literal["auto"] | int, n_batches: int) -> int:
        enough = math.ceil(self.n_updates / n_batches)
        return min(max(self.least, enough), self.most) if n_iter == "auto" else n_iter


class Evaluation(NamedTuple):
    """How an epoch ended."""

    loss: float
    baseline: float  # the loss of a constant guess
    limit: float  # beyond which training has diverged
    validation_loss: float | None = None


class Training(ABC):
    """Runs epochs: of an RBM, of the up-down algorithm, or of back-propagation.

    A subclass trains copies of its models, and gives them on demand. So an error
    changes nothing, and Ctrl-C or a callback can take the work that is done so far.
    """

    name = "Training"
    loss_name = "reconstruction error"

    def __init__(
        self, schedule: Schedule, n_rows: int, verbose: int, n_earlier_epochs: int = 0
    ) -> None:
        self.schedule, self._n_rows = schedule, n_rows
        self._verbose, self._n_earlier_epochs = verbose, n_earlier_epochs
        self.losses: list[float] = []
        self.validation_losses: list[float] = []

    def run(self, task: Task) -> None:
        """Train until the last epoch, or until the loss stalls or a callback asks."""
        n_epochs, label = self.schedule.n_epochs, self.loss_name.split()[-1]
        with show_progress(self._verbose, n_epochs * self._n_rows, "rows") as progress:
            progress.describe(f"epoch 0/{n_epochs}")
            for epoch in range(n_epochs):
                subtask = task.begin("epoch")
                evaluation = self._run_epoch(epoch, progress)
                self.losses.append(evaluation.loss)
                figures = {label: evaluation.loss}
                if evaluation.validation_loss is not None:
                    self.validation_losses.append(evaluation.validation_loss)
                    figures["validation"] = evaluation.validation_loss
                progress.describe(f"epoch {epoch + 1}/{n_epochs}", **figures)
                self._check(evaluation, _EPOCHS_TO_DIVERGE)
                watched = self.validation_losses or self.losses
                if subtask.end() or self.schedule.has_stalled(watched):
                    break
            self._check(evaluation, 1)

    @abstractmethod
    def _run_epoch(self, epoch: int, progress: Progress) -> Evaluation:
        """Make one pass over the rows, and measure the loss."""

    @abstractmethod
    def _cures(self) -> list[str]:
        """Suggest what to change if training diverges."""

    def _check(self, evaluation: Evaluation, n_epochs: int) -> None:
        """Raise if the loss is not finite, or has been too high for so many epochs."""
        loss, recent = evaluation.loss, self.losses[-n_epochs:]
        if not math.isfinite(loss):
            raise self._divergence(f"the {self.loss_name} is not finite")
        if len(recent) == n_epochs and min(recent) > evaluation.limit:
            raise self._divergence(
                f"the {self.loss_name} is {loss:.4g}, against "
                f"{evaluation.baseline:.4g} for a constant guess"
            )

    def _check_finite(self, models: Iterable[Model]) -> None:
        if not all(model.is_finite() for model in models):
            raise self._divergence("the weights are not finite")

    def _divergence(self, symptom: str) -> ValueError:
        epoch = self._n_earlier_epochs + max(len(self.losses), 1)
        cures = ", or ".join(self._cures())
        return ValueError(
            f"{self.name} diverged in epoch {epoch}: {symptom}. Try {cures}."
        )


def hold_out(
    rows: Rows, fraction: float, seed: int, strata: Array | None = None
) -> tuple[Rows, Rows]:
    """Give the rows to train on, some of every stratum, and those to validate on."""
    order = generator(seed, Purpose.MONITOR).permutation(len(rows))
    labels = np.zeros(len(rows)) if strata is None else strata[order]
    is_held = np.zeros(len(rows), bool)
    for group in (order[labels == label] for label in np.unique(labels)):
        is_held[group[: min(math.ceil(fraction * len(group)), len(group) - 1)]] = True
    return (rows[~is_held], rows[is_held]) if is_held.any() else (rows, rows)


class Batches:
    """Near-equal batches, so that a short last one is not over-weighted.

    A batch with more rows than an engine holds is cut into micro-batches.
    """

    def __init__(self, n_rows: int, batch_size: int | None, hardware: Hardware) -> None:
        self._block_cells = _GPU_CELLS if hardware.is_gpu else BLOCK_CELLS
        self.count = math.ceil(n_rows / (batch_size or n_rows))
        self.n_rows = math.ceil(n_rows / self.count)
        self._n_pieces = n_pieces = math.ceil(self.n_rows / hardware.max_rows)
        self.size = BatchSize(math.ceil(self.n_rows / n_pieces), n_pieces > 1)
        n_micro = self.count * n_pieces
        self._bounds = np.arange(n_micro + 1, dtype=np.int64) * n_rows // n_micro
        self._ends_batch = (np.arange(1, n_micro + 1) % n_pieces == 0).view("u1")
        self._sizes = np.diff(self._bounds[::n_pieces])

    def blocks(
        self, rows: Rows, learning_rates: Array, mean_weight: float, work: int = 1
    ) -> Iterator[tuple[Rows, MicroBatches]]:
        """Gather micro-batches of this ``work`` into blocks, which change no result."""
        # Dividing by the batch's own weight would undo the weights of small batches.
        weights = rows.weights / mean_weight / np.repeat(self._sizes, self._sizes)
        totals = np.add.reduceat(weights, self._bounds[: -1 : self._n_pieces])
        totals = np.repeat(np.maximum(totals, 1e-30), self._n_pieces)
        rates = np.repeat(learning_rates, self._n_pieces)
        cells = self.size.n_rows * rows.X.shape[1]
        step = max(min(BLOCK_WORK // work, self._block_cells // cells), 1)
        for first in range(0, len(rates), step):
            bounds = self._bounds[first : first + step + 1]
            span = slice(bounds[0], bounds[-1])
            own = (x[first : first + step] for x in (self._ends_batch, rates, totals))
            row_weights = weights[span].astype(np.float32)
            yield (
                rows[span],
                MicroBatches._make([bounds - bounds[0], *own, row_weights]),
            )
