"""Awkward input that must work, and bad input that must be refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import UNITS
from scipy import sparse
from sklearn.exceptions import NotFittedError
from tiny import ENGINE_ROWS

from sklearn_exprbm import DBN, ExpRBM

# The models here train for a few updates, too few to be sure of live features.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def rbm(**options):
    return ExpRBM(**{"n_components": 5, "n_iter": 5, "random_state": 0, **options})


def dbn():
    return DBN([5, 3], rbm=rbm(), n_fine_tune_iter=2)


both = pytest.mark.parametrize("make", [rbm, dbn])


def outputs(model, X):
    H = model.transform(X)
    results = [H, model.inverse_transform(H), model.score_samples(X)]
    results.append(model.sample(2, burn_in=3, random_state=0))
    if isinstance(model, ExpRBM):
        results += [model.gibbs(X, random_state=0), model.free_energy(X)]
        results.append(model.energy(X, H))
    return results


def memory_mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def unaligned(X):
    raw = np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1)
    return raw.reshape(X.shape)


@both
@pytest.mark.parametrize("data", ["digits", "bits"])
@pytest.mark.parametrize(
    "convert",
    [
        *(lambda X, _, t=t: X.astype(t) for t in ["u1", "i8", "f2", ">f8", ">i2", "O"]),
        lambda X, _: X.astype(bool) if X.max() == 1 else X,
        lambda X, _: X.tolist(),
        lambda X, _: np.asfortranarray(X),
        lambda X, _: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X, _: unaligned(X),
        memory_mapped,
    ],
)
def test_any_container_gives_the_same_model(make, data, convert, request, tmp_path):
    X = request.getfixturevalue(data)[:ENGINE_ROWS]
    other = convert(X, tmp_path)
    expected = outputs(make().fit(X), X)
    for got, wanted in zip(outputs(make().fit(other), other), expected, strict=True):
        assert_array_equal(got, wanted)


def untidy_csr(X):
    """Every value split in two, in reverse order, with 64-bit indices."""
    tidy = sparse.csr_array(X[:, ::-1])
    matrix = sparse.csr_array(X.shape)
    matrix.data = np.repeat(tidy.data / 2, 2)
    matrix.indices = np.repeat(X.shape[1] - 1 - tidy.indices, 2).astype(np.int64)
    matrix.indptr = 2 * tidy.indptr.astype(np.int64)
    return matrix


@both
@pytest.mark.parametrize("data", ["digits", "bits"])
@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
        sparse.lil_matrix,
        sparse.dok_array,
        sparse.bsr_array,
        lambda X: sparse.csr_array(X.astype(np.uint8)),
        untidy_csr,
    ],
)
def test_sparse_gives_the_same_model(make, data, convert, request):
    X = request.getfixturevalue(data)[:ENGINE_ROWS]
    matrix = convert(X)
    values = matrix.data.copy() if matrix.format == "csr" else None
    expected = outputs(make().fit(X), X)
    for got, wanted in zip(outputs(make().fit(matrix), matrix), expected, strict=True):
        assert_allclose(got, wanted, atol=1e-3)
    if values is not None:
        assert_array_equal(matrix.data, values)


def test_sparse_is_never_dense_as_a_whole(monkeypatch):
    X = sparse.random(3000, 3000, 0.001, "csr", random_state=0) * 5
    sizes, toarray = [], sparse.csr_array.toarray

    def spy(self):
        sizes.append(self.shape[0])
        return toarray(self)

    monkeypatch.setattr(sparse.csr_array, "toarray", spy)
    model = rbm(n_components=2, n_iter=1).fit(X)
    model.transform(X), model.score(X), model.free_energy(X)
    assert 0 < max(sizes) < 1000


@both
@pytest.mark.parametrize(
    "X",
    [
        np.arange(52).reshape(13, 4),
        [[1.0, 2.0, 3.0]],
        [[0, 1, 1]],
        np.arange(30.0)[:, None],
        np.zeros((20, 3)),
        np.ones((20, 3)),
        sparse.csr_array((20, 3)),
        np.repeat(np.arange(20.0)[:, None], 3, axis=1),
        np.c_[np.full(30, 0.1), np.arange(30) % 2, np.arange(30)],
    ],
)
def test_degenerate_data_gives_finite_results(make, X):
    assert all(np.isfinite(values).all() for values in outputs(make().fit(X), X))


@pytest.mark.parametrize("n_components", [1, 2])
def test_tiny_layers_learn(iris, n_components):
    model = ExpRBM(n_components, random_state=0).fit(iris)
    assert model.score(iris) > -1.2  # the column means give -2


@pytest.mark.parametrize(("factor", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e9)])
def test_a_columns_units_do_not_matter(iris, factor, shift):
    X = iris * [1, factor, 1, 1] + [0, shift, 0, 0]
    plain, moved = rbm(n_iter=30).fit(iris), rbm(n_iter=30).fit(X)
    assert_allclose(moved.transform(X), plain.transform(iris), atol=0.01)
    assert moved.score(X) == pytest.approx(plain.score(iris), rel=0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("visible", ["gaussian", "bernoulli", "poisson"])
@pytest.mark.parametrize("unit", UNITS)
def test_outliers_stay_finite(iris, unit, visible, dtype):
    X = (iris / 8).astype(dtype)
    model = rbm(hidden_units=unit, visible_units=visible, n_iter=30).fit(X)
    for rows in (X[:2], X):
        for far in (rows + 1.02, rows * 1e4, rows * -1e4):
            assert np.isfinite(model.transform(far)).all()
            assert np.isfinite(model.score_samples(far)).all()


@pytest.mark.parametrize("unit", UNITS)
def test_large_unit_inputs_in_float32(bits, unit):
    X = bits[:ENGINE_ROWS].astype(np.float32)
    model = rbm(hidden_units=unit).fit(X)
    model.intercept_hidden_[:] = [100, -100, 100, -100, 0]
    assert all(np.isfinite(values).all() for values in outputs(model, X))


@both
@pytest.mark.parametrize("n_rows", [3, 150])
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_float32_stays_float32(iris, make, n_rows, dtype):
    X = iris.astype(dtype)
    types = [values.dtype.name for values in outputs(make().fit(X), X[:n_rows])]
    single, double = "float32", "float64"
    assert (
        types == [single, single, double, single, single, double, double][: len(types)]
    )
    assert rbm().partial_fit(X).partial_fit(X).components_.dtype == np.float32


@both
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_does_not_depend_on_its_neighbours(digits, make, dtype):
    X = digits.astype(dtype)
    model = make().fit(X)
    alone = [model.score_samples(X[i : i + 1])[0] for i in range(5)]
    assert_allclose(model.score_samples(X[::-1])[::-1][:5], alone, rtol=1e-5)


@both
@pytest.mark.parametrize("seed", [int, np.random.RandomState, np.random.default_rng])
def test_kinds_of_random_state(iris, make, seed):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, again, other, fresh = (
        make().set_params(random_state=state).fit(iris).sample(burn_in=1)
        for state in (seed(1), seed(1), seed(2), None)
    )
    assert_array_equal(first, again)
    assert (first != other).all()
    assert (first != fresh).all()
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("hidden_units", "sigmoid", "called 'bernoulli'"),
        ("visible_units", "linear", "called 'gaussian'"),
        ("hidden_units", "rleu", "'relu'"),
        ("hidden_units", np.tanh, "'relu'"),
        ("visible_units", None, "'auto'"),
        ("algorithm", "CD", "'cd' or 'pcd'"),
        ("solver", "lbfgs", "'adam' or 'sgd'"),
        *(("n_components", bad, "integer") for bad in (0, -1, 2.5, np.nan, True)),
        *(("learning_rate", bad, "> 0") for bad in (0, -1, np.nan, np.inf, "fast")),
        ("batch_size", 0, "None or an integer"),
        ("n_iter", 0, "'auto' or an integer"),
        ("momentum", 1, r"\[0, 1\)"),
        ("visible_noise", 0, "'auto'"),
        ("sparsity_target", -1, "range"),
        ("n_threads", -1, "None"),
        ("random_state", "seed", "Generator"),
    ],
)
def test_bad_parameters_are_named(iris, name, value, advice):
    with pytest.raises(ValueError, match=f"{name} must be .*{advice}"):
        rbm(**{name: value}).fit(iris)


@pytest.mark.parametrize(
    ("unit", "factor"), [("bernoulli", 1), ("poisson", -1), ("arcsinh", 100)]
)
def test_values_outside_a_chosen_units_range(iris, unit, factor):
    frame = pd.DataFrame({"fine": np.arange(150) % 2, "petal": iris[:, 2] * factor})
    with pytest.raises(ValueError, match=f"'petal' .*'{unit}'.*'gaussian'"):
        rbm(visible_units=unit).fit(frame)


@both
@pytest.mark.parametrize(
    ("column", "cause"),
    [
        (pd.date_range("2020-01-01", periods=3), "dates"),
        (pd.date_range("2020-01-01", periods=3, tz="UTC"), "dates"),
        (["1,5", "2,5", "3,1"], "numbers as text"),
        ([1e200, -1e200, 0], "overflows"),
    ],
)
def test_a_bad_column_is_named(make, column, cause):
    model = make()  # Ordinal units would take the dates and the huge numbers.
    getattr(model, "rbm", model).set_params(missing_strategy="skip")
    with pytest.raises(ValueError, match=f"'bad' .*{cause}"):
        model.fit(pd.DataFrame({"good": [1, 2, 3], "bad": column}))


def test_weights_that_overflow_in_the_units_of_x_are_refused(iris):
    with pytest.raises(ValueError, match="overflow float32"):
        rbm().fit((iris * 1e-42).astype(np.float32))


def test_a_model_too_large_is_refused():
    X = sparse.csr_array((2, 10**6))
    with pytest.raises(MemoryError, match=r"1,000,000 columns.*GB"):
        ExpRBM(10**7).fit(X)
    with pytest.raises(ValueError, match="4,294,967,296 is too large"):
        ExpRBM(2**32).fit(X)
    with pytest.raises(MemoryError, match="GB"):
        DBN([10**6, 10**7]).fit([[0.0]])


def test_corrupt_sparse_indices_are_refused(bits):
    X = sparse.csr_array(bits)
    X.indices[5] = 10**6
    with pytest.raises(ValueError, match="outside its shape"):
        rbm().fit(X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: m.fit(X[:, :2] * np.inf), "infinity"),
        (lambda m, X: m.fit(X[:, :2], sample_weight=np.zeros(150)), "zero"),
        (lambda m, X: m.fit(X[:, :2], sample_weight=-np.ones(150)), "Negative"),
        (lambda m, X: m.partial_fit(X[:, :2]), "features"),
        (lambda m, X: m.inverse_transform(X), "5 hidden units"),
        (lambda m, X: m.energy(X, np.ones((2, 5))), "rows"),
        (lambda m, X: m.sample(0), "n_samples"),
        (lambda m, X: m.sample(method="magic"), "'gibbs'"),
        (lambda m, X: m.gibbs(X, 0), "n_steps"),
    ],
)
def test_a_refused_call_changes_nothing(iris, call, message):
    model = rbm().fit(iris)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        call(model, iris)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_divergence_changes_nothing(bits, method):
    model = rbm().fit(bits).set_params(learning_rate=1e4, warm_start=True)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="diverged"):
        getattr(model, method)(bits)
    assert pickle.dumps(model) == before


@both
def test_unfitted(make, iris):
    for method in ("transform", "inverse_transform", "score"):
        with pytest.raises(NotFittedError):
            getattr(make(), method)(iris)
    with pytest.raises(NotFittedError):
        make().sample()
