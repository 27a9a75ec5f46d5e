"""Back-propagation and the wake phase, on every instruction set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import (
    HIDDEN_UNITS,
    Draws,
    hidden_inputs,
    random_model,
    sample_visible,
)

from sklearn_exprbm import units
from sklearn_exprbm._deep.backpropagation import Network, Penalty, feed_forward
from sklearn_exprbm._deep.supervised import cross_entropy, squared_error
from sklearn_exprbm._engine.cpu.directed import DirectedLayer
from sklearn_exprbm._engine.interface import (
    BatchSize,
    MicroBatches,
    OptimizerState,
    UpdateRule,
)

pytestmark = pytest.mark.usefixtures("instruction_set")
SEED = 2**43 + 1
CUSTOM = (units.from_function(lambda x: x + np.sin(x) / 2), 1)


def plain_layer(model, n_rows, accumulates=False):
    rule = UpdateRule(np.zeros(model.visible.size))
    state = OptimizerState(SEED, np.zeros(model.hidden.size))
    return DirectedLayer(model, state, rule, BatchSize(n_rows, accumulates), 2)


@pytest.mark.parametrize("loss", [cross_entropy, squared_error])
@pytest.mark.parametrize("unit", [*HIDDEN_UNITS, CUSTOM], ids=str)
def test_back_propagation_matches_finite_differences(unit, loss):
    kinds = [["relu"] * 3, [unit] * 4, [unit] * 2 + ["tanh"], ["gaussian"] * 2]
    models = [
        random_model(kinds[i], kinds[i + 1], 0.4, seed=i).with_parameters(
            visible_noise_variance=np.ones(len(kinds[i]))
        )
        for i in range(3)
    ]
    rng = np.random.default_rng(0)
    v, weights = rng.random((6, 3)), rng.dirichlet(np.ones(6)).astype(np.float32)
    targets = rng.integers(2, size=6) if loss is cross_entropy else rng.random((6, 2))
    layers = [plain_layer(model, 4, accumulates=True) for model in models]
    network = Network(layers, [Penalty(0, activity=0.3), Penalty(0), Penalty(0)])
    ones = np.ones(2)
    batches = MicroBatches(np.array([0, 4, 6]), np.array([0, 1]), ones, ones, weights)
    for rows, batch in batches.each():
        network.backward(loss(network.forward(v[rows]), targets[rows])[1], batch)

    for model, layer in zip(models, layers, strict=True):
        for name in ("weights", "hidden_bias"):
            values, ends = model.parameters[name], []
            for index in np.ndindex(values.shape):
                for nudge in (1e-6, -2e-6, 1e-6):
                    values[index] += nudge
                    losses = loss(feed_forward(models, v), targets)[0]
                    losses += 0.3 * (models[0].hidden_means(v) ** 2).sum(axis=1) / 2
                    ends.append(weights @ losses)
            slopes = (np.subtract(ends[::3], ends[1::3]) / 2e-6).reshape(values.shape)
            assert_allclose(
                values - layer.results()[0].parameters[name], slopes, 1e-3, 1e-5
            )


@pytest.mark.parametrize("unit", ["bernoulli", "relu", "requ", "sinh", CUSTOM], ids=str)
def test_the_noise_has_the_slope_as_its_variance(unit):
    model = random_model(["bernoulli"] * 5, [unit] * 70)
    v = np.random.default_rng(0).random((9, 5))
    x = hidden_inputs(model, v)
    slopes = model.hidden.apply(lambda unit, x: unit.derivative(x), x)
    expected = model.hidden.activation(x) + 0.5 * np.sqrt(slopes) * Draws(SEED).normal(
        x.shape
    )
    assert_allclose(
        plain_layer(model, 9).forward(v, noise=0.5), (expected, slopes), atol=1e-4
    )


def test_the_generative_step_equals_numpy():
    model = random_model(["bernoulli"] * 60 + ["gaussian"] * 9, ["relu"] * 66)
    rng = np.random.default_rng(0)
    v, h, weights = rng.random((7, 69)), rng.random((7, 66)), rng.random(7)
    layer = plain_layer(model, 7)
    layer.learn_downward(v, h, weights, 0.1)
    misses = (v - sample_visible(model, h, Draws(SEED))) / model.visible.dispersion
    moved = layer.results()[0]
    assert_allclose(
        moved.weights, model.weights + 0.1 * misses.T * weights @ h, atol=1e-4
    )
    assert_allclose(
        moved.visible.bias, model.visible.bias + 0.1 * weights @ misses, atol=1e-4
    )
