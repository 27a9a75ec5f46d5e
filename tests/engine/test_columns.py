"""The kernels that read the user's own columns, and those of float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from sklearn_exprbm import ExpRBM
from sklearn_exprbm._encoding.encoder import Encoder
from sklearn_exprbm._encoding.matrix import Rows
from sklearn_exprbm._encoding.statistics import ColumnStatistics
from sklearn_exprbm._model.layer import Layer
from sklearn_exprbm.units import Gaussian

pytestmark = pytest.mark.usefixtures("instruction_set")


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4", ">f8"])
def test_statistics_and_scaling_equal_numpy(dtype):
    rng = np.random.default_rng(0)
    X = (rng.random((50, 37)) * np.arange(1, 38)).astype(dtype)
    X[:, 5], weights = X[:, 5] > 2, rng.uniform(0.1, 2, 50)
    seen = ColumnStatistics.of(Rows.weighted(X, weights))
    mean = np.average(X, axis=0, weights=weights)
    assert_allclose(seen.mean, mean)
    assert_allclose(seen.variance, np.average((X - mean) ** 2, axis=0, weights=weights))
    assert_array_equal([seen.minimum, seen.maximum], [X.min(axis=0), X.max(axis=0)])
    assert_array_equal(seen.is_binary, np.isin(X, [0, 1]).all(axis=0))
    encoder = Encoder(Layer.uniform(Gaussian(), 37), seen)
    expected = ((X - encoder.offset) * encoder.gain).astype(np.float32)
    assert_array_equal(encoder.encode(X, np.float32), expected)


@pytest.mark.parametrize("offset", [0, 30, 1e9])
@pytest.mark.parametrize("unit", ["relu", "bernoulli", "exp"])
def test_every_route_of_transform_agrees(digits, unit, offset):
    X = np.where(digits > 13, digits, 0) + offset
    rbm = ExpRBM(9, hidden_units=unit, n_iter=2, random_state=0).fit(X)
    X[3, 20], X[4, 21] = 1e30, -1e30
    one_by_one = np.vstack([rbm.transform(row[None]) for row in X[:8]])
    assert_allclose(rbm.transform(X)[:8], one_by_one, rtol=1e-5, atol=1e-6)
    assert_allclose(rbm.transform(csr_array(X))[:8], one_by_one, rtol=1e-5, atol=1e-6)
    X[7, 20] = np.nan  # which takes the block through the model
    assert_allclose(rbm.transform(X)[:7], one_by_one[:7], rtol=1e-5, atol=1e-6)
