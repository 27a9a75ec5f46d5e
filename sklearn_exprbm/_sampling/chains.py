"""Running chains a stretch at a time, so that Ctrl-C and the bar stay live."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._engine import ChainEngine, Engine, Hardware, make_engine
from .._model import Independent, Model
from .._progress import Progress, show_progress
from .._randomness import Purpose, generator
from .._typing import Array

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
                start = self.model.visible.sample(
                    np.tile(self.base.visible, (n, 1)), rng
                )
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
    for steps in engine.stretches(n_chains, n_steps):
        states = engine.advance_chains(n_chains, steps.stop - steps.start)
        progress.advance(n_chains * (steps.stop - steps.start))
    return states
