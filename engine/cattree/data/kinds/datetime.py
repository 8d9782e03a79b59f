"""Dates, and times of day. The code is seconds since 1970 in UTC."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from cattree.data.cells import Distinct, Floats, Moments, Numbers, RawColumn
from cattree.data.column import MISSING_CELL, Cell, Column, Reading, Settled, misfits
from cattree.data.derived import Derived, Deriving
from cattree.data.evidence import Evidence
from cattree.data.kinds.calendar import calendar_parts, gaps
from cattree.data.report import refusal, types_entry
from cattree.data.spellings.dates import (
    SHORT_YEAR,
    SPELLINGS,
    YEAR_AND_MONTH,
    are_seasons,
    format_fault,
    is_time_of_day,
    parse_moment,
    read_tidy_moments,
    seconds_of,
    suggest_format,
    write_moment,
)
from cattree.data.spellings.durations import read_duration
from cattree.data.spellings.zones import SHARED_NAME
from cattree.data.values import UnusableValueError, key_of, quote, read_zoned
from cattree.errors import InputError, Notice

Times = tuple[float, float]
"""A moment's seconds since 1970: in UTC, and as its own clock showed it."""

_NO_TIMES = (math.nan, math.nan)
MIDNIGHT = seconds_of(datetime(1900, 1, 1))  # of the day on which times of day fall
_USUAL_YEARS = (MIDNIGHT, seconds_of(datetime(2100, 1, 1)))
_EXPECTED = {
    "unambiguous": "ISO 8601, such as 2024-03-14",
    "day_first": "dates such as 14/03/2024, or ISO 8601",
    "month_first": "dates such as 03/14/2024, or ISO 8601",
    "year_first": "dates such as 24-03-14, or ISO 8601",
    "time_of_day": "times of day, such as 18:30:00",
}


@dataclass(frozen=True)
class Datetime(Column, Deriving):
    type = "datetime"

    spelling: str = "unambiguous"
    """How dates are written: one of SPELLINGS, or a strptime format."""

    @classmethod
    def recognise(cls, evidence: Evidence) -> Settled | None:
        if isinstance(evidence.cells, Numbers):
            return None
        return cls._fit(evidence, declared=False)

    @classmethod
    def declare(cls, evidence: Evidence, argument: str | None) -> Settled:
        if argument is None:
            return cls._fit(evidence, declared=True) or cls._likeliest(evidence).settled(evidence)
        if fault := format_fault(argument):
            raise InputError(
                "invalid_params",
                f"types: the format {quote(argument)} for column {quote(evidence.name)} "
                f"cannot be used, because {fault}.",
            )
        return cls(evidence.name, evidence.missing, spelling=argument).settled(evidence)

    @classmethod
    def _fit(cls, evidence: Evidence, *, declared: bool) -> Settled | None:
        column = cls(evidence.name, evidence.missing)
        if isinstance(evidence.cells, Moments):
            has_dates = declared or not np.isnat(evidence.cells.array).all()
            return column.settled(evidence) if has_dates else None
        if (tidy := column._tidy_times(evidence.distinct)) is not None:
            return Settled(column, column._spread(evidence.distinct, tidy))
        # Release 0.1.0 took the newer spellings for categories, so they must refuse nothing.
        fitting = replace(column, legacy=True)._fitting_spellings(evidence, declared)
        is_guess = not fitting or evidence.has_markers
        fitting = fitting or column._fitting_spellings(evidence, declared)
        if not fitting or not (declared or _are_dates(evidence, fitting, is_guess)):
            return None
        if "day_first" in fitting and "month_first" in fitting:
            _ask_for_format(evidence, list(fitting), may_warn=is_guess and not declared)
            return None
        # The wrong order of year and day scatters the dates over decades.
        spelling = min(fitting, key=lambda each: _span(fitting[each][:, 0]))
        column = replace(column, spelling=spelling)
        is_guess |= column._review(evidence, fitting[spelling], list(fitting))
        column = replace(column, lenient=is_guess and not declared)
        return Settled(column, column._spread(evidence.distinct, fitting[spelling]))

    def _tidy_times(self, cells: Distinct) -> Floats | None:
        """The Times of each value, [values, 2], if none needs the finer rules."""
        is_plain = self.spelling == "unambiguous" and not self.missing
        return read_tidy_moments(cells.values) if is_plain else None

    def _fitting_spellings(self, evidence: Evidence, declared: bool) -> dict[str, Floats]:
        """The Times of each value, [values, 2], in each spelling that reads them all."""

        def read(column: Datetime, value: Any, key: str) -> Times | None:
            # Undeclared, 20240314 is a number or a code.
            return column.times_of(value, key) if declared or not key.isdigit() else None

        fitting = {}
        for spelling in SPELLINGS:
            times = evidence.read_all(partial(read, replace(self, spelling=spelling)), _NO_TIMES)
            if times is not None and (declared or times.count(_NO_TIMES) < len(times)):
                fitting[spelling] = np.array(times).reshape(-1, 2)
                if spelling == "unambiguous":
                    break
        return fitting

    def _review(self, evidence: Evidence, times: Floats, spellings: list[str]) -> bool:
        """Warn of each guess. True if the next ordinary value may not fit the guessed spelling."""
        if str not in evidence.value_types:
            return False
        if zoned := evidence.positions(SHARED_NAME.search):
            hours = (times[zoned[0], 1] - times[zoned[0], 0]) / 3600
            sentence = (
                f"has a name that several time zones share, and was read as UTC{hours:+g}. "
                "Write the offset if that is wrong."
            )
            evidence.warn("ambiguous_date", zoned, sentence)
        if short := evidence.positions(SHORT_YEAR.match):
            sentence = (
                f"has a year of two digits, and was read as {self.format_value(times[short[0], 1])}"
                ". Such years run from 1969 to 2068. Write years in full if that is wrong."
            )
            if others := [spelling for spelling in spellings if spelling != self.spelling]:
                entries = _types_entries(evidence, others)
                sentence += f" The dates fit another order too, for which set {entries}."
            evidence.warn("ambiguous_date", short, sentence)
        # 2024-12 may be a week, and then 2024-13 follows.
        return bool(short or YEAR_AND_MONTH.fullmatch(evidence.first_key))

    @classmethod
    def _likeliest(cls, evidence: Evidence) -> Self:
        """The rules under which the fewest values are refused, so that the error names those."""
        rules = [cls(evidence.name, evidence.missing, spelling=each) for each in SPELLINGS]
        return max(rules, key=lambda column: evidence.count_fitting(column.times_of))

    @classmethod
    def derive(cls, settled: Mapping[int, Settled]) -> Iterator[Derived]:
        dates: dict[int, Settled] = {}
        times_of_day: dict[int, Settled] = {}
        for position, each in settled.items():
            assert isinstance(each.column, Datetime)
            (times_of_day if is_time_of_day(each.column.spelling) else dates)[position] = each
        for position, each in settled.items():
            yield from calendar_parts(position, each, has_dates=position in dates)
        yield from gaps(dates)
        yield from gaps(times_of_day)

    @cached_property
    def missing_moments(self) -> tuple[float, ...]:
        """Listed dates match by value, however the column spells them."""
        listed = [] if self.legacy else [self.times_of(key, key) for key in self.missing]
        return tuple(times[0] for times in listed if times)

    def times_of(self, value: Any, key: str) -> Times | None:
        """The Times of a usable, present value, or None if it is not a date or time."""
        spelling = self.spelling
        # A date object's key is ISO, which a format such as %Y-%d-%m would misread.
        if spelling not in SPELLINGS and hasattr(value, "year"):
            spelling = "unambiguous"
        if moment := parse_moment(key, spelling, legacy=self.legacy):
            # The key of a zoned time is in UTC, so only the value knows its offset.
            zoned = read_zoned(value) if isinstance(value, str) else value
            offset = (zoned if isinstance(zoned, datetime) else moment).utcoffset()
            seconds = seconds_of(moment)
            return seconds, seconds + offset.total_seconds() if offset else seconds
        if self.legacy or not is_time_of_day(spelling):
            return None
        # Clocks that never passed 24:00 in training may have been durations.
        length = value.total_seconds() if isinstance(value, timedelta) else read_duration(key)
        return None if length is None else (MIDNIGHT + length, MIDNIGHT + length)

    @property
    def is_source(self) -> bool:
        return True

    def read(self, raw: RawColumn, notices: list[Notice]) -> Floats:
        return self.read_fully(raw, notices).codes

    def read_fully(self, raw: RawColumn, notices: list[Notice]) -> Reading:
        cells = self.cells_of(raw)
        by_key = self.spelling == "time_of_day" or (self.legacy and self.missing)
        if isinstance(cells, Moments) and not by_key:
            seconds = cells.seconds()
            return self._reading(seconds, seconds + (0 if cells.offsets is None else cells.offsets))
        cells = cells.distinct()
        if (tidy := self._tidy_times(cells)) is not None:
            return self._spread(cells, tidy)
        times = self.parse(cells, self.times_of, _NO_TIMES)
        if unread := misfits(times):
            expected = _EXPECTED.get(self.spelling)
            expected = expected or f"the format {quote(self.spelling)}, or ISO 8601"
            advice = (
                f'The column takes {expected}. In training, types "datetime:<format>" sets that.'
            )
            if type(cells.values[unread[0]]) in (int, float):
                advice += ' In pandas, to_json writes dates as text with date_format="iso".'
            self.reject(cells, unread, "is not a date or time", advice, notices)
        return self._spread(cells, np.array([each or _NO_TIMES for each in times]).reshape(-1, 2))

    def _spread(self, cells: Distinct, times: Floats) -> Reading:
        return self._reading(cells.spread(times[:, 0]), cells.spread(times[:, 1]))

    def _reading(self, seconds: Floats, local: Floats) -> Reading:
        if listed := self.missing_moments:
            is_missing = np.isin(seconds, listed) | np.isin(local, listed)
            seconds, local = (np.where(is_missing, np.nan, each) for each in (seconds, local))
        return Reading(seconds, local=local)

    def read_cell(self, value: Any) -> Cell | None:
        try:
            key = key_of(value)
        except UnusableValueError:
            return None
        if self.is_blank(key):
            return MISSING_CELL
        times = self.times_of(value, key)
        if times and self.missing and not set(times).isdisjoint(self.missing_moments):
            return MISSING_CELL
        return times

    def format_value(self, number: float) -> str:
        return write_moment(float(number), self.spelling)


def _are_dates(evidence: Evidence, fitting: dict[str, Floats], is_guess: bool) -> bool:
    """False for seasons such as 2001-02, and for codes such as 4711-03."""
    if are_seasons(key for key in evidence.keys if not evidence.is_blank(key)):
        return False
    local = next(iter(fitting.values()))[:, 1]
    return not is_guess or bool(((local >= _USUAL_YEARS[0]) & (local < _USUAL_YEARS[1])).any())


def _span(seconds: Floats) -> float:
    return float(np.fmax.reduce(seconds, initial=-np.inf) - np.fmin.reduce(seconds, initial=np.inf))


def _in_need_of_order(evidence: Evidence) -> list[int]:
    return evidence.positions(lambda key: parse_moment(key, "unambiguous") is None)


def _types_entries(evidence: Evidence, spellings: list[str]) -> str:
    example = evidence.keys[_in_need_of_order(evidence)[0]]
    formats = (suggest_format(example, spelling) for spelling in spellings)
    return " or ".join(types_entry(evidence.name, f"datetime:{each}") for each in formats)


def _ask_for_format(evidence: Evidence, spellings: list[str], *, may_warn: bool) -> None:
    swappable = _in_need_of_order(evidence)
    reason = "could have the day or the month first, like every date in the column"
    advice = f"Give the format: {_types_entries(evidence, spellings)}."
    if not may_warn:
        cells = evidence.distinct
        raise refusal(evidence.name, cells, swappable, reason, advice, "ambiguous_value")
    evidence.warn("ambiguous_date", swappable, f"{reason}, so it was read as a category. {advice}")
