import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import HIDDEN_UNITS, binary_rows
from scipy import stats
from scipy.special import softmax
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from sklearn_exprbm import DBN, ExpRBM, metrics


def test_is_a_greedy_stack(bits):
    bits = bits.astype(np.float32)  # as the upper layers are fed
    layers = [
        ExpRBM(12, hidden_units="softplus", n_iter=5, random_state=1),
        ExpRBM(4, hidden_units="bernoulli", n_iter=5, random_state=2),
    ]
    weights = np.arange(len(bits)) % 3
    dbn = DBN(layers, n_fine_tune_iter=0).fit(bits, sample_weight=weights)
    assert not hasattr(layers[0], "components_")
    low = clone(layers[0]).fit(bits, sample_weight=weights)
    top = clone(layers[1]).set_params(visible_units="softplus")
    H = top.fit_transform(low.transform(bits), sample_weight=weights)
    assert_array_equal(dbn.transform(bits), H)
    R = low.inverse_transform(top.inverse_transform(H))
    assert_array_equal(dbn.inverse_transform(H), R)
    assert_allclose(
        -metrics.reconstruction_error(dbn, bits),
        stats.bernoulli.logpmf(bits, R).sum(axis=1),
    )


@pytest.mark.parametrize("unit", HIDDEN_UNITS)
def test_every_unit_stacks(digits, unit):
    template = ExpRBM(hidden_units=unit, n_iter=40)
    dbn = DBN([16, 16], rbm=template, random_state=0).fit(digits)
    is_binary = unit in ("bernoulli", "tanh")
    assert dbn.rbms_[1].visible_units_ == (unit if is_binary else "gaussian")
    assert dbn.score(digits) > 0.9 * ExpRBM(1, n_iter=1).fit(digits).score(digits)
    assert np.isfinite(dbn.sample(3, method="rates_fpcd", burn_in=20)).all()


@pytest.mark.parametrize(
    "asked",
    [{"upper_input": "samples"}, {"n_fine_tune_iter": 1}, {"fine_tuning": "up_down"}],
)
def test_a_generative_stack_shares_its_units(iris, asked):
    dbn = DBN([8, 3], rbm=ExpRBM(n_iter=100), **asked).fit(iris)
    assert dbn.rbms_[1].visible_units_ == "sharp_softplus"


@pytest.mark.parametrize(
    ("sizes", "unit"),
    [([4, 3], "sharp_softplus"), ([4, 4], "gaussian"), ([5, 3], "gaussian")],
)
def test_a_net_that_only_narrows_shares_its_units(iris, sizes, unit):
    # A net that narrows is an autoencoder by default, which has a rule of its own.
    dbn = DBN(
        sizes, rbm=ExpRBM(n_iter=20), fine_tuning="up_down", n_fine_tune_iter=0
    ).fit(iris)
    assert dbn.rbms_[1].visible_units_ == unit


def test_later_calls_keep_the_upper_units(iris):
    dbn = DBN([8, 3], rbm=ExpRBM(n_iter=5), upper_input="samples").fit(iris)
    dbn.set_params(upper_input="means").partial_fit(iris)
    assert dbn.rbms_[1].visible_units_ == "sharp_softplus"


@pytest.mark.parametrize(
    ("upper_input", "method", "uses_top"),
    [("means", "auto", False), ("means", "gibbs", True), ("samples", "auto", True)],
)
def test_which_layers_are_sampled(iris, upper_input, method, uses_top):
    dbn = DBN([8, 4], rbm=ExpRBM(n_iter=20), upper_input=upper_input).fit(iris)
    before = dbn.sample(5, method=method, burn_in=5, random_state=0)
    dbn.rbms_[1].intercept_visible_ += 1
    after = dbn.sample(5, method=method, burn_in=5, random_state=0)
    assert (before != after).any() == uses_top


def test_the_templates_visible_units_are_the_lowest_layers(digits):
    template = ExpRBM(visible_units="poisson", n_iter=1)
    dbn = DBN([4, 3], rbm=template, n_fine_tune_iter=1).fit(digits)
    assert [rbm.visible_units_ for rbm in dbn.rbms_] == ["poisson", "relu"]


def test_samples_match_enumeration():
    rng, n = np.random.default_rng(0), 10_000
    dbn = DBN([3, 2], rbm=ExpRBM(hidden_units="bernoulli", n_iter=1))
    low, top = dbn.set_params(random_state=0).fit(binary_rows(3)).rbms_
    for rbm in (low, top):
        rbm.components_ = rng.normal(0, 1.5, rbm.components_.shape)
    states = binary_rows(3)
    means = low.inverse_transform(states)[:, None]
    conditional = stats.bernoulli.pmf(states, means).prod(axis=2)
    expected = n * softmax(-top.free_energy(states)) @ conditional
    counts = np.bincount(
        (dbn.sample(n, method="exact", burn_in=50) @ [4, 2, 1]).astype(int)
    )
    assert stats.chisquare(counts, expected).pvalue > 1e-4


def test_draws_differ_in_a_sequence_that_repeats(iris):
    one = DBN([3, 2], rbm=ExpRBM(n_iter=2), n_fine_tune_iter=1, random_state=0)
    other = clone(one)
    first, second = one.fit(iris).sample(), one.sample()
    assert (first != second).all()
    assert_array_equal([first, second], [other.fit(iris).sample(), other.sample()])


def test_nested_names_reach_sizes_and_an_absent_template(iris):
    dbn = DBN((4, 3), random_state=0)
    grid = {"layers__1__hidden_units": ["tanh"], "rbm__n_iter": [2], "layers__0": [5]}
    grid["n_fine_tune_iter"] = [1]
    best = GridSearchCV(dbn, grid, cv=2).fit(iris).best_estimator_
    settings = [(m.n_components, m.hidden_units, m.n_iter_) for m in best.rbms_]
    assert settings == [(5, "auto", 2), (3, "tanh", 2)]
    assert best.get_params()["layers__1__hidden_units"] == "tanh"
    assert (dbn.layers, dbn.rbm) == ((4, 3), None)


@pytest.mark.parametrize("name", ["layers__2__alpha", "layers__x", "layers__0__nope"])
def test_bad_nested_names(name):
    dbn = DBN(rbm=ExpRBM())
    with pytest.raises(ValueError, match="Invalid parameter"):
        dbn.set_params(rbm__alpha=1, layers__0__alpha=1, **{name: 1})
    assert (dbn.layers, dbn.rbm.alpha) == ((256, 256), 0)


@pytest.mark.parametrize("layers", [(), 5, [0], [4, "big"], [2.5]])
def test_bad_layers(iris, layers):
    with pytest.raises(ValueError, match="layers must be a list"):
        DBN(layers).fit(iris)


def test_a_failure_in_an_upper_layer_changes_nothing(bits):
    dbn = DBN([6, 4], rbm=ExpRBM(n_iter=5), n_fine_tune_iter=1, random_state=0).fit(
        bits
    )
    H = dbn.transform(bits)
    with pytest.raises(ValueError, match=r"layers\[1\].*diverged"):
        dbn.set_params(layers__1__learning_rate=1e38).fit(bits[:, :30])
    assert_array_equal(dbn.transform(bits), H)
