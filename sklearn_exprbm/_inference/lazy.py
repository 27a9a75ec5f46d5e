"""Matrices that a fitted layer computes for the training of something above it."""

from array import array
from collections.abc import Callable, Sequence

import numpy as np

from .._encoding.matrix import (
    AnyMatrix,
    LazyMatrix,
    as_dense,
    float_dtype,
    has_missing,
    read_rows,
    stored_width,
)
from .._utils.typing import Array, Matrix
from .conditional import Conditional


class Features(LazyMatrix):
    """A layer's hidden values, which ``pass_up(rows, out)`` writes in ``float32``."""

    is_cacheable = False  # Samples must be new each time, and means may be very many.

    def __init__(
        self, X: AnyMatrix, n_hidden: int, pass_up: Callable[[Array, Array], None]
    ) -> None:
        self.shape = (X.shape[0], n_hidden)
        self.dtype = float_dtype(X)  # The layer above keeps its weights in this type.
        self.stored_width = stored_width(X)
        self._pass_up = pass_up

    def __getitem__(self, rows: slice | Array) -> Array:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self.shape[0]))
        out = np.empty((len(rows), self.shape[1]), np.float32)
        self._pass_up(rows, out)
        return out


class Completed(LazyMatrix):
    """Encoded rows whose missing cells are inferred once, however often they are read.

    After them comes a flag for each ``flagged`` column, as `with_flags` describes.
    """

    dtype = np.dtype(np.float32)

    def __init__(
        self,
        X: AnyMatrix,
        conditional: Conditional,
        flagged: Sequence[int] | Array = (),
    ) -> None:
        self.shape = (X.shape[0], X.shape[1] + len(flagged))
        self.stored_width = stored_width(X)
        self._X = X
        self._conditional = conditional
        self._flagged = flagged
        # Each row's inferred cells lie side by side in `_values`, from its place in
        # `_starts`. That is -1 until the row has been read.
        self._values = array("f")
        self._starts = np.full(X.shape[0], -1)

    def __getitem__(self, rows: slice | Array) -> Matrix:
        v = self._conditional.encoder.encode(read_rows(self._X, rows), np.float32)
        # Without chains, inferring is quick, and there are too many cells to keep.
        if has_missing(v) and self._conditional.runs_chains:
            filled: Matrix = self._fill(as_dense(v).copy(), rows)
        else:
            filled = self._conditional.complete(v)
        return with_flags(filled, v, self._flagged)

    def _fill(self, v: Array, rows: slice | Array) -> Array:
        is_missing = np.isnan(v)
        counts = is_missing.sum(axis=1)
        starts = self._starts[rows]
        is_new = (starts < 0) & (counts > 0)
        if is_new.any():
            starts[is_new] = len(self._values) + _starts_of(counts[is_new])
            inferred = self._infer(v[is_new])
            self._values.frombytes(inferred[is_missing[is_new]].tobytes())
            self._starts[rows] = starts
        # This is how far each missing cell's place in `_values` is from that in `v`.
        shifts = np.repeat(starts - _starts_of(counts), counts)
        kept = np.frombuffer(self._values, np.float32)
        v[is_missing] = kept[shifts + np.arange(len(shifts))]
        return v

    def _infer(self, v: Array) -> Array:
        return self._conditional.complete(v)


def with_flags(filled: Matrix, v: Matrix, flagged: Sequence[int] | Array) -> Matrix:
    """Add a column for each ``flagged`` one, which is 1 where ``v`` lacks its cell."""
    if not len(flagged):
        return filled
    return np.hstack([as_dense(filled), np.isnan(as_dense(v)[:, flagged])])


def _starts_of(counts: Array) -> Array:
    return np.cumsum(counts) - counts
