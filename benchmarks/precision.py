"""Quality with 16-bit products and with float32 ones, over the same seeds.

16 bits are forced on every model here, even one so small that "auto" would not.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import accuracy
import likelihood
import numpy as np
from data import UNITS, load, load_binary, run_parts
from sklearn.exceptions import ConvergenceWarning
from stability import error_of_means
from tasks import TABLES, read_task

from sklearn_exprbm import ExpRBM, TabularRBM
from sklearn_exprbm._engine.cpu.rounding import MIN_WEIGHTS

SEEDS = range(3)


def compare(title: str, measure: Callable[..., float]) -> None:
    cells = []
    for precision in ("float32", "auto"):
        figures = [measure(precision=precision, random_state=seed) for seed in SEEDS]
        cells.append(f"{precision} {np.mean(figures):.4f} +- {np.std(figures):.4f}")
    print(f"{title:16}", *cells, sep="   ", flush=True)


def pipeline(folder: Path | None) -> None:
    mnist = load("mnist", folder)
    rbm = partial(ExpRBM, 1000, n_iter=2)
    compare("MNIST", lambda **given: accuracy.measure(rbm(**given), mnist)[0])


def stability(folder: Path | None) -> None:
    X, X_test = load("usps", folder)[:2]

    def measure(**given: Any) -> float:
        error = -ExpRBM(n_iter=10, **given).fit(X).score(X_test)
        return error / error_of_means(X, X_test)

    for unit in UNITS:
        compare(unit, partial(measure, hidden_units=unit))


def features(folder: Path | None) -> None:
    for name in ("adult", "california", "usps", "newsgroups20"):
        task = read_task(name, folder, 3000)
        kind = TabularRBM if name in TABLES else ExpRBM
        compare(name, lambda task=task, kind=kind, **given: task.linear(kind(**given)))


def likelihoods(folder: Path | None) -> None:
    def measure(name: str, **given: Any) -> float:
        train, _, test = load_binary(name, folder)
        recipe = likelihood.RECIPES[name] | {"n_iter": 50} | given
        rbm = likelihood.fit(train, **recipe | {"unit": "bernoulli"})
        return likelihood.describe(rbm, test, n_chains=32, n_steps=4000)[0]

    for name in ("adult", "nips"):
        compare(name, partial(measure, name))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    warnings.filterwarnings("ignore", "Categories that were not seen")
    parts = (pipeline, stability, features, likelihoods)
    with patch.dict(MIN_WEIGHTS, dict.fromkeys(MIN_WEIGHTS, 0)):
        run_parts(__doc__, {part.__name__: part for part in parts})
