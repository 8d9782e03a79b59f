"""Lengths of time, in seconds. A bare number is a count of seconds."""

import math
import re
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np

from cattree.data.cells import Distinct, Durations
from cattree.data.column import Settled
from cattree.data.evidence import Evidence
from cattree.data.kinds.numeric import Numeric, plain_number
from cattree.data.spellings.durations import (
    DAY,
    TWO_PARTS,
    YEARS_OR_MONTHS,
    read_duration,
    write_duration,
)

_OBJECTS = (timedelta, np.timedelta64)
_TIME_OF_DAY = re.compile(r"(?:[01]?\d|2[0-3]):\d\d(?::\d\d(?:[.,]\d+)?)?|24:00(?::00)?")


@dataclass(frozen=True)
class Duration(Numeric):
    type = "duration"

    minutes_first: bool = False
    """25:30 is minutes and seconds, and not hours and minutes."""

    @classmethod
    def recognise(cls, evidence: Evidence) -> Settled | None:
        if isinstance(evidence.cells, Durations):
            return cls.declare(evidence, None)
        if not isinstance(evidence.cells, Distinct):
            return None
        has_objects = any(issubclass(kind, _OBJECTS) for kind in evidence.value_types)
        if not has_objects and _read_written(None, evidence.first_key) is None:
            return None
        read = cls(evidence.name).number_of if has_objects else _read_written
        if evidence.read_all(read, math.nan) is None:
            return None
        if has_objects or evidence.positions(lambda k: k != "0" and not _TIME_OF_DAY.fullmatch(k)):
            return cls._settle(evidence, lenient=str in evidence.value_types)
        return None

    @classmethod
    def declare(cls, evidence: Evidence, argument: str | None) -> Settled:
        return cls._settle(evidence, lenient=False)

    @classmethod
    def _settle(cls, evidence: Evidence, *, lenient: bool) -> Settled:
        minutes_first = str in evidence.value_types and _review_units(evidence)
        column = cls(
            evidence.name,
            evidence.missing,
            lenient=lenient,
            decimal=evidence.decimal,
            minutes_first=minutes_first,
        )
        return column.settled(evidence)

    @cached_property
    def missing_numbers(self) -> tuple[float, ...]:
        listed = (self.number_of(key, key) for key in self.missing)
        return tuple(seconds for seconds in listed if seconds is not None)

    def number_of(self, value: Any, key: str) -> float | None:
        seconds = read_duration(key, minutes_first=self.minutes_first)
        return plain_number(value, self.decimal) if seconds is None else seconds

    def fault_of(self, value: Any) -> tuple[str, str]:
        advice = "The column takes ISO 8601 such as PT1H30M, clocks such as 1:30:00, or seconds."
        return "is not a duration", advice

    def format_value(self, number: float) -> str:
        return write_duration(number)


def _read_written(value: Any, key: str) -> float | None:
    """Among written durations, a number other than zero would need a guess at its unit."""
    return 0.0 if key == "0" else read_duration(key)


def _review_units(evidence: Evidence) -> bool:
    """Warn of each unit that is a guess. True if clocks of two parts start with minutes."""
    sentence = "was read with 30 days to a month and 365.25 to a year."
    evidence.warn("guessed_unit", evidence.positions(YEARS_OR_MONTHS.match), sentence)
    short = evidence.positions(TWO_PARTS.fullmatch)
    # Race times are written so: 59:30, and from an hour on 1:02:10.
    longer = [key for key in evidence.keys if key.count(":") == 2] if short else []
    minutes_first = (
        bool(longer)
        and all(0 <= (read_duration(key) or 0) < DAY for key in longer)
        and all(len(evidence.keys[at]) <= len("59:59") for at in short)
    )
    units = "minutes and seconds" if minutes_first else "hours and minutes"
    evidence.warn("guessed_unit", short, f"was read as {units}. Write h:mm:ss if that is wrong.")
    return minutes_first
