"""pandas periods as Arrow and Parquet store them, spelt as pandas prints them.

A stored period is a count of periods since 1970. The service has no pandas to decode it.
"""

import re
from typing import Any

import numpy as np

_FREQUENCY = re.compile(r"[0-9]*([A-Za-z]+)(?:-([A-Z]{3}))?")
# Frequencies, with their names before pandas 2.2, and numpy's unit for each.
_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "h": "h", "H": "h", "min": "m", "T": "m"}
_UNITS |= {"s": "s", "S": "s", "ms": "ms", "L": "ms", "us": "us", "U": "us", "ns": "ns", "N": "ns"}
_WEEKDAYS = ("THU", "FRI", "SAT", "SUN", "MON", "TUE", "WED")  # from 1 January 1970


def period_texts(ordinals: list[int], frequency: str) -> list[Any]:
    """Raises ValueError if the frequency is not one of pandas'."""
    parts = _FREQUENCY.fullmatch(frequency)
    unit, anchor = parts.groups() if parts else ("", None)
    counts = np.array(ordinals, np.int64)
    if unit == "Q":
        return [f"{1970 + count // 4}Q{count % 4 + 1}" for count in ordinals]
    if unit == "W":
        last = _WEEKDAYS.index(anchor or "SUN")
        first_days = (counts * 7 + (last + 4) % 7 - 10).astype("datetime64[D]")
        return [f"{first}/{first + np.timedelta64(6, 'D')}" for first in first_days]
    if unit == "B":
        return list(map(str, np.busday_offset(np.datetime64("1970-01-01"), counts)))
    if unit not in _UNITS:
        raise ValueError(f"periods of the frequency {frequency!r} are not supported")
    moments = counts.astype(f"datetime64[{_UNITS[unit]}]")
    suffix = ":00" if _UNITS[unit] == "h" else ""
    return [str(moment).replace("T", " ") + suffix for moment in moments]
