"""What samples and saved models give away of the training rows."""

import pickle
import struct
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

from sklearn_exprbm import ExpRBM, TabularRBM, metrics


def staff(n_rows=400):
    rng = np.random.default_rng(0)
    own = rng.uniform(7e4, 2e5, 60).round(2)
    return pd.DataFrame(
        {
            "pay": np.r_[own, rng.choice([3e4, 4e4, 5e4], n_rows - 60)],
            "team": ["founder", "pilot", "pilot", *rng.choice(["a", "b"], n_rows - 3)],
            "born": np.datetime64("1960-01-01")
            + np.timedelta64(1, "D") * rng.permutation(9000)[:n_rows],
        }
    )


def quick(kind=TabularRBM, **params):
    return kind(8, n_iter=3, random_state=0, **params)


def sample_by_trees(X, n_rows):
    """Draw each column from a tree on the earlier ones, which is the CART method."""
    rng = np.random.default_rng(0)
    rows = X[rng.integers(len(X), size=n_rows)]
    for j in range(1, X.shape[1]):
        tree = DecisionTreeClassifier(min_samples_leaf=5, random_state=0)
        shares = tree.fit(X[:, :j], X[:, j]).predict_proba(rows[:, :j])
        rows[:, j] = tree.classes_[rng.multinomial(1, shares).argmax(axis=1)]
    return rows


def test_a_small_table_is_copied_less_than_by_cart():
    """It is copied in part: the default scores about 0.69, where 0.5 is ideal.

    The automatic penalty is kept light, so that samples keep the relations of columns.
    """
    answers = np.random.default_rng(0).integers(6, size=(1100, 12))
    train, held_out = (pd.DataFrame(x).astype(str) for x in np.split(answers, [100]))
    samples = (
        TabularRBM(64, random_state=0).fit(train).sample(1000),
        pd.DataFrame(sample_by_trees(answers[:100], 1000)).astype(str),
        TabularRBM(64, alpha=0.001, random_state=0).fit(train).sample(1000),
    )
    default, cart, unpenalised = (
        metrics.copying_score(train, held_out, rows) for rows in samples
    )
    assert default < cart < 0.8 < unpenalised


def test_rare_values_are_neither_sampled_nor_saved():
    X = staff()
    rbm = quick().fit(X)
    rows, saved = rbm.sample(3000, burn_in=20), pickle.dumps(rbm)
    assert set(rows["team"]) == {"a", "b"}
    assert b"founder" not in saved
    assert b"pilot" not in saved
    assert rows["pay"].isin(X["pay"][:60]).sum() == 0
    assert not any(np.float64(x).tobytes() in saved for x in X["pay"][:60])
    assert rows["pay"].max() < X["pay"].max()
    assert rows["born"].min() > X["born"].min()
    assert (rows["pay"] > 6e4).mean() == pytest.approx(0.15, abs=0.03)


def test_a_min_frequency_of_one_keeps_rare_labels():
    assert "team=founder" in quick(min_frequency=1).fit(staff()).visible_names_


def test_a_rare_label_that_is_given_is_copied_with_a_warning():
    rbm = quick().fit(staff())
    with pytest.warns(UserWarning, match="too few training rows held them: 'pilot'"):
        assert list(rbm.sample(2, given={"team": "pilot"})["team"]) == ["pilot"] * 2


@pytest.mark.parametrize("kind", [ExpRBM, TabularRBM])
def test_rows_of_zero_weight_leave_nothing_behind(kind):
    X = staff()
    X.loc[:9, ["pay", "team"]] = 123456.5, "secret"
    saved = pickle.dumps(quick(kind).fit(X, sample_weight=X.index >= 10))
    assert b"secret" not in saved
    assert np.float64(123456.5).tobytes() not in saved


def test_chains_that_restart_at_training_rows_are_not_saved():
    rbm = quick().fit(staff())
    assert any(x.size for x in rbm._state.optimizer.chains.values())
    assert not pickle.loads(pickle.dumps(rbm))._state.optimizer.chains


def test_isolated_groups_keep_their_shares():
    group = np.repeat([0, 1, 2], [150, 100, 50])
    X = pd.DataFrame(dict.fromkeys(range(15), pd.Categorical(group)))
    rbm = TabularRBM(64, n_iter=100, constraints=None, random_state=0).fit(X)
    shares = np.bincount(rbm.sample(1000)[0]) / 1000
    np.testing.assert_allclose(shares, [1 / 2, 1 / 3, 1 / 6], atol=0.05)


def test_the_memory_of_sampling_grows_with_the_output_alone():
    rbm, peaks = quick().fit(np.random.default_rng(0).normal(size=(900, 10))), []
    for n_rows in (20_000, 60_000):
        tracemalloc.start()
        rows = rbm.sample(n_rows, burn_in=1, thinning=1, n_chains=250)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(np.unique(rows, axis=0)) == n_rows
    assert peaks[1] - peaks[0] < 4 * 40_000 * rows[0].nbytes


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_category_dtype_does_not_give_rare_labels_away(library):
    teams, levels = list(staff()["team"]), ["b", "pilot", "unused", "a", "founder"]
    if library == "pandas":
        X = pd.DataFrame({"team": pd.Categorical(teams, levels, ordered=True)})
    else:
        pl = pytest.importorskip("polars")
        X = pl.DataFrame({"team": pl.Series(teams, dtype=pl.Enum(levels))})
    rbm = quick().fit(X)
    assert b"founder" not in pickle.dumps(rbm)
    dtype = rbm.sample(5, burn_in=1)["team"].dtype
    assert list(dtype.categories) == ["b", "unused", "a"]
    assert rbm.impute(X).equals(X)


@settings(max_examples=30)
@given(
    chunk_sizes=st.lists(st.sampled_from([1, 2, 7, 30, 120]), min_size=1, max_size=3),
    n_holders=st.integers(1, 2),
    n_passes=st.sampled_from([0, 1, 3]),
    dtype=st.sampled_from([object, "category"]),
    seed=st.integers(0, 1000),
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_rare_value_is_ever_sampled_or_saved(
    chunk_sizes, n_holders, n_passes, dtype, seed
):
    """No passes stands for ``fit``. Several show the same rows again, as epochs do."""
    rng = np.random.default_rng(seed)
    stops = np.cumsum(chunk_sizes)
    is_rare = rng.permutation(stops[-1]) < n_holders
    number = rng.uniform(1e4, 1e5)
    day = pd.Timestamp("1931-05-17")
    X = pd.DataFrame(
        {
            "among_numbers": np.where(is_rare, number, rng.normal(5e4, 1e4, stops[-1])),
            "among_zeros": is_rare * number,
            "alone": np.where(is_rare, number, np.nan),
            "date_alone": pd.Series(day, range(stops[-1])).where(is_rare),
            "label": np.where(is_rare, "Secret", rng.choice(["a", "b"], stops[-1])),
        }
    ).astype({"label": dtype})
    rbm = quick() if n_passes else quick().fit(X)
    for start, stop in n_passes * list(zip(stops - chunk_sizes, stops, strict=True)):
        rbm.partial_fit(X[start:stop])

    rows = rbm.sample(300, burn_in=3, complete=True)
    assert not rows.astype(object).isin([number, day, "Secret"]).any(axis=None)
    saved = pickle.dumps(rbm)
    for value in (number, day.timestamp()):
        assert struct.pack("<d", value) not in saved  # as an array holds it
        assert struct.pack(">d", value) not in saved  # as a Python float is pickled
    assert b"Secret" not in saved
    assert b"1931-05-17" not in saved


def test_a_declared_level_joins_the_dtype_once_a_chunk_has_enough_of_it():
    dtype = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    first, second = (["low", "high"] * 30 + ["mid"] * n for n in (1, 40))
    rbm = quick().partial_fit(pd.DataFrame({"grade": first}, dtype=dtype))
    assert list(rbm.sample(5)["grade"].cat.categories) == ["low", "high"]
    grades = rbm.partial_fit(pd.DataFrame({"grade": second}, dtype=dtype)).sample(200)
    assert grades["grade"].dtype == dtype
    assert set(grades["grade"]) == {"low", "mid", "high"}


def test_a_chunk_that_is_too_small_to_show_any_value_gets_a_warning():
    rbm = quick().partial_fit(staff())
    with pytest.warns(UserWarning, match="fewer rows than min_frequency=3"):
        rbm.partial_fit(staff()[:2])


@pytest.mark.parametrize(("key", "n_visits"), [("pay", 4), ("pay", 25), ("name", 6)])
def test_no_rule_takes_a_person_as_its_key(key, n_visits):
    rng = np.random.default_rng(0)
    keys = {"pay": rng.uniform(2e4, 9e4, 100), "name": [f"p{i}" for i in range(100)]}
    people = pd.DataFrame({key: keys[key], "blood": rng.choice(["A", "B", "O"], 100)})
    visits = people.loc[people.index.repeat(n_visits)]
    assert quick().fit(visits).constraints_ == []
    assert quick(min_frequency=1).fit(visits).constraints_ == [
        f"{key} determines blood"
    ]


def test_samples_do_not_reproduce_people_who_have_several_rows():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "pay": rng.uniform(2e4, 9e4, 150).round(),
            "shoe": rng.integers(35, 48, 150),
            "town": rng.choice(list("abcdefgh"), 150),
        }
    )
    visits = people.loc[people.index.repeat(4)].assign(pulse=rng.normal(70, 9, 600))
    rows = TabularRBM(random_state=0).fit(visits).sample(1000)
    assert len(rows.merge(people)) < 100  # Independent columns would give about 10.
