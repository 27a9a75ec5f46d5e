"""How a fit starts, and what it carries over from the one before it."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris

from sklearn_exprbm import ExpRBM, TabularRBM


@pytest.mark.parametrize(("data", "init"), [("digits", "uniform"), ("iris", "linear")])
def test_a_later_chunk_keeps_the_start_and_the_rate(data, init, request):
    X = request.getfixturevalue(data)[:200]
    rbm = ExpRBM(64, random_state=0).partial_fit(X)
    first_rate = rbm.learning_rate_
    rbm = pickle.loads(pickle.dumps(rbm)).partial_fit(X)
    assert rbm.resolved_params_["init"] == init
    assert np.isclose(rbm.learning_rate_, first_rate, rtol=0.01)


@pytest.mark.parametrize("load", [load_iris, load_diabetes, load_breast_cancer])
def test_plain_sgd_learns_a_table_from_its_automatic_start(load):
    rbm = ExpRBM(64, solver="sgd", random_state=0).fit(load().data)
    assert rbm.loss_curve_[-1] < 0.8 * rbm.loss_curve_[0]


@pytest.mark.parametrize("load", [load_iris, load_diabetes, load_breast_cancer])
@pytest.mark.parametrize(
    "change",
    [
        {"solver": "sgd"},
        {"solver": "sgd", "init": "uniform"},
        {"algorithm": "restarted_pcd"},
    ],
)
def test_another_method_keeps_what_a_linear_start_has_learned(load, change):
    X = load().data[::3]
    rbm = ExpRBM(64, n_iter=200, random_state=0).fit(X)
    afresh = clone(rbm).set_params(**change | {"init": "uniform"}).fit(X)
    rbm.set_params(warm_start=True, **change).fit(X)
    assert rbm.loss_curve_[-1] < afresh.loss_curve_[-1]


@pytest.mark.parametrize("kind", [ExpRBM, TabularRBM])
@pytest.mark.parametrize("algorithm", ["pcd", "fpcd"])
@pytest.mark.parametrize("init", ["auto", "uniform"])
def test_chains_that_never_restart_do_not_go_on_from_a_linear_start(
    kind, algorithm, init, iris
):
    rbm = kind(8, n_iter=5, random_state=0).fit(iris)
    features = rbm.transform(iris)
    with pytest.raises(ValueError, match="run away from a linear start"):
        rbm.set_params(algorithm=algorithm, init=init).partial_fit(iris)
    np.testing.assert_array_equal(rbm.transform(iris), features)
