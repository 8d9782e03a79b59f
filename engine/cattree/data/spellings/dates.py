"""Dates and times written as text. A moment is its seconds since 1970 in UTC."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

import numpy as np

from cattree.data.cells import Floats
from cattree.data.spellings.zones import find_zone
from cattree.data.values import iso_text

SPELLINGS = ("unambiguous", "day_first", "month_first", "year_first", "time_of_day")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(MONTH_NAMES, start=1)
    for spelling in (name, name[:3])
}

_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<east>\d\d):?(?P<east_minutes>\d\d)?)?"
)
_YEAR = r"(?P<year>[12]\d\d\d|(?P<far_year>\d{4}))"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_NAMED = r"(?P<month>[a-z]{3,9})\.?"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"


def _pattern(date: str) -> re.Pattern[str]:
    return re.compile(rf"{date}(?:(?:t|,? +){_CLOCK})?", re.IGNORECASE | re.ASCII)


def _numeric(first: str, second: str) -> list[re.Pattern[str]]:
    return [
        _pattern(rf"(?P<{first}>\d\d?)([-/.]) ?(?P<{second}>\d\d?)\2 ?{_YEAR}"),
        _pattern(rf"(?P<{first}>\d\d?)/(?P<{second}>\d\d?)/(?P<year>\d\d)"),
        # Unpadded, as in 1.2.10, this would more often be a version or a part number.
        _pattern(rf"(?P<{first}>\d\d)([-.])(?P<{second}>\d\d)\2(?P<year>\d\d)"),
    ]


_UNAMBIGUOUS = [
    _pattern(rf"{_YEAR}([-/.])(?P<month>\d\d?)\3(?P<day>\d\d?)"),
    _pattern(rf"{_YEAR}年(?P<month>\d\d?)月(?P<day>\d\d?)日"),
    _pattern(rf"{_WEEKDAY}{_DAY_OF_MONTH}[-/ ]{_NAMED},?[-/ ](?P<year>\d\d\d\d|\d\d)"),
    _pattern(rf"{_WEEKDAY}{_NAMED} {_DAY_OF_MONTH},? (?P<year>\d\d\d\d)"),
    re.compile(rf"{_NAMED}[- ](?P<year>\d\d\d\d)", re.IGNORECASE | re.ASCII),
    re.compile(r"(?P<year>(?:19|20)\d\d|(?P<far_year>\d{4}))-(?P<month>\d\d)", re.ASCII),
]
_PATTERNS = {
    "unambiguous": _UNAMBIGUOUS,
    "day_first": _numeric("day", "month") + _UNAMBIGUOUS,
    "month_first": _numeric("month", "day") + _UNAMBIGUOUS,
    "year_first": [
        _pattern(r"(?P<year>\d\d)([-/.])(?P<month>\d\d)\2(?P<day>\d\d)"),
        *_UNAMBIGUOUS,
    ],
    "time_of_day": [re.compile(_CLOCK, re.IGNORECASE | re.ASCII)],
}
_SINCE_FORMAT_2 = [
    re.compile(r"(?P<year>\d{4})[- ]?Q(?P<quarter>[1-4])", re.ASCII),
    re.compile(r"Q(?P<quarter>[1-4])[- ](?P<year>\d{4})", re.ASCII),
    re.compile(r"(?P<month>\d\d)/(?P<year>\d{4})", re.ASCII),
    _pattern(r"(?P<year>\d{4})년 ?(?P<month>\d\d?)월 ?(?P<day>\d\d?)일"),
]
_ISO = re.compile(r"\d{4}-(?:\d\d-\d\d|W\d\d-\d)(?:[T ]\d.*)?|\d{8}(?:T\d.*)?", re.ASCII)
_TIDY_LINES = re.compile(
    r"(?:(?:[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.+Z-]*+)?+)?+\n)*+", re.ASCII
)

# How logs and programming languages print a moment, and the nearest spelling above.
_REWRITES = [
    (re.compile(pattern, re.ASCII), replacement)
    for pattern, replacement in (
        (r"^(\w{3} \w{3}) +(\d\d?) (\d\d:.*) (\d{4})$", r"\1 \2 \4 \3"),  # Unix's date
        (r"(?<=/\d{4}):| at (?=\d)", " "),
        (r"(?<=[+-]\d\d)(:?\d\d) ?(?:\(.*\)|\[.*\]|[A-Z]{2,5})$", r"\1"),  # An offset and a name.
        (r"(?<=GMT|UTC)([+-])(\d)\b", r"\g<1>0\2"),
    )
]
_NAMED_ZONE = re.compile(
    r"(.*:\d\d[\d.,]*(?: ?[AaPp][Mm])?) ?[(\[]?([A-Z][\w/+-]+)[)\]]?", re.ASCII
)
_LONGEST_REWRITTEN = 120

SHORT_YEAR = re.compile(r"(?:[a-z]+,? )?\d\d?[a-z]{0,2}\.?[-/. ]+\w+\.?,?[-/. ]\d\d(?![\d:])", re.I)
"""Matches the start of a date whose year has two digits."""
YEAR_AND_MONTH = re.compile(r"(\d{4})-(\d\d)", re.ASCII)


def parse_moment(text: str, spelling: str, *, legacy: bool = False) -> datetime | None:
    """Text in ISO 8601 or in `spelling`: one of SPELLINGS, or a strptime format.

    `legacy` takes only what models of format 1 take.
    """
    if spelling not in _PATTERNS:
        try:
            return datetime.strptime(text, spelling)
        except ValueError:
            spelling = "time_of_day" if is_time_of_day(spelling) else "unambiguous"
    moment = _match(text, spelling, legacy)
    if moment or legacy or len(text) > _LONGEST_REWRITTEN or ":" not in text:
        return moment
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    if (named := _NAMED_ZONE.fullmatch(text)) and (zone := find_zone(named[2])):
        moment = _match(named[1], spelling, legacy)
        return moment and moment.replace(tzinfo=zone)
    return _match(text, spelling, legacy)


def _match(text: str, spelling: str, legacy: bool) -> datetime | None:
    try:
        if spelling != "time_of_day" and _ISO.fullmatch(text):
            return datetime.fromisoformat(text)
    except ValueError:
        pass  # Such as "2024-03-14 9:30 PM", which the patterns know.
    later = [] if legacy or spelling == "time_of_day" else _SINCE_FORMAT_2
    for pattern in _PATTERNS[spelling] + later:
        if match := pattern.fullmatch(text):
            parts = match.groupdict()
            try:
                return None if legacy and parts.get("far_year") else _assemble(parts)
            except ValueError:
                return None
    return None


def read_tidy_moments(values: list[Any]) -> Floats | None:
    """Many values at once, if each is null, empty or ISO 8601 text, and some are such text.

    [values, 2]: the seconds since 1970 in UTC, and on the value's own clock.
    """
    texts = ["" if value is None else value for value in values]
    try:
        lines = "\n".join(texts) + "\n"
        if not (_TIDY_LINES.fullmatch(lines) and len(texts) == lines.count("\n") < len(lines)):
            return None
        moments = [datetime.fromisoformat(text) if text else None for text in texts]
    except (TypeError, ValueError):
        return None
    seconds = np.array([seconds_of(moment) if moment else math.nan for moment in moments])
    offsets = (moment and moment.utcoffset() for moment in moments)
    east = [offset.total_seconds() if offset else 0 for offset in offsets]
    return np.column_stack([seconds, seconds + east])


def are_seasons(texts: Iterable[str]) -> bool:
    """True if each is a pair of years, such as 2001-02. Up to 2011-12, those fit months too."""
    matches = map(YEAR_AND_MONTH.fullmatch, (text.replace("/", "-") for text in texts))
    return all(match and (int(match[1]) + 1) % 100 == int(match[2]) for match in matches)


def _assemble(parts: dict[str, str | None]) -> datetime:
    part = parts.get
    # A time with no date falls on the day that strptime gives it.
    year, month, hour = int(part("year") or 1900), part("month") or "1", int(part("hour") or 0)
    if len(part("year") or "") == 2:
        year += 2000 if year < 69 else 1900
    if quarter := part("quarter"):
        month = str(3 * int(quarter) - 2)
    if half := part("half"):
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if half.lower() == "pm" else 0)
    zone = UTC
    if sign := part("sign"):
        east = timedelta(hours=int(part("east") or 0), minutes=int(part("east_minutes") or 0))
        zone = timezone(-east if sign == "-" else east)
    return datetime(
        year,
        _MONTHS.get(month.lower()) or int(month),
        int(part("day") or 1),
        hour,
        int(part("minute") or 0),
        int(part("second") or 0),
        int(fraction[:6].ljust(6, "0")) if (fraction := part("fraction")) else 0,
        zone,
    )


def seconds_of(moment: datetime) -> float:
    """A moment with no zone is in UTC."""
    return (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND / 1e6


def is_time_of_day(spelling: str) -> bool:
    """True if the spelling has no date in it."""
    if spelling in _PATTERNS:
        return spelling == "time_of_day"
    return set(re.findall("%(.)", spelling)) <= set("HIMSfpXzZ%")


def format_fault(strptime_format: str) -> str | None:
    """Why a format cannot be used, or None if it can."""
    directives = re.findall("%(.?)", strptime_format)
    fields = [letter for letter in directives if letter != "%"]
    if not fields:
        return "it has no field such as %d"
    if unknown := set(fields) - set("aAbBcdfGHIjmMpSuUVwWxXyYzZ"):
        return f"%{min(unknown)} is not a strptime field"
    try:
        datetime.strptime("", strptime_format)
    except re.error:
        return "it repeats a field"
    except ValueError:
        pass
    return None


def write_moment(seconds: float, spelling: str) -> str:
    """ISO 8601, rounded down to the second unless the fraction matters."""
    first, last = seconds_of(datetime.min), seconds_of(datetime.max.replace(microsecond=0))
    moment = _EPOCH + timedelta(seconds=min(max(seconds, first), last))
    if math.isclose(seconds % 1, 0.5):  # Midway between two whole seconds.
        moment = moment.replace(microsecond=0)
    return iso_text(moment.time() if is_time_of_day(spelling) else moment)


def suggest_format(text: str, spelling: str) -> str:
    """The strptime format of a numeric date such as 03/04/2024 10:30."""
    year = "%Y" if len(re.findall(r"\d+", text)[2]) == 4 else "%y"
    orders = {"day_first": ["%d", "%m", year], "month_first": ["%m", "%d", year]}
    fields = orders.get(spelling, [year, "%m", "%d"])
    has_half = re.search("[ap]m", text, re.IGNORECASE)
    remaining = iter([*fields, "%I" if has_half else "%H", "%M", "%S", "%f"])
    text = re.sub(r"(?<=:\d\d)( ?)[+-][\d:]+$", r"\1%z", text)
    text = re.sub(r"\d+", lambda digits: next(remaining, digits[0]), text)
    return re.sub("[ap]m", "%p", text, flags=re.IGNORECASE)
