"""Peak memory beyond the input, and time, for an epoch over more rows or weights.

Each size runs in a new process. Needs Linux, for its record of the peak.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from data import load, parser

from sklearn_exprbm import ExpRBM


def megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def measure(folder: Path | None, n_copies: int) -> tuple[int, float, float]:
    X = np.tile(load("mnist", folder).X_train, (n_copies, 1))
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak of loading
    before, start = megabytes("VmRSS"), time.perf_counter()
    ExpRBM(n_iter=1, random_state=0).fit(X)
    return len(X), megabytes("VmHWM") - before, time.perf_counter() - start


def bytes_per_weight(dtype: str) -> float:
    X = np.random.default_rng(0).random((300, 4096)).astype(dtype)
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    rbm = ExpRBM(8192, n_iter=1, random_state=0).fit(X)
    return (megabytes("VmHWM") - before) * 1e6 / rbm.components_.size


if __name__ == "__main__":
    folder = parser(__doc__).parse_args().data
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        results = list(pool.map(measure, [folder] * 2, [1, 10]))
        for dtype in ("float32", "float64"):
            size = pool.submit(bytes_per_weight, dtype).result()
            print(f"{dtype} rows: {size:.1f} bytes for each weight")
    for n_rows, peak, seconds in results:
        ratio = seconds / results[0][2]
        print(f"{n_rows:7,} rows: {peak:4.0f} MB, {seconds:.1f} s ({ratio:.1f}x)")
