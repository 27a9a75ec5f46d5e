"""Lazy features."""

from copy import copy
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted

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
    is_images = isinstance(estimator, PatchRBM)
    if is_images and isinstance(X, da.Array) and X.ndim > 2:
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    else:
        X = check_collection(X)

    # Dask needs the type and the shape of the result, which made-up rows show.
    sample = stand_in(X)
    if is_images:
        maps = pooled_maps(estimator, sample.fillna(0) if is_frame(X) else sample)
        empty = (maps.reshape(len(maps), -1) if estimator.flatten else maps)[:0]
    else:
        stack, table = estimator._read(sample)
        empty = np.empty((0, stack.n_outputs), float_dtype(table.numbers))
    # The blocks share one copy of the model, which a later fit does not change.
    model = dask.delayed(copy(estimator), traverse=False)
    transform_block = partial(_transform_block, empty=empty)
    if not is_frame(X):
        return X.map_blocks(
            transform_block,
            model,
            drop_axis=range(1, X.ndim),
            new_axis=range(1, empty.ndim),
            chunks=(X.chunks[0], *((size,) for size in empty.shape[1:])),
            meta=np.empty((0,) * empty.ndim, empty.dtype),
        )
    if empty.ndim > 2:
        raise ValueError("Maps do not fit in a DataFrame. Pass X.to_dask_array().")
    meta = transform_block(sample[:0], estimator)
    return X.map_partitions(transform_block, model, meta=meta)


def _transform_block(
    block: Any, estimator: ExpRBM | DBN | PatchRBM, empty: Array
) -> Any:
    """Return features of the shape and type of ``empty``, with a frame's index."""
    if not block.shape[0]:  # Validation would refuse a block without rows.
        H = empty
    elif isinstance(estimator, PatchRBM):
        H = pooled_maps(estimator, block).reshape(-1, *empty.shape[1:])
    else:
        stack, table = estimator._read(block)
        H = stack.transform(table)
    H = H.astype(empty.dtype, copy=False)
    if not is_frame(block):
        return H
    return type(block)(H, index=block.index, columns=estimator.get_feature_names_out())
