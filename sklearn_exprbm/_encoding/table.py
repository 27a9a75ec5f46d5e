"""The user's ``X``, taken apart into numbers and labels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._typing import Array, Matrix
from .blocks import as_dense, block_slices, read_rows
from .frames import adapter, library_of

_SPELT_NUMBER = re.compile(r"\s*[-+]?[$€£]?\s*\d[\d.,' ]*(e[-+]?\d+)?\s*%?\s*", re.I)
_SPELT_DATE = re.compile(r"\s*\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?")
_FEW_LEVELS, _MANY_LEVELS = 10, 40


@dataclass(frozen=True)
class Table:
    numbers: Matrix  # with NaN where a cell is missing, and zeros in columns of labels
    labels: dict[int, Array] = field(default_factory=dict)  # with None where missing
    frame: Any = None  # the DataFrame that it came from

    @classmethod
    def of_mixed_frame(cls, frame: Any) -> Self:
        library = adapter(library_of(frame))
        numbers, labels = np.zeros(frame.shape, order="F"), {}
        dtypes = set()
        for j, column in enumerate(library.columns(frame)):
            form = library.describe(column)
            if form.kind in ("time", "other"):
                held = (
                    "dates or times" if form.kind == "time" else f"{form.dtype} values"
                )
                raise ValueError(
                    f"Column {column.name!r} holds {held}. Turn them into numbers or "
                    "categories, or drop it."
                )
            if form.holds_labels:
                labels[j] = library.objects(column)
            else:
                numbers[:, j] = library.numbers(column)
                dtypes.add(form.dtype.lower())
        dtype = (
            np.float32 if dtypes - {"bool", "boolean"} == {"float32"} else np.float64
        )
        return cls(np.ascontiguousarray(numbers, dtype), labels, frame)

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape

    @property
    def names(self) -> Sequence[Any]:
        return range(self.shape[1]) if self.frame is None else list(self.frame.columns)

    def row_sums(self, start: int, stop: int) -> Array:
        blocks = (read_rows(self.numbers, rows) for rows in block_slices(*self.shape))
        sums = (block[:, start:stop].astype(np.float64).sum(axis=1) for block in blocks)
        return np.maximum(np.concatenate(list(sums)), 0)

    def values(self, column: int) -> list[Any]:
        """List a column's cells, with None for those that are missing."""
        if column in self.labels:
            return self.labels[column].tolist()
        numbers = as_dense(self.numbers[:, [column]]).ravel().tolist()
        return [x if x == x else None for x in numbers]

    def repeat(self, n: int) -> Self:
        """Make ``n`` copies of a single row."""
        library = library_of(self.frame)
        return type(self)(
            self.numbers[np.zeros(n, np.intp)],
            {j: np.repeat(values, n) for j, values in self.labels.items()},
            adapter(library).repeat(self.frame, n) if library else None,
        )


def check_text_is_categories(tally: Counter[Any], name: object) -> None:
    """Refuse names, ids, and numbers or dates that were read as text."""
    texts = [str(value) for value in tally]
    levels = set(texts)

    def most_are(pattern: re.Pattern[str]) -> bool:
        n_matches = sum(bool(pattern.fullmatch(level)) for level in levels)
        return len(levels) > _FEW_LEVELS and n_matches > 0.8 * len(levels)

    has_decimal_commas = any("," in level for level in levels) and all(
        map(_SPELT_NUMBER.fullmatch, levels)
    )
    share = len(levels) / max(tally.total(), 1)
    if most_are(_SPELT_DATE):
        problem = "dates written as text. Turn them into numbers"
    elif most_are(_SPELT_NUMBER) or has_decimal_commas:
        problem = (
            "numbers written as text. Convert them, as with read_csv's options for "
            "decimal marks and missing values"
        )
    elif (len(levels) >= _FEW_LEVELS and share > 0.9) or (
        len(levels) > _MANY_LEVELS and share > 0.5
    ):
        problem = (
            f"{len(levels)} different texts in {tally.total()} cells, like names or "
            "ids. Drop it"
        )
    else:
        return
    raise ValueError(
        f"Column {name!r} holds {problem}, or give it a category dtype if values such "
        f"as {texts[0]!r} really are categories."
    )
