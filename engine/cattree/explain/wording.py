"""Regions as conditions that people can read, such as "plan is pro or team"."""

import json
import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from cattree.data.schema import Column
from cattree.explain.regions import NEVER, WHOLLY, Division, Known, Region, Regions, Subject
from cattree.params import Label
from cattree.runtime.jit import Array
from cattree.tree.forest import PRESENCE

# A list of more categories, or of more characters, is shortened.
_MOST_NAMED, _LONGEST_LIST = 16, 130
_NAMED_WHEN_SHORT = 4
_LONGEST_LABEL = 80
# Controls, line breaks, overrides of the writing direction, and what XML cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_LIKE_OUR_WORDS = re.compile(r", | or |^not |^(missing|unseen|present|\d[\d,]* others?)$")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def label_text(label: Label) -> str:
    """A class or category on one line, spelt as in JSON but without quotes."""
    text = printable(label) if isinstance(label, str) else json.dumps(label)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"


def class_text(label: Label) -> str:
    """A class among figures, where one that is a number would pass for a figure."""
    text = label_text(label)
    return text if any(map(str.isalpha, text)) else f"class {text}"


def number_text(number: float | None, digits: int = 4) -> str:
    """Rounded for reading, without an exponent at everyday sizes."""
    if number is None:
        return "undefined"
    if 10 ** (digits - 1) <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{number + 0.0:.{digits}g}"


def counted(number: float, noun: str, plural: str | None = None) -> str:
    text = number_text(number)
    return f"{text} {noun if text == '1' else plural or noun + 's'}"


def joint_name(names: Iterable[str]) -> str:
    """The name of a combination."""
    return " × ".join(names)


def either(items: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


class Wording:
    def __init__(self, regions: Regions) -> None:
        self._regions = regions
        self._popularity: dict[Subject, Array | None] = {}

    def name(self, subject: Subject) -> str:
        name = printable(joint_name(self._regions.columns[at].name for at in subject.columns))
        return name if subject.counter is None else f"Counter({name})"

    def branch(self, division: Division, branch: int) -> str:
        """What sends a row down a branch, given that it has come to the split."""
        subject, node, part = division.subject, division.node, division.part(branch)
        if node["kind"] == PRESENCE:
            return f"{self.name(subject)} is {'present' if branch else 'missing'}"
        if part.members is None:
            cut = float(node["threshold"])
            low, high = (cut, math.inf) if branch else (-math.inf, cut)
            return self.condition(subject, Region(None, low, high, part.missing, NEVER))
        return self.condition(subject, part, among=division.whole.members)

    def conditions(self, known: Known) -> list[str]:
        return [self.condition(subject, region) for subject, region in known.items()]

    def condition(
        self, subject: Subject, region: Region, among: Array | None = None, own: int | None = None
    ) -> str:
        """`among` is the members that are in question, by default all. `own` is never left out."""
        name = self.name(subject)
        ways = {"missing": region.missing, "unseen": region.unseen}
        absent = [word for word, way in ways.items() if way == WHOLLY]
        if region.members is None:
            if region.low >= region.high:
                return f"{name} is missing"
            return " or ".join([self._interval(subject, name, region.low, region.high), *absent])
        members = region.members
        n_asked = self._regions.count_members(subject) if among is None else len(among)
        n_others, is_combination = n_asked - len(members), len(subject.columns) > 1
        if n_others == 0 and among is None and region.missing == NEVER and not is_combination:
            return f"{name} is present"
        if 0 < n_others <= _NAMED_WHEN_SHORT and len(members) > 2 * _NAMED_WHEN_SHORT:
            asked = np.arange(n_asked) if among is None else among
            others = either(self._labels(subject, np.setdiff1d(asked, members, assume_unique=True)))
            return f"{name} is not {others}" + ", or is missing" * ("missing" in absent)
        items = [*self._listing(subject, members, own), *absent]
        return f"{name} is {either(items)}" if items else f"{name} has no value that comes here"

    def _listing(self, subject: Subject, members: Array, own: int | None) -> list[str]:
        n_named = max(_NAMED_WHEN_SHORT // len(subject.columns), 1)
        if len(members) <= _MOST_NAMED:
            labels = self._labels(subject, members)
            if len(members) <= n_named + 1 or len(", ".join(labels)) <= _LONGEST_LIST:
                return labels
        if own is not None:
            return [*self._labels(subject, [own]), counted(len(members) - 1, "other")]
        named = self._labels(subject, self._commonest(subject, members, n_named))
        return [f"one of {len(members):,} values ({', '.join(named)}, …)"]

    def _commonest(self, subject: Subject, members: Array, count: int) -> Array:
        if subject not in self._popularity:
            self._popularity[subject] = self._regions.popularity(subject)
        if (popularity := self._popularity[subject]) is None:
            return members[:count]
        return members[np.argsort(-popularity[members], kind="stable")[:count]]

    def _labels(self, subject: Subject, members: Iterable[int]) -> list[str]:
        if len(subject.columns) == 1:
            return [self._cell(subject.columns[0], member + 1) for member in members]
        cells = self._regions.sources[subject.columns].cells
        parts = (map(self._cell, subject.columns, cells[:, member]) for member in members)
        return [f"({', '.join(texts)})" for texts in parts]

    def _cell(self, at: int, cell: int) -> str:
        column = self._regions.columns[at]
        if cell == 0:
            return "missing"
        if column.type == "categorical":
            text = label_text(column.categories[cell - 1])
            return f'"{text}"' if _LIKE_OUR_WORDS.search(text) else text
        return _range_text(column, *self._regions.bounds(at)[cell - 1 : cell + 1])

    def _interval(self, subject: Subject, name: str, low: float, high: float) -> str:
        column = self._regions.columns[subject.columns[0]]
        write = column.format_value if subject.counter is None else number_text
        if math.isinf(low):
            return f"{name} is present" if math.isinf(high) else f"{name} <= {write(high)}"
        if math.isinf(high):
            return f"{name} > {write(low)}"
        return f"{write(low)} < {name} <= {write(high)}"


def _range_text(column: Column, low: float, high: float) -> str:
    if math.isinf(low):
        return "present" if math.isinf(high) else f"<= {column.format_value(high)}"
    if math.isinf(high):
        return f"> {column.format_value(low)}"
    return f"{column.format_value(low)} to {column.format_value(high)}"
