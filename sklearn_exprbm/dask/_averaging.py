"""Training by parameter averaging: lanes train apart, and meet after every round."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from distributed import Future

from .._engine import Memory
from .._model import Model
from .._progress import Progress
from .._randomness import Purpose, derive_seed
from .._rates import Rates
from .._training import MONITORED_ROWS, Job, Monitor, Reading, Training
from .._typing import Array
from . import _lane
from ._lane import Piece, State
from ._shards import Shards

# More lanes drift further apart, so they need more rounds in a fit.
_ROUNDS_PER_LANE, _ROUND_BATCHES = 8, (10, 300)
_MAX_HELD_OUT = 10_000  # one worker scores them
_ROUNDS_PER_STRETCH = 20
_ROUNDS_PER_GRAPH = 40  # the most that the loss of a worker makes Dask repeat

Leg = list[tuple[Piece, Array]]
"""For each lane, rows of one shard and the rate of each of their batches."""
Round = list[Leg]
_Item = TypeVar("_Item")


class Stretch(NamedTuple):
    """Submitted rounds, whose end the client keeps as a checkpoint."""

    n_rows: int
    average: Future  # which covers the lanes' memories too
    chains: list[Future]
    reading: Future | None  # at the end of an epoch


class AveragedTraining(Training):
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
        super().__init__(job, sum(self._sizes), shards.n_lanes)
        if batches_per_round == "auto":
            n_updates = self.n_epochs * self._batches.count // shards.n_lanes
            n_rounds = _ROUNDS_PER_LANE * shards.n_lanes
            batches_per_round = int(np.clip(n_updates // n_rounds, *_ROUND_BATCHES))
        longest = max(self._sizes)
        round_rows = (job.settings.batch_size or longest) * batches_per_round
        self._legs_per_wave = min(math.ceil(longest / round_rows), min(self._sizes))
        self._legs_per_round = max(round_rows // longest, 1)

        start = State(0, self._job.model, self._job.memory)
        self._checkpoint = start.without_chains()
        self._chains = [start.chains()] * shards.n_lanes
        self._shared_job = self._cluster.share(
            replace(self._job, memory=start.without_memory().memory)
        )
        self._monitored = shards.pool(
            self._n_held if any(self._n_held) else shards.shares(MONITORED_ROWS)
        )
        self._stretches = self._keep_ahead()

    def run(self) -> None:
        with closing(self._stretches):  # an early end cancels what was submitted ahead
            super().run()

    def stuck_share(self) -> float:
        share = self._watch(Monitor.stuck_share, self._share_checkpoint())
        return self._cluster.fetch(share)

    def _run_epoch(self, epoch: int, progress: Progress) -> Reading:
        while True:
            stretch = next(self._stretches)
            state = [stretch.average, *stretch.chains]
            self._checkpoint, *self._chains = self._cluster.fetch_all(state)
            progress.advance(stretch.n_rows)
            if stretch.reading is not None:
                return self._cluster.fetch(stretch.reading)

    def _keep_ahead(self) -> Generator[Stretch, None, None]:
        """Submit each stretch while the one before it runs, so that no lane waits.

        Dask repeats a lost result from the start of its graph, so every so often a
        stretch waits, and starts a new graph from the client's checkpoint.
        """
        running, depth = None, 0
        for epoch in range(self.n_epochs):
            rounds = _equal_runs(list(self._plan(epoch)), self._legs_per_round)
            for some in _equal_runs(rounds, _ROUNDS_PER_STRETCH):
                if running and depth + len(some) > _ROUNDS_PER_GRAPH:
                    yield running
                    running, depth = None, 0
                following = self._submit(some, running, some[-1] is rounds[-1])
                if running:
                    yield running
                running, depth = following, depth + len(some)
        assert running
        yield running

    def _plan(self, epoch: int) -> Iterator[Leg]:
        """Take the shards in waves, one for each lane, and a wave in equal legs."""
        n_lanes, rng = self._shards.n_lanes, self._shuffler(epoch)
        waves = np.arange(len(self._sizes)).reshape(-1, n_lanes)
        seed = None
        if rng:
            waves, seed = rng.permuted(waves, axis=0), int(rng.integers(2**63))
        n_legs = len(waves) * self._legs_per_wave
        pieces = (self._cut(wave.tolist(), seed) for wave in waves)
        for number, lanes in enumerate(lanes for wave in pieces for lanes in wave):
            counts = (self._settings.batches(p.n_rows).count for p in lanes)
            rates = (self._schedule(epoch, n, number, n_legs) for n in counts)
            yield list(zip(lanes, rates, strict=True))

    def _cut(self, wave: list[int], seed: int | None) -> Iterator[Sequence[Piece]]:
        def pieces(shard: int) -> Iterator[Piece]:
            held_out = self._shards.sampled(shard, self._n_held[shard])
            n = self._legs_per_wave
            bounds = (i * self._sizes[shard] // n for i in range(n + 1))
            return (Piece(held_out, seed, slice(*span)) for span in pairwise(bounds))

        return zip(*map(pieces, wave), strict=True)

    def _submit(
        self, rounds: Sequence[Round], before: Stretch | None, ends_epoch: bool
    ) -> Stretch:
        cluster, seed = self._cluster, self._job.memory.seed
        cluster.replace_lost_workers()
        average = before.average if before else self._share_checkpoint()
        chains = before.chains if before else map(cluster.share, self._chains)
        states = []
        for lane, own in enumerate(chains):
            resume = partial(_lane.resume, derive_seed(seed, Purpose.LANES, lane))
            states.append(cluster.run(resume, own, average, lane=lane))
        for legs in rounds:
            for leg in legs:
                start = [average] if leg is legs[0] else []
                states = [
                    self._train(piece, rates, own, *start)
                    for (piece, rates), own in zip(leg, states, strict=True)
                ]
            part = State.without_chains if legs is rounds[-1] else State.without_memory
            parts = [cluster.run(part, own, lane=i) for i, own in enumerate(states)]
            average = cluster.fold(_lane.average_states, parts)
        return Stretch(
            sum(piece.n_rows for leg in chain(*rounds) for piece, _ in leg),
            average,
            [cluster.run(State.chains, own, lane=i) for i, own in enumerate(states)],
            self._watch(Monitor.read, average) if ends_epoch else None,
        )

    def _train(self, piece: Piece, rates: Array, *states: Future) -> Future:
        task = partial(_lane.train, piece, rates, self.learning_rate)
        return self._on_shard(task, piece.held_out.shard, *states)

    def _state(self) -> tuple[Model, Memory]:
        state = _lane.resume(self._job.memory.seed, self._chains[0], self._checkpoint)
        return deepcopy((state.model, state.memory))  # what was received is read-only

    def _gather_rates(self, n_rows: int) -> Rates:
        state, shards = self._share_checkpoint(), self._shards
        parts = [
            self._on_shard(partial(_lane.gather_rates, shards.sampled(i, n)), i, state)
            for i, n in enumerate(shards.shares(n_rows))
        ]
        return self._cluster.fetch(self._cluster.fold(_lane.average_rates, parts))[1]

    def _on_shard(
        self, task: Callable[..., Any], shard: int, *states: Future
    ) -> Future:
        inputs = (self._shared_job, self._reader, self._shards.futures[shard], *states)
        return self._cluster.run(task, *inputs, lane=self._shards.lane_of(shard))

    def _watch(self, question: Callable[..., Any], state: Future) -> Future:
        inputs = (self._shared_job, self._reader, self._monitored, state)
        return self._cluster.run(partial(_lane.watch, question), *inputs)

    def _share_checkpoint(self) -> Future:
        return self._cluster.share(self._checkpoint)


def _equal_runs(items: list[_Item], longest: int) -> list[list[_Item]]:
    n_runs = math.ceil(len(items) / longest)
    bounds = (i * len(items) // n_runs for i in range(n_runs + 1))
    return [items[start:stop] for start, stop in pairwise(bounds)]
