"""The user's ``X``, read as numbers and, if it is a frame, as typed columns."""

from collections.abc import Sequence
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
    library: str | None = None
    marker: Any = np.nan
    labels: frozenset[int] = frozenset()  # These columns do not hold numbers.
    errors: dict[int, ColumnError] = field(default_factory=dict)

    @classmethod
    def of_columns(cls, frame: Any, library: str, marker: Any) -> Self:
        """Read a table whose columns may each have their own type."""
        columns, labels, errors = columns_of(frame, marker), set(), {}
        numbers, is_single = np.zeros(frame.shape, order="F"), []
        for j, column in enumerate(columns):
            try:
                if not column.is_numeric:
                    labels.add(j)
                    numbers[column.codes < 0, j] = np.nan
                    continue
                numbers[:, j] = check_finite(column.numbers(), column.name)
            except ColumnError as error:
                errors[j] = error
                continue
            if column.type.kind != "boolean":
                is_single.append(column.type.name.lower() == "float32")
        dtype = np.float32 if is_single and all(is_single) else np.float64
        numbers = np.ascontiguousarray(numbers, dtype)
        table = cls(numbers, frame, library, marker, frozenset(labels), errors)
        vars(table)["columns"] = columns  # They keep what they have worked out.
        return table

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape

    @cached_property
    def names(self) -> Sequence[Any]:
        return names_of(self.frame) if self.library else range(self.shape[1])

    @cached_property
    def columns(self) -> list[Column]:
        return columns_of(self.frame, self.marker) if self.library else []

    def column(self, j: int) -> Column:
        """Give one column, of a frame or of a matrix."""
        if self.library:
            return self.columns[j]
        numbers: Any = self.numbers  # An `Incomplete` can be read by column too.
        return Column(j, as_dense(numbers[:, [j]]).ravel())

    def find_missing(self, rows: slice | Array) -> Array:
        return np.isnan(read_dense(self.numbers, rows))


def check_finite(numbers: Array, name: Any) -> Array:
    if np.isinf(numbers).any():
        raise ColumnError(
            name, "contains infinity. Replace it with a number, or with NaN"
        )
    return numbers
