"""What every engine offers, whatever it computes on.

An engine holds its own ``float32`` copy of a model, laid out for the hardware. It takes
and returns NumPy arrays of encoded rows: ``v`` for visible values, and ``h`` for hidden
ones. `devices` chooses the class that implements it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from .._model.rbm import Model, SufficientStatistics
from .._utils import rules
from .._utils.typing import Array, Matrix

PANEL = 64
"""The compiled engine takes this many units at a time, one for each bit of a word."""
MAX_ROWS = 256
"""The most rows, or chains, that the compiled engine holds at once."""
MAX_GPU_ROWS = 4096
"""The same for a GPU, which needs more rows to be kept busy."""
BLOCK_WORK = 2**32
"""The multiplications between two checks for Ctrl-C: a fraction of a core's second."""
NOISE = "visible_noise_variance"
"""The key of the Gaussian columns' noise in `Model.parameters`."""

# These two are rough costs. They only set the size of blocks, which changes no result.
_WORK_PER_UNIT = 200  # Sampling a unit takes as long as this many multiplications.
_ROWS_PER_PASS = 8  # Reading all the weights takes as long as this many rows.

WeightedBlocks = Iterable[tuple[Matrix, Array]]
"""Blocks of encoded rows, each with the weights of its rows."""


class Hardware(NamedTuple):
    """Where an engine computes. The annotations say what a user may pass."""

    # None lets the engine choose, and use fewer while other programs hold some cores.
    n_threads: Annotated[int | None, rules.NONE | rules.THREADS] = None
    device: Annotated[str, rules.DEVICE] = "cpu"
    # Products in chains and updates read this type. Means are never rounded.
    precision: Annotated[str, rules.PRECISION] = "float32"

    @property
    def is_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def max_rows(self) -> int:
        """The most rows, or chains, that an engine here holds at once."""
        return MAX_GPU_ROWS if self.is_gpu else MAX_ROWS

    def require_cpu(self, feature: str) -> None:
        """Refuse a GPU, in a message whose subject is ``feature``."""
        if self.is_gpu:
            raise ValueError(
                f"{feature} cannot run with device={self.device!r}. Set device='cpu', "
                "which a fitted model allows too."
            )


@dataclass(frozen=True)
class UpdateRule:
    """How a minibatch becomes an update. ``tests/helpers/oracle.py`` spells it out.

    With the defaults it is plain gradient ascent by one step of contrastive divergence.
    """

    # With `center`, the visible values are centred on this, which is the data's mean.
    visible_offset: Array

    # The units' own parameters are their noise and shapes. Each that is named here is
    # kept between a floor and a ceiling, and is learned where those two differ.
    bounds: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    # Their learning rate is this multiple of the weights'.
    unit_rate_factor: float = 1.0
    # A dReLU unit's variance is pulled to 1 at this multiple of their rate.
    variance_rate: float = 0.0

    # The model's rows in the gradient come from chains, which take this many steps.
    n_gibbs_steps: int = 1
    # Persistent chains go on from update to update. Others start at the batch's rows.
    persistent: bool = False
    # This share of the persistent chains goes back to the data in every update.
    restart_share: float = 0.0
    # All of them go back once in this many updates, or never if it is 0.
    restart_period: int = 0
    # Unless this rate is 0, the chains run on the model plus fast weights, which follow
    # the same gradient at this rate and are multiplied by the decay in every update.
    fast_rate: float = 0.0
    fast_decay: float = 0.0
    # If so, a fraction under a binary unit is the chance with which a 1 is drawn.
    samples_data: bool = False

    # The solver is Adam or else SGD. The momentum is also Adam's first decay rate.
    adam: bool = False
    momentum: float = 0.0
    # Adam takes small steps for gradients below this size, as in Kingma and Ba (2015).
    epsilon: float = 1e-8
    # Each element of a gradient is clipped to this size, unless it is 0.
    gradient_clip: float = 0.0
    # If so, the weights' gradient is that of layers from which offsets are subtracted.
    center: bool = False
    # Each batch moves the hidden offsets and firing rates this share of the way to it.
    offset_rate: float = 0.05
    # This many of the first hidden units keep their weights and biases.
    n_fixed: int = 0

    # The weights have an elastic-net penalty, as in scikit-learn's linear models.
    alpha: float = 0.0
    l1_ratio: float = 0.0
    # The L1 part grows to its size over this many updates. Small weights have small
    # gradients, so at once it would set the first ones to zero for good.
    l1_warm_up: int = 1000
    # A hidden bias's gradient gains the cost times (the target - the unit's mean).
    sparsity_target: float = 0.0
    sparsity_cost: float = 0.0
    # Each hidden unit is to be above zero on at least this share of the rows. Its
    # bias's gradient gains the cost times any shortfall.
    least_firing_rates: Array | None = None
    firing_cost: float = 0.0

    # If so, rows come as CSR matrices that store their observed cells alone.
    skips_missing: bool = False

    @property
    def moments(self) -> tuple[str, ...]:
        """The names of the running averages that the solver keeps of each gradient."""
        if self.adam:
            return ("velocity", "square")
        return ("velocity",) if self.momentum else ()

    @property
    def learned(self) -> set[str]:
        """The names of those of the units' own parameters that are free to move."""
        return {name for name, (low, high) in self.bounds.items() if (low < high).any()}


@dataclass
class OptimizerState:
    """What training carries from one update to the next, beside the model.

    ``slots[role][name]`` has the shape of the parameter ``name``. The roles are those
    in `UpdateRule.moments`, ``"fast"``, ``"firing_rate"``, and ``"n_updates"`` where
    each column counts its own. ``chains`` holds persistent or tempered chains.
    """

    seed: int
    hidden_offset: Array  # The hidden layer is centred on this running mean.
    slots: dict[str, dict[str, Array]] = field(default_factory=dict)
    chains: dict[str, Array] = field(default_factory=dict)
    n_updates: int = 0  # Adam corrects its moments by the updates since they were zero.
    n_draws: int = 0  # With the seed, this count fixes the next random numbers.

    def for_solver(self, rule: UpdateRule) -> Self:
        """Return this state, without its moments if they are another solver's."""
        saved = self.slots.keys() & {"velocity", "square"}
        if saved == set(rule.moments):
            return self
        others = {role: x for role, x in self.slots.items() if role not in saved}
        return replace(self, slots=others, n_updates=0)

    @property
    def firing_rates(self) -> Array:
        """The running share of the rows on which each hidden unit is above zero."""
        at_first = np.full(len(self.hidden_offset), 0.5)
        return self.slots.get("firing_rate", {}).get("hidden_bias", at_first)

    def resume_chains(self, name: str, fresh: Array) -> Array:
        """Return all the saved chains, and then ``fresh`` ones if it has more rows."""
        saved = self.chains.get(name)
        if saved is None or saved.shape[1:] != fresh.shape[1:]:
            return fresh
        return np.concatenate([saved, fresh[len(saved) :]])


class BatchSize(NamedTuple):
    """What a training engine must have room for."""

    n_rows: int  # No micro-batch has more.
    # If a batch may have several micro-batches, their gradient needs an array too.
    accumulates: bool = False


class MicroBatches(NamedTuple):
    """How a block of rows is cut into updates.

    A micro-batch is a whole batch, or a piece of one that the engine could not hold.
    """

    bounds: Array  # Micro-batch i has the rows from bounds[i] up to bounds[i + 1].
    ends_batch: Array  # The gradient adds up until a micro-batch has a 1 here.
    learning_rates: Array  # Each micro-batch has the rate of its batch.
    batch_weights: Array  # Each also has the sum of its whole batch's row weights.
    row_weights: Array  # A batch's gradient is the sum over its rows, times these.

    def each(self) -> Iterator[tuple[slice, "MicroBatches"]]:
        """Yield each micro-batch's rows in the block, and that micro-batch alone."""
        for i, (start, stop) in enumerate(pairwise(self.bounds)):
            own = slice(i, i + 1)
            batch = MicroBatches(
                np.array([0, stop - start], np.int64),
                self.ends_batch[own],
                self.learning_rates[own],
                self.batch_weights[own],
                self.row_weights[start:stop],
            )
            yield slice(start, stop), batch

    def scaled(self, factor: float) -> "MicroBatches":
        """Return the same batches, with their learning rates times ``factor``."""
        return self._replace(learning_rates=factor * self.learning_rates)

    @property
    def last_rate(self) -> float | None:
        """The learning rate of the last one, or None if it does not end a batch."""
        return float(self.learning_rates[-1]) if self.ends_batch[-1] else None


class ChainEngine(ABC):
    """Runs up to ``n_rows`` Markov chains over the visible layer."""

    n_rows: int

    @abstractmethod
    def start_chains(self, v: Matrix) -> None:
        """Put the first chains at these rows, whose counts also fix their totals."""

    @abstractmethod
    def clamp(self, given: Array) -> None:
        """Hold each chain, from now on, at the values of its row that are not NaN."""

    def start_given(self, given: Array, guesses: Array) -> None:
        """Start clamped chains, from ``guesses`` where they are free."""
        self.start_chains(np.where(np.isnan(given), guesses, given))
        self.clamp(given)

    @abstractmethod
    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        """Take steps with the first chains, and return their visible values."""

    @abstractmethod
    def step_work(self, n_chains: int) -> int:
        """Estimate the time of one step, in a core's multiplications."""

    def step_blocks(self, n_chains: int, n_steps: int) -> Iterator[slice]:
        """Cut steps into one or more blocks, short enough for Ctrl-C to act soon."""
        return _runs(n_steps, max(BLOCK_WORK // self.step_work(n_chains), 1))

    def chain_groups(self, n_chains: int) -> Iterator[slice]:
        """Cut chains into groups that the engine can hold."""
        return _runs(n_chains, self.n_rows)


class Engine(ChainEngine):
    """Passes rows between a model's layers, and runs block Gibbs chains.

    The passes may use the chains' memory, so start the chains again after one.
    """

    def __init__(self, model: Model, n_rows: int) -> None:
        self._model = model
        self.n_visible, self.n_hidden = model.weights.shape
        self.n_rows = n_rows

    @abstractmethod
    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array:
        """Compute `Model.hidden_means` of any number of rows."""

    @abstractmethod
    def visible_inputs(self, h: Array) -> Array:
        """Compute `Model.visible_inputs` of any number of rows."""

    @abstractmethod
    def sample_hidden(self, v: Matrix) -> Array:
        """Draw the hidden layer, given up to ``n_rows`` visible rows."""

    @abstractmethod
    def sample_visible(self, h: Array) -> Array:
        """Draw the visible layer, given up to ``n_rows`` hidden rows."""

    @abstractmethod
    def sweep(self, n_chains: int, n_steps: int) -> None:
        """Take steps as `advance_chains` does, but copy nothing out."""

    def current_model(self) -> Model:
        """Return the model that the engine computes with now."""
        return self._model

    def work(self, n_rows: int, n_products: int) -> int:
        """Estimate, in a core's multiplications, the time of passes between layers."""
        n_visible = padded_size(self.n_visible)
        n_hidden = padded_size(self.n_hidden)
        # A pass samples one of the two layers, so half of the units on average.
        per_row = n_visible * n_hidden + _WORK_PER_UNIT * (n_visible + n_hidden) // 2
        return per_row * (n_rows + _ROWS_PER_PASS) * n_products

    def step_work(self, n_chains: int) -> int:
        return self.work(n_chains, n_products=2)


class TrainingEngine(Engine):
    """An engine that updates its copy of the model by an `UpdateRule`.

    A fit calls `begin_epoch` and `train` for each epoch, and ends with `retire`,
    `statistics` and `results`. The rates-FPCD sampler calls `set_target` and `match`.
    """

    _rule: UpdateRule

    @abstractmethod
    def train(self, v: Matrix, batches: MicroBatches) -> None:
        """Learn from a block of rows. A batch may go on in the next block."""

    @abstractmethod
    def statistics(self, blocks: WeightedBlocks) -> SufficientStatistics:
        """Average the statistics over rows whose weights add up to one.

        It uses the gradient's sums, so no update may follow it.
        """

    @abstractmethod
    def set_target(self, target: SufficientStatistics) -> None:
        """Set the statistics for `match`, with visible values over their dispersion."""

    @abstractmethod
    def match(self, n_chains: int, rate: float) -> None:
        """Make one update, whose gradient is the target less the chains' statistics."""

    @abstractmethod
    def is_finite(self) -> bool:
        """Tell whether every parameter is still finite."""

    @abstractmethod
    def results(self) -> tuple[Model, OptimizerState]:
        """Copy out the model and the optimiser's state, as of the last whole update."""

    def products(self) -> Any:
        """Return an object with `hidden_means`, for the model as it is now.

        It is the engine itself, unless the rows store only their observed cells.
        """
        return self

    def cache_rows(self, n_rows: int, blocks: Iterable[Matrix]) -> Matrix | None:
        """Copy rows to the device's own memory, from which `train` can then take them.

        It returns None if the device has no memory of its own, or too little.
        """
        return None

    def retire(self) -> None:
        """End training, to save memory. Only `results` and `statistics` may follow."""

    def begin_epoch(self) -> None:
        """Do whatever the chains need between epochs. Only tempered ones need any."""

    def batch_work(self) -> int:
        """Estimate the time of one micro-batch, in a core's multiplications."""
        steps = self._rule.n_gibbs_steps * self.step_work(self.n_rows)
        # The data passes up once, and the gradient has a product for each phase.
        return steps + self.work(self.n_rows, n_products=3)


def padded_size(size: int) -> int:
    """Round a number of units up to whole panels."""
    return -(-size // PANEL) * PANEL


def _runs(n: int, size: int) -> Iterator[slice]:
    """Cut ``range(n)`` into slices of up to ``size``. For 0 there is an empty one."""
    return (slice(first, min(first + size, n)) for first in range(0, max(n, 1), size))
