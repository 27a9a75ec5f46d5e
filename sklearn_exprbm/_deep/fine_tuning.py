"""The epoch that every kind of fine-tuning shares."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from .._encoding.matrix import Rows
from .._engine.interface import MicroBatches
from .._inference.fitted import Parameters
from .._training.batches import Batches
from .._training.loop import Evaluation, Trainer
from .._utils.progress import Progress
from .._utils.randomness import Purpose, generator
from .._utils.typing import Matrix


class UntiedWeights(NamedTuple):
    """What fine-tuning without labels has learned."""

    recognition: list[Parameters]
    generative: list[Parameters]
    top: dict[str, Any]  # These attributes of the top RBM have changed.


class FineTuner(Trainer):
    """Trains several layers together, so Python hands them one micro-batch at a time.

    A subclass sets the four attributes below before the first epoch.
    """

    name = "Fine-tuning"

    _rows: Rows
    _batches: Batches
    _rate: float
    _seed: int

    def train_epoch(self, epoch: int, progress: Progress) -> Evaluation:
        rows = self._rows.shuffled(generator(self._seed, Purpose.SHUFFLE, epoch))
        rates = self.schedule.learning_rates(self._rate, epoch, self._batches.count)
        with np.errstate(all="ignore"):  # A diverged net gives NaN, which is reported.
            for block, batches in self._batches.blocks(
                rows, rates, rows.weights.mean()
            ):
                v = self._read(block)
                for some, batch in batches.each():
                    self._update(v[some], block[some], batch)
                    progress.advance(len(batch.row_weights))
            return self._evaluate()

    def cures(self) -> list[str]:
        return ["a lower fine_tune_rate_factor"]

    @abstractmethod
    def _read(self, rows: Rows) -> Matrix:
        """Return what `_update` takes of these rows."""

    @abstractmethod
    def _update(self, v: Any, rows: Rows, batch: MicroBatches) -> None:
        """Learn from one micro-batch."""

    @abstractmethod
    def _evaluate(self) -> Evaluation:
        """Measure the loss at the end of an epoch."""
