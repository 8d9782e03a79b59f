"""A training column, as each kind of column examines it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from typing import Any, TypeVar

import numpy as np

from cattree.data.cells import Cells, Distinct
from cattree.data.missing import NO_VALUE, is_no_value, listed_infinities, without_infinities
from cattree.data.report import keys_of, notice
from cattree.data.spellings.numerals import DecimalMark
from cattree.data.values import MISSING, quote
from cattree.errors import Notice, WarningCode
from cattree.params import DERIVED_KINDS

Value = TypeVar("Value")
Reader = Callable[[Any, str], Value | None]
"""From a raw value and its key to what it means, or to None if it does not fit."""

_SAMPLED_KEYS = 500


@dataclass
class Evidence:
    name: str
    cells: Cells
    missing: frozenset[str]
    decimal: DecimalMark
    is_text: bool
    notices: list[Notice]
    derive: Collection[str] = DERIVED_KINDS
    """The kinds of column that features may be derived from."""

    def __post_init__(self) -> None:
        self.cells = without_infinities(self.cells, listed_infinities(self.missing))

    @cached_property
    def distinct(self) -> Distinct:
        return self.cells.distinct()

    @cached_property
    def value_types(self) -> set[type]:
        return set(map(type, self.cells.values)) if isinstance(self.cells, Distinct) else set()

    @cached_property
    def keys(self) -> list[str]:
        """The key of each distinct value, with the user's missing values blanked."""
        keys = keys_of(self.name, self.distinct)
        return [MISSING if key in self.missing else key for key in keys] if self.missing else keys

    @cached_property
    def first_key(self) -> str:
        """The first key that is not blank. It rules out most kinds at little cost."""
        for position in range(len(self.distinct.values)):
            if not self.is_blank(key := keys_of(self.name, self.distinct, [position])[0]):
                return key
        return MISSING

    @cached_property
    def present_keys(self) -> set[str]:
        return set(self.keys) - {MISSING}

    @cached_property
    def sample(self) -> list[str]:
        """Evenly spaced keys. They are sorted first, so that the rows' order changes nothing."""
        keys = sorted(self.present_keys)
        return keys[:: len(keys) // _SAMPLED_KEYS + 1]

    @property
    def n_present(self) -> int:
        """How many rows have a value."""
        return int(np.count_nonzero(self.distinct.spread(list(map(bool, self.keys))) == 1))

    @property
    def has_markers(self) -> bool:
        """True if a database or a spreadsheet left its own mark for "missing"."""
        return any(key.lower() not in NO_VALUE for key in filter(is_no_value, self.keys))

    def is_blank(self, key: str) -> bool:
        return key in self.missing or is_no_value(key)

    def read_all(self, read: Reader[Value], blank: Value) -> list[Value] | None:
        """What `read` makes of each distinct value, or None as soon as one does not fit."""
        results = []
        for value, key in zip(self.distinct.values, self.keys, strict=True):
            result = read(value, key) if key else blank
            if result is None and not is_no_value(key):
                return None
            results.append(blank if result is None else result)
        return results

    def count_fitting(self, read: Reader[Any]) -> int:
        pairs = zip(self.distinct.values, self.keys, strict=True)
        return sum(read(value, key) is not None for value, key in pairs if key)

    def positions(self, test: Callable[[str], object]) -> list[int]:
        """The positions of the distinct values that are not blank, and whose keys pass a test."""
        passed = compress(count(), map(test, self.keys))
        return [at for at in passed if not is_no_value(self.keys[at])]

    def warn(self, code: WarningCode, positions: list[int], sentence: str) -> None:
        """Warn of the values at `positions`, if there are any. `sentence` follows the first."""
        if positions:
            example = quote(self.distinct.values[positions[0]])
            message = f"Column {quote(self.name)}: {example} {sentence}"
            self.notices.append(notice(code, self.name, message, self.distinct.rows_of(positions)))
