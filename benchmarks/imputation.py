"""A tenth of the known cells are hidden, and each contestant fills them in."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import local_file, run_parts
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import KNNImputer
from timing import run, speeds

from sklearn_exprbm import DBN, ExpRBM, RBMImputer

REDUNDANT = ["alive", "class", "who", "adult_male", "embark_town", "alone"]
SEEDS = range(3)


def hide(X: Any, seed: int) -> np.ndarray:
    return (np.random.default_rng(seed).random(X.shape) < 0.1) & np.asarray(pd.notna(X))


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


def dbn_time(folder: Path | None) -> None:
    """Time a DBN against its lowest layer, on a table with many missing cells."""
    frame = pd.read_csv(local_file("tables/ames.csv", folder))
    race = {k.__name__: partial(k(random_state=0).fit, frame) for k in (DBN, ExpRBM)}
    with warnings.catch_warnings(action="ignore"):
        print("time of DBN over ExpRBM:", speeds(run(race, 3))["ExpRBM"].round(2))


if __name__ == "__main__":
    tables = {name: partial(table, name) for name in ("penguins", "titanic")}
    run_parts(__doc__, {**tables, "dbn": dbn_time})
