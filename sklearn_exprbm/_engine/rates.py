"""The engine as a rates-FPCD sampler (Breuleux et al. 2011)."""

import numpy as np

from .._model import Model
from .._rates import Rates
from .._typing import Array
from .layout import pack
from .learner import Learner, Memory, UpdateRule


class RatesEngine(Learner):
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
        n_threads: int | None,
        seed: int,
    ) -> None:
        variance = model.noise_variance
        visible = rates.visible / variance
        super().__init__(
            model,
            # About their mean, hidden units that all fall silent would drag the visible
            # biases further from the data.
            Memory(seed, model.hidden.activation(np.zeros(model.hidden.size))),
            UpdateRule(visible, (variance, variance), center=True, offset_rate=0),
            n_rows=n_chains,
            splits_batches=True,
            n_threads=n_threads,
        )
        self._fast_rate, self._period, self._steps_to_pull = fast_rate, period, period
        self._rates = [
            pack(rate)
            for rate in (visible, rates.hidden, rates.products / variance[:, None])
        ]

    def step_work(self, n_chains: int) -> int:
        return self.work(n_chains, n_products=2 + 3 // self._period)

    def advance_chains(self, n_chains: int, n_steps: int) -> Array:
        while n_steps >= self._steps_to_pull:
            self._run(self._machine.sweep, n_chains, self._steps_to_pull, True)
            self._pull(n_chains)
            n_steps -= self._steps_to_pull
            self._steps_to_pull = self._period
        self._steps_to_pull -= n_steps
        return super().advance_chains(n_chains, n_steps)

    def _pull(self, n_chains: int) -> None:
        arrays = self._learning
        assert arrays.pending is not None
        sums = (arrays.visible.difference, arrays.hidden.difference, arrays.pending)
        for total, rate in zip(sums, self._rates, strict=True):
            np.copyto(total, rate)
        arrays.row_weights[:] = -1 / n_chains
        self._run(self._machine.pull, n_chains, self._fast_rate)
