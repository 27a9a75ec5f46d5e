import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_exprbm import ExpRBM, PatchRBM
from sklearn_exprbm.plotting import FeatureMapDisplay, FilterDisplay


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("shape", "filter_shape", "picture_shape"),
    [
        ((9, 7), (3, 3), (15, 11)),
        ((9, 7, 3), (3, 3, 3), (15, 11)),
        ((9, 7, 5), (6, 9), (15, 11)),
        ((20, 1, 2), (2, 3), (4, 18)),
    ],
)
def test_filters_and_maps(shape, filter_shape, picture_shape):
    X = np.random.default_rng(0).normal(size=(10, *shape)).cumsum(axis=1)
    patches = PatchRBM(ExpRBM(6, n_iter=2), patch_size=3).fit(X)
    filters = FilterDisplay.from_estimator(patches, n_filters=4).filters
    assert filters.shape == (4, *filter_shape)
    display = FeatureMapDisplay.from_estimator(patches, X[0], n_maps=4)
    assert display.image_.get_array().shape == picture_shape
    assert patches.pool_size == "auto"


def test_a_map_is_the_response_of_the_filter_in_its_place():
    X = np.random.default_rng(0).normal(size=(10, 6, 6))
    patches = PatchRBM(ExpRBM(3, hidden_units="gaussian", n_iter=2), patch_size=2).fit(
        X
    )
    patches.rbm_.components_ = np.diag([1.0, 9.0, 3.0, 0.0])[:3]
    patches.rbm_.intercept_hidden_ = np.zeros(3)
    filters = FilterDisplay.from_estimator(patches).filters
    maps = FeatureMapDisplay.from_estimator(patches, X[0]).maps
    assert filters.reshape(3, -1).argmax(axis=1).tolist() == [1, 2, 0]
    assert_allclose(maps[0], 9 * X[0, :-1, 1:], atol=1e-4)
    pooled = FeatureMapDisplay.from_estimator(patches, X[0], pooled=True).maps
    assert_allclose(pooled[0, 0, 0], maps[0, :2, :2].mean(), atol=1e-4)
