"""The GPU engine in training. A minibatch is one replay of a captured graph."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._model.rbm import Model, SufficientStatistics
from ..._utils.randomness import Purpose, derive_seed
from ..._utils.typing import Matrix
from ..interface import (
    MicroBatches,
    OptimizerState,
    TrainingEngine,
    UpdateRule,
    WeightedBlocks,
)
from . import cuda
from .engine import TorchEngine
from .model import download
from .optimizer import Optimizer, plan_updates

# Cached rows may take this share of the card's free memory. It is a round number.
_SHARE_FOR_ROWS = 0.5


class TorchTrainingEngine(TorchEngine, TrainingEngine):
    """Copies each micro-batch into fixed tensors, and replays one graph on them."""

    def __init__(
        self,
        model: Model,
        state: OptimizerState,
        rule: UpdateRule,
        n_rows: int,
        device: str,
    ) -> None:
        # A fit that goes on from a saved state must not repeat its random numbers.
        seed = derive_seed(state.seed, Purpose.DRAWS, state.n_draws)
        super().__init__(model, n_rows, device, seed)
        self._rule = rule
        self._state = replace(state.for_solver(rule))  # This copy counts the updates.
        self._optimizer = Optimizer(self._net, self._state, rule)
        n_chains = self.n_rows if rule.persistent else 0
        fresh = np.zeros((n_chains, self.n_hidden), np.float32)
        self._chains = self._upload(state.resume_chains("hidden", fresh))
        self._batch = self._zeros(self.n_rows, self.n_visible)
        self._row_weights = self._zeros(self.n_rows)

    def cache_rows(self, n_rows: int, blocks: Iterable[Matrix]) -> Any:
        room = _SHARE_FOR_ROWS * cuda.free_bytes(self._device)
        # A float32 has four bytes.
        if 4 * n_rows * self.n_visible > room:
            return None
        cache = self._zeros(n_rows, self.n_visible)
        first = 0
        for block in blocks:
            cache[first : first + block.shape[0]] = self._upload(block)
            first += block.shape[0]
        return cache

    def train(self, v: Matrix, batches: MicroBatches) -> None:
        rows = self._upload(v)
        weights = self._upload(batches.row_weights)
        scalars = self._upload(plan_updates(self._rule, batches, self._state.n_updates))
        bounds = batches.bounds.tolist()
        for i, ends_batch in enumerate(batches.ends_batch.tolist()):
            first, stop = bounds[i : i + 2]
            # A captured graph reads fixed addresses, so its inputs are copied there.
            self._batch[: stop - first] = rows[first:stop]
            self._row_weights[: stop - first] = weights[first:stop]
            self._optimizer.scalars.copy_(scalars[i])
            self._graphs.run(self._contrast, stop - first, ends_batch)
            self._state.n_updates += ends_batch
            self._state.n_draws += 1

    def _contrast(self, n_rows: int, ends_batch: bool) -> None:
        """Follow Algorithm 1 of Ravanbakhsh et al. (2016) for the batch in place."""
        net = self._net
        rule = self._rule
        fast = self._optimizer.with_fast_weights()  # The chains run on this model.
        data, totals = self._load(self._batch[:n_rows])
        inputs = net.hidden_inputs(data)
        positive = net.hidden.means(inputs)
        # A persistent chain goes on from its own hidden states, not from the data's.
        h = self._chains[:n_rows] if rule.persistent else net.sample_hidden(inputs)
        fantasy = fast.sample_visible(h, totals)
        for _ in range(rule.n_gibbs_steps - 1):
            fantasy = fast.step(fantasy, totals)
        inputs = fast.hidden_inputs(fantasy)
        if rule.persistent:
            h.copy_(fast.sample_hidden(inputs))

        # The gradient is the data's statistics less the chains', in one product.
        weights = self._row_weights[:n_rows]
        self._optimizer.add_activity(positive, weights)
        self._optimizer.add(
            torch.cat([data, fantasy]),
            torch.cat([positive, net.hidden.means(inputs)]),
            torch.cat([weights, -weights]),
        )
        if ends_batch:
            self._optimizer.apply()

    def _load(self, v: Tensor) -> tuple[Tensor, Tensor]:
        """Return the data's states, and its groups' totals."""
        net = self._net
        u = net.as_states(net.sample_fractions(v) if self._rule.samples_data else v)
        return u, net.visible.count_totals(u)

    def statistics(self, blocks: WeightedBlocks) -> SufficientStatistics:
        for v, weights in blocks:
            states, _ = self._load(self._upload(v))
            self._add(states, self._upload(weights))
        sums = self._optimizer
        return SufficientStatistics(
            self._read(sums.visible),
            download(sums.hidden),
            download(sums.products * self._net.noise_variance[:, None]),
        )

    def set_target(self, target: SufficientStatistics) -> None:
        self._target = SufficientStatistics(*map(self._upload, target))

    def match(self, n_chains: int, rate: float) -> None:
        self._optimizer.rate.fill_(rate)
        self._graphs.run(self._match, n_chains)

    def _match(self, n_chains: int) -> None:
        # The gradient's sums start at the target, and the chains are subtracted.
        optimizer = self._optimizer
        optimizer.visible.copy_(self._target.visible)
        optimizer.hidden.copy_(self._target.hidden)
        optimizer.products.copy_(self._target.products)
        chains = self._states[:n_chains]
        self._add(chains, chains.new_full((n_chains,), -1 / n_chains))
        optimizer.apply()

    def _add(self, u: Tensor, weights: Tensor) -> None:
        """Add visible states, with their hidden means, to the optimiser's sums."""
        net = self._net
        self._optimizer.add(u, net.hidden.means(net.hidden_inputs(u)), weights)

    def is_finite(self) -> bool:
        return all(x.isfinite().all() for x in self._optimizer.values.values())

    def current_model(self) -> Model:
        return self._model.with_parameters(**self._optimizer.read_parameters())

    def results(self) -> tuple[Model, OptimizerState]:
        state = self._optimizer.read_state(self._state)
        state.chains = {"hidden": download(self._chains)}
        return self.current_model(), state
