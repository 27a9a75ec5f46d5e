"""How an epoch is cut into batches, and the batches gathered into blocks."""

import math
from collections.abc import Iterator

import numpy as np

from .._encoding import Rows
from .._encoding.blocks import BLOCK_CELLS
from .._engine import BLOCK_WORK, Hardware, Turns
from .._typing import Array

_GPU_CELLS = 2**24  # a card waits between blocks, so they are longer


class Batches:
    """Near-equal batches, so that a short last one is not over-weighted."""

    def __init__(self, n_rows: int, batch_size: int | None, hardware: Hardware) -> None:
        self._block_cells = _GPU_CELLS if hardware.is_gpu else BLOCK_CELLS
        self.count = math.ceil(n_rows / (batch_size or n_rows))
        self.size = math.ceil(n_rows / self.count)
        self.turns_each = math.ceil(self.size / hardware.max_rows)
        self.turn_size = math.ceil(self.size / self.turns_each)
        n_turns = self.count * self.turns_each
        self._bounds = np.arange(n_turns + 1, dtype=np.int64) * n_rows // n_turns
        self._ends_batch = (np.arange(1, n_turns + 1) % self.turns_each == 0).view("u1")
        self._sizes = np.diff(self._bounds[:: self.turns_each])

    def blocks(
        self, rows: Rows, rates: Array, mean_weight: float, turn_work: int
    ) -> Iterator[tuple[Rows, Turns]]:
        """Give the rows in blocks of whole turns. Their size changes no result."""
        # Dividing by the batch's own weight would undo the weights of small batches.
        weights = rows.weights / mean_weight / np.repeat(self._sizes, self._sizes)
        totals = np.add.reduceat(weights, self._bounds[: -1 : self.turns_each])
        totals = np.repeat(np.maximum(totals, 1e-30), self.turns_each)
        rates = np.repeat(rates, self.turns_each)
        turn_cells = self.turn_size * rows.X.shape[1]
        step = max(min(BLOCK_WORK // turn_work, self._block_cells // turn_cells), 1)
        for first in range(0, len(rates), step):
            turns = slice(first, first + step)
            bounds = self._bounds[first : first + step + 1]
            span = slice(bounds[0], bounds[-1])
            yield (
                rows[span],
                Turns(
                    bounds - bounds[0],
                    self._ends_batch[turns],
                    rates[turns],
                    totals[turns],
                    weights[span].astype(np.float32),
                ),
            )


def each_turn(turns: Turns) -> Iterator[tuple[slice, Array, float | None]]:
    """Give each turn's rows, their weights, and its rate if it ends a batch."""
    for turn, rows in enumerate(map(slice, turns.bounds, turns.bounds[1:])):
        rate = float(turns.rates[turn]) if turns.ends_batch[turn] else None
        yield rows, turns.row_weights[rows], rate
