"""The classifier and the regressor."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import make_friedman1
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score

from sklearn_exprbm import DBN, DBNClassifier, DBNRegressor, ExpRBM, units

SPECIES = np.array(["setosa", "versicolor", "virginica"])[np.arange(150) // 50]


def small(kind=DBNClassifier, **options):
    dbn = DBN([32, 16], rbm=ExpRBM(n_iter=50))
    return kind(**{"dbn": dbn, "learning_rate": 0.01, "random_state": 0} | options)


@pytest.mark.parametrize("pretrain", [True, False])
def test_a_table_with_missing_values_and_text_labels(iris, pretrain):
    frame = pd.DataFrame(iris * 1e6, columns=list("abcd")).assign(
        c=np.where(iris[:, 2] > 4.8, "long", "short")
    )
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)
    classifier = small(pretrain=pretrain).fit(
        frame[::2], pd.Series(SPECIES[::2], dtype="category")
    )
    assert classifier.score(frame[1::2], SPECIES[1::2]) > 0.88
    assert_allclose(classifier.predict_proba(frame).sum(axis=1), 1)
    assert (classifier.dbn_.rbms_[0].n_iter_ > 0) == pretrain


def test_a_custom_unit_learns_a_curve():
    x = np.linspace(-3, 3, 400)[:, None]
    rbm = ExpRBM(hidden_units=units.from_function(np.arctan), n_iter=5)
    regressor = small(
        DBNRegressor, dbn=DBN([32, 32], rbm=rbm), noise=0.1, alpha=0, n_iter=300
    )
    assert regressor.fit(x, np.cos(2 * x[:, 0])).score(x, np.cos(2 * x[:, 0])) > 0.95


def test_targets_on_any_scale(iris):
    X, y = (
        iris[:, :2],
        np.c_[iris[:, 2] * 1e-100, iris[:, 3] * 1e9 + 1e12, np.full(150, 7)],
    )
    predicted = small(DBNRegressor).fit(X, y).predict(X)
    assert r2_score(y[:, :2], predicted[:, :2], multioutput="raw_values").min() > 0.7
    assert (predicted[:, 2] == 7).all()


def test_targets_are_learnt_where_pretraining_finds_nothing():
    X, y = make_friedman1(600, random_state=0)  # its columns are independent
    regressor = small(DBNRegressor, dbn=DBN([64, 64])).fit(X[:400], y[:400])
    assert regressor.score(X[400:], y[400:]) > 0.6  # dead units would give 0


def test_the_net_starts_as_the_pretrained_one(iris, monkeypatch):
    monkeypatch.setattr("sklearn_exprbm._deep.backpropagation._MIN_SIGNAL", -1)
    regressor = small(DBNRegressor, learning_rate=1e-30, n_iter=1)
    monkeypatch.setattr(
        "sklearn_exprbm._deep.supervised._gain_under_noise",
        lambda layer, below: layer.encoder.gain,
    )
    regressor.set_params(dbn__rbm__hidden_units="gaussian").fit(iris, iris[:, 0])
    regressor._parameters[-1] = (np.eye(16)[:, :1], np.zeros(1))
    outputs = (regressor.predict(iris) - iris[:, 0].mean()) / iris[:, 0].std()
    assert_allclose(outputs, regressor.dbn_.transform(iris)[:, 0], atol=1e-4)


def test_a_frozen_dbn_is_the_start_and_is_not_changed(iris):
    dbn = DBN([32], rbm=ExpRBM(n_iter=50), random_state=0).fit(iris)
    saved, classifier = pickle.dumps(dbn), small(dbn=FrozenEstimator(dbn))
    assert cross_val_score(classifier, iris, SPECIES, cv=3).mean() > 0.9
    before = classifier.fit(iris[::5], SPECIES[::5]).predict_proba(iris)
    assert_array_equal(classifier.dbn_.transform(iris), dbn.transform(iris))
    assert pickle.dumps(dbn) == saved
    dbn.fit(iris[:50])
    assert_array_equal(classifier.predict_proba(iris), before)


def test_rows_beyond_a_frozen_dbns_units_give_a_warning(bits):
    dbn = FrozenEstimator(DBN([4], rbm=ExpRBM(n_iter=1), n_fine_tune_iter=1).fit(bits))
    with pytest.warns(UserWarning, match="fitted on other rows"):
        small(dbn=dbn, n_iter=1).fit(50 * bits, bits[:, 20])


@pytest.mark.parametrize("dtype", ["Int64", object, "category"])
def test_labels_come_back_as_they_were(iris, dtype):
    y = pd.Series(2**60 + np.arange(150) // 50, dtype=dtype)
    classifier = small(n_iter=1).fit(iris.astype(np.float32), y)
    assert classifier.classes_.tolist() == y.unique().tolist()
    assert classifier.predict_proba(iris.astype(np.float32)).dtype == np.float32
    with pytest.raises(ValueError, match="y has missing values"):
        classifier.fit(iris[:2], ["a", None])


def test_a_rare_class_is_never_held_out_whole(iris):
    options = {
        "early_stopping": True,
        "validation_fraction": 0.9,
        "class_weight": "balanced",
    }
    assert (
        small(**options).fit(iris[:51], SPECIES[:51]).predict(iris[50:51])
        == SPECIES[50]
    )


def test_weights_shift_the_probabilities():
    X, y = np.zeros((100, 1)), np.arange(100) < 20
    chances = [
        small(**options).fit(X, y, sample_weight=weights).predict_proba(X[:1])[0, 1]
        for options, weights in [
            ({}, None),
            ({"class_weight": "balanced"}, 1 + y),
            ({"class_weight": {True: 12}}, None),
            ({}, 1 + 5 * y),
        ]
    ]
    assert_allclose(chances, [0.2, 0.5, 0.75, 0.6], atol=0.05)


def test_rows_of_zero_weight_are_ignored(iris):
    X, y = np.r_[iris, 1e6 * iris], np.r_[iris[:, 0], np.full(150, 1e9)]
    weighted = small(DBNRegressor).fit(X, y, sample_weight=np.arange(300) < 150)
    assert_allclose(
        weighted.predict(iris), small(DBNRegressor).fit(iris, iris[:, 0]).predict(iris)
    )


def test_early_stopping_keeps_the_best_epoch(digits):
    y = np.random.default_rng(0).integers(2, size=600)
    options = {"noise": 0, "alpha": 0, "n_iter": 100}
    stopped = small(early_stopping=True, n_iter_no_change=5, **options).fit(digits, y)
    assert np.argmin(stopped.validation_curve_) == stopped.n_iter_ - 6
    assert log_loss(y, stopped.predict_proba(digits)) > 0.6
    X_val, y_val = digits[400:], y[400:]
    stopped.fit(digits[:400], y[:400], X_val=X_val, y_val=y_val)
    loss = log_loss(y_val, stopped.predict_proba(X_val))
    assert loss == pytest.approx(min(stopped.validation_curve_), rel=1e-4)
    assert log_loss(y, small(**options).fit(digits, y).predict_proba(digits)) < 0.3


@pytest.mark.parametrize("batch_size", [50, None])
def test_threads_and_storage_change_nothing(bits, batch_size):
    y, options = bits[:, 20], {"n_iter": 3, "batch_size": batch_size}
    one = small(n_threads=1, **options).fit(bits, y).predict_proba(bits)
    many = small(n_threads=3, **options).fit(csr_array(bits), y).predict_proba(bits)
    assert_allclose(many, one, atol=1e-5)


def test_dropout_leaves_x_alone_and_raises_the_training_loss(bits):
    X = bits.astype(np.float32)
    plain, dropped = (
        small(dropout=share, n_iter=20).fit(X, bits[:, 20]) for share in (0, 0.5)
    )
    assert dropped.loss_curve_[-1] > 2 * plain.loss_curve_[-1]
    assert_array_equal(X, bits)


def test_a_grid_reaches_an_absent_dbn(iris, capsys):
    grid = {"dbn__layers": [(1,), (32,)], "dbn__rbm__n_iter": [5]}
    search = GridSearchCV(DBNClassifier(random_state=0, verbose=1), grid, cv=2).fit(
        iris, SPECIES
    )
    assert search.best_params_["dbn__layers"] == (32,)
    assert "loss=" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rate": 1e30}, "diverged in epoch"),
        ({"learning_rate": 100}, "diverged in epoch 5: the loss is"),
        ({"class_weight": {"virginica": -1}}, "Each class_weight"),
        ({"dbn": ExpRBM()}, "dbn must be"),
        ({"dropout": 1}, "dropout must be"),
        ({"class_weight": "even"}, "class_weight must be"),
    ],
)
def test_a_refusal_leaves_the_model_as_it_was(iris, options, message):
    classifier = small(n_iter=5).fit(iris, SPECIES)
    before = classifier.predict_proba(iris)
    with pytest.raises(ValueError, match=message):
        classifier.set_params(**options).fit(iris[50:], SPECIES[50:])
    assert_array_equal(classifier.predict_proba(iris), before)


def test_transform_gives_what_the_linear_output_layer_sees(iris):
    X, y = iris[:, :3], iris[:, 3]
    net = small(DBNRegressor, dbn=DBN([9, 5], rbm=ExpRBM(n_iter=5))).fit(X, y)
    H = net.transform(X)
    assert list(net.get_feature_names_out()) == [f"dbnregressor{i}" for i in range(5)]
    design = np.c_[H, np.ones(len(H))]
    weights = np.linalg.lstsq(design, net.predict(X), rcond=None)[0]
    assert_allclose(design @ weights, net.predict(X), atol=1e-6)
    assert abs(H - net.dbn_.transform(X)).max() > 0.1


@pytest.fixture(scope="module")
def without_gaps():
    """Return a complete table, and a frozen net that has never seen a gap."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 3))).add_prefix("x")
    X["label"] = rng.choice(list("abc"), 900)
    X["number"] = X["x0"] + rng.normal(size=900)
    return X, FrozenEstimator(DBN(random_state=0).fit(X[:600]))


@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("column", ["number", "label"])
def test_a_net_learns_from_which_cells_are_missing(without_gaps, column, is_frozen):
    X, frozen = without_gaps
    X = X.copy()
    dbn = frozen if is_frozen else None
    rng = np.random.default_rng(1)
    y = rng.random(900) < 0.5
    X[column] = X[column].mask(rng.random(900) < np.where(y, 0.9, 0.1))
    net = DBNClassifier(dbn, random_state=0).fit(X[:600], y[:600])
    assert net.score(X[600:], y[600:]) > 0.85
    assert_allclose(net.predict_proba(X[:1]), net.predict_proba(X)[:1], atol=1e-6)


def test_a_regressor_follows_a_trend_beyond_the_training_range():
    rng = np.random.default_rng(1)
    X = np.c_[np.arange(800), rng.normal(size=(800, 2))]
    y = X @ [0.02, 1, -1] + 0.1 * rng.normal(size=800)
    net = DBNRegressor(random_state=0).fit(X[:600], y[:600])
    assert net.score(X[600:], y[600:]) > 0.9
