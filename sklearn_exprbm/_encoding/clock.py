"""Dates, times and durations as seconds, and back in the form that they came in."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from dateutil import parser

from .._utils.typing import Array

DAY = 86400
_EPOCH = datetime(1970, 1, 1)
_OFFSET = re.compile(r"(?<=[\dSMf ])(Z|[+-]\d\d:?\d\d)$")
_NANOSECONDS = re.compile(r"(?<=:\d\d\.\d{6})\d+")


class Clock(NamedTuple):
    """How a column holds its times. Those with a zone count as on its wall clock."""

    form: str  # "datetime", "date", "time", "timedelta", or a format for `strptime`
    zone: str | float | None = None  # a name, or an offset in seconds

    @property
    def is_text(self) -> bool:
        return "%" in self.form

    @property
    def has_days(self) -> bool:
        return self.form in ("datetime", "date") or bool(re.search("%[yY]", self.form))

    def read(self, cells: Sequence[Any]) -> Array:
        """Give seconds. A cell of another kind or spelling raises a ``ValueError``."""
        return np.array([self._seconds(cell) for cell in cells], float)

    def cell(self, seconds: float, like: "Clock | None" = None) -> Any:
        """Write a time in this clock's form, or in that of another."""
        form, zone = like or self
        moment = _EPOCH + timedelta(seconds=min(seconds, _LAST_SECOND))
        if theirs := _tzinfo(zone):
            # This goes by way of UTC, since the wall clock skips an hour in spring.
            moment = moment.replace(tzinfo=_tzinfo(self.zone) or theirs)
            with suppress(OverflowError):
                moment = moment.astimezone(UTC).astimezone(theirs)
        if "%" in form:  # Some platforms would write an early year with fewer digits.
            return moment.strftime(form.replace("%Y", f"{moment.year:04}"))
        if form == "timedelta":
            return timedelta(seconds=seconds)
        return moment if form == "datetime" else getattr(moment, form)()

    def _seconds(self, cell: Any) -> float:
        moment = self._parse(cell) if isinstance(cell, str) else cell
        if isinstance(moment, np.datetime64):
            moment = moment.astype("M8[us]").item()
        if isinstance(moment, timedelta) and self.form == "timedelta":
            return moment.total_seconds()
        if isinstance(moment, time) and not self.has_days and self.form != "timedelta":
            moment = datetime.combine(_EPOCH, moment)
        elif not (isinstance(moment, date) and self.has_days):
            raise ValueError(f"{cell!r} is another kind of time")
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment, time())
        if moment.tzinfo and self.zone is not None:
            with suppress(OverflowError):
                moment = moment.astimezone(_tzinfo(self.zone))
        return (datetime.combine(moment.date(), moment.time()) - _EPOCH).total_seconds()

    def _parse(self, cell: str) -> datetime | time:
        text = _NANOSECONDS.sub("", cell.strip())
        with suppress(ValueError):
            if not self.is_text:
                return (datetime if self.has_days else time).fromisoformat(text)
            form = _OFFSET.sub("%z", self.form)
            # A time on the second is often written without its fraction.
            form = form if "." in text else form.replace(".%f", "")
            moment = datetime.strptime(text, form)
            return moment if self.has_days else moment.time()
        raise ValueError(f"{cell!r} cannot be read")


_LAST_SECOND = (datetime.max.replace(microsecond=0) - _EPOCH).total_seconds()


def find_clocks(cells: Sequence[Any]) -> list[Clock]:
    """Give the ways in which the longest of some cells can be read as a time."""
    example = max(
        cells, key=lambda x: len(x) if isinstance(x, str) else 0, default=None
    )
    if isinstance(example, datetime):
        return [Clock("datetime", zone_name(example.tzinfo) or _offset_of(example))]
    if not isinstance(example, str):
        kinds = (date, time, timedelta)
        return [Clock(kind.__name__) for kind in kinds if isinstance(example, kind)]
    orders = (False,) if re.match(r"\s*\d{4}", example) else (False, True)
    clocks = (_guess_clock(example.strip(), day_first) for day_first in orders)
    return [clock for clock in dict.fromkeys(clocks) if clock]


def _guess_clock(text: str, day_first: bool) -> Clock | None:
    """Let dateutil read a text, and see which of its parts spells each field."""
    offset = _OFFSET.search(text) if ":" in text else None
    body = text[: offset.start()] if offset else text
    try:
        moment = parser.parse(body, default=_EPOCH, dayfirst=day_first, ignoretz=True)
    except (ValueError, ArithmeticError):
        return None
    day_fields = ["%Y", *(["%d", "%m"] if day_first else ["%m", "%d"]), "%y"]
    time_fields = ["%I" if re.search(r"(?i)[ap]m$", body.strip()) else "%H", "%M", "%S"]
    names, form = ["%b", "%B", "%a", "%A", "%p"], ""
    for part in re.finditer(r"\d+|[^\W\d]+|.", body):
        token, before = part[0], body[: part.start()]
        if token.isdigit() and form.endswith("%S."):
            form += "%f"
            continue
        is_time = before.endswith(":") or body[part.end() :].startswith(":")
        fields = (time_fields if is_time else day_fields) if token.isdigit() else names
        spelt = [x for x in fields if _spells(token, moment, x)]
        if token.isalnum() and not spelt and token not in ("T", "UTC"):
            return None
        if spelt and token.isdigit():
            fields.remove(spelt[0])
        form += spelt[0] if spelt else token.replace("%", "%%")
    has_month = re.search("%[mbB]", form) and re.search("%Y|%d.*%y|%y.*%d", form)
    if not (has_month or re.fullmatch(r"%[HI]:%M[^dmY]*", form)):
        return None
    if not offset:
        return Clock(form)
    return Clock(form + offset[0], _offset_of(datetime.strptime(offset[0], "%z")))


def _spells(token: str, moment: datetime, field: str) -> bool:
    spelling = moment.strftime(field).casefold()
    if not token.isdigit():
        return token.casefold() == spelling
    return int(token) == int(spelling) and (len(token) == 4) == (field == "%Y")


def zone_name(zone: tzinfo | None) -> str | None:
    """Give the name of a zone from zoneinfo, pytz or dateutil. An offset has none."""
    path = getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
    return getattr(zone, "key", getattr(zone, "zone", path or None))


def _offset_of(moment: datetime) -> float | None:
    offset = moment.utcoffset()
    return None if offset is None else offset.total_seconds()


def _tzinfo(zone: str | float | None) -> tzinfo | None:
    if isinstance(zone, str):
        return ZoneInfo(zone)
    return None if zone is None else timezone(timedelta(seconds=zone))
