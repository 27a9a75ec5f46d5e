"""Chains that are clamped at known cells: conditional means and samples."""

import zlib

import numpy as np

from ..._engine.cpu.engine import CompiledEngine
from ..._engine.devices import make_engine
from ..._model.layer import Layer
from ..._model.rbm import Model
from ..._utils.progress import show_progress
from ..._utils.randomness import Purpose, derive_seed, generator
from ..._utils.typing import Array
from ...units import Gaussian
from .chains import Chains, advance

# On tables and ratings these beat mean field, and four times as many gain little.
_BURN_IN, _AVERAGED_STEPS = 20, 100
_RUN, _NEGLIGIBLE = 64, -60  # the last keeps weights clear of slow denormals


def average_chains(chains: Chains, given: Array, column_means: Array) -> Array:
    """Average the visible means. A row's random numbers depend on its cells alone."""
    chains.hardware.require_cpu("Imputation")
    out, n_threads = np.empty(given.shape), chains.hardware.n_threads
    engine = CompiledEngine(chains.model, len(out), n_threads, chains.seed)
    total = len(out) * (_BURN_IN + _AVERAGED_STEPS)
    with show_progress(chains.verbose, total, "steps") as progress:
        for rows in engine.chain_groups(len(out)):
            cells, n = given[rows], rows.stop - rows.start
            engine.start_given(cells, column_means)
            engine.start_sums(_keys(cells))
            advance(engine, n, _BURN_IN, progress)
            engine.take_sums(n)
            advance(engine, n, _AVERAGED_STEPS, progress)
            out[rows] = engine.take_sums(n) / _AVERAGED_STEPS
    return out


def _keys(rows: Array) -> Array:
    plain = np.nan_to_num(rows, nan=np.inf) + 0.0  # with one kind of NaN, and of zero
    return np.array([zlib.crc32(x.tobytes()) for x in plain.astype("<f4")], np.uint32)


def condition(chains: Chains, pool: Array, given: Array, n_steps: int) -> Array:
    """Draw a row for each given one, whose cells are NaN where they are free.

    Rates-FPCD cannot steer clamped chains towards the data's statistics, and a long
    chain falls into whatever false modes the model has. So each starts from the sample
    in the ``pool`` of free ones that suits its values, and is short.
    """
    model, seed = chains.model, derive_seed(chains.seed, Purpose.GIVEN)
    out, rng = np.empty(given.shape, np.float32), generator(seed)
    engine = make_engine(model, len(out), chains.hardware, seed, may_round=True)
    inputs = model.clip_inputs(engine.visible_inputs(engine.hidden_means(pool)))
    # A value's log-probability is linear in it, less a term for each unit.
    slopes, terms = model.visible.natural_form(inputs)
    # A product needs one column, even if nothing is given.
    used = np.union1d(np.flatnonzero(~np.isnan(given).all(axis=0)), [0])
    factors = np.hstack([slopes[:, used], -terms[:, used]])
    factors -= factors.mean(axis=0)  # which changes no odds, and spares float32
    judge = make_engine(_linear_model(factors.T), len(out), chains.hardware)
    with show_progress(chains.verbose, len(out) * n_steps, "steps") as progress:
        for rows in engine.chain_groups(len(out)):
            cells = given[rows]
            known = cells[:, used]
            fits = judge.hidden_means(np.hstack([np.nan_to_num(known), known == known]))
            engine.start_given(cells, pool[_choose(fits, rng)])
            out[rows] = advance(engine, len(cells), n_steps, progress)
    return out


def _linear_model(weights: Array) -> Model:
    """Let an engine do a plain product, since BLAS's threads would slow its own."""
    visible, hidden = (
        Layer.uniform(Gaussian(), n).with_parameters(bias=np.zeros(n))
        for n in weights.shape
    )
    return Model.of(visible, hidden, weights)


def _choose(log_weights: Array, rng: np.random.Generator) -> Array:
    """Draw a column for each row: first a run of columns, and then one within it."""
    n_rows, n_columns = log_weights.shape
    weights = np.zeros((n_rows, n_columns + -n_columns % _RUN), np.float32)
    own = weights[:, :n_columns]
    np.subtract(log_weights, log_weights.max(axis=1, keepdims=True), out=own)
    np.exp(np.maximum(own, _NEGLIGIBLE, out=own), out=own)
    runs = weights.reshape(n_rows, -1, _RUN)

    def draw(weights: Array) -> Array:
        sums = weights.cumsum(axis=1, dtype=np.float64)
        return (sums <= sums[:, -1:] * rng.random((n_rows, 1))).sum(axis=1)

    run = draw(np.einsum("ijk->ij", runs))
    return run * _RUN + draw(runs[np.arange(n_rows), run])
