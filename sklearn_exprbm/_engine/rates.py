"""A learner as a rates-FPCD sampler (Breuleux et al. 2011)."""

import numpy as np

from .._model import Model
from .._rates import Rates
from .._typing import Array, Matrix
from .devices import make_learner
from .interface import ChainEngine, Hardware
from .updates import Memory, UpdateRule


class RatesEngine(ChainEngine):
    """Gibbs chains on a copy of the model that is pulled towards the data's rates.

    After every ``period`` steps the copy moves by ``fast_rate`` times the rates less
    the chains' own statistics, with both layers centred.
    """

    def __init__(
        self,
        model: Model,
        rates: Rates,
        *,
        fast_rate: float,
        period: int,
        n_chains: int,
        hardware: Hardware,
        seed: int,
    ) -> None:
        variance = model.noise_variance
        visible = rates.visible / variance
        self.copy = make_learner(
            model,
            # About their mean, hidden units that all fall silent would drag the visible
            # biases further from the data.
            Memory(seed, model.hidden.activation(np.zeros(model.hidden.size))),
            UpdateRule(visible, (variance, variance), center=True, offset_rate=0),
            hardware,
            n_rows=n_chains,
            splits_batches=True,
        )
        self.copy.aim_at(
            Rates(visible, rates.hidden, rates.products / variance[:, None])
        )
        self.n_rows = self.copy.n_rows
        self._fast_rate, self._period, self._steps_to_pull = fast_rate, period, period

    def step_work(self, n_chains: int) -> int:
        return self.copy.work(n_chains, n_products=2 + 3 // self._period)

    def start_chains(self, v: Matrix) -> None:
        self.copy.start_chains(v)

    def hold(self, given: Array) -> None:
        self.copy.hold(given)

    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        while n_steps >= self._steps_to_pull:
            self.copy.sweep(n_chains, self._steps_to_pull)
            self.copy.pull(n_chains, self._fast_rate)
            n_steps -= self._steps_to_pull
            self._steps_to_pull = self._period
        self._steps_to_pull -= n_steps
        return self.copy.advance_chains(n_chains, n_steps)
