"""Free text. Where texts repeat they are categories too; else the code says only "present"."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cattree.data.cells import Distinct, Floats, RawColumn
from cattree.data.column import MISSING_CELL, Cell, Column, Reading, Settled
from cattree.data.derived import Derived, Deriving, bounds_in_words
from cattree.data.evidence import Evidence
from cattree.data.kinds.categorical import LONGEST_TEXT, Categorical, texts_of
from cattree.data.report import keys_of, notice, refusal
from cattree.data.spellings.words import words_of
from cattree.data.values import UnusableValueError, key_of, quote
from cattree.errors import Notice
from cattree.params import DerivedKind

NEARLY_ALL = 0.9
"""With this share of different values, a column's categories teach nothing."""

_FEWEST_TEXTS = 20
# Text has at least this share of different values, and this many words in the mean. Short phrases
# must nearly all differ, as those that repeat do better as categories.
_SHARES_AND_WORDS = ((NEARLY_ALL, 2.5), (0.5, 4), (0.1, 8))


@dataclass(frozen=True)
class Text(Categorical, Deriving):
    type = "text"

    @classmethod
    def recognise(cls, evidence: Evidence) -> Settled | None:
        if "text" not in evidence.derive or str not in evidence.value_types:
            return None
        if len(evidence.present_keys) < _FEWEST_TEXTS:
            return None
        share = len(evidence.present_keys) / evidence.n_present
        needed = [words for least, words in _SHARES_AND_WORDS if share >= least]
        if not needed or np.mean([len(words_of(key)) for key in evidence.sample]) < min(needed):
            return None
        return cls._settle(evidence, lenient=True)

    @classmethod
    def declare(cls, evidence: Evidence, argument: str | None) -> Settled:
        return cls._settle(evidence, lenient=False)

    @classmethod
    def _settle(cls, evidence: Evidence, *, lenient: bool) -> Settled:
        repeats = len(evidence.present_keys) < NEARLY_ALL * evidence.n_present
        has_categories = repeats or "text" not in evidence.derive
        categories = cls.number(evidence)[0] if has_categories else ()
        column = cls(evidence.name, evidence.missing, categories, lenient=lenient, lends_words=True)
        return Settled(column, column._reading(evidence.distinct, evidence.keys, evidence.notices))

    @classmethod
    def derive(cls, settled: Mapping[int, Settled]) -> Iterator[Derived]:
        for position, (column, _) in settled.items():
            yield Length(f"length of {column.name}", (position,), "text")

    @property
    def is_categorical(self) -> bool:
        return bool(self.categories)

    def read(self, raw: RawColumn, notices: list[Notice]) -> Floats:
        return self.read_fully(raw, notices).codes

    def read_fully(self, raw: RawColumn, notices: list[Notice]) -> Reading:
        cells = self.cells_of(raw).distinct()
        return self._reading(cells, keys_of(self.name, cells), notices)

    def _reading(self, cells: Distinct, keys: list[str], notices: list[Notice]) -> Reading:
        if too_long := [at for at, key in enumerate(keys) if len(key) > LONGEST_TEXT]:
            reason = f"is longer than {LONGEST_TEXT:,} characters, the most that a text may have"
            if not self.lenient:
                raise refusal(self.name, cells, too_long, reason, code="limit_exceeded")
            example = quote(cells.values[too_long[0]])
            message = f"Column {quote(self.name)}: {example} {reason}, so the rest was left out."
            notices.append(notice("text_cut", self.name, message, cells.rows_of(too_long)))
        content = texts_of(cells, keys, self.missing)
        if not self.categories:
            return Reading(np.where(content.index < 0, np.nan, 0.0), content)
        # A new text is the ordinary case, so it gets no warning.
        return Reading(self.index.read(self.name, cells, []), content)

    def read_cell(self, value: Any) -> Cell | None:
        """Every unseen text gets the first code past the known ones."""
        try:
            text = key_of(value)
        except UnusableValueError:
            return None
        if not text or text in self.missing:
            return MISSING_CELL
        if len(text) > LONGEST_TEXT:
            return None
        code = self.index.code_of(text) if self.categories else None
        return (len(self.categories) if code is None else code), text

    def ready_codes(self) -> tuple[Mapping[Any, float], frozenset[Any]]:
        return {}, frozenset()


@dataclass(frozen=True)
class Length(Derived):
    """The characters in a text, or the items in a list."""

    stored_as = "length"

    of: Literal["text", "tags"]

    @property
    def kind(self) -> DerivedKind:
        return self.of

    def compute(self, readings: Mapping[int, Reading]) -> Floats:
        content = readings[self.sources[0]].content
        assert content is not None
        return content.spread(list(map(len, content.values)))

    def compute_row(self, cells: Mapping[int, Cell]) -> float:
        content = cells[self.sources[0]][1]
        return math.nan if content is None else len(content)

    def condition(self, columns: Sequence[Column], low: float, high: float) -> str:
        name = columns[self.sources[0]].name
        if not (bounds := bounds_in_words(low, high, lambda at: f"{math.floor(at):,}")):
            return f"{name} is present"
        if high < 1:
            return f"{name} is empty"
        unit = "character" if self.of == "text" else "item"
        return f"{name} has {bounds} {unit}" + "s" * (not bounds.endswith(" 1"))
