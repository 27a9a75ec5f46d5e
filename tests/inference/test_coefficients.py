"""With every default, imputed and synthetic rows keep the real rows' relations."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.api import Logit, add_constant

from sklearn_exprbm import RBMImputer, TabularRBM, multiple_impute


def one_copy(X, seed=0):
    return multiple_impute(X, n_imputations=1, random_state=seed)[0]


def slope(x, y):
    return np.polyfit(x, y, 1)[0]


@pytest.mark.parametrize(
    ("n_unrelated", "steepness", "n_tables"), [(0, 0, 4), (20, 1, 16)]
)
def test_draws_keep_a_slope_within_six_percent(n_unrelated, steepness, n_tables):
    """Half of y is missing, anywhere or where x is large. The rest gives the truth.

    In the first case the ratio is 0.99, with a standard deviation of 0.03 between
    tables. In the second it is 1.05, with 0.05. That is a real bias, and it leaves so
    little room that many tables must be averaged.
    """
    ratios = []
    for seed in range(n_tables):
        rng = np.random.default_rng(seed)
        x, noise, *others = rng.normal(size=(2 + n_unrelated, 600))
        y = 0.8 * x + 0.6 * noise
        is_missing = rng.random(600) < expit(steepness * x)
        X = np.column_stack([x, np.where(is_missing, np.nan, y), *others])
        drawn = one_copy(X, seed)[:, 1]
        ratios.append(slope(x, drawn) / slope(x[~is_missing], y[~is_missing]))
    assert np.mean(ratios) == pytest.approx(1, abs=0.06)


def twins(n_rows=500):
    """Two scales agree within 0.5, on weights that spread by 10."""
    rng = np.random.default_rng(0)
    weight = rng.normal(70, 10, n_rows)
    return pd.DataFrame({"home": weight, "clinic": weight + rng.normal(0, 0.5, n_rows)})


def test_a_close_relation_stays_close():
    X = twins()
    drawn = one_copy(X.assign(clinic=X["clinic"].where(X.index >= 150)))[:150]
    for rows in (drawn, TabularRBM(random_state=0).fit(X).sample(500)):
        assert (rows["clinic"] - rows["home"]).std() < 1
        assert rows["home"].std() == pytest.approx(10, rel=0.15)


def test_an_interval_is_wide_if_both_of_two_close_columns_are_missing():
    rbm = RBMImputer(random_state=0).fit(twins()).rbm_
    empty = twins(1) * np.nan
    low, high = (rbm.impute(empty, quantile=q)["home"][0] for q in (0.1, 0.9))
    assert high - low == pytest.approx(25.6, rel=0.4)


def test_a_label_follows_its_trend_where_it_is_never_recorded():
    rng = np.random.default_rng(0)
    months = rng.uniform(0, 60, 600)
    X = pd.DataFrame({"months": months, "mileage": months + rng.normal(0, 4, 600)})
    wear = np.digitize(months + rng.normal(0, 3, 600), [33, 40, 47])
    labels = np.array(["none", "light", "clear", "heavy"])[wear]
    X["wear"] = np.where(months < 24, None, labels)
    filled = RBMImputer(random_state=0).fit_transform(X)
    assert (filled["wear"][months < 15] == "none").mean() > 0.9


@pytest.mark.parametrize("wild", ["total", "typo"])
def test_one_wild_row_hardly_changes_the_fills(wild):
    rng = np.random.default_rng(0)
    items = rng.integers(1, 60, 100).astype(float)
    X = pd.DataFrame({"items": items, "cost": 5 * items + rng.normal(0, 10, 100)})
    clean = X.assign(cost=X["cost"].where(X.index >= 30))
    dirty = clean.copy()
    dirty.loc[100] = clean.sum() if wild == "total" else [30, 15_000]

    def error(table):
        filled = RBMImputer(random_state=0).fit_transform(table)
        return ((filled["cost"][:30] - X["cost"][:30]) ** 2).mean() ** 0.5

    assert error(dirty) < 1.5 * error(clean) < 20


def test_estimates_of_an_amount_that_is_mostly_zero_keep_its_mean():
    rng = np.random.default_rng(0)
    claim = (rng.random(1000) < 0.1) * rng.uniform(800, 1200, 1000).round()
    X = np.c_[rng.normal(size=1000), np.where(np.arange(1000) < 300, np.nan, claim)]
    filled = RBMImputer(random_state=0).fit_transform(X)[:300, 1]
    assert filled.mean() == pytest.approx(claim[300:].mean(), rel=0.3)


@pytest.mark.parametrize("width", [3, 49, 50, 300])
def test_the_imputer_is_one_model_at_any_width(width):
    X = np.random.default_rng(0).normal(size=(30, width))
    plain = RBMImputer(random_state=0).fit(X)
    nested = RBMImputer(random_state=0).set_params(rbm__verbose=0).fit(X)
    assert type(plain.rbm_) is TabularRBM
    np.testing.assert_array_equal(plain.rbm_.components_, nested.rbm_.components_)


def test_a_wider_table_gets_fewer_ramps():
    X = np.random.default_rng(0).normal(size=(1000, 200))
    narrow, wide = (TabularRBM(4, n_iter=1).fit(X[:, :d]) for d in (5, 200))
    assert narrow.components_.shape[1] / 5 > 4 * wide.components_.shape[1] / 200


def test_samples_of_tiny_tables_keep_their_correlations_on_average():
    """A single table of 35 rows keeps anything from 75% to 99% of them.

    A limit for one table would therefore test its seed, and not the model.
    """
    pairs, kept = np.triu_indices(4, 1), []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = 1.5 * rng.normal(size=(35, 1)) + rng.normal(size=(35, 4))
        rows = TabularRBM(random_state=0).fit(X).sample(500)
        kept.append(np.corrcoef(rows.T)[pairs].mean() / np.corrcoef(X.T)[pairs].mean())
    assert np.mean(kept) > 0.9


def test_samples_keep_a_risk_factor():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 6))).add_prefix("x")
    X["smokes"] = np.where(rng.random(1000) < 0.25, "yes", "no")
    odds = 1.3 * (X["smokes"] == "yes") + 0.7 * X["x0"] - 1.5
    X["ill"] = np.where(rng.random(1000) < expit(odds), "yes", "no")

    def coefficients(rows):
        risks = np.c_[rows["smokes"] == "yes", rows["x0"]]
        return (
            Logit(rows["ill"] == "yes", add_constant(risks))
            .fit(disp=0)
            .params.to_numpy()[1:]
        )

    rows = TabularRBM(random_state=0).fit(X).sample(4000)
    assert coefficients(rows) == pytest.approx(coefficients(X), rel=0.2)
