"""The user's ``X``, read as numbers and, if it is a frame, as typed columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._utils.typing import Array
from .columns import Column, ColumnError
from .frames import columns_of, names_of
from .matrix import AnyMatrix, as_dense, read_dense


@dataclass(frozen=True)
class Table:
    """Validated rows, which no codec has read yet."""

    numbers: AnyMatrix  # NaN marks a missing cell, and the columns of labels are zeros.
    frame: Any = None  # the DataFrame, or the array of text or objects
    library: str | None = None  # A matrix of numbers has none.
    labels: frozenset[int] = frozenset()  # These columns do not hold numbers.
    # Errors are gathered, so that one message can name every bad column.
    errors: dict[int, ColumnError] = field(default_factory=dict)
    _readings: dict[int, tuple[object, Array]] = field(default_factory=dict)

    @classmethod
    def of_columns(cls, frame: Any, library: str, marker: Any) -> Self:
        """Read a table whose columns may each have their own type."""
        columns = columns_of(frame, marker)
        numbers = np.zeros(frame.shape, order="F")
        labels = set()
        errors = {}
        are_single = set()
        for j, column in enumerate(columns):
            try:
                if column.type.is_numeric:
                    numbers[:, j] = check_finite(column.numbers(), column.name)
                    if column.type.kind != "boolean":  # Either float type suits these.
                        are_single.add(column.type.is_single)
                else:
                    labels.add(j)
                    numbers[column.codes < 0, j] = np.nan
            except ColumnError as error:
                errors[j] = error
        dtype = np.float32 if are_single == {True} else np.float64
        numbers = np.ascontiguousarray(numbers, dtype)
        table = cls(numbers, frame, library, frozenset(labels), errors)
        # These columns know the marker, and keep what they have worked out.
        vars(table)["columns"] = columns
        return table

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape

    @cached_property
    def names(self) -> Sequence[Any]:
        return names_of(self.frame) if self.library else range(self.shape[1])

    @cached_property
    def columns(self) -> list[Column]:
        return columns_of(self.frame) if self.library else []

    def column(self, j: int) -> Column:
        """Return one column, of a frame or of a matrix."""
        if self.library:
            return self.columns[j]
        numbers: Any = self.numbers  # An `Incomplete` can be read by column too.
        return Column(j, as_dense(numbers[:, [j]]).ravel())

    def read(self, j: int, reader: Callable[[Column], Array]) -> Array:
        """Apply a codec's method to a column, unless it was the last one to read it.

        A fit goes over its table several times, and labels and dates are slow to read.
        """
        last, numbers = self._readings.get(j, (None, None))
        if numbers is None or last != reader:
            numbers = reader(self.column(j))
            self._readings[j] = (reader, numbers)
        return numbers

    def find_missing(self, rows: slice | Array) -> Array:
        return np.isnan(read_dense(self.numbers, rows))


def check_finite(numbers: Array, name: Any) -> Array:
    if np.isinf(numbers).any():
        problem = "contains infinity. Replace it with a number, or with NaN"
        raise ColumnError(name, problem)
    return numbers
