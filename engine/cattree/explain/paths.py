"""The leaves that rows reach in a single tree, and the conditions that lead to each."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cattree.encoders.lookup import UNSEEN
from cattree.explain.conditions import ConditionWriter
from cattree.explain.regions import NEVER, PARTLY, Region, Regions, Variable
from cattree.params import CounterMode
from cattree.results import Path
from cattree.runtime.jit import Array, allocating_kernel
from cattree.scoring.walk import visit
from cattree.storage.trained import Trained
from cattree.tree.forest import LEAF, Forest, parents_of

# In place of a row's category. _NUMBER is any value that is not a category.
_MISSING, _UNSEEN, _NUMBER = -1, -2, -3
_CHUNK_VISITS = 2**22


def branches_towards(nodes: Array, targets: Array) -> Callable[[int], list[int]]:
    """For `Regions.walk`: the branches that lead to any of these nodes, in order."""
    parents, is_passed = parents_of(nodes), np.zeros(len(nodes), bool)
    while len(targets):
        is_passed[targets] = True
        above = np.unique(parents[targets])
        targets = above[~is_passed[above]]

    def branches(at: int) -> list[int]:
        children = is_passed[nodes["first_child"][at] :][: nodes["n_children"][at]]
        return list(np.flatnonzero(children).tolist())

    return branches


def leaves_reached(
    forest: Forest, features: Array, sizes: Array, check_size: Callable[[int], None]
) -> tuple[Array, Array, Array]:
    """Each (row, leaf, weight), as three arrays. `sizes` is the size of a path to each node."""
    chunks, size, n_rows = [(np.empty(0, int), np.empty(0, int), np.empty(0))], 0, features.shape[1]
    # A row with no values reaches every leaf, so the size is checked every few rows.
    step = max(_CHUNK_VISITS // len(forest.nodes), 1)
    for start in range(0, n_rows, step):
        chunks.append(_walk_rows(forest, features, start, min(start + step, n_rows)))
        size += int(sizes[chunks[-1][1]].sum())
        check_size(size)
    rows, leaves, weights = map(np.concatenate, zip(*chunks, strict=True))
    return rows, leaves, weights


@allocating_kernel
def _walk_rows(
    forest: Forest, features: Array, start: int, stop: int
) -> tuple[Array, Array, Array]:
    nodes, root = forest.nodes, forest.roots[0]
    path, shares = np.empty(len(nodes), np.int32), np.empty(len(nodes))
    most, count = (stop - start) * len(nodes), 0
    rows, leaves, weights = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most)
    for row in range(start, stop):
        for step in range(visit(nodes, forest.listed, features, row, root, path, shares)):
            if nodes[path[step]].kind == LEAF:
                rows[count], leaves[count], weights[count] = row, path[step], shares[step]
                count += 1
    return rows[:count].copy(), leaves[:count].copy(), weights[:count].copy()


def paths_of(
    trained: Trained, codes: Array, reached: tuple[Array, Array, Array], mode: CounterMode | None
) -> list[list[Path]]:
    """Each row's paths, the heaviest first, with one condition for each column on the way."""
    regions = Regions(trained, request_counters=trained.predictor.encoders.rows_interact(mode))
    writer = _RowConditions(regions, codes)
    by_leaf = defaultdict(list)
    for row, leaf, weight in zip(*(array.tolist() for array in reached), strict=True):
        by_leaf[leaf].append((row, weight))

    paths: list[list[Path]] = [[] for _ in range(codes.shape[1])]
    texts_by_region: dict[Region, dict[int, str]] = {}
    for context in regions.walk(
        0, branches_towards(regions.forest.nodes, np.array(list(by_leaf), int))
    ):
        if context.split:
            continue
        # Neighbouring leaves share most of their regions, so their texts are kept.
        texts_by_region = {
            region: texts_by_region.get(region, {}) for region in context.regions.values()
        }
        tested = [
            (*item, writer.codes_of(item[0]), texts_by_region[item[1]])
            for item in context.regions.items()
        ]
        for row, weight in by_leaf[context.at]:
            conditions = []
            for variable, region, row_codes, texts in tested:
                if row_codes[row] not in texts:
                    texts[row_codes[row]] = writer.condition(variable, region, row_codes[row])
                conditions.append(texts[row_codes[row]])
            # Features of one column may each say that it is missing.
            conditions = list(dict.fromkeys(conditions))
            paths[row].append({"leaf": context.at, "weight": weight, "conditions": conditions})
    return [sorted(own, key=lambda path: -path["weight"]) for own in paths]


class _RowConditions:
    """Conditions that mention missing and unseen values only for the rows that have them."""

    def __init__(self, regions: Regions, codes: Array) -> None:
        self._regions, self._codes, self._writer = regions, codes, ConditionWriter(regions)
        self._by_variable: dict[Variable, list[int]] = {}
        self._found: Array | None = None

    def codes_of(self, variable: Variable) -> list[int]:
        """Each row's category, or else _MISSING, _UNSEEN or _NUMBER."""
        if variable not in self._by_variable:
            self._by_variable[variable] = self._read(variable).astype(int).tolist()
        return self._by_variable[variable]

    def condition(self, variable: Variable, region: Region, code: int) -> str:
        reach = {_MISSING: region.missing, _UNSEEN: region.unseen}.get(code)
        if code != _MISSING and region.missing != NEVER:
            region = replace(region, missing=PARTLY)
        if code != _UNSEEN:
            region = replace(region, unseen=NEVER)
        text = self._writer.condition(variable, region, own=code if code >= 0 else None)
        if reach == PARTLY:
            return f"{text} (in part: the value is {'missing' if code == _MISSING else 'unseen'})"
        return text

    def _read(self, variable: Variable) -> Array:
        if variable.counter is not None:
            return np.full(self._codes.shape[1], _NUMBER)
        if len(variable.columns) > 1:
            return self._combined(variable)
        values = self._codes[variable.columns[0]]
        if self._regions.columns[variable.columns[0]].is_categorical:
            present = np.where(values < self._regions.count_categories(variable), values, _UNSEEN)
        else:
            present = np.full(len(values), _NUMBER)
        return np.where(np.isnan(values), _MISSING, present)

    def _combined(self, variable: Variable) -> Array:
        encoders = self._regions.encoders
        if self._found is None:
            self._found = encoders.identify(np.ascontiguousarray(self._codes, float))[1].astype(int)
        at = [source.columns for source in encoders.sources].index(variable.columns)
        first = 1 + sum(len(source.tallies) for source in encoders.sources[:at])
        return np.where(self._found[at] == UNSEEN, _UNSEEN, self._found[at] - first)
