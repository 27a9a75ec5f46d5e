"""Lazy features."""

from copy import copy
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import validation as valid
from .._dbn import DBN, FITTED_MODEL
from .._encoding.matrix import float_dtype
from .._patches import PATCHES, PatchRBM, pooled_maps
from .._rbm import ExpRBM
from .._utils import rules
from .._utils.typing import Array
from ._collections import check_collection, is_frame, stand_in


def transform(estimator: ExpRBM | DBN | PatchRBM, X: Any) -> Any:
    """Give the features of a Dask collection, lazily. Any Dask scheduler computes them.

    Parameters
    ----------
    estimator : ExpRBM, DBN or PatchRBM
        A fitted estimator, however it was fitted.
    X : dask.array.Array or dask.dataframe.DataFrame
        The rows, or for a ``PatchRBM`` an array of images.

    Returns
    -------
    H : dask.array.Array or dask.dataframe.DataFrame
        Of the same kind as ``X``, with its row blocks, and a frame's index, whatever
        ``set_output`` says.

    Examples
    --------
    >>> import dask.array as da
    >>> from sklearn.datasets import load_digits
    >>> import sklearn_exprbm.dask
    >>> from sklearn_exprbm import ExpRBM
    >>> X = load_digits().data
    >>> rbm = ExpRBM(16, n_iter=3).fit(X)
    >>> sklearn_exprbm.dask.transform(rbm, da.from_array(X, chunks=(1000, -1))).chunks
    ((1000, 797), (16,))
    """
    rules.check("estimator", estimator, PATCHES | FITTED_MODEL)
    check_is_fitted(estimator)
    if isinstance(estimator, PatchRBM):
        return _transform_images(estimator, X)
    X = check_collection(X)
    # Dask needs the type and the shape of the result, which made-up rows show.
    sample = stand_in(X)
    dtype = float_dtype(valid.check_table(estimator, sample, reset=False).numbers)
    model = _frozen(estimator)
    meta = _transform_block(sample[:0], estimator, dtype)
    if is_frame(X):
        return X.map_partitions(_transform_block, model, dtype, meta=meta)
    chunks = (X.chunks[0], (meta.shape[1],))
    return X.map_blocks(_transform_block, model, dtype, chunks=chunks, meta=meta)


def _transform_block(block: Any, estimator: ExpRBM | DBN, dtype: Any) -> Any:
    stack = estimator._stack()
    H = np.empty((0, stack.n_outputs), dtype)
    if block.shape[0]:  # Validation would refuse a block without rows.
        H = stack.transform(estimator._read(block)[1]).astype(dtype, copy=False)
    return _like(block, H, estimator)


def _transform_images(estimator: PatchRBM, X: Any) -> Any:
    if isinstance(X, da.Array) and X.ndim > 2:
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    else:
        X = check_collection(X)
    if is_frame(X) and not estimator.flatten:
        raise ValueError("Maps do not fit in a DataFrame. Pass X.to_dask_array().")
    sample = stand_in(X)
    maps = pooled_maps(estimator, sample.fillna(0) if is_frame(X) else sample)
    empty = (maps.reshape(len(maps), -1) if estimator.flatten else maps)[:0]
    model = _frozen(estimator)
    if is_frame(X):
        meta = _like(sample[:0], empty, estimator)
        return X.map_partitions(_pool_block, model, empty, meta=meta)
    return X.map_blocks(
        partial(_pool_block, empty=empty),
        model,
        drop_axis=range(1, X.ndim),
        new_axis=range(1, empty.ndim),
        chunks=(X.chunks[0], *((size,) for size in empty.shape[1:])),
        meta=np.empty((0,) * empty.ndim, empty.dtype),
    )


def _pool_block(block: Any, estimator: PatchRBM, empty: Array) -> Any:
    H = pooled_maps(estimator, block) if block.shape[0] else empty
    H = H.reshape(len(H), *empty.shape[1:]).astype(empty.dtype, copy=False)
    return _like(block, H, estimator)


def _frozen(estimator: Any) -> Any:
    """Put one copy in the graph for all the blocks. A later fit does not change it."""
    return dask.delayed(copy(estimator), traverse=False)


def _like(block: Any, H: Array, estimator: Any) -> Any:
    """Give features the form of their block: an array, or a frame with its index."""
    if not hasattr(block, "index"):
        return H
    return type(block)(H, index=block.index, columns=estimator.get_feature_names_out())
