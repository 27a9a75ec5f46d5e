"""A layer's hidden values, as a matrix that the layer above can train on."""

from dataclasses import replace

import numpy as np

from .._encoding.incomplete import cell_blocks
from .._encoding.matrix import (
    AnyMatrix,
    LazyMatrix,
    block_slices,
    float_dtype,
    stored_width,
)
from .._engine.devices import make_engine
from .._utils.randomness import generator
from .._utils.typing import Array
from .passes import Inference


class Features(LazyMatrix):
    """Works out rows as they are read, so the matrix is never whole in memory.

    They are the hidden means, or with a ``seed`` new samples on every reading.
    """

    is_cacheable = False

    def __init__(self, X: AnyMatrix, layer: Inference, seed: int | None) -> None:
        self._X, self._samples = X, seed is not None
        self._layer = layer if seed is None else replace(layer, rng=generator(seed))
        self._engine = make_engine(layer.upward, X.shape[0], layer.hardware, seed or 0)
        self._completed = layer.completed(X)
        self.shape = X.shape[0], layer.upward.hidden.size
        self.dtype, self.stored_width = float_dtype(X), stored_width(X)

    def __getitem__(self, rows: slice | Array) -> Array:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self.shape[0]))
        layer, engine, hidden = self._layer, self._engine, self._layer.upward.hidden
        out = np.empty((len(rows), self.shape[1]), np.float32)
        if layer.encoder.skips_missing:
            for some in cell_blocks(self._X, *out.shape):
                cells = layer.encoder.read_cells(self._X, rows[some], np.float32)
                out[some] = hidden.clip(layer.up_from_cells(cells))
            return out
        for some in block_slices(len(rows), self._X.shape[1]):
            v = self._completed[rows[some]]
            if not self._samples:
                engine.hidden_means(v, out[some])
                continue
            for few in engine.chain_groups(v.shape[0]):
                out[some][few] = hidden.clip(engine.sample_hidden(v[few]))
        return out
