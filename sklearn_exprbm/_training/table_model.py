"""The start of a ``TabularRBM``: an RBM that is the linear model of its numbers.

With ``z`` the standardised numbers, that model's log-density is ``|z W|^2 / 2`` less a
square of each number alone. Linear hidden units with the weights ``W`` give the first
term. The second goes into the biases of the bins, which are then scaled so that each
column has its own histogram, and not a normal one.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._encoding.choice import ROWS_TO_SETTLE
from .._encoding.encoder import Encoder
from .._encoding.matrix import as_dense
from .._model.layer import Layer
from .._model.linear import (
    LinearModel,
    OrdinalColumn,
    TableModel,
    ordinal_columns,
    ordinal_values,
)
from .._utils.randomness import generator
from .._utils.typing import Array
from ..units import Gaussian
from .auto import RECTIFIERS, Encoding
from .dataset import Dataset, Source
from .linear import MAX_ROWS, Moments, fit_linear_model

_MAX_CELLS = 2**22  # The sample of the rows takes at most 32 MB.
_DRAWN_ROWS = 2000  # Fewer rows are repeated, so that their draws add little noise.
_MAX_FACTORS = 64  # Completing a row costs the cube of this number.
_MIN_NOISE = 1e-3  # Bins cannot resolve less, and chains would hardly move.
_N_STEPS = 40  # This is enough for a column of which four fifths are missing.
# A step leaves the noise at least this share of itself. If it fell faster than the axes
# settle, the drawn cells would confirm the wrong axes.
_NOISE_RATIO = 0.6
_SCALING_STEPS = 20  # This is a round number, since scaling has a good start.


class _Sample(NamedTuple):
    """The standardised numbers of some rows, whose weights stand for all the rows."""

    x: Array
    weights: Array


def fit_table_model(
    encoding: Encoding, data: Source, hidden: Layer
) -> tuple[TableModel, Array] | None:
    """Return the model and its visible biases, or None if it relates no numbers."""
    encoder = encoding.encoder
    slopes = np.zeros(encoder.layer.size)
    for bins, ramps in encoding.schema.bins:
        # A later chunk may still change the bins that only a few rows have shown.
        is_settled = bins.distribution.counts.sum() >= ROWS_TO_SETTLE
        if len(bins.shares) > 1 and (is_settled or not encoding.is_chunk):
            slopes[ramps] = bins.standardizing_slopes()
    columns = ordinal_columns(encoder.layer, slopes)
    # The linear units come first, and leave at least half of the layer to training.
    n_able = hidden.mask(*RECTIFIERS, Gaussian).cumprod().sum()
    n_factors = min(len(columns), hidden.size // 2, n_able, _MAX_FACTORS)
    if len(columns) < 2 or not n_factors:
        return None
    n_rows = data.per_shard(min(MAX_ROWS, _MAX_CELLS // len(columns)))

    def take(shard: Dataset) -> _Sample:
        rows = shard.rows.some(n_rows, generator(0))
        blocks = (as_dense(block.read()) for block in rows.blocks())
        x = np.vstack([ordinal_values(v, slopes, columns) for v in blocks])
        return _Sample(x, rows.weights * shard.rows.weights.sum() / rows.weights.sum())

    def fit(sample: _Sample) -> tuple[TableModel, Array] | None:
        if encoding.is_chunk and len(sample.x) < ROWS_TO_SETTLE:
            return None
        # The seed is fixed, so that all the candidates of a search share the model.
        rng = generator(0)
        model = _fit_factors(sample, columns, n_factors, rng)
        biases = encoder.independent_inputs()
        curves = []
        all_odds = _log_odds(model, sample, columns, biases.copy(), rng)
        for column, odds in zip(columns, all_odds, strict=True):
            # The biases take what is straight along each ramp, and the curve the rest.
            knots = np.arange(column.ramps.shape[1] + 1)
            at_knots = np.interp(knots, column.ramps.sum(axis=1), odds)
            biases[column.columns] = np.diff(at_knots)
            curves.append(odds - at_knots[0] - column.ramps @ np.diff(at_knots))
        return TableModel(slopes, curves, model), biases

    def merge(ours: _Sample, theirs: _Sample) -> _Sample:
        return _Sample(*map(np.concatenate, zip(ours, theirs, strict=True)))

    return data.reduce(take, merge, fit)


def _fit_factors(
    sample: _Sample,
    columns: list[OrdinalColumn],
    n_factors: int,
    rng: np.random.Generator,
) -> LinearModel:
    """Fit up to this many factors, with the mean and covariance by stochastic EM."""
    ridge = _ridge(sample.x, columns)
    is_incomplete = np.isnan(sample.x).any()
    # A short table is repeated, so that the noise of its drawn cells averages out.
    n_copies = max(_DRAWN_ROWS // len(sample.x), 1) if is_incomplete else 1
    rows = np.tile(sample.x, (n_copies, 1))
    shares = np.tile(sample.weights / sample.weights.sum() / n_copies, n_copies)

    def measure(vectors: Array, model: LinearModel) -> Moments:
        x = rows
        if is_incomplete:
            x = model.complete(rows, model.draw_deviations(len(rows), rng))
        mean = shares @ x
        x = x - mean
        # This is the covariance times the vectors, without the covariance itself.
        product = x.T @ (shares[:, None] * (x @ vectors)) + ridge[:, None] * vectors
        return Moments(mean, shares @ x**2 + ridge, product)

    mean = np.array([column.shares @ column.values for column in columns])
    noise_range = (np.full(len(columns), _MIN_NOISE), 1 + ridge)
    model = fit_linear_model(
        measure, mean, n_factors, noise_range, rng, _N_STEPS, least_ratio=_NOISE_RATIO
    )
    # The noise has a variance of 1 here, so an axis with no more is not a factor.
    is_found = model.variances > 1
    return model._replace(
        axes=model.axes[:, is_found], variances=model.variances[is_found]
    )


def linear_units(table: TableModel, encoder: Encoder) -> tuple[Array, Array]:
    """Return the units' weights on the ramps, and biases that centre their inputs."""
    weights = np.zeros((encoder.layer.size, table.n_factors))
    columns = ordinal_columns(encoder.layer, table.slopes)
    for column, own in zip(columns, table.model.weights, strict=True):
        weights[column.columns] = np.outer(table.slopes[column.columns], own)
    return weights, -table.model.mean @ table.model.weights


def _ridge(x: Array, columns: list[OrdinalColumn]) -> Array:
    """Return the noise to add to each column, so as not to overrate its relations.

    The first term is slight until the columns are nearly as many as the rows, so it
    hardly shrinks a regression's slopes. The second is for a column that is mostly one
    value. `Bins.standardizing_slopes` leaves that a variance below 1, and it is too
    unlike a normal column to trust.
    """
    n_known = (~np.isnan(x)).sum(axis=0)
    variances = np.array([np.cov(c.values, aweights=c.shares, ddof=0) for c in columns])
    return (len(columns) / n_known.clip(1)) ** 2 + (1 - variances) ** 2


def _log_odds(
    model: LinearModel,
    sample: _Sample,
    columns: list[OrdinalColumn],
    independent_inputs: Array,
    rng: np.random.Generator,
) -> list[Array]:
    """Return what each bin adds to the log of its share, by iterative scaling.

    Afterwards a column's conditionals given the rest of each row, averaged over the
    rows that have the column, are its histogram. So missing cells cause no bias.

    Row ``r`` has bin ``k`` with a chance in proportion to ``chances[r, k] *
    scales[k]``, where the first factor is the linear model's. Sinkhorn's algorithm
    finds the scales, by normalising the rows and matching the histogram in turn.
    """
    weights = model.weights
    completed = model.complete(sample.x, model.draw_deviations(len(sample.x), rng))
    deviations = completed - model.mean
    precisions = model.precisions
    # A cell's mean given the others is one Newton step on the log-density away.
    gradients = deviations @ weights @ weights.T - deviations / model.noise
    predicted = deviations + gradients / precisions

    found = []
    for i, column in enumerate(columns):
        rows = ~np.isnan(sample.x[:, i])
        values = column.values - model.mean[i]
        squares = precisions[i] * (values - predicted[rows, i, None]) ** 2
        chances = np.exp((squares.min(axis=1, keepdims=True) - squares) / 2)
        chances += 1e-30  # No bin may be impossible, or scaling would divide by zero.
        # These inputs make the histogram follow the weights of the rows.
        inputs = column.ramps @ independent_inputs[column.columns]
        histogram = softmax(np.log(column.shares) + inputs)
        # Along a close relation scaling is very slow, so it starts at the bins' widths,
        # which are right for a normal column.
        scales = np.gradient(values).clip(1e-9)
        for _ in range(_SCALING_STEPS if rows.any() else 0):
            row_weights = sample.weights[rows] / (chances @ scales)
            scales = histogram / (row_weights @ chances)
            # Only their ratios matter, so make them a distribution over the bins of an
            # independent column.
            scales /= scales @ np.exp(-(values**2) / 2)
            # A row that defies the linear model would ask for a huge scale, and several
            # such bins make a false mode.
            scales = np.minimum(scales, 1)
        found.append(
            np.log(scales.clip(1e-300) / column.shares) - values**2 / model.noise[i] / 2
        )
    return found
