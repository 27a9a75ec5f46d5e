"""Training by parameter averaging: workers train apart between averages."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import chain, pairwise
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from distributed import Future

from .._encoding.encoder import Encoder
from .._engine.interface import OptimizerState
from .._model.rbm import Model, SufficientStatistics
from .._training.batches import count_batches
from .._training.loop import Evaluation
from .._training.monitor import MONITORED_ROWS
from .._training.params import Settings
from .._training.trainer import Checkpoint, RBMTrainer
from .._utils.progress import Progress
from .._utils.randomness import Purpose, derive_seed
from .._utils.typing import Array
from . import _tasks
from ._shards import Shards
from ._tasks import Context, Piece, Reader, WeightedModel

# More workers drift further apart, so they need more rounds in a fit.
_ROUNDS_PER_WORKER, _ROUND_BATCHES = 8, (10, 300)
_MAX_HELD_OUT = 10_000  # one worker scores them
_ROUNDS_PER_SUBMISSION = 20
_ROUNDS_PER_GRAPH = 40  # the most that the loss of a worker makes Dask repeat

Step = list[tuple[Piece, Array]]
"""For each worker, rows of one shard and the learning rate of each of their batches."""
Round = list[Step]
_Item = TypeVar("_Item")


class Submission(NamedTuple):
    """Submitted rounds, whose end the client keeps as a checkpoint."""

    n_rows: int
    average: Future  # which covers the workers' optimiser states too
    chains: list[Future]
    evaluation: Future | None  # at the end of an epoch


class AveragingTrainer(RBMTrainer):
    """Plans the tasks of each epoch on the client, and follows their checkpoints.

    In a step each worker trains on a piece of one shard. A round is one or more steps,
    and ends with an average.
    """

    def __init__(
        self,
        shards: Shards,
        reader: Reader,
        batches_per_round: Literal["auto"] | int,
        encoder: Encoder,
        start: Checkpoint,
        settings: Settings,
    ) -> None:
        self._shards, self._cluster = shards, shards.cluster
        self._n_held = [0] * len(shards.sizes)
        if share := settings.held_out_share:
            n_rows = min(math.ceil(share * sum(shards.sizes)), _MAX_HELD_OUT)
            wanted = shards.shares(n_rows)
            self._n_held = np.minimum(wanted, np.subtract(shards.sizes, 1)).tolist()
        self._sizes = np.subtract(shards.sizes, self._n_held).tolist()
        super().__init__(start, settings, sum(self._sizes))
        if batches_per_round == "auto":
            n_updates = (
                settings.n_iter
                * count_batches(self.n_rows, settings.batch_size)
                // shards.n_workers
            )
            n_rounds = _ROUNDS_PER_WORKER * shards.n_workers
            batches_per_round = int(np.clip(n_updates // n_rounds, *_ROUND_BATCHES))
        longest = max(self._sizes)
        round_rows = (settings.batch_size or longest) * batches_per_round
        self._steps_per_shard = min(math.ceil(longest / round_rows), min(self._sizes))
        self._steps_per_round = max(round_rows // longest, 1)

        initial = WeightedModel(0, start.model, start.optimizer)
        self._average = initial.without_chains()
        self._chains = [initial.chains()] * shards.n_workers
        self._context = self._cluster.share(Context(reader, encoder, settings))
        self._monitored = shards.pool(
            self._n_held if any(self._n_held) else shards.shares(MONITORED_ROWS)
        )
        self._submissions = self._submit_ahead()

    def cancel(self) -> None:
        """Drop the rounds that were submitted ahead, if training ends early."""
        self._submissions.close()

    def train_epoch(self, epoch: int, progress: Progress) -> Evaluation:
        while True:
            submission = next(self._submissions)
            state = [submission.average, *submission.chains]
            self._average, *self._chains = self._cluster.fetch_all(state)
            progress.advance(submission.n_rows)
            if submission.evaluation is not None:
                result = self._cluster.fetch(submission.evaluation)
                held_out = result.loss if any(self._n_held) else None
                return result._replace(validation_loss=held_out)

    def _submit_ahead(self) -> Generator[Submission, None, None]:
        """Submit more rounds while the last ones run, so that no worker waits.

        Dask repeats a lost result from the start of its graph, so every so often a
        submission waits, and starts a new graph from the client's checkpoint.
        """
        running, depth = None, 0
        for epoch in range(self.schedule.n_epochs):
            rounds = _equal_runs(list(self._plan(epoch)), self._steps_per_round)
            for some in _equal_runs(rounds, _ROUNDS_PER_SUBMISSION):
                if running and depth + len(some) > _ROUNDS_PER_GRAPH:
                    yield running
                    running, depth = None, 0
                following = self._submit(some, running, some[-1] is rounds[-1])
                if running:
                    yield running
                running, depth = following, depth + len(some)
        assert running
        yield running

    def _plan(self, epoch: int) -> Iterator[Step]:
        """Take the shards in groups, one to a worker, and a group in equal steps."""
        n_workers, rng = self._shards.n_workers, self._shuffler(epoch)
        groups = np.arange(len(self._sizes)).reshape(-1, n_workers)
        seed = None
        if rng:
            groups, seed = rng.permuted(groups, axis=0), int(rng.integers(2**63))
        schedule = partial(self.schedule.learning_rates, self.settings.learning_rate)
        n_steps = len(groups) * self._steps_per_shard
        pieces = (self._cut(group.tolist(), seed) for group in groups)
        for number, workers in enumerate(chain.from_iterable(pieces)):
            batch_size = self.settings.batch_size
            counts = (count_batches(p.n_rows, batch_size) for p in workers)
            rates = (schedule(epoch, n, number, n_steps) for n in counts)
            yield list(zip(workers, rates, strict=True))

    def _cut(self, group: list[int], seed: int | None) -> Iterator[Sequence[Piece]]:
        def pieces(shard: int) -> Iterator[Piece]:
            held_out = self._shards.sampled(shard, self._n_held[shard])
            n = self._steps_per_shard
            bounds = (i * self._sizes[shard] // n for i in range(n + 1))
            return (Piece(held_out, seed, slice(*span)) for span in pairwise(bounds))

        return zip(*map(pieces, group), strict=True)

    def _submit(
        self, rounds: Sequence[Round], before: Submission | None, ends_epoch: bool
    ) -> Submission:
        cluster, seed = self._cluster, self.seed
        cluster.replace_lost_workers()
        average = before.average if before else self._share_checkpoint()
        chains = before.chains if before else map(cluster.share, self._chains)
        latest = []
        for worker, own in enumerate(chains):
            resume = partial(_tasks.resume, derive_seed(seed, Purpose.WORKERS, worker))
            latest.append(cluster.run(resume, own, average, worker=worker))
        for steps in rounds:
            for step in steps:
                start = [average] if step is steps[0] else []
                latest = [
                    self._train(piece, rates, own, *start)
                    for (piece, rates), own in zip(step, latest, strict=True)
                ]
            part = (
                WeightedModel.without_chains
                if steps is rounds[-1]
                else WeightedModel.without_state
            )
            parts = [cluster.run(part, own, worker=i) for i, own in enumerate(latest)]
            average = cluster.fold(_tasks.average_models, parts)
        return Submission(
            sum(piece.n_rows for step in chain(*rounds) for piece, _ in step),
            average,
            [
                cluster.run(WeightedModel.chains, own, worker=i)
                for i, own in enumerate(latest)
            ],
            self._monitor("evaluate", average) if ends_epoch else None,
        )

    def _train(self, piece: Piece, rates: Array, *latest: Future) -> Future:
        task = partial(_tasks.train, piece, rates)
        return self._on_shard(task, piece.held_out.shard, *latest)

    def _checkpoint(self) -> tuple[Model, OptimizerState]:
        at = _tasks.resume(self.seed, self._chains[0], self._average)
        return deepcopy((at.model, at.state))  # what was received is read-only

    def _gather(self, n_rows: int, is_finished: bool) -> SufficientStatistics:
        at, shards, parts = self._share_checkpoint(), self._shards, []
        if is_finished:
            self.inactive_share = self._cluster.fetch(
                self._monitor("inactive_share", at)
            )
        for i, n in enumerate(shards.shares(n_rows)):
            task = partial(_tasks.gather_statistics, shards.sampled(i, n))
            parts.append(self._on_shard(task, i, at))
        average = self._cluster.fold(_tasks.average_statistics, parts)
        return self._cluster.fetch(average)[1]

    def _on_shard(
        self, task: Callable[..., Any], shard: int, *latest: Future
    ) -> Future:
        inputs = (self._context, self._shards.futures[shard], *latest)
        return self._cluster.run(task, *inputs, worker=self._shards.worker_of(shard))

    def _monitor(self, question: str, state: Future) -> Future:
        inputs = (self._context, self._monitored, state)
        return self._cluster.run(partial(_tasks.monitor, question), *inputs)

    def _share_checkpoint(self) -> Future:
        return self._cluster.share(self._average)


def _equal_runs(items: list[_Item], longest: int) -> list[list[_Item]]:
    n_runs = math.ceil(len(items) / longest)
    bounds = (i * len(items) // n_runs for i in range(n_runs + 1))
    return [items[start:stop] for start, stop in pairwise(bounds)]
