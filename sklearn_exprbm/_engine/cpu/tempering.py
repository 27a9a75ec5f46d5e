"""The engine's exact chains, each at an inverse temperature."""

from typing import NamedTuple

import numpy as np

from ..._model.rbm import Independent, Model
from ..._utils.randomness import Purpose, generator
from ..._utils.typing import Array, Matrix
from ..interface import BatchSize, Engine, OptimizerState, UpdateRule, padded_size
from .engine import CompiledEngine, CompiledTrainingEngine
from .layout import RBMArrays, as_block
from .panels import pack, unpack, zeros

_WORK_PER_FLIP = 30  # working out F for a hidden unit, in multiplications


class Ladder(NamedTuple):
    """How chains are tempered. With one rung they are the model's own."""

    base: Independent
    flips: bool  # move by one visible unit at a time, rather than by block Gibbs steps
    n_rungs: int = 1

    @property
    def cost(self) -> int:
        """Roughly that of a chain, as a multiple of a plain one's."""
        return self.n_rungs * (_WORK_PER_FLIP if self.flips else 2)

    def work(self, engine: Engine, n_chains: int) -> int:
        """Estimate, in multiplications, the cost of a step."""
        n_rows = n_chains * self.n_rungs
        n_flips = self.flips * n_rows * engine.n_visible
        n_terms = (n_flips + 4 * n_rows) * padded_size(engine.n_hidden)
        return engine.work(n_rows, n_products=2) + _WORK_PER_FLIP * n_terms


class ReplicaArrays:
    """The memory of a ``Replicas`` in ``sampling/replicas.pxd``."""

    def __init__(self, rbm: RBMArrays, ladder: Ladder, n_chains: int) -> None:
        n_rows = n_chains * ladder.n_rungs
        self.weights, self.rounded, self.flips = rbm.weights, None, ladder.flips
        self.visible = rbm.visible.with_room_for(n_rows)
        self.hidden = rbm.hidden.with_room_for(n_rows)
        self.visible_base, self.hidden_base = map(pack, ladder.base)
        self.hidden_inputs = zeros(n_rows, len(self.hidden_base))
        self.log_weights = np.zeros(n_rows)
        self.betas = zeros(n_rows)
        self.holders = np.empty((n_chains, ladder.n_rungs), np.int32)
        self.reset()

    def reset(self) -> None:
        """Put each chain's rows in order, from beta = 1 down to 0."""
        self.holders.flat[:] = np.arange(self.holders.size)
        self.betas[self.holders] = np.linspace(1, 0, self.holders.shape[1])
        self.log_weights[:] = 0


class TemperingEngine(CompiledEngine):
    """An engine whose chains draw from the model's own distribution."""

    def __init__(
        self,
        model: Model,
        ladder: Ladder,
        n_chains: int,
        n_threads: int | None,
        seed: int = 0,
    ) -> None:
        super().__init__(model.unclipped(), n_chains, n_threads, seed, ladder.cost)
        self._ladder = ladder
        self._replica_arrays = ReplicaArrays(self._arrays, ladder, self.n_rows)
        self._kernels.prepare_tempering(self._replica_arrays)

    def step_work(self, n_chains: int) -> int:
        return self._ladder.work(self, n_chains)

    def start_chains(self, v: Matrix) -> None:
        self._replica_arrays.reset()
        rows = np.repeat(np.arange(v.shape[0]), self._ladder.n_rungs)
        self._kernels.load_replicas(as_block(v[rows]))

    def clamp(self, given: Array) -> None:
        self._replica_arrays.visible.clamp(
            np.repeat(given, self._ladder.n_rungs, axis=0)
        )
        self._kernels.prepare_tempering(self._replica_arrays)

    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        self._run(self._kernels.temper, n_chains, n_steps)
        return self._replica_arrays.visible.read(
            self._replica_arrays.holders[:n_chains, 0]
        )

    def start_annealing(self, v: Array, beta: float) -> None:
        self.start_chains(v)
        self._replica_arrays.betas[:] = beta

    def anneal(self, n_chains: int, betas: Array) -> Array:
        """Take a step at each beta, and give the chains' log weights so far."""
        self._run(self._kernels.anneal, n_chains, betas.astype(np.float32))
        return self._replica_arrays.log_weights[:n_chains].copy()

    def log_odds(self, v: Array) -> Array:
        """Give each binary unit's log-odds of its higher value, given the others."""
        self.start_chains(v)
        out = np.empty(v.shape, np.float32)
        self._run(self._kernels.find_log_odds, out)
        return out


class TemperingTrainingEngine(CompiledTrainingEngine):
    """A learner whose chains each have a replica on every rung of a ladder."""

    def __init__(
        self,
        model: Model,
        state: OptimizerState,
        rule: UpdateRule,
        size: BatchSize,
        n_threads: int | None,
        ladder: Ladder,
    ) -> None:
        super().__init__(model, state, rule, size, n_threads, ladder.cost)
        self._ladder = ladder
        self._replica_arrays = ReplicaArrays(self._arrays, ladder, self.n_rows)
        self._kernels.prepare_tempering(self._replica_arrays)
        inputs = np.tile(ladder.base.visible, (self.n_rows, ladder.n_rungs, 1))
        fresh = model.visible.sample(inputs, generator(state.seed, Purpose.CHAINS))
        self._replicas = state.resume_chains("replicas", fresh.astype(np.float32))
        rows = self._replicas[: self.n_rows].reshape(-1, self.n_visible)
        self._kernels.load_replicas(as_block(rows))

    def step_work(self, n_chains: int) -> int:
        return self._ladder.work(self, n_chains)

    def begin_epoch(self) -> None:
        """Move the base to the hidden units' activity, which shortens the ladder."""
        means = unpack(self._training.hidden.offset, (self.n_hidden,))
        inputs = self._model.hidden.finite_inverse(means)
        self._replica_arrays.hidden_base[: self.n_hidden] = inputs

    def results(self) -> tuple[Model, OptimizerState]:
        model, state = super().results()
        replicas = state.chains["replicas"] = self._replicas.copy()
        replicas[: self.n_rows] = self._replica_arrays.visible.read(
            self._replica_arrays.holders
        )
        return model, state
