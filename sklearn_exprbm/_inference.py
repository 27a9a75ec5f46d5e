"""A model's deterministic functions, in the units of ``X`` and block by block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ._encoding import Encoder, as_dense, block_slices, read_rows
from ._engine import Hardware, make_engine
from ._gaps import Products, cell_weights, complete, has_gaps, refuse_gaps
from ._model import Model
from ._typing import Array, Matrix

_MIN_ENGINE_ROWS = 32  # for fewer, packing the weights costs more than it saves


def float_dtype(X: Matrix) -> np.dtype[np.floating]:
    """Give the type in which ``X`` is computed and its results are returned."""
    is_single = X.dtype.kind == "f" and X.dtype.itemsize == 4
    return np.dtype(np.float32 if is_single else np.float64)


class Untied:
    """Passes up by one set of weights, and down by another."""

    def __init__(self, recognition: Products, generative: Products) -> None:
        self._recognition, self._generative = recognition, generative

    def hidden_means(self, v: Matrix, out: Array | None = None) -> Array:
        return self._recognition.hidden_means(v, out)

    def visible_inputs(self, h: Array) -> Array:
        return self._generative.visible_inputs(h)


@dataclass(frozen=True)
class Inference:
    model: Model
    encoder: Encoder
    hardware: Hardware
    rng: np.random.Generator | None = None  # if given, the hidden layer is sampled
    generative: Model | None = None  # leads down, if other weights do than the model's

    @property
    def downward(self) -> Model:
        return self.generative or self.model

    def complete(self, block: Matrix, dtype: DTypeLike) -> Matrix:
        """Encode rows with missing cells inferred."""
        v = self.encoder.encode(block, dtype)
        if has_gaps(v):
            return complete(v, self._products(v), self.model, self.encoder)
        return v

    def transform(self, X: Matrix) -> Array:
        products, dtype = self._products(X), float_dtype(X)
        out = np.empty((X.shape[0], self.model.hidden.size), dtype)
        for rows in block_slices(X.shape[0], self._width):
            self._up(products, self._encode(X, rows, dtype), out[rows])
        return out

    def inverse_transform(self, H: Matrix) -> Array:
        products, dtype = self._products(H), float_dtype(H)

        def means(rows: slice) -> Array:
            h = as_dense(read_rows(H, rows)).astype(dtype, copy=False)
            inputs = self.model.guard_inputs(products.visible_inputs(h))
            return self.encoder.decode(self.model.visible.activation(inputs))

        return self._by_blocks(means, (H.shape[0], self.model.visible.size), dtype)

    def errors(
        self,
        X: Matrix,
        per_cell: bool = False,
        above: Sequence["Inference"] = (),
    ) -> Array:
        """Measure how far rows are from their reconstructions, by way of any above."""
        products, dtype = self._products(X), float_dtype(X)

        def errors(rows: slice) -> Array:
            h = self._up(products, self._encode(X, rows, dtype))
            h = pass_down(above, pass_up(above, h))
            inputs = self.model.guard_inputs(products.visible_inputs(h))
            v = as_dense(self._encode(X, rows, np.float64))
            cells = self.model.visible.divergence(inputs.astype(np.float64), v)
            if per_cell:
                return cells
            if has_gaps(v):
                cells = np.where(np.isnan(v), 0, cells) * cell_weights(v, self.encoder)
            return cells.sum(axis=1)

        return self._by_blocks(errors, X.shape if per_cell else X.shape[:1])

    def energies(self, X: Matrix, H: Matrix | None = None) -> Array:
        """Give the energy of each pair of rows, or the free energy without ``H``."""

        def energies(rows: slice) -> Array:
            v = as_dense(self._encode(X, rows, np.float64))
            refuse_gaps(v, "An energy")
            if H is None:
                return self.model.free_energy(v)
            return self.model.energy(v, as_dense(read_rows(H, rows)).astype(np.float64))

        with np.errstate(over="ignore"):  # an exponential unit's true value can
            return self._by_blocks(energies, X.shape[:1]) + self.encoder.log_scale

    def suits_engine(self, X: Matrix) -> bool:
        if self.hardware.is_gpu:
            return True
        return float_dtype(X) == np.float32 and X.shape[0] >= _MIN_ENGINE_ROWS

    def _products(self, X: Matrix) -> Products:
        def load(model: Model) -> Products:
            return (
                make_engine(model, X.shape[0], self.hardware)
                if self.suits_engine(X)
                else model
            )

        if self.generative is None:
            return load(self.model)
        return Untied(load(self.model), load(self.generative))

    def _up(self, products: Products, v: Matrix, out: Array | None = None) -> Array:
        v = complete(v, products, self.model, self.encoder)
        if self.rng is None:
            return products.hidden_means(v, out)
        return np.positive(self.model.sample_hidden(v, self.rng), out=out)

    def _encode(self, X: Matrix, rows: slice, dtype: DTypeLike) -> Matrix:
        return self.encoder.encode(read_rows(X, rows), dtype)

    @property
    def _width(self) -> int:
        return max(self.model.weights.shape)

    def _by_blocks(
        self,
        function: Callable[[slice], Array],
        shape: tuple[int, ...],
        dtype: DTypeLike = np.float64,
    ) -> Array:
        out = np.empty(shape, dtype)
        for rows in block_slices(shape[0], self._width):
            out[rows] = function(rows)
        return out


def pass_up(stack: Sequence[Inference], rows: Matrix) -> Array:
    for layer in stack:
        rows = layer.transform(rows)
    return as_dense(rows)


def pass_down(stack: Sequence[Inference], rows: Matrix) -> Array:
    for layer in reversed(stack):
        rows = layer.inverse_transform(rows)
    return as_dense(rows)
