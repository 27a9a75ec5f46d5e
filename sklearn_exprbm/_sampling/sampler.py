"""A fitted model's samples, in the units of ``X``."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from .._encoding import block_slices, read_rows
from .._engine import Engine, chain_groups
from .._inference import Inference
from .._progress import show_progress
from .._rates import Rates
from .._typing import Array, Matrix
from .chains import Chains, Plan, advance, pass_down
from .exact import sample_exactly
from .rates_fpcd import sample_by_rates


class Sampler:
    def __init__(
        self, fitted: Inference, rates: Rates, seed: int, verbose: int
    ) -> None:
        self._encoder, self._rates = fitted.encoder, rates
        base = fitted.encoder.independent_model(fitted.model.hidden, rates.hidden)
        self._chains = Chains(fitted.model, base, seed, fitted.n_threads, verbose)

    def from_scratch(self, plan: Plan, dtype: DTypeLike) -> Array:
        if plan.method in ("auto", "rates_fpcd"):
            v = sample_by_rates(self._chains, plan, self._rates, self._encoder)
            return self._decode(v, dtype)
        # Here the chains are independent, so those that give no row need not run.
        plan = replace(plan, n_chains=min(plan.n_chains, plan.n_samples))
        if plan.method == "gibbs":
            v = self._chains.run(self._engine(plan.n_chains), plan)
        else:
            v = sample_exactly(self._chains, plan)
        return self._decode(v, dtype)

    def from_rows(self, X: Matrix, n_steps: int, dtype: DTypeLike) -> Array:
        out, engine = np.empty(X.shape, dtype), self._engine(X.shape[0])
        total = len(out) * n_steps
        with show_progress(self._chains.verbose, total, "steps") as progress:
            for rows in chain_groups(len(out)):
                engine.start_chains(
                    self._encoder.encode(read_rows(X, rows), np.float32)
                )
                states = advance(engine, rows.stop - rows.start, n_steps, progress)
                out[rows] = self._encoder.decode(states)
        return out

    def from_hidden(self, H: Array, dtype: DTypeLike) -> Array:
        return self._decode(pass_down(self._engine(len(H)), H), dtype)

    def _engine(self, n_chains: int) -> Engine:
        chains = self._chains
        return Engine(chains.model, n_chains, chains.n_threads, chains.seed)

    def _decode(self, v: Array, dtype: DTypeLike) -> Array:
        out = np.empty(v.shape, dtype)
        for rows in block_slices(*v.shape):
            out[rows] = self._encoder.decode(v[rows])
        return out
