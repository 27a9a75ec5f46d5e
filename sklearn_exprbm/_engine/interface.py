"""What every engine offers, whatever it computes on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._model import Model
from .._rates import Rates
from .._typing import Array, Matrix
from .layout import padded_size
from .updates import Memory, Turns, UpdateRule

MAX_ROWS = 256
"""The most rows, or chains, that the compiled engine holds at once."""
MAX_GPU_ROWS = 4096
BLOCK_WORK = 2**31
"""The work between two looks at Ctrl-C: a fraction of a second on one core."""
_WORK_PER_UNIT = 200  # sampling a unit, in multiplications
_ROWS_PER_PASS = 8  # reading all the weights, in rows


class Hardware(NamedTuple):
    """Where an engine computes."""

    n_threads: int | None = None
    device: str = "cpu"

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


class ChainEngine(ABC):
    """Runs up to ``n_rows`` Markov chains."""

    n_rows: int

    @abstractmethod
    def start_chains(self, v: Matrix) -> None: ...

    @abstractmethod
    def hold(self, given: Array) -> None:
        """Hold each chain at those values of its row that are not NaN."""

    def start_given(self, given: Array, guesses: Array) -> None:
        """Start chains that are held, from ``guesses`` where they are free."""
        self.start_chains(np.where(np.isnan(given), guesses, given))
        self.hold(given)

    @abstractmethod
    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        """Take steps, and give the visible states."""

    @abstractmethod
    def step_work(self, n_chains: int) -> int: ...

    def stretches(self, n_chains: int, n_steps: int) -> Iterator[slice]:
        """Cut steps into one or more runs, short enough to keep Ctrl-C live."""
        return _runs(n_steps, max(BLOCK_WORK // self.step_work(n_chains), 1))

    def chain_groups(self, n_chains: int) -> Iterator[slice]:
        """Cut chains into groups that the engine can hold."""
        return _runs(n_chains, self.n_rows)


class Engine(ChainEngine):
    """A private ``float32`` copy of a model, whose chains take block Gibbs steps."""

    n_visible: int
    n_hidden: int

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

    def work(self, n_rows: int, n_products: int) -> int:
        """Estimate, in a core's multiplications, the time of passes between layers."""
        n_visible, n_hidden = padded_size(self.n_visible), padded_size(self.n_hidden)
        per_row = n_visible * n_hidden + _WORK_PER_UNIT * (n_visible + n_hidden) // 2
        return per_row * (n_rows + _ROWS_PER_PASS) * n_products

    def step_work(self, n_chains: int) -> int:
        return self.work(n_chains, n_products=2)


class Learner(Engine):
    """An engine that updates its copy of the model."""

    _rule: UpdateRule

    @abstractmethod
    def train(self, v: Matrix, turns: Turns) -> None: ...

    @abstractmethod
    def gather_rates(self, blocks: Iterable[tuple[Matrix, Array]]) -> Rates:
        """Average over blocks of rows, given with weights that add up to one."""

    @abstractmethod
    def aim_at(self, rates: Rates) -> None:
        """Say where `pull` leads, with each visible value over its noise variance."""

    @abstractmethod
    def pull(self, n_chains: int, rate: float) -> None:
        """Update by those rates less the chains' statistics."""

    @abstractmethod
    def is_finite(self) -> bool: ...

    @abstractmethod
    def results(self) -> tuple[Model, Memory]:
        """Copy out the model and the memory, as of the last whole update."""

    def keep(self, n_rows: int, blocks: Iterable[Matrix]) -> Matrix | None:
        """Copy rows to a memory of its own, if it has one with room for them."""
        return None

    def begin_epoch(self) -> None:
        """Nothing here; a tempered learner renews its base."""

    def turn_work(self) -> int:
        steps = self._rule.n_gibbs_steps * self.step_work(self.n_rows)
        return steps + self.work(self.n_rows, 3 + 2 * self._rule.n_fill_steps)


def _runs(n: int, size: int) -> Iterator[slice]:
    return (slice(first, min(first + size, n)) for first in range(0, max(n, 1), size))
