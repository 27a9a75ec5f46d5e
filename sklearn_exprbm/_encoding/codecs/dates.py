"""A column of dates or times: an ordinal unit, and units for its calendar."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from ..._utils.typing import Array, Matrix, Uniform
from ...units import Categorical, Ordinal, Unit
from ..bins import Bins
from ..clock import DAY, Clock, find_clocks
from ..columns import Column, ColumnError
from ..distribution import CLOCK_STEPS, Distribution
from ..matrix import as_dense
from ..text import FEW_LEVELS, ambiguous_dates, unreadable_text
from .binned import Binned, frequent_cells, make_cells, name_ramps

_WEEKDAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")  # from 1 January 1970
_YEAR = 365.2425 * DAY  # the mean of the Gregorian calendar
# With one ramp, the unit is linear in its wave. The number of bins is not critical.
_SEASON = Ordinal(n_bins=32, n_ramps=1)
_DAYS_FOR_WEEKDAYS = 14  # This is enough for each weekday to occur twice.
_DAYS_FOR_SEASONS = 5  # This is a round number.


@dataclass(frozen=True)
class Dates(Binned):
    """Reads a moment in seconds, and as its weekday, time of day and season.

    The model's columns are in that order. Each of the last three is left out if the
    column does not show it.
    """

    clock: Clock
    weekdays: list[int]  # the positions in `_WEEKDAYS` of those that occur
    times: Bins | None
    seasons: list[Bins]  # the sine and the cosine of the time of year

    reads_numbers = True

    @classmethod
    def from_cells(
        cls, j: int, name: Any, tally: Counter[Any], unit: Ordinal, min_frequency: int
    ) -> Self | None:
        """Make the codec, or return None if the cells are not times."""
        reading = _read_all(tally, name)
        if reading is None:
            return None
        clock, seconds = reading
        counts = np.array(list(tally.values()))

        def learn(x: Array, unit: Ordinal, steps: Sequence[float]) -> Bins:
            return Bins.learn(Distribution.of(x, counts, min_frequency, steps), unit)

        bins = learn(seconds, unit, CLOCK_STEPS)
        # A frequent cell, such as a placeholder, is written back exactly as it came.
        kept = frequent_cells(bins, dict(zip(seconds.tolist(), tally, strict=True)))
        days, times = _split(seconds)
        # Times of day and durations have no calendar, so they count as one day.
        days = np.unique(days) if clock.has_days else days[:1]

        weekdays = []
        # Dates that repeat and lie a week or more apart, such as the first of each
        # month, have their weekdays only by accident.
        seldom_repeat = counts.mean() < 2
        if len(days) >= _DAYS_FOR_WEEKDAYS and (
            seldom_repeat or np.median(np.diff(days)) < 7
        ):
            weekdays = np.unique(days % 7).astype(int).tolist()
        # Within one day the moment itself says the time, and within a year the season.
        time_bins = None
        if len(days) > 1 and np.ptp(times) > 0:
            time_bins = learn(times, unit, CLOCK_STEPS)
        seasons = []
        if len(days) >= _DAYS_FOR_SEASONS and np.ptp(days) > 365:
            seasons = [learn(wave, _SEASON, ()) for wave in _waves(seconds)]
        return cls(j, j + 1, bins, unit, *kept, clock, weekdays, time_bins, seasons)

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        runs: list[tuple[Unit, int]] = [(x.unit, x.width) for _, x in self.all_bins]
        if self.weekdays:
            runs.insert(1, (Categorical(), len(self.weekdays)))
        return runs

    @property
    def all_bins(self) -> list[tuple[int, Bins]]:
        found = [(0, self.bins)]
        offset = self.bins.width + len(self.weekdays)
        for bins in filter(None, [self.times, *self.seasons]):
            found.append((offset, bins))
            offset += bins.width
        return found

    def visible_names(self, names: Sequence[Any]) -> Sequence[Any]:
        name = names[self.start]
        duration = Clock("timedelta")
        clock = Clock("date") if self.clock.has_days else duration
        own = name_ramps(self.bins, name, lambda x: clock.cell(round(x)))
        own += [f"{name}={_WEEKDAYS[day]}" for day in self.weekdays]
        if self.times:
            own += name_ramps(self.times, name, lambda x: duration.cell(round(x)))
        if self.seasons:
            own += [f"{name} season sine", f"{name} season cosine"]
        return own

    def read(self, column: Column) -> Array:
        try:
            return column.spread(self.clock.read(column.values))
        except ValueError as error:
            example = str(self.clock.cell(round(self.bins.median)))
            problem = f"must hold times such as {example!r}, but {error}"
            raise ColumnError(column.name, problem) from error

    def expand(self, block: Matrix, names: Sequence[Any]) -> Array:
        seconds = as_dense(block)[:, 0]
        days, times = _split(seconds)
        is_weekday = days[:, None] % 7 == self.weekdays
        # A weekday that was never seen is missing.
        weekdays = np.where(is_weekday.any(axis=1, keepdims=True), is_weekday, np.nan)
        parts = [self.bins.ramps(seconds), weekdays]
        if self.times:
            parts.append(self.times.ramps(times))
        parts += map(Bins.ramps, self.seasons, _waves(seconds))
        return np.hstack(parts)

    def means(self, values: Array, total: int | None) -> Array:
        def nearest_to_mean(bins: Bins, ramps: Array) -> Array:
            return bins.distribution.nearest(bins.means(ramps))

        return self._decode(values, nearest_to_mean)

    def fills(self, means: Array) -> Array:
        return self.means(means, None)

    def samples(self, values: Array, uniform: Uniform) -> Array:
        return self._decode(values, partial(Bins.draw, uniform=uniform))

    def _decode(self, values: Array, decode: Callable[[Bins, Array], Array]) -> Array:
        """Decode each moment, and move it to its own weekday and time of day.

        The bins of a long span are too wide to show those. ``decode`` turns the ramps
        of one unit into a number.
        """
        ends = np.cumsum([self.bins.width, len(self.weekdays)])
        ramps, weekdays, rest = np.hsplit(values, ends)
        times = decode(self.times, rest[:, : self.times.width]) if self.times else None
        moments = decode(self.bins, ramps)
        pieces = self.bins.distribution
        if pieces.is_value.all():
            return moments[:, None]

        days, own_times = _split(moments)
        moved = days * DAY + (own_times if times is None else times)
        period = DAY
        if self.weekdays:
            wanted = np.take(self.weekdays, weekdays.argmax(axis=1))
            moved += DAY * ((wanted - days + 3) % 7 - 3)  # It is at most 3 days away.
            period = 7 * DAY
        # A moment that has left the range comes back by a whole day or week.
        first = pieces.lows[~pieces.is_value][0]
        last = pieces.highs[~pieces.is_value][-1]
        moved += period * (1.0 * (moved < first) - (moved > last))
        # A frequent moment, such as a placeholder, must stay exactly as it is.
        is_frequent = np.isin(moments, pieces.lows[pieces.is_value])
        can_move = ~is_frequent & (first <= moved) & (moved <= last)
        return np.where(can_move, moved, moments)[:, None]

    def write(self, numbers: Array, like: Column | None = None) -> Array:
        clock = self._clock_of(like) if like else self.clock
        kept = self._kept if clock == self.clock else {}
        return make_cells(numbers, kept, partial(self.clock.cell, like=clock))

    def _clock_of(self, column: Column) -> Clock:
        """Find how a column that is to be filled holds its times."""
        own = self.clock
        if own.is_text:
            if column.type.kind != "time":
                return own  # It has been read, so it has the spelling of `fit`.
            own = Clock("datetime" if own.has_days else "time")
        return next(iter(find_clocks(column.values)), own)


def _read_all(tally: Counter[Any], name: Any) -> tuple[Clock, Array] | None:
    """Return the clock that reads every value, and the seconds. None means labels."""
    cells = list(tally)
    clocks = find_clocks(cells)
    # A few texts that repeat may be labels that only look like times, such as 16:9.
    is_few = len(cells) <= min(FEW_LEVELS, tally.total() / 2)
    if not clocks or (is_few and clocks[0].is_text):
        return None

    readings = []
    for clock in clocks:
        with suppress(ValueError):
            readings.append((clock, clock.read(cells)))
    if not readings:
        failed = min((_unreadable(clock, cells) for clock in clocks), key=len)
        # If most texts fail, the example only happened to look like a date. If a few
        # do, these are dates with mistakes in them, which the user should hear of.
        if len(failed) > len(cells) / 2 and clocks[0].is_text:
            return None
        raise unreadable_text(name, "dates", failed[0])
    clock, seconds = readings[0]
    if any((other != seconds).any() for _, other in readings):
        raise ambiguous_dates(name, cells[0])
    return clock, seconds


def _unreadable(clock: Clock, cells: list[Any]) -> list[Any]:
    failed = []
    for cell in cells:
        try:
            clock.read([cell])
        except ValueError:
            failed.append(cell)
    return failed


def _split(seconds: Array) -> tuple[Array, Array]:
    """Return the days since 1970, and the seconds since midnight."""
    days = np.floor(seconds / DAY)
    return days, (seconds - days * DAY).round(6)


def _waves(seconds: Array) -> list[Array]:
    angles = 2 * np.pi * seconds / _YEAR
    return [np.sin(angles), np.cos(angles)]
