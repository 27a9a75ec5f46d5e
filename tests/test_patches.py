import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_exprbm import ExpRBM, PatchRBM, TabularRBM, metrics
from sklearn_exprbm._engine.cpu.pooling import PoolingEngine
from sklearn_exprbm._images.windows import Windows


def small(n_components=6, **options):
    rbm = ExpRBM(n_components, n_iter=2)
    return PatchRBM(rbm, **{"patch_size": 3, "random_state": 0} | options)


@pytest.fixture(scope="module")
def photos():
    noise = np.random.default_rng(0).integers(0, 16, (20, 11, 9, 3))
    return noise.cumsum(axis=1).astype(np.uint8)


def test_the_rbm_is_the_one_that_all_the_windows_give(photos):
    patches = small(patch_size=(4, 2), max_patches=None)
    patches.set_params(rbm__sparsity_cost=0).fit(photos)
    windows = [
        image[i : i + 4, j : j + 2].ravel()
        for image in photos
        for i in range(8)
        for j in range(8)
    ]
    # A PatchRBM never takes the linear start.
    rbm = clone(patches.rbm).set_params(init="uniform", random_state=0)
    rbm.fit(np.array(windows))
    assert_array_equal(patches.rbm_.components_, rbm.components_)
    assert patches.score(photos) == pytest.approx(rbm.score(np.array(windows)))


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(st.integers(1, 200), st.integers(0, 2**32))
def test_chosen_windows_are_real_and_distinct(n_windows, seed):
    cells = np.arange(3 * 7 * 8 * 2).reshape(3, 7, 8, 2)
    rows = Windows(cells, (2, 3, 2), n_windows, np.random.default_rng(seed))[:]
    assert len(set(rows[:, 0])) == len(rows) == min(n_windows, 3 * 6 * 6)
    for row in rows:
        n, i, j, _ = np.unravel_index(row[0], cells.shape)
        assert_array_equal(row, cells[n, i : i + 2, j : j + 3].ravel())


def test_storage_changes_nothing(photos, tmp_path):
    expected = small(max_patches=500).fit_transform(photos)
    np.save(tmp_path / "photos.npy", photos)
    flat = photos.reshape(20, -1)
    for X in (
        np.load(tmp_path / "photos.npy", mmap_mode="r"),
        np.asfortranarray(photos),
        list(photos),
        pd.Series(list(photos)),
        flat,
        pd.DataFrame(flat).add_prefix("pixel"),
    ):
        patches = small(image_shape=(11, 9, 3), max_patches=500)
        assert_array_equal(patches.fit_transform(X), expected)
    assert_array_equal(small(max_patches=500).fit(photos).transform(flat), expected)


@pytest.mark.parametrize("change", [lambda x: x / 100, lambda x: 1e12 + x * 10.0])
def test_the_scale_changes_nothing(photos, change):
    expected = small().fit_transform(photos)
    assert_allclose(small().fit_transform(change(photos)), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("u1", "f4"),
        ("?", "f4"),
        ("f2", "f4"),
        (">f4", "f4"),
        ("i8", "f8"),
        ("f8", "f8"),
    ],
)
def test_dtypes(photos, given, expected):
    X = photos > 60
    H = small().fit_transform(X.astype(given))
    assert H.dtype == expected
    assert_allclose(H, small().fit_transform(X), atol=1e-5)


@pytest.mark.parametrize(
    ("given", "options", "expected"),
    [
        ((60,), {}, (60, 1, 1)),
        ((60,), {"image_shape": (60,)}, (60, 1, 1)),
        ((60,), {"image_shape": (20, 3)}, (20, 1, 3)),
        ((60,), {"image_shape": (10, 6)}, (10, 6, 1)),
        ((60,), {"image_shape": (5, 4, 3)}, (5, 4, 3)),
        ((60,), {"image_shape": (20, 3), "patch_size": (2, 2)}, (20, 3, 1)),
        ((10, 6), {"patch_size": (3,)}, (10, 1, 6)),
        ((10, 6), {}, (10, 6, 1)),
        ((20, 3), {"image_shape": (20, 3)}, (20, 1, 3)),
        ((10, 1, 6), {"image_shape": (10, 6)}, (10, 1, 6)),
    ],
)
def test_how_shapes_are_read(given, options, expected):
    X = (
        np.random.default_rng(0)
        .normal(size=(10, 60))
        .cumsum(axis=1)
        .reshape(10, *given)
    )
    patches = small(**options).fit(X)
    assert patches.image_shape_ == expected
    assert patches.transform(X).shape == (10, len(patches.get_feature_names_out()))


@pytest.mark.parametrize(
    ("shape", "patch_size", "cure"),
    [
        ((64,), 3, r"\(8, 8\).*flatten=False"),
        ((192,), 3, r"\(8, 8, 3\)"),
        ((3, 8, 9), 3, "moveaxis"),
        ((8, 100), (6,), "moveaxis"),
        ((100, 8), 6, r"8 channels, pass patch_size=\(6,\)"),
    ],
)
def test_a_likely_mistake_gets_a_warning(shape, patch_size, cure):
    X = np.random.default_rng(0).normal(size=(5, *shape))
    with pytest.warns(UserWarning, match=cure):
        patches = small(patch_size=patch_size).fit(X)
    patches.set_params(image_shape=patches.image_shape_).fit(X)  # which is silent


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patch_size": 10}, "10 x 10 is larger than images of 11 x 9 with 3"),
        ({"patch_size": (3,)}, "has one axis"),
        ({"stride": (2,)}, "has one axis"),
        ({"image_shape": (11, 9)}, "has 99 values, but each row of X has 297"),
        ({"image_shape": (9, 11, 3)}, "X has images of shape"),
        ({"image_shape": 297}, "image_shape must be"),
        ({"pool_size": 0}, "pool_size must be"),
        ({"pooling": "sum"}, "pooling must be"),
        ({"rbm": TabularRBM()}, "cannot be a TabularRBM"),
        ({"rbm": ExpRBM(visible_units="categorical")}, "one visible unit for each"),
        ({"rbm__learning_rate": 1e9, "rbm__solver": "sgd"}, "diverged"),
    ],
)
def test_a_refused_fit_leaves_the_model(photos, options, message):
    patches = small().fit(photos)
    before, rbm = patches.get_params(deep=False), patches.rbm_
    with pytest.raises(ValueError, match=message):
        patches.set_params(**options).fit(photos)
    assert patches.set_params(**before).rbm_ is rbm


@pytest.mark.parametrize("method", ["transform", "score", "partial_fit"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X[:, :10], r"shape \(10, 9, 3\).*fitted on images of 11 x 9"),
        (lambda X: X.swapaxes(1, 2), "Resize"),
        (lambda X: np.moveaxis(X, 3, 1), "Channels must come last"),
        (lambda X: X.reshape(20, -1)[:, 1:], "296 features"),
        (lambda X: [X[0], X[1, 1:]], "several shapes"),
        (lambda X: np.where(X[7] == X, X * np.r_[1, np.nan, 1], X), "contains NaN"),
        (lambda X: np.ma.masked_equal(X, X[0, 0, 0, 0]), r"X\[0\] contains NaN"),
        (lambda X: X[..., None], "must be flat rows"),
        (lambda X: X[:0], "0 sample"),
        (lambda X: X[0], r"one image.*X\[None\]"),
        (lambda X: X[..., 0], "the same channels"),
    ],
)
def test_other_images_are_refused(photos, method, change, message):
    with pytest.raises(ValueError, match=message):
        getattr(small().fit(photos), method)(change(photos))


def test_fit_names_the_cure(photos):
    with pytest.raises(ValueError, match="Channels must come last"):
        small(patch_size=6).fit(np.moveaxis(photos, 3, 1))
    with pytest.raises(ValueError, match=r"3 channels, pass patch_size=\(6,\)"):
        small(patch_size=6).fit(photos.reshape(20, -1, 3))
    with pytest.raises(ValueError, match=r"two axes.*pass an image_shape"):
        small(stride=(2, 2)).fit(photos.reshape(20, -1))
    with pytest.raises(ValueError, match="moveaxis"):
        small(patch_size=6).fit(np.ones((5, 3, 200)))
    with pytest.raises(ValueError, match="use a PatchRBM"):
        ExpRBM().fit(photos)
    with pytest.raises(ValueError, match="flatten=False"):
        small(flatten=False).set_output(transform="pandas").fit_transform(photos)
    with pytest.raises(TypeError, match="Sparse"):
        small().fit(sparse.csr_array(photos.reshape(20, -1)))


def test_partial_fit_learns_and_goes_on_after_a_pickle(photos):
    patches = small(max_patches=300).partial_fit(photos)
    first, twin = patches.score(photos), pickle.loads(pickle.dumps(patches))
    for _ in range(30):
        patches.partial_fit(photos), twin.partial_fit(photos)
    assert patches.score(photos) > 0.5 * first
    assert_array_equal(patches.transform(photos), twin.transform(photos))
    assert patches.rbm_._state.encoder.statistics.n_rows == 31 * 300


def test_a_warm_start_goes_on_with_the_same_shapes(photos):
    patches = small().set_params(rbm__warm_start=True).fit(photos).fit(photos)
    assert patches.rbm_.n_iter_ == 4
    for method in ("fit", "partial_fit"):
        with pytest.raises(ValueError, match="has changed since"):
            getattr(patches.set_params(patch_size=2), method)(photos)


def test_the_validation_curve_is_the_score(photos):
    patches = small().fit(photos[:15], X_val=photos[15:])
    assert -patches.rbm_.validation_curve_[-1] == pytest.approx(
        patches.score(photos[15:]), rel=1e-4
    )


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_search_needs_no_labels(photos, in_pipeline):
    model, grid = small(), {"rbm__learning_rate": [1e-6, 1e-2]}
    if in_pipeline:
        model = make_pipeline(model, StandardScaler())
        grid = {f"patchrbm__{name}": values for name, values in grid.items()}
    scoring = metrics.scorer() if in_pipeline else None
    assert GridSearchCV(model, grid, scoring=scoring, cv=2).fit(photos).best_index_ == 1


def test_two_layers_find_a_shape_wherever_it_is():
    rng = np.random.default_rng(0)
    X, y = rng.normal(0, 0.2, (300, 80)), np.arange(300) % 2
    for signal, label in zip(X, y, strict=True):
        start = rng.integers(5, 65)
        signal[start : start + 8] += np.linspace(0, 2, 8)[:: 1 if label else -1]
    # A signal's default, one pool of shares, would leave the second layer no map.
    first = {"pool_size": 2, "pooling": "mean", "dilations": [1], "flatten": False}
    features = [
        small(16, patch_size=6, **first),
        small(32, pool_size=100, pooling="max"),
    ]
    raw, learned = (
        make_pipeline(*steps, StandardScaler(), RidgeClassifier())
        .fit(X[:200], y[:200])
        .score(X[200:], y[200:])
        for steps in ([], features)
    )
    assert features[1].patch_shape_ == (3, 1, 16)
    assert raw < 0.8 < 0.95 < learned


def test_progress_and_ctrl_c_come_between_blocks(photos, monkeypatch, capsys):
    patches, calls = small(verbose=1).fit(photos), []
    patches.transform(photos)
    assert "20.0/20.0" in capsys.readouterr().err

    def interrupted(engine, pooling, block, out):
        calls.append(block)
        raise KeyboardInterrupt

    monkeypatch.setattr(PoolingEngine, "pool", interrupted)
    with pytest.raises(KeyboardInterrupt):
        patches.transform(np.broadcast_to(photos[0], (100_000, 11, 9, 3)))
    assert len(calls[0]) < 10_000
    signal = np.broadcast_to(np.arange(3, dtype=np.uint8), (1, 10**7, 1, 3))
    patches = small(max_patches=10).set_params(rbm__n_iter=1).fit(signal)
    with pytest.raises(KeyboardInterrupt):
        patches.transform(signal)
    assert calls[1].size < signal.size / 10


def test_neither_windows_nor_maps_are_held_whole(photos):
    X = np.tile(photos, (100, 3, 3, 1))  # its windows take 230 MB, and its maps 600
    patches = small(128, patch_size=8, pool_size=100, max_patches=5000)
    tracemalloc.start()
    patches.fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6
