"""A model loaded into the compiled engine, for inference and Gibbs sampling."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

import numpy as np

from .._model import Model
from .._typing import Array, Matrix
from .instruction_sets import kernels
from .interface import MAX_ROWS, Engine
from .layout import NetworkArrays, as_block
from .threads import count_threads, serial_blas

if TYPE_CHECKING:
    from .compiled.machine import Machine


class CompiledEngine(Engine):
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

    def hold(self, given: Array) -> None:
        self._arrays.visible.hold(given)
        self._machine.rebind(self._arrays)

    def follow(self, keys: Array) -> None:
        """Keep up `take_sums`, with random numbers that a chain's key alone fixes."""
        visible, self._machine.n_draws = self._arrays.visible, 0
        visible.keys = self._arrays.hidden.keys = keys
        visible.sums = np.zeros_like(visible.states)
        self._machine.rebind(self._arrays)

    def take_sums(self, n_chains: int) -> Array:
        """Give the sums of the visible means over the steps since the last call."""
        sums = self._arrays.visible.sums
        assert sums is not None
        taken = sums[:n_chains, : self.n_visible].copy()
        sums[:] = 0
        return taken

    def sweep(self, n_chains: int, n_steps: int) -> None:
        self._run(self._machine.sweep, n_chains, n_steps, True)

    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        self.sweep(n_chains, n_steps)
        return self._arrays.visible.read(slice(n_chains))

    def sample_hidden(self, v: Matrix) -> Array:
        self._run(self._machine.sample_up, as_block(v))
        return self._arrays.hidden.read(slice(v.shape[0]))

    def sample_visible(self, h: Array) -> Array:
        self._load(h, visible=False)
        self._run(self._machine.sweep, len(h), 1, False)
        return self._arrays.visible.read(slice(len(h)))

    def _load(self, rows: Matrix, visible: bool) -> None:
        self._machine.load(as_block(rows), visible)

    def _run(self, job: Callable[..., None], *arguments: object) -> None:
        with self._blas_limit():
            job(*arguments)
