"""TabularRBM: columns as people have them, in and out."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from sklearn_exprbm import DBN, DBNClassifier, ExpRBM, RBMImputer, TabularRBM, metrics

N = 800


@pytest.fixture(scope="module")
def houses():
    rng = np.random.default_rng(0)
    z = rng.normal(size=N)
    days = pd.bdate_range("2021-01-01", periods=200)[rng.integers(200, size=N)]
    X = pd.DataFrame(
        {
            "price": np.exp(12 + z).round(2),
            "area": (100 + 30 * z + rng.normal(0, 5, N)).round().clip(max=140),
            "claim": np.where(rng.random(N) < 0.6, 0, rng.uniform(200, 900, N)),
            "code": rng.choice([20, 30, 60, 120, 190], N),
            "has_pool": z > 1,
            "pool": pd.Series(rng.choice(["good", "poor"], N)).where(z > 1),
            "depth": pd.Series(rng.integers(1, 4, N)).where(z > 1),
            "sold": days + pd.to_timedelta(rng.integers(9 * 60, 17 * 60, N), "min"),
        }
    )
    X.loc[0, "price"] = 1e12
    return X


@pytest.fixture(scope="module")
def rbm(houses):
    return TabularRBM(64, n_iter=100, random_state=0).fit(houses)


@pytest.fixture(scope="module")
def rows(rbm):
    return rbm.sample(2000)


def quick(X, **options):
    return TabularRBM(4, n_iter=2, random_state=0, **options).fit(X)


def test_units_and_names(rbm):
    assert rbm.visible_units_ == [
        ("ordinal", [0, 1, 2, 3, 4, 6, 7]),
        ("categorical", [5]),
    ]
    assert {"code>20", "sold=Mon", "pool is missing"} <= set(rbm.visible_names_)
    assert "depth is missing" not in rbm.visible_names_  # it shares the pool's flag
    assert TabularRBM().get_params().keys() == {
        *ExpRBM().get_params(),
        "add_indicator",
        "min_frequency",
        "constraints",
    }


def test_samples_have_each_columns_shape(houses, rows):
    assert rows.dtypes.equals(houses.dtypes)
    assert_allclose(
        rows["price"].quantile([0.1, 0.5, 0.9]),
        houses["price"].quantile([0.1, 0.5, 0.9]),
        rtol=0.15,
    )
    assert_array_equal(rows["price"], rows["price"].round(2))
    assert_array_equal(rows["area"], rows["area"].round())
    for name, spike in [("area", 140), ("claim", 0)]:
        share = (houses[name] == spike).mean()
        assert (rows[name] == spike).mean() == pytest.approx(share, abs=0.04)
    assert not rows["claim"].between(0, 200, "neither").any()
    assert set(rows["code"]) == set(houses["code"])
    assert rows["price"].corr(rows["area"], method="spearman") > 0.9
    assert metrics.detection_score(houses, rows) < 0.65


def test_samples_keep_working_days_and_hours(houses, rows):
    sold = rows["sold"].dt
    assert set(sold.day_of_week) == set(range(5))
    assert set(sold.hour) == set(range(9, 17))
    assert set(sold.second) == {0}
    assert sold.date.between(
        houses["sold"].min().date(), houses["sold"].max().date()
    ).all()


def test_cells_that_do_not_apply_stay_missing_unless_asked_for(rbm, houses, rows):
    assert rows["pool"].notna().equals(rows["has_pool"])
    assert rows["pool"].isna().equals(rows["depth"].isna())
    assert rbm.sample(50, complete=True).notna().all(axis=None)
    assert rbm.sample(50, given={"pool": "good"})["has_pool"].mean() > 0.9
    # As `sample` documents, rows with given values are always complete.
    assert rbm.sample(50, given={"has_pool": False}).notna().all(axis=None)
    assert (
        quick(houses, add_indicator=False).sample(9, burn_in=5).notna().all(axis=None)
    )


def test_that_a_cell_is_known_says_something_of_its_row(houses):
    rbm = TabularRBM(random_state=0).fit(houses)
    drawn = rbm.sample(200, given={"pool": "good"})
    assert drawn.dtypes.equals(houses.dtypes)
    assert drawn["has_pool"].mean() > 0.9
    owners = houses[houses["has_pool"]].assign(has_pool=np.nan)
    assert rbm.impute(owners)["has_pool"].mean() > 0.98


def test_impute_gives_values_that_the_columns_could_hold(rbm, houses):
    is_hidden = np.random.default_rng(0).random(houses.shape) < 0.1
    X = houses.mask(is_hidden)
    filled = rbm.impute(X)
    assert filled.notna().all(axis=None)
    assert filled.mask(X.isna()).astype(X.dtypes).equals(X)
    assert set(filled["code"]) == set(houses["code"])
    assert set(filled["depth"]) == {1, 2, 3}
    errors = (filled["area"] - houses["area"])[is_hidden[:, 1]]
    assert errors.abs().median() < 0.2 * houses["area"].std()
    pd.testing.assert_frame_equal(rbm.impute(X[:1]), filled[:1], check_dtype=False)


MOMENTS = pd.Series(pd.date_range("2021-03-01", periods=60, freq="1530min"))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(
    "column",
    [
        MOMENTS,
        MOMENTS.dt.tz_localize("Asia/Tokyo").dt.as_unit("ms"),
        MOMENTS.dt.date,
        MOMENTS.dt.time,
        MOMENTS - MOMENTS[0],
        *(MOMENTS.dt.strftime(x) for x in ("%d %b %Y", "%m/%d/%Y %I:%M %p", "%H:%M")),
    ],
    ids=lambda column: str(column[1]),
)
def test_times_come_back_in_their_own_form(column, library):
    X = pd.DataFrame(
        {"x": np.arange(60, dtype=np.float32), "t": column.where(np.arange(60) != 5)}
    )
    X = pl.from_pandas(X) if library == "polars" else X
    rbm = quick(X)
    assert metrics.detection_score(X, rbm.sample(60, burn_in=5)) < 0.9
    drawn, held = (pd.Series(x["t"].to_list()).dropna() for x in (rbm.sample(60), X))
    assert drawn.nunique() > min(held.nunique(), 30) / 3
    for out in (
        rbm.impute(X),
        rbm.sample(30, burn_in=5, complete=True),
        rbm.inverse_transform(rbm.transform(X)),
    ):
        assert out["t"].dtype == X["t"].dtype
        assert not pd.isna(out["t"].to_list()).any()
        rbm.transform(out)
    known = X["t"].to_list()[:5]
    assert rbm.impute(X)["t"].to_list()[:5] == known
    assert rbm.sample(given=X[:5], burn_in=5)["t"].to_list() == known


def test_dates_may_arrive_as_text_after_a_fit_on_a_dtype():
    X = pd.DataFrame({"t": MOMENTS})
    rbm = quick(X)
    assert_array_equal(rbm.transform(X.astype(str)), rbm.transform(X))
    with pytest.raises(ValueError, match=r"'t' must hold times .*'soon' cannot"):
        rbm.transform(X.assign(t="soon"))


def test_one_error_names_ids_and_doubtful_dates():
    days = [datetime.date(2021, 1 + i % 12, 1 + i % 5) for i in range(60)]
    X = pd.DataFrame(
        {"id": [f"row {i}" for i in range(60)], "day": [f"{x:%d/%m/%Y}" for x in days]}
    )
    with pytest.raises(
        ValueError, match=r"'id' holds a different.*\n.*'day' holds .* in two ways"
    ):
        quick(X)


def test_a_change_of_scale_leaves_the_model_as_it_was(iris):
    # Iris lies on a grid, so a rare value can be just as far from two others. Rounding
    # would then decide which bin it joins, and the jitter breaks those ties.
    iris = iris + np.random.default_rng(0).normal(0, 0.01, iris.shape)
    assert_allclose(
        quick(1e9 * iris - 7).transform(1e9 * iris - 7),
        quick(iris).transform(iris),
        atol=1e-3,
    )


def test_it_stands_wherever_an_rbm_does(houses):
    X, y = houses.drop(columns="has_pool"), houses["has_pool"]
    small = TabularRBM(8, n_iter=3, random_state=0)
    dbn = DBN([8, 4], rbm=small, n_fine_tune_iter=1, random_state=0)
    assert dbn.fit(X).sample(5, burn_in=5).dtypes.equals(X.dtypes)
    assert (
        DBNClassifier(dbn, learning_rate=0.01, n_iter=9, random_state=0)
        .fit(X, y)
        .score(X, y)
        > 0.98
    )
    assert RBMImputer(small).fit_transform(X).notna().all(axis=None)
    search = GridSearchCV(small, {"learning_rate": [1e-6, 0.02]}, cv=2).fit(X)
    assert search.best_params_ == {"learning_rate": 0.02}
    assert 0 < metrics.imputation_error(search.best_estimator_, X[:50]).mean() < np.inf


def test_later_chunks_use_the_bins_of_the_first(houses):
    rbm = TabularRBM(8, random_state=0).partial_fit(houses[:200])
    before, names = rbm.score(houses), rbm.visible_names_
    for _ in range(10):
        rbm.partial_fit(houses.assign(claim=2 * houses["claim"]))
    assert_array_equal(rbm.visible_names_, names)
    assert rbm.score(houses) > before


def small():
    return TabularRBM(8, n_iter=3, random_state=0)


def test_labels_that_look_like_times_stay_as_they_are():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ratio": rng.choice(["16:9", "4:3"], 60), "x": rng.random(60)})
    assert set(small().fit(X).sample(20)["ratio"]) <= {"16:9", "4:3"}


def test_a_given_date_keeps_its_spelling():
    X = pd.DataFrame({"day": [f"1/{d}/2020" for d in range(1, 31)], "x": range(30)})
    assert set(small().fit(X).sample(3, given={"day": "1/9/2020"})["day"]) == {
        "1/9/2020"
    }


@pytest.mark.parametrize("odd", ["unknown", "2020-02-30", "3 May 2020"])
@pytest.mark.parametrize("row", [0, 20])
def test_the_date_that_is_unlike_the_rest_is_named(odd, row):
    days = [f"2020-01-{d:02}" for d in range(1, 31)]
    days[row] = odd
    with pytest.raises(ValueError, match=f"'day' .* '{odd}' could not be read"):
        small().fit(pd.DataFrame({"day": days}))


def test_a_chunk_beyond_the_first_one_gets_a_warning():
    days = pd.date_range("2020-01-01", periods=120)
    X = pd.DataFrame({"day": days, "late": range(120), "x": np.arange(120) % 7})
    rbm = small().partial_fit(X[:60])
    with pytest.warns(UserWarning, match=r"\['day', 'late'\] lie beyond"):
        rbm.partial_fit(X[60:])


@pytest.mark.parametrize("seed", range(2))
def test_columns_that_mark_one_group_together(seed):
    """No chain moves between the group and the rest, which unsettles long chains."""
    rng = np.random.default_rng(seed)
    is_member = rng.random(500) < 0.3
    answers = rng.choice(["yes", "no"], (500, 8))
    X = pd.DataFrame(np.where(is_member[:, None], "none", answers)).add_prefix("q")
    rbm = TabularRBM(random_state=seed).fit(X)
    assert max(rbm.loss_curve_) < 8 * np.log(3)
    n_marks = (rbm.sample(1000) == "none").sum(axis=1)
    assert n_marks.isin([0, 8]).mean() > 0.9
