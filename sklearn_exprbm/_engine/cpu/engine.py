"""A model loaded into the compiled engine: inference, Gibbs sampling and training."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ..._model.rbm import Model, SufficientStatistics
from ..._model.tractable import FINITE
from ..._utils.typing import Array, Matrix
from ..interface import (
    MAX_ROWS,
    BatchSize,
    Engine,
    MicroBatches,
    OptimizerState,
    TrainingEngine,
    UpdateRule,
    WeightedBlocks,
)
from .layout import ConditionalArrays, RBMArrays, TrainingArrays, as_block
from .panels import pack, unpack, zeros
from .runtime import kernels
from .team import Team

if TYPE_CHECKING:
    from ..compiled.kernels import Kernels


class CompiledEngine(Engine):
    """Lays a model out for the kernels, and calls them."""

    max_rows: ClassVar[int] = MAX_ROWS

    def __init__(
        self,
        model: Model,
        n_rows: int,
        n_threads: int | None,
        seed: int = 0,
        row_cost: int = 1,  # as a multiple of a plain chain's
        precision: str = "float32",
    ) -> None:
        self._model, (self.n_visible, self.n_hidden) = model, model.weights.shape
        self.n_rows = min(n_rows, self.max_rows)
        work = model.weights.size * self.n_rows * row_cost
        self._team, self.precision = Team(n_threads, work), precision
        self._arrays = RBMArrays(model, self.n_rows, self._team.size, precision)
        self._kernels: Kernels = kernels().Kernels(
            self._arrays, seed, self._team.allowed()
        )

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array:
        if out is None:
            out = np.empty((v.shape[0], self.n_hidden), np.float32)
        self._run(self._kernels.infer, as_block(v), True, out)
        return out

    def visible_inputs(self, h: Array) -> Array:
        out = np.empty((len(h), self.n_visible), np.float32)
        self._run(self._kernels.infer, as_block(h), False, out)
        return out

    def reconstruct(self, v: Matrix) -> Array:
        """Give the visible means that the hidden means of these rows lead to."""
        out = np.empty(v.shape, np.float32)
        self._run(self._kernels.reconstruct, as_block(v), out)
        return out

    def input_terms(self, v: Matrix, targets: Array) -> Array:
        """Give `Layer.input_terms` of some targets, at the inputs that reconstruct v.

        For an ordinal unit, only the sum over its ramps agrees with that method's.
        """
        low, high = (x.astype(np.float32) for x in self._model.input_range)
        targets = as_block(targets).values
        inputs, out = np.empty((2, *v.shape), np.float32)
        job = self._kernels.find_input_terms
        self._run(job, as_block(v), targets, low, high, inputs, out)
        return out

    def start_chains(self, v: Matrix) -> None:
        self._load(v, visible=True)

    def clamp(self, given: Array) -> None:
        self._arrays.visible.clamp(given)
        self._kernels.rebind(self._arrays)

    def sweep(self, n_chains: int, n_steps: int) -> None:
        self._run(self._kernels.sweep, n_chains, n_steps, True)

    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        self.sweep(n_chains, n_steps)
        return self._arrays.visible.read(slice(n_chains))

    def sample_hidden(self, v: Matrix) -> Array:
        self._run(self._kernels.sample_up, as_block(v))
        return self._arrays.hidden.read(slice(v.shape[0]))

    def sample_visible(self, h: Array) -> Array:
        self._load(h, visible=False)
        self._run(self._kernels.sweep, len(h), 1, False)
        return self._arrays.visible.read(slice(len(h)))

    def _load(self, rows: Matrix, visible: bool) -> None:
        self._run(self._kernels.load, as_block(rows), visible)

    def _run(self, job: Callable[..., None], *arguments: object) -> None:
        self._team.run(self._kernels, job, *arguments)


class ConditionalEngine(CompiledEngine):
    """Runs chains that are clamped at the known cells of their rows.

    A finite visible layer takes the exact steps of ``sampling/conditional.pxd``, and
    any other takes block Gibbs steps.
    """

    def __init__(self, model: Model, n_threads: int | None, seed: int) -> None:
        super().__init__(model, self.max_rows, n_threads, seed, row_cost=8)
        self._variables = None
        if model.visible.mask(*FINITE).all():
            self._variables = ConditionalArrays(model.visible, self._arrays.hidden)

    def run(
        self, keys: Array, first_step: int, burn_in: int, n_steps: int
    ) -> tuple[Array, Array]:
        """Give the last states, and the free cells' means after the burn-in.

        A chain's key and the step's number fix its random numbers.
        """
        visible, n_rows = self._arrays.visible, len(keys)
        visible.keys = self._arrays.hidden.keys = keys
        sums = visible.sums = np.zeros_like(visible.states[:n_rows])
        self._kernels.rebind(self._arrays)
        self._kernels.n_draws = 2 * first_step
        if self._variables:
            self._run(self._kernels.complete, self._variables, n_rows, burn_in, n_steps)
        else:
            self.sweep(n_rows, burn_in)
            sums[:] = 0
            self.sweep(n_rows, n_steps)
        return visible.read(slice(n_rows)), sums[:, : self.n_visible] / n_steps


class CompiledTrainingEngine(CompiledEngine, TrainingEngine):
    """Trains by `train` in ``training/contrastive.pxd``, which holds Algorithm 1."""

    def __init__(
        self,
        model: Model,
        state: OptimizerState,
        rule: UpdateRule,
        size: BatchSize,
        n_threads: int | None,
        row_cost: int = 1,
        precision: str = "float32",
    ) -> None:
        super().__init__(model, size.n_rows, n_threads, state.seed, row_cost, precision)
        state = state.for_solver(rule)
        self._seed, self._rule = state.seed, rule
        self._training = TrainingArrays(self._arrays, state, rule, size.accumulates)
        self._kernels.prepare_training(self._training, rule)
        self._kernels.n_draws, self._kernels.n_updates = state.n_draws, state.n_updates
        chains = np.zeros((self.n_rows * rule.persistent, self.n_hidden), np.float32)
        self._chains_name = "restarted" if rule.restart_period else "hidden"
        self._chains = state.resume_chains(self._chains_name, chains)
        self._moved: dict[str, Array] = {}  # the weights' moments, once it has retired
        self._last_results: tuple[Model, OptimizerState] | None = None

    def train(self, v: Matrix, batches: MicroBatches) -> None:
        chains = self._chains[: self.n_rows]
        if self._rule.persistent:
            self._load(chains, visible=False)
        self._run(self._kernels.train, as_block(v), *batches)
        if self._rule.persistent:
            chains[:] = self._arrays.hidden.states[:, : self.n_hidden]

    def read_fantasies(self, n_rows: int) -> Array:
        """Give the model's rows in the latest micro-batch, which had this many."""
        return self._arrays.visible.read(slice(n_rows, 2 * n_rows))

    def statistics(self, blocks: WeightedBlocks) -> SufficientStatistics:
        sums = (self._training.visible.difference, self._training.hidden.difference)
        products = zeros(*self._arrays.weights.shape)
        for v, weights in blocks:
            weights = weights.astype(np.float32)
            self._run(self._kernels.gather, as_block(v), weights, products)
        variance = self._arrays.visible.noise_variance
        products *= variance[:, None]
        if self._last_results:
            del self._kernels, self._arrays, self._training
        return SufficientStatistics(
            unpack(sums[0] * variance, (self.n_visible,)),
            unpack(sums[1], (self.n_hidden,)),
            unpack(products, (self.n_visible, self.n_hidden)),
        )

    def set_target(self, target: SufficientStatistics) -> None:
        self._target = list(map(pack, target))

    def match(self, n_chains: int, rate: float) -> None:
        arrays = self._training
        assert arrays.pending is not None
        sums = (arrays.visible.difference, arrays.hidden.difference, arrays.pending)
        for total, target in zip(sums, self._target, strict=True):
            np.copyto(total, target)
        arrays.row_weights[:] = -1 / n_chains
        self._run(self._kernels.match, n_chains, rate)

    def is_finite(self) -> bool:
        return all(np.isfinite(x).all() for x in self._arrays.parameters.values())

    def retire(self) -> None:
        """Free each large array as soon as it has been copied out."""
        weights, shape = self._training.weights, self._model.weights.shape
        for moment in self._rule.moments:
            self._moved[moment] = unpack(getattr(weights, moment), shape)
            setattr(weights, moment, None)
        model, _ = self._last_results = self.results()
        self._model.weights = model.weights  # which frees the first ones

    def results(self) -> tuple[Model, OptimizerState]:
        if self._last_results:
            return self._last_results
        parameters, slots = {}, defaultdict[str, dict[str, Array]](dict)
        for name, like in self._model.parameters.items():
            parameters[name] = unpack(self._arrays.parameters[name], like.shape)
            arrays = self._training.parameters[name]
            for moment in self._rule.moments:
                moved = self._moved.get(moment) if name == "weights" else None
                packed = getattr(arrays, moment)
                if moved is None:
                    moved = unpack(packed, like.shape)
                slots[moment][name] = moved
            if (with_fast := arrays.with_fast) is not None:
                slots["fast"][name] = unpack(with_fast - arrays.values, like.shape)
        if self._rule.least_firing_rates is not None:
            rates = unpack(self._training.firing_rates, (self.n_hidden,))
            slots["firing_rate"]["hidden_bias"] = rates
        return self._model.with_parameters(**parameters), OptimizerState(
            self._seed,
            unpack(self._training.hidden.offset, (self.n_hidden,)),
            dict(slots),
            {self._chains_name: self._chains.copy()},
            self._kernels.n_updates,
            self._kernels.n_draws,
        )
