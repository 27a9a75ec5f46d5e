"""A model loaded into the compiled engine: inference, Gibbs sampling and training."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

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
from .layout import RBMArrays, TrainingArrays, as_block
from .panels import pack, unpack, zeros
from .runtime import kernels
from .team import Team

if TYPE_CHECKING:
    from ..compiled.kernels import Kernels


class CompiledEngine(Engine):
    """Lays a model out for the kernels, and calls them.

    ``row_cost`` is the work of a row, as a multiple of a plain chain's. It only helps
    to choose the number of threads.
    """

    max_rows = MAX_ROWS

    def __init__(
        self,
        model: Model,
        n_rows: int,
        n_threads: int | None,
        seed: int = 0,
        row_cost: int = 1,
        precision: str = "float32",
    ) -> None:
        super().__init__(model, min(n_rows, self.max_rows))
        self._team = Team(n_threads, model.weights.size * self.n_rows * row_cost)
        self._arrays = RBMArrays(model, self.n_rows, self._team.size, precision)
        self._kernels: Kernels = kernels().Kernels(
            self._arrays, seed, self._team.allowed()
        )

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array:
        if out is None:
            out = np.empty((v.shape[0], self.n_hidden), np.float32)
        self._run(self._kernels.pass_means, as_block(v), out, goes_down=False)
        return out

    def visible_inputs(self, h: Array) -> Array:
        return self._pass_down(h, goes_up=False, gives_inputs=True)

    def reconstruct(self, v: Matrix) -> Array:
        """Return the visible means that the hidden means of these rows lead to."""
        return self._pass_down(v)

    def input_terms(self, v: Matrix, targets: Array) -> Array:
        """Compute `Layer.input_terms` of targets, at the inputs that reconstruct ``v``.

        For an ordinal unit, only the sum over its ramps agrees with that method's.
        """
        inputs = self._pass_down(v, gives_inputs=True)
        low, high = (x.astype(np.float32) for x in self._model.input_range)
        targets = as_block(targets).values
        out = np.empty_like(inputs)
        self._run(self._kernels.find_input_terms, targets, low, high, inputs, out)
        return out

    def start_chains(self, v: Matrix) -> None:
        self._load(v, visible=True)

    def clamp(self, given: Array) -> None:
        self._arrays.visible.clamp(given)
        self._kernels.rebind(self._arrays)

    def sweep(self, n_chains: int, n_steps: int) -> None:
        self._run(self._kernels.sweep, n_chains, n_steps)

    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        self.sweep(n_chains, n_steps)
        return self._arrays.visible.read(slice(n_chains))

    def sample_hidden(self, v: Matrix) -> Array:
        self._load(v, visible=True)
        self._run(self._kernels.sweep, v.shape[0], 1, goes_down=False)
        return self._arrays.hidden.read(slice(v.shape[0]))

    def sample_visible(self, h: Array) -> Array:
        self._load(h, visible=False)
        self._run(self._kernels.sweep, len(h), 1, goes_up=False)
        return self._arrays.visible.read(slice(len(h)))

    def _pass_down(self, rows: Matrix, **route: bool) -> Array:
        """Return the visible means or inputs at the end of a route of `pass_means`."""
        out = np.empty((rows.shape[0], self.n_visible), np.float32)
        self._run(self._kernels.pass_means, as_block(rows), out, **route)
        return out

    def _load(self, rows: Matrix, visible: bool) -> None:
        """Set the first states of the visible layer, or else of the hidden one."""
        self._run(self._kernels.load, as_block(rows), visible)

    def _run(self, job: Callable[..., None], *args: object, **kwargs: bool) -> None:
        """Call a method of the kernels, on as many threads as there are cores for."""
        self._team.run(self._kernels, partial(job, *args, **kwargs))


class ConditionalEngine(CompiledEngine):
    """Runs chains that are clamped at the known cells of their rows.

    A finite visible layer takes the exact steps of ``sampling/conditional.pxd``, and
    any other takes block Gibbs steps.
    """

    def __init__(self, model: Model, n_threads: int | None, seed: int) -> None:
        # A row is taken to cost roughly eight plain ones, as it takes many steps.
        super().__init__(model, self.max_rows, n_threads, seed, row_cost=8)
        self._variables = None
        if model.visible.mask(*FINITE).all():
            self._variables = self._arrays.visible.list_variables()
            self._arrays.hidden_inputs = zeros(self.n_rows, self._arrays.hidden.width)

    def run(
        self, keys: Array, first_step: int, burn_in: int, n_steps: int
    ) -> tuple[Array, Array]:
        """Return the last states, and the free cells' means after the burn-in.

        A chain's key and the step's number fix its random numbers, so its result does
        not depend on which other rows are run with it.
        """
        visible = self._arrays.visible
        n_rows = len(keys)
        visible.keys = self._arrays.hidden.keys = keys
        sums = visible.sums = np.zeros_like(visible.states[:n_rows])
        self._kernels.rebind(self._arrays)
        self._kernels.n_draws = 2 * first_step  # A step draws each of the two layers.
        if self._variables is None:
            self.sweep(n_rows, burn_in)
            sums[:] = 0
            self.sweep(n_rows, n_steps)
        else:
            self._run(self._kernels.complete, self._variables, n_rows, burn_in, n_steps)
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
        self._seed = state.seed
        self._rule = rule
        self._training = TrainingArrays(self._arrays, state, rule, size.accumulates)
        self._kernels.prepare_training(self._training, rule)
        self._kernels.n_draws = state.n_draws
        self._kernels.n_updates = state.n_updates

        n_chains = self.n_rows if rule.persistent else 0
        fresh = np.zeros((n_chains, self.n_hidden), np.float32)
        # Restarted chains lie close to training rows. Their name keeps them out of a
        # saved model.
        self._chains_name = "restarted" if rule.restart_period else "hidden"
        self._chains = state.resume_chains(self._chains_name, fresh)
        self._final_state: OptimizerState | None = None  # `retire` sets it.

    def train(self, v: Matrix, batches: MicroBatches) -> None:
        # Between blocks other passes use the hidden states, so the chains live here.
        chains = self._chains[: self.n_rows]
        if self._rule.persistent:
            self._load(chains, visible=False)
        self._run(self._kernels.train, as_block(v), *batches)
        if self._rule.persistent:
            chains[:] = self._arrays.hidden.states[:, : self.n_hidden]

    def read_fantasies(self, n_rows: int) -> Array:
        """Return the model's rows in the latest micro-batch, which had this many."""
        return self._arrays.visible.read(slice(n_rows, 2 * n_rows))

    def statistics(self, blocks: WeightedBlocks) -> SufficientStatistics:
        products = zeros(*self._arrays.weights.shape)
        for v, weights in blocks:
            weights = weights.astype(np.float32)
            self._run(self._kernels.gather, as_block(v), weights, products)
        # The kernels sum states, which are the visible values over their variance.
        variance = self._arrays.visible.noise_variance
        products *= variance[:, None]
        visible = self._training.visible.difference * variance
        hidden = self._training.hidden.difference
        self._free_if_retired()
        return SufficientStatistics(
            unpack(visible, (self.n_visible,)),
            unpack(hidden, (self.n_hidden,)),
            unpack(products, (self.n_visible, self.n_hidden)),
        )

    def set_target(self, target: SufficientStatistics) -> None:
        self._target = SufficientStatistics(*map(pack, target))

    def match(self, n_chains: int, rate: float) -> None:
        # The gradient's sums start at the target, and the kernel subtracts the chains.
        sums = self._training
        assert sums.pending is not None
        sums.visible.difference[:] = self._target.visible
        sums.hidden.difference[:] = self._target.hidden
        sums.pending[:] = self._target.products
        sums.row_weights[:] = -1 / n_chains
        self._run(self._kernels.match, n_chains, rate)

    def is_finite(self) -> bool:
        return all(np.isfinite(x).all() for x in self._arrays.parameters.values())

    def current_model(self) -> Model:
        return self._model if self._final_state else self._read_model()

    def results(self) -> tuple[Model, OptimizerState]:
        return self.current_model(), self._final_state or self._read_state(frees=False)

    def retire(self) -> None:
        # Each large array is freed as soon as it has been copied out, so that there is
        # never more than one extra copy.
        self._final_state = self._read_state(frees=True)
        model = self._read_model()
        self._model.weights = model.weights  # The caller still holds the first model.
        self._model = model

    def _read_model(self) -> Model:
        """Copy the parameters out of their panels."""
        packed = self._arrays.parameters
        parameters = {
            name: unpack(packed[name], like.shape)
            for name, like in self._model.parameters.items()
        }
        return self._model.with_parameters(**parameters)

    def _read_state(self, frees: bool) -> OptimizerState:
        """Copy the optimiser's state out. If it ``frees``, no update may follow."""
        slots: dict[str, dict[str, Array]] = defaultdict(dict)
        for name, like in self._model.parameters.items():
            arrays = self._training.parameters[name]
            for moment in self._rule.moments:
                slots[moment][name] = unpack(arrays.moments[moment], like.shape)
                if frees:
                    del arrays.moments[moment]
            if arrays.with_fast is not None:
                # The kernels keep the sum of the regular and the fast weights.
                fast = arrays.with_fast - arrays.values
                slots["fast"][name] = unpack(fast, like.shape)
        if self._rule.least_firing_rates is not None:
            rates = unpack(self._training.firing_rates, (self.n_hidden,))
            slots["firing_rate"]["hidden_bias"] = rates
        return OptimizerState(
            self._seed,
            self._read_hidden_offset(),
            dict(slots),
            {self._chains_name: self._chains.copy()},
            self._kernels.n_updates,
            self._kernels.n_draws,
        )

    def _read_hidden_offset(self) -> Array:
        return unpack(self._training.hidden.offset, (self.n_hidden,))

    def _free_if_retired(self) -> None:
        """Drop the packed arrays, to make room for the statistics."""
        if self._final_state:
            del self._kernels, self._arrays, self._training
