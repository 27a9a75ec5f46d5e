"""Frames as ``read_csv`` gives them: each is read rightly, or the cause is named."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from sklearn_exprbm import DBN, DBNRegressor, ExpRBM, RBMImputer
from sklearn_exprbm._encoding import frames

DAYS = pd.date_range("2021-01-01", periods=30, freq="9D")
TABLE = pd.DataFrame(
    {
        "size": np.arange(60) / 4,
        "n": np.arange(60) % 7,
        "ok": [True, False] * 30,
        "kind": list("abc") * 20,
    }
)
both = pytest.mark.parametrize("library", [pd, pl])


def quick(X, **options):
    return ExpRBM(3, n_iter=2, random_state=0, **options).fit(X)


def with_text(library, levels):
    return library.DataFrame(
        {"x": np.arange(90.0), "c": np.resize(levels, 90).tolist()}
    )


@both
@pytest.mark.parametrize(
    "form",
    ["%d %b %Y", "%B %d, %Y", "%d.%m.%y", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%SZ"],
)
def test_dates_in_any_spelling_are_refused(library, form):
    with pytest.raises(ValueError, match="'c' holds dates written as text"):
        quick(with_text(library, list(DAYS.strftime(form))))


@both
@pytest.mark.parametrize(
    ("levels", "message"),
    [
        (["1", "2", "3", "?"], r"_values=\['\?'\]"),
        (["1.5", "2", "nan", "-"], r"_values=\['-', 'nan'\]"),
        (["male", "female", "NA", " "], r"_values=\[' ', 'NA'\]"),
        (["<0.1", "0.2", "0.5"], "numbers such as '0.2' as text"),
        ([f"{i} kg" for i in range(12)], "numbers such as '0 kg' as text"),
        (["05 Mar 2021", "06 Mar 2021"], "dates or times such as '05 Mar 2021'"),
        (["Mar 2021", "Apr 2021"], "dates or times"),
        (["5. März 2021", "6. März 2021"], "dates or times"),
        (["09:30", "10:15"], "dates or times"),
        (["Yes", "yes", "no"], r"levels \['Yes', 'yes'\]"),
        (["1", "1.0", "many"], r"levels \['1', '1.0'\]"),
    ],
)
def test_doubtful_levels_get_a_warning(library, levels, message):
    with pytest.warns(UserWarning, match=f"Column 'c' .*{message}"):
        assert len(quick(with_text(library, levels)).visible_names_) == 1 + len(levels)


@pytest.mark.parametrize(
    "levels",
    [
        ["1", "2", "3", "4+"],
        [f"{5 * i}-{5 * i + 4}" for i in range(12)],
        ["10-19", "20-29"],
        ["may", "jun", "mon", "tue"],
        ["private", "public", "?"],
        ["A11", "A12", "B2", "T1"],
        ["<=50K", ">50K"],
    ],
    ids=str,
)
def test_real_categories_pass_without_a_word(levels):
    assert len(quick(with_text(pd, levels)).visible_names_) == 1 + len(levels)


@pytest.mark.parametrize(("usual", "odd"), [("a", " a\t"), ("é", "e\u0301"), ("1", 1)])
def test_spaces_and_unicode_forms_are_one_level(usual, odd):
    tidy, messy = (
        pd.DataFrame({"x": np.arange(20.0), "c": [first, *["z", usual] * 9, "z"]})
        for first in (usual, odd)
    )
    one, other = quick(tidy), quick(messy)
    assert_array_equal(other.visible_names_, one.visible_names_)
    assert_array_equal(other.transform(messy), one.transform(tidy))
    assert other.impute(messy)["c"][0] == odd


@both
@pytest.mark.parametrize(
    "model", [ExpRBM(), DBN(), RBMImputer(), DBNRegressor()], ids=repr
)
def test_one_error_names_every_bad_column_with_its_cure(library, model):
    columns = {
        "day": (list(DAYS.date) * 2, "Turn them into numbers"),
        "id": ([f"row {i}" for i in range(60)], "Drop it"),
        "when": (list(DAYS.strftime("%d %b %Y")) * 2, "Turn them into numbers"),
        "price": (["1,5", "2,25"] * 30, "decimal"),
        "age": (
            [*map(str, range(29)), "?"] * 2,
            f"{'na' if library is pd else 'null'}_values=['?']",
        ),
        "ratio": ([np.inf, 1.0] * 30, "Replace it"),
        "tags": ([["a"], ["b"]] * 30, "rop it"),
    }
    X = library.DataFrame({"good": range(60)} | {k: x for k, (x, _) in columns.items()})
    with pytest.raises(ValueError, match="Column") as caught:
        model.fit(X, np.arange(60))
    lines = str(caught.value).splitlines()
    for line, (name, (_, cure)) in zip(lines, columns.items(), strict=True):
        assert line.startswith(f"Column {name!r}")
        assert cure in line


def test_after_fit_too_every_bad_column_is_named():
    with pytest.raises(
        ValueError, match=r"'size' contains inf.*\n.*'n' must hold numb"
    ):
        quick(TABLE).transform(TABLE.assign(size=np.inf, n="?"))
    numbers = TABLE[["size", "n"]]
    with pytest.raises(ValueError, match=r"'size' contains inf.*\n.*'n' contains inf"):
        quick(numbers).transform(numbers + np.inf)
    with pytest.raises(ValueError, match=r"'size' runs from.*'n' runs from"):
        quick(numbers, visible_units="bernoulli")


@both
@pytest.mark.parametrize("mark", ";\t|")
@pytest.mark.parametrize(
    "names", [list(TABLE), ["ok", "kind"]], ids=["all", "few rows"]
)
def test_a_wrong_separator_is_named(library, mark, names):
    text = TABLE[names].to_csv(index=False, sep=mark)
    with pytest.raises(ValueError, match="wrong separator") as caught:
        quick(library.read_csv(io.StringIO(text)))
    assert repr(mark) in str(caught.value)


def test_a_title_above_the_header_is_named():
    text = TABLE.to_csv(index=False)
    with pytest.raises(ValueError, match="'Survey', looks like a title"):
        quick(pd.read_csv(io.StringIO("Survey,,,\n" + text)))
    for title in ("Survey\n", "Survey, 2009\n"):
        with pytest.warns(UserWarning, match="'Survey', looks like a title"):
            quick(pd.read_csv(io.StringIO(title + text)))


def test_a_separator_at_the_end_of_each_row_is_named():
    text = "kind,size\n" + "a,1,\nb,2,\n" * 9
    with pytest.warns(UserWarning, match="index_col=False"):
        quick(pd.read_csv(io.StringIO(text)))


@both
def test_empty_rows_change_nothing(library):
    lines = TABLE.to_csv(index=False).splitlines(keepends=True)
    one, other = (
        DBN([4, 3], rbm=ExpRBM(n_iter=2), random_state=0).fit(
            library.read_csv(io.StringIO("".join(x)))
        )
        for x in (lines, [*lines[:9], ",,,\n", *lines[9:], ",,,\n"])
    )
    assert_array_equal(other.rbms_[1].components_, one.rbms_[1].components_)


def check_dtypes_come_back(X):
    rbm = quick(X)
    for out in (rbm.impute(X), rbm.gibbs(X), rbm.sample(2, given=X[:1], burn_in=5)):
        assert list(out.dtypes) == list(X.dtypes)
        assert out["c"].to_list()[-1] is not None
    assert rbm.impute(X)["c"].to_list()[:2] == X["c"].to_list()[:2]


def test_arrow_backed_columns():
    pa = pytest.importorskip("pyarrow")
    text = pa.array(["a", "b", None] * 9)
    for cells in (
        text,
        pa.array(text.to_pylist(), pa.string_view()),
        text.dictionary_encode().cast(pa.dictionary(pa.int8(), pa.string(), True)),
        pa.array([1, 5, None] * 9, pa.uint8()),
        pa.array([1.5, 5, None] * 9, pa.float32()),
        pa.array([True, False, None] * 9),
    ):
        table = pa.table({"x": np.arange(27.0), "c": cells})
        check_dtypes_come_back(table.to_pandas(types_mapper=pd.ArrowDtype))
    table = pa.table({"c": pa.nulls(2), "d": [Decimal("1.50"), None]})
    X = table.to_pandas(types_mapper=pd.ArrowDtype)
    assert quick(X).impute(X).to_numpy().tolist() == [[0, Decimal("1.50")]] * 2


@pytest.mark.parametrize(
    "dtype", ["Int128", "UInt128", "UInt64", "Float16", "Categorical"]
)
def test_newer_polars_dtypes(dtype):
    if not hasattr(pl, dtype):
        pytest.skip("this polars is older")
    cells = pl.Series(["1", "5", None] * 9).cast(getattr(pl, dtype))
    check_dtypes_come_back(pl.DataFrame({"x": range(27), "c": cells}))


def test_other_tables_work_or_are_refused_by_name():
    pa = pytest.importorskip("pyarrow")
    numbers = TABLE[["size", "n"]]
    assert_array_equal(quick(pa.table(numbers)).components_, quick(numbers).components_)
    with pytest.raises(ValueError, match=r"pyarrow Table.*\['kind'\].*to_pandas"):
        quick(pa.table(TABLE))
    with pytest.raises(ValueError, match=r"LazyFrame.*collect"):
        quick(pl.LazyFrame({"x": [1, 2]}))


def test_integer_names_are_not_taken_by_position(iris):
    X = pd.DataFrame(iris, columns=[3, 0, 2, 1])
    rbm = quick(X)
    for moved in (X[[0, 1, 2, 3]], X[[3, 0, 1, 2]], X.set_axis([0, 2, 1, 9], axis=1)):
        with pytest.raises(ValueError, match="same order"):
            rbm.transform(moved)
    assert_array_equal(rbm.transform(iris), rbm.transform(X))
    assert_array_equal(rbm.sample(given=X[[0, 1, 2, 3]][:2], burn_in=5), X[:2])


def test_impute_looks_at_each_column_a_fixed_number_of_times(monkeypatch):
    calls, describe = [], frames.Pandas.describe
    X = pd.DataFrame(np.where(np.eye(50), np.nan, np.arange(50.0)[:, None]))
    rbm = quick(X)
    monkeypatch.setattr(
        frames.Pandas, "describe", lambda *x: calls.append(1) or describe(*x)
    )
    rbm.impute(X)
    assert len(calls) <= 2 * 50
