"""Random numbers and Gibbs chains, on every engine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import (
    HIDDEN_UNITS,
    SEED,
    UNITS,
    Draws,
    binary_rows,
    hidden_inputs,
    random_model,
    sample_visible,
    threefry,
)
from scipy import stats

from sklearn_exprbm._engine.devices import make_engine
from sklearn_exprbm.units._builtin import BUILTIN_UNITS

UNLIKELY = 1e-4


def draw(on, unit, x, shape=(256, 400)):
    model = random_model([unit] * shape[1], ["bernoulli"], scale=0)
    model.visible.bias[:], model.visible.dispersion[:] = x, 1
    engine = make_engine(model, shape[0], on, SEED)
    return engine.sample_visible(np.zeros((shape[0], 1))).astype(np.float64)


def test_the_oracles_generator_gives_the_published_answer():
    words = threefry([0] * 4, [0] * 4, n_rounds=20)
    assert words == [0x9C6CA96A, 0xE17EAE66, 0xFC10ECD4, 0x5256A7D8]


@pytest.mark.parametrize("x", [-1.5, 0.1, 2.0])
@pytest.mark.parametrize("name", UNITS)
def test_samples_have_the_units_distribution(on, name, x):
    unit, values = BUILTIN_UNITS[name], draw(on, name, x).ravel()
    mean, variance = unit.activation(np.float64(x)), unit.variance(np.float64(x))
    if name == "nrelu":
        noise = stats.norm(x, variance**0.5)
        assert (values == 0).mean() == pytest.approx(noise.cdf(0), abs=0.006)
        ranks = noise.sf(values[values > 0]) / noise.sf(0)
        assert stats.kstest(ranks, "uniform").pvalue > UNLIKELY
        return
    assert abs(values.mean() - mean) <= 4.5 * np.sqrt(variance / len(values))
    assert values.var() == pytest.approx(variance, rel=0.04)
    if name in ("bernoulli", "tanh"):
        assert set(values) == set(unit.bounds)
    elif name != "poisson" and variance > 0:
        assert (
            stats.kstest(values, stats.norm(mean, variance**0.5).cdf).pvalue > UNLIKELY
        )


@pytest.mark.parametrize("rate", [0.01, 1, 7, 15.9, 16.1, 60, 1e3, 1e6])
def test_poisson_is_exact_at_any_rate(on, rate):
    values = draw(on, "poisson", np.log(rate)).ravel()
    assert (values == values.round()).all()
    edges = np.unique(stats.poisson.ppf(np.linspace(0.001, 0.999, 40), rate))
    observed = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
    expected = np.diff(np.r_[0, stats.poisson.cdf(edges, rate), 1]) * len(values)
    assert stats.chisquare(observed, expected).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("unit", "x"), [("gaussian", 0), ("bernoulli", 0), ("poisson", 4)]
)
def test_rows_and_columns_are_uncorrelated(on, unit, x):
    values = draw(on, unit, x, shape=(256, 256))
    for correlations in (np.corrcoef(values), np.corrcoef(values.T)):
        assert np.abs(np.triu(correlations, 1)).max() < 5.5 / 16


@pytest.mark.parametrize("unit", HIDDEN_UNITS)
def test_gibbs_step_equals_numpy(same_numbers, unit):
    model = random_model([unit] * 67 + ["gaussian"] * 3, [unit] * 66, scale=0.03)
    v = np.random.default_rng(0).random((41, 70))
    engine, draws = make_engine(model, 41, same_numbers, SEED), Draws(SEED)
    engine.start_chains(v)
    h = draws.sample(model.hidden, hidden_inputs(model, v))
    expected = sample_visible(model, h, draws)
    assert_allclose(engine.advance_chains(41, 1), expected, atol=2e-3)


def test_chain_frequencies_match_enumeration(on):
    model = random_model(["bernoulli"] * 4, ["bernoulli"] * 3, scale=1.2)
    v, h = binary_rows(4), binary_rows(3)
    joint = np.exp(hidden_inputs(model, v) @ h.T + (v @ model.visible.bias)[:, None])
    engine = make_engine(model, 256, on, SEED)
    engine.start_chains(np.zeros((256, 4)))
    rows = np.vstack([engine.advance_chains(256, 20) for _ in range(150)])
    counts = np.bincount((rows @ [8, 4, 2, 1]).astype(int), minlength=16)
    expected = joint.sum(axis=1) / joint.sum() * len(rows)
    assert stats.chisquare(counts, expected).pvalue > UNLIKELY
