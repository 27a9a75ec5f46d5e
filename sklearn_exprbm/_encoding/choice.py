"""Choosing the codec of one column, from a tally of its values."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._utils.typing import Array
from ..units import Categorical, Ordinal, Unit
from .codecs import Binned, Category, Codec, Dates
from .codecs.base import time_error
from .codecs.category import merge_spellings
from .columns import ColumnError
from .dtypes import ColumnType
from .text import check_categories

# These are round numbers, and are not critical.
ROWS_TO_SETTLE = 50  # A stream's bins are learned anew until they have this many rows.
_MAX_INTEGER_LABELS = 1000
_VALUES_TO_TELL_DATES = 20


@dataclass(frozen=True)
class CodecChooser:
    """One column's values, and the limits on what the model may keep of them."""

    position: int
    name: Any
    type: ColumnType
    tally: Counter[Any]
    min_frequency: int  # These three are explained in `learning.Options`.
    min_number_frequency: int
    is_chunk: bool
    warnings: list[str]  # Any doubts about the column are added to this.

    def revise(self, old: Codec, was_empty: bool, unit: Unit | None) -> Codec | None:
        """Return the codec for the rows that ``old`` has seen and these together.

        ``unit`` is the one that the column should get, or None if that is left open.
        A result of None leaves the column to be read as plain numbers.
        """
        if isinstance(old, Category):
            later = self.learn(Categorical())
            return old.extended(later) if isinstance(later, Category) else old
        if not isinstance(old, Binned) or (was_empty and self.tally):
            return self.learn(unit)

        # Other bins would make the weights useless, so only poor ones are replaced.
        n_rows = old.bins.distribution.counts.sum()
        is_poor = n_rows < ROWS_TO_SETTLE or len(old.bins.shares) == 1
        is_same_kind = self.type.is_numeric or isinstance(old, Dates)
        if not (is_poor and is_same_kind and self.tally):
            return old
        both = replace(self, tally=old.tally() + self.tally, warnings=[])
        new = both.learn(old.requested)
        return new if type(new) is type(old) else old

    def learn(self, unit: Unit | None) -> Codec | None:
        """Return the codec for these rows alone, or None for plain numbers."""
        tally = self.tally
        if tally.total() < self.min_frequency:  # Even their mean would show the values.
            tally = Counter()
        takes_labels = isinstance(unit, Categorical | Ordinal)
        if tally and self.type.kind == "time" and not takes_labels:
            raise time_error(self.name)
        if tally and self.type.kind == "other":
            problem = f"holds {self.type.dtype} values. Convert it, or drop it"
            raise ColumnError(self.name, problem)

        # In a stream, declared levels stay labels even if this chunk has none of them.
        is_declared = self.is_chunk and self.type.categories
        if isinstance(unit, Ordinal) and not is_declared:
            codec = self._learn_bins(tally, unit)
            if codec:
                return codec
        if takes_labels or (unit is None and self.type.is_label):
            return self._learn_category(tally, unit)
        return None

    @property
    def _keeps_all(self) -> bool:
        """Whether later chunks may add to values that need not be kept secret."""
        return self.is_chunk and self.min_frequency == 1

    def _learn_bins(self, tally: Counter[Any], unit: Ordinal) -> Binned | None:
        """Return the codec of numbers or dates, or None if the values are labels."""
        least = self.min_number_frequency
        if self._keeps_all and tally.total() < ROWS_TO_SETTLE:
            least = 1  # Later chunks must be able to add to these counts.
        if tally and self.type.kind in ("time", "text"):
            return Dates.from_cells(self.position, self.name, tally, unit, least)
        if tally and not self.type.is_numeric:
            return None
        numbers = np.array(list(tally), float)
        # A few integers that are too long for floats to tell apart can only be labels.
        if len(set(numbers)) < len(tally) <= _MAX_INTEGER_LABELS:
            return None
        if len(numbers) >= _VALUES_TO_TELL_DATES and _look_like_dates(numbers):
            self.warnings.append(
                f"Column {self.name!r} holds numbers such as {numbers[0]:.0f}, which "
                "look like dates. Convert it to a date dtype, or new values in it will "
                "not be dates."
            )
        return Binned.learn(self.position, tally, unit, least)

    def _learn_category(self, tally: Counter[Any], unit: Unit | None) -> Codec | None:
        declared = self.type.categories
        if not declared:
            tally = merge_spellings(tally)
        # A user who asks for a category, by a unit or by a dtype, is not doubted.
        if tally and self.type.kind == "text" and not isinstance(unit, Categorical):
            self.warnings.extend(check_categories(tally, self.name))
        # A later chunk may bring the declared levels that the first one lacks.
        least = 0 if self._keeps_all and declared else self.min_frequency
        return Category.learn(self.position, tally, declared, least)


def _look_like_dates(numbers: Array) -> bool:
    """Tell whether all the numbers read as YYYYMMDD, in the years 1800 to 2199."""
    return bool(
        1800_00_00 < numbers.min() <= numbers.max() < 2200_00_00
        and np.isin(numbers // 100 % 100, range(1, 13)).all()
        and np.isin(numbers % 100, range(1, 32)).all()
    )
