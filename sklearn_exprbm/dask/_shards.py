"""The rows, shuffled once into equal shards that stay on the workers."""

import math
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from distributed import Future

from .._base.validation import no_weight
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array
from ._cluster import Cluster
from ._collections import count_rows, join, row_blocks, take, weigh, weight_blocks

# A shard draws on this many parts of X. That mixes sorted rows well, and yet needs far
# fewer tasks than a part of every block for every shard.
_STRIPES = 32


class Striping(NamedTuple):
    """The rows are cut into equal stripes, which go to the shards round-robin."""

    n_rows: int
    n_stripes: int
    n_shards: int
    seed: int | None  # With this, the rows of each block are shuffled first.

    @classmethod
    def of(cls, n_rows: int, n_shards: int, seed: int | None) -> Self:
        n_stripes = n_shards * (1 if seed is None else _STRIPES)
        return cls(n_rows, min(n_stripes, n_rows), n_shards, seed)

    def first_row(self, stripe: int) -> int:
        size, n_longer = divmod(self.n_rows, self.n_stripes)
        return stripe * size + min(stripe, n_longer)

    def stripe_of(self, row: int) -> int:
        return bisect_right(range(self.n_stripes), row, key=self.first_row) - 1

    def spans(self, start: int, stop: int) -> dict[int, list[range]]:
        """Return each shard's positions in the block that holds these rows."""
        spans: dict[int, list[range]] = {}
        for stripe in range(self.stripe_of(start), self.stripe_of(stop - 1) + 1):
            first = max(self.first_row(stripe), start)
            last = min(self.first_row(stripe + 1), stop)
            span = range(first - start, last - start)
            spans.setdefault(stripe % self.n_shards, []).append(span)
        return spans

    def draw(self, number: int, spans: list[range], block: Any) -> Any:
        """Take one shard's rows from the block that has this number."""
        if sum(map(len, spans)) == count_rows(block):
            return block
        positions = np.concatenate([np.arange(s.start, s.stop) for s in spans])
        if self.seed is not None:
            # Every shard makes the same permutation, so each row goes to one of them.
            rng = generator(self.seed, Purpose.WORKERS, number)
            positions = np.sort(rng.permutation(count_rows(block))[positions])
        return take(block, positions)


class Shards:
    """The shards. They are about as many as the blocks of X, and shared out evenly."""

    def __init__(
        self,
        cluster: Cluster,
        X: Any,
        shuffle: bool,
        seed: int,
        batch_size: int | None,
        weights: Any = None,
    ) -> None:
        self.cluster = cluster
        self._seed = seed
        blocks = cluster.client.compute(row_blocks(X))
        sizes = cluster.fetch_all([cluster.run(count_rows, b) for b in blocks])
        if not sum(sizes):
            raise ValueError("X has no rows, but at least one is required.")
        if weights is not None:
            cut = cluster.client.compute(weight_blocks(weights, sizes, cluster.client))
            blocks = [
                cluster.run(weigh, *pair) for pair in zip(blocks, cut, strict=True)
            ]
            sizes = cluster.fetch_all([cluster.run(count_rows, b) for b in blocks])
        n_rows = sum(sizes)
        if not n_rows:
            raise no_weight()
        # A worker without one whole batch would only add noise.
        n_batches = max(n_rows // int(batch_size or 1), 1)
        self.n_workers = min(cluster.n_workers, n_batches)
        n_each = math.ceil(np.count_nonzero(sizes) / self.n_workers)
        n_shards = self.n_workers * min(n_each, n_batches // self.n_workers)
        striping = Striping.of(n_rows, n_shards, seed if shuffle else None)

        parts: list[list[Future]] = [[] for _ in range(n_shards)]
        self.sizes = [0] * n_shards
        start = 0
        for number, (block, size) in enumerate(zip(blocks, sizes, strict=True)):
            own = striping.spans(start, start + size) if size else {}
            for shard, spans in own.items():
                draw = partial(striping.draw, number, spans)
                parts[shard].append(cluster.run(draw, block))
                self.sizes[shard] += sum(map(len, spans))
            start += size
        self.futures = [
            cluster.run(join, *some, worker=i % self.n_workers)
            for i, some in enumerate(parts)
        ]

    def run(self, function: Callable[..., Any], shard: int, *inputs: Future) -> Future:
        """Call a function on a shard and any further inputs, on the shard's worker."""
        worker = shard % self.n_workers
        return self.cluster.run(function, self.futures[shard], *inputs, worker=worker)

    def shares(self, n_rows: int) -> list[int]:
        """Share out about this many rows, with some for every shard."""
        share = min(n_rows / sum(self.sizes), 1)
        return [math.ceil(share * size) for size in self.sizes]

    def sampled(self, shard: int, n_rows: int) -> "Sample":
        return Sample(self._seed, shard, self.sizes[shard], n_rows)

    def pool(self, counts: list[int]) -> Future:
        """Gather the first this many of each shard's sample on one worker."""
        parts = [
            self.run(self.sampled(i, n).take, i) for i, n in enumerate(counts) if n
        ]
        return self.cluster.run(join, *parts)

    def release(self) -> None:
        self.futures.clear()


class Sample(NamedTuple):
    """Some of a shard's rows, which a worker finds again from the seed."""

    seed: int
    shard: int
    n_rows: int
    n_chosen: int

    def mask(self) -> Array:
        rng = generator(self.seed, Purpose.MONITOR, self.shard)
        return rng.permutation(self.n_rows) < self.n_chosen

    def take(self, block: Any) -> Any:
        return take(block, np.flatnonzero(self.mask()))
