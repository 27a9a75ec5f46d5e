"""The linear start of a TabularRBM, against a sum over all the rows it can hold."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from sklearn_exprbm import TabularRBM, metrics, units


def pair(noise, n_rows=1000):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, 1)) + noise * rng.normal(size=(n_rows, 2))


def untrained(X, **params):
    params |= {"n_iter": 1, "learning_rate": 1e-9, "init_scale": 1e-6}
    return TabularRBM(8, random_state=0, **params).fit(X)


def all_rows(rbm):
    centres = [bins.centres for bins in rbm._state.schema.column_bins.values()]
    return np.stack(np.meshgrid(*centres, indexing="ij"), axis=-1)


def linear_weights(rbm):
    return rbm.components_[: rbm._state.encoder.n_linear]


@pytest.mark.parametrize("noise", [2, 0.5, 0.1])
@pytest.mark.parametrize("hidden_units", ["softplus", "relu", "gaussian"])
def test_the_start_has_the_means_and_covariance_of_the_rows(noise, hidden_units):
    X = pair(noise)
    rbm = untrained(X, hidden_units=hidden_units)
    rows = all_rows(rbm).reshape(-1, 2)
    chances = softmax(-rbm.free_energy(rows))
    assert_allclose(chances @ rows, X.mean(axis=0), atol=0.1 * X.std())
    assert_allclose(np.cov(rows.T, aweights=chances, ddof=0), np.cov(X.T), rtol=0.15)
    assert chances @ np.diff(rows) ** 2 == pytest.approx(np.diff(X).var(), rel=0.15)


@pytest.mark.usefixtures("instruction_set")
def test_the_engine_follows_the_curves_of_few_long_ramps():
    rbm = untrained(pair(0.05), visible_units=units.Ordinal(128, 3))
    grid = all_rows(rbm)[[3, 30, 60, -4]]
    energies = rbm.free_energy(grid.reshape(-1, 2)).reshape(len(grid), -1)
    exact = (softmax(-energies, axis=1) * grid[:, :, 1]).sum(axis=1)
    given = np.c_[grid[:, 0, 0], np.full(len(grid), np.nan)]
    assert_allclose(rbm.impute(given)[:, 1], exact, atol=0.03)
    drawn = rbm.sample(given=given.repeat(200, axis=0), method="gibbs", burn_in=20)
    assert_allclose(drawn[:, 1].reshape(4, -1).mean(axis=1), exact, atol=0.06)


def test_annealing_finds_the_partition_function():
    rbm = untrained(pair(0.5))
    exact = logsumexp(-rbm.free_energy(all_rows(rbm).reshape(-1, 2)))
    estimate = metrics.log_partition(rbm, method="ais", n_steps=1000, random_state=0)
    assert estimate.value == pytest.approx(exact, abs=0.05)


def test_training_and_penalties_leave_the_linear_units_alone():
    X = pair(0.3)
    trained = TabularRBM(8, alpha=1.0, l1_ratio=0.5, random_state=0).fit(X)
    assert_allclose(linear_weights(trained), linear_weights(untrained(X)), rtol=1e-6)
    assert np.corrcoef(trained.sample(500).T)[0, 1] > 0.85


def test_a_stream_gets_the_linear_model_of_its_first_large_chunk():
    X = pd.DataFrame(pair(0.1)).add_prefix("x")
    X["late"] = np.where(X.index < 400, 0, X["x0"].round())
    rbm = TabularRBM(8, random_state=0).partial_fit(X[:5]).partial_fit(X[5:400])
    first = linear_weights(rbm)
    rbm = pickle.loads(pickle.dumps(rbm)).partial_fit(X[400:])
    assert_array_equal(linear_weights(rbm)[:, : first.shape[1]], first)
    assert rbm.components_.shape[1] > first.shape[1]
    assert rbm.sample(300).corr()["x0"]["x1"] > 0.97


def test_weights_choose_the_rows_that_the_start_follows():
    X = np.vstack([pair(0.3), pair(0.3) * [1, -1]])
    rbm = TabularRBM(8, n_iter=1, random_state=0)
    rbm.fit(X, sample_weight=np.repeat([1, 1e-3], 1000))
    assert np.corrcoef(rbm.sample(500, method="gibbs").T)[0, 1] > 0.8


def test_a_later_row_that_defies_a_close_relation_is_no_divergence():
    rbm = TabularRBM(random_state=0).partial_fit(pair(0.05, 300))
    assert rbm.partial_fit([[1.5, -1.5], [0, 0], [1, 1]]).n_iter_ == 2
