"""Dates, times and durations as seconds, and back in the form that they came in."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from itertools import product
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from .._utils.typing import Array

DAY = 86400
_EPOCH = datetime(1970, 1, 1)
_NUMERIC_DAYS = [
    mark.join(order.split())
    for order in ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y")
    for mark in "-/."
]
_NAMED_DAYS = [
    form.replace("%b", month)
    for form in ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y")
    for month in ("%b", "%B")
]
_TIMES = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"]
_DAYS = [*_NUMERIC_DAYS, *_NAMED_DAYS]
_ISO_ENDS = product(_TIMES[:3], ["", "Z", "+00:00"])
FORMATS = (
    *_DAYS,
    *_TIMES,
    *(f"{day} {clock}" for day, clock in product(_DAYS, _TIMES)),
    *(f"%Y-%m-%dT{clock}{zone}" for clock, zone in _ISO_ENDS),
    "%Y-%m-%d %H:%M:%S+00:00",
    "%Y-%m",
)
"""The spellings of text that are read. A parser that guesses could not write them."""


class Clock(NamedTuple):
    """How a column holds its times. Those with a zone count as on its wall clock."""

    form: str  # "datetime", "date", "time", "timedelta", or one of `FORMATS`
    zone: str | float | None = None  # a name, or an offset in seconds

    @property
    def has_days(self) -> bool:
        return (
            self.form in ("datetime", "date") or "%m" in self.form or "%d" in self.form
        )

    def read(self, cells: Sequence[Any]) -> Array:
        """Give seconds, and NaN for None. Other values raise a ``ValueError``."""
        seconds = {x: self._seconds(x) for x in dict.fromkeys(cells) if x is not None}
        return np.array([seconds.get(x, np.nan) for x in cells])

    def reads(self, cell: Any) -> bool:
        with suppress(ValueError):
            self._seconds(cell)
            return True
        return False

    def write(self, seconds: Array) -> Array:
        return np.fromiter(map(self.cell, seconds.tolist()), object)

    def cell(self, seconds: float) -> Any:
        moment = _EPOCH + timedelta(seconds=seconds)
        if self.form == "datetime" and self._tzinfo:
            # By way of UTC, since the wall clock skips an hour in spring.
            aware = moment.replace(tzinfo=self._tzinfo)
            return aware.astimezone(UTC).astimezone(self._tzinfo)
        forms = {
            "datetime": moment,
            "date": moment.date(),
            "time": moment.time(),
            "timedelta": moment - _EPOCH,
        }
        return forms[self.form] if self.form in forms else moment.strftime(self.form)

    def _seconds(self, cell: Any) -> float:
        if isinstance(cell, str):
            is_text = self.form in FORMATS
            parse = (
                time.fromisoformat if self.form == "time" else datetime.fromisoformat
            )
            cell = (
                datetime.strptime(cell.strip(), self.form) if is_text else parse(cell)
            )
            cell = cell.time() if self.form in _TIMES else cell
        if isinstance(cell, timedelta) and self.form == "timedelta":
            return cell.total_seconds()
        if isinstance(cell, time) and self.form in ("time", *_TIMES):
            cell = datetime.combine(_EPOCH, cell)
        elif not (isinstance(cell, date) and self.has_days):
            raise ValueError(f"{cell!r} is not of that kind")
        if not isinstance(cell, datetime):
            cell = datetime.combine(cell, time())
        if cell.tzinfo and self._tzinfo:
            cell = cell.astimezone(self._tzinfo)
        return (datetime.combine(cell.date(), cell.time()) - _EPOCH).total_seconds()

    @property
    def _tzinfo(self) -> tzinfo | None:
        if isinstance(self.zone, str):
            return ZoneInfo(self.zone)
        return None if self.zone is None else timezone(timedelta(seconds=self.zone))


def find_clocks(example: Any) -> list[Clock]:
    """Give every way in which a cell might be a time."""
    if isinstance(example, datetime):
        offset = example.utcoffset()
        seconds = None if offset is None else offset.total_seconds()
        return [Clock("datetime", zone_name(example) or seconds)]
    if not isinstance(example, str):
        kinds = (date, time, timedelta)
        return [Clock(kind.__name__) for kind in kinds if isinstance(example, kind)]
    clocks = []
    for form in FORMATS if any(map(str.isdigit, example)) else ():
        with suppress(ValueError):
            datetime.strptime(example.strip(), form)
            clocks.append(Clock(form))
    return clocks


def zone_name(moment: datetime) -> str | None:
    """Give the name of a time zone, from zoneinfo or pytz. An offset has none."""
    return getattr(moment.tzinfo, "key", getattr(moment.tzinfo, "zone", None))
