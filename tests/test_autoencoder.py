"""A DBN that ends in a short code."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import scale

from sklearn_exprbm import DBN, DBNClassifier, ExpRBM, metrics, units
from sklearn_exprbm._engine.cpu.directed import DirectedLayer
from sklearn_exprbm._training import auto

QUICK = DBN([12, 2], rbm=ExpRBM(n_iter=20), n_fine_tune_iter=5, random_state=0)


def explained(model, X):
    reconstructed = model.inverse_transform(model.transform(X))
    return r2_score(X, reconstructed, multioutput="variance_weighted")


@pytest.mark.parametrize(
    ("X", "layers", "least_gain"),
    [
        (load_digits().data, [64, 2], 0.15),
        (scale(load_breast_cancer().data), [64, 2], 0.02),
        (scale(load_wine().data), [64, 8], -0.02),
        (scale(load_wine().data), [2], -0.02),
    ],
    ids=["images", "long tails", "small table", "one layer"],
)
def test_the_default_code_holds_its_own_against_pca(X, layers, least_gain):
    train, test = train_test_split(X, random_state=0)
    dbn = DBN(layers, random_state=0).fit(train)
    pca = PCA(layers[-1], random_state=0).fit(train)
    assert explained(dbn, test) > explained(pca, test) + least_gain


def test_a_plot_is_centred_and_not_crowded(digits):
    codes = DBN([128, 64, 2], random_state=0).fit_transform(digits)
    z = codes / codes.std(axis=0)
    assert abs(z.mean(axis=0)).max() < 0.2
    assert (np.hypot(*z.T) < 0.25).mean() < 0.1


def test_few_random_bits_are_not_learned_by_heart():
    train, test = np.split(np.random.default_rng(0).random((300, 60)) < 0.3, 2)
    dbn = DBN([64, 4], random_state=0).fit(train)
    assert explained(dbn, test * 1.0) > 0


def test_a_typo_does_not_erase_its_column():
    X = scale(load_wine().data)
    spoiled = X.copy()
    spoiled[0, 6] = 1e6
    dbn = DBN([64, 4], random_state=0).fit(spoiled)
    column = dbn.inverse_transform(dbn.transform(X))[:, 6]
    assert np.median(abs(column - X[:, 6])) < 0.4


def test_a_long_document_does_not_spoil_the_topics():
    rng = np.random.default_rng(0)
    topics = np.arange(600) % 3
    rates = 0.02 + 0.5 * (np.arange(90) % 3 == topics[:, None])
    counts = rng.poisson(rates * rng.lognormal(0, 0.7, (600, 1)))
    counts[0] *= 30
    dbn = DBN([32, 2], random_state=0).fit(csr_array(counts))
    assert dbn.rbms_[0].visible_units_ == "poisson"
    means = dbn.inverse_transform(dbn.transform(counts))
    found = means.reshape(600, 30, 3).sum(axis=1).argmax(axis=1)
    assert (found == topics).mean() > 0.97


def test_a_code_of_ratings_predicts_the_missing_ones():
    rng = np.random.default_rng(0)
    tastes = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 60))
    ratings = tastes + rng.normal(size=(500, 1)) + rng.normal(size=tastes.shape)
    is_missing = rng.random(ratings.shape) < 0.8
    X = np.where(is_missing, np.nan, ratings)
    dbn = DBN([32, 3], random_state=0).fit(X)
    assert dbn.resolved_params_["layers__0__missing_strategy"] == "skip"
    misses = dbn.inverse_transform(dbn.transform(X)) - ratings
    misses_of_means = np.nanmean(X, axis=0) - ratings
    assert misses[is_missing].var() < 0.6 * misses_of_means[is_missing].var()


def test_samples_keep_a_spike():
    X = scale(load_wine().data)
    X[:, 0] = np.maximum(X[:, 0], 0)
    samples = DBN([32, 2], random_state=0).fit(X).sample(1000)
    assert (samples[:, 0] == 0).mean() == pytest.approx((X[:, 0] == 0).mean(), abs=0.1)


BRIEF = ExpRBM(n_iter=2)
BINARY = ExpRBM(hidden_units="bernoulli", n_iter=2)


@pytest.mark.parametrize(
    ("layers", "options", "method", "top_unit", "is_tuned"),
    [
        ([8, 2], {}, "autoencoder", "gaussian", True),
        ([2], {}, "autoencoder", "gaussian", True),
        (
            [8, ExpRBM(2, hidden_units="tanh", n_iter=2)],
            {},
            "autoencoder",
            "tanh",
            True,
        ),
        ([8, 2], {"n_fine_tune_iter": 0}, "autoencoder", "gaussian", False),
        ([8, 8], {"fine_tuning": "autoencoder"}, "autoencoder", "gaussian", True),
        ([8, 8], {}, "up_down", "relu", False),
        ([50, 40], {}, "up_down", "relu", False),
        ([32], {}, "up_down", "relu", False),
        ([8, 2], {"upper_input": "samples"}, "up_down", "relu", False),
        ([8, 2], {"rbm": BINARY}, "up_down", "bernoulli", False),
        ([8, 2], {"fine_tuning": "up_down"}, "up_down", "relu", True),
    ],
)
def test_which_stacks_are_autoencoders(
    bits, layers, options, method, top_unit, is_tuned
):
    dbn = DBN(layers, rbm=BRIEF, random_state=0).set_params(**options)
    dbn.fit(bits[:30, :40])
    used = dbn.get_params() | dbn.resolved_params_
    assert used["fine_tuning"] == method
    assert dbn.rbms_[-1]._state.hidden.to_runs()[0][0] == top_unit
    assert len(dbn.loss_curve_) == used["n_fine_tune_iter"]
    assert bool(dbn.loss_curve_) == is_tuned


def test_a_classifier_keeps_a_narrow_top_layer_as_it_is(digits):
    net = DBNClassifier(DBN([12, 4], rbm=ExpRBM(n_iter=2)), n_iter=1)
    net.fit(digits, digits[:, 20] > 7)
    assert net.dbn_.recognition_ == []
    assert net.resolved_params_["dbn__layers__1__hidden_units"] == "relu"


def test_a_classifier_starts_from_a_frozen_encoder(digits):
    dbn = clone(QUICK).fit(digits)
    net = DBNClassifier(FrozenEstimator(dbn), n_iter=1, learning_rate=1e-9)
    codes = net.fit(digits, digits[:, 20] > 7).transform(digits)
    assert np.corrcoef(codes[:, 0], dbn.transform(digits)[:, 0])[0, 1] > 0.9


def make_rows(kind):
    """Give rows, and the parameters under which they get this kind of visible unit."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(24, 2)) @ rng.normal(size=(2, 5))
    counts = rng.poisson(np.exp(z / 2))
    gaps = np.where(rng.random(z.shape) < 0.3, np.nan, z + rng.normal(size=(24, 1)))
    labels = pd.DataFrame({"a": np.array(list("xyz"))[np.digitize(z[:, 0], [-1, 1])]})
    special = {
        "bernoulli": (z > 0, {}),
        "poisson": (counts, {"visible_units": "poisson"}),
        "multinomial": (counts, {"visible_units": "multinomial"}),
        "ordinal": (z, {"visible_units": units.Ordinal(8, 3)}),
        "categorical": (labels.assign(b=z[:, 1], c=z[:, 2] > 0), {}),
        "missing": (gaps, {"missing_strategy": "draw"}),
        "skipped": (gaps, {"missing_strategy": "skip"}),
    }
    if kind in special:
        return special[kind]
    unit = units.from_function(np.arctan) if kind == "custom" else kind
    return 0.4 / (1 + np.exp(-z)), {"visible_units": unit}


@pytest.mark.parametrize(
    "kind",
    [
        *["bernoulli", "poisson", "multinomial", "ordinal", "categorical"],
        *["gaussian", "tanh", "noisy_tanh", "arcsinh", "symsqu", "softplus", "relu"],
        *["nrelu", "sharp_softplus", "requ", "symqu", "exp", "sinh", "custom"],
        *["missing", "skipped"],
    ],
)
def test_the_gradient_is_that_of_the_score(kind, monkeypatch):
    """The engine's gradient of one batch equals finite differences of ``score``."""
    X, options = make_rows(kind)
    weights = 1.0 + np.arange(len(X)) % 3
    monkeypatch.setattr(auto, "augmentation_strength", lambda *_: 0.0)
    monkeypatch.setattr("sklearn_exprbm._deep.autoencoder._CODE_PENALTY", 0)
    monkeypatch.setattr("sklearn_exprbm._deep.autoencoder._MASKED_SHARE", 0)
    rbm = ExpRBM(hidden_units="softplus", n_iter=5, **options)
    layers = [4, ExpRBM(2, n_iter=5)]
    dbn = DBN(layers, rbm=rbm, n_fine_tune_iter=20, random_state=0).fit(X)

    gradients = []
    monkeypatch.setattr(
        DirectedLayer,
        "learn_upward",
        lambda _, x, rate: gradients.append(x.sum(axis=0)),
    )
    dbn.partial_fit(X, sample_weight=weights)
    # Each bias is listed in the order in which the gradient reaches it.
    encoder = dbn.rbms_[0]._state.encoder
    biases = [rbm.intercept_visible_ for rbm in dbn.generative_]
    biases += [rbm.intercept_hidden_ for rbm in dbn.recognition_[::-1]]
    for bias, gradient in zip(biases, gradients, strict=True):
        sizes = encoder.scale if bias is biases[0] else np.ones(len(bias))
        for j, size in enumerate(sizes):
            scores = []
            for nudge in (1e-4, -2e-4, 1e-4):
                bias[j] += nudge * size
                scores.append(dbn.score(X, sample_weight=weights))
            slope = (scores[0] - scores[1]) / 2e-4
            assert gradient[j] == pytest.approx(slope, rel=2e-3, abs=2e-4)


def test_the_public_weights_are_the_net(digits):
    dbn = clone(QUICK).set_params(layers=[12, 6, 2], n_fine_tune_iter=40).fit(digits)
    *below, top = dbn.recognition_
    rows = digits
    for layer in below:
        rows = np.maximum(rows @ layer.components_.T + layer.intercept_hidden_, 0)
    codes = rows @ top.components_.T + top.intercept_hidden_
    assert_allclose(dbn.transform(digits), codes, rtol=1e-3, atol=1e-3)
    assert_allclose(dbn.transform(digits[:1]), codes[:1], rtol=1e-3, atol=1e-3)

    # Far codes show that no layer but the lowest clips its values.
    rows = codes = 5 * codes
    for layer in dbn.generative_[:0:-1]:
        rows = np.maximum(rows @ layer.components_ + layer.intercept_visible_, 0)
    expected = dbn.generative_[0].inverse_transform(rows)
    assert_allclose(dbn.inverse_transform(codes), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["categorical", "multinomial", "missing", "skipped"])
def test_the_curve_ends_at_the_score(kind):
    X, options = make_rows(kind)
    dbn = clone(QUICK).set_params(rbm=ExpRBM(n_iter=20, **options)).fit(X)
    assert dbn.loss_curve_[-1] == pytest.approx(-dbn.score(X), rel=1e-3)


def test_the_pre_trained_layer_samples_and_imputes(digits):
    X = np.where(np.eye(*digits.shape), np.nan, digits)
    dbn = clone(QUICK).fit(X)
    lowest = dbn.rbms_[0]
    untuned = clone(QUICK).set_params(n_fine_tune_iter=0).fit(X)
    assert_array_equal(lowest.components_, untuned.rbms_[0].components_)
    assert_array_equal(dbn.impute(X), lowest.impute(X))
    before = dbn.sample(5, burn_in=5, random_state=0)
    for layer in (dbn.rbms_[1], *dbn.recognition_, *dbn.generative_):
        layer.intercept_visible_ = layer.intercept_visible_ + 1
    assert_array_equal(dbn.sample(5, burn_in=5, random_state=0), before)


def test_the_bound_is_that_of_the_pre_trained_stack(bits):
    dbn = clone(QUICK).set_params(
        rbm__hidden_units="bernoulli", fine_tuning="autoencoder"
    )
    tuned, untuned = dbn.fit(bits), clone(dbn).set_params(n_fine_tune_iter=0).fit(bits)
    bounds = [metrics.variational_bound(x, bits).value for x in (tuned, untuned)]
    assert bounds[0] == bounds[1]


def test_weights_decide_which_rows_the_code_serves():
    rng = np.random.default_rng(0)
    X = np.kron(np.eye(2), np.ones((200, 3))) * rng.normal(size=(400, 1))
    X += rng.normal(0, 0.05, X.shape)  # Exact zeros would get ordinal units.
    for favoured in (slice(200), slice(200, None)):
        weights = np.full(400, 0.01)
        weights[favoured] = 1
        dbn = DBN([1], n_fine_tune_iter=100, random_state=0).fit(
            X, sample_weight=weights
        )
        errors = metrics.reconstruction_error(dbn, X)
        assert errors[favoured].mean() < errors.mean() / 10


def test_partial_fit_goes_on_fine_tuning(digits):
    dbn = clone(QUICK).fit(digits)
    before, lowest = dbn.score(digits), dbn.rbms_[0].components_
    for chunk in np.split(digits, 3) * 5:
        dbn.partial_fit(chunk)
    assert dbn.score(digits) > before
    assert len(dbn.loss_curve_) == 5 + 15
    assert_array_equal(dbn.rbms_[0].components_, lowest)


def test_a_stream_says_once_that_it_is_not_fine_tuned(digits):
    with pytest.warns(UserWarning, match="Only DBN.fit fine-tunes"):
        dbn = DBN([12, 2]).partial_fit(digits)
    assert dbn.partial_fit(digits).recognition_ == []


def test_a_stream_cannot_change_its_method(digits):
    dbn = clone(QUICK).fit(digits).set_params(fine_tuning="up_down")
    with pytest.raises(ValueError, match="fine_tuning has changed"):
        dbn.partial_fit(digits)


def test_a_search_prefers_the_fine_tuned_net(digits):
    search = GridSearchCV(QUICK, {"n_fine_tune_iter": [0, 30]}, cv=2).fit(digits)
    assert search.best_params_ == {"n_fine_tune_iter": 30}


def test_threads_do_not_change_the_code(digits):
    nets = [clone(QUICK).set_params(layers=[130, 2], rbm__n_threads=n) for n in (1, 3)]
    assert_array_equal(*(net.fit_transform(digits) for net in nets))
