"""Scoring a batch with many small trees, 256 rows to an instruction.

Walking a tree costs a mispredicted branch a level. Here every split is applied to every row
instead, which vectorises. A row holds a one-byte slot, at first 0, and a split becomes steps:

    where slot == source and (plane & mask) > limit:  slot = target

A plane is a byte a row: the rank of a number among its thresholds, or the one-hot bits of eight
categories. After a tree's steps, a row's slot names its leaf.

A few rows follow the steps as links instead, all trees in lockstep so that cache misses overlap.
"""

import math
from typing import NamedTuple

import numpy as np

from cattree.intrinsics import VECTOR_ROWS, move_rows
from cattree.jit import Array, allocating_kernel, inlined
from cattree.tree.binning import count_all_below
from cattree.tree.forest import CATEGORICAL, LEAF, NUMERIC, PRESENCE, Forest, spans

_FEW_ROWS = 8
_RANKS = 254  # thresholds in a plane. The byte 255 is left for missing values
_MOST_STEPS_A_TREE = 1500  # past this, walking is faster

# A link is the next step, or the complement of a row of `leaf_values`.
STEP = np.dtype(
    [
        ("plane", "u4"),
        ("mask", "u1"),
        ("limit", "u1"),
        ("source", "u1"),
        ("target", "u1"),
        ("passed", "i4"),
        ("failed", "i4"),
    ]
)
INPUT = np.dtype([("feature", "i8"), ("first_plane", "i8"), ("first", "i8"), ("size", "i8")])


class Scorer(NamedTuple):
    numbers: Array  # INPUT: a slice of `thresholds`. Planes come in pairs: missing low, then high
    thresholds: Array
    categories: Array  # INPUT: a slice of `bits`
    bits: Array  # int32: for each code, its bit in the input's planes, or -1
    n_planes: int
    steps: Array
    first_steps: Array  # [trees + 1]
    first_links: Array  # [trees]
    first_leaves: Array  # [trees]
    leaf_values: Array  # float64 [leaves, outputs], each tree's in the order of their slots


def build_scorer(forest: Forest) -> Scorer | None:
    """None if the trees are too large to gain from it. No split may share rows."""
    nodes = forest.nodes
    n_leaves = (np.diff(forest.roots) + 1) // 2
    if n_leaves.max() > 256:
        return None
    numbers, thresholds, number_steps, n_planes = _number_steps(nodes)
    categories, bits, category_steps, n_planes = _category_steps(forest, n_planes)
    tests = np.concatenate([*number_steps, *category_steps, np.empty((4, 0), np.int64)], axis=1)
    if tests.shape[1] > _MOST_STEPS_A_TREE * forest.n_trees:
        return None
    split, plane, mask, limit = tests[:, np.argsort(tests[0], kind="stable")]

    # The rows that pass a split's test take a new slot, and the others keep their parent's.
    passing = np.where(nodes["kind"] == CATEGORICAL, 1 - nodes["default"], nodes["kind"] == NUMERIC)
    slots = _assign_slots(forest.roots, nodes, passing)
    steps = np.zeros(len(split), STEP)
    steps["plane"], steps["mask"], steps["limit"] = plane, mask, limit
    steps["source"] = slots[split]
    steps["target"] = slots[nodes["first_child"][split] + passing[split]]

    first_leaves = np.cumsum(n_leaves) - n_leaves
    leaves = nodes["kind"] == LEAF
    leaf_values = np.empty((n_leaves.sum(), forest.values.shape[1]))
    leaf_places = np.repeat(first_leaves, n_leaves) + slots[leaves]
    leaf_values[leaf_places] = forest.values[leaves]
    first_steps = np.searchsorted(split, forest.roots)

    links = np.searchsorted(split, np.arange(len(nodes)))
    links[leaves] = ~leaf_places
    children = nodes["first_child"][split]
    has_more = np.append(split[1:], -1)[: len(split)] == split
    steps["passed"] = links[children + passing[split]]
    steps["failed"] = np.where(
        has_more, np.arange(len(split)) + 1, links[children + 1 - passing[split]]
    )
    inputs = np.array(numbers, INPUT), thresholds, np.array(categories, INPUT), bits
    return Scorer(
        *inputs, n_planes, steps, first_steps, links[forest.roots[:-1]], first_leaves, leaf_values
    )


def _by_feature(nodes: Array, chosen: Array) -> list[tuple[int, Array]]:
    splits = np.flatnonzero(chosen)
    splits = splits[np.argsort(nodes["feature"][splits], kind="stable")]
    features, starts = np.unique(nodes["feature"][splits], return_index=True)
    return list(zip(features.tolist(), np.split(splits, starts)[1:], strict=True))


def _number_steps(nodes: Array) -> tuple[list[tuple[int, ...]], Array, list[Array], int]:
    """Inputs, thresholds, steps as rows of (node, plane, mask, limit), and the planes used."""
    inputs: list[tuple[int, ...]] = []
    thresholds, steps, n_planes, first = [np.empty(0)], [], 0, 0
    for feature, splits in _by_feature(nodes, np.isin(nodes["kind"], (NUMERIC, PRESENCE))):
        own = nodes[splits]
        is_cut = own["kind"] == NUMERIC
        distinct = np.unique(own["threshold"][is_cut])
        pair, rank = np.divmod(np.searchsorted(distinct, own["threshold"]), _RANKS)
        plane = n_planes + np.where(is_cut, 2 * pair + own["missing"], 1)
        steps.append(
            np.stack([splits, plane, np.full(len(own), 255), np.where(is_cut, rank, _RANKS)])
        )
        inputs.append((feature, n_planes, first, len(distinct)))
        thresholds.append(distinct)
        n_planes, first = n_planes + 2 * (len(distinct) // _RANKS + 1), first + len(distinct)
    return inputs, np.concatenate(thresholds), steps, n_planes


def _category_steps(
    forest: Forest, n_planes: int
) -> tuple[list[tuple[int, ...]], Array, list[Array], int]:
    inputs: list[tuple[int, ...]] = []
    bits, steps, first = [np.empty(0, np.int32)], [], 0
    for feature, splits in _by_feature(forest.nodes, forest.nodes["kind"] == CATEGORICAL):
        own = forest.nodes[splits]
        listed = forest.listed[spans(own["first_listed"], own["n_listed"])]
        codes, bit = np.unique(listed, return_inverse=True)
        bits.append(np.full(codes[-1] + 1, -1, np.int32))
        bits[-1][codes] = np.arange(len(codes))
        width = (len(codes) + 7) // 8
        keys, step = np.unique(
            np.repeat(splits, own["n_listed"]) * width + bit // 8, return_inverse=True
        )
        masks = np.bincount(step, 1 << bit % 8).astype(np.int64)
        steps.append(np.stack([keys // width, n_planes + keys % width, masks, np.zeros_like(keys)]))
        inputs.append((feature, n_planes, first, len(bits[-1])))
        n_planes, first = n_planes + width, first + len(bits[-1])
    return inputs, np.concatenate(bits), steps, n_planes


@allocating_kernel
def _assign_slots(roots: Array, nodes: Array, passing: Array) -> Array:
    slots = np.zeros(len(nodes), np.int64)
    for tree in range(len(roots) - 1):
        n_slots = 1
        for at in range(roots[tree], roots[tree + 1]):
            if nodes[at].kind != LEAF:
                slots[nodes[at].first_child + 1 - passing[at]] = slots[at]
                slots[nodes[at].first_child + passing[at]] = n_slots
                n_slots += 1
    return slots


@inlined
def _fill_planes(scorer: Scorer, features: Array, start: int, planes: Array, ranks: Array) -> None:
    for source in scorer.numbers:
        values = features[source.feature][start : start + VECTOR_ROWS]
        thresholds = scorer.thresholds[source.first : source.first + source.size]
        count_all_below(thresholds, values, ranks)  # 0 for NaN
        for pair in range(source.size // _RANKS + 1):
            low, high = (
                planes[source.first_plane + 2 * pair],
                planes[source.first_plane + 2 * pair + 1],
            )
            for row in range(len(values)):
                low[row] = rank = min(max(ranks[row] - pair * _RANKS, 0), _RANKS)
                high[row] = 255 if math.isnan(values[row]) else rank
    if len(scorer.categories):
        planes[scorer.categories[0].first_plane :] = 0
    for source in scorer.categories:
        values = features[source.feature][start : start + VECTOR_ROWS]
        for row in range(len(values)):
            bit = scorer.bits[source.first + int(values[row])] if values[row] < source.size else -1
            if bit >= 0:
                planes[source.first_plane + (bit >> 3), row] = 1 << (bit & 7)


@allocating_kernel
def add_scores(scorer: Scorer, features: Array, scores: Array) -> None:
    """Add to `scores` [rows, outputs] exactly what walking the trees would."""
    is_few = len(scores) < _FEW_ROWS
    planes = np.zeros((scorer.n_planes, len(scores) if is_few else VECTOR_ROWS), np.uint8)
    slots = np.empty((1, VECTOR_ROWS), np.uint8)
    ranks = np.empty(VECTOR_ROWS, np.int64)
    links = np.empty((2, len(scorer.first_links)), np.int64)
    for start in range(0, len(scores), VECTOR_ROWS):
        _fill_planes(scorer, features, start, planes, ranks)
        if is_few:
            _follow_links(scorer, planes, links[0], links[1], scores)
        else:
            _run_trees(scorer, planes, slots, scores[start : start + VECTOR_ROWS])


@inlined
def _follow_links(scorer: Scorer, planes: Array, links: Array, busy: Array, scores: Array) -> None:
    for row in range(len(scores)):
        n_busy = 0
        for tree in range(len(links)):
            links[tree], busy[n_busy] = scorer.first_links[tree], tree
            n_busy += links[tree] >= 0
        while n_busy:
            still_busy, n_busy = busy[:n_busy], 0
            for at in range(len(still_busy)):
                own = np.uint64(still_busy[at])
                step = scorer.steps[np.uint64(links[own])]
                passes = planes[step.plane, row] & step.mask > step.limit
                link = step.failed + passes * (step.passed - step.failed)
                links[own], busy[np.uint64(n_busy)] = link, own
                n_busy += link >= 0
        for output in range(scores.shape[1]):
            score = scores[row, output]
            for link in links:
                score += scorer.leaf_values[np.uint64(~link), output]
            scores[row, output] = score


@inlined
def _run_trees(scorer: Scorer, planes: Array, slots: Array, scores: Array) -> None:
    for tree in range(len(scorer.first_leaves)):
        for row in range(VECTOR_ROWS):
            slots[0, row] = 0
        for step in scorer.steps[scorer.first_steps[tree] : scorer.first_steps[tree + 1]]:
            move_rows(slots, planes, step.plane, step.mask, step.limit, step.source, step.target)
        values = scorer.leaf_values[scorer.first_leaves[tree] :]
        if scores.shape[1] == 1:
            for row in range(len(scores)):
                scores[row, 0] += values[slots[0, row], 0]
        else:
            for row in range(len(scores)):
                for output in range(scores.shape[1]):
                    scores[row, output] += values[slots[0, row], output]
