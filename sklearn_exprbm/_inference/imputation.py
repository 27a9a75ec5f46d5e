"""Filling the missing cells of the user's table, with estimates, quantiles or draws."""

from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .._encoding.codecs import Category, OneHot
from .._encoding.incomplete import Incomplete
from .._encoding.matrix import (
    block_slices,
    float_dtype,
)
from .._encoding.schema import read_coded
from .._encoding.table import Table
from .._engine.cpu.memory import allocate_output
from .._engine.interface import MAX_ROWS
from .._utils.randomness import Purpose, derive_seed, generator
from .._utils.typing import Array
from .fitted import FittedRBM
from .sampling.tables import uniform_for

# This many draws cut a distribution into 200 equal shares, so 5% and 95% fall on draws.
_DRAWS_FOR_QUANTILES = 199
_QUANTILE_CELLS = 2**16  # All the draws of this many cells are kept, in about 100 MB.


class Fills(NamedTuple):
    """What is put into the missing cells. By default it is the best estimate."""

    quantile: float | None = None
    seed: int | None = None  # With a seed, the cells are drawn.
    zero_if_empty: bool = False  # This is for the columns that were empty in ``fit``.


def impute(rbm: FittedRBM, table: Table, fills: Fills) -> Any:
    """Copy a table, and fill its missing cells."""
    numbers = table.numbers
    if not isinstance(numbers, Incomplete):
        return _impute(rbm, table, fills, 0)
    # Filling makes the matrix dense, so only a block at a time is copied.
    out = allocate_output(table.shape, numbers.dtype)
    for rows in block_slices(*table.shape):
        out[rows] = _impute(rbm, Table(numbers[rows]), fills, rows.start)
    return out


def _impute(rbm: FittedRBM, table: Table, fills: Fills, first_row: int) -> Any:
    writer = rbm.state.writer
    X = writer.schema.read(table)
    writer.schema.warn_of_outgrown(writer.schema.find_outgrown(X))
    incomplete = []
    parts = []
    for rows in block_slices(X.shape[0], max(rbm.inference.model.weights.shape)):
        v = writer.encoder.encode_dense(X, rows, np.float64)
        some = np.flatnonzero(np.isnan(v).any(axis=1))
        incomplete.append(rows.start + some)
        # Only the incomplete rows are inferred, and then written back among the others.
        # `v` has them in the model's columns, and `known` in those of the table.
        known = read_coded(X, incomplete[-1])
        if fills.seed is not None:
            # The row's number gives each block, and each Dask partition, its own draws.
            seed = derive_seed(fills.seed, Purpose.GIVEN, first_row + rows.start)
            parts.append(_draws(rbm, v[some], known, seed))
        elif fills.quantile is not None:
            parts.append(_quantiles(rbm, v[some], known, fills.quantile))
        else:
            parts.append(_estimates(rbm, v[some], known))
    numbers = np.vstack(parts)
    if fills.zero_if_empty:
        numbers[:, np.setdiff1d(np.flatnonzero(writer.is_empty), [*table.labels])] = 0
    return writer.fill(table, X, np.concatenate(incomplete), numbers, float_dtype(X))


def _estimates(rbm: FittedRBM, v: Array, known: Array) -> Array:
    means = rbm.inference.conditional.means(v)
    return rbm.state.writer.fills(rbm.state.encoder.decode(means), known)


def _draws(rbm: FittedRBM, v: Array, known: Array, seed: int) -> Array:
    drawn = replace(rbm.inference.conditional, seed=seed).draw(v)
    values = rbm.state.encoder.decode(drawn)
    return rbm.state.writer.samples(values, uniform_for(len(v), seed), known)


def _quantiles(rbm: FittedRBM, v: Array, known: Array, quantile: float) -> Array:
    """Return quantiles of draws. Labels have no order, and get their best estimate."""
    out = _estimates(rbm, v, known)
    codecs = map(rbm.state.schema.codec_at, range(out.shape[1]))
    is_ordered = np.array([not isinstance(x, Category | OneHot) for x in codecs])
    group_size = min(MAX_ROWS, max(_QUANTILE_CELLS // out.shape[1], 1))
    for rows in block_slices(len(v), 1, group_size):
        # All rows share the numbers that place a value in its bin, so that a row's
        # result does not depend on the others.
        uniform = generator(0, Purpose.ROUNDING).random
        draws = islice(rbm.inference.conditional.draws(v[rows]), _DRAWS_FOR_QUANTILES)
        numbers = [
            rbm.state.writer.samples(rbm.state.encoder.decode(x), uniform, known[rows])
            for x in draws
        ]
        # This method picks one of the draws, and so a value that the column can hold.
        found = np.quantile(numbers, quantile, axis=0, method="inverted_cdf")
        out[rows, is_ordered] = found[:, is_ordered]
    return out
