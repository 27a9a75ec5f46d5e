"""What is wrong with the columns, gathered so that one message can say all of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self


class ColumnError(ValueError):
    """A column cannot be used. The message names it, and says what would cure it."""


@dataclass
class Report:
    """The findings of the codecs, as they learn from a table or read it."""

    errors: dict[int, str] = field(default_factory=dict)  # by column
    hints: list[str] = field(default_factory=list)  # that the file was read wrongly
    warnings: list[str] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)  # values that are no level
    unused: list[str] = field(default_factory=list)  # levels that no training row had

    @contextmanager
    def collect(self, column: int) -> Iterator[None]:
        """Note a column's error, and go on to the next column."""
        try:
            yield
        except ColumnError as error:
            self.errors.setdefault(column, str(error))

    def merge(self, other: Self) -> Self:
        """Join what two shards found before any codec was learned."""
        return type(self)(other.errors | self.errors, self.hints or other.hints)

    def raise_errors(self) -> None:
        """Refuse every bad column at once, after the hints, which may say why."""
        errors = [self.errors[j] for j in sorted(self.errors)]
        if errors:
            raise ValueError("\n".join([*self.hints, *errors]))


def column_error(name: Any, problem: str) -> ColumnError:
    return ColumnError(f"Column {name!r} {problem}.")
