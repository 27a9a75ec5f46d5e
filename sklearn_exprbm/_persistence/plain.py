"""The codecs' fields as plain data: their bins, and levels such as dates and decimals.

skops cannot load these types, and pandas's own pickles may not outlast its version.
"""

import datetime
from collections.abc import Callable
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


def _timestamp(text: str, unit: str, zone: str | None) -> Any:
    value = _pandas("Timestamp")(text).as_unit(unit)
    return value.tz_convert(zone) if zone else value


def _datetime(text: str, zone: str | None = None) -> datetime.datetime:
    value = datetime.datetime.fromisoformat(text)
    return value.astimezone(ZoneInfo(zone)) if zone else value


def _pandas(name: str) -> Callable[..., Any]:
    return lambda *fields: getattr(import_module("pandas"), name)(*fields)


# For each type, how to take a value apart and how to put it together.
_TYPES: dict[tuple[str, str], tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    ("pandas", "Timestamp"): (
        lambda x: [x.isoformat(), x.unit, zone_name(x.tzinfo)],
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
    ("sklearn_exprbm", "Bins"): (list, Bins),
    ("sklearn_exprbm", "Distribution"): (list, Distribution),
    ("sklearn_exprbm", "Order"): (list, Order),
    ("sklearn_exprbm", "Lookup"): (list, Lookup),
    ("sklearn_exprbm", "Gap"): (list, Gap),
    ("sklearn_exprbm", "Clock"): (list, Clock),
    ("sklearn_exprbm", "LinearModel"): (list, LinearModel),
    ("sklearn_exprbm", "TableModel"): (list, TableModel),
    ("decimal", "Decimal"): (lambda x: [str(x)], Decimal),
    ("datetime", "date"): (lambda x: [str(x)], datetime.date.fromisoformat),
    ("datetime", "time"): (lambda x: [str(x)], datetime.time.fromisoformat),
    ("datetime", "datetime"): (lambda x: [str(x), zone_name(x.tzinfo)], _datetime),
    ("datetime", "timedelta"): (
        lambda x: [x.days, x.seconds, x.microseconds],
        datetime.timedelta,
    ),
}


def to_plain(value: Any) -> Any:
    key = (type(value).__module__.partition(".")[0], type(value).__name__)
    if key in _TYPES:
        return {_TAG: key, "fields": to_plain(_TYPES[key][0](value))}
    return _map(to_plain, value)


def from_plain(value: Any) -> Any:
    if isinstance(value, dict) and _TAG in value:
        return _TYPES[value[_TAG]][1](*from_plain(value["fields"]))
    return _map(from_plain, value)


def _map(convert: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: convert(part) for key, part in value.items()}
    return type(value)(map(convert, value)) if type(value) in (list, tuple) else value
