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
from .._encoding.matrix import (
    AnyMatrix,
    block_slices,
    read_dense,
)
from .._encoding.schema import read_coded
from .._encoding.standardizer import RIDGE, Standardizer
from .._engine.cpu.engine import CompiledEngine
from .._engine.cpu.memory import allocate_output
from .._utils.typing import Array
from ..units import Categorical
from .fitted import FittedRBM, State
from .passes import Inference

BLOCK_CELLS = 2**18  # Rows are scored in blocks of this size, which fit in the cache.
# Missing cells take this many steps towards their values under the linear model. A step
# leaves about as much of their error as the share of the row that is missing.
_REFINING_STEPS = 4
# A row's known cells are judged together with usual ones of this cost, which is that of
# ten numbers. So one odd cell in a short row does not make its missing cells odd too.
_PRIOR_COST = 20
# A label's cost bends here. A lower bend finds more odd numbers beside labels, and a
# higher one more labels that contradict each other.
_LABEL_BEND = 8
_FEW_RARE_LABELS = 0.002  # If this share of labels are rare, a new one costs half.
_MAX_DEVIATIONS = 1e100  # Their squares still add up to a finite number.
_SINGLE_ROUNDING = 2e-7  # A constant may change by this share of itself in float32.


def outlier_costs(rbm: FittedRBM, X: AnyMatrix, per_cell: bool) -> Array:
    """Return a cost for each row or each cell of ``X``, which `Schema.read` gave."""
    schema = rbm.state.schema
    standardizer = rbm.state.standardizer
    n_rows = X.shape[0]
    within = _CostsWithinRange(rbm, n_rows)
    beyond = _CostsBeyondRange(rbm.state, float(within.usual.sum()))
    shape = (n_rows, len(schema.names)) if per_cell else (n_rows,)
    out = allocate_output(shape, np.float64)
    for rows in block_slices(n_rows, schema.width, BLOCK_CELLS):
        # The block has the model's columns, and `cells` has those of the user's table.
        block = read_dense(X, rows)
        cells = read_coded(X, rows) if schema.special else block
        costs = within.compute(standardizer.encode(block))
        i, j, excess = beyond.compute(cells, block)
        if per_cell:
            out[rows] = np.add.reduceat(costs, standardizer.first_scores, axis=1)
            out[rows][i, j] += excess
        else:
            out[rows] = costs.sum(axis=1) + np.bincount(i, excess, len(block))
    return out


class _CostsWithinRange:
    """The first two terms, for each z-score. ``usual`` has their training means."""

    def __init__(self, rbm: FittedRBM, n_rows: int) -> None:
        state = rbm.state
        linear = state.usual_model
        self._conditional = rbm.inference.conditional
        self._standardizer = state.standardizer
        starts = state.standardizer.starts
        self._labels = [
            slice(*starts.searchsorted([start, stop]))
            for unit, start, stop in state.encoder.layer.groups
            if isinstance(unit, Categorical)
        ]
        # The engine whitens the rows, since BLAS's threads would compete with its own.
        n_threads = rbm.hardware.n_threads
        self._whitener = CompiledEngine(linear.whitening_rbm(), n_rows, n_threads)
        self._gains = (linear.noise**-0.5).astype(np.float32)
        self._errors = ReconstructionErrors(state.standardizer, rbm.inference, n_rows)
        usual_errors = state.usual_rows.errors[starts]
        self._error_weights = (1 / (usual_errors + RIDGE)).astype(np.float32)

        # The model's covariance is the rows' own plus RIDGE * I. So the mean of a
        # squared whitened cell is not 1, but the diagonal of I - RIDGE * precision.
        usual_distances = np.maximum(1 - RIDGE * linear.precisions, 0)
        self.usual = usual_distances + self._error_weights * usual_errors
        self._soften_labels(self.usual[None])

    def compute(self, v: Array) -> Array:
        """Return the costs of encoded rows."""
        completed = self._conditional.complete(v)
        costs = self._errors.squares(v, completed)
        is_missing = np.isnan(costs)
        costs *= self._error_weights
        costs += self._distances(completed, is_missing)
        self._soften_labels(costs)
        if not is_missing.any():
            return costs
        # A missing cell costs as much, for its column, as the row's known cells do.
        known = np.nansum(costs, axis=1) + _PRIOR_COST
        expected = np.einsum("ij,j->i", ~is_missing, self.usual) + _PRIOR_COST
        guesses = np.outer(known / expected, self.usual)
        return np.where(is_missing, guesses.astype(np.float32), costs)

    def _distances(self, completed: Array, is_missing: Array) -> Array:
        """Split each row's squared Mahalanobis distance among its z-scores."""
        z = self._standardizer.z_scores(completed) * self._gains
        # A rough fill would break a close relation, and the known cells would pay. So
        # the fills go down the gradient of the distance, which is z whitened twice.
        for _ in range(_REFINING_STEPS if is_missing.any() else 0):
            z -= is_missing * self._whiten(self._whiten(z))
        return self._whiten(z) ** 2

    def _whiten(self, z: Array) -> Array:
        return z - self._whitener.reconstruct(z)

    def _soften_labels(self, costs: Array) -> None:
        """Make the large costs of labels grow as a logarithm, in place.

        A level with the share p has a squared distance of about ``1 / p``, so rare
        levels would drown out the numbers beside them.
        """
        for levels in self._labels:
            sums = costs[:, levels].sum(axis=1, keepdims=True)
            softened = _LABEL_BEND * np.log1p(sums / _LABEL_BEND)
            costs[:, levels] *= softened / np.maximum(sums, 1e-30)


class ReconstructionErrors:
    """Compares encoded rows with their reconstructions, in the engine."""

    def __init__(
        self, standardizer: Standardizer, inference: Inference, n_rows: int
    ) -> None:
        self._standardizer = standardizer
        n_threads = inference.hardware.n_threads
        self._engine = CompiledEngine(inference.model, n_rows, n_threads)

    def squares(self, v: Array, completed: Array) -> Array:
        """Return each z-score's squared error, or NaN if it is missing."""
        errors = self._standardizer.clip(self._engine.reconstruct(completed))
        errors -= v
        return self._standardizer.sum_ramps(np.square(errors, out=errors))


class _CostsBeyondRange:
    """The third term, for each cell of the user's table.

    Beyond an edge, a z-score grows as fast as it did from the mean to that edge, which
    is slowly along a long tail. Labels and constants have no scale, so there any new
    value has a fixed cost, which is that of a usual row and of seven deviations more.
    """

    def __init__(self, state: State, usual_cost: float) -> None:
        schema = state.schema
        standardizer = state.standardizer
        statistics = state.encoder.statistics
        self._counts = [(c, span) for c, span in schema.spans if isinstance(c, Counts)]
        first = schema.first_columns
        # These arrays have a row for the lower edges, and one for the upper ones.
        self._edges = np.array([statistics.minimum, statistics.maximum])[:, first]
        z = standardizer.z_scores(state.encoder.edges)
        self._z = abs(z[:, standardizer.first_scores])

        mean = statistics.mean[first]
        self._fixed_costs = np.full(len(first), usual_cost + 7**2)
        for codec in schema.special:
            j = codec.start
            if isinstance(codec, Binned):
                self._edges[:, j] = codec.bins.centres[[0, -1]]
                mean[j] = codec.bins.shares @ codec.bins.centres
            elif isinstance(codec, Category):
                # A label is read as its level's position, or as -1 if it is unseen.
                self._edges[:, j] = 0, np.inf
                self._z[:, j] = 0
                self._fixed_costs[j] /= 1 + codec.rare_share / _FEW_RARE_LABELS
        self._has_scale = (self._z > 0) & (self._edges != mean)
        self._scales = np.ones(self._edges.shape)
        with np.errstate(over="ignore"):
            reach = abs(self._edges - mean)
            np.divide(reach, self._z, out=self._scales, where=self._has_scale)

    def compute(self, cells: Array, block: Array) -> tuple[Array, Array, Array]:
        """Return the row, the column and the cost of each cell beyond the range."""
        # The model knows multinomial counts only as it has scaled them down.
        for codec, span in self._counts:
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
        # No rounding changes a whole number by more than 0.5, however large it is.
        is_new = distances > np.minimum(_SINGLE_ROUNDING * abs(edges), 0.5)
        # Without a scale, the logarithm ranks values but hardly depends on their units.
        unscaled = is_new * self._fixed_costs[j] + np.log1p(distances)
        return i, j, np.where(self._has_scale[side, j], gains, unscaled)
