"""The compiled engine in training: minibatches in, updated parameters out."""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._model import Model
from .._rates import Rates
from .._typing import Array, Matrix
from .engine import CompiledEngine
from .interface import Learner
from .layout import PANEL, NetworkArrays, as_block, count_panels, pack, unpack, zeros
from .updates import Memory, Turns, UpdateRule, resume_chains


class CompiledLearner(CompiledEngine, Learner):
    def __init__(
        self,
        model: Model,
        memory: Memory,
        rule: UpdateRule,
        n_rows: int,
        splits_batches: bool,
        n_threads: int | None,
        row_cost: int = 1,
    ) -> None:
        super().__init__(model, n_rows, n_threads, memory.seed, row_cost)
        memory = memory.under(rule)
        self._model, self._memory, self._rule = model, memory, rule
        self._learning = LearnerArrays(self._arrays, memory, rule, splits_batches)
        self._machine.prepare_training(self._learning, rule)
        if rule.n_fill_steps:
            self._machine.prepare_filling(FillerArrays(self._arrays, rule))
        self._machine.n_draws = memory.n_draws
        self._machine.n_updates = memory.n_updates
        chains = np.zeros((self.n_rows * rule.persistent, self.n_hidden), np.float32)
        self._chains = resume_chains(memory.chains, chains)

    def train(self, v: Matrix, turns: Turns) -> None:
        chains = self._chains[: self.n_rows]
        if self._rule.persistent:
            self._load(chains, visible=False)
        self._run(self._machine.train, as_block(v), *turns)
        if self._rule.persistent:
            chains[:] = self._arrays.hidden.states[:, : self.n_hidden]

    def read_fantasies(self, n_rows: int) -> Array:
        """Give the model's rows in the latest turn, which had this many."""
        return self._arrays.visible.read(slice(n_rows, 2 * n_rows))

    def gather_rates(self, blocks: Iterable[tuple[Matrix, Array]]) -> Rates:
        sums = (self._learning.visible.difference, self._learning.hidden.difference)
        products = zeros(*self._arrays.weights.shape)
        for total in sums:  # an interrupted batch leaves its own there
            total[:] = 0
        for v, weights in blocks:
            weights = weights.astype(np.float32)
            self._run(self._machine.gather, as_block(v), weights, products)
        variance = self._arrays.visible.noise_variance
        products *= variance[:, None]
        return Rates(
            unpack(sums[0] * variance, (self.n_visible,)),
            unpack(sums[1], (self.n_hidden,)),
            unpack(products, (self.n_visible, self.n_hidden)),
        )

    def aim_at(self, rates: Rates) -> None:
        self._target = [pack(rate) for rate in vars(rates).values()]

    def pull(self, n_chains: int, rate: float) -> None:
        arrays = self._learning
        assert arrays.pending is not None
        sums = (arrays.visible.difference, arrays.hidden.difference, arrays.pending)
        for total, target in zip(sums, self._target, strict=True):
            np.copyto(total, target)
        arrays.row_weights[:] = -1 / n_chains
        self._run(self._machine.pull, n_chains, rate)

    def is_finite(self) -> bool:
        parameters = self._learning.parameters.values()
        return all(np.isfinite(parameter.values).all() for parameter in parameters)

    def results(self) -> tuple[Model, Memory]:
        visible, hidden = (self.n_visible,), (self.n_hidden,)
        model = replace(
            self._model,
            weights=unpack(self._arrays.weights, visible + hidden),
            visible_bias=unpack(self._arrays.visible.bias, visible),
            hidden_bias=unpack(self._arrays.hidden.bias, hidden),
            noise_variance=unpack(self._arrays.visible.noise_variance, visible),
        )
        moments = {
            name: {
                moment: unpack(getattr(parameter, moment), getattr(model, name).shape)
                for moment in self._rule.moments
            }
            for name, parameter in self._learning.parameters.items()
        }
        fast_weights = {
            name: unpack(parameter.ahead - parameter.values, getattr(model, name).shape)
            for name, parameter in self._learning.parameters.items()
            if parameter.ahead is not None
        }
        return model, Memory(
            seed=self._memory.seed,
            hidden_offset=unpack(self._learning.hidden.offset, hidden),
            chains=self._chains.copy(),
            moments=moments,
            fast_weights=fast_weights,
            n_updates=self._machine.n_updates,
            n_draws=self._machine.n_draws,
        )


class FillerArrays:
    """The memory of a ``Filler`` in ``compiled/gaps.pxd``."""

    def __init__(self, net: NetworkArrays, rule: UpdateRule) -> None:
        self.weights, self.n_steps = net.weights, rule.n_fill_steps
        self.means = pack(rule.visible_offset)
        self.hidden = net.hidden.with_room_for(len(net.hidden.states))
        self.visible = copy(net.visible)
        self.visible.hold(np.empty((0, self.visible.size)))
        if rule.fill_range:
            self.visible.low, self.visible.high = map(pack, rule.fill_range)


class _Parameter(NamedTuple):
    values: Array
    velocity: Array | None = None
    square: Array | None = None
    ahead: Array | None = None


class _Side(NamedTuple):
    bias: _Parameter
    offset: Array
    difference: Array
    drift: Array


class LearnerArrays:
    """The memory of a ``Learner`` in ``compiled/gradients.pxd``."""

    def __init__(
        self, net: NetworkArrays, memory: Memory, rule: UpdateRule, splits_batches: bool
    ) -> None:
        def parameter(name: str, values: Array) -> _Parameter:
            def restore(saved: Array | None) -> Array:
                return zeros(*values.shape) if saved is None else pack(saved)

            moments = memory.moments.get(name, {})
            arrays = {moment: restore(moments.get(moment)) for moment in rule.moments}
            if rule.fast_rate and name != "noise_variance":
                arrays["ahead"] = restore(memory.fast_weights.get(name))
                arrays["ahead"] += values
            return _Parameter(values, **arrays)

        self.parameters = {
            name: parameter(name, values)
            for name, values in [
                ("weights", net.weights),
                ("visible_bias", net.visible.bias),
                ("hidden_bias", net.hidden.bias),
                ("noise_variance", np.log(net.visible.noise_variance)),
            ]
        }
        self.weights, visible_bias, hidden_bias, self.log_variance = (
            self.parameters.values()
        )
        n_visible, n_hidden = len(net.visible.bias), len(net.hidden.bias)
        capacity = len(net.visible.states)
        self.visible = _Side(
            visible_bias,
            pack(rule.visible_offset),
            zeros(n_visible),
            zeros(n_hidden // PANEL, n_visible),
        )
        self.hidden = _Side(
            hidden_bias,
            pack(memory.hidden_offset),
            zeros(n_hidden),
            zeros(n_visible // PANEL, n_hidden),
        )
        floor, ceiling = rule.variance_range
        self.learns_noise = bool((floor < ceiling).any())
        self.log_variance_floor = pack(np.log(floor))
        self.log_variance_ceiling = pack(np.log(ceiling))
        self.squares = zeros(n_visible)
        self.coupling = zeros(n_hidden // PANEL, n_visible)
        self.row_weights = zeros(capacity)
        self.hidden_means = zeros(n_hidden // PANEL, capacity, PANEL)
        self.column_nonzero = zeros(count_panels(capacity), n_visible, dtype=np.uint64)
        self.activity = zeros(n_hidden)
        self.pending = zeros(*net.weights.shape) if splits_batches else None
