"""How an epoch is cut into batches, and how batches are gathered into blocks."""

import math
from collections.abc import Iterator

import numpy as np

from .._encoding.matrix import BLOCK_CELLS, Rows
from .._engine.interface import (
    BLOCK_WORK,
    MAX_GPU_ROWS,
    MAX_ROWS,
    BatchSize,
    MicroBatches,
)
from .._utils.typing import Array

_GPU_CELLS = 2**24  # A GPU waits between blocks, so its blocks are longer.


def count_batches(n_rows: int, batch_size: int | None) -> int:
    return math.ceil(n_rows / (batch_size or n_rows))


class Batches:
    """Near-equal batches, so that a short last one is not over-weighted.

    An engine holds ``max_rows`` at once, so a larger batch is cut into micro-batches.
    """

    def __init__(
        self, n_rows: int, batch_size: int | None, max_rows: int = MAX_ROWS
    ) -> None:
        self.count = count_batches(n_rows, batch_size)
        batch_rows = math.ceil(n_rows / self.count)
        self._n_pieces = n_pieces = math.ceil(batch_rows / max_rows)
        self.size = BatchSize(math.ceil(batch_rows / n_pieces), n_pieces > 1)
        # Each batch has as many pieces, and these are the first rows of all of them.
        n_micro = self.count * n_pieces
        self._bounds = np.arange(n_micro + 1, dtype=np.int64) * n_rows // n_micro
        self._ends_batch = (np.arange(1, n_micro + 1) % n_pieces == 0).view(np.uint8)
        self._block_cells = _GPU_CELLS if max_rows == MAX_GPU_ROWS else BLOCK_CELLS

    def blocks(
        self, rows: Rows, learning_rates: Array, mean_weight: float, work: int = 1
    ) -> Iterator[tuple[Rows, MicroBatches]]:
        """Gather micro-batches, which each take this ``work``, into blocks.

        For complete rows, the blocks change no result. Missing cells are drawn once for
        each block, from the model at its start.
        """
        batch_bounds = self._bounds[:: self._n_pieces]
        sizes = np.diff(batch_bounds)
        # Dividing by the batch's own weight would undo the weights of small batches.
        weights = rows.weights / mean_weight / np.repeat(sizes, sizes)
        # The engine divides by these totals in float32, so none may round to zero.
        totals = np.maximum(np.add.reduceat(weights, batch_bounds[:-1]), 1e-30)
        totals = np.repeat(totals, self._n_pieces)
        rates = np.repeat(learning_rates, self._n_pieces)
        cells = self.size.n_rows * rows.X.shape[1]
        step = max(min(BLOCK_WORK // work, self._block_cells // cells), 1)
        for first in range(0, len(rates), step):
            some = slice(first, first + step)
            bounds = self._bounds[first : first + step + 1]
            span = slice(bounds[0], bounds[-1])
            batches = MicroBatches(
                bounds - bounds[0],
                self._ends_batch[some],
                rates[some],
                totals[some],
                weights[span].astype(np.float32),
            )
            yield rows[span], batches
