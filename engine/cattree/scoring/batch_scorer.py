"""Running a `Program`.

A batch takes every step, many rows to an instruction. A few rows jump from step to step instead,
all trees in lockstep so that cache misses overlap. Both add the trees up in the same order.
"""

import math
from typing import Any

import numpy as np

from cattree.encoders.lookup import UNSEEN
from cattree.runtime.intrinsics import VECTOR_ROWS, prefetch, take_steps
from cattree.runtime.jit import Array, allocating_kernel, inlined
from cattree.scoring.program import (
    LIMIT_SHIFT,
    MAX_PLANES,
    PLACE_SHIFT,
    PLANE_SHIFT,
    RANKS,
    Program,
)
from cattree.tree.binning import count_all_below

_FEW_ROWS = 20
_TREES_AT_ONCE = 4  # whose leaves are added to a score while it is in a register
# Trees that have reached a leaf are set aside after so many jumps. Doing so after each costs more.
_FIRST_JUMPS, _LATER_JUMPS = 6, 2
NO_CATEGORIES = np.empty((0, 0), np.uint64)


@allocating_kernel
def run_program(program: Program, features: Array, found: Array) -> Array:
    """The base plus exactly what walking the trees would add: [rows, outputs].

    `features` may stop after the columns, if `found` holds each row's category in each source.
    """
    n_rows, base = features.shape[1], program.base
    scores = np.empty((n_rows, len(base)))
    for row in range(n_rows):
        for output in range(len(base)):
            scores[row, output] = base[output]
    is_few = n_rows < _FEW_ROWS
    planes = np.zeros((program.n_planes, n_rows if is_few else VECTOR_ROWS), np.uint8)
    slots = np.empty((_TREES_AT_ONCE, VECTOR_ROWS), np.uint8)
    ranks = np.empty(VECTOR_ROWS, np.int64)
    jumps = np.empty((3, len(program.first_jumps)), np.uint64)
    for start in range(0, n_rows, VECTOR_ROWS):
        stop = min(start + VECTOR_ROWS, n_rows)
        _fill_number_planes(program, features, found, start, planes, ranks[: stop - start])
        _fill_category_planes(program, features, start, stop, planes)
        if is_few:
            _follow_jumps(program, planes, jumps, scores)
        else:
            _run_trees(program, planes, slots, scores[start:stop])
    return scores


@allocating_kernel
def weigh_leaves(program: Program, features: Array, found: Array, weights: Array) -> Array:
    """The weight of the rows that reach each leaf, in the order of `leaf_values`."""
    totals = np.zeros(len(program.leaf_values))
    planes = np.zeros((program.n_planes, VECTOR_ROWS), np.uint8)
    slots, ranks = np.empty(VECTOR_ROWS, np.uint8), np.empty(VECTOR_ROWS, np.int64)
    for start in range(0, len(weights), VECTOR_ROWS):
        stop = min(start + VECTOR_ROWS, len(weights))
        _fill_number_planes(program, features, found, start, planes, ranks[: stop - start])
        _fill_category_planes(program, features, start, stop, planes)
        own = weights[start:stop]
        for tree in range(len(program.first_leaves)):
            first, last = program.first_steps[tree], program.first_steps[tree + 1]
            take_steps(program.steps[first:last], planes, slots)
            leaves = totals[program.first_leaves[tree] :]
            for row in range(len(own)):
                leaves[slots[row]] += own[row]
    return totals


@inlined
def _fill_number_planes(
    program: Program, features: Array, found: Array, start: int, planes: Array, ranks: Array
) -> None:
    stop = start + len(ranks)
    stored_ranks = program.ranks
    for source in range(len(found)):
        for category in found[source][start:stop]:
            prefetch(stored_ranks, category)
    for number in program.numbers:
        values = features[0][:0]  # none to check for NaN, as no encoding is missing
        if number.feature < len(features):
            values = features[number.feature][start:stop]
            count_all_below(program.thresholds[number.first :][: number.size], values, ranks)
        else:
            source, statistic = divmod(number.feature - len(features), stored_ranks.shape[1])
            categories, unseen = found[source][start:stop], program.unseen_ranks[source, statistic]
            for row in range(len(ranks)):
                rank = stored_ranks[categories[row], np.uint64(statistic)]
                ranks[row] = rank + unseen * (categories[row] == UNSEEN)
        for pair in range(number.size // RANKS + 1):
            first = number.first_plane + 2 * pair
            low, high = planes[first], planes[first + 1]
            for row in range(len(ranks)):
                low[row] = high[row] = min(max(ranks[row] - pair * RANKS, 0), RANKS)
            for row in range(len(values)):
                high[row] |= 255 * math.isnan(values[row])


@inlined
def _fill_category_planes(
    program: Program, features: Array, start: int, stop: int, planes: Array
) -> None:
    if len(program.categories):
        planes[program.categories[0].first_plane :] = 0
    for column in program.categories:
        codes, bits = features[column.feature][start:stop], program.bits[column.first :]
        for row in range(len(codes)):
            bit = bits[np.uint32(codes[row])] if codes[row] < column.size else -1
            if bit >= 0:
                planes[column.first_plane + (bit >> 3), row] = 1 << (bit & 7)


@inlined
def _follow_jumps(program: Program, planes: Array, scratch: Array, scores: Array) -> None:
    jumps, trees, ends = scratch[0], scratch[1], scratch[2]
    first_jumps, following, values = program.first_jumps, program.jumps, program.leaf_values
    first_leaves = program.first_leaves
    for row in range(len(scores)):
        for tree in range(len(jumps)):
            jumps[tree], trees[tree] = first_jumps[tree], tree
        n_busy, n_jumps, own = np.uint64(len(jumps)), _FIRST_JUMPS, planes[:, row]
        while n_busy:
            for _ in range(n_jumps):
                for at in range(n_busy):
                    jumps[at] = _next_jump(following, own, jumps[at])
            n_before, n_busy, n_jumps = n_busy, np.uint64(0), _LATER_JUMPS
            for at in range(n_before):
                jump, busy = jumps[at], trees[at]
                jumps[n_busy], trees[n_busy], ends[busy] = jump, busy, jump
                n_busy += np.uint64(jump >> np.uint64(PLACE_SHIFT) != 0)
        for output in range(scores.shape[1]):
            score = scores[row, output]
            for tree in range(len(ends)):
                slot = ends[tree] >> np.uint64(LIMIT_SHIFT)
                score += values[np.uint64(first_leaves[tree]) + slot, output]
            scores[row, output] = score


@inlined
def _next_jump(jumps: Array, planes: Array, jump: Any) -> Any:
    byte = planes[(jump >> np.uint64(PLANE_SHIFT)) & np.uint64(MAX_PLANES - 1)]
    passes = np.uint8(byte & np.uint8(jump)) > np.uint8(jump >> np.uint64(LIMIT_SHIFT))
    return jump ^ jumps[(jump >> np.uint64(PLACE_SHIFT)) + np.uint64(passes)]


@inlined
def _run_trees(program: Program, planes: Array, slots: Array, scores: Array) -> None:
    values, firsts = program.leaf_values, program.first_leaves
    for first in range(0, len(firsts), _TREES_AT_ONCE):
        count = min(_TREES_AT_ONCE, len(firsts) - first)
        for at in range(count):
            start, stop = program.first_steps[first + at], program.first_steps[first + at + 1]
            take_steps(program.steps[start:stop], planes, slots[at])
        if count == _TREES_AT_ONCE and scores.shape[1] == 1:
            a, b = values[firsts[first] :], values[firsts[first + 1] :]
            c, d = values[firsts[first + 2] :], values[firsts[first + 3] :]
            for row in range(len(scores)):
                score = scores[row, 0] + a.flat[slots[0, row]] + b.flat[slots[1, row]]
                scores.flat[row] = score + c.flat[slots[2, row]] + d.flat[slots[3, row]]
            continue
        for at in range(count):
            own = values[firsts[first + at] :]
            for row in range(len(scores)):
                for output in range(scores.shape[1]):
                    scores[row, output] += own[slots[at, row], output]
