"""Default features under a linear model, on tables, images and text.

Each data set gives up to 6,000 rows, of which a third are held out. A score is R², AUC
or accuracy. The script also measures how well a search without labels chooses, and
how well ``n_iter="auto"`` does on few rows.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import run_parts
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from tasks import IMAGES, TABLES, Task, one_hot, random_relu, read_task

from sklearn_exprbm import DBN, ExpRBM, TabularRBM, metrics

NAMES = [*TABLES, *IMAGES, "newsgroups20"]
WIDTH, SEEDS = 256, range(3)
GRID = {
    "hidden_units": ["bernoulli", "gaussian", "softplus", "relu"],
    "learning_rate": [0.0003, 0.001, 0.003, 0.01],
}
EPOCHS = [10, 30, 100, 300, 500]


def numbers(name: str) -> list[Any]:
    """Give the steps that a peer needs before it can take the rows."""
    return one_hot() if name in TABLES else []


def score_peers(task: Task, name: str, seed: int) -> dict[str, float]:
    rows = make_pipeline(*numbers(name), "passthrough").fit_transform(task.X)
    # The usual gamma suits scaled columns, so it follows their variance.
    kernel = Nystroem(gamma=1 / rows.var(axis=0).sum(), n_components=WIDTH)
    peers = {
        "raw": [],
        "PCA": [PCA(min(WIDTH, rows.shape[1]), random_state=seed)],
        "ReLU": [random_relu(seed)],
        "Nystroem": [kernel.set_params(random_state=seed)],
        "BernoulliRBM": [
            MinMaxScaler(clip=True),
            BernoulliRBM(WIDTH, learning_rate=0.05, batch_size=100, random_state=seed),
        ],
    }
    return {peer: task.linear(*numbers(name), *steps) for peer, steps in peers.items()}


def score_rbms(task: Task, name: str, seed: int) -> dict[str, float]:
    rbm, dbn = ExpRBM(random_state=seed), DBN(random_state=seed)
    scores = {"ExpRBM": task.linear(rbm), "DBN": task.linear(dbn)}
    scores["DBN's first"] = task.linear(FrozenEstimator(dbn.rbms_[0]))
    scores["rare units"] = ((rbm.transform(task.X) > 0).mean(axis=0) < 0.01).mean()
    if name in TABLES:
        scores["TabularRBM"] = task.linear(TabularRBM(random_state=seed))
    return scores


def defaults(folder: Path | None) -> None:
    figures = {}
    for name in NAMES:
        task = read_task(name, folder, 6000)
        for seed in SEEDS:
            peers = score_peers(task, name, seed)
            figures[name, seed] = peers | score_rbms(task, name, seed)
    table = pd.DataFrame(figures).T
    show(table.groupby(level=0, sort=False).mean())
    print("The least of ExpRBM - ReLU, and of DBN - its first layer, over the seeds:")
    gains = {
        "ExpRBM": table["ExpRBM"] - table["ReLU"],
        "DBN": table["DBN"] - table["DBN's first"],
    }
    show(pd.DataFrame(gains).groupby(level=0, sort=False).min())


def regrets(name: str, folder: Path | None) -> dict[str, float]:
    """Give the best candidate's downstream score, less that of each scorer's choice."""
    task = read_task(name, folder, 3000)
    scorers = {"score": metrics.scorer(), "hidden": metrics.scorer("imputation_error")}
    split = ShuffleSplit(1, test_size=0.25, random_state=0)
    rbm = ExpRBM(n_iter=30, random_state=0)
    search = GridSearchCV(rbm, GRID, scoring=scorers, cv=split, refit=False)
    results = search.fit(task.X).cv_results_
    scores = np.array(
        [task.linear(clone(rbm).set_params(**params)) for params in results["params"]]
    )
    picks = {x: scores[results[f"rank_test_{x}"].argmin()] for x in scorers}
    picks["not tuned"] = task.linear(rbm)
    return {x: scores.max() - score for x, score in picks.items()}


def excess_losses(name: str, folder: Path | None) -> dict[str, float]:
    """Give the held-out error of "auto", over that of the best fixed count."""
    task, figures = read_task(name, folder, 3000), {}
    if name in TABLES:  # in so few rows, a long list of places looks like ids
        text = task.X.select_dtypes(exclude=["number", "bool"])
        task.X = task.X.astype(dict.fromkeys(text, "category"))
    for n_rows in (100, 300, 1000):
        auto, *fixed = (
            -ExpRBM(64, n_iter=n, random_state=0)
            .fit(task.X[:n_rows])
            .score(task.X_test)
            for n in ["auto", *EPOCHS]
        )
        figures[f"{n_rows} rows"] = auto / min(fixed)
    return figures


def on_all(measure: Callable[..., dict[str, float]]) -> Callable[..., None]:
    return lambda folder: show(pd.DataFrame({x: measure(x, folder) for x in NAMES}).T)


def show(table: pd.DataFrame) -> None:
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string(), flush=True)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    warnings.filterwarnings("ignore", "Categories that were not seen")
    parts = {"search": on_all(regrets), "epochs": on_all(excess_losses)}
    run_parts(__doc__, {"defaults": defaults, **parts})
