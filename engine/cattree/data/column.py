"""A column's reading rules. They are fixed in training and stored in the model."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from cattree.data.categories import CategoryIndex
from cattree.data.cells import Cells, Distinct, Floats, Moments, Numbers, RawColumn, to_cells
from cattree.data.report import keys_of, refusal
from cattree.data.spellings.dates import SPELLINGS, read_moment, write_moment
from cattree.data.spellings.numerals import NO_VALUE, DecimalMark, read_numeral, read_tidy_numerals
from cattree.data.values import fold, plain, quote, typed
from cattree.errors import Notice
from cattree.params import Label

Kind = Literal["categorical", "numeric", "datetime"]


@dataclass(frozen=True)
class Column:
    name: str
    type: Kind
    categories: tuple[Label, ...] = ()
    """Sorted labels. A category's code is its position."""
    missing: frozenset[str] = frozenset()
    """The keys of the user's `missing_values`."""
    decimal: DecimalMark = None
    spelling: str = "unambiguous"
    """How dates are written: one of SPELLINGS, or a strptime format."""
    unused: bool = False
    """The column had no value in training, so whatever it holds later reads as missing."""
    index: CategoryIndex = field(init=False, repr=False, compare=False)
    missing_numbers: tuple[float, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        numbers = [label for label in map(typed, self.missing) if type(label) in (int, float)]
        object.__setattr__(self, "missing_numbers", tuple(map(float, numbers)))
        object.__setattr__(self, "index", CategoryIndex(self.categories, self.missing))

    def read(self, raw: RawColumn, notices: list[Notice]) -> Floats:
        """Each row's number or category code, NaN if it is missing. May return `raw`'s memory."""
        if self.type == "numeric":
            return self._read_numbers(to_cells(raw))
        if self.type == "datetime":
            return self._read_moments(to_cells(raw))
        if isinstance(raw, list) and (codes := self.index.look_up(raw)) is not None:
            return codes
        return self.index.read(self.name, to_cells(raw).distinct(), notices)

    def format_value(self, number: float) -> str:
        """A threshold as users should see it."""
        if self.type == "datetime":
            return write_moment(float(number), self.spelling)
        # Fifteen digits drop the dust of a midpoint such as (0.1 + 0.2) / 2.
        return f"{number + 0.0:.15g}"

    def _read_numbers(self, cells: Cells) -> Floats:
        if isinstance(cells, Numbers) and not np.isinf(cells.array).any():
            numbers = cells.array
        else:
            cells = cells.distinct()
            tidy = self.tidy_numbers(cells)
            numbers = cells.spread(self._parse_numbers(cells) if tidy is None else tidy)
        return self.without_missing(numbers)

    def tidy_numbers(self, cells: Distinct) -> Floats | None:
        """Each value's number, if all are texts that need none of the finer rules."""
        # A listed text such as "9.90" is missing only in that spelling.
        listed_texts = [key for key in self.missing if isinstance(typed(key), str)]
        if self.decimal == "," or any(read_numeral(key, None) is not None for key in listed_texts):
            return None
        return read_tidy_numerals(cells.values)

    def without_missing(self, numbers: Floats) -> Floats:
        if not self.missing_numbers:
            return numbers
        return np.where(np.isin(numbers, self.missing_numbers), np.nan, numbers)

    def is_blank(self, key: str) -> bool:
        """True if a key stands for "missing" among numbers or dates."""
        return key in self.missing or key.lower() in NO_VALUE

    def _parse_numbers(self, cells: Distinct) -> list[float]:
        numbers = [
            math.nan if self.is_blank(key) else to_number(value, self.decimal)
            for value, key in zip(cells.values, keys_of(self.name, cells), strict=True)
        ]
        if unread := [position for position, number in enumerate(numbers) if number is None]:
            raise refusal(self.name, cells, unread, "is not a number", self._advise(cells, unread))
        parsed = [number for number in numbers if number is not None]
        if infinite := [position for position, number in enumerate(parsed) if math.isinf(number)]:
            raise refusal(self.name, cells, infinite, "is infinite, or too large for a number")
        return parsed

    def _advise(self, cells: Distinct, unread: list[int]) -> str:
        value = cells.values[cells.index[cells.rows_of(unread)[0]]]
        if to_number(value, ",") is None and to_number(value, ".") is None:
            return (
                "The column is numeric. To read such a value as missing or as a category, "
                "train with missing_values or types."
            )
        style = "a decimal comma" if self.decimal == "," else "a decimal point"
        marks = " and no thousands marks" if self.decimal is None else ""
        return f"The column is read with {style}{marks}. The training option decimal sets that."

    def _read_moments(self, cells: Cells) -> Floats:
        if isinstance(cells, Moments) and not self.missing and self.spelling != "time_of_day":
            return cells.seconds()
        cells = cells.distinct()
        seconds = [
            math.nan if self.is_blank(key) else to_moment(value, key, self.spelling)
            for value, key in zip(cells.values, keys_of(self.name, cells), strict=True)
        ]
        if unread := [position for position, moment in enumerate(seconds) if moment is None]:
            expected = {
                "unambiguous": "ISO 8601, such as 2024-03-14",
                "day_first": "dates such as 14/03/2024, or ISO 8601",
                "month_first": "dates such as 03/14/2024, or ISO 8601",
                "time_of_day": "times of day, such as 18:30:00",
            }.get(self.spelling, f"the format {quote(self.spelling)}, or ISO 8601")
            remedy = 'In training, types "datetime:<format>" sets that.'
            if type(cells.values[unread[0]]) in (int, float):
                remedy += ' In pandas, to_json writes dates as text with date_format="iso".'
            advice = f"The column takes {expected}. {remedy}"
            raise refusal(self.name, cells, unread, "is not a date or time", advice)
        return cells.spread([moment for moment in seconds if moment is not None])

    def to_plain(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "type": self.type,
            "categories": list(self.categories),
            "missing": sorted(self.missing),
            "decimal": self.decimal,
            "spelling": self.spelling,
            "unused": self.unused,
        }

    @classmethod
    def from_plain(cls, stored: dict[str, Any]) -> Self:
        if stored["type"] not in ("categorical", "numeric", "datetime"):
            raise ValueError(f"unknown column type {quote(stored['type'])}")
        return cls(
            stored["name"],
            stored["type"],
            tuple(stored["categories"]),
            frozenset(stored["missing"]),
            stored["decimal"],
            stored["spelling"],
            stored["unused"],
        )


def to_number(value: Any, mark: DecimalMark) -> float | None:
    """The number in a usable, present value (perhaps infinite), or None if it holds none."""
    value = plain(value)
    if isinstance(value, str):
        return read_numeral(fold(value), mark)
    if value is None or isinstance(value, bool):
        return None
    try:
        return float(value)
    except OverflowError:
        return math.inf


def to_moment(value: Any, key: str, spelling: str) -> float | None:
    """The seconds of a usable, present value, or None if it is not a date or time."""
    # A date object's key is ISO, which a format such as %Y-%d-%m would misread.
    if spelling not in SPELLINGS and hasattr(value, "year"):
        spelling = "unambiguous"
    return read_moment(key, spelling)
