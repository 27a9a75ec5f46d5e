"""The rows of a fit, with their weights and any validation rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import add
from typing import Any, Self

import numpy as np

from .._encoding.encoder import Encoder
from .._encoding.matrix import Rows
from .._encoding.schema import Schema
from .._encoding.statistics import ColumnStatistics
from .._encoding.table import Table
from .._engine.cpu.runtime import serial_blas
from .._inference.fitted import State
from .._inference.passes import Inference
from .._utils.randomness import generator
from .._utils.typing import Array
from .layers import check_range
from .params import Settings
from .trainer import Checkpoint, LocalTrainer, RBMTrainer

_SUBSAMPLE_ROWS = 1000  # This many rows initialise a layer well within a second.


@dataclass(frozen=True, kw_only=True)
class Source(ABC):
    """Rows in one or more shards: a `Dataset`, or many of those on a cluster.

    `fit_rbm` reads them only through `reduce` and the trainer, so it serves both.
    """

    validation: "Dataset | None" = None
    is_chunk: bool = False  # More rows may follow, as in ``partial_fit``.
    # The caller may know that the columns are homogeneous, so that no survey is needed.
    is_one_kind: bool = False
    # Callbacks are given X, y and the metadata as the user passed them.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    n_shards: int = 1
    n_workers: int = 1

    @property
    @abstractmethod
    def header(self) -> Any:
        """Something with the columns of ``X``, from which their names can be read."""

    @abstractmethod
    def reduce(
        self,
        function: Callable[["Dataset"], Any],
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Any] | None = None,
    ) -> Any:
        """Apply a function to each shard, merge the results, and finish the total."""

    @abstractmethod
    def read(self, schema: Schema) -> Self:
        """Return the rows in a model's columns."""

    @abstractmethod
    def above(self, schema: Schema, layer: Inference, seed: int | None) -> Self:
        """Return a fitted layer's hidden means, or with a ``seed`` its samples."""

    @abstractmethod
    def make_trainer(
        self, encoder: Encoder, start: Checkpoint, settings: Settings
    ) -> RBMTrainer:
        """Prepare to train where the rows are."""

    @cached_property
    def n_rows(self) -> int:
        return self.reduce(lambda shard: len(shard.rows), add)

    def column_statistics(self) -> ColumnStatistics:
        return self.reduce(
            lambda shard: ColumnStatistics.of(shard.rows), ColumnStatistics.merge
        )

    def check_range(self, state: State) -> ColumnStatistics:
        """Warn of values that a fitted RBM's units cannot take, and describe all."""
        column_stats = self.column_statistics()
        check_range(state.encoder.layer, column_stats, state.schema.visible_names())
        return column_stats

    def per_shard(self, n_rows: int) -> int:
        """Return what each shard must give to a sample of this many rows."""
        return n_rows // self.n_shards + 1

    def subsample(self) -> Self:
        """Keep only a few rows, if that is quick to do."""
        return self

    def serial_blas(self) -> AbstractContextManager[None]:
        """Keep BLAS from starting threads that would spin on the engine's cores."""
        return nullcontext()


@dataclass(frozen=True)
class Dataset(Source):
    """Validated rows, in memory or in a mapped file."""

    table: Table
    weights: Array
    is_blank: Array | bool = False  # A row without any cell teaches an RBM nothing.

    @property
    def header(self) -> Any:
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
        # Only the validation rows can hold values that the schema has not seen.
        validation = self.validation and self.validation.read(schema, warns=True)
        table = Table(schema.read(self.table, warns))
        return replace(self, table=table, validation=validation)

    def above(self, schema: Schema, layer: Inference, seed: int | None) -> Self:
        features = layer.features(schema.read(self.table, warns=False), seed)
        # scikit-learn calls a function for X only if a callback wants the rows.
        arguments = {**self.arguments, "X": lambda: features[:]}
        # The validation rows keep their means, so that their curve has no noise.
        validation = self.validation and self.validation.above(schema, layer, None)
        if validation:
            arguments["X_val"] = validation.table.numbers
        return replace(
            self,
            table=Table(features),
            validation=validation,
            is_one_kind=True,
            arguments=arguments,
        )

    def make_trainer(
        self, encoder: Encoder, start: Checkpoint, settings: Settings
    ) -> RBMTrainer:
        return LocalTrainer(self.rows, self.validation_rows, encoder, start, settings)

    @property
    def validation_rows(self) -> Rows | None:
        return self.validation.rows if self.validation else None

    def subsample(self) -> Self:
        rows = self.rows.some(_SUBSAMPLE_ROWS, generator(0))
        weights = np.bincount(rows.indices, rows.weights, len(self.weights))
        return replace(self, weights=weights)

    serial_blas = staticmethod(serial_blas)
