"""Draws from one fitted RBM, by the method that ``sample`` names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import softmax

from ..._encoding.matrix import AnyMatrix, block_slices, read_rows
from ..._utils.progress import show_progress
from ..._utils.randomness import Purpose, derive_seed, generator
from ..._utils.typing import Array
from ..fitted import FittedRBM
from ..passes import sample_hidden
from .chains import Chains, SampleParams, advance
from .exact import sample_exactly
from .given import pool_size, sample_given
from .rates_fpcd import sample_by_rates_fpcd

_RATES_FPCD = ("auto", "rates_fpcd")


class Sampler:
    """Runs chains for one call with one seed. Its rows are encoded, until `decode`."""

    def __init__(self, rbm: FittedRBM, seed: int) -> None:
        self._inference = rbm.inference
        self._data = rbm.state.statistics
        self._encoder = encoder = rbm.state.encoder
        self._model = model = rbm.inference.model
        self.n_hidden = model.hidden.size
        base = encoder.independent_model(model.hidden, self._data.hidden)
        self._chains = Chains(model, encoder, base, seed, rbm.hardware, rbm.verbose)
        # Rates-FPCD keeps to the data's own range. Otherwise a few chains that run far
        # away could match the data's variance, while the rest stayed too near the mean.
        low, high = encoder.data_range
        self._within_data = replace(model, low=low, high=high)

    def from_scratch(self, params: SampleParams) -> Array:
        if params.method in _RATES_FPCD:
            chains = replace(self._chains, model=self._within_data)
            return sample_by_rates_fpcd(chains, params, self._data)
        return self._run(self._chains, params, params.n_chains)

    def given(self, params: SampleParams, given: Array) -> Array:
        """Draw the cells that are NaN, in one row for each sample."""
        v = given.copy()
        # A cell that is not given is unknown and not missing, so its flag is drawn too.
        flags = v[:, v.shape[1] - self._encoder.n_flags :]
        flags[flags == 1] = np.nan
        v = np.clip(v, *self._encoder.valid_range)
        if params.method not in _RATES_FPCD:
            drawn = self._run(replace(self._chains, given=v), params, len(v))
        else:  # The statistics that steer rates-FPCD are wrong for these rows.
            drawn = self._from_conditional(params, v)
        if params.return_means:
            return np.where(np.isnan(given), self.next_means(drawn), drawn)
        return drawn

    def from_rows(self, X: AnyMatrix, n_steps: int) -> Array:
        out = np.empty(X.shape, np.float32)
        engine = self._chains.engine(len(out))
        with show_progress(
            self._chains.verbose, len(out) * n_steps, "steps"
        ) as progress:
            for rows in engine.chain_groups(len(out)):
                start = self._inference.complete(read_rows(X, rows), np.float32)
                engine.start_chains(start)
                out[rows] = advance(engine, start.shape[0], n_steps, progress)
        return out

    def from_hidden(self, H: Array) -> Array:
        engine = self._chains.engine(len(H))
        groups = engine.chain_groups(len(H))
        return np.vstack([engine.sample_visible(H[rows]) for rows in groups])

    def means_from_hidden(self, H: Array) -> Array:
        inputs = self._chains.engine(len(H)).visible_inputs(H)
        return self._model.visible.activation(self._within_data.clip_inputs(inputs))

    def next_means(self, v: Array) -> Array:
        """Take a Gibbs step from drawn rows, but stop at the visible means."""
        seed = derive_seed(self._chains.seed, Purpose.DRAWS)
        engine = replace(self._chains, seed=seed).engine(len(v))
        return self.means_from_hidden(sample_hidden(engine, v))

    def decode(self, v: Array, dtype: DTypeLike, totals: Sequence[Array] = ()) -> Array:
        """Put rows in the units of ``X``, with these ``totals`` for their counts."""
        out = np.empty(v.shape, dtype)
        rng = generator(self._chains.seed, Purpose.COUNTS)
        for rows in block_slices(len(v), max(self._model.weights.shape)):
            out[rows] = self._encoder.decode(v[rows])
            if totals:
                self._recount(v[rows], [sums[rows] for sums in totals], out[rows], rng)
        return out

    def _run(self, chains: Chains, params: SampleParams, n_chains: int) -> Array:
        # These chains are independent, so those that give no row need not run.
        params = replace(params, n_chains=min(n_chains, params.n_samples))
        if params.method == "gibbs":
            return chains.run(chains.engine(params.n_chains), params)
        return sample_exactly(chains, params)

    def _from_conditional(self, params: SampleParams, v: Array) -> Array:
        conditional = replace(self._inference.conditional, seed=self._chains.seed)
        if not conditional.runs_chains:
            return conditional.draw(v)
        pool = self.from_scratch(replace(params, n_samples=pool_size(len(v))))
        burn_in = None if params.burn_in == "auto" else params.burn_in
        return sample_given(conditional, v, pool, burn_in)

    def _recount(
        self, v: Array, totals: list[Array], out: Array, rng: np.random.Generator
    ) -> None:
        """Draw counts anew, by one more Gibbs step, where their total is another."""
        inputs = self._model.visible_inputs(self._model.sample_hidden(v, rng))
        for group, wanted in zip(self._model.visible.counts, totals, strict=True):
            rows = v[:, group].sum(axis=1) != wanted
            chances = softmax(inputs[rows, group].astype(np.float64), axis=1)
            out[rows, group] = rng.multinomial(wanted[rows].astype(np.int64), chances)
