"""Running the kernels on fewer threads while other processes hold some cores.

Threads spin at a barrier while their partner waits for a core, so a team that is too
large is slower than one thread. No result depends on the number of threads.
"""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from .runtime import blas_limit, count_threads

if TYPE_CHECKING:
    from ..compiled.kernels import Kernels

# Processor time is counted in ticks, so judge this many seconds at once.
_WINDOW = 0.05
# A smaller team is kept for this many times as long as it took to judge.
_PATIENCE = 30
_SLACK = 0.35  # A core counts as ours if we miss no more than this share of it.


class _Cores:
    """How many cores this process has lately been given."""

    def __init__(self) -> None:
        self._limit, self._until = 0, 0.0
        self._seconds = self._wanted = self._used = 0.0

    def allow(self, n_threads: int, now: float) -> int:
        return min(n_threads, self._limit) if now < self._until else n_threads

    def record(self, n_threads: int, seconds: float, used: float, now: float) -> None:
        """Take in a call, for which the process got ``used`` seconds of processor."""
        self._seconds += seconds
        self._wanted += n_threads * seconds
        self._used += used
        if (window := self._seconds) < _WINDOW:
            return
        if self._wanted - self._used > max(_SLACK * window, 0.15 * self._wanted):
            self._limit = max(int(self._used / window + _SLACK), 1)
            self._until = now + _PATIENCE * window
        self._seconds = self._wanted = self._used = 0.0


_cores = _Cores()


class Team:
    """The threads of one engine. A number that the user gave is never lowered."""

    def __init__(self, requested: int | None, work: float) -> None:
        self.size = count_threads(requested, work)
        # Threads that sleep at a barrier do no harm, and would look starved.
        spins = os.environ.get("OMP_WAIT_POLICY", "").lower() != "passive"
        self._adapts = requested is None and spins

    def allowed(self) -> int:
        """Give the number of threads that may run now."""
        now = time.perf_counter()
        return _cores.allow(self.size, now) if self._adapts else self.size

    def run(
        self, kernels: "Kernels", job: Callable[..., None], *arguments: object
    ) -> None:
        start, n_threads = time.perf_counter(), self.allowed()
        kernels.n_threads, is_judged = n_threads, self._adapts and n_threads > 1
        used = time.process_time() if is_judged else 0.0
        with blas_limit():
            job(*arguments)
        if is_judged:
            now = time.perf_counter()
            _cores.record(n_threads, now - start, time.process_time() - used, now)
