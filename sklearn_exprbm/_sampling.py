"""Block Gibbs chains, run a stretch at a time so that Ctrl-C and the bar stay live."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ._encoding import Encoder, read_rows
from ._engine import BLOCK_WORK, MAX_ROWS, Engine
from ._model import Model
from ._progress import Progress, show_progress
from ._randomness import Purpose, generator
from ._typing import Array, Matrix


@dataclass(frozen=True)
class Sampler:
    """Draws rows in the units of ``X``."""

    model: Model
    encoder: Encoder
    seed: int
    n_threads: int | None
    verbose: int

    def from_scratch(
        self,
        n_samples: int,
        n_chains: int,
        burn_in: int,
        thinning: int,
        dtype: DTypeLike,
    ) -> Array:
        """Start from independent columns. Row ``i`` is chain ``i % n_chains``'s."""
        out, engine = self._prepare(n_samples, n_chains, dtype)
        rng = generator(self.seed, Purpose.CHAINS)
        inputs = self.encoder.independent_inputs()
        total = n_chains * burn_in + n_samples * thinning
        with show_progress(self.verbose, total, "steps") as progress:
            for chains in _groups(n_chains):
                n = chains.stop - chains.start
                start = self.model.visible.sample(np.tile(inputs, (n, 1)), rng)
                engine.start_chains(start)
                _advance(engine, n, burn_in, progress)
                for first in range(chains.start, n_samples, n_chains):
                    n = min(n, n_samples - first)
                    states = _advance(engine, n, thinning, progress)
                    out[first : first + n] = self.encoder.decode(states)
        return out

    def from_rows(self, X: Matrix, n_steps: int, dtype: DTypeLike) -> Array:
        out, engine = self._prepare(X.shape[0], X.shape[0], dtype)
        with show_progress(self.verbose, len(out) * n_steps, "steps") as progress:
            for rows in _groups(len(out)):
                engine.start_chains(self.encoder.encode(read_rows(X, rows), np.float32))
                states = _advance(engine, rows.stop - rows.start, n_steps, progress)
                out[rows] = self.encoder.decode(states)
        return out

    def from_hidden(self, H: Array, dtype: DTypeLike) -> Array:
        out, engine = self._prepare(len(H), len(H), dtype)
        for rows in _groups(len(H)):
            out[rows] = self.encoder.decode(engine.sample_visible(H[rows]))
        return out

    def _prepare(
        self, n_samples: int, n_chains: int, dtype: DTypeLike
    ) -> tuple[Array, Engine]:
        out = np.empty((n_samples, self.model.visible.size), dtype)
        return out, Engine(self.model, n_chains, self.n_threads, self.seed)


def _groups(n: int) -> Iterator[slice]:
    return (slice(first, min(first + MAX_ROWS, n)) for first in range(0, n, MAX_ROWS))


def _advance(engine: Engine, n_chains: int, n_steps: int, progress: Progress) -> Array:
    stretch = math.ceil(BLOCK_WORK / engine.work(n_chains, n_products=2))
    while True:
        steps = min(n_steps, stretch)
        states = engine.advance_chains(n_chains, steps)
        progress.advance(n_chains * steps)
        n_steps -= steps
        if not n_steps:
            return states
