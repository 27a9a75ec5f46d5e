"""Features from word counts, beside latent semantic analysis."""

from pathlib import Path
from typing import Any

import numpy as np
from data import load, run_parts
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_exprbm import ExpRBM


def classify(*features: Any) -> Any:
    return make_pipeline(*features, StandardScaler(), LogisticRegression(max_iter=1000))


def newsgroups(folder: Path | None) -> None:
    X_train, X_test, y_train, y_test = load("newsgroups20", folder)
    lsa, counts = TruncatedSVD(128, random_state=0), {"visible_units": "multinomial"}
    contestants = {
        "LSA on counts": [lsa],
        "TF-IDF and LSA": [TfidfTransformer(), lsa],
        "multinomial": [ExpRBM(128, **counts, random_state=0)],
        "log1p, multinomial, arcsinh": [
            FunctionTransformer(np.log1p),
            ExpRBM(
                128,
                hidden_units="arcsinh",
                n_iter=60,
                alpha=1e-3,
                **counts,
                random_state=0,
            ),
        ],
    }
    for name, steps in contestants.items():
        pipeline = classify(*steps).fit(X_train[:, :2000], y_train)
        print(
            f"{name:28} error {1 - pipeline.score(X_test[:, :2000], y_test):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    run_parts(__doc__, {"newsgroups": newsgroups})
