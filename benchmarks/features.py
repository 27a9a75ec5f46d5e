"""Default features and nets, beside the cheap alternatives.

Each data set gives up to 6,000 rows, of which a third are held out. A score is R², AUC
or accuracy. Features are scaled, and go into ridge regression.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import run_parts
from sklearn import ensemble
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from tasks import IMAGES, TABLES, Task, one_hot, read_task

from sklearn_exprbm import DBN, DBNClassifier, DBNRegressor, ExpRBM

MATRICES = [*IMAGES, "newsgroups20"]
GRID = {"hidden_units": ["auto", "bernoulli", "relu"], "n_components": [64, 256]}
Figures = dict[str, float]


def features(task: Task, name: str) -> Figures:
    """Fit each extractor on all the rows, and score it with all labels and with 150."""
    numbers, dbn = one_hot if name in TABLES else list, DBN(random_state=0).fit(task.X)
    # The default gamma suits scaled columns. Pixels and words need their own variance.
    gamma = None if name in TABLES else 1 / task.X.var(axis=0).sum()
    extractors = {
        "raw": [*numbers(), "passthrough"],
        "Nystroem": [
            *numbers(),
            Nystroem(gamma=gamma, n_components=256, random_state=0),
        ],
        "untrained": [ExpRBM(learning_rate=1e-12, n_iter=1, random_state=0)],
        "ExpRBM": [ExpRBM(random_state=0)],
        "DBN's first": [FrozenEstimator(dbn.rbms_[0])],
        "DBN": [FrozenEstimator(dbn)],
    }
    if name in TABLES:
        extractors["splines"] = one_hot(SplineTransformer())
    figures = {}
    for title, steps in extractors.items():
        fitted = FrozenEstimator(make_pipeline(*steps).fit(task.X))
        figures[title] = task.linear(fitted)
        figures[f"{title}, 150"] = task.with_labels(150).linear(fitted)
    return dict(sorted(figures.items(), key=lambda item: "150" in item[0]))


def nets(task: Task, name: str) -> Figures:
    is_number = task.measure == "r2"
    net: Any = partial(DBNRegressor if is_number else DBNClassifier, random_state=0)
    kind = "Regressor" if is_number else "Classifier"
    trees = getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0)
    few, dbn = task.with_labels(100), FrozenEstimator(DBN(random_state=0).fit(task.X))
    return {
        "boosting": task.score(*one_hot(), trees),
        "net": task.score(net()),
        "not pre-trained": task.score(net(pretrain=False)),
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
    tuned = clone(rbm).set_params(**best)
    return {"defaults": task.linear(rbm), "searched": task.linear(tuned)}


def on_all(
    measure: Callable[[Task, str], Figures], names: list[str], folder: Path | None
) -> None:
    table = pd.DataFrame({x: measure(read_task(x, folder, 6000), x) for x in names}).T
    table.loc["mean"] = np.mean(table, axis=0)
    print(table.round(3).to_string(), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        "tables": partial(on_all, features, [*TABLES]),
        "matrices": partial(on_all, features, MATRICES),
        "nets": partial(on_all, nets, [*TABLES]),
        "search": partial(on_all, search, [*TABLES]),
    }
    run_parts(__doc__, parts)
