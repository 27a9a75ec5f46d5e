"""Hidden means of sparse rows in ``float64``, by ``linalg/doubles.pxd``."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..._model.layer import Layer
from ..._utils.typing import Array, Matrix
from ...units import Bernoulli, ReLU
from ..interface import PANEL
from .panels import as_floats, pack
from .runtime import count_threads, kernels

_MIN_CELLS_IN_SLAB = 3  # of a row. With fewer, the slabs cost more than they save.
_MAX_DENSITY = 0.25  # above it, BLAS is faster


def compress_if_sparse(block: Array) -> Matrix:
    room = int(_MAX_DENSITY * block.size) + block.shape[1]
    values, indices = np.empty(room), np.empty(room, np.int64)
    indptr = np.empty(len(block) + 1, np.int64)
    if not kernels().compress(as_floats(block), values, indices, indptr):
        return block
    own = slice(indptr[-1])
    return csr_array((values[own], indices[own], indptr), shape=block.shape)


class SparseDoubles:
    """Weights that are packed once, for any number of blocks."""

    def __init__(
        self, weights: Array, bias: Array, hidden: Layer, n_threads: int | None
    ) -> None:
        self._weights, self._bias = (pack(x, np.float64) for x in (weights, bias))
        self._hidden, self._n_threads = hidden, n_threads
        is_fused = hidden.mask(Bernoulli).all() or hidden.mask(ReLU).all()
        self._kind = kernels().UNIT_KINDS[hidden.unit_at(0).name] if is_fused else -1

    def write_means(self, v: Any, out: Array) -> None:
        """Take CSR rows with sorted indices."""
        is_thin = v.nnz * PANEL < _MIN_CELLS_IN_SLAB * v.shape[0] * v.shape[1]
        kernels().multiply_doubles(
            np.require(v.data, np.float64, ["C", "A"]),
            np.require(v.indices, np.int64, ["C", "A"]),
            np.require(v.indptr, np.int64, ["C", "A"]),
            self._weights,
            self._bias,
            self._weights.shape[1] if is_thin else PANEL,
            self._kind,
            count_threads(self._n_threads, v.nnz * self._hidden.size),
            out,
        )
        if self._kind < 0:
            out[:] = self._hidden.activation(self._hidden.limit(out))
