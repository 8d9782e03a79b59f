"""A list of plain values, read as a set. Its own code says only that it is present."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any

import numpy as np

from cattree.data.cells import LIST_TYPES, Distinct, Floats, RawColumn, from_dictionary, is_list
from cattree.data.column import MISSING_CELL, Cell, Column, Reading, Settled
from cattree.data.derived import Derived, Deriving
from cattree.data.evidence import Evidence
from cattree.data.kinds.text import Length
from cattree.data.missing import is_no_value
from cattree.data.report import notice, refusal
from cattree.data.values import MISSING, UnusableValueError, all_keys, key_of, quote
from cattree.errors import ErrorCode, Notice
from cattree.params import DerivedKind

LONGEST_LIST = 10_000
NESTED_ITEM = "{...}"
"""Stands among a row's tags once for each object or list in its list."""

_MOST_INDICATORS = 128
_FEWEST_ROWS_A_TAG = 2
_MOST_COMMAS = 20 * LONGEST_LIST  # A text with more is refused before it is parsed.
_NESTED = (dict, *LIST_TYPES)
_QUOTED = re.compile(r"""(?:'[^'\\\n]*+'|"[^"\\\n]*+")""")
_PRINTED_LIST = re.compile(rf"\[{_QUOTED.pattern}(?:,?\s++{_QUOTED.pattern})*+\]")


class _TooLongError(UnusableValueError):
    def __init__(self) -> None:
        super().__init__(f"has more than {LONGEST_LIST:,} items, the most that a list may have")


@dataclass(frozen=True)
class Tags(Column, Deriving):
    type = "tags"

    separator: str | None = None
    """What divides the tags in a text. Without it, a text that spells no list is one tag."""

    @classmethod
    def recognise(cls, evidence: Evidence) -> Settled | None:
        if any(issubclass(kind, LIST_TYPES) for kind in evidence.value_types):
            return cls.declare(evidence, None) if _are_mostly_lists(evidence.distinct) else None
        may_be_written = str in evidence.value_types and "tags" in evidence.derive
        if not (may_be_written and _are_written_lists(evidence)):
            return None
        column = cls(evidence.name, evidence.missing, lenient=True, lends_words=True)
        return column._settle(evidence)

    @classmethod
    def declare(cls, evidence: Evidence, argument: str | None) -> Settled:
        column = cls(evidence.name, evidence.missing, lends_words=True, separator=argument)
        return column._settle(evidence)

    def _settle(self, evidence: Evidence) -> Settled:
        reading = self.read_fully(evidence.cells, evidence.notices)
        assert reading.content is not None
        if nested := reading.positions_by_tag.get(NESTED_ITEM):
            message = (
                f"Column {quote(self.name)} holds lists of objects or of lists, of which only "
                "the length is used. To learn from what they hold, send it as plain values."
            )
            rows = reading.content.rows_of(nested)
            evidence.notices.append(notice("list_of_objects", self.name, message, rows))
        if "tags" not in evidence.derive:
            message = (
                f"Column {quote(self.name)} holds tags, which params.derive leaves out, so the "
                "model uses only whether it is missing."
            )
            evidence.notices.append(notice("unused_column", self.name, message))
        has_tags = bool(reading.positions_by_tag.keys() - {NESTED_ITEM})
        return Settled(replace(self, lends_words=has_tags), reading)

    @classmethod
    def derive(cls, settled: Mapping[int, Settled]) -> Iterator[Derived]:
        """Lengths, and the commonest tags. No label has a say, so the choice cannot leak one."""
        ranked = []
        for position, (column, reading) in settled.items():
            yield Length(f"length of {column.name}", (position,), "tags")
            ranked += [(rank, position, tag) for rank, tag in enumerate(_commonest_tags(reading))]
        for _, position, tag in sorted(ranked):
            yield HasTag(f"{settled[position].column.name} has {tag}", (position,), tag)

    @property
    def is_source(self) -> bool:
        return True

    def read(self, raw: RawColumn, notices: list[Notice]) -> Floats:
        return self.read_fully(raw, notices).codes

    def read_fully(self, raw: RawColumn, notices: list[Notice]) -> Reading:
        cells = self.cells_of(raw).distinct()
        read = []
        faults: dict[tuple[ErrorCode, str], list[int]] = {}
        for position, value in enumerate(cells.values):
            try:
                read.append(self._read_value(value))
            except UnusableValueError as error:
                is_long = isinstance(error, _TooLongError)
                code: ErrorCode = "limit_exceeded" if is_long else "invalid_value"
                faults.setdefault((code, str(error)), []).append(position)
        for (code, reason), positions in faults.items():
            raise refusal(self.name, cells, positions, reason, code=code)
        codes = cells.spread([code for code, _ in read])
        index = np.where(np.isnan(codes), -1, cells.index)
        return Reading(codes, from_dictionary([tags for _, tags in read], index))

    def read_cell(self, value: Any) -> Cell | None:
        try:
            return self._read_value(value)
        except UnusableValueError:
            return None

    def _read_value(self, value: Any) -> Cell:
        if is_list(value):
            return self._read_list(value)
        if not (text := key_of(value)) or text in self.missing:
            return MISSING_CELL
        if self.lenient and is_no_value(text):  # Among written lists, NULL is no tag.
            return MISSING_CELL
        try:
            if (written := _written_list(text)) is not None:
                return self._read_list(written)
        except UnusableValueError:
            if not self.lenient:  # A guessed column takes any text, as categories would.
                raise
        separator = self.separator
        return self._read_list(text.split(separator, LONGEST_LIST) if separator else [text])

    def _read_list(self, value: Any) -> Cell:
        if len(value) > LONGEST_LIST:
            raise _TooLongError
        items = [item for item in value if not isinstance(item, _NESTED)]
        tags = sorted(set(all_keys(items)) - self.missing - {MISSING})
        return 0.0, (*tags, *[NESTED_ITEM] * (len(value) - len(items)))


def _are_mostly_lists(cells: Distinct) -> bool:
    """A stray list among single values is a fault, and not a sign of tags."""
    lists = [at for at, value in enumerate(cells.values) if is_list(value)]
    singles = [at for at, value in enumerate(cells.values) if _is_single(value)]
    return len(cells.rows_of(lists)) >= max(len(cells.rows_of(singles)), 1)


def _is_single(value: Any) -> bool:
    try:
        return not is_list(value) and key_of(value) != MISSING
    except UnusableValueError:
        return True


def _commonest_tags(reading: Reading) -> list[str]:
    assert reading.content is not None
    index = reading.content.index
    rows_by_set = np.bincount(index[index >= 0]).tolist()
    counts = {
        tag: sum(map(rows_by_set.__getitem__, sets))
        for tag, sets in reading.positions_by_tag.items()
        if tag != NESTED_ITEM
    }
    ranked = sorted(counts, key=lambda tag: (-counts[tag], tag))[:_MOST_INDICATORS]
    return [tag for tag in ranked if counts[tag] >= _FEWEST_ROWS_A_TAG]


def _written_list(text: str) -> list[Any] | None:
    """The list in a text, as JSON, Python or numpy writes one into a file or a tensor."""
    if not (text.startswith("[") and text.endswith("]")):
        return None
    if text.count(",") > _MOST_COMMAS:
        raise _TooLongError
    with suppress(ValueError, RecursionError):
        return list(json.loads(text))
    return [item[1:-1] for item in _QUOTED.findall(text)] if _PRINTED_LIST.fullmatch(text) else None


def _are_written_lists(evidence: Evidence) -> bool:
    if not evidence.first_key.startswith("["):
        return False
    sizes, has_text = set(), False
    for key in filterfalse(is_no_value, evidence.present_keys):
        items = _written_list(key) if key.count(",") <= _MOST_COMMAS else None
        if items is None:
            return False
        sizes.add(len(items))
        has_text |= any(isinstance(item, str) for item in items)
    return has_text or len(sizes) > 1  # [0, 10] and [10, 20] are more likely ranges.


@dataclass(frozen=True)
class HasTag(Derived):
    """1 if the row has the tag, else 0."""

    stored_as = "has_tag"

    tag: str

    @property
    def kind(self) -> DerivedKind:
        return "tags"

    def compute(self, readings: Mapping[int, Reading]) -> Floats:
        reading = readings[self.sources[0]]
        assert isinstance(reading.content, Distinct)
        has_tag = np.zeros(len(reading.content.values))
        has_tag[reading.positions_by_tag.get(self.tag, [])] = 1
        return reading.content.spread(has_tag)

    def compute_row(self, cells: Mapping[int, Cell]) -> float:
        tags = cells[self.sources[0]][1]
        return math.nan if tags is None else float(self.tag in tags)

    def condition(self, columns: Sequence[Column], low: float, high: float) -> str:
        name = columns[self.sources[0]].name
        if low < 0 and high >= 1:
            return f"{name} is present"
        return f"{name} {'has' if high >= 1 else 'does not have'} {self.tag}"
