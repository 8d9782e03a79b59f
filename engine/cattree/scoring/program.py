"""Many small trees, rewritten as steps that `batch_scorer` applies to 256 rows at once.

Walking a tree costs a mispredicted branch a level. Here every split is applied to every row
instead, which vectorises. A row holds a one-byte slot, at first 0, and a split becomes steps:

    where slot == from_slot and (plane & mask) > limit:  slot = to_slot

A plane is a byte a row: the rank of a number among its thresholds, or the one-hot bits of eight
categories. After a tree's steps, a row's slot names its leaf.

An encoding depends on the category alone, so each stored category's rank is worked out here, once.
"""

from typing import NamedTuple

import numpy as np

from cattree.encoders.stored import Encoders
from cattree.runtime.jit import Array, allocating_kernel
from cattree.tree.forest import CATEGORICAL, LEAF, NUMERIC, PRESENCE, Forest, spans

RANKS = 254  # thresholds in a plane. The byte 255 is left for missing values
_MAX_STEPS_PER_TREE = 1500  # past this, walking is faster

STEP = np.dtype(
    [("plane", "u4"), ("mask", "u1"), ("limit", "u1"), ("from_slot", "u1"), ("to_slot", "u1")]
)
# A few rows jump from step to step instead. A jump is one word with a step's test, and the place in
# `jumps` of the two that follow: for rows that fail, and for those that pass. From its lowest bit:
#
#     mask: 8 | limit: 8 | plane: 20 | place: 28
#
# Those two are stored as their XOR with the jump. A leaf's jump has only its slot, as the limit. No
# row passes that test, and place 0 holds 0, so a row stays there and touches no new memory.
LIMIT_SHIFT, PLANE_SHIFT, PLACE_SHIFT = 8, 16, 36
MAX_PLANES, _MAX_JUMPS = 2 ** (PLACE_SHIFT - PLANE_SHIFT), 2 ** (64 - PLACE_SHIFT)
INPUT = np.dtype([("feature", "i8"), ("first_plane", "i8"), ("first", "i8"), ("size", "i8")])


class Program(NamedTuple):
    numbers: Array  # INPUT: a slice of `thresholds`. Planes come in pairs: missing low, then high
    thresholds: Array  # float64
    ranks: Array  # uint16 [1 + categories, statistics], in the order of the encoders' lookup
    unseen_ranks: Array  # uint16 [sources, statistics]
    categories: Array  # INPUT: a slice of `bits`
    bits: Array  # int32: for each code, its bit in the input's planes, or -1
    n_planes: int
    steps: Array  # STEP [steps]
    first_steps: Array  # int64 [trees + 1]
    jumps: Array  # uint64 [1 + 2 * steps]
    first_jumps: Array  # uint64 [trees]
    first_leaves: Array  # int64 [trees]
    leaf_values: Array  # float64 [leaves, outputs], each tree's in the order of their slots
    base: Array  # float64 [outputs], to which the leaves add


def build_program(forest: Forest, encoders: Encoders, base: Array) -> Program | None:
    """None if the trees are too large to gain from it. No split may share rows."""
    nodes = forest.nodes
    n_leaves = (np.diff(forest.roots) + 1) // 2
    if n_leaves.max() > 256:
        return None
    numbers, thresholds, number_steps, n_planes = _number_steps(nodes)
    categories, bits, category_steps, n_planes = _category_steps(forest, n_planes)
    tests = np.concatenate([*number_steps, *category_steps, np.empty((4, 0), np.int64)], axis=1)
    max_thresholds = max((size for *_, size in numbers), default=0)
    if tests.shape[1] > _MAX_STEPS_PER_TREE * forest.n_trees or max_thresholds >= 2**16:
        return None
    if n_planes > MAX_PLANES or 2 * tests.shape[1] >= _MAX_JUMPS:
        return None
    split, plane, mask, limit = tests[:, np.argsort(tests[0], kind="stable")]

    # The rows that pass a split's test take a new slot, and the others keep their parent's.
    passing = np.where(nodes["kind"] == CATEGORICAL, 1 - nodes["default"], nodes["kind"] == NUMERIC)
    slots = _assign_slots(forest.roots, nodes, passing)
    steps = np.zeros(len(split), STEP)
    steps["plane"], steps["mask"], steps["limit"] = plane, mask, limit
    steps["from_slot"] = slots[split]
    steps["to_slot"] = slots[nodes["first_child"][split] + passing[split]]

    first_leaves = np.cumsum(n_leaves) - n_leaves
    leaves = nodes["kind"] == LEAF
    leaf_values = np.empty((n_leaves.sum(), forest.values.shape[1]))
    leaf_values[np.repeat(first_leaves, n_leaves) + slots[leaves]] = forest.values[leaves]
    first_steps = np.searchsorted(split, forest.roots)

    to_steps = _jumps_to(steps)
    to_nodes = slots.astype(np.uint64) << LIMIT_SHIFT
    to_nodes[~leaves] = to_steps[np.searchsorted(split, np.flatnonzero(~leaves))]
    children = nodes["first_child"][split]
    has_more = np.append(split[1:], -1)[: len(split)] == split
    failed = np.where(has_more, np.roll(to_steps, -1), to_nodes[children + 1 - passing[split]])
    following = np.column_stack([failed, to_nodes[children + passing[split]]])
    return Program(
        np.array(numbers, INPUT),
        thresholds,
        *_rank_categories(encoders, numbers, thresholds),
        np.array(categories, INPUT),
        bits,
        max(n_planes, 1),  # A leaf's jump reads plane 0.
        steps,
        first_steps,
        np.append(np.uint64(0), following ^ to_steps[:, None]),
        to_nodes[forest.roots[:-1]],
        first_leaves,
        leaf_values,
        base,
    )


def _jumps_to(steps: Array) -> Array:
    jumps = (1 + 2 * np.arange(len(steps), dtype=np.uint64)) << PLACE_SHIFT
    for name, shift in (("mask", 0), ("limit", LIMIT_SHIFT), ("plane", PLANE_SHIFT)):
        jumps |= steps[name].astype(np.uint64) << shift
    return jumps


def _rank_categories(
    encoders: Encoders, inputs: list[tuple[int, ...]], thresholds: Array
) -> tuple[Array, Array]:
    """How many of its feature's thresholds are below each encoding, under SkipTest."""
    width = len(encoders.statistics)
    firsts = np.cumsum([1, *(len(source.tallies) for source in encoders.sources)])
    ranks = np.zeros((firsts[-1], width), np.uint16)
    unseen = np.zeros((len(encoders.sources), width), np.uint16)
    for feature, _, first, size in inputs:
        if feature < encoders.n_columns:
            continue
        source, at = divmod(feature - encoders.n_columns, width)
        statistic, tallies = encoders.statistics[at], encoders.sources[source].tallies
        values = statistic.of_categories(np.vstack([tallies, np.zeros_like(tallies[0])]))
        found = np.searchsorted(thresholds[first : first + size], values)
        ranks[firsts[source] : firsts[source + 1], at], unseen[source, at] = found[:-1], found[-1]
    return ranks, unseen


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
        pair, rank = np.divmod(np.searchsorted(distinct, own["threshold"]), RANKS)
        plane = n_planes + np.where(is_cut, 2 * pair + own["missing"], 1)
        steps.append(
            np.stack([splits, plane, np.full(len(own), 255), np.where(is_cut, rank, RANKS)])
        )
        inputs.append((feature, n_planes, first, len(distinct)))
        thresholds.append(distinct)
        n_planes, first = n_planes + 2 * (len(distinct) // RANKS + 1), first + len(distinct)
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
