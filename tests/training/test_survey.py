"""The automatic units: a column's own, and those of a matrix of one kind."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.preprocessing import minmax_scale, scale

from sklearn_exprbm import ExpRBM, units

FEW_RAMPS = units.Ordinal(n_ramps=3)
N_ROWS = 400


def make_columns():
    rng = np.random.default_rng(0)
    normal = rng.normal(size=N_ROWS)
    return {
        "normal": (normal, "gaussian"),
        "ages": (rng.integers(18, 90, N_ROWS), "gaussian"),
        "shares": (rng.random(N_ROWS), "gaussian"),
        "bits": (normal > 0, "bernoulli"),
        "long tail": (np.exp(1.5 * normal), FEW_RAMPS),
        "long tail below": (-np.exp(1.5 * normal), FEW_RAMPS),
        "spike": (np.maximum(normal, 0), FEW_RAMPS),
        "one wild reading": (np.r_[1e4, normal[1:]], FEW_RAMPS),
        "dates": (pd.date_range("2020", periods=N_ROWS), FEW_RAMPS),
        "labels": (rng.choice(list("abc"), N_ROWS), "categorical"),
    }


COLUMNS = make_columns()


def fit(X, **params):
    return ExpRBM(2, n_iter=1, **params).fit(X)


def unit_of_first(rbm):
    found = rbm.visible_units_
    return found[0][0] if isinstance(found, list) else found


@pytest.mark.parametrize("name", COLUMNS)
# The widths lie at both ends, and around the 16 columns of a matrix of one kind.
@pytest.mark.parametrize(
    ("width", "has_label"),
    [
        (0, False),
        (0, True),
        (14, True),
        (15, False),
        (16, True),
        (50, False),
        (130, True),
    ],
)
def test_the_unit_of_a_column_depends_on_it_alone(name, width, has_label):
    column, expected = COLUMNS[name]
    X = pd.DataFrame(np.random.default_rng(1).normal(size=(N_ROWS, width)))
    X = X.add_prefix("x").rename(columns=str)
    X.insert(0, "own", column)
    if has_label:
        X["site"] = list("ab") * (N_ROWS // 2)
    rbm = fit(X, init="uniform")
    assert unit_of_first(rbm) == expected
    assert sum(name.startswith("x") for name in rbm.visible_names_) == width


@pytest.mark.parametrize(
    "params",
    [
        {"visible_noise": 0.5},
        {"visible_noise": "learn"},
        {"sample_fractions": False},
        {"hidden_units": "bernoulli"},
        {"algorithm": "pcd"},
        {"random_state": 1},
    ],
    ids=str,
)
def test_other_parameters_do_not_choose_the_visible_units(params):
    X = pd.DataFrame({name: column for name, (column, _) in COLUMNS.items()})
    assert fit(X, **params).visible_units_ == fit(X).visible_units_


def test_a_wild_reading_is_found_among_many_rows():
    X = np.random.default_rng(0).normal(size=(50_000, 2))
    X[123, 0] = 1e3
    assert fit(X).visible_units_ == [(FEW_RAMPS, [0]), ("gaussian", [1])]


def test_samples_keep_a_spike_and_a_long_tail():
    X = np.c_[tuple(COLUMNS[name][0] for name in ("spike", "long tail", "ages"))]
    rows = ExpRBM(random_state=0).fit(X).sample(2000)
    assert (rows[:, 0] == 0).mean() == pytest.approx((X[:, 0] == 0).mean(), abs=0.08)
    assert np.median(rows[:, 1]) == pytest.approx(np.median(X[:, 1]), rel=0.3)


def make_matrices(digits):
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.15, (300, 60))
    return {
        "pixels": (digits, "gaussian"),
        "grey pixels": (digits / 16, "bernoulli"),
        "sparse pixels": (
            np.where(counts, rng.integers(256, size=(300, 60)), 0),
            "gaussian",
        ),
        "bits": (counts > 0, "bernoulli"),
        "counts": (counts, "poisson"),
        "sparse counts": (csr_array(counts), "poisson"),
        "scaled counts": (scale(rng.poisson(0.15, (300, 300))), "gaussian"),
        "word weights": (
            rng.random((300, 500)) * (rng.random((300, 500)) < 0.01),
            "bernoulli",
        ),
        "probabilities": (expit(rng.normal(0, 9, (300, 20)).clip(-9, 9)), "bernoulli"),
        "scaled answers": (minmax_scale(rng.integers(5, size=(300, 40))), "gaussian"),
    }


def test_a_matrix_of_one_kind_has_one_visible_unit_and_rectified_hidden_ones(digits):
    for name, (X, expected) in make_matrices(digits).items():
        rbm = fit(X)
        assert rbm.resolved_params_["hidden_units"] == "relu", name
        # A pixel that is never brighter than 1 is a bit.
        found = {rbm._state.encoder.layer.unit_at(j).name for j in range(X.shape[1])}
        assert found <= {expected, "bernoulli"}, name
        assert expected in found, name


@pytest.mark.parametrize("name", ["pixels", "grey pixels", "counts"])
@pytest.mark.parametrize("more", ["ages", "long tail", "labels"])
def test_one_more_column_leaves_such_a_matrix_its_units(digits, name, more):
    X = pd.DataFrame(make_matrices(digits)[name][0][:300]).add_prefix("x")
    alone = fit(X)._state.encoder.layer
    column, expected = COLUMNS[more]
    rbm = fit(X.assign(more=column[:300]))
    assert [u for u, some in rbm.visible_units_ if X.shape[1] in some] == [expected]
    beside = rbm._state.encoder.layer
    assert all(beside.unit_at(j) == alone.unit_at(j) for j in range(alone.size))


def test_measurements_within_zero_and_one_are_not_pixels(iris):
    shares = np.random.default_rng(0).beta(2, 2, (300, 50))
    for X in (iris, minmax_scale(iris), shares, [[0, 0.2], [0.6, 0.1]]):
        chosen = fit(X).resolved_params_
        assert chosen["visible_units"] == "gaussian"
        assert chosen["hidden_units"] == "sharp_softplus"


def test_a_constant_beside_measurements_is_gaussian():
    rbm = fit([[0, 5, 0], [1, 2, 0]])
    assert rbm.visible_units_ == [("bernoulli", [0]), ("gaussian", [1, 2])]


@pytest.mark.parametrize("width", [5, 60])
def test_sparse_counts_are_sampled_as_sparse_counts(width):
    X = csr_array(np.random.default_rng(0).poisson(0.1, (1000, width)))
    rows = ExpRBM(32, random_state=0).fit(X).sample(500)
    assert (rows == rows.round()).all()
    assert (rows != 0).mean() == pytest.approx(X.nnz / (1000 * width), abs=0.03)


def test_a_stream_keeps_the_units_of_its_first_chunk():
    X = np.c_[COLUMNS["normal"][0], COLUMNS["long tail"][0]]
    rbm = ExpRBM(2).partial_fit(X)
    first = rbm.visible_units_
    assert rbm.partial_fit(X[:, ::-1].clip(0.1, 3)).visible_units_ == first


@pytest.mark.parametrize("width", [3, 15, 16, 60])
def test_amounts_that_are_mostly_zero_are_ordinal(width):
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, (400, width)) * (rng.random((400, width)) < 0.15)
    assert fit(X).visible_units_ == FEW_RAMPS


def test_one_wild_count_leaves_the_other_counts_their_model():
    X = np.random.default_rng(0).poisson(0.1, (600, 50))
    wild = X.copy()
    wild[0, 0] = 1000
    usual, spoilt = (ExpRBM(64, random_state=0).fit(x).transform(X) for x in (X, wild))
    assert np.median(spoilt.std(axis=0)) > 0.7 * np.median(usual.std(axis=0))


@pytest.mark.parametrize("mean", [500, -5])
def test_a_stream_learns_a_constant_column_that_proves_to_hold_no_counts(mean):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.1, (600, 50)) * (np.arange(50) > 0) * 1.0
    rbm = ExpRBM(64, random_state=0).partial_fit(X)
    X[:, 0] = rng.normal(mean, 1, 600)
    for _ in range(20):
        rbm.partial_fit(X)
    assert unit_of_first(rbm) == "gaussian"
    assert np.mean(rbm.inverse_transform(rbm.transform(X))[:, 0]) == pytest.approx(
        mean, rel=0.2
    )


@pytest.mark.parametrize("values", [[1.7e308], [-1.7e308, 1.7e308], [0, 1e200]])
def test_numbers_whose_variance_overflows_can_be_fitted(values):
    X = np.c_[np.resize(values, N_ROWS), COLUMNS["normal"][0]]
    assert np.isfinite(fit(X).transform(X)).all()


def test_a_gaussian_fill_stays_within_an_integer_dtype():
    rng = np.random.default_rng(0)
    for _ in range(10):
        column = rng.integers(2**31, size=40)
        column[:3] = 2**31 - 1
        X = pd.DataFrame({"count": pd.array(column, "Int32"), "twin": column * 1.0})
        rbm = ExpRBM(3, n_iter=1, random_state=0).fit(X)
        # So high a twin puts the estimate at the very end of the column's range.
        row = pd.DataFrame({"count": pd.array([None, 1], "Int32"), "twin": 1e10})
        assert rbm.impute(row)["count"].dtype == "Int32"
