"""Rules between columns: finding them, and obeying them in new cells."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from sklearn_exprbm import TabularRBM, metrics
from sklearn_exprbm._encoding.constraints import Gap

BRIEF = {"burn_in": 30, "thinning": 1}
RULES = ["admitted <= discharged", "dose <= limit", "ward determines floor"]


def stays(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    day = np.timedelta64(1, "D")
    admitted = np.datetime64("2022-01-01") + day * rng.integers(700, size=n_rows)
    ward, limit = rng.integers(12, size=n_rows), rng.uniform(1, 90, n_rows).round(1)
    return pd.DataFrame(
        {
            "admitted": admitted,
            "discharged": admitted + day * rng.integers(5, size=n_rows),
            "ward": np.array(list("abcdefghijkl"))[ward],
            "floor": 1.5 * (ward % 4),
            "dose": (limit * rng.random(n_rows)).astype(int),
            "limit": limit,
        }
    )


def count_broken(rows):
    floors = rows["ward"].map(lambda ward: 1.5 * ((ord(ward) - ord("a")) % 4))
    is_broken = (rows["admitted"] > rows["discharged"]) | (rows["dose"] > rows["limit"])
    return (is_broken | (floors != rows["floor"])).sum()


def quick(**params):
    return TabularRBM(**{"n_components": 8, "n_iter": 2, "random_state": 0} | params)


@pytest.fixture(scope="module")
def rbm():
    return quick(n_components=32, n_iter=40).fit(stays(1000))


def test_the_true_rules_are_found_and_no_others(rbm):
    assert rbm.constraints_ == rbm.resolved_params_["constraints"] == RULES


def test_samples_obey_them_and_keep_the_columns(rbm):
    real, rows = stays(4000, seed=1), rbm.sample(4000, random_state=0)
    assert count_broken(rows) == 0
    assert rows.dtypes.equals(real.dtypes)
    lengths = (rows["discharged"] - rows["admitted"]).dt.days
    assert lengths.between(0, 5).mean() > 0.99  # A date that few rows held may move.
    assert lengths.mean() == pytest.approx(2, abs=0.2)
    for name in ("dose", "limit", "floor"):
        assert abs(rows[name].mean() - real[name].mean()) < 0.15 * real[name].std()


def test_without_constraints_they_are_broken_and_detection_notices():
    real = stays(1000)[["admitted", "discharged"]]
    rbm = quick(constraints=None).fit(real)
    rows = rbm.sample(1000, **BRIEF)
    assert rbm.constraints_ == []
    assert (rows["admitted"] > rows["discharged"]).mean() > 0.1
    swapped = real.copy()
    swapped.iloc[:400] = real.iloc[:400, ::-1].to_numpy()
    assert metrics.detection_score(stays(1000, 1).iloc[:, :2], swapped) > 0.6


@settings(max_examples=10)
@given(share=st.floats(0.1, 0.9), seed=st.integers(0, 99))
def test_filled_cells_obey_them_whatever_is_missing(rbm, share, seed):
    real = stays(60, seed)
    is_hidden = np.random.default_rng(seed).random(real.shape) < share
    gaps = real.mask(is_hidden)
    for rows in (rbm.impute(gaps), rbm.sample(given=gaps, burn_in=2)):
        assert count_broken(rows) == 0
        assert (rows == real)[~is_hidden.any(axis=1)].all(axis=None)


def test_a_short_gap_is_filled_from_either_end(rbm):
    real = stays(200, seed=2)
    for name in ("admitted", "discharged"):
        filled = rbm.impute(real.assign(**{name: real[name].shift(200)}))
        assert (filled[name] - real[name]).abs().dt.days.mean() < 2


def test_known_cells_that_break_a_rule_stay(rbm):
    rows = stays(5).assign(dose=500, floor=4.5, ward="a", admitted=pd.NaT)
    assert rbm.impute(rows).iloc[:, 1:].equals(rows.iloc[:, 1:])


@pytest.mark.parametrize("seed", range(5))
def test_a_small_table_invents_none(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[
        rng.normal(size=(25, 15)) + np.arange(15) / 2, rng.integers(3, size=(25, 9))
    ]
    assert quick().fit(X).constraints_ == []


def test_the_list_can_be_given_back_edited_and_saved():
    X = stays(300)
    found = quick().fit(X)
    again = clone(found).set_params(constraints=found.constraints_).fit(X)
    np.testing.assert_array_equal(again.components_, found.components_)
    edited = pickle.loads(pickle.dumps(quick(constraints=RULES[1:]).fit(X)))
    assert edited.constraints_ == RULES[1:]
    rows = edited.sample(300, **BRIEF)
    assert (rows["admitted"] > rows["discharged"]).any()
    assert count_broken(rows.assign(discharged=rows["admitted"])) == 0


def test_a_listed_rule_needs_no_evidence():
    X = stays(15)[["dose", "limit"]].to_numpy()
    rows = quick(constraints=["x0 <= x1"]).fit(X).sample(200, **BRIEF)
    assert (rows[:, 0] <= rows[:, 1]).all()


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ("dose <= limit", "must be 'auto' or None or a list"),
        (["dose < limit"], "must be 'a <= b' or 'a determines b'"),
        (["dose <= cap"], "names 'cap', but it must relate two of the columns"),
        (["ward determines whether cap is missing"], "needs add_indicator=True"),
        (["dose <= dose"], "relates a column to itself"),
        (["dose <= admitted"], "two numbers, or two dates"),
        (["limit <= dose"], r"rows break the constraints \['limit <= dose'\]"),
        (["floor determines ward"], "rows break the constraints"),
    ],
)
def test_bad_rules_are_refused(constraints, message):
    with pytest.raises(ValueError, match=message):
        quick(constraints=constraints).fit(stays(100))


def test_a_later_chunk_drops_the_rule_that_it_breaks():
    rbm = quick().partial_fit(stays(300))
    assert rbm.constraints_ == RULES
    rbm.partial_fit(stays(300, seed=1).assign(dose=30))
    assert rbm.constraints_ == [RULES[0], RULES[2]]
    assert count_broken(rbm.sample(100, **BRIEF).assign(dose=0)) == 0


def test_a_later_chunk_teaches_a_lookup_new_keys():
    rbm = quick().partial_fit(stays(300))
    rbm.partial_fit(stays(300, seed=1).assign(ward="n", floor=1.5))
    rows = rbm.sample(50, given={"ward": "n"}, burn_in=2)
    assert rbm.constraints_ == RULES
    assert set(rows["floor"]) == {1.5}


def test_a_rule_is_not_adopted_if_it_would_erase_a_common_value():
    city = np.r_[np.arange(400) % 10, np.repeat(np.arange(10, 60), 2)]
    X = pd.DataFrame({"city": pd.Categorical(city), "land": np.minimum(city // 5, 2)})
    assert quick().fit(X).constraints_ == []
    assert quick(min_frequency=2).fit(X).constraints_ == ["city determines land"]


def test_times_of_two_zones_are_not_compared_by_their_wall_clocks():
    X = stays(300).iloc[:, :2].apply(lambda x: x.dt.tz_localize("UTC"))
    assert quick().fit(X).constraints_ == RULES[:1]
    X["discharged"] = X["discharged"].dt.tz_convert("Asia/Tokyo")
    assert quick().fit(X).constraints_ == []


def test_an_order_survives_a_narrower_float():
    rng = np.random.default_rng(0)
    low = rng.normal(50, 10, 500).astype(np.float32)
    X = pd.DataFrame({"low": low, "high": low + 1.5 * rng.integers(2, size=500)})
    rows = quick().fit(X).sample(500, **BRIEF)
    assert (rows["low"] > rows["high"]).mean() < 0.01


@pytest.mark.parametrize("missing_share", [0, 0.2])
def test_orders_that_others_imply_are_obeyed_but_not_listed(missing_share):
    rng = np.random.default_rng(0)
    X = (rng.lognormal(size=(400, 1)) * rng.random((400, 12))).cumsum(axis=1)
    rbm = quick().fit(np.where(rng.random(X.shape) < missing_share, np.nan, X))
    assert rbm.constraints_ == [f"x{j} <= x{j + 1}" for j in range(11)]
    rows = rbm.sample(500, **BRIEF)
    assert not (rows < np.fmax.accumulate(rows, axis=1)).any()


def test_a_lookup_that_others_imply_is_obeyed_but_not_listed():
    town = np.random.default_rng(0).integers(8, size=400)
    X = pd.DataFrame({"town": town, "county": town // 2, "state": town // 4}).astype(
        "category"
    )
    rbm = quick().fit(X)
    assert rbm.constraints_ == ["town determines county", "county determines state"]
    rows = rbm.sample(300, **BRIEF)
    assert (rows["state"].astype(int) == rows["town"].astype(int) // 4).all()


@pytest.mark.parametrize("known_otherwise", [0, 0.4])
def test_a_cell_that_a_flag_requires_is_never_missing(known_otherwise):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"has_loan": rng.random(400) < 0.4, "rate": rng.random(400)})
    X["rate"] = X["rate"].where(X["has_loan"] | (rng.random(400) < known_otherwise))
    rules = quick().fit(X).constraints_
    assert rules == ["has_loan determines whether rate is missing"]
    rows = quick(constraints=rules).fit(X).sample(1000, **BRIEF)
    is_known = rows["rate"].notna()
    assert is_known[rows["has_loan"]].all()
    assert is_known[~rows["has_loan"]].any() == bool(known_otherwise)


def test_a_gap_is_kept_after_the_training_period():
    later = stays(50, seed=1)
    later[["admitted", "discharged"]] += pd.Timedelta(days=800)
    rbm = quick().fit(stays(400))
    for name in ("admitted", "discharged"):
        with pytest.warns(UserWarning, match="lie beyond"):
            filled = rbm.impute(later.assign(**{name: pd.NaT}))
        assert (filled["discharged"] - filled["admitted"]).dt.days.between(0, 4).all()


def test_a_listed_rule_on_missing_cells_needs_no_evidence_but_must_hold():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"has_loan": np.arange(60) < 10, "rate": rng.random(60)})
    rbm = quick(constraints=["has_loan determines whether rate is missing"])
    rows = rbm.fit(X.assign(rate=X["rate"].where(X["has_loan"]))).sample(300, **BRIEF)
    assert rows["rate"].notna().equals(rows["has_loan"])
    with pytest.raises(ValueError, match="No value of 'has_loan' determines whether"):
        rbm.fit(X.assign(rate=X["rate"].where(X.index % 2 == 0)))


def test_a_gap_is_missing_if_any_of_its_bounds_is():
    gap = Gap(2, [0, 1], bins=None)
    sizes = gap.sizes(np.array([[1, 4, 5], [1, np.nan, 5], [np.nan, np.nan, 5]]))
    np.testing.assert_array_equal(sizes, [1, np.nan, np.nan])
