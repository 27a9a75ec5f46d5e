"""Training rows, wherever they are kept."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from . import _validation as valid
from ._encoding import Census, ColumnStatistics, FrameForm, Rows, Schema, Table
from ._features import Features
from ._inference import Inference, float_dtype
from ._layer import Placement
from ._training import Job, LocalTraining, Training
from ._typing import Array, MatrixLike


class Source(ABC):
    """All that a fit asks of its data."""

    header: Any  # something with the columns of X, which need have no rows

    @property
    @abstractmethod
    def names(self) -> Sequence[Any]: ...

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[np.floating]: ...

    @abstractmethod
    def learn_schema(self, asked: Sequence[Placement], is_chunk: bool) -> Schema: ...

    @abstractmethod
    def frame_form(self, earlier: FrameForm | None) -> FrameForm | None:
        """Describe a frame, or revise an ``earlier`` description."""

    @abstractmethod
    def expand(self, schema: Schema) -> Self:
        """Give the rows in a model's columns, which the methods below need."""

    @abstractmethod
    def statistics(self) -> ColumnStatistics: ...

    @abstractmethod
    def training(self, job: Job) -> Training: ...

    @abstractmethod
    def above(self, layer: Inference, seed: int | None) -> Self:
        """Give the layer's hidden means, or with a ``seed`` its samples."""


@dataclass
class LocalSource(Source):
    """Rows in this process: in memory, or in a mapped file."""

    header: Any
    table: Table
    weights: Array

    @cached_property
    def rows(self) -> Rows:
        return Rows.weighted(self.table.numbers, self.weights)

    @property
    def names(self) -> Sequence[Any]:
        return self.table.names

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return float_dtype(self.table.numbers)

    def census(self, asked: Sequence[Placement]) -> Census:
        return Census.of(self.table, asked, np.flatnonzero(self.weights))

    def learn_schema(self, asked: Sequence[Placement], is_chunk: bool) -> Schema:
        return Schema.learn(self.census(asked), asked, is_chunk)

    def frame_form(self, earlier: FrameForm | None) -> FrameForm | None:
        return earlier.after(self.table) if earlier else FrameForm.of(self.table)

    def expand(self, schema: Schema) -> Self:
        return replace(self, table=Table(schema.expand(self.table)))

    def statistics(self) -> ColumnStatistics:
        return ColumnStatistics.of(self.rows)

    def training(self, job: Job) -> Training:
        return LocalTraining(job, self.rows)

    def above(self, layer: Inference, seed: int | None) -> Self:
        features: Any = Features(self.table.numbers, layer, seed)
        return type(self)(header_above(layer), Table(features), self.weights)


def header_above(layer: Inference) -> Array:
    return np.empty((0, layer.model.hidden.size))


def open_source(
    estimator: BaseEstimator, X: MatrixLike, sample_weight: Any, reset: bool
) -> Source:
    """Validate training data, and note or check its columns on the estimator."""
    if isinstance(X, Source):
        validate_data(estimator, X.header, reset=reset, skip_check_array=True)
        return X
    table = valid.check_table(estimator, X, reset=reset)
    return LocalSource(X, table, valid.check_weights(sample_weight, table.shape[0]))


def is_weightless(source: Source) -> bool:
    return isinstance(source, LocalSource) and not source.weights.any()
