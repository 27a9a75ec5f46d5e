"""Dask's arrays and DataFrames, and their blocks of rows."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import dask
import dask.array as da
import numpy as np
from scipy import sparse

from .._base.validation import check_weights
from .._utils.typing import Array


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def check_collection(X: Any) -> Any:
    """Return a DataFrame, or an array whose blocks hold whole rows."""
    if not (dask.is_dask_collection(X) and hasattr(X, "ndim")):
        raise TypeError(
            f"X must be a Dask array or DataFrame; got a {type(X).__name__}. For rows "
            "in memory or in a mapped file, call the estimator's own method."
        )
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but it has {X.ndim} axes.")
    if is_frame(X):
        return X
    if np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    return X.rechunk({1: -1})


def stand_in(X: Any) -> Any:
    """Make up a few rows with the columns and types of ``X``."""
    if not is_frame(X):
        return np.zeros((1, *X.shape[1:]), X.dtype)
    from dask.dataframe.utils import make_meta, meta_nonempty  # These need pandas.

    return meta_nonempty(make_meta(X))


def row_blocks(X: Any) -> list[Any]:
    if not is_frame(X):
        return list(X.to_delayed().ravel())
    # Blocks whose categories differ would lose their dtype when they are joined.
    unknown = [name for name in X.select_dtypes("category") if not X[name].cat.known]
    return (X.categorize(unknown, index=False) if unknown else X).to_delayed()


def weight_blocks(weights: Any, sizes: list[int], client: Any) -> list[Any]:
    """Cut weights, of any kind, into blocks with these numbers of rows."""
    if isinstance(weights, Real):
        weights = da.full(sum(sizes), weights)
    if hasattr(weights, "to_dask_array"):
        weights = weights.to_dask_array()
    elif not dask.is_dask_collection(weights):
        index = getattr(weights, "index", None)
        if not getattr(index, "is_monotonic_increasing", True):
            raise ValueError(
                "sample_weight is a Series with an unsorted index, and Dask may have "
                "sorted X. Pass a Dask Series, or an array in the order of X."
            )
        weights = np.asarray(weights)
    weights = da.asarray(weights)
    # Dask gives NaN for a length that it has not yet computed.
    if np.isnan(weights.shape).any():
        with dask.config.set(scheduler=client):
            weights = weights.copy().compute_chunk_sizes()
    if weights.shape != (sum(sizes),):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {sum(sizes)} rows."
        )
    return list(weights.rechunk((tuple(sizes),)).to_delayed())


@dataclass
class Weighted:
    """A block whose rows have weights."""

    rows: Any
    weights: Array


def weigh(rows: Any, weights: Any) -> Weighted:
    """Check the weights, and drop the rows that have none."""
    if not rows.shape[0]:
        return Weighted(rows, np.zeros(0))
    weights = check_weights(weights, rows.shape[0])
    return take(Weighted(rows, weights), np.flatnonzero(weights))


def count_rows(block: Any) -> int:
    return (block.rows if isinstance(block, Weighted) else block).shape[0]


def take(block: Any, positions: Array) -> Any:
    if isinstance(block, Weighted):
        return Weighted(take(block.rows, positions), block.weights[positions])
    if is_frame(block):
        return block.iloc[positions]
    return (block.tocsr() if hasattr(block, "tocsr") else block)[positions]


def join(*blocks: Any) -> Any:
    """Stack blocks of any one kind."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    if isinstance(first, Weighted):
        rows, weights = zip(*((x.rows, x.weights) for x in blocks), strict=True)
        return Weighted(join(*rows), join(*weights))
    if is_frame(first):
        import pandas as pd

        return pd.concat(blocks, ignore_index=True)
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], "csr")
    # NumPy's plain function would drop the masks.
    return (np.ma if any(map(np.ma.is_masked, blocks)) else np).concatenate(blocks)
