"""The engine in training: a block of minibatches in, updated parameters out."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._model import Model
from .._rates import Rates
from .._typing import Array, Matrix
from .engine import Engine
from .layout import PANEL, NetworkArrays, as_block, count_panels, pack, unpack, zeros


@dataclass(frozen=True)
class UpdateRule:
    """How a minibatch becomes an update."""

    visible_offset: Array
    variance_range: tuple[Array, Array]  # equal where the noise is fixed
    persistent: bool = False
    n_gibbs_steps: int = 1
    samples_data: bool = False  # fractions under binary units are probabilities
    adam: bool = False
    momentum: float = 0.0
    center: bool = False
    alpha: float = 0.0
    gradient_clip: float = 0.0  # 0 for none
    sparsity_target: float = 0.0
    sparsity_cost: float = 0.0  # 0 for none
    fast_rate: float = 0.0  # of the fast weights; 0 for none
    fast_decay: float = 0.95  # Tieleman and Hinton (2009)
    noise_pace: float = 1.0  # the rate of the log variances, over that of the weights
    offset_rate: float = 0.05
    n_fill_steps: int = 0  # of the chain that draws missing cells; 0 if there are none
    fill_range: tuple[Array, Array] | None = None

    @property
    def moments(self) -> tuple[str, ...]:
        if self.adam:
            return ("velocity", "square")
        return ("velocity",) if self.momentum else ()


@dataclass
class Memory:
    """What training carries from one update to the next, beside the model."""

    seed: int
    hidden_offset: Array
    chains: Array | None = None  # the hidden states of the persistent chains
    replicas: Array | None = None  # visible states of tempered ones: chain, rung, unit
    moments: dict[str, dict[str, Array]] = field(default_factory=dict)
    fast_weights: dict[str, Array] = field(default_factory=dict)
    unlinked: dict[str, Array] = field(default_factory=dict)  # see `_training.pinned`
    n_updates: int = 0  # since the moments were zero
    n_draws: int = 0


class Turns(NamedTuple):
    """A block's rows cut into batches, or into pieces of batches too large to hold."""

    bounds: Array
    ends_batch: Array
    rates: Array
    batch_weights: Array
    row_weights: Array

    def single(self, turn: int, pace: float) -> "Turns":
        """Take one turn by itself, at a multiple of its rate."""
        one, (first, stop) = slice(turn, turn + 1), self.bounds[turn : turn + 2]
        return Turns(
            np.array([0, stop - first], np.int64),
            self.ends_batch[one],
            pace * self.rates[one],
            self.batch_weights[one],
            self.row_weights[first:stop],
        )


class Learner(Engine):
    """An engine that updates its copy of the model."""

    def __init__(
        self,
        model: Model,
        memory: Memory,
        rule: UpdateRule,
        *,
        n_rows: int,
        splits_batches: bool,
        n_threads: int | None,
        row_cost: int = 1,
    ) -> None:
        super().__init__(model, n_rows, n_threads, memory.seed, row_cost)
        if tuple(memory.moments.get("weights", ())) != rule.moments:  # a new solver
            memory = replace(memory, moments={}, n_updates=0)
        self._model, self._memory, self._rule = model, memory, rule
        self._learning = LearnerArrays(self._arrays, memory, rule, splits_batches)
        self._machine.prepare_training(self._learning, rule)
        if rule.n_fill_steps:
            self._machine.prepare_filling(FillerArrays(self._arrays, rule))
        self._machine.n_draws, self._machine.n_updates = (
            memory.n_draws,
            memory.n_updates,
        )
        chains = np.zeros((self.n_rows * rule.persistent, self.n_hidden), np.float32)
        self._chains = resume_chains(memory.chains, chains)

    def turn_work(self) -> int:
        steps = self._rule.n_gibbs_steps * self.step_work(self.n_rows)
        return steps + self.work(
            self.n_rows, n_products=3 + 2 * self._rule.n_fill_steps
        )

    def begin_epoch(self) -> None:
        """Nothing here; a tempered learner renews its base."""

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
        """Average over blocks of rows, given with weights that add up to one."""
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

    def is_finite(self) -> bool:
        parameters = self._learning.parameters.values()
        return all(np.isfinite(parameter.values).all() for parameter in parameters)

    def results(self) -> tuple[Model, Memory]:
        """Copy out the model and the memory, as of the last whole update."""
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


def resume_chains(saved: Array | None, fresh: Array) -> Array:
    """Keep all the saved chains, and add fresh ones if more are needed."""
    if saved is None or saved.shape[1:] != fresh.shape[1:]:
        return fresh
    return np.concatenate([saved, fresh[len(saved) :]])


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
