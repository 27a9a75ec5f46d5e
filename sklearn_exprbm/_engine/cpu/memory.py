"""Refusing work that the machine has no memory for, before it starts.

Linux grants an allocation that it cannot back, and kills the process once the pages are
used. An early `MemoryError` can say what was too large, and what to do about it.
"""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..._utils.typing import Array
from ..interface import PANEL, padded_size

_CGROUP = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# The kernels and BLAS count units in 32 bits, padding included.
_MAX_UNITS = 2**31 - 2 * PANEL
# A fitted model keeps each weight in float64, and its statistic and two moments in
# float32. While it trains, there is also the float32 weight that it is made from.
_KEPT_BYTES_PER_WEIGHT = 20
_WORKING_BYTES_PER_WEIGHT = 4


def check_memory(n_bytes: float, what: str, cure: str) -> None:
    """Raise a `MemoryError` if this process may not have so much memory.

    ``what`` is the subject of the message, and ``cure`` its last sentence.
    """
    if n_bytes > _memory_limit():
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, and there are "
            f"{_memory_limit() / 1e9:,.1f} GB. {cure}"
        )


def check_size(n_visible: int, n_hidden: int) -> None:
    """Refuse a model that could not be trained, before anything is allocated."""
    what = f"A model of {n_visible:,} columns and n_components={n_hidden:,}"
    if max(n_visible, n_hidden) > _MAX_UNITS:
        raise ValueError(
            f"{what} is too large: a layer has up to {_MAX_UNITS:,} units."
        )
    n_weights = padded_size(n_visible) * padded_size(n_hidden)
    n_bytes = (_KEPT_BYTES_PER_WEIGHT + _WORKING_BYTES_PER_WEIGHT) * n_weights
    check_memory(n_bytes, what, "Use fewer columns or components.")


def check_stack_size(sizes: Sequence[int]) -> None:
    """Refuse layers of these sizes if their RBMs could not all be kept."""
    counts = []
    for n_visible, n_hidden in pairwise(sizes):
        check_size(n_visible, n_hidden)
        counts.append(n_visible * n_hidden)
    # All the RBMs are kept, but only one trains at a time.
    n_bytes = _KEPT_BYTES_PER_WEIGHT * sum(counts)
    n_bytes += _WORKING_BYTES_PER_WEIGHT * max(counts, default=0)
    check_memory(
        n_bytes, f"A stack with {sum(counts):,} weights", "Use fewer or smaller layers."
    )


def allocate_output(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an empty array for a result, unless it could not be held once filled."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    check_memory(
        n_bytes, f"The result, of shape {shape},", "Pass fewer rows at a time."
    )
    return np.empty(shape, dtype)


@cache
def _memory_limit() -> float:
    """Return the machine's memory in bytes, or a cgroup's limit if that is lower."""
    if not hasattr(os, "sysconf"):  # Windows refuses an allocation that it cannot back.
        return math.inf
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _limit_files():
        # A file may be absent, and one that sets no limit may say "max".
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files() -> Iterator[Path]:
    """Yield the files that may limit the memory of this process, in cgroup v2 and v1.

    Slurm and systemd set the limit on an ancestor of the process's own cgroup. A
    container sees its own cgroup as the root, whatever path the process is told.
    """
    groups = {Path()}
    with suppress(OSError):
        # A line is "number:controllers:/path". That of v2 names no controllers.
        for line in os.fsdecode(_OWN_CGROUPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                own = Path(path.lstrip("/"))
                groups.update([own, *own.parents])
    for group in groups:
        yield _CGROUP / group / "memory.max"
        yield _CGROUP / "memory" / group / "memory.limit_in_bytes"
