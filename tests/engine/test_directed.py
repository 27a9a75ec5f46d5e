"""Back-propagation and the wake phase, on every instruction set."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import UNITS, Draws, hidden_inputs, random_model, sample_visible

from sklearn_exprbm import units
from sklearn_exprbm._engine import DirectedLayer, Memory, UpdateRule
from sklearn_exprbm._training import cross_entropy, feed_forward, squared_error
from sklearn_exprbm._training.backpropagation import propagate

pytestmark = pytest.mark.usefixtures("instruction_set")
SEED = 2**43 + 1
CUSTOM = (units.from_function(lambda x: x + np.sin(x) / 2), 1)


def plain_layer(model, n_rows, splits_batches=False):
    rule = UpdateRule(np.zeros(model.visible.size), (model.noise_variance,) * 2)
    memory = Memory(SEED, np.zeros(model.hidden.size))
    return DirectedLayer(
        model, memory, rule, n_rows=n_rows, splits_batches=splits_batches, n_threads=2
    )


@pytest.mark.parametrize("loss", [cross_entropy, squared_error])
@pytest.mark.parametrize("unit", [*UNITS, CUSTOM], ids=str)
def test_back_propagation_matches_finite_differences(unit, loss):
    kinds = [["relu"] * 3, [unit] * 4, [unit] * 2 + ["tanh"], ["gaussian"] * 2]
    models = [
        replace(
            random_model(kinds[i], kinds[i + 1], 0.4, seed=i),
            noise_variance=np.ones(len(kinds[i])),
        )
        for i in range(3)
    ]
    rng = np.random.default_rng(0)
    v, weights = rng.random((6, 3)), rng.dirichlet(np.ones(6)).astype(np.float32)
    targets = rng.integers(2, size=6) if loss is cross_entropy else rng.random((6, 2))
    layers = [plain_layer(model, 4, splits_batches=True) for model in models]
    for rows, rate in [(slice(4), None), (slice(4, 6), 1.0)]:
        propagate(layers, v[rows], targets[rows], weights[rows], loss, 0, rate)

    for model, layer in zip(models, layers, strict=True):
        for name in ("weights", "hidden_bias"):
            values, ends = getattr(model, name), []
            for index in np.ndindex(values.shape):
                for nudge in (1e-6, -2e-6, 1e-6):
                    values[index] += nudge
                    ends.append(weights @ loss(feed_forward(models, v), targets)[0])
            slopes = (np.subtract(ends[::3], ends[1::3]) / 2e-6).reshape(values.shape)
            assert_allclose(
                values - getattr(layer.results()[0], name), slopes, 1e-3, 1e-5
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
    misses = (v - sample_visible(model, h, Draws(SEED))) / model.noise_variance
    moved = layer.results()[0]
    assert_allclose(
        moved.weights, model.weights + 0.1 * misses.T * weights @ h, atol=1e-4
    )
    assert_allclose(
        moved.visible_bias, model.visible_bias + 0.1 * weights @ misses, atol=1e-4
    )
