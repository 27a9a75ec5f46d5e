"""A layer's hidden values, as the training data of the layer above."""

import numpy as np

from ._encoding import block_slices, read_rows, stored_width
from ._engine import make_engine
from ._gaps import complete
from ._inference import Inference, float_dtype
from ._typing import Array, Matrix


class Features:
    """A matrix that is worked out as its rows are read, so it is never held whole.

    It holds the hidden means, or with a ``seed`` new samples on every reading.
    """

    def __init__(self, X: Matrix, layer: Inference, seed: int | None) -> None:
        self._X, self._layer, self._samples = X, layer, seed is not None
        self._engine = make_engine(layer.model, X.shape[0], layer.hardware, seed or 0)
        self.shape = X.shape[0], layer.model.hidden.size
        self.dtype, self.stored_width = float_dtype(X), stored_width(X)

    def __getitem__(self, rows: slice | Array) -> Array:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self.shape[0]))
        model, encoder, engine = self._layer.model, self._layer.encoder, self._engine
        out = np.empty((len(rows), self.shape[1]), np.float32)
        for some in block_slices(len(rows), self._X.shape[1]):
            v = encoder.encode(read_rows(self._X, rows[some]), np.float32)
            v = complete(v, engine, model, encoder)
            if not self._samples:
                engine.hidden_means(v, out[some])
                continue
            for few in engine.chain_groups(v.shape[0]):
                out[some][few] = model.hidden.clip(engine.sample_hidden(v[few]))
        return out
