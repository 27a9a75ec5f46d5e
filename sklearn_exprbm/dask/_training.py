"""The steps of a local fit, on rows that stay on a cluster.

Each step that reads the rows asks every shard, and merges the answers on the workers.
"""

import math
import operator
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from .._encoding.constraints import Constraints
from .._encoding.learning import MAX_TALLIED_ROWS, Summary, learn_schema, summarize
from .._encoding.schema import Schema
from .._encoding.statistics import ColumnStatistics
from .._encoding.table import float_dtype
from .._inference.fitted import FittedRBM
from .._inference.passes import Inference
from .._training import auto, fit
from .._training.batches import count_batches
from .._training.dataset import Dataset
from .._training.initialization import initialize
from .._training.loop import run_epochs
from .._training.params import RBMParams, Settings
from .._utils.callbacks import Publisher
from .._utils.randomness import Purpose, derive_seed
from ._averaging import AveragingTrainer
from ._shards import Shards
from ._tasks import Reader


@dataclass(frozen=True)
class ShardedDataset:
    """Rows on a cluster. The ``reader`` makes a `Dataset` of each shard."""

    header: Any
    shards: Shards
    reader: Reader
    batches_per_round: Literal["auto"] | int
    is_chunk: bool = False
    may_be_table: bool = True
    arguments: dict[str, Any] = field(default_factory=dict)

    def reduce(
        self,
        function: Callable[[Dataset], Any],
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Apply a function to each shard, and merge and finish the results there."""
        shards, cluster = self.shards, self.shards.cluster
        reader, apply = cluster.share(self.reader), partial(_apply, function)
        results = [
            cluster.run(apply, reader, shard, worker=shards.worker_of(i))
            for i, shard in enumerate(shards.futures)
        ]
        merged = cluster.fold(merge, results)
        return cluster.fetch(cluster.run(finish, merged) if finish else merged)

    def read(self, schema: Schema) -> Self:
        return replace(self, reader=self.reader.then(lambda data, _: data.read(schema)))

    def above(self, schema: Schema, layer: Inference, seed: int | None) -> Self:
        def step(data: Dataset, key: int) -> Dataset:
            own_seed = seed and derive_seed(seed, Purpose.WORKERS, key)
            return data.above(schema, layer, own_seed)

        header = np.empty((0, layer.model.hidden.size))
        return replace(self, header=header, reader=self.reader.then(step))

    def subsample(self) -> Self:
        return self


def fit_rbm_on_cluster(
    params: RBMParams,
    data: ShardedDataset,
    earlier: FittedRBM | None,
    publisher: Publisher[fit.FitResult],
) -> None:
    """Do what `fit_rbm` does, with the workers' models averaged in each round."""
    is_table = partial(
        data.reduce, lambda d: auto.looks_like_table(d.table), operator.or_
    )
    options = fit.codec_options(params, data, earlier, is_table)
    max_rows = MAX_TALLIED_ROWS // len(data.shards.sizes) + 1
    learned = data.reduce(
        lambda d: summarize(d.table, d.rows.indices, options, max_rows),
        Summary.merge,
        partial(learn_schema, options, earlier.state.schema if earlier else None),
    )
    schema, earlier = fit.adopt_schema(params, learned, options, earlier)
    if params.constraints or schema.constraints.has_rules:
        schema = _with_constraints(params, schema, data, is_new=not earlier)
    dtype = data.reduce(lambda d: float_dtype(d.table.numbers), np.promote_types)
    data = data.read(schema)
    column_stats = data.reduce(
        lambda d: ColumnStatistics.of(d.rows), ColumnStatistics.merge
    )
    encoder = fit.fit_encoder(params, schema, column_stats, options, earlier)
    if encoder.skips_missing and not earlier:
        pair_sums = encoder.pair_sums
        encoder = encoder.with_row_offsets(
            data.reduce(lambda d: pair_sums(d.rows), np.add)
        )

    n_rows, n_workers = column_stats.n_rows, data.shards.n_workers
    settings = auto.resolve_auto(params, schema, encoder, n_rows, earlier)
    if params.learning_rate == "auto":  # An average has fewer steps, with less noise.
        rate = settings.learning_rate * math.sqrt(n_workers)
        settings = replace(settings, learning_rate=rate)
    if params.n_iter == "auto":  # The workers take their steps side by side.
        n_batches = math.ceil(count_batches(n_rows, params.batch_size) / n_workers)
        settings = replace(
            settings, n_iter=auto.n_iter(settings, encoder, n_rows, n_batches)
        )
    start = initialize(settings, schema, encoder, earlier)

    with ExitStack() as cleanup:

        def make_trainer(settings: Settings) -> AveragingTrainer:
            cleanup.close()
            rows = (data.shards, data.reader, data.batches_per_round)
            trainer = AveragingTrainer(*rows, encoder, start, settings)
            cleanup.callback(trainer.cancel)
            return trainer

        if params.n_iter == "auto" and params.validation_fraction:
            settings = fit.stop_early(settings, encoder, n_rows, make_trainer)
        trainer = make_trainer(settings)
        result = partial(fit.result_of, trainer, schema, encoder, dtype, earlier)
        with publisher.publishing(result, settings.n_iter) as task:
            run_epochs(trainer, task)
            trainer.cancel()
            trainer.finish()
    fit.warn_if_inactive(trainer)


def _with_constraints(
    params: RBMParams, schema: Schema, data: ShardedDataset, is_new: bool
) -> Schema:
    """Take the rules of the shard that shows most, and check them on every shard."""
    found = schema.constraints
    if is_new:
        most = partial(max, key=lambda x: len(x.orders) + len(x.lookups))
        found = data.reduce(partial(fit.find_constraints, params, schema), most)
    obeyed = data.reduce(
        partial(fit.obeyed_by, params, found, schema), Constraints.shared_with
    )
    return fit.adopt_constraints(params, schema, found, obeyed)


def _apply(function: Callable[[Dataset], Any], reader: Reader, block: Any) -> Any:
    return function(reader.open(block))
