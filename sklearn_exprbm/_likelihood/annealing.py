"""Annealed importance sampling (Neal 2001), and its reverse (Burda et al. 2015)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from .._engine.cpu.tempering import Ladder, TemperingEngine
from .._model.layer import Layer
from .._model.rbm import Independent, Model
from .._model.tractable import list_variables, needs_flips
from .._utils.progress import show_progress
from .._utils.randomness import generator
from .._utils.typing import Array

# All of these are round numbers, which bound the time and are not critical.
_MIN_STEPS = 1000
_MAX_STEPS = 10_000
# A step of single flips evaluates F once for each weight. A chain gets this many.
_FLIP_BUDGET = 2**29
# The search for modes climbs from this many states, for this many rounds.
_MAX_STARTS = 128
_MAX_ROUNDS = 10


class Estimate(NamedTuple):
    """An estimate of the log partition function, and how far to trust it."""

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
        """Anneal from independent units. The mean weight estimates ``Z / Z_base``."""
        inputs = np.tile(self.base.visible, (n_chains, 1))
        start = self.model.visible.sample(inputs, generator(self.seed))
        log_weights = self._log_weights(start, self._betas())
        shares = softmax(log_weights)
        return Estimate(
            self._log_base() + logsumexp(log_weights) - np.log(n_chains),
            # The standard error of log(mean) is about that of the mean, over the mean.
            shares.std(ddof=1) * np.sqrt(n_chains),
            _count_effective(log_weights),
        )

    def reverse(self, start: Array) -> Estimate:
        """Anneal from rows of the data back to independent units.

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
        """Return the inverse temperatures, from 0 for the base to 1 for the model."""
        n_steps = self.n_steps or _MAX_STEPS
        if self.n_steps is None and needs_flips(self.model.hidden):
            affordable = _FLIP_BUDGET // self.model.weights.size
            n_steps = min(max(affordable, _MIN_STEPS), _MAX_STEPS)
        return np.linspace(0, 1, n_steps + 1)

    def _log_base(self) -> float:
        """Return the log partition function of the independent units."""
        model = self.model
        # The engine holds their inputs in float32, so they are rounded alike here.
        visible, hidden = (x.astype(np.float32).astype(np.float64) for x in self.base)
        hidden_terms = model.hidden.antiderivative(hidden).sum()
        return model.visible.log_partition(visible) + hidden_terms

    def _log_weights(self, start: Array, betas: Array) -> Array:
        ladder = Ladder(self.base, needs_flips(self.model.hidden))
        n_chains = len(start)
        log_weights = np.empty(n_chains)
        engine = TemperingEngine(
            self.model, ladder, n_chains, self.n_threads, self.seed
        )
        with show_progress(self.verbose, n_chains * len(betas), "steps") as progress:
            for chains in engine.chain_groups(n_chains):
                n = chains.stop - chains.start
                engine.start_annealing(start[chains], betas[0])
                for steps in engine.step_blocks(n, len(betas)):
                    log_weights[chains] = engine.anneal(n, betas[steps])
                    progress.advance(n * (steps.stop - steps.start))
        return log_weights


def _count_effective(log_weights: Array) -> float:
    """Return the number of equal weights that would be worth as much."""
    return float(1 / (softmax(log_weights) ** 2).sum())


def log_mass_of_modes(model: Model) -> float:
    """Return a lower bound on ``log Z``, for a finite visible layer.

    Hidden units that grow fast can give nearly all the mass to a few states far from
    any data. No chain gets there, so AIS is wrong while its weights look healthy.

    The search starts from the states that drive a hidden unit hardest, either way. As
    ``F`` is convex, setting each visible unit to suit its input loses no mass.
    """
    weights = model.weights.T
    layer = model.visible
    extremes = _likeliest(layer, np.vstack([weights, -weights]))
    inputs = np.einsum("ji,ji->j", extremes, np.tile(weights, (2, 1))).reshape(2, -1)
    peaks = model.hidden.antiderivative(inputs + model.hidden.bias).ravel()
    v = extremes[np.argsort(-peaks, kind="stable")[:_MAX_STARTS]]
    for _ in range(_MAX_ROUNDS):
        v = _likeliest(layer, model.visible_inputs(model.hidden_means(v)))
        v = np.unique(v, axis=0)
    return float(logsumexp(-model.free_energy(v)))


def _likeliest(layer: Layer, inputs: Array) -> Array:
    """Return the likeliest state of a finite layer, for each row of inputs."""
    # This is right for binary units, so only a layer with groups needs the loop.
    v = layer.bounds[0] + (inputs > 0)
    if layer.groups:
        for variable in list_variables(layer):
            states = variable.states(layer)
            odds = inputs[:, variable.columns] @ states.T + variable.log_base
            v[:, variable.columns] = states[odds.argmax(axis=1)]
    return v
