"""When two raw values are the same value.

Every value is reduced to a *key*, a canonical text: 2, 2.0 and " 2 " all give "2". Keys are text
because Python holds True, 1 and 1.0 equal, and we don't.
"""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

import numpy as np

from cattree.data.float32 import widen
from cattree.params import Label

MISSING = ""
"""The key of a missing value."""

LARGEST_EXACT = 2**53
"""Integers beyond this change when they pass through a float."""

_BOOLEANS = {"true": True, "false": False}
_HALF_WIDTH = {0x3000: 0x20} | {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_WHOLE_WITH_POINT = re.compile(r"-?(?:0|[1-9][0-9]*)\.0")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")
_FRACTION = re.compile(r"-?(?:0|[1-9][0-9]*)\.[0-9]*[1-9]")
_ZONED = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{8,15}[+-]\d\d:\d\d:\d\d\.0", re.ASCII)
_SURROGATE = re.compile("[\ud800-\udfff]")
# JSON writers stop at 64 bits, so longer integers are labelled by their digits.
_WRITABLE_INTEGERS = range(-(2**63), 2**64)
# Known by name, so that the libraries that define them need not be imported.
_NULL_TYPES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})
_TEXT_LIKE_TYPES = frozenset({"UUID", "Interval", "Period"})
_LONGEST_QUOTE = 60


class UnusableValueError(Exception):
    """A value that no column can hold. The message completes "the value ..."."""


def fold(text: str) -> str:
    """Text without the differences that a reader cannot see or does not mean."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_HALF_WIDTH))
    return text.strip()


def key_of(value: Any) -> str:
    """The canonical text of a raw value. Raises UnusableValueError."""
    if type(value) is not str:
        if type(value) is int and abs(value) <= LARGEST_EXACT:
            return str(value)
        value = plain(value)
        if value is None:
            return MISSING
        if not isinstance(value, str):
            return _spell(value)
    if value.isascii():
        text: str = value.strip()
    elif _SURROGATE.search(value):
        raise UnusableValueError("is not valid Unicode: it holds half of a surrogate pair")
    else:
        text = fold(value)
    if text[-2:] == ".0":
        if _WHOLE_WITH_POINT.fullmatch(text):
            return "0" if text == "-0.0" else text[:-2]
        if zoned := read_zoned(text):
            return iso_text(zoned)
    if 4 <= len(text) <= 5 and (lower := text.lower()) in _BOOLEANS:
        return lower
    return text


def all_keys(values: Sequence[Any]) -> list[str]:
    """`key_of` each value, with a short cut for texts that need no more than trimming."""
    try:
        trimmed = list(map(str.strip, values))
    except TypeError:
        return list(map(key_of, values))
    lines = "\n".join([*trimmed, ""])
    if lines.isascii() and not any(map(lines.lower().__contains__, (".0\n", "true\n", "false\n"))):
        return trimmed
    return list(map(key_of, trimmed))


def plain(value: Any) -> Label | None:
    """A raw value as JSON would carry it. Raises UnusableValueError."""
    kind = type(value)
    if kind is str or kind is bool or kind is int:
        return value  # type: ignore[no-any-return]
    if isinstance(value, float):
        if math.isinf(value):
            raise UnusableValueError("is infinite, or too large for a number")
        return None if math.isnan(value) else float(value)
    if kind.__name__ in _NULL_TYPES:
        return None
    if isinstance(value, np.generic):
        return plain(_from_numpy(value))
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, Decimal):
        number = plain(math.nan if value.is_nan() else float(value))
        return int(value) if number is not None and value == int(value) else number
    if isinstance(value, date | time):
        return iso_text(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise UnusableValueError("is bytes that are not UTF-8 text") from None
    if isinstance(value, str) or kind.__name__ in _TEXT_LIKE_TYPES:
        return str(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        raise UnusableValueError('is a list, which only a column of the type "tags" can hold')
    raise UnusableValueError("is an object, but a cell holds one text, number or boolean")


def _from_numpy(value: np.generic) -> Any:
    if isinstance(value, np.floating):
        return float(widen(np.array([value]))[0])
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, np.timedelta64):
        return value.astype("timedelta64[us]").item()
    return value.item() if not isinstance(value, np.complexfloating) else complex(value)


def iso_text(moment: date | time) -> str:
    """ISO 8601 in UTC, with no time of day at midnight."""
    if not isinstance(moment, datetime):
        return moment.isoformat()
    if moment.tzinfo is not None:
        try:
            moment = moment.astimezone(UTC)
        except OverflowError:
            raise UnusableValueError("is outside the years 1 to 9999") from None
    day, clock = moment.date().isoformat(), moment.time()
    return day if clock == time() else f"{day}T{clock.isoformat()}"


def write_zoned(moment: datetime) -> str:
    """A zoned time as text that keeps its offset, and yet has the object's key, which is in UTC.

    Other text is its own key, as stored categories rely on. So the offset is written in full, as
    in +01:00:00.0, which every release reads as a date and no other program writes.
    """
    text = datetime.isoformat(moment)
    return text + (":00.0" if text[-6] in "+-" else ".0")


def read_zoned(text: str) -> datetime | None:
    """The time that `write_zoned` wrote, or None for any other text."""
    if not _ZONED.fullmatch(text):
        return None
    try:
        moment = datetime.fromisoformat(text)
        moment.astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    return moment


def _spell(value: bool | int | float) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and not value.is_integer():
        text = repr(value)
        return format(Decimal(text), "f") if "e" in text else text
    try:
        return str(int(value))
    except ValueError:
        raise UnusableValueError("has too many digits") from None


def typed(key: str) -> Label:
    """The boolean or number that a key spells without loss, else the key itself."""
    if key in _BOOLEANS:
        return _BOOLEANS[key]
    if _INTEGER.fullmatch(key):
        return whole if (whole := int(key)) in _WRITABLE_INTEGERS else key
    if _FRACTION.fullmatch(key) and math.isfinite(number := float(key)) and _spell(number) == key:
        return number
    return key


def label_order(label: Label) -> tuple[int, Any]:
    """Sorts booleans, then numbers, then text by code point, however its accents are stored."""
    if isinstance(label, str):
        return 2, unicodedata.normalize("NFC", label)
    return 0 if isinstance(label, bool) else 1, label


def quote(value: Any) -> str:
    """A value for a message: short, on one line, and safe to encode."""
    if isinstance(value, str):
        short = value if len(value) <= _LONGEST_QUOTE else value[:_LONGEST_QUOTE] + "..."
        text = json.dumps(short, ensure_ascii=False)
    elif isinstance(value, list | tuple | dict):
        text = "{...}" if isinstance(value, dict) else "[...]"
    elif isinstance(value, int) and value.bit_length() > 200:
        text = f"an integer of {value.bit_length()} bits"
    elif value is None or isinstance(value, int | float):
        text = json.dumps(value)
    else:
        text = " ".join(str(value)[:_LONGEST_QUOTE].split())
    return text.encode(errors="backslashreplace").decode()


def quote_all(values: list[Any], most: int = 5) -> str:
    """The first few values for a message, and how many more there are."""
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quote, values[:most])) + rest
