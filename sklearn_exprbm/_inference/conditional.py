"""The missing cells of a row, given its other cells.

Training, ``transform``, ``impute`` and ``sample(given=...)`` all come here. A model
that was trained on the observed cells alone needs no chain: it predicts in one pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.incomplete import observed_cells
from .._encoding.matrix import as_dense, has_missing
from .._engine.cpu.engine import ConditionalEngine
from .._engine.interface import MAX_ROWS
from .._model.observed import ObservedModel
from .._model.rbm import Model
from .._model.tractable import FINITE
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array, Matrix

Steps = tuple[int, int]
# These are the burn-in and the averaged steps: first for a finite layer, and then for
# any other. An exact step costs more than a block step, and goes further.
_FOR_FEATURES = (0, 1), (2, 3)
_FOR_ESTIMATES = (3, 30), (20, 100)
_FOR_NEW_DRAWS = (20, 1), (100, 1)
_FOR_NEXT_DRAWS = (0, 1), (2, 1)
_DRAWS_PER_CHAIN = 10  # One chain barely moves if two close columns are both missing.
_SOFT_EDGE = 0.1  # This is in units of a column's scale.


@dataclass(frozen=True)
class Conditional:
    """Completes encoded rows, in which NaN marks a missing cell."""

    model: Model
    encoder: Encoder
    n_threads: int | None
    seed: int = 0

    def means(self, v: Matrix, is_quick: bool = False) -> Array:
        """Put the conditional means in a copy. A row's result depends on it alone.

        Quick means come from a very short chain, which is enough for features.
        """
        out = np.array(as_dense(v))
        steps = self._choose(_FOR_FEATURES if is_quick else _FOR_ESTIMATES)
        for rows in _groups(out):
            some = out[rows]
            if self.encoder.skips_missing:
                means = self._predict(some)
            else:
                start = self.encoder.guess(some)
                means = self._run(some, start, _keys_of(some), steps)[1]
            out[rows] = np.where(np.isnan(some), means, some)
        return out

    def draw(
        self, v: Array, start: Array | None = None, burn_in: int | None = None
    ) -> Array:
        """Put draws in a copy, by chains from ``start`` or else from a guess."""
        out, steps = v.copy(), self._choose(_FOR_NEW_DRAWS)
        steps = steps if burn_in is None else (burn_in, 1)
        rng = generator(self.seed, Purpose.CHAINS)
        for rows in _groups(v):
            own = self.encoder.guess(v[rows], rng) if start is None else start[rows]
            out[rows] = self._draw(v[rows], own, rows.astype(np.uint32), steps)
        return out

    def redraw(self, v: Array, last: Array) -> Array:
        """Go on with chains that stopped at their ``last`` draws."""
        return self.draw(v, last, self._choose(_FOR_NEXT_DRAWS)[0])

    def draws(self, v: Array) -> Iterator[Array]:
        """Go on drawing for up to `MAX_ROWS` rows. A row's draws depend on it alone."""
        keys, first_step = _keys_of(v), 0
        rng = generator(self.seed, Purpose.CHAINS)
        for number in count():
            steps = self._choose(_FOR_NEXT_DRAWS)
            if number % _DRAWS_PER_CHAIN == 0:
                drawn = self.encoder.guess(v, rng, n_draws=1)
                steps = self._choose(_FOR_NEW_DRAWS)
            drawn = self._draw(v, drawn, keys, steps, first_step)
            first_step += sum(steps)
            yield drawn

    @property
    def is_finite(self) -> bool:
        return bool(self.model.visible.mask(*FINITE).all())

    def _draw(
        self, v: Array, start: Array, keys: Array, steps: Steps, first_step: int = 0
    ) -> Array:
        if self.encoder.skips_missing:
            layer = self.model.visible
            inputs = layer.finite_inverse(self._predict(v))
            streams = (generator(self.seed, key, first_step) for key in keys.tolist())
            drawn = np.stack(list(map(layer.sample, inputs, streams)))
            # A Gaussian unit has been drawn with a variance of 1.
            drawn += (drawn - inputs) * (np.sqrt(layer.dispersion) - 1)
        else:
            drawn = self._run(v, start, keys, steps, first_step)[0]
        return np.where(np.isnan(v), drawn, v)

    def _run(
        self, v: Array, start: Array, keys: Array, steps: Steps, first_step: int = 0
    ) -> tuple[Array, Array]:
        first_flag = v.shape[1] - self.encoder.n_flags
        given = np.clip(v, *self._limits, dtype=np.float32)
        # No data says how a value depends on its being missing, so a flag that marks a
        # missing cell is held at its mean. That a cell is known is evidence, and stays.
        given[:, first_flag:] *= self.encoder.mean[first_flag:]
        self._engine.start_given(given, start.astype(np.float32))
        return self._engine.run(keys, first_step, *steps)

    def _predict(self, v: Array) -> Array:
        encoder, (low, high) = self.encoder, self.encoder.data_range
        cells, offsets = encoder.without_row_offsets(observed_cells(v))
        shrink = partial(encoder.shrink, noise=self.model.visible.dispersion)
        means = self._observed.predict(cells, shrink)
        means += np.outer(offsets, encoder.is_gaussian)
        # A hard clip would tie the best items, so real values only near their range.
        below, above = (np.exp(-abs(means - edge) / _SOFT_EDGE) for edge in (low, high))
        rounding = _SOFT_EDGE * (np.log1p(below) - np.log1p(above))
        return np.clip(means, low, high) + rounding * encoder.is_gaussian

    def _choose(self, both: tuple[Steps, Steps]) -> Steps:
        return both[0 if self.is_finite else 1]

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        lowest, highest = self.model.visible.bounds
        return np.maximum(lowest, self.model.low), np.minimum(highest, self.model.high)

    @cached_property
    def _observed(self) -> ObservedModel:
        return ObservedModel(self.model, self.encoder.mean)

    @cached_property
    def _engine(self) -> ConditionalEngine:
        low, high = self.encoder.data_range
        model = replace(self.model, low=low, high=high)
        return ConditionalEngine(model, self.n_threads, self.seed)


def refuse_missing(v: Matrix, subject: str) -> None:
    if has_missing(v):
        raise ValueError(
            f"{subject} needs complete rows, but X has missing cells (NaN) or unseen "
            "categories. Drop those rows, or fill them with impute. To learn levels "
            "that no row has, declare them in a category dtype and call partial_fit."
        )


def cell_weights(v: Array, encoder: Encoder) -> Array:
    """Give 0 where missing, and elsewhere what scales a sum to a complete row's."""
    shares = encoder.layer.shares
    is_known = ~np.isnan(v)
    known_share = np.einsum("ij,j->i", is_known, shares)[:, None] / shares.sum()
    return is_known / np.where(known_share > 0, known_share, 1)


def _groups(v: Array) -> list[Array]:
    """Give the incomplete rows, in groups that the engine can hold."""
    rows = np.flatnonzero(np.isnan(v).any(axis=1))
    return [rows[first : first + MAX_ROWS] for first in range(0, len(rows), MAX_ROWS)]


def _keys_of(v: Array) -> Array:
    """Hash each row. Its values are rounded, so that float32 gives the same key."""
    cells = np.rint(np.nan_to_num(v, nan=0.3).clip(-1e6, 1e6) * 64).astype(np.int32)
    odd = np.arange(1, 2 * v.shape[1], 2, dtype=np.uint32)
    factors = odd**3 * np.uint32(0x9E3779B1)
    return np.einsum("ij,j->i", cells.view(np.uint32), factors)
