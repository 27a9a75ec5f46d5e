"""Compiled dReLU units, against quadrature and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import SEED, hidden_inputs, random_model
from quadrature import INPUTS, SHAPES, DReLUIntegrals
from scipy import stats
from tiny import UNLIKELY

from sklearn_exprbm._engine.cpu.engine import CompiledEngine, CompiledTrainingEngine
from sklearn_exprbm._engine.interface import (
    BatchSize,
    MicroBatches,
    OptimizerState,
    UpdateRule,
)
from sklearn_exprbm.units import DReLU
from sklearn_exprbm.units._drelu import SHAPE_RANGES

pytestmark = pytest.mark.usefixtures("instruction_set")
NAMES = [f"hidden_{name}" for name in SHAPE_RANGES]


def model_of(shapes, inputs, scale=0.0):
    """Give a unit for each shape and input, and one of another kind after them."""
    cases = np.array(
        [(*shape, x) for shape in shapes for x in inputs] + [(1, 1, 0, 0, 0)]
    )
    model = random_model(["bernoulli"] * 6, [(DReLU(), len(cases) - 1), "relu"], scale)
    named = dict(zip([*SHAPE_RANGES, "bias"], cases.T.astype(float), strict=True))
    model.hidden = model.hidden.with_parameters(**named)
    return model, [(case[:4], case[4]) for case in cases[:-1]]


def test_means_match_quadrature():
    model, cases = model_of(SHAPES, np.r_[INPUTS, np.linspace(-9, 9, 20, dtype="f4")])
    means = CompiledEngine(model, 1, 1).hidden_means(np.zeros((1, 6)))[0, :-1]
    exact = [DReLUIntegrals(*case) for case in cases]
    slack = 2e-5 * np.array([abs(e.mean) + e.variance**0.5 for e in exact])
    assert (abs(means - [e.mean for e in exact]) <= slack).all()


def test_samples_have_the_distribution():
    model, cases = model_of(SHAPES, INPUTS)
    engine = CompiledEngine(model, 256, 1, SEED)
    draws = np.vstack([engine.sample_hidden(np.zeros((256, 6))) for _ in range(80)])
    for case, values in zip(cases, draws.T, strict=False):
        assert stats.kstest(values, DReLUIntegrals(*case).cdf).pvalue > UNLIKELY, case
    ranks = stats.rankdata(draws[:, :-1], axis=0)
    assert abs(np.corrcoef(ranks.T) - np.eye(len(cases))).max() < 0.04


def update(model, v, weights, rate, n_threads=1, **options):
    is_learned = np.arange(model.hidden.size) < model.hidden.size - 1
    bounds = {
        name: tuple(np.where(is_learned, x, model.parameters[name]) for x in edges)
        for name, edges in zip(NAMES, SHAPE_RANGES.values(), strict=True)
    }
    rule = UpdateRule(np.zeros(6), bounds, **options)
    state = OptimizerState(SEED, np.zeros(model.hidden.size))
    learner = CompiledTrainingEngine(model, state, rule, BatchSize(len(v)), n_threads)
    one = np.ones(1)
    batches = (np.array([0, len(v)]), one.astype("u1"), one * rate, one * weights.sum())
    learner.train(v, MicroBatches(*batches, weights.astype("f4")))
    return learner.results()[0], learner.read_fantasies(len(v))


@pytest.mark.parametrize("x", [-60.0, -4.0, 0.0, 0.7, 9.0, 60.0])
def test_the_gradient_matches_finite_differences_of_quadrature(x):
    shapes = [(1, 1, 0, 0), (0.5, 2, 4, -4), (9, 9, -9, 9), (2, 300, 1, -20)]
    (model, cases), rng, rate = (
        model_of(shapes, [x], 0.5),
        np.random.default_rng(0),
        0.01,
    )
    v, weights = (rng.random((5, 6)) < 0.5) * 1.0, rng.dirichlet(np.ones(5))
    after, fantasies = update(model, v, weights, rate)
    inputs = hidden_inputs(model, np.vstack([v, fantasies]))
    for j, (shape, _) in enumerate(cases):

        def contrast(shape, j=j):
            masses = [DReLUIntegrals(shape, x).log_mass for x in inputs[:, j]]
            return np.r_[weights, -weights] @ masses

        for k, name in enumerate(NAMES):
            old, new = model.parameters[name][j], after.parameters[name][j]
            is_log = "curvature" in name
            nudge = np.eye(4)[k] * 1e-4 * (old if is_log else 1)
            exact = (contrast(shape + nudge) - contrast(shape - nudge)) / 2e-4
            step = np.log(new / old) if is_log else new - old
            assert step / rate == pytest.approx(exact, rel=1e-3, abs=2e-4), (name, j)
    assert [after.parameters[name][-1] for name in NAMES] == [1, 1, 0, 0]


def test_the_curvatures_common_factor_follows_the_variance():
    model, _ = model_of([(4, 4, 0, 0), (0.5, 0.5, 0, 0)], [0.0])
    after, _ = update(model, np.zeros((2, 6)), np.full(2, 0.5), 0.01, variance_rate=2.0)
    change = np.log(after.parameters[NAMES[0]] / model.parameters[NAMES[0]])
    assert_allclose(change, 0.02 * (np.array([1 / 4, 2, 1]) - 1), atol=1e-6)


def test_threads_change_nothing():
    model, _ = model_of(SHAPES, np.linspace(-3, 3, 400), 0.3)
    v, weights = np.random.default_rng(0).random((200, 6)), np.full(200, 0.005)
    one, many = (update(model, v, weights, 0.01, n, adam=True)[0] for n in (1, 3))
    for name, values in one.parameters.items():
        assert_array_equal(values, many.parameters[name])
