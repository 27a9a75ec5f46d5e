"""Dates, times and durations as seconds, and back in the form that they came in."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from .._utils.typing import Array
from .levels import meaning

DAY = 86400
_EPOCH = datetime(1970, 1, 1)
_LAST_SECOND = (datetime.max.replace(microsecond=0) - _EPOCH).total_seconds()

# This finds an offset from UTC at the end of a text, or of a format. PostgreSQL writes
# only its hours, which must not be confused with the day of 2021-02-03.
_OFFSET = re.compile(r"(?<=[\dSMf ])(Z|[+-]\d\d:?\d\d|(?<!-\d\d)[+-]\d\d)$")
_NANOSECONDS = re.compile(r"(?<=:\d\d\.\d{6})\d+")
# These three read texts and formats in which each name has become its directive.
_TIME_OR_END = re.compile(r"%[HI](\W?%[MSf])*|$")
_AFTER_TIME = re.compile(r"(?<=\d)(\s?%p| UTC| GMT)+")
_AROUND_FIELDS = re.compile(r"(%[Aa][., ]+|)((?:%[Bb]|[-/.,: T\d])+?)((?:\s?%[Aa])? ?)")

# Python and pandas read and write names in the language of the process's locale. So
# they are shown only numbers, and the English names are exchanged here.
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_NAMES = {
    "%B": _MONTHS,
    "%b": tuple(name[:3] for name in _MONTHS),
    "%A": _DAYS,
    "%a": tuple(name[:3] for name in _DAYS),
    "%p": ("AM", "PM"),
}
_AS_DIRECTIVES = {
    name.lower(): directive for directive, names in _NAMES.items() for name in names
}
# The brackets keep a month's number apart from the digits beside it, as in 1Jan2021.
_AS_NUMBERS = {
    name.lower(): f"<{number}>" if directive in ("%B", "%b") else ""
    for directive, names in _NAMES.items()
    for number, name in enumerate(names, 1)
}

# pandas guesses only whole dates. So a time of day borrows a date, and a month borrows
# a day. Each entry has the padded text, and a pattern that cuts its format back.
_PADDINGS = {
    "{}": r"(.*%Y.*%m.*|.*%m.*%Y.*)",
    "2011-11-11 {}": r"%Y-%m-%d (%H:%M.*)",
    "11 {}": r"%d ( ?%m\W+%Y)",
    "{} 11": r"(%Y\W+%m ?) %d",
}


class Clock(NamedTuple):
    """How a column holds its times.

    A time counts as the seconds since 1970 on the wall clock of the column's zone, so
    that the weekday and the time of day can be read from that number.
    """

    form: str  # "datetime", "date", "time", "timedelta", or a format for `strptime`
    zone: str | float | None = None  # a name, or an offset in seconds

    @property
    def is_text(self) -> bool:
        return "%" in self.form

    @property
    def has_days(self) -> bool:
        return self.form in ("datetime", "date") or "%y" in self.form.lower()

    def read(self, cells: Sequence[Any]) -> Array:
        """Return seconds. A cell of another kind or spelling raises ``ValueError``."""
        return np.array([self._seconds(cell) for cell in cells], float)

    def cell(self, seconds: float, like: "Clock | None" = None) -> Any:
        """Write a time in this clock's form, or in that of another."""
        form, zone = like or self
        if form == "timedelta":
            return timedelta(seconds=seconds)
        # As a float, the last microsecond of the year 9999 rounds into the next year.
        moment = _EPOCH + timedelta(seconds=min(seconds, _LAST_SECOND))
        if target := as_tzinfo(zone):
            moment = moment.replace(tzinfo=as_tzinfo(self.zone) or target)
            # This goes by way of UTC, since the wall clock skips an hour in spring.
            with suppress(OverflowError):
                moment = moment.astimezone(UTC).astimezone(target)
        if "%" in form:
            return _format(moment, form)
        return moment if form == "datetime" else getattr(moment, form)()

    def _seconds(self, cell: Any) -> float:
        moment = cell
        if isinstance(cell, str):
            moment = self._parse(cell)
        elif isinstance(cell, np.datetime64):
            moment = cell.astype("M8[us]").item()

        if self.form == "timedelta":
            if isinstance(moment, timedelta):
                return moment.total_seconds()
        elif isinstance(moment, date if self.has_days else time):
            return self._wall_clock(moment)
        raise ValueError(f"{cell!r} is another kind of time")

    def _wall_clock(self, moment: date | time) -> float:
        if isinstance(moment, time):
            moment = datetime.combine(_EPOCH, moment)
        elif not isinstance(moment, datetime):
            moment = datetime.combine(moment, time())
        if moment.tzinfo and self.zone is not None:
            with suppress(OverflowError):  # A placeholder in the year 1 or 9999 stays.
                moment = moment.astimezone(as_tzinfo(self.zone))
        # This makes a plain datetime, as a pandas Timestamp overflows in a difference.
        return (datetime.combine(moment.date(), moment.time()) - _EPOCH).total_seconds()

    def _parse(self, cell: str) -> datetime | time:
        text = _NANOSECONDS.sub("", cell.strip())
        with suppress(ValueError):
            if not self.is_text:
                return (datetime if self.has_days else time).fromisoformat(text)
            moment = _parse(text, self.form)
            return moment if self.has_days else moment.time()
        raise ValueError(f"{cell!r} cannot be read")


def _parse(text: str, form: str) -> datetime:
    """Call ``strptime`` in a way that reads English names in any locale."""
    form = re.sub("%[Aap]", "", form)
    form = re.sub("%[Bb]", "<%m>", form)
    if _OFFSET.search(form):
        form = _OFFSET.sub("%z", form)
        text = _OFFSET.sub(_with_minutes, text)
    if "." not in text:  # A time on the second is often written without its fraction.
        form = form.replace(".%f", "")
    moment = datetime.strptime(_replace_words(text, _AS_NUMBERS), form)
    is_afternoon = "%I" in form and "pm" in text.lower()
    return moment + timedelta(hours=12) if is_afternoon else moment


def _with_minutes(offset: re.Match[str]) -> str:
    """Write an offset as ``strptime`` needs it."""
    return offset[0].replace("Z", "+00").ljust(len("+0000"), "0")


def _format(moment: datetime, form: str) -> str:
    """Call ``strftime`` in a way that writes English names in any locale."""
    positions = {"b": moment.month - 1, "a": moment.weekday(), "p": moment.hour // 12}
    for directive, names in _NAMES.items():
        form = form.replace(directive, names[positions[directive[1].lower()]])
    # Some platforms would write an early year with fewer digits.
    return moment.strftime(form.replace("%Y", f"{moment.year:04}"))


def _replace_words(text: str, words: Mapping[str, str]) -> str:
    return re.sub("[A-Za-z]+", lambda word: words.get(word[0].lower(), word[0]), text)


def find_clocks(cells: Sequence[Any]) -> list[Clock]:
    """Return the clocks that may read some cells. The caller must try them on all.

    The longest text is the example, as it is the likeliest to show every field.
    """
    example = max(cells, key=lambda x: isinstance(x, str) and len(x), default=None)
    if isinstance(example, datetime):
        return [Clock("datetime", zone_of(example))]
    if not isinstance(example, str):
        kinds = (date, time, timedelta)
        return [Clock(kind.__name__) for kind in kinds if isinstance(example, kind)]

    # The offset stays in the format as it is spelt, so that it is written back so.
    text = example.strip()
    offset = _OFFSET.search(text)
    forms = _guess_formats(text[: offset.start()]) if offset and ":" in text else []
    if not (offset and forms):  # The end of 08:29 01-01-2021 only looks like an offset.
        return [Clock(form) for form in _guess_formats(text)]
    with suppress(ValueError):
        zone = zone_of(datetime.strptime(_with_minutes(offset), "%z"))
        return [Clock(form + offset[0], zone) for form in forms]
    return []


def _guess_formats(text: str) -> list[str]:
    """Return the formats of a text, with the month first and with the day first."""
    fields = _replace_words(text, _AS_DIRECTIVES)
    # pandas is asked about the fields without a weekday, or a word such as PM or UTC.
    after_time = _AFTER_TIME.search(fields)
    words = after_time[0] if after_time else ""
    parts = _AROUND_FIELDS.fullmatch(fields.replace(words, "", 1))
    if not (parts and isinstance(meaning(text), str)):
        return []
    before, fields, after = parts.groups()
    month = re.search("%[Bb]", fields)
    forms = _guess_numeric_formats(re.sub("%[Bb]", " 11 ", fields))
    if month:
        forms = [form.replace(" %m ", month[0]) for form in forms if " %m " in form]
    if "%p" in words:
        forms = [form.replace("%H", "%I") for form in forms]
    forms = [_TIME_OR_END.sub(rf"\g<0>{words}", form, count=1) for form in forms]
    return [before + form + after for form in forms]


def _guess_numeric_formats(text: str) -> list[str]:
    """Let pandas guess the formats of a date or time that is written in numbers."""
    from pandas.tseries.api import guess_datetime_format

    # pandas is shown only the layout, with numbers that suit both orders of day and
    # month. It would give up on a placeholder such as the year 1, and it would warn
    # if the day could not be where it was told to look.
    layout = re.sub(r"\d+", lambda x: "2011" if len(x[0]) > 2 else "11", text)
    layout = re.sub(r"\d+(?=:)|(?<=:)\d+", "22", layout)
    forms = []
    for padding, pattern in _PADDINGS.items():
        padded = padding.format(layout)
        # After a year, the month always comes before the day.
        for day_first in {False, not padded.startswith("2011")}:
            guess = guess_datetime_format(padded, day_first)
            if found := re.fullmatch(pattern, guess or ""):
                forms.append(found[1])
    return list(dict.fromkeys(forms))


def zone_of(moment: datetime) -> str | float | None:
    """Return the name of a moment's zone, or its offset in seconds if it has none."""
    offset = moment.utcoffset()
    return None if offset is None else zone_name(moment) or offset.total_seconds()


def zone_name(moment: datetime) -> str | None:
    """Return the name of a moment's zone, whether from zoneinfo, pytz or dateutil."""
    zone = moment.tzinfo
    name = getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
    name = getattr(zone, "key", getattr(zone, "zone", name))
    # dateutil may have read a file that is outside the database, such as the local one.
    return name if name and not name.startswith("/") else None


def as_tzinfo(zone: str | float | None) -> tzinfo | None:
    if isinstance(zone, str):
        return ZoneInfo(zone)
    return None if zone is None else timezone(timedelta(seconds=zone))
