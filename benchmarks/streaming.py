"""Private memory and speed of an epoch, mapped and in memory. Needs Linux.

The two fits run in turns of a few seconds, so that both meet the same machine. The
mapped one starts with none of the file in the page cache.
"""

import argparse
import os
import signal
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from sklearn_exprbm import ExpRBM

N_COLUMNS, N_HIDDEN, TURN = 3072, 1000, 5.0


def generate(path: Path, n_rows: int) -> None:
    """Write noisy mixtures of a few patterns."""
    rng = np.random.default_rng(0)
    patterns = rng.normal(0, 8, (32, N_COLUMNS)).astype(np.float32)
    with path.open("wb") as file:
        for first in range(0, n_rows, 5000):
            n = min(5000, n_rows - first)
            rows = (rng.standard_normal((n, 32), np.float32) @ patterns + 120).clip(
                0, 239
            )
            (
                rows.astype(np.uint8)
                + rng.integers(16, size=rows.shape, dtype=np.uint8)
            ).tofile(file)
        file.flush()
        os.fsync(file.fileno())


def train(path: Path, is_mapped: bool, ready: Any) -> None:
    X = np.memmap(path, np.uint8, "r") if is_mapped else np.fromfile(path, np.uint8)
    ready.set()
    os.kill(os.getpid(), signal.SIGSTOP)
    rbm = ExpRBM(N_HIDDEN, n_iter=1, random_state=0).fit(X.reshape(-1, N_COLUMNS))
    print(f"mapped: {is_mapped}, error {rbm.loss_curve_[-1]:.6f}", flush=True)


def private_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return (
        int(status.split("RssAnon:")[1].split()[0]) / 976.5625
        if "RssAnon" in status
        else 0
    )


def race(path: Path) -> None:
    context, fits = get_context("spawn"), {}
    for name in ("in memory", "mapped"):
        ready = context.Event()
        fits[name] = context.Process(target=train, args=(path, name == "mapped", ready))
        fits[name].start()
        ready.wait()
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    seconds, peaks = dict.fromkeys(fits, 0.0), dict.fromkeys(fits, 0.0)
    while running := [name for name, fit in fits.items() if fit.is_alive()]:
        for name in running:
            fit, start = fits[name], time.perf_counter()
            os.kill(fit.pid, signal.SIGCONT)
            while fit.is_alive() and time.perf_counter() < start + TURN:
                peaks[name] = max(peaks[name], private_megabytes(fit.pid))
                time.sleep(0.02)
            if fit.is_alive():
                os.kill(fit.pid, signal.SIGSTOP)
            seconds[name] += time.perf_counter() - start
    for name in fits:
        speed = seconds["in memory"] / seconds[name]
        print(
            f"{name:10} {peaks[name]:5.0f} MB, {seconds[name]:.0f} s, speed {speed:.2f}"
        )


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rows", type=int, default=600_000)
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder, "rows"), options.parse_args().rows)
        race(Path(folder, "rows"))
