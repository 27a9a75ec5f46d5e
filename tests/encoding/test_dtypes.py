"""Decimals stay exact, and new tables have the dtypes and labels of the old."""

import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sklearn_exprbm import TabularRBM
from sklearn_exprbm._encoding.clock import Clock

N = 60
CENTS = [Decimal(37 * k).scaleb(-2) for k in range(N)]
SHORT = {"burn_in": 2, "complete": True, "random_state": 0}


def quick(X):
    return TabularRBM(4, n_iter=2, random_state=0).fit(X)


def objects(cells):
    return pd.DataFrame({"x": range(len(cells)), "c": pd.Series(cells, dtype=object)})


def typed(library, cells, precision, scale, width="decimal128"):
    if library == "polars":
        column = pl.Series(cells, dtype=pl.Decimal(precision, scale))
        return pl.DataFrame({"x": range(len(cells)), "c": column})
    pa = pytest.importorskip("pyarrow")
    if not hasattr(pa, width):
        pytest.skip("this pyarrow is older")
    column = pa.array(cells, getattr(pa, width)(precision, scale))
    table = pa.table({"x": range(len(cells)), "c": column})
    return (
        table if library == "pyarrow" else table.to_pandas(types_mapper=pd.ArrowDtype)
    )


def cells_of(X):
    column = X["c"]
    return column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()


def dtype_of(X):
    return getattr(X["c"], "dtype", None) or X["c"].type


def scales(cells):
    return {-cell.as_tuple().exponent for cell in cells}


@pytest.mark.parametrize("first", ["7", "2E+1", "0.5"])
def test_the_finest_decimal_sets_the_scale(first):
    rbm = quick(objects([Decimal(first), *CENTS[1:]]))
    drawn = cells_of(rbm.sample(100, **SHORT))
    assert scales(drawn) == {2}
    assert len({cell % 1 for cell in drawn}) > 30
    # A round number in hand does not round the cell beside it.
    known, filled = cells_of(rbm.impute(objects([Decimal(first), None])))
    assert str(known) == first
    assert scales([filled]) == {2}


def test_a_later_chunk_may_have_finer_decimals():
    rbm = TabularRBM(4, random_state=0)
    rbm.partial_fit(objects([round(cell, 1) for cell in CENTS[:20]]))
    rbm.partial_fit(objects(CENTS))
    assert scales(cells_of(rbm.sample(20, **SHORT))) == {2}


@pytest.mark.parametrize(
    ("library", "width", "precision", "scale"),
    [
        ("polars", "decimal128", 38, 20),
        *(
            (library, *decimal)
            for library in ("pyarrow", "pandas")
            for decimal in [
                ("decimal32", 9, 2),
                ("decimal64", 18, 4),
                ("decimal128", 38, 20),
                ("decimal256", 70, 40),
            ]
        ),
    ],
)
def test_decimals_of_every_width_keep_every_digit(library, width, precision, scale):
    cells = [Decimal(f"{k + 10}{'7' * (precision - 3)}E-{scale}") for k in range(N)]
    X = typed(library, [None, *cells[1:]], precision, scale, width)
    rbm = pickle.loads(pickle.dumps(quick(X)))
    filled = rbm.impute(X)
    assert cells_of(filled)[1:] == cells[1:]
    for out in (filled, rbm.sample(9, **SHORT)):
        assert dtype_of(out) == dtype_of(X)
        assert all(cells[1] <= cell <= cells[-1] for cell in cells_of(out))


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_fill_that_does_not_fit_leaves_a_long_decimal_as_it_was(library):
    known = Decimal("0.12345678901234567890123")
    rbm = quick(objects([Decimal(500)] * N))
    filled = rbm.impute(typed(library, [known, None], 24, 23))
    assert list(map(Decimal, cells_of(filled))) == [known, 500]


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(list("abcd"), name="sensor"),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["site", "depth"]),
    ],
    ids=["one level", "two levels"],
)
def test_new_tables_keep_the_names_of_the_column_levels(labels):
    X = pd.DataFrame(np.random.default_rng(0).random((N, 4)), columns=labels)
    rbm = pickle.loads(pickle.dumps(quick(X)))
    for out in (rbm.sample(3, **SHORT), rbm.inverse_transform(rbm.transform(X))):
        pd.testing.assert_index_equal(out.columns, labels)


def test_a_model_opens_although_its_library_lacks_a_dtype(monkeypatch):
    X = pl.DataFrame({"x": range(N), "c": pl.Series(range(N), dtype=pl.Int16)})
    rbm = quick(X)
    saved = pickle.dumps(rbm)
    assert b"polars." not in saved
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "polars", None)
        loaded = pickle.loads(saved)
    np.testing.assert_array_equal(loaded.transform(X), rbm.transform(X))


def test_polars_becomes_pandas_without_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd, polars as pl
from sklearn_exprbm import RBMImputer, TabularRBM

ticks = [10**18 + 1, 10**18 + 2 * 10**9] * 10
X = pl.DataFrame({
    "size": [1.5, None] * 10,
    "grade": pl.Series(["low", "top"] * 10, dtype=pl.Enum(["top", "low"])),
    "when": pl.Series(ticks).cast(pl.Datetime("ns", "Asia/Tokyo")),
})
imputer = RBMImputer(TabularRBM(2, n_iter=1)).set_output(transform="pandas")
out = imputer.fit_transform(X)
assert out["size"].dtype == float and (out["size"] == 1.5).all()
assert out["grade"].dtype == pd.CategoricalDtype(["top", "low"], ordered=True)
assert [(x.value, x.utcoffset().seconds) for x in out["when"]] == [
    (tick, 9 * 3600) for tick in ticks
]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_fit_parses_each_text_twice_at_most(monkeypatch):
    """The dates are read once to learn their bins, and once for all that follows."""
    days = pd.date_range("2021-01-01", periods=N, freq="3D")
    start = days.strftime("%Y-%m-%d")
    end = (days + pd.Timedelta(1, "D")).strftime("%Y-%m-%d")
    calls = []
    read = Clock.read
    monkeypatch.setattr(Clock, "read", lambda *x: calls.append(1) or read(*x))
    rbm = quick(pd.DataFrame({"start": start, "end": end}))
    assert rbm.constraints_ == ["start <= end"]
    assert len(calls) == 2 * 2
