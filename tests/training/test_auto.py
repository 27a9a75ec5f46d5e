"""Automatic choices are published, can be given back, and never override the user."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from sklearn_exprbm import (
    DBN,
    DBNClassifier,
    DBNRegressor,
    ExpRBM,
    PatchRBM,
    RBMImputer,
    TabularRBM,
)

RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(size=(120, 3)) @ RNG.normal(size=(3, 64))
RATINGS = np.where(RNG.random(NUMBERS.shape) < 0.3, NUMBERS, np.nan)
TABLE = pd.DataFrame(
    {
        "size": RATINGS[:, 0],
        "kind": np.where(NUMBERS[:, 1] > 0, "a", "b"),
        "colour": np.where(NUMBERS[:, 2] > 0, "red", "blue"),
        "flag": NUMBERS[:, 3] > 0,
        "count": RNG.poisson(3, 120),
    }
)
SMALL = ExpRBM(8, batch_size=20, n_iter=4)
CASES = {
    "numbers": (ExpRBM(8), NUMBERS),
    "grey": (ExpRBM(8, n_iter=4), 1 / (1 + np.exp(-3 * NUMBERS))),
    "16 bits": (ExpRBM(2048, n_iter=1), NUMBERS),
    "ratings": (ExpRBM(8), RATINGS),
    "counts": (ExpRBM(8, visible_units="multinomial", n_iter=3), abs(NUMBERS).round()),
    "table": (SMALL, TABLE),
    "tabular": (TabularRBM(8, n_iter=4), TABLE),
    "random components": (ExpRBM(80, n_iter=4), TABLE),
    "counts by themselves": (ExpRBM(8, n_iter=4), RNG.poisson(0.2, (120, 64))),
    "widening": (DBN([8, 12], rbm=SMALL), TABLE),
    "regressor": (DBNRegressor(DBN([8, 8], rbm=SMALL)), NUMBERS[:, :3]),
    "signals": (PatchRBM(ExpRBM(4), image_shape=(64,)), NUMBERS),
    "dbn": (DBN([80, 6], rbm=SMALL), NUMBERS),
    "code of a table": (DBN([8, 2], rbm=SMALL, n_fine_tune_iter=3), TABLE),
    "up-down": (DBN([8, 6], rbm=SMALL, fine_tuning="up_down"), NUMBERS),
    "classifier": (DBNClassifier(DBN([8, 6], rbm=SMALL)), TABLE),
    "not pre-trained": (DBNRegressor(DBN([8]), pretrain=False), NUMBERS),
    "imputer": (RBMImputer(SMALL), RATINGS),
    "patches": (PatchRBM(SMALL, patch_size=3), NUMBERS.reshape(-1, 8, 8)),
}


def is_auto(value):
    return isinstance(value, str) and value == "auto"


@pytest.mark.parametrize("name", CASES)
def test_resolved_params_refit_the_same_model(name):
    model, X = CASES[name]
    model, y = clone(model).set_params(random_state=0), NUMBERS[:, 0] > 0
    resolved = model.fit(X, y).resolved_params_
    own = {k for k, x in model.get_params(deep=False).items() if is_auto(x)}
    assert own <= resolved.keys()
    assert not any(map(is_auto, resolved.values()))
    again = clone(model).set_params(**resolved).fit(X, y)
    assert again.resolved_params_ == {}
    assert_array_equal(again.transform(X), model.transform(X))


@pytest.mark.parametrize("X", [NUMBERS[:30] > 0, TABLE[:40]], ids=["bits", "table"])
def test_resolved_params_keep_the_default_imputers_model(X):
    imputer = RBMImputer(random_state=0).fit(X)
    again = clone(imputer).set_params(**imputer.resolved_params_).fit(X)
    assert_array_equal(again.rbm_.components_, imputer.rbm_.components_)


def test_a_clone_of_an_inner_model_refits_alike():
    dbn = DBN([80, 6], rbm=SMALL, n_fine_tune_iter=1, random_state=0)
    dbn.fit(NUMBERS.astype(np.float32))
    lower, upper = dbn.rbms_
    again = clone(upper).fit(lower.transform(NUMBERS.astype(np.float32)))
    np.testing.assert_allclose(again.components_, upper.components_, atol=1e-3)


@pytest.mark.parametrize("strategy", ["draw", "skip"])
@pytest.mark.parametrize("X", [NUMBERS, RATINGS], ids=["complete", "mostly missing"])
def test_an_explicit_missing_strategy_is_obeyed(strategy, X):
    rbm = clone(SMALL).set_params(missing_strategy=strategy).fit(X)
    assert rbm._state.encoder.skips_missing == (strategy == "skip")


def test_a_strategy_that_cannot_run_is_refused():
    with pytest.raises(ValueError, match=r"missing_strategy='skip'.*algorithm='cd'"):
        ExpRBM(missing_strategy="skip", algorithm="pcd").fit(RATINGS)


@pytest.mark.parametrize(("batch_size", "n_updates"), [(None, 1), (400, 3), (100, 12)])
def test_an_explicit_batch_size_is_obeyed_on_observed_cells(batch_size, n_updates):
    rbm = ExpRBM(8, n_iter=1, batch_size=batch_size).fit(np.tile(RATINGS, (10, 1)))
    assert rbm.resolved_params_["missing_strategy"] == "skip"
    assert rbm._state.optimizer.n_updates == n_updates


def test_an_upper_layer_keeps_its_explicit_values():
    upper = ExpRBM(6, n_iter=2, min_firing_rate=0.1, visible_units="relu")
    fitted = (
        DBN([ExpRBM(80, n_iter=2), upper], n_fine_tune_iter=1).fit(NUMBERS).rbms_[1]
    )
    explicit = {k: x for k, x in upper.get_params().items() if not is_auto(x)}
    np.testing.assert_equal({k: fitted.get_params()[k] for k in explicit}, explicit)


def test_automatic_epochs_can_do_without_early_stopping():
    noise = 0 * RATINGS + np.random.default_rng(1).normal(size=RATINGS.shape)
    assert ExpRBM(32, random_state=0).fit(noise).n_iter_ < 100
    assert ExpRBM(32, validation_fraction=None).fit(noise).n_iter_ == 500


def test_a_stream_of_isolated_groups_is_stable():
    group = np.random.default_rng(1).integers(3, size=300)
    X = pd.DataFrame({f"c{j}": pd.Categorical(group) for j in range(20)})
    rbm = TabularRBM(64, random_state=1)
    for _ in range(100):
        rbm.partial_fit(X)
    assert max(rbm.loss_curve_[20:]) < 0.1 * 20 * np.log(3)
