import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from sklearn_exprbm import DBN, ExpRBM, TabularRBM
from sklearn_exprbm.inspection import unit_importances
from sklearn_exprbm.plotting import ImportanceDisplay


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "price": rng.lognormal(10, 1, 4000),
        "colour": rng.choice(["red", "green", "blue"], 4000),
        "rate": rng.random(4000) / 1000,
    }
    return pd.DataFrame(columns)


def test_a_linear_unit_gives_the_shares_of_its_variance():
    scales = np.array([1e-3, 1, 1e4, 0])
    X = np.random.default_rng(0).normal(size=(20_000, 4)) * scales
    rbm = ExpRBM(3, hidden_units="gaussian", n_iter=1).fit(X)
    rbm.components_ = np.array([[1e3, 2, 0, 0], [0, 0, 1e-4, 0], [0, 0, 0, 0]])
    expected = [[0.2, 0.8, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]
    assert_allclose(unit_importances(rbm, X, max_samples=20_000), expected, atol=0.03)


@pytest.mark.parametrize(
    "model",
    [
        ExpRBM(4, n_iter=2),
        TabularRBM(4, n_iter=2),
        DBN([5, 3], rbm=ExpRBM(n_iter=2), output_layers="all"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_equals_shuffling_the_users_own_column(model, frame):
    H = model.set_params(random_state=0).fit(frame).transform(frame)
    shuffled = (frame.assign(**{x: frame[x].to_numpy()[::-1]}) for x in frame)
    changes = [((model.transform(X) - H) ** 2).mean(axis=0) for X in shuffled]
    expected = np.transpose(changes / (2 * H.var(axis=0)))
    found = unit_importances(model, frame, max_samples=4000)
    assert_allclose(found, expected, atol=0.08)


def test_a_flag_of_missing_cells_counts_for_its_column(frame):
    X = frame.assign(rate=frame["rate"].where(np.arange(4000) % 3 > 0))
    rbm = TabularRBM(1, n_iter=1).fit(X)
    rbm.components_ = 1.0 * (rbm.visible_names_ == "rate is missing")[None]
    assert_allclose(unit_importances(rbm, X), [[0, 0, 1]], atol=0.1)


def test_repeats_and_takes_sparse_rows(bits):
    rbm = ExpRBM(4, n_iter=2).fit(bits)
    assert_array_equal(*(unit_importances(rbm, X) for X in (bits, csr_array(bits))))
    with pytest.raises(ValueError, match="two or more rows"):
        unit_importances(rbm, bits[:1])


def test_the_plot_names_the_most_important_columns(frame):
    rbm = ExpRBM(3, n_iter=1).fit(frame)
    rbm.components_[1] = rbm.visible_names_ == "colour=red"
    rbm.intercept_hidden_[1] = 0
    display = ImportanceDisplay.from_estimator(rbm, frame, units=[1], n_features=1)
    assert [x.get_text() for x in display.ax_.get_yticklabels()] == ["colour"]
    assert [x.get_text() for x in display.ax_.get_xticklabels()] == ["exprbm1"]
    assert_allclose(display.image_.get_array(), [[1]], atol=0.1)
    with pytest.raises(ValueError, match="numbered 0 to 2"):
        ImportanceDisplay.from_estimator(rbm, frame, units=[3])
    plt.close("all")
