"""Text that holds no categories: ids, and numbers or dates that cannot be read."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from .columns import ColumnError
from .levels import meaning, spelling

# These three are round numbers, and are not critical.
FEW_LEVELS = 10  # So few texts may be labels, even if they look like numbers or dates.
_ROWS_TO_TELL_IDS = 50
_MOST = 0.8  # A column is of some kind if over this share of its levels are.

# An amount is a number, perhaps with a bound, a currency, separators or a short unit.
_AMOUNT = re.compile(
    r"[-+<>(]?[$€£]?\s*[-.,]?\d[\d.,'\s]*(e[-+]?\d+)?\s*([%$€£)]|[a-z]{1,3}\b)?", re.I
)
# Among amounts, these show measurements rather than codes such as "1", "2" and "3+".
_MEASUREMENT = re.compile(r"\.\d*[1-9]|[%$€£]")
_BLANK = re.compile(r"\W*(n[/.]?[ad]|nan|nat|null|none|missing|unknown)?\W*", re.I)
# A date has three numbers, or a month and two numbers, or a recent year, or a time.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d+\D{{1,12}}|{_MONTH}\W+)\d+\D{{1,12}}\d\d|\d\W?{_MONTH}\W?\d\d"
    r"|(19|20)\d\d\b|\d:\d\d",
    re.I,
)
_TWO_DIGIT_YEAR = re.compile(r"(?!.*\d{4})(\w+[-/., ]+){2}\d\d\b")
_OVERRIDE = "or give the column a category dtype"


def check_categories(tally: Counter[Any], name: Any) -> list[str]:
    """Refuse a column of text that holds no categories, or return any warnings."""
    levels = [spelling(level) for level in tally]
    is_many = len(levels) > FEW_LEVELS
    blanks = list(filter(_BLANK.fullmatch, levels))
    texts = [x for x in levels if x not in blanks]
    amounts = list(filter(_AMOUNT.fullmatch, texts))
    dates = list(filter(_DATE.search, texts))
    are_amounts = len(amounts) > _MOST * len(texts)
    are_dates = len(dates) > _MOST * len(texts)
    example = next((x for x in levels if isinstance(meaning(x), str)), None)

    if are_amounts and is_many and example is None:
        problem = f"holds numbers as text, such as {levels[0]!r}"
        raise ColumnError(name, f"{problem}. Convert the cells, {_OVERRIDE}")
    if are_dates and is_many and all(map(_TWO_DIGIT_YEAR.match, dates)):
        raise ambiguous_dates(name, dates[0])
    if are_amounts and (is_many or any("," in x for x in amounts)):
        raise unreadable_text(name, "numbers", example)
    if are_dates and is_many:
        # The format was sought in the longest text, so that is the one at fault.
        raise unreadable_text(name, "dates", max(levels, key=len))

    doubts = []
    if _are_unique(tally):
        problem = f"holds a different text in nearly every row, such as {levels[0]!r}"
        if tally.total() >= _ROWS_TO_TELL_IDS:
            raise ColumnError(name, f"{problem}. Drop it, {_OVERRIDE}")
        if is_many:
            doubts.append(problem)
    if are_amounts:
        if odd := blanks or list(filter(_MEASUREMENT.search, amounts)):
            doubts.append(f"holds numbers as text, and {odd[0]!r} among them")
    elif are_dates:
        doubts.append(f"holds dates or times as text, such as {dates[0]!r}")
    # Among words, other blanks such as "?" or "none" may be real answers.
    elif marks := [x for x in blanks if x in ("", "NA", "NaN", "nan")]:
        doubts.append(f"holds {marks[0]!r}, which may mark a missing value")
    if alike := _spelt_alike(levels):
        doubts.append(f"has the levels {alike}, which look alike")
    return [
        f"Column {name!r} {doubt}. Each distinct text becomes a category. To silence "
        f"this warning, correct the cells {_OVERRIDE}."
        for doubt in doubts
    ]


def _are_unique(tally: Counter[Any]) -> bool:
    """Tell whether values repeat too seldom to be categories.

    Among a few rows, any column of many categories has few repeats: ``n`` draws from
    ``k`` equally likely levels have about ``n**2 / (2 * k)``. So the bar is set where
    not even 50,000 levels would repeat so seldom, and at most at a tenth of the rows.
    """
    n_cells = tally.total()
    return n_cells - len(tally) <= min(n_cells**2 / 100_000, n_cells / 10)


def _spelt_alike(levels: list[str]) -> list[str]:
    """Return the first levels that differ only by case, or that spell one number."""
    groups = defaultdict(list)
    for level in levels:
        groups[meaning(level)].append(level)
    return next((group for group in groups.values() if len(group) > 1), [])


def unreadable_text(name: Any, kind: str, example: Any) -> ColumnError:
    problem = f"holds {kind} as text, and {example!r} could not be read as one"
    return ColumnError(name, f"{problem}. Convert the cells, {_OVERRIDE}")


def ambiguous_dates(name: Any, example: str) -> ColumnError:
    problem = f"holds dates such as {example!r}, which can be read in two ways"
    return ColumnError(name, f"{problem}. Convert it to a date dtype")


def check_header(names: Sequence[Any], frame: Any) -> list[str]:
    """Return any signs that the columns of a file were split in the wrong places."""
    first = str(names[0])
    if len(names) == 1 and re.search(r"\w[;\t|]\W*\w", first):
        return [f"X is the one column {first[:60]!r}. Was its separator misread?"]
    # If the rows have more fields than the header, pandas makes an index of them.
    index_names = getattr(getattr(frame, "index", None), "names", [])
    has_extra_fields = len(index_names) > 1 and not any(index_names)
    # pandas and polars invent these names for the empty fields of a header.
    n_unnamed = sum(str(x).startswith(("Unnamed: ", "_duplicated_")) for x in names)
    if (has_extra_fields and len(names) <= 2) or n_unnamed > len(names) / 2:
        return [f"The header of X, which begins {first[:60]!r}, looks like a title."]
    return []
