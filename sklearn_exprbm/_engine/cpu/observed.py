"""Training on the observed cells alone, by ``training/observed.pxd``."""

from typing import Any, NamedTuple

import numpy as np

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
from .layout import Block, as_block
from .panels import unpack


class CellArrays(NamedTuple):
    """The memory of a ``Cells`` in ``training/observed.pxd``."""

    block: Block
    gains: Array
    data: Array
    fantasies: Array
    rows: Array
    earlier: Array
    latest: Array
    n_updates: Array


class ObservedTrainingEngine(CompiledTrainingEngine):
    """Takes CSR rows that store their observed cells, in batches of one piece."""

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
        self._model = model  # so that retiring frees the caller's first weights
        self._latest = np.full(self.n_visible, -1, np.int64)
        self._n_updates = np.zeros(self.n_visible, np.float32)
        if self._kernels.n_updates:  # or else the moments start from zero
            self._n_updates += state.slots.get("n_updates", {}).get("visible_bias", 0)

    def train(self, v: Any, batches: MicroBatches) -> None:
        kinds = (np.float32, np.float32, np.int32, np.int64)
        data, fantasies, rows, earlier = (np.empty(v.nnz + 1, kind) for kind in kinds)
        gains, by_column = row_gains(v).astype("f4"), (self._latest, self._n_updates)
        cells = CellArrays(
            as_block(v), gains, data, fantasies, rows, earlier, *by_column
        )
        self._run(self._kernels.train, cells.block, *batches, cells)

    def products(self) -> ObservedModel:
        if self._last_results:
            return ObservedModel(self._last_results[0], self._means)
        parameters = {
            name: unpack(self._arrays.parameters[name], like.shape)
            for name, like in self._model.parameters.items()
        }
        model = self._shifted(self._model.with_parameters(**parameters), -1)
        return ObservedModel(model, self._means)

    def statistics(self, blocks: WeightedBlocks) -> SufficientStatistics:
        products = self.products()
        if self._last_results:
            del self._kernels, self._arrays, self._training
        return products.statistics(blocks)

    def results(self) -> tuple[Model, OptimizerState]:
        if self._last_results:
            return self._last_results
        model, state = super().results()
        state.slots["n_updates"] = {"visible_bias": self._n_updates.copy()}
        return self._shifted(model, -1), state

    def _shifted(self, model: Model, sign: int) -> Model:
        """Move the columns' means into the hidden bias, or out of it."""
        bias = model.hidden.bias + sign * mean_inputs(model, self._means)
        return model.with_parameters(hidden_bias=bias)
