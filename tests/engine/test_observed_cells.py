"""Updates from the observed cells alone, against dense NumPy with a mask."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import SEED, Draws, PlainLearner, moved, random_model

from sklearn_exprbm._encoding.incomplete import observed_cells
from sklearn_exprbm._engine.cpu.observed import ObservedTrainingEngine
from sklearn_exprbm._engine.interface import (
    BatchSize,
    MicroBatches,
    OptimizerState,
    UpdateRule,
)
from sklearn_exprbm.units import Gaussian

pytestmark = pytest.mark.usefixtures("instruction_set")
RATE, OFFSET = 0.003, 0.4
EVERYTHING = {
    "center": True,
    "momentum": 0.8,
    "alpha": 0.1,
    "l1_ratio": 0.3,
    "l1_warm_up": 2,
    "gradient_clip": 0.2,
    "sparsity_cost": 0.5,
}


class CellDraws(Draws):
    """A row's cells take their numbers in order, 64 from each of several rows."""

    def __init__(self, draws, is_known):
        self.seed, self.count, n = draws.seed, draws.count, len(is_known)
        ranks = np.maximum(is_known.cumsum(axis=1) - 1, 0)
        self.at = np.arange(n)[:, None] + ranks // 64 * n, ranks % 64

    def uniform(self, shape, use):
        return super().uniform((self.at[0].max() + 1, 64), use)[self.at]

    def normal(self, shape):
        return super().normal((self.at[0].max() + 1, 64))[self.at]


class MaskedLearner(PlainLearner):
    """Each row has an RBM of its own cells, and each column counts its own updates."""

    def __init__(self, model, rule):
        super().__init__(model, rule, SEED, np.full(model.hidden.size, OFFSET), 0)
        self.counts = np.zeros((model.visible.size, 1))

    def centred(self, v):
        return np.nan_to_num(
            v / self.model.visible.dispersion - self.rule.visible_offset
        )

    def inputs(self, v, gains):
        model = self.model
        centred_bias = model.hidden.bias + self.rule.visible_offset @ model.weights
        return centred_bias + gains * (self.centred(v) @ model.weights)

    def fantasies(self, v, gains):
        model, is_known = self.model, v == v
        for _ in range(self.rule.n_gibbs_steps):
            x = self.inputs(v, gains)
            mean = model.hidden.activation(x)
            h = mean + np.sqrt(gains) * (self.draws.sample(model.hidden, x) - mean)
            x = model.visible.bias + h @ model.weights.T
            cells = CellDraws(self.draws, is_known)
            v = cells.sample(model.visible, x, model.visible.dispersion)
            v, self.draws.count = np.where(is_known, v, np.nan), cells.count
        return v

    def sums(self, v, weights, gains):
        model, variance = self.model, self.model.visible.dispersion
        h, u = (
            model.hidden.activation(self.inputs(v, gains)),
            np.nan_to_num(v / variance),
        )
        products = self.centred(v).T * weights @ h
        squares = np.nan_to_num((v - model.visible.bias) ** 2 / 2 / variance)
        noise = weights @ (squares - u * (h @ model.weights.T))
        return np.c_[products, weights @ u, noise], weights @ h

    def column_steps(self, gradient, is_seen):
        """Step the weights, the bias and the log noise, which lie side by side."""
        old = self.velocity.get("columns", 0), self.square.get("columns", 0)
        self.counts += is_seen
        n_updates, self.n_updates = self.n_updates, np.maximum(self.counts, 1)
        step = self.step("columns", gradient, RATE)
        for moments, before in zip((self.velocity, self.square), old, strict=True):
            moments["columns"] = np.where(is_seen, moments.get("columns", 0), before)
        self.square["weights"] = self.square["columns"][:, :-2]
        step[:, :-2] = self.shrunk(step[:, :-2], RATE)
        self.n_updates = n_updates
        return step * is_seen

    def update(self, v, weights):
        model, rule = self.model, self.rule
        gains = (v.shape[1] + 10) / ((v == v).sum(axis=1, keepdims=True) + 10)
        data, activity = self.sums(v, weights, gains)
        fantasy, other = self.sums(self.fantasies(v, gains), weights, gains)
        gradient = data - fantasy
        gradient[:, :-2] -= rule.center * gradient[:, -2:-1] * self.hidden_offset
        gradient[:, :-2] -= rule.alpha * (1 - rule.l1_ratio) * model.weights
        steps = self.column_steps(gradient, (v == v).any(axis=0)[:, None])
        change, self.n_updates = steps[:, :-2], self.n_updates + 1
        shortfall = rule.sparsity_target * weights.sum() - activity
        hidden = activity - other + rule.sparsity_cost * shortfall
        step = {
            "weights": change,
            "visible_bias": steps[:, -2] - rule.center * change @ self.hidden_offset,
            "hidden_bias": self.step("hidden_bias", hidden, RATE)
            - rule.visible_offset @ change,
        }
        variance = model.visible.dispersion * np.exp(steps[:, -1])
        variance = variance.clip(*rule.bounds["visible_noise_variance"])
        self.model = moved(model, step).with_parameters(visible_noise_variance=variance)
        self.hidden_offset += 0.05 * (activity / weights.sum() - self.hidden_offset)


def make_case(model, n_rows, share, options):
    rng, is_gaussian = np.random.default_rng(1), model.visible.mask(Gaussian)
    v = rng.integers(2, size=(3 * n_rows, model.visible.size)) * 1.0
    v[rng.random(v.shape) >= share] = np.nan
    bounds = {"visible_noise_variance": (1 - is_gaussian / 2, np.ones(v.shape[1]))}
    rule = UpdateRule(0.3 * ~is_gaussian, bounds, sparsity_target=0.1, **options)
    return rule, v, rng.uniform(0.5, 1.5, len(v)) / n_rows


def train(model, rule, v, weights, n_threads=2):
    """Make three updates."""
    bounds, state = np.arange(4) * len(v) // 3, np.full(model.hidden.size, OFFSET)
    engine = ObservedTrainingEngine(
        model, OptimizerState(SEED, state), rule, BatchSize(len(v) // 3), n_threads
    )
    totals = np.add.reduceat(weights, bounds[:-1])
    batches = (bounds, np.ones(3, "u1"), np.full(3, RATE), totals, weights.astype("f4"))
    engine.train(observed_cells(v.astype("f4")), MicroBatches(*batches))
    return engine.results()[0]


def assert_equals_numpy(model, n_rows, share, options):
    rule, v, weights = make_case(model, n_rows, share, options)
    plain = MaskedLearner(model, rule)
    for batch in zip(np.split(v, 3), np.split(weights, 3), strict=True):
        plain.update(*batch)
    for name, values in train(model, rule, v, weights).parameters.items():
        assert_allclose(values, plain.model.parameters[name], atol=1e-5, err_msg=name)
    return abs(plain.model.weights - model.weights).max()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_gibbs_steps": 3},
        {"center": True},
        EVERYTHING,
        EVERYTHING | {"adam": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("hidden", ["bernoulli", "relu"])
def test_each_option_equals_numpy(options, hidden):
    visible = ["bernoulli", "gaussian", "poisson", "gaussian"] * 20
    model = random_model(visible, [hidden] * 67, scale=0.02)
    assert assert_equals_numpy(model, 11, 0.15, options) > 1e-3


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    n_visible=st.sampled_from([1, 64, 65, 200]),
    n_hidden=st.sampled_from([1, 63, 130]),
    n_rows=st.sampled_from([1, 5, 256]),
    share=st.sampled_from([0, 0.05, 0.5, 1]),
)
def test_any_shape_equals_numpy(n_visible, n_hidden, n_rows, share):
    model = random_model(["gaussian"] * n_visible, ["softplus"] * n_hidden, scale=0.01)
    assert_equals_numpy(model, n_rows, share, EVERYTHING)


@pytest.mark.parametrize("n_threads", [2, 3, 7])
def test_threads_change_nothing(n_threads):
    model = random_model(["bernoulli", "gaussian"] * 100, ["relu"] * 200, scale=0.01)
    case = make_case(model, 100, 0.4, EVERYTHING | {"adam": True})
    one, many = (train(model, *case, n) for n in (1, n_threads))
    for name, values in one.parameters.items():
        assert_array_equal(values, many.parameters[name])
