"""A tenth of the known cells are hidden, and each contestant fills them in."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import local_file, run_parts
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

from sklearn_exprbm import ExpRBM, RBMImputer

REDUNDANT = ["alive", "class", "who", "adult_male", "embark_town", "alone"]
SEEDS = range(3)


def hide(X: Any, seed: int) -> np.ndarray:
    return (np.random.default_rng(seed).random(X.shape) < 0.1) & np.asarray(pd.notna(X))


def read_jester(folder: Path | None) -> np.ndarray:
    with np.load(local_file("jester5k_ratings.npz", folder)) as file:
        return file[file.files[0]]


def jester(folder: Path | None) -> None:
    X = read_jester(folder)
    hidden = hide(X, seed=0)
    contestants = {
        "column means": SimpleImputer(),
        "KNNImputer": KNNImputer(n_neighbors=20),
        "IterativeImputer": IterativeImputer(),
        "defaults": RBMImputer(ExpRBM(random_state=0)),
        "32 units": RBMImputer(ExpRBM(32, random_state=0)),
    }
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name, imputer in contestants.items():
        start = time.perf_counter()
        filled = imputer.fit_transform(np.where(hidden, np.nan, X))
        seconds = time.perf_counter() - start
        error = np.sqrt(((filled - X)[hidden] ** 2).mean())
        print(f"{name:17} RMSE {error:.3f} in {seconds:.1f} s", flush=True)


def read_table(name: str, folder: Path | None) -> pd.DataFrame:
    frame = pd.read_csv(local_file(f"{name}.csv", folder))
    return frame.drop(columns=REDUNDANT, errors="ignore")


def numeric(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes("number"))


def by_means(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.fillna(frame[numeric(frame)].mean()).fillna(frame.mode().iloc[0])


def by_neighbours(frame: pd.DataFrame) -> pd.DataFrame:
    """Run KNNImputer on scaled numbers and one-hot categories."""
    numbers, out = frame[numeric(frame)], frame.copy()
    parts = {"": (numbers - numbers.mean()) / numbers.std()}
    for name in frame.columns.difference(numbers.columns):
        parts[name] = pd.get_dummies(frame[name], dtype=float).mask(frame[name].isna())
    coded = pd.concat(parts, axis=1)
    coded[:] = KNNImputer(n_neighbors=10).fit_transform(coded.to_numpy())
    out[numbers.columns] = coded[""] * numbers.std() + numbers.mean()
    for name in parts.keys() - {""}:
        out[name] = coded[name].idxmax(axis=1)
    return out


def by_forests(frame: pd.DataFrame) -> pd.DataFrame:
    rough, out = by_means(frame), frame.copy()
    for name in frame.columns[frame.isna().any()]:
        X, gaps = pd.get_dummies(rough.drop(columns=name)), frame[name].isna()
        kind = (
            RandomForestRegressor if name in numeric(frame) else RandomForestClassifier
        )
        forest = kind(min_samples_leaf=3, random_state=0).fit(
            X[~gaps], frame[name][~gaps]
        )
        out.loc[gaps, name] = forest.predict(X[gaps])
    return out


def measure(frame: pd.DataFrame, fill: Callable[..., Any], seed: int) -> list[float]:
    """Give the numbers' RMSE, in deviations, and the categories' accuracy."""
    hidden, is_number = hide(frame, seed), frame.columns.isin(numeric(frame))
    filled = fill(frame.mask(hidden))
    truth = frame.loc[:, is_number]
    errors = ((filled.loc[:, is_number] - truth) / truth.std()).to_numpy()
    is_right = (filled == frame).to_numpy()
    return [
        np.sqrt((errors[hidden[:, is_number]] ** 2).mean()),
        is_right[hidden & ~is_number].mean(),
    ]


def table(name: str, folder: Path | None) -> None:
    frame = read_table(name, folder)
    contestants = {
        "mean and mode": by_means,
        "KNNImputer": by_neighbours,
        "forests": by_forests,
        "defaults": RBMImputer(ExpRBM(random_state=0)).fit_transform,
    }
    for title, fill in contestants.items():
        error, accuracy = np.mean(
            [measure(frame, fill, seed) for seed in SEEDS], axis=0
        )
        print(
            f"{title:14} scaled RMSE {error:.2f}, accuracy {accuracy:.0%}", flush=True
        )


if __name__ == "__main__":
    tables = {name: partial(table, name) for name in ("penguins", "titanic")}
    run_parts(__doc__, {"jester": jester, **tables})
