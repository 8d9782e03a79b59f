"""Column names: like categories, they match after folding, and failing that but for case."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from cattree.data.values import fold, quote, quote_all
from cattree.errors import Fault, InputError

_LISTED_NAMES = 50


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


class NameIndex:
    """Finds the names that could stand for a wanted one."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_case: dict[str, list[str]] = defaultdict(list)
        for name in sorted(names):
            self._by_case[fold(name).casefold()].append(name)

    def like(self, wanted: str) -> list[str]:
        """Every name that equals `wanted` but for folding and case."""
        return self._by_case.get(fold(wanted).casefold(), [])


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
    return InputError(
        "unknown_column",
        f"{message} The columns found are: {quote_all(list(found), _LISTED_NAMES) or 'none'}.",
        [Fault(None, name_of(name), message)],
    )
