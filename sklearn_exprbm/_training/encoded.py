"""The rows as an engine trains on them: encoded, and with missing cells drawn."""

from collections.abc import Callable

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.matrix import (
    BLOCK_CELLS,
    Rows,
    as_dense,
    block_slices,
    has_missing,
)
from .._inference.conditional import Conditional
from .._model.rbm import Model
from .._model.tractable import FINITE
from .._utils.randomness import Purpose, derive_seed, generator
from .._utils.typing import Array, Matrix
from ..units import Categorical
from ..units._ordinal import FittedOrdinal
from .table_model import draw_labels

_MAX_KEPT_CELLS = 2**26
_EXACT_DRAWS = 32  # Exact draws are costly, and a fit needs about so many of each cell.
_BURN_IN = 2
# A table model's draws are kept for these shares of the epochs. A half-trained RBM
# would draw worse cells, and learn its errors back. It has no linear units for labels.
_NUMBER_WAIT = 0.1
_LABEL_WAIT = 0.75


class EncodedRows:
    """Reads blocks of rows for the epochs of one fit.

    Missing cells are drawn from the model as it stands (stochastic EM). If the rows fit
    in memory, each cell's chain goes on from its last draw. Otherwise it starts anew.
    """

    def __init__(self, encoder: Encoder, n_threads: int | None, seed: int) -> None:
        self._encoder, self._n_threads, self._seed = encoder, n_threads, seed
        has_missing = encoder.statistics.has_missing
        self.draws_missing = has_missing and not encoder.skips_missing
        self._kept: Array | None = None
        self._is_missing = np.empty((0, 0), bool)
        # A column's kept cells are drawn anew from its first epoch on, once a period.
        self._first_epochs = np.zeros(encoder.layer.size)
        self._period = 1

    def keep(self, rows: Rows, n_epochs: int) -> None:
        """Encode a table once for all its epochs, if there is room."""
        layer, shape = self._encoder.layer, rows.X.shape
        n_cells = shape[0] * shape[1]
        has_codecs = layer.mask(FittedOrdinal, Categorical).any()
        is_small = n_cells <= BLOCK_CELLS and not self._encoder.skips_missing
        saves_time = (has_codecs or is_small) and not layer.counts
        if n_cells > _MAX_KEPT_CELLS or not (saves_time or self.draws_missing):
            return
        self._kept = np.zeros((shape[0], shape[1]), np.float32)
        for block in rows.blocks():
            self._kept[block.indices] = as_dense(self._encoder.read(block))
        if self.draws_missing:
            self._is_missing = np.isnan(self._kept)
            self._guess_missing(self._kept, rows)
            if self._encoder.table_model:
                waits = np.where(layer.mask(Categorical), _LABEL_WAIT, _NUMBER_WAIT)
                self._first_epochs = waits * (n_epochs - 1)
        if layer.mask(*FINITE).all():
            self._period = max(n_epochs // _EXACT_DRAWS, 1)

    def _guess_missing(self, v: Array, rows: Rows) -> None:
        encoder = self._encoder
        rng = generator(self._seed, Purpose.GIVEN)
        for some in block_slices(*v.shape):
            v[some] = encoder.guess(v[some], rng)
        if encoder.table_model:
            draw_labels(v, self._is_missing, rows.indices, encoder, rng)

    def read(
        self, block: Rows, model: Callable[[], Model], epoch: int | None = None
    ) -> Matrix:
        """Give a block for an epoch. With none, the kept draws are left as they are."""
        if self._kept is None:
            v = self._encoder.read(block)
            if not (self.draws_missing and has_missing(v)):
                return v
            return self._conditional(block, model(), epoch or 0).draw(
                as_dense(v), None, _BURN_IN
            )
        v = self._kept[block.indices]
        if self.draws_missing and epoch is not None and epoch % self._period == 0:
            is_due = self._is_missing[block.indices] & (epoch >= self._first_epochs)
            known = np.where(is_due, np.nan, v)
            v = self._conditional(block, model(), epoch).redraw(known, v)
            self._kept[block.indices] = v
        return v

    def _conditional(self, block: Rows, model: Model, epoch: int) -> Conditional:
        seed = derive_seed(self._seed, Purpose.GIVEN, epoch, int(block.indices[0]))
        return Conditional(model, self._encoder, self._n_threads, seed)
