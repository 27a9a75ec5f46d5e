import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import kl_div
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler
from tiny import FEW_ROWS, states, tiny_rbm

from sklearn_exprbm import DBN, ExpRBM, metrics


@pytest.mark.parametrize(
    "model",
    [
        ExpRBM(6, visible_units="poisson"),
        DBN([6, 3], rbm=ExpRBM(n_iter=20), n_fine_tune_iter=20),
    ],
    ids=str,
)
def test_cells_add_up_to_the_score(digits, model):
    model = clone(model).set_params(random_state=0).fit(digits[:50])
    cells = metrics.reconstruction_error(model, digits, per_cell=True)
    assert cells.shape == digits.shape
    assert_allclose(cells.sum(axis=1), metrics.reconstruction_error(model, digits))
    assert_allclose(cells.sum(axis=1).mean(), -model.score(digits))


def test_counts_are_measured_by_the_poisson_deviance(digits):
    rbm = ExpRBM(6, visible_units="poisson", n_iter=5, random_state=0).fit(digits)
    X = digits[:FEW_ROWS]
    expected = kl_div(X, rbm.inverse_transform(rbm.transform(X)))
    cells = metrics.reconstruction_error(rbm, X, per_cell=True)
    assert_allclose(cells, expected, atol=1e-9)


@pytest.fixture(scope="module")
def pipeline(iris):
    steps = [
        ("scale", MinMaxScaler()),
        ("nothing", "passthrough"),
        ("low", ExpRBM(4, n_iter=5, random_state=0)),
        ("top", ExpRBM(3, n_iter=5, random_state=0)),
        ("classify", GaussianNB()),
    ]
    return Pipeline(steps).fit(iris, np.arange(150) // 50)


@pytest.mark.parametrize("step", ["top", 3, -2])
def test_scorer_applies_the_steps_before(pipeline, iris, step):
    expected = pipeline["top"].score(pipeline[:3].transform(iris))
    scorer = pickle.loads(pickle.dumps(metrics.scorer(step=step)))
    assert scorer(pipeline, iris) == expected


def test_scorer_finds_the_only_model(pipeline, iris):
    scaled, low = pipeline["scale"].transform(iris), pipeline["low"]
    assert metrics.scorer()(pipeline[:3], iris) == low.score(scaled)
    nested = Pipeline([("inner", pipeline[:3]), pipeline.steps[-1]])
    assert metrics.scorer(step="inner__low")(nested, iris) == low.score(scaled)
    assert metrics.scorer()(low, scaled) == low.score(scaled)


@pytest.mark.parametrize("step", [None, "scale", "absent", 9])
def test_scorer_lists_the_steps_when_in_doubt(pipeline, iris, step):
    with pytest.raises(ValueError, match=r"\['low', 'top'\]"):
        metrics.scorer(step=step)(pipeline, iris)


def test_bad_arguments(iris):
    with pytest.raises(ValueError, match="'reconstruction_error'"):
        metrics.scorer("accuracy")
    with pytest.raises(ValueError, match="an ExpRBM or a DBN"):
        metrics.reconstruction_error(GaussianNB(), iris)


def test_the_sampled_error_averages_over_hidden_states():
    rbm, row = tiny_rbm("bernoulli", "bernoulli"), np.array([[1.0, 0, 0, 1, 1]])
    H, means = states("bernoulli", 4), rbm.transform(row)
    chances = np.where(H == 1, means, 1 - means).prod(axis=1)
    decoded = rbm.inverse_transform(H)
    errors = -np.log(np.where(row == 1, decoded, 1 - decoded)).sum(axis=1)
    X = np.repeat(row, 20_000, axis=0)
    sampled = metrics.reconstruction_error(rbm, X, sampled=True)
    assert sampled.mean() == pytest.approx(chances @ errors, rel=0.01)
    assert np.abs(sampled[:, None] - errors).min(axis=1).max() < 1e-9
    scorer = metrics.scorer("sampled_reconstruction_error")
    assert scorer(rbm, X) == pytest.approx(-sampled.mean(), rel=1e-12)


def test_a_scorer_looks_inside_a_frozen_model(iris):
    rbm = ExpRBM(2, n_iter=1).fit(iris)
    for wrapped in (FrozenEstimator(rbm), make_pipeline(FrozenEstimator(rbm))):
        assert metrics.scorer()(wrapped, iris) == pytest.approx(rbm.score(iris))
