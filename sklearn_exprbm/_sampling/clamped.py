"""Chains that are clamped at known cells: conditional means and samples."""

import zlib

import numpy as np

from .._engine.cpu.engine import CompiledEngine
from .._engine.devices import make_engine
from .._utils.progress import show_progress
from .._utils.randomness import Purpose, derive_seed, generator
from .._utils.typing import Array
from .chains import Chains, advance

# On tables and ratings these beat mean field, and four times as many gain little.
_BURN_IN, _AVERAGED_STEPS = 20, 100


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
    engine = make_engine(model, len(out), chains.hardware, seed)
    inputs = model.clip_inputs(engine.visible_inputs(engine.hidden_means(pool)))
    # A value's log-probability is linear in it, less a term for each unit.
    slopes, terms = model.visible.natural_form(inputs)
    with show_progress(chains.verbose, len(out) * n_steps, "steps") as progress:
        for rows in engine.chain_groups(len(out)):
            cells = given[rows]
            fits = np.nan_to_num(cells) @ slopes.T - ~np.isnan(cells) @ terms.T
            starts = pool[(fits + rng.gumbel(size=fits.shape)).argmax(axis=1)]
            engine.start_given(cells, starts)
            out[rows] = advance(engine, len(cells), n_steps, progress)
    return out
