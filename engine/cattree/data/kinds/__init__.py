"""The kinds of column. Each file recognises, reads, stores, derives from and describes one."""

from typing import Any

from cattree.data.column import Column
from cattree.data.derived import Derived
from cattree.data.kinds.calendar import CalendarPart, Gap
from cattree.data.kinds.categorical import Categorical
from cattree.data.kinds.datetime import Datetime
from cattree.data.kinds.duration import Duration
from cattree.data.kinds.numeric import Numeric
from cattree.data.kinds.tags import HasTag, Tags
from cattree.data.kinds.text import Length, Text
from cattree.data.values import quote

KINDS: dict[str, type[Column]] = {
    kind.type: kind for kind in (Tags, Duration, Numeric, Datetime, Text, Categorical)
}
"""In the order in which they are offered a column that has no declared type."""

DERIVED: tuple[type[Derived], ...] = (CalendarPart, Gap, HasTag, Length)


def column_from_plain(stored: dict[str, Any]) -> Column:
    if stored["type"] not in KINDS:
        raise ValueError(f"unknown column type {quote(stored['type'])}")
    return KINDS[stored["type"]].from_plain(stored)
