"""Products and activations, on every engine."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import UNITS, hidden_inputs, random_model
from scipy.sparse import csr_array

from sklearn_exprbm._engine.cpu.engine import CompiledEngine
from sklearn_exprbm._engine.devices import make_engine

sizes = st.sampled_from([1, 2, 7, 63, 64, 65, 130, 600])


@pytest.mark.parametrize("unit", UNITS)
def test_activations_agree_with_float64(on, unit):
    grid = np.geomspace(1e-6, 200, 500)
    x = np.r_[-grid, 0, grid, np.linspace(-10, 10, 999)].astype(np.float32)
    model = random_model(["bernoulli"], [unit] * len(x), scale=0)
    model = model.with_parameters(hidden_bias=x.astype(np.float64))
    means = make_engine(model, 1, on).hidden_means(np.zeros((1, 1)))
    expected = model.hidden.activation(model.hidden.limit(model.hidden.bias))
    assert_allclose(means[0], expected, rtol=1e-6, atol=3e-7)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    n_visible=sizes,
    n_hidden=sizes,
    n_rows=st.integers(1, 45) | st.just(300),
    density=st.sampled_from([0, 0.1, 0.5, 1]),
    n_threads=st.integers(1, 3),
)
def test_products_of_any_shape(on, n_visible, n_hidden, n_rows, density, n_threads):
    model = random_model(["gaussian"] * n_visible, ["gaussian"] * n_hidden)
    rng = np.random.default_rng(0)
    v, h = (
        rng.normal(size=(n_rows, n)) * (rng.random((n_rows, n)) < density)
        for n in (n_visible, n_hidden)
    )
    engine = make_engine(model, n_rows, on._replace(n_threads=n_threads))
    assert_allclose(engine.hidden_means(v), hidden_inputs(model, v), atol=5e-5)
    assert_array_equal(engine.hidden_means(csr_array(v)), engine.hidden_means(v))
    expected = model.visible.bias + h @ model.weights.T
    assert_allclose(engine.visible_inputs(h), expected, atol=5e-5)


def test_mixed_layer_and_clip_range(on):
    model = random_model(["gaussian", "bernoulli"] * 35, UNITS * 11)
    model = replace(model, low=np.full(70, -0.5), high=np.full(70, 1.0))
    v = np.random.default_rng(0).normal(size=(9, 70))
    expected = model.hidden.activation(hidden_inputs(model, v.clip(-0.5, 1)))
    assert_allclose(
        make_engine(model, 9, on).hidden_means(v), expected, rtol=1e-4, atol=1e-4
    )
    assert_allclose(model.hidden_means(v), expected)


@pytest.mark.usefixtures("instruction_set")
def test_denormals_work_again_afterwards():
    CompiledEngine(random_model(["relu"], ["relu"]), 1, 2).hidden_means(np.ones((1, 1)))
    assert np.float32(1e-38) / np.float32(100) > 0
