"""Passes up and down a model, in the units of ``X`` and block by block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from .._encoding.encoder import Encoder
from .._encoding.matrix import (
    AnyMatrix,
    as_dense,
    block_slices,
    float_dtype,
    has_missing,
    read_dense,
)
from .._engine.cpu.memory import allocate_output
from .._engine.devices import make_engine
from .._engine.interface import Engine, Hardware
from .._model.rbm import Model, Products
from .._utils.typing import Array, Matrix
from .conditional import Conditional, cell_weights, refuse_missing
from .lazy import Completed, Features

# For fewer rows, packing the weights was measured to cost more than the engine saves.
# The packed weights cannot be kept between calls, because a user may edit the weights.
_MIN_ENGINE_ROWS = 128


@dataclass(frozen=True)
class Inference:
    """A fitted layer, which passes rows of any number up and down.

    It computes in an engine where that is faster, and otherwise in NumPy.
    """

    model: Model  # This is the RBM, which has the trained units alone.
    upward: Model  # This has the random units too, which only pass rows up.
    encoder: Encoder
    hardware: Hardware
    rng: np.random.Generator | None = None  # With this, the way up gives samples.
    generative: Model | None = None  # Fine-tuning gives the way down its own weights.
    # The weights of an autoencoder are no RBM, so this layer infers missing cells.
    pretrained: "Inference | None" = None

    @property
    def downward(self) -> Model:
        return self.generative or self.model

    @cached_property
    def conditional(self) -> Conditional:
        rbm = self.pretrained or self
        return Conditional(rbm.model, rbm.encoder, self.hardware.n_threads)

    def complete(self, block: Matrix, dtype: DTypeLike) -> Matrix:
        """Encode rows, with their missing cells inferred."""
        return self.conditional.complete(self.encoder.encode(block, dtype))

    def transform(self, X: AnyMatrix) -> Array:
        """Return the hidden means, or samples if there is an ``rng``."""
        out = np.empty((X.shape[0], self.upward.hidden.size), float_dtype(X))
        # The weights were trained in float32, so the engine's precision loses nothing.
        in_engine = suits_engine(X, self.hardware)
        dtype = np.float32 if in_engine else out.dtype
        products = self._products(self.upward, X, in_engine)
        for rows in self._blocks(X):
            v = self.encoder.encode_rows(X, rows, dtype)
            if dtype == out.dtype:  # Writing in place saves a pass over the features.
                self._pass_up(products, v, out[rows])
            else:
                out[rows] = self._pass_up(products, v)
        return out

    def features(self, X: AnyMatrix, seed: int | None) -> Features:
        """Return the hidden means, or with a ``seed`` samples, for training on."""
        engine = make_engine(self.upward, X.shape[0], self.hardware, seed or 0)
        completed = Completed(X, self.conditional)

        def pass_rows_up(rows: Array, out: Array) -> None:
            for some in block_slices(len(rows), X.shape[1]):
                v = completed[rows[some]]
                if seed is None:
                    engine.hidden_means(v, out[some])
                else:
                    out[some] = self.upward.hidden.clip(sample_hidden(engine, v))

        return Features(X, self.upward.hidden.size, pass_rows_up)

    def inverse_transform(self, H: Matrix) -> Array:
        out = allocate_output((H.shape[0], self.model.visible.size), float_dtype(H))
        products = self._products(self.downward, H, scores_in_engine(H, self.hardware))
        for rows in self._blocks(H):
            h = read_dense(H, rows).astype(out.dtype, copy=False)
            out[rows] = self.decode(products.visible_inputs(self._trained(h)))
        return out

    def decode(self, inputs: Array) -> Array:
        """Return the means of visible inputs, in the units of ``X``."""
        means = self.model.visible.activation(self.model.clip_inputs(inputs))
        return self.encoder.decode(means)

    def errors(
        self, X: AnyMatrix, per_cell: bool, above: Sequence["Inference"]
    ) -> Array:
        """Measure how far rows are from their reconstructions, by way of any above.

        A missing cell's error is NaN, and a row's sum is scaled to a complete row's.
        """
        out = allocate_output(X.shape if per_cell else X.shape[:1], np.float64)
        in_engine = scores_in_engine(X, self.hardware)
        up = down = self._products(self.upward, X, in_engine)
        if self.downward is not self.upward:
            down = self._products(self.downward, X, in_engine)
        for rows in self._blocks(X):
            h = self._pass_up(up, self.encoder.encode_rows(X, rows, float_dtype(X)))
            h = pass_down(above, pass_up(above, h))
            inputs = self.model.clip_inputs(down.visible_inputs(self._trained(h)))
            v = self.encoder.encode_dense(X, rows, np.float64)
            cells = self.model.visible.divergence(inputs.astype(np.float64), v)
            if has_missing(v) and not per_cell:
                cells = np.where(np.isnan(v), 0, cells) * cell_weights(v, self.encoder)
            out[rows] = cells if per_cell else cells.sum(axis=1)
        return out

    def energies(self, X: AnyMatrix, H: Matrix | None = None) -> Array:
        """Return the energy of each pair of rows, or the free energy without ``H``."""
        out = np.empty(X.shape[0])
        for rows in self._blocks(X):
            v = self.encoder.encode_dense(X, rows, np.float64)
            refuse_missing(v, "An energy")
            with np.errstate(over="ignore"):  # Exponential units can truly overflow.
                if H is None:
                    out[rows] = self.model.free_energy(v)
                else:
                    h = read_dense(H, rows).astype(np.float64)
                    out[rows] = self.model.energy(v, self._trained(h))
        return out + self.encoder.log_scale

    def _blocks(self, X: AnyMatrix) -> Iterator[slice]:
        """Cut the rows into blocks of a size that suits both layers."""
        return block_slices(X.shape[0], max(self.upward.weights.shape))

    def _products(self, model: Model, X: AnyMatrix, in_engine: bool) -> Products:
        return make_engine(model, X.shape[0], self.hardware) if in_engine else model

    def _pass_up(
        self, products: Products, v: Matrix, out: Array | None = None
    ) -> Array:
        v = self.conditional.complete(v)
        if self.rng is None:
            return products.hidden_means(v, out)
        # This is the identity, which copies the samples only if there is an ``out``.
        return np.positive(self.upward.sample_hidden(v, self.rng), out=out)

    def _trained(self, h: Array) -> Array:
        """Drop the random units, which do not act on the visible layer."""
        return np.ascontiguousarray(h[:, : self.model.hidden.size])


def suits_engine(X: AnyMatrix, hardware: Hardware) -> bool:
    return hardware.is_gpu or X.shape[0] >= _MIN_ENGINE_ROWS


def scores_in_engine(X: AnyMatrix, hardware: Hardware) -> bool:
    """Keep float64 for errors and likelihoods, whose terms nearly cancel."""
    is_single = hardware.is_gpu or float_dtype(X) == np.float32
    return is_single and suits_engine(X, hardware)


def sample_hidden(engine: Engine, v: Matrix) -> Array:
    """Sample the hidden layer for more rows than the engine may hold at once."""
    groups = engine.chain_groups(v.shape[0])
    return np.vstack([engine.sample_hidden(v[rows]) for rows in groups])


def pass_up(stack: Sequence[Inference], rows: AnyMatrix) -> Array:
    for layer in stack:
        rows = layer.transform(rows)
    return read_dense(rows, slice(None))


def pass_down(stack: Sequence[Inference], rows: Matrix) -> Array:
    for layer in reversed(stack):
        rows = layer.inverse_transform(rows)
    return as_dense(rows)
