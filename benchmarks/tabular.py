"""TabularRBM on nine tables: features, predictions, samples and filled cells.

Each table gives up to 12,000 rows, of which a third are held out. The parts named
"peers" run the simple alternatives on the same rows.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import run_parts
from peers.tables import fill_by_forests, is_label, sample_by_copula, sample_by_trees
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import (
    SplineTransformer,
)
from tasks import TABLES, Task, one_hot, random_relu, read_table

from sklearn_exprbm import DBN, DBNClassifier, DBNRegressor, TabularRBM, metrics

Figures = dict[str, float]


class Table(Task):
    """A task whose whole rows, with the target, are also sampled and filled."""

    def __init__(self, frame: pd.DataFrame, target: str, measure: str) -> None:
        super().__init__(frame.drop(columns=target), frame[target], measure)
        self.train, self.test = frame[: len(self.y)], frame[len(self.y) :]

    def judge_samples(self, name: str, rows: pd.DataFrame) -> Figures:
        return {
            f"{name} AUC": metrics.detection_score(self.test, rows),
            f"{name} copying": metrics.copying_score(
                self.train, self.test, rows[:1000]
            ),
        }

    def judge_fills(self, name: str, fill: Callable[[pd.DataFrame], Any]) -> Figures:
        """Hide a tenth of the held-out cells; give the mean error of the columns."""
        truth = self.test
        is_hidden = truth.notna() & (np.random.default_rng(0).random(truth.shape) < 0.1)
        start = time.perf_counter()
        filled = fill(truth.mask(is_hidden))
        seconds, errors, hits = time.perf_counter() - start, [], []
        for x in truth.select_dtypes(exclude="datetime"):
            if (rows := is_hidden[x]).any() and is_label(truth[x]):
                hits.append((filled[x][rows] == truth[x][rows]).mean())
            elif rows.any():
                squares = (filled[x][rows] - truth[x][rows]) ** 2
                errors.append(np.sqrt(squares.mean()) / self.train[x].std())
        figures = {"RMSE": np.mean(errors), "accuracy": np.mean(hits), "s": seconds}
        return {f"{name} {key}": value for key, value in figures.items()}


def feature_peers(task: Table) -> Figures:
    is_number = task.measure == "r2"
    trees = (
        HistGradientBoostingRegressor if is_number else HistGradientBoostingClassifier
    )
    return {
        "one-hot": task.linear(*one_hot()),
        "splines": task.linear(*one_hot(SplineTransformer())),
        "Nystroem": task.linear(*one_hot(), Nystroem(n_components=256, random_state=0)),
        "ReLU": task.linear(*one_hot(), random_relu()),
        "boosting": task.score(*one_hot(), trees(random_state=0)),
    }


def features(task: Table) -> Figures:
    net = DBNRegressor if task.measure == "r2" else DBNClassifier
    return {
        "features": task.linear(TabularRBM(random_state=0)),
        "net": task.score(net(DBN([256], rbm=TabularRBM()), random_state=0)),
    }


def row_peers(task: Table) -> Figures:
    usual = {x: c.mode()[0] if is_label(c) else c.mean() for x, c in task.train.items()}
    return {
        **task.judge_samples("CART", sample_by_trees(task.train, len(task.test))),
        **task.judge_samples("copula", sample_by_copula(task.train, len(task.test))),
        **task.judge_fills("means", lambda rows: rows.fillna(usual)),
        **task.judge_fills("forests", partial(fill_by_forests, task.train)),
    }


def rows(task: Table) -> Figures:
    rbm = TabularRBM(random_state=0)
    fills = task.judge_fills("RBM", lambda rows: rbm.fit(task.train).impute(rows))
    return task.judge_samples("RBM", rbm.sample(len(task.test))) | fills


def on_all(part: Callable[[Table], Figures], folder: Path | None) -> None:
    figures = {
        name: part(Table(read_table(name, folder, 12_000), target, measure))
        for name, (target, measure, _) in TABLES.items()
    }
    table = pd.DataFrame(figures).T
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string(), flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Categories that were not seen")
    parts = [features, feature_peers, rows, row_peers]
    run_parts(__doc__, {part.__name__: partial(on_all, part) for part in parts})
