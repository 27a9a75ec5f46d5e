"""Inference by a model that was trained on the observed cells alone.

These classes answer the calls of their bases through an `ObservedModel`. A pass then
costs in proportion to the observed cells, and no chain is run for the missing ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.incomplete import cell_blocks, observed_cells
from .._encoding.matrix import AnyMatrix, float_dtype
from .._encoding.observed import ObservedEncoder
from .._engine.cpu.memory import allocate_output
from .._model.observed import ObservedModel, row_numbers
from .._utils.randomness import generator
from .._utils.typing import Array
from .conditional import Conditional, Steps
from .lazy import Features
from .passes import Inference, pass_down, pass_up

_SOFT_EDGE = 0.1  # Predictions are rounded off over this share of a column's scale.


@dataclass(frozen=True)
class ObservedConditional(Conditional):
    """Predicts all the missing cells of a row in one pass."""

    encoder: ObservedEncoder

    runs_chains = False

    def _means(self, v: Array, steps: Steps) -> Array:
        encoder = self.encoder
        cells, offsets = encoder.without_row_offsets(observed_cells(v))
        shrink = partial(encoder.shrink, noise=self.model.visible.dispersion)
        means = self._observed.predict(cells, shrink)
        means += np.outer(offsets, encoder.is_gaussian)
        # A hard clip would tie the best items, so each edge is rounded like a softplus.
        low, high = encoder.data_range
        below, above = (np.exp(-abs(means - edge) / _SOFT_EDGE) for edge in (low, high))
        rounding = _SOFT_EDGE * (np.log1p(below) - np.log1p(above))
        return np.clip(means, low, high) + rounding * encoder.is_gaussian

    def _draw(
        self, v: Array, start: Array, keys: Array, steps: Steps, first_step: int = 0
    ) -> Array:
        layer = self.model.visible
        inputs = layer.finite_inverse(self._means(v, steps))
        streams = (generator(self.seed, key, first_step) for key in keys.tolist())
        drawn = np.stack(list(map(layer.sample, inputs, streams)))
        # A Gaussian unit has been drawn with a variance of 1, and not with its noise.
        return drawn + (drawn - inputs) * (np.sqrt(layer.dispersion) - 1)

    @cached_property
    def _observed(self) -> ObservedModel:
        return ObservedModel(self.model, self.encoder.mean)


@dataclass(frozen=True)
class ObservedInference(Inference):
    """Passes rows up from their observed cells, and scores those cells alone."""

    encoder: ObservedEncoder

    @cached_property
    def conditional(self) -> Conditional:
        rbm = self.pretrained or self
        assert isinstance(rbm, ObservedInference)
        return ObservedConditional(rbm.model, rbm.encoder, self.hardware.n_threads)

    def transform(self, X: AnyMatrix) -> Array:
        out = np.empty((X.shape[0], self.upward.hidden.size), float_dtype(X))
        for rows in cell_blocks(X, *out.shape):
            cells = self.encoder.encode_rows(X, rows, out.dtype)
            out[rows] = self._upward.hidden_values(cells, self.rng)
        return out

    def features(self, X: AnyMatrix, seed: int | None) -> Features:
        rng = None if seed is None else generator(seed)
        hidden = self.upward.hidden

        def pass_rows_up(rows: Array, out: Array) -> None:
            for some in cell_blocks(X, *out.shape):
                cells = self.encoder.encode_rows(X, rows[some], np.float32)
                out[some] = hidden.clip(self._upward.hidden_values(cells, rng))

        return Features(X, hidden.size, pass_rows_up)

    def errors(self, X: AnyMatrix, per_cell: bool, above: Sequence[Inference]) -> Array:
        out = allocate_output(X.shape if per_cell else X.shape[:1], np.float64)
        out[:] = np.nan
        down = ObservedModel(self.downward, self.encoder.mean)
        for rows in cell_blocks(X, len(out), self.upward.hidden.size):
            cells = self.encoder.encode_rows(X, rows, np.float64)
            h = self._upward.hidden_values(cells, self.rng)
            h = pass_down(above, pass_up(above, h))
            inputs = down.inputs_at(cells, self._trained(h))
            if per_cell:
                at = (row_numbers(cells), cells.indices)
                out[rows][at] = down.divergences(cells, inputs)
            else:
                out[rows] = down.errors(cells, inputs)
        return out

    @cached_property
    def _upward(self) -> ObservedModel:
        return ObservedModel(self.upward, self.encoder.mean)


def inference_type(encoder: Encoder) -> type[Inference]:
    return ObservedInference if encoder.skips_missing else Inference
