"""The rows, dealt once into equal shards that stay on the workers."""

import math
from bisect import bisect_right
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from distributed import Future

from .._randomness import Purpose, generator
from .._typing import Array
from ._cluster import Cluster
from ._collections import count_rows, join, row_blocks, take

_HANDS = 32  # the parts of X that a shard draws on, which bounds the number of tasks


class Deal(NamedTuple):
    """The rows are cut into equal hands, which go to the shards in turn."""

    n_rows: int
    n_hands: int
    n_shards: int
    seed: int | None  # if given, the rows of each block are shuffled first

    @classmethod
    def of(cls, n_rows: int, n_shards: int, seed: int | None) -> Self:
        n_hands = n_shards * (1 if seed is None else _HANDS)
        return cls(n_rows, min(n_hands, n_rows), n_shards, seed)

    def first_row(self, hand: int) -> int:
        size, n_longer = divmod(self.n_rows, self.n_hands)
        return hand * size + min(hand, n_longer)

    def hand_of(self, row: int) -> int:
        return bisect_right(range(self.n_hands), row, key=self.first_row) - 1

    def spans(self, start: int, stop: int) -> dict[int, list[range]]:
        """Give each shard's positions in the block that holds these rows."""
        spans: dict[int, list[range]] = {}
        for hand in range(self.hand_of(start), self.hand_of(stop - 1) + 1):
            first, last = self.first_row(hand), self.first_row(hand + 1)
            span = range(max(first, start) - start, min(last, stop) - start)
            spans.setdefault(hand % self.n_shards, []).append(span)
        return spans

    def draw(self, number: int, spans: list[range], block: Any) -> Any:
        if sum(map(len, spans)) == count_rows(block):
            return block
        positions = np.concatenate([np.arange(s.start, s.stop) for s in spans])
        if self.seed is not None:
            rng = generator(self.seed, Purpose.LANES, number)
            positions = np.sort(rng.permutation(count_rows(block))[positions])
        return take(block, positions)


class Shards:
    """About as many as ``X`` has blocks, and as many in every lane."""

    def __init__(
        self, cluster: Cluster, X: Any, shuffle: bool, seed: int, batch_size: int | None
    ) -> None:
        self.cluster, self._seed = cluster, seed
        blocks = cluster.client.compute(row_blocks(X))
        sizes = cluster.fetch_all([cluster.run(count_rows, b) for b in blocks])
        if not (n_rows := sum(sizes)):
            raise ValueError("X has no rows, but at least one is required.")
        # A lane without one whole batch would only add noise.
        self.n_lanes = min(cluster.n_lanes, max(n_rows // int(batch_size or 1), 1))
        n_waves = math.ceil(np.count_nonzero(sizes) / self.n_lanes)
        n_waves = max(min(n_waves, n_rows // self.n_lanes // int(batch_size or 1)), 1)
        n_shards = self.n_lanes * n_waves
        deal = Deal.of(n_rows, n_shards, seed if shuffle else None)

        parts: list[list[Future]] = [[] for _ in range(n_shards)]
        self.sizes, start = [0] * n_shards, 0
        for number, (block, size) in enumerate(zip(blocks, sizes, strict=True)):
            for shard, spans in deal.spans(start, start + size).items() if size else ():
                parts[shard].append(
                    cluster.run(partial(deal.draw, number, spans), block)
                )
                self.sizes[shard] += sum(map(len, spans))
            start += size
        self.futures = [
            cluster.run(join, *some, lane=self.lane_of(i))
            for i, some in enumerate(parts)
        ]

    def lane_of(self, shard: int) -> int:
        return shard % self.n_lanes

    def shares(self, n_rows: int) -> list[int]:
        """Share out about so many rows, with some for every shard."""
        share = min(n_rows / sum(self.sizes), 1)
        return [math.ceil(share * size) for size in self.sizes]

    def sampled(self, shard: int, n_rows: int) -> "Sample":
        return Sample(self._seed, shard, self.sizes[shard], n_rows)

    def pool(self, counts: list[int]) -> Future:
        """Gather the first so many of each shard's sample on one worker."""
        parts = [
            self.cluster.run(self.sampled(i, n).take, self.futures[i])
            for i, n in enumerate(counts)
            if n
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
