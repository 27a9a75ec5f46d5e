"""The GPU engine in training. A minibatch is one replay of a captured graph."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._model import Model
from ..._randomness import Purpose, derive_seed
from ..._rates import Rates
from ..._typing import Array, Matrix
from ..interface import Learner
from ..updates import Memory, Turns, UpdateRule, resume_chains
from . import cuda
from .ascent import Ascent, plan_updates
from .engine import TorchEngine
from .network import download

_SHARE_FOR_ROWS = 0.5  # of the card's free memory


class TorchLearner(TorchEngine, Learner):
    def __init__(
        self, model: Model, memory: Memory, rule: UpdateRule, n_rows: int, device: str
    ) -> None:
        seed = derive_seed(memory.seed, Purpose.DRAWS, memory.n_draws)
        super().__init__(model, n_rows, device, seed)
        self._model, self._rule = model, rule
        self._memory = replace(memory.under(rule))  # a copy, which counts the updates
        self._ascent = Ascent(self._net, self._memory, rule)
        chains = np.zeros((self.n_rows * rule.persistent, self.n_hidden), np.float32)
        self._chains = self._upload(resume_chains(memory.chains, chains))
        self._batch = self._zeros(self.n_rows, self.n_visible)
        self._row_weights = self._zeros(self.n_rows)
        self._filler = self._net
        if rule.fill_range:
            low, high = map(self._upload, rule.fill_range)
            self._filler = self._net.replace(low=low, high=high)

    def keep(self, n_rows: int, blocks: Iterable[Matrix]) -> Any:
        if 4 * n_rows * self.n_visible > _SHARE_FOR_ROWS * cuda.free_bytes(
            self._device
        ):
            return None
        kept, first = self._zeros(n_rows, self.n_visible), 0
        for block in blocks:
            kept[first : first + block.shape[0]] = self._upload(block)
            first += block.shape[0]
        return kept

    def train(self, v: Matrix, turns: Turns) -> None:
        rows, weights = self._upload(v), self._upload(turns.row_weights)
        figures = self._upload(plan_updates(self._rule, turns, self._memory.n_updates))
        bounds = turns.bounds.tolist()
        for turn, ends_batch in enumerate(turns.ends_batch.tolist()):
            first, stop = bounds[turn : turn + 2]
            self._batch[: stop - first] = rows[first:stop]
            self._row_weights[: stop - first] = weights[first:stop]
            self._ascent.figures.copy_(figures[turn])
            self._graphs.run(self._contrast, stop - first, ends_batch)
            self._memory.n_updates += ends_batch
            self._memory.n_draws += 1

    def _contrast(self, n_rows: int, ends_batch: bool) -> None:
        """Follow Algorithm 1 of Ravanbakhsh et al. (2016) for the batch in place."""
        net, rule, ahead = self._net, self._rule, self._ascent.ahead()
        data, totals = self._load(self._batch[:n_rows])
        inputs = net.hidden_inputs(data)
        positive = net.hidden.means(inputs)
        h = self._chains[:n_rows] if rule.persistent else net.sample_hidden(inputs)
        fantasy = ahead.sample_visible(h, totals)
        for _ in range(rule.n_gibbs_steps - 1):
            fantasy = ahead.step(fantasy, totals)
        inputs = ahead.hidden_inputs(fantasy)
        if rule.persistent:
            h.copy_(ahead.sample_hidden(inputs))

        weights = self._row_weights[:n_rows]
        self._ascent.activity.addmv_(positive.T, weights)
        self._ascent.add(
            torch.cat([data, fantasy]),
            torch.cat([positive, net.hidden.means(inputs)]),
            torch.cat([weights, -weights]),
        )
        if ends_batch:
            self._ascent.apply()

    def _load(self, v: Tensor) -> tuple[Tensor, Tensor]:
        """Give the data's states, with its gaps drawn, and its groups' totals."""
        net = self._net
        u = given = net.as_states(
            net.settle_fractions(v) if self._rule.samples_data else v
        )
        totals = net.visible.count_totals(u)
        if self._rule.n_fill_steps:
            u = (self._ascent.visible_offset / net.noise_variance).where(u.isnan(), u)
        for _ in range(self._rule.n_fill_steps):
            u = self._filler.step(u, totals, given)
        return u, totals

    def gather_rates(self, blocks: Iterable[tuple[Matrix, Array]]) -> Rates:
        sums, variance = self._ascent, self._net.noise_variance
        sums.clear()  # of an interrupted batch
        for v, weights in blocks:
            self._add(self._load(self._upload(v))[0], self._upload(weights))
        rates = (
            sums.visible * variance,
            sums.hidden,
            sums.products * variance[:, None],
        )
        gathered = Rates(*map(download, rates))
        sums.clear()
        return gathered

    def aim_at(self, rates: Rates) -> None:
        self._target = [self._upload(rate) for rate in vars(rates).values()]

    def pull(self, n_chains: int, rate: float) -> None:
        self._ascent.figures[:1].fill_(rate)
        self._graphs.run(self._pull, n_chains)

    def _pull(self, n_chains: int) -> None:
        sums = (self._ascent.visible, self._ascent.hidden, self._ascent.products)
        for total, target in zip(sums, self._target, strict=True):
            total.copy_(target)
        self._add(
            self._states[:n_chains], self._states.new_full((n_chains,), -1 / n_chains)
        )
        self._ascent.apply()

    def _add(self, u: Tensor, weights: Tensor) -> None:
        self._ascent.add(u, self._net.hidden.means(self._net.hidden_inputs(u)), weights)

    def is_finite(self) -> bool:
        return all(values.isfinite().all() for values in self._ascent.values.values())

    def results(self) -> tuple[Model, Memory]:
        parameters = {
            name: download(getattr(self._net, name)) for name in self._ascent.values
        }
        memory = replace(self._memory, chains=download(self._chains), replicas=None)
        self._ascent.remember(memory)
        return replace(self._model, **parameters), memory
