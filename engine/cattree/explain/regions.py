"""Which of the user's values reach each node, whatever encoding a split reads them through."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cattree.encoders.statistics import COUNT
from cattree.encoders.stored import Source
from cattree.runtime.jit import Array, Record
from cattree.storage.trained import Trained
from cattree.tree.forest import CATEGORICAL, LEAF, MULTIWAY, NUMERIC, PRESENCE, SHARED

# How much of a row with a missing or unseen value gets to a node.
NEVER, PARTLY, WHOLLY = range(3)


class Subject(NamedTuple):
    """What a split asks about: a column, or a combination of columns."""

    columns: tuple[int, ...]
    counter: int | None = None  # a Counter feature that the request moves, taken as a number


@dataclass(frozen=True, eq=False)
class Region:
    """Some of a subject's values."""

    members: Array | None  # sorted: a column's codes, or a combination's stored categories
    low: float = -math.inf  # without members: the numbers above `low`, up to `high`
    high: float = math.inf
    missing: int = WHOLLY
    unseen: int = WHOLLY


Known = dict[Subject, Region]


@dataclass(frozen=True)
class Division:
    """How a split divides the region that reaches it."""

    node: Record
    subject: Subject
    whole: Region
    missing: int  # a branch, or SHARED
    unseen: int
    goes_second: Array | None = None  # for each member, if there are two branches

    def part(self, branch: int) -> Region:
        whole, kind = self.whole, self.node["kind"]
        members, low, high = whole.members, whole.low, whole.high
        if members is not None and self.goes_second is not None:
            members = members[self.goes_second == branch]
        elif members is not None:
            members = members[slice(*members.searchsorted((branch, branch + 1)))]
        elif kind == PRESENCE:
            low = low if branch else math.inf
        elif branch:
            low = max(low, float(self.node["threshold"]))
        else:
            high = min(high, float(self.node["threshold"]))
        missing, unseen = (
            WHOLLY if way == branch else PARTLY if way == SHARED else NEVER
            for way in (self.missing, self.unseen)
        )
        return Region(members, low, high, min(whole.missing, missing), min(whole.unseen, unseen))


class Stop(NamedTuple):
    """A node, as a walk meets it."""

    at: int
    depth: int
    known: Known  # the regions of the subjects that were asked about on the way
    above: Division | None
    branch: int
    below: Division | None


class _Encoded(NamedTuple):
    of_members: Array
    of_missing: float
    of_unseen: float


class Regions:
    """With `moving_counters`, a Counter depends on the request, so it selects no categories."""

    def __init__(self, trained: Trained, *, moving_counters: bool = False) -> None:
        self.columns = trained.schema.columns
        self.encoders, self.forest = trained.predictor.encoders, trained.predictor.forest
        self.sources = {source.columns: source for source in self.encoders.sources}
        self._moving_counters = moving_counters
        self._encoded: dict[int, _Encoded] = {}

    def walk(
        self, root: int, branches: Callable[[int], Iterable[int]] | None = None
    ) -> Iterator[Stop]:
        """Depth first, parents before children. `branches` gives those to take at a node."""
        pending = [iter([self._stop(root, 0, {}, None, 0)])]
        while pending:
            stop = next(pending[-1], None)
            if stop is None:
                pending.pop()
                continue
            yield stop
            if division := stop.below:
                taken = branches(stop.at) if branches else range(division.node["n_children"])
                pending.append(self._children(stop, division, taken))

    def count_members(self, subject: Subject) -> int:
        if len(subject.columns) > 1:
            return len(self.sources[subject.columns].tallies)
        return len(self.columns[subject.columns[0]].categories)

    def popularity(self, subject: Subject) -> Array | None:
        """Each member's number of training rows, which only encoders keep."""
        source = self.sources.get(subject.columns)
        return source and self._by_member(source, source.tallies[:, COUNT], 0.0)

    def bounds(self, column: int) -> Array:
        """A column of numbers in a combination has cell c from `bounds[c - 1]` to `bounds[c]`."""
        return np.concatenate([[-np.inf], self.encoders.edges[column], [np.inf]])

    def _children(self, parent: Stop, division: Division, taken: Iterable[int]) -> Iterator[Stop]:
        first = int(division.node["first_child"])
        for branch in taken:
            known = parent.known | {division.subject: division.part(branch)}
            yield self._stop(first + branch, parent.depth + 1, known, division, branch)

    def _stop(self, at: int, depth: int, known: Known, above: Division | None, branch: int) -> Stop:
        node = self.forest.nodes[at]
        below = None if node["kind"] == LEAF else self._divide(node, known)
        return Stop(at, depth, known, above, branch, below)

    def _divide(self, node: Record, known: Known) -> Division:
        feature, kind, missing = int(node["feature"]), node["kind"], int(node["missing"])
        is_encoded = feature >= self.encoders.n_columns
        subject = Subject(self.encoders.columns_of(feature))
        if (
            is_encoded
            and self._moving_counters
            and self.encoders.describe(feature)[1].tally == COUNT
        ):
            subject = subject._replace(counter=feature)
        whole = self._region(subject, known)
        unseen, goes_second = missing, None
        if whole.members is None or kind == MULTIWAY:
            pass
        elif kind == NUMERIC:
            goes_second, *ways = (
                value > node["threshold"] for value in self._values(feature, whole)
            )
            missing, unseen = map(int, ways)
        elif kind == CATEGORICAL:
            listed = self.forest.listed[node["first_listed"] :][: node["n_listed"]]
            is_listed = np.zeros(self.count_members(subject), bool)
            is_listed[listed] = True
            goes_second = is_listed[whole.members] != bool(node["default"])
        else:
            unseen, goes_second = 1, np.ones(len(whole.members), bool)
        return Division(node, subject, whole, missing, unseen, goes_second)

    def _region(self, subject: Subject, known: Known) -> Region:
        columns = subject.columns
        if subject.counter is not None:
            return known.get(subject) or Region(None, missing=NEVER, unseen=NEVER)
        if len(columns) == 1 and self.columns[columns[0]].type != "categorical":
            return known.get(subject) or Region(None, unseen=NEVER)
        if len(columns) == 1:
            return known.get(subject) or Region(np.arange(self.count_members(subject)))
        # A combination's missing values are among its members.
        region = known.get(subject) or Region(np.arange(self.count_members(subject)), missing=NEVER)
        for column, cells in zip(columns, self.sources[columns].cells, strict=True):
            if (own := known.get(Subject((column,)))) and region.members is not None:
                is_possible = self._possible_cells(column, own)[cells[region.members]]
                region = replace(region, members=region.members[is_possible])
        return region

    def _possible_cells(self, column: int, region: Region) -> Array:
        if region.members is None:
            bounds = self.bounds(column)
            present = np.maximum(bounds[:-1], region.low) < np.minimum(bounds[1:], region.high)
        else:
            present = np.zeros(len(self.columns[column].categories), bool)
            present[region.members] = True
        return np.concatenate([[region.missing != NEVER], present])

    def _values(self, feature: int, region: Region) -> _Encoded:
        """An encoded feature's values under SkipTest."""
        if feature not in self._encoded:
            source, statistic = self.encoders.describe(feature)
            tallies = np.vstack([source.tallies, np.zeros(source.tallies.shape[1])])
            totals = tallies[:, COUNT].max() if statistic.tally == COUNT else tallies[:, COUNT]
            values = statistic.value(tallies[:, statistic.tally], totals)
            stored, unseen = values[:-1], values[-1]
            missing = next(iter(stored[~source.cells.any(axis=0)]), unseen)
            self._encoded[feature] = _Encoded(
                self._by_member(source, stored, unseen), missing, unseen
            )
        encoded = self._encoded[feature]
        return encoded._replace(of_members=encoded.of_members[region.members])

    def _by_member(self, source: Source, stored: Array, otherwise: float) -> Array:
        """A column may have categories that its encoder never met, such as the pruning rows'."""
        if len(source.columns) > 1:
            return stored
        by_cell = np.full(1 + self.count_members(Subject(source.columns)), otherwise)
        by_cell[source.cells[0]] = stored
        return by_cell[1:]
