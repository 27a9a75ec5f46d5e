"""The last step of a fit: measuring the training rows, to find unusual ones by."""

from functools import partial

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.matrix import has_missing
from .._encoding.schema import Schema
from .._encoding.standardizer import RowSummary, Standardizer
from .._inference.fitted import FittedRBM
from .._inference.outliers import BLOCK_CELLS, ReconstructionErrors
from .._inference.passes import Inference
from .._utils.randomness import generator
from .._utils.typing import Array
from .dataset import Dataset, Source

_N_FACTORS = 32  # More of them found no more outliers.
_COVARIANCE_ROWS = 3000  # They give a correlation to within 0.02, which is the ridge.
_ERROR_ROWS = 500  # They give a mean squared error to within about a tenth.
# With three tenths of the cells missing, each pass halves the error of a correlation.
_PASSES_WITH_MISSING = 5
_NEGLIGIBLE = 1e-6  # A variance below this share of the largest is an error of float32.


def measure_usual_rows(
    schema: Schema, inference: Inference, data: Source, previous: FittedRBM | None
) -> RowSummary:
    """Describe the rows, together with those that a ``previous`` fit has seen."""
    encoder = inference.encoder
    standardizer = Standardizer(schema, encoder)
    loadings, errors = RowSummary.unknown(schema.width)
    share = 1.0  # This is how much of all the weight the new rows have.
    n_earlier_rows = 1  # The earlier or assumed errors count as this many rows.
    if previous:
        loadings, errors = previous.state.usual_rows
        old = previous.state.encoder.column_stats
        share = 1 - old.total_weight / encoder.column_stats.total_weight
        n_earlier_rows = min(old.n_rows, _ERROR_ROWS)

    # Ratings get no factors, because few rows hold any one pair of their columns.
    if not encoder.skips_missing:
        with data.serial_blas():
            loadings = _fit_loadings(standardizer, encoder, data, loadings, share)

    add_up = partial(
        _add_up_errors, standardizer, inference, data.per_shard(_ERROR_ROWS)
    )
    sums, counts = data.reduce(add_up, np.add)
    errors = errors.copy()
    sums += n_earlier_rows * errors[standardizer.starts]
    errors[standardizer.starts] = sums / (counts + n_earlier_rows)
    return RowSummary(loadings, errors)


def _fit_loadings(
    standardizer: Standardizer,
    encoder: Encoder,
    data: Source,
    loadings: Array,
    share: float,
) -> Array:
    """Update the ``loadings`` L by rows that have this ``share`` of all the weight.

    The covariance C is only multiplied by a few random vectors V. Nystroem's
    approximation is then ``L L' = C V (V' C V)^-1 V' C``, which is exact if the
    z-scores are no more than the vectors. Unlike `fit_linear_model`, this needs one
    pass over complete rows, and can take in a stream's chunks one by one.
    """
    starts = standardizer.starts
    shape = (len(starts), min(len(starts), _N_FACTORS))
    vectors = np.linalg.qr(generator(0).normal(size=shape))[0]
    earlier_product = loadings[starts] @ (loadings[starts].T @ vectors)
    n_rows = data.per_shard(_COVARIANCE_ROWS)
    for _ in range(_PASSES_WITH_MISSING if encoder.statistics.has_missing else 1):
        multiply = partial(_multiply_scatter, vectors, loadings, standardizer, n_rows)
        scatter, weight = data.reduce(multiply, lambda a, b: [*map(np.add, a, b)])
        product = (1 - share) * earlier_product + share * scatter / weight
        variances, rotation = np.linalg.eigh(vectors.T @ product)
        variances[variances <= _NEGLIGIBLE * abs(variances).max()] = np.inf
        loadings = np.zeros((encoder.layer.size, len(variances)), np.float32)
        loadings[starts] = product @ rotation / np.sqrt(variances)
    return loadings


def _multiply_scatter(
    vectors: Array,
    loadings: Array,
    standardizer: Standardizer,
    n_rows: int,
    data: Dataset,
) -> tuple[Array, float]:
    """Estimate a shard's weighted sum of ``z z' vectors``, and return its weight too.

    Missing z-scores are drawn from the linear model that has these ``loadings``.
    """
    rng = generator(0)
    rows = data.rows.some(n_rows, rng)
    product = np.zeros(vectors.shape)
    model = None
    for block in rows.blocks(BLOCK_CELLS):
        z = standardizer.z_scores(standardizer.encode(block.read()))
        if has_missing(z):
            model = model or standardizer.linear_model(loadings)
            z = model.complete(z, model.draw_deviations(len(z), rng))
        product += z.T @ (block.weights[:, None] * (z @ vectors))
    weight = data.rows.weights.sum()
    return product * (weight / rows.weights.sum()), weight


def _add_up_errors(
    standardizer: Standardizer, inference: Inference, n_rows: int, data: Dataset
) -> Array:
    """Return the sum and the number of each z-score's squared errors, in some rows."""
    rows = data.rows.some(n_rows, generator(0))
    measure = ReconstructionErrors(standardizer, inference, len(rows))
    totals = np.zeros((2, len(standardizer.starts)))
    for block in rows.blocks(BLOCK_CELLS):
        v = standardizer.encode(block.read())
        errors = measure.squares(v, inference.conditional.complete(v))
        weights = block.weights / rows.weights.mean()
        totals += weights @ np.array([np.nan_to_num(errors), ~np.isnan(errors)])
    return totals
