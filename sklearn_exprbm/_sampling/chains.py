"""Running chains a block of steps at a time, so that Ctrl-C and the bar act soon."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._engine.devices import make_engine
from .._engine.interface import ChainEngine, Engine, Hardware
from .._model.rbm import Independent, Model
from .._utils.progress import Progress, show_progress
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array

USUAL_CHAINS = 100


@dataclass(frozen=True)
class Plan:
    """The arguments of ``sample``, already checked."""

    n_samples: int
    method: str
    n_chains: int
    burn_in: int
    thinning: int
    fast_rate: Literal["auto"] | float
    n_temperatures: int
    total: int | None


@dataclass(frozen=True)
class Chains:
    """Chains on a model, from independent columns."""

    model: Model
    base: Independent
    seed: int
    hardware: Hardware
    verbose: int
    given: Array | None = None  # a row for each chain, with NaN where it is free

    def engine(self, n_chains: int) -> Engine:
        return make_engine(self.model, n_chains, self.hardware, self.seed)

    def run(self, engine: ChainEngine, plan: Plan) -> Array:
        """Give visible states, of which row ``i`` is chain ``i % n_chains``'s."""
        out = np.empty((plan.n_samples, self.model.visible.size), np.float32)
        rng = generator(self.seed, Purpose.CHAINS)
        n_rounds = -(-plan.n_samples // plan.n_chains)
        total = plan.n_chains * (plan.burn_in + n_rounds * plan.thinning)
        with show_progress(self.verbose, total, "steps") as progress:
            for group in engine.chain_groups(plan.n_chains):
                n = group.stop - group.start
                inputs = np.tile(self.base.visible, (n, 1))
                start = self.model.visible.sample(inputs, rng)
                if self.given is None:
                    engine.start_chains(start)
                else:
                    engine.start_given(self.given[group], start)
                advance(engine, n, plan.burn_in, progress)
                for first in range(0, plan.n_samples, plan.n_chains):
                    rows = out[first:][group]
                    rows[:] = advance(engine, n, plan.thinning, progress)[: len(rows)]
        return out


def advance(
    engine: ChainEngine, n_chains: int, n_steps: int, progress: Progress
) -> Array:
    for steps in engine.step_blocks(n_chains, n_steps):
        states = engine.advance_chains(n_chains, steps.stop - steps.start)
        progress.advance(n_chains * (steps.stop - steps.start))
    return states
