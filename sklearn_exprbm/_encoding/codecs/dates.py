"""A column of dates or times: an ordinal unit, and units for its calendar."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._utils.typing import Array, Matrix, Uniform
from ...units import Categorical, Ordinal, Unit
from ..bins import Bins
from ..clock import DAY, Clock, find_clocks
from ..columns import Column, ColumnError
from ..distribution import CLOCK_STEPS, Distribution
from ..matrix import as_dense
from ..text import FEW_LEVELS, unreadable_text
from .binned import Binned, kept_cells, name_ramps

_WEEKDAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")  # from 1 January 1970
_YEAR = 365.2425 * DAY
_SEASON = Ordinal(n_bins=32, n_ramps=1)


@dataclass(frozen=True)
class Dates(Binned):
    """Reads a moment in seconds, and as its weekday, time of day and season.

    Each of those three is left out if the column does not show it.
    """

    clock: Clock
    weekdays: list[int]
    times: Bins | None
    seasons: list[Bins]  # the sine and the cosine of the time of year

    reads_numbers = True

    @classmethod
    def from_cells(
        cls, j: int, name: Any, tally: Counter[Any], unit: Ordinal, min_frequency: int
    ) -> Self | None:
        """Make the codec, or give None if the cells are not times."""
        cells, counts = list(tally), np.array(list(tally.values()))
        if (reading := _read_all(cells, name, tally.total())) is None:
            return None
        clock, seconds = reading

        def learn(x: Array, unit: Ordinal, steps: Any = CLOCK_STEPS) -> Bins:
            return Bins.learn(Distribution.of(x, counts, min_frequency, steps), unit)

        bins, (days, times) = learn(seconds, unit), _split(seconds)
        seen = np.unique(days) if clock.has_days else np.zeros(1)
        is_daily = False
        if len(seen) >= 14:
            is_daily = bool(counts.mean() < 2 or np.median(np.diff(seen)) < 7)
        weekdays = np.unique(seen % 7).astype(int).tolist() if is_daily else []
        has_times = len(seen) > 1 and np.ptp(times) > 0
        # Within one year, the moment itself says the season.
        waves = _seasons(seconds) if len(seen) > 4 and np.ptp(seen) > 365 else []
        kept = kept_cells(
            bins.distribution, dict(zip(seconds.tolist(), cells, strict=True))
        )
        time_bins = learn(times, unit) if has_times else None
        seasons = [learn(wave, _SEASON, ()) for wave in waves]
        return cls(j, j + 1, bins, unit, *kept, clock, weekdays, time_bins, seasons)

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        weekdays = [(Categorical(), len(self.weekdays))] if self.weekdays else []
        others = [(x.unit, x.width) for x in (self.times, *self.seasons) if x]
        return [*super().runs, *weekdays, *others]

    @property
    def all_bins(self) -> list[tuple[int, Bins]]:
        others = [bins for bins in (self.times, *self.seasons) if bins]
        widths = [self.bins.width + len(self.weekdays), *(x.width for x in others)]
        return [(0, self.bins), *zip(np.cumsum(widths).tolist(), others, strict=False)]

    def visible_names(self, names: Sequence[Any]) -> Sequence[Any]:
        name, duration = names[self.start], Clock("timedelta")
        clock = Clock("date") if self.clock.has_days else duration
        names = [*name_ramps(self.bins, name, lambda x: clock.cell(round(x)))]
        names += [f"{name}={_WEEKDAYS[day]}" for day in self.weekdays]
        if self.times:
            names += name_ramps(self.times, name, lambda x: duration.cell(round(x)))
        if self.seasons:
            names += [f"{name} season sine", f"{name} season cosine"]
        return names

    def read(self, column: Column) -> Array:
        try:
            return column.spread(self.clock.read(column.values))
        except ValueError as error:
            like = str(
                self.clock.cell(round(self.bins.centres[len(self.bins.centres) // 2]))
            )
            problem = f"must hold times such as {like!r}, but {error}"
            raise ColumnError(column.name, problem) from error

    def expand(self, block: Matrix, names: Sequence[Any]) -> Array:
        seconds = as_dense(block)[:, 0]
        days, times = _split(seconds)
        is_weekday = days[:, None] % 7 == self.weekdays
        # A weekday that was never seen is missing.
        weekdays = np.where(is_weekday.any(axis=1, keepdims=True), is_weekday, np.nan)
        parts = [self.bins.ramps(seconds), weekdays]
        parts += [self.times.ramps(times)] if self.times else []
        return np.hstack([*parts, *map(Bins.ramps, self.seasons, _seasons(seconds))])

    def means(self, values: Array, total: int | None) -> Array:
        moments, weekdays, times = self._parts(values)
        moments = self.bins.distribution.nearest(self.bins.means(moments))
        if self.times:
            times = self.times.distribution.nearest(self.times.means(times))
        return self._join(moments, weekdays, times)

    def fills(self, means: Array) -> Array:
        return self.means(means, None)

    def samples(self, values: Array, uniform: Uniform) -> Array:
        moments, weekdays, times = self._parts(values)
        times = self.times.draw(times, uniform) if self.times else times
        return self._join(self.bins.draw(moments, uniform), weekdays, times)

    def write(self, numbers: Array, like: Column | None = None) -> Array:
        clock = self._clock_of(like) if like else self.clock
        return self._write(
            numbers, lambda x: self.clock.cell(x, clock), clock == self.clock
        )

    def _clock_of(self, column: Column) -> Clock:
        """Find how a column in hand holds its times."""
        if column.type.kind == "time" and column.values:
            return find_clocks(column.values)[0]
        if column.type.kind == "time" and self.clock.is_text:
            return Clock("datetime" if self.clock.has_days else "time")
        if column.type.kind == "time" or self.clock.is_text:
            return self.clock
        return next(iter(find_clocks(column.values)), self.clock)

    def _parts(self, values: Array) -> list[Array]:
        n_times = self.times.width if self.times else 0
        widths = (self.bins.width, len(self.weekdays), n_times)
        return np.split(values, np.cumsum(widths), axis=1)[:3]

    def _join(self, moments: Array, weekdays: Array, times: Array) -> Array:
        """Move each moment to its weekday and time of day, unless it is kept."""
        lows, highs, *_ = self.bins.distribution
        if not (is_interval := lows < highs).any():
            return moments[:, None]
        first, last = lows[is_interval][0], highs[is_interval][-1]
        days, own_times = _split(moments)
        moved = days * DAY + (times if self.times else own_times)
        if self.weekdays:
            wanted = np.take(self.weekdays, weekdays.argmax(axis=1))
            moved += DAY * ((wanted - days + 3) % 7 - 3)
        period = DAY * (7 if self.weekdays else 1)
        moved += period * (1.0 * (moved < first) - (moved > last))
        is_kept = np.isin(moments, lows[~is_interval])
        is_free = ~is_kept & (first <= moved) & (moved <= last)
        return np.where(is_free, moved, moments)[:, None]


def _read_all(cells: list[Any], name: Any, n_rows: int) -> tuple[Clock, Array] | None:
    """Find the one clock that reads every cell, and give the seconds."""
    clocks, readings = find_clocks(cells), []
    # A few texts that repeat may be labels that only look like times, such as 16:9.
    is_few = len(cells) <= min(FEW_LEVELS, n_rows / 2)
    if not clocks or (is_few and clocks[0].is_text):
        return None
    for clock in clocks:
        with suppress(ValueError):
            readings.append((clock, clock.read(cells)))
    if not readings:
        failures = ([x for x in cells if not _reads(clock, x)] for clock in clocks)
        failed = min(failures, key=len)
        if len(failed) > len(cells) / 2 and clocks[0].is_text:
            return None
        raise unreadable_text(name, "dates", failed[0])
    (clock, seconds), *others = readings
    if "%y" in clock.form or any((x != seconds).any() for _, x in others):
        problem = f"holds dates such as {cells[0]!r}, which can be read in two ways"
        raise ColumnError(name, f"{problem}. Convert it to a date dtype")
    return clock, seconds


def _reads(clock: Clock, cell: Any) -> bool:
    with suppress(ValueError):
        return bool(len(clock.read([cell])))
    return False


def _split(seconds: Array) -> tuple[Array, Array]:
    days = np.floor(seconds / DAY)
    return days, (seconds - days * DAY).round(6)


def _seasons(seconds: Array) -> list[Array]:
    return [wave(2 * np.pi * seconds / _YEAR) for wave in (np.sin, np.cos)]
