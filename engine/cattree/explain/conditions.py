"""Regions as conditions that people can read, such as "plan is pro or team"."""

import math
import re
from collections.abc import Iterable

import numpy as np

from cattree.data.derived import Derived, Feature
from cattree.explain.regions import (
    NEVER,
    WHOLLY,
    PathRegions,
    Region,
    Regions,
    RegionSplit,
    Variable,
)
from cattree.explain.wording import counted, either, joint_name, label_text, number_text, printable
from cattree.runtime.jit import Array
from cattree.tree.forest import PRESENCE

# A list of more categories, or of more characters, is shortened.
_MOST_NAMED, _LONGEST_LIST = 16, 130
_NAMED_WHEN_SHORT = 4
# A category that could be read as part of the condition is quoted.
_NEEDS_QUOTES = re.compile(r", | or |^not |^(missing|unseen|present|\d[\d,]* others?)$")


class ConditionWriter:
    def __init__(self, regions: Regions) -> None:
        self._regions = regions
        self._row_counts: dict[Variable, Array | None] = {}

    def name(self, variable: Variable) -> str:
        name = printable(joint_name(self._regions.columns[at].name for at in variable.columns))
        return name if variable.counter is None else f"Counter({name})"

    def branch(self, split: RegionSplit, branch: int) -> str:
        """The condition of one branch, for a row that has reached the split."""
        variable, node, part = split.variable, split.node, split.part(branch)
        if node["kind"] == PRESENCE:
            return self._presence(variable, is_present=branch > 0)
        if part.categories is None:
            cut = float(node["threshold"])
            low, high = (cut, math.inf) if branch else (-math.inf, cut)
            return self.condition(variable, Region(None, low, high, part.missing, NEVER))
        return self.condition(variable, part, among=split.incoming.categories)

    def conditions(self, on_path: PathRegions) -> list[str]:
        return list(dict.fromkeys(self.condition(*tested) for tested in on_path.items()))

    def condition(
        self, variable: Variable, region: Region, among: Array | None = None, own: int | None = None
    ) -> str:
        """`among` is the categories that reach the split, by default all. `own` is always named."""
        if derived := self._regions.derived(variable):
            return self._derived_condition(variable, derived, region)
        name = self.name(variable)
        reaches = {"missing": region.missing, "unseen": region.unseen}
        absent = [word for word, reach in reaches.items() if reach == WHOLLY]
        if region.categories is None:
            if region.low >= region.high:
                return f"{name} is missing"
            return " or ".join([self._interval(variable, name, region.low, region.high), *absent])
        categories = region.categories
        n_candidates = self._regions.count_categories(variable) if among is None else len(among)
        n_others, is_combination = n_candidates - len(categories), len(variable.columns) > 1
        if n_others == 0 and among is None and region.missing == NEVER and not is_combination:
            return f"{name} is present"
        if 0 < n_others <= _NAMED_WHEN_SHORT and len(categories) > 2 * _NAMED_WHEN_SHORT:
            candidates = np.arange(n_candidates) if among is None else among
            others = either(
                self._labels(variable, np.setdiff1d(candidates, categories, assume_unique=True))
            )
            return f"{name} is not {others}" + ", or is missing" * ("missing" in absent)
        items = [*self._listing(variable, categories, own), *absent]
        return f"{name} is {either(items)}" if items else f"{name} has no value that comes here"

    def _presence(self, variable: Variable, *, is_present: bool) -> str:
        """A derived feature is missing when any of its sources is."""
        names = [self.name(variable)]
        if derived := self._regions.derived(variable):
            names = [printable(self._regions.columns[at].name) for at in derived.sources]
        if not is_present:
            return f"{either(names)} is missing"
        return f"{' and '.join(names)} {'are' if names[1:] else 'is'} present"

    def _derived_condition(self, variable: Variable, derived: Derived, region: Region) -> str:
        columns, categories = self._regions.own_columns, region.categories
        if region.low >= region.high or (categories is not None and not len(categories)):
            return self._presence(variable, is_present=False)
        if categories is not None:
            text = derived.condition_of(columns, categories.tolist())
        elif math.isinf(region.low) and math.isinf(region.high):
            text = self._presence(variable, is_present=True)
        else:
            text = derived.condition(columns, region.low, region.high)
        if region.missing == WHOLLY:
            text += ", or one is missing" if derived.sources[1:] else ", or is missing"
        return printable(text)

    def _listing(self, variable: Variable, categories: Array, own: int | None) -> list[str]:
        n_named = max(_NAMED_WHEN_SHORT // len(variable.columns), 1)
        if len(categories) <= _MOST_NAMED:
            labels = self._labels(variable, categories)
            if len(categories) <= n_named + 1 or len(", ".join(labels)) <= _LONGEST_LIST:
                return labels
        if own is not None:
            return [*self._labels(variable, [own]), counted(len(categories) - 1, "other")]
        named = self._labels(variable, self._commonest(variable, categories, n_named))
        return [f"one of {len(categories):,} values ({', '.join(named)}, …)"]

    def _commonest(self, variable: Variable, categories: Array, count: int) -> Array:
        if variable not in self._row_counts:
            self._row_counts[variable] = self._regions.row_counts(variable)
        if (row_counts := self._row_counts[variable]) is None:
            return categories[:count]
        return categories[np.argsort(-row_counts[categories], kind="stable")[:count]]

    def _labels(self, variable: Variable, categories: Iterable[int]) -> list[str]:
        if len(variable.columns) == 1:
            return [self._cell(variable.columns[0], category + 1) for category in categories]
        cells = self._regions.sources[variable.columns].cells
        parts = (map(self._cell, variable.columns, cells[:, category]) for category in categories)
        return [f"({', '.join(texts)})" for texts in parts]

    def _cell(self, at: int, cell: int) -> str:
        column = self._regions.columns[at]
        if cell == 0:
            return "missing"
        if column.is_categorical:
            text = label_text(column.categories[cell - 1])
            return f'"{text}"' if _NEEDS_QUOTES.search(text) else text
        return _range_text(column, *self._regions.bounds(at)[cell - 1 : cell + 1])

    def _interval(self, variable: Variable, name: str, low: float, high: float) -> str:
        column = self._regions.columns[variable.columns[0]]
        write = column.format_value if variable.counter is None else number_text
        if math.isinf(low):
            return f"{name} is present" if math.isinf(high) else f"{name} <= {write(high)}"
        if math.isinf(high):
            return f"{name} > {write(low)}"
        return f"{write(low)} < {name} <= {write(high)}"


def _range_text(column: Feature, low: float, high: float) -> str:
    if math.isinf(low):
        return "present" if math.isinf(high) else f"<= {column.format_value(high)}"
    if math.isinf(high):
        return f"> {column.format_value(low)}"
    return f"{column.format_value(low)} to {column.format_value(high)}"
