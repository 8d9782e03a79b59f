"""Column names: like categories, they match after folding, and failing that but for case."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any

import numpy as np

from cattree.data.values import fold, key_of, quote, quote_all
from cattree.errors import Fault, InputError

_LISTED_NAMES = 50
_LONGEST_HEADER = 2_000
ROLES = ("target", "weight", "exposure", "time", "group")
"""The options that each name one column."""


def name_of(label: Any) -> str:
    """A column's label as text that can be stored and sent."""
    return str(label).encode(errors="backslashreplace").decode()


def refuse_repeats(names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            message = f"The column name {quote(name)} appears {times} times."
            raise InputError(
                "invalid_data",
                f"{message} Give each column its own name.",
                [Fault(None, name, message)],
            )


def with_names(options: dict[str, Any]) -> dict[str, Any]:
    """Training options, with a frame's own labels, such as `target=1`, turned into names."""
    named = dict(options)
    for option, value in options.items():
        if option in ROLES and value is not None and not isinstance(value, list | dict):
            named[option] = name_of(value)
        elif option in ("features", "ignore", "columns"):
            named[option] = _names(value)
        elif option == "combinations" and isinstance(value, list | tuple):
            named[option] = list(map(_names, value))
        elif option in ("types", "missing_values", "monotone") and isinstance(value, dict):
            named[option] = {name_of(label): setting for label, setting in value.items()}
        elif option in ("params", "encoding") and isinstance(value, dict):
            named[option] = with_names(value)
    if "missing_values" in named:
        named["missing_values"] = _spelt(named["missing_values"])
    return named


def _spelt(listed: Any) -> Any:
    """Missing values, with those that JSON lacks as the texts that match them."""
    if isinstance(listed, dict):
        return {name: _spelt(values) for name, values in listed.items()}
    if isinstance(listed, list | tuple):
        return list(map(_spelt, listed))
    if isinstance(listed, float) and math.isinf(listed):
        return str(listed)
    return key_of(listed) if isinstance(listed, date | timedelta | np.datetime64) else listed


def _names(labels: Any) -> Any:
    """What is not a list of labels is left as it is, for the options' own checks."""
    is_list = isinstance(labels, list | tuple | range) or getattr(labels, "ndim", 0) == 1
    return list(map(name_of, labels)) if is_list else labels


def loose_form(name: str) -> str:
    """What names share if they differ only in folding and case."""
    return fold(name).casefold()


class NameIndex:
    """Finds the names that could stand for a wanted one."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_case: dict[str, list[str]] = defaultdict(list)
        for name in sorted(names):
            self._by_case[loose_form(name)].append(name)

    def like(self, wanted: str) -> list[str]:
        """Every name that equals `wanted` but for folding and case."""
        return self._by_case.get(loose_form(wanted), [])


def closest(wanted: str, candidates: list[str]) -> str | None:
    """The one candidate that matches best, or None if there is none or a tie."""
    if wanted in candidates:
        return wanted
    best = [name for name in candidates if not differs_in_case(name, wanted)] or candidates
    return best[0] if len(best) == 1 else None


def differs_in_case(name: str, wanted: str) -> bool:
    return fold(name) != fold(wanted)


def unknown_column(option: str, name: str, found: Iterable[str]) -> InputError:
    message = f"{option} names the column {quote(name)}, which the data does not have."
    names = list(found)
    detail = f"{message} The columns found are: {quote_all(names, _LISTED_NAMES) or 'none'}."
    if len(names) == 1 and (separator := _separator_beside(name, names[0])):
        detail += (
            f" If {quote(separator)} separates the file's columns, save it with commas, "
            "semicolons or tabs."
        )
    return InputError("unknown_column", detail, [Fault(None, name_of(name), message)])


def _separator_beside(name: str, header: str) -> str | None:
    """What sets a name apart in a header that was read as one column."""
    found = re.search(rf"(?:^|(\W+)){re.escape(name)}(?:$|(\W+))", header[:_LONGEST_HEADER])
    return (found[1] or found[2]) if found else None
