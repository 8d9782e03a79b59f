"""What every kind of column can do. Its rules are fixed in training and stored in the model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args, get_origin

import numpy as np

from cattree.data.cells import Cells, Distinct, Floats, Indices, RawColumn, to_cells
from cattree.data.evidence import Evidence, Reader, Value
from cattree.data.missing import NO_VALUE, is_no_value, listed_infinities, without_infinities
from cattree.data.report import keys_of, notice, refusal
from cattree.data.values import quote, quote_all
from cattree.errors import Notice
from cattree.params import Label

Kind = Literal["categorical", "numeric", "datetime", "duration", "text", "tags"]

Cell = tuple[float, Any]
"""One row of a Reading: its code, and its text, tags or local time (None if it is missing)."""

MISSING_CELL: Cell = (math.nan, None)


@dataclass(frozen=True)
class Reading:
    """A column's rows as they were read, with what features are derived from."""

    codes: Floats
    content: Distinct | None = None
    """Each row's text, or its sorted tuple of tags. A missing row has the index -1."""
    local: Floats | None = None
    """Each row's time as its own clock showed it, in seconds since 1970."""

    def take(self, rows: Indices) -> "Reading":
        """Only these rows. No other row may hold a value, or `content` would still list it."""
        content = self.content and Distinct(self.content.values, self.content.index[rows])
        return Reading(self.codes[rows], content, None if self.local is None else self.local[rows])

    def offsets(self) -> Floats | None:
        """By how many seconds each row's clock is ahead of UTC, or None if no clock differs."""
        if self.local is None:
            return None
        east: Floats = np.nan_to_num(self.local - self.codes).round()
        return east if east.any() else None

    @cached_property
    def positions_by_tag(self) -> dict[str, list[int]]:
        """For each tag, the positions in `content` of the sets that hold it."""
        positions: dict[str, list[int]] = {}
        for position, tags in enumerate(self.content.values if self.content else ()):
            for tag in tags:
                positions.setdefault(tag, []).append(position)
        return positions


class Settled(NamedTuple):
    """A training column's rules, and its rows as those rules read them."""

    column: "Column"
    reading: Reading


@dataclass(frozen=True)
class Column(ABC):
    type: ClassVar[Kind]

    name: str
    missing: frozenset[str] = frozenset()
    """The keys of the user's `missing_values`."""
    categories: tuple[Label, ...] = ()
    """A categorical column's sorted labels. A category's code is its position."""
    unused: bool = False
    """The column had no value in training, so whatever it holds later reads as missing."""
    lenient: bool = False
    """The type is a guess about values that could be categories, so a misfit reads as missing."""
    lends_words: bool = False
    """The column's words or tags are worth learning from, and its Reading has `content`."""
    legacy: bool = False
    """The column was stored in format 1, and so takes no spelling that was added since."""

    @classmethod
    @abstractmethod
    def recognise(cls, evidence: Evidence) -> Settled | None:
        """The column as this kind, if its values say so."""

    @classmethod
    @abstractmethod
    def declare(cls, evidence: Evidence, argument: str | None) -> Settled:
        """The column as a `types` entry asks. `argument` is what follows the entry's colon."""

    @abstractmethod
    def read(self, raw: RawColumn, notices: list[Notice]) -> Floats:
        """Each row's number or category code, NaN if it is missing. May return `raw`'s memory."""

    def read_fully(self, raw: RawColumn, notices: list[Notice]) -> Reading:
        """`read`, for a column that features are derived from."""
        return Reading(self.read(raw, notices))

    @abstractmethod
    def read_cell(self, value: Any) -> Cell | None:
        """`read_fully` for one value, or None if it may need a warning or an error."""

    def ready_codes(self) -> tuple[Mapping[Any, float] | None, frozenset[Any]]:
        """Codes that need no reading, and the types of value that they are for, if not for all.

        None means that every finite number is its own code.
        """
        return {}, frozenset()

    @property
    def is_categorical(self) -> bool:
        """True if the column's codes stand for `categories`."""
        return False

    @property
    def is_source(self) -> bool:
        """True if features can be derived from the column."""
        return self.lends_words

    def format_value(self, number: float) -> str:
        """A threshold as users should see it."""
        return format_number(number)

    def settled(self, evidence: Evidence) -> Settled:
        return Settled(self, self.read_fully(evidence.cells, evidence.notices))

    def is_blank(self, key: str) -> bool:
        """True if a key stands for "missing" among numbers, dates or durations."""
        return key in self.missing or (key.lower() in NO_VALUE if self.legacy else is_no_value(key))

    def cells_of(self, raw: RawColumn) -> Cells:
        return without_infinities(to_cells(raw), self.missing_infinities)

    @property
    def missing_infinities(self) -> tuple[float, ...]:
        return () if self.legacy else listed_infinities(self.missing)

    def parse(self, cells: Distinct, read: Reader[Value], blank: Value) -> list[Value | None]:
        """What `read` makes of each distinct value that is not blank."""
        pairs = zip(cells.values, keys_of(self.name, cells), strict=True)
        return [blank if self.is_blank(key) else read(value, key) for value, key in pairs]

    def reject(
        self, cells: Distinct, positions: list[int], reason: str, advice: str, notices: list[Notice]
    ) -> None:
        """Refuse the values that do not fit, or if the column is lenient, warn of them."""
        if not self.lenient:
            raise refusal(self.name, cells, positions, reason, advice)
        values = quote_all([cells.values[position] for position in positions])
        message = f"Column {quote(self.name)}: {values} {reason}, so it was read as missing."
        notices.append(notice("unreadable_value", self.name, message, cells.rows_of(positions)))

    def to_plain(self) -> dict[str, Any]:
        return {"type": self.type, **plain_fields(self)}

    @classmethod
    def from_plain(cls, stored: dict[str, Any]) -> Self:
        given = known_fields(cls, stored, "type")
        given.update(missing=frozenset(stored["missing"]), categories=tuple(stored["categories"]))
        return cls(**given)


def known_fields(cls: type, stored: dict[str, Any], class_key: str) -> dict[str, Any]:
    """The stored fields of a dataclass. An unknown field or constant could change the answers."""
    types = {field.name: field.type for field in fields(cls)}
    given = {name: value for name, value in stored.items() if name != class_key}
    for name, value in given.items():
        if name not in types:
            raise ValueError(f"unknown field {quote(name)}")
        if get_origin(types[name]) is Literal and value not in get_args(types[name]):
            raise ValueError(f"unknown {name} {quote(value)}")
    return given


def plain_fields(instance: Any) -> dict[str, Any]:
    """A dataclass's fields, with its tuples and sets as lists."""
    plain = {field.name: getattr(instance, field.name) for field in fields(instance)}
    for name, value in plain.items():
        if isinstance(value, tuple | frozenset):
            plain[name] = list(value) if isinstance(value, tuple) else sorted(value)
    return plain


def format_number(number: float) -> str:
    # Fifteen digits drop the rounding error of a midpoint such as (0.1 + 0.2) / 2.
    return f"{number + 0.0:.15g}"


def misfits(parsed: list[Any]) -> list[int]:
    return [position for position, value in enumerate(parsed) if value is None]


def without(numbers: Floats, listed: tuple[float, ...]) -> Floats:
    """The numbers, with the listed ones missing."""
    return np.where(np.isin(numbers, listed), np.nan, numbers) if listed else numbers
