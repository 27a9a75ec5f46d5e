"""A small layer starts at the linear model, and ends no worse."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.metrics import r2_score
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from sklearn_exprbm import ExpRBM, metrics
from sklearn_exprbm._model.linear import LinearModel

WINE = load_wine().data


def start(n_components, **params):
    return ExpRBM(n_components, learning_rate=1e-12, n_iter=1, random_state=0, **params)


def factors(n_rows, n_columns, n_factors, seed=0):
    """Give standardised rows with a noise of its own size in each column."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(n_rows, n_factors)) @ rng.normal(
        size=(n_factors, n_columns)
    )
    noise = rng.uniform(0.5, 2, n_columns) * rng.normal(size=signal.shape)
    return scale(signal + noise)


def reconstruct(model, X):
    return model.inverse_transform(model.transform(X))


@given(
    n_columns=st.integers(5, 12), n_factors=st.integers(1, 3), seed=st.integers(0, 99)
)
def test_the_start_is_probabilistic_pca(n_columns, n_factors, seed):
    X = factors(200, n_columns, n_factors, seed)
    rbm = start(n_factors).fit(X)
    variances, axes = np.linalg.eigh(np.cov(X.T, bias=True))
    noise = variances[:-n_factors].mean()
    top = axes[:, -n_factors:]
    expected = X @ (top * (1 - noise / variances[-n_factors:])) @ top.T
    assert_allclose(rbm.visible_noise_**2, noise, rtol=0.03)
    assert_allclose(reconstruct(rbm, X), expected, atol=0.06)


def test_two_gaussian_layers_are_as_likely_as_factor_analysis():
    X = factors(1000, 12, 3)
    best = FactorAnalysis(3).fit(X).score(X)
    for rbm in (start(3), ExpRBM(3, random_state=0)):
        rbm.set_params(hidden_units="gaussian").fit(X)
        assert metrics.log_likelihood(rbm, X).mean() == pytest.approx(best, abs=0.03)


@pytest.mark.parametrize("n_components", [1, 2, 8])
def test_a_short_code_is_close_to_pca(digits, n_components):
    for X in (scale(WINE), digits):
        rbm = ExpRBM(n_components, random_state=0).fit(X[::2])
        pca = PCA(n_components).fit(X[::2])
        ours, theirs = (
            r2_score(X[1::2], reconstruct(x, X[1::2]), multioutput="variance_weighted")
            for x in (rbm, pca)
        )
        assert ours > theirs - 0.06
        assert rbm.score(X[::2]) > 1.02 * start(n_components).fit(X[::2]).score(X[::2])


def test_two_components_are_not_one():
    H = ExpRBM(2, random_state=0).fit_transform(WINE)
    assert abs(np.corrcoef(H.T)[0, 1]) < 0.2


def test_more_units_than_columns_reconstruct_them(iris):
    rbm = ExpRBM(8, random_state=0).fit(iris[::2])
    assert r2_score(iris[1::2], reconstruct(rbm, iris[1::2])) > 0.9


def test_sparse_rows_give_the_same_start(digits):
    dense, sparse = (start(4).fit(X).components_ for X in (digits, csr_array(digits)))
    assert_allclose(sparse, dense, atol=1e-6)


def test_weights_count_as_repeats():
    X = factors(200, 6, 2)
    repeats = np.where(X[:, 0] > 0, 4, 1)
    weighted = start(2).fit(X, sample_weight=repeats)
    repeated = start(2).fit(np.repeat(X, repeats, axis=0))
    assert_allclose(reconstruct(weighted, X), reconstruct(repeated, X), atol=1e-4)


def test_cells_that_are_missing_at_random_do_not_weaken_the_start():
    X = factors(3000, 8, 2)
    is_missing = np.random.default_rng(1).random(X.shape) < 0.6 * (X[:, [0]] > 0)
    is_missing[:, 0] = False
    complete = start(2).fit(X)
    incomplete = start(2).fit(np.where(is_missing, np.nan, X))
    assert incomplete.score(X) == pytest.approx(complete.score(X), rel=0.05)


def test_missing_cells_are_drawn_from_their_conditional():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(5, 2)))[0]
    model = LinearModel(np.zeros(5), rng.uniform(0.2, 1, 5), axes, np.array([9.0, 4.0]))
    covariance = model.loadings @ model.loadings.T + np.diag(model.noise)
    row = np.array([1.0, -2.0, np.nan, np.nan, np.nan])
    drawn = model.complete(
        np.tile(row, (40_000, 1)), model.draw_deviations(40_000, rng)
    )
    slopes = covariance[2:, :2] @ np.linalg.inv(covariance[:2, :2])
    rest = covariance[2:, 2:] - slopes @ covariance[:2, 2:]
    assert (drawn[:, :2] == row[:2]).all()
    assert_allclose(drawn[:, 2:].mean(axis=0), slopes @ row[:2], atol=0.03)
    assert_allclose(np.cov(drawn[:, 2:].T), rest, atol=0.05)
    assert_allclose(model.complete(row[None])[0, 2:], slopes @ row[:2])


def test_labels_and_long_tails_join_the_code():
    X = factors(600, 6, 1)
    frame = pd.DataFrame(X[:, :4]).add_prefix("x")
    frame["tail"] = np.exp(2 * X[:, 4])
    frame["side"] = np.where(X[:, 5] > 0, "left", "right")
    code = ExpRBM(1, random_state=0).fit_transform(frame)
    assert abs(np.corrcoef(code[:, 0], PCA(1).fit_transform(X)[:, 0])[0, 1]) > 0.95


@pytest.mark.parametrize("n_chunks", [1, 6, 100])
def test_a_stream_gains_from_the_start_of_its_first_chunk(digits, n_chunks):
    def error(init):
        # Six rows are too few to choose the units, so they are named.
        rbm = ExpRBM(16, visible_units="gaussian", init=init, random_state=0)
        for chunk in 3 * np.split(digits, n_chunks):
            rbm.partial_fit(chunk)
        return -rbm.score(digits)

    assert error("auto") < 0.95 * error("uniform")


def test_a_shared_noise_stays_when_training_goes_on():
    rbm = ExpRBM(2, n_iter=5, random_state=0).fit(WINE)
    noise = rbm.visible_noise_
    assert rbm.partial_fit(WINE).resolved_params_["visible_noise"] == "shared"
    assert_allclose(rbm.visible_noise_, noise, rtol=1e-5)
    with pytest.raises(ValueError, match="init must be 'linear'"):
        ExpRBM(visible_noise="shared", init="uniform").fit(WINE)


def test_the_start_does_not_depend_on_the_threads_of_blas(digits):
    def fit(n_threads):
        with threadpool_limits(n_threads):
            return ExpRBM(8, n_iter=2, random_state=0).fit(digits).components_

    assert_array_equal(fit(1), fit(2))


@pytest.mark.parametrize("n_components", [8, 32, 256])
def test_samples_keep_the_shares_of_labels(n_components):
    X = factors(1000, 8, 2)
    frame = pd.DataFrame(X[:, :3]).add_prefix("x")
    for j in range(3, 8):
        frame[f"label{j}"] = np.array(list("abc"))[np.digitize(X[:, j], [-1, 0.5])]
    rows = ExpRBM(n_components, random_state=0).fit(frame).sample(1000)
    assert metrics.detection_score(frame, rows) < 0.7


def test_sixteen_bits_can_train_from_the_start():
    X = factors(500, 40, 5)
    exact, rounded = (
        ExpRBM(precision=x, n_iter=20, random_state=0).fit(X).score(X)
        for x in ("float32", "int16")
    )
    assert rounded == pytest.approx(exact, rel=0.05)


def test_rare_levels_do_not_become_factors():
    rng = np.random.default_rng(0)
    zones = rng.zipf(1.5, 2000) % 150
    frame = pd.DataFrame(factors(2000, 3, 1)).add_prefix("x")
    frame["start"] = pd.Categorical(zones)
    frame["end"] = pd.Categorical(np.where(rng.random(2000) < 0.5, zones, zones[::-1]))
    assert abs(scale(ExpRBM(8, random_state=0).fit_transform(frame))).max() < 10
