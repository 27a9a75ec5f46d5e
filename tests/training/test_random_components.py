"""The fixed hidden units read the row, and do not act on it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import DBN, ExpRBM, TabularRBM, inspection, metrics


def linear_score(features, X, y, cut):
    model = make_pipeline(features, StandardScaler(), RidgeCV(np.logspace(-2, 4, 7)))
    return model.fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])


def sharp_softplus(x):
    return np.logaddexp(0, 3 * x) / 3


@pytest.mark.parametrize(
    ("n_components", "width", "expected"),
    [(32, 3, 0), (40, 3, 7), (256, 16, 168), (256, 17, 164), (256, 64, 0)],
)
def test_the_number_follows_the_width(n_components, width, expected):
    X = np.random.default_rng(0).normal(size=(50, width))
    rbm = ExpRBM(n_components, n_iter=1)
    assert rbm.fit(X).resolved_params_["n_random_components"] == expected
    assert rbm.components_.shape == (n_components, width)
    assert rbm.fit(X > 0).resolved_params_["n_random_components"] == 0


@pytest.mark.parametrize("n_rows", [1, 150])
def test_transform_is_the_formula_of_the_paper(iris, n_rows):
    rbm = ExpRBM(n_iter=5, random_state=0).fit(iris)
    inputs = iris[:n_rows] @ rbm.components_.T + rbm.intercept_hidden_
    assert_allclose(rbm.transform(iris[:n_rows]), sharp_softplus(inputs), atol=1e-4)
    rbm.set_params(hidden_units="relu").fit(iris)
    inputs = iris[:n_rows] @ rbm.components_.T + rbm.intercept_hidden_
    expected = np.c_[np.maximum(inputs[:, :60], 0), sharp_softplus(inputs[:, 60:])]
    assert_allclose(rbm.transform(iris[:n_rows]), expected, atol=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        partial(ExpRBM, init="uniform"),
        partial(ExpRBM, hidden_units="bernoulli"),
        partial(ExpRBM, hidden_units="drelu"),
        partial(ExpRBM, missing_strategy="skip"),
        TabularRBM,
    ],
)
def test_the_model_is_that_of_the_trained_units_alone(iris, make):
    gaps = np.where(np.random.default_rng(0).random(iris.shape) < 0.1, np.nan, iris)
    alone = make(6, n_iter=10, random_state=0).fit(gaps)
    more = make(16, n_random_components=10, n_iter=10, random_state=0).fit(gaps)
    H = more.transform(gaps)
    assert H[:, 6:].std(axis=0).min() > 0
    assert_allclose(H[:, :6], alone.transform(gaps), atol=1e-4)
    assert_allclose(more.inverse_transform(H), alone.inverse_transform(H[:, :6]))
    assert_allclose(more.energy(iris, H), alone.energy(iris, H[:, :6]))
    for answer in (
        lambda rbm: rbm.score_samples(gaps),
        lambda rbm: metrics.reconstruction_error(rbm, gaps),
        lambda rbm: rbm.free_energy(iris),
        lambda rbm: rbm.impute(gaps),
        lambda rbm: rbm.sample(20, burn_in=5),
        lambda rbm: rbm.gibbs(iris),
        lambda rbm: inspection.couplings(rbm, iris),
        lambda rbm: metrics.imputation_error(rbm, iris),
    ):
        assert_allclose(answer(more), answer(alone), atol=1e-6)
    assert inspection.unit_importances(more, iris).shape == (16, 4)


def test_one_more_column_leaves_them_nearly_as_they_were():
    X = np.random.default_rng(0).normal(size=(200, 41))
    fewer, more = (
        ExpRBM(n_iter=1, random_state=0).fit_transform(x) for x in (X[:, :40], X)
    )
    correlations = [np.corrcoef(fewer[:, -j], more[:, -j])[0, 1] for j in range(1, 60)]
    assert np.median(correlations) > 0.95


def test_they_stay_fixed_as_training_goes_on(iris):
    rbm = ExpRBM(80, n_iter=3, random_state=0).fit(iris)
    before = rbm.components_.copy()
    H = rbm.transform(iris)
    rbm.partial_fit(1.1 * iris)
    assert_array_equal(rbm.components_[38:], before[38:])
    assert_allclose(rbm.transform(iris)[:, 38:], H[:, 38:], atol=1e-5)
    assert (rbm.components_[:38] != before[:38]).all()
    with pytest.raises(ValueError, match=r"n_random_components.* has changed"):
        rbm.set_params(n_random_components=3).partial_fit(iris)


def test_they_read_columns_and_levels_that_a_stream_shows_later():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=400), "late": 5.0, "kind": list("ab") * 200})
    rbm = ExpRBM(80, random_state=0).partial_fit(X)
    rbm.partial_fit(X.assign(late=rng.normal(size=400), kind=list("ac") * 200))
    assert rbm.components_[38:].any(axis=0).tolist() == [True] * 5


def test_a_stream_of_small_chunks_gets_good_features():
    X, y = make_friedman1(900, 5, noise=0.5, random_state=0)
    # Two rows are too few to choose the units, so they are named.
    rbm = ExpRBM(visible_units="gaussian", random_state=0)
    for chunk in np.split(X[:600], 300):
        rbm.partial_fit(chunk)
    assert linear_score(None, rbm.transform(X), y, 600) > 0.9


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_random_components": 8}, "leaves no unit to train"),
        ({"n_random_components": -1}, "n_random_components"),
        (
            {"n_random_components": 2, "hidden_units": [("relu", 8)]},
            "hidden_units and n_random_components add up to 10",
        ),
    ],
)
def test_impossible_numbers_are_refused(iris, params, message):
    with pytest.raises(ValueError, match=message):
        ExpRBM(8, **params).fit(iris)


def test_a_stack_passes_them_up_and_not_down(iris):
    rbm = ExpRBM(hidden_units="bernoulli", n_iter=3)
    dbn = DBN([80, 8], rbm=rbm, random_state=0).fit(iris)
    lower, upper = dbn.rbms_
    assert lower.resolved_params_["n_random_components"] == 42
    H = dbn.transform(iris)
    assert_allclose(H, upper.transform(lower.transform(iris)))
    rows = lower.inverse_transform(upper.inverse_transform(H))
    assert_allclose(dbn.inverse_transform(H), rows)
    assert dbn.sample(3, method="gibbs", burn_in=2).shape == (3, 4)


@pytest.mark.parametrize("kind", [{"n_fine_tune_iter": 1}, {"upper_input": "samples"}])
def test_a_generative_stack_has_none(iris, kind):
    dbn = DBN([80, 8], rbm=ExpRBM(n_iter=2), **kind)
    assert dbn.fit(iris).resolved_params_["layers__0__n_random_components"] == 0
    with pytest.raises(ValueError, match="n_random_components must be 0"):
        dbn.set_params(rbm__n_random_components=2).fit(iris)


def test_a_search_on_the_score_does_not_spoil_the_features():
    X, y = make_friedman1(1500, 5, noise=1, random_state=0)
    rbm = ExpRBM(random_state=0)
    grid = {"hidden_units": ["gaussian", "relu"], "learning_rate": [1e-3, 1e-2]}
    grid["n_components"] = [64, 256]
    best = GridSearchCV(rbm, grid, cv=2, refit=False).fit(X[:1000]).best_params_
    default = linear_score(rbm, X, y, 1000)
    assert (
        linear_score(clone(rbm).set_params(**best), X, y, 1000) > default - 0.01 > 0.9
    )


def test_they_follow_a_column_that_grows_through_a_stream():
    X = np.random.default_rng(0).normal(size=(2000, 4))
    y = np.sin(2 * X[:, 1]) + X[:, 0] * X[:, 2]
    X[:, 3] = np.arange(2000)
    rbm = ExpRBM(random_state=0)
    for chunk in np.split(X, 20):
        rbm.partial_fit(chunk)
    order = np.random.default_rng(1).permutation(2000)
    assert linear_score(None, rbm.transform(X[order]), y[order], 1500) > 0.95


def test_they_follow_a_step_in_one_column():
    X = np.random.default_rng(0).normal(size=(1500, 4))
    y = (X[:, 1] > 0.5) + abs(X[:, 0])
    assert linear_score(ExpRBM(random_state=0), X, y, 1000) > 0.94


def test_a_trend_goes_on_beyond_the_training_range():
    rng = np.random.default_rng(1)
    X = np.c_[np.arange(800), rng.normal(size=(800, 2))]
    y = X @ [0.02, 1, -1] + 0.1 * rng.normal(size=800)
    assert linear_score(ExpRBM(random_state=0), X, y, 600) > 0.95


@pytest.mark.parametrize("estimator", [ExpRBM, TabularRBM])
def test_the_season_carries_over_to_the_next_year(estimator):
    days = pd.date_range("2020-01-01", "2023-12-31")
    y = np.sin(2 * np.pi * days.day_of_year.to_numpy() / 365)
    y += 0.15 * np.random.default_rng(0).normal(size=len(y))
    assert (
        linear_score(estimator(random_state=0), pd.DataFrame({"day": days}), y, 1096)
        > 0.8
    )
