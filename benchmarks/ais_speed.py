"""The time that AIS takes on a 784 x 500 model to reach a standard error of 0.2 nats.

A contestant's squared standard error falls as one over its time, once it is small. Each
runs at a length that brings it near 0.2, and its time is scaled to exactly that.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from data import load, parser
from peers import ais_numpy

from sklearn_exprbm import ExpRBM
from sklearn_exprbm._likelihood.annealing import Annealing

TARGET, N_CHAINS, N_ROUNDS = 0.2, 128, 3


def fit(X: np.ndarray, unit: str) -> ExpRBM:
    rbm = ExpRBM(500, hidden_units=unit, algorithm="pcd", n_iter=10, random_state=0)
    return rbm.fit(X)


def compiled(rbm: ExpRBM, n_steps: int, seed: int) -> tuple[float, float]:
    """Anneal without the search for missed modes, which the peer does not make."""
    whole = rbm._fitted()
    fitted, means = whole.inference, whole.state.statistics.hidden
    base = fitted.encoder.independent_model(fitted.model.hidden, means)
    return Annealing(fitted.model, base, n_steps, seed, None, 0).forward(N_CHAINS)[:2]


def in_numpy(
    rbm: ExpRBM, X: np.ndarray, n_steps: int, seed: int
) -> tuple[float, float]:
    means = (X.mean(axis=0).clip(1e-5), rbm.transform(X).mean(axis=0).clip(1e-3, 0.999))
    biases = (rbm.intercept_visible_, rbm.intercept_hidden_)
    weights = np.ascontiguousarray(rbm.components_.T)
    return ais_numpy.log_partition(weights, biases, means, N_CHAINS, n_steps, seed)


def main() -> None:
    X = load("mnist", parser(__doc__).parse_args().data).X_train
    X = (np.random.default_rng(0).random(X.shape) * 255 < X).astype(np.float32)
    binary, relu = fit(X, "bernoulli"), fit(X, "relu")
    contestants: dict[str, Callable[[int], tuple[float, float]]] = {
        "NumPy": partial(in_numpy, binary, X[:5000], 2000),
        "binary": partial(compiled, binary, 2000),
        "relu": partial(compiled, relu, 1000),
    }
    runs: dict[str, list[tuple[float, ...]]] = {name: [] for name in contestants}
    for seed in range(N_ROUNDS):
        for name, anneal in contestants.items():
            time.sleep(0.3)  # the last contestant's threads spin for a while
            start = time.perf_counter()
            runs[name].append((*anneal(seed), time.perf_counter() - start))
    for name, results in runs.items():
        values, errors, seconds = np.transpose(results)
        scaled = np.median(seconds) * (errors**2).mean() / TARGET**2
        print(
            f"{name:7} log Z {values.round(2)} +- {errors.round(2)} in "
            f"{seconds.round(1)} s; {scaled:.1f} s to {TARGET}"
        )


if __name__ == "__main__":
    main()
