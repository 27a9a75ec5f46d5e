"""The dReLU unit in NumPy, against quadrature of its potential."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from quadrature import INPUTS, SHAPES, DReLUIntegrals
from scipy import stats
from tiny import UNLIKELY

from sklearn_exprbm.units import DReLU, Gaussian


def assert_moments_match(shape, x):
    unit, exact, x = DReLU(*shape), DReLUIntegrals(shape, x), np.array([x])
    assert_allclose(unit.antiderivative(x), exact.log_mass, rtol=1e-8, atol=1e-8)
    assert_allclose(unit.activation(x), exact.mean, rtol=1e-7, atol=1e-9)
    assert_allclose(unit.variance(x), exact.variance, rtol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_moments_match_quadrature(shape):
    for x in INPUTS:
        assert_moments_match(shape, x)


@given(
    curvatures=st.tuples(*[st.floats(-2, 3).map(lambda x: 10**x)] * 2),
    thresholds=st.tuples(*[st.floats(-50, 50)] * 2),
    x=st.floats(-100, 100),
)
def test_moments_of_any_shape(curvatures, thresholds, x):
    assert_moments_match(curvatures + thresholds, x)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_inverse_and_the_divergence(shape):
    unit, x = DReLU(*shape), np.array(INPUTS)
    h = unit.activation(x)
    assert_allclose(unit.inverse(h), x, atol=1e-6)
    assert_allclose(unit.divergence(x, h), 0, atol=1e-6)
    assert (unit.divergence(x + 0.5, h) > 0).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_samples_have_the_distribution(shape):
    draws = DReLU(*shape).sample(np.tile(INPUTS, (5000, 1)), random_state=0)
    for x, values in zip(INPUTS, draws.T, strict=True):
        assert stats.kstest(values, DReLUIntegrals(shape, x).cdf).pvalue > UNLIKELY


def test_the_first_shape_is_gaussian():
    x = np.linspace(-40, 40, 17)
    assert_allclose(DReLU().antiderivative(x) - x**2 / 2, np.log(2 * np.pi) / 2)
    assert_allclose(DReLU().variance(x), Gaussian().variance(x))


@pytest.mark.parametrize(
    "bad",
    [{"curvature_above": 0}, {"threshold_below": np.nan}, {"curvature_below": "1"}],
)
def test_a_bad_shape_is_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be a number from"):
        DReLU(**bad)
