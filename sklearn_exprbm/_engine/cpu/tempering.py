"""The engine's exact chains, each at an inverse temperature."""

from typing import NamedTuple

import numpy as np

from ..._model.rbm import Independent, Model
from ..._utils.randomness import Purpose, generator
from ..._utils.typing import Array, Matrix
from ..interface import BatchSize, Engine, OptimizerState, UpdateRule, padded_size
from .engine import CompiledEngine, CompiledTrainingEngine
from .layout import RBMArrays, as_block
from .panels import zeros

# Working out F for a hidden unit takes roughly as long as this many multiplications. It
# sets only the size of blocks and the number of threads.
_WORK_PER_FLIP = 30


class Ladder(NamedTuple):
    """How chains are tempered. With one rung they are the model's own."""

    base: Independent  # The hottest rung has this distribution.
    # If so, a move draws one visible unit at a time, and is not a block Gibbs step.
    flips: bool
    n_rungs: int = 1

    @property
    def cost(self) -> int:
        """The rough cost of a chain, as a multiple of a plain one's."""
        return self.n_rungs * (_WORK_PER_FLIP if self.flips else 2)

    def work(self, engine: Engine, n_chains: int) -> int:
        """Estimate, in multiplications, the cost of a step."""
        n_rows = n_chains * self.n_rungs
        n_flips = n_rows * engine.n_visible if self.flips else 0
        # A row's offers to swap with its two neighbours each need F at two betas.
        n_terms = (n_flips + 4 * n_rows) * padded_size(engine.n_hidden)
        return engine.work(n_rows, n_products=2) + _WORK_PER_FLIP * n_terms


class ReplicaArrays:
    """The memory of a ``Replicas`` in ``sampling/replicas.pxd``."""

    def __init__(self, rbm: RBMArrays, ladder: Ladder, n_chains: int) -> None:
        n_rows = n_chains * ladder.n_rungs
        self.flips = ladder.flips
        self.betas = zeros(n_rows)
        # The parameters are shared with the model's own arrays, and so follow training.
        self.weights = rbm.weights
        self.rounded = None
        self.visible = rbm.visible.tempered(self.betas, ladder.base.visible)
        self.hidden = rbm.hidden.tempered(self.betas, ladder.base.hidden)
        self.hidden_inputs = zeros(n_rows, rbm.hidden.width)
        self.log_weights = np.zeros(n_rows)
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
        # Clipping would make the moves inexact.
        super().__init__(model.unclipped(), n_chains, n_threads, seed, ladder.cost)
        self._ladder = ladder
        self._replicas = ReplicaArrays(self._arrays, ladder, self.n_rows)
        self._kernels.prepare_tempering(self._replicas)

    def step_work(self, n_chains: int) -> int:
        return self._ladder.work(self, n_chains)

    def start_chains(self, v: Matrix) -> None:
        self._replicas.reset()
        rows = np.repeat(np.arange(v.shape[0]), self._ladder.n_rungs)
        self._kernels.load_replicas(as_block(v[rows]))

    def clamp(self, given: Array) -> None:
        self._replicas.visible.clamp(np.repeat(given, self._ladder.n_rungs, axis=0))
        # The clamped values are a new array, which the kernels must be told of.
        self._kernels.prepare_tempering(self._replicas)

    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        self._run(self._kernels.temper, n_chains, n_steps)
        # Only the row on a chain's first rung, at beta = 1, is a draw from the model.
        return self._replicas.visible.read(self._replicas.holders[:n_chains, 0])

    def start_annealing(self, v: Array, beta: float) -> None:
        """Start chains of one rung at these rows, all at one inverse temperature."""
        self.start_chains(v)
        self._replicas.betas[:] = beta

    def anneal(self, n_chains: int, betas: Array) -> Array:
        """Take a step at each beta, and return the chains' log weights so far."""
        self._run(self._kernels.anneal, n_chains, betas.astype(np.float32))
        return self._replicas.log_weights[:n_chains].copy()

    def log_odds(self, v: Array) -> Array:
        """Return each binary unit's log-odds of its higher value, given the rest."""
        self.start_chains(v)
        out = np.empty(v.shape, np.float32)
        self._run(self._kernels.find_log_odds, out)
        return out


class TemperingTrainingEngine(CompiledTrainingEngine):
    """A training engine whose chains each have a replica on every rung of a ladder."""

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
        self._replicas = ReplicaArrays(self._arrays, ladder, self.n_rows)
        self._kernels.prepare_tempering(self._replicas)
        # A replica that was not saved starts at a draw from the hottest rung.
        inputs = np.tile(ladder.base.visible, (self.n_rows, ladder.n_rungs, 1))
        fresh = model.visible.sample(inputs, generator(state.seed, Purpose.CHAINS))
        self._saved_replicas = state.resume_chains("replicas", fresh.astype(np.float32))
        rows = self._saved_replicas[: self.n_rows].reshape(-1, self.n_visible)
        self._kernels.load_replicas(as_block(rows))

    def step_work(self, n_chains: int) -> int:
        return self._ladder.work(self, n_chains)

    def begin_epoch(self) -> None:
        """Move the base to the hidden units' activity, which shortens the ladder."""
        inputs = self._model.hidden.finite_inverse(self._read_hidden_offset())
        assert self._replicas.hidden.base is not None
        self._replicas.hidden.base[: self.n_hidden] = inputs

    def _read_state(self, frees: bool) -> OptimizerState:
        state = super()._read_state(frees)
        saved = state.chains["replicas"] = self._saved_replicas.copy()
        saved[: self.n_rows] = self._replicas.visible.read(self._replicas.holders)
        return state
