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
from data import local_file, run_parts
from peers.tables import fill_by_forests, is_label, sample_by_copula, sample_by_trees
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    SplineTransformer,
    StandardScaler,
)

from sklearn_exprbm import DBN, DBNClassifier, DBNRegressor, TabularRBM, metrics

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
Figures = dict[str, float]


class Task:
    def __init__(self, name: str, folder: Path | None) -> None:
        self.target, self.measure, dropped = TABLES[name]
        file = "adult.csv" if name == "adult" else f"tables/{name}.csv"
        dates = ["pickup", "dropoff"] if name == "taxis" else False
        frame = pd.read_csv(local_file(file, folder), parse_dates=dates)
        frame = frame.drop(columns=dropped).sample(frac=1, random_state=0)[:12_000]
        self.train, self.test = (
            frame[: len(frame) * 2 // 3],
            frame[len(frame) * 2 // 3 :],
        )

    def score(self, *steps: Any) -> float:
        (X, y), (X_test, y_test) = (
            (x.drop(columns=self.target), x[self.target])
            for x in (self.train, self.test)
        )
        return get_scorer(self.measure)(make_pipeline(*steps).fit(X, y), X_test, y_test)

    def linear(self, *features: Any) -> float:
        is_number = self.measure == "r2"
        model = (
            RidgeCV(np.logspace(-1, 3, 5))
            if is_number
            else LogisticRegression(C=0.1, max_iter=500)
        )
        return self.score(*features, StandardScaler(), model)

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


def one_hot(*numbers: Any) -> list[Any]:
    def without_dates(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.astype(dict.fromkeys(frame.select_dtypes("datetime"), "int64"))

    scaled = make_pipeline(SimpleImputer(), StandardScaler(), *numbers)
    columns = make_column_transformer(
        (scaled, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return [FunctionTransformer(without_dates), columns]


def random_relu(X: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(X.shape[1], 256)) / np.sqrt(X.shape[1])
    return np.maximum(X @ weights + rng.normal(size=256), 0)


def feature_peers(task: Task) -> Figures:
    is_number = task.measure == "r2"
    trees = (
        HistGradientBoostingRegressor if is_number else HistGradientBoostingClassifier
    )
    return {
        "one-hot": task.linear(*one_hot()),
        "splines": task.linear(*one_hot(SplineTransformer())),
        "Nystroem": task.linear(*one_hot(), Nystroem(n_components=256, random_state=0)),
        "ReLU": task.linear(*one_hot(), FunctionTransformer(random_relu)),
        "boosting": task.score(*one_hot(), trees(random_state=0)),
    }


def features(task: Task) -> Figures:
    net = DBNRegressor if task.measure == "r2" else DBNClassifier
    return {
        "features": task.linear(TabularRBM(random_state=0)),
        "net": task.score(net(DBN([256], rbm=TabularRBM()), random_state=0)),
    }


def row_peers(task: Task) -> Figures:
    usual = {x: c.mode()[0] if is_label(c) else c.mean() for x, c in task.train.items()}
    return {
        **task.judge_samples("CART", sample_by_trees(task.train, len(task.test))),
        **task.judge_samples("copula", sample_by_copula(task.train, len(task.test))),
        **task.judge_fills("means", lambda rows: rows.fillna(usual)),
        **task.judge_fills("forests", partial(fill_by_forests, task.train)),
    }


def rows(task: Task) -> Figures:
    rbm = TabularRBM(random_state=0)
    fills = task.judge_fills("RBM", lambda rows: rbm.fit(task.train).impute(rows))
    return task.judge_samples("RBM", rbm.sample(len(task.test))) | fills


def on_all(part: Callable[[Task], Figures], folder: Path | None) -> None:
    table = pd.DataFrame({name: part(Task(name, folder)) for name in TABLES}).T
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string(), flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Categories that were not seen")
    parts = [features, feature_peers, rows, row_peers]
    run_parts(__doc__, {part.__name__: partial(on_all, part) for part in parts})
