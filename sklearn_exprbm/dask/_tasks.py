"""The tasks of training that run on the workers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._base.validation import check_table, check_weights
from .._encoding.encoder import Encoder
from .._encoding.incomplete import Marker
from .._encoding.matrix import Rows
from .._engine.devices import make_engine
from .._engine.interface import OptimizerState
from .._model.observed import ObservedModel
from .._model.rbm import Model, SufficientStatistics
from .._rbm import ExpRBM
from .._training import trainer
from .._training.dataset import Dataset
from .._training.encoded import EncodedRows
from .._training.monitor import make_monitor
from .._training.params import Settings
from .._utils.randomness import derive_seed, generator
from .._utils.typing import Array
from ._collections import Weighted, take
from ._shards import Sample

Step = Callable[[Dataset, int], Dataset]


class Reader(NamedTuple):
    """Validates a block, and takes it through the schemas and layers below."""

    missing_values: Marker
    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> "Reader":
        return self._replace(steps=(*self.steps, step))

    def open(self, block: Any, key: int = 0) -> Dataset:
        """Read it. Layers that are sampled draw other numbers for each ``key``."""
        is_weighted = isinstance(block, Weighted)
        X, weights = (block.rows, block.weights) if is_weighted else (block, None)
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


class WeightedModel(NamedTuple):
    """What training on rows of this total weight has made of a model."""

    weight: float
    model: Model
    state: OptimizerState

    @property
    def checkpoint(self) -> trainer.Checkpoint:
        return trainer.Checkpoint(self.model, self.state)

    def without_chains(self) -> "WeightedModel":
        return self._replace(state=replace(self.state, chains={}))

    def without_state(self) -> "WeightedModel":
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

    def read(self, reader: Reader, shard: Any, key: int) -> Rows:
        """Open the rows. A whole shard is read in place, without a shuffled copy."""
        if self.n_rows < self.held_out.n_rows:
            return reader.open(take(shard, self._positions()), key).rows
        rows = reader.open(shard, key).rows
        if self.order_seed is None:
            return rows
        return rows.shuffled(generator(self.order_seed, self.held_out.shard))

    def _positions(self) -> Array:
        positions = np.flatnonzero(~self.held_out.mask())
        if self.order_seed is not None:
            generator(self.order_seed, self.held_out.shard).shuffle(positions)
        return positions[self.span]


def resume(seed: int, chains: dict[str, Array], start: WeightedModel) -> WeightedModel:
    """Give a worker its own random numbers and chains."""
    return start._replace(state=replace(start.state, seed=seed, chains=chains))


def train(
    piece: Piece,
    learning_rates: Array,
    context: Context,
    shard: Any,
    own: WeightedModel,
    average: WeightedModel | None = None,
) -> WeightedModel:
    """Go on with the worker's own state, and in a new round the average's model."""
    if average is not None:
        own = WeightedModel(0, average.model, own.state)
    key = derive_seed(own.state.seed, own.state.n_draws)
    reader, encoder, settings = context
    rows = piece.read(reader, shard, key)
    batches = trainer.batches_of(settings, len(rows))
    engine = trainer.load_engine(own.checkpoint, encoder, settings, batches.size)
    blocks = batches.blocks(rows, learning_rates, encoder.statistics.mean_weight)
    encoded = EncodedRows(encoder, settings.n_threads, key)
    engine.begin_epoch()
    for block, micro_batches in blocks:
        engine.train(encoded.read(block, engine.current_model), micro_batches)
    return WeightedModel(own.weight + rows.weights.sum(), *engine.results())


def average_models(ours: WeightedModel, theirs: WeightedModel) -> WeightedModel:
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
    return WeightedModel(weight, model, state)


def monitor(question: str, context: Context, block: Any, at: WeightedModel) -> Any:
    """Put a question, the name of a method of `Monitor`, about some rows."""
    reader, encoder, settings = context
    rows = reader.open(block).rows
    products: Any = ObservedModel(at.model, encoder.mean)
    if not encoder.skips_missing:
        products = make_engine(at.model, len(rows), settings.hardware)
    is_held_out = bool(settings.held_out_share)
    judge = make_monitor(encoder, at.model, rows, is_held_out)
    return getattr(judge, question)(products)


def gather_statistics(
    sample: Sample, context: Context, shard: Any, at: WeightedModel
) -> tuple[float, SufficientStatistics]:
    reader, encoder, settings = context
    rows = reader.open(sample.take(shard), sample.shard).rows
    size = trainer.batches_of(settings, len(rows)).size
    engine = trainer.load_engine(at.checkpoint, encoder, settings, size)
    encoded = EncodedRows(encoder, settings.n_threads, sample.shard)
    return float(rows.weights.sum()), trainer.gather_statistics(engine, encoded, rows)


def average_statistics(
    ours: tuple[float, SufficientStatistics], theirs: tuple[float, SufficientStatistics]
) -> tuple[float, SufficientStatistics]:
    weight = ours[0] + theirs[0]
    return weight, ours[1].blend(theirs[1], theirs[0] / weight)
