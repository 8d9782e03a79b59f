"""Lists, a page at a time."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pydantic import Field

from cattree_service.http.json import JsonAnswer
from cattree_service.http.parameters import Parameters

Item = TypeVar("Item")

CURSOR_DESCRIPTION = "The `next_cursor` of the page before."


class PageParameters(Parameters):
    limit: int = Field(100, ge=1, le=1000)


class NewestFirst(PageParameters):
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,9}$", description=CURSOR_DESCRIPTION)

    @property
    def before(self) -> int | None:
        return None if self.cursor is None else int(self.cursor)


def page_answer(
    found: Sequence[Item],
    limit: int,
    describe: Callable[[Item], Any],
    cursor_of: Callable[[Item], object],
) -> JsonAnswer:
    """`found` is up to `limit + 1` items: the last only shows that there is another page."""
    cursor = str(cursor_of(found[limit - 1])) if len(found) > limit else None
    return JsonAnswer({"items": [describe(item) for item in found[:limit]], "next_cursor": cursor})
