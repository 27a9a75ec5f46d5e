"""The conditional of missing cells in a tiny table, against a sum over all its rows."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import softmax
from tiny import UNLIKELY

from sklearn_exprbm import ExpRBM, RBMImputer, units
from sklearn_exprbm.units._names import get_unit

NAN = np.nan
# The columns are an ordinal unit, a category, a bit and a unit of plus or minus a half.
VALUES = [[0, 1, 4, 6, 10], [0, 1, 2], [0, 1], [-0.5, 0.5]]
COUNTS = [[40, 10, 20, 20, 10], [50, 30, 20], [60, 40], [30, 70]]
RAMPS = np.array([[0, 0], [1, 0], [1, 1 / 3], [1, 5 / 9], [1, 1]])
ROWS = np.array(list(itertools.product(*VALUES)))
BINS = np.searchsorted(VALUES[0], ROWS[:, 0])
STATES = np.c_[RAMPS[BINS], np.eye(3)[ROWS[:, 1].astype(int)], ROWS[:, 2:]]
X = np.transpose([np.repeat(*pair) for pair in zip(VALUES, COUNTS, strict=True)])
VISIBLE = [
    (units.Ordinal(n_ramps=2), 0),
    ("categorical", 1),
    ("bernoulli", 2),
    ("tanh", 3),
]
GAPS = [
    [NAN, NAN, NAN, NAN],
    [NAN, NAN, 1, 0.5],
    [4, NAN, NAN, NAN],
    [NAN, 2, NAN, -0.5],
]


def tiny(hidden="softplus"):
    rbm = ExpRBM(
        3, hidden_units=hidden, visible_units=VISIBLE, n_iter=1, random_state=0
    )
    return with_random_weights(rbm.fit(X))


def with_random_weights(rbm):
    rng = np.random.default_rng(0)
    rbm.components_ = rng.normal(0, 0.8, (3, 7))
    rbm.intercept_hidden_ = rng.normal(0, 0.5, 3)
    rbm.intercept_visible_ = rng.normal(0, 0.5, 7)
    return rbm


def chances(rbm, row):
    """Give the chance of each of `ROWS`, given the known cells of a row."""
    inputs = STATES @ rbm.components_.T + rbm.intercept_hidden_
    mass = get_unit(rbm.hidden_units).antiderivative(inputs).sum(axis=1)
    mass += STATES @ rbm.intercept_visible_ + np.log(COUNTS[0])[BINS]
    return softmax(np.where(((row == ROWS) | np.isnan(row)).all(axis=1), mass, -np.inf))


def assert_drawn_from(rows, chances):
    counts = (rows[:, None] == ROWS).all(axis=2).sum(axis=0)
    assert counts[chances > 0].sum() == len(rows)
    # The rare rows share a cell with the least common of the others.
    expected = chances * len(rows)
    is_common = expected > expected[expected > 5].min()
    counts, expected = (
        np.r_[x[is_common], x[~is_common].sum()] for x in (counts, expected)
    )
    assert stats.chisquare(counts, expected).pvalue > UNLIKELY


def encoded_means(rbm, rows):
    fitted = rbm._fitted()
    v = fitted.state.encoder.encode(rbm._visible_rows(rows)[:], np.float64)
    return fitted.inference.conditional.means(v)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("hidden", ["bernoulli", "sharp_softplus", "relu"])
def test_each_row_is_drawn_from_its_own_conditional(hidden):
    rbm = tiny(hidden)
    drawn = rbm.sample(given=np.tile(GAPS, (1500, 1)), random_state=0)
    for i, row in enumerate(GAPS):
        assert_drawn_from(drawn[i :: len(GAPS)], chances(rbm, row))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("hidden", ["bernoulli", "softplus", "sharp_softplus"])
def test_the_mean_of_one_missing_cell_is_exact(hidden):
    rbm = tiny(hidden)
    rows = np.vstack([np.where(gap, NAN, ROWS) for gap in np.eye(4, dtype=bool)])
    expected = [chances(rbm, row) @ STATES for row in rows]
    assert_allclose(encoded_means(rbm, rows), expected, atol=3e-3)


@pytest.mark.parametrize("n_missing", [2, 3])
def test_the_means_of_several_missing_cells_are_near_and_unbiased(n_missing):
    rbm, gaps = tiny(), itertools.combinations(np.eye(4, dtype=bool), n_missing)
    rows = np.vstack([np.where(np.any(gap, axis=0), NAN, ROWS) for gap in gaps])
    expected = np.array([chances(rbm, row) @ STATES for row in rows])
    errors = encoded_means(rbm, rows) - expected
    assert abs(errors).max() < 0.15
    assert abs(errors.mean(axis=0)).max() < 0.02


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_quantiles_are_those_of_the_conditional(quantile):
    rbm, rows = tiny(), np.array([GAPS[0], GAPS[1], GAPS[3]])
    filled = rbm.impute(rows, quantile=quantile)
    for row, value in zip(rows, filled[:, 0], strict=True):
        p = chances(rbm, row)
        assert p @ (ROWS[:, 0] < value) < quantile + 0.1
        assert p @ (ROWS[:, 0] <= value) > quantile - 0.1
    assert_array_equal(filled[:, 1], rbm.impute(rows)[:, 1])  # Labels have no order.
    assert_array_equal(filled[rows == rows], rows[rows == rows])
    assert_array_equal(rbm.impute(rows[1:2], quantile=quantile), filled[1:2])


def test_the_imputer_draws_anew_from_the_conditional():
    imputer = RBMImputer(tiny(), sample_posterior=True, random_state=0).fit(X)
    rbm, rows = with_random_weights(imputer.rbm_), np.tile(GAPS[3], (2000, 1))
    first, second = imputer.transform(rows), imputer.transform(rows)
    assert_drawn_from(np.r_[first, second], chances(rbm, GAPS[3]))
    assert (first != second).any()
    with_random_weights(imputer.fit(X).rbm_)
    assert_array_equal(imputer.transform(rows), first)
