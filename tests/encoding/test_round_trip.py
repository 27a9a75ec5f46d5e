"""Whatever a frame holds, the cells that the user gave come back bit for bit."""

import datetime as dt
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from sklearn_exprbm import ExpRBM, TabularRBM

N_ROWS = 24
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # about odd columns


def integers(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return st.integers(low, high) | st.sampled_from([low, high, high - 1])


def floats(width):
    # scikit-learn's check warns if a sum meets both extremes of a dtype.
    low = float(np.finfo(f"float{width}").min) / 1024
    return st.floats(low, allow_infinity=False, width=width)


WORDS = ["low", "mid", "top", " top", "Å", "A\u030a"]
words, ticks = st.sampled_from(WORDS), st.integers(-(2**62), 2**62)
dates, times, booleans = st.dates(), st.times(), st.booleans()
moments = st.datetimes()
durations = st.timedeltas(dt.timedelta(days=-9999), dt.timedelta(days=9999))
decimals = st.integers(-(10**20), 10**20).map(lambda x: Decimal(x).scaleb(-2))
# These microseconds lie around the hour that Berlin repeats in autumn.
autumn = st.integers(-8, 8).map(lambda x: (1603587600 + 900 * x) * 10**6)
INTEGERS = [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)]


def pandas_kinds():
    def series(dtype):
        return partial(pd.Series, dtype=dtype)

    def counted(dtype, zone=None):
        def make(cells):
            x = np.array([-(2**63) if x is None else x for x in cells]).view(dtype)
            x = pd.Series(x)
            return x.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else x

        return make

    nullable = [x.replace("uint", "UInt").replace("int", "Int") for x in INTEGERS]
    objects = [words, booleans, integers("int64"), decimals, dates, times, moments]
    zones = [
        "Europe/Berlin",
        "dateutil/Europe/Berlin",
        dt.timezone(dt.timedelta(hours=9)),
    ]
    return [
        *((integers(x.lower()), series(x)) for x in nullable),
        *((floats(n), series(f"float{n}")) for n in (16, 32, 64)),
        *((floats(n), series(f"Float{n}")) for n in (32, 64)),
        *((x, series(object)) for x in objects),
        *((words, series(x)) for x in ("string", "category", None)),
        *((autumn, counted("M8[us]", zone)) for zone in zones),
        (words, series(pd.CategoricalDtype(WORDS[::-1], ordered=True))),
        (integers("int8"), series("category")),
        (booleans, series("boolean")),
        (floats(64), series("Sparse[float]")),
        (dates.map(str), series(None)),
        (ticks, counted("M8[ns]")),
        (ticks, counted("m8[ns]")),
        (st.integers(0, 2**32), counted("M8[s]")),
        # These dtypes have no missing cells.
        *((integers(x), plain(x)) for x in INTEGERS),
        (booleans, plain(bool)),
    ]


def plain(dtype):
    return lambda cells: pd.Series([x or 0 for x in cells], dtype=dtype)


def arrow_kinds():
    pa = pytest.importorskip("pyarrow")
    types = [
        *((integers(x), pa.type_for_alias(x)) for x in INTEGERS),
        *((floats(n), pa.type_for_alias(f"float{n}")) for n in (32, 64)),
        *((words, x) for x in (pa.string(), pa.large_string(), pa.string_view())),
        (words, pa.dictionary(pa.int8(), pa.string())),
        (booleans, pa.bool_()),
        (st.none(), pa.null()),
        (decimals, pa.decimal128(24, 2)),
        (dates, pa.date32()),
        (dates, pa.date64()),
        (times, pa.time64("us")),
        (st.integers(0, 86399), pa.time32("s")),
        (durations, pa.duration("us")),
        (ticks, pa.duration("ns")),
        (ticks, pa.timestamp("ns")),
        (st.integers(0, 2**32), pa.timestamp("s")),
        (autumn, pa.timestamp("us", "Europe/Berlin")),
    ]
    return [(cells, partial(pa.array, type=x)) for cells, x in types]


def polars_kinds():
    names = [x.replace("uint", "UInt").replace("int", "Int") for x in INTEGERS]
    types = [
        *((integers(x.lower()), getattr(pl, x)) for x in names),
        *((words, x) for x in (pl.String, pl.Categorical, pl.Enum(WORDS))),
        (floats(32), pl.Float32),
        (floats(64), pl.Float64),
        (booleans, pl.Boolean),
        (st.none(), pl.Null),
        (decimals, pl.Decimal(24, 2)),
        (dates, pl.Date),
        (times, pl.Time),
        (moments, pl.Datetime("us")),
        (ticks, pl.Datetime("ns")),
        (ticks, pl.Duration("ns")),
        (durations, pl.Duration("ms")),
        (autumn, pl.Datetime("us", "Europe/Berlin")),
    ]
    if hasattr(pl, "Int128"):
        types.append((st.integers(-(2**127), 2**127 - 1), pl.Int128))
    return [(cells, partial(pl.Series, "", dtype=x)) for cells, x in types]


def pandas_frame(columns):
    """Both axes have labels that are easily lost."""
    X = pd.DataFrame(dict(enumerate(columns)))
    labels = [("ab"[j % 2], j) for j in range(X.shape[1])]
    X.columns = pd.MultiIndex.from_tuples(labels, names=["side", "number"])
    return X.set_axis(pd.Index(np.arange(len(X))[::-1] // 2, name="row"))


def arrow_table(columns):
    return pytest.importorskip("pyarrow").table(named(columns))


def named(columns):
    return {f"c{j}": column for j, column in enumerate(columns)}


LIBRARIES = {
    "pandas": (pandas_kinds, pandas_frame),
    "arrow-backed": (
        arrow_kinds,
        lambda xs: pandas_frame(map(pd.arrays.ArrowExtensionArray, xs)),
    ),
    "pyarrow": (arrow_kinds, arrow_table),
    "polars": (polars_kinds, lambda xs: pl.DataFrame(named(xs))),
}


def exact_columns(X):
    """Give each column's dtype, and cells that are equal only if their bits are."""
    if isinstance(X, pd.DataFrame):
        columns = [(x.dtype, x.tolist()) for _, x in X.items()]
    elif isinstance(X, pl.DataFrame):  # Python's own times have no nanoseconds.
        cells = [x.to_physical() if x.dtype.is_temporal() else x for x in X]
        columns = [
            (dtype, x.to_list()) for dtype, x in zip(X.dtypes, cells, strict=True)
        ]
    else:
        columns = [(x.type, x.to_pylist()) for x in X.columns]
    return [(t, [None if pd.isna(x) else repr(x) for x in xs]) for t, xs in columns]


def check_only_gaps_are_written(X, out):
    assert type(out) is type(X)
    if isinstance(X, pd.DataFrame):
        pd.testing.assert_index_equal(out.index, X.index)
        pd.testing.assert_index_equal(out.columns, X.columns)
    else:
        assert out.schema == X.schema
    for (dtype, old), (new_dtype, new) in zip(
        exact_columns(X), exact_columns(out), strict=True
    ):
        assert new_dtype == dtype
        assert [y for x, y in zip(old, new, strict=True) if x] == [x for x in old if x]
        assert all(new) if any(old) else not any(new)


def check_round_trip(library, kinds, model, data):
    rng, columns = np.random.default_rng(data.draw(st.integers(0, 99))), []
    for cells, make in kinds:
        values = data.draw(st.lists(cells, min_size=1, max_size=12))
        is_missing = rng.random(N_ROWS) < rng.choice([0, 0.2, 0.2, 0.6, 0.9, 1])
        picks = rng.integers(len(values), size=N_ROWS)
        columns.append(
            make(
                [
                    None if x else values[i]
                    for i, x in zip(picks, is_missing, strict=True)
                ]
            )
        )
    X = LIBRARIES[library][1](columns)
    before = exact_columns(X)
    rbm = model(3, n_iter=1, random_state=0).fit(X)
    check_only_gaps_are_written(X, rbm.impute(X))
    check_only_gaps_are_written(X, rbm.sample(given=X, burn_in=1, complete=True))
    assert exact_columns(X) == before


# Each frame has a column of every dtype, so shrinking a failure would take minutes.
@settings(max_examples=6, phases=[Phase.generate])
@given(data=st.data())
@pytest.mark.parametrize("library", LIBRARIES)
def test_known_and_given_cells_dtypes_and_labels_come_back(library, data):
    model = data.draw(st.sampled_from([partial(TabularRBM, min_frequency=1), ExpRBM]))
    check_round_trip(library, LIBRARIES[library][0](), model, data)
