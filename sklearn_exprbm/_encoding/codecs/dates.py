"""A column of dates or times: ordinal units, and a category for the weekday."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np

from ..._utils.typing import Array, Matrix
from ...units import Categorical, Ordinal, Unit
from ..bins import CLOCK_STEPS, Bins, Histogram
from ..clock import DAY, FORMATS, Clock, find_clocks
from ..report import Report, column_error
from ..table import Table, as_dense
from .base import Candidate, Codec, SampleContext, Summary
from .binned import name_ramps

_FEW_TEXTS = 10
_WEEKDAYS = ("Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed")  # from 1 January 1970


@dataclass(frozen=True)
class Readings:
    """The histograms of days, weekdays and times under each clock that reads all cells.

    A shard without any cell rules out no clock, and has None.
    """

    histograms: dict[Clock, list[Histogram]] | None

    def __add__(self, other: Self) -> "Readings":
        if self.histograms is None or (theirs := other.histograms) is None:
            return other if self.histograms is None else self
        ours = {k: x for k, x in self.histograms.items() if k in theirs}
        return Readings(
            {
                k: [a + b for a, b in zip(x, theirs[k], strict=True)]
                for k, x in ours.items()
            }
        )


@dataclass(frozen=True)
class Dates(Codec):
    """Reads a moment as its day, its weekday and its time of day, where they vary."""

    clock: Clock
    days: Bins
    weekdays: list[int]  # that were seen, or none if the days are few or far apart
    times: Bins  # of day, or the whole of a time or a duration
    asked: Ordinal

    ordinal_kinds = ("time", "text")

    @classmethod
    def summarize(cls, table: Table, columns: Sequence[int], rows: Array) -> Readings:
        cells = table.labels[columns[0]][rows].tolist()
        if (example := next((x for x in cells if x is not None), None)) is None:
            return Readings(None)
        histograms = {}
        for clock in find_clocks(example):
            with suppress(ValueError, TypeError):
                days, times = _split(clock.read(cells), clock)
                histograms[clock] = [
                    Histogram.of(days, (1,)),
                    Histogram.of(days % 7),
                    Histogram.of(times, CLOCK_STEPS),
                ]
        return Readings(histograms)

    @classmethod
    def learn(
        cls, candidate: Candidate, summary: Summary, report: Report
    ) -> Self | None:
        _, (j,), unit = candidate
        assert isinstance(unit, Ordinal)
        readings, name = summary.parts[candidate].histograms, summary.names[j]
        if not readings:
            if summary.types[j].kind == "time":
                raise column_error(
                    name,
                    "holds periods, mixed times or none. Make them dates, or drop it",
                )
            return None
        (clock, (days, weekdays, times)), *others = readings.items()
        # A few texts that repeat may be labels that only look like times, such as 16:9.
        n_values = len(days.values) * len(times.values)
        is_few = n_values <= min(_FEW_TEXTS, days.counts.sum() / 2)
        if is_few and summary.types[j].kind == "text" and clock.form in FORMATS:
            return None
        for other, (theirs, *_) in others:
            if not np.array_equal(theirs.values, days.values):
                raise column_error(
                    name,
                    f"holds dates that may be {clock.form} or {other.form}. Turn them "
                    "into a date dtype, or a category dtype if they are no dates",
                )
        bins = Bins.learn(days, unit)
        is_dense = len(days.values) >= 14 and (
            bins.spreads.any() or np.median(np.diff(days.values)) < 7
        )
        seen = weekdays.values.astype(int).tolist() if is_dense else []
        return cls(j, j + 1, clock, bins, seen, Bins.learn(times, unit), unit)

    @property
    def runs(self) -> list[tuple[Unit, int]]:
        runs = [
            (self.days.unit, self.days.width),
            (Categorical(), len(self.weekdays)),
            (self.times.unit, self.times.width),
        ]
        return [run for run, is_used in zip(runs, self._uses, strict=True) if is_used]

    def serves(self, asked: Unit) -> bool:
        return asked == self.asked

    def visible_names(self, names: Sequence[Any]) -> Sequence[Any]:
        name = names[self.start]
        parts = [
            name_ramps(self.days, name, lambda day: Clock("date").cell(day * DAY)),
            [f"{name}={_WEEKDAYS[day]}" for day in self.weekdays],
            name_ramps(self.times, name, lambda x: Clock("timedelta").cell(round(x))),
        ]
        return [
            x
            for part, is_used in zip(parts, self._uses, strict=True)
            if is_used
            for x in part
        ]

    def read(self, table: Table, report: Report) -> dict[int, Array]:
        try:
            return {self.start: self.clock.read(table.values(self.start))}
        except (ValueError, TypeError) as error:
            like = self.clock.cell(self.days.values[0] * DAY + self.times.values[0])
            problem = f"must hold times such as {str(like)!r}, but {error}"
            raise column_error(table.names[self.start], problem) from error

    def expand(self, block: Matrix, names: Sequence[Any]) -> Array:
        days, times = _split(as_dense(block)[:, 0], self.clock)
        is_weekday = days[:, None] % 7 == self.weekdays
        # A weekday that was never seen is missing.
        weekdays = np.where(is_weekday.any(axis=1, keepdims=True), is_weekday, np.nan)
        parts = (self.days.ramps(days), weekdays, self.times.ramps(times))
        return np.hstack(list(compress(parts, self._uses)))

    def means(self, values: Array, total: int | None) -> Array:
        days, weekdays, times = self._parts(values)
        days, times = self.days.means(days), self.times.means(times)
        return self._join(self.days.nearest(days), weekdays, self.times.nearest(times))

    def samples(self, values: Array, context: SampleContext) -> Array:
        days, weekdays, times = self._parts(values)
        days = self.days.draw(days, context.rng)
        return self._join(days, weekdays, self.times.draw(times, context.rng))

    def with_given(self, cells: Array, table: Table, rows: Array) -> Array:
        given = table.values(self.start)
        seconds = self.clock.read(given)[rows]
        cells[seconds == seconds] = self.clock.write(seconds[seconds == seconds])
        if self.clock.form in FORMATS:  # writing it anew would pad it with zeros
            is_text = np.array([isinstance(x, str) for x in given])[rows]
            cells[is_text] = np.array(given, object)[rows][is_text]
        return cells

    def is_outgrown(self, x: Array) -> bool:
        days, times = _split(x, self.clock)
        return self.days.is_outgrown(days) or self.times.is_outgrown(times)

    @property
    def _uses(self) -> tuple[bool, bool, bool]:
        has_times = len(self.times.values) > 1 or not self.clock.has_days
        return self.clock.has_days, bool(self.weekdays), has_times

    def _parts(self, values: Array) -> list[Array]:
        """Cut the model's columns in three, with zeros for a part that is not used."""
        widths = (self.days.width, len(self.weekdays), self.times.width)
        stops = np.cumsum(np.multiply(widths, self._uses))
        parts = zip(np.split(values, stops[:2], axis=1), widths, strict=True)
        return [x if x.shape[1] else np.zeros((len(x), width)) for x, width in parts]

    def _join(self, days: Array, weekdays: Array, times: Array) -> Array:
        """Move each day to the nearest with its weekday, within the training range."""
        if self.weekdays:
            wanted = np.take(self.weekdays, weekdays.argmax(axis=1))
            days = days + (wanted - days + 3) % 7 - 3
            days += 7 * (days < self.days.values[0]) - 7 * (days > self.days.values[-1])
        return self.clock.write(days * DAY + times)[:, None]


def _split(seconds: Array, clock: Clock) -> tuple[Array, Array]:
    days = np.floor(seconds / DAY) * clock.has_days
    return days, (seconds - days * DAY).round(6)
