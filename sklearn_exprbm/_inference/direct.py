"""Features straight from the public weights, with no model made for the call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from .._encoding.encoder import Encoder
from .._encoding.table import (
    as_dense,
    block_slices,
    float_dtype,
    has_missing,
    read_rows,
)
from .._engine.cpu.doubles import SparseDoubles, compress_if_sparse
from .._model.layer import Layer
from .._utils.typing import Array, Matrix

_MIN_PACKED_ROWS = 128  # for fewer, packing the weights costs more than it saves


@dataclass
class DirectPass:
    """Works out ``f(X @ weights + bias)`` in the units of ``X``."""

    weights: Array
    bias: Array
    hidden: Layer
    encoder: Encoder
    n_threads: int | None

    def transform(self, X: Matrix, infer: Callable[[Matrix], Array]) -> Array:
        """Give the hidden means. Blocks with missing cells are left to ``infer``."""
        out = np.empty((X.shape[0], self.hidden.size), float_dtype(X))
        is_long = len(out) >= _MIN_PACKED_ROWS
        for rows in block_slices(len(out), max(self.weights.shape)):
            block = self._compress(read_rows(X, rows), is_long)
            if has_missing(block):
                out[rows] = infer(block.astype(out.dtype))
            elif issparse(block) and is_long:
                self._packed.write_means(self._clip(block), out[rows])
            else:
                dtype = np.promote_types(out.dtype, self.weights.dtype)
                inputs = self._clip(block).astype(dtype, copy=False) @ self.weights
                inputs += self.bias
                out[rows] = self.hidden.activation(self.hidden.limit(inputs))
        return out

    @cached_property
    def _packed(self) -> SparseDoubles:
        return SparseDoubles(self.weights, self.bias, self.hidden, self.n_threads)

    def _compress(self, block: Any, is_long: bool) -> Matrix:
        """Give rows as CSR where that is faster, and clipping leaves zeros alone."""
        if not self.encoder.allows_zeros:
            return as_dense(block)
        return compress_if_sparse(block) if is_long and not issparse(block) else block

    def _clip(self, block: Any) -> Any:
        low, high = self.encoder.limits
        if isinstance(block, np.ndarray):
            return np.minimum(np.maximum(block, low, order="C"), high)
        values = block.data
        if values.min(initial=0) < low.max() or values.max(initial=0) > high.min():
            values = values.clip(low[block.indices], high[block.indices])
        return csr_array((values, block.indices, block.indptr), shape=block.shape)
