"""Categories. Untidy ones, such as job titles, also lend their words."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cattree.data.categories import (
    CategoryIndex,
    feature_labels,
    number_categories,
    similar_categories,
)
from cattree.data.cells import Distinct, Floats, RawColumn, from_dictionary
from cattree.data.column import MISSING_CELL, Cell, Column, Kind, Reading, Settled
from cattree.data.evidence import Evidence
from cattree.data.report import keys_of
from cattree.data.spellings.words import words_of
from cattree.data.values import key_of
from cattree.errors import Notice
from cattree.params import Label

LONGEST_TEXT = 100_000
"""How many characters of a value lend their words."""

_FEWEST_PHRASES = 6
_MANY_CATEGORIES = 30
_FEWEST_WORDS = 5
_SHORTEST_MEAN_WORD = 5


@dataclass(frozen=True)
class Categorical(Column):
    type: ClassVar[Kind] = "categorical"

    @classmethod
    def recognise(cls, evidence: Evidence) -> Settled | None:
        column, reading = settled = cls.declare(evidence, None)
        if "categorical" not in evidence.derive or not _is_untidy(evidence, column):
            return settled
        content = texts_of(evidence.distinct, evidence.keys, evidence.missing)
        return Settled(replace(column, lends_words=True), Reading(reading.codes, content))

    @classmethod
    def declare(cls, evidence: Evidence, argument: str | None) -> Settled:
        categories, codes = cls.number(evidence)
        evidence.notices += similar_categories(evidence.name, evidence.distinct, evidence.keys)
        return Settled(cls(evidence.name, evidence.missing, categories), Reading(codes))

    @staticmethod
    def number(evidence: Evidence) -> tuple[tuple[Label, ...], Floats]:
        """The column's labels in order, and each row's position among them."""
        cells, keys = evidence.distinct, evidence.keys
        return number_categories(cells, keys, feature_labels(cells, keys))

    @property
    def is_categorical(self) -> bool:
        return True

    @cached_property
    def index(self) -> CategoryIndex:
        return CategoryIndex(self.categories, self.missing)

    def read(self, raw: RawColumn, notices: list[Notice]) -> Floats:
        if isinstance(raw, list) and (codes := self.index.look_up(raw)) is not None:
            return codes
        return self.index.read(self.name, self.cells_of(raw).distinct(), notices)

    def read_fully(self, raw: RawColumn, notices: list[Notice]) -> Reading:
        cells = self.cells_of(raw).distinct()
        codes = self.index.read(self.name, cells, notices)
        return Reading(codes, texts_of(cells, keys_of(self.name, cells), self.missing))

    def read_cell(self, value: Any) -> Cell | None:
        code = self.index.exact.get(value) if type(value) in self.index.exact_types else None
        if code is None:
            return None
        return (code, key_of(value)[:LONGEST_TEXT]) if code >= 0 else MISSING_CELL

    def ready_codes(self) -> tuple[Mapping[Any, float], frozenset[Any]]:
        index = self.index
        return index.exact, index.exact_types if index.needs_type_check else frozenset()


def texts_of(cells: Distinct, keys: list[str], missing: frozenset[str]) -> Distinct:
    """The column's keys as a Reading's content."""
    is_present = np.array([*(bool(key) and key not in missing for key in keys), False])
    index = np.where(is_present[cells.index], cells.index, -1)
    return from_dictionary([key[:LONGEST_TEXT] for key in keys], index)


def _is_untidy(evidence: Evidence, column: Column) -> bool:
    """True for phrases that share words, or for many names of which some are rare."""
    count = len(column.categories)
    if count < _FEWEST_PHRASES or not isinstance(column.categories[-1], str):
        return False
    sample = evidence.sample
    phrases = [set(words_of(key)) for key in sample]
    uses = Counter(word for phrase in phrases for word in phrase)
    if len(uses) < _FEWEST_WORDS:
        return False
    # A short list of labels such as "Self-emp-inc" is tidy, and closed.
    is_open = count >= _MANY_CATEGORIES or any(" " in key or not key.isascii() for key in sample)
    n_sharing = sum(
        len(phrase) > 1 and max(map(uses.__getitem__, phrase)) > 1 for phrase in phrases
    )
    if is_open and n_sharing >= len(sample) / 2:
        return True
    index = evidence.distinct.index
    return bool(
        len(uses) >= max(_MANY_CATEGORIES, len(sample) / 2)
        and sum(map(len, uses)) >= _SHORTEST_MEAN_WORD * len(uses)
        and count >= np.count_nonzero(index >= 0) / 100
    )
