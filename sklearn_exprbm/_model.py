"""An RBM's parameters on encoded columns, and its functions in NumPy."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from ._layer import Layer
from ._typing import Array, Matrix
from .units import Gaussian


class Independent(NamedTuple):
    """The inputs of unconnected units that have the data's means."""

    visible: Array
    hidden: Array


@dataclass
class Model:
    """The parameters of an RBM, uncentred.

    The hidden input is ``hidden_bias + (v / noise_variance) @ weights``, and the
    visible input ``visible_bias + h @ weights.T``.
    """

    visible: Layer
    hidden: Layer
    weights: Array  # visible x hidden
    visible_bias: Array
    hidden_bias: Array
    noise_variance: Array  # 1 unless the column is Gaussian
    # The guard: where visible values are clipped, so that no chain or outlier runs
    # away. The energies are those of the model without it.
    low: Array
    high: Array

    @property
    def parameters(self) -> dict[str, Array]:
        """The fields that training changes."""
        names = ("weights", "visible_bias", "hidden_bias", "noise_variance")
        return {name: getattr(self, name) for name in names}

    def unguarded(self) -> Self:
        unbounded = np.full(self.visible.size, np.inf)
        return replace(self, low=-unbounded, high=unbounded)

    def hidden_inputs(self, v: Matrix) -> Array:
        return v @ self._upward_weights + self.hidden_bias

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array:
        inputs = self.hidden_inputs(self._guarded(v))
        return np.positive(self.hidden.activation(self.hidden.limit(inputs)), out=out)

    def sample_hidden(self, v: Matrix, rng: np.random.Generator) -> Array:
        inputs = self.hidden_inputs(self._guarded(v))
        return self.hidden.sample(self.hidden.limit(inputs), rng)

    def visible_inputs(self, h: Array) -> Array:
        return h @ self.weights.T + self.visible_bias

    def guard_inputs(self, inputs: Array) -> Array:
        """Clip visible inputs, so that their means stay within the guard."""
        return np.clip(inputs, *self._input_guard)

    def free_energy(self, v: Array) -> Array:
        v = self.visible.clip(v)
        hidden_terms = self.hidden.antiderivative(self.hidden_inputs(v))
        return self._visible_energy(v) - hidden_terms.sum(axis=1)

    def energy(self, v: Array, h: Array) -> Array:
        v, h = self.visible.clip(v), self.hidden.clip(h)
        hidden_terms = self.hidden.base_energy(h) - h * self.hidden_inputs(v)
        return self._visible_energy(v) + hidden_terms.sum(axis=1)

    def log_conditionals(self, v: Array, h: Array) -> Array:
        """Give each cell's log-probability given hidden values, for exact units."""
        x, is_gaussian = self.visible_inputs(h), self.visible.mask(Gaussian)
        noise = np.sqrt(self.noise_variance, dtype=np.float64)
        # A Gaussian cell is a standard one at an input of zero.
        v, x = np.where(is_gaussian, (v - x) / noise, v), np.where(is_gaussian, 0, x)
        return -self.visible.misfit(x, v) - self.visible.base_energy(v) - np.log(noise)

    def _visible_energy(self, v: Array) -> Array:
        is_gaussian = self.visible.mask(Gaussian)
        bias, noise = self.visible_bias, np.sqrt(self.noise_variance)
        terms = self.visible.base_energy((v - is_gaussian * bias) / noise)
        terms += np.where(is_gaussian, np.log(noise), -bias * v)
        return terms.sum(axis=1)

    def _guarded(self, v: Matrix) -> Matrix:
        low, high = self.low.astype(v.dtype), self.high.astype(v.dtype)
        if not issparse(v):
            return np.clip(v, low, high)
        values = np.clip(v.data, low[v.indices], high[v.indices])
        return csr_array((values, v.indices, v.indptr), shape=v.shape)

    @cached_property
    def _upward_weights(self) -> Array:
        if (self.noise_variance == 1).all():
            return self.weights
        return self.weights / self.noise_variance[:, None]

    @cached_property
    def _input_guard(self) -> tuple[Array, Array]:
        layer = self.visible
        lowest, highest = layer.bounds
        low = np.where(self.low > lowest, layer.inverse(layer.clip(self.low)), -np.inf)
        high = layer.inverse(layer.clip(self.high))
        return low, np.where(self.high < highest, high, np.inf)
