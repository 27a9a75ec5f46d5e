"""An RBM over each row's observed cells alone (Salakhutdinov, Mnih and Hinton 2007).

All rows share the weights. A row's cells, less their columns' means, stand in for the
missing ones too, so they reach the hidden units with a gain::

    input = bias + means @ W + gain * (v[observed] - means[observed]) @ W[observed]

Values and means are divided by their dispersion there, as in any `Model`. The gain is 1
for a whole row. In training it also multiplies the variance of the hidden samples,
since a row with few cells says less. Rows come as CSR, which stores the observed cells.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .._utils.typing import Array
from .rbm import Model, SufficientStatistics

# This many cells at their columns' means are added to each row, which shrinks the
# guesses for a short one. From 5 to 40, ratings are predicted about equally well.
_PRIOR_CELLS = 10
# The feedback stretches a prediction by 1 / (1 - feedback), so at most twofold.
_MAX_FEEDBACK = 0.5
_CACHED_CELLS = 2**17  # This many gathered weights stay in the cache.


def gain(n_cells: Any, n_columns: int) -> Any:
    """Return the factor by which this many observed cells stand in for a whole row."""
    return (n_columns + _PRIOR_CELLS) / (n_cells + _PRIOR_CELLS)


def row_gains(cells: csr_array) -> Array:
    return gain(np.diff(cells.indptr), cells.shape[1])


def row_numbers(cells: csr_array) -> Array:
    """Return the row of each stored cell."""
    return np.repeat(np.arange(cells.shape[0]), np.diff(cells.indptr))


def with_values(cells: csr_array, values: Array) -> csr_array:
    """Store other values in the same cells."""
    return csr_array((values, cells.indices, cells.indptr), cells.shape)


def mean_inputs(model: Model, means: Array) -> Array:
    """Return what the columns' means add to the hidden inputs."""
    return np.einsum("ij,i->j", model.weights, means / model.visible.dispersion)


@dataclass
class ObservedModel:
    """A model, and the means of its visible columns."""

    model: Model
    means: Array

    def hidden_inputs(self, cells: csr_array) -> Array:
        model = self.model
        columns = cells.indices
        values = cells.data.clip(model.low[columns], model.high[columns])
        values = (values - self.means[columns]) / model.visible.dispersion[columns]
        # Matching the weights' type spares SciPy a copy of them.
        sums = with_values(cells, values.astype(model.weights.dtype)) @ model.weights
        return model.hidden.limit(self._centred_bias + row_gains(cells)[:, None] * sums)

    def hidden_means(self, cells: csr_array) -> Array:
        return self.model.hidden.activation(self.hidden_inputs(cells))

    def hidden_values(self, cells: csr_array, rng: np.random.Generator | None) -> Array:
        """Return samples of the hidden layer, or its means if there is no ``rng``."""
        if rng is None:
            return self.hidden_means(cells)
        return self.model.hidden.sample(self.hidden_inputs(cells), rng)

    def predict(self, cells: csr_array, shrink: Callable[[Array], Array]) -> Array:
        """Return each column's mean, as if it were the next cell to be observed.

        In training, a cell moves the hidden units that then reconstruct it. A missing
        cell lacks that feedback, so its reconstruction falls short. To first order, the
        mean's distance from the column's own is ``1 / (1 - feedback)`` times as large.
        """
        model = self.model
        x = self.hidden_inputs(cells)
        h = model.hidden.activation(x).astype(model.weights.dtype)
        slopes = row_gains(cells)[:, None] * model.hidden.variance(x)
        inputs = model.clip_inputs(shrink(model.visible_inputs(h)))
        feedback = slopes.astype(h.dtype) @ self._squared_weights.T
        feedback = np.minimum(feedback * model.visible.variance(inputs), _MAX_FEEDBACK)
        distance = model.visible.activation(inputs) - self.means
        return self.means + distance / (1 - feedback)

    def inputs_at(self, cells: csr_array, h: Array) -> Array:
        """Return the visible input at each stored cell, given its row of ``h``."""
        weights = self.model.weights
        columns = cells.indices
        rows = row_numbers(cells)
        h = h.astype(weights.dtype)
        out = np.empty(cells.nnz)
        step = max(_CACHED_CELLS // h.shape[1], 1)
        for first in range(0, cells.nnz, step):
            some = slice(first, first + step)
            out[some] = np.einsum("ij,ij->i", weights[columns[some]], h[rows[some]])
        return self.model.clip_inputs(out + self.model.visible.bias[columns], columns)

    def divergences(self, cells: csr_array, inputs: Array) -> Array:
        """Return each stored cell's divergence from its input."""
        values = cells.data.astype(np.float64)
        terms = np.empty(cells.nnz)
        for unit, columns in self.model.visible.columns.items():
            own = np.isin(cells.indices, columns, kind="table")
            terms[own] = unit.divergence(inputs[own], values[own])
        return terms

    def errors(self, cells: csr_array, inputs: Array) -> Array:
        """Add up each row's divergences, and scale the sum to that of a whole row."""
        n_rows, n_columns = cells.shape
        sums = np.bincount(row_numbers(cells), self.divergences(cells, inputs), n_rows)
        return sums * n_columns / np.maximum(np.diff(cells.indptr), 1)

    def statistics(self, blocks: Iterable[tuple[Any, Array]]) -> SufficientStatistics:
        """Estimate the statistics that the rows would have if they were complete.

        Near its means the visible layer is linear in the hidden one, so the covariance
        of the two layers is ``f'(means) * W @ cov(h)``.
        """
        model = self.model
        mean = np.zeros(model.hidden.size)
        squares = np.outer(mean, mean)
        for cells, weights in blocks:
            x = self.hidden_inputs(cells)
            h = model.hidden.activation(x)
            noise = model.hidden.variance(x)
            mean += np.einsum("i,ij->j", weights, h)
            squares += (h.T * weights) @ h
            squares += np.diag(np.einsum("i,ij->j", weights * row_gains(cells), noise))
        covariance = (squares - np.outer(mean, mean)).astype(np.float32)
        means = self.means.astype(np.float32)
        mean = mean.astype(np.float32)
        products = model.weights.astype(np.float32, copy=False) @ covariance
        products *= model.visible.variance(model.visible.finite_inverse(means))[:, None]
        if means.any():  # Otherwise this spares an array as large as the weights.
            products += np.outer(means, mean)
        return SufficientStatistics(means, mean, products)

    @cached_property
    def _centred_bias(self) -> Array:
        return self.model.hidden.bias + mean_inputs(self.model, self.means)

    @cached_property
    def _squared_weights(self) -> Array:
        weights = self.model.weights
        return weights**2 / self.model.visible.dispersion[:, None].astype(weights.dtype)
