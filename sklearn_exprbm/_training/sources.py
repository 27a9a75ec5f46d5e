"""Training rows, wherever they are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from .._encoding.schema import Schema
from .._encoding.statistics import ColumnStatistics
from .._encoding.table import Rows, Table, float_dtype
from .._inference.features import Features
from .._inference.passes import Inference
from .._utils.randomness import generator
from .._utils.typing import Array, Matrix
from .rbm import LocalTraining, RBMTraining
from .settings import Job

_Answer = TypeVar("_Answer")
_SUBSAMPLE_ROWS = 1000


class Source(ABC):
    """All that a fit asks of its data. A cluster's source asks its shards."""

    header: Any  # something with the columns of X, which need have no rows

    @property
    @abstractmethod
    def names(self) -> Sequence[Any]: ...

    @abstractmethod
    def reduce(
        self,
        question: Callable[["LocalSource"], _Answer],
        merge: Callable[[_Answer, _Answer], _Answer],
        finish: Callable[[_Answer], Any] | None = None,
    ) -> Any:
        """Put a question to each shard, and merge and finish the answers there."""

    @abstractmethod
    def read(self, schema: Schema) -> Self:
        """Give the rows in a model's columns, which the methods below need."""

    @abstractmethod
    def training(self, job: Job) -> RBMTraining: ...

    @abstractmethod
    def above(self, layer: Inference, seed: int | None) -> Self:
        """Give the layer's hidden means, or with a ``seed`` its samples."""

    def subsample(self) -> Self:
        """Give fewer rows, if that saves time."""
        return self

    def load(self) -> Matrix | None:
        """Give all the rows, if they are in this process."""
        return None

    @property
    def is_weightless(self) -> bool:
        return False


@dataclass
class LocalSource(Source):
    """Rows in this process: in memory, or in a mapped file."""

    header: Any
    table: Table
    weights: Array
    validation: "LocalSource | None" = None
    is_blank: Array | bool = False  # rows without a cell, which teach an RBM nothing

    @cached_property
    def rows(self) -> Rows:
        return Rows.weighted(
            self.table.numbers, np.where(self.is_blank, 0, self.weights)
        )

    @property
    def validation_rows(self) -> Rows | None:
        return self.validation.rows if self.validation else None

    @property
    def names(self) -> Sequence[Any]:
        return self.table.names

    @property
    def is_weightless(self) -> bool:
        return not self.weights.any()

    def load(self) -> Matrix:
        return self.table.numbers[:]

    def dtype(self) -> np.dtype[np.floating]:
        return float_dtype(self.table.numbers)

    def statistics(self) -> ColumnStatistics:
        return ColumnStatistics.of(self.rows)

    def reduce(self, question: Any, merge: Any, finish: Any = None) -> Any:
        return finish(question(self)) if finish else question(self)

    def read(self, schema: Schema) -> Self:
        validation = self.validation and self.validation.read(schema)
        return replace(
            self, table=Table(schema.read(self.table, "train")), validation=validation
        )

    def training(self, job: Job) -> RBMTraining:
        return LocalTraining(job, self.rows, self.validation_rows)

    def above(self, layer: Inference, seed: int | None) -> Self:
        features: Any = Features(self.table.numbers, layer, seed)
        # The validation rows keep their means, so that the curve has no noise.
        validation = self.validation and self.validation.above(layer, None)
        table, header = Table(features), header_above(layer)
        return replace(self, header=header, table=table, validation=validation)

    def subsample(self) -> Self:
        rows = self.rows.some(_SUBSAMPLE_ROWS, generator(0))
        weights = np.bincount(rows.indices, rows.weights, len(self.weights))
        return replace(self, weights=weights)


def header_above(layer: Inference) -> Array:
    return np.empty((0, layer.model.hidden.size))
