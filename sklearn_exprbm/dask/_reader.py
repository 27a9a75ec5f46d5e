"""How a worker turns rows of a shard into what a layer trains on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from .._rbm import ExpRBM
from .._source import LocalSource, open_source

Step = Callable[[LocalSource, int], LocalSource]


@dataclass(frozen=True)
class Reader:
    """Validates a block, and takes it through the schemas and layers below."""

    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> Self:
        return type(self)((*self.steps, step))

    def open(self, block: Any, key: int = 0) -> LocalSource:
        """Read it. Layers that are sampled draw other numbers for each ``key``."""
        source = open_source(ExpRBM(), block, None, reset=True)
        assert isinstance(source, LocalSource)
        for step in self.steps:
            source = step(source, key)
        return source
