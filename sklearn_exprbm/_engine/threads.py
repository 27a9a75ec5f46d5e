"""How many threads the engine takes, and keeping BLAS from taking more."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from .instruction_sets import kernels

_MAX_BLAS_CALLERS = 64  # what SciPy's OpenBLAS is built for
_MIN_WORK_PER_THREAD = 4000  # vector multiplications between two barriers


class _Process:
    """State that is shared by all the Python threads of a process."""

    def __init__(self, is_forked: bool) -> None:
        self.is_forked = is_forked
        self.blas_lock = threading.Lock()


_process = _Process(is_forked=False)


def _after_fork() -> None:
    global _process
    _process = _Process(is_forked=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def count_threads(requested: int | None, work: float = float("inf")) -> int:
    """Give the size of the team for products of ``work`` multiplications."""
    if _process.is_forked or not kernels().OPENMP:  # libgomp hangs after a fork
        return 1
    if requested is None:
        useful = work / kernels().VECTOR_LANES / _MIN_WORK_PER_THREAD
        requested = int(min(kernels().max_threads(), useful))
    if kernels().USES_BLAS:
        requested = min(requested, _MAX_BLAS_CALLERS)
    return max(requested, 1)


@cache
def _pools(user_api: str) -> ThreadpoolController:
    kernels()  # only the libraries that are loaded are found
    return ThreadpoolController().select(user_api=user_api)


@contextmanager
def allow_threads(n_threads: int) -> Iterator[None]:
    """Set OpenMP's limit for the calling thread, whatever the environment said."""
    with _pools("openmp").limit(limits=n_threads):
        yield


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, for one Python thread at a time.

    The limit is process-wide, and threadpoolctl lets only the thread that set it lift
    it, so holders cannot overlap.
    """
    with _process.blas_lock, _pools("blas").limit(limits=1):
        yield
