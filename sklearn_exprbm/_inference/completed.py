"""Rows that are read in every epoch, with their missing values inferred only once."""

from array import array

import numpy as np

from .._encoding.matrix import (
    AnyMatrix,
    LazyMatrix,
    as_dense,
    has_missing,
    read_rows,
    stored_width,
)
from .._utils.typing import Array, Matrix
from .conditional import Conditional


class Completed(LazyMatrix):
    """Acts as a matrix of encoded ``float32`` rows. It keeps the inferred cells."""

    is_cacheable = False
    dtype = np.dtype(np.float32)

    def __init__(self, X: AnyMatrix, conditional: Conditional, flagged: Array) -> None:
        self._X, self._conditional, self._encoder = X, conditional, conditional.encoder
        self._flagged = flagged
        self.shape = (X.shape[0], X.shape[1] + len(flagged))
        self.stored_width = stored_width(X)
        self._values, self._starts = array("f"), np.empty(0, np.int64)

    def __getitem__(self, rows: slice | Array) -> Matrix:
        v = self._encoder.encode(read_rows(self._X, rows), np.float32)
        filled = self._fill(v, rows) if has_missing(v) else v
        return with_flags(filled, v, self._flagged)

    def _fill(self, v: Matrix, rows: slice | Array) -> Array:
        if self._encoder.skips_missing:  # one pass, and too many cells to keep
            return self._infer(v)
        if not len(self._starts):
            self._starts = np.full(self.shape[0], -1)
        v = as_dense(v).copy()
        is_missing = np.isnan(v)
        counts = is_missing.sum(axis=1)
        if (is_new := (self._starts[rows] < 0) & (counts > 0)).any():
            first = len(self._values)
            self._values.frombytes(self._infer(v[is_new])[is_missing[is_new]].tobytes())
            starts = self._starts[rows]
            starts[is_new] = first + _starts_of(counts[is_new])
            self._starts[rows] = starts
        shifts = np.repeat(self._starts[rows] - _starts_of(counts), counts)
        kept = np.frombuffer(self._values, np.float32)
        v[is_missing] = kept[shifts + np.arange(len(shifts))]
        return v

    def _infer(self, v: Matrix) -> Array:
        return self._conditional.means(v, is_quick=True)


def with_flags(filled: Matrix, v: Matrix, flagged: Array) -> Matrix:
    """Add a column for each ``flagged`` one, which is 1 where ``v`` lacks its cell."""
    if not len(flagged):
        return filled
    return np.hstack([as_dense(filled), np.isnan(as_dense(v)[:, flagged])])


def _starts_of(counts: Array) -> Array:
    return np.cumsum(counts) - counts
