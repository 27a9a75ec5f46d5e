"""Arrays that are aligned, padded and cut into panels, as the kernels read them."""

import math

import numpy as np
from numpy.typing import DTypeLike

from ..._utils.typing import Array
from ..interface import PANEL, padded_size

CACHE_LINE = 64  # It is in bytes, and is also the size of the widest vector.


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """Allocate on a cache line, so that no vector straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    # NumPy promises less alignment, so take a spare line and skip part of it.
    raw = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + n_bytes].view(dtype).reshape(shape)


def pack(array: Array, dtype: DTypeLike = np.float32, padding: float = 0) -> Array:
    """Pad a vector to whole panels, or cut a matrix into panels of columns.

    A matrix becomes ``packed[j // PANEL, i, j % PANEL]``, and is padded with zeros.
    """
    if array.ndim == 1:
        packed = zeros(padded_size(len(array)), dtype=dtype)
        packed[: len(array)] = array
        packed[len(array) :] = padding
        return packed
    n_rows, n_columns = array.shape
    n_panels = padded_size(n_columns) // PANEL
    packed = zeros(n_panels, padded_size(n_rows), PANEL, dtype=dtype)
    for panel, start in zip(packed, range(0, n_columns, PANEL), strict=True):
        panel[:n_rows, : n_columns - start] = array[:, start : start + PANEL]
    return packed


def unpack(packed: Array, shape: tuple[int, ...]) -> Array:
    """Undo `pack`, into a new array of this shape."""
    if len(shape) == 1:
        return packed[: shape[0]].copy()
    n_rows, n_columns = shape
    array = np.empty(shape, np.float32)
    for panel, start in zip(packed, range(0, n_columns, PANEL), strict=True):
        array[:, start : start + PANEL] = panel[:n_rows, : n_columns - start]
    return array


def as_floats(block: Array) -> Array:
    """Return the user's rows, contiguous and aligned, in floats that hold them."""
    dtype = np.float32 if np.can_cast(block.dtype, np.float32) else np.float64
    return np.require(block, dtype, ["C", "A"])
