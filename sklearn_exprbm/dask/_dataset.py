"""The rows of a fit, where they stay on a cluster."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.schema import Schema
from .._inference.passes import Inference
from .._training.dataset import Dataset, Source
from .._training.params import Settings
from .._training.trainer import Checkpoint
from .._utils.randomness import Purpose, derive_seed
from ._averaging import AveragingTrainer
from ._shards import Shards
from ._tasks import Context, Reader


@dataclass(frozen=True)
class ShardedDataset(Source):
    """Asks each shard on its worker, where the ``reader`` makes a `Dataset` of it."""

    stand_in: Any  # These made-up rows have the columns of the real ones.
    shards: Shards
    reader: Reader
    batches_per_round: Literal["auto"] | int

    @property
    def header(self) -> Any:
        return self.stand_in

    def reduce(
        self,
        function: Callable[[Dataset], Any],
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Merge and finish on the workers too, so that only the result is fetched."""
        cluster = self.shards.cluster
        reader = cluster.share(self.reader)
        apply = partial(_apply, function)
        results = [self.shards.run(apply, i, reader) for i in range(self.n_shards)]
        merged = cluster.fold(merge, results)
        return cluster.fetch(cluster.run(finish, merged) if finish else merged)

    def read(self, schema: Schema) -> Self:
        return replace(self, reader=self.reader.then(lambda data, _: data.read(schema)))

    def above(self, schema: Schema, layer: Inference, seed: int | None) -> Self:
        def step(data: Dataset, key: int) -> Dataset:
            own_seed = seed and derive_seed(seed, Purpose.WORKERS, key)
            # A layer in use holds an engine, which threads cannot share and Dask cannot
            # send to another worker. So each task gets a copy.
            return data.above(schema, replace(layer), own_seed)

        stand_in = np.empty((0, layer.upward.hidden.size))
        reader = self.reader.then(step)
        return replace(self, stand_in=stand_in, reader=reader, is_one_kind=True)

    def make_trainer(
        self, encoder: Encoder, start: Checkpoint, settings: Settings
    ) -> AveragingTrainer:
        context = Context(self.reader, encoder, settings)
        return AveragingTrainer(self.shards, context, start, self.batches_per_round)


def _apply(function: Callable[[Dataset], Any], shard: Any, reader: Reader) -> Any:
    return function(reader.open(shard))
