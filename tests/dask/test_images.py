import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sklearn_exprbm import ExpRBM, PatchRBM
from sklearn_exprbm.dask import transform

IMAGES = np.random.default_rng(0).integers(0, 256, (10, 9, 7, 3), np.uint8)


def fitted(X, **options):
    rbm = ExpRBM(5, n_iter=1)
    return PatchRBM(rbm, image_shape=(9, 7, 3), patch_size=3, **options).fit(X)


@pytest.mark.parametrize("flatten", [True, False])
@pytest.mark.parametrize("X", [IMAGES, IMAGES.reshape(10, -1)], ids=["images", "rows"])
def test_arrays_in_any_blocks(X, flatten):
    patches = fitted(X, flatten=flatten)
    expected = patches.transform(X)
    lazy = transform(patches, da.from_array(X, ((4, 0, 6), *[2] * (X.ndim - 1))))
    patches.set_params(pool_size=1)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(lazy.compute(), expected)


def test_frames():
    frame = pd.DataFrame(IMAGES.reshape(10, -1), index=range(5, 15)).add_prefix("x")
    patches, lazy = (
        fitted(frame).set_output(transform="pandas"),
        dd.from_pandas(frame, 3),
    )
    pd.testing.assert_frame_equal(
        transform(patches, lazy).compute(), patches.transform(frame)
    )
    with pytest.raises(ValueError, match="Maps do not fit"):
        transform(patches.set_params(flatten=False), lazy)


def test_other_images_are_refused_at_once():
    with pytest.raises(ValueError, match="Channels must come last"):
        transform(fitted(IMAGES), da.zeros((4, 3, 9, 7)))
