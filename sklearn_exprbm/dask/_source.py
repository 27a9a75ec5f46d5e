"""Shards as the source of a fit: each question goes to all, and the answers merge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter, methodcaller
from typing import Any, Literal, Self

import numpy as np
from distributed import Future

from .._encoding import Census, ColumnStatistics, FrameForm, Schema
from .._inference import Inference
from .._layer import Placement
from .._randomness import Purpose, derive_seed
from .._source import LocalSource, Source, header_above
from .._training import Job, Training
from ._averaging import AveragedTraining
from ._collections import is_frame, stand_in
from ._reader import Reader
from ._shards import Shards

_FORM_ROWS = 10_000


@dataclass
class ShardedSource(Source):
    header: Any
    shards: Shards
    reader: Reader
    batches_per_round: Literal["auto"] | int

    @classmethod
    def of(
        cls, shards: Shards, X: Any, batches_per_round: Literal["auto"] | int
    ) -> Self:
        return cls(stand_in(X), shards, Reader(), batches_per_round)

    @property
    def names(self) -> Sequence[Any]:
        header = self.header
        return list(header.columns) if is_frame(header) else range(header.shape[1])

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self._fetch(self._ask(attrgetter("dtype"), self.shards.pool([1])))

    def learn_schema(self, asked: Sequence[Placement], is_chunk: bool) -> Schema:
        census = self._ask_all(methodcaller("census", asked), Census.merge)
        learn = partial(Schema.learn, placements=asked, is_chunk=is_chunk)
        return self._fetch(self.shards.cluster.run(learn, census))

    def frame_form(self, earlier: FrameForm | None) -> FrameForm | None:
        if not is_frame(self.header):
            return earlier and self._revise(earlier)
        sample = self.shards.pool(self.shards.shares(_FORM_ROWS))
        return self._revise(
            earlier or self._fetch(self._ask(methodcaller("frame_form", None), sample))
        )

    def expand(self, schema: Schema) -> Self:
        return replace(self, reader=self.reader.then(partial(_expand, schema)))

    def statistics(self) -> ColumnStatistics:
        return self._fetch(self._ask_all(methodcaller("statistics"), _merge_statistics))

    def training(self, job: Job) -> Training:
        return AveragedTraining(job, self.shards, self._reader, self.batches_per_round)

    def above(self, layer: Inference, seed: int | None) -> Self:
        reader = self.reader.then(partial(_above, layer, seed))
        return replace(self, header=header_above(layer), reader=reader)

    def _revise(self, form: FrameForm) -> FrameForm:
        question = methodcaller("frame_form", form)
        return self._fetch(self._ask_all(question, FrameForm.merge))

    def _fetch(self, answer: Future) -> Any:
        return self.shards.cluster.fetch(answer)

    @cached_property
    def _reader(self) -> Future:
        return self.shards.cluster.share(self.reader)

    def _ask(
        self,
        question: Callable[[LocalSource], Any],
        block: Future,
        lane: int | None = None,
    ) -> Future:
        return self.shards.cluster.run(
            partial(_answer, question), self._reader, block, lane=lane
        )

    def _ask_all(
        self, question: Callable[[LocalSource], Any], merge: Callable[[Any, Any], Any]
    ) -> Future:
        answers = [
            self._ask(question, shard, self.shards.lane_of(i))
            for i, shard in enumerate(self.shards.futures)
        ]
        return self.shards.cluster.fold(merge, answers)


def _answer(question: Callable[[LocalSource], Any], reader: Reader, block: Any) -> Any:
    return question(reader.open(block))


def _above(
    layer: Inference, seed: int | None, source: LocalSource, key: int
) -> LocalSource:
    return source.above(layer, seed and derive_seed(seed, Purpose.LANES, key))


def _expand(schema: Schema, source: LocalSource, key: int) -> LocalSource:
    return source.expand(schema)


def _merge_statistics(
    ours: ColumnStatistics, theirs: ColumnStatistics
) -> ColumnStatistics:
    with np.errstate(over="ignore", invalid="ignore"):  # see check_measurable
        return ours.merge(theirs)
