"""A model loaded into the compiled engine, to be applied at every window of images."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..._model.rbm import Model
from ..._utils.typing import Array
from .layout import RBMArrays
from .panels import pack, zeros
from .runtime import kernels
from .team import Team


class PoolingArrays:
    """The memory of a ``Pooling`` in ``sampling/pooling.pxd``, and its shape.

    Each of the two ``axes`` has the fields of an ``Axis`` there.
    """

    def __init__(
        self,
        axes: Sequence[dict[str, int]],
        pooling: str,
        removes_baseline: bool,
        offset: Array,
        gain: Array,
    ) -> None:
        self.y, self.x = axes
        self.pooling = pooling
        self.removes_baseline = removes_baseline
        self.n_channels = len(offset) // (self.y["patch"] * self.x["patch"])
        self.offset = pack(offset)
        self.gain = pack(gain)


class PoolingEngine:
    """Runs `pool_images` in ``sampling/pooling.pxd``.

    ``work`` is the multiplications of a call, and sets the number of threads.
    """

    def __init__(self, model: Model, n_threads: int | None, work: int) -> None:
        self._team = Team(n_threads, work)
        n_threads = self._team.size
        # Each thread has a tile of the visible states, which hold twice the rows.
        n_rows = n_threads * kernels().WINDOWS_IN_TILE // 2
        arrays = RBMArrays(model, n_rows, n_threads)
        # Pooling draws nothing, so any seed will do.
        self._kernels = kernels().Kernels(arrays, 0, n_threads)
        self._totals = zeros(n_threads, arrays.hidden.width, dtype=np.float64)

    def pool(self, pooling: PoolingArrays, images: Array, out: Array) -> None:
        """Write the maps of contiguous ``float32`` images."""
        job = partial(self._kernels.pool, pooling, self._totals, images, out)
        self._team.run(self._kernels, job)
