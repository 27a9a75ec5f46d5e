"""What every fit has in common: curves, stopping, Ctrl-C, callbacks, and failing."""

import pickle
import sys
import threading

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from packaging.version import parse as parse_version
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from sklearn_exprbm import DBN, DBNClassifier, DBNRegressor, ExpRBM, RBMImputer, metrics
from sklearn_exprbm._inference.sampling.sampler import Sampler
from sklearn_exprbm._training import fit
from sklearn_exprbm._utils.progress import Progress

RBM = ExpRBM(12, n_iter=4, algorithm="pcd", random_state=0)
CODER = DBN([12, 8], rbm=RBM, n_fine_tune_iter=3, random_state=0)
TUNED = clone(CODER).set_params(fine_tuning="up_down")
CLASSIFIER = DBNClassifier(TUNED, n_iter=5, random_state=0)
# Each with the epochs of all its stages.
TRAINERS = [(RBM, 4), (RBMImputer(RBM), 4), (TUNED, 11), (CODER, 11), (CLASSIFIER, 16)]
every_trainer = pytest.mark.parametrize(
    ("model", "n_epochs"), TRAINERS, ids=[type(m).__name__ for m, _ in TRAINERS]
)
needs_callbacks = pytest.mark.skipif(
    parse_version(sklearn.__version__) < parse_version("1.10"),
    reason="needs the callbacks of scikit-learn 1.10",
)
try:
    from sklearn.callback import AutoPropagatedCallbackMixin, FitCallback

    CALLBACK_BASES = (AutoPropagatedCallbackMixin, FitCallback)
except ImportError:
    CALLBACK_BASES = ()


@pytest.fixture(scope="module")
def data(digits):
    """Rows with missing values, so that taking statistics uses random numbers."""
    X = np.where(np.eye(100, 64), np.nan, digits[:100])
    return X, digits[:100, 20] > 7


def curves(model):
    """List the loss curves of all the stages, in the order of training."""
    inner = [getattr(model, name) for name in ("rbm_", "dbn_") if hasattr(model, name)]
    stages = [*inner, *getattr(model, "rbms_", [])]
    own = getattr(model, "loss_curve_", [])
    return [loss for stage in stages for loss in curves(stage)] + own


def output(model, X):
    return getattr(model, "predict_proba" if is_classifier(model) else "transform")(X)


@pytest.mark.parametrize(
    "model", [RBM, TUNED, CODER], ids=["rbm", "up-down", "autoencoder"]
)
def test_the_curves_are_the_errors_on_the_rows(digits, model):
    X, X_val, weights = digits[:200], digits[200:], np.arange(400) % 3
    plain = clone(model).fit(X)
    watched = clone(model).fit(X, X_val=X_val, sample_weight_val=weights)
    assert plain.validation_curve_ == []
    assert watched.loss_curve_ == plain.loss_curve_
    assert watched.loss_curve_[-1] == pytest.approx(-watched.score(X), rel=1e-4)
    expected = -watched.score(X_val, sample_weight=weights)
    assert watched.validation_curve_[-1] == pytest.approx(expected, rel=1e-4)
    n_epochs = len(watched.partial_fit(X).loss_curve_)
    assert np.isnan(watched.validation_curve_).tolist() == [0] * (n_epochs - 1) + [1]


def test_each_layer_is_validated_on_the_features_below(digits):
    dbn = clone(CODER).fit(digits[:200], X_val=digits[200:])
    low, top = dbn.rbms_
    expected = -top.score(low.transform(digits[200:]))
    assert top.validation_curve_[-1] == pytest.approx(expected, rel=1e-4)


def test_supervised_validation_is_the_loss_on_the_rows(digits):
    (X, X_val), y = np.split(digits, 2), np.where(digits[:, 20] > 7, "dark", "light")
    net = clone(CLASSIFIER).fit(X, y[:300], X_val=X_val, y_val=y[300:])
    expected = log_loss(y[300:], net.predict_proba(X_val))
    assert net.validation_curve_[-1] == pytest.approx(expected, rel=1e-4)
    assert len(net.dbn_.validation_curve_) == 3
    t, t_val = np.split(100 * digits[:, 20], 2)
    net = DBNRegressor(TUNED, n_iter=5).fit(X, t, X_val=X_val, y_val=t_val)
    expected = np.mean((net.predict(X_val) - t_val) ** 2) / t.var() / 2
    assert net.validation_curve_[-1] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", ["rbm", "up-down", "autoencoder", "back-propagation"])
def test_early_stopping_watches_x_val_and_holds_out_nothing(digits, kind):
    X, y = digits[:40], np.arange(40) % 2
    options = {"n_iter": 3000, "n_iter_no_change": 4, "tol": 0, "random_state": 0}
    rbm, extra = ExpRBM(32, **options), {"X_val": digits[40:]}
    dbn = DBN([32, 8], rbm=rbm, n_fine_tune_iter=3000, random_state=0)
    model = {
        "rbm": rbm,
        "up-down": clone(dbn).set_params(fine_tuning="up_down"),
        "autoencoder": dbn,
        "back-propagation": DBNClassifier(TUNED, early_stopping=True, **options),
    }[kind]
    if kind == "back-propagation":
        extra["y_val"] = np.arange(560) % 2
    curve = model.fit(X, y, **extra).validation_curve_
    assert np.argmin(curve) == len(curve) - 5
    if kind != "back-propagation":
        assert model.loss_curve_[-1] == pytest.approx(-model.score(X), rel=1e-4)


@pytest.mark.parametrize(
    ("model", "extra", "message"),
    [
        (RBM, {"X_val": np.ones((3, 5))}, "In X_val.* 5 features"),
        (RBM, {"sample_weight_val": [1]}, "X_val is not"),
        (TUNED, {"X_val": np.ones((1, 64)), "sample_weight_val": [0]}, "is zero"),
        (CLASSIFIER, {"X_val": np.ones((1, 64))}, "given together"),
        (CLASSIFIER, {"X_val": np.ones((1, 64)), "y_val": [7]}, "the label 7"),
        (CLASSIFIER, {"X_val": np.ones((1, 64)), "y_val": [0, 1]}, "In X_val"),
    ],
)
def test_bad_validation_rows(data, model, extra, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(*data, **extra)


@every_trainer
def test_ctrl_c_in_any_epoch_keeps_the_work_so_far(data, model, n_epochs, monkeypatch):
    whole = curves(clone(model).fit(*data))
    assert len(whole) == n_epochs
    for n_done in range(n_epochs):
        calls = iter(range(n_done + 1))

        def advance(self, n, calls=calls, n_done=n_done):  # an epoch is one batch
            if next(calls, None) == n_done:
                raise KeyboardInterrupt

        monkeypatch.setattr(Progress, "advance", advance)
        stopped = clone(model)
        with pytest.raises(KeyboardInterrupt):
            stopped.fit(*data)
        if is_classifier(model) and n_done <= 11:  # It has learned nothing of y yet.
            assert not hasattr(stopped, "classes_")
            continue
        assert curves(stopped) == whole[:n_done]
        loaded = pickle.loads(pickle.dumps(stopped))
        assert np.isfinite(output(loaded, data[0])).all()


def test_ctrl_c_between_layers_keeps_those_below(data, monkeypatch):
    expected, prepare = clone(TUNED).fit(*data), fit.initialize
    calls = iter(range(9))

    def prepare_or_stop(*arguments):
        if next(calls) == 1:
            raise KeyboardInterrupt
        return prepare(*arguments)

    monkeypatch.setattr(fit, "initialize", prepare_or_stop)
    with pytest.raises(KeyboardInterrupt):
        (dbn := clone(TUNED)).fit(*data)
    assert_array_equal(dbn.rbms_[0].components_, expected.rbms_[0].components_)
    assert [rbm.n_iter_ for rbm in dbn.partial_fit(data[0]).rbms_] == [5, 1]


def test_ctrl_c_in_pre_training_keeps_a_fitted_classifier(data, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    net = clone(CLASSIFIER).fit(*data)
    saved = pickle.dumps(net)
    monkeypatch.setattr(Progress, "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        net.fit(*data)
    assert pickle.dumps(net) == saved


class Recorder(*CALLBACK_BASES):
    """A callback that reaches every inner estimator, and can stop the last stage."""

    max_propagation_depth = None

    def __init__(self, stop_at=None):
        self.events, self.models, self.stop_at = [], [], stop_at

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context, *, fitted_estimator=None):
        self.events.append(context.task_name)

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append("end")
        if context.task_name == "epoch":
            self.models.append(fitted_estimator)
            return len(self.models) == self.stop_at


@needs_callbacks
@every_trainer
def test_callbacks_see_each_epoch_and_change_nothing(data, model, n_epochs):
    plain, recorder = clone(model).fit(*data), Recorder()
    pipeline = make_pipeline(clone(model)).set_callbacks(recorder).fit(*data)
    assert_array_equal(output(pipeline[0], data[0]), output(plain, data[0]))
    first, *tasks, last = recorder.events
    assert (first, last) == ("setup", "teardown")
    assert (tasks.count("epoch"), tasks.count("end")) == (n_epochs, len(tasks) / 2)
    assert [fitted.n_iter_ for fitted in recorder.models[:4]] == [1, 2, 3, 4]
    assert recorder.models[-1].loss_curve_[-1] == curves(plain)[-1]


@needs_callbacks
@every_trainer
def test_a_callback_stops_training_at_the_model_that_it_saw(data, model, n_epochs):
    recorder = Recorder(stop_at=n_epochs - 1)
    stopped = clone(model).set_callbacks(recorder).fit(*data)
    assert len(curves(stopped)) == n_epochs - 1
    seen, stopped = recorder.models[-1], getattr(stopped, "rbm_", stopped)
    assert_allclose(output(seen, data[0]), output(stopped, data[0]), atol=1e-5)


@needs_callbacks
@pytest.mark.parametrize("outer", [RBMImputer, lambda rbm: DBN([4, 4], rbm=rbm)])
def test_an_inner_estimator_is_scored_on_its_own_rows(iris, outer):
    from sklearn.callback import ScoringMonitor

    monitor = ScoringMonitor(scoring_train={"score": metrics.scorer()})
    model = outer(clone(RBM).set_callbacks(monitor)).fit(iris, np.zeros(150))
    rows = monitor.get_logs().train_scores
    scores = [-row["score"] for row in rows if row["task_name"] == "epoch"]
    assert_allclose(scores, curves(model), rtol=1e-3)


@needs_callbacks
@pytest.mark.parametrize("model", [RBM, RBMImputer(RBM), CODER, CLASSIFIER], ids=type)
def test_routing_takes_weights_and_validation_rows_to_a_monitor(data, model):
    from sklearn.callback import ScoringMonitor

    X, y = data
    scoring = "accuracy" if is_classifier(model) else {"score": metrics.scorer()}
    extra = {"X_val": X[:30]} | ({"y_val": y[:30]} if is_classifier(model) else {})
    with sklearn.config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(scoring_val=scoring)
        model = clone(model).set_callbacks(monitor).fit(X, y, **extra)
        clone(model).set_callbacks().fit(X, y, np.arange(100) % 3, **extra)
    *_, last = monitor.get_logs().val_scores
    expected = getattr(model, "rbm_", model).score(X[:30], y[:30])
    assert last.get("score", last.get("accuracy")) == pytest.approx(expected)


@needs_callbacks
def test_a_model_that_a_callback_saw_can_go_on(iris):
    pd = pytest.importorskip("pandas")
    dbn, recorder = (
        clone(TUNED).fit(pd.DataFrame(iris, columns=list("abcd"))),
        Recorder(),
    )
    recorder.max_propagation_depth = 0
    dbn.set_callbacks(recorder, Recorder()).fit(iris)
    seen = pickle.loads(pickle.dumps(recorder.models[0]))
    assert len(seen.partial_fit(iris).loss_curve_) == 2


def test_ctrl_c_is_not_hidden_by_divergence(iris, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "advance", interrupt)
    rbm = clone(RBM).set_params(learning_rate=1e38, batch_size=10)
    with pytest.raises(KeyboardInterrupt):
        rbm.fit(iris)
    assert not hasattr(rbm, "components_")


def test_an_imputer_calls_the_fit_of_its_rbm(iris):
    class Marked(ExpRBM):
        def fit(self, *data, **named):
            self.was_called_ = True
            return super().fit(*data, **named)

    assert RBMImputer(Marked(2, n_iter=1)).fit(iris).rbm_.was_called_


@needs_callbacks
def test_callbacks_are_torn_down_after_an_error(data):
    recorder = Recorder()
    rbm = clone(RBM).set_params(learning_rate=1e30).set_callbacks(recorder)
    with pytest.raises(ValueError, match="diverged"):
        rbm.fit(*data)
    assert recorder.events[-1] == "teardown"


@pytest.mark.parametrize(
    ("model", "bad"),
    [
        (RBM, {"learning_rate": 1e30}),
        (RBMImputer(RBM), {"rbm__learning_rate": 1e30}),
        (TUNED, {"layers__1__learning_rate": 1e30}),
        (TUNED, {"fine_tune_rate_factor": 1e30}),
        (CLASSIFIER, {"learning_rate": 1e30}),
    ],
)
def test_no_thread_ever_sees_a_trace_of_a_failed_fit(data, model, bad):
    X, y = data
    model = clone(model).fit(X, y).set_params(**bad)
    before, saved, traces = dict(vars(model)), pickle.dumps(model), set()

    def look(*_):
        traces.update(k for k, x in before.items() if vars(model).get(k, look) is not x)

    sys.setprofile(look)  # at each call, where another thread might run
    try:
        with pytest.raises(ValueError, match="diverged"):
            model.fit(X[:, :30], y)
    finally:
        sys.setprofile(None)
    assert not traces
    assert pickle.dumps(model) == saved


def test_a_failed_sample_does_not_rewind_the_draws_of_another_thread(iris, monkeypatch):
    rbm, draws = clone(RBM).fit(iris), []

    def fail_after_others_have_drawn(*_):
        other = threading.Thread(target=lambda: draws.append(rbm.gibbs(iris)))
        other.start()
        other.join()
        raise KeyboardInterrupt

    monkeypatch.setattr(Sampler, "from_scratch", fail_after_others_have_drawn)
    with pytest.raises(KeyboardInterrupt):
        rbm.sample()
    draws += [rbm.gibbs(iris), rbm.gibbs(iris)]
    assert len(np.unique(draws, axis=0)) == 3


def test_edited_and_assigned_weights_are_obeyed(iris):
    # Doubling a unit of the linear start would be taken for divergence.
    rbm = clone(RBM).set_params(hidden_units="relu", init="uniform").fit(iris)
    rbm.transform(iris)
    rbm.components_[0] *= 2
    rbm.intercept_hidden_ = rbm.intercept_hidden_ + 1
    expected = np.maximum(iris @ rbm.components_.T + rbm.intercept_hidden_, 0)
    for model in (rbm, pickle.loads(pickle.dumps(rbm))):
        assert_allclose(model.transform(iris[:9]), expected[:9], atol=1e-9)
        assert_allclose(model.transform(iris), expected, atol=1e-5)  # in float32
    rbm.set_params(learning_rate=1e-12).partial_fit(iris)
    assert_allclose(rbm.transform(iris), expected, atol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda rbm, X: rbm.partial_fit(X),
        lambda rbm, X: DBN([2, 2], rbm=rbm).partial_fit(X),
        lambda rbm, X: make_pipeline(rbm.set_params(warm_start=True)).fit_transform(X),
    ],
)
def test_warnings_point_at_the_caller(bits, call):
    rbm = ExpRBM(2, hidden_units="tanh", n_iter=1).fit(bits)
    with pytest.warns(UserWarning, match="Name the units|set visible_units") as caught:
        call(rbm, np.r_[bits[:1], 5 * bits[:1]])
    assert {warning.filename for warning in caught} == {__file__}
