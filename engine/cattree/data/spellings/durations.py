"""Lengths of time written as text: ISO 8601, or like a clock with or without a count of days."""

import re

MINUTE, HOUR, DAY = 60, 3600, 86_400

_COUNT = r"(-?\d{1,15}(?:[.,]\d+)?)"
_ISO = re.compile(
    rf"([+-]?)P(?!$)(?:{_COUNT}Y)?(?:{_COUNT}M)?(?:{_COUNT}W)?(?:{_COUNT}D)?"
    rf"(?:T(?!$)(?:{_COUNT}H)?(?:{_COUNT}M)?(?:{_COUNT}S)?)?",
    re.ASCII,
)
_ISO_UNITS = (365.25 * DAY, 30 * DAY, 7 * DAY, DAY, HOUR, MINUTE, 1)
_CLOCK = re.compile(
    r"(?:(?P<days>[+-]?\d{1,9}) days?(?:,? (?=.)|$))?"
    r"(?:(?P<sign>[+-]?)(?:(?P<dotted_days>\d{1,9})\.(?=\d\d:\d\d:))?"
    r"(?P<first>\d{1,9}):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?(?:[.,](?P<fraction>\d+))?)?",
    re.ASCII,
)

TWO_PARTS = re.compile(r"[+-]?\d+:\d\d", re.ASCII)
"""Hours and minutes, or minutes and seconds."""
YEARS_OR_MONTHS = re.compile(r"[+-]?P[^T]*[1-9][0-9.,]*[YM]")


def read_duration(text: str, *, minutes_first: bool = False) -> float | None:
    """The seconds in folded text, or None. `minutes_first` reads 25:30 as minutes and seconds."""
    if iso := _ISO.fullmatch(text):
        counts = (float((count or "0").replace(",", ".")) for count in iso.groups()[1:])
        seconds = sum(count * unit for count, unit in zip(counts, _ISO_UNITS, strict=True))
        return round(-seconds if iso[1] == "-" else seconds, 6)
    if not text or (clock := _CLOCK.fullmatch(text)) is None:
        return None
    days, dotted_days, first, second, third = (
        int(clock[name] or 0) for name in ("days", "dotted_days", "first", "second", "third")
    )
    seconds = float(first * MINUTE + second)
    if clock["third"] or clock["days"] or not (minutes_first or clock["fraction"]):
        seconds = seconds * MINUTE + third
    seconds += dotted_days * DAY + float(f"0.{clock['fraction'] or 0}")
    return round(days * DAY + (-seconds if clock["sign"] == "-" else seconds), 6)


def write_duration(seconds: float) -> str:
    """In the largest unit that it reaches, such as "7.5 days"."""
    units = (("day", DAY), ("hour", HOUR), ("minute", MINUTE))
    name, size = next((unit for unit in units if abs(seconds) >= unit[1]), ("second", 1))
    count = f"{seconds / size + 0.0:.7g}"
    return f"{count} {name}" + "s" * (count not in ("1", "-1"))
