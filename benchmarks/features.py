"""Default features and nets, beside the cheap alternatives.

Each data set gives up to 6,000 rows, of which a third are held out. A score is R², AUC
or accuracy. Features are scaled, and go into ridge regression. The wide sets are small,
so their scores are means over several splits.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import load, run_parts
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from tasks import IMAGES, TABLES, WIDE, Task, one_hot, read_task, read_wide_tasks

from sklearn_exprbm import DBN, DBNClassifier, DBNRegressor, ExpRBM, TabularRBM

MATRICES = [*IMAGES, "newsgroups20"]
GRID = {
    "hidden_units": ["auto", "bernoulli", "relu"],
    "learning_rate": ["auto", 1e-3, 1e-2],
    "n_components": [64, 256],
}
UNTRAINED = {"learning_rate": 1e-12, "n_iter": 1}
# Boosting's default leaves hold 20 rows, which leaves 100 rows hardly any splits.
FEW_ROWS = {"min_samples_leaf": 5, "max_depth": 3, "learning_rate": 0.05}
N_SPLITS = 10
SEEDS = range(3)
Figures = dict[str, float]


def features(task: Task, name: str, seed: int) -> Figures:
    """Fit each extractor on all the rows, and score it with all labels and with 150."""
    numbers = one_hot if name in TABLES else list
    dbn = DBN(random_state=seed).fit(task.X)
    # The default gamma suits scaled columns. Pixels and words need their own variance.
    gamma = None if name in TABLES else 1 / task.X.var(axis=0).sum()
    nystroem = Nystroem(gamma=gamma, n_components=256, random_state=seed)
    extractors = {
        "raw": [*numbers(), "passthrough"],
        "Nystroem": [*numbers(), nystroem],
        "untrained": [ExpRBM(**UNTRAINED, random_state=seed)],
        "ExpRBM": [ExpRBM(random_state=seed)],
        "DBN's first": [FrozenEstimator(dbn.rbms_[0])],
        "DBN": [FrozenEstimator(dbn)],
    }
    if name in TABLES:
        extractors["splines"] = one_hot(SplineTransformer())
        extractors["TabularRBM"] = [TabularRBM(random_state=seed)]
    figures = {}
    for title, steps in extractors.items():
        fitted = FrozenEstimator(make_pipeline(*steps).fit(task.X))
        figures[title] = task.linear(fitted)
        figures[f"{title}, 150"] = task.with_labels(150).linear(fitted)
    return dict(sorted(figures.items(), key=lambda item: "150" in item[0]))


def over_seeds(task: Task, name: str) -> Figures:
    """Average over seeds, since one wild test row can make a single score a lottery."""
    table = pd.DataFrame([features(task, name, seed) for seed in SEEDS])
    print(name, "ExpRBM by seed:", table["ExpRBM"].round(3).tolist(), flush=True)
    return table.mean().to_dict()


def nets(task: Task, name: str) -> Figures:
    is_number = task.measure == "r2"
    net: Any = partial(DBNRegressor if is_number else DBNClassifier, random_state=0)
    kind = "Regressor" if is_number else "Classifier"
    trees = getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0)
    few, dbn = task.with_labels(100), FrozenEstimator(DBN(random_state=0).fit(task.X))
    return {
        "ridge": task.linear(*one_hot()),
        "boosting": task.score(*one_hot(), trees),
        "net": task.score(net()),
        "not pre-trained": task.score(net(pretrain=False)),
        "ridge, 100": few.linear(*one_hot()),
        "Nystroem, 100": few.linear(*one_hot(), Nystroem(random_state=0)),
        "small leaves, 100": few.score(*one_hot(), clone(trees).set_params(**FEW_ROWS)),
        "boosting, 100": few.score(*one_hot(), trees),
        "net, 100": few.score(net()),
        "not pre-trained, 100": few.score(net(pretrain=False)),
        "pre-trained on all, 100": few.score(net(dbn)),
    }


def search(task: Task, name: str) -> Figures:
    """Compare the choice of a search without labels with the defaults."""
    rbm = ExpRBM(random_state=0)
    split = ShuffleSplit(1, test_size=0.25, random_state=0)
    best = GridSearchCV(rbm, GRID, cv=split, refit=False).fit(task.X).best_params_
    print(name, best, flush=True)
    return {
        title: np.mean([task.linear(ExpRBM(**params, random_state=x)) for x in SEEDS])
        for title, params in {"defaults": {}, "searched": best}.items()
    }


def wide(folder: Path | None) -> None:
    def measure(task: Task, seed: int) -> Figures:
        nystroem = Nystroem(n_components=256, random_state=seed)
        return {
            "raw": task.linear(*one_hot()),
            "Nystroem": task.linear(*one_hot(), nystroem),
            "untrained": task.linear(ExpRBM(**UNTRAINED, random_state=seed)),
            "ExpRBM": task.linear(ExpRBM(random_state=seed)),
        }

    figures = {}
    for name in WIDE:
        tasks = read_wide_tasks(name, folder, N_SPLITS)
        figures[name] = pd.DataFrame(map(measure, tasks, range(N_SPLITS))).mean()
    show(figures)


def widths(folder: Path | None) -> None:
    """Give the change in the score when a column of noise, or a label, is added."""

    def score(X: pd.DataFrame, y: Any, measure: str) -> float:
        task = Task(X, y, measure)
        return np.mean([task.linear(ExpRBM(random_state=seed)) for seed in SEEDS])

    rng = np.random.default_rng(0)
    cells = read_wide_tasks("cells", folder, 1)[0]
    curve, y = make_friedman1(3000, 64, noise=1, random_state=0)
    digits, _, digit, _ = load("digits", folder)
    sets = {
        "cells": (cells.X.to_numpy(), cells.y, "roc_auc"),
        "Friedman": (curve, y, "r2"),
        "digits": (digits, digit, "accuracy"),
    }
    figures = {}
    for name, (X, y, measure) in sets.items():
        for width in (7, 15, 31, 49, 63):
            frame = pd.DataFrame(X[:, :width]).add_prefix("x")
            usual = score(frame, y, measure)
            more = {
                "number": rng.normal(size=len(y)),
                "label": rng.choice(list("abc"), len(y)),
            }
            figures[f"{name}, {frame.shape[1]}"] = {
                kind: score(frame.assign(more=column), y, measure) - usual
                for kind, column in more.items()
            }
    show(figures)


def show(figures: dict[str, Any]) -> None:
    table = pd.DataFrame(figures).T
    table.loc["mean"] = np.mean(table, axis=0)
    print(table.round(3).to_string(), flush=True)


def on_all(
    measure: Callable[[Task, str], Figures], names: list[str], folder: Path | None
) -> None:
    show({name: measure(read_task(name, folder, 6000), name) for name in names})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        "tables": partial(on_all, over_seeds, [*TABLES]),
        "matrices": partial(on_all, partial(features, seed=0), MATRICES),
        "wide": wide,
        "widths": widths,
        "nets": partial(on_all, nets, [*TABLES]),
        "search": partial(on_all, search, [*TABLES]),
    }
    run_parts(__doc__, parts)
