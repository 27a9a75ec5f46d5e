"""The negative phases, through the estimator. `tests/engine` has their arithmetic."""

import numpy as np
import pytest
from oracle import UNITS, PlainLearner
from scipy import stats

from sklearn_exprbm import ExpRBM, metrics
from sklearn_exprbm._engine.interface import UpdateRule

RULES = {
    "cd": {},
    "pcd": {"persistent": True},
    "restarted_pcd": {"persistent": True, "restart_share": 0.8, "restart_period": 50},
    "fpcd": {"persistent": True, "fast_rate": 0.5, "fast_decay": 0.95},
}


@pytest.mark.parametrize("algorithm", RULES)
def test_each_name_runs_its_own_algorithm(bits, algorithm):
    X = bits[:50, 18:22]
    options = {"solver": "sgd", "momentum": 0, "center": False, "shuffle": False}
    rbm = ExpRBM(3, hidden_units="bernoulli", algorithm=algorithm, **options)
    rbm.set_params(n_iter=1, learning_rate=1e-30, random_state=0).fit(X)
    start, errors = rbm._fitted(), {}
    rbm.set_params(n_iter=6, learning_rate=0.5).fit(X)
    for name, fields in RULES.items():
        bounds = {"visible_noise_variance": (1, 1)}
        rule = UpdateRule(np.zeros(4), bounds, **fields)
        seed = start.state.optimizer.seed
        plain = PlainLearner(start.inference.model, rule, seed, np.zeros(3), 50)
        for decay in [1, 1, 1, 1, 2 / 3, 1 / 3]:
            plain.update([X], np.full(50, 1 / 50), 0.5 * decay)
        errors[name] = abs(plain.model.weights.T - rbm.components_).max()
    assert errors.pop(algorithm) < 1e-5
    assert min(errors.values()) > 1e-2


def test_tempering_runs_replicas_from_the_model_to_independent_columns():
    X = np.repeat([np.ones(16), np.zeros(16)], 50, axis=0)
    rbm = ExpRBM(4, hidden_units="bernoulli", algorithm="pt", learning_rate=0.02)
    rbm.set_params(n_iter=500, random_state=0).fit(X)
    spreads = rbm._fitted().state.optimizer.chains["replicas"].sum(axis=2).std(0)
    assert spreads[0] > 6  # of two modes, 0 and 16
    assert spreads[-1] == pytest.approx(2, abs=0.5)  # of 16 coins


@pytest.mark.parametrize("algorithm", ["pcd", "fpcd", "pt"])
@pytest.mark.parametrize("unit", UNITS)
def test_persistent_chains_learn_a_likelihood_at_the_default_rate(
    bits, unit, algorithm
):
    X = bits[:, 18:30]
    rbm = ExpRBM(12, hidden_units=unit, algorithm=algorithm, n_temperatures=4)
    rbm.set_params(n_iter=150, random_state=0).fit(X)
    independent = stats.bernoulli.logpmf(X, X.mean(axis=0)).sum(axis=1).mean()
    assert metrics.log_likelihood(rbm, X).mean() > independent + 0.5


@pytest.mark.parametrize("unit", UNITS)
def test_fast_weights_are_stable_on_measurements(iris, unit):
    rbm = ExpRBM(64, hidden_units=unit, algorithm="fpcd", random_state=0).fit(iris)
    assert -rbm.score(iris) < 0.7 * 4 / 2  # the column means' error is a half each


def test_tempering_says_where_it_has_no_exact_moves(iris):
    with pytest.raises(ValueError, match=r"algorithm='pt' needs .* exact moves"):
        ExpRBM(algorithm="pt").fit(iris)


def test_the_algorithm_and_the_chains_can_change_between_calls(bits):
    rbm = ExpRBM(8, random_state=0)
    for algorithm, n_temperatures, n_rows in [
        ("pt", 3, 7),
        ("pt", 3, 500),
        ("pt", 3, 1),
        ("pt", 5, 90),
        ("fpcd", 5, 90),
        ("cd", 5, 90),
    ] * 10:
        rbm.set_params(algorithm=algorithm, n_temperatures=n_temperatures)
        rbm.partial_fit(bits[: max(n_rows, 20 * (not hasattr(rbm, "n_iter_")))])
    assert rbm.score(bits) > ExpRBM(8, random_state=0).partial_fit(bits).score(bits) + 2
