"""Refusing work that the machine has no memory for, before it starts."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..._utils.typing import Array
from ..interface import PANEL, padded_size

_CGROUP = Path("/sys/fs/cgroup")
_MAX_UNITS = 2**31 - 2 * PANEL  # the kernels and BLAS count units in 32 bits
_BYTES_PER_WEIGHT = 24  # those below, and the float32 weights that they are made from
_KEPT_BYTES_PER_WEIGHT = 20  # float64 weights, their statistics and two moments


def check_size(n_visible: int, n_hidden: int) -> None:
    """Refuse a model that could not be trained, before anything is allocated."""
    shape = f"A model of {n_visible:,} columns and n_components={n_hidden:,}"
    needed = _BYTES_PER_WEIGHT * padded_size(n_visible) * padded_size(n_hidden)
    if max(n_visible, n_hidden) > _MAX_UNITS:
        raise ValueError(
            f"{shape} is too large: a layer has up to {_MAX_UNITS:,} units."
        )
    if needed > _memory_limit():
        raise MemoryError(
            f"{shape} needs about {needed / 1e9:,.1f} GB to train, and there are "
            f"{_memory_limit() / 1e9:,.1f} GB. Use fewer columns or components."
        )


def check_stack_size(sizes: Sequence[int]) -> None:
    """Refuse layers of these sizes if their RBMs could not all be kept."""
    for n_visible, n_hidden in set(pairwise(sizes)):
        check_size(n_visible, n_hidden)
    counts = [n_visible * n_hidden for n_visible, n_hidden in pairwise(sizes)]
    working = (_BYTES_PER_WEIGHT - _KEPT_BYTES_PER_WEIGHT) * max(counts, default=0)
    if (needed := _KEPT_BYTES_PER_WEIGHT * sum(counts) + working) > _memory_limit():
        raise MemoryError(
            f"A stack with {sum(counts):,} weights needs about {needed / 1e9:,.1f} GB "
            f"to train, and there are {_memory_limit() / 1e9:,.1f} GB. Use fewer or "
            "smaller layers."
        )


def allocate_output(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Refuse a result that could not be held, which the system would let begin."""
    needed = math.prod(shape) * np.dtype(dtype).itemsize
    if needed > _memory_limit():
        raise MemoryError(
            f"The result, of shape {shape}, needs {needed / 1e9:,.1f} GB, and there "
            f"are {_memory_limit() / 1e9:,.1f} GB. Pass fewer rows at a time."
        )
    return np.empty(shape, dtype)


@cache
def _memory_limit() -> float:
    """Give the machine's memory, or a container's limit if that is lower."""
    if not hasattr(os, "sysconf"):
        return math.inf
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # cgroup v2 and v1
        with suppress(OSError, ValueError):  # Without a limit, the file says "max".
            limits.append(int((_CGROUP / name).read_text()))
    return min(limits)
