"""The engine in training: a block of minibatches in, updated parameters out."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._model import Model
from .._typing import Array, Matrix
from .engine import Engine
from .layout import PANEL, NetworkArrays, as_block, count_panels, pack, unpack, zeros


@dataclass(frozen=True)
class UpdateRule:
    """How a minibatch becomes an update."""

    persistent: bool
    n_gibbs_steps: int
    samples_data: bool  # fractions under binary units are probabilities
    adam: bool
    momentum: float
    center: bool
    alpha: float
    gradient_clip: float  # 0 for none
    sparsity_target: float
    sparsity_cost: float  # 0 for none
    visible_offset: Array
    variance_range: tuple[Array, Array]  # equal where the noise is fixed
    noise_pace: float = 1.0  # the rate of the log variances, over that of the weights
    offset_rate: float = 0.05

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
    chains: Array  # the hidden states of the persistent chains
    moments: dict[str, dict[str, Array]] = field(default_factory=dict)
    n_updates: int = 0  # since the moments were zero
    n_draws: int = 0


class Turns(NamedTuple):
    """A block's rows cut into batches, or into pieces of batches too large to hold."""

    bounds: Array
    ends_batch: Array
    rates: Array
    batch_weights: Array
    row_weights: Array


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
    ) -> None:
        super().__init__(model, n_rows, n_threads, memory.seed)
        if tuple(memory.moments.get("weights", ())) != rule.moments:  # a new solver
            memory = replace(memory, moments={}, n_updates=0)
        self._model, self._memory, self._rule = model, memory, rule
        self._learning = LearnerArrays(self._arrays, memory, rule, splits_batches)
        self._machine.prepare_training(self._learning, rule)
        self._machine.n_draws, self._machine.n_updates = (
            memory.n_draws,
            memory.n_updates,
        )
        n_chains = max(len(memory.chains), self.n_rows * rule.persistent)
        self._chains = np.zeros((n_chains, self.n_hidden), np.float32)
        self._chains[: len(memory.chains)] = memory.chains

    def train(self, v: Matrix, turns: Turns) -> None:
        chains = self._chains[: self.n_rows]
        if self._rule.persistent:
            self._load(chains, visible=False)
        self._run(self._machine.train, as_block(v), *turns)
        if self._rule.persistent:
            chains[:] = self._arrays.hidden.states[:, : self.n_hidden]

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
        return model, Memory(
            seed=self._memory.seed,
            hidden_offset=unpack(self._learning.hidden.offset, hidden),
            chains=self._chains.copy(),
            moments=moments,
            n_updates=self._machine.n_updates,
            n_draws=self._machine.n_draws,
        )


class _Parameter(NamedTuple):
    values: Array
    velocity: Array | None = None
    square: Array | None = None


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
            if name in memory.moments:
                saved = memory.moments[name]
                return _Parameter(values, *(pack(saved[m]) for m in rule.moments))
            return _Parameter(values, *(zeros(*values.shape) for _ in rule.moments))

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
