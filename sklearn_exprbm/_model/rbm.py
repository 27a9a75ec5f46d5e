"""An RBM's parameters on encoded columns, and its functions in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from .._utils.typing import Array, Matrix
from .layer import Layer

_ALL = slice(None)


class Products(Protocol):
    """A model's two passes, in NumPy or in the engine."""

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array: ...

    def visible_inputs(self, h: Array) -> Array: ...


class Independent(NamedTuple):
    """The inputs of unconnected units that have the data's means."""

    visible: Array
    hidden: Array


class SufficientStatistics(NamedTuple):
    """The means of encoded rows ``v``, of their hidden means ``h``, and of ``v h'``.

    They are the "rates" of rates-FPCD, which keeps its chains close to them.
    """

    visible: Array
    hidden: Array
    products: Array

    def blend(self, other: Sequence[Array], share: float) -> "SufficientStatistics":
        """Move each statistic this share of the way to the other's."""
        pairs = zip(self, other, strict=True)
        part = np.float32(share)
        return SufficientStatistics(*(old + part * (new - old) for old, new in pairs))

    def rescale(self, factor: Array, shift: Array) -> "SufficientStatistics":
        """Return the statistics of the columns ``factor * v + shift``."""
        if (factor == 1).all() and not shift.any():
            # This saves a copy of the products, which are as large as the weights.
            return self
        factor = factor.astype(np.float32)
        shift = shift.astype(np.float32)
        products = factor[:, None] * self.products + np.outer(shift, self.hidden)
        return self._replace(visible=factor * self.visible + shift, products=products)


@dataclass
class Model:
    """Two layers and the weights between them, uncentred.

    The hidden input is ``hidden.bias + (v / visible.dispersion) @ weights``, and the
    visible input ``visible.bias + h @ weights.T``.

    Visible values are clipped to ``low`` and ``high``, so that no chain or outlier runs
    away. The energies are those of the model without that clipping.
    """

    visible: Layer
    hidden: Layer
    weights: Array  # It has a row for each visible unit.
    low: Array
    high: Array

    @classmethod
    def of(cls, visible: Layer, hidden: Layer, weights: Array) -> Self:
        """Make a model that clips nothing."""
        unbounded = np.full(visible.size, np.inf)
        return cls(visible, hidden, weights, -unbounded, unbounded)

    @property
    def parameters(self) -> dict[str, Array]:
        """All that training changes, under names such as ``"visible_bias"``."""
        return {"weights": self.weights} | {
            f"{side}_{name}": values
            for side in ("visible", "hidden")
            for name, values in getattr(self, side).parameters.items()
        }

    def with_parameters(self, **parameters: Array) -> Self:
        """Return a copy in which some of the `parameters` are replaced."""
        model = replace(self, weights=parameters.pop("weights", self.weights))
        for key, values in parameters.items():
            side, name = key.split("_", 1)
            setattr(model, side, getattr(model, side).with_parameters(**{name: values}))
        return model

    def first_units(self, hidden: Layer) -> Self:
        """Drop the hidden units that follow those of this layer."""
        kept = {k: x[: hidden.size] for k, x in self.hidden.parameters.items()}
        weights = np.ascontiguousarray(self.weights[:, : hidden.size])
        return replace(self, hidden=hidden.with_parameters(**kept), weights=weights)

    def is_finite(self) -> bool:
        return all(np.isfinite(values).all() for values in self.parameters.values())

    def unclipped(self) -> Self:
        """Return the model that the energies describe, which clips nothing."""
        return self.of(self.visible, self.hidden, self.weights)

    def hidden_inputs(self, v: Matrix) -> Array:
        """Compute the hidden inputs of rows as they are, without clipping."""
        return v @ self.upward_weights + self.hidden.bias

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array:
        """Compute the hidden means of rows, after clipping them as the engines do."""
        means = self.hidden.activation(self._limited_inputs(v))
        return np.positive(means, out=out)

    def sample_hidden(self, v: Matrix, rng: np.random.Generator) -> Array:
        return self.hidden.sample(self._limited_inputs(v), rng)

    def visible_inputs(self, h: Array) -> Array:
        return h @ self.weights.T + self.visible.bias

    def clip_inputs(self, inputs: Array, columns: Array | slice = _ALL) -> Array:
        """Clip visible inputs, so that their means stay from ``low`` to ``high``."""
        return np.clip(inputs, *(edge[columns] for edge in self.input_range))

    def free_energy(self, v: Array) -> Array:
        """Compute each row's energy with the hidden layer summed out."""
        v = self.visible.clip(v)
        hidden_terms = self.hidden.antiderivative(self.hidden_inputs(v))
        return self.visible.energy(v) - hidden_terms.sum(axis=1)

    def energy(self, v: Array, h: Array) -> Array:
        """Compute the energy of each pair of rows, moved within the units' bounds."""
        v = self.visible.clip(v)
        h = self.hidden.clip(h)
        hidden_terms = self.hidden.base_energy(h) - h * self.hidden_inputs(v)
        return self.visible.energy(v) + hidden_terms.sum(axis=1)

    def statistics(self, v: Array, weights: Array) -> SufficientStatistics:
        """Average over a few rows. An engine does it for many."""
        shares = weights / weights.sum()
        h = self.hidden_means(v)
        means = (shares @ v, shares @ h, v.T * shares @ h)
        return SufficientStatistics(*(x.astype(np.float32) for x in means))

    @cached_property
    def upward_weights(self) -> Array:
        """The weights that multiply visible values as they are."""
        dispersion = self.visible.dispersion[:, None]
        return self.weights if (dispersion == 1).all() else self.weights / dispersion

    def _limited_inputs(self, v: Matrix) -> Array:
        """Return the hidden inputs of clipped rows, within the hidden units' limits."""
        low = self.low.astype(v.dtype)
        high = self.high.astype(v.dtype)
        # Only the stored cells are clipped, which keeps the matrix sparse.
        if issparse(v):
            values = np.clip(v.data, low[v.indices], high[v.indices])
            v = csr_array((values, v.indices, v.indptr), shape=v.shape)
        else:
            v = np.clip(v, low, high)
        return self.hidden.limit(self.hidden_inputs(v))

    @cached_property
    def input_range(self) -> tuple[Array, Array]:
        """The visible inputs at which the means are ``low`` and ``high``."""
        layer = self.visible
        lowest, highest = layer.bounds
        # Where a unit's own bound is the tighter one, its input needs no limit.
        low = np.where(self.low > lowest, layer.inverse(layer.clip(self.low)), -np.inf)
        high = layer.inverse(layer.clip(self.high))
        return low, np.where(self.high < highest, high, np.inf)
