"""Parameter averaging on worker processes, against a serial fit. MNIST / 255."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from data import load, run_parts
from distributed import Client, LocalCluster
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import run, speeds

from sklearn_exprbm import ExpRBM
from sklearn_exprbm.dask import fit
from sklearn_exprbm.dask._cluster import LOOPBACK

EVEN, UNEVEN = (7500,) * 8, (0, 40_000, 7, 0, 15_000, 4993)


@contextmanager
def workers(n: int) -> Iterator[Client]:
    with (
        LocalCluster(n_workers=n, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def in_blocks(pixels: np.ndarray, sizes: tuple[int, ...] = EVEN) -> Any:
    return da.from_array(pixels, chunks=(sizes, -1)) / np.float32(255)


def quality(folder: Path | None, seeds: range = range(2)) -> None:
    pixels, test_pixels, y, y_test = load("mnist", folder)
    X, X_test = pixels / np.float32(255), test_pixels / np.float32(255)

    def report(name: str, rbm: ExpRBM) -> None:
        classifier = make_pipeline(
            StandardScaler(), LogisticRegression(C=0.01, max_iter=1000)
        )
        accuracy = classifier.fit(rbm.transform(X), y).score(
            rbm.transform(X_test), y_test
        )
        print(
            f"{name:32} error {-rbm.score(X_test):.2f}  pipeline {1 - accuracy:.2%}",
            flush=True,
        )

    for seed in seeds:
        report(f"serial, seed {seed}", ExpRBM(random_state=seed).fit(X))
    for n in (8, 2):
        with workers(n) as client:
            for seed in seeds:
                report(
                    f"{n} workers, seed {seed}",
                    fit(ExpRBM(random_state=seed), in_blocks(pixels), client=client),
                )
    with workers(2) as client:
        awkward = in_blocks(pixels[np.argsort(y)], UNEVEN)
        awkward = awkward[awkward[:, 0] >= 0]  # the sizes are now unknown
        report(
            "sorted, uneven, empty, unknown",
            fit(ExpRBM(random_state=0), awkward, client=client),
        )
        victim = min(client.run(os.getpid).values())
        killer = threading.Timer(10, os.kill, (victim, signal.SIGKILL))
        killer.start()
        rbm = fit(ExpRBM(random_state=0), in_blocks(pixels), client=client)
        report(
            "a worker killed" if killer.finished.is_set() else "too quick to kill", rbm
        )
        killer.cancel()


def speed(folder: Path | None) -> None:
    """Time the whole call, with its shuffle, on blocks that the workers hold."""
    pixels = load("mnist", folder).X_train
    with ExitStack() as stack:
        clients = {n: stack.enter_context(workers(n)) for n in (1, 2)}
        data = {n: client.persist(in_blocks(pixels)) for n, client in clients.items()}
        for n, client in clients.items():  # the workers' imports are left out
            fit(ExpRBM(2, n_iter=1, batch_size=5000), data[n], client=client)
        for rbm in (ExpRBM(n_iter=8), ExpRBM(1000, n_iter=3)):
            race = {
                f"{n} workers": partial(fit, rbm, data[n], client=c)
                for n, c in clients.items()
            }
            race["serial"] = partial(
                ExpRBM(**rbm.get_params() | {"n_threads": 1}).fit,
                pixels / np.float32(255),
            )
            for name, ratios in speeds(run(race, n_rounds=3)).items():
                print(
                    f"{rbm.n_components:5} hidden, {name:10} {ratios.round(2)}",
                    flush=True,
                )


if __name__ == "__main__":
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
    run_parts(__doc__, {"quality": quality, "speed": speed})
