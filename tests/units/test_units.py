import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.stats import norm

from sklearn_exprbm import units
from sklearn_exprbm.units._builtin import BUILTIN_UNITS

X = np.linspace(-4, 4, 40)  # without zero, where some have a kink
NAMED = BUILTIN_UNITS | {"sharp_softplus": units.SharpSoftplus()}
every_unit = pytest.mark.parametrize("unit", NAMED.values(), ids=repr)


def slope(function, x, step=1e-6):
    return (function(x + step) - function(x - step)) / (2 * step)


@pytest.mark.parametrize(
    ("name", "at_minus_one", "at_two"),
    [
        ("bernoulli", 0.268941, 0.880797),
        ("tanh", -0.231059, 0.380797),
        ("noisy_tanh", -0.231059, 0.380797),
        ("arcsinh", -0.881374, 1.443635),
        ("symsqu", -1, 1.414214),
        ("gaussian", -1, 2),
        ("softplus", 0.313262, 2.126928),
        ("sharp_softplus", 0.016196, 2.000825),
        ("relu", 0, 2),
        ("requ", 0, 4),
        ("symqu", -1, 4),
        ("exp", 0.367879, 7.389056),
        ("sinh", -1.175201, 3.626860),
        ("poisson", 0.367879, 7.389056),
    ],
)
def test_activation_values(name, at_minus_one, at_two):
    values = NAMED[name].activation(np.array([-1.0, 2.0]))
    assert_allclose(values, [at_minus_one, at_two], atol=1e-6)


@every_unit
def test_derivatives_match_finite_differences(unit):
    assert_allclose(slope(unit.antiderivative, X), unit.activation(X), atol=1e-6)
    assert_allclose(slope(unit.activation, X), unit.derivative(X), atol=1e-6)


@every_unit
def test_divergence_is_zero_at_the_mean(unit):
    h = unit.activation(X)
    assert_allclose(unit.antiderivative(X) + unit.conjugate(h), X * h, atol=1e-9)
    assert_allclose(unit.divergence(X, h), 0, atol=1e-9)
    assert_allclose(unit.activation(unit.inverse(h)), h, atol=1e-9)


@every_unit
@given(x=st.floats(-5, 5), y=st.floats(-5, 5))
def test_divergence_is_the_area_under_the_activation(unit, x, y):
    x, y = np.float64(x), np.float64(y)
    h = unit.activation(y)
    area, _ = quad(lambda t: unit.activation(t) - h, y, x, full_output=True)[:2]
    assert unit.divergence(x, h) == pytest.approx(area, abs=1e-4)


@every_unit
def test_finite_at_large_inputs_and_on_the_bounds(unit):
    x = np.array([-100.0, 100.0])
    assert np.isfinite(unit.antiderivative(x)).all()
    assert np.isfinite(unit.divergence(x[:, None], np.array([-3.0, 0.0, 3.0]))).all()


@pytest.mark.parametrize(
    ("unit", "values"),
    [
        (units.Bernoulli(), np.array([0.0, 1.0])),
        (units.Tanh(), np.array([-0.5, 0.5])),
        (units.Poisson(), np.arange(200.0)),
        (units.Gaussian(), np.linspace(-20, 20, 401)),
    ],
)
def test_exact_units_normalise_to_their_antiderivative(unit, values):
    mass = np.exp(X[:, None] * values - unit.base_energy(values)).sum(axis=1)
    assert_allclose(np.log(mass * (values[1] - values[0])), unit.antiderivative(X))


@every_unit
def test_sample_moments(unit):
    x, n = np.array([-1.0, 0.1, 2.0]), 40_000
    draws = unit.sample(np.tile(x, (n, 1)), random_state=0)
    if unit.name == "nrelu":
        deviation = np.sqrt(unit.variance(x))
        mean = x * norm.cdf(x / deviation) + deviation * norm.pdf(x / deviation)
        assert_allclose(draws.mean(axis=0), mean, atol=0.02)
        return
    error = np.abs(draws.mean(axis=0) - unit.activation(x))
    assert (error <= 4.5 * np.sqrt(unit.variance(x) / n)).all()
    assert_allclose(draws.var(axis=0), unit.variance(x), rtol=0.05)


def test_symsqu_caps_its_variance():
    assert_allclose(units.SymSqU().variance(np.array([0.0, 0.01, 4.0])), [1, 1, 0.25])


@every_unit
def test_units_are_values(unit):
    assert pickle.loads(pickle.dumps(unit)) == unit == getattr(units, repr(unit)[:-2])()
    assert list(NAMED.values()).count(unit) == 1
