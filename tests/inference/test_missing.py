"""Missing cells, conditional samples, and likelihoods with categories."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.sparse import csr_array
from scipy.special import logsumexp, softmax
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from tiny import UNLIKELY

from sklearn_exprbm import DBN, ExpRBM, RBMImputer, metrics
from sklearn_exprbm._encoding.matrix import Rows
from sklearn_exprbm._encoding.statistics import ColumnStatistics
from sklearn_exprbm.units._builtin import BUILTIN_UNITS

NAN = np.nan
EVERY = np.array(list(itertools.product(range(3), range(2), range(4), range(2))), float)


def hide(X, share=0.15):
    return np.where(np.random.default_rng(0).random(X.shape) < share, NAN, X)


def mixed_model(hidden, X=EVERY):
    """Make a model of two categories, at 0 and 2, and other columns beside them."""
    last = "bernoulli" if X[:, 3].max() == 1 else "gaussian"
    visible = [("categorical", [0, 2]), ("bernoulli", 1), (last, 3)]
    rbm = ExpRBM(3, hidden_units=hidden, visible_units=visible, n_iter=1)
    rbm.set_params(random_state=0).fit(X)
    rng = np.random.default_rng(0)
    rbm.components_ = rng.normal(0, 0.7, rbm.components_.shape)
    rbm.intercept_visible_ = rng.normal(0, 0.3, len(rbm.intercept_visible_))
    rbm.intercept_hidden_ = rng.normal(0, 0.3, 3)
    return rbm


def log_mass(rbm, X):
    codes = X.astype(int)
    v = np.c_[np.eye(3)[codes[:, 0]], X[:, 1], np.eye(4)[codes[:, 2]], X[:, 3]]
    F = BUILTIN_UNITS[rbm.hidden_units].antiderivative
    mass = F(v @ rbm.components_.T + rbm.intercept_hidden_).sum(axis=1)
    a, noise = rbm.intercept_visible_, rbm.visible_noise_[-1]
    if noise == 1:
        return mass + v @ a
    return mass + v[:, :-1] @ a[:-1] + stats.norm.logpdf(v[:, -1], a[-1], noise)


def with_a_gaussian():
    rbm = mixed_model("bernoulli", EVERY * [1, 1, 1, 20] - [0, 0, 0, 10])
    rbm.visible_noise_[-1] = 0.8
    axes = range(3), range(2), range(4), np.arange(-10, 10, 0.1)
    return rbm, np.array(list(itertools.product(*axes)))


@pytest.mark.parametrize(
    ("hidden", "method"),
    [
        *itertools.product(["bernoulli", "requ"], ["auto", "exact", "tempering"]),
        ("bernoulli", "gibbs"),
    ],
)
# The second row has a given and a missing cell of each kind.
@pytest.mark.parametrize("row", [[NAN] * 4, [NAN, 1, 3, NAN]], ids=str)
def test_conditional_samples_match_enumeration(hidden, method, row):
    rbm = mixed_model(hidden)
    rows = rbm.sample(20_000, given=row, method=method, burn_in=30, n_temperatures=3)
    allowed = EVERY[((row == EVERY) | np.isnan(row)).all(axis=1)]
    counts = (rows[:, None] == allowed).all(axis=2).sum(axis=0)
    assert (
        stats.chisquare(counts, softmax(log_mass(rbm, allowed)) * 20_000).pvalue
        > UNLIKELY
    )


def test_each_given_row_gets_its_own_conditional():
    rbm, points = with_a_gaussian()
    rows = rbm.sample(
        given=np.tile([[0, NAN, NAN, NAN], [NAN, 1, 2, NAN]], (3000, 1)), burn_in=30
    )
    for drawn, allowed in [
        (rows[::2], points[points[:, 0] == 0]),
        (rows[1::2], points[(points[:, 1:3] == [1, 2]).all(axis=1)]),
    ]:
        assert_allclose(
            drawn.mean(axis=0), softmax(log_mass(rbm, allowed)) @ allowed, atol=0.08
        )


def test_impute_gives_the_conditional_mean_and_mode():
    rbm = mixed_model("bernoulli")
    rows = EVERY[EVERY[:, 1] == 0]
    rows[:, 1] = NAN
    odds = [log_mass(rbm, np.nan_to_num(rows, nan=x)) for x in (0, 1)]
    assert_allclose(rbm.impute(rows)[:, 1], softmax(odds, axis=0)[1], atol=0.07)
    allowed = EVERY[(EVERY[:, [0, 1, 3]] == 1).all(axis=1)]
    assert rbm.impute([[1, 1, NAN, 1]])[0, 2] == log_mass(rbm, allowed).argmax()


@pytest.mark.parametrize("hidden", ["bernoulli", "relu"])
def test_likelihoods_with_categories(hidden):
    rbm = mixed_model(hidden)
    mass = log_mass(rbm, EVERY)
    assert_allclose(metrics.log_likelihood(rbm, EVERY), mass - logsumexp(mass))
    value, stderr = metrics.log_partition(rbm, method="ais", n_steps=300)
    assert abs(value - logsumexp(mass)) < 4 * stderr < 0.1
    cube = mass.reshape(3, 2, 4, 2)
    expected = sum(cube - logsumexp(cube, axis, keepdims=True) for axis in range(4))
    assert_allclose(metrics.pseudo_log_likelihood(rbm, EVERY), expected.ravel())


def test_likelihood_with_categories_and_measurements():
    rbm, points = with_a_gaussian()
    exact = logsumexp(log_mass(rbm, points)) + np.log(0.1)
    assert metrics.log_partition(rbm).value == pytest.approx(exact)
    value, stderr = metrics.log_partition(rbm, method="ais", n_steps=1000)
    assert abs(value - exact) < 4 * stderr < 0.1


@given(seed=st.integers(0, 99), cut=st.integers(1, 19), share=st.floats(0, 0.9))
def test_statistics_skip_missing_values(seed, cut, share):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(5, 2, (20, 6)), rng.uniform(0.5, 2, 20)
    X[rng.random(X.shape) < share] = NAN
    rows = Rows(X, np.arange(20), weights)
    found = ColumnStatistics.of(rows[:cut]).merge(ColumnStatistics.of(rows[cut:]))
    for j in np.flatnonzero(~np.isnan(X).all(axis=0)):
        known = ~np.isnan(X[:, j])
        x, mean = X[known, j], np.average(X[known, j], weights=weights[known])
        variance = np.average((x - mean) ** 2, weights=weights[known])
        got = [found.mean[j], found.variance[j], found.minimum[j], found.maximum[j]]
        assert_allclose(got, [mean, variance, x.min(), x.max()], atol=1e-12)


@pytest.fixture(scope="module")
def wine():
    return load_wine().data


@pytest.fixture(scope="module")
def fitted(wine):
    return ExpRBM(24, random_state=0).fit(hide(wine))


def test_missing_values_are_not_zeros(wine, fitted):
    whole = ExpRBM(24, random_state=0).fit(wine)
    assert fitted.score(wine) > 1.5 * whole.score(wine)
    shift = fitted.sample(2000).mean(axis=0) - np.nanmean(hide(wine), axis=0)
    assert_allclose(shift / wine.std(axis=0), 0, atol=0.15)
    is_missing = np.isnan(hide(wine))
    errors = (fitted.impute(hide(wine)) - wine) / wine.std(axis=0)
    assert not errors[~is_missing].any()
    assert np.sqrt((errors[is_missing] ** 2).mean()) < 0.9  # column means give 1


@pytest.mark.parametrize("method", ["transform", "score_samples", "impute"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_does_not_depend_on_its_neighbours(wine, fitted, method, dtype):
    X = np.tile(np.r_[hide(wine), np.full((1, 13), NAN)], (2, 1)).astype(dtype)
    together, order = (
        getattr(fitted, method)(X),
        np.random.default_rng(0).permutation(len(X)),
    )
    assert np.isfinite(together).all()
    assert_allclose(getattr(fitted, method)(X[order]), together[order], 1e-4, 1e-4)
    assert_allclose(getattr(fitted, method)(X[300:301]), together[300:301], 1e-4, 1e-4)


@pytest.mark.parametrize("algorithm", ["cd", "pcd", "fpcd", "pt"])
def test_sparse_missing_values_on_any_threads(bits, algorithm):
    X = hide(bits[:120])
    rbm = ExpRBM(70, algorithm=algorithm, n_temperatures=2, n_iter=2, random_state=0)
    dense = rbm.set_params(n_threads=1).fit(X).impute(X)
    sparse = rbm.set_params(n_threads=3).fit(csr_array(X)).impute(csr_array(X))
    assert_allclose(sparse.toarray(), dense, atol=1e-5)


@pytest.mark.parametrize("measure", [ExpRBM.free_energy, metrics.log_likelihood])
def test_energies_need_whole_rows(measure):
    with pytest.raises(ValueError, match=r"missing cells .* impute"):
        measure(mixed_model("relu"), [[0, NAN, 0, 0]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"given": np.zeros((3, 13)), "n_samples": 2}, "given has 3 rows"),
        ({"given": np.zeros(12)}, "12 features"),
        ({"given": {"size": 1}}, "'size'"),
        ({"total": -1}, "total must be"),
    ],
)
def test_bad_conditions(fitted, options, message):
    with pytest.raises(ValueError, match=message):
        fitted.sample(**options)


def test_the_imputer_in_a_pipeline_and_a_grid(iris):
    frame, y = pd.DataFrame(hide(iris), columns=list("abcd")), np.arange(150) // 50
    pipeline = make_pipeline(RBMImputer(), LogisticRegression(max_iter=1000))
    grid = {"rbmimputer__rbm__n_iter": [1, 200], "rbmimputer__rbm__n_components": [8]}
    scoring = {"cells": metrics.scorer("imputation_error"), "labels": "accuracy"}
    folds = KFold(2, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, grid, scoring=scoring, refit="cells", cv=folds)
    assert search.fit(frame, y).best_params_["rbmimputer__rbm__n_iter"] == 200
    assert search.cv_results_["mean_test_labels"][1] > 0.85
    assert pipeline[0].rbm is None


@pytest.mark.parametrize("unit", ["gaussian", "multinomial"])
def test_copying_wins_the_reconstruction_but_not_the_hidden_cells(unit):
    rng = np.random.default_rng(0)
    X = rng.poisson(
        3 * np.exp(0.5 * rng.normal(size=(400, 2)) @ rng.normal(0, 0.7, (2, 30)))
    )
    small, large = (
        ExpRBM(n, visible_units=unit, n_iter=1000, random_state=0).fit(X[:60])
        for n in (4, 128)
    )
    hidden_cells = metrics.scorer("imputation_error")
    assert large.score(X[60:]) > small.score(X[60:])
    assert hidden_cells(large, X[60:]) < hidden_cells(small, X[60:])


def test_the_error_on_hidden_cells_is_that_of_impute(wine, fitted):
    one_column = np.where(np.arange(13) == 6, wine, NAN)
    guess = fitted.impute(np.full((1, 13), NAN))[0, 6]
    expected = 13 * ((wine[:, 6] - guess) / np.nanstd(hide(wine)[:, 6])) ** 2 / 2
    assert_allclose(metrics.imputation_error(fitted, one_column), expected, rtol=1e-6)


def test_a_stack_takes_missing_values(wine):
    dbn = DBN([8, 4], rbm=ExpRBM(n_iter=20), n_fine_tune_iter=5, random_state=0)
    dbn.fit(hide(wine))
    assert_array_equal(dbn.impute(hide(wine)), dbn.rbms_[0].impute(hide(wine)))
    assert np.isfinite(dbn.score_samples(hide(wine))).all()


def test_the_imputers_seed_overrides_its_models(iris):
    def weights(own, random_state):
        rbm = ExpRBM(3, n_iter=2, random_state=own)
        return RBMImputer(rbm, random_state=random_state).fit(iris).rbm_.components_

    assert_array_equal(weights(1, 0), weights(0, None))
    assert (weights(1, 0) != weights(1, None)).all()


def test_the_imputer_keeps_close_relations_between_many_skewed_columns():
    rng = np.random.default_rng(0)
    truth = rng.lognormal(0, 1, (400, 1)) + rng.normal(0, 0.1, (400, 50))
    is_missing = rng.random(truth.shape) < 0.1
    filled = RBMImputer(random_state=0).fit_transform(
        np.where(is_missing, np.nan, truth)
    )
    # Ordinal units never fill beyond a column's known values.
    is_missing &= truth < np.where(is_missing, 0, truth).max(axis=0)
    assert (filled - truth)[is_missing].std() < 0.2 * truth.std()
