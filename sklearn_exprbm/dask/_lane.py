"""The tasks of training that run on the workers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._engine import Memory, make_engine
from .._model import Model
from .._progress import Progress
from .._randomness import derive_seed, generator
from .._rates import Rates
from .._training import Job, Monitor, Trainer
from .._typing import Array
from ._collections import take
from ._reader import Reader
from ._shards import Sample


class State(NamedTuple):
    """What training on so many rows has made of a model."""

    n_rows: int
    model: Model
    memory: Memory

    def without_chains(self) -> "State":
        return self._replace(memory=replace(self.memory, chains=None, replicas=None))

    def without_memory(self) -> "State":
        return self._replace(memory=Memory(self.memory.seed, np.zeros(0)))

    def chains(self) -> dict[str, Any]:
        return {"chains": self.memory.chains, "replicas": self.memory.replicas}


class Piece(NamedTuple):
    """The rows of a shard that one task trains on."""

    held_out: Sample
    order_seed: int | None  # of the epoch, if the shard is shuffled
    span: slice

    @property
    def n_rows(self) -> int:
        return self.span.stop - self.span.start

    def positions(self) -> Array:
        positions = np.flatnonzero(~self.held_out.mask())
        if self.order_seed is not None:
            generator(self.order_seed, self.held_out.shard).shuffle(positions)
        return positions[self.span]


def resume(seed: int, chains: dict[str, Any], state: State) -> State:
    """Give a lane its own random numbers and chains."""
    return state._replace(memory=replace(state.memory, seed=seed, **chains))


def train(
    piece: Piece,
    rates: Array,
    full_rate: float,
    job: Job,
    reader: Reader,
    shard: Any,
    own: State,
    average: State | None = None,
) -> State:
    """Go on with the lane's own memory, and in a new round the average's parameters."""
    if average is not None:
        own = State(0, average.model, own.memory)
    key = derive_seed(own.memory.seed, own.memory.n_draws)
    rows = reader.open(take(shard, piece.positions()), key).rows
    job = replace(job, model=own.model, memory=own.memory)
    trainer = Trainer(job, rows, job.settings.batches(len(rows)), full_rate)
    trainer.run(rates, None, Progress())
    return State(own.n_rows + len(rows), *trainer.learner.results())


def average_states(ours: State, theirs: State) -> State:
    """Weigh the parameters, and the optimiser's moments, by rows."""
    n_rows = ours.n_rows + theirs.n_rows
    share = np.float32(theirs.n_rows / n_rows)

    def blend(a: Any, b: Any) -> Any:
        if isinstance(a, dict):
            return {name: blend(a[name], b[name]) for name in a}
        with np.errstate(all="ignore"):  # a diverged lane gives NaN, which is reported
            return a + share * (b - a)

    a, b = ours.memory, theirs.memory
    memory = replace(
        a,
        hidden_offset=blend(a.hidden_offset, b.hidden_offset),
        moments=blend(a.moments, b.moments),
        fast_weights=blend(a.fast_weights, b.fast_weights),
        n_updates=max(a.n_updates, b.n_updates),
        n_draws=max(a.n_draws, b.n_draws),
    )
    parameters = blend(ours.model.parameters, theirs.model.parameters)
    return State(n_rows, replace(ours.model, **parameters), memory)


def watch(
    question: Callable[..., Any], job: Job, reader: Reader, block: Any, state: State
) -> Any:
    """Put a question, one of `Monitor`'s methods, about some rows."""
    rows = reader.open(block).rows
    engine = make_engine(state.model, len(rows), job.settings.hardware)
    return question(Monitor(rows, job.encoder, state.model), engine)


def gather_rates(
    sample: Sample, job: Job, reader: Reader, shard: Any, state: State
) -> tuple[int, Rates]:
    rows = reader.open(sample.take(shard), sample.shard).rows
    job = replace(job, model=state.model, memory=state.memory)
    trainer = Trainer(job, rows, job.settings.batches(len(rows)), 0)
    return len(rows), trainer.gather_rates(len(rows), generator(0))


def average_rates(
    ours: tuple[int, Rates], theirs: tuple[int, Rates]
) -> tuple[int, Rates]:
    n_rows = ours[0] + theirs[0]
    return n_rows, ours[1].blend(theirs[1], theirs[0] / n_rows)
