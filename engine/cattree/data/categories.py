"""The categories of a column: collected in training, and looked up in prediction."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count, repeat
from typing import Any

import numpy as np

from cattree.data.cells import Distinct, Floats, look_up_all, pack
from cattree.data.hashed_codes import HashedCodes, are_ascii
from cattree.data.report import keys_of, notice
from cattree.data.values import MISSING, all_keys, label_order, quote, quote_all, typed
from cattree.errors import Notice
from cattree.params import Label

_NONE = type(None)
_UNKNOWN = -1.0  # no category fits, or several do
_MANY_CATEGORIES, _MANY_VALUES = 1000, 100  # from which `HashedCodes` beats a dict


class CategoryIndex:
    """Finds the code of a raw value. No request's values are added to it."""

    def __init__(self, labels: Sequence[Label], missing: frozenset[str]) -> None:
        self._size = len(labels)
        keys = all_keys(labels)
        codes = np.arange(len(keys), dtype=np.float64).tolist()
        self.exact: dict[Any, float] = dict(zip(keys, codes, strict=True))
        # Keys that are in lower case already are found in `exact`.
        self._by_case: dict[str, float] = {}
        for key, code in zip(keys, codes, strict=True):
            if (folded := key.casefold()) != key:
                is_shared = folded in self._by_case or folded in self.exact
                self._by_case[folded] = _UNKNOWN if is_shared else code
        self.exact.update(dict.fromkeys([*missing, MISSING, None], math.nan))

        # A dict takes True for 1, so `exact` holds either booleans or numbers, and answers only
        # for values of `exact_types`.
        has_booleans = "true" in self.exact or "false" in self.exact
        others: list[type] = [bool] if has_booleans else [int, float]
        self.exact_types = frozenset[type]([str, _NONE, *others])
        for key, label in zip([*keys, *missing], [*labels, *missing], strict=True):
            if isinstance(label, str) and key[:1] in "-0123456789tf":
                label = typed(key)
            if label is not key and type(label) in self.exact_types:
                self.exact[label] = self.exact[key]
        self.needs_type_check = 0 in self.exact or 1 in self.exact

    @cached_property
    def _hashed(self) -> HashedCodes | None:
        """Made for the first batch, as training and single rows have no use for it."""
        return HashedCodes(self.exact) if self._size >= _MANY_CATEGORIES else None

    def look_up(self, values: list[Any]) -> Floats | None:
        """The codes, if every value is written just as in training."""
        with suppress(KeyError, TypeError, ValueError):
            if self._answers_for(values):
                return look_up_all(self.exact, values, "d")
        return None

    def _answers_for(self, values: list[Any]) -> bool:
        return not self.needs_type_check or self.exact_types.issuperset(map(type, values))

    def _exact_codes(self, values: list[Any]) -> Floats:
        """_UNKNOWN for the values that are not written just as in training, or perhaps for all."""
        with suppress(TypeError, ValueError):
            are_many_texts = len(values) >= _MANY_VALUES and type(values[-1]) is str
            if are_many_texts and self._hashed and are_ascii(values):
                codes = self._hashed.look_up(values, _UNKNOWN)
                others = (codes == _UNKNOWN).nonzero()[0]
                codes[others] = self._from_dict([values[at] for at in others.tolist()])
                return codes
            return self._from_dict(values)
        return np.full(len(values), _UNKNOWN)

    def _from_dict(self, values: list[Any]) -> Floats:
        if not self._answers_for(values):
            return np.full(len(values), _UNKNOWN)
        return pack(list(map(self.exact.get, values, repeat(_UNKNOWN))), "d")

    def code_of(self, key: str) -> float | None:
        """The code of a key, failing that of the one category that differs from it only in case."""
        if key in self.exact:
            return self.exact[key]
        folded = key.casefold()
        code = self._by_case.get(folded, self.exact.get(folded, _UNKNOWN))
        return code if code >= 0 else None  # Unknown, or NaN for a listed missing value.

    def read(self, column: str, cells: Distinct, notices: list[Notice]) -> Floats:
        """The code of each row. Each unseen category gets its own code, past the known ones."""
        found = self._exact_codes(cells.values)
        pending = (found == _UNKNOWN).nonzero()[0].tolist()
        if not pending:
            return cells.spread(found)
        found = found.copy()
        new_codes: dict[str, int] = defaultdict(count(self._size).__next__)
        loose, unseen = [], []
        for position, key in zip(pending, keys_of(column, cells, pending), strict=True):
            code = self.code_of(key)
            if code is None:
                code = new_codes[key]
                unseen.append(position)
            elif key not in self.exact:
                loose.append(position)
            found[position] = code
        if loose:
            message = (
                f"Column {quote(column)}: {quote_all([cells.values[p] for p in loose])} "
                "matched a known category only when letter case was ignored."
            )
            notices.append(notice("matched_loosely", column, message, cells.rows_of(loose)))
        if unseen:
            message = (
                f"Column {quote(column)}: {quote_all([cells.values[p] for p in unseen])} "
                "did not occur in training."
            )
            notices.append(notice("unseen_category", column, message, cells.rows_of(unseen)))
        return cells.spread(found)


def feature_labels(cells: Distinct, keys: list[str]) -> dict[str, Label]:
    """Each key's label. It ignores JSON types, so that a table gives one schema from any source."""
    if (labels := _all_typed(keys)) is not None:
        return labels
    labels = {key: key for key in keys if key}
    if not "".join(labels).isascii():  # Only then can folding have changed how a text looks.
        spellings = _spellings(cells, keys)
        labels.update({key: text for key, text in spellings.items() if not text.isascii()})
    return labels


def class_labels(cells: Distinct, keys: list[str], *, is_text: bool) -> dict[str, Label]:
    """Each key's label, with the type that it was given in."""
    if is_text and (labels := _all_typed(keys)) is not None:
        return labels
    not_text = {
        key: typed(key)
        for value, key in zip(cells.values, keys, strict=True)
        if key and not isinstance(value, str)
    }
    return {**_spellings(cells, keys), **not_text}


def _all_typed(keys: list[str]) -> dict[str, Label] | None:
    labels: dict[str, Label] = {}
    for key in filter(None, keys):
        labels[key] = typed(key)
        if isinstance(labels[key], str):
            return None
    return labels


def _spellings(cells: Distinct, keys: list[str]) -> dict[str, str]:
    """How each key was written. Of several ways the least wins, whatever the rows' order."""
    spellings: dict[str, str] = {}
    for value, key in zip(cells.values, keys, strict=True):
        if key and isinstance(value, str):
            text = str.strip(value)
            spellings[key] = min(text, spellings.get(key, text))
    return spellings


def number_categories(
    cells: Distinct, keys: list[str], labels: dict[str, Label]
) -> tuple[tuple[Label, ...], Floats]:
    """The labels in order, and each row's position among them."""
    if len(set(map(type, labels.values()))) == 1 and "".join(labels).isascii():
        ordered = sorted(labels, key=labels.__getitem__)
    else:
        ordered = sorted(labels, key=lambda key: label_order(labels[key]))
    codes: dict[str, float] = dict(zip(ordered, count(0.0), strict=False))
    codes[MISSING] = math.nan
    by_value = look_up_all(codes, keys, "d")
    return tuple(map(labels.__getitem__, ordered)), cells.spread(by_value)


def similar_categories(column: str, cells: Distinct, keys: list[str]) -> list[Notice]:
    """A warning if some categories differ only in letter case."""
    joined = "".join(keys)
    if joined.isascii() and joined in (joined.lower(), joined.upper()):
        return []
    distinct = set(keys)
    if len(set(map(str.casefold, distinct))) == len(distinct):
        return []
    groups: dict[str, list[str]] = defaultdict(list)
    for key in sorted(distinct):
        groups[key.casefold()].append(key)
    alike = [group for group in groups.values() if len(group) > 1]
    positions = [p for p, key in enumerate(keys) if len(groups[key.casefold()]) > 1]
    more = f", as do {len(alike) - 1:,} more groups" if len(alike) > 1 else ""
    message = (
        f"Column {quote(column)}: {quote_all(alike[0])} differ only in letter case{more}. "
        "They are kept apart. If they mean the same, spell them alike."
    )
    return [notice("similar_categories", column, message, cells.rows_of(positions))]
