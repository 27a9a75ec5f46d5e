"""A fitted model's samples, in the units of ``X``."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import softmax

from ..._encoding.matrix import (
    AnyMatrix,
    as_dense,
    block_slices,
    read_dense,
    read_rows,
)
from ..._model.rbm import SufficientStatistics
from ..._utils.progress import show_progress
from ..._utils.randomness import Purpose, derive_seed, generator
from ..._utils.typing import Array, Matrix
from ..passes import Inference
from .chains import Chains, SampleParams, advance
from .exact import sample_exactly
from .given import pool_size, sample_given
from .rates_fpcd import sample_by_rates_fpcd

EXACT_METHODS = ("exact", "tempering")


class Sampler:
    """Runs chains on a fitted RBM, for one call with one seed."""

    def __init__(
        self, fitted: Inference, data: SufficientStatistics, seed: int, verbose: int
    ) -> None:
        self._fitted, self._data = fitted, data
        self.encoder, self._model = fitted.encoder, fitted.model
        self.n_hidden = fitted.model.hidden.size
        base = fitted.encoder.independent_model(fitted.model.hidden, data.hidden)
        self._chains = Chains(
            fitted.model, fitted.encoder, base, seed, fitted.hardware, verbose
        )

    def from_scratch(self, params: SampleParams, given: Matrix | None = None) -> Array:
        """Draw encoded rows, given one row for them all or one for each."""
        v = None
        if given is not None:
            v = np.array(as_dense(self._encode(given, slice(None))))
            # A cell that is not given may or may not be missing.
            flags = v[:, v.shape[1] - self.encoder.n_flags :]
            flags[flags == 1] = np.nan
            v = self._clip(v)
        if params.method in ("auto", "rates_fpcd"):
            return self._free(params) if v is None else self._given(params, v)
        # These chains are independent, so those that give no row need not run.
        n_chains = params.n_chains if v is None or len(v) == 1 else len(v)
        params = replace(params, n_chains=min(n_chains, params.n_samples))
        chains = self._chains
        if v is not None:
            v = np.broadcast_to(v, (params.n_chains, v.shape[1]))
            chains = replace(chains, given=v)
        if params.method == "gibbs":
            return chains.run(chains.engine(params.n_chains), params)
        return sample_exactly(chains, params)

    def _free(self, params: SampleParams) -> Array:
        chains = self._within_data_range()
        return sample_by_rates_fpcd(chains, params, self._data)

    def _given(self, params: SampleParams, v: Array) -> Array:
        """Use the conditional, since the data's statistics would be wrong for it."""
        conditional = replace(self._fitted.conditional, seed=self._chains.seed)
        v = np.broadcast_to(v, (params.n_samples, v.shape[1]))
        if self.encoder.skips_missing:  # Such a model predicts without a chain.
            return conditional.draw(v)
        pool = self._free(replace(params, n_samples=pool_size(params.n_samples)))
        burn_in = None if params.burn_in == "auto" else params.burn_in
        return sample_given(conditional, v, pool, burn_in)

    def from_rows(self, X: AnyMatrix, n_steps: int) -> Array:
        out, engine = np.empty(X.shape, np.float32), self._chains.engine(X.shape[0])
        total = len(out) * n_steps
        with show_progress(self._chains.verbose, total, "steps") as progress:
            for rows in engine.chain_groups(len(out)):
                start = self._fitted.complete(read_rows(X, rows), np.float32)
                engine.start_chains(start)
                out[rows] = advance(engine, rows.stop - rows.start, n_steps, progress)
        return out

    def from_hidden(self, H: Array) -> Array:
        engine = self._chains.engine(len(H))
        groups = engine.chain_groups(len(H))
        return np.vstack([engine.sample_visible(H[rows]) for rows in groups])

    def means_from_hidden(self, H: Array) -> Array:
        model = self._within_data_range().model
        inputs = model.clip_inputs(self._chains.engine(len(H)).visible_inputs(H))
        return model.visible.activation(inputs)

    def next_means(self, v: Array, given: Matrix | None = None) -> Array:
        """Take a Gibbs step from drawn rows, but stop at the visible means."""
        seed = derive_seed(self._chains.seed, Purpose.DRAWS)
        engine = replace(self._chains, seed=seed).engine(len(v))
        samples = [
            engine.sample_hidden(v[rows]) for rows in engine.chain_groups(len(v))
        ]
        means = self.means_from_hidden(np.vstack(samples))
        if given is None:
            return means
        return np.where(np.isnan(read_dense(given, slice(None))), means, v)

    def decode(self, v: Array, dtype: DTypeLike, totals: Sequence[Array] = ()) -> Array:
        """Put rows in the units of ``X``, with these ``totals`` for their counts."""
        out = np.empty(v.shape, dtype)
        rng = generator(self._chains.seed, Purpose.COUNTS)
        for rows in block_slices(len(v), max(self._model.weights.shape)):
            out[rows] = self.encoder.decode(v[rows])
            if totals:
                self._recount(v[rows], [sums[rows] for sums in totals], out[rows], rng)
        return out

    def _recount(
        self, v: Array, totals: list[Array], out: Array, rng: np.random.Generator
    ) -> None:
        """Draw counts anew, by one more Gibbs step, where their total is another."""
        inputs = self._model.visible_inputs(self._model.sample_hidden(v, rng))
        for group, wanted in zip(self._model.visible.counts, totals, strict=True):
            rows = v[:, group].sum(axis=1) != wanted
            chances = softmax(inputs[rows, group].astype(np.float64), axis=1)
            out[rows, group] = rng.multinomial(wanted[rows].astype(np.int64), chances)

    def _encode(
        self, X: AnyMatrix, rows: slice, dtype: DTypeLike = np.float32
    ) -> Matrix:
        return self.encoder.encode(read_rows(X, rows), dtype)

    def _within_data_range(self) -> Chains:
        """Keep chains to the data's own range.

        Or a few that run far away could match the data's variance, while the rest
        stayed too near the mean.
        """
        low, high = self.encoder.data_range
        return replace(self._chains, model=replace(self._model, low=low, high=high))

    def _clip(self, v: Array) -> Array:
        return np.clip(self._model.visible.clip(v), self._model.low, self._model.high)
