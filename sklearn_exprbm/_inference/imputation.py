"""Filling the missing cells of the user's table, with estimates, quantiles or draws."""

from dataclasses import replace
from functools import partial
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

_DRAWS_FOR_QUANTILES = 199


class Fills(NamedTuple):
    """What is put into the missing cells. By default it is the best estimate."""

    quantile: float | None = None
    seed: int | None = None  # With a seed, the cells are drawn.
    zero_if_empty: bool = False  # This is for the columns that were empty in ``fit``.


def impute(rbm: FittedRBM, table: Table, fills: Fills) -> Any:
    """Copy a table, and fill its missing cells."""
    if not isinstance(numbers := table.numbers, Incomplete):
        return _impute(rbm, table, fills, 0)
    out = allocate_output(table.shape, numbers.dtype)
    for rows in block_slices(*table.shape):
        out[rows] = _impute(rbm, Table(numbers[rows]), fills, rows.start)
    return out


def _impute(rbm: FittedRBM, table: Table, fills: Fills, first_row: int) -> Any:
    schema, encoder, writer = rbm.state.schema, rbm.state.encoder, rbm.writer
    X, found, parts = schema.read(table), [], []
    schema.warn_if_outgrown(X)
    for rows in block_slices(X.shape[0], max(rbm.inference.model.weights.shape)):
        v = encoder.encode_dense(X, rows, np.float64)
        found.append(rows.start + (some := np.flatnonzero(np.isnan(v).any(axis=1))))
        v, known = v[some], read_coded(X, found[-1])
        if fills.seed is not None:
            seed = derive_seed(fills.seed, Purpose.GIVEN, first_row + rows.start)
            parts.append(_draws(rbm, v, known, seed))
        elif fills.quantile is not None:
            parts.append(_quantiles(rbm, v, known, fills.quantile))
        else:
            parts.append(_estimates(rbm, v, known))
    numbers = np.vstack(parts)
    if fills.zero_if_empty:
        numbers[:, np.setdiff1d(np.flatnonzero(writer.is_empty), [*table.labels])] = 0
    return writer.fill(table, X, np.concatenate(found), numbers, float_dtype(X))


def _estimates(rbm: FittedRBM, v: Array, known: Array) -> Array:
    means = rbm.inference.conditional.means(v)
    return rbm.writer.fills(rbm.state.encoder.decode(means), known)


def _draws(rbm: FittedRBM, v: Array, known: Array, seed: int) -> Array:
    drawn = replace(rbm.inference.conditional, seed=seed).draw(v)
    uniform = partial(generator(seed, Purpose.ROUNDING).random, len(v))
    return rbm.writer.samples(rbm.state.encoder.decode(drawn), uniform, known)


def _quantiles(rbm: FittedRBM, v: Array, known: Array, quantile: float) -> Array:
    """Give quantiles of draws. Labels have no order, and get their best estimate."""
    out, schema = _estimates(rbm, v, known), rbm.state.schema
    kinds = (schema.codec_at(j) for j in range(out.shape[1]))
    is_ordered = np.array([not isinstance(x, Category | OneHot) for x in kinds])
    group_size = min(MAX_ROWS, max(2**16 // out.shape[1], 1))
    for rows in block_slices(len(v), 1, group_size):
        # All rows share the numbers that place a value in its bin, so that a row's
        # result does not depend on the others.
        uniform = generator(0, Purpose.ROUNDING).random
        draws = islice(rbm.inference.conditional.draws(v[rows]), _DRAWS_FOR_QUANTILES)
        numbers = [
            rbm.writer.samples(rbm.state.encoder.decode(x), uniform, known[rows])
            for x in draws
        ]
        found = np.quantile(numbers, quantile, axis=0, method="inverted_cdf")
        out[rows, is_ordered] = found[:, is_ordered]
    return out
