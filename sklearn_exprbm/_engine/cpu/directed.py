"""Directed layers, from which back-propagation and wake-sleep are composed."""

import numpy as np

from ..._utils.typing import Array, Matrix
from ..interface import PANEL
from .engine import CompiledTrainingEngine
from .layout import as_block


class DirectedLayer(CompiledTrainingEngine):
    """A training engine that is given its gradients, a micro-batch at a time.

    A ``rate`` of None accumulates them until a later micro-batch ends the batch.
    """

    def forward(self, v: Matrix, noise: float = 0.0) -> tuple[Array, Array]:
        """Return ``f + noise * Normal(0, f')`` of the hidden inputs, and ``f'``."""
        values, slopes = np.zeros((2, v.shape[0], self.n_hidden), np.float32)
        self._run(self._kernels.forward, as_block(v), noise, values, slopes)
        return values, slopes

    def pass_back(self, gradient: Array) -> Array:
        """Turn a gradient for the hidden inputs into one for the visible values."""
        # It is the downward pass without its bias.
        bias = self._arrays.visible.bias[: self.n_visible]
        return self.visible_inputs(gradient) - bias

    def learn_upward(self, gradient: Array, rate: float | None) -> None:
        """Ascend a gradient for the hidden inputs of the latest `forward`'s rows."""
        # Rows of no weight leave the visible biases alone.
        self._learn(gradient, np.zeros(len(gradient)), rate)

    def learn_downward(
        self, v: Array, h: Array, weights: Array, rate: float | None
    ) -> None:
        """Make visible rows likelier than a sample, given hidden ones."""
        # Loading the rows first makes counts be drawn with these rows' totals.
        self._load(v, visible=True)
        self._load(np.vstack([v, self.sample_visible(h)]), visible=True)
        # The gradient is (v - sample) h', so the samples count negatively.
        weights = np.r_[weights, -weights]
        self._learn(np.vstack([h, h]) * weights[:, None], weights, rate)

    def _learn(
        self, weighted_hidden: Array, weights: Array, rate: float | None
    ) -> None:
        """Take in the loaded visible rows, paired with these hidden values."""
        n_rows = len(weights)
        for number, panel in enumerate(self._training.hidden_means):
            part = weighted_hidden[:, number * PANEL : (number + 1) * PANEL]
            panel[:n_rows, : part.shape[1]] = part
        self._training.row_weights[:n_rows] = weights
        self._run(self._kernels.learn, n_rows, rate or 0.0, rate is not None)
