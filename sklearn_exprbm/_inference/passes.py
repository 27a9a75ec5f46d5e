"""A model's deterministic functions, in the units of ``X`` and block by block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from .._encoding.encoder import Encoder
from .._encoding.incomplete import cell_blocks, observed_cells
from .._encoding.matrix import (
    AnyMatrix,
    as_dense,
    block_slices,
    float_dtype,
    has_missing,
    read_dense,
    read_rows,
)
from .._engine.cpu.memory import allocate_output
from .._engine.devices import make_engine
from .._engine.interface import Hardware
from .._model.observed import ObservedModel
from .._model.rbm import Model, Products
from .._utils.typing import Array, Matrix
from .completed import Completed, with_flags
from .conditional import Conditional, cell_weights, refuse_missing

# For fewer rows, packing the weights was measured to cost more than the engine saves.
# The packed weights cannot be kept between calls, because a user may edit the weights.
_MIN_ENGINE_ROWS = 128
_NO_COLUMNS = np.empty(0, np.intp)


@dataclass(frozen=True)
class Inference:
    """A fitted layer, which passes rows of any number up and down.

    It computes in an engine where that is faster, and otherwise in NumPy.
    """

    model: Model
    upward: Model  # This has the random units too, which only pass rows up.
    encoder: Encoder
    hardware: Hardware
    rng: np.random.Generator | None = None  # if given, the hidden layer is sampled
    generative: Model | None = None  # the downward weights, if they are untied
    # The weights of an autoencoder are no RBM, so this layer infers missing cells.
    pretrained: "Inference | None" = None

    @property
    def downward(self) -> Model:
        return self.generative or self.model

    @cached_property
    def observed(self) -> ObservedModel:
        return ObservedModel(self.upward, self.encoder.mean)

    @cached_property
    def conditional(self) -> Conditional:
        rbm = self.pretrained or self
        return Conditional(rbm.model, rbm.encoder, self.hardware.n_threads)

    def completed(self, X: AnyMatrix, flagged: Array = _NO_COLUMNS) -> Completed:
        """Give all the rows, as `complete` would, for training to read many times."""
        return Completed(X, self.conditional, flagged)

    def complete(
        self, block: Matrix, dtype: DTypeLike, flagged: Array = _NO_COLUMNS
    ) -> Matrix:
        """Encode rows with missing cells inferred, and flag those of some columns."""
        v = self.encoder.encode(block, dtype)
        filled = self.conditional.means(v, is_quick=True) if has_missing(v) else v
        return with_flags(filled, v, flagged)

    def transform(self, X: AnyMatrix) -> Array:
        dtype = float_dtype(X)
        out = np.empty((X.shape[0], self.upward.hidden.size), dtype)
        if self.encoder.skips_missing:
            for rows in cell_blocks(X, *out.shape):
                out[rows] = self.up_from_cells(self.encoder.read_cells(X, rows, dtype))
            return out
        # The weights were trained in float32, so the engine's precision loses nothing.
        is_fast = suits_engine(X, self.hardware)
        products = self._load(self.upward, len(out), is_fast)
        for rows in block_slices(X.shape[0], self._width):
            v = self._encode(X, rows, np.float32 if is_fast else dtype)
            if v.dtype == dtype:
                self._up(products, v, out[rows])
            else:
                out[rows] = self._up(products, v)
        return out

    def up_from_cells(self, cells: csr_array) -> Array:
        hidden, inputs = self.upward.hidden, self.observed.hidden_inputs(cells)
        if self.rng:
            return hidden.sample(inputs, self.rng)
        return hidden.activation(inputs)

    def inverse_transform(self, H: Matrix) -> Array:
        products = self._products(self.downward, H)
        dtype = float_dtype(H)

        def means(rows: slice) -> Array:
            h = read_dense(H, rows).astype(dtype, copy=False)
            return self.decode(products.visible_inputs(self._trained(h)))

        return self._by_blocks(means, (H.shape[0], self.model.visible.size), dtype)

    def decode(self, inputs: Array) -> Array:
        """Give the means of visible inputs, in the units of ``X``."""
        means = self.model.visible.activation(self.model.clip_inputs(inputs))
        return self.encoder.decode(means)

    def errors(
        self, X: AnyMatrix, per_cell: bool, above: Sequence["Inference"]
    ) -> Array:
        """Measure how far rows are from their reconstructions, by way of any above."""
        if self.encoder.skips_missing and not per_cell:
            return self._errors_of_cells(X, above)
        up = self._products(self.upward, X)
        down = up if self.downward is self.upward else self._products(self.downward, X)
        dtype = float_dtype(X)

        def errors(rows: slice) -> Array:
            h = self._up(up, self._encode(X, rows, dtype))
            h = pass_down(above, pass_up(above, h))
            inputs = self.model.clip_inputs(down.visible_inputs(self._trained(h)))
            v = as_dense(self._encode(X, rows, np.float64))
            if self.encoder.skips_missing:
                offsets = self.encoder.without_row_offsets(observed_cells(v))[1]
                v = v - np.outer(offsets, self.encoder.is_gaussian)
            cells = self.model.visible.divergence(inputs.astype(np.float64), v)
            if per_cell:
                return cells
            if has_missing(v):
                cells = np.where(np.isnan(v), 0, cells) * cell_weights(v, self.encoder)
            return cells.sum(axis=1)

        return self._by_blocks(errors, X.shape if per_cell else X.shape[:1])

    def _errors_of_cells(self, X: AnyMatrix, above: Sequence["Inference"]) -> Array:
        out = np.empty(X.shape[0])
        down = ObservedModel(self.downward, self.encoder.mean)
        for rows in cell_blocks(X, len(out), self.upward.hidden.size):
            cells = self.encoder.read_cells(X, rows, np.float64)
            h = pass_down(above, pass_up(above, self.up_from_cells(cells)))
            out[rows] = down.errors(cells, down.inputs_at(cells, self._trained(h)))
        return out

    def energies(self, X: AnyMatrix, H: Matrix | None = None) -> Array:
        """Give the energy of each pair of rows, or the free energy without ``H``."""

        def energies(rows: slice) -> Array:
            v = as_dense(self._encode(X, rows, np.float64))
            refuse_missing(v, "An energy")
            if H is None:
                return self.model.free_energy(v)
            h = read_dense(H, rows).astype(np.float64)
            return self.model.energy(v, self._trained(h))

        with np.errstate(over="ignore"):  # exponential units can truly overflow
            return self._by_blocks(energies, X.shape[:1]) + self.encoder.log_scale

    def _trained(self, h: Array) -> Array:
        """Drop the random units, which do not act on the visible layer."""
        return np.ascontiguousarray(h[:, : self.model.hidden.size])

    def _products(self, model: Model, X: AnyMatrix) -> Products:
        return self._load(model, X.shape[0], scores_in_engine(X, self.hardware))

    def _load(self, model: Model, n_rows: int, is_fast: bool) -> Products:
        return make_engine(model, n_rows, self.hardware) if is_fast else model

    def _up(self, products: Products, v: Matrix, out: Array | None = None) -> Array:
        if self.encoder.skips_missing:
            return self.up_from_cells(
                self.encoder.without_row_offsets(observed_cells(v))[0]
            )
        if has_missing(v):
            v = self.conditional.means(v, is_quick=True)
        if self.rng is None:
            return products.hidden_means(v, out)
        return np.positive(self.upward.sample_hidden(v, self.rng), out=out)

    def _encode(self, X: AnyMatrix, rows: slice, dtype: DTypeLike) -> Matrix:
        return self.encoder.encode(read_rows(X, rows), dtype)

    @property
    def _width(self) -> int:
        return max(self.upward.weights.shape)

    def _by_blocks(
        self,
        function: Callable[[slice], Array],
        shape: tuple[int, ...],
        dtype: DTypeLike = np.float64,
    ) -> Array:
        out = allocate_output(shape, dtype)
        for rows in block_slices(shape[0], self._width):
            out[rows] = function(rows)
        return out


def suits_engine(X: AnyMatrix, hardware: Hardware) -> bool:
    return hardware.is_gpu or X.shape[0] >= _MIN_ENGINE_ROWS


def scores_in_engine(X: AnyMatrix, hardware: Hardware) -> bool:
    """Keep float64 for errors and likelihoods, whose terms nearly cancel."""
    is_single = hardware.is_gpu or float_dtype(X) == np.float32
    return is_single and suits_engine(X, hardware)


def pass_up(stack: Sequence[Inference], rows: AnyMatrix) -> Array:
    for layer in stack:
        rows = layer.transform(rows)
    return read_dense(rows, slice(None))


def pass_down(stack: Sequence[Inference], rows: Matrix) -> Array:
    for layer in reversed(stack):
        rows = layer.inverse_transform(rows)
    return as_dense(rows)
