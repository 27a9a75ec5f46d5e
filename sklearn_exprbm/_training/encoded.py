"""The rows as an engine trains on them: encoded, and with missing cells drawn."""

from typing import Any

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.matrix import (
    BLOCK_CELLS,
    LazyMatrix,
    Rows,
    as_dense,
    block_slices,
    has_missing,
)
from .._engine.interface import TrainingEngine
from .._inference.conditional import Conditional
from .._model.linear import ordinal_columns, ordinal_values
from .._model.tractable import FINITE
from .._utils.randomness import Purpose, derive_seed, generator
from .._utils.typing import Array, Matrix
from ..units import Categorical
from ..units._ordinal import FittedOrdinal

_MAX_KEPT_CELLS = 2**26  # This is 256 MB in float32.
# A finite layer draws one cell at a time, with the hidden layer summed out. That is
# costly, and a fit needs only about this many draws of each cell.
_EXACT_DRAWS = 32
_BURN_IN = 2  # A chain that cannot be kept is short, as it runs anew in every epoch.
# The first draws, from a table model, are kept for these shares of the epochs. A
# half-trained RBM would draw worse cells, and learn its own errors. Labels wait longer,
# because the RBM starts with no weights for them.
_NUMBER_WAIT = 0.1
_LABEL_WAIT = 0.75
_LABEL_RIDGE = 0.02  # It keeps collinear numbers from deciding a label by their noise.


class EncodedRows:
    """Reads blocks of rows for an engine.

    Missing cells are drawn from the model as it stands (stochastic EM). If the rows are
    kept, each cell's chain goes on from its last draw. Otherwise it starts anew.
    """

    def __init__(
        self, encoder: Encoder, engine: TrainingEngine, n_threads: int | None, seed: int
    ) -> None:
        self._encoder = encoder
        self._engine = engine
        self._n_threads = n_threads
        self._seed = seed
        self._draws_missing = (
            encoder.statistics.has_missing and not encoder.skips_missing
        )
        self._kept: Any = None  # This is an array, or a tensor on a GPU.

    def keep(self, rows: Rows, n_epochs: int) -> None:
        """Encode ascending rows once for all the epochs, if that pays and they fit."""
        if isinstance(rows.X, LazyMatrix) and not rows.X.is_cacheable:
            return
        layer = self._encoder.layer
        blocks = map(self._encoder.read, rows.blocks())
        self._kept_indices = rows.indices
        if not self._draws_missing:
            self._kept = self._engine.cache_rows(len(rows), blocks)

        # A large matrix of plain numbers is scaled about as fast as it would be copied,
        # and rows of counts should stay sparse.
        n_cells = len(rows) * layer.size
        is_small = n_cells <= BLOCK_CELLS and not self._encoder.skips_missing
        has_codecs = layer.mask(FittedOrdinal, Categorical).any()
        pays = self._draws_missing or ((has_codecs or is_small) and not layer.counts)
        if self._kept is not None or not pays or n_cells > _MAX_KEPT_CELLS:
            return
        self._kept = np.empty((len(rows), layer.size), np.float32)
        for some, block in zip(block_slices(*self._kept.shape), blocks, strict=True):
            self._kept[some] = as_dense(block)
        if self._draws_missing:
            self._start_chains(self._kept, n_epochs)

    def read(self, block: Rows, epoch: int | None = None) -> Matrix:
        """Return a block for an epoch. With none, the kept draws stay as they are."""
        if self._kept is None:
            v = self._encoder.read(block)
            if self._draws_missing and has_missing(v):
                conditional = self._conditional(block, epoch or 0)
                return conditional.draw(as_dense(v), burn_in=_BURN_IN)
            return v
        at = self._kept_indices.searchsorted(block.indices)
        v = self._kept[at]
        if self._draws_missing and epoch is not None and epoch % self._period == 0:
            # A cell whose first epoch has not come keeps the value it started with.
            is_due = self._is_missing[at] & (epoch >= self._first_epochs)
            known = np.where(is_due, np.nan, v)
            v = self._kept[at] = self._conditional(block, epoch).redraw(known, v)
        return v

    def _start_chains(self, v: Array, n_epochs: int) -> None:
        """Guess the missing cells in place, and plan when they are drawn again.

        A column's cells are drawn from its first epoch on, once in each period.
        """
        encoder = self._encoder
        self._is_missing = np.isnan(v)
        self._first_epochs: Array | int = 0
        is_exact = encoder.layer.mask(*FINITE).all()
        self._period = max(n_epochs // _EXACT_DRAWS, 1) if is_exact else 1
        rng = generator(self._seed, Purpose.GIVEN)
        for some in block_slices(*v.shape):
            v[some] = encoder.guess(v[some], encoder.draw_deviations(len(v[some]), rng))
        if table := encoder.table_model:
            columns = ordinal_columns(encoder.layer, table.slopes)
            numbers = ordinal_values(v, table.slopes, columns)
            for unit, start, stop in encoder.layer.groups:
                if isinstance(unit, Categorical):
                    _draw_labels(
                        v[:, start:stop], self._is_missing[:, start], numbers, rng
                    )
            waits = np.where(encoder.layer.mask(Categorical), _LABEL_WAIT, _NUMBER_WAIT)
            self._first_epochs = waits * (n_epochs - 1)

    def _conditional(self, block: Rows, epoch: int) -> Conditional:
        seed = derive_seed(self._seed, Purpose.GIVEN, epoch, int(block.indices[0]))
        model = self._engine.current_model()
        return Conditional(model, self._encoder, self._n_threads, seed)


def _draw_labels(
    one_hot: Array, is_missing: Array, numbers: Array, rng: np.random.Generator
) -> None:
    """Draw a category's missing labels in place, by linear discriminant analysis.

    If a label is never recorded in some range of the numbers, no data corrects its
    first draws there. So those must follow the trend.
    """
    if is_missing.all() or not is_missing.any():
        return
    levels = one_hot[~is_missing]
    x = numbers[~is_missing]
    sizes = levels.sum(axis=0).clip(1e-9)
    centres = levels.T @ x / sizes[:, None]
    residuals = x - levels @ centres
    covariance = residuals.T @ residuals / len(x) + _LABEL_RIDGE * np.eye(x.shape[1])
    slopes = np.linalg.solve(covariance, centres.T)
    intercepts = np.log(sizes) - (centres * slopes.T).sum(axis=1) / 2
    log_odds = numbers[is_missing] @ slopes + intercepts
    one_hot[is_missing] = Categorical().sample(log_odds, rng)
