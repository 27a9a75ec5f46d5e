"""Training by parameter averaging: workers train apart between averages.

The rows lie in *shards*, each of which stays on one worker. In a *step*, each worker
trains on a *piece* of one shard. A *round* is one or more steps, and ends with an
average. The client sends several rounds at a time, as one *submission*, and keeps the
average at its end as a checkpoint.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from copy import deepcopy
from functools import partial
from itertools import chain, pairwise, product
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from distributed import Future

from .._engine.interface import OptimizerState
from .._model.rbm import Model, SufficientStatistics
from .._training.batches import count_batches
from .._training.loop import Evaluation
from .._training.monitor import MONITORED_ROWS, Monitor
from .._training.trainer import Checkpoint, RBMTrainer
from .._utils.progress import Progress
from .._utils.randomness import Purpose, derive_seed
from .._utils.typing import Array
from . import _tasks
from ._shards import Shards
from ._tasks import Context, Piece, WeightedModel, WeightedStatistics

# More workers drift further apart, so they need more rounds in a fit. But a round must
# be long enough to be worth its traffic.
_ROUNDS_PER_WORKER = 8
_MIN_ROUND_BATCHES = 10
_MAX_ROUND_BATCHES = 300
_MAX_HELD_OUT = 10_000  # One worker scores them all, while the others wait.
_ROUNDS_PER_SUBMISSION = 20  # The client fetches a checkpoint after this many rounds.
_ROUNDS_PER_GRAPH = 40  # The loss of a worker makes Dask repeat at most this many.

Step = list[tuple[Piece, Array]]
"""For each worker, rows of one shard and the learning rate of each of their batches."""
Round = list[Step]
_Item = TypeVar("_Item")


class Submission(NamedTuple):
    """Submitted rounds, whose end the client keeps as a checkpoint."""

    n_rows: int
    average: Future  # This covers the states of the workers' optimisers too.
    chains: list[Future]
    evaluation: Future | None  # There is one if the rounds end an epoch.


class AveragingTrainer(RBMTrainer):
    """Plans the tasks of each epoch on the client, and follows their checkpoints."""

    def __init__(
        self,
        shards: Shards,
        context: Context,
        start: Checkpoint,
        batches_per_round: Literal["auto"] | int,
    ) -> None:
        settings = context.settings
        self._shards = shards
        self._cluster = shards.cluster
        # Each shard holds out its share of the validation rows, but keeps one to train.
        n_held = math.ceil((settings.held_out_share or 0) * sum(shards.sizes))
        shares = shards.shares(min(n_held, _MAX_HELD_OUT))
        self._n_held = np.minimum(shares, np.subtract(shards.sizes, 1)).tolist()
        self._sizes = np.subtract(shards.sizes, self._n_held).tolist()
        super().__init__(start, settings, sum(self._sizes))

        if batches_per_round == "auto":
            n_updates = settings.n_iter * count_batches(
                self.n_rows, settings.batch_size
            )
            n_rounds = _ROUNDS_PER_WORKER * shards.n_workers
            wanted = n_updates // shards.n_workers // n_rounds
            batches_per_round = min(max(wanted, _MIN_ROUND_BATCHES), _MAX_ROUND_BATCHES)
        # A long shard is cut into several rounds, and short ones share a round.
        longest = max(self._sizes)
        round_rows = (settings.batch_size or longest) * batches_per_round
        self._steps_per_shard = min(math.ceil(longest / round_rows), min(self._sizes))
        self._steps_per_round = max(round_rows // longest, 1)

        initial = WeightedModel(0, start.model, start.optimizer)
        self._average = initial.without_chains()
        self._chains = [initial.chains()] * shards.n_workers
        self._context = self._cluster.share(context)
        self._monitored = shards.pool(
            self._n_held if any(self._n_held) else shards.shares(MONITORED_ROWS)
        )
        self._submissions = self._submit_ahead()

    def close(self) -> None:
        self._submissions.close()  # Dask cancels the tasks whose futures are dropped.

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
        running = None
        depth = 0  # The graph has this many rounds.
        for epoch in range(self.schedule.n_epochs):
            rounds = _equal_runs(list(self._plan(epoch)), self._steps_per_round)
            for some in _equal_runs(rounds, _ROUNDS_PER_SUBMISSION):
                if running and depth + len(some) > _ROUNDS_PER_GRAPH:
                    yield running
                    running = None
                    depth = 0
                following = self._submit(some, running, some[-1] is rounds[-1])
                if running:
                    yield running
                running = following
                depth += len(some)
        assert running
        yield running

    def _plan(self, epoch: int) -> Iterator[Step]:
        """Take the shards in groups, one to a worker, and a group in equal steps."""
        groups = np.arange(len(self._sizes)).reshape(-1, self._shards.n_workers)
        seed = None
        if rng := self._shuffler(epoch):
            groups = rng.permuted(groups, axis=0)  # Each shard stays with its worker.
            seed = int(rng.integers(2**63))
        parts = list(product(groups.tolist(), range(self._steps_per_shard)))
        rates = partial(
            self.schedule.learning_rates, self.settings.learning_rate, epoch
        )
        for number, (group, part) in enumerate(parts):
            step = []
            for shard in group:
                piece = self._piece(shard, part, seed)
                n_batches = count_batches(piece.n_rows, self.settings.batch_size)
                step.append((piece, rates(n_batches, number, len(parts))))
            yield step

    def _piece(self, shard: int, part: int, seed: int | None) -> Piece:
        start = part * self._sizes[shard] // self._steps_per_shard
        stop = (part + 1) * self._sizes[shard] // self._steps_per_shard
        held_out = self._shards.sampled(shard, self._n_held[shard])
        return Piece(held_out, seed, slice(start, stop))

    def _submit(
        self, rounds: Sequence[Round], before: Submission | None, ends_epoch: bool
    ) -> Submission:
        """Submit rounds that follow those ``before``, or else the last checkpoint."""
        cluster = self._cluster
        cluster.replace_lost_workers()
        average = before.average if before else cluster.share(self._average)
        chains = before.chains if before else map(cluster.share, self._chains)
        latest = []  # This has each worker's model and state.
        for i, own in enumerate(chains):
            resume = partial(_tasks.resume, derive_seed(self.seed, Purpose.WORKERS, i))
            latest.append(cluster.run(resume, own, average, worker=i))

        def on_each_worker(function: Callable[[WeightedModel], Any]) -> list[Future]:
            return [
                cluster.run(function, own, worker=i) for i, own in enumerate(latest)
            ]

        for steps in rounds:
            for step in steps:
                start = [average] if step is steps[0] else []
                for i, (piece, rates) in enumerate(step):
                    task = partial(_tasks.train, piece, rates)
                    shard = piece.held_out.shard
                    latest[i] = self._shards.run(
                        task, shard, self._context, latest[i], *start
                    )
            # The optimisers' states are twice as large as the model, so they travel
            # only for the checkpoint.
            if steps is rounds[-1]:
                parts = on_each_worker(WeightedModel.without_chains)
            else:
                parts = on_each_worker(WeightedModel.without_state)
            average = cluster.fold(_tasks.average_models, parts)
        return Submission(
            sum(piece.n_rows for step in chain(*rounds) for piece, _ in step),
            average,
            on_each_worker(WeightedModel.chains),
            self._monitor(Monitor.evaluate, average) if ends_epoch else None,
        )

    def _checkpoint(self) -> tuple[Model, OptimizerState]:
        at = _tasks.resume(self.seed, self._chains[0], self._average)
        return deepcopy((at.model, at.state))  # What was received is read-only.

    def _gather(self, n_rows: int, is_finished: bool) -> SufficientStatistics:
        cluster = self._cluster
        at = cluster.share(self._average)
        if is_finished:
            self.inactive_share = cluster.fetch(
                self._monitor(Monitor.inactive_share, at)
            )
        parts = []
        for i, n in enumerate(self._shards.shares(n_rows)):
            task = partial(_tasks.gather_statistics, self._shards.sampled(i, n))
            parts.append(self._shards.run(task, i, self._context, at))
        return cluster.fetch(cluster.fold(WeightedStatistics.merge, parts)).means

    def _monitor(self, method: Callable[[Monitor, Any], Any], at: Future) -> Future:
        task = partial(_tasks.monitor, method)
        return self._cluster.run(task, self._context, self._monitored, at)


def _equal_runs(items: list[_Item], longest: int) -> list[list[_Item]]:
    """Cut a list into as few near-equal runs as are no longer than ``longest``."""
    n_runs = math.ceil(len(items) / longest)
    bounds = (i * len(items) // n_runs for i in range(n_runs + 1))
    return [items[start:stop] for start, stop in pairwise(bounds)]
