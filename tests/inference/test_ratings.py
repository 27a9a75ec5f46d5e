"""Mostly missing rows, and the ways to mark a missing cell."""

import pickle
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import HIDDEN_UNITS
from scipy.sparse import coo_array, csc_array, csr_array, csr_matrix
from tiny import ENGINE_ROWS

from sklearn_exprbm import (
    DBN,
    DBNClassifier,
    DBNRegressor,
    ExpRBM,
    PatchRBM,
    RBMImputer,
    TabularRBM,
    inspection,
    metrics,
)
from sklearn_exprbm._encoding.matrix import as_dense
from sklearn_exprbm._inference.lazy import Completed


def make_ratings(share, n_rows=400, n_items=40):
    """Give whole numbers around zero with two factors, and the same with gaps."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(n_rows, 2)) @ rng.normal(size=(2, n_items))
    truth = (truth + rng.normal(0, 0.3, truth.shape)).round()
    return truth, np.where(rng.random(truth.shape) < share, truth, np.nan)


def stored(X, kind=csr_array):
    return kind(coo_array((X[X == X], np.nonzero(X == X)), X.shape))


def gain_over_means(filled, truth, X):
    def error(guess):
        return np.sqrt(((guess - truth)[np.isnan(X)] ** 2).mean())

    return error(filled) / error(np.nanmean(X, axis=0))


FORMS = {
    "csr": ("absent", stored),
    "csc": ("absent", lambda X: stored(X, csc_array)),
    "coo": ("absent", lambda X: stored(X, coo_array)),
    "matrix": ("absent", lambda X: stored(X, csr_matrix)),
    "dense": ("absent", lambda X: X),
    "number": (99, lambda X: np.nan_to_num(X, nan=99)),
    "integers": (99, lambda X: np.nan_to_num(X, nan=99).astype(int)),
    "stored number": (99, lambda X: csr_array(np.nan_to_num(X, nan=99))),
    "frame": (99, lambda X: pd.DataFrame(np.nan_to_num(X, nan=99))),
}


def every_answer(rbm, X):
    return [
        rbm.transform(X),
        rbm.score_samples(X),
        as_dense(rbm.impute(X)),
        rbm.gibbs(X, random_state=0),
        rbm.sample(given=X, burn_in=2, thinning=1, random_state=0),
        metrics.reconstruction_error(rbm, X),
        metrics.reconstruction_error(rbm, X, per_cell=True),
        metrics.imputation_error(rbm, X),
        inspection.couplings(rbm, X),
        inspection.unit_importances(rbm, X),
    ]


@cache
def fitted_on_nan(share, is_frame):
    """Return the weights and answers that every form of these rows must match."""
    X = make_ratings(share, ENGINE_ROWS)[1]
    X = pd.DataFrame(X) if is_frame else X
    rbm = ExpRBM(4, n_iter=3, random_state=0).fit(X)
    return rbm.components_, every_answer(rbm, X)


@pytest.mark.parametrize("share", [0.25, 0.9])
@pytest.mark.parametrize("form", FORMS)
def test_every_marker_is_the_same_as_nan(form, share):
    marker, convert = FORMS[form]
    X = make_ratings(share, ENGINE_ROWS)[1]
    assert (X == 0).any()
    marked = convert(X)
    rbm = ExpRBM(4, n_iter=3, missing_values=marker, random_state=0)
    rbm.fit(marked, X_val=marked)
    weights, answers = fitted_on_nan(share, is_frame=form == "frame")
    assert_allclose(rbm.components_, weights, atol=1e-5)
    for found, expected in zip(every_answer(rbm, marked), answers, strict=True):
        assert_allclose(found, expected, atol=1e-4)


def test_a_marker_of_zero_covers_stored_zeros_and_absent_cells():
    X = make_ratings(0.4, 60)[1]
    rbm = ExpRBM(4, n_iter=3, missing_values=0, random_state=0).fit(stored(X))
    X_nan = np.where(X == 0, np.nan, X)
    plain = ExpRBM(4, n_iter=3, random_state=0).fit(X_nan)
    assert_allclose(rbm.impute(stored(X)), plain.impute(X_nan), atol=1e-4)


def test_a_marker_leaves_a_table_a_table():
    X = make_ratings(0.9, 60, 5)[1]
    marked, plain = (
        ExpRBM(4, n_iter=3, missing_values=marker, random_state=0)
        .fit(rows)
        .impute(rows)
        for marker, rows in [(99, np.nan_to_num(X, nan=99)), (np.nan, X)]
    )
    assert_array_equal(marked, plain)


def test_a_marker_in_a_mixed_frame():
    frame = pd.DataFrame({"age": [20, 30, -1, 40] * 9, "kind": list("abb") * 12})
    rbm = TabularRBM(2, n_iter=2, missing_values=-1).fit(frame)
    assert rbm.impute(frame)["age"].between(20, 40).all()
    assert (frame["age"] == -1).sum() == 9


@pytest.mark.parametrize(
    "make",
    [
        lambda rbm: RBMImputer(rbm),
        lambda rbm: DBN([4, 3], rbm=rbm, n_fine_tune_iter=1, random_state=0),
        lambda rbm: DBN([4, 4], rbm=rbm, n_fine_tune_iter=1, random_state=0),
        lambda rbm: DBNClassifier(DBN([4, 3], rbm=rbm), n_iter=2, random_state=0),
        lambda rbm: DBNRegressor(DBN([4], rbm=rbm), n_iter=2, random_state=0),
    ],
)
def test_every_estimator_reads_absent_cells(make):
    truth, X = make_ratings(0.25, 60)
    plain, sparse = (
        make(ExpRBM(4, n_iter=3, missing_values=marker, random_state=0))
        .fit(rows, truth[:, 0] > 0)
        .transform(rows)
        for marker, rows in [(np.nan, X), ("absent", stored(X))]
    )
    assert_allclose(sparse, plain, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [{}, {"solver": "sgd"}, {"batch_size": None}]
    + [{"hidden_units": unit} for unit in ("gaussian", "softplus", "drelu")],
    ids=str,
)
def test_a_new_user_gets_better_guesses_than_the_means(options):
    truth, X = make_ratings(0.25)
    rbm = ExpRBM(16, missing_values="absent", random_state=0, **options)
    filled = rbm.fit(stored(X[:300])).impute(stored(X))
    # Seeds and solvers give 0.59 to 0.63, so a limit of 0.6 would test luck.
    assert gain_over_means(filled[300:], truth[300:], X[300:]) < 0.65
    assert_array_equal(filled[X == X], X[X == X])
    assert_allclose(rbm.impute(stored(X[-1:])), filled[-1:], atol=1e-9)


@pytest.mark.parametrize("unit", HIDDEN_UNITS)
def test_every_hidden_unit_learns(unit):
    truth, X = make_ratings(0.25)
    rbm = ExpRBM(16, hidden_units=unit, n_iter=100, random_state=0).fit(X)
    assert gain_over_means(rbm.impute(X), truth, X) < 0.9


@pytest.fixture(scope="module")
def generous():
    """Give ratings that are a user's offset, an item's offset and noise."""
    rng = np.random.default_rng(0)
    items = rng.normal(0, 0.4, 200)
    truth = 3 + items + rng.normal(0, 0.5, (600, 1)) + rng.normal(0, 0.7, (600, 200))
    X = stored(np.where(rng.random(truth.shape) < 0.1, truth, np.nan))
    return items, ExpRBM(8, missing_values="absent", random_state=0).fit(X)


@pytest.mark.parametrize("n_ratings", [1, 4, 30])
@pytest.mark.parametrize("offset", [-0.8, 0.8])
def test_a_new_users_offset_is_shrunk_as_a_random_effect(generous, offset, n_ratings):
    items, rbm = generous
    rated = np.random.default_rng(0).random((40, 200)).argsort() < n_ratings
    X = np.where(rated, 3 + items + offset, np.nan)
    found = (rbm.impute(stored(X)) - 3 - items)[~rated].mean()
    trust = n_ratings / (n_ratings + (0.7 / 0.5) ** 2)
    assert found == pytest.approx(trust * offset, abs=0.08)


def test_items_that_nobody_rated_get_one_guess_for_each_user():
    X = make_ratings(0.25)[1] + np.linspace(-2, 2, 400)[:, None]
    X[:, :5] = np.nan
    rbm = ExpRBM(8, missing_values="absent", n_iter=20, random_state=0).fit(stored(X))
    guesses = rbm.impute(stored(X))[:, :5]
    assert np.ptp(guesses, axis=1).max() < 1e-6
    assert np.corrcoef(guesses[:, 0], np.arange(400))[0, 1] > 0.8


def test_repeated_ratings_get_a_warning():
    X = stored(make_ratings(0.25, 60)[1], coo_array)
    twice = coo_array((np.tile(X.data, 2), np.tile(X.coords, 2)), X.shape)
    with pytest.warns(UserWarning, match="repeat|more than once|twice"):
        ExpRBM(2, n_iter=1, missing_values="absent").fit(twice)


def test_ratings_that_are_all_alike_get_a_warning():
    clicks = stored(make_ratings(0.25, 60)[1] * 0 + 1)
    with pytest.warns(UserWarning, match="All the known cells are alike"):
        ExpRBM(2, n_iter=1, missing_values="absent").fit(clicks)


@pytest.mark.parametrize("kind", ["bsr", "dia"])
def test_formats_that_pad_with_zeros_are_refused(kind):
    X = stored(make_ratings(0.25, 10)[1]).asformat(kind)
    with pytest.raises((TypeError, ValueError), match=f"(?i){kind}"):
        ExpRBM(2, n_iter=1, missing_values="absent").fit(X)


def test_chunks_and_a_saved_model_go_on_learning():
    truth, X = make_ratings(0.25)
    rbm = ExpRBM(16, missing_values="absent", random_state=0)
    for chunk in np.split(X, 4) * 40:
        rbm = pickle.loads(pickle.dumps(rbm.partial_fit(stored(chunk))))
    assert gain_over_means(rbm.impute(stored(X)), truth, X) < 0.6
    with pytest.raises(ValueError, match="needs algorithm='cd'"):
        rbm.set_params(algorithm="pcd").partial_fit(stored(X))


def test_a_user_or_an_item_without_ratings_gets_a_usual_one():
    X = make_ratings(0.25)[1] + 100
    X[0], X[:, 0] = np.nan, np.nan
    rbm = ExpRBM(8, missing_values="absent", n_iter=50, random_state=0).fit(stored(X))
    filled = rbm.impute(stored(X))
    assert abs(filled[0] - 100).max() < 1
    assert abs(filled[:, 0] - 100).max() < 1


def test_the_best_items_are_in_range_and_not_tied():
    X = make_ratings(0.25)[1].clip(-1, 1)
    guesses = ExpRBM(8, random_state=0).fit(X).impute(X)[np.isnan(X)]
    assert 0.99 < abs(guesses).max() < 1
    assert len(np.unique(guesses)) > 0.99 * len(guesses)


def test_a_column_on_its_own_scale_keeps_it():
    truth, X = (x * np.r_[1e-6, np.ones(39)] for x in make_ratings(0.25))
    filled = ExpRBM(8, random_state=0).fit(X).impute(X)
    assert gain_over_means(filled[:, 0], truth[:, 0], X[:, 0]) < 0.7


def test_the_matrix_is_never_dense():
    rng, (n_rows, n_items) = np.random.default_rng(0), (20_000, 50_000)
    cells = np.repeat(np.arange(n_rows), 5), rng.integers(n_items, size=5 * n_rows)
    X = csr_array((rng.normal(size=5 * n_rows), cells), (n_rows, n_items))
    tracemalloc.start()
    try:
        rbm = ExpRBM(4, n_iter=1, missing_values="absent").fit(X)
        assert np.isfinite([rbm.transform(X).sum(), rbm.score(X)]).all()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < n_rows * n_items / 5


def test_an_output_beyond_memory_is_refused_with_its_size():
    rbm = ExpRBM(2, n_iter=1, missing_values="absent")
    rbm.fit(stored(make_ratings(0.1, 10, 20_000)[1]))
    with pytest.raises(MemoryError, match=r"\(10000000, 20000\), needs 1,600.0 GB"):
        rbm.impute(csr_array((10**7, 20_000)))


@pytest.mark.parametrize(("n_epochs", "n_stages"), [(0, 1), (3, 2)])
def test_a_dbn_infers_each_missing_cell_once_in_a_stage(
    monkeypatch, n_epochs, n_stages
):
    X, inferred, infer = make_ratings(0.9, 60)[1], [], Completed._infer
    monkeypatch.setattr(
        Completed,
        "_infer",
        lambda self, v: inferred.append(np.isnan(v).sum()) or infer(self, v),
    )
    # An ordinal cell would be counted once for each of its ramps.
    rbm = ExpRBM(n_iter=4, visible_units="gaussian")
    DBN([5, 4, 3], rbm=rbm, n_fine_tune_iter=n_epochs).fit(X)
    assert sum(inferred) == n_stages * np.isnan(X).sum()


@pytest.mark.parametrize("marker", ["nan", None, np.inf, [0]])
def test_a_bad_marker_is_named(marker, iris):
    with pytest.raises(ValueError, match="missing_values must be"):
        ExpRBM(missing_values=marker).fit(iris)


def test_images_have_no_missing_values():
    with pytest.raises(ValueError, match="must leave missing_values"):
        PatchRBM(ExpRBM(missing_values=0)).fit(np.ones((3, 8, 8)))


def test_a_numpy_marker_matches_in_single_precision():
    X = make_ratings(0.9, 60)[1].astype("f4")
    rbm = ExpRBM(2, n_iter=1, missing_values=np.float64(99.9))
    assert rbm.fit(np.nan_to_num(X, nan=99.9)).impute(X).max() < 20


def test_a_matrix_that_was_made_dense_warns():
    X = stored(make_ratings(0.25, 60)[1])
    rbm = ExpRBM(2, n_iter=1, missing_values="absent").fit(X)
    with pytest.warns(UserWarning, match="its many zeros count as values"):
        rbm.impute(X[:1].toarray())


@pytest.fixture(scope="module")
def noisy():
    """Return noisy ratings, the same with gaps, and an overfitted model's error."""
    truth, X = make_ratings(0.1, 1000, 150)
    noise = np.random.default_rng(1).normal(0, 2, X.shape)
    truth += noise
    X += noise
    filled = ExpRBM(32, n_iter=100, random_state=0).fit(X).impute(X)
    return truth, X, gain_over_means(filled, truth, X)


@pytest.mark.parametrize(
    "fit",
    [
        lambda X: ExpRBM(32).fit(X),
        lambda X: ExpRBM(32, n_iter_no_change=5, validation_fraction=0.2).fit(X),
        lambda X: ExpRBM(32, warm_start=True).fit(X).fit(X),
    ],
)
def test_automatic_epochs_do_not_overfit_noisy_ratings(fit, noisy):
    truth, X, overfitted = noisy
    assert gain_over_means(fit(X).impute(X), truth, X) < min(overfitted - 0.03, 0.97)
