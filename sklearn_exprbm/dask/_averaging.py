"""Training by parameter averaging: lanes train apart, and meet after every round."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from distributed import Future

from .._engine import Memory
from .._model import Model
from .._progress import Progress
from .._randomness import Purpose, derive_seed
from .._rates import Rates
from .._training import MONITORED_ROWS, Job, Monitor, Reading, Training, averaged_rate
from .._typing import Array
from . import _lane
from ._lane import Piece, State
from ._shards import Shards

_MIN_ROUNDS, _ROUND_BATCHES = 60, (10, 100)
_MAX_HELD_OUT = 10_000  # one worker scores them
_ROUNDS_PER_CHECKPOINT = 20  # the most that the loss of a worker makes Dask repeat

Round = list[tuple[Piece, Array]]
"""For each lane, its rows and the rate of each of their batches."""


class AveragedTraining(Training):
    """The client keeps checkpoints, and the rounds between two are one graph."""

    def __init__(
        self,
        job: Job,
        shards: Shards,
        reader: Future,
        batches_per_round: Literal["auto"] | int,
    ) -> None:
        self._shards, self._cluster, self._reader = shards, shards.cluster, reader
        self._n_held = [0] * len(shards.sizes)
        if share := job.settings.held_out_share:
            wanted = shards.shares(
                min(math.ceil(share * sum(shards.sizes)), _MAX_HELD_OUT)
            )
            self._n_held = np.minimum(wanted, np.subtract(shards.sizes, 1)).tolist()
        self._sizes = np.subtract(shards.sizes, self._n_held).tolist()
        super().__init__(job, sum(self._sizes))
        self.learning_rate = averaged_rate(
            job.settings, self.learning_rate, shards.n_lanes
        )
        if batches_per_round == "auto":
            n_updates = self.n_epochs * self._batches.count // shards.n_lanes
            batches_per_round = int(np.clip(n_updates // _MIN_ROUNDS, *_ROUND_BATCHES))
        round_rows = (job.settings.batch_size or self._n_rows) * batches_per_round
        self._rounds_per_wave = min(
            math.ceil(max(self._sizes) / round_rows), min(self._sizes)
        )

        start = State(0, self._job.model, self._job.memory)
        self._checkpoint, self._chains = (
            start.without_chains(),
            [start.chains()] * shards.n_lanes,
        )
        self._shared_job = self._cluster.share(
            replace(self._job, memory=start.without_memory().memory)
        )
        self._monitored = shards.pool(
            self._n_held if any(self._n_held) else shards.shares(MONITORED_ROWS)
        )

    def stuck_share(self) -> float:
        return self._watch(Monitor.stuck_share, self._share_checkpoint()).result()

    def _run_epoch(self, epoch: int, progress: Progress) -> Reading:
        rounds = list(self._plan(epoch))
        for first in range(0, len(rounds), _ROUNDS_PER_CHECKPOINT):
            some = rounds[first : first + _ROUNDS_PER_CHECKPOINT]
            average, chains = self._submit(some)
            reading = self._watch(Monitor.read, average)
            state, *self._chains = self._cluster.client.gather([average, *chains])
            self._checkpoint = state
            progress.advance(sum(p.n_rows for lanes in some for p, _ in lanes))
        return reading.result()

    def _plan(self, epoch: int) -> Iterator[Round]:
        """Take the shards in waves, one for each lane, and a wave in equal rounds."""
        n_lanes, rng = self._shards.n_lanes, self._shuffler(epoch)
        waves = np.arange(len(self._sizes)).reshape(-1, n_lanes)
        seed = None
        if rng:
            waves, seed = rng.permuted(waves, axis=0), int(rng.integers(2**63))
        n_rounds = len(waves) * self._rounds_per_wave
        pieces = (self._cut(wave.tolist(), seed) for wave in waves)
        for number, lanes in enumerate(lanes for wave in pieces for lanes in wave):
            counts = (self._settings.batches(p.n_rows).count for p in lanes)
            rates = (self._schedule(epoch, n, number, n_rounds) for n in counts)
            yield list(zip(lanes, rates, strict=True))

    def _cut(self, wave: list[int], seed: int | None) -> Iterator[Sequence[Piece]]:
        def pieces(shard: int) -> Iterator[Piece]:
            held_out, n = (
                self._shards.sampled(shard, self._n_held[shard]),
                self._rounds_per_wave,
            )
            bounds = (i * self._sizes[shard] // n for i in range(n + 1))
            return (Piece(held_out, seed, slice(*span)) for span in pairwise(bounds))

        return zip(*map(pieces, wave), strict=True)

    def _submit(self, rounds: Sequence[Round]) -> tuple[Future, list[Future]]:
        """Give the last average, which covers memories too, and the lanes' chains."""
        cluster, seed = self._cluster, self._job.memory.seed
        cluster.replace_lost_workers()
        average = self._share_checkpoint()
        states = [
            cluster.run(
                partial(_lane.resume, derive_seed(seed, Purpose.LANES, lane), chains),
                average,
                lane=lane,
            )
            for lane, chains in enumerate(self._chains)
        ]
        for lanes in rounds:
            states = [
                self._train(piece, rates, average, own)
                for (piece, rates), own in zip(lanes, states, strict=True)
            ]
            part = State.without_chains if lanes is rounds[-1] else State.without_memory
            parts = [cluster.run(part, own, lane=i) for i, own in enumerate(states)]
            average = cluster.fold(_lane.average_states, parts)
        return average, [
            cluster.run(State.chains, own, lane=i) for i, own in enumerate(states)
        ]

    def _train(
        self, piece: Piece, rates: Array, average: Future, own: Future
    ) -> Future:
        task, shard = (
            partial(_lane.train, piece, rates, self.learning_rate),
            piece.held_out.shard,
        )
        return self._on_shard(task, shard, average, own)

    def _state(self) -> tuple[Model, Memory]:
        state = _lane.resume(self._job.memory.seed, self._chains[0], self._checkpoint)
        return deepcopy((state.model, state.memory))  # what was received is read-only

    def _gather_rates(self, n_rows: int) -> Rates:
        state, shards = self._share_checkpoint(), self._shards
        parts = [
            self._on_shard(partial(_lane.gather_rates, shards.sampled(i, n)), i, state)
            for i, n in enumerate(shards.shares(n_rows))
        ]
        return self._cluster.fold(_lane.average_rates, parts).result()[1]

    def _on_shard(
        self, task: Callable[..., Any], shard: int, *states: Future
    ) -> Future:
        inputs = (self._shared_job, *states, self._reader, self._shards.futures[shard])
        return self._cluster.run(task, *inputs, lane=self._shards.lane_of(shard))

    def _watch(self, question: Callable[..., Any], state: Future) -> Future:
        inputs = (self._shared_job, state, self._reader, self._monitored)
        return self._cluster.run(partial(_lane.watch, question), *inputs)

    def _share_checkpoint(self) -> Future:
        return self._cluster.share(self._checkpoint)
