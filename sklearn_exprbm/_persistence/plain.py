"""The codecs' fields as plain data: their bins, and levels such as dates and decimals.

skops cannot load these types, and pandas's own pickles may not outlast its version.
"""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo

from .._encoding.bins import Bins
from .._encoding.clock import Clock, zone_name
from .._encoding.constraints import Gap, Lookup, Order
from .._encoding.distribution import Distribution
from .._model.linear import LinearModel, TableModel

_TAG = "_type"
_RECORDS = (Bins, Distribution, Order, Lookup, Gap, Clock, LinearModel, TableModel)


def _pandas(name: str) -> Callable[..., Any]:
    """Return a constructor that imports pandas only when it is called."""
    return lambda *fields: getattr(import_module("pandas"), name)(*fields)


def _timestamp(text: str, unit: str, zone: str | None) -> Any:
    value = _pandas("Timestamp")(text).as_unit(unit)
    return value.tz_convert(zone) if zone else value


def _datetime(text: str, zone: str | None = None) -> datetime:
    value = datetime.fromisoformat(text)
    return value.astimezone(ZoneInfo(zone)) if zone else value


# For each package and class, this has how to take a value apart into fields, and how
# to put it together from them. The names are saved, so they must not change.
_TYPES: dict[tuple[str, str], tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    ("pandas", "Timestamp"): (
        lambda x: [x.isoformat(), x.unit, zone_name(x)],
        _timestamp,
    ),
    ("pandas", "Timedelta"): (
        lambda x: [x.isoformat(), x.unit],
        lambda text, unit: _pandas("Timedelta")(text).as_unit(unit),
    ),
    ("pandas", "Period"): (lambda x: [str(x), x.freqstr], _pandas("Period")),
    ("pandas", "Interval"): (
        lambda x: [x.left, x.right, x.closed],
        _pandas("Interval"),
    ),
    ("decimal", "Decimal"): (lambda x: [str(x)], Decimal),
    ("datetime", "date"): (lambda x: [str(x)], date.fromisoformat),
    ("datetime", "time"): (lambda x: [str(x)], time.fromisoformat),
    ("datetime", "datetime"): (lambda x: [str(x), zone_name(x)], _datetime),
    ("datetime", "timedelta"): (
        lambda x: [x.days, x.seconds, x.microseconds],
        timedelta,
    ),
    **{("sklearn_exprbm", record.__name__): (list, record) for record in _RECORDS},
}


def to_plain(value: Any) -> Any:
    """Replace each value of the types above, at any depth, by a tagged dict."""
    key = (type(value).__module__.partition(".")[0], type(value).__name__)
    if key in _TYPES:
        take_apart, _ = _TYPES[key]
        return {_TAG: key, "fields": to_plain(take_apart(value))}
    return _map(to_plain, value)


def from_plain(value: Any) -> Any:
    if isinstance(value, dict) and _TAG in value:
        _, put_together = _TYPES[value[_TAG]]
        return put_together(*from_plain(value["fields"]))
    return _map(from_plain, value)


def _map(convert: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: convert(part) for key, part in value.items()}
    return type(value)(map(convert, value)) if type(value) in (list, tuple) else value
