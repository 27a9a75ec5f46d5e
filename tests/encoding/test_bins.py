"""Any column of numbers, cut into bins."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sklearn_exprbm._encoding.bins import Bins
from sklearn_exprbm._encoding.distribution import Distribution
from sklearn_exprbm.units import Ordinal

values = st.floats(-1e300, 1e300) | st.integers(-5, 5)
columns = st.lists(st.tuples(values, st.integers(1, 50)), min_size=1, max_size=40)


def distribution_of(x, min_frequency):
    return Distribution.of(x, np.ones(len(x)), min_frequency)


@given(columns, st.integers(1, 5), st.integers(2, 20), st.integers(1, 9))
def test_bins_are_ordered_and_give_back_their_own_values(
    column, least, n_bins, n_ramps
):
    x = np.repeat(*np.transpose(column)[:1], [n for _, n in column]).astype(float)
    bins = Bins.learn(distribution_of(x, least), Ordinal(n_bins, n_ramps))
    assert len(bins.positions) <= n_bins
    assert bins.width <= n_ramps
    assert (np.diff(bins.positions) > 0).all()
    ramps = bins.ramps(x).astype(np.float32)
    assert (np.diff(ramps[x.argsort()], axis=0) >= 0).all()
    assert_allclose(
        bins.unit.activation(np.zeros(bins.width)), ramps.mean(axis=0), atol=1e-4
    )
    drawn = bins.draw(ramps, partial(np.random.default_rng(0).random, len(x)))
    assert x.min() <= drawn.min() <= drawn.max() <= x.max()
    if (bins.distribution.lows == bins.distribution.highs).all():
        assert_array_equal(bins.ramps(drawn), bins.ramps(x))


def test_draws_have_the_distribution_of_a_long_column():
    rng = np.random.default_rng(0)
    x = (rng.lognormal(5, 2, 30_000).round(2) + 10) * (rng.random(30_000) < 0.5)
    x = x.round(2).clip(max=5000)
    bins = Bins.learn(distribution_of(x, 3), Ordinal())
    drawn = bins.draw(bins.ramps(x), partial(rng.random, len(x)))
    assert stats.ks_2samp(x, drawn).statistic < 0.005
    assert_array_equal(drawn, drawn.round(2))
    assert_array_equal(drawn == 0, x == 0)
    assert_array_equal(drawn == 5000, x == 5000)


def test_the_units_functions_agree():
    unit, x = Ordinal(9, 3), np.array([0.5, -2.0, 1.0])
    steps = 1e-5 * np.eye(3)
    slopes = (unit.antiderivative(x + steps) - unit.antiderivative(x - steps)).sum(
        axis=1
    )
    assert_allclose(slopes / 2e-5, unit.activation(x), atol=1e-8)
    assert_allclose(unit.inverse(unit.activation(x)), x, atol=1e-4)
    drawn = unit.sample(np.tile(x, (20_000, 1)), random_state=0)
    assert_allclose(drawn.mean(axis=0), unit.activation(x), atol=0.015)
    assert_allclose(drawn.var(axis=0), unit.variance(x), atol=0.01)
    states, counts = np.unique(drawn, axis=0, return_counts=True)
    assert_allclose(
        np.exp(-unit.divergence(x, states).sum(axis=1)), counts / 20_000, atol=0.01
    )


@pytest.mark.parametrize("options", [{"n_bins": 1}, {"n_bins": 257}, {"n_ramps": 0.5}])
def test_bad_sizes(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be an integer"):
        Ordinal(**options)


@pytest.mark.parametrize("n_rows", [400, 500, 700])
def test_rare_values_that_are_spread_out_leave_no_bin_too_large(n_rows):
    x = np.random.default_rng(0).normal(size=n_rows)
    bins = Bins.learn(Distribution.of(x, np.ones(n_rows), 3), Ordinal(128, 8))
    assert bins.shares.max() < 4 / 128
