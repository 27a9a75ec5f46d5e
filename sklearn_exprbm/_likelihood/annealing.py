"""Annealed importance sampling (Neal 2001), and its reverse (Burda et al. 2015)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from .._engine import Ladder, TemperedEngine
from .._model import Independent, Model
from .._progress import show_progress
from .._randomness import generator
from .._tractable import needs_flips
from .._typing import Array
from ..units import Gaussian

_MIN_STEPS, _MAX_STEPS = 1000, 10_000
_FLIP_BUDGET = 2**29  # evaluations of F for each chain


class Estimate(NamedTuple):
    value: float
    stderr: float
    effective_chains: float


@dataclass(frozen=True)
class Annealing:
    """Chains between independent units and a model that has exact moves."""

    model: Model
    base: Independent
    n_steps: int | None
    seed: int
    n_threads: int | None
    verbose: int

    def forward(self, n_chains: int) -> Estimate:
        start = self.model.visible.sample(
            np.tile(self.base.visible, (n_chains, 1)), generator(self.seed)
        )
        log_weights = self._log_weights(start, self._betas())
        shares = softmax(log_weights)
        return Estimate(
            self._log_base() + logsumexp(log_weights) - np.log(n_chains),
            # By the delta method, that of the mean weight over the mean weight.
            shares.std(ddof=1) * np.sqrt(n_chains),
            _count_effective(log_weights),
        )

    def reverse(self, start: Array) -> Estimate:
        """Melt rows of the data.

        A weight estimates, without bias, the chance that annealing ends at its row. The
        mean of their logarithms therefore errs towards a lower likelihood.
        """
        log_weights = self._log_weights(start, self._betas()[::-1])
        return Estimate(
            self._log_base() - log_weights.mean(),
            log_weights.std(ddof=1) / np.sqrt(len(start)),
            _count_effective(log_weights),
        )

    def _betas(self) -> Array:
        n_steps = self.n_steps or _MAX_STEPS
        if self.n_steps is None and needs_flips(self.model.hidden):
            affordable = _FLIP_BUDGET // self.model.weights.size
            n_steps = min(max(affordable, _MIN_STEPS), _MAX_STEPS)
        return np.linspace(0, 1, n_steps + 1)

    def _log_base(self) -> float:
        model = self.model
        visible, hidden = (x.astype(np.float32).astype(np.float64) for x in self.base)
        # A Gaussian unit's energy also holds the square of its own bias.
        squares = model.visible.mask(Gaussian) * model.visible_bias**2 / 2
        terms = (model.visible.antiderivative(visible) - squares) / model.noise_variance
        return terms.sum() + model.hidden.antiderivative(hidden).sum()

    def _log_weights(self, start: Array, betas: Array) -> Array:
        ladder = Ladder(self.base, needs_flips(self.model.hidden))
        n_chains, log_weights = len(start), np.empty(len(start))
        engine = TemperedEngine(self.model, ladder, n_chains, self.n_threads, self.seed)
        with show_progress(self.verbose, n_chains * len(betas), "steps") as progress:
            for chains in engine.chain_groups(n_chains):
                n = chains.stop - chains.start
                engine.start_annealing(start[chains], betas[0])
                for steps in engine.stretches(n, len(betas)):
                    log_weights[chains] = engine.anneal(n, betas[steps])
                    progress.advance(n * (steps.stop - steps.start))
        return log_weights


def _count_effective(log_weights: Array) -> float:
    """Give the number of equal weights that would be worth as much."""
    return float(1 / (softmax(log_weights) ** 2).sum())
