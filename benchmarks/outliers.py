"""How well ``score_samples`` finds unusual rows, and how long it takes.

The sets in ``outliers/`` are from Rayana's ODDS library.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import load, local_file, run_parts
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from tasks import TABLES, one_hot, read_table, without_dates
from timing import run, speeds

from sklearn_exprbm import DBN, ExpRBM, TabularRBM, metrics

SETS = [
    *("arrhythmia", "cardio", "glass", "ionosphere", "letter", "lympho", "musk"),
    *("pendigits", "pima", "satellite", "satimage-2", "vowels", "wbc"),
]


def as_numbers(train: pd.DataFrame, test: pd.DataFrame) -> tuple[Any, Any]:
    encoder = make_pipeline(*one_hot()).fit(train)
    return encoder.transform(train), encoder.transform(test)


def by_isolation_forest(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    known, new = as_numbers(train, test)
    return IsolationForest(random_state=0).fit(known).score_samples(new)


def by_fifth_neighbour(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    known, new = as_numbers(train, test)
    # Without a query, a training row is not counted as its own neighbour.
    query = None if test is train else new
    return -NearestNeighbors().fit(known).kneighbors(query)[0][:, -1]


def by_mahalanobis(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    known, new = as_numbers(train, test)
    covariance = np.cov(known.T) + 0.02 * np.eye(known.shape[1])
    deviations = new - known.mean(axis=0)
    return -(deviations * np.linalg.solve(covariance, deviations.T).T).sum(axis=1)


def by_model(kind: Any, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    return kind(random_state=0).fit(train).score_samples(test)


def by_reconstruction(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    return -metrics.reconstruction_error(TabularRBM(random_state=0).fit(train), test)


CONTESTANTS: dict[str, Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]] = {
    "IsolationForest": by_isolation_forest,
    "fifth neighbour": by_fifth_neighbour,
    "Mahalanobis": by_mahalanobis,
    **{kind.__name__: partial(by_model, kind) for kind in (ExpRBM, DBN, TabularRBM)},
    "TabularRBM's reconstruction error": by_reconstruction,
}


def judge(train: pd.DataFrame, test: pd.DataFrame, is_odd: Any) -> dict[str, float]:
    return {k: roc_auc_score(is_odd, -f(train, test)) for k, f in CONTESTANTS.items()}


def report(figures: dict[str, dict[str, float]]) -> None:
    table = pd.DataFrame(figures).T
    summary = table.agg(["mean", "min"])
    print(pd.concat([table, summary]).round(3).to_string(), flush=True)


def read_set(name: str, folder: Path | None) -> tuple[pd.DataFrame, np.ndarray]:
    saved = np.load(local_file(f"outliers/{name}.npz", folder))
    return pd.DataFrame(saved["X"]), saved["y"] == 1


def normal_rows(folder: Path | None) -> None:
    """Fit on the first half of the normal rows, and score all the other rows."""
    figures = {}
    for name in SETS:
        X, is_odd = read_set(name, folder)
        is_train = ~is_odd & ((~is_odd).cumsum() <= (~is_odd).sum() // 2)
        figures[name] = judge(X[is_train], X[~is_train], is_odd[~is_train])
    report(figures)


def all_rows(folder: Path | None) -> None:
    """Fit on all the rows, outliers included, and score them."""
    sets = {name: read_set(name, folder) for name in SETS}
    report({name: judge(X, X, is_odd) for name, (X, is_odd) in sets.items()})


def combinations(folder: Path | None, n_train: int = 2000, n_odd: int = 400) -> None:
    """Give half of the test rows one cell from a training row, which changes it."""
    figures, rng = {}, np.random.default_rng(1)
    for name in TABLES:
        table = without_dates(read_table(name, folder, n_train + 2 * n_odd))
        train, test = table[:n_train], table[n_train:].copy()
        for i, j in enumerate(rng.integers(table.shape[1], size=n_odd)):
            values = train.iloc[:, j].dropna()
            test.iat[i, j] = rng.choice(values[values != test.iat[i, j]])
        figures[name] = judge(train, test, np.arange(len(test)) < n_odd)
    report(figures)


def speed(folder: Path | None, n_rows: int = 10_000) -> None:
    """Give the time of ``score_samples`` over that of ``transform``."""
    cases: list[tuple[str, Any, Any]] = []
    for name in ("california", "adult", "ames"):
        table = read_table(name, folder, n_rows)
        cases += [(name, kind, table) for kind in (ExpRBM, TabularRBM)]
    numbers = read_set("satellite", folder)[0].to_numpy()
    is_hidden = np.random.default_rng(0).random(numbers.shape) < 0.2
    cases += [
        ("satellite", ExpRBM, numbers),
        ("satellite, a fifth missing", ExpRBM, np.where(is_hidden, np.nan, numbers)),
        ("MNIST", ExpRBM, load("mnist", folder)[0][:n_rows] / np.float32(255)),
        ("newsgroups, sparse", ExpRBM, load("newsgroups20", folder)[0][:2000]),
    ]
    for name, kind, X in cases:
        model = kind(n_iter=5, random_state=0).fit(X[:2000])
        race = {
            f.__name__: partial(f, X) for f in (model.score_samples, model.transform)
        }
        ratio = np.median(speeds(run(race, n_rounds=7))["transform"])
        print(f"{name}, {kind.__name__}: {ratio:.1f}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = (normal_rows, all_rows, combinations, speed)
    run_parts(__doc__, {part.__name__: part for part in parts})
