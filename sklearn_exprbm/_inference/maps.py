"""Feature maps: a layer's hidden means at every window of some images, pooled."""

import math
from collections.abc import Sequence

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.table import BLOCK_CELLS, block_slices
from .._encoding.windows import Axis
from .._engine.cpu.pooling import PoolingArrays, PoolingEngine
from .._engine.interface import BLOCK_WORK
from .._utils.progress import show_progress
from .._utils.typing import Array
from .passes import Inference

_BLOCK_WORK = 4 * BLOCK_WORK  # there is one product, where training has five
_LARGEST = 1e30  # leaves room in float32, and is clipped by any model


def _map_dtype(images: Array) -> np.dtype[np.floating]:
    """Give ``float32`` if it holds the images' values, since maps are large."""
    return np.dtype(np.float32 if np.can_cast(images.dtype, np.float32) else np.float64)


def feature_maps(
    layer: Inference, images: Array, axes: Sequence[Axis], takes_max: bool, verbose: int
) -> Array:
    """Give (image, pools down, pools across, hidden unit), a block at a time."""
    model, scaling, n_images = layer.model, _Scaling(layer.encoder, images), len(images)
    sizes = [axis.describe() for axis in axes]
    pooling = PoolingArrays(sizes, takes_max, scaling.offset, scaling.gain)
    work = model.weights.size * math.prod(axis.n_windows for axis in axes)
    engine = PoolingEngine(model, pooling, layer.hardware.n_threads, work * n_images)
    shape = (*(axis.n_pools for axis in axes), model.hidden.size)
    out = np.empty((n_images, *shape), _map_dtype(images))
    cells = max(images[0].size, out[0].size, work * BLOCK_CELLS // _BLOCK_WORK)
    with show_progress(verbose, n_images, "images") as progress:
        for some in block_slices(n_images, cells):
            block = scaling.to_float32(images[some])
            if out.dtype == np.float32:
                engine.pool(block, out[some])
            else:
                engine.pool(block, maps := np.empty_like(out[some], np.float32))
                out[some] = maps
            progress.advance(len(block))
    return out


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
        self._centre, self._factor = np.tile([[centre], [factor]], (1, width, 1))

    def to_float32(self, images: Array) -> Array:
        if _map_dtype(images) == np.float64:
            with np.errstate(over="ignore"):
                images = (images - self._centre) * self._factor
            np.clip(images, -_LARGEST, _LARGEST, out=images)
        return np.require(images, np.float32, ["C", "A"])
