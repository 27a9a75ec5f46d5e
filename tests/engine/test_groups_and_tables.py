"""Softmax groups, lookup tables and clamped units, on every engine."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import SEED, UNITS, Draws, hidden_inputs, random_model, sample_visible
from scipy import stats
from scipy.special import softmax

from sklearn_exprbm import units
from sklearn_exprbm._engine.cpu.engine import CompiledEngine, ConditionalEngine
from sklearn_exprbm._engine.cpu.tempering import Ladder, TemperingEngine
from sklearn_exprbm._engine.devices import make_engine
from sklearn_exprbm._model.rbm import Independent
from sklearn_exprbm.units._builtin import BUILTIN_UNITS

TABLES = [units.from_function(BUILTIN_UNITS[name].activation) for name in UNITS]
TABLES.append(units.SharpSoftplus())


@pytest.mark.usefixtures("instruction_set")
def test_tables_agree_with_their_units():
    x = np.r_[np.linspace(-12, 12, 126), -1e5, 1e5].astype(np.float32)
    model = random_model(["bernoulli"], [(unit, len(x)) for unit in TABLES], scale=0)
    model = model.with_parameters(
        hidden_bias=np.tile(x, len(TABLES)).astype(np.float64)
    )
    expected = model.hidden.activation(model.hidden.limit(model.hidden.bias))
    means = CompiledEngine(model, 1, None).hidden_means(np.zeros((1, 1)))
    assert_allclose(means[0], expected, rtol=1e-4, atol=1e-6)


@pytest.mark.usefixtures("instruction_set")
def test_a_gibbs_step_through_tables_equals_numpy():
    smooth = [
        (TABLES[UNITS.index(name)], 20) for name in ("softplus", "sinh", "noisy_tanh")
    ]
    model = random_model(
        [*smooth, ("gaussian")], [("relu"), *smooth, *smooth], scale=0.03
    )
    v = np.random.default_rng(0).random((9, 61))
    engine, draws = CompiledEngine(model, 9, 2, SEED), Draws(SEED)
    engine.start_chains(v)
    h = draws.sample(model.hidden, hidden_inputs(model, v))
    assert_allclose(
        engine.advance_chains(9, 1), sample_visible(model, h, draws), atol=2e-3
    )


@pytest.mark.usefixtures("instruction_set")
def test_odds_through_tables_equal_numpy():
    model = random_model(["bernoulli"] * 5, [(unit, 7) for unit in TABLES], scale=0.8)
    ladder = Ladder(Independent(np.zeros(5), np.zeros(model.hidden.size)), True)
    odds = TemperingEngine(model, ladder, 1, None).log_odds(np.zeros((1, 5)))
    expected = model.free_energy(np.zeros((1, 5))) - model.free_energy(np.eye(5))
    assert_allclose(odds[0], expected, atol=2e-4)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(("n_rows", "n_threads"), [(1, 1), (300, 3)])
def test_a_reconstruction_equals_numpy(n_rows, n_threads):
    visible = [
        (units.Gaussian(), 60),
        (units.Categorical(), 9),
        (units.Ordinal(n_bins=41, n_ramps=5), 5),
        (units.Multinomial(20), 70),
        (units.Bernoulli(), 3),
        (units.Poisson(), 3),
    ]
    model = random_model(visible, UNITS[:3] * 25, scale=0.05)
    rng = np.random.default_rng(0)
    v = model.visible.sample(np.zeros((n_rows, 150)), rng)
    v[:, 74:144] = rng.multinomial(10, np.full(70, 1 / 70), n_rows)
    expected = model.visible.activation(model.visible_inputs(model.hidden_means(v)))
    expected[:, 74:144] /= 2  # The rows have half the counts that the unit allows.
    means = CompiledEngine(model, n_rows, n_threads).reconstruct(v)
    assert_allclose(means, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(("n_rows", "n_threads"), [(1, 1), (33, 1), (300, 3)])
def test_the_terms_of_the_error_equal_numpy(n_rows, n_threads):
    visible = [
        *UNITS,
        *[(unit, 4) for unit in TABLES],
        (units.Categorical(), 9),
        (units.Multinomial(20), 70),
        (units.Ordinal(n_bins=41, n_ramps=5), 5),
    ]
    model = random_model(visible, ["relu"] * 70, scale=0.05)
    size = model.visible.size
    reach = np.where(model.visible.mask(units.Gaussian), 0.1, 30)
    reach[model.visible.groups[0][1] :] = np.inf
    model = replace(model, low=-reach, high=reach)
    rng = np.random.default_rng(0)
    v, targets = model.visible.clip(
        model.visible.sample(np.zeros((2, n_rows, size)), rng)
    )
    inputs = model.clip_inputs(model.visible_inputs(model.hidden_means(v)))
    expected = model.visible.input_terms(inputs, targets)

    terms = CompiledEngine(model, 100, n_threads).input_terms(v, targets)
    assert_allclose(terms[:, :-5], expected[:, :-5], rtol=1e-3, atol=1e-4)
    assert_allclose(terms[:, -5:].sum(1), expected[:, -5:].sum(1), atol=1e-4)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(("n_bins", "n_ramps"), [(2, 1), (3, 7), (41, 5), (256, 48)])
def test_bins_are_drawn_by_their_odds_on_any_threads(n_bins, n_ramps):
    unit = units.Ordinal(n_bins, n_ramps)
    model = random_model([(unit, n_ramps)], ["gaussian"] * 2, scale=0.3)
    h = np.tile([[1.0, -1.0], [0.0, 2.0]], (125, 1))
    one, three = (CompiledEngine(model, len(h), n, SEED) for n in (1, 3))
    drawn = np.vstack([one.sample_visible(h) for _ in range(40)])
    assert_array_equal(three.sample_visible(h), drawn[: len(h)])

    positions = np.linspace(0, n_ramps, n_bins)
    ramps = np.clip(positions[:, None] - np.arange(n_ramps), 0, 1)
    for row in (0, 1):
        chances = softmax(ramps @ model.visible_inputs(h[row]))
        bins = np.rint(drawn[row::2].sum(axis=1) / positions[1]).astype(int)
        assert_allclose(drawn[row::2], ramps[bins], atol=1e-5)
        shares = np.bincount(bins, minlength=n_bins) / len(bins)
        # By Kolmogorov's bound, 5,000 draws stray further less than once in 10,000.
        assert abs(np.cumsum(shares - chances)).max() < 0.032


def grouped_model():
    visible = [
        "gaussian",
        (units.Categorical(), 3),
        (units.Multinomial(25), 150),
        (units.Categorical(), 1),
    ]
    model = random_model(visible, ["bernoulli"] * 2)
    model.low[1:], model.high[1:] = -np.inf, np.inf
    return model


@pytest.mark.parametrize("group", [slice(1, 4), slice(4, 154)], ids=str)
def test_groups_are_drawn_from_their_softmax(on, group):
    model = grouped_model()
    engine = make_engine(model, 256, on._replace(n_threads=3), SEED)
    v = np.vstack([engine.sample_visible(np.ones((256, 2))) for _ in range(20)])
    total, chances = v[0, group].sum(), softmax(model.visible_inputs(np.ones(2))[group])
    assert total == (1 if group.start == 1 else 25)
    assert (v[:, group].sum(axis=1) == total).all()
    assert (v[:, -1] == 1).all()
    assert (
        stats.chisquare(v[:, group].sum(axis=0), len(v) * total * chances).pvalue > 1e-4
    )
    assert_allclose(v[:, group].var(axis=0), total * chances * (1 - chances), rtol=0.3)


@pytest.mark.usefixtures("instruction_set")
def test_clamped_units_stay_and_sums_hold_the_means():
    model = grouped_model()
    model.weights[:] = 0
    start = model.visible.sample(np.zeros((2, 155)), np.random.default_rng(0))
    start[1, 4:154] *= 0.4
    given = np.where([np.arange(155) < 4, np.zeros(155, bool)], start, np.nan)
    engine = ConditionalEngine(model, 2, SEED)
    engine.start_chains(start)
    engine.clamp(given)
    v, found = engine.run(np.array([7, 7], np.uint32), 0, 2, 5)
    assert_allclose(v[0, :4], start[0, :4], rtol=1e-6)
    assert_array_equal(v[:, 4:154].sum(axis=1), [25, 10])
    means = model.visible.activation(model.visible.bias)
    assert_allclose(found[0, 4:], means[4:], atol=1e-5)


def test_clamped_chains_keep_their_cells_and_their_totals(on):
    model = grouped_model()
    start = model.visible.sample(np.zeros((2, 155)), np.random.default_rng(0))
    start[1, 4:154] *= 0.4
    engine = make_engine(model, 2, on, SEED)
    engine.start_chains(start)
    engine.clamp(np.where([np.arange(155) < 4, np.zeros(155, bool)], start, np.nan))
    v = engine.advance_chains(2, 5)
    assert_allclose(v[0, :4], start[0, :4], rtol=1e-6)
    assert v[1, 0] != pytest.approx(start[1, 0])
    assert_array_equal(v[:, 4:154].sum(axis=1), [25, 10])
