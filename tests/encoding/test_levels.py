"""A level is the same level in any dtype, and known cells are never overwritten."""

import datetime
import io
import pickle
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sklearn_exprbm import ExpRBM

BIG = 2**53
LEVELS = [
    ("1", "2", "3", "4+"),
    (1, 2, 30),
    (0.1, 0.25, 7.0),
    ("0.1", "0.2", "low"),
    (BIG, BIG + 1, 3),
    (str(BIG + 1), str(BIG + 3), "x"),
    (2**24, 2**24 + 1),
    ("01", "1", "2"),
    ("True", "False", "maybe"),
    (True, False),
    ("a", "A", "b"),
]


def through_csv(library):
    return lambda X: library.read_csv(io.StringIO(X.to_csv(index=False)))


def as_type(dtype, read=lambda X: X):
    return lambda X: read(X).astype({"c": dtype})


CHANGES = [
    lambda X: X,
    through_csv(pd),
    through_csv(pl),
    lambda X: X.assign(c=X["c"].map(str, na_action="ignore")),
    as_type("category"),
    as_type("category", through_csv(pd)),
    *map(as_type, ["float64", "float32", "Float64", "Int64", "string"]),
    lambda X: through_csv(pd)(X).convert_dtypes(dtype_backend="pyarrow"),
    lambda X: through_csv(pl)(X).cast({"c": pl.String}).cast({"c": pl.Categorical}),
]


def frame_of(cells, dtype=object):
    x = np.linspace(0, 9, len(cells))
    return pd.DataFrame({"x": x, "c": pd.Series(cells, dtype=dtype)})


def quick(X, **options):
    return ExpRBM(3, n_iter=2, random_state=0, **options).fit(X)


@cache
def fitted_on(number):
    return quick(frame_of(LEVELS[number] * 10, "category"))


def cells_of(X, name="c"):
    return [None if pd.isna(x) else x for x in X[name].to_list()]


@settings(max_examples=400)
@given(
    number=st.integers(0, len(LEVELS) - 1),
    change=st.sampled_from(CHANGES),
    data=st.data(),
)
def test_in_any_dtype_known_cells_come_back_or_the_call_is_refused(
    number, change, data
):
    levels, rbm = LEVELS[number], fitted_on(number)
    cells = data.draw(
        st.lists(st.sampled_from([*levels, None]), min_size=1, max_size=5)
    )
    try:
        batch = change(frame_of(cells))
    except (TypeError, ValueError, ImportError):
        return  # no such dtype can hold them
    before, refusal = cells_of(batch), ""
    # pandas may round an integer by way of a float, and so make another value of it.
    assume(
        all(
            type(x) is not int or x == int(y)
            for x, y in zip(before, cells, strict=True)
        )
    )
    try:
        filled = rbm.impute(batch)
    except ValueError as error:
        refusal = str(error)
    if refusal:
        assert "'c' holds" in refusal
        assert {BIG, 2**24, "01", str(BIG + 1)} & set(levels)  # only these can tie
        return
    for level, old, new in zip(cells, before, cells_of(filled), strict=True):
        became_text = new == level
        assert new is not None
        assert old is None or new == old or became_text
    if "01" not in levels or batch["c"].dtype == object:
        features = rbm.transform(frame_of(cells))
        assert_array_equal(rbm.transform(batch).round(4), features.round(4))


@pytest.fixture(scope="module")
def rooms():
    """The number of rooms follows x."""
    X = frame_of(np.repeat(["1", "2", "3", "4+"], 50), "str")
    return ExpRBM(16, random_state=0).fit(X)


@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        (pd.DataFrame({"x": [3, 0], "c": [2, None]}), [2.0, 1.0]),
        (pd.DataFrame({"x": [3, 9], "c": [2, None]}), [2.0, "4+"]),
        (pl.DataFrame({"x": [3, 0], "c": [2, None]}), [2, 1]),
        (pl.DataFrame({"x": [3, 9], "c": [2.0, None]}), ["2.0", "4+"]),
        (pd.DataFrame({"x": [0, 0], "c": [" 1.0", None]}), [" 1.0", " 1.0"]),
    ],
)
def test_a_fill_is_spelt_like_its_column(rooms, batch, expected):
    assert list(map(repr, cells_of(rooms.impute(batch)))) == list(map(repr, expected))


def test_a_given_level_comes_back_as_it_was_in_fit(rooms):
    assert cells_of(rooms.sample(given={"c": [2, 3.0]}, burn_in=5)) == ["2", "3"]


def test_a_rounded_integer_is_refused():
    with pytest.raises(ValueError, match=f"any of the levels .{BIG}, {BIG + 1}"):
        fitted_on(4).transform(frame_of([BIG + 1], float))


@pytest.mark.parametrize("library", [pd, pl])
def test_integers_that_floats_would_round_stay_apart(library):
    X = library.DataFrame({"x": np.arange(20.0), "c": [BIG, BIG + 1] * 10})
    rbm = quick(X, visible_units=[("categorical", "c")])
    assert set(cells_of(rbm.sample(50, burn_in=5))) == {BIG, BIG + 1}


@pytest.mark.parametrize(
    "batch",
    [
        frame_of([BIG + 1, None]),
        frame_of([BIG + 1, None], "Int64"),
        frame_of([Decimal("1.10"), None]),
        pl.DataFrame({"x": [0, 1], "c": [Decimal("1.10"), None]}),
        pl.DataFrame({"x": [0, 1], "c": pl.Series([2**64 - 1, None], dtype=pl.UInt64)}),
        frame_of(["0.50", "nan"]),
    ],
)
def test_numbers_are_not_rounded_on_their_way_through(batch):
    filled = quick(frame_of(range(20), float)).impute(batch)
    known, new = cells_of(filled)
    assert repr(known) == repr(cells_of(batch)[0])
    assert 0 <= float(new) <= 19
    assert filled["c"].dtype == batch["c"].dtype


@pytest.mark.parametrize(
    ("true", "false"), [(1.0, 0.0), ("True", "False"), (True, False)]
)
def test_a_boolean_is_filled_with_one_in_any_type(true, false):
    rbm = ExpRBM(8, random_state=0).fit(frame_of(np.arange(100) >= 50, bool))
    batch = pd.DataFrame({"x": [0, 0, 9], "c": [true, None, None]})
    assert cells_of(rbm.impute(batch)) == [true, false, true]
    assert cells_of(rbm.sample(given={"c": false}, burn_in=5)) == [False]
    with pytest.raises(ValueError, match="'c' is boolean, so it cannot be given 2"):
        rbm.sample(given={"c": 2})


@pytest.mark.parametrize(
    "make",
    [
        lambda cells, levels: frame_of(cells, pd.CategoricalDtype(levels, True)),
        lambda cells, levels: pl.DataFrame(
            {
                "x": np.linspace(0, 9, len(cells)),
                "c": pl.Series(cells, dtype=pl.Enum(levels)),
            }
        ),
    ],
)
def test_declared_levels_are_kept_in_their_order(make):
    order = ["S", "M", "L", "XL"]
    rbm = quick(make(["S", "L"] + ["M"] * 40, order))
    filled = rbm.impute(make(["XL", None, "S"], ["S", "XL"]))
    assert cells_of(filled) == ["XL", "M", "S"]
    assert list(filled["c"].dtype.categories) == ["S", "M", "XL"]
    assert list(rbm.sample(burn_in=5)["c"].dtype.categories) == order
    with pytest.raises(ValueError, match="not seen in fit: 'XL'"):
        rbm.sample(given={"c": "XL"})
    assert "c=XL" in rbm.partial_fit(make(["XL"] * 9, order)).visible_names_


def fitted_with_an_empty_column(X):
    with pytest.warns(UserWarning, match=r"\['c'\] have no values"):
        return quick(X)


@pytest.mark.parametrize(
    "X",
    [
        frame_of([None] * 20, float),
        frame_of([None] * 20, "M8[us]"),
        frame_of([None] * 20, "string"),
        frame_of([None] * 20, pd.CategoricalDtype(["u", "v"])),
        pl.DataFrame({"x": range(20), "c": pl.Series([None] * 20, dtype=pl.String)}),
    ],
)
def test_no_value_is_invented_for_an_empty_column(X):
    rbm = fitted_with_an_empty_column(X)
    for out in (rbm.impute(X), rbm.gibbs(X), rbm.inverse_transform(rbm.transform(X))):
        assert cells_of(out) == [None] * 20
        assert out["c"].dtype == X["c"].dtype


def test_a_column_that_was_empty_is_left_alone():
    rbm = fitted_with_an_empty_column(frame_of([None] * 20, float))
    with pytest.warns(UserWarning, match="'note' in column 'c'"):
        assert cells_of(rbm.impute(frame_of(["note", None]))) == ["note", None]
    assert cells_of(rbm.impute(frame_of([70, None], float))) == [70, None]


def test_text_that_only_rows_without_weight_hold_is_left_out():
    X = frame_of([None] * 20 + ["a", "b"] * 5)
    with pytest.warns(UserWarning, match=r"\['c'\] have no values|'a', 'b' in column"):
        rbm = ExpRBM(3, n_iter=2).fit(X, sample_weight=X["c"].isna())
    assert cells_of(rbm.sample(2, burn_in=5)) == [None, None]


def test_a_level_that_fit_did_not_see_is_left_alone(rooms):
    with pytest.warns(UserWarning, match="'attic' in column 'c'"):
        assert cells_of(rooms.impute(frame_of(["attic", None]))) == ["attic", "4+"]


def test_a_stream_learns_the_levels_of_later_chunks():
    rbm = ExpRBM(3, random_state=0).partial_fit(frame_of(["a", "b"] * 30))
    later = frame_of(["new"] * 60)
    assert cells_of(rbm.partial_fit(later).impute(later)) == ["new"] * 60
    assert list(rbm.visible_names_[-3:]) == ["c=a", "c=b", "c=new"]


@pytest.mark.parametrize("marker", [-1, "-1"])
def test_a_marker_is_missing_as_text_and_as_a_number(marker):
    rbm = quick(frame_of(["a", "a", "-1"] * 9), missing_values=marker)
    for cell in (-1, "-1", -1.0):
        assert cells_of(rbm.impute(frame_of([cell], None))) == ["a"]


@pytest.mark.parametrize(
    "values",
    [
        [10**18 + 1, 10**18 + 2, 10**18 + 3],
        [-(2**63), 0, 2**63 - 1],
        [Decimal("0.10"), Decimal("19.99"), Decimal("250.00")],
    ],
    ids=str,
)
def test_values_that_no_float_holds_are_drawn_exactly(values):
    X = frame_of(values * 20, None)
    drawn = quick(X).sample(100, burn_in=5)
    assert drawn.dtypes.equals(X.dtypes)
    assert set(map(repr, cells_of(drawn))) == set(map(repr, values))


@pytest.mark.parametrize(
    "batch",
    [
        frame_of([1, None], "Int8"),
        pl.DataFrame({"x": [0, 1], "c": pl.Series([1, None], dtype=pl.Int8)}),
        pl.DataFrame({"x": [0, 1], "c": [1, None]}).cast({"c": pl.Decimal(3, 1)}),
    ],
)
def test_a_dtype_too_narrow_for_a_fill_becomes_a_float(batch):
    filled = quick(frame_of([999, 1000, 1000, 1000] * 9, int)).impute(batch)
    assert list(map(repr, cells_of(filled))) == ["1.0", "1000.0"]


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("cells", [[1.5, 2.5], ["a", "b"]], ids=str)
def test_a_column_that_one_file_leaves_empty_gets_its_dtype_back(library, cells):
    X, batch = (through_csv(library)(frame_of(x)) for x in (cells * 9, [None] * 2))
    assert quick(X).impute(batch)["c"].dtype == X["c"].dtype


@pytest.mark.parametrize(
    "levels",
    [
        pd.to_datetime(["2020-01-01", "2021-07-01"]),
        pd.to_datetime(["2020-01-01", "2021-07-01"]).tz_localize("Europe/Paris"),
        pd.to_timedelta([1, 90], "min"),
        pd.period_range("2020Q1", periods=2, freq="Q"),
        pd.interval_range(0, 2),
        [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)],
        [Decimal("0.1"), Decimal("0.2")],
    ],
    ids=lambda levels: type(levels[0]).__name__,
)
def test_levels_of_any_type_are_saved_as_plain_data(levels):
    skops = pytest.importorskip("skops.io")
    X = frame_of(list(levels) * 10, pd.CategoricalDtype(levels))
    rbm = quick(X)
    assert b"pandas." not in pickle.dumps(rbm)
    saved = skops.dumps(rbm)
    loaded = skops.loads(saved, trusted=skops.get_untrusted_types(data=saved))
    assert_array_equal(loaded.transform(X.astype({"c": str})), rbm.transform(X))
    pd.testing.assert_frame_equal(loaded.gibbs(X), rbm.gibbs(X))


def test_a_column_that_was_empty_text_may_prove_to_hold_numbers():
    first = pl.DataFrame({"x": range(30), "c": pl.Series([None] * 30, dtype=pl.String)})
    later = pl.DataFrame({"x": range(30), "c": [10.0, 20, None] * 10})
    rbm = ExpRBM(2).partial_fit(first).partial_fit(later)
    for out in (rbm.impute(later), rbm.sample(9, burn_in=5)):
        assert out["c"].is_between(10, 20).all(ignore_nulls=False)


def test_a_fill_is_not_rounded_to_suit_a_column_of_floats():
    rbm = quick(frame_of([str(BIG + 1)] * 30 + ["1", "x"], "category"))
    assert cells_of(rbm.impute(frame_of([1, None], float))) == [1, str(BIG + 1)]


def test_an_arrow_dictionary_keeps_its_order():
    pa = pytest.importorskip("pyarrow")
    order = ["lo", "hi", "max"]
    cells = pa.DictionaryArray.from_arrays([1, 0] * 9, order, ordered=True)
    rbm = quick(frame_of(cells, pd.ArrowDtype(cells.type)))
    assert list(rbm.visible_names_[-2:]) == ["c=lo", "c=hi"]
    assert pa.array(rbm.sample(burn_in=5)["c"]).dictionary.to_pylist() == order
