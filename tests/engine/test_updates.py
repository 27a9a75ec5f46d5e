"""Parameter updates, on every engine."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import (
    HIDDEN_UNITS,
    SEED,
    PlainLearner,
    binary_rows,
    hidden_inputs,
    random_model,
)
from scipy.sparse import csr_array
from scipy.special import logsumexp

from sklearn_exprbm._engine.cpu.tempering import Ladder, TemperingTrainingEngine
from sklearn_exprbm._engine.devices import make_training_engine
from sklearn_exprbm._engine.interface import (
    BatchSize,
    Hardware,
    MicroBatches,
    OptimizerState,
    UpdateRule,
)
from sklearn_exprbm._model.rbm import Independent, SufficientStatistics
from sklearn_exprbm.units import Gaussian

PARAMETERS = ["weights", "visible_bias", "hidden_bias", "visible_noise_variance"]
EVERYTHING = {
    "center": True,
    "momentum": 0.8,
    "alpha": 0.1,
    "gradient_clip": 0.2,
    "sparsity_cost": 0.5,
}


def make_rule(model, **options):
    is_gaussian = model.visible.describe(lambda unit: isinstance(unit, Gaussian))
    plain = UpdateRule(
        sparsity_target=0.1,
        visible_offset=np.where(is_gaussian, 0, 0.3),
        bounds={
            "visible_noise_variance": (
                np.where(is_gaussian, 0.5, 1),
                np.ones(model.visible.size),
            )
        },
        fast_decay=0.95,
        l1_warm_up=2,
    )
    return replace(plain, **options)


def train(model, rule, v, weights, bounds, on, n_pieces=1, rate=0.02, ladder=None):
    n_micro = len(bounds) - 1
    start = (model, OptimizerState(SEED, np.full(model.hidden.size, 0.4)), rule)
    size = BatchSize(int(np.diff(bounds).max()), n_pieces > 1)
    if ladder:
        engine = TemperingTrainingEngine(*start, size, 1, ladder)
    else:
        engine = make_training_engine(*start, size, on)
    totals = np.add.reduceat(weights, bounds[:-1:n_pieces])
    batches = MicroBatches(
        np.array(bounds, np.int64),
        (np.arange(1, n_micro + 1) % n_pieces == 0).view(np.uint8),
        np.full(n_micro, rate),
        np.repeat(totals, n_pieces),
        weights.astype(np.float32),
    )
    engine.train(v, batches)
    return engine.results()[0]


def assert_equals_numpy(on, model, options, bounds, n_pieces=1, density=0.2):
    rng, rule = np.random.default_rng(1), make_rule(model, **options)
    shape = (bounds[-1], model.visible.size)
    v = rng.uniform(0.1, 0.5, shape) * (rng.random(shape) < density)
    weights = rng.uniform(0.5, 1.5, len(v)) / bounds[n_pieces]
    offset = np.full(model.hidden.size, 0.4)
    plain = PlainLearner(model, rule, SEED, offset, np.diff(bounds).max())
    pieces = np.split(v, bounds[1:-1])
    for i in range(0, len(pieces), n_pieces):
        batch = slice(bounds[i], bounds[i + n_pieces])
        plain.update(pieces[i : i + n_pieces], weights[batch], rate=0.02)
    compiled = train(model, rule, csr_array(v), weights, bounds, on, n_pieces)
    for name in PARAMETERS:
        assert_allclose(
            compiled.parameters[name],
            plain.model.parameters[name],
            atol=4e-5,
            err_msg=name,
        )
    assert np.abs(compiled.visible.bias - model.visible.bias).max() > 1e-4


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"persistent": True},
        {"n_gibbs_steps": 3},
        {"samples_data": True},
        {"persistent": True, "n_gibbs_steps": 2},
        {"persistent": True, "fast_rate": 0.05},
        {"persistent": True, "fast_rate": 0.01, **EVERYTHING},
        *({name: value} for name, value in EVERYTHING.items()),
        {**EVERYTHING, "adam": True},
        {"alpha": 0.5, "l1_ratio": 1.0},
        {**EVERYTHING, "l1_ratio": 0.4, "fast_rate": 0.01, "persistent": True},
        {**EVERYTHING, "l1_ratio": 0.4, "adam": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_pieces", [1, 2])
def test_each_option_equals_numpy(same_numbers, options, n_pieces):
    model = random_model(["bernoulli"] * 60 + ["gaussian"] * 11, ["bernoulli"] * 67)
    assert_equals_numpy(same_numbers, model, options, [0, 37, 73, 110, 146], n_pieces)


@pytest.mark.parametrize("n_pieces", [1, 2])
@pytest.mark.parametrize("share", [0.01, 0.8])
def test_restarts_equal_numpy(instruction_set, share, n_pieces):
    model = random_model(["bernoulli"] * 60 + ["gaussian"] * 11, ["bernoulli"] * 67)
    options = {"persistent": True, "restart_share": share, "restart_period": 3}
    assert_equals_numpy(Hardware(2), model, options, np.arange(9) * 37, n_pieces)


@pytest.mark.parametrize("n_fixed", [3, 65])
@pytest.mark.parametrize("options", [{}, {**EVERYTHING, "l1_ratio": 0.4, "adam": True}])
def test_fixed_units_equal_numpy(instruction_set, options, n_fixed):
    model = random_model(["bernoulli"] * 71, ["bernoulli"] * 67)
    options = options | {"n_fixed": n_fixed}
    assert_equals_numpy(Hardware(2), model, options, [0, 37, 73, 110])


@pytest.mark.parametrize("n_pieces", [1, 2])
def test_the_push_on_rare_units_equals_numpy(same_numbers, n_pieces):
    model = random_model(["gaussian"] * 5, ["relu"] * 67)
    options = {"least_firing_rates": np.linspace(0, 1, 67), "firing_cost": 3.0}
    assert_equals_numpy(same_numbers, model, options, [0, 9, 17, 26, 34], n_pieces)


@pytest.mark.parametrize("unit", HIDDEN_UNITS)
def test_each_unit_equals_numpy(same_numbers, unit):
    model = random_model([unit] * 9, [unit] * 7, scale=0.05)
    assert_equals_numpy(
        same_numbers, model, {"center": True, "samples_data": True}, [0, 12, 23]
    )


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    n_visible=st.sampled_from([1, 5, 64, 65, 129]),
    n_hidden=st.sampled_from([1, 2, 63, 64, 130]),
    n_rows=st.sampled_from([1, 5, 32, 33, 100, 256]),
    density=st.sampled_from([0, 0.1, 1]),
    options=st.sampled_from([{}, EVERYTHING]),
)
def test_any_shape_equals_numpy(
    same_numbers, n_visible, n_hidden, n_rows, density, options
):
    model = random_model(["gaussian"] * n_visible, ["softplus"] * n_hidden, scale=0.02)
    assert_equals_numpy(same_numbers, model, options, [0, n_rows], density=density)


@pytest.mark.parametrize("n_hidden", [512, 513, 1200])
def test_a_layer_of_several_sweeps_equals_numpy(same_numbers, n_hidden):
    model = random_model(["gaussian"] * 129, ["softplus"] * n_hidden, scale=0.01)
    assert_equals_numpy(same_numbers, model, EVERYTHING, [0, 5])


@pytest.mark.parametrize("n_threads", [2, 3, 7])
@pytest.mark.usefixtures("instruction_set")
def test_threads_change_nothing(n_threads):
    model = random_model(["bernoulli"] * 150 + ["gaussian"] * 50, ["relu"] * 200, 0.02)
    rule = make_rule(model, adam=True, persistent=True, **EVERYTHING)
    v = np.random.default_rng(0).random((300, 200)) < 0.2
    one, many = (
        train(model, rule, v, np.full(300, 0.01), [0, 100, 200, 300], Hardware(n))
        for n in (1, n_threads)
    )
    for name in PARAMETERS:
        assert_array_equal(one.parameters[name], many.parameters[name])


def test_an_update_towards_a_target_equals_numpy(on):
    model = random_model(["bernoulli"] * 5 + ["gaussian"] * 2, ["softplus"] * 4)
    rng = np.random.default_rng(0)
    v, statistics = (
        rng.random((6, 7)),
        SufficientStatistics(rng.random(7), rng.random(4), rng.random((7, 4))),
    )
    rule = UpdateRule(np.zeros(7), offset_rate=0)
    engine = make_training_engine(
        model, OptimizerState(SEED, np.zeros(4)), rule, BatchSize(6, True), on
    )
    engine.set_target(statistics)
    engine.start_chains(v)
    engine.match(6, 0.1)
    u, h = v / model.visible.dispersion, model.hidden_means(v)
    moved = engine.results()[0]
    assert_allclose(
        moved.weights - model.weights,
        0.1 * (statistics.products - u.T @ h / 6),
        atol=1e-6,
    )
    assert_allclose(
        moved.hidden.bias - model.hidden.bias,
        0.1 * (statistics.hidden - h.mean(axis=0)),
        atol=1e-6,
    )


def test_statistics_equal_numpy(on):
    model = random_model(["bernoulli"] * 60 + ["gaussian"] * 11, ["relu"] * 67)
    rng = np.random.default_rng(0)
    v, weights = rng.random((50, 71)), rng.dirichlet(np.ones(50))
    engine = make_training_engine(
        model,
        OptimizerState(SEED, np.zeros(67)),
        make_rule(model),
        BatchSize(8),
        on,
    )
    statistics = engine.statistics([(v[:30], weights[:30]), (v[30:], weights[30:])])
    h = model.hidden.activation(hidden_inputs(model, v))
    assert_allclose(statistics.visible, weights @ v, atol=1e-5)
    assert_allclose(statistics.hidden, weights @ h, atol=1e-5)
    assert_allclose(statistics.products, v.T * weights @ h, atol=1e-5)


@pytest.mark.parametrize(
    ("visible", "moves"),
    [
        ("bernoulli", "plain"),
        ("bernoulli", "tempered"),
        ("bernoulli", "flips"),
        ("gaussian", "plain"),
        ("gaussian", "tempered"),
    ],
)
def test_gradient_is_that_of_the_enumerated_likelihood(on, visible, moves):
    if on.is_gpu and moves != "plain":
        pytest.skip("Tempering runs on the CPU alone.")
    model = random_model([visible] * 3, ["bernoulli"] * 2, scale=0.7)
    rows, h = np.array([[1.0, 0, 1], [0, 1, 1], [1, 0, 1], [0, 0, 0]]), binary_rows(2)
    grid = np.linspace(-7, 7, 36) if visible == "gaussian" else [0.0, 1.0]
    states = np.stack(np.meshgrid(grid, grid, grid), axis=-1).reshape(-1, 3)

    def log_likelihood(m):
        def log_mass(v):
            own = v @ m.visible.bias
            if visible == "gaussian":
                own = -((v - m.visible.bias) ** 2 / 2 / m.visible.dispersion).sum(
                    axis=1
                )
            return own + logsumexp(hidden_inputs(m, v) @ h.T, axis=1)

        return log_mass(rows).mean() - logsumexp(log_mass(states))

    n = 256 * 160
    rule, ladder = make_rule(model, persistent=True, n_gibbs_steps=15), None
    if moves != "plain":
        rule = make_rule(model, n_gibbs_steps=4)
        ladder = Ladder(Independent(np.ones(3), -np.ones(2)), moves == "flips", 3)
    v, bounds = np.tile(rows, (n // 4, 1)), np.arange(0, n + 1, 256)
    moved = train(
        model,
        rule,
        v,
        np.full(n, 1 / n),
        bounds,
        on._replace(n_threads=1),
        160,
        0.01,
        ladder,
    )
    for name in PARAMETERS[: 3 + (visible == "gaussian")]:
        values = model.parameters[name]
        for index in np.ndindex(values.shape):
            nudged = values.copy()
            nudged[index] += 1e-5
            change = log_likelihood(model.with_parameters(**{name: nudged}))
            exact = (change - log_likelihood(model)) / 1e-5
            step = (moved.parameters[name] - values)[index] / 0.01
            if name == "visible_noise_variance":  # the step is taken in its logarithm
                step /= values[index] ** 2
            assert step == pytest.approx(exact, abs=0.02, rel=0.03), (name, index)
