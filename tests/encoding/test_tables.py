"""DataFrames, categories and counts."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.special import kl_div, softmax

from sklearn_exprbm import DBN, ExpRBM, RBMImputer, metrics
from sklearn_exprbm.units import Ordinal

QUICK = {"n_iter": 10, "random_state": 0}


def make_columns(n=300):
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=n)

    def with_missing(values):
        return [None if rng.random() < 0.1 else x for x in values.tolist()]

    return {
        "size": with_missing(kind + rng.normal(0, 0.2, n)),
        "colour": with_missing(np.array(["red", "green", "blue"])[kind]),
        "count": (10 * kind + rng.integers(5, size=n)).tolist(),
        "rooms": with_missing(kind + rng.integers(3, size=n)),
        "flag": (kind == 0).tolist(),
        "maybe": with_missing(kind == 1),
        "grade": with_missing(np.array(["low", "mid", "top"])[kind]),
        "gain": ((rng.random(n) < 0.1) * rng.lognormal(8, 0.7, n).round()).tolist(),
    }


def as_pandas(columns):
    grades = pd.CategoricalDtype(["top", "mid", "low", "unused"], ordered=True)
    types = {"rooms": "Int64", "grade": grades, "count": "uint8"}
    frame = pd.DataFrame(columns).astype(types)
    return frame.set_axis(np.arange(len(frame))[::-1] // 2)  # with repeats


def as_polars(columns):
    grades = pl.Enum(["top", "mid", "low", "unused"])
    types = {"grade": grades, "count": pl.UInt8}
    return pl.DataFrame(columns, schema_overrides=types)


def cells(frame, name):
    return [None if pd.isna(x) else x for x in frame[name].to_list()]


@pytest.fixture(scope="module", params=[as_pandas, as_polars])
def frame(request):
    return request.param(make_columns())


# With 16 units, one seed in four fills a row that lacks two labels wrongly.
RBM = ExpRBM(32, n_iter=800)


@pytest.fixture(
    scope="module", params=[RBM, DBN([16, 16], rbm=RBM)], ids=["rbm", "dbn"]
)
def model(request, frame):
    return pickle.loads(
        pickle.dumps(request.param.set_params(random_state=0).fit(frame))
    )


def test_units_and_names(frame):
    rbm = ExpRBM(4, **QUICK).fit(frame)
    assert rbm.visible_units_ == [
        ("gaussian", [0, 2]),
        ("categorical", [1, 6]),
        (Ordinal(n_ramps=3), [3, 7]),
        ("bernoulli", [4, 5]),
    ]
    names = [name for name in rbm.visible_names_ if name.startswith(("col", "rooms"))]
    assert names == [
        *("colour=blue", "colour=green", "colour=red"),
        *("rooms>0", "rooms>2", "rooms>3"),
    ]
    assert rbm.components_.shape == (4, len(rbm.visible_names_))
    again = ExpRBM(4, visible_units=rbm.visible_units_, **QUICK).fit(frame)
    assert_array_equal(again.components_, rbm.components_)


def test_both_libraries_give_one_model():
    one, other = (
        ExpRBM(4, **QUICK).fit(f(make_columns())) for f in (as_pandas, as_polars)
    )
    assert_array_equal(one.components_, other.components_)


def test_a_frame_of_numbers_gives_the_arrays_model(digits):
    frame = pd.DataFrame(digits).astype("Int64")
    one, other = (ExpRBM(4, **QUICK).fit(X) for X in (frame, digits))
    assert_array_equal(one.transform(frame), other.transform(digits))


def test_samples_look_like_the_frame(model, frame):
    rows = model.sample(1500)
    assert type(rows) is type(frame)
    assert list(zip(rows.columns, rows.dtypes, strict=True)) == list(
        zip(frame.columns, frame.dtypes, strict=True)
    )
    for name in ["colour", "grade", "flag", "maybe"]:
        assert set(cells(rows, name)) == set(cells(frame, name)) - {None}
    for name in ["size", "count", "rooms", "gain"]:
        assert (
            frame[name].min()
            <= rows[name].min()
            < rows[name].max()
            <= frame[name].max()
        )
    gains = rows["gain"].to_numpy()
    assert_array_equal(gains, gains.round())
    assert (gains == 0).mean() == pytest.approx(0.9, abs=0.06)
    assert ((rows["colour"] == "red") == rows["flag"]).mean() > 0.9


def test_impute_fills_the_missing_values_and_nothing_else(model, frame):
    filled = model.impute(frame)
    assert list(filled.dtypes) == list(frame.dtypes)
    for name in frame.columns:
        for old, new in zip(cells(frame, name), cells(filled, name), strict=True):
            assert new is not None
            assert old in (None, new)
    assert ((filled["colour"] == "red") == frame["flag"]).all()


def test_reconstructions_have_float_means_and_modal_categories(model, frame):
    back = model.inverse_transform(model.transform(frame))
    assert back["flag"].to_numpy().dtype == back["count"].to_numpy().dtype == np.float64
    assert (
        np.mean((back["colour"].to_numpy() == "red") == frame["flag"].to_numpy()) > 0.95
    )
    errors = metrics.reconstruction_error(model, frame, per_cell=True)
    assert_array_equal(
        np.isnan(errors).T,
        [[x is None for x in cells(frame, c)] for c in frame.columns],
    )
    assert_allclose(
        metrics.reconstruction_error(model, frame), np.nanmean(errors, axis=1) * 8
    )


def test_given_cells(model, frame):
    rows = model.sample(200, given={"colour": "blue", "rooms": 3})
    assert list(rows.dtypes) == list(frame.dtypes)
    assert set(rows["colour"]) == {"blue"}
    assert set(rows["rooms"]) == {3}
    assert rows["size"].mean() == pytest.approx(2, abs=0.3)
    assert cells(model.sample(given=frame[:9]), "count") == cells(frame[:9], "count")
    assert cells(model.sample(given={"rooms": 2.5}), "rooms") == [2.5]


def test_gibbs_keeps_the_index_and_dtypes():
    frame = as_pandas(make_columns())
    moved = ExpRBM(4, **QUICK).fit(frame).gibbs(frame)
    assert moved.index.equals(frame.index)
    assert moved.dtypes.equals(frame.dtypes)


def test_an_unseen_category_is_missing_with_one_warning():
    frame = as_pandas(make_columns())
    rbm = ExpRBM(4, **QUICK).fit(frame)
    with pytest.warns(UserWarning, match="'pink' in column 'colour'") as caught:
        features = rbm.transform(frame.assign(colour="pink", grade="unused"))
    assert len(caught) == 1
    assert_array_equal(features, rbm.transform(frame.assign(colour=np.nan, grade=None)))


def test_declared_categories_may_come_in_later_chunks():
    frame = as_pandas(make_columns())[["grade"]]
    rbm = ExpRBM(4, random_state=0).partial_fit(frame[frame["grade"] != "top"])
    assert "grade=top" in rbm.partial_fit(frame).visible_names_


def test_many_levels_are_not_taken_for_ids_in_a_small_fold():
    X = pd.DataFrame({"x": range(900), "c": [f"town {i % 90}" for i in range(900)]})
    with pytest.warns(UserWarning, match="'c' holds a different text in nearly"):
        fold = ExpRBM(4, **QUICK).fit(X[:16])
    assert np.isfinite(fold.transform(X[:16])).all()
    assert "c=town 89" in ExpRBM(4, n_iter=1).fit(X).visible_names_


@pytest.mark.parametrize(
    "columns",
    [
        ["b", "c"],
        [1, -2],
        slice(1, 3),
        slice("b", "c"),
        np.array([False, True, True, False]),
    ],
    ids=str,
)
def test_ways_to_name_columns(iris, columns):
    frame = pd.DataFrame(iris, columns=list("abcd"))
    rbm = ExpRBM(2, visible_units=[("poisson", columns), ("relu", "d")], n_iter=1)
    assert rbm.fit(frame).visible_units_[1:] == [
        ("poisson", [1, 2]),
        ("relu", [3]),
    ]


@pytest.mark.parametrize(
    ("visible", "message"),
    [
        ([("relu", "nothing")], "column 'nothing'"),
        ([("relu", 99)], "column 99"),
        ([("relu", [True])], "mask"),
        ([("relu", "count"), ("poisson", 2)], "'count' more than one unit"),
        ([("gaussian", "colour")], "'colour' must hold numbers"),
        ([("bernoulli", "count")], "Column 'count' runs from 0 to 24"),
        ([("multinomial", ["count", "gain"])], "next to each other"),
        ([("multinomial", ["count", "rooms"])], "all missing or all known"),
        (["relu"], r"pair, \(unit, columns\)"),
    ],
)
def test_bad_visible_layers(frame, visible, message):
    with pytest.raises(ValueError, match=message):
        ExpRBM(visible_units=visible).fit(frame)


@pytest.mark.parametrize("store", [np.asarray, csr_array])
def test_labels_in_an_array_equal_one_hot_columns(iris, store):
    labels = np.arange(150) // 50
    plain = ("gaussian", slice(4))
    coded = ExpRBM(8, visible_units=[plain, ("categorical", 4)], **QUICK)
    coded.fit(store(np.c_[iris, 10 * labels]))
    one_hot = ExpRBM(8, visible_units=[plain, ("categorical", slice(4, 7))], **QUICK)
    one_hot.fit(np.c_[iris, np.eye(3)[labels]])
    assert_array_equal(coded.components_, one_hot.components_)
    rows, levels = (rbm.sample(100, burn_in=20)[:, 4:] for rbm in (coded, one_hot))
    assert_array_equal(rows[:, 0], levels @ [0, 10, 20])


@pytest.fixture(scope="module")
def documents():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(70, 0.3), 3)
    lengths = np.r_[0, 10**6, 1, rng.integers(10, 60, 297)]
    return rng.multinomial(lengths, topics[np.arange(300) % 3])


@pytest.fixture(scope="module")
def topic_model(documents):
    return ExpRBM(6, visible_units="multinomial", n_iter=100, random_state=0).fit(
        documents
    )


def test_counts_keep_their_totals(topic_model, documents):
    totals = documents.sum(axis=1)
    median, H = np.median(totals[1:]), topic_model.transform(documents)
    assert_array_equal(topic_model.gibbs(documents).sum(axis=1), totals)
    assert set(topic_model.sample(20).sum(axis=1)) == {median}
    assert set(topic_model.sample(20, total=5000).sum(axis=1)) == {5000}
    shares = softmax(
        H @ topic_model.components_ + topic_model.intercept_visible_, axis=1
    )
    assert_allclose(topic_model.inverse_transform(H), median * shares)
    assert_allclose(topic_model.inverse_transform(H, total=1), shares)


def test_long_rows_are_scaled_down_and_scored_on_their_shares(topic_model, documents):
    totals = documents.sum(axis=1, keepdims=True)
    median = np.median(totals[1:])
    seen = documents * median / np.maximum(totals, median)
    H = np.maximum(seen @ topic_model.components_.T + topic_model.intercept_hidden_, 0)
    assert_allclose(topic_model.transform(documents), H, atol=1e-4)
    means = topic_model.inverse_transform(H, total=1) * seen.sum(axis=1, keepdims=True)
    assert_allclose(
        metrics.reconstruction_error(topic_model, documents),
        kl_div(seen, means).sum(axis=1),
    )
    groups = [H[3:][k::3].mean(axis=0) for k in range(3)]
    nearest = np.linalg.norm(H[3:, None] - groups, axis=2).argmin(axis=1)
    assert (nearest == np.arange(297) % 3).mean() > 0.95


@pytest.mark.parametrize("unit", ["multinomial", "poisson"])
def test_sparse_counts_equal_dense_ones(documents, unit):
    dense, sparse = (
        ExpRBM(6, visible_units=unit, **QUICK).fit(X[2:])
        for X in (documents, csr_array(documents))
    )
    assert_allclose(sparse.components_, dense.components_, atol=1e-4)
    assert sparse.score(csr_array(documents)) == pytest.approx(
        dense.score(documents), rel=1e-3
    )


def test_words_are_drawn_for_a_given_label(documents):
    X = np.c_[documents, np.arange(300) % 3]
    visible = [("multinomial", slice(70)), ("categorical", 70)]
    rbm = ExpRBM(6, visible_units=visible, n_iter=100, random_state=0).fit(X)
    words = rbm.sample(100, given={70: 2}, total=40)[:, :70]
    assert set(words.sum(axis=1)) == {40}
    assert np.corrcoef(words.sum(axis=0), documents[2::3].sum(axis=0))[0, 1] > 0.9


def test_negative_counts_are_refused(documents):
    with pytest.raises(ValueError, match=r"Column 0 .*'multinomial'"):
        ExpRBM(visible_units="multinomial").fit(documents - 1)


def test_proportions_in_a_table_are_measurements():
    frame = pd.DataFrame({"share": np.linspace(0.3, 0.9, 30), "kind": list("abc") * 10})
    assert ExpRBM(2, **QUICK).fit(frame).visible_units_[0] == ("gaussian", [0])


def test_later_chunks_widen_what_the_first_one_showed():
    first = pd.DataFrame({"a": range(30), "b": range(30), "c": np.nan}).astype(
        {"a": "int8"}
    )
    later = pd.DataFrame({"a": range(1000, 1030), "b": np.arange(30) / 7, "c": "text"})
    rbm = ExpRBM(2, random_state=0).partial_fit(first)
    rows = rbm.partial_fit(later).sample(100, burn_in=50)
    assert set(rows["c"]) == {"text"}
    assert rows["a"].max() > 127
    assert (rows["b"] % 1).any()


def test_dummy_columns_with_missing_values_stay_one_category():
    dummies = pd.get_dummies(as_pandas(make_columns())["colour"])
    rbm = ExpRBM(2, visible_units="categorical", **QUICK).fit(dummies)
    assert (rbm.sample(50, burn_in=5).sum(axis=1) == 1).all()
    assert rbm.sample(9, given={"blue": 0, "green": 0})["red"].all()
    assert rbm.impute(dummies[:1] * np.nan).to_numpy().sum() == 1
    with pytest.raises(ValueError, match="must show its level"):
        rbm.sample(given={"blue": 0})


def test_forms_of_given(model, frame):
    assert cells(model.sample(given={"colour": ["red", "blue"]}), "colour") == [
        "red",
        "blue",
    ]
    assert cells(model.sample(given=frame[["count"]][:3]), "count") == cells(
        frame[:3], "count"
    )
    assert cells(model.sample(given={"count": 300}), "count") == [300]
    with pytest.raises(ValueError, match="not seen in fit: 'rde'"):
        model.sample(given={"colour": "rde"})


@pytest.mark.parametrize("convert", [as_pandas, as_polars])
def test_a_single_row_of_either_library_is_imputed(model, convert):
    row = {name: values[:1] for name, values in make_columns().items()}
    filled = model.impute(convert(row | {"colour": [None]}))
    assert (
        cells(filled, "colour")
        == cells(model.impute(convert(make_columns())), "colour")[:1]
    )


def test_other_ways_to_mark_missing_values(iris):
    X = np.where(iris > 7, np.nan, iris)
    expected = ExpRBM(2, **QUICK).fit(X).components_
    for other in (
        np.ma.masked_greater(iris, 7),
        pd.DataFrame(X).astype("Sparse[float]"),
    ):
        assert_array_equal(ExpRBM(2, **QUICK).fit(other).components_, expected)


def test_hidden_cells_among_few_counts_can_be_missed(documents):
    rbm = ExpRBM(2, visible_units="multinomial", **QUICK).fit(documents[:, :6] + 1)
    assert metrics.imputation_error(rbm, documents[:, :6] + 1).mean() > 0.1


LETTERS = np.random.default_rng(0).choice(list("ACGT"), (60, 4))


def with_gaps(X, gap):
    X = X.astype(object)
    X[np.eye(*X.shape, dtype=bool)] = gap
    return X


@pytest.mark.parametrize(
    "gaps",
    [
        *(with_gaps(LETTERS, gap) for gap in (None, np.nan, pd.NA)),
        with_gaps(LETTERS, None).tolist(),
        np.ma.array(LETTERS, mask=np.eye(60, 4)),
        with_gaps(LETTERS, "X").astype(str),
    ],
    ids=["None", "NaN", "NA", "list", "mask", "marker"],
)
def test_every_way_to_leave_out_a_letter(gaps):
    blanks = with_gaps(LETTERS, "").astype(str)
    expected = ExpRBM(4, **QUICK).fit(blanks).impute(blanks)
    rbm = ExpRBM(4, missing_values="X", **QUICK).fit(gaps)
    assert_array_equal(rbm.impute(gaps), expected)
    assert set(rbm.impute(np.full((1, 4), None))[0]) <= set("ACGT")


def test_an_array_of_objects_is_read_as_a_frame_is(iris):
    X = pd.DataFrame({"x": iris[:, 0], "kind": np.repeat(["red", "green"], 75)})
    cells = with_gaps(X.to_numpy(), pd.NA)
    frame = X.mask(np.eye(150, 2, dtype=bool))
    one, other = (ExpRBM(4, **QUICK).fit(x).impute(x) for x in (cells, frame))
    assert one.tolist() == other.to_numpy().tolist()


def test_a_row_as_a_series_is_told_how_to_stay_a_frame():
    frame = as_pandas(make_columns())
    with pytest.raises(ValueError, match=r"X.iloc\[\[i\]\]"):
        ExpRBM(4, **QUICK).fit(frame).transform(frame.iloc[0])


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_an_imputer_keeps_the_kinds_of_columns_in_any_output(frame, output):
    pytest.importorskip("pyarrow")  # Frames go from one library to the other by it.
    imputer = RBMImputer(ExpRBM(4, **QUICK))
    expected = imputer.fit_transform(frame)
    filled = imputer.set_output(transform=output).transform(frame)
    assert type(filled).__module__.startswith(output)
    assert filled["size"].to_numpy().dtype == np.float64
    for name in frame.columns:
        assert cells(filled, name) == cells(expected, name)
