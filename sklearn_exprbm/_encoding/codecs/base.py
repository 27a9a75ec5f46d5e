"""What a codec does, and the codec of columns that need no conversion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from ..._utils.typing import Array, Matrix, Uniform
from ...units import Categorical, Ordinal, Unit
from ..columns import Column, ColumnError
from ..table import check_finite


@dataclass(frozen=True)
class Codec:
    """Converts the columns of ``X`` from ``start`` to ``stop``, in both directions.

    On the way in, `read` turns a column's cells into numbers, and `expand` turns a
    block of those into the model's columns. On the way out, `means`, `samples` and
    `fills` turn the model's columns into numbers, and `write` turns those into cells.

    The fields are saved with the model, so they must be plain data.
    """

    start: int
    stop: int

    is_group: ClassVar[bool] = False  # All its columns of X share one unit.
    reads_numbers: ClassVar[bool] = False  # `read` must see numeric columns too.

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        """Its units and their numbers of columns, unless they are left to "auto"."""
        return []

    @property
    def width(self) -> int:
        """The number of the model's columns."""
        return sum(size for _, size in self.runs) or self.stop - self.start

    def serves(self, requested: Unit) -> bool:
        """Tell whether the codec's own units stand for the one that the user named.

        Labels have no order, so a category stands for an ordinal unit too. So do plain
        numbers, which are left with either unit only if their column is empty.
        """
        return isinstance(requested, Categorical | Ordinal)

    def extends(self, old: "Codec") -> bool:
        """Tell whether its first columns mean what those of an earlier codec did.

        That is so for a category too, since its new levels come last.
        """
        return type(self) is type(old)

    def visible_names(self, names: Sequence[Any]) -> Sequence[Any]:
        """Name the model's columns, given the names of all those of ``X``."""
        return names[self.start : self.stop]

    def read(self, column: Column) -> Array:
        """Return a number for each cell. A missing cell is NaN."""
        if column.type.kind == "time":
            raise time_error(column.name)
        return check_finite(column.numbers(), column.name)

    def expand(self, block: Matrix, names: Sequence[Any]) -> Matrix:
        """Return the model's columns. The block is a copy, which may be changed."""
        return block

    def means(self, values: Array, total: int | None) -> Array:
        """Return the numbers that the means of the model's columns stand for."""
        return values

    def samples(self, values: Array, uniform: Uniform) -> Array:
        """Return the numbers that drawn values stand for."""
        return self.means(values, None)

    def fills(self, means: Array) -> Array:
        """Return the numbers with which missing cells are filled."""
        return self.means(means, None)

    def write(self, numbers: Array, like: Column | None = None) -> Array:
        """Return the cells of one column, for a new table or to fill ``like``."""
        return numbers


@dataclass(frozen=True)
class Numbers(Codec):
    """A run of columns that the model takes as they are."""


def time_error(name: Any) -> ColumnError:
    cure = "Give it 'ordinal' units, or turn it into numbers"
    return ColumnError(name, f"holds dates or times. {cure}")
