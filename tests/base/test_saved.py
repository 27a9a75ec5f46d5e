"""Models that earlier releases saved, and models saved by skops."""

import pickle
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import FOLDER, as_rows, make_models, outputs
from sklearn.base import clone

import sklearn_exprbm
from sklearn_exprbm._base.estimator import Estimator
from sklearn_exprbm._persistence.saving import FORMAT

FILES = sorted(FOLDER.glob("*/*.pkl"))
WITHOUT_SCORES = {"classifier", "gaps", "imputer", "patches", "regressor"}
# NumPy 2 may remark on the module paths in a pickle of NumPy 1.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.core:DeprecationWarning")


def load(path):
    return pickle.loads(path.read_bytes())


def test_every_estimator_is_kept_in_the_current_format():
    estimators = {n for n in sklearn_exprbm.__all__ if n[0].isupper()}
    files = FOLDER.glob(f"format-{FORMAT}/*.pkl")
    assert {type(load(path)["model"]).__name__ for path in files} == estimators


@pytest.mark.parametrize(
    "path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_an_old_model_opens_whole(path):
    saved = load(path)
    model, X = saved["model"], as_rows(saved["columns"])
    tolerance = 1e-5  # The engine multiplies in float32, and each build rounds its way.
    now = outputs(model, saved["columns"])
    # Only complete rows are promised the same results. Missing cells are inferred by a
    # short random chain, whose method or draws a release may change.
    is_same = np.ones(len(X), bool)
    if isinstance(X, pd.DataFrame) and path.parent.name != f"format-{FORMAT}":
        is_same = X.notna().all(axis=1).to_numpy()
    then = saved["outputs"]
    if "score_samples" in then and "errors" not in then:
        then["errors"] = -then.pop("score_samples")  # So it was before format 4.
    for name, expected in then.items():
        for rows, bound in [(is_same, tolerance), (~is_same, 0.05)]:
            assert_allclose(
                now[name][rows], expected[rows], rtol=bound, atol=bound, err_msg=name
            )
    assert repr(clone(model)) == repr(model)
    if hasattr(model, "sample"):
        assert saved["scorer"](model, X) == pytest.approx(-now["errors"].mean())
        assert model.sample(3, burn_in=5).shape == (3, X.shape[1])
        assert np.isfinite(model.partial_fit(X).score(X))


@pytest.mark.parametrize(
    "path",
    [path for path in FILES if path.stem not in WITHOUT_SCORES],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_an_old_model_ranks_a_gross_outlier_last(path):
    saved = load(path)
    model, X = saved["model"], as_rows(saved["columns"]).copy()
    if isinstance(X, pd.DataFrame):
        X.loc[5, "size"] = 1e4
    else:
        X[5, 0] = "Z" if X.dtype.kind == "U" else 1e4
    assert model.score_samples(X).argmin() == 5


def layout(value):
    if isinstance(value, Estimator):
        return layout(value.__getstate__())
    if isinstance(value, dict):
        return {key: layout(part) for key, part in value.items()}
    is_sequence = isinstance(value, list | tuple)
    return [layout(part) for part in value] if is_sequence else None


class AsSaved(pickle.Unpickler):
    """Reads the attributes of a file as they were written, with no migration."""

    def find_class(self, module, name):
        found = super().find_class(module, name)
        is_estimator = isinstance(found, type) and issubclass(found, Estimator)
        return type(name, (), {}) if is_estimator else found


@pytest.mark.parametrize("name", ["rbm", "tempered", "table"])
@pytest.mark.parametrize("number", [1, 2])
def test_an_upgrade_keeps_the_optimiser_state(number, name):
    path = FOLDER / f"format-{number}/{name}.pkl"
    saved = vars(AsSaved(BytesIO(path.read_bytes())).load()["model"])
    optimizer = load(path)["model"]._state.optimizer
    old = saved["_memory"] if number == 1 else saved["_state"]["optimizer"]
    assert optimizer.n_updates == old["n_updates"] > 0
    assert_array_equal(optimizer.hidden_offset, old["hidden_offset"])
    for slot in ("velocity", "square"):
        if number == 1:
            expected = old["moments"]["weights"][slot]
        else:
            expected = old["slots"][slot]["weights"]
        assert expected.any()
        assert_array_equal(optimizer.slots[slot]["weights"], expected)


def test_the_fitted_state_is_that_of_the_format():
    """If this fails, the format has changed: see "Releases" in the manual."""
    for name, (model, _) in make_models().items():
        assert layout(model) == layout(
            load(FOLDER / f"format-{FORMAT}/{name}.pkl")["model"]
        )


@pytest.mark.parametrize(
    "path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_skops(path):
    io = pytest.importorskip("skops.io")
    saved = load(path)
    model, data = saved["model"], io.dumps(saved["model"])
    untrusted = io.get_untrusted_types(data=data)
    assert all(name.startswith("sklearn_exprbm.") for name in untrusted), untrusted
    loaded, X = io.loads(data, trusted=untrusted), as_rows(saved["columns"])
    if hasattr(model, "partial_fit"):
        model.partial_fit(X), loaded.partial_fit(X)
    if hasattr(model, "sample"):
        assert_array_equal(
            *(x.sample(2, burn_in=5, complete=True) for x in (loaded, model))
        )
    np.testing.assert_equal(outputs(loaded, X), outputs(model, X))
