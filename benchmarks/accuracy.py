"""MNIST test error of 1,000 features in a pipeline, and the time to learn them."""

import time
from typing import Any

import numpy as np
from data import Split, load, parser
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_exprbm import ExpRBM

CONTESTANTS = {
    "pixels": FunctionTransformer(),
    # Of rates from 0.01 to 0.2 and batches of 20 or 100, these did best on a part of
    # the training rows.
    **{
        f"BernoulliRBM-{n_iter}": BernoulliRBM(
            1000, learning_rate=0.1, batch_size=100, n_iter=n_iter, random_state=0
        )
        for n_iter in (10, 30)
    },
    "defaults": ExpRBM(1000, random_state=0),
    **{f"ExpRBM-{n}": ExpRBM(1000, n_iter=n, random_state=0) for n in (1, 2, 3)},
}


def measure(features: Any, mnist: Split) -> tuple[float, float]:
    """Give the test error, and the seconds that the features took to fit."""
    X_train, X_test = (X / np.float32(255) for X in mnist[:2])
    start = time.perf_counter()
    features.fit(X_train)
    seconds = time.perf_counter() - start
    classifier = make_pipeline(
        StandardScaler(), LogisticRegression(C=0.01, max_iter=1000)
    )
    classifier.fit(features.transform(X_train), mnist.y_train)
    return 1 - classifier.score(features.transform(X_test), mnist.y_test), seconds


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=CONTESTANTS, default=CONTESTANTS)
    arguments = options.parse_args()
    mnist = load("mnist", arguments.data)
    for name in arguments.only:
        error, seconds = measure(CONTESTANTS[name], mnist)
        print(f"{name:16} error {error:.2%}   fit {seconds:.1f} s", flush=True)
