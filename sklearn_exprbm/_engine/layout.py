"""The arrays that the compiled engine works on, padded and packed into panels."""

import math
import os
from copy import copy
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from .._layer import Layer
from .._model import Model
from .._typing import Array, Matrix
from ..units import Gaussian, Unit
from ..units._builtin import BUILTIN_UNITS
from ..units._groups import Group
from .tables import tabulate

PANEL = 64
_KINDS = {type(unit): kind for kind, unit in enumerate(BUILTIN_UNITS.values())}
_GROUP, _TABLE = len(_KINDS), len(_KINDS) + 1
_CACHE_LINE = 64
_MAX_UNITS = 2**31 - 2 * PANEL  # the kernels and BLAS count units in 32 bits
_BYTES_PER_WEIGHT = 40  # weights, rates and Adam's two moments, packed and unpacked


def check_size(n_visible: int, n_hidden: int) -> None:
    """Refuse a model that could not be trained, before anything is allocated."""
    shape = f"A model of {n_visible:,} columns and n_components={n_hidden:,}"
    needed = _BYTES_PER_WEIGHT * padded_size(n_visible) * padded_size(n_hidden)
    if max(n_visible, n_hidden) > _MAX_UNITS:
        raise ValueError(
            f"{shape} is too large: a layer has up to {_MAX_UNITS:,} units."
        )
    if needed > _physical_memory():
        raise MemoryError(
            f"{shape} needs about {needed / 1e9:,.1f} GB to train, and there are "
            f"{_physical_memory() / 1e9:,.1f} GB. Use fewer columns or components."
        )


def _physical_memory() -> float:
    if not hasattr(os, "sysconf"):
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def count_panels(size: int) -> int:
    return -(-size // PANEL)


def padded_size(size: int) -> int:
    return count_panels(size) * PANEL


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """Allocate on a cache line, so that no vector straddles two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + n_bytes].view(dtype).reshape(shape)


def pack(array: Array) -> Array:
    """Pad a vector to whole panels, or cut a matrix into panels of columns."""
    if array.ndim == 1:
        packed = zeros(padded_size(len(array)))
        packed[: len(array)] = array
        return packed
    n_rows, n_columns = array.shape
    packed = zeros(count_panels(n_columns), padded_size(n_rows), PANEL)
    for panel, start in zip(packed, range(0, n_columns, PANEL), strict=True):
        panel[:n_rows, : n_columns - start] = array[:, start : start + PANEL]
    return packed


def unpack(packed: Array, shape: tuple[int, ...]) -> Array:
    if len(shape) == 1:
        return packed[: shape[0]].copy()
    n_rows, n_columns = shape
    array = np.empty(shape, np.float32)
    for panel, start in zip(packed, range(0, n_columns, PANEL), strict=True):
        array[:, start : start + PANEL] = panel[:n_rows, : n_columns - start]
    return array


class Block(NamedTuple):
    """Rows as the kernels read them: dense, or CSR without duplicates."""

    n_rows: int
    values: Array
    indices: Array | None = None
    indptr: Array | None = None


def as_block(rows: Matrix) -> Block:
    if not issparse(rows):
        return Block(rows.shape[0], np.require(rows, np.float32, ["C", "A"]))
    return Block(
        rows.shape[0],
        np.require(rows.data, np.float32, ["C", "A"]),
        np.require(rows.indices, np.int64, ["C", "A"]),
        np.require(rows.indptr, np.int64, ["C", "A"]),
    )


def _kind_of(unit: Unit) -> int:
    return _GROUP if isinstance(unit, Group) else _KINDS.get(type(unit), _TABLE)


def _tables(layer: Layer) -> tuple[Array | None, Array]:
    """Give the pieces of the units that need a table, and where each one's start."""
    tables: list[Array] = []
    firsts = np.zeros(padded_size(layer.size), np.int32)
    for unit, columns in layer.columns.items():
        if _kind_of(unit) == _TABLE:
            firsts[columns] = sum(map(len, tables))
            tables.append(tabulate(unit))
    return np.concatenate(tables) if tables else None, firsts


class LayerArrays:
    """The memory of a ``Layer`` in ``compiled/layers.pxd``."""

    given: Array | None
    sums: Array | None
    keys: Array | None

    def __init__(
        self,
        layer: Layer,
        bias: Array,
        noise_variance: Array,
        guard: tuple[Array, Array],
        capacity: int,
    ) -> None:
        self.size = layer.size
        width = padded_size(layer.size)
        kinds = layer.describe(_kind_of)
        padding = _KINDS[Gaussian] if kinds[-1] == _GROUP else kinds[-1]
        self.kinds = np.full(width, padding, np.int32)
        self.kinds[: layer.size] = kinds
        kind_bits = (1 << self.kinds).astype(np.uint32).reshape(-1, PANEL)
        self.panel_kinds = np.bitwise_or.reduce(kind_bits, axis=1)
        self.only_kind = kinds[0] if (kinds == kinds[0]).all() else -1
        self.pieces, self.first_pieces = _tables(layer)
        groups = [(start, stop, unit.n_draws) for unit, start, stop in layer.groups]
        self.groups = np.array(groups, np.int32).reshape(-1, 3)
        self.low, self.high = map(pack, guard)
        self.bias = pack(bias)
        self.noise_variance = pack(noise_variance)
        self.noise_variance[layer.size :] = 1
        self.precision = 1 / self.noise_variance
        self._allocate(capacity)

    def with_room_for(self, capacity: int) -> Self:
        """Share the units, but not their states."""
        twin = copy(self)
        twin._allocate(capacity)
        return twin

    def hold(self, given: Array) -> None:
        """Hold the first rows at those values that are not NaN."""
        self.given = np.full_like(self.states, np.nan)
        self.given[: len(given), : self.size] = given * self.precision[: self.size]

    def read(self, rows: slice | Array) -> Array:
        return self.states[rows, : self.size] * self.noise_variance[: self.size]

    def _allocate(self, capacity: int) -> None:
        width = len(self.bias)
        # An odd number of cache lines in a row spreads a column over the whole cache.
        self.states = zeros(capacity, width + _CACHE_LINE // 4)
        self.nonzero = zeros(width // PANEL, capacity, dtype=np.uint64)
        self.totals = np.tile(self.groups[:, 2].astype(np.float32), (capacity, 1))
        self.given = self.sums = self.keys = None


class NetworkArrays:
    """The memory of a ``Network`` in ``compiled/gibbs.pxd``, and of its workers."""

    def __init__(self, model: Model, n_rows: int, n_threads: int) -> None:
        self.weights = pack(model.weights)
        self.visible = LayerArrays(
            model.visible,
            model.visible_bias,
            model.noise_variance,
            (model.low, model.high),
            2 * n_rows,  # the data's rows, then the model's
        )
        ones = np.ones(model.hidden.size)
        self.hidden = LayerArrays(
            model.hidden,
            model.hidden_bias,
            ones,
            (-np.inf * ones, np.inf * ones),
            n_rows,
        )
        self.scratch = zeros(
            n_threads, len(self.hidden.bias) * PANEL + 2 * len(self.visible.bias)
        )
