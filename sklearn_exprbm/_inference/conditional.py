"""The missing cells of a row, given its other cells.

Training, ``transform``, ``impute`` and ``sample(given=...)`` all come here.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.matrix import as_dense, block_slices, has_missing
from .._engine.cpu.engine import ConditionalEngine
from .._engine.interface import MAX_ROWS
from .._model.rbm import Model
from .._model.tractable import FINITE
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array, Matrix

_Block = TypeVar("_Block", bound=Matrix)


class Steps(NamedTuple):
    """A chain discards its burn-in, and then averages over further steps."""

    burn_in: int
    n_averaged: int = 1


class ChainLengths(NamedTuple):
    """How long the chains run for each use. Each length trades accuracy for time."""

    features: Steps
    estimates: Steps
    new_draws: Steps
    next_draws: Steps  # These chains go on from an earlier draw.


# A finite visible layer takes exact steps, which cost more and go further.
_EXACT_CHAINS = ChainLengths(Steps(0), Steps(3, 30), Steps(20), Steps(0))
_BLOCK_GIBBS_CHAINS = ChainLengths(Steps(2, 3), Steps(20, 100), Steps(100), Steps(2))
# One chain barely moves if two close columns are both missing, so it is soon replaced.
_DRAWS_PER_CHAIN = 10


@dataclass(frozen=True)
class Conditional:
    """Completes encoded rows, in which NaN marks a missing cell, by Markov chains."""

    model: Model
    encoder: Encoder
    n_threads: int | None
    seed: int = 0

    runs_chains: ClassVar[bool] = True

    def means(self, v: Matrix, is_quick: bool = False) -> Array:
        """Put the conditional means in a copy. A row's result depends on it alone.

        Quick means come from a very short chain, which is enough for features.
        """
        out = np.array(as_dense(v))
        steps = self._lengths.features if is_quick else self._lengths.estimates
        for rows in _incomplete_rows(out):
            some = out[rows]
            out[rows] = np.where(np.isnan(some), self._means(some, steps), some)
        return out

    def complete(self, v: _Block) -> _Block | Array:
        """Return the rows from which features are computed."""
        return self.means(v, is_quick=True) if has_missing(v) else v

    def draw(
        self, v: Array, start: Array | None = None, burn_in: int | None = None
    ) -> Array:
        """Put draws in a copy, by chains from ``start`` or else from a guess."""
        out = v.copy()
        steps = self._lengths.new_draws if burn_in is None else Steps(burn_in)
        rng = generator(self.seed, Purpose.CHAINS)
        for rows in _incomplete_rows(v):
            some = v[rows]
            if start is None:
                deviations = self.encoder.draw_deviations(len(rows), rng)
                own_start = self.encoder.guess(some, deviations)
            else:
                own_start = start[rows]
            drawn = self._draw(some, own_start, rows.astype(np.uint32), steps)
            out[rows] = np.where(np.isnan(some), drawn, some)
        return out

    def redraw(self, v: Array, last: Array) -> Array:
        """Go on with chains that stopped at their ``last`` draws."""
        return self.draw(v, last, self._lengths.next_draws.burn_in)

    def draws(self, v: Array) -> Iterator[Array]:
        """Go on drawing for up to `MAX_ROWS` rows. A row's draws depend on it alone."""
        keys = _hash_rows(v)
        first_step = 0
        rng = generator(self.seed, Purpose.CHAINS)
        for number in count():
            steps = self._lengths.next_draws
            if number % _DRAWS_PER_CHAIN == 0:
                # The rows share one set of deviations, so none depends on the others.
                drawn = self.encoder.guess(v, self.encoder.draw_deviations(1, rng))
                steps = self._lengths.new_draws
            drawn = self._draw(v, drawn, keys, steps, first_step)
            drawn = np.where(np.isnan(v), drawn, v)
            first_step += sum(steps)
            yield drawn

    def _means(self, v: Array, steps: Steps) -> Array:
        self._start_chains(v, self.encoder.guess(v))
        _, means = self._engine.run(_hash_rows(v), 0, *steps)
        return means

    def _draw(
        self, v: Array, start: Array, keys: Array, steps: Steps, first_step: int = 0
    ) -> Array:
        """Draw rows. A row's key and the steps' numbers fix its random numbers."""
        self._start_chains(v, start)
        states, _ = self._engine.run(keys, first_step, *steps)
        return states

    def _start_chains(self, v: Array, start: Array) -> None:
        first_flag = v.shape[1] - self.encoder.n_flags
        given = np.clip(v, *self.encoder.valid_range, dtype=np.float32)
        # No data says how a value depends on its being missing, so a flag of 1, which
        # marks a missing cell, is held at its mean. A flag of 0 is evidence, and stays.
        given[:, first_flag:] *= self.encoder.mean[first_flag:]
        self._engine.start_given(given, start.astype(np.float32))

    @cached_property
    def _lengths(self) -> ChainLengths:
        is_finite = self.model.visible.mask(*FINITE).all()
        return _EXACT_CHAINS if is_finite else _BLOCK_GIBBS_CHAINS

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
    """Return weights that scale a sum over the known cells to a complete row's."""
    shares = encoder.layer.shares
    is_known = ~np.isnan(v)
    known_share = np.einsum("ij,j->i", is_known, shares)[:, None] / shares.sum()
    return is_known / np.where(known_share > 0, known_share, 1)


def _incomplete_rows(v: Array) -> Iterator[Array]:
    """Yield the rows that have missing cells, in groups that the engine can hold."""
    rows = np.flatnonzero(np.isnan(v).any(axis=1))
    return (rows[some] for some in block_slices(len(rows), 1, MAX_ROWS))


def _hash_rows(v: Array) -> Array:
    """Hash each row, so that its random numbers do not depend on its position."""
    # Rounding to 1/64 gives a row the same key in float32 and in float64. A missing
    # cell counts as an arbitrary value that is neither of the common ones, 0 and 1.
    cells = np.rint(np.nan_to_num(v, nan=0.3).clip(-1e6, 1e6) * 64).astype(np.int32)
    # Each column has its own odd multiple of 2**32 over the golden ratio (Knuth).
    # The cubes keep different sets of columns from having equal sums.
    odd = np.arange(1, 2 * v.shape[1], 2, dtype=np.uint32)
    factors = odd**3 * np.uint32(0x9E3779B1)
    return np.einsum("ij,j->i", cells.view(np.uint32), factors)
