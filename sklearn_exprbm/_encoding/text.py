"""Text that is no category: ids, numbers, dates, and a file that was read wrongly."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np
from dateutil import parser

from .clock import find_clocks
from .levels import meaning, spelling
from .report import Report, column_error
from .table import Table

_FEW_LEVELS, _MANY_LEVELS, _LEVELS_TO_TRY = 10, 40, 50
_LONGEST_DATE = 50
_NUMBER = re.compile(r"[-+]?[$€£]?\s*[.,]?\d[\d.,'\s]*(e[-+]?\d+)?\s*[%$€£]?", re.I)
_MISSING = re.compile(r"\W*(n[/.]?[ad]|nan|nat|null|none|missing|unknown)?\W*", re.I)
_YEAR = r"(?<!\d)(19|20)\d\d(?!\d)"
# The parser reads ranges such as "10-19" as days, and knows English months alone.
_SIGN_OF_TIME = re.compile(rf"{_YEAR}|\d:\d\d|\d\W?[a-z]{{3}}|[a-z]{{3}}\W?\d", re.I)
_DAY_AND_YEAR = re.compile(rf"\d\d?\D{{3,15}}{_YEAR}|{_YEAR}\D\d\d?\D\d\d?\D")
_QUANTITY = re.compile(r"[<>]?[-+]?[\d.]+ ?([^\W\d]{1,3}\.?)")
_OPTIONS = [
    ("na_values", "decimal"),
    ("null_values", "decimal_comma"),
]  # pandas, polars
_OVERRIDE = "give it a category dtype"


def check_categories(
    tally: Counter[Any], name: Any, library: str | None, report: Report
) -> None:
    """Refuse a column of text that holds no categories, or warn if it may not."""
    levels, n_cells = sorted(map(spelling, tally)), tally.total()
    is_many = len(levels) > _FEW_LEVELS
    others = [level for level in levels if not _NUMBER.fullmatch(level)]
    markers = [level for level in others if _MISSING.fullmatch(level)]
    nulls, decimal = _OPTIONS[library == "polars"]
    values = [level for level in levels if not _MISSING.fullmatch(level)]
    n_numbers = len(levels) - len(others)
    has_commas = others == markers and any("," in level for level in values)
    are_dates = _most_are(_is_date, values)

    if is_many and are_dates:
        problem = (
            "dates written as text. Turn them into numbers (a TabularRBM takes dates, "
            "as a dtype or all in one usual spelling)"
        )
        if odd := _find_odd_dates(tally):
            problem += f", or mend those unlike the rest, such as {odd[:3]}"
    elif has_commas or (is_many and n_numbers > 0.8 * len(levels)):
        cure = f"read_csv's option {decimal}"
        if others:
            as_written = sorted(str(x) for x in tally if spelling(x) in others[:5])
            cure = f"read_csv's {nulls}={as_written}, or its option {decimal}"
        problem = f"numbers written as text. Convert them, as with {cure}"
    elif (len(levels) >= _FEW_LEVELS and len(levels) > 0.9 * n_cells) or (
        len(levels) > max(_MANY_LEVELS, 0.5 * n_cells)
    ):
        problem = (
            f"{len(levels)} different texts in {n_cells} cells, like names or ids. "
            "Drop it"
        )
    else:
        doubts = []
        if are_dates or _most_are(_may_be_time, values):
            doubts.append(
                f"holds dates or times such as {values[0]!r}, each of which is taken "
                "for a category. Turn them into numbers"
            )
        if marks := _find_missing_marks(tally, n_numbers > len(values) / 2):
            held = f"numbers and {marks}" if n_numbers else str(marks)
            doubts.append(
                f"holds {held}, which are taken for categories. If those mark missing "
                f"values, use read_csv's {nulls}={marks}"
            )
        elif _are_measurements(levels):
            doubts.append(
                f"holds numbers such as {levels[0]!r} as text, each of which is taken "
                "for a category. Convert them"
            )
        if alike := _spelt_alike(levels):
            doubts.append(
                f"has the separate levels {alike}, which look alike. Respell them"
            )
        report.warnings += [f"Column {name!r} {x}, or {_OVERRIDE}." for x in doubts]
        return
    raise column_error(
        name,
        f"holds {problem}, or {_OVERRIDE} if values such as "
        f"{str(next(iter(tally)))!r} really are categories",
    )


def check_layout(table: Table, report: Report) -> None:
    """Look for the marks of a wrong separator, and of a title above the header."""
    first, *rest = names = [str(name) for name in table.names]
    # With more fields in the rows than in the header, pandas makes an index of them.
    index = getattr(table.frame, "index", None)
    has_extra_fields = index is not None and index.nlevels > 1 and not any(index.names)
    if not rest and (table.labels or has_extra_fields):
        cells = [str(x) for x in table.labels.get(0, [])[:_LEVELS_TO_TRY] if x]
        for mark in (mark for mark in ";\t|," if mark in first):
            if has_extra_fields or 2 * sum(mark in x for x in cells) > len(cells):
                report.errors[0] = (
                    f"X is one column of text, {first[:60]!r}, so its file was read "
                    f"with the wrong separator. Tell read_csv that it is {mark!r}."
                )
                return
    is_unnamed = [x.startswith(("Unnamed: ", "_duplicated_")) for x in names]
    # The real header then makes text of every column, and of the index.
    has_text_index = (
        index is not None
        and not any(index.names)
        and len(index)
        and all(isinstance(x, str) for x in np.ravel(np.array(index[0], object)))
    )
    is_titled = sum(is_unnamed) > len(names) / 2 or (
        has_extra_fields and has_text_index
    )
    if has_text_index and rest and table.find_missing(slice(1000))[:, -1].all():
        report.hints.append(
            "X has an index of text and an empty last column. If each row of its file "
            "ends in a separator, the columns are shifted: use index_col=False."
        )
    elif is_titled and len(table.labels) > len(names) / 2:
        report.hints.append(
            f"The header of X, which begins {first[:60]!r}, looks like a title. If so, "
            "make read_csv skip the rows above the real header."
        )


def _find_missing_marks(tally: Counter[Any], is_numeric: bool) -> list[str]:
    """Among words, "?" or "none" may be a real answer, but blanks and "NA" are not."""
    marks = sorted(str(x) for x in tally if _MISSING.fullmatch(spelling(x)))
    return [x for x in marks if is_numeric or spelling(x) in ("", "NA", "NaN", "nan")]


def _are_measurements(levels: list[str]) -> bool:
    """Tell whether they are mostly fractions, prices, or many numbers with one unit."""
    numbers = [
        x for x in levels if _NUMBER.fullmatch(x) and re.search(r"\.\d*[1-9]|[%$€£]", x)
    ]
    units = Counter(m[1] for x in levels if (m := _QUANTITY.fullmatch(x)))
    has_one_unit = max(units.values(), default=0) > max(_FEW_LEVELS, 0.8 * len(levels))
    return len(numbers) > len(levels) / 2 or has_one_unit


def _most_are(test: Callable[[str], bool], levels: list[str]) -> bool:
    tried = levels[:: len(levels) // _LEVELS_TO_TRY + 1]
    return sum(map(test, tried)) > 0.8 * len(tried)


def _parse(text: str, default: datetime) -> datetime | None:
    if len(text) > _LONGEST_DATE or not isinstance(meaning(text), str):
        return None
    try:
        return parser.parse(text, default=default, ignoretz=True)
    except (ValueError, ArithmeticError):
        return None


def _is_date(text: str) -> bool:
    """Tell whether it gives the year, month and day, so that no default shows."""
    found = _parse(text, datetime(2000, 1, 1))
    return found is not None and found == _parse(text, datetime(2004, 3, 3))


def _may_be_time(text: str) -> bool:
    is_parsed = _SIGN_OF_TIME.search(text) and _parse(text, datetime(2000, 1, 1))
    return bool(is_parsed or _DAY_AND_YEAR.fullmatch(text))


def _spelt_alike(levels: list[str]) -> list[str]:
    """Give the first levels that differ only by case, or spell one number."""
    groups = defaultdict(list)
    for level in levels:
        groups[meaning(level)].append(level)
    return next((group for group in groups.values() if len(group) > 1), [])


def _find_odd_dates(tally: Counter[Any]) -> list[str]:
    """Give the texts that fail in the spelling which reads the most of them."""
    texts = [x for x in tally if isinstance(x, str)]
    clocks = dict.fromkeys(clock for x in texts[:3] for clock in find_clocks(x))
    failures = ([x for x in texts if not clock.reads(x)] for clock in clocks)
    return min(failures, key=len, default=[])
