"""Running chains a block of steps at a time, so that Ctrl-C and the bar act soon."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np

from ..._encoding.encoder import Encoder
from ..._engine.devices import make_engine
from ..._engine.interface import ChainEngine, Engine, Hardware
from ..._model.rbm import Independent, Model
from ..._utils import rules
from ..._utils.progress import Progress, show_progress
from ..._utils.randomness import Purpose, generator
from ..._utils.typing import Array

USUAL_CHAINS = 100
_BURN_IN = 1000
# A table model starts its chains well, but they move slowly along a close relation. So
# many short chains make better rows than a few long ones.
_TABLE_CHAINS = 4096
_TABLE_BURN_IN = 300
_METHODS = rules.one_of("auto", "rates_fpcd", "gibbs", "exact", "tempering")


@dataclass(frozen=True)
class SampleParams:
    """The arguments of ``sample``, each with the values that it may take."""

    n_samples: Annotated[int, rules.COUNT]
    method: Annotated[str, _METHODS]
    n_chains: Annotated[Any, rules.AUTO | rules.COUNT]  # `checked` makes it an integer.
    burn_in: Annotated[Literal["auto"] | int, rules.AUTO | rules.COUNT_OR_ZERO]
    thinning: Annotated[int, rules.COUNT]
    fast_rate: Annotated[Literal["auto"] | float, rules.AUTO | rules.NOT_NEGATIVE]
    n_temperatures: Annotated[int, rules.TEMPERATURES]
    total: Annotated[int | None, rules.NONE | rules.COUNT_OR_ZERO]
    complete: Annotated[bool, rules.BOOLEAN]
    return_means: Annotated[bool, rules.BOOLEAN]

    def checked(self, encoder: Encoder) -> "SampleParams":
        """Refuse bad arguments, and choose the number of chains for a model."""
        values = dict(vars(self))
        if rules.AUTO.accepts(self.n_chains):
            values["n_chains"] = _TABLE_CHAINS if encoder.table_model else USUAL_CHAINS
        return rules.read_params(SampleParams, values)

    def for_rows(self, n_given: int) -> "SampleParams":
        """Ask for one sample for each of several given rows."""
        if n_given > 1 and self.n_samples not in (1, n_given):
            raise ValueError(
                f"given has {n_given} rows, which get a sample each, but n_samples is "
                f"{self.n_samples}. Leave n_samples out, or repeat the rows."
            )
        return replace(self, n_samples=max(self.n_samples, n_given))


@dataclass(frozen=True)
class Chains:
    """Chains on a model, from its table model or else from independent columns."""

    model: Model
    encoder: Encoder
    base: Independent
    seed: int
    hardware: Hardware
    verbose: int
    given: Array | None = None  # It has a row for each chain, with NaN for free cells.
    # During the burn-in, this may replace some chains with copies of others.
    resample: Callable[[Array], Array] | None = None

    def engine(self, n_chains: int) -> Engine:
        return make_engine(self.model, n_chains, self.hardware, self.seed)

    def run(self, engine: ChainEngine, params: SampleParams) -> Array:
        """Return visible states, of which row ``i`` is chain ``i % n_chains``'s."""
        out = np.empty((params.n_samples, self.model.visible.size), np.float32)
        rng = generator(self.seed, Purpose.CHAINS)
        usual = _TABLE_BURN_IN if self.encoder.table_model else _BURN_IN
        burn_in = usual if params.burn_in == "auto" else params.burn_in
        n_rounds = math.ceil(params.n_samples / params.n_chains)
        total = params.n_chains * (burn_in + n_rounds * params.thinning)
        with show_progress(self.verbose, total, "steps") as progress:
            # The engine holds a limited number of chains, so they run group by group.
            for group in engine.chain_groups(params.n_chains):
                n = group.stop - group.start
                start = self._starts(group, rng)
                if self.given is None:
                    engine.start_chains(start)
                else:
                    engine.start_given(self.given[group], start)
                self._burn_in(engine, n, burn_in, progress)
                for first in range(0, params.n_samples, params.n_chains):
                    # The last round may need fewer rows than there are chains.
                    rows = out[first:][group]
                    rows[:] = advance(engine, n, params.thinning, progress)[: len(rows)]
        return out

    def _starts(self, group: slice, rng: np.random.Generator) -> Array:
        """Draw independent columns, and then the numbers from any table model."""
        encoder = self.encoder
        n_chains = group.stop - group.start
        v = encoder.layer.sample(np.tile(self.base.visible, (n_chains, 1)), rng)
        table = encoder.table_model
        if table is None:
            return v
        if self.given is None:
            table.redraw(v, encoder.layer, rng)
            return v
        deviations = encoder.draw_deviations(n_chains, rng)
        drawn = table.complete(self.given[group], encoder.layer, deviations)
        return np.where(np.isnan(drawn), v, drawn)

    def _burn_in(
        self, engine: ChainEngine, n_chains: int, n_steps: int, progress: Progress
    ) -> None:
        # Resampling comes after one fifth and two fifths of the steps. The rest of them
        # let the copies of a chain drift apart.
        fifth = n_steps // 5
        if self.resample and fifth:
            for _ in range(2):
                states = advance(engine, n_chains, fifth, progress)
                engine.start_chains(self.resample(states))
                n_steps -= fifth
        advance(engine, n_chains, n_steps, progress)


def advance(
    engine: ChainEngine, n_chains: int, n_steps: int, progress: Progress
) -> Array:
    """Take steps, and return the visible states."""
    for steps in engine.step_blocks(n_chains, n_steps):
        states = engine.advance_chains(n_chains, steps.stop - steps.start)
        progress.advance(n_chains * (steps.stop - steps.start))
    return states
