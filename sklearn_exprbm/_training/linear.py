"""The linear model that an RBM contains, which is factor analysis.

The covariance of the encoded columns is taken to be ``L L' + diag(noise)``. The
covariance itself is never formed. Each step only multiplies it by a few vectors, which
keeps sparse rows sparse, and is a sum that the shards of a cluster can share.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.table import as_dense, has_missing
from .._utils.randomness import generator
from .._utils.typing import Array
from .dataset import Dataset, Source

_MAX_ROWS = 5000  # Training goes on to refine the model on all the rows.
_BLOCK_CELLS = 2**18
_N_STEPS = 16
_SETTLING_STEPS = 3  # In these last steps, the axes catch up with the noise.
_EXTRA_AXES = 10  # They speed up the convergence (Halko, Martinsson and Tropp 2011).


class LinearModel(NamedTuple):
    """The principal axes of the columns, after each is divided by its noise."""

    noise: Array  # This is the variance of each column that the factors leave.
    axes: Array  # These are orthonormal, with a column for each factor.
    variances: Array  # A variance of 1 along an axis is noise alone.

    @property
    def loadings(self) -> Array:
        """The covariance ``L`` of the columns with factors of unit variance."""
        return np.sqrt(self.noise)[:, None] * self.axes * np.sqrt(self.variances - 1)

    def draw_missing(self, deviations: Array, rng: np.random.Generator) -> Array:
        """Draw the cells that are NaN, in rows less their means, given the others."""
        is_known = ~np.isnan(deviations)
        loadings = self.loadings
        scaled = loadings / self.noise[:, None]
        precisions = np.tensordot(is_known, scaled[:, :, None] * loadings[:, None], 1)
        precisions += np.eye(loadings.shape[1])
        # Perturbing the prior and the cells makes the posterior mean a posterior draw.
        noise = np.sqrt(self.noise) * rng.normal(size=(2, *deviations.shape))
        pull = np.where(is_known, deviations + noise[0], 0) @ scaled
        pull += rng.normal(size=pull.shape)
        factors = np.linalg.solve(precisions, pull[:, :, None])[:, :, 0]
        return np.where(is_known, deviations, factors @ loadings.T + noise[1])


def fit_linear_model(
    data: Source,
    encoder: Encoder,
    n_factors: int,
    noise_range: tuple[Array, Array],
    shares_noise: bool,
    seed: int,
) -> LinearModel:
    """Fit factors by subspace iteration, with missing cells drawn anew in each step.

    If the columns share their noise, the model is probabilistic PCA.
    """
    floor, ceiling = noise_range
    is_learned = floor < ceiling
    noise = ceiling
    n_axes = min(n_factors + _EXTRA_AXES, len(noise))
    basis = np.linalg.qr(generator(seed).normal(size=(len(noise), n_axes)))[0]
    model = LinearModel(noise, basis[:, :n_factors], np.ones(n_axes)[:n_factors])
    n_rows = _MAX_ROWS // data.n_shards + 1
    for step in range(_N_STEPS):
        deviations = np.sqrt(noise)[:, None]
        multiply = partial(
            _covariance_times, basis / deviations, model, encoder, n_rows
        )
        product = data.reduce(multiply, np.add)
        variances, rotation = np.linalg.eigh(basis.T @ (product / deviations))
        largest = np.argsort(-variances)[:n_factors]
        axes = basis @ rotation[:, largest]
        model = LinearModel(noise, axes, variances[largest].clip(1))

        if step < _N_STEPS - _SETTLING_STEPS:
            unexplained = encoder.variance - (model.loadings**2).sum(axis=1)
            if shares_noise and is_learned.any():
                unexplained = unexplained[is_learned].mean()
            noise = np.clip(unexplained, floor, ceiling)
        basis = np.linalg.qr(product / np.sqrt(noise)[:, None])[0]
    return model


def _covariance_times(
    vectors: Array, model: LinearModel, encoder: Encoder, n_rows: int, data: Dataset
) -> Array:
    """Give one shard's share of the covariance of the columns, times some vectors."""
    rng = generator(0)
    rows = data.rows.some(n_rows, rng)
    share = data.rows.weights.sum() / encoder.statistics.total_weight
    product = np.zeros(vectors.shape)
    for block in rows.blocks(_BLOCK_CELLS):
        v = encoder.encode(block.read(), np.float64)
        if has_missing(v):
            v = encoder.mean + model.draw_missing(as_dense(v) - encoder.mean, rng)
        # The means are taken out of the products, since that would fill sparse rows.
        scores = block.weights[:, None] * (v @ vectors - encoder.mean @ vectors)
        product += v.T @ scores - np.outer(encoder.mean, scores.sum(axis=0))
    return share * product / rows.weights.sum()
