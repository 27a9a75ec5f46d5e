"""What every engine offers, whatever it computes on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from .._model.rbm import Model, SufficientStatistics
from .._utils import rules
from .._utils.typing import Array, Matrix

PANEL = 64
"""The compiled engine takes units in panels of so many."""
MAX_ROWS = 256
"""The most rows, or chains, that the compiled engine holds at once."""
MAX_GPU_ROWS = 4096
BLOCK_WORK = 2**32
"""The work between two checks for Ctrl-C: a fraction of a second on one core."""
_WORK_PER_UNIT = 200  # sampling a unit, in multiplications
_ROWS_PER_PASS = 8  # reading all the weights, in rows

WeightedBlocks = Iterable[tuple[Matrix, Array]]


class Hardware(NamedTuple):
    """Where an engine computes."""

    n_threads: Annotated[int | None, rules.NONE | rules.THREADS] = None
    device: Annotated[str, rules.DEVICE] = "cpu"
    precision: Annotated[str, rules.PRECISION] = "float32"

    @property
    def is_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def max_rows(self) -> int:
        return MAX_GPU_ROWS if self.is_gpu else MAX_ROWS

    def require_cpu(self, feature: str) -> None:
        if self.is_gpu:
            raise ValueError(
                f"{feature} cannot run with device={self.device!r}. Set device='cpu', "
                "which a fitted model allows too."
            )


@dataclass(frozen=True)
class UpdateRule:
    """How a minibatch becomes an update. ``tests/helpers/oracle.py`` spells it out."""

    visible_offset: Array  # what the visible layer is centred on
    # The floor and ceiling of each of the units' own parameters that is learned.
    bounds: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    unit_rate_factor: float = 1.0  # their learning rate, over that of the weights
    variance_rate: float = 0.0  # at which dReLU units near a variance of 1, over that
    n_gibbs_steps: int = 1
    persistent: bool = False  # the chains go on from update to update
    restart_share: float = 0.0  # of those chains, which go back to the data each time
    restart_period: int = 0  # the updates after which all of them do; 0 for never
    fast_rate: float = 0.0  # of the fast weights that the chains run on; 0 for none
    fast_decay: float = 0.0
    samples_data: bool = False  # fractions under binary units are probabilities
    adam: bool = False
    momentum: float = 0.0
    epsilon: float = 1e-8  # Adam takes small steps for gradients below this size.
    center: bool = False
    n_fixed: int = 0  # So many of the first hidden units keep their weights and biases.
    offset_rate: float = 0.05  # at which the hidden offsets follow the activity
    alpha: float = 0.0
    l1_ratio: float = 0.0
    # The updates over which an L1 penalty grows to its size. Small weights have small
    # gradients, so at once it would set the first ones to zero for good.
    l1_warm_up: int = 1000
    gradient_clip: float = 0.0  # 0 for none
    sparsity_target: float = 0.0
    sparsity_cost: float = 0.0  # 0 for none
    # The least share of the rows on which each hidden unit is to be above zero. Its
    # bias gets any shortfall times the cost.
    least_firing_rates: Array | None = None
    firing_cost: float = 0.0
    skips_missing: bool = False  # rows come as CSR of their observed cells

    @property
    def moments(self) -> tuple[str, ...]:
        """The running averages that the solver keeps of each gradient."""
        if self.adam:
            return ("velocity", "square")
        return ("velocity",) if self.momentum else ()


@dataclass
class OptimizerState:
    """What training carries from one update to the next, beside the model.

    ``slots`` holds arrays of a parameter's shape, first by their role and then by the
    parameter's name: the solver's moments, any fast weights, and the firing rates.
    ``chains`` holds the states of persistent or tempered chains.
    """

    seed: int
    hidden_offset: Array  # the running mean that the hidden layer is centred on
    slots: dict[str, dict[str, Array]] = field(default_factory=dict)
    chains: dict[str, Array] = field(default_factory=dict)
    n_updates: int = 0  # since the moments were zero
    n_draws: int = 0

    def for_solver(self, rule: UpdateRule) -> Self:
        """Forget the moments of another solver."""
        others = {
            k: x for k, x in self.slots.items() if k not in ("velocity", "square")
        }
        if self.slots.keys() - others.keys() == set(rule.moments):
            return self
        return replace(self, slots=others, n_updates=0)

    @property
    def firing_rates(self) -> Array:
        """The running share of the rows on which each hidden unit fires."""
        at_first = np.full(len(self.hidden_offset), 0.5)
        return self.slots.get("firing_rate", {}).get("hidden_bias", at_first)

    def resume_chains(self, name: str, fresh: Array) -> Array:
        """Keep all the saved chains, and add fresh ones if more are needed."""
        saved = self.chains.get(name)
        if saved is None or saved.shape[1:] != fresh.shape[1:]:
            return fresh
        return np.concatenate([saved, fresh[len(saved) :]])


class BatchSize(NamedTuple):
    """What a learner must have room for."""

    n_rows: int  # the most in a micro-batch
    accumulates: bool = False  # whether a batch may have several micro-batches


class MicroBatches(NamedTuple):
    """A block's rows, cut into batches or into pieces of batches that are too large.

    The gradient is accumulated over the pieces, and applied where ``ends_batch``.
    """

    bounds: Array
    ends_batch: Array
    learning_rates: Array
    batch_weights: Array
    row_weights: Array

    def each(self) -> Iterator[tuple[slice, "MicroBatches"]]:
        """Give each micro-batch by itself, with its rows in the block."""
        for i, rows in enumerate(map(slice, self.bounds, self.bounds[1:])):
            bounds = np.array([0, rows.stop - rows.start], np.int64)
            own = (values[i : i + 1] for values in self[1:-1])
            yield rows, MicroBatches._make([bounds, *own, self.row_weights[rows]])

    def scaled(self, factor: float) -> "MicroBatches":
        return self._replace(learning_rates=factor * self.learning_rates)

    @property
    def last_rate(self) -> float | None:
        """The learning rate of the last one, or None if it does not end a batch."""
        return float(self.learning_rates[-1]) if self.ends_batch[-1] else None


class ChainEngine(ABC):
    """Runs up to ``n_rows`` Markov chains."""

    n_rows: int

    @abstractmethod
    def start_chains(self, v: Matrix) -> None: ...

    @abstractmethod
    def clamp(self, given: Array) -> None:
        """Clamp each chain at those values of its row that are not NaN."""

    def start_given(self, given: Array, guesses: Array) -> None:
        """Start clamped chains, from ``guesses`` where they are free."""
        self.start_chains(np.where(np.isnan(given), guesses, given))
        self.clamp(given)

    @abstractmethod
    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        """Take steps, and give the visible states."""

    @abstractmethod
    def step_work(self, n_chains: int) -> int: ...

    def step_blocks(self, n_chains: int, n_steps: int) -> Iterator[slice]:
        """Cut steps into one or more blocks, short enough for Ctrl-C to act soon."""
        return _runs(n_steps, max(BLOCK_WORK // self.step_work(n_chains), 1))

    def chain_groups(self, n_chains: int) -> Iterator[slice]:
        """Cut chains into groups that the engine can hold."""
        return _runs(n_chains, self.n_rows)


class Engine(ChainEngine):
    """A private ``float32`` copy of a model, whose chains take block Gibbs steps."""

    n_visible: int
    n_hidden: int
    _model: Model
    precision = "float32"  # of products in chains and updates; means are never rounded

    @abstractmethod
    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array: ...

    @abstractmethod
    def visible_inputs(self, h: Array) -> Array: ...

    @abstractmethod
    def sample_hidden(self, v: Matrix) -> Array:
        """Draw given up to ``n_rows`` rows."""

    @abstractmethod
    def sample_visible(self, h: Array) -> Array:
        """Draw given up to ``n_rows`` rows."""

    @abstractmethod
    def sweep(self, n_chains: int, n_steps: int) -> None:
        """Take steps without reading their end."""

    def current_model(self) -> Model:
        return self._model

    def work(self, n_rows: int, n_products: int) -> int:
        """Estimate, in a core's multiplications, the time of passes between layers."""
        n_visible, n_hidden = padded_size(self.n_visible), padded_size(self.n_hidden)
        per_row = n_visible * n_hidden + _WORK_PER_UNIT * (n_visible + n_hidden) // 2
        return per_row * (n_rows + _ROWS_PER_PASS) * n_products

    def step_work(self, n_chains: int) -> int:
        return self.work(n_chains, n_products=2)


class TrainingEngine(Engine):
    """An engine that updates its copy of the model."""

    _rule: UpdateRule

    @abstractmethod
    def train(self, v: Matrix, batches: MicroBatches) -> None: ...

    @abstractmethod
    def statistics(self, blocks: WeightedBlocks) -> SufficientStatistics:
        """Average over blocks of rows, given with weights that add up to one.

        It uses the gradient's sums, so no update may follow it.
        """

    @abstractmethod
    def set_target(self, target: SufficientStatistics) -> None:
        """Give the statistics to `match`, with visible values over their dispersion."""

    @abstractmethod
    def match(self, n_chains: int, rate: float) -> None:
        """Update by the target less the chains' statistics."""

    @abstractmethod
    def is_finite(self) -> bool: ...

    @abstractmethod
    def results(self) -> tuple[Model, OptimizerState]:
        """Copy out the model and the optimiser's state, as of the last whole update."""

    def current_model(self) -> Model:
        return self.results()[0]

    def products(self) -> Any:
        """Give what passes rows up and down, under the model as of now."""
        return self

    def cache_rows(self, n_rows: int, blocks: Iterable[Matrix]) -> Matrix | None:
        """Copy rows to the device's own memory, if it has one with room for them."""
        return None

    def retire(self) -> None:
        """End training, to save memory. Only `results` and `statistics` may follow."""
        return

    def begin_epoch(self) -> None:
        """Do nothing, unless the learner is a tempered one."""

    def batch_work(self) -> int:
        steps = self._rule.n_gibbs_steps * self.step_work(self.n_rows)
        return steps + self.work(self.n_rows, 3)


def padded_size(size: int) -> int:
    return -(-size // PANEL) * PANEL


def _runs(n: int, size: int) -> Iterator[slice]:
    return (slice(first, min(first + size, n)) for first in range(0, max(n, 1), size))
