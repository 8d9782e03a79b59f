"""Dates and times written as text. A moment is its seconds since 1970 in UTC."""

import math
import re
from datetime import UTC, datetime, timedelta, timezone
from typing import Literal

from cattree.data.values import iso_text

Spelling = Literal["unambiguous", "day_first", "month_first", "time_of_day"]
SPELLINGS: tuple[Spelling, ...] = ("unambiguous", "day_first", "month_first", "time_of_day")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for spelling in (name, name[:3])
}

_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<east>\d\d):?(?P<east_minutes>\d\d)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_NAMED = r"(?P<month>[a-z]{3,9})\.?"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"


def _pattern(date: str) -> re.Pattern[str]:
    return re.compile(rf"{date}(?:(?:t|,? +){_CLOCK})?", re.IGNORECASE | re.ASCII)


def _numeric(first: str, second: str) -> list[re.Pattern[str]]:
    return [
        _pattern(rf"(?P<{first}>\d\d?)([-/.]) ?(?P<{second}>\d\d?)\2 ?(?P<year>[12]\d\d\d)"),
        _pattern(rf"(?P<{first}>\d\d?)/(?P<{second}>\d\d?)/(?P<year>\d\d)"),
        # Unpadded, as in 1.2.10, this would more often be a version or a part number.
        _pattern(rf"(?P<{first}>\d\d)([-.])(?P<{second}>\d\d)\2(?P<year>\d\d)"),
    ]


_UNAMBIGUOUS = [
    _pattern(r"(?P<year>[12]\d\d\d)([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)"),
    _pattern(r"(?P<year>[12]\d\d\d)年(?P<month>\d\d?)月(?P<day>\d\d?)日"),
    _pattern(rf"{_WEEKDAY}{_DAY_OF_MONTH}[-/ ]{_NAMED},?[-/ ](?P<year>\d\d\d\d|\d\d)"),
    _pattern(rf"{_WEEKDAY}{_NAMED} {_DAY_OF_MONTH},? (?P<year>\d\d\d\d)"),
    re.compile(rf"{_NAMED}[- ](?P<year>\d\d\d\d)", re.IGNORECASE | re.ASCII),
    re.compile(r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)", re.ASCII),
]
_PATTERNS = {
    "unambiguous": _UNAMBIGUOUS,
    "day_first": _numeric("day", "month") + _UNAMBIGUOUS,
    "month_first": _numeric("month", "day") + _UNAMBIGUOUS,
    "time_of_day": [re.compile(_CLOCK, re.IGNORECASE | re.ASCII)],
}
_ISO = re.compile(r"\d{4}-(?:\d\d-\d\d|W\d\d-\d)(?:[T ]\d.*)?|\d{8}(?:T\d.*)?", re.ASCII)


def read_moment(text: str, spelling: str) -> float | None:
    """Seconds for text in ISO 8601 or in `spelling`: one of SPELLINGS, or a strptime format."""
    if spelling not in _PATTERNS:
        try:
            return _seconds(datetime.strptime(text, spelling))
        except ValueError:
            spelling = "time_of_day" if is_time_of_day(spelling) else "unambiguous"
    try:
        if spelling != "time_of_day" and _ISO.fullmatch(text):
            return _seconds(datetime.fromisoformat(text))
    except ValueError:
        pass  # Such as "2024-03-14 9:30 PM", which the patterns know.
    for pattern in _PATTERNS[spelling]:
        if match := pattern.fullmatch(text):
            try:
                return _seconds(_assemble(match.groupdict()))
            except ValueError:
                return None
    return None


def _assemble(parts: dict[str, str | None]) -> datetime:
    def number(name: str, default: int = 0) -> int:
        return int(parts.get(name) or default)

    # A time with no date falls on the day that strptime gives it.
    year, month, hour = number("year", 1900), parts.get("month") or "1", number("hour")
    if len(parts.get("year") or "") == 2:
        year += 2000 if year < 69 else 1900
    if half := parts.get("half"):
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if half.lower() == "pm" else 0)
    east = timedelta(hours=number("east"), minutes=number("east_minutes"))
    return datetime(
        year,
        _MONTHS.get(month.lower()) or int(month),
        number("day", 1),
        hour,
        number("minute"),
        number("second"),
        int((parts.get("fraction") or "")[:6].ljust(6, "0")),
        timezone(-east if parts.get("sign") == "-" else east),
    )


def _seconds(moment: datetime) -> float:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // _MICROSECOND / 1e6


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
    first, last = _seconds(datetime.min), _seconds(datetime.max.replace(microsecond=0))
    moment = _EPOCH + timedelta(seconds=min(max(seconds, first), last))
    if math.isclose(seconds % 1, 0.5):  # Midway between two whole seconds.
        moment = moment.replace(microsecond=0)
    return iso_text(moment.time() if is_time_of_day(spelling) else moment)


def suggest_format(text: str, spelling: Spelling) -> str:
    """The strptime format of a numeric date such as 03/04/2024 10:30."""
    fields = ["%d", "%m"] if spelling == "day_first" else ["%m", "%d"]
    fields += ["%Y" if len(re.findall(r"\d+", text)[2]) == 4 else "%y"]
    has_half = re.search("[ap]m", text, re.IGNORECASE)
    remaining = iter([*fields, "%I" if has_half else "%H", "%M", "%S", "%f"])
    text = re.sub(r"(?<=:\d\d)( ?)[+-][\d:]+$", r"\1%z", text)
    text = re.sub(r"\d+", lambda digits: next(remaining, digits[0]), text)
    return re.sub("[ap]m", "%p", text, flags=re.IGNORECASE)
