"""Short codes, beside PCA, latent semantic analysis and an ordinary autoencoder.

Every figure is for held-out rows, and a DBN has every default but its sizes.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import Split, load, run_parts
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import r2_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import DBN, ExpRBM

# One epoch at this rate leaves an RBM at its random weights.
UNTRAINED = ExpRBM(n_iter=1, learning_rate=1e-12)


def small_sets(folder: Path | None) -> Iterator[tuple[str, Split, Any]]:
    """Give each set, and the scaling that the peers need and that errors are on.

    Measurements are scaled column by column, and pixels all by one factor.
    """
    for name in ("wine", "breast_cancer", "digits", "usps"):
        split = load(name, folder)
        scaler = StandardScaler().fit(split.X_train)
        if name in ("digits", "usps"):
            scaler.scale_[:] = np.sqrt(scaler.var_.mean())
        yield name, split, scaler


def round_trip(coder: Any, X: Any) -> Any:
    return coder.inverse_transform(coder.transform(X))


def squared_error(X: Any, reconstructed: Any) -> float:
    return float(((X - reconstructed) ** 2).sum(axis=1).mean())


def neighbours(coder: Any, split: Split, metric: str = "euclidean") -> float:
    classifier = KNeighborsClassifier(metric=metric)
    classifier.fit(coder.transform(split.X_train), split.y_train)
    return classifier.score(coder.transform(split.X_test), split.y_test)


def timed_fit(coder: Any, X: Any) -> float:
    start = time.perf_counter()
    coder.fit(X)
    return time.perf_counter() - start


def race_mlp(
    dbn: DBN, seconds: float, split: Split, scaler: Any, rate: float
) -> dict[str, float]:
    """Train an MLP until it has the DBN's error, or has taken twice the DBN's time."""
    X = scaler.transform(split.X_train)
    X_test = scaler.transform(split.X_test)
    goal = squared_error(X_test, scaler.transform(round_trip(dbn, split.X_test)))
    sizes = [*dbn.layers, *dbn.layers[-2::-1]]
    mlp = MLPRegressor(hidden_layer_sizes=sizes, learning_rate_init=rate)
    mlp.set_params(random_state=np.random.RandomState(0))
    spent = 0.0
    least = np.inf
    while least > goal and spent < 2 * seconds:
        start = time.perf_counter()
        mlp.partial_fit(X, X)
        spent += time.perf_counter() - start
        least = min(least, squared_error(X_test, mlp.predict(X_test)))
    return {f"time at {rate}": spent / seconds, f"error at {rate}": least / goal}


def show(rows: dict[str, dict[str, float]]) -> None:
    table = pd.DataFrame(rows)
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string(), flush=True)


def small(folder: Path | None) -> None:
    """Judge codes by the variance that they keep, and by five neighbours."""
    figures: dict[str, dict[str, float]] = {}
    for name, split, scaler in small_sets(folder):
        for size in (2, 8):
            coders = {
                "PCA": make_pipeline(
                    FrozenEstimator(scaler), PCA(size, random_state=0)
                ),
                "ExpRBM": ExpRBM(size, random_state=0),
                "DBN": DBN([64, size], random_state=0),
                "DBN, not pre-trained": DBN([64, size], rbm=UNTRAINED, random_state=0),
            }
            figures[f"{name}, {size}"] = own = {}
            for title, coder in coders.items():
                decoded = round_trip(coder.fit(split.X_train), split.X_test)
                rows = map(scaler.transform, (split.X_test, decoded))
                own[f"R2, {title}"] = r2_score(*rows, multioutput="variance_weighted")
                own[f"neighbours, {title}"] = neighbours(coder, split)
    show(figures)


def speed(folder: Path | None) -> None:
    """Give the MLP's time and error, as multiples of the DBN's."""
    figures: dict[str, dict[str, float]] = {}
    for name, split, scaler in small_sets(folder):
        for size in (2, 8):
            dbn = DBN([64, size], random_state=0)
            seconds = timed_fit(dbn, split.X_train)
            figures[f"{name}, {size}"] = own = {"DBN's seconds": seconds}
            for rate in (0.001, 0.003, 0.01):
                own |= race_mlp(dbn, seconds, split, scaler, rate)
    show(figures)


def mnist(folder: Path | None) -> None:
    X, X_test, y, y_test = load("mnist", folder)
    split = Split(X / np.float32(255), X_test / np.float32(255), y, y_test)
    layers = [1000, 500, 250, 30]
    coders = {
        "PCA": PCA(30),
        "DBN, not pre-trained": DBN(layers, rbm=UNTRAINED),
        "DBN": DBN(layers),
    }
    for title, coder in coders.items():
        seconds = timed_fit(coder.set_params(random_state=0), split.X_train)
        error = squared_error(split.X_test, round_trip(coder, split.X_test))
        print(f"{title}: {error:.2f} in {seconds:.0f} s", flush=True)
    centre = StandardScaler(with_std=False).fit(split.X_train)
    print("MLP over DBN:", race_mlp(coder, seconds, split, centre, 0.001), flush=True)


def newsgroups(folder: Path | None) -> None:
    """Code the counts of the 2,000 commonest words in ten numbers."""
    X, X_test, y, y_test = load("newsgroups20", folder)
    split = Split(X[:, :2000], X_test[:, :2000], y, y_test)
    lsa = TruncatedSVD(10, random_state=0)
    multinomial = ExpRBM(visible_units="multinomial")
    coders = {
        "TF-IDF and LSA": make_pipeline(TfidfTransformer(), lsa),
        "DBN": DBN([256, 10], random_state=0),
        "DBN, not pre-trained": DBN([256, 10], rbm=UNTRAINED, random_state=0),
        "DBN, multinomial": DBN([256, 10], rbm=multinomial, random_state=0),
    }
    figures = {}
    for title, coder in coders.items():
        coder.fit(split.X_train)
        figures[title] = {m: neighbours(coder, split, m) for m in ("l2", "cosine")}
    print(pd.DataFrame(figures).T.round(3).to_string(), flush=True)


if __name__ == "__main__":
    parts = (small, speed, mnist, newsgroups)
    run_parts(__doc__, {part.__name__: part for part in parts})
