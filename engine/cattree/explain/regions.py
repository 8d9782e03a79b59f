"""Which of the user's values reach each node, whatever encoding a split reads them through."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cattree.data.derived import Derived
from cattree.encoders.statistics import COUNT
from cattree.encoders.stored import EncodedSource
from cattree.runtime.jit import Array, Record
from cattree.storage.trained import Trained
from cattree.tree.forest import CATEGORICAL, LEAF, MULTIWAY, NUMERIC, PRESENCE, SHARED

# Whether a row with a missing or unseen value reaches a node: no, with a share, or whole.
NEVER, PARTLY, WHOLLY = range(3)


class Variable(NamedTuple):
    """What a split tests: a column, a derived feature, or a combination of columns."""

    columns: tuple[int, ...]
    counter: int | None = None  # a Counter feature that depends on the request, read as a number


@dataclass(frozen=True, eq=False)
class Region:
    """A subset of a variable's values."""

    categories: Array | None  # sorted: a column's codes, or a combination's stored categories
    low: float = -math.inf  # without categories: the numbers above `low`, up to `high`
    high: float = math.inf
    missing: int = WHOLLY
    unseen: int = WHOLLY


PathRegions = dict[Variable, Region]


@dataclass(frozen=True)
class RegionSplit:
    """How a split divides the region that reaches it."""

    node: Record
    variable: Variable
    incoming: Region
    missing: int  # a branch, or SHARED
    unseen: int
    goes_second: Array | None = None  # for each category, if there are two branches

    def part(self, branch: int) -> Region:
        incoming, kind = self.incoming, self.node["kind"]
        categories, low, high = incoming.categories, incoming.low, incoming.high
        if categories is not None and self.goes_second is not None:
            categories = categories[self.goes_second == branch]
        elif categories is not None:
            categories = categories[slice(*categories.searchsorted((branch, branch + 1)))]
        elif kind == PRESENCE:
            low = low if branch else math.inf
        elif branch:
            low = max(low, float(self.node["threshold"]))
        else:
            high = min(high, float(self.node["threshold"]))
        missing, unseen = (
            WHOLLY if taken == branch else PARTLY if taken == SHARED else NEVER
            for taken in (self.missing, self.unseen)
        )
        return Region(
            categories, low, high, min(incoming.missing, missing), min(incoming.unseen, unseen)
        )


class NodeContext(NamedTuple):
    """A node with what the path to it says of a row."""

    at: int
    depth: int
    regions: PathRegions  # of each variable that a split on the path tests
    parent_split: RegionSplit | None
    branch: int  # of the parent's split
    split: RegionSplit | None  # None for a leaf


class _EncodedValues(NamedTuple):
    of_categories: Array
    of_missing: float
    of_unseen: float


class Regions:
    """With `request_counters`, a Counter depends on the request and selects no categories."""

    def __init__(self, trained: Trained, *, request_counters: bool = False) -> None:
        self.columns, self.own_columns = trained.schema.features, trained.schema.columns
        self.encoders, self.forest = trained.predictor.encoders, trained.predictor.forest
        self.sources = {source.columns: source for source in self.encoders.sources}
        self._request_counters = request_counters
        self._encodings: dict[int, _EncodedValues] = {}

    def walk(
        self, root: int, branches: Callable[[int], Iterable[int]] | None = None
    ) -> Iterator[NodeContext]:
        """Depth first, parents before children. `branches` gives those to take at a node."""
        pending = [iter([self._context(root, 0, {}, None, 0)])]
        while pending:
            context = next(pending[-1], None)
            if context is None:
                pending.pop()
                continue
            yield context
            if split := context.split:
                taken = branches(context.at) if branches else range(split.node["n_children"])
                pending.append(self._children(context, split, taken))

    def derived(self, variable: Variable) -> Derived | None:
        first = self.columns[variable.columns[0]]
        return first if isinstance(first, Derived) else None

    def count_categories(self, variable: Variable) -> int:
        if len(variable.columns) > 1:
            return len(self.sources[variable.columns].tallies)
        return len(self.columns[variable.columns[0]].categories)

    def row_counts(self, variable: Variable) -> Array | None:
        """Each category's number of training rows, which only encoders keep."""
        source = self.sources.get(variable.columns)
        return source and self._by_category(source, source.tallies[:, COUNT], 0.0)

    def bounds(self, column: int) -> Array:
        """A column of numbers in a combination has cell c from `bounds[c - 1]` to `bounds[c]`."""
        return np.concatenate([[-np.inf], self.encoders.edges[column], [np.inf]])

    def _children(
        self, parent: NodeContext, split: RegionSplit, taken: Iterable[int]
    ) -> Iterator[NodeContext]:
        first = int(split.node["first_child"])
        for branch in taken:
            on_path = parent.regions | {split.variable: split.part(branch)}
            yield self._context(first + branch, parent.depth + 1, on_path, split, branch)

    def _context(
        self,
        at: int,
        depth: int,
        on_path: PathRegions,
        parent_split: RegionSplit | None,
        branch: int,
    ) -> NodeContext:
        node = self.forest.nodes[at]
        split = None if node["kind"] == LEAF else self._split_at(node, on_path)
        return NodeContext(at, depth, on_path, parent_split, branch, split)

    def _split_at(self, node: Record, on_path: PathRegions) -> RegionSplit:
        feature, kind, missing = int(node["feature"]), node["kind"], int(node["missing"])
        is_encoded = feature >= self.encoders.n_columns
        variable = Variable(self.encoders.columns_of(feature))
        if (
            is_encoded
            and self._request_counters
            and self.encoders.describe(feature)[1].tally == COUNT
        ):
            variable = variable._replace(counter=feature)
        incoming = self._region(variable, on_path)
        unseen, goes_second = missing, None
        if incoming.categories is None or kind == MULTIWAY:
            pass
        elif kind == NUMERIC:
            goes_second, *branches = (
                value > node["threshold"] for value in self._values(feature, incoming)
            )
            missing, unseen = map(int, branches)
        elif kind == CATEGORICAL:
            listed = self.forest.listed[node["first_listed"] :][: node["n_listed"]]
            is_listed = np.zeros(self.count_categories(variable), bool)
            is_listed[listed] = True
            goes_second = is_listed[incoming.categories] != bool(node["default"])
        else:
            unseen, goes_second = 1, np.ones(len(incoming.categories), bool)
        return RegionSplit(node, variable, incoming, missing, unseen, goes_second)

    def _region(self, variable: Variable, on_path: PathRegions) -> Region:
        columns = variable.columns
        if variable.counter is not None:
            return on_path.get(variable) or Region(None, missing=NEVER, unseen=NEVER)
        if len(columns) == 1 and not self.columns[columns[0]].is_categorical:
            return on_path.get(variable) or Region(None, unseen=NEVER)
        if len(columns) == 1:
            return on_path.get(variable) or Region(
                np.arange(self.count_categories(variable)),
                unseen=NEVER if self.derived(variable) else WHOLLY,
            )
        # A combination's missing values are among its categories.
        region = on_path.get(variable) or Region(
            np.arange(self.count_categories(variable)), missing=NEVER
        )
        for column, cells in zip(columns, self.sources[columns].cells, strict=True):
            if (own := on_path.get(Variable((column,)))) and region.categories is not None:
                is_possible = self._possible_cells(column, own)[cells[region.categories]]
                region = replace(region, categories=region.categories[is_possible])
        return region

    def _possible_cells(self, column: int, region: Region) -> Array:
        if region.categories is None:
            bounds = self.bounds(column)
            present = np.maximum(bounds[:-1], region.low) < np.minimum(bounds[1:], region.high)
        else:
            present = np.zeros(len(self.columns[column].categories), bool)
            present[region.categories] = True
        return np.concatenate([[region.missing != NEVER], present])

    def _values(self, feature: int, region: Region) -> _EncodedValues:
        """An encoded feature's values under SkipTest."""
        if feature not in self._encodings:
            source, statistic = self.encoders.describe(feature)
            tallies = np.vstack([source.tallies, np.zeros(source.tallies.shape[1])])
            values = statistic.of_categories(tallies)
            stored, unseen = values[:-1], values[-1]
            missing = next(iter(stored[~source.cells.any(axis=0)]), unseen)
            self._encodings[feature] = _EncodedValues(
                self._by_category(source, stored, unseen), missing, unseen
            )
        encoded = self._encodings[feature]
        return encoded._replace(of_categories=encoded.of_categories[region.categories])

    def _by_category(self, source: EncodedSource, stored: Array, otherwise: float) -> Array:
        """A column may have categories that its encoder never met, such as the pruning rows'."""
        if len(source.columns) > 1:
            return stored
        by_cell = np.full(1 + self.count_categories(Variable(source.columns)), otherwise)
        by_cell[source.cells[0]] = stored
        return by_cell[1:]
