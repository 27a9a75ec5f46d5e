"""The DBN as a generative model, and its other ways to train and to give features."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import UNITS
from scipy import stats
from scipy.special import expit, logsumexp
from tiny import FEW_ROWS, UNLIKELY, states

from sklearn_exprbm import DBN, ExpRBM, metrics
from sklearn_exprbm._engine.cpu import memory
from sklearn_exprbm._training import fit

BINARY = ExpRBM(
    hidden_units="bernoulli",
    algorithm="pcd",
    n_gibbs_steps=5,
    learning_rate=0.02,
    n_iter=150,
)


@pytest.fixture(scope="module")
def X(bits):
    return bits[:, [19, 20, 21, 26, 27, 28]]


def log_bernoulli(values, inputs):
    """Give the log-probability of each row of values under each row of inputs."""
    return inputs @ values.T - np.logaddexp(0, inputs).sum(axis=1, keepdims=True)


def enumerate_net(dbn, X):
    """Give each row's exact log-likelihood and bound, from the public attributes."""
    top = dbn.rbms_[-1]
    h = states("bernoulli", top.n_features_in_)
    inputs = h @ top.components_.T + top.intercept_hidden_
    log_p = h @ top.intercept_visible_ + np.logaddexp(0, inputs).sum(axis=1)
    bound = log_p = log_p - logsumexp(log_p)
    layers = zip(
        dbn.recognition_ or dbn.rbms_[:-1],
        dbn.generative_ or dbn.rbms_[:-1],
        strict=True,
    )
    for up, down in reversed(list(layers)):
        v = states("bernoulli", up.n_features_in_)
        given_h = log_bernoulli(v, h @ down.components_ + down.intercept_visible_).T
        log_q = log_bernoulli(h, v @ up.components_.T + up.intercept_hidden_)
        bound = (np.exp(log_q) * (given_h + bound - log_q)).sum(axis=1)
        log_p, h = logsumexp(given_h + log_p, axis=1), v
    rows = (X @ 2 ** np.arange(X.shape[1])[::-1]).astype(int)
    return log_p[rows], bound[rows]


@pytest.mark.parametrize("n_fine_tune_iter", [0, 30])
@pytest.mark.parametrize("layers", [(4, 3), (4, 5, 3)], ids=str)
def test_the_bound_and_the_samples_match_enumeration(X, layers, n_fine_tune_iter):
    dbn = DBN(
        layers, rbm=BINARY, n_fine_tune_iter=n_fine_tune_iter, random_state=0
    ).fit(X)
    every = states("bernoulli", 6)
    log_p, exact = enumerate_net(dbn, every)
    bound = metrics.variational_bound(dbn, every, n_draws=400)
    assert abs(bound.value - exact.mean()) < 4 * bound.stderr < 0.1
    assert_allclose(bound.per_row, exact, atol=0.3)
    assert bound.value < log_p.mean()
    rows = dbn.sample(40_000, method="exact", burn_in=50)
    counts = (rows[:, None] == every).all(axis=2).sum(axis=0)
    assert stats.chisquare(counts, np.exp(log_p) * len(rows)).pvalue > UNLIKELY


def test_the_bounds_error_is_honest(X):
    dbn = DBN([4, 3], rbm=BINARY, random_state=0).fit(X)
    exact = enumerate_net(dbn, X[:50])[1].mean()
    options = {"n_draws": 3, "method": "ais", "n_steps": 20}
    bounds = [
        metrics.variational_bound(dbn, X[:50], **options, random_state=i)
        for i in range(40)
    ]
    assert 0.65 < np.std([(b.value - exact) / b.stderr for b in bounds]) < 1.4


@pytest.mark.parametrize("visible", ["bernoulli", "tanh", "gaussian", "poisson"])
def test_a_tied_start_has_the_first_rbms_likelihood(X, visible):
    X = {"tanh": X - 0.5, "gaussian": 5 * X + np.arange(600)[:, None] % 3}.get(
        visible, X
    )
    low = ExpRBM(4, visible_units=visible, hidden_units="bernoulli", n_iter=30)
    still = ExpRBM(6, hidden_units=visible, learning_rate=1e-12, n_iter=1)
    dbn = DBN([low, still], tied_init=True, random_state=0).fit(X)
    expected = metrics.log_likelihood(dbn.rbms_[0], X)
    assert_allclose(metrics.variational_bound(dbn, X).per_row, expected, atol=1e-4)


def test_a_second_layer_and_then_up_down_raise_the_bound(X):
    options = {
        "rbm": BINARY,
        "tied_init": True,
        "upper_input": "samples",
        "random_state": 0,
    }
    greedy, tuned = (
        DBN([3, 6], n_fine_tune_iter=n, **options).fit(X) for n in (0, 150)
    )
    first = metrics.log_likelihood(greedy.rbms_[0], X).mean()
    for layer in (tuned.recognition_[0], tuned.generative_[0]):  # both have learned
        assert abs(layer.components_ - greedy.rbms_[0].components_).max() > 0.1
    assert (
        first < enumerate_net(greedy, X)[1].mean() < enumerate_net(tuned, X)[1].mean()
    )


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([4, 5], "needs 6 hidden units, but has 5"),
        ([4, ExpRBM(6)], "needs hidden_units='bernoulli', but has 'relu'"),
        ([4, 6, 3], r"layers\[2\].* needs 4 hidden"),
        (
            [ExpRBM(4, visible_units="categorical"), 12],
            "'categorical' units cannot be hidden",
        ),
    ],
)
def test_ties_that_cannot_be_made_are_refused_before_training(X, layers, message):
    endless = ExpRBM(hidden_units="bernoulli", n_iter=10**9)
    with pytest.raises(ValueError, match=message):
        DBN(layers, rbm=endless, tied_init=True).fit(X)


def test_the_bound_needs_binary_layers(X):
    dbn = DBN([4, 3], rbm=ExpRBM(n_iter=1), n_fine_tune_iter=0).fit(X)
    with pytest.raises(ValueError, match=r"layers\[0\] is not"):
        metrics.variational_bound(dbn, X)


def test_up_and_down_take_their_own_weights(X):
    dbn = DBN([4, 3], rbm=BINARY, n_fine_tune_iter=20, random_state=0).fit(X)
    (up,), (down,), top = dbn.recognition_, dbn.generative_, dbn.rbms_[1]
    assert np.abs(up.components_ - down.components_).max() > 0.01
    X = X[:FEW_ROWS]
    H = top.transform(expit(X @ up.components_.T + up.intercept_hidden_))
    assert_allclose(dbn.transform(X), H)
    back = expit(top.inverse_transform(H) @ down.components_ + down.intercept_visible_)
    assert_allclose(dbn.inverse_transform(H), back)
    assert_allclose(
        -metrics.reconstruction_error(dbn, X),
        stats.bernoulli.logpmf(X, back).sum(axis=1),
    )


@pytest.mark.parametrize("unit", UNITS)
def test_up_down_takes_every_unit_and_a_table_with_missing_values(iris, unit):
    X = np.c_[iris, np.arange(150) // 50]
    X[::7, 1:3] = np.nan
    rbm = ExpRBM(hidden_units=unit, visible_units=[("categorical", 4)], n_iter=100)
    dbn = DBN(
        [8, 6], rbm=rbm, upper_input="samples", n_fine_tune_iter=20, random_state=0
    )
    assert -dbn.fit(X).score(X) < 2 + np.log(3)  # the error of the column means
    assert np.isfinite(dbn.sample(3, burn_in=20)).all()


def test_up_down_takes_ordinal_units(iris):
    X = np.where(np.eye(150, 4), np.nan, iris)
    dbn = DBN(
        [8, 6],
        rbm=ExpRBM(visible_units="ordinal", n_iter=100),
        fine_tuning="up_down",
        n_fine_tune_iter=20,
        random_state=0,
    ).fit(X)
    back = dbn.inverse_transform(dbn.transform(X))
    assert np.corrcoef(back[:, 2], iris[:, 2])[0, 1] > 0.8


@pytest.mark.parametrize("batch_size", [100, None])
def test_up_down_does_not_depend_on_threads(bits, batch_size):
    rbms = (ExpRBM(n_iter=1, n_threads=n, batch_size=batch_size) for n in (1, 3))
    one, many = (
        DBN(
            [70, 9], rbm=r, fine_tuning="up_down", n_fine_tune_iter=2, random_state=0
        ).fit(bits)
        for r in rbms
    )
    assert_array_equal(one.score_samples(bits), many.score_samples(bits))
    assert one.score(bits) == many.score(bits)


@pytest.mark.filterwarnings("ignore:.*Only DBN.fit fine-tunes")
@pytest.mark.parametrize(("layers", "limit"), [([32, 16], 1.2), ([32, 32], 1.5)])
def test_partial_fit_comes_close_to_the_pre_training_of_fit(digits, layers, limit):
    """A stream is never fine-tuned, so it is compared with a ``fit`` that is not.

    Where the layers are equally wide, the stream's error is 1.3 times that of ``fit``.
    That is a known weakness of its upper layer, for its lowest one is as good.
    """
    streamed = DBN(layers, random_state=0)
    for chunk in np.split(digits, 3) * 30:
        streamed.partial_fit(chunk)
    whole = DBN(layers, rbm=ExpRBM(n_iter=30), n_fine_tune_iter=0, random_state=0)
    assert streamed.score(digits) > limit * whole.fit(digits).score(digits)


@pytest.mark.parametrize("n_fine_tune_iter", [0, 2])
def test_partial_fit_goes_on_from_a_pickle_and_survives_an_error(X, n_fine_tune_iter):
    dbn = DBN(
        [4, 3],
        rbm=ExpRBM(hidden_units="tanh", n_iter=2),
        n_fine_tune_iter=n_fine_tune_iter,
        random_state=0,
    )
    before = dbn.fit(X).transform(X)
    loaded = pickle.loads(pickle.dumps(dbn))
    dbn.set_params(layers__1__learning_rate=1e38, fine_tune_rate_factor=1e9)
    with pytest.raises(ValueError, match="diverged"):  # once the lowest layer has moved
        dbn.partial_fit(X)
    dbn.set_params(layers=[4, 3], fine_tune_rate_factor=0.3)
    assert_array_equal(
        dbn.partial_fit(X).transform(X), loaded.partial_fit(X).transform(X)
    )
    assert (dbn.transform(X) != before).any()
    assert len(dbn.generative_) == bool(n_fine_tune_iter)


def test_features_of_any_layers(iris):
    dbn = DBN(
        [5, 4, 3],
        rbm=ExpRBM(hidden_units="softplus", n_iter=5),
        n_fine_tune_iter=0,  # An autoencoder would transform by its own weights.
        random_state=0,
    ).fit(iris)
    features = [iris]
    for rbm in dbn.rbms_:
        features.append(rbm.transform(features[-1]))
    for chosen, expected in [(0, [1]), (-2, [2]), ("all", [1, 2, 3]), ([2, 0], [1, 3])]:
        H = deepcopy(dbn).set_params(output_layers=chosen).transform(iris)
        assert_array_equal(H, np.hstack([features[i] for i in expected]))
    H = dbn.set_params(output_layers=[0, 1]).transform(iris)
    assert len(dbn.get_feature_names_out()) == 9
    low, middle, _ = dbn.rbms_
    assert_array_equal(
        dbn.inverse_transform(H),
        low.inverse_transform(middle.inverse_transform(features[2])),
    )
    with pytest.raises(ValueError, match="numbered 0 to 2"):
        dbn.set_params(output_layers=3).fit(iris)


def test_up_down_that_diverges_or_cannot_go_on_is_refused(iris):
    dbn = DBN(
        [8, 4],
        rbm=ExpRBM(hidden_units="softplus", n_iter=5),
        n_fine_tune_iter=2,
        random_state=0,
    )
    before = dbn.fit(iris).transform(iris)
    with pytest.raises(ValueError, match="Up-down fine-tuning diverged"):
        dbn.set_params(fine_tune_rate_factor=1e4).fit(iris)
    with pytest.raises(ValueError, match="sizes or units have changed"):
        dbn.set_params(layers=[8, 5]).partial_fit(iris)
    assert_array_equal(dbn.transform(iris), before)


def test_up_down_gives_no_weight_to_flags_that_never_vary(X):
    X = np.c_[X, np.zeros(600), np.ones(600)]
    dbn = DBN([4, 3], rbm=BINARY, n_fine_tune_iter=10, random_state=0).fit(X)
    for _ in range(2):
        for layer in (dbn.recognition_[0], dbn.generative_[0]):
            assert layer.components_.any(axis=0).tolist() == [1] * 6 + [0, 0]
        dbn.partial_fit(X)
    back = dbn.inverse_transform(dbn.transform(X))
    assert_allclose(back[:, 6:], X[:, 6:], atol=0.01)
    X[::2, 6] = 1  # once it varies it learns, and a later chunk does not undo that
    dbn.partial_fit(X).partial_fit(X[1::2])
    assert dbn.generative_[0].components_[:, 6].all()


def test_a_stack_too_large_for_memory_is_refused_before_a_layer_trains(
    iris, monkeypatch
):
    monkeypatch.setattr(memory, "_memory_limit", lambda: 10**8)
    monkeypatch.setattr(fit, "run_epochs", None)
    wide = np.resize(iris, (3, 2000))
    for layers, X in [([1000] * 6, iris), ([1000] * 4, wide)]:  # each layer would fit
        with pytest.raises(MemoryError, match=r"stack with 5,000,000 weights"):
            DBN(layers).fit(X)
