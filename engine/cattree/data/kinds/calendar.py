"""What is derived from dates: parts of the calendar, and the gaps between two columns."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Any, Literal

import numpy as np

from cattree.data.cells import Floats
from cattree.data.column import Cell, Column, Reading, Settled
from cattree.data.derived import Derived, bounds_in_words
from cattree.data.spellings.dates import MONTH_NAMES
from cattree.data.spellings.durations import DAY, HOUR, MINUTE, write_duration
from cattree.params import DerivedKind, Label

Part = Literal["hour", "weekday", "day", "month", "time_of_day", "day_of_year"]

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MOST_GAPS = 15

_RANGES: dict[Part, tuple[int, int]] = {
    "hour": (0, 23),
    "weekday": (0, 6),
    "day": (1, 31),
    "month": (1, 12),
    "time_of_day": (0, DAY // MINUTE - 1),
    "day_of_year": (1, 366),
}
# Each takes whole seconds since 1970, as one integer or as an array. That year began on a Thursday.
_BY_ARITHMETIC: dict[Part, Callable[[Any], Any]] = {
    "hour": lambda seconds: seconds % DAY // HOUR,
    "time_of_day": lambda seconds: seconds % DAY // MINUTE,
    "weekday": lambda seconds: (seconds // DAY + 3) % 7,
}
# The unit that is counted, and the unit that it is counted within.
_BY_CALENDAR: dict[Part, tuple[str, str]] = {
    "day": ("M8[D]", "M8[M]"),
    "month": ("M8[M]", "M8[Y]"),
    "day_of_year": ("M8[D]", "M8[Y]"),
}
_FIRST_OF_1970 = date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class CalendarPart(Derived):
    """A part of the local time as it was written. `time_of_day` is in minutes."""

    stored_as = "calendar_part"

    part: Part

    @property
    def kind(self) -> DerivedKind:
        return "datetime"

    @property
    def categories(self) -> tuple[Label, ...]:
        return WEEKDAYS if self.part == "weekday" else ()

    def compute(self, readings: Mapping[int, Reading]) -> Floats:
        local = readings[self.sources[0]].local
        assert local is not None
        is_missing = np.isnan(local)
        seconds = np.floor(np.where(is_missing, 0, local)).astype(np.int64)
        if self.part in _BY_ARITHMETIC:
            values = _BY_ARITHMETIC[self.part](seconds)
        else:
            unit, within = _BY_CALENDAR[self.part]
            counted = (seconds // DAY).astype("M8[D]").astype(unit)
            values = (counted - counted.astype(within)).astype(np.int64) + 1
        return np.where(is_missing, np.nan, values)

    def compute_row(self, cells: Mapping[int, Cell]) -> float:
        if (local := cells[self.sources[0]][1]) is None:
            return math.nan
        if self.part in _BY_ARITHMETIC:
            return float(_BY_ARITHMETIC[self.part](math.floor(local)))
        ordinal = math.floor(local) // DAY + _FIRST_OF_1970
        # The last microseconds of the year 9999 round up, as floats, to a day that `date` lacks.
        day = date.fromordinal(ordinal) if ordinal <= date.max.toordinal() else date.min
        if self.part == "day_of_year":
            return day.timetuple().tm_yday
        return day.day if self.part == "day" else day.month

    def condition(self, columns: Sequence[Column], low: float, high: float) -> str:
        name, (least, most) = columns[self.sources[0]].name, _RANGES[self.part]
        first, last = math.floor(max(low, least - 1)) + 1, math.floor(min(high, most))
        first, last = min(first, most), max(last, least)
        if (first, last) == (least, most):
            return f"{name} is present"
        if self.part == "weekday":
            return self.condition_of(columns, range(first, last + 1))
        if self.part in ("hour", "time_of_day"):
            start, end = self.format_value(first), self.format_value(last + 1)
            if first == least:
                return f"{name} is before {end}"
            if last == most:
                return f"{name} is at {start} or later"
            return f"{name} is from {start} until {end}"
        span = " to ".join(map(self.format_value, sorted({first, last})))
        if self.part == "month":
            return f"{name} is in {span}"
        return f"{name} is on day {span} of the {'month' if self.part == 'day' else 'year'}"

    def condition_of(self, columns: Sequence[Column], members: Iterable[int]) -> str:
        name, days = columns[self.sources[0]].name, [WEEKDAYS[code] for code in sorted(members)]
        if len(days) >= len(WEEKDAYS) - 1:
            others = [day for day in WEEKDAYS if day not in days]
            return f"{name} is not a {others[0]}" if others else f"{name} is present"
        listed = " or ".join(filter(None, [", ".join(days[:-1]), *days[-1:]]))
        return f"{name} is a {listed}" if days else f"{name} is on no day that comes here"

    def format_value(self, number: float) -> str:
        if self.part in ("hour", "time_of_day"):
            minutes = round(number * (MINUTE if self.part == "hour" else 1))
            return f"{minutes // MINUTE:02}:{minutes % MINUTE:02}"
        if self.part == "month" and number in range(1, 13):
            return MONTH_NAMES[int(number) - 1].title()
        return super().format_value(number)


@dataclass(frozen=True)
class Gap(Derived):
    """The seconds from the first source to the second."""

    stored_as = "gap"

    @property
    def kind(self) -> DerivedKind:
        return "datetime"

    @property
    def slopes(self) -> tuple[int, ...]:
        return -1, 1

    def compute(self, readings: Mapping[int, Reading]) -> Floats:
        return readings[self.sources[1]].codes - readings[self.sources[0]].codes

    def compute_row(self, cells: Mapping[int, Cell]) -> float:
        return cells[self.sources[1]][0] - cells[self.sources[0]][0]

    def condition(self, columns: Sequence[Column], low: float, high: float) -> str:
        start, end = (columns[source].name for source in self.sources)
        if high < 0:
            most = f" and less than {write_duration(-low)}" if math.isfinite(low) else ""
            return f"{end} is at least {write_duration(-high)}{most} before {start}"
        if not (bounds := bounds_in_words(low, high, write_duration)):
            return f"{start} and {end} are present"
        return f"{end} is {bounds} after {start}"

    def format_value(self, number: float) -> str:
        return write_duration(number)


def calendar_parts(position: int, settled: Settled, *, has_dates: bool) -> Iterator[CalendarPart]:
    """The parts that can say something that the time axis and the other parts do not."""
    column, reading = settled
    assert reading.local is not None
    local = reading.local[~np.isnan(reading.local)]
    parts: list[Part] = []
    if has_dates or not np.array_equal(reading.local, reading.codes, equal_nan=True):
        parts += ["hour", "time_of_day"] if np.ptp(local % HOUR // MINUTE) else ["hour"]
    if has_dates:
        # In a column of months, the weekday of the first is noise.
        days = CalendarPart("", (0,), "day").compute({0: Reading(local, local=local)})
        parts += ["weekday", "day", "month"] if np.ptp(days) else ["month"]
        if np.ptp(days) and np.ptp(local) > 366 * DAY:
            parts.append("day_of_year")
    for part in parts:
        yield CalendarPart(f"{part.replace('_', ' ')} of {column.name}", (position,), part)


def gaps(settled: Mapping[int, Settled]) -> Iterator[Gap]:
    """From earlier columns to later ones. With too many pairs, the nearest in time are kept."""
    if len(settled) < 2:
        return
    order = sorted(settled, key=lambda at: float(np.nanmedian(settled[at].reading.codes)))
    pairs = (
        pair for step in range(1, len(order)) for pair in zip(order, order[step:], strict=False)
    )
    for pair in islice(pairs, MOST_GAPS):
        start, end = (settled[at].column.name for at in pair)
        yield Gap(f"time from {start} to {end}", pair)
