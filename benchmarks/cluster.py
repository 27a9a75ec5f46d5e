"""Parameter averaging on worker processes, against a serial fit. MNIST / 255."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from data import load, run_parts
from distributed import Client, LocalCluster
from sklearn.base import clone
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


def model(seed: int) -> ExpRBM:
    return ExpRBM(n_iter=15, random_state=seed)  # "auto" would give workers more epochs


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
        report(f"serial, seed {seed}", model(seed).fit(X))
    for n in (8, 2):
        with workers(n) as client:
            for seed in seeds:
                report(
                    f"{n} workers, seed {seed}",
                    fit(model(seed), in_blocks(pixels), client=client),
                )
    with workers(2) as client:
        awkward = in_blocks(pixels[np.argsort(y)], UNEVEN)
        awkward = awkward[awkward[:, 0] >= 0]  # the sizes are now unknown
        report(
            "sorted, uneven, empty, unknown",
            fit(model(0), awkward, client=client),
        )
        victim = min(client.run(os.getpid).values())
        killer = threading.Timer(6, os.kill, (victim, signal.SIGKILL))
        killer.start()
        rbm = fit(model(0), in_blocks(pixels), client=client)
        report(
            "a worker killed" if killer.finished.is_set() else "too quick to kill", rbm
        )
        killer.cancel()


def halves_apart(rbm: ExpRBM, halves: list[Any], client: Client) -> None:
    """Fit a model on each worker's own half, never averaged: the machine's limit."""
    client.gather(client.map(clone(rbm).fit, halves, pure=False))


def speed(folder: Path | None) -> None:
    """Time the whole call, with its shuffle, on blocks that the workers hold."""
    pixels = load("mnist", folder).X_train
    X = pixels / np.float32(255)
    with workers(1) as one, workers(2) as two:
        data = {client: client.persist(in_blocks(pixels)) for client in (one, two)}
        for client, blocks in data.items():  # the workers' imports are left out
            fit(ExpRBM(2, n_iter=1, batch_size=5000), blocks, client=client)
        places = zip(np.split(X, 2), two.nthreads(), strict=True)
        halves = [two.scatter(half, workers=worker) for half, worker in places]
        for rbm in (ExpRBM(n_iter=15), ExpRBM(1000, n_iter=4)):
            race = {
                "1 worker": partial(fit, rbm, data[one], client=one),
                "2 workers": partial(fit, rbm, data[two], client=two),
                "halves apart": partial(halves_apart, rbm, halves, two),
                "serial": partial(clone(rbm).set_params(n_threads=1).fit, X),
            }
            for name, ratios in speeds(run(race, n_rounds=3)).items():
                print(f"{rbm.n_components:5} hidden, {name:13}", ratios.round(2))


if __name__ == "__main__":
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
    run_parts(__doc__, {"quality": quality, "speed": speed})
