"""The defaults do no harm: units stay alive, and neither epochs nor depth overfit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_friedman1
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import DBN, DBNRegressor, ExpRBM, TabularRBM


def rare_share(rbm, X):
    """Return the share of the hidden units that are active on under 1% of the rows."""
    # This is harder than the defaults. Random units never die, and would dilute the
    # share. With automatic visible units, under 1% die even without the push.
    rbm.set_params(visible_units="gaussian", n_random_components=0)
    return ((rbm.fit_transform(X) > 0).mean(axis=0) < 0.01).mean()


def collinear(n_columns):
    rng = np.random.default_rng(0)
    return rng.lognormal(0, 0.5, (1000, 1)) + rng.normal(0, 0.1, (1000, n_columns))


@pytest.mark.parametrize("n_columns", [1, 2, 8])
@pytest.mark.parametrize("unit", ["relu", "nrelu", "requ"])
def test_rectified_units_stay_alive(unit, n_columns):
    rbm = ExpRBM(hidden_units=unit, random_state=0)
    assert rare_share(rbm, collinear(n_columns)) <= 0.02


@pytest.mark.parametrize(
    "options", [{"batch_size": 2, "n_iter": 4}, {"solver": "sgd"}, {"algorithm": "pcd"}]
)
def test_they_stay_alive_in_other_kinds_of_training(options):
    assert (
        rare_share(ExpRBM(hidden_units="relu", random_state=0, **options), collinear(2))
        <= 0.05
    )


def test_the_push_can_be_turned_off():
    assert (
        rare_share(
            ExpRBM(hidden_units="relu", sparsity_cost=0, random_state=0), collinear(8)
        )
        > 0.1
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("unit", ["auto", "gaussian"])
@pytest.mark.parametrize("n_chunks", [1, 4])
def test_a_total_that_differs_by_rounding_is_a_constant(dtype, unit, n_chunks):
    parts = np.random.default_rng(0).random((200, 5)).astype(dtype)
    parts *= 1000 / parts.sum(axis=1, keepdims=True)
    X, rbm = np.c_[parts[:, :2], parts.sum(axis=1)], ExpRBM(8, visible_units=unit)
    assert len(np.unique(X[:, 2])) > 2
    for chunk in np.split(X, n_chunks):
        rbm.partial_fit(chunk)
    tidy = np.where([False, False, True], 1000, X)
    assert_array_equal(rbm.transform(X), rbm.transform(tidy))


@pytest.mark.parametrize("unit", ["auto", "gaussian"])
@pytest.mark.parametrize(
    ("level", "step"), [(1e7, 1), (1e15, 1), (1, 1e-11), (0, 1e-30)]
)
def test_small_real_differences_are_kept(unit, level, step):
    X = level + step * (np.arange(90.0)[:, None] % 3)
    rbm = ExpRBM(8, hidden_units="softplus", visible_units=unit, n_iter=1)
    assert len(np.unique(rbm.fit(X).transform(X[:3]).round(4), axis=0)) == 3


@pytest.fixture(scope="module")
def words():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(300, 0.3), 5)
    return rng.multinomial(60, rng.dirichlet(np.full(5, 0.3), 600) @ topics)


def test_automatic_epochs_do_not_overfit_a_few_wide_rows(words):
    def loss(n_iter):
        rbm = ExpRBM(32, visible_units="multinomial", n_iter=n_iter, random_state=0)
        return -rbm.fit(words[:100]).score(words[100:])

    fixed = [loss(n_iter) for n_iter in (10, 20, 40, 80, 500)]
    assert loss("auto") < 1.03 * min(fixed) < fixed[-1]


def test_early_stopping_only_chooses_the_epochs(words):
    rbm = ExpRBM(32, visible_units="multinomial", random_state=0).fit(words[:100])
    weights, n_epochs = rbm.components_, rbm.n_iter_
    assert len(rbm.loss_curve_) == n_epochs < 500
    assert_array_equal(
        rbm.set_params(n_iter=n_epochs).fit(words[:100]).components_, weights
    )


def test_a_small_wide_table_gets_fewer_epochs():
    X = np.random.default_rng(0).normal(size=(500, 20))
    assert TabularRBM(2).fit(X).n_iter_ == 80  # for 400 updates


@pytest.fixture(scope="module")
def curve():
    return make_friedman1(3000, 5, noise=0.5, random_state=0)


def test_a_second_layer_keeps_what_the_first_found(curve):
    X, y = curve

    def score(model):
        pipeline = make_pipeline(FrozenEstimator(model), StandardScaler(), RidgeCV())
        return pipeline.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])

    # The loss ranges from 0 to 0.006 between seeds, so compare the means of several.
    nets = [DBN(random_state=seed).fit(X[:2000]) for seed in range(3)]
    first = np.mean([score(dbn.rbms_[0]) for dbn in nets])
    second = np.mean([score(dbn) for dbn in nets])
    assert second > first - 0.005 > 0.8


def test_such_a_stack_can_be_fine_tuned():
    X = collinear(8)
    net = DBNRegressor(FrozenEstimator(DBN(random_state=0).fit(X)), random_state=0)
    assert net.fit(X, X[:, 0]).score(X, X[:, 0]) > 0.9
