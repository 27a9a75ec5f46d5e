"""The rows of a fit, with their weights and any validation rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from .._encoding.matrix import Rows
from .._encoding.schema import Schema
from .._encoding.table import Table
from .._inference.features import Features
from .._inference.passes import Inference
from .._utils.randomness import Purpose, generator
from .._utils.typing import Array

_SUBSAMPLE_ROWS = 1000


class Source(Protocol):
    """Rows that are asked a shard at a time: a `Dataset`, or many on a cluster."""

    @property
    def header(self) -> Any: ...
    @property
    def is_chunk(self) -> bool: ...
    @property
    def is_one_kind(self) -> bool: ...
    @property
    def n_shards(self) -> int: ...

    def reduce(
        self,
        function: Callable[["Dataset"], Any],
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Apply a function to each shard, merge the results, and finish the total."""

    def read(self, schema: Schema) -> Self:
        """Give the rows in a model's columns."""


@dataclass(frozen=True)
class Dataset:
    """Validated rows, in memory or in a mapped file."""

    table: Table
    weights: Array
    validation: "Dataset | None" = None
    is_blank: Array | bool = False  # A row without any cell teaches an RBM nothing.
    is_chunk: bool = False  # More rows may follow, as in ``partial_fit``.
    # Callbacks are given X, y and the metadata as the user passed them.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    is_one_kind: bool = False  # The caller knows that, as of the windows of an image.

    n_shards: ClassVar[int] = 1

    @property
    def header(self) -> Any:
        """Something with the columns of ``X``, from which their names can be read."""
        frame = self.table.frame
        return np.empty((0, self.table.shape[1])) if frame is None else frame

    @cached_property
    def rows(self) -> Rows:
        weights = np.where(self.is_blank, 0, self.weights)
        return Rows.weighted(self.table.numbers, weights)

    def reduce(
        self,
        function: Callable[["Dataset"], Any],
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        return finish(function(self)) if finish else function(self)

    def read(self, schema: Schema, warns: bool = False) -> Self:
        """Give the rows in a model's columns. Only validation rows can be unseen."""
        validation = self.validation and self.validation.read(schema, warns=True)
        table = Table(schema.read(self.table, warns))
        return replace(self, table=table, validation=validation)

    def above(self, schema: Schema, layer: Inference, seed: int | None) -> Self:
        """Give a fitted layer's hidden means, or with a ``seed`` its hidden samples."""
        features = Features(schema.read(self.table, warns=False), layer, seed)
        # scikit-learn calls a function for X only if a callback wants the rows.
        arguments = {**self.arguments, "X": lambda: features[:]}
        # The validation rows keep their means, so that their curve has no noise.
        if validation := self.validation and self.validation.above(schema, layer, None):
            arguments["X_val"] = validation.table.numbers
        above = replace(self, table=Table(features), is_one_kind=True)
        return replace(above, validation=validation, arguments=arguments)

    def subsample(self) -> Self:
        rows = self.rows.some(_SUBSAMPLE_ROWS, generator(0))
        weights = np.bincount(rows.indices, rows.weights, len(self.weights))
        return replace(self, weights=weights)


def hold_out(
    rows: Rows, fraction: float, seed: int, strata: Array | None = None
) -> tuple[Rows, Rows]:
    """Split off validation rows. Every stratum keeps at least one row for training."""
    order = generator(seed, Purpose.MONITOR).permutation(len(rows))
    labels = np.zeros(len(rows)) if strata is None else strata[order]
    is_held = np.zeros(len(rows), bool)
    for group in (order[labels == label] for label in np.unique(labels)):
        is_held[group[: min(math.ceil(fraction * len(group)), len(group) - 1)]] = True
    return (rows[~is_held], rows[is_held]) if is_held.any() else (rows, rows)
