"""Likelihoods, against enumeration, quadrature and closed forms."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import HIDDEN_UNITS
from scipy import integrate
from scipy.sparse import csr_array
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from tiny import ENGINE_ROWS, log_mass, states, tiny_rbm

from sklearn_exprbm import DBN, ExpRBM, metrics

CONTINUOUS = [("gaussian", "bernoulli"), ("gaussian", "tanh"), ("poisson", "bernoulli")]
PAIRS = [("bernoulli", unit) for unit in HIDDEN_UNITS] + [
    ("tanh", "relu"),
    ("tanh", "tanh"),
]


def grid_of(visible):
    """Give points that cover two columns, and the area of each."""
    axis = np.arange(80.0) if visible == "poisson" else np.arange(-40, 60, 0.5)
    return np.array(list(itertools.product(axis, axis))), (axis[1] - axis[0]) ** 2


@pytest.mark.parametrize("shape", [(6, 3), (4, 7)])
@pytest.mark.parametrize(("visible", "hidden"), PAIRS)
def test_probabilities_sum_to_one(visible, hidden, shape):
    rbm, every = tiny_rbm(visible, hidden, shape), states(visible, shape[0])
    log_p = metrics.log_likelihood(rbm, every)
    assert np.exp(log_p).sum() == pytest.approx(1, abs=1e-9)
    assert_allclose(log_p, log_mass(rbm, every) - logsumexp(log_mass(rbm, every)))


@pytest.mark.parametrize(("visible", "hidden"), [*CONTINUOUS, ("gaussian", "gaussian")])
def test_densities_integrate_to_one_in_the_units_of_x(visible, hidden):
    rbm = tiny_rbm(visible, hidden, (2, 3), scale=0.25)
    points, area = grid_of(visible)
    assert np.exp(metrics.log_likelihood(rbm, points)).sum() * area == pytest.approx(1)
    expected = logsumexp(log_mass(rbm, points)) + np.log(area)
    assert metrics.log_partition(rbm) == pytest.approx((expected, 0))


@pytest.mark.parametrize("hidden", ["bernoulli", "gaussian"])
@pytest.mark.parametrize(
    "measure", [metrics.log_likelihood, metrics.pseudo_log_likelihood]
)
def test_a_constant_column_is_ignored(iris, hidden, measure):
    X = np.c_[iris[:, 0], np.full(150, 7.0)]
    rbm = ExpRBM(2, hidden_units=hidden, n_iter=5, random_state=0).fit(X)
    line = np.c_[np.arange(-5, 15, 0.02), np.full(1000, 7.0)]
    assert np.exp(measure(rbm, line)).sum() * 0.02 == pytest.approx(1)


def test_flags_among_measurements(iris):
    X = np.c_[iris[:, 2], iris[:, 0] > 6]
    rbm = ExpRBM(4, hidden_units="bernoulli", n_iter=50)
    rbm.set_params(random_state=0).fit(X)
    points = np.array(list(itertools.product(np.arange(-15, 25, 0.05), [0, 1])))
    assert np.exp(metrics.log_likelihood(rbm, points)).sum() * 0.05 == pytest.approx(1)


@pytest.mark.parametrize(("visible", "hidden"), PAIRS + CONTINUOUS)
def test_ais_is_within_its_error_and_the_error_is_honest(visible, hidden):
    rbm = tiny_rbm(visible, hidden, (7, 5), scale=0.4 if visible == "poisson" else 0.5)
    exact = metrics.log_partition(rbm, method="exact").value
    values, errors = np.transpose(
        [
            metrics.log_partition(rbm, method="ais", n_steps=100, random_state=seed)
            for seed in range(40)
        ]
    )
    z = (values - exact) / errors
    assert np.abs(z).max() < 4.5
    assert abs(z.mean()) < 0.65
    assert 0.65 < z.std() < 1.4


@pytest.mark.parametrize(("visible", "hidden"), PAIRS + CONTINUOUS)
def test_reverse_ais_is_cautious_and_closes_in(visible, hidden):
    rbm = tiny_rbm(visible, hidden, (7, 5), scale=0.4)
    exact = metrics.log_partition(rbm).value
    X = rbm.sample(600, method="exact", burn_in=100)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        rough = metrics.log_partition(
            rbm, method="reverse_ais", X=X, n_chains=600, n_steps=1
        )
    fine = metrics.log_partition(rbm, method="reverse_ais", X=X, n_steps=2000)
    assert rough.value > exact
    assert abs(fine.value - exact) < 4.5 * fine.stderr < 0.1


def test_spread_weights_give_a_warning():
    rbm = tiny_rbm("bernoulli", "bernoulli", (30, 30), scale=1)
    with pytest.warns(ConvergenceWarning, match="too spread") as caught:
        metrics.log_partition(rbm, method="ais", n_steps=10)
    assert caught[0].filename == __file__


def test_a_mode_that_annealing_misses_is_found():
    rbm = tiny_rbm("bernoulli", "relu", (18, 1))
    rbm.intercept_visible_[:], rbm.components_[:], rbm.intercept_hidden_[:] = (
        -3,
        30,
        -500,
    )
    with pytest.warns(ConvergenceWarning, match="missed modes"):
        value, stderr = metrics.log_partition(rbm, method="ais", n_steps=50)
    assert value == pytest.approx(metrics.log_partition(rbm, method="exact").value)
    assert stderr == np.inf


def test_estimates_repeat_unless_they_are_seeded_otherwise():
    rbm, X = tiny_rbm("bernoulli", "relu"), states("bernoulli", 5)
    options = {"method": "ais", "n_steps": 50}
    together = metrics.log_likelihood(rbm, X, **options)
    assert_allclose(
        metrics.log_likelihood(rbm, csr_array(X[3:4]), **options), together[3]
    )
    assert metrics.log_likelihood(rbm, X, **options, random_state=1)[0] != together[0]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("visible", "hidden"), PAIRS)
def test_pseudo_likelihood_of_binary_rows(visible, hidden, dtype):
    rbm, every = tiny_rbm(visible, hidden, (6, 4)), states(visible, 6)
    mass, numbers = log_mass(rbm, every), np.arange(64)
    expected = sum(mass - np.logaddexp(mass, mass[numbers ^ 2**i]) for i in range(6))
    # Enough rows in float32 go to the compiled engine.
    rows = np.resize(every, (ENGINE_ROWS, 6)).astype(dtype)
    got = metrics.pseudo_log_likelihood(rbm, rows)[:64]
    assert got.dtype == np.float64
    assert_allclose(got, expected, rtol=1e-10 if dtype is np.float64 else 1e-4)


@pytest.mark.parametrize(
    ("visible", "hidden", "bias"),
    [(*pair, 0) for pair in [*CONTINUOUS, ("gaussian", "gaussian")]]
    + [("poisson", "tanh", 3.5), ("poisson", "bernoulli", 6)],
)
def test_pseudo_likelihood_of_other_rows(visible, hidden, bias):
    rbm = tiny_rbm(visible, hidden, (3, 3), scale=0.3)
    rbm.intercept_visible_ += bias
    row = rbm.sample(method="exact", burn_in=20)

    def conditional(i):
        def ratio(values):
            rows = np.repeat(row, np.size(values), axis=0)
            rows[:, i] = values
            return np.exp(log_mass(rbm, rows) - log_mass(rbm, row)).sum()

        if visible == "poisson":
            return 1 / ratio(np.arange(20_000))
        return 1 / integrate.quad(ratio, -60, 80, points=row[0])[0]

    expected = np.log([conditional(i) for i in range(3)]).sum()
    assert metrics.pseudo_log_likelihood(rbm, row)[0] == pytest.approx(
        expected, abs=1e-8
    )


MEASURES = [
    lambda rbm, X: metrics.log_partition(rbm, X=X),
    metrics.log_likelihood,
    metrics.pseudo_log_likelihood,
]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(
    ("visible", "hidden", "value", "message"),
    [
        ("gaussian", "relu", 1, "'gaussian' visible units with 'relu' hidden"),
        ("poisson", "gaussian", 1, "need not converge"),
        ("relu", "bernoulli", 1, "base measure"),
        ("gaussian", "gaussian", 1, "integral .* diverges"),
        ("bernoulli", "relu", 0.5, "Column 0 holds 0.5.*only 0 and 1"),
        ("bernoulli", "relu", 2, "Column 0 holds 2"),
        ("tanh", "relu", 0, "only -0.5 and 0.5"),
        ("poisson", "tanh", 1.5, "whole numbers"),
        ("poisson", "tanh", -1, "whole numbers"),
    ],
)
def test_what_has_no_likelihood_is_refused(measure, visible, hidden, value, message):
    with pytest.raises(ValueError, match=message):
        measure(tiny_rbm(visible, hidden), np.full((2, 5), value))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "exact"}, "limited to a binary layer of 25 units.*as 26"),
        ({"method": "reverse_ais"}, "needs X"),
        ({"method": "AIS"}, "method must be"),
        ({"n_chains": 1}, "n_chains must be"),
        ({"n_steps": 0}, "n_steps must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        metrics.log_partition(tiny_rbm("bernoulli", "tanh", (30, 26)), **options)


def test_bad_models():
    with pytest.raises(NotFittedError):
        metrics.log_partition(ExpRBM())
    with pytest.raises(ValueError, match="must be an ExpRBM"):
        metrics.log_partition(DBN())
    with pytest.raises(ValueError, match="overflows"):
        metrics.log_partition(tiny_rbm("bernoulli", "exp", scale=1000))


@pytest.mark.parametrize("metric", ["log_likelihood", "pseudo_log_likelihood"])
def test_a_search_can_choose_the_size(bits, metric):
    X = bits[:, 18:30]
    rbm = ExpRBM(algorithm="pcd", n_iter=100, learning_rate=0.02, random_state=0)
    scoring = metrics.scorer(metric)
    search = GridSearchCV(rbm, {"n_components": [1, 6]}, scoring=scoring, cv=2).fit(X)
    assert search.best_params_ == {"n_components": 6}
    best = search.best_estimator_
    assert scoring(best, X) == pytest.approx(getattr(metrics, metric)(best, X).mean())


def test_indirect_likelihood_is_a_kernel_estimate_with_the_best_bandwidth(bits):
    samples, valid, test = bits[:300], bits[300:400], bits[400:]

    def direct(X, beta):
        kernels = np.where(X[:, None] == samples, beta, 1 - beta).prod(axis=2)
        return np.log(kernels.mean(axis=1)).mean()

    value, beta = metrics.indirect_sampling_likelihood(samples, valid, test)
    assert value == pytest.approx(direct(test, beta))
    others = np.r_[np.linspace(0.51, 0.99, 20), beta - 1e-4, beta + 1e-4]
    assert all(direct(valid, beta) > direct(valid, other) for other in others)
    stored = metrics.indirect_sampling_likelihood(csr_array(samples), valid > 0, test)
    assert_array_equal(stored, (value, beta))


def test_indirect_likelihood_refuses_other_than_bits(bits):
    with pytest.raises(
        ValueError, match=r"X_valid must hold only zeros and ones.* 0\.5"
    ):
        metrics.indirect_sampling_likelihood(bits, bits / 2, bits)
    with pytest.raises(ValueError, match="same columns"):
        metrics.indirect_sampling_likelihood(bits, bits, bits[:, 1:])
    frame = pd.DataFrame(bits)
    with pytest.raises(ValueError, match="same order"):
        metrics.indirect_sampling_likelihood(frame, frame, frame.iloc[:, ::-1])
