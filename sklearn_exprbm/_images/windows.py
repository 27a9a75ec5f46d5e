"""Images as rows for an RBM: the small windows of them.

Images are (image, height, width, channel). A signal is an image one pixel wide.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._utils.typing import Array

Shape = tuple[int, ...]


class Axis(NamedTuple):
    """How windows lie along the height or the width, and how they are pooled."""

    length: int
    patch: int
    stride: int
    pool: int  # windows in each pool but the last, which has those that are left

    @property
    def n_windows(self) -> int:
        return (self.length - self.patch) // self.stride + 1

    @property
    def n_pools(self) -> int:
        return -(-self.n_windows // self.pool)

    def cut(self, first: int, stop: int, pool: int) -> tuple[slice, "Axis"]:
        """Give the part that holds some of the windows, and an axis of its own."""
        length = (stop - first - 1) * self.stride + self.patch
        start = first * self.stride
        return slice(start, start + length), self._replace(length=length, pool=pool)

    def describe(self) -> dict[str, int]:
        return self._asdict() | {"n_windows": self.n_windows, "n_pools": self.n_pools}


class Windows:
    """Up to ``n_windows`` chosen at random, as a matrix that an RBM can train on.

    Only their positions are kept. A row is cut from the images as it is read.
    """

    def __init__(
        self,
        images: Array,
        patch_shape: Shape,
        n_windows: int | None,
        rng: np.random.Generator,
    ) -> None:
        self._all = sliding_window_view(images, patch_shape, axis=(1, 2, 3))[:, :, :, 0]
        total = math.prod(self._all.shape[:3])
        # One comes from each of so many equal runs. They are then spread evenly, and
        # neighbouring rows are near each other on a disk.
        n_windows = min(n_windows or total, total)
        edges = np.linspace(0, total, n_windows + 1).round().astype(np.int64)
        self._positions = rng.integers(edges[:-1], edges[1:])
        self.shape = len(self._positions), math.prod(patch_shape)
        self.dtype = images.dtype
        self.stored_width = max(images.size // self.shape[0], 1)

    def __getitem__(self, rows: slice | Array) -> Array:
        corners = np.unravel_index(self._positions[rows], self._all.shape[:3])
        return self._all[corners].reshape(-1, self.shape[1])
