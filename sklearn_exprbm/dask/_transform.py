"""Lazy features."""

from copy import copy
from typing import Any

import dask
import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._base import validation as valid
from .._base.stack import Stack
from .._dbn import DBN, FITTED_MODEL
from .._encoding.table import float_dtype
from .._rbm import ExpRBM
from ._collections import check_collection, is_frame, stand_in


def transform(estimator: ExpRBM | DBN, X: Any) -> Any:
    """Give the features of a Dask collection, lazily. Any Dask scheduler computes them.

    Parameters
    ----------
    estimator : ExpRBM or DBN
        A fitted estimator, however it was fitted.
    X : dask.array.Array or dask.dataframe.DataFrame
        The rows.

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
    valid.check("estimator", estimator, FITTED_MODEL)
    check_is_fitted(estimator)
    X = check_collection(X)
    sample = stand_in(X)
    dtype = float_dtype(valid.check_table(estimator, sample, reset=False).numbers)
    model = dask.delayed(copy(estimator), traverse=False)  # a later fit changes nothing
    meta = _transform_block(sample[:0], estimator, dtype)
    if is_frame(X):
        return X.map_partitions(_transform_block, model, dtype, meta=meta)
    chunks = (X.chunks[0], (meta.shape[1],))
    return X.map_blocks(_transform_block, model, dtype, chunks=chunks, meta=meta)


def _transform_block(block: Any, estimator: ExpRBM | DBN, dtype: Any) -> Any:
    stack = Stack(estimator)
    H = np.empty((0, stack.n_outputs), dtype)
    if block.shape[0]:
        H = stack.transform(block).astype(dtype, copy=False)
    if not hasattr(block, "index"):
        return H
    return type(block)(H, index=block.index, columns=estimator.get_feature_names_out())
