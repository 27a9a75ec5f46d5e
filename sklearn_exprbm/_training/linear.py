"""Fitting factor analysis, which is the linear model that an RBM contains.

The covariance of the columns is never formed. Each step only multiplies it by a few
vectors, which keeps sparse rows sparse, and is a sum that a cluster's shards can share.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.matrix import as_dense, has_missing
from .._model.linear import LinearModel
from .._utils.randomness import generator
from .._utils.typing import Array
from .dataset import Dataset, Source

MAX_ROWS = 5000  # Training goes on to refine the model on all the rows.
_BLOCK_CELLS = 2**18  # A block is multiplied twice, so it should stay in the cache.
_SETTLING_STEPS = 3  # In these last steps, the axes catch up with the noise.
_EXTRA_AXES = 10  # They speed up the convergence (Halko, Martinsson and Tropp 2011).


class Moments(NamedTuple):
    """What a step needs of the rows, once their missing cells have been drawn."""

    mean: Array
    variance: Array
    product: Array  # This is the covariance times some vectors.


def fit_linear_model(
    measure: Callable[[Array, LinearModel], Moments],
    mean: Array,
    n_factors: int,
    noise_range: tuple[Array, Array],
    rng: np.random.Generator,
    n_steps: int = 16,
    shares_noise: bool = False,
    least_ratio: float = 0.0,
) -> LinearModel:
    """Fit factors by subspace iteration, from independent columns with this mean.

    ``measure`` takes the vectors, and the model from which to draw missing cells. If
    the columns share their noise, the result is probabilistic PCA. A step leaves
    each column at least the ``least_ratio`` of its noise.
    """
    floor, ceiling = noise_range
    is_learned = floor < ceiling
    noise = ceiling
    n_axes = min(n_factors + _EXTRA_AXES, len(noise))
    basis = np.linalg.qr(rng.normal(size=(len(noise), n_axes)))[0]
    model = LinearModel(mean, noise, basis[:, :1], np.ones(1))
    for step in range(n_steps):
        # Divided by their noise, the columns have their factors as principal axes.
        vectors = basis / np.sqrt(noise)[:, None]
        mean, variance, product = measure(vectors, model)
        variances, rotation = np.linalg.eigh(vectors.T @ product)
        largest = np.argsort(-variances)[:n_factors]
        axes = basis @ rotation[:, largest]
        model = LinearModel(mean, noise, axes, variances[largest].clip(1))

        # The noise is what those factors leave of each column's variance.
        if step < n_steps - _SETTLING_STEPS:
            unexplained = variance - (model.loadings**2).sum(axis=1)
            if shares_noise and is_learned.any():
                unexplained = unexplained[is_learned].mean()
            noise = np.clip(
                unexplained, np.maximum(floor, least_ratio * noise), ceiling
            )
        basis = np.linalg.qr(product / np.sqrt(noise)[:, None])[0]
    return model


def measure_encoded(
    data: Source, encoder: Encoder, vectors: Array, model: LinearModel
) -> Moments:
    """Measure the encoded columns, on some rows of each shard."""
    n_rows = data.per_shard(MAX_ROWS)
    multiply = partial(_covariance_times, vectors, model, encoder, n_rows)
    return Moments(encoder.mean, encoder.variance, data.reduce(multiply, np.add))


def _covariance_times(
    vectors: Array, model: LinearModel, encoder: Encoder, n_rows: int, data: Dataset
) -> Array:
    """Return one shard's share of the covariance of the columns, times some vectors."""
    rng = generator(0)
    rows = data.rows.some(n_rows, rng)
    share = data.rows.weights.sum() / encoder.statistics.total_weight
    product = np.zeros(vectors.shape)
    for block in rows.blocks(_BLOCK_CELLS):
        v = encoder.encode(block.read(), np.float64)
        if has_missing(v):
            v = model.complete(as_dense(v), model.draw_deviations(len(block), rng))
        # The means are taken out of the products, since that would fill sparse rows.
        scores = block.weights[:, None] * (v @ vectors - encoder.mean @ vectors)
        product += v.T @ scores - np.outer(encoder.mean, scores.sum(axis=0))
    return share * product / rows.weights.sum()
