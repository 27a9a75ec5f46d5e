"""Writes a small model of each estimator, and its outputs, in the current format."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from sklearn_exprbm import (
    DBN,
    DBNClassifier,
    DBNRegressor,
    ExpRBM,
    PatchRBM,
    RBMImputer,
    TabularRBM,
    metrics,
    units,
)
from sklearn_exprbm._persistence.saving import FORMAT

FOLDER = Path(__file__).parents[1] / "saved"
METHODS = ["transform", "score_samples", "predict", "predict_proba"]


def make_models():
    """Give each fitted model with its columns."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2)) @ rng.normal(size=(2, 4))
    y, bits = X[:, 0] > 0, np.c_[X > 0, np.zeros(60)]
    table = {
        "size": np.where(np.arange(60) % 7, X[:, 0], np.nan),
        "kind": np.where(y, "big", "small").tolist(),
        "flag": X[:, 1] > 0,
        "cats": rng.poisson(3, 60),
        "dogs": rng.poisson(5, 60),
    }
    days = [f"2021-03-{1 + i % 28:02} {i % 24:02}:30" for i in range(60)]
    stars = rng.integers(1, 6, (30, 20)) * (rng.random((30, 20)) < 0.3)
    rbm = ExpRBM(3, n_iter=20, random_state=0)
    dbn = DBN([4, 3], rbm=rbm, random_state=0)
    own = [
        (units.from_function(lambda x: np.exp(x).clip(1, None)), 1),
        (units.ReQU(), 2),
    ]
    models = {
        "rbm": (ExpRBM(3, n_iter=20, algorithm="fpcd", random_state=0), bits),
        "tempered": (ExpRBM(3, n_iter=20, algorithm="pt", random_state=0), bits),
        "table": (
            ExpRBM(
                3,
                hidden_units=own,
                visible_units=[(units.Multinomial(6), ["cats", "dogs"])],
                n_iter=20,
                random_state=0,
            ),
            table,
        ),
        "tabular": (TabularRBM(3, n_iter=20, random_state=0), table | {"day": days}),
        "ratings": (ExpRBM(3, missing_values=0, n_iter=20, random_state=0), stars),
        "letters": (
            ExpRBM(
                3,
                hidden_units="drelu",
                alpha=0.01,
                l1_ratio=0.5,
                n_iter=20,
                random_state=0,
            ),
            np.array(list("ACG"))[np.digitize(X, [-1, 1])],
        ),
        "dbn": (DBN([4, 3], rbm=rbm, fine_tuning="up_down", random_state=0), X),
        "autoencoder": (
            DBN([4, 2], rbm=rbm, n_fine_tune_iter=20, random_state=0),
            table,
        ),
        "classifier": (DBNClassifier(dbn, n_iter=5, random_state=0), X),
        "regressor": (DBNRegressor(dbn, n_iter=5, random_state=0), X),
        "random": (ExpRBM(5, n_random_components=2, n_iter=20, random_state=0), table),
        "gaps": (DBNClassifier(dbn, n_iter=5, random_state=0), table),
        "imputer": (RBMImputer(rbm), X),
        "patches": (PatchRBM(rbm, patch_size=2), X.reshape(10, 4, 3, 2)),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {
            name: (model.fit(as_rows(rows), y), rows)
            for name, (model, rows) in models.items()
        }


def as_rows(columns):
    """A frame is kept as a dict, since pandas's own pickles do not last."""
    return pd.DataFrame(columns) if isinstance(columns, dict) else columns


def outputs(model, columns):
    X = as_rows(columns)
    found = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    if "score_samples" in found:
        found["errors"] = metrics.reconstruction_error(model, X)
    return found


if __name__ == "__main__":
    folder = FOLDER / f"format-{FORMAT}"
    folder.mkdir(parents=True)  # a format's files are never written again
    for name, (model, columns) in make_models().items():
        saved = {
            "model": model,
            "columns": columns,
            "outputs": outputs(model, columns),
            "scorer": metrics.scorer(),
        }
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(saved, protocol=4))
