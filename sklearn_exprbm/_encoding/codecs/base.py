"""What a codec does, and what it learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from ..._utils.typing import Array, Matrix
from ...units import Unit
from ..encoder import Encoder
from ..frames import ColumnType
from ..report import Report
from ..table import Table


class Candidate(NamedTuple):
    """Columns that a codec is offered, because of their dtype or their unit."""

    codec: "type[Codec]"
    columns: tuple[int, ...]
    unit: Unit | None  # if the user named it


class Summary(NamedTuple):
    """What codecs are learned from. Those of a table's shards can be merged."""

    names: Sequence[Any]
    library: str | None  # of a frame
    types: Sequence[ColumnType]  # of a frame's columns
    parts: dict[Candidate, Any]  # what each codec's `summarize` gave
    report: Report
    missing: Array  # a fingerprint of each column's missing cells, if they are modelled
    is_complete: bool = True  # or else later chunks may bring new values

    def merge(self, other: Self) -> Self:
        # A column of objects passes for one of real numbers in a shard that has none.
        pairs = zip(self.types, other.types, strict=True)
        types = [theirs if ours.kind == "real" else ours for ours, theirs in pairs]
        parts = self.parts | other.parts
        for key in self.parts.keys() & other.parts.keys():
            parts[key] = self.parts[key] + other.parts[key]
        return self._replace(
            types=types,
            parts=parts,
            report=self.report.merge(other.report),
            missing=self.missing + other.missing,
        )


@dataclass(frozen=True)
class Codec:
    """Converts the columns of ``X`` from ``start`` to ``stop``, in both directions.

    On the way in, `read` turns a whole table's cells into numbers, and `expand` turns a
    block of those into the model's columns. On the way out, `means`, `samples` and
    `fills` turn the model's columns into cells. The defaults change nothing.

    The fields are saved with the model, so they must be plain data.
    """

    start: int
    stop: int

    dtype_kinds: ClassVar[tuple[str, ...]] = ()  # is offered columns of these kinds
    unit_type: ClassVar[type[Unit] | None] = None  # and those that are given this unit
    ordinal_kinds: ClassVar[
        tuple[str, ...]
    ] = ()  # and these, if they are to be ordinal
    is_group: ClassVar[bool] = False  # all at once, rather than one by one

    @classmethod
    def summarize(cls, table: Table, columns: Sequence[int], rows: Array) -> Any:
        """Give what `learn` needs of these rows, in a form that ``+`` merges."""
        raise NotImplementedError

    @classmethod
    def learn(
        cls, candidate: Candidate, summary: Summary, report: Report
    ) -> Self | None:
        """Make the codec, or decline the columns, or raise a `ColumnError`."""
        raise NotImplementedError

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        """Its units and their numbers of columns, unless they are left to "auto"."""
        return []

    @property
    def width(self) -> int:
        """The number of the model's columns."""
        return sum(size for _, size in self.runs) or self.stop - self.start

    def serves(self, asked: Unit) -> bool:
        """Tell whether the codec's own unit is the ``asked`` one."""
        return type(asked) is self.unit_type

    def visible_names(self, names: Sequence[Any]) -> Sequence[Any]:
        return names[self.start : self.stop]

    def read(self, table: Table, report: Report) -> dict[int, Array]:
        """Give numbers for the columns whose ``table.numbers`` will not do.

        A value that was not seen in ``fit`` is NaN, and is noted in the ``report``.
        """
        cells = {}
        for j in table.labels_in(self.start, self.stop):
            with report.collect(j):
                cells[j] = self._parse(table, j, report)
        return cells

    def _parse(self, table: Table, column: int, report: Report) -> Array:
        return table.parse(column)

    def expand(self, block: Matrix, names: Sequence[Any]) -> Matrix:
        """Give the model's columns. The block is a copy, which may be changed."""
        return block

    def means(self, values: Array, total: int | None) -> Array:
        """Give the cells that the means of the model's columns stand for."""
        return values

    def samples(self, values: Array, context: "SampleContext") -> Array:
        """Give the cells that drawn values stand for."""
        return self.means(values, None)

    def fills(self, means: Array) -> Array:
        """Give what missing cells are filled with."""
        return self.means(means, None)

    def with_given(self, cells: Array, table: Table, rows: Array) -> Array:
        """Put a table's known cells among drawn objects, if clamping has not."""
        return cells

    def spellings(self, table: Table) -> dict[Any, Any]:
        """Give a frame's own way of writing those `fills` that it already holds."""
        return {}

    def is_outgrown(self, x: Array) -> bool:
        """Tell whether later training cells mostly lie beyond what the codec holds."""
        return False

    def has_values(self, column: int) -> bool:
        """Tell whether the training rows showed any value for a column of ``X``."""
        return True

    def totals(self, rows: Table | int, total: int | None) -> list[Array]:
        """Give what counts must add up to, in a table's rows or in so many new ones."""
        return []


class SampleContext(NamedTuple):
    """How samples are made to look like the training data."""

    encoder: Encoder
    columns: slice  # the codec's own, among the encoder's
    is_frame: bool
    is_exact: bool  # the draws are from the model's own distribution
    rng: Any
