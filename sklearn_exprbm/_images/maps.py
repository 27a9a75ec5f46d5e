"""Feature maps: a layer's hidden means at every window of some images, pooled."""

import math
from collections.abc import Sequence

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.table import BLOCK_CELLS, block_slices
from .._engine.cpu.pooling import PoolingArrays, PoolingEngine
from .._engine.interface import BLOCK_WORK
from .._inference.passes import Inference
from .._utils.progress import show_progress
from .._utils.typing import Array
from .windows import Axis

_BLOCK_WORK = 4 * BLOCK_WORK  # there is one product, where training has five
_PIECES = 64
_LARGEST = 1e30  # leaves room in float32, and is clipped by any model


def _map_dtype(images: Array) -> np.dtype[np.floating]:
    """Give ``float32`` if it holds the images' values, since maps are large."""
    return np.dtype(np.float32 if np.can_cast(images.dtype, np.float32) else np.float64)


def feature_maps(
    layer: Inference, images: Array, axes: Sequence[Axis], takes_max: bool, verbose: int
) -> Array:
    """Give (image, pools down, pools across, hidden unit), a block at a time."""
    mapper = _Mapper(layer, images, axes, takes_max)
    out = np.empty((len(images), *mapper.shape(axes[0])), _map_dtype(images))
    cells = mapper.row_cells * axes[0].n_windows
    with show_progress(verbose, len(images), "images") as progress:
        for some in block_slices(len(images), cells):
            if cells <= BLOCK_CELLS:
                out[some] = mapper.whole(images[some], axes[0])
            else:
                mapper.by_strips(images[some.start], out[some.start])
            progress.advance(len(out[some]))
    return out


class _Mapper:
    """Hands the engine whole images, or strips of one that is more than a block."""

    def __init__(
        self, layer: Inference, images: Array, axes: Sequence[Axis], takes_max: bool
    ) -> None:
        (y, x), model = axes, layer.model
        self._y, self._x, self._takes_max = y, x, takes_max
        self._scaling, self._n_hidden = (
            _Scaling(layer.encoder, images),
            model.hidden.size,
        )
        work = model.weights.size * x.n_windows
        n_threads = layer.hardware.n_threads
        self._engine = PoolingEngine(model, n_threads, work * y.n_windows * len(images))
        # What a row of windows takes of a block: by its input, its output or its work.
        self.row_cells = max(
            images[0].size // y.n_windows,
            x.n_pools * self._n_hidden // y.pool,
            work * BLOCK_CELLS // _BLOCK_WORK,
        )

    def shape(self, y: Axis) -> tuple[int, int, int]:
        return y.n_pools, self._x.n_pools, self._n_hidden

    def whole(self, images: Array, y: Axis) -> Array:
        scaling, sizes = self._scaling, [y.describe(), self._x.describe()]
        pooling = PoolingArrays(sizes, self._takes_max, scaling.offset, scaling.gain)
        maps = np.empty((len(images), *self.shape(y)), np.float32)
        self._engine.pool(pooling, scaling.to_float32(images), maps)
        return maps

    def by_strips(self, image: Array, out: Array) -> None:
        y, n_rows = self._y, max(BLOCK_CELLS // self.row_cells, 1)
        n_pools = max(n_rows // y.pool, 1)
        for i in range(0, y.n_pools, n_pools):
            first, stop = i * y.pool, min((i + n_pools) * y.pool, y.n_windows)
            if y.pool <= n_rows:
                out[i : i + n_pools] = self._strip(image, first, stop, y.pool)
            else:
                out[i] = self._tall_pool(image, first, stop, n_rows)

    def _strip(self, image: Array, first: int, stop: int, pool: int) -> Array:
        rows, y = self._y.cut(first, stop, pool)
        return self.whole(image[None, rows], y)[0]

    def _tall_pool(self, image: Array, first: int, stop: int, n_rows: int) -> Array:
        """Pool over several strips, each cut into pieces that the threads can share."""
        parts, piece = [], math.ceil(n_rows / _PIECES)
        for start in range(first, stop, n_rows):
            end = min(start + n_rows, stop)
            maps = self._strip(image, start, end, piece)
            shares = np.diff(np.r_[start:end:piece, end]) / (stop - first)
            mean = np.einsum("i,ijk->jk", shares, maps)
            parts.append(maps.max(axis=0) if self._takes_max else mean)
        return np.max(parts, axis=0) if self._takes_max else np.sum(parts, axis=0)


class _Scaling:
    """Splits an encoder's scaling in two, so that ``float32`` loses no digits.

    ``float64`` images are first brought near zero and one, a channel at a time. The
    engine does the rest by ``offset`` and ``gain``, which differ across a window.
    """

    def __init__(self, encoder: Encoder, images: Array) -> None:
        _, _, width, n_channels = images.shape
        offset, gain = (
            x.reshape(-1, n_channels) for x in (encoder.offset, encoder.gain)
        )
        centre, factor = np.zeros(n_channels), np.ones(n_channels)
        if _map_dtype(images) == np.float64:
            centre, factor = offset[0], np.where(gain.any(axis=0), gain.max(axis=0), 1)
        self.offset = ((offset - centre) * factor).ravel()
        self.gain = (gain / factor).ravel()
        # NumPy is faster on whole lines than on a few channels at a time.
        self._centre = np.tile(centre, (width, 1))
        self._factor = np.tile(factor, (width, 1))

    def to_float32(self, images: Array) -> Array:
        if _map_dtype(images) == np.float64:
            with np.errstate(over="ignore"):
                images = (images - self._centre) * self._factor
            np.clip(images, -_LARGEST, _LARGEST, out=images)
        return np.require(images, np.float32, ["C", "A"])
