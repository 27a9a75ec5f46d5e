"""Images as rows for an RBM: the small windows of them.

Images are (image, height, width, channel). A signal is an image one pixel wide.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._encoding.matrix import LazyMatrix
from .._utils.typing import Array

Shape = tuple[int, ...]
# The usual range of a channel leaves out this share of its values at each end, as
# estimated from this many windows. Both are round numbers, which are not critical.
_TAIL = 0.005
_ROWS_FOR_LIMITS = 10_000


class Axis(NamedTuple):
    """How windows lie along the height or the width, and how they are pooled."""

    length: int
    patch: int
    stride: int
    pool: int  # windows in each pool but the last, which has those that are left
    dilation: int = 1  # A window takes every so many values.

    @property
    def span(self) -> int:
        """The length that one window covers."""
        return (self.patch - 1) * self.dilation + 1

    @property
    def n_windows(self) -> int:
        return (self.length - self.span) // self.stride + 1

    @property
    def n_pools(self) -> int:
        return math.ceil(self.n_windows / self.pool)

    def cut(self, first: int, stop: int, pool: int) -> tuple[slice, "Axis"]:
        """Return the part that holds windows ``first`` to ``stop``, and its axis."""
        length = (stop - first - 1) * self.stride + self.span
        start = first * self.stride
        return slice(start, start + length), self._replace(length=length, pool=pool)

    def dilated(self, dilation: int) -> tuple[Array, "Axis"]:
        """Return the positions that pad a signal, and the padded signal's axis.

        Each end is repeated, so that every dilation has the same number of windows.
        """
        extra = (self.patch - 1) * (dilation - 1)
        positions = np.arange(self.length + extra) - extra // 2
        axis = self._replace(length=len(positions), dilation=dilation)
        return positions.clip(0, self.length - 1), axis

    def describe(self) -> dict[str, int]:
        """Return the sizes by name, as the compiled engine takes them."""
        return self._asdict() | {"n_windows": self.n_windows, "n_pools": self.n_pools}


class Windows(LazyMatrix):
    """Up to ``n_windows`` chosen at random, as a matrix that an RBM can train on.

    Only their positions are kept. A row is cut from the images as it is read. The
    windows of signals take the ``dilations`` in turn.
    """

    is_cacheable = False

    def __init__(
        self,
        images: Array,
        patch_shape: Shape,
        n_windows: int | None,
        rng: np.random.Generator,
        dilations: Shape = (1,),
        removes_baseline: bool = False,
    ) -> None:
        self._all = sliding_window_view(images, patch_shape, axis=(1, 2, 3))[:, :, :, 0]
        total = math.prod(self._all.shape[:3])
        # One window is drawn from each of ``n_windows`` equal runs of positions. They
        # are then spread evenly, and neighbouring rows lie near each other on a disk.
        n_windows = min(n_windows or total, total)
        edges = np.linspace(0, total, n_windows + 1).round().astype(np.int64)
        self._positions = rng.integers(edges[:-1], edges[1:])
        self.shape = len(self._positions), math.prod(patch_shape)
        self.dtype = images.dtype
        if removes_baseline:
            self.dtype = np.result_type(images.dtype, np.float32)
        self._images = images
        self._dilations = np.array(dilations)
        self._removes_baseline = removes_baseline
        self._limits: Array | None = None
        self.stored_width = max(images.size // self.shape[0], 1)

    def __getitem__(self, rows: slice | Array) -> Array:
        corners = np.unravel_index(self._positions[rows], self._all.shape[:3])
        if self._dilations.max() == 1:
            windows = self._all[corners]
        else:
            signals, starts, _ = corners
            patch = self._all.shape[3]
            turns = np.arange(self.shape[0])[rows] % len(self._dilations)
            steps = self._dilations[turns]
            # A dilated window keeps its centre, and repeats the signal's end values.
            firsts = starts - (patch - 1) * (steps - 1) // 2
            taps = firsts[:, None] + steps[:, None] * np.arange(patch)
            taps = taps.clip(0, self._images.shape[1] - 1)
            windows = self._images[signals[:, None], taps]
        if self._removes_baseline:
            windows = windows - windows.mean(axis=1, keepdims=True, dtype=self.dtype)
        if self._limits is not None:
            windows = np.clip(windows, *self._limits)
        return windows.reshape(-1, self.shape[1])

    def clip_outliers(self) -> None:
        """Pull in wild readings, which would otherwise set the scale of the model.

        A reading may lie outside its channel's usual range by the width of that range.
        """
        some = self[slice(None, None, self.shape[0] // _ROWS_FOR_LIMITS + 1)]
        if some.dtype.itemsize == 1:  # A byte has no room for a wild value.
            return
        values = some.reshape(-1, self._images.shape[3]).astype(float)
        low, high = np.quantile(values, [_TAIL, 1 - _TAIL], axis=0)
        reach = np.where(high > low, high - low, np.inf)
        dtype = np.result_type(self.dtype, np.float32)
        self._limits = np.array([low - reach, high + reach], dtype)
