"""How unusual each cell of a row is. ``score_samples`` is minus the sum of these costs.

A cost is on the scale of a squared z-score, and has three terms:

1. The cell's share of the row's squared Mahalanobis distance, which finds rows that
   lie far out or that break a linear relation.
2. The squared error of its reconstruction, over that of the training rows. It finds
   other odd combinations.
3. How far the cell lies beyond the training rows. The first two terms see it clipped to
   their range, so that from there on its cost can only rise.
"""

import numpy as np

from .._encoding.codecs import Binned, Category, Counts
from .._encoding.schema import read_coded
from .._encoding.standardizer import RIDGE, Standardizer
from .._encoding.table import as_dense, block_slices, has_missing, read_rows
from .._engine.cpu.engine import CompiledEngine
from .._engine.cpu.memory import allocate_output
from .._model.linear import LinearModel
from .._utils.typing import Array, Matrix
from .fitted import FittedRBM, State
from .passes import Inference

BLOCK_CELLS = 2**18  # The steps of a block then work in the cache.
_MAX_DEVIATIONS = 1e100  # Their squares still add up to a finite number.
_ROUNDING = 2e-7  # A constant may change by this share of itself in float32.


def outlier_costs(rbm: FittedRBM, X: Matrix, per_cell: bool) -> Array:
    """Give the cost of each row of what `Schema.read` gave, or of each cell."""
    state, n_rows = rbm.state, X.shape[0]
    schema, standardizer = state.schema, state.standardizer
    distances = _Distances(state.usual_model, n_rows, rbm.hardware.n_threads)
    errors = ReconstructionErrors(standardizer, rbm.inference, n_rows)
    usual_errors = state.usual_rows.errors[standardizer.columns]
    error_weights = (1 / (usual_errors + RIDGE)).astype(np.float32)
    # The ridge makes the mean of each term less than 1.
    usual_costs = np.maximum(1 - RIDGE * state.usual_model.precisions, 0)
    usual_costs += error_weights * usual_errors
    ranges = _Ranges(state, usual_costs.sum())

    n_columns = len(schema.names)
    first_values = schema.sources[standardizer.columns].searchsorted(range(n_columns))
    out = allocate_output((n_rows, n_columns) if per_cell else (n_rows,), np.float64)
    for rows in block_slices(n_rows, schema.width, BLOCK_CELLS):
        block = as_dense(read_rows(X, rows))
        v = standardizer.encode(block)
        completed = errors.complete(v)
        costs = errors.squares(v, completed)
        costs *= error_weights
        costs += distances(standardizer.values(completed))
        # A missing cell costs what an average one does.
        np.copyto(costs, usual_costs, where=np.isnan(costs))
        cells = read_coded(X, rows) if schema.special else block
        i, j, excess = ranges.costs(cells, block)
        if per_cell:
            out[rows] = np.add.reduceat(costs, first_values, axis=1)
            out[rows][i, j] += excess
        else:
            out[rows] = costs.sum(axis=1) + np.bincount(i, excess, len(v))
    return out


class _Distances:
    """Splits each row's squared Mahalanobis distance among its standardised values.

    The engine does the products, since BLAS's threads would compete with its own.
    """

    def __init__(self, linear: LinearModel, n_rows: int, n_threads: int | None) -> None:
        self._gains = (linear.noise**-0.5).astype(np.float32)
        self._engine = CompiledEngine(linear.whitening_rbm(), n_rows, n_threads)

    def __call__(self, z: Array) -> Array:
        terms = z * self._gains
        terms -= self._engine.reconstruct(terms)
        return np.square(terms, out=terms)


class ReconstructionErrors:
    """Compares encoded rows with their reconstructions, in the engine."""

    def __init__(
        self, standardizer: Standardizer, inference: Inference, n_rows: int
    ) -> None:
        self._standardizer = standardizer
        self._conditional = inference.conditional
        n_threads = inference.hardware.n_threads
        self._engine = CompiledEngine(inference.model, n_rows, n_threads)

    def complete(self, v: Array) -> Array:
        """Infer the missing cells of encoded rows, as ``transform`` does."""
        return self._conditional.means(v, is_quick=True) if has_missing(v) else v

    def squares(self, v: Array, completed: Array) -> Array:
        """Give each standardised value's squared error, or NaN if it is missing."""
        errors = self._standardizer.clip(self._engine.reconstruct(completed))
        errors -= v
        return self._standardizer.add_ramps(np.square(errors, out=errors))


class _Ranges:
    """The range that each column of ``X`` had in the training rows.

    Beyond an edge, a z-score grows as fast as it did from the mean to that edge, which
    is slowly along a long tail. Labels and constants have no z-score. There, any new
    value has a fixed cost: that of the rarest level, and of a usual row on top.
    """

    def __init__(self, state: State, usual_cost: float) -> None:
        schema, standardizer = state.schema, state.standardizer
        statistics = state.encoder.statistics
        self._counts = [(c, span) for c, span in schema.spans if isinstance(c, Counts)]
        first = schema.sources.searchsorted(range(len(schema.names)))
        # These arrays have a row for the lower edges, and one for the upper ones.
        self._edges = np.array([statistics.minimum, statistics.maximum])[:, first]
        z = standardizer.values(state.encoder.edges)
        self._z = abs(z[:, standardizer.columns.searchsorted(first)])

        mean = statistics.mean[first]
        fixed_costs = np.full(len(first), 1 / RIDGE + usual_cost)
        for codec in schema.special:
            j = codec.start
            if isinstance(codec, Binned):
                self._edges[:, j] = codec.bins.centres[[0, -1]]
                mean[j] = codec.bins.shares @ codec.bins.centres
            elif isinstance(codec, Category):  # An unseen label has a negative number.
                self._edges[:, j] = 0, len(codec.levels)
                self._z[:, j] = 0
                mean[j] = np.inf  # This gives it an infinite scale, and so no distance.
                fixed_costs[j] *= RIDGE / (RIDGE + codec.rare_share)
        has_scale = (self._z > 0) & (self._edges != mean)
        self._fixed_costs = np.where(has_scale, 0, fixed_costs)
        # Where there is no scale, a further value must still cost more.
        self._scales = np.tile(np.maximum(abs(mean), 1), (2, 1))
        with np.errstate(over="ignore"):
            np.divide(abs(self._edges - mean), self._z, self._scales, where=has_scale)

    def costs(self, cells: Array, block: Array) -> tuple[Array, Array, Array]:
        """Give the row, the column and the cost of each cell beyond the range.

        The ``block`` holds the same rows in the model's columns.
        """
        for codec, span in self._counts:  # The model knows counts given their total.
            cells[:, codec.start : codec.stop] = block[:, span]
        low, high = self._edges
        i, j = np.divmod(np.flatnonzero((cells < low) | (cells > high)), len(low))
        values = cells[i, j].astype(np.float64)
        side = (values > high[j]).astype(np.intp)
        edges = self._edges[side, j]
        with np.errstate(over="ignore"):
            distances = np.minimum(abs(values - edges), np.finfo(float).max)
            excess = np.minimum(distances / self._scales[side, j], _MAX_DEVIATIONS)
        # This is what the square of a z-score gains between the edge and the value.
        gains = excess * (excess + 2 * self._z[side, j])
        # A whole number is exact, so a change of 1 is real however large it is.
        is_changed = distances > np.minimum(_ROUNDING * abs(edges), 0.5)
        return i, j, gains + is_changed * self._fixed_costs[side, j]
