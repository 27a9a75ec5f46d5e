"""Shards as the source of a fit: each question goes to all, and the answers merge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

from distributed import Future

from .._encoding.schema import Schema
from .._inference.passes import Inference
from .._training.rbm import RBMTraining
from .._training.settings import Job
from .._training.sources import LocalSource, Source, header_above
from .._utils.randomness import Purpose, derive_seed
from ._averaging import AveragedTraining
from ._collections import is_frame
from ._shards import Shards
from ._tasks import Reader


@dataclass
class ShardedSource(Source):
    """Rows on a cluster. The ``reader`` makes a `LocalSource` of each shard."""

    header: Any
    shards: Shards
    reader: Reader
    batches_per_round: Literal["auto"] | int

    @property
    def names(self) -> Sequence[Any]:
        header = self.header
        return list(header.columns) if is_frame(header) else range(header.shape[1])

    def reduce(self, question: Any, merge: Any, finish: Any = None) -> Any:
        shards, cluster, ask = self.shards, self.shards.cluster, partial(_ask, question)
        answers = [
            cluster.run(ask, self._reader, shard, worker=shards.worker_of(i))
            for i, shard in enumerate(shards.futures)
        ]
        merged = cluster.fold(merge, answers)
        return cluster.fetch(cluster.run(finish, merged) if finish else merged)

    def read(self, schema: Schema) -> Self:
        return replace(self, reader=self.reader.then(partial(_read, schema)))

    def training(self, job: Job) -> RBMTraining:
        return AveragedTraining(job, self.shards, self._reader, self.batches_per_round)

    def above(self, layer: Inference, seed: int | None) -> Self:
        reader = self.reader.then(partial(_above, layer, seed))
        return replace(self, header=header_above(layer), reader=reader)

    @cached_property
    def _reader(self) -> Future:
        return self.shards.cluster.share(self.reader)


def _ask(question: Callable[[LocalSource], Any], reader: Reader, block: Any) -> Any:
    return question(reader.open(block))


def _above(
    layer: Inference, seed: int | None, source: LocalSource, key: int
) -> LocalSource:
    return source.above(layer, seed and derive_seed(seed, Purpose.WORKERS, key))


def _read(schema: Schema, source: LocalSource, key: int) -> LocalSource:
    return source.read(schema)
