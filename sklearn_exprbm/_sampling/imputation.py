"""Conditional means, from chains that are held at each row's known cells."""

import zlib

import numpy as np

from .._engine import CompiledEngine
from .._progress import show_progress
from .._typing import Array
from .chains import Chains, advance

# On tables and ratings these beat mean field, and four times as many gain little.
_BURN_IN, _AVERAGED_STEPS = 20, 100


def average_chains(chains: Chains, given: Array, column_means: Array) -> Array:
    """Average the visible means. A row's random numbers depend on its cells alone."""
    chains.hardware.require_cpu("Imputation")
    out = np.empty(given.shape)
    engine = CompiledEngine(
        chains.model, len(out), chains.hardware.n_threads, chains.seed
    )
    total = len(out) * (_BURN_IN + _AVERAGED_STEPS)
    with show_progress(chains.verbose, total, "steps") as progress:
        for rows in engine.chain_groups(len(out)):
            cells, n = given[rows], rows.stop - rows.start
            engine.start_given(cells, column_means)
            engine.follow(_keys(cells))
            advance(engine, n, _BURN_IN, progress)
            engine.take_sums(n)
            advance(engine, n, _AVERAGED_STEPS, progress)
            out[rows] = engine.take_sums(n) / _AVERAGED_STEPS
    return out


def _keys(rows: Array) -> Array:
    plain = np.nan_to_num(rows, nan=np.inf) + 0.0  # with one kind of NaN, and of zero
    return np.array(
        [zlib.crc32(row.tobytes()) for row in plain.astype("<f4")], np.uint32
    )
