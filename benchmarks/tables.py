"""Features and samples from word counts and from a mixed table."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from data import load, local_file, run_parts
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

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


def one_hot() -> Any:
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    labels = make_column_selector(dtype_exclude="number")
    return make_column_transformer((encoder, labels), remainder="passthrough")


def adult(folder: Path | None) -> None:
    frame = pd.read_csv(local_file("adult.csv", folder))
    split = frame.pop("split")
    train, test = frame[split == "train"], frame[split == "test"]

    def accuracy(model: Any, rows: pd.DataFrame) -> str:
        model.fit(rows.drop(columns="income"), rows["income"])
        return f"{model.score(test.drop(columns='income'), test['income']):.1%}"

    print("one-hot and scaled", accuracy(classify(one_hot()), train))
    print("ExpRBM features   ", accuracy(classify(ExpRBM(random_state=0)), train))
    sampled = ExpRBM(random_state=0).fit(train).sample(len(train))
    boosting = make_pipeline(one_hot(), HistGradientBoostingClassifier(random_state=0))
    for name, rows in {"real": train, "sampled": sampled}.items():
        print(
            f"trained on {name} rows: logistic regression",
            f"{accuracy(classify(one_hot()), rows)},",
            f"boosting {accuracy(boosting, rows)};",
            f"capital_gain is zero in {(rows['capital_gain'] == 0).mean():.0%},",
            f"with a mean of {rows['capital_gain'].mean():.0f}",
            flush=True,
        )


if __name__ == "__main__":
    run_parts(__doc__, {"newsgroups": newsgroups, "adult": adult})
