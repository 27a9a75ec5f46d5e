"""Units from a function or a subclass, and layers of several kinds."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import UNITS
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from tiny import states

from sklearn_exprbm import DBN, ExpRBM, metrics, units
from sklearn_exprbm.units import _names
from sklearn_exprbm.units._builtin import BUILTIN_UNITS, Builtin

X = np.r_[np.linspace(-9, 9, 200), -25, 25]


class Leaky(units.Unit):
    def __init__(self, slope):
        self.slope = slope

    def activation(self, x):
        return np.maximum(x, self.slope * x)

    def antiderivative(self, x):
        return x * self.activation(x) / 2 + 7


@pytest.mark.parametrize("name", UNITS)
def test_a_builtins_activation_gives_back_its_functions(name):
    builtin = BUILTIN_UNITS[name]
    unit, constant = (
        units.from_function(builtin.activation),
        builtin.antiderivative(0.0),
    )
    h = builtin.activation(X)
    assert unit.bounds == pytest.approx(builtin.bounds)
    assert_allclose(unit.activation(X), h, rtol=1e-5, atol=1e-7)
    assert_allclose(unit.derivative(X), builtin.derivative(X), rtol=2e-3, atol=1e-7)
    assert_allclose(
        unit.antiderivative(X) + constant, builtin.antiderivative(X), 1e-5, 1e-7
    )
    assert_allclose(unit.conjugate(h) - constant, builtin.conjugate(h), 1e-5, 1e-6)
    assert_allclose(unit.activation(unit.inverse(h)), h, rtol=1e-7, atol=1e-9)


@given(
    st.lists(st.tuples(st.floats(-5, 5), st.floats(0.1, 3)), min_size=1, max_size=4),
    st.floats(-1e5, 1e5),
    st.floats(-1e5, 1e5),
)
def test_any_rising_function_has_a_divergence(ramps, x, y):
    unit = units.from_function(
        lambda x: sum(s * np.maximum(x - at, 0) for at, s in ramps)
    )
    x, h = np.array([x]), unit.activation(np.array([y]))
    assert unit.divergence(np.array([y]), h) == pytest.approx(0, abs=1e-3)
    assert unit.antiderivative(x) + unit.conjugate(h) - x * h > -1e-3


@pytest.mark.parametrize(
    ("f", "bounds", "far"),
    [
        (lambda x: np.log(1 + np.exp(x)), (0, np.inf), 1e6),  # overflows at 710
        (lambda x: np.exp(x) / (1 + np.exp(x)), (0, 1), 1),
        (np.arctan, (-np.pi / 2, np.pi / 2), np.pi / 2),
        (lambda x: x > 0, (0, 1), 1),
        (lambda x: (3 * x).astype(np.float32), (-np.inf, np.inf), 3e6),
    ],
)
def test_tails(f, bounds, far):
    unit = units.from_function(f)
    assert unit.bounds == pytest.approx(bounds, abs=1e-6)
    assert unit.activation(np.array([1e6])) == pytest.approx(far, rel=1e-3)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: x / (1 + np.exp(-x)), r"must not decrease.* to -0.2785 at x = -1.2"),
        (lambda x: np.where(x > 3, x - 1, x), "falls from 3 at x = 3"),
        (np.sqrt, "not finite at x = -"),
        (lambda x: np.where(x > 2, np.inf, x), "not finite at x = 2"),
        (lambda x: 1 / x, "not finite at x = 0"),
        (lambda x: max(x, 0), "must take a NumPy array"),
        (np.sum, "one real number for each input"),
        (np.zeros_like, "must rise"),
        ("relu", "must be a function"),
    ],
)
def test_bad_functions(f, message):
    with pytest.raises(ValueError, match=message):
        units.from_function(f)


def test_a_subclass_keeps_its_closed_forms_and_gets_the_rest():
    unit = Leaky(0.25)
    assert_allclose(unit.derivative(X), np.where(X > 0, 1, 0.25))
    assert_allclose(unit.conjugate(X), np.where(X > 0, 1, 4) * X**2 / 2 - 7)
    assert unit == pickle.loads(pickle.dumps(unit)) == Leaky(0.25) != Leaky(0.5)
    with pytest.raises(ValueError, match="must not decrease"):
        ExpRBM(hidden_units=Leaky(-1)).fit([[0.0]])


def test_a_subclass_of_a_builtin_runs_as_itself(iris):
    class Doubled(units.ReLU):
        def activation(self, x):
            return 2 * super().activation(x)

    class Coin(units.Bernoulli):
        pass

    rows = iris.astype(np.float32)
    rbm = ExpRBM(4, hidden_units=Doubled(), visible_units="gaussian", n_iter=3).fit(
        rows
    )
    inputs = rows @ rbm.components_.T + rbm.intercept_hidden_
    assert_allclose(rbm.transform(rows), 2 * np.maximum(inputs, 0), atol=1e-4)
    with pytest.raises(ValueError, match="discrete or has its own sampler"):
        ExpRBM(hidden_units=Coin()).fit(iris)


@pytest.mark.parametrize("layer", ["hidden_units", "visible_units"])
def test_a_new_builtin_without_a_kernel_runs_from_a_table(iris, layer, monkeypatch):
    class Added(Builtin):
        __module__ = Builtin.__module__
        name = "added"
        bounds = (0.0, np.inf)

        def activation(self, x):
            return np.logaddexp(0, x)

    for listing in (BUILTIN_UNITS, _names._NAMED):
        monkeypatch.setitem(listing, "added", Added())
    softplus, added = (
        ExpRBM(8, n_iter=10, init="uniform", random_state=0, **{layer: name}).fit(iris)
        for name in ("softplus", "added")
    )
    assert_allclose(added.components_, softplus.components_, atol=2e-3)


def test_a_function_with_a_builtins_name_runs_as_itself(iris):
    rows = iris.astype(np.float32)
    unit = units.from_function(np.tanh)  # The built-in "tanh" is tanh(x / 2) / 2.
    rbm = ExpRBM(4, hidden_units=unit, visible_units="gaussian", n_iter=3).fit(rows)
    inputs = rows @ rbm.components_.T + rbm.intercept_hidden_
    assert_allclose(rbm.transform(rows), np.tanh(inputs), atol=1e-4)


@pytest.mark.parametrize("layer", ["hidden_units", "visible_units"])
def test_a_function_trains_like_its_builtin(iris, layer):
    builtin, custom = (
        ExpRBM(8, n_iter=10, init="uniform", random_state=0, **{layer: unit}).fit(iris)
        for unit in ("softplus", units.from_function(lambda x: np.logaddexp(0, x)))
    )
    assert_allclose(custom.components_, builtin.components_, atol=2e-3)
    assert custom.score(iris) == pytest.approx(builtin.score(iris), rel=1e-3)


def test_a_lambda_is_cloned_pickled_searched_and_has_a_likelihood(bits):
    X, unit = bits[:, 18:24], units.from_function(lambda x: np.clip(x, -1, 2))
    rbm = ExpRBM(4, hidden_units=unit, n_iter=30, warm_start=True, random_state=0)
    search = GridSearchCV(rbm, {"hidden_units": [unit, Leaky(0.1)]}, cv=2, n_jobs=2)
    scores = search.fit(X).cv_results_["mean_test_score"]
    assert_array_equal(
        search.set_params(n_jobs=1).fit(X).cv_results_["mean_test_score"], scores
    )
    loaded = pickle.loads(pickle.dumps(clone(rbm).fit(X))).fit(X)
    total = np.exp(
        metrics.log_likelihood(loaded, states("bernoulli", 6), method="ais")
    ).sum()
    assert total == pytest.approx(1, abs=0.01)


def test_a_mixed_hidden_layer(iris):
    mixed = [("relu", 3), (Leaky(0.5), 2), (units.Bernoulli(), 4)]
    lowest = ExpRBM(9, hidden_units=mixed, visible_units="gaussian", n_iter=20)
    dbn = DBN([lowest, 4], random_state=0).fit(iris)
    assert dbn.rbms_[1].visible_units_ == [
        ("gaussian", [0, 1, 2, 3, 4]),
        ("bernoulli", [5, 6, 7, 8]),
    ]
    dbn.set_params(upper_input="samples").fit(iris)
    rbm = dbn.rbms_[0]
    x = iris @ rbm.components_.T + rbm.intercept_hidden_
    expected = np.c_[
        x[:, :3].clip(0), np.maximum(x, x / 2)[:, 3:5], 1 / (1 + np.exp(-x[:, 5:]))
    ]
    assert_allclose(rbm.transform(iris), expected, atol=1e-5)
    assert dbn.rbms_[1].visible_units_ == [
        ("relu", [0, 1, 2]),
        (Leaky(0.5), [3, 4]),
        ("bernoulli", [5, 6, 7, 8]),
    ]
    assert np.isfinite(dbn.sample(2, burn_in=10)).all()


@pytest.mark.parametrize(
    ("hidden", "message"),
    [
        ([("relu", 3), ("tanh", 2)], "add up to 5, but n_components is 4"),
        ([("relu", 4), ("tanh", 0)], "count in hidden_units"),
        (["relu", "tanh"], r"pair, \(unit, count\)"),
        ("categorical", "visible only"),
        (np.tanh, "from_function"),
    ],
)
def test_bad_hidden_layers(iris, hidden, message):
    with pytest.raises(ValueError, match=message):
        ExpRBM(4, hidden_units=hidden).fit(iris)
