"""Fitted estimators small enough to enumerate, with parameters set by hand."""

import itertools

import numpy as np
from scipy import stats
from scipy.special import softmax

from sklearn_exprbm import ExpRBM
from sklearn_exprbm._inference.passes import _MIN_ENGINE_ROWS
from sklearn_exprbm.units._builtin import BUILTIN_UNITS
from sklearn_exprbm.units._names import get_unit

UNLIKELY = 1e-4
# So many rows are transformed by the compiled engine, in float32. Any fewer go through
# NumPy, in their own precision.
ENGINE_ROWS = _MIN_ENGINE_ROWS
FEW_ROWS = ENGINE_ROWS - 1


def states(unit, n):
    """List every state of a binary layer, in the order of binary numbers."""
    return np.array(list(itertools.product(BUILTIN_UNITS[unit].bounds, repeat=n)))


def tiny_rbm(visible, hidden, shape=(5, 4), scale=0.6, seed=0):
    rng = np.random.default_rng(seed)
    n_visible, n_hidden = shape
    X = BUILTIN_UNITS[visible].sample(rng.normal(size=(200, n_visible)), rng)
    X = 3 * X + 10 if visible == "gaussian" else BUILTIN_UNITS[visible].clip(X)
    rbm = ExpRBM(
        n_hidden,
        visible_units=visible,
        hidden_units=hidden,
        n_iter=1,
        random_state=seed,
    ).fit(X)
    rbm.components_ = rng.normal(0, scale, (n_hidden, n_visible))
    rbm.intercept_hidden_ = rng.normal(0, 0.5, n_hidden)
    rbm.intercept_visible_ = rng.normal(0, 0.5, n_visible)
    if visible == "gaussian":
        rbm.visible_noise_ = rng.uniform(1, 3, n_visible)
        rbm.components_ /= rbm.visible_noise_
        rbm.intercept_visible_ += 10
        rbm.intercept_hidden_ -= rbm.components_ @ rbm.intercept_visible_
    return rbm


def log_mass(rbm, X):
    """Work out minus the free energy from the public attributes."""
    inputs = X @ rbm.components_.T + rbm.intercept_hidden_
    hidden = get_unit(rbm.hidden_units).antiderivative(inputs).sum(axis=1)
    a = rbm.intercept_visible_
    if rbm.visible_units == "gaussian":
        return hidden + stats.norm.logpdf(X, a, rbm.visible_noise_).sum(axis=1)
    if rbm.visible_units == "poisson":
        return hidden + (stats.poisson.logpmf(X, np.exp(a)) + np.exp(a)).sum(axis=1)
    return hidden + X @ a


def assert_frequencies_match(rows, rbm):
    every = states(rbm.visible_units, rows.shape[1])
    counts = (rows[:, None] == every).all(axis=2).sum(axis=0)
    expected = softmax(log_mass(rbm, every)) * len(rows)
    is_common = expected > 10
    if expected[~is_common].sum() > 0:  # pool the rare states with the least common one
        is_common[np.where(is_common, expected, np.inf).argmin()] = False
        counts, expected = (
            np.r_[x[is_common], x[~is_common].sum()] for x in (counts, expected)
        )
    assert len(counts) > 3
    assert stats.chisquare(counts, expected).pvalue > UNLIKELY
