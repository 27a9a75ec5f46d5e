"""How a fit starts, and what it carries over from the one before it."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris

from sklearn_exprbm import ExpRBM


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
