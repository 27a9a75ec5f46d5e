"""Running the kernels on fewer threads while other processes hold some cores.

Threads spin at a barrier while their partner waits for a core, so a team that is too
large is slower than one thread. No result depends on the number of threads.
"""

import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

from .runtime import count_threads, kernels, serial_blas

if sys.platform != "win32":
    import resource
if TYPE_CHECKING:
    from ..compiled.kernels import Kernels

# Processor time is counted in ticks, so judge this many seconds at once.
_WINDOW = 0.05
# A smaller team is kept for this many windows. One bad window may be a hiccup of a
# virtual machine, so the patience only grows if the next ones are bad too.
_LEAST_PATIENCE = 2
_MOST_PATIENCE = 32
# The team is too large if it misses more than this share of one core, and also more
# than the second share of all its cores. Both are round numbers that change no result.
_SLACK = 0.35
_TEAM_SLACK = 0.15


def _count_excess_sleeps() -> int:
    """Count how much more often our threads gave up a core than were robbed of one."""
    if sys.platform == "win32":
        return 0
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_nvcsw - usage.ru_nivcsw


class _Cores:
    """How many cores this process has lately been given."""

    def __init__(self) -> None:
        self._limit = 0  # Teams are held to this size until the time below.
        self._until = 0.0
        self._patience = _LEAST_PATIENCE
        # These add up the calls of the current window.
        self._seconds = self._wanted = self._used = self._sleeps = 0.0

    def allow(self, n_threads: int, now: float) -> int:
        """Return how many of these threads may run now."""
        return min(n_threads, self._limit) if now < self._until else n_threads

    def record(
        self, n_threads: int, seconds: float, used: float, sleeps: int, now: float
    ) -> None:
        """Take in a call, for which the process got ``used`` seconds of processor."""
        self._seconds += seconds
        self._wanted += n_threads * seconds
        self._used += used
        self._sleeps += sleeps
        window = self._seconds
        if window < _WINDOW:
            return
        missed = self._wanted - self._used
        is_short = missed > max(_SLACK * window, _TEAM_SLACK * self._wanted)
        # Threads that sleep at a barrier also use less time, but they do no harm. They
        # sleep under OMP_WAIT_POLICY=passive, and on Intel's hybrid processors.
        if is_short and self._sleeps <= 0:
            self._limit = max(int(self._used / window + _SLACK), 1)
            self._until = now + self._patience * window
            self._patience = min(4 * self._patience, _MOST_PATIENCE)
        else:
            self._patience = _LEAST_PATIENCE
        self._seconds = self._wanted = self._used = self._sleeps = 0.0


_cores = _Cores()


class Team:
    """The threads of one engine. A number that the user gave is never lowered."""

    def __init__(self, requested: int | None, work: float) -> None:
        self.size = count_threads(requested, work)
        self._adapts = requested is None
        self._uses_blas = kernels().USES_BLAS

    def allowed(self) -> int:
        """Return the number of threads that may run now."""
        now = time.perf_counter()
        return _cores.allow(self.size, now) if self._adapts else self.size

    def run(self, bound: "Kernels", job: Callable[[], None]) -> None:
        """Call a method of the ``bound`` kernels, and watch what the threads get."""
        n_threads = bound.n_threads = self.allowed()
        with serial_blas() if self._uses_blas else nullcontext():
            if not self._adapts or n_threads == 1:
                job()
                return
            # A thread with less processor time than has passed is sharing its core.
            start = time.perf_counter()
            used = time.process_time()
            sleeps = _count_excess_sleeps()
            job()
            now = time.perf_counter()
            used = time.process_time() - used
            sleeps = _count_excess_sleeps() - sleeps
        _cores.record(n_threads, now - start, used, sleeps, now)
