"""The engine in training by parallel tempering (Desjardins et al. 2010)."""

from dataclasses import replace

import numpy as np

from .._model import Model
from .._randomness import Purpose, generator
from .layout import as_block, unpack
from .learner import CompiledLearner
from .tempered import Ladder, TemperedArrays
from .updates import Memory, UpdateRule, resume_chains


class TemperedLearner(CompiledLearner):
    """A learner whose chains each have a row on every rung of a ladder."""

    def __init__(
        self,
        model: Model,
        memory: Memory,
        rule: UpdateRule,
        ladder: Ladder,
        *,
        n_rows: int,
        splits_batches: bool,
        n_threads: int | None,
    ) -> None:
        super().__init__(
            model,
            memory,
            rule,
            n_rows=n_rows,
            splits_batches=splits_batches,
            n_threads=n_threads,
            row_cost=ladder.cost,
        )
        self._ladder = ladder
        self._tempered = TemperedArrays(self._arrays, ladder, self.n_rows)
        self._machine.prepare_tempering(self._tempered)
        inputs = np.tile(ladder.base.visible, (self.n_rows, ladder.n_rungs, 1))
        fresh = model.visible.sample(inputs, generator(memory.seed, Purpose.CHAINS))
        self._replicas = resume_chains(memory.replicas, fresh.astype(np.float32))
        rows = self._replicas[: self.n_rows].reshape(-1, self.n_visible)
        self._machine.load_tempered(as_block(rows))

    def step_work(self, n_chains: int) -> int:
        return self._ladder.work(self, n_chains)

    def begin_epoch(self) -> None:
        """Move the base to the hidden units' activity, which shortens the ladder."""
        means = unpack(self._learning.hidden.offset, (self.n_hidden,))
        inputs = self._model.hidden.finite_inverse(means)
        self._tempered.hidden_base[: self.n_hidden] = inputs

    def results(self) -> tuple[Model, Memory]:
        model, memory = super().results()
        replicas = self._replicas.copy()
        replicas[: self.n_rows] = self._tempered.visible.read(self._tempered.holders)
        return model, replace(memory, replicas=replicas)
