"""Prediction tasks, on which features are judged by a linear model."""

from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import load, local_file
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

# The target, the measure, and the columns that are ids or give the target away.
TABLES = {
    "abalone": ("rings", "r2", []),
    "adult": ("income", "roc_auc", ["split"]),
    "ames": ("SalePrice", "r2", ["Order", "PID"]),
    "california": ("median_house_value", "r2", []),
    "diamonds": ("price", "r2", []),
    "letter": ("letter", "accuracy", []),
    "online_shoppers": ("Revenue", "roc_auc", []),
    "taxis": ("tip", "r2", ["total"]),
    "telco_churn": ("Churn", "roc_auc", ["customerID"]),
}
WIDE = {
    "ad_data": ("Class", "roc_auc", []),
    "cells": ("class", "roc_auc", ["case"]),
    "chem_proc_yield": ("yield", "r2", []),
    "grants": ("class", "roc_auc", []),
    "meats": ("fat", "r2", []),
    "permeability": ("permeability", "r2", []),
}
IMAGES = ["usps", "mnist", "cifar10_small"]
N_WORDS = 2000


class Task:
    """Rows and their targets, of which the last third is held out."""

    def __init__(self, X: Any, y: Any, measure: str) -> None:
        cut, self.measure = len(y) * 2 // 3, measure
        self.X, self.X_test, self.y, self.y_test = X[:cut], X[cut:], y[:cut], y[cut:]

    def score(self, *steps: Any) -> float:
        model = make_pipeline(*steps).fit(self.X, self.y)
        return get_scorer(self.measure)(model, self.X_test, self.y_test)

    def linear(self, *features: Any) -> float:
        ridge = RidgeCV if self.measure == "r2" else RidgeClassifierCV
        return self.score(*features, StandardScaler(), ridge(np.logspace(-1, 4, 11)))

    def with_labels(self, n_rows: int) -> "Task":
        """Keep the first training rows alone."""
        few = copy(self)
        few.X, few.y = self.X[:n_rows], self.y[:n_rows]
        return few


def read_table(name: str, folder: Path | None, n_rows: int) -> pd.DataFrame:
    file = "adult.csv" if name == "adult" else f"tables/{name}.csv"
    dates = ["pickup", "dropoff"] if name == "taxis" else False
    frame = pd.read_csv(local_file(file, folder), parse_dates=dates)
    return frame.drop(columns=TABLES[name][2]).sample(frac=1, random_state=0)[:n_rows]


def read_task(name: str, folder: Path | None, n_rows: int) -> Task:
    """Take a table with its dates as numbers, pixels, or the logarithms of counts."""
    if name in TABLES:
        target, measure, _ = TABLES[name]
        frame = without_dates(read_table(name, folder, n_rows))
        return Task(frame.drop(columns=target), frame[target], measure)
    X, _, y, _ = load(name, folder)
    rows = np.random.default_rng(0).permutation(len(y))[:n_rows]
    if name in IMAGES:
        return Task(X[rows] / np.float32(255), y[rows], "accuracy")
    commonest = np.argsort(-X.sum(axis=0), kind="stable")[:N_WORDS]
    counts = X[rows][:, commonest].toarray().astype(np.float32)
    return Task(np.log1p(counts), y[rows], "accuracy")


def read_wide_tasks(name: str, folder: Path | None, n_splits: int) -> list[Task]:
    """Split a wide set several times, since most of them have few rows."""
    target, measure, unused = WIDE[name]
    frame = pd.read_csv(local_file(f"wide/{name}.csv", folder)).drop(columns=unused)
    shuffles = (frame.sample(frac=1, random_state=seed) for seed in range(n_splits))
    return [Task(x.drop(columns=target), x[target], measure) for x in shuffles]


def without_dates(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes("datetime"), "int64"))


def one_hot(*numbers: Any) -> list[Any]:
    """Give the steps that make a table into scaled numbers and one-hot columns."""
    scaled = make_pipeline(SimpleImputer(), StandardScaler(), *numbers)
    columns = make_column_transformer(
        (scaled, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return [FunctionTransformer(without_dates), columns]
