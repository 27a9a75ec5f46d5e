"""Feature maps: a layer's hidden means at every window of some images, pooled."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.matrix import BLOCK_CELLS, as_dense, block_slices
from .._engine.cpu.pooling import PoolingArrays, PoolingEngine
from .._engine.interface import BLOCK_WORK
from .._inference.passes import Inference
from .._utils.progress import show_progress
from .._utils.typing import Array
from .windows import Axis, Windows

# A block may be larger than in training, which has five products where this has one.
_BLOCK_WORK = 4 * BLOCK_WORK
# The next two are round numbers, which are not critical.
_PIECES = 64  # The threads share a strip of one tall pool in this many pieces.
_ROWS_FOR_THRESHOLDS = 500
_LARGEST = 1e30  # This leaves room in float32, and any model clips it further.


def _map_dtype(images: Array) -> np.dtype[np.floating]:
    """Return ``float32`` if it holds the images' values, since maps are large."""
    return np.dtype(np.float32 if np.can_cast(images.dtype, np.float32) else np.float64)


class Pooling(NamedTuple):
    """How windows become feature maps."""

    axes: Sequence[Axis]
    kind: str  # "mean", "max" or "share"
    removes_baseline: bool
    dilations: Sequence[int]
    # For each dilation, "share" counts the inputs that are above these thresholds.
    thresholds: Array | None


def feature_maps(
    layer: Inference, images: Array, pooling: Pooling, verbose: int
) -> Array:
    """Return the maps as (image, pools down, pools across, dilation and unit)."""
    y, x = pooling.axes
    n_dilations = len(pooling.dilations)
    shape = (len(images), y.n_pools, x.n_pools, n_dilations, layer.upward.hidden.size)
    out = np.empty(shape, _map_dtype(images))
    with show_progress(verbose, len(images) * n_dilations, "images") as progress:
        for k, dilation in enumerate(pooling.dilations):
            positions, axis = y.dilated(dilation)
            model = layer.upward
            if pooling.kind == "share" and pooling.thresholds is not None:
                # The engine counts the inputs above zero, so the bias is shifted.
                bias = model.hidden.bias - pooling.thresholds[k]
                model = model.with_parameters(hidden_bias=bias)
            mapper = _Mapper(replace(layer, upward=model), images, axis, pooling)
            cells = mapper.row_cells * axis.n_windows
            for some in block_slices(len(images), cells):
                block = images[some] if dilation == 1 else images[some, positions]
                if cells <= BLOCK_CELLS:
                    out[some, :, :, k] = mapper.whole(block, axis)
                else:
                    mapper.by_strips(block[0], out[some.start, :, :, k])
                progress.advance(len(block))
    return out.reshape(*shape[:3], -1)


def find_thresholds(
    layer: Inference, windows: Windows, n_dilations: int, rng: np.random.Generator
) -> Array:
    """Put each unit's threshold at a random quantile of its input, for each dilation.

    A share of active windows then varies between signals, whatever their scale.
    """
    model = layer.upward
    n_hidden = model.hidden.size
    thresholds = np.zeros((n_dilations, n_hidden))
    for k in range(n_dilations):
        # The windows take the dilations in turn. A tiny fit may have none of this one.
        rows = np.arange(k, windows.shape[0], n_dilations)
        stride = len(rows) // _ROWS_FOR_THRESHOLDS + 1
        rows = rows[::stride] if len(rows) else np.zeros(1, int)
        v = as_dense(layer.encoder.encode(windows[rows], np.float32))
        v = v.clip(model.low, model.high)
        inputs = np.sort(np.einsum("ij,jk->ik", v, model.upward_weights), axis=0)
        ranks = (rng.uniform(0.1, 0.9, n_hidden) * len(rows)).astype(int)
        # Rounding must not decide on which side a flat window falls.
        margin = 1e-4 * np.ptp(inputs, axis=0)
        thresholds[k] = inputs[ranks, range(n_hidden)] + model.hidden.bias + margin
    return thresholds


class _Mapper:
    """Hands the engine whole images, or strips of one that is more than a block.

    ``y`` is the axis down the images, as it is for one dilation.
    """

    def __init__(
        self, layer: Inference, images: Array, y: Axis, pooling: Pooling
    ) -> None:
        model = layer.upward
        self._y = y
        self._x = x = pooling.axes[1]
        self._pooling = pooling
        self._scaling = _Scaling(layer.encoder, images, pooling.removes_baseline)
        self._n_hidden = model.hidden.size
        row_work = model.weights.size * x.n_windows
        all_work = row_work * y.n_windows * len(images)
        self._engine = PoolingEngine(model, layer.hardware.n_threads, all_work)
        # A row of windows fills so much of a block, by its input, output or work.
        self.row_cells = max(
            images[0].size // y.n_windows,
            x.n_pools * self._n_hidden // y.pool,
            row_work * BLOCK_CELLS // _BLOCK_WORK,
        )

    def whole(self, images: Array, y: Axis) -> Array:
        """Return the pooled maps of images, in one call of the engine."""
        if self._pooling.removes_baseline:
            # A large offset would leave float32 no digits for the signal itself.
            images = images - images[:, :1].astype(_map_dtype(images))
        arrays = PoolingArrays(
            [y.describe(), self._x.describe()],
            self._pooling.kind,
            self._pooling.removes_baseline,
            self._scaling.offset,
            self._scaling.gain,
        )
        shape = (len(images), y.n_pools, self._x.n_pools, self._n_hidden)
        maps = np.empty(shape, np.float32)
        self._engine.pool(arrays, self._scaling.to_float32(images), maps)
        return maps

    def by_strips(self, image: Array, out: Array) -> None:
        """Fill ``out`` with the maps of one image, a few rows of pools at a time."""
        y = self._y
        n_rows = max(BLOCK_CELLS // self.row_cells, 1)  # of windows, in one block
        n_pools = max(n_rows // y.pool, 1)
        for i in range(0, y.n_pools, n_pools):
            first = i * y.pool
            stop = min(first + n_pools * y.pool, y.n_windows)
            if y.pool <= n_rows:
                out[i : i + n_pools] = self._strip(image, first, stop, y.pool)
            else:
                out[i] = self._tall_pool(image, first, stop, n_rows)

    def _strip(self, image: Array, first: int, stop: int, pool: int) -> Array:
        rows, y = self._y.cut(first, stop, pool)
        return self.whole(image[None, rows], y)[0]

    def _tall_pool(self, image: Array, first: int, stop: int, n_rows: int) -> Array:
        """Pool over several strips, each cut into pieces that the threads can share."""
        takes_max = self._pooling.kind == "max"
        piece = math.ceil(n_rows / _PIECES)
        parts = []
        for start in range(first, stop, n_rows):
            end = min(start + n_rows, stop)
            maps = self._strip(image, start, end, piece)
            # The last piece may be shorter, so each counts by its number of rows.
            shares = np.diff(np.r_[start:end:piece, end]) / (stop - first)
            mean = np.einsum("i,ijk->jk", shares, maps)
            parts.append(maps.max(axis=0) if takes_max else mean)
        return np.max(parts, axis=0) if takes_max else np.sum(parts, axis=0)


class _Scaling:
    """Splits an encoder's scaling in two, so that ``float32`` loses no digits.

    ``float64`` images are first brought near zero and one, a channel at a time. The
    engine does the rest by ``offset`` and ``gain``, which differ across a window.
    """

    def __init__(self, encoder: Encoder, images: Array, is_centred: bool) -> None:
        _, _, width, n_channels = images.shape
        offset = encoder.offset.reshape(-1, n_channels)
        gain = encoder.gain.reshape(-1, n_channels)
        centre = np.zeros(n_channels)
        factor = np.ones(n_channels)
        if _map_dtype(images) == np.float64:
            if not is_centred:
                centre = offset[0]
            factor = np.where(gain.any(axis=0), gain.max(axis=0), 1)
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
