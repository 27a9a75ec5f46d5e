"""Flips, annealing, tempering and rates-FPCD, on every instruction set."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import UNITS, Draws, hidden_inputs, random_model, sample_visible
from scipy.special import expit

from sklearn_exprbm._engine.cpu.tempering import Ladder, TemperingEngine
from sklearn_exprbm._engine.interface import Hardware
from sklearn_exprbm._inference.sampling.chains import Chains
from sklearn_exprbm._inference.sampling.rates_fpcd import RatesFPCDEngine
from sklearn_exprbm._model.rbm import Independent, SufficientStatistics

pytestmark = pytest.mark.usefixtures("instruction_set")
SEED = 2**41 + 9


def base_of(model):
    rng = np.random.default_rng(5)
    return Independent(*(rng.normal(size=n) for n in model.weights.shape))


def some_rows(model, n_rows):
    inputs = np.zeros((n_rows, model.visible.size))
    return model.visible.sample(inputs, np.random.default_rng(0))


def log_odds(model, v, i):
    low, high = v.copy(), v.copy()
    low[:, i], high[:, i] = (bound[i] for bound in model.visible.bounds)
    return model.free_energy(low) - model.free_energy(high)


@pytest.mark.parametrize("unit", UNITS)
def test_antiderivatives_agree_with_float64(unit):
    grid = np.geomspace(1e-4, 60, 200)
    x = np.r_[-grid, 0, grid].astype(np.float32)
    # With no other unit on, a unit's odds are F(its weight) - F(0).
    model = random_model(["bernoulli"] * len(x), [unit])
    model.weights[:, 0], model.visible.bias[:], model.hidden.bias[:] = x, 0, 0
    engine = TemperingEngine(model, Ladder(base_of(model), True), 1, None)
    F = model.hidden.antiderivative
    expected = F(model.weights[:, 0]) - F(np.zeros(1))
    # The dilogarithm of a softplus unit is a short polynomial.
    atol = 2e-5 if unit == "softplus" else 1e-6
    assert_allclose(engine.log_odds(np.zeros((1, len(x))))[0], expected, 1e-6, atol)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    n_visible=st.sampled_from([1, 5, 64, 67]),
    hidden=st.sampled_from([["relu"], ["exp"] * 64, UNITS * 11]),
    n_rows=st.sampled_from([1, 8, 19]),
    n_threads=st.integers(1, 3),
)
def test_a_sweep_of_flips_equals_numpy(n_visible, hidden, n_rows, n_threads):
    model = random_model((["bernoulli", "tanh"] * 40)[:n_visible], hidden, scale=0.05)
    v, draws = some_rows(model, n_rows), Draws(SEED)
    engine = TemperingEngine(
        model, Ladder(base_of(model), True), n_rows, n_threads, SEED
    )
    engine.start_chains(v)
    for sweep in range(2):
        draws.count = 2 * sweep + 1  # the swaps come first
        chances = draws.uniform(v.shape, use=0)
        for i in range(n_visible):
            sign = np.where(v[:, i] == model.visible.bounds[0][i], 1, -1)
            v[:, i] += sign * (chances[:, i] < expit(sign * log_odds(model, v, i)))
    assert_array_equal(engine.advance_chains(n_rows, 2), v)


@pytest.mark.parametrize("flips", [False, True])
def test_annealing_weights_equal_numpy(flips):
    model = random_model(["bernoulli"] * 70, ["bernoulli"] * 60 + ["poisson"] * 9)
    v, base = some_rows(model, 11), base_of(model)
    F, x = model.hidden.antiderivative, hidden_inputs(model, v)

    def log_mass(beta):
        own = v @ (base.visible + beta * (model.visible.bias - base.visible))
        if flips:
            return own + beta * (F(x) - F(base.hidden)).sum(axis=1)
        return own + F(base.hidden + beta * (x - base.hidden)).sum(axis=1)

    engine = TemperingEngine(model, Ladder(base, flips), 11, 2, SEED)
    engine.start_annealing(v, 0.25)
    weights = engine.anneal(11, np.array([0.75]))
    assert_allclose(weights, log_mass(0.75) - log_mass(0.25), atol=5e-5)


@pytest.mark.parametrize("hidden", ["bernoulli", "relu"])
def test_threads_change_nothing(hidden):
    model = random_model(["bernoulli"] * 70, [hidden] * 70)
    ladder, results = Ladder(base_of(model), hidden == "relu", n_rungs=5), []
    for n_threads in (1, 3):
        engine = TemperingEngine(model, ladder, 7, n_threads, SEED)
        engine.start_chains(some_rows(model, 7))
        rows = engine.advance_chains(7, 10)
        results.append(np.r_[rows.ravel(), engine.anneal(35, np.linspace(0, 1, 9))])
    assert_array_equal(*results)


def test_rates_fpcd_equals_numpy():
    model = random_model(["bernoulli"] * 60 + ["gaussian"] * 9, ["softplus"] * 66, 0.05)
    rng, draws, v = np.random.default_rng(0), Draws(SEED), some_rows(model, 13)
    data = SufficientStatistics(rng.random(69), rng.random(66), rng.random((69, 66)))
    chains = Chains(
        model, SimpleNamespace(n_linear=0), base_of(model), SEED, Hardware(2), verbose=0
    )
    engine = RatesFPCDEngine(chains, data, fast_rate=0.002, period=2, n_chains=13)
    engine.start_chains(v)
    precision, neutral = 1 / model.visible.dispersion, np.full(66, np.log(2))
    for step in range(1, 6):
        h = draws.sample(model.hidden, hidden_inputs(model, v))
        v = sample_visible(model, h, draws)
        if step % 2:
            continue
        h = model.hidden.activation(hidden_inputs(model, v))
        covariance = data.products - np.outer(data.visible, data.hidden)
        difference = covariance - (v - data.visible).T @ (h - neutral) / 13
        change = 0.002 * precision[:, None] * difference
        visible_change = 0.002 * precision * (data.visible - v.mean(axis=0))
        hidden_change = 0.002 * (data.hidden - h.mean(axis=0))
        model = model.with_parameters(
            weights=model.weights + change,
            visible_bias=model.visible.bias + visible_change - change @ neutral,
            hidden_bias=model.hidden.bias
            + hidden_change
            - (precision * data.visible) @ change,
        )
    engine.advance_chains(13, 3)
    assert_allclose(engine.advance_chains(13, 2), v, atol=1e-3)
