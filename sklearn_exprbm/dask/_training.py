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

from .._encoding.matrix import float_dtype
from .._encoding.schema import Schema
from .._inference.fitted import FittedRBM
from .._inference.passes import Inference
from .._training import auto, fit
from .._training.batches import count_batches
from .._training.dataset import Dataset
from .._training.encoding import fit_encoding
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
    is_one_kind: bool = False
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def n_shards(self) -> int:
        return len(self.shards.sizes)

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

        header = np.empty((0, layer.upward.hidden.size))
        reader = self.reader.then(step)
        return replace(self, header=header, reader=reader, is_one_kind=True)

    def subsample(self) -> Self:
        return self


def fit_rbm_on_cluster(
    params: RBMParams,
    data: ShardedDataset,
    earlier: FittedRBM | None,
    publisher: Publisher[fit.FitResult],
) -> None:
    """Do what `fit_rbm` does, with the workers' models averaged in each round."""
    encoding = fit_encoding(params, data, earlier)
    dtype = data.reduce(lambda d: float_dtype(d.table.numbers), np.promote_types)
    data = data.read(encoding.schema)

    n_rows = data.reduce(lambda d: len(d.rows), operator.add)
    n_workers = data.shards.n_workers
    settings = auto.resolve_auto(params, encoding, n_rows)
    if params.learning_rate == "auto":  # An average has fewer steps, with less noise.
        rate = settings.learning_rate * math.sqrt(n_workers)
        settings = replace(settings, learning_rate=rate)
    if params.n_iter == "auto":  # The workers take their steps side by side.
        n_batches = math.ceil(count_batches(n_rows, params.batch_size) / n_workers)
        settings = replace(
            settings, n_iter=auto.n_iter(settings, encoding.encoder, n_rows, n_batches)
        )
    encoding, start = initialize(settings, encoding, data)
    encoder = encoding.encoder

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
        result = partial(fit.result_of, trainer, encoding, data, dtype)
        with publisher.publishing(result, settings.n_iter) as task:
            run_epochs(trainer, task)
            trainer.cancel()
            trainer.finish()
    fit.warn_if_inactive(trainer)


def _apply(function: Callable[[Dataset], Any], reader: Reader, block: Any) -> Any:
    return function(reader.open(block))
