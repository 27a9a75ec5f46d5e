"""Frames as ``read_csv`` gives them: each is read rightly, or the cause is named."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from sklearn_exprbm import DBN, DBNRegressor, ExpRBM, RBMImputer
from sklearn_exprbm._encoding import columns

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


def n_levels(rbm):
    return sum(name.startswith("c=") for name in rbm.visible_names_)


@both
@pytest.mark.parametrize(
    "form",
    ["%d %b %Y", "%B %d, %Y", "%d.%m.%Y", "%m/%d/%Y %I:%M %p", "%Y-%m-%dT%H:%M:%SZ"],
)
def test_dates_are_read_and_written_in_their_spelling(library, form):
    text, days = (with_text(library, list(DAYS.strftime(x))) for x in (form, "%F"))
    one, other = (quick(X).sample(20, burn_in=5)["c"] for X in (text, days))
    assert one.to_list() == list(pd.to_datetime(other.to_list()).strftime(form))


@both
@pytest.mark.parametrize(
    ("levels", "message"),
    [
        (["1", "2", "3", "?"], r"numbers as text, and '\?'"),
        (["1.5", "2", "nan", "-"], "numbers as text, and 'nan'"),
        (["male", "female", "NA", " "], "'NA', which may mark a missing value"),
        (["<0.1", "0.2", "0.5"], "numbers as text, and '<0.1'"),
        (["05 Mar 2021", "06 Mar 2021"], "dates or times as text, such as '05 Mar"),
        (["Mar 2021", "Apr 2021"], "dates or times"),
        (["5. März 2021", "6. März 2021"], "dates or times"),
        (["09:30", "10:15"], "dates or times"),
        (["Yes", "yes", "no"], r"levels \['Yes', 'yes'\]"),
        (["1", "1.0", "many"], r"levels \['1', '1.0'\]"),
    ],
)
def test_doubtful_levels_get_a_warning(library, levels, message):
    with pytest.warns(UserWarning, match=f"Column 'c' .*{message}"):
        assert n_levels(quick(with_text(library, levels))) == len(levels)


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
    assert n_levels(quick(with_text(pd, levels))) == len(levels)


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
def test_one_error_names_every_bad_column_and_quotes_a_cell(library, model):
    amounts = [f"{i}.50" for i in range(30)]
    bad = {
        "id": ([f"row {i}" for i in range(60)], "such as 'row 0'. Drop it"),
        "when": ([*DAYS[1:].strftime("%d %b %Y"), "soon"] * 2, "'soon' could not"),
        "price": (["1,5", "2,25"] * 30, "'1,5' could not"),
        "fee": ([f"${x}" for x in amounts] * 2, "'$0.50' could not"),
        "paid": ([*amounts[1:], "1.200.300"] * 2, "'1.200.300' could not"),
        "age": ([*map(str, range(29)), "?"] * 2, "'?' could not"),
        "mass": ([f"{i} kg" for i in range(12)] * 5, "'0 kg' could not"),
        "sum": (amounts * 2, "numbers as text, such as '0.50'. Convert"),
        "ratio": ([np.inf, 1.0] * 30, "Replace it"),
        "tags": ([["a"], ["b"]] * 30, "rop it"),
    }
    X = library.DataFrame({"good": range(60)} | {k: x for k, (x, _) in bad.items()})
    with pytest.raises(ValueError, match="Column") as caught:
        model.fit(X, np.arange(60))
    lines = str(caught.value).splitlines()
    for line, (name, (_, cure)) in zip(lines, bad.items(), strict=True):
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
def test_a_wrong_separator_is_named(library, mark):
    def read(X):
        return library.read_csv(io.StringIO(X.to_csv(index=False, sep=mark)))

    with pytest.raises(ValueError, match=r"column 'size.+kind'. Was its separator"):
        quick(read(TABLE))
    with pytest.warns(UserWarning, match=r"column 'ok.+kind'. Was its separator"):
        quick(read(TABLE[["ok", "kind"]]))


def test_a_title_above_the_header_is_named():
    text = TABLE.to_csv(index=False)
    with pytest.raises(ValueError, match="'Survey', looks like a title"):
        quick(pd.read_csv(io.StringIO("Survey,,,\n" + text)))
    for title in ("Survey\n", "Survey, 2009\n"):
        with pytest.warns(UserWarning, match="'Survey', looks like a title"):
            quick(pd.read_csv(io.StringIO(title + text)))


@pytest.mark.parametrize("rows", ["a,1,\nb,2,\n", "5,1,\n6,2,\n"])
def test_a_separator_at_the_end_of_each_row_is_noticed(rows):
    text = "kind,size\n" + rows * 9  # pandas moves every column to the left.
    with pytest.warns(UserWarning, match=r"\['size'\] have no values"):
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
        pa.array([Decimal("1.50"), Decimal("2.25"), None] * 9),
    ):
        table = pa.table({"x": np.arange(27.0), "c": cells})
        check_dtypes_come_back(table.to_pandas(types_mapper=pd.ArrowDtype))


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
    table = pa.table(TABLE)
    assert_array_equal(quick(table).components_, quick(TABLE).components_)
    assert quick(table).sample(2, burn_in=5).schema.equals(table.schema)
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
    calls, describe = [], columns.describe_series
    X = pd.DataFrame(np.where(np.eye(50), np.nan, np.arange(50.0)[:, None]))
    rbm = quick(X)
    monkeypatch.setattr(
        columns, "describe_series", lambda *x: calls.append(1) or describe(*x)
    )
    rbm.impute(X)
    assert 0 < len(calls) <= 2 * 50
