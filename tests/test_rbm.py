"""What a fitted ExpRBM computes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import UNITS, binary_rows
from scipy import stats
from scipy.special import expit, logsumexp, softmax
from sklearn.preprocessing import minmax_scale

from sklearn_exprbm import ExpRBM, metrics, units
from sklearn_exprbm.units._builtin import BUILTIN_UNITS


@pytest.fixture(scope="module")
def table(iris):
    """Raw measurements, a flag and a constant."""
    return np.c_[iris * [1, 100, 1, 0.01], np.arange(150) < 50, np.full(150, 7.0)]


@pytest.fixture
def tiny():
    X = np.random.default_rng(0).random((20, 4)) < 0.5
    rbm = ExpRBM(3, hidden_units="bernoulli", n_iter=1, random_state=0).fit(X)
    rbm.components_ = np.random.default_rng(1).normal(0, 1.2, (3, 4))
    return rbm


def test_min_max_scaling_leaves_the_model_as_it_was(iris):
    raw, scaled = (
        ExpRBM(8, n_iter=20, random_state=0).fit_transform(X)
        for X in (iris, minmax_scale(iris))
    )
    assert_allclose(scaled, raw, atol=1e-3)


@pytest.mark.parametrize("unit", UNITS)
def test_attributes_are_in_the_units_of_x(table, unit):
    rbm = ExpRBM(6, hidden_units=unit, n_iter=40, random_state=0).fit(table)
    H = BUILTIN_UNITS[unit].activation(
        table @ rbm.components_.T + rbm.intercept_hidden_
    )
    assert_allclose(rbm.transform(table), H, atol=1e-6)
    assert_allclose(rbm.transform(table.astype(np.float32)), H, atol=3e-3, rtol=1e-4)
    decoded = rbm.visible_noise_**2 * (H @ rbm.components_) + rbm.intercept_visible_
    decoded[:, 4] = expit(decoded[:, 4])
    assert_allclose(rbm.inverse_transform(H), decoded, atol=1e-9)
    assert not rbm.components_[:, 5].any()


def test_a_unit_object_is_the_same_as_its_name(iris):
    by_name, by_object = (
        ExpRBM(3, hidden_units=h, visible_units=v, n_iter=3, random_state=0).fit(iris)
        for h, v in [("requ", "relu"), (units.ReQU(), units.ReLU())]
    )
    assert_array_equal(by_name.components_, by_object.components_)


def test_score_is_the_bregman_divergence_on_the_datas_scale(table):
    rbm = ExpRBM(6, n_iter=40, random_state=0).fit(table)
    # Many rows at once would be transformed in float32, but errors are in float64.
    R = rbm.inverse_transform(np.vstack([rbm.transform([row]) for row in table]))
    scale = np.maximum(table.std(axis=0), np.ptp(table, axis=0) / 8)[:4]
    error = (((table - R)[:, :4] / scale) ** 2).sum(axis=1) / 2
    error -= stats.bernoulli.logpmf(table[:, 4], R[:, 4])
    assert_allclose(metrics.reconstruction_error(rbm, table), error, atol=1e-9)
    weights = np.arange(150)
    expected = -np.average(error, weights=weights)
    assert rbm.score(table, sample_weight=weights) == pytest.approx(expected)
    assert rbm.loss_curve_[-1] == pytest.approx(error.mean(), rel=1e-4)


@pytest.mark.parametrize(
    ("unit", "values"),
    [
        ("bernoulli", [0, 1]),
        ("tanh", [-0.5, 0.5]),
        ("poisson", np.arange(60)),
        ("gaussian", np.arange(-15, 15, 0.5)),
    ],
)
def test_free_energy_sums_the_energy_over_hidden_states(table, unit, values):
    # The linear start would put Gaussian units at the edge of the grid of values.
    rbm = ExpRBM(2, hidden_units=unit, init="uniform", n_iter=40, random_state=0)
    rbm.fit(table)
    H = np.stack(np.meshgrid(values, values), axis=-1).reshape(-1, 2)
    cell = 2 * np.log(values[1] - values[0])
    for row in table[::50]:
        energies = rbm.energy(np.tile(row, (len(H), 1)), H)
        assert rbm.free_energy([row]) == pytest.approx(-logsumexp(-energies) - cell)


@pytest.mark.parametrize("unit", ["relu", "softplus", "sinh"])
def test_free_energy_is_the_least_energy_of_a_laplace_unit(iris, unit):
    rbm = ExpRBM(3, hidden_units=unit, n_iter=20, random_state=0).fit(iris)
    H = rbm.transform(iris)
    assert_allclose(rbm.energy(iris, H), rbm.free_energy(iris))
    assert (rbm.energy(iris, H + 0.1) > rbm.free_energy(iris)).all()


def test_energy_of_binary_layers(tiny):
    V, H = binary_rows(4)[:8], binary_rows(3)
    coupling = ((H @ tiny.components_) * V).sum(axis=1)
    expected = -coupling - V @ tiny.intercept_visible_ - H @ tiny.intercept_hidden_
    assert_allclose(tiny.energy(V, H), expected)


def test_gaussian_free_energy_is_a_density_in_the_units_of_x(iris):
    X = iris[:, :1] * 30
    rbm = ExpRBM(1, hidden_units="relu", n_iter=5, random_state=0).fit(X)
    rbm.components_[:], rbm.intercept_hidden_[:] = 0, 0
    expected = stats.norm.logpdf(X, rbm.intercept_visible_, rbm.visible_noise_)
    assert_allclose(-rbm.free_energy(X), expected.ravel())


@pytest.mark.parametrize("n_chains", [100, 700])
def test_samples_follow_the_model(tiny, n_chains):
    n = 10_000
    rows = tiny.sample(n, method="gibbs", n_chains=n_chains, burn_in=50, random_state=0)
    counts = np.bincount((rows @ [8, 4, 2, 1]).astype(int), minlength=16)
    expected = n * softmax(-tiny.free_energy(binary_rows(4)))
    assert stats.chisquare(counts, expected).pvalue > 1e-4


def test_one_gibbs_step_follows_the_conditionals(tiny):
    start, H = np.array([1.0, 0, 0, 1]), binary_rows(3)
    p = tiny.transform([start])
    expected = np.prod(p**H * (1 - p) ** (1 - H), axis=1) @ tiny.inverse_transform(H)
    rows = tiny.gibbs(np.tile(start, (20_000, 1)), random_state=0)
    assert_allclose(rows.mean(axis=0), expected, atol=0.015)


def test_samples_resemble_the_data(table):
    rbm = ExpRBM(32, hidden_units="bernoulli", n_gibbs_steps=5, random_state=0)
    rows = rbm.fit(table).sample(2000)
    assert set(rows[:, 4]) == {0, 1}
    assert set(rows[:, 5]) == {7}
    assert_allclose(rows.std(axis=0)[:4], table.std(axis=0)[:4], rtol=0.3)
    assert np.corrcoef(rows[:, 2], rows[:, 3])[0, 1] > 0.8


@pytest.mark.parametrize("draw", ["sample", "gibbs"])
def test_draws_differ_in_a_sequence_that_repeats(iris, draw):
    def call(rbm, **options):
        return getattr(rbm, draw)(3 if draw == "sample" else iris[:3], **options)

    one, other = (ExpRBM(3, n_iter=2, random_state=0).fit(iris) for _ in range(2))
    first, fixed, second = call(one), call(one, random_state=5), call(one)
    # Single cells can be equal, where both draws are clipped to the column's range.
    assert (first != second).any(axis=1).all()
    assert_array_equal([first, second], [call(other), call(other)])
    assert_array_equal(fixed, call(other, random_state=5))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_edit_may_change_values_but_not_shapes(dtype):
    X = (np.random.default_rng(0).random((200, 70)) < 0.1).astype(dtype)
    rbm = ExpRBM(70, n_iter=1, random_state=0).fit(X)
    rbm.intercept_hidden_ = 0.0
    assert_allclose(rbm.transform(X), (X @ rbm.components_.T).clip(0), atol=1e-5)
    rbm.components_ = rbm.components_[:3]
    with pytest.raises(ValueError, match=r"components_ has the shape \(3, 70\)"):
        rbm.transform(X)
