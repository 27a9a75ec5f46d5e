"""Training on a real cluster: worker processes on loopback."""

import os
import pickle
import signal
import warnings
from functools import partial

import cloudpickle
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.datasets import load_digits

from sklearn_exprbm import DBN, ExpRBM, RBMImputer, TabularRBM
from sklearn_exprbm.dask import _averaging, _cluster, _tasks, fit, transform
from sklearn_exprbm.dask._dataset import ShardedDataset
from sklearn_exprbm.dask._shards import Shards

X, y = load_digits(return_X_y=True)
SORTED = X[np.argsort(y, kind="stable")]
# The linear start would leave the workers nothing to learn.
RBM = ExpRBM(24, n_iter=12, batch_size=10, init="uniform", random_state=0)
QUICK = ExpRBM(8, n_iter=2, batch_size=20, init="uniform", random_state=0)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **_cluster.LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def serial():
    return clone(RBM).fit(X)


def in_blocks(rows, sizes=(450, 450, 450, 447)):
    return da.from_array(rows, chunks=(sizes, -1))


def with_unknown_sizes():
    padded = da.from_array(np.vstack([X, -np.ones((300, 64))]), chunks=(700, 32))
    return padded[padded[:, 0] >= 0]


@pytest.mark.parametrize(
    "make",
    [
        partial(in_blocks, X, (1797,)),
        partial(in_blocks, SORTED, (0, 1500, 3, 0, 294)),
        with_unknown_sizes,
        lambda: in_blocks(SORTED).map_blocks(csr_array),
    ],
    ids=["one block", "sorted, uneven and empty", "unknown sizes", "sparse"],
)
def test_any_blocks_come_near_the_serial_quality(client, serial, make):
    rbm = fit(clone(RBM), make(), batches_per_round=45)
    # The half as many steps would cost a serial fit 18%.
    assert rbm.score(X) == pytest.approx(serial.score(X), rel=0.13)
    assert rbm.n_iter_ == len(rbm.loss_curve_) == 12
    seen = vars(rbm._state.encoder.statistics)
    for name, value in vars(serial._state.encoder.statistics).items():
        assert_allclose(seen[name], value, err_msg=name)
    assert_allclose(
        rbm._state.statistics.hidden, rbm.transform(X).mean(axis=0), atol=0.1
    )
    assert b"dask" not in pickle.dumps(rbm)


@pytest.mark.parametrize(("shuffle", "difference"), [(True, 0), (False, 5)])
def test_the_shuffle_mixes_the_classes(client, shuffle, difference):
    labels = in_blocks(np.sort(y)[:, None], (900, 897))
    shards = Shards(_cluster.Cluster(client), labels, shuffle, 0, 10)
    first, second = client.gather(shards.futures)
    assert second.mean() - first.mean() == pytest.approx(difference, abs=0.4)


def test_the_automatic_settings_make_up_for_the_fewer_steps(client):
    rbm = ExpRBM(8, batch_size=8, random_state=0)
    serial, averaged = clone(rbm).fit(X), fit(rbm, in_blocks(X, (900, 897)))
    assert (serial.n_iter_, averaged.n_iter_) == (15, 18)
    assert averaged.score(X) == pytest.approx(serial.score(X), rel=0.05)
    assert averaged.learning_rate_ == pytest.approx(serial.learning_rate_ * 2**0.5)


def test_a_round_is_the_row_weighted_average_of_workers_with_their_own_seeds(
    client, monkeypatch
):
    workers, fold = [], _cluster.Cluster.fold

    def spy(self, merge, parts):
        if merge is _tasks.average_models:
            workers[:] = client.gather(parts)
        return fold(self, merge, parts)

    monkeypatch.setattr(_cluster.Cluster, "fold", spy)
    rbm = clone(QUICK).set_params(algorithm="pcd", batch_size=1)
    fit(rbm, in_blocks(np.eye(5), (1, 1, 1, 2)))  # a round spans two shards of a worker
    assert [worker.weight for worker in workers] in ([2, 3], [3, 2])
    assert workers[0].state.seed != workers[1].state.seed
    weights = [worker.weight * worker.model.weights.T / 5 for worker in workers]
    assert_allclose(rbm.components_, sum(weights), atol=1e-6)
    assert rbm._state.optimizer.chains["hidden"].any()


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_killed_worker_changes_nothing(client, monkeypatch):
    rbm = clone(QUICK).set_params(algorithm="pcd", n_iter=3)
    expected = fit(clone(rbm), in_blocks(X), batches_per_round=8)
    pids, submit, calls = client.run(os.getpid), _averaging.AveragingTrainer._submit, []

    def submit_and_kill(*arguments):
        calls.append(submit(*arguments))
        if len(calls) == 2:
            os.kill(min(pids.values()), signal.SIGKILL)
        return calls[-1]

    monkeypatch.setattr(_averaging.AveragingTrainer, "_submit", submit_and_kill)
    monkeypatch.setattr(_averaging, "_ROUNDS_PER_GRAPH", 12)  # nor does a new graph
    fit(rbm, in_blocks(X), batches_per_round=8)
    assert_array_equal(rbm.components_, expected.components_)
    client.wait_for_workers(2)
    assert client.run(os.getpid) != pids


def test_it_warns_while_there_is_no_worker_and_goes_on(monkeypatch):
    options = {"n_workers": 0, "processes": False, "protocol": "tcp://"}
    monkeypatch.setattr(_cluster, "_PATIENCE", 0.2)
    with (
        LocalCluster(**options, **_cluster.LOOPBACK) as local,
        Client(local, set_as_default=False) as client,
        warnings.catch_warnings(action="ignore"),
    ):
        heard = []

        def add_a_worker(message, *_):
            heard.append(str(message))
            local.scale(1)

        warnings.filterwarnings("always", "The Dask cluster has no workers")
        warnings.showwarning = add_a_worker
        cluster = _cluster.Cluster(client)
        assert heard
        local.scale(0)
        local.sync(local._correct_state)
        heard.clear()
        assert cluster.fetch(cluster.share(7)) == 7
        assert heard


def test_the_estimators_own_fit_points_here():
    with pytest.warns(UserWarning, match="sklearn_exprbm.dask.fit"):
        clone(QUICK).fit(in_blocks(X))


def test_divergence_is_the_serial_error_and_loses_nothing(client, serial):
    wild = pickle.loads(pickle.dumps(serial)).set_params(
        solver="sgd", learning_rate=1e30
    )
    with pytest.raises(ValueError, match="diverged") as expected:
        clone(wild).fit(X)
    with pytest.raises(ValueError, match="diverged") as raised:
        fit(wild, in_blocks(X))
    assert str(raised.value) == str(expected.value)
    assert_array_equal(wild.components_, serial.components_)


@pytest.mark.parametrize("to_block", [np.asarray, csr_array])
def test_the_linear_start_is_that_of_a_local_fit(client, to_block):
    rbm = ExpRBM(3, n_iter=1, learning_rate=1e-12, random_state=0)
    spread = fit(clone(rbm), in_blocks(SORTED, (1500, 3, 294)).map_blocks(to_block))
    assert spread.resolved_params_["init"] == "linear"
    assert_allclose(spread.components_, rbm.fit(SORTED).components_, atol=1e-5)


def test_the_units_and_the_random_components_are_those_of_a_local_fit(client):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.normal(size=900), rng.lognormal(0, 2, 900)]
    rbm = ExpRBM(80, n_iter=1, random_state=0)
    spread = fit(clone(rbm), in_blocks(rows, (600, 300)))
    assert spread.visible_units_ == rbm.fit(rows).visible_units_
    assert_allclose(spread.components_[38:], rbm.components_[38:], atol=1e-6)


def test_warm_starts_early_stopping_and_the_bar(client, capsys):
    rbm = clone(QUICK).fit(X)
    before = rbm.score(X)
    rbm.set_params(warm_start=True, n_iter=50, n_iter_no_change=2, tol=0.5, verbose=1)
    assert fit(rbm, in_blocks(X)).n_iter_ == 5
    assert "epoch 3/50" in capsys.readouterr().err
    assert rbm.partial_fit(X).score(X) > before


@pytest.mark.parametrize("kind", [ExpRBM, TabularRBM])
def test_a_warm_start_keeps_the_weights_of_binned_columns(client, kind, iris):
    frame = pd.DataFrame(iris, columns=list("abcd"))
    frame["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(99 * frame["c"], "D")
    rbm = kind(8, visible_units="ordinal", n_iter=20, random_state=0).fit(frame)
    before = rbm.components_.copy()
    rbm.set_params(warm_start=True, n_iter=1, learning_rate=1e-7)
    fit(rbm, dd.from_pandas(frame, npartitions=2))
    assert_allclose(rbm.components_, before, atol=1e-3)


def test_a_reader_that_has_inferred_cells_can_go_to_another_worker():
    """Dask moves a reader only now and then, so this test does it by hand."""
    rows = np.where(np.random.default_rng(0).random((60, 64)) < 0.1, np.nan, X[:60])
    below = clone(QUICK).fit(rows)._fitted()
    data = ShardedDataset(rows, None, _tasks.Reader(np.nan), "auto")
    reader = data.above(below.state.schema, below.inference, seed=None).reader
    features = reader.open(rows).table.numbers[:]
    moved = pickle.loads(cloudpickle.dumps(reader))
    assert_array_equal(moved.open(rows).table.numbers[:], features)


def test_ctrl_c_keeps_the_last_checkpoint(client, monkeypatch):
    rbm = clone(QUICK).set_params(learning_rate_schedule="constant", n_iter=1)
    expected = fit(clone(rbm), in_blocks(X), batches_per_round=20)
    submit = _averaging.AveragingTrainer._submit

    def submit_once(self, *arguments):
        if self.history.losses:
            raise KeyboardInterrupt
        return submit(self, *arguments)

    monkeypatch.setattr(_averaging.AveragingTrainer, "_submit", submit_once)
    with pytest.raises(KeyboardInterrupt):
        fit(rbm.set_params(n_iter=5), in_blocks(X), batches_per_round=20)
    assert_array_equal(rbm.components_, expected.components_)


@pytest.mark.filterwarnings("ignore:.*Only DBN.fit fine-tunes")
@pytest.mark.parametrize("upper_input", ["means", "samples"])
def test_a_dbn_comes_near_a_serial_pre_training(client, upper_input):
    # Only a serial fit would go on to fine-tune the short code.
    dbn = DBN([24, 12], rbm=RBM, upper_input=upper_input, random_state=0)
    expected = clone(dbn).set_params(n_fine_tune_iter=0).fit(X).score(X)
    fit(dbn, in_blocks(SORTED, (900, 897)), batches_per_round=90)
    assert dbn.score(X) == pytest.approx(expected, rel=0.08)
    assert dbn.sample(2, burn_in=5).shape == (2, 64)


def test_a_short_code_is_pre_trained_alone(client):
    with pytest.warns(UserWarning, match="Only DBN.fit fine-tunes"):
        dbn = fit(DBN([24, 4], rbm=QUICK, random_state=0), in_blocks(X))
    assert dbn.rbms_[1].hidden_units == "gaussian"
    assert dbn.resolved_params_["n_fine_tune_iter"] == 0


def test_a_frame_gets_one_schema_though_its_blocks_differ(client, iris):
    frame = pd.DataFrame(iris.copy(), columns=list("abcd")).assign(
        text=np.repeat(["x", "y", "z"], 50),
        grade=np.repeat(["low", "top"], 75),
        whole=np.r_[np.arange(149), 0.5],
        words=np.arange(150),
        other=3,
    )
    frame.loc[:49, "a"] = np.nan
    blocks = dd.from_pandas(frame, npartitions=3).astype({"grade": "category"})
    rbm = clone(QUICK).set_params(visible_units=[("multinomial", ["words", "other"])])
    expected = clone(rbm).fit(frame)
    fit(rbm, blocks, shuffle=False)
    np.testing.assert_equal(
        *(m.__getstate__()["_state"]["codecs"] for m in (rbm, expected))
    )
    assert_array_equal(rbm.feature_names_in_, frame.columns)
    assert rbm.sample(3, burn_in=5)["grade"].dtype == "category"
    H = transform(rbm, blocks[blocks["words"] > 60]).compute()
    assert list(H.index) == list(range(61, 150))
    assert_allclose(H, rbm.transform(frame[61:]))


def test_no_rows_reach_the_client(client, monkeypatch):
    gather, received = Client.gather, []
    rows = da.random.default_rng(0).random((200_000, 4), chunks=(50_000, -1))

    def measure(*arguments, **options):
        result = gather(*arguments, **options)
        received.append(len(pickle.dumps(result)))
        return result

    monkeypatch.setattr(Client, "gather", measure)
    fit(ExpRBM(2, n_iter=1, batch_size=1000), rows)
    assert 0 < sum(received) < 100_000  # The four distributions take 50,000 bytes.


def test_transform_is_lazy_and_needs_no_cluster(serial):
    calls = []

    def read(rows):
        calls.append(len(rows))
        return rows.astype(np.float32)

    blocks = in_blocks(X, (0, 1000, 797)).map_blocks(read, meta=np.empty((0, 0), "f4"))
    model = pickle.loads(pickle.dumps(serial))
    H = transform(model, blocks)
    model.fit(X[:100])
    assert (calls, H.shape, H.dtype) == ([], (1797, 24), np.float32)
    assert_allclose(H.compute(scheduler="sync"), serial.transform(X), atol=1e-4)
    with pytest.raises(ValueError, match="64 features"):
        transform(serial, blocks[:, 1:])


def test_without_a_client_a_local_cluster_serves_the_call(monkeypatch):
    made = []

    def in_process(**options):
        made.append(LocalCluster(**options, processes=False, protocol="tcp"))
        return made[-1]

    monkeypatch.setattr(_cluster, "_current_client", lambda: None)
    monkeypatch.setattr(_cluster, "LocalCluster", in_process)
    assert fit(clone(QUICK), in_blocks(X[:3], (1, 1, 1))).n_iter_ == 2
    assert made[0].status.name == "closed"


@pytest.mark.parametrize(
    ("estimator", "rows", "options", "message"),
    [
        (RBMImputer(), in_blocks(X), {}, "ExpRBM or a DBN"),
        (QUICK, X, {}, "Dask array or DataFrame"),
        (QUICK, in_blocks(X)[:, 0], {}, "rows and columns"),
        (QUICK, in_blocks(X)[:0], {}, "no rows"),
        (QUICK, in_blocks(X) + np.inf, {}, "infinity"),
        (QUICK, in_blocks(X), {"batches_per_round": 0}, "batches_per_round"),
        (ExpRBM(visible_units="bernoulli"), in_blocks(X), {}, "Column 1 runs"),
        (DBN(n_fine_tune_iter=1), in_blocks(X), {}, "n_fine_tune_iter=0"),
        (DBN(fine_tuning="autoencoder"), in_blocks(X), {}, "n_fine_tune_iter=0"),
    ],
)
def test_bad_calls(client, estimator, rows, options, message):
    estimator = clone(estimator)
    with pytest.raises((TypeError, ValueError), match=message):
        fit(estimator, rows, **options)
    assert not hasattr(estimator, "n_features_in_")


@pytest.mark.parametrize(
    "store",
    [
        np.asarray,
        partial(da.from_array, chunks=333),
        lambda w: dd.from_pandas(pd.Series(w), npartitions=3),
    ],
    ids=["array", "other blocks", "series"],
)
def test_rows_count_by_their_weights(client, store):
    labels = np.sort(y)
    weights = np.select([labels == 0, labels == 1], [9.0, 1.0])
    rows = np.where(weights[:, None] > 0, SORTED, 1e6)
    rbm = fit(
        clone(RBM), in_blocks(rows, (0, 100, 997, 700)), sample_weight=store(weights)
    )
    serial = clone(RBM).set_params(n_iter=6).fit(rows, sample_weight=weights)
    mean = np.average(SORTED, axis=0, weights=weights)
    assert_allclose(rbm._state.encoder.statistics.mean, mean)
    for label in (0, 1):
        own = SORTED[labels == label]
        assert rbm.score(own) == pytest.approx(serial.score(own), rel=0.25)


@pytest.mark.parametrize(
    ("weights", "message"),
    [(np.ones(5), "has 1797 rows"), (-np.ones(1797), "Negative"), (0, "is zero")],
)
def test_bad_weights(client, weights, message):
    with pytest.raises(ValueError, match=message):
        fit(clone(QUICK), in_blocks(X), sample_weight=weights)


def test_what_workers_find_in_the_columns_reaches_the_caller(client):
    frame = pd.DataFrame({"x": X[:200, 20], "grade": ["1", "2", "3", "?"] * 50})
    with pytest.warns(UserWarning, match="Column 'grade' holds numbers as text"):
        fit(clone(QUICK), dd.from_pandas(frame, npartitions=4))
    frame = frame.assign(id=[f"row {i}" for i in range(200)], y=[np.inf] + [1] * 199)
    with pytest.raises(ValueError, match=r"'id' holds.*\n.*'y' contains infinity"):
        fit(clone(QUICK), dd.from_pandas(frame, npartitions=4))


def test_a_table_gets_the_bins_and_flags_of_a_serial_fit(client):
    days = pd.date_range("2021-01-01", periods=200).strftime("%d/%m/%Y")
    frame = pd.DataFrame({"x": np.where(y[:200], X[:200, 20], np.nan), "day": days})
    rbm = TabularRBM(4, n_iter=2, batch_size=20, random_state=0)
    spread = fit(clone(rbm), dd.from_pandas(frame, npartitions=4))
    assert_array_equal(spread.visible_names_, rbm.fit(frame).visible_names_)
    assert spread.score(frame) == pytest.approx(rbm.score(frame), rel=0.05)


@pytest.mark.parametrize("options", [{}, {"n_iter_no_change": 3}], ids=str)
def test_sparse_ratings_are_learned_without_overfitting(client, options):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 60))
    is_known = rng.random(truth.shape) < 0.15
    rows = truth * is_known
    blocks = in_blocks(rows, (1000, 1000)).map_blocks(csr_array)
    rbm = ExpRBM(32, missing_values="absent", random_state=0, **options)
    errors = (fit(rbm, blocks).impute(csr_array(rows)) - truth)[~is_known]
    assert rbm.n_iter_ < 30
    assert np.mean(errors**2) < 1.3  # of 2 by the means, and 1.11 at best
