"""The tasks of training that run on the workers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._base.validation import check_table, check_weights
from .._encoding.encoder import Encoder
from .._encoding.incomplete import Marker
from .._encoding.matrix import Rows
from .._engine.interface import OptimizerState
from .._model.rbm import Model, SufficientStatistics
from .._rbm import ExpRBM
from .._training.dataset import Dataset
from .._training.monitor import Monitor, make_monitor
from .._training.params import Settings
from .._training.trainer import Checkpoint, Learner
from .._utils.progress import Progress
from .._utils.randomness import derive_seed, generator
from .._utils.typing import Array
from ._collections import Weighted, take
from ._shards import Sample

ReadingStep = Callable[[Dataset, int], Dataset]


class Reader(NamedTuple):
    """Validates a block, and takes it through the schemas and layers below."""

    missing_values: Marker
    steps: tuple[ReadingStep, ...] = ()

    def then(self, step: ReadingStep) -> "Reader":
        return self._replace(steps=(*self.steps, step))

    def open(self, block: Any, key: int = 0) -> Dataset:
        """Read a block. A sampled layer below draws other numbers for each ``key``."""
        X = block.rows if isinstance(block, Weighted) else block
        weights = block.weights if isinstance(block, Weighted) else None
        table = check_table(ExpRBM(), X, reset=True, missing_values=self.missing_values)
        data = Dataset(table, check_weights(weights, table.shape[0]))
        for step in self.steps:
            data = step(data, key)
        return data


class Context(NamedTuple):
    """What every task of one fit needs."""

    reader: Reader
    encoder: Encoder
    settings: Settings

    def learner(self, at: "WeightedModel", rows: Rows) -> Learner:
        start = Checkpoint(at.model, at.state)
        return Learner(start, self.encoder, self.settings, len(rows))


class WeightedModel(NamedTuple):
    """What training on rows of this total weight has made of a model."""

    weight: float
    model: Model
    state: OptimizerState

    def without_chains(self) -> "WeightedModel":
        return self._replace(state=replace(self.state, chains={}))

    def without_state(self) -> "WeightedModel":
        return self._replace(state=OptimizerState(self.state.seed, np.zeros(0)))

    def chains(self) -> dict[str, Array]:
        return self.state.chains


class WeightedStatistics(NamedTuple):
    """The statistics of rows that have this total weight."""

    weight: float
    means: SufficientStatistics

    def merge(self, other: Self) -> Self:
        weight = self.weight + other.weight
        return type(self)(weight, self.means.blend(other.means, other.weight / weight))


class Piece(NamedTuple):
    """The rows of a shard that one task trains on."""

    held_out: Sample
    order_seed: int | None  # This is the epoch's seed, if the rows are shuffled.
    span: slice  # These are the piece's places in that order.

    @property
    def n_rows(self) -> int:
        return self.span.stop - self.span.start

    def read(self, reader: Reader, shard: Any, key: int) -> Rows:
        positions = np.flatnonzero(~self.held_out.mask())
        if self.order_seed is not None:
            generator(self.order_seed, self.held_out.shard).shuffle(positions)
        if self.n_rows == self.held_out.n_rows:  # A whole shard needs no shuffled copy.
            return reader.open(shard, key).rows[positions]
        return reader.open(take(shard, positions[self.span]), key).rows


def resume(seed: int, chains: dict[str, Array], start: WeightedModel) -> WeightedModel:
    """Give a worker its own random numbers and chains."""
    return start._replace(state=replace(start.state, seed=seed, chains=chains))


def train(
    piece: Piece,
    learning_rates: Array,
    shard: Any,
    context: Context,
    own: WeightedModel,
    average: WeightedModel | None = None,
) -> WeightedModel:
    """Train on a piece. A new round takes the averaged model, but no other state."""
    if average is not None:
        own = WeightedModel(0, average.model, own.state)
    key = derive_seed(own.state.seed, own.state.n_draws)
    rows = piece.read(context.reader, shard, key)
    learner = context.learner(own, rows)
    learner.train(rows, learning_rates, 0, Progress())
    return WeightedModel(own.weight + rows.weights.sum(), *learner.engine.results())


def average_models(ours: WeightedModel, theirs: WeightedModel) -> WeightedModel:
    """Weigh the parameters, and the optimiser's state, by their rows' weight."""
    weight = ours.weight + theirs.weight
    share = np.float32(theirs.weight / weight)

    def blend(a: Any, b: Any) -> Any:
        if isinstance(a, dict):
            return {name: blend(a[name], b[name]) for name in a}
        with np.errstate(all="ignore"):  # Divergence gives NaN, which is reported.
            return a + share * (b - a)

    a = ours.state
    b = theirs.state
    state = replace(
        a,
        hidden_offset=blend(a.hidden_offset, b.hidden_offset),
        slots=blend(a.slots, b.slots),
        n_updates=max(a.n_updates, b.n_updates),
        n_draws=max(a.n_draws, b.n_draws),
    )
    parameters = blend(ours.model.parameters, theirs.model.parameters)
    model = ours.model.with_parameters(**parameters)
    return WeightedModel(weight, model, state)


def monitor(
    method: Callable[[Monitor, Any], Any],
    context: Context,
    block: Any,
    at: WeightedModel,
) -> Any:
    """Call a method of the `Monitor` of a block's rows."""
    rows = context.reader.open(block).rows
    is_held_out = bool(context.settings.held_out_share)
    own = make_monitor(context.encoder, at.model, rows, is_held_out)
    return method(own, context.learner(at, rows).engine.products())


def gather_statistics(
    sample: Sample, shard: Any, context: Context, at: WeightedModel
) -> WeightedStatistics:
    rows = context.reader.open(sample.take(shard), sample.shard).rows
    statistics = context.learner(at, rows).statistics(rows)
    return WeightedStatistics(float(rows.weights.sum()), statistics)
