"""A model on a GPU, for inference and Gibbs sampling."""

import numpy as np
import torch
from torch import Tensor

from ..._model.rbm import Model
from ..._utils.typing import Array, Matrix
from ..interface import MAX_GPU_ROWS, Engine
from . import cuda
from .model import TorchModel, download, upload

_CORES = 100  # A card is worth roughly this many. It only sets the size of blocks.


class TorchEngine(Engine):
    """Keeps its chains in tensors that never move, so that graphs can replay steps."""

    def __init__(self, model: Model, n_rows: int, device: str, seed: int = 0) -> None:
        super().__init__(model, min(n_rows, MAX_GPU_ROWS))
        self._device = cuda.find(device)
        generator = torch.Generator(self._device).manual_seed(seed)
        self._net = TorchModel(model, generator)
        self._graphs = cuda.Graphs(generator)
        self._states = self._zeros(self.n_rows, self.n_visible)
        self._given = torch.zeros_like(self._states)
        # Until a chain is started its row counts as missing, and has the most draws.
        self._totals = self._net.visible.count_totals(self._states + np.nan)
        self._is_clamped = False

    def work(self, n_rows: int, n_products: int) -> int:
        return super().work(n_rows, n_products) // _CORES

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array:
        means = download(self._net.hidden.means(self._hidden_inputs(v)))
        return means if out is None else np.positive(means, out=out)

    def visible_inputs(self, h: Array) -> Array:
        return download(self._net.visible_inputs(self._upload(h)))

    def sample_hidden(self, v: Matrix) -> Array:
        return download(self._net.sample_hidden(self._hidden_inputs(v)))

    def sample_visible(self, h: Array) -> Array:
        return self._read(
            self._net.sample_visible(self._upload(h), self._totals[: len(h)])
        )

    def start_chains(self, v: Matrix) -> None:
        u = self._net.as_states(self._upload(v))
        self._states[: len(u)] = u
        self._totals[: len(u)] = self._net.visible.count_totals(u)

    def clamp(self, given: Array) -> None:
        self._given[: len(given)] = self._upload(given) / self._net.noise_variance
        self._is_clamped = True

    def sweep(self, n_chains: int, n_steps: int) -> None:
        for _ in range(n_steps):
            self._graphs.run(self._step, n_chains, self._is_clamped)

    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        self.sweep(n_chains, n_steps)
        return self._read(self._states[:n_chains])

    def _step(self, n_chains: int, is_clamped: bool) -> None:
        """Take one step in place, so that it can be captured as a graph."""
        u = self._states[:n_chains]
        moved = self._net.step(u, self._totals[:n_chains])
        if is_clamped:
            given = self._given[:n_chains]
            moved = moved.where(given.isnan(), given)
        u.copy_(moved)

    def _hidden_inputs(self, v: Matrix) -> Tensor:
        return self._net.hidden_inputs(self._net.as_states(self._upload(v)))

    def _read(self, u: Tensor) -> Array:
        """Return the visible values that some states stand for."""
        return download(u * self._net.noise_variance)

    def _upload(self, values: Matrix) -> Tensor:
        return upload(values, self._device)

    def _zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, dtype=torch.float32, device=self._device)
