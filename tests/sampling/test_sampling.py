"""The samplers, through ``sample``."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import HIDDEN_UNITS, UNITS
from scipy.optimize import brentq
from scipy.special import softmax
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import KNeighborsClassifier
from tiny import assert_frequencies_match, log_mass, tiny_rbm

from sklearn_exprbm import DBN, ExpRBM
from sklearn_exprbm.units._builtin import BUILTIN_UNITS

METHODS = ["rates_fpcd", "gibbs", "exact", "tempering"]


@pytest.mark.parametrize("method", ["exact", "tempering"])
@pytest.mark.parametrize(
    ("visible", "hidden"),
    [("bernoulli", unit) for unit in HIDDEN_UNITS] + [("tanh", "requ")],
)
def test_exact_methods_match_enumeration(visible, hidden, method):
    rbm = tiny_rbm(visible, hidden, (4, 3))
    rows = rbm.sample(20_000, method=method, burn_in=50, n_temperatures=3)
    assert_frequencies_match(rows, rbm)


@pytest.mark.parametrize("method", ["exact", "tempering"])
@pytest.mark.parametrize(
    ("visible", "hidden"),
    [("gaussian", "bernoulli"), ("poisson", "tanh"), ("gaussian", "gaussian")],
)
def test_exact_methods_match_quadrature(visible, hidden, method):
    rbm = tiny_rbm(visible, hidden, (2, 3), scale=0.25)
    axis = np.arange(80.0) if visible == "poisson" else np.arange(-40, 60, 0.5)
    points = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    chances = softmax(log_mass(rbm, points))
    covariance = np.cov(points.T, aweights=chances, ddof=0)
    deviations = np.sqrt(np.diag(covariance))
    rows = rbm.sample(20_000, method=method, burn_in=50, n_temperatures=3)
    assert_allclose((rows.mean(axis=0) - chances @ points) / deviations, 0, atol=0.035)
    errors = (np.cov(rows.T) - covariance) / np.outer(deviations, deviations)
    assert_allclose(errors, 0, atol=0.05)


@pytest.mark.parametrize("hidden", UNITS)
def test_tempering_crosses_between_modes_that_gibbs_does_not(hidden):
    # One hidden unit wants all the columns high, and its mirror image wants them low.
    rbm = tiny_rbm("tanh", hidden, (12, 2))
    F = BUILTIN_UNITS[hidden].antiderivative
    weight = brentq(lambda w: F(6 * w) + F(-6 * w) - 2 * F(0.0) - 60, 0, 30)  # nats
    rbm.components_[:] = [[weight], [-weight]]
    rbm.intercept_visible_[:] = rbm.intercept_hidden_[:] = 0

    def count_crossings(method):
        rows = rbm.sample(400, method=method, n_chains=1, n_temperatures=20)
        return np.count_nonzero(np.diff(rows.sum(axis=1) > 0))

    assert count_crossings("gibbs") == 0
    assert count_crossings("tempering") > 10


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_default_samples_have_the_datas_spread_and_are_not_copies(load):
    X = load().data
    rows = ExpRBM(random_state=0).fit(X).sample(2000)
    assert_allclose(rows.std(axis=0), X.std(axis=0), rtol=0.2)
    assert_allclose(np.corrcoef(rows.T), np.corrcoef(X.T), atol=0.15)
    scaled = X / X.std(axis=0)
    to_data = pairwise_distances(rows / X.std(axis=0), scaled).min(axis=1)
    within_data = np.sort(pairwise_distances(scaled), axis=1)[:, 1]
    assert np.median(to_data) > 0.9 * np.median(within_data)


@pytest.mark.parametrize("divisor", [1, 16])
def test_default_samples_are_digits_of_every_class(divisor):
    X, y = load_digits(return_X_y=True)
    rows = ExpRBM(random_state=0).fit(X / divisor).sample(300) * divisor
    judge = KNeighborsClassifier(10).fit(X, y)
    shuffled = np.random.default_rng(0).permuted(X, axis=0)
    votes, chance = (
        judge.predict_proba(r).max(axis=1).mean() for r in (rows, shuffled)
    )
    assert votes > chance + 0.1
    assert np.bincount(judge.predict(rows), minlength=10).min() >= 5


def test_a_stream_is_sampled_like_its_rows():
    X = load_wine().data
    rbm, rng = (
        ExpRBM(32, visible_units="gaussian", random_state=0),
        np.random.default_rng(0),
    )
    for _ in range(400):
        rbm.partial_fit(X[rng.choice(len(X), 30)])
    rows = rbm.sample(2000)
    assert_allclose((rows.mean(axis=0) - X.mean(axis=0)) / X.std(axis=0), 0, atol=0.15)
    assert_allclose(rows.std(axis=0), X.std(axis=0), rtol=0.2)


def test_samples_follow_the_sample_weights(iris):
    weights = np.where(np.arange(150) < 50, 20.0, 1.0)
    rows = ExpRBM(16, random_state=0).fit(iris, sample_weight=weights).sample(2000)
    assert_allclose(rows.mean(axis=0), np.average(iris, 0, weights), atol=0.1)


def test_a_fast_rate_of_zero_is_plain_gibbs(bits):
    rbm = ExpRBM(8, n_iter=5, random_state=0).fit(bits)
    options = {"burn_in": 25, "random_state": 0}
    plain = rbm.sample(300, method="gibbs", **options)
    assert_array_equal(rbm.sample(300, fast_rate=0, **options), plain)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("hidden", ["bernoulli", "relu"])
def test_sampling_changes_nothing_and_depends_on_its_seed_alone(
    bits, method, hidden, monkeypatch
):
    rbm = ExpRBM(70, hidden_units=hidden, n_iter=3, n_threads=1, random_state=0).fit(
        bits
    )
    saved = pickle.dumps(rbm)
    options = {"n_chains": 260, "burn_in": 7, "thinning": 3, "n_temperatures": 2}
    rows = rbm.sample(555, method=method, random_state=0, **options)
    assert pickle.dumps(rbm) == saved
    assert len(np.unique(rows, axis=0)) > 500
    monkeypatch.setattr("sklearn_exprbm._engine.interface.BLOCK_WORK", 1)
    rbm.set_params(n_threads=3)
    assert_array_equal(rbm.sample(555, method=method, random_state=0, **options), rows)


@pytest.mark.parametrize("method", METHODS)
def test_progress(bits, method, capsys):
    rbm = ExpRBM(4, n_iter=1).fit(bits).set_params(verbose=1)
    rbm.sample(150, method=method, burn_in=3, thinning=2)
    assert "100%" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "exact"}, "method='exact' needs .*hidden_units='bernoulli'"),
        ({"method": "tempering"}, "method='tempering' needs"),
        ({"method": "fpcd"}, "'rates_fpcd'"),
        ({"fast_rate": 10}, "diverged at fast_rate=10"),
        ({"fast_rate": -1}, "fast_rate must be"),
        ({"n_temperatures": 1}, "n_temperatures must be"),
    ],
)
def test_refusals_change_nothing(iris, options, message):
    rbm = ExpRBM(16, n_iter=5, random_state=0).fit(iris)
    saved = pickle.dumps(rbm)
    with pytest.raises(ValueError, match=message):
        rbm.sample(**options)
    assert pickle.dumps(rbm) == saved


@pytest.mark.parametrize("method", METHODS)
def test_numpy_integers(bits, method):
    rbm = ExpRBM(4, algorithm="pt", n_temperatures=np.uint8(4), n_iter=np.int16(1))
    options = {"n_chains": np.uint8(100), "burn_in": np.uint8(255)}
    assert (
        len(rbm.fit(bits[:99, :9]).sample(np.int16(150), method=method, **options))
        == 150
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda X: (
            DBN([16, 8], rbm=ExpRBM(n_iter=5), n_fine_tune_iter=2)
            .fit(X)
            .sample(300, burn_in=20)
        ),
        lambda X: ExpRBM(16, n_iter=5).fit(X).sample(300, burn_in=20, method="gibbs"),
        lambda X: ExpRBM(16, n_iter=5).fit(X).gibbs(X),
    ],
)
def test_drawn_arrays_stay_in_each_columns_range(digits, draw):
    rows = draw(digits)
    assert ((digits.min(axis=0) <= rows) & (rows <= digits.max(axis=0))).all()
    assert rows.std() == pytest.approx(digits.std(), rel=0.2)
