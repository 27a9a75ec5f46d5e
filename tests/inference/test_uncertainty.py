"""What a statistician needs of filled cells: no bias, true slopes, honest intervals."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit

from sklearn_exprbm import ExpRBM, RBMImputer, TabularRBM, multiple_impute

NOISE = 0.6


def make_patients(rng, n):
    age, smokes = rng.normal(size=n), rng.random(n) < 0.4
    pressure = 0.7 * age + 0.8 * smokes + rng.normal(0, NOISE, n)
    return pd.DataFrame({"age": age, "smokes": smokes, "pressure": pressure})


@pytest.fixture(scope="module")
def patients():
    """Give a table, and a copy that mostly lacks the pressure of older patients."""
    rng = np.random.default_rng(0)
    whole = make_patients(rng, 800)
    is_missing = rng.random(800) < expit(1.5 * whole["age"] - 0.7)
    return whole, whole.assign(pressure=whole["pressure"].mask(is_missing)), is_missing


@pytest.fixture(scope="module")
def rbm(patients):
    return TabularRBM(random_state=0).fit(patients[1])


def slopes(table):
    columns = np.c_[table["age"], table["smokes"], np.ones(len(table))]
    return np.linalg.lstsq(columns, table["pressure"], rcond=None)[0][:2]


def test_cells_that_are_missing_at_random_are_filled_without_bias(patients, rbm):
    whole, table, is_missing = patients
    truth = whole["pressure"][is_missing].mean()
    assert truth - table["pressure"].mean() > 0.6
    for filled in (rbm.impute(table), rbm.sample(given=table, random_state=0)):
        assert filled["pressure"].notna().all()
        assert filled["pressure"][is_missing].mean() == pytest.approx(truth, abs=0.15)


@pytest.mark.parametrize("seed", [0, 1])
def test_conditional_samples_keep_the_slopes(patients, rbm, seed):
    rows = pd.concat([patients[0]] * 4).assign(pressure=np.nan)
    drawn = rbm.sample(given=rows, random_state=seed)
    assert slopes(drawn) == pytest.approx(slopes(patients[1].dropna()), rel=0.2)


def test_intervals_cover_the_cells_of_new_rows(rbm):
    whole = make_patients(np.random.default_rng(1), 400)
    rows = whole.assign(pressure=np.nan)
    low, high = (rbm.impute(rows, quantile=q)["pressure"] for q in (0.05, 0.95))
    assert 0.84 < whole["pressure"].between(low, high).mean() < 0.95
    assert (high - low).mean() == pytest.approx(3.29 * NOISE, rel=0.15)


@pytest.mark.parametrize("quantile", [-0.1, 1.5, np.nan, [0.1, 0.9]], ids=str)
def test_a_bad_quantile_is_named(patients, rbm, quantile):
    with pytest.raises(ValueError, match="quantile must be"):
        rbm.impute(patients[1], quantile=quantile)


def test_copies_differ_as_much_as_the_cells_are_unsure(patients):
    whole, table, is_missing = patients
    copies = multiple_impute(table, n_imputations=3, random_state=0)
    for copy in copies:
        assert_frame_equal(copy.mask(table.isna()), table)
    draws = np.array([copy["pressure"][is_missing] for copy in copies])
    assert draws.var(axis=0, ddof=1).mean() ** 0.5 == pytest.approx(NOISE, rel=0.2)
    pooled = np.mean([slopes(copy) for copy in copies], axis=0)
    assert pooled == pytest.approx(slopes(whole), rel=0.2)


def test_copies_allow_for_the_error_of_the_model():
    """With 20 known cells, one model would give means that vary too little."""
    X = np.random.default_rng(0).normal(size=(600, 2))
    X[20:, 0] = np.nan
    rbm = TabularRBM(4, n_iter=10, add_indicator=False, min_frequency=1)
    copies = multiple_impute(X, rbm, n_imputations=20, random_state=0)
    spread = np.std([copy[:, 0].mean() for copy in copies], ddof=1)
    assert spread == pytest.approx(np.nanstd(X[:, 0]) / np.sqrt(20), rel=0.5)


def test_a_seed_fixes_the_copies(patients):
    table, rbm = patients[1][:100], ExpRBM(4, n_iter=2)
    first, again, other = (
        pd.concat(multiple_impute(table, model, n_imputations=2, random_state=seed))
        for model, seed in [(rbm, 0), (RBMImputer(rbm), 0), (rbm, 1)]
    )
    assert_frame_equal(first, again)
    assert not first.equals(other)
    assert not hasattr(rbm, "components_")


def test_the_default_imputer_suits_its_input():
    rng = np.random.default_rng(0)
    codes = rng.choice([10.0, 48.0, 90.0], 200, p=[0.55, 0.04, 0.41])
    table = pd.DataFrame({"code": codes, "visits": rng.poisson(3.0, 200) * 1.0})
    table["day"] = pd.Timestamp("2020") + pd.to_timedelta(
        rng.integers(99, size=200), "D"
    )
    gaps = table.mask(rng.random(table.shape) < 0.15)
    filled = RBMImputer(random_state=0).fit_transform(gaps)
    assert filled.notna().all().all()
    assert (filled["visits"] % 1 == 0).all()
    assert set(filled["code"][gaps["code"].isna()]) <= {10, 90}


def test_an_unrelated_given_value_leaves_collinear_columns_as_they_are():
    rng = np.random.default_rng(0)
    size = rng.lognormal(size=(800, 1))
    X = pd.DataFrame(size * rng.lognormal(0, 0.03, (800, 5))).add_prefix("x")
    X["coin"] = rng.choice(["heads", "tails"], 800)
    rbm = TabularRBM(64, constraints=None, random_state=0).fit(X)
    rows = rbm.sample(1000, given={"coin": "heads"})
    shares = [(rows["x0"] < x).mean() for x in X["x0"].quantile([0.25, 0.5, 0.75])]
    np.testing.assert_allclose(shares, [0.25, 0.5, 0.75], atol=0.08)
    assert not rows.duplicated().any()
