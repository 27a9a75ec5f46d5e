"""What the parameters of training do."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import UNITS
from scipy.sparse import random as sparse_random
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import minmax_scale

from sklearn_exprbm import ExpRBM, metrics, units
from sklearn_exprbm._training import batches
from sklearn_exprbm.units._builtin import BUILTIN_UNITS

PAPER = {
    "solver": "sgd",
    "center": False,
    "alpha": 0,
    "init": "uniform",
    "learning_rate_schedule": "constant",
    "learning_rate": 1e-3,
    "visible_noise": 1.0,
    "init_scale": 0.01,
}


def untrained(X, **options):
    options = {"learning_rate": 1e-12, "n_iter": 1, "random_state": 0, **options}
    return ExpRBM(**{"init": "uniform"} | options).fit(X)


def relative_error(rbm, X, X_test=None):
    """The error as a share of that of the column means."""
    X_test = X if X_test is None else X_test
    means = untrained(
        X,
        visible_units=rbm.visible_units,
        init_scale=1e-9,
        n_components=1,
        hidden_units="gaussian",
    )
    return rbm.score(X_test) / means.score(X_test)


# Every unit is visible twice and hidden twice: with itself, and with a distant one.
@pytest.mark.parametrize(
    ("visible", "hidden"),
    [
        (x, UNITS[(i + step) % len(UNITS)])
        for step in (0, 5)
        for i, x in enumerate(UNITS)
    ],
)
def test_pairs_of_units_learn(visible, hidden):
    rng, unit = np.random.default_rng(0), BUILTIN_UNITS[visible]
    inputs = np.tanh(rng.normal(size=(200, 2)) @ rng.normal(size=(2, 10))) * 2 + 0.5
    X = unit.clip(unit.sample(inputs, rng))
    rbm = ExpRBM(
        8, hidden_units=hidden, visible_units=visible, n_iter=80, batch_size=50
    )
    rbm.set_params(random_state=0).fit(X)
    assert np.isfinite(rbm.components_).all()
    assert np.isfinite(rbm.sample(3, burn_in=30)).all()
    assert relative_error(rbm, X) < 0.95


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("unit", UNITS)
def test_defaults_work_on_raw_measurements(unit, solver):
    X = load_wine().data
    rbm = ExpRBM(hidden_units=unit, solver=solver, random_state=0)
    assert relative_error(rbm.fit(X[::2]), X[::2], X[1::2]) < 0.7


@pytest.mark.parametrize(
    "options",
    [
        PAPER,
        {"algorithm": "pcd"},
        {"batch_size": None, "n_iter": 100},
        {"init": "sparse"},
        {"center": False},
        {"n_gibbs_steps": 3},
        {"gradient_clip": 0.01},
        {"solver": "sgd", "momentum": 0},
    ],
    ids=str,
)
def test_each_recipe_learns(digits, options):
    rbm = ExpRBM(32, n_iter=60, random_state=0).set_params(**options).fit(digits)
    assert relative_error(rbm, digits) < 0.6


@pytest.mark.parametrize("unit", ["relu", "bernoulli"])
def test_measurements_scaled_to_fractions_are_learned(iris, unit):
    X = minmax_scale(iris)
    rbm = ExpRBM(32, hidden_units=unit, visible_units="bernoulli", random_state=0)
    assert relative_error(rbm.fit(X), X) < 0.4
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert relative_error(rbm.set_params(sample_fractions=False).fit(X), X) > 0.5


def test_wide_sparse_data_gives_live_features():
    X = sparse_random(300, 20_000, 0.005, "csr", np.float32, 0, np.ones)
    begun, rbm = (ExpRBM(16, n_iter=n, random_state=0).fit(X) for n in (1, 15))
    H = rbm.transform(X)
    assert len(np.unique(H.round(1), axis=0)) > 290
    assert (H.std(axis=0) > 0.1).all()
    assert -rbm.score(X) < 0.97 * -begun.score(X)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: load_wine().data,
        lambda rng: rng.lognormal(size=(1000, 10)),
        lambda rng: rng.random((1000, 30)) < 0.01,
    ],
    ids=["measurements", "skewed", "rare flags"],
)
def test_most_units_stay_alive_on_narrow_data(make):
    X = make(np.random.default_rng(0))
    rbm = ExpRBM(random_state=0)
    # The random units are always alive, so they are not counted.
    H = rbm.fit_transform(X)[:, : 256 - rbm.resolved_params_["n_random_components"]]
    assert (H.std(axis=0) > 0).mean() > 0.6


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: load_wine().data,
        lambda rng: rng.lognormal(size=(1000, 1)) * rng.lognormal(0, 0.3, (1000, 10)),
        lambda rng: (rng.random((1000, 10)) < 0.01).repeat(3, axis=1),
    ],
    ids=["measurements", "skewed", "rare flags"],
)
def test_the_defaults_learn_narrow_data_whose_columns_are_related(make):
    X = make(np.random.default_rng(0))
    rbm = ExpRBM(random_state=0).fit(X)
    # The skewed columns are ordinal. Their error is that of naming one of 64 bins,
    # which even a perfect model of these noisy rows could not do.
    limit = 0.8 if rbm.visible_units_ == units.Ordinal(n_ramps=3) else 0.7
    assert -rbm.score(X) < limit * -untrained(X).score(X)


def test_gaussian_units_learn_skewed_columns_that_are_related():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(1000, 1)) * rng.lognormal(0, 0.3, (1000, 10))
    rbm = ExpRBM(visible_units="gaussian", random_state=0)
    assert (rbm.fit_transform(X).std(axis=0) > 0).mean() > 0.6
    assert -rbm.score(X) < 0.7 * -untrained(X, visible_units="gaussian").score(X)


@pytest.mark.parametrize(
    ("law", "unit"),
    [("lognormal", "auto"), ("standard_cauchy", "auto"), ("lognormal", "gaussian")],
)
def test_partial_fit_learns_related_columns_with_heavy_tails(law, unit):
    X = getattr(np.random.default_rng(0), law)(size=(5000, 10))[:, :3].repeat(3, axis=1)
    rbm = ExpRBM(64, visible_units=unit, random_state=0)
    for chunk in np.split(X, 50):
        rbm.partial_fit(chunk)
    assert rbm.score(X) > untrained(X, visible_units=unit).score(X)


@pytest.mark.parametrize("unit", ["auto", "gaussian"])
@pytest.mark.parametrize("law", ["lognormal", "standard_cauchy"])
def test_partial_fit_follows_heavy_tails(law, unit):
    X = getattr(np.random.default_rng(0), law)(size=(5000, 10))
    rbm = ExpRBM(64, visible_units=unit, random_state=0)
    for chunk in np.split(X, 50):
        rbm.partial_fit(chunk)
    assert relative_error(rbm, X) < 1


def test_initialisations(bits):
    uniform = untrained(bits, init_scale=0.01).components_
    assert_allclose([uniform.min(), uniform.max()], [-0.01, 0.01], rtol=0.01)
    sparse = untrained(bits, init="sparse", init_scale=0.1).components_
    assert ((np.abs(sparse) > 1e-9).sum(axis=1) == 15).all()
    assert sparse[np.abs(sparse) > 1e-9].std() == pytest.approx(0.1, rel=0.05)


def test_penalties(bits):
    rbm = ExpRBM(16, hidden_units="bernoulli", n_iter=100, random_state=0)
    plain = clone(rbm).fit(bits)
    shrunk = clone(rbm).set_params(alpha=0.03).fit(bits)
    assert np.abs(shrunk.components_).mean() < 0.7 * np.abs(plain.components_).mean()
    sparse = clone(rbm).set_params(sparsity_target=0.1, n_iter="auto").fit(bits)
    assert sparse.transform(bits).mean() == pytest.approx(0.1, abs=0.04)


def test_noise_is_learned_or_fixed(iris):
    fixed = ExpRBM(8, visible_noise=0.5, n_iter=20).fit(iris)
    assert_allclose(fixed.visible_noise_, 0.5 * iris.std(axis=0), rtol=1e-6)
    learned = ExpRBM(8, random_state=0).fit(iris)
    assert learned.visible_noise_[2] < 0.3 * iris[:, 2].std()


@pytest.mark.parametrize(("schedule", "steps"), [("constant", 8), ("decay", 6.5)])
def test_schedule(bits, schedule, steps):
    # The sparsity penalty dwarfs the gradient, so every clipped step is the rate.
    rbm = ExpRBM(1, solver="sgd", momentum=0, center=False, gradient_clip=1.0)
    rbm.set_params(sparsity_target=1e3, learning_rate=1e-3, n_iter=4, batch_size=300)
    rbm.set_params(learning_rate_schedule=schedule, random_state=0).fit(bits)
    assert rbm.intercept_hidden_[0] == pytest.approx(steps * 1e-3)


def test_automatic_number_of_epochs(iris):
    assert ExpRBM(2, batch_size=3).fit(iris).n_iter_ == 40


@pytest.mark.parametrize("fraction", [None, 0.2])
def test_early_stopping(iris, fraction):
    rbm = ExpRBM(
        4, n_iter=5000, n_iter_no_change=5, validation_fraction=fraction, tol=0
    )
    curve = rbm.set_params(random_state=0).fit(iris).loss_curve_
    assert rbm.n_iter_ == len(curve) < 5000
    assert np.argmin(curve) == len(curve) - 6
    assert (curve[-1] == pytest.approx(-rbm.score(iris), rel=1e-4)) == (
        fraction is None
    )


@pytest.mark.parametrize("algorithm", ["cd", "pcd"])
def test_warm_start_continues_the_same_run(bits, algorithm):
    rbm = ExpRBM(
        8, algorithm=algorithm, learning_rate_schedule="constant", random_state=0
    ).set_params(learning_rate=0.01)
    whole = clone(rbm).set_params(n_iter=4).fit(bits)
    halves = clone(rbm).set_params(n_iter=2, warm_start=True).fit(bits).fit(bits)
    assert_allclose(halves.components_, whole.components_, atol=1e-6)
    assert_allclose(halves.loss_curve_, whole.loss_curve_, rtol=1e-5)


def test_warm_start_may_change_the_solver_but_not_the_shape(digits):
    rbm = ExpRBM(8, n_iter=5, warm_start=True, random_state=0).fit(digits)
    rbm.set_params(solver="sgd", algorithm="restarted_pcd", batch_size=30).fit(digits)
    assert rbm.n_iter_ == 10
    for name, value in [("n_components", 9), ("visible_units", "poisson")]:
        before = rbm.get_params()
        with pytest.raises(ValueError, match=f"{name}.* has changed"):
            rbm.set_params(**{name: value}).fit(digits)
        rbm.set_params(**before)


@pytest.mark.parametrize("batch_size", [7, None])
@pytest.mark.parametrize("algorithm", ["cd", "pcd"])
def test_threads_and_blocks_change_nothing(digits, monkeypatch, algorithm, batch_size):
    rbm = ExpRBM(
        70, algorithm=algorithm, batch_size=batch_size, n_iter=2, random_state=0
    )
    one = clone(rbm).set_params(n_threads=1).fit(digits)
    monkeypatch.setattr(batches, "BLOCK_WORK", 1)
    two = clone(rbm).set_params(n_threads=2).fit(digits)
    assert_array_equal(one.components_, two.components_)
    assert one.loss_curve_ == two.loss_curve_
    assert_array_equal(one.sample(9, burn_in=5), two.sample(9, burn_in=5))


def test_batches_are_near_equal():
    thirteen = batches.Batches(13, 10)
    assert (thirteen.count, thirteen.size.n_rows) == (2, 7)


@pytest.mark.parametrize("size", [1, 30, 1e3, 1e5, 1e8])
def test_the_loss_curve_ends_at_the_error_for_counts_of_any_size(size):
    X = np.random.default_rng(0).poisson(size, (200, 10)).astype(float)
    rbm = ExpRBM(20, visible_units="poisson", n_iter=5, random_state=0).fit(X)
    assert rbm.loss_curve_[-1] == pytest.approx(-rbm.score(X), rel=1e-3)


def test_rows_of_zero_weight_are_ignored(iris):
    X, weights = np.r_[np.full((200, 4), 1e6), iris], np.r_[np.zeros(200), np.ones(150)]
    rbm = ExpRBM(4, n_iter=5, shuffle=False, random_state=0)
    for init in ("linear", "uniform"):
        weighted = clone(rbm.set_params(init=init)).fit(X, sample_weight=weights)
        assert_array_equal(weighted.components_, rbm.fit(iris).components_)
    assert rbm.loss_curve_[-1] < rbm.loss_curve_[0]
    weighted.partial_fit(X[:200], sample_weight=weights[:200])
    assert_array_equal(weighted.components_, rbm.components_)


@pytest.mark.parametrize("batch_size", [1, 50])
def test_weights_act_like_repeats(batch_size):
    # The columns have the same means either way: only training can see the weights.
    X = np.tile([[1, 1], [0, 0], [0, 1], [1, 0]], (25, 1))
    rbm = ExpRBM(4, hidden_units="bernoulli", batch_size=batch_size, n_gibbs_steps=10)
    rbm.set_params(random_state=0, learning_rate=0.02)
    rbm.fit(X, sample_weight=np.tile([4e9, 4e9, 1e9, 1e9], 25))
    chances = np.exp(metrics.log_likelihood(rbm, X[:4]))
    assert_allclose(chances, [0.4, 0.4, 0.1, 0.1], atol=0.04)


def test_sorted_rows_are_as_good_as_shuffled():
    X, y = load_digits(return_X_y=True)
    rbm = ExpRBM(16, n_iter=10, batch_size=20, random_state=0)
    mixed, ordered = (relative_error(rbm.fit(rows), X) for rows in (X, X[y.argsort()]))
    assert ordered == pytest.approx(mixed, rel=0.07)
    assert ordered < 0.6
    rbm.set_params(shuffle=False).fit(X[y.argsort()])
    assert relative_error(rbm, X) > 1.15 * ordered


@pytest.mark.parametrize("chunk", [1, 7, 500])
@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
def test_partial_fit_is_close_to_fit(digits, visible, chunk):
    X = digits[:500] / (16 if visible == "bernoulli" else 1)
    n_passes = {1: 1, 7: 5, 500: 40}[chunk]
    rbm = ExpRBM(16, visible_units=visible, random_state=0)
    whole = clone(rbm).set_params(n_iter=n_passes, batch_size=min(chunk, 100))
    if chunk == 1:
        # Single rows are too few for the linear start, so such a stream begins at
        # random weights. A fit from that start would be far ahead of it.
        whole.set_params(init="uniform")
    whole.fit(X)
    for start in list(range(0, 500, chunk)) * n_passes:
        rbm.partial_fit(X[start : start + chunk])
    start = relative_error(untrained(X, n_components=16, visible_units=visible), X)
    assert relative_error(rbm, X) < min(relative_error(whole, X) + 0.1, start - 0.03)


def test_moving_statistics_leave_the_model_of_x_alone(iris):
    # The linear start would put the noise at its floor, which does move the model.
    rbm = ExpRBM(4, init="uniform", n_iter=15, random_state=0).fit(iris)
    H = rbm.transform(iris)
    R = rbm.inverse_transform(H)
    assert (rbm.visible_noise_ < 0.99 * iris.std(axis=0)).any()  # so it must move too
    rbm.set_params(learning_rate=1e-12).partial_fit(iris * 1.5 + 0.5)
    assert_allclose(rbm.transform(iris), H, atol=1e-5)
    assert_allclose(rbm.inverse_transform(H), R, atol=1e-5)


def test_a_flag_that_turns_out_to_be_a_measurement(iris):
    X = np.c_[iris, np.arange(150) % 2]
    rbm = ExpRBM(4, random_state=0).partial_fit(X)
    assert ("bernoulli", [4]) in rbm.visible_units_
    X[:, 4] *= 255
    assert rbm.partial_fit(X).visible_units_ == "gaussian"
    assert relative_error(rbm, X) < 1.5


def test_automatic_units_warn_when_chunks_mislead(iris):
    with pytest.warns(UserWarning, match="only 2 rows. Name the units"):
        rbm = ExpRBM(2).partial_fit(np.eye(2, 4))
    with pytest.warns(UserWarning, match="Column 0 .* clipped"):
        rbm.partial_fit(iris)
    assert np.isfinite(rbm.score(iris))


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("unit", ["bernoulli", "gaussian", "exp", "poisson"])
@pytest.mark.parametrize("rate", [1e3, 1e38])
def test_divergence_is_an_error(bits, unit, solver, rate):
    rbm = ExpRBM(
        8, hidden_units=unit, solver=solver, learning_rate=rate, random_state=0
    )
    with pytest.raises(ValueError, match=r"diverged in epoch \d+: .*learning_rate"):
        rbm.fit(bits)
    assert not hasattr(rbm, "n_features_in_")


def test_dead_units_are_reported(bits):
    rbm = ExpRBM(8, sparsity_target=1e-9, sparsity_cost=1e4, alpha=10.0, n_iter=30)
    with pytest.warns(ConvergenceWarning, match="dead or saturated"):
        rbm.set_params(learning_rate=0.01, random_state=0).fit(bits)


def test_progress_bar(iris, capsys):
    ExpRBM(2, n_iter=3).fit(iris)
    assert capsys.readouterr() == ("", "")
    rbm = ExpRBM(2, n_iter=3, verbose=1).fit(iris)
    last = capsys.readouterr().err.split("\r")[-1]
    for part in ["epoch 3/3", "100%", "rows/s", f"error={rbm.loss_curve_[-1]:.4g}"]:
        assert part in last


def test_flags_that_never_vary_get_no_weight(bits):
    X = np.c_[bits[:, 18:30], np.zeros(600), np.ones(600)]
    rbm = ExpRBM(8, algorithm="pcd", n_iter=30, random_state=0).fit(X)
    assert not rbm.components_[:, -2:].any()
    assert -rbm.score(X) == pytest.approx(rbm.loss_curve_[-1], rel=0.1)
    assert_allclose(
        rbm.inverse_transform(rbm.transform(X))[:, -2:], X[:, -2:], atol=0.01
    )
