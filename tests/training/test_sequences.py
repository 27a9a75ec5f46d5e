"""Arrays of letters, units of learned shape, and sparse weights."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from engines import needs_torch
from numpy.testing import assert_allclose, assert_array_equal
from quadrature import DReLUIntegrals
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from tiny import FEW_ROWS, states

from sklearn_exprbm import DBN, DBNClassifier, ExpRBM, metrics
from sklearn_exprbm.plotting import ActivationDisplay

ALPHABET = pd.CategoricalDtype(list("ACGTN"))


@pytest.fixture(scope="module")
def letters():
    X = np.random.default_rng(0).choice(list("ACGT"), (600, 8))
    X[:500, 5] = X[:500, 1]
    return X


@pytest.fixture(scope="module")
def shaped(bits):
    rbm = ExpRBM(4, hidden_units="drelu", algorithm="pcd", random_state=0)
    return rbm.fit(bits[:, 18:26])


@pytest.mark.parametrize("convert", [np.array, np.ndarray.tolist, np.char.encode])
def test_letters_are_categories_as_in_a_frame(letters, convert):
    rbm, framed = (
        ExpRBM(3, n_iter=2, random_state=0).fit(X)
        for X in (convert(letters), pd.DataFrame(letters))
    )
    assert_array_equal(rbm.components_, framed.components_)
    assert_array_equal(rbm.transform(pd.DataFrame(letters)), framed.transform(letters))
    samples = rbm.sample(50, burn_in=2)
    assert isinstance(samples, np.ndarray)
    assert set(samples.ravel()) == set("ACGT")


@pytest.mark.parametrize("X", [["ACG", "AC"], ["ACG", "ACT"]])
def test_whole_strings_are_refused_with_the_cure(X):
    with pytest.raises(ValueError, match=r"aligned sequences.*list\(s\)"):
        ExpRBM().fit(X)


def test_l1_leaves_the_weights_of_the_coupled_sites(letters):
    rbm = ExpRBM(4, hidden_units="gaussian", alpha=0.03, l1_ratio=1, random_state=0)
    sizes = abs(rbm.fit(letters).components_).reshape(4, 8, 4)
    assert sizes[:, [1, 5]].sum() > 0.95 * sizes.sum()
    assert (sizes == 0).mean() > 0.5
    assert rbm.set_params(l1_ratio=0).fit(letters).components_.all()


def test_a_penalty_that_leaves_no_weight_warns(letters):
    with pytest.warns(ConvergenceWarning, match="weaker penalties"):
        ExpRBM(4, hidden_units="gaussian", alpha=1, l1_ratio=1, n_iter=30).fit(letters)


def test_learned_shapes_have_the_likelihood_of_their_potentials(shaped):
    assert abs(shaped.hidden_shapes_ - [1, 1, 0, 0]).min() > 1e-3
    every = states("bernoulli", 8)
    inputs = every @ shaped.components_.T + shaped.intercept_hidden_
    exact = [list(map(DReLUIntegrals, shaped.hidden_shapes_, x)) for x in inputs]
    mass = every @ shaped.intercept_visible_
    mass += [sum(unit.log_mass for unit in row) for row in exact]
    assert_allclose(metrics.log_likelihood(shaped, every), mass - logsumexp(mass))
    means = [[unit.mean for unit in row] for row in exact]
    assert_allclose(shaped.transform(every[:FEW_ROWS]), means[:FEW_ROWS], atol=1e-7)
    assert_allclose(shaped.transform(every), means, atol=1e-5)  # in float32


def test_both_directions_of_ais_meet_the_exact_likelihood(shaped, bits):
    X = bits[:, 18:26]
    lower, upper = metrics.log_likelihood_bounds(shaped, X, n_steps=500)
    assert lower <= upper
    assert_allclose([lower, upper], metrics.log_likelihood(shaped, X).mean(), atol=0.05)


def test_directions_that_disagree_warn(bits):
    rbm = ExpRBM(16, hidden_units="bernoulli", algorithm="pcd", random_state=0).fit(
        bits
    )
    with pytest.warns(ConvergenceWarning) as doubts:
        bounds = metrics.log_likelihood_bounds(rbm, bits, n_steps=3)
    assert "The two directions disagree" in str(doubts[-1].message)
    assert bounds.lower < bounds.upper - 1


def test_each_unit_keeps_a_variance_of_one(shaped, bits):
    rows, counts = np.unique(bits[:, 18:26], axis=0, return_counts=True)
    shares = counts / counts.sum()
    inputs = rows @ shaped.components_.T + shaped.intercept_hidden_
    for shape, own in zip(shaped.hidden_shapes_, inputs.T, strict=True):
        exact = [DReLUIntegrals(shape, x) for x in own]
        between = np.cov([e.mean for e in exact], aweights=shares, ddof=0)
        within = shares @ [e.variance for e in exact]
        assert between + within == pytest.approx(1, abs=0.1)


def test_the_plot_has_each_learned_shape(shaped, bits):
    display = ActivationDisplay.from_estimator(shaped, bits[:, 18:26])
    for shape, line in zip(shaped.hidden_shapes_, display.lines_, strict=True):
        x, h = line.get_xydata()[::20].T
        assert_allclose(h, [DReLUIntegrals(shape, one).mean for one in x], atol=1e-6)
    plt.close(display.figure_)


def test_a_net_of_learned_shapes_is_fine_tuned(letters):
    y = letters[:, 1] == "A"
    rbm = ExpRBM(hidden_units="drelu", n_iter=10)
    net = DBNClassifier(DBN([8, 8], rbm=rbm), n_iter=60, random_state=0)
    assert net.fit(letters, y).score(letters, y) > 0.95


def test_drelu_is_hidden_only(iris):
    with pytest.raises(ValueError, match="hidden only"):
        ExpRBM(visible_units="drelu").fit(iris)


@needs_torch
@pytest.mark.usefixtures("gpu")
def test_the_gpu_refuses_drelu(iris):
    with pytest.raises(ValueError, match="drelu"):
        ExpRBM(2, hidden_units="drelu", device="cuda").fit(iris)


@pytest.mark.parametrize("missing", ["", None, np.nan])
def test_a_missing_letter_is_filled(letters, missing):
    X = letters.astype(str if missing == "" else object)
    rbm = ExpRBM(8, n_iter=100, random_state=0).fit(X)
    X[:100, 5] = missing
    assert_array_equal(rbm.impute(X[:100]), letters[:100])


@pytest.mark.filterwarnings("ignore:The model treats values that fit did not see")
@pytest.mark.parametrize(
    "convert",
    [np.array, np.ndarray.tolist, lambda X: pd.DataFrame(X, dtype=ALPHABET)],
)
def test_a_scorer_leaves_out_rows_with_unseen_letters(letters, convert):
    rbm, X = ExpRBM(2, n_iter=1).fit(convert(letters)), letters[:5].copy()
    X[0, 0], weights = "N", np.arange(1.0, 6)
    with pytest.warns(UserWarning, match="1 of 5 rows"):
        score = metrics.scorer("pseudo_log_likelihood")(rbm, convert(X), None, weights)
    rest = metrics.pseudo_log_likelihood(rbm, X[1:])
    assert score == pytest.approx(np.average(rest, weights=weights[1:]))
