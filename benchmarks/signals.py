"""PatchRBM on the six UCR data sets that come with aeon, beside MiniRocket.

The features are scaled and go into ridge regression. A time is that of fitting the
features and transforming both splits, on one thread, after any compilation.
"""

import time

import numpy as np
import pandas as pd
from aeon.datasets import load_classification
from aeon.transformations.collection.convolution_based import MiniRocket
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_exprbm import ExpRBM, PatchRBM

NAMES = [
    "ACSF1",
    "ArrowHead",
    "BasicMotions",
    "GunPoint",
    "ItalyPowerDemand",
    "OSULeaf",
]


def contestants(seed: int) -> dict:
    """Give each feature extractor. aeon has the channels first."""
    last = FunctionTransformer(lambda X: np.moveaxis(X, 1, -1)[:, :, None])
    rbm, untrained = ExpRBM(n_threads=1), ExpRBM(learning_rate=1e-12, n_threads=1)
    return {
        "raw": FunctionTransformer(lambda X: X.reshape(len(X), -1)),
        "untrained": make_pipeline(last, PatchRBM(untrained, random_state=seed)),
        "PatchRBM": make_pipeline(last, PatchRBM(rbm, random_state=seed)),
        "MiniRocket": MiniRocket(random_state=seed),
    }


def measure(name: str, seed: int) -> dict[str, float]:
    (X, y), (X_test, y_test) = (
        load_classification(name, split=x) for x in ("train", "test")
    )
    figures = {}
    for peer, features in contestants(seed).items():
        start = time.perf_counter()
        H, H_test = features.fit_transform(X), features.transform(X_test)
        figures[f"{peer} s"] = time.perf_counter() - start
        ridge = make_pipeline(
            StandardScaler(), RidgeClassifierCV(np.logspace(-3, 3, 10))
        )
        figures[peer] = ridge.fit(H, y).score(H_test, y_test)
    return figures


if __name__ == "__main__":
    for warm_up in ("GunPoint", "BasicMotions"):
        measure(warm_up, 0)
    runs = {(name, seed): measure(name, seed) for name in NAMES for seed in range(3)}
    table = pd.DataFrame(runs).T.groupby(level=0).mean()
    table.loc["mean"] = table.mean()
    print(table.drop(columns=["raw s", "untrained s"]).round(3).to_string())
