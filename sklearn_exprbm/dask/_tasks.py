"""The tasks of training that run on the workers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._base.validation import check_table, check_weights
from .._encoding.incomplete import Marker
from .._engine.devices import make_engine
from .._engine.interface import OptimizerState
from .._model.observed import ObservedModel
from .._model.rbm import Model, SufficientStatistics
from .._rbm import ExpRBM
from .._training.monitor import make_monitor
from .._training.rbm import Trainer
from .._training.settings import Job
from .._training.sources import LocalSource
from .._utils.progress import Progress
from .._utils.randomness import derive_seed, generator
from .._utils.typing import Array
from ._collections import Weighted, take
from ._shards import Sample

Step = Callable[[LocalSource, int], LocalSource]


class Reader(NamedTuple):
    """Validates a block, and takes it through the schemas and layers below."""

    missing_values: Marker
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> "Reader":
        return self._replace(steps=(*self.steps, step))

    def open(self, block: Any, key: int = 0) -> LocalSource:
        """Read it. Layers that are sampled draw other numbers for each ``key``."""
        is_weighted = isinstance(block, Weighted)
        X, weights = (block.rows, block.weights) if is_weighted else (block, None)
        table = check_table(ExpRBM(), X, reset=True, missing_values=self.missing_values)
        source = LocalSource(X, table, check_weights(weights, table.shape[0]))
        for step in self.steps:
            source = step(source, key)
        return source


class Checkpoint(NamedTuple):
    """What training on rows of this total weight has made of a model."""

    weight: float
    model: Model
    state: OptimizerState
    precision: str = "float32"

    def without_chains(self) -> "Checkpoint":
        return self._replace(state=replace(self.state, chains={}))

    def without_state(self) -> "Checkpoint":
        return self._replace(state=OptimizerState(self.state.seed, np.zeros(0)))

    def chains(self) -> dict[str, Array]:
        return self.state.chains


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


def resume(seed: int, chains: dict[str, Array], start: Checkpoint) -> Checkpoint:
    """Give a worker its own random numbers and chains."""
    return start._replace(state=replace(start.state, seed=seed, chains=chains))


def train(
    piece: Piece,
    learning_rates: Array,
    full_rate: float,
    job: Job,
    reader: Reader,
    shard: Any,
    own: Checkpoint,
    average: Checkpoint | None = None,
) -> Checkpoint:
    """Go on with the worker's own state, and in a new round the average's model."""
    if average is not None:
        own = Checkpoint(0, average.model, own.state)
    key = derive_seed(own.state.seed, own.state.n_draws)
    rows = reader.open(take(shard, piece.positions()), key).rows
    job = replace(job, model=own.model, state=own.state)
    trainer = Trainer(job, rows, job.settings.batches(len(rows)), full_rate)
    trainer.run(learning_rates, None, Progress())
    learner, weight = trainer.learner, own.weight + rows.weights.sum()
    return Checkpoint(weight, *learner.results(), learner.precision)


def average_checkpoints(ours: Checkpoint, theirs: Checkpoint) -> Checkpoint:
    """Weigh the parameters, and the optimiser's state, by their rows' weight."""
    weight = ours.weight + theirs.weight
    share = np.float32(theirs.weight / weight)

    def blend(a: Any, b: Any) -> Any:
        if isinstance(a, dict):
            return {name: blend(a[name], b[name]) for name in a}
        with np.errstate(all="ignore"):  # divergence gives NaN, which is reported
            return a + share * (b - a)

    a, b = ours.state, theirs.state
    state = replace(
        a,
        hidden_offset=blend(a.hidden_offset, b.hidden_offset),
        slots=blend(a.slots, b.slots),
        n_updates=max(a.n_updates, b.n_updates),
        n_draws=max(a.n_draws, b.n_draws),
    )
    parameters = blend(ours.model.parameters, theirs.model.parameters)
    model = ours.model.with_parameters(**parameters)
    return Checkpoint(weight, model, state, ours.precision)


def monitor(question: str, job: Job, reader: Reader, block: Any, at: Checkpoint) -> Any:
    """Put a question, the name of a method of `Monitor`, about some rows."""
    rows, encoder = reader.open(block).rows, job.encoder
    products: Any = ObservedModel(at.model, encoder.mean)
    if not encoder.skips_missing:
        products = make_engine(at.model, len(rows), job.settings.hardware)
    is_held_out = bool(job.settings.held_out_share)
    judge = make_monitor(rows, encoder, at.model, is_held_out)
    return getattr(judge, question)(products)


def gather_statistics(
    sample: Sample, job: Job, reader: Reader, shard: Any, at: Checkpoint
) -> tuple[float, SufficientStatistics]:
    rows = reader.open(sample.take(shard), sample.shard).rows
    job = replace(job, model=at.model, state=at.state)
    trainer = Trainer(job, rows, job.settings.batches(len(rows)), 0)
    return float(rows.weights.sum()), trainer.statistics(len(rows), generator(0))


def average_statistics(
    ours: tuple[float, SufficientStatistics], theirs: tuple[float, SufficientStatistics]
) -> tuple[float, SufficientStatistics]:
    weight = ours[0] + theirs[0]
    return weight, ours[1].blend(theirs[1], theirs[0] / weight)
