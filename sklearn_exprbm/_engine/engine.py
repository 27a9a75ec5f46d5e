"""A model loaded into the compiled engine, for inference and Gibbs sampling."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING

import numpy as np

from .._model import Model
from .._typing import Array, Matrix
from .instruction_sets import kernels
from .layout import NetworkArrays, as_block, padded_size
from .threads import count_threads, serial_blas

if TYPE_CHECKING:
    from .compiled.machine import Machine

MAX_ROWS = 256
"""The most rows, or chains, that the engine holds at once."""
BLOCK_WORK = 2**31
"""The work between two looks at Ctrl-C: a fraction of a second on one core."""
_WORK_PER_UNIT = 200  # sampling a unit, in multiplications
_ROWS_PER_PASS = 8  # reading all the weights, in rows


class Engine:
    """A private ``float32`` copy of a model, with room for ``n_rows`` chains."""

    def __init__(
        self,
        model: Model,
        n_rows: int,
        n_threads: int | None,
        seed: int = 0,
        row_cost: int = 1,  # as a multiple of a plain chain's
    ) -> None:
        self.n_visible, self.n_hidden = model.weights.shape
        self.n_rows = min(n_rows, MAX_ROWS)
        n_threads = count_threads(
            n_threads, model.weights.size * self.n_rows * row_cost
        )
        self._arrays = NetworkArrays(model, self.n_rows, n_threads)
        self._machine: Machine = kernels().Machine(self._arrays, seed)
        self._blas_limit = serial_blas if kernels().USES_BLAS else nullcontext

    def work(self, n_rows: int, n_products: int) -> int:
        """Estimate, in multiplications, the cost of passes between the layers."""
        n_visible, n_hidden = padded_size(self.n_visible), padded_size(self.n_hidden)
        per_row = n_visible * n_hidden + _WORK_PER_UNIT * (n_visible + n_hidden) // 2
        return per_row * (n_rows + _ROWS_PER_PASS) * n_products

    def step_work(self, n_chains: int) -> int:
        return self.work(n_chains, n_products=2)

    def stretches(self, n_chains: int, n_steps: int) -> Iterator[slice]:
        """Cut steps into one or more runs, short enough to keep Ctrl-C live."""
        return _runs(n_steps, max(BLOCK_WORK // self.step_work(n_chains), 1))

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array:
        if out is None:
            out = np.empty((v.shape[0], self.n_hidden), np.float32)
        self._run(self._machine.infer, as_block(v), True, out)
        return out

    def visible_inputs(self, h: Array) -> Array:
        out = np.empty((len(h), self.n_visible), np.float32)
        self._run(self._machine.infer, as_block(h), False, out)
        return out

    def start_chains(self, v: Matrix) -> None:
        self._load(v, visible=True)

    def hold(self, given: Array, keys: Array | None = None) -> None:
        """Hold each chain at those values of its row that are not NaN.

        With ``keys``, one for each chain, its random numbers from here on depend on its
        key and on nothing that came before, and `take_sums` is kept up.
        """
        self._arrays.visible.hold(given, keys)
        if keys is not None:
            self._arrays.hidden.keys, self._machine.n_draws = keys, 0
        self._machine.rebind(self._arrays)

    def take_sums(self, n_chains: int) -> Array:
        """Give the sums of the visible means over the steps since the last call."""
        sums = self._arrays.visible.sums
        assert sums is not None
        taken = sums[:n_chains, : self.n_visible].copy()
        sums[:] = 0
        return taken

    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        """Take block Gibbs steps, and give the visible states."""
        self._run(self._machine.sweep, n_chains, n_steps, True)
        return self._arrays.visible.read(slice(n_chains))

    def sample_visible(self, h: Array) -> Array:
        self._load(h, visible=False)
        self._run(self._machine.sweep, len(h), 1, False)
        return self._arrays.visible.read(slice(len(h)))

    def _load(self, rows: Matrix, visible: bool) -> None:
        self._machine.load(as_block(rows), visible)

    def _run(self, job: Callable[..., None], *arguments: object) -> None:
        with self._blas_limit():
            job(*arguments)


def chain_groups(n_chains: int) -> Iterator[slice]:
    """Cut chains into groups that an engine can hold."""
    return _runs(n_chains, MAX_ROWS)


def _runs(n: int, size: int) -> Iterator[slice]:
    return (slice(first, min(first + size, n)) for first in range(0, max(n, 1), size))
