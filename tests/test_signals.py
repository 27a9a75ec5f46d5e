"""PatchRBM on signals: time scales, baselines and wild readings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import ExpRBM, PatchRBM

WALKS = np.random.default_rng(0).normal(size=(6, 50, 2)).cumsum(axis=1)


def small(**options):
    rbm = ExpRBM(12, hidden_units="softplus", n_iter=2)
    options = {"patch_size": (4,), "dilations": [1, 2, 7], "random_state": 0} | options
    return PatchRBM(rbm, **options)


def plain_windows(X, dilation):
    """Give (signal, position, value). Each end is repeated to keep as many windows."""
    extra = 3 * (dilation - 1)
    padded = np.pad(X, [(0, 0), (extra // 2, extra - extra // 2), (0, 0)], "edge")
    windows = np.stack(
        [padded[:, i : i + 3 * dilation + 1 : dilation] for i in range(X.shape[1] - 3)],
        1,
    )
    windows = windows - windows.mean(axis=2, keepdims=True)
    return windows.reshape(*windows.shape[:2], -1)


def plain_features(patches, X):
    """Give the hidden means, as (signal, position, dilation, unit)."""
    windows = np.stack([plain_windows(X, d) for d in patches.dilations_], axis=2)
    H = patches.rbm_.transform(windows.reshape(-1, windows.shape[-1]))
    return H.reshape(*windows.shape[:3], -1)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("pooling", ["mean", "max"])
@pytest.mark.parametrize(("stride", "pool"), [(1, 47), (1, 10), (3, 1), (2, 5)])
@pytest.mark.parametrize("block_cells", [None, 20])
def test_pools_equal_numpy(pooling, stride, pool, block_cells, monkeypatch):
    patches = small(pooling=pooling, stride=stride, pool_size=pool).fit(WALKS)
    if block_cells:  # A signal then goes by strips.
        monkeypatch.setattr("sklearn_exprbm._images.maps.BLOCK_CELLS", block_cells)
        monkeypatch.setattr(
            "sklearn_exprbm._images.maps.block_slices",
            lambda n, _: (slice(i, i + 1) for i in range(n)),
        )
    H = plain_features(patches, WALKS)[:, ::stride]
    pools = [
        getattr(H[:, i : i + pool], pooling)(axis=1) for i in range(0, H.shape[1], pool)
    ]
    assert_allclose(
        patches.transform(WALKS), np.stack(pools, 1).reshape(6, -1), atol=1e-4
    )


@pytest.mark.usefixtures("instruction_set")
def test_a_share_counts_the_windows_above_a_threshold():
    patches = small().fit(WALKS)
    is_above = plain_features(patches, WALKS) > np.logaddexp(0, patches._thresholds)
    shares = patches.transform(WALKS)
    assert_allclose(shares, is_above.mean(axis=1).reshape(6, -1), atol=1e-6)
    assert_allclose(shares.mean(axis=0), 0.5, atol=0.47)
    assert np.ptp(shares.mean(axis=0)) > 0.5


def test_training_reads_the_windows_of_each_dilation_in_turn():
    patches = small(max_patches=None).fit(WALKS)
    every = [plain_windows(WALKS, d).reshape(-1, 8) for d in (1, 2, 7)]
    windows = np.array([every[i % 3][i] for i in range(6 * 47)])
    statistics = patches.rbm_._state.encoder.statistics
    assert_allclose(statistics.mean, windows.mean(axis=0), atol=1e-9)
    assert_allclose(statistics.variance, windows.var(axis=0))


@pytest.mark.parametrize("pooling", ["mean", "share"])
def test_a_baseline_changes_nothing(pooling):
    levels = 1e6 * np.random.default_rng(1).normal(size=(6, 1, 2))
    expected = small(pooling=pooling).fit_transform(WALKS)
    assert_allclose(
        small(pooling=pooling).fit_transform(WALKS + levels), expected, atol=1e-4
    )


def waves(shape, frequencies, noise):
    """Give two classes of noisy waves along the last axis, with random phases."""
    rng, y = np.random.default_rng(0), np.arange(160) % 2
    times = np.resize(np.arange(shape[-1]), shape).ravel()
    X = np.sin(np.outer(np.take(frequencies, y), times) + rng.uniform(0, 7, (160, 1)))
    return X + rng.normal(0, noise, X.shape), y


def accuracy(X, y, **options):
    patches = PatchRBM(ExpRBM(32), max_patches=10_000, random_state=0, **options)
    model = make_pipeline(patches, StandardScaler(), RidgeClassifierCV())
    return (
        model.set_params(patchrbm__rbm__n_iter=1)
        .fit(X[:80], y[:80])
        .score(X[80:], y[80:])
    )


@pytest.mark.parametrize("shape", [(100,), (12, 12)], ids=["signals", "images"])
def test_one_wild_reading_does_not_erase_the_features(shape):
    X, y = waves(shape, [0.5, 1.2], 0.3)
    X[0, 65] = 1e9
    assert accuracy(X, y, image_shape=shape) > 0.9


def test_slow_waves_in_noise_need_the_long_time_scales():
    X, y = waves((310,), [0.06, 0.1], 1)
    assert accuracy(X, y, dilations=[1]) < 0.8 < 0.95 < accuracy(X, y)


@pytest.mark.parametrize("dilations", [[], [0], [1.5], 2], ids=str)
def test_bad_dilations_are_named(dilations):
    with pytest.raises(ValueError, match="dilations must be"):
        small(dilations=dilations).fit(WALKS)


def test_images_have_no_dilations():
    with pytest.raises(ValueError, match="dilations are for signals"):
        small(patch_size=3).fit(np.ones((3, 8, 8)))


@pytest.mark.parametrize("n_channels", [2, 6, 12, 100])
@pytest.mark.parametrize("patch_size", [6, (6,)], ids=str)
def test_channels_that_come_first_get_a_message_with_the_cure(n_channels, patch_size):
    X = np.random.default_rng(0).normal(size=(3, n_channels, 500))
    patches = PatchRBM(ExpRBM(4, n_iter=1), patch_size=patch_size, max_patches=100)
    cure = rf"{n_channels} channels come first.*moveaxis\(X, 1, -1\).*\(6,\)"
    # It is a warning, unless the window does not even fit into the misread rows.
    with (
        pytest.warns(UserWarning, match=cure)
        if n_channels >= 6
        else pytest.raises(ValueError, match=cure)
    ):
        patches.fit(X)
    patches.set_params(patch_size=(6,)).fit(np.moveaxis(X, 1, -1))
    assert patches.image_shape_ == (500, 1, n_channels)


def test_a_window_of_two_sizes_says_that_wide_rows_are_images():
    X = np.random.default_rng(0).normal(size=(3, 12, 500))
    patches = PatchRBM(ExpRBM(4, n_iter=1), patch_size=(6, 6), max_patches=100)
    assert patches.fit(X).image_shape_ == (12, 500, 1)
