"""``score_samples`` finds unusual rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

from sklearn_exprbm import DBN, ExpRBM, TabularRBM, units

NUMBERS = ["age", "height", "weight", "income"]


def people(n_rows, seed):
    rng = np.random.default_rng(seed)
    size = rng.normal(size=n_rows)
    town = rng.integers(3, size=n_rows)
    return pd.DataFrame(
        {
            "age": rng.normal(45, 10, n_rows),
            "height": 170 + 9 * size + rng.normal(0, 2, n_rows),
            "weight": 70 + 11 * size + rng.normal(0, 3, n_rows),
            "income": rng.lognormal(10, 1, n_rows),
            "town": np.array(["Bath", "Lyon", "Pisa"])[town],
            "country": np.array(["UK", "FR", "IT"])[town],
            "joined": pd.Timestamp("2020")
            + pd.to_timedelta(rng.integers(900, size=n_rows), "D"),
            "errors": 0,
        }
    )


TRAIN, USUAL = people(1000, 0), people(300, 1)


@pytest.fixture(scope="module", params=[ExpRBM, DBN, TabularRBM])
def model(request):
    return request.param(random_state=0).fit(TRAIN)


def auc(model, usual, odd):
    scores = np.r_[model.score_samples(usual), model.score_samples(odd)]
    return roc_auc_score(np.arange(len(scores)) < len(usual), scores)


def correlated(n_rows, seed, n_columns=8):
    rng = np.random.default_rng(seed)
    return 2 * rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, n_columns))


def test_the_score_is_the_distance_plus_the_error():
    X = correlated(500, 0)
    rbm = ExpRBM(random_state=0).fit(X)
    scale = np.maximum(X.std(axis=0), np.ptp(X, axis=0) / 8)
    z = (X - X.mean(axis=0)) / scale
    precision = np.linalg.inv(z.T @ z / len(z) + 0.02 * np.eye(8))
    back = rbm.inverse_transform(rbm.transform(X)).clip(X.min(axis=0), X.max(axis=0))
    errors = ((X - back) / scale) ** 2
    errors /= errors.mean(axis=0) + 0.02
    expected = (z @ precision * z + errors).sum(axis=1)
    assert_allclose(-rbm.score_samples(X), expected, rtol=5e-3)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("age", 1e9),
        ("age", -100),
        ("income", 1e8),
        ("town", "Oslo"),
        ("errors", 1),
        ("errors", -1e-3),
        ("joined", pd.Timestamp("1900")),
    ],
)
def test_a_strange_value_is_caught_and_blamed(model, column, values):
    odd = USUAL.assign(**{column: values})
    cells = model.score_samples(odd, per_cell=True)
    limit = np.quantile(model.score_samples(USUAL), 0.01)
    assert (cells.sum(axis=1) < limit).all()
    assert (odd.columns[cells.argmin(axis=1)] == column).mean() > 0.98
    assert_allclose(cells.sum(axis=1), model.score_samples(odd), rtol=1e-5)


def test_odd_combinations_of_ordinary_values_are_found(model):
    is_tall = USUAL["height"] > 170
    assert auc(model, USUAL, USUAL.assign(weight=np.where(is_tall, 55, 85))) > 0.97
    moved = USUAL["country"].map({"UK": "FR", "FR": "IT", "IT": "UK"})
    assert auc(model, USUAL, USUAL.assign(country=moved)) > 0.97


def test_a_tabular_rbm_finds_rows_off_a_curve():
    """The columns are uncorrelated, so no linear model can tell these rows apart."""
    x, other, noise = np.random.default_rng(0).uniform(-1, 1, (3, 1500))
    X = np.c_[x, x**2 + 0.05 * noise]
    rbm = TabularRBM(random_state=0).fit(X[:1000])
    assert auc(rbm, X[1000:], np.c_[other, X[:, 1]][1000:]) > 0.7


@settings(max_examples=15)
@given(
    column=st.sampled_from(NUMBERS),
    sign=st.sampled_from([-1, 1]),
    powers=st.lists(st.floats(-3, 300), min_size=2, max_size=4),
)
def test_beyond_the_range_a_further_value_never_scores_better(
    model, column, sign, powers
):
    rows = USUAL[:40].mask(np.random.default_rng(0).random((40, 8)) < 0.1)
    edge = sign * (sign * TRAIN[column]).max()
    values = [edge, *(edge + sign * 10**power for power in sorted(powers))]
    scores = np.array([model.score_samples(rows.assign(**{column: x})) for x in values])
    assert np.isfinite(scores).all()
    assert (np.diff(scores, axis=0) <= 0).all()


@pytest.mark.parametrize(
    "unit",
    ["bernoulli", "gaussian", "ordinal", "poisson", "relu", "softplus", "tanh", "exp"],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_visible_unit_ranks_further_values_lower(unit, dtype):
    X = (1 / (1 + np.exp(-correlated(300, 0) / 3))).astype(dtype)
    X = {"poisson": (10 * X).round(), "tanh": X - 0.5}.get(unit, X)
    rbm = ExpRBM(16, visible_units=unit, n_iter=20, random_state=0).fit(X)
    for sign in (-1, 1):
        rows = np.tile(X[0], (5, 1))
        rows[1:, 2] = sign * np.array([100, 1e4, 1e30, np.finfo(dtype).max])
        scores = rbm.score_samples(rows)
        assert np.isfinite(scores).all()
        assert (np.diff(scores) < 0).all()
        assert scores[1] < rbm.score_samples(X).min()


@pytest.mark.parametrize("unit", ["poisson", units.Multinomial()], ids=str)
def test_a_word_that_is_repeated_makes_a_document_unusual(unit):
    X = np.random.default_rng(0).poisson(0.5, (300, 40)).astype(float)
    rbm = ExpRBM(16, visible_units=unit, random_state=0).fit(csr_array(X))
    X[7, 3] = 60
    cells = rbm.score_samples(csr_array(X), per_cell=True)
    assert np.unravel_index(cells.argmin(), X.shape) == (7, 3)
    assert cells.sum(axis=1).argmin() == 7
    assert_allclose(cells, rbm.score_samples(X, per_cell=True), rtol=1e-5)


@pytest.mark.parametrize(
    ("share", "least_for_a_table"), [(0.1, 0.4), (0.3, 0.35), (1, 0.2)]
)
def test_missing_cells_do_not_hurt_and_help_within_limits(
    model, share, least_for_a_table
):
    """An AUC of 0.5 is neutral, and a lower one makes the rows with gaps look usual.

    A missing cell costs what the cells of training rows do. A TabularRBM gets 0.46,
    0.38 and 0.27 here, which is a known weakness, and the others get 0.43 to 0.49.
    """
    is_hidden = np.random.default_rng(0).random(USUAL.shape) < share
    least = least_for_a_table if isinstance(model, TabularRBM) else 0.4
    assert least < auc(model, USUAL, USUAL.mask(is_hidden)) < 0.55


def test_a_missing_bound_of_a_gap_raises_no_alarm():
    rng = np.random.default_rng(0)
    start = rng.normal(0, 10, (1300, 1))
    lower = start + rng.normal(0, 1, (1300, 2))
    X = np.c_[lower, lower.max(axis=1) + rng.uniform(0, 0.3, 1300)]
    rbm, rows = TabularRBM(random_state=0).fit(X[:1000]), X[1000:]
    assert any(len(gap.lower) == 2 for gap in rbm._state.schema.constraints.gaps)
    limit = np.quantile(rbm.score_samples(rows), 0.05)
    assert (rbm.score_samples(rows * [np.nan, 1, 1]) < limit).mean() < 0.1


@pytest.mark.parametrize("kind", [ExpRBM, TabularRBM])
def test_many_levels_do_not_drown_out_a_number(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1300, 3)), columns=list("abc"))
    X["zone"] = [f"z{k}" for k in rng.geometric(0.15, 1300).clip(max=22)]
    rbm, usual = kind(random_state=0).fit(X[:1000]), X[1000:]
    cells = rbm.score_samples(usual.assign(a=5), per_cell=True)
    assert (cells.argmin(axis=1) == 0).mean() > 0.95
    assert auc(rbm, usual.assign(zone="z20"), usual.assign(zone="new")) > 0.95


def test_relations_are_learned_through_missing_cells():
    X = correlated(1000, 0)
    X[np.random.default_rng(1).random(X.shape) < 0.3] = np.nan
    loadings = ExpRBM(n_iter=1).fit(X)._state.usual_rows.loadings
    correlations = np.corrcoef(np.c_[loadings, -loadings])[np.triu_indices(8, 1)]
    assert correlations.mean() == pytest.approx(0.8, abs=0.05)


def test_a_stream_and_weights_give_the_covariance_of_all_their_rows():
    X = np.r_[correlated(300, 0), correlated(100, 1) * [1, -1, 1, -1, 1, -1, 1, -1]]
    stream = ExpRBM(4).partial_fit(X[:300]).partial_fit(X[300:])
    weighted = ExpRBM(4, n_iter=1).fit(X[200:], sample_weight=np.repeat([3, 1], 100))
    for rbm in (stream, weighted):
        loadings = rbm._state.usual_rows.loadings
        assert_allclose(loadings @ loadings.T, np.corrcoef(X.T), atol=0.1)


def test_a_label_of_a_later_chunk_is_no_longer_new():
    rbm, oslo = ExpRBM(random_state=0).partial_fit(TRAIN), USUAL.assign(town="Oslo")
    assert auc(rbm, USUAL, oslo) > 0.99
    both = pd.concat([TRAIN, TRAIN.assign(town="Oslo")]).sample(frac=1, random_state=0)
    for _ in range(20):
        rbm.partial_fit(both)
    assert auc(rbm, USUAL, oslo) < 0.6


def test_a_new_label_is_no_surprise_where_rare_ones_are_common():
    def with_names(X, first):
        names = [f"shop {first + i}" if i % 3 else "chain" for i in range(len(X))]
        return X.assign(shop=names)

    rbm = TabularRBM(n_iter=20, random_state=0).fit(with_names(TRAIN, 0))
    assert auc(rbm, USUAL.assign(shop="chain"), with_names(USUAL, 5000)) < 0.65


def test_a_constant_that_was_rounded_has_not_changed():
    X = np.c_[correlated(200, 0), np.full(200, 0.1)]
    rbm = ExpRBM(n_iter=5, random_state=0).fit(X.astype(np.float32))
    assert_allclose(rbm.score_samples(X), rbm.score_samples(X.astype(np.float32)), 1e-3)


def test_the_score_of_a_row_does_not_depend_on_the_others(model):
    rows = USUAL.mask(np.random.default_rng(0).random(USUAL.shape) < 0.1)
    rows.loc[0, "age"] = 1e12
    alone = [model.score_samples(rows[i : i + 1])[0] for i in range(0, 300, 30)]
    assert_allclose(model.score_samples(rows)[::30], alone, rtol=1e-6)
