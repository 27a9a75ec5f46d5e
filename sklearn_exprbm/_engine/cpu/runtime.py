"""What is chosen at run time: a build of the engine, and a number of threads."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import joblib
from threadpoolctl import ThreadpoolController

_SWITCH = "SKLEARN_EXPRBM_ISA"
_PACKAGE = "sklearn_exprbm._engine.compiled"
# These add instructions for 16-bit products, which their build turns on at run time.
_BUILD_OF = {"vnni": "avx512", "amx": "avx512"}
# SciPy's OpenBLAS has buffers for only so many threads that call it at once.
_MAX_BLAS_CALLERS = 24 if sys.platform == "win32" else 64
_FORKED_WITHOUT_EXEC = 0x40  # This is Linux's PF_FORKNOEXEC.
# A thread is worth its barriers if it has about this many vector multiplications
# between two of them. It is a round number, and changes no result.
_MIN_WORK_PER_THREAD = 4000


@cache
def available() -> tuple[str, ...]:
    """Name the sets that are built and that this processor runs, the best last."""
    if find_spec(f"{_PACKAGE}.baseline") is None:
        raise ImportError(
            "sklearn_exprbm was imported from a source folder that has not been "
            "compiled. Run Python from another folder, or `pip install -e .` in it."
        )
    with _all_cores():  # An OpenMP library counts the cores when it is loaded.
        runs = import_module(f"{_PACKAGE}.baseline").processor_runs()
    return tuple(x for x in runs if runs[x] and find_spec(_module_of(x)))


def _module_of(name: str) -> str:
    return f"{_PACKAGE}.{_BUILD_OF.get(name, name)}"


def chosen() -> str:
    """Name the instruction set to use: the best, unless the environment names one."""
    name = os.environ.get(_SWITCH) or available()[-1]
    if name not in available():
        raise ValueError(
            f"{_SWITCH}={name} cannot run here. Unset it, or choose among "
            f"{', '.join(available())}."
        )
    return name


def kernels() -> ModuleType:
    """Import the build of ``compiled/kernels.pyx`` for the chosen set."""
    return _load(chosen())


@cache
def _load(name: str) -> ModuleType:
    return import_module(_module_of(name))


class _Process:
    """State that is shared by all the Python threads of a process."""

    def __init__(self, is_forked: bool) -> None:
        self.is_forked = is_forked
        self.blas_lock = threading.RLock()


def _was_forked() -> bool:
    """Tell whether this process was forked before the import, which Linux alone shows.

    If its parent ran OpenMP through another library, a second thread would hang here.
    """
    stat = Path("/proc/self/stat")
    if sys.platform != "linux" or not stat.exists():
        return False
    flags = stat.read_bytes().rpartition(b")")[2].split()[6]  # A name may hold spaces.
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


_process = _Process(_was_forked())


def _after_fork() -> None:
    """Start afresh, since a thread that the child lacks may have held the lock."""
    global _process
    _process = _Process(is_forked=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def count_threads(requested: int | None, work: float = float("inf")) -> int:
    """Return the number of threads for products of ``work`` multiplications.

    A ``requested`` number is lowered only where it could not run.
    """
    if _process.is_forked or not kernels().OPENMP:  # libgomp hangs after a fork.
        return 1
    if requested is None:
        useful = work / kernels().VECTOR_LANES / _MIN_WORK_PER_THREAD
        requested = int(min(kernels().max_threads(), useful))
        if not os.environ.get("OMP_NUM_THREADS"):
            requested = min(requested, _count_cpus())
    if kernels().USES_BLAS:
        requested = min(requested, _MAX_BLAS_CALLERS)
    return max(requested, 1)


@cache
def _count_cpus() -> int:
    """Count the cores within a container's quota, which OpenMP ignores."""
    with _all_cores():
        return joblib.cpu_count()


@contextmanager
def _all_cores() -> Iterator[None]:
    """Lend this thread the cores that ``OMP_PROC_BIND`` has taken from it.

    scikit-learn has its own copy of OpenMP, which binds the main thread to one core
    when it is loaded. That copy's places still list all the cores.
    """
    cores: set[int] = set()
    for pool in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        for place in range(pool.dynlib.omp_get_num_places()):
            ids = (ctypes.c_int * pool.dynlib.omp_get_place_num_procs(place))()
            pool.dynlib.omp_get_place_proc_ids(place, ids)
            cores.update(ids)
    if not cores:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, before | cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@cache
def _pools(user_api: str) -> ThreadpoolController:
    kernels()  # Only the libraries that are already loaded will be found.
    return ThreadpoolController().select(user_api=user_api)


def allow_threads(n_threads: int) -> AbstractContextManager[object]:
    """Set OpenMP's limit for the calling thread, whatever the environment said."""
    return _pools("openmp").limit(limits=n_threads)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Ask that BLAS stay on the thread that calls it, for one Python thread at a time.

    OpenBLAS with its own threads has one limit for the process, so holders that
    overlapped would restore each other's. Other libraries have a limit for each thread,
    and are serial inside an OpenMP region anyway. From version 3.8, threadpoolctl sets
    no limit while another thread of the program holds one, and that limit then applies.
    """
    # A plain limit of one would also stop the engine's threads if OpenBLAS uses OpenMP.
    with (
        _process.blas_lock,
        _pools("blas").limit(limits="sequential_blas_under_openmp"),
    ):
        yield
