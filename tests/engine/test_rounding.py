"""Products in 16 bits, by every set of instructions that this machine has."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import SEED, UNITS, Draws, PlainLearner, random_model

from sklearn_exprbm import ExpRBM, units
from sklearn_exprbm._engine.cpu import rounding, runtime
from sklearn_exprbm._engine.cpu.engine import CompiledEngine, CompiledTrainingEngine
from sklearn_exprbm._engine.interface import (
    BatchSize,
    MicroBatches,
    OptimizerState,
    UpdateRule,
)

sizes = st.sampled_from([1, 2, 31, 64, 65, 257, 600])
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(params=runtime.available()[1:])
def precision(request, monkeypatch):
    monkeypatch.setenv("SKLEARN_EXPRBM_ISA", request.param)
    return "bfloat16" if request.param == "amx" else "int16"


def rounded(x, precision, size):
    """Round to 8 binary digits, or to steps of which ``size`` holds under 2^15."""
    x = x.astype(np.float32).astype(np.float64)
    if precision == "bfloat16":
        fraction, exponent = np.frexp(x)
        return np.sign(x) * np.floor(abs(fraction) * 256 + 0.5) * 2.0 ** (exponent - 8)
    step = 2.0 ** (np.frexp(1.001 * size)[1] - 15)
    return np.rint(x / step) * step


def product(states, weights, precision):
    slabs = np.split(states, range(256, states.shape[1], 256), axis=1)
    left = [rounded(x, precision, abs(x).sum(axis=1, keepdims=True)) for x in slabs]
    return np.hstack(left) @ rounded(weights, precision, abs(weights).max())


def linear_model(n_visible, n_hidden):
    model = random_model(["gaussian"] * n_visible, ["gaussian"] * n_hidden)
    model.visible.dispersion[:] = 1
    return model.unclipped()


def make_training_engine(model, precision, n_rows, n_threads=2, state=None, **options):
    is_gaussian = model.visible.dispersion < 1
    bounds = np.where(is_gaussian, 0.5, 1), np.ones(model.visible.size)
    rule = UpdateRule(
        np.full(model.visible.size, 0.1), {"visible_noise_variance": bounds}
    )
    state = state or OptimizerState(SEED, np.full(model.hidden.size, 0.4))
    rule, size = replace(rule, **options), BatchSize(n_rows)
    return CompiledTrainingEngine(
        model, state, rule, size, n_threads, precision=precision
    )


def train(learner, v, rate=0.02):
    n_rows, n = learner.n_rows, len(v) // learner.n_rows
    weights = np.full(len(v), 1 / n_rows, np.float32)
    bounds, ends = np.arange(n + 1) * n_rows, np.ones(n, np.uint8)
    learner.train(v, MicroBatches(bounds, ends, np.full(n, rate), np.ones(n), weights))
    return learner.results()


@with_fixtures
@given(
    n_visible=sizes,
    n_hidden=sizes,
    n_rows=st.sampled_from([1, 7, 17, 33, 65, 256]),
    density=st.sampled_from([0, 0.02, 0.2, 1]),
    n_threads=st.integers(1, 3),
)
def test_both_passes_equal_numpy_with_the_same_rounding(
    precision, n_visible, n_hidden, n_rows, density, n_threads
):
    model, rng = linear_model(n_visible, n_hidden), np.random.default_rng(0)
    v, h = (
        rng.normal(size=(n_rows, n)) * (rng.random((n_rows, n)) < density)
        for n in (n_visible, n_hidden)
    )
    engine = CompiledEngine(model, n_rows, n_threads, SEED, precision=precision)
    draws = Draws(SEED)
    up = model.hidden.bias + product(v, model.weights, precision)
    assert_allclose(engine.sample_hidden(v), draws.sample(model.hidden, up), atol=2e-4)
    down = model.visible.bias + product(h, model.weights.T, precision)
    expected = draws.sample(model.visible, down)
    assert_allclose(engine.sample_visible(h), expected, atol=2e-4)
    assert_allclose(engine.hidden_means(v), model.hidden_means(v), atol=5e-5)


@pytest.mark.parametrize("size", [1 - 1e-7, 0.998, 1e6, 1e30])
@pytest.mark.parametrize("n_set", [1, 256, 600])
def test_the_largest_sums_do_not_overflow(precision, size, n_set):
    model, v = linear_model(600, 3), np.zeros((8, 600))
    model.weights[:], v[:, :n_set] = [1023, -1022.9, 1023.9999], size
    h = CompiledEngine(model, 8, 1, precision=precision).sample_hidden(v)
    assert_allclose(h, v @ model.weights, rtol=0.01)


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_value_that_is_not_finite_is_not_lost(precision, value):
    model, v = linear_model(70, 3), np.ones((8, 70))
    v[2, 66] = value
    h = CompiledEngine(model, 8, 1, precision=precision).sample_hidden(v)
    assert_array_equal(np.isfinite(h).any(axis=1), np.arange(8) != 2)
    model.weights[66, 1] = value
    h = CompiledEngine(model, 8, 1, precision=precision).sample_hidden(np.ones((8, 70)))
    assert not np.isfinite(h[:, 1]).any()


@with_fixtures
@given(
    n_visible=sizes,
    n_rows=st.sampled_from([1, 7, 65, 256]),
    density=st.sampled_from([0.02, 0.15, 1]),
    are_bits=st.booleans(),
)
def test_outer_products_are_close_for_units_of_any_size(
    precision, n_visible, n_rows, density, are_bits
):
    model = random_model(["bernoulli"] * n_visible, ["exp"] * 70, scale=0)
    model.hidden.bias[:] = np.linspace(-25, 25, 70)
    rng = np.random.default_rng(0)
    v = (rng.random((n_rows, n_visible)) < density) * 1.0
    v *= 1 if are_bits else rng.uniform(0.5, 1, v.shape)
    weights = rng.uniform(0.5, 1, n_rows)
    products = (
        make_training_engine(model, precision, n_rows)
        .statistics([(v, weights)])
        .products
    )
    assert_allclose(products, v.T * weights @ model.hidden_means(v), rtol=0.012)


@with_fixtures
@given(n_visible=sizes, n_hidden=sizes, n_rows=st.sampled_from([1, 7, 65, 256]))
def test_outer_products_that_skip_hidden_zeros_are_close(
    precision, n_visible, n_hidden, n_rows
):
    n_visible += 3  # More than three quarters of the columns must be Gaussian.
    visible = ["bernoulli"] + ["gaussian"] * n_visible
    model = random_model(visible, ["relu"] * n_hidden, scale=0.02)
    rng = np.random.default_rng(0)
    v = np.c_[rng.random(n_rows) < 0.5, rng.normal(size=(n_rows, n_visible))]
    weights = rng.uniform(0.5, 1, n_rows)
    engine = make_training_engine(model, precision, n_rows)
    assert engine._training.rounded.hidden_is_left
    products = engine.statistics([(v, weights)]).products
    expected = v.T * weights @ model.hidden_means(v)
    assert_allclose(products, expected, atol=0.012 * abs(expected).max() + 1e-3)


@pytest.mark.parametrize(
    ("visible", "hidden", "expected"),
    [
        (["gaussian"] * 4 + ["bernoulli"], "relu", True),
        (["bernoulli"] * 4 + ["gaussian"], "relu", False),
        (["gaussian"] * 5, "softplus", False),
        (["gaussian"] * 5, units.from_function(lambda x: np.clip(x, 0, 6)), True),
    ],
)
def test_hidden_zeros_are_skipped_by_the_real_columns_and_any_rectifier(
    precision, visible, hidden, expected
):
    engine = make_training_engine(random_model(visible, [hidden] * 3), precision, 8)
    assert engine._training.rounded.hidden_is_left == expected


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"center": True, "momentum": 0.8, "alpha": 0.1, "n_gibbs_steps": 2},
        {"persistent": True, "fast_rate": 0.005, "fast_decay": 0.95},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_rows", [9, 150])
def test_updates_are_near_the_exact_ones(precision, options, n_rows):
    model = random_model(["gaussian"] * 71, ["softplus"] * 67, scale=0.02)
    v = np.random.default_rng(0).normal(size=(3 * n_rows, 71))
    learner = make_training_engine(model, precision, n_rows, **options)
    plain = PlainLearner(model, learner._rule, SEED, np.full(67, 0.4), n_rows)
    for rows in np.split(v, 3):
        plain.update([rows], np.full(n_rows, 1 / n_rows), rate=0.002)
    trained = train(learner, v, rate=0.002)[0]
    for name, exact in plain.model.parameters.items():
        step = exact - model.parameters[name]
        assert_allclose(trained.parameters[name], exact, atol=0.02 * abs(step).max())


@pytest.mark.parametrize("options", [{}, {"adam": True, "momentum": 0.9}], ids=str)
def test_threads_and_restarts_change_nothing_as_the_weights_grow(precision, options):
    model = random_model(["bernoulli"] * 150, ["bernoulli"] * 130, scale=0.001)
    v = np.random.default_rng(0).random((120, 150)) < np.linspace(0, 0.3, 150)
    model.visible.bias[:] = -3
    whole = train(make_training_engine(model, precision, 10, 1, **options), v)[0]
    assert abs(whole.weights).max() > 4 * abs(model.weights).max()
    state = None
    for n_threads, rows in zip([2, 3, 7], np.split(v, 3), strict=True):
        learner = make_training_engine(
            model, precision, 10, n_threads, state, **options
        )
        model, state = train(learner, rows)
    assert_array_equal(model.weights, whole.weights)


@pytest.fixture
def at_any_size(precision, monkeypatch):
    monkeypatch.setitem(rounding.MIN_WEIGHTS, runtime.chosen(), 0)
    return precision


def test_every_unit_trains_as_well_as_in_float32(at_any_size, digits):
    for unit in UNITS:
        auto, single = (
            ExpRBM(24, hidden_units=unit, n_iter=8, precision=x, random_state=0).fit(
                digits
            )
            for x in ("auto", "float32")
        )
        assert (auto.precision_, single.precision_) == (at_any_size, "float32")
        assert (auto.components_ != single.components_).any()
        assert auto.score(digits) == pytest.approx(single.score(digits), rel=0.02), unit


def test_only_the_default_sampler_is_rounded(at_any_size, iris):
    rbm = ExpRBM(8, hidden_units="bernoulli", visible_units="gaussian", n_iter=5)
    rbm.set_params(random_state=0).fit(iris)

    def outputs():
        draws = [
            rbm.sample(20, method=method, burn_in=5, random_state=0)
            for method in ("auto", "gibbs", "exact")
        ]
        return *draws, rbm.transform(iris.astype("f4")), rbm.score(iris.astype("f4"))

    with_auto = outputs()
    rbm.set_params(precision="float32")
    is_same = list(map(np.array_equal, with_auto, outputs()))
    assert is_same == [False, True, True, True, True]


def test_auto_keeps_float32_where_rounding_is_slower_or_too_coarse(precision):
    X = np.random.default_rng(0).poisson(3, (20, 256))

    def chosen(X, n_components=256, **options):
        return ExpRBM(n_components, n_iter=1, **options).fit(X).precision_

    assert chosen(X) == chosen(X, visible_units="poisson") == precision
    assert chosen(X, 16) == chosen(X, batch_size=2) == "float32"
    assert chosen(X, visible_noise=1e-3) == "float32"
    assert chosen(X * 10**5, visible_units="poisson", learning_rate=1e-12) == "float32"
    assert chosen(X > 3, algorithm="pt", hidden_units="bernoulli") == "float32"


def test_large_states_and_weights_do_not_round_small_ones_away(precision):
    X = np.random.default_rng(0).integers(0, 2, (20, 256))
    rbm = ExpRBM(256, n_iter=1, warm_start=True).fit(X)
    assert rbm.precision_ == precision
    rbm.components_[0, 0] = -1e4
    assert rbm.fit(X).precision_ == "float32"
    X[:, :128] += 300  # no count is large, but their sum is
    counts = ExpRBM(256, visible_units=[("poisson", slice(128))], n_iter=1)
    assert counts.fit(X).precision_ == "float32"


def test_a_wrong_precision_is_named(iris):
    with pytest.raises(ValueError, match="precision must be 'auto' or 'float32'"):
        ExpRBM(precision="float16").fit(iris)
