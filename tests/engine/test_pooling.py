import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_exprbm import ExpRBM, PatchRBM, units
from sklearn_exprbm.units._builtin import BUILTIN_UNITS

pytestmark = [
    pytest.mark.usefixtures("instruction_set"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def plain_maps(patches, X):
    """Cut out each window, let NumPy transform them in float64, and pool in loops."""
    (height, width), (down, across) = patches.patch_size, patches.stride
    windows = np.array(
        [
            [
                X[:, i : i + height, j : j + width].reshape(len(X), -1)
                for j in range(0, X.shape[2] - width + 1, across)
            ]
            for i in range(0, X.shape[1] - height + 1, down)
        ],
        np.float64,
    )
    H = patches.rbm_.transform(windows.reshape(-1, windows.shape[-1]))
    H, (tall, wide) = H.reshape(*windows.shape[:3], -1), patches.pool_size
    pooled = [
        [
            getattr(H[i : i + tall, j : j + wide], patches.pooling)(axis=(0, 1))
            for j in range(0, H.shape[1], wide)
        ]
        for i in range(0, H.shape[0], tall)
    ]
    return np.moveaxis(pooled, 2, 0)


def fitted(X, rbm, **options):
    sizes = {"patch_size": (3, 2), "stride": (1, 1), "pool_size": (4, 3)}
    sizes |= {"pooling": "mean", "dilations": [1]} | options
    rbm.set_params(n_iter=1)
    return PatchRBM(rbm, flatten=False, random_state=0, **sizes).fit(X)


def pairs(most):
    return st.tuples(st.integers(1, most), st.integers(1, most))


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(
    patch=pairs(6),
    margin=pairs(24),
    stride=pairs(3),
    pool=pairs(25),
    n_channels=st.sampled_from([1, 2, 3, 17]),
    n_hidden=st.sampled_from([1, 63, 64, 130]),
    pooling=st.sampled_from(["mean", "max"]),
    dtype=st.sampled_from(["u1", "f4", "f8"]),
)
def test_any_shape(patch, margin, stride, pool, n_channels, n_hidden, pooling, dtype):
    shape = (3, patch[0] + margin[0] + 2, max(patch[1] + margin[1] - 1, 2), n_channels)
    X = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    sizes = {"patch_size": patch, "stride": stride, "pool_size": pool}
    patches = fitted(
        X, ExpRBM(n_hidden), image_shape=shape[1:], pooling=pooling, **sizes
    )
    assert_allclose(patches.transform(X), plain_maps(patches, X), atol=2e-5)


@pytest.mark.parametrize("pooling", ["mean", "max"])
@pytest.mark.parametrize(
    "unit",
    [
        *BUILTIN_UNITS,
        "sharp_softplus",
        units.from_function(np.arctan),
        [("relu", 30), (units.from_function(np.arctan), 20), ("bernoulli", 20)],
    ],
    ids=lambda unit: unit if isinstance(unit, str) else type(unit).__name__,
)
def test_every_hidden_unit(unit, pooling):
    X = np.random.default_rng(0).normal(size=(3, 13, 10, 2))
    patches = fitted(X, ExpRBM(70, hidden_units=unit), pooling=pooling)
    assert_allclose(patches.transform(X), plain_maps(patches, X), atol=3e-4)


@pytest.mark.parametrize("unit", ["bernoulli", "poisson", "relu", "gaussian"])
def test_visible_units_with_zeros_constants_and_outliers(unit):
    X = (np.random.default_rng(0).random((4, 12, 9, 3)) < 0.1).astype(np.float64)
    X[..., 1] = 0
    patches = fitted(X, ExpRBM(20, visible_units=unit))
    X[0, 5, 5], X[1, 0, 0] = 1e300, -1e300
    assert_allclose(patches.transform(X), plain_maps(patches, X), atol=2e-5)


@pytest.mark.parametrize("pooling", ["mean", "max"])
@pytest.mark.parametrize("pool", [1, 3, 70, 200])
@pytest.mark.parametrize("cells", [1, 200, 3000])
def test_a_large_image_goes_by_strips(pooling, pool, cells, monkeypatch):
    X = np.random.default_rng(0).normal(size=(2, 320, 5, 2))
    patches = fitted(X, ExpRBM(5), pooling=pooling, stride=(2, 1), pool_size=(pool, 3))
    monkeypatch.setattr("sklearn_exprbm._images.maps.BLOCK_CELLS", cells)
    monkeypatch.setattr(
        "sklearn_exprbm._images.maps.block_slices",
        lambda n, _: (slice(i, i + 1) for i in range(n)),
    )
    assert_allclose(patches.transform(X), plain_maps(patches, X), atol=2e-5)


def test_a_pool_of_a_million_windows_is_accurate():
    X = np.resize(np.float32([0.1, 0.7, 2.3]), (1, 1_000_000, 1, 1))
    rbm, sizes = (
        ExpRBM(2, hidden_units="softplus"),
        {"patch_size": 1, "pool_size": X.size},
    )
    patches = fitted(X, rbm, max_patches=300, **sizes)
    expected = patches.rbm_.transform(X[0, :3, 0].astype(float)).mean(axis=0)
    H = patches.transform(X)
    assert_allclose(H.ravel(), expected, rtol=2e-6)


@pytest.mark.parametrize("pool", [(1, 1), (5, 7), (99, 99)])
def test_threads_and_neighbours_change_nothing(pool):
    X = np.random.default_rng(0).integers(0, 256, (5, 30, 27, 3), np.uint8)
    patches = fitted(X, ExpRBM(70, n_threads=1), pool_size=pool)
    expected = patches.transform(X)
    for n_threads in (2, 3, 7):
        patches.set_params(rbm__n_threads=n_threads)
        assert_array_equal(patches.transform(X), expected)
        assert_array_equal(patches.transform(X[3:4]), expected[3:4])
