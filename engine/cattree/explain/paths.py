"""The leaves that rows reach in a single tree, and the conditions that lead to each."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cattree.encoders.lookup import UNSEEN
from cattree.explain.regions import NEVER, PARTLY, Region, Regions, Subject
from cattree.explain.wording import Wording
from cattree.params import CounterMode
from cattree.results import Path
from cattree.runtime.jit import Array, allocating_kernel
from cattree.scoring.walk import visit
from cattree.storage.trained import Trained
from cattree.tree.forest import LEAF, Forest, parents_of

# In place of the member that a row holds.
_MISSING, _UNSEEN, _ORDINARY = -1, -2, -3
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
    """The row, leaf and weight of every arrival. `sizes` is what an arrival at each node costs."""
    chunks, size, n_rows = [(np.empty(0, int), np.empty(0, int), np.empty(0))], 0, features.shape[1]
    # A row with no values reaches every leaf, so the size is checked every few rows.
    step = max(_CHUNK_VISITS // len(forest.nodes), 1)
    for start in range(0, n_rows, step):
        chunks.append(_arrivals(forest, features, start, min(start + step, n_rows)))
        size += int(sizes[chunks[-1][1]].sum())
        check_size(size)
    rows, leaves, weights = map(np.concatenate, zip(*chunks, strict=True))
    return rows, leaves, weights


@allocating_kernel
def _arrivals(forest: Forest, features: Array, start: int, stop: int) -> tuple[Array, Array, Array]:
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
    trained: Trained, codes: Array, arrivals: tuple[Array, Array, Array], mode: CounterMode | None
) -> list[list[Path]]:
    """Each row's paths, the heaviest first, with one condition for each column on the way."""
    regions = Regions(trained, moving_counters=trained.predictor.encoders.rows_interact(mode))
    phrases = _Phrases(regions, codes)
    by_leaf = defaultdict(list)
    for row, leaf, weight in zip(*(array.tolist() for array in arrivals), strict=True):
        by_leaf[leaf].append((row, weight))

    paths: list[list[Path]] = [[] for _ in range(codes.shape[1])]
    said: dict[Region, dict[int, str]] = {}
    for stop in regions.walk(
        0, branches_towards(regions.forest.nodes, np.array(list(by_leaf), int))
    ):
        if stop.below:
            continue
        # Neighbouring leaves share most of their regions, and so most of their words.
        said = {region: said.get(region, {}) for region in stop.known.values()}
        asked = [(*item, phrases.held(item[0]), said[item[1]]) for item in stop.known.items()]
        for row, weight in by_leaf[stop.at]:
            conditions = []
            for subject, region, held, texts in asked:
                if held[row] not in texts:
                    texts[held[row]] = phrases.condition(subject, region, held[row])
                conditions.append(texts[held[row]])
            paths[row].append({"leaf": stop.at, "weight": weight, "conditions": conditions})
    return [sorted(own, key=lambda path: -path["weight"]) for own in paths]


class _Phrases:
    """Conditions that speak of missing and unseen values only to the rows that have them."""

    def __init__(self, regions: Regions, codes: Array) -> None:
        self._regions, self._codes, self._wording = regions, codes, Wording(regions)
        self._held: dict[Subject, list[int]] = {}
        self._found: Array | None = None

    def held(self, subject: Subject) -> list[int]:
        """Each row's member of the subject, or what stands in its place."""
        if subject not in self._held:
            self._held[subject] = self._members(subject).astype(int).tolist()
        return self._held[subject]

    def condition(self, subject: Subject, region: Region, held: int) -> str:
        way = {_MISSING: region.missing, _UNSEEN: region.unseen}.get(held)
        if held != _MISSING and region.missing != NEVER:
            region = replace(region, missing=PARTLY)
        if held != _UNSEEN:
            region = replace(region, unseen=NEVER)
        text = self._wording.condition(subject, region, own=held if held >= 0 else None)
        if way == PARTLY:
            return f"{text} (in part: the value is {'missing' if held == _MISSING else 'unseen'})"
        return text

    def _members(self, subject: Subject) -> Array:
        if subject.counter is not None:
            return np.full(self._codes.shape[1], _ORDINARY)
        if len(subject.columns) > 1:
            return self._combined(subject)
        values = self._codes[subject.columns[0]]
        if self._regions.columns[subject.columns[0]].type == "categorical":
            present = np.where(values < self._regions.count_members(subject), values, _UNSEEN)
        else:
            present = np.full(len(values), _ORDINARY)
        return np.where(np.isnan(values), _MISSING, present)

    def _combined(self, subject: Subject) -> Array:
        encoders = self._regions.encoders
        if self._found is None:
            self._found = encoders.identify(self._codes)[1].astype(int)
        at = [source.columns for source in encoders.sources].index(subject.columns)
        first = 1 + sum(len(source.tallies) for source in encoders.sources[:at])
        return np.where(self._found[at] == UNSEEN, _UNSEEN, self._found[at] - first)
