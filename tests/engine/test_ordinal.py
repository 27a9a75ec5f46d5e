"""Ordinal units in a tiny model, against a sum over all its rows."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, logsumexp
from tiny import UNLIKELY

from sklearn_exprbm import ExpRBM, metrics, units
from sklearn_exprbm.units._builtin import BUILTIN_UNITS

pytestmark = pytest.mark.usefixtures("instruction_set")
VALUES = [[0, 1, 4, 6, 10], [2, 3, 5], [0, 1]]
COUNTS = [[40, 10, 20, 20, 10], [50, 30, 20], [60, 40]]
RAMPS = [
    [[0, 0], [1, 0], [1, 1 / 3], [1, 5 / 9], [1, 1]],  # the spike has a ramp of its own
    [[0, 0], [1, 0], [1, 1]],
    [[0], [1]],
]
LEVELS = list(itertools.product(*(range(len(x)) for x in VALUES)))
ROWS = np.array([[VALUES[j][k] for j, k in enumerate(row)] for row in LEVELS], float)
STATES = np.array(
    [np.hstack([RAMPS[j][k] for j, k in enumerate(row)]) for row in LEVELS]
)
LOG_BASE = np.array(
    [sum(np.log(COUNTS[j][row[j]] / 100) for j in (0, 1)) for row in LEVELS]
)
X = np.transpose([np.repeat(*pair) for pair in zip(VALUES, COUNTS, strict=True)])


def tiny(hidden="bernoulli", **options):
    visible = [(units.Ordinal(n_ramps=2), [0, 1]), ("bernoulli", 2)]
    rbm = ExpRBM(
        3, hidden_units=hidden, visible_units=visible, n_iter=1, random_state=0
    )
    rbm.fit(X).set_params(**options)
    rng = np.random.default_rng(0)
    rbm.components_ = rng.normal(0, 0.8, (3, 5))
    rbm.intercept_hidden_, rbm.intercept_visible_ = (
        rng.normal(0, 0.5, 3),
        rng.normal(0, 0.5, 5),
    )
    return rbm


def log_p(rbm):
    inputs = STATES @ rbm.components_.T + rbm.intercept_hidden_
    mass = BUILTIN_UNITS[rbm.hidden_units].antiderivative(inputs).sum(axis=1)
    mass += STATES @ rbm.intercept_visible_ + LOG_BASE
    return mass - logsumexp(mass)


def check_frequencies(rows, chances):
    counts = (rows[:, None] == ROWS).all(axis=2).sum(axis=0)
    assert counts.sum() == len(rows) == counts[chances > 0].sum()
    expected = chances[chances > 0] / chances.sum() * len(rows)
    assert stats.chisquare(counts[chances > 0], expected).pvalue > UNLIKELY


@pytest.mark.parametrize("hidden", ["bernoulli", "softplus", "relu"])
def test_likelihoods(hidden):
    rbm = tiny(hidden)
    expected = log_p(rbm)
    assert_allclose(metrics.log_likelihood(rbm, ROWS), expected, atol=2e-3)
    for method in ("ais", "reverse_ais"):
        estimate = metrics.log_partition(
            rbm,
            X=ROWS if method != "ais" else None,
            method=method,
            n_steps=300,
            random_state=0,
        )
        assert estimate.value == pytest.approx(
            metrics.log_partition(rbm).value, abs=0.05
        )
    grid = expected.reshape(5, 3, 2)
    pseudo = sum(grid - logsumexp(grid, axis, keepdims=True) for axis in range(3))
    assert_allclose(metrics.pseudo_log_likelihood(rbm, ROWS), pseudo.ravel(), atol=2e-3)


@pytest.mark.parametrize(
    ("hidden", "method"),
    [
        ("bernoulli", "gibbs"),
        ("bernoulli", "tempering"),
        ("relu", "exact"),
        ("softplus", "tempering"),
    ],
)
def test_samples(hidden, method):
    rbm, options = tiny(hidden), {"method": method, "burn_in": 20, "thinning": 4}
    chances = np.exp(log_p(rbm))
    check_frequencies(rbm.sample(4000, **options), chances)
    rows = rbm.sample(1000, given={0: 4}, **options)
    check_frequencies(rows, chances * (ROWS[:, 0] == 4))


def test_conditional_means():
    rbm = tiny("softplus")
    chances = np.exp(log_p(rbm)).reshape(5, 6)
    rows = np.c_[np.full(6, np.nan), ROWS[:6, 1:]]
    means = VALUES[0] @ chances / chances.sum(axis=0)
    nearest = np.take(VALUES[0], abs(means[:, None] - VALUES[0]).argmin(axis=1))
    assert_array_equal(rbm.impute(rows)[:, 0], nearest)

    H = np.random.default_rng(0).random((4, 3))
    logits = (H @ rbm.components_ + rbm.intercept_visible_)[:, :2] @ np.transpose(
        RAMPS[0]
    )
    weights = np.exp(logits) * COUNTS[0]
    assert_allclose(
        rbm.inverse_transform(H)[:, 0],
        weights @ VALUES[0] / weights.sum(axis=1),
        atol=2e-3,
    )


def test_a_clamped_chain_gives_the_conditional_mean_beside_a_gaussian_column():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.integers(50, size=200), rng.normal(size=200)]
    rbm = ExpRBM(2, visible_units=[("ordinal", 0)], n_iter=1, random_state=0).fit(rows)
    rbm.components_[:] = 0
    rbm.intercept_visible_[:8] = rng.normal(size=8)
    expected = rbm.inverse_transform([[0, 0]])[0, 0]
    assert rbm.impute([[np.nan, 0]])[0, 0] == round(expected)


def test_an_update_follows_the_gradient_of_the_likelihood():
    options = {"solver": "sgd", "momentum": 0, "center": False, "learning_rate": 1}
    rbm = tiny(batch_size=None, n_gibbs_steps=20, **options)
    before, h = (
        rbm.components_.copy(),
        expit(STATES @ rbm.components_.T + rbm.intercept_hidden_),
    )
    data = (X[:, None] == ROWS).all(axis=2).mean(axis=0)
    gradient = h.T * (data - np.exp(log_p(rbm))) @ STATES
    rbm.partial_fit(np.tile(X, (200, 1)))
    assert abs(gradient).max() > 0.1
    assert_allclose(rbm.components_ - before, gradient, atol=0.012)


def test_threads_change_nothing(digits):
    rows = np.where(np.eye(100, 64), np.nan, digits[:100])
    one, many = (
        ExpRBM(70, visible_units="ordinal", n_iter=1, n_threads=n, random_state=0).fit(
            rows
        )
        for n in (1, 3)
    )
    assert_array_equal(one.components_, many.components_)
