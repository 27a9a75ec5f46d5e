"""Training on the observed cells alone, by ``training/observed.pxd``."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..._model.observed import ObservedModel, mean_inputs, row_gains
from ..._model.rbm import Model, SufficientStatistics
from ..._utils.typing import Array
from ..interface import (
    BatchSize,
    MicroBatches,
    OptimizerState,
    UpdateRule,
    WeightedBlocks,
)
from .engine import CompiledTrainingEngine
from .layout import as_block


class CellArrays:
    """The memory of a ``Cells`` in ``training/observed.pxd``, for one block."""

    def __init__(self, cells: csr_array, latest: Array, n_updates: Array) -> None:
        self.gains = row_gains(cells).astype(np.float32)
        self.data = np.empty(cells.nnz, np.float32)
        self.fantasies = np.empty(cells.nnz, np.float32)
        self.rows = np.empty(cells.nnz, np.int32)
        self.earlier = np.empty(cells.nnz, np.int64)
        self.latest = latest
        self.n_updates = n_updates


class ObservedTrainingEngine(CompiledTrainingEngine):
    """Takes CSR rows that store their observed cells, in batches of one piece.

    Its kernel subtracts the columns' means from the cells. So inside the engine, the
    hidden bias includes what those means add to the hidden inputs.
    """

    max_rows = 2**30

    def __init__(
        self,
        model: Model,
        state: OptimizerState,
        rule: UpdateRule,
        size: BatchSize,
        n_threads: int | None,
    ) -> None:
        assert not size.accumulates
        self._means = rule.visible_offset
        super().__init__(self._shifted(model, 1), state, rule, size, n_threads)
        self._model = model  # Retiring must free the weights of the caller's own model.
        self._latest = np.full(self.n_visible, -1, np.int64)
        # A column is updated only by batches that have it, so each has its own count.
        self._n_updates = np.zeros(self.n_visible, np.float32)
        if self._kernels.n_updates:  # Otherwise the moments start from zero.
            self._n_updates += state.slots.get("n_updates", {}).get("visible_bias", 0)

    def train(self, v: Any, batches: MicroBatches) -> None:
        cells = CellArrays(v, self._latest, self._n_updates)
        self._run(self._kernels.train, as_block(v), *batches, cells)

    def products(self) -> ObservedModel:
        return ObservedModel(self.current_model(), self._means)

    def statistics(self, blocks: WeightedBlocks) -> SufficientStatistics:
        self._free_if_retired()
        return self.products().statistics(blocks)

    def _read_model(self) -> Model:
        return self._shifted(super()._read_model(), -1)

    def _read_state(self, frees: bool) -> OptimizerState:
        state = super()._read_state(frees)
        state.slots["n_updates"] = {"visible_bias": self._n_updates.copy()}
        return state

    def _shifted(self, model: Model, sign: int) -> Model:
        """Move the columns' means into the hidden bias, or with -1 out of it."""
        bias = model.hidden.bias + sign * mean_inputs(model, self._means)
        return model.with_parameters(hidden_bias=bias)
