"""New rows from a fitted estimator, written in the form of its training data."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..._encoding.matrix import AnyMatrix, block_slices, float_dtype, read_dense
from ..._encoding.schema import read_coded
from ..._encoding.table import Table
from ..._engine.cpu.memory import allocate_output
from ..._utils import rules
from ..._utils.randomness import Purpose, derive_seed, generator
from ..._utils.typing import Array, Uniform
from ..fitted import FittedRBM
from ..stack import Stack
from .chains import SampleParams
from .sampler import Sampler

_SAMPLED_CELLS = 2**22  # Each block has its own burn-in, so blocks must not be small.


def sample(stack: Stack, params: SampleParams, given: Table | None, seed: int) -> Any:
    """Draw rows, or the cells that the ``given`` rows lack."""
    writer = stack.lowest.state.writer
    schema = writer.schema
    X = None
    if given:
        X = schema.read_given(given)
        params = params.for_rows(given.shape[0])
    # The model's columns may far outnumber the table's, so the rows come in blocks. A
    # block may take a quarter as much memory as the result.
    n_rows = params.n_samples
    n_cells = max(n_rows * len(schema.names) // 4, _SAMPLED_CELLS)
    dtype = stack.lowest.dtype
    # Dates in seconds, and the other numbers of codecs, need float64.
    shape = (n_rows, len(schema.names))
    numbers = allocate_output(shape, np.float64 if schema.special else dtype)
    for rows in block_slices(n_rows, schema.width, n_cells):
        own_params = replace(params, n_samples=len(numbers[rows]))
        own_seed = derive_seed(seed, Purpose.DRAWS, rows.start) if rows.start else seed
        numbers[rows] = _sample_block(stack, own_params, X, rows, own_seed)
    if given is None or X is None:
        return writer.write(numbers, dtype, as_means=params.return_means)
    if not schema.library:  # The samples of a matrix are dense, whatever is given.
        given = Table(read_dense(given.numbers, slice(None)))
    return writer.fill(given, X, np.arange(n_rows), numbers, dtype)


def gibbs(rbm: FittedRBM, table: Table, n_steps: int, seed: int, like: Any) -> Any:
    """Take block Gibbs steps from the table's rows."""
    writer = rbm.state.writer
    X = writer.schema.read(table)
    sampler = Sampler(rbm, seed)
    v = sampler.from_rows(X, n_steps)
    values = sampler.decode(v, float_dtype(X), writer.schema.totals(table))
    numbers = writer.samples(values, uniform_for(len(v), seed), complete=False)
    return writer.write(numbers, values.dtype, like)


def uniform_for(n_rows: int, seed: int) -> Uniform:
    """Return what draws the place of each row's value within its bin."""
    return partial(generator(seed, Purpose.ROUNDING).random, n_rows)


def _sample_block(
    stack: Stack, params: SampleParams, X: AnyMatrix | None, rows: slice, seed: int
) -> Array:
    """Return one number for each cell of new rows, given any rows of ``X``."""
    lowest = stack.lowest
    writer = lowest.state.writer
    sampler = Sampler(lowest, seed)
    if X is None:
        v = _sample_down(stack, params, seed)
    else:
        v = sampler.given(
            params, lowest.state.encoder.encode_dense(X, rows, np.float32)
        )
    if params.return_means:
        return writer.means(sampler.decode(v, lowest.dtype), params.total)
    return writer.samples(
        sampler.decode(v, lowest.dtype, writer.schema.totals(len(v), params.total)),
        uniform_for(len(v), seed),
        known=np.nan if X is None else read_coded(X, rows),
        is_exact=params.method in ("exact", "tempering"),
        complete=params.complete or X is not None,
    )


def _sample_down(stack: Stack, params: SampleParams, seed: int) -> Array:
    """Run chains on the top RBM, and sample down to encoded rows of the lowest.

    With ``return_means``, the last step down gives the means in place of a draw.
    """
    layers = [*(stack.belief_net.generative or stack.rbms[:-1]), stack.rbms[-1]]
    if params.method == "auto":
        layers = layers[: _count_generative(stack)]
    if len(stack.rbms) == 1:
        samplers = [Sampler(stack.lowest, seed)]
        v = samplers[0].from_scratch(params)
    else:
        samplers = [
            Sampler(layer, derive_seed(seed, Purpose.LAYERS, i))
            for i, layer in enumerate(layers)
        ]
        with rules.explained("In the top RBM, where the chains run"):
            v = samplers[-1].from_scratch(params)
    for above, below in pairwise(reversed(samplers)):
        h = above.decode(v, np.float32)[:, : below.n_hidden]
        if params.return_means and below is samplers[0]:
            return below.means_from_hidden(h)
        v = below.from_hidden(h)
    return samplers[0].next_means(v) if params.return_means else v


def _count_generative(stack: Stack) -> int:
    """Count the lowest layers that each have the hidden units of the one below.

    A layer that takes them as Gaussian columns mixes slowly, so its rows are worse.
    So are rows that have come through the short code of an autoencoder.
    """
    if stack.is_autoencoder:
        return 1
    for i, (below, above) in enumerate(pairwise(stack.rbms), start=1):
        if above.state.encoder.layer != below.state.features and not stack.generative:
            return i
    return len(stack.rbms)
