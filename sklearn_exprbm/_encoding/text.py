"""Text that holds no categories: ids, and numbers or dates that cannot be read."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from .columns import ColumnError
from .levels import meaning, spelling

FEW_LEVELS = 10  # So few texts may be labels, even if they look like numbers or dates.
_ROWS_TO_TELL_IDS = 50
_AMOUNT = re.compile(
    r"[-+<>(]?[$€£]?\s*[-.,]?\d[\d.,'\s]*(e[-+]?\d+)?\s*([%$€£)]|[a-z]{1,3}\b)?", re.I
)
_BLANK = re.compile(r"\W*(n[/.]?[ad]|nan|nat|null|none|missing|unknown)?\W*", re.I)
_SHAPE_OF_DATE = re.compile(r".*(\d+\D{1,12}\d+\D{1,12}\d\d|(19|20)\d\d\b|\d:\d\d).*")
_OVERRIDE = "or give the column a category dtype"


def check_categories(tally: Counter[Any], name: Any) -> list[str]:
    """Refuse a column of text that holds no categories, or give any doubts about it."""
    levels, n_cells = [spelling(level) for level in tally], tally.total()
    blanks = [x for x in levels if _BLANK.fullmatch(x)]
    texts = [x for x in levels if x not in blanks]
    amounts = [x for x in texts if _AMOUNT.fullmatch(x)]
    dates = [x for x in texts if _SHAPE_OF_DATE.fullmatch(x)]
    are_amounts, are_dates = (len(x) > 0.8 * len(texts) for x in (amounts, dates))
    unreadable = [x for x in levels if isinstance(meaning(x), str)] or levels
    is_many, example = len(levels) > FEW_LEVELS, unreadable[0]
    if are_amounts and is_many and not isinstance(meaning(example), str):
        problem = f"holds numbers as text, such as {example!r}"
        raise ColumnError(name, f"{problem}. Convert the cells, {_OVERRIDE}")
    if are_amounts and (is_many or any("," in x for x in amounts)):
        raise unreadable_text(name, "numbers", example)
    if are_dates and is_many:
        raise unreadable_text(name, "dates", example)
    # Among a few rows, any column of many categories has few repeats. So the bar is set
    # where not even 50,000 categories would repeat so seldom.
    n_repeats = n_cells - len(levels)
    are_unique = n_repeats <= min(n_cells**2 / 100_000, n_cells / 10)
    problem = f"holds a different text in nearly every row, such as {levels[0]!r}"
    if are_unique and n_cells >= _ROWS_TO_TELL_IDS:
        raise ColumnError(name, f"{problem}. Drop it, {_OVERRIDE}")
    doubts = [problem] * (are_unique and is_many)
    if are_amounts:  # Among words, "?" or "none" may be a real answer.
        odd = blanks or [x for x in amounts if re.search(r"\.\d*[1-9]|[%$€£]", x)]
        doubts += [f"holds numbers as text, and {x!r} among them" for x in odd[:1]]
    elif are_dates:
        doubts.append(f"holds dates or times as text, such as {dates[0]!r}")
    elif marks := [x for x in blanks if x in ("", "NA", "NaN", "nan")]:
        doubts.append(f"holds {marks[0]!r}, which may mark a missing value")
    if alike := _spelt_alike(levels):
        doubts.append(f"has the levels {alike}, which look alike")
    return [
        f"Column {name!r} {doubt}. Each distinct text becomes a category. To silence "
        f"this warning, correct the cells {_OVERRIDE}."
        for doubt in doubts
    ]


def unreadable_text(name: Any, kind: str, example: Any) -> ColumnError:
    problem = f"holds {kind} as text, and {example!r} could not be read as one"
    return ColumnError(name, f"{problem}. Convert the cells, {_OVERRIDE}")


def check_header(names: Sequence[Any], frame: Any) -> list[str]:
    """Give any signs that the columns of a file were split in the wrong places."""
    first = str(names[0])
    if len(names) == 1 and re.search(r"\w[;\t|]\W*\w", first):
        return [f"X is the one column {first[:60]!r}. Was its separator misread?"]
    # If the rows have more fields than the header, pandas makes an index of them.
    index_names = getattr(getattr(frame, "index", None), "names", [])
    has_extra_fields = len(index_names) > 1 and not any(index_names)
    n_unnamed = sum(str(x).startswith(("Unnamed: ", "_duplicated_")) for x in names)
    if (has_extra_fields and len(names) <= 2) or n_unnamed > len(names) / 2:
        return [f"The header of X, which begins {first[:60]!r}, looks like a title."]
    return []


def _spelt_alike(levels: list[str]) -> list[str]:
    """Give the first levels that differ only by case, or that spell one number."""
    groups = defaultdict(list)
    for level in levels:
        groups[meaning(level)].append(level)
    return next((group for group in groups.values() if len(group) > 1), [])
