"""Tables whose missing cells are marked by a number, or are absent, and not NaN."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
from scipy.sparse import csr_array, issparse

from .._utils.typing import Array, Matrix
from .._utils.warnings import warn
from .matrix import (
    AnyMatrix,
    LazyMatrix,
    as_dense,
    block_slices,
    float_dtype,
    read_rows,
)
from .table import Table

Marker = str | float
# A block of observed cells is smaller than others, as each cell has several arrays.
_BLOCK_CELLS = 2**19


def with_marked_missing(table: Table, marker: Marker) -> Table:
    """Return a table in which the cells that ``missing_values`` marks read as NaN."""
    numbers: Any = table.numbers
    is_sparse = bool(issparse(numbers))
    if marker == "absent" and is_sparse:
        return replace(table, numbers=Incomplete(numbers, marker))
    if marker == "absent":
        _warn_if_densified(numbers)
    if isinstance(marker, str) or np.isnan(float(marker)):
        return table
    marker = float(marker)  # A Python float is compared in the cells' own precision.
    if is_sparse and marker != 0:  # The cells that are not stored stay zeros.
        numbers = read_rows(numbers, slice(None)).astype(float_dtype(numbers))
        numbers.data[numbers.data == marker] = np.nan
        return replace(table, numbers=numbers)
    return replace(table, numbers=Incomplete(numbers, marker))


def _warn_if_densified(X: Array) -> None:
    block = X[next(block_slices(*X.shape))]
    if not np.isnan(block).any() and (block == 0).mean() > 0.5:
        warn(
            "missing_values is 'absent', but X is dense, so its many zeros count as "
            "values. Keep it sparse, or mark its missing cells with NaN."
        )


class Incomplete(LazyMatrix):
    """A dense matrix with NaN for the cells of ``X`` that the marker calls missing."""

    def __init__(self, X: Any, marker: Marker) -> None:
        self.X = X
        self.marker = marker
        self.shape = X.shape
        self.dtype = float_dtype(X)
        self.stored_width = X.shape[1]

    def __getitem__(self, key: Any) -> Array:
        if not issparse(self.X):
            block = self.X[key]
            return np.where(block == self.marker, np.nan, block.astype(self.dtype))
        cells = self.cells(key).tocoo()
        out = np.full(cells.shape, np.nan, self.dtype)
        out[cells.row, cells.col] = cells.data
        return out

    def cells(self, key: Any) -> csr_array:
        """Take the observed ones among a sparse matrix's stored cells."""
        block: Any = read_rows(self.X, key)
        is_kept = ~np.isnan(block.data)
        if self.marker != "absent":
            is_kept &= block.data != self.marker
        return select_cells(block, is_kept)


def select_cells(cells: csr_array, is_kept: Array) -> csr_array:
    """Drop some stored cells. SciPy's own ways would drop the stored zeros too."""
    indptr = np.r_[0, np.cumsum(is_kept)][cells.indptr]
    return csr_array((cells.data[is_kept], cells.indices[is_kept], indptr), cells.shape)


def stores_cells(X: AnyMatrix) -> TypeGuard[Incomplete]:
    """Tell whether the observed cells can be read without the others."""
    return isinstance(X, Incomplete) and issparse(X.X)


def observed_cells(block: Matrix) -> csr_array:
    """Store the cells that are not NaN, zeros too."""
    values = as_dense(block)
    is_known = ~np.isnan(values)
    indptr = np.r_[0, np.cumsum(is_known.sum(axis=1))]
    return csr_array((values[is_known], np.nonzero(is_known)[1], indptr), values.shape)


def read_cells(X: AnyMatrix, rows: slice | Array) -> csr_array:
    """Read the observed cells of some rows."""
    return X.cells(rows) if stores_cells(X) else observed_cells(read_rows(X, rows))


def cell_blocks(X: AnyMatrix, n_rows: int, least_width: int = 1) -> Iterator[slice]:
    """Cut this many rows of ``X`` into blocks for `read_cells`.

    ``least_width`` is the width of any dense result that a block must also fit.
    """
    width = X.X.nnz // X.shape[0] if stores_cells(X) else X.shape[1]
    return block_slices(n_rows, max(width, least_width), _BLOCK_CELLS)
