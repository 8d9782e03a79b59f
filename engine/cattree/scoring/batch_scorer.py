"""Running a `Program`.

A batch takes every step, many rows to an instruction. A few rows jump from step to step instead,
all trees in lockstep so that cache misses overlap. Both add the trees up in the same order.
"""

import math

import numpy as np

from cattree.encoders.lookup import UNSEEN
from cattree.runtime.intrinsics import VECTOR_ROWS, prefetch, take_steps
from cattree.runtime.jit import Array, allocating_kernel, inlined
from cattree.scoring.program import RANKS, Program
from cattree.tree.binning import count_all_below

_FEW_ROWS = 6
_TREES_AT_ONCE = 4  # whose leaves are added to a score while it is in a register
_HALF_WORD = 32


@allocating_kernel
def run_program(program: Program, base: Array, features: Array, found: Array) -> Array:
    """`base` plus exactly what walking the trees would add: [rows, outputs].

    `features` may stop after the columns, if `found` holds each row's category in each source.
    """
    n_rows = features.shape[1]
    scores = np.empty((n_rows, len(base)))
    for row in range(n_rows):
        for output in range(len(base)):
            scores[row, output] = base[output]
    is_few = n_rows < _FEW_ROWS
    planes = np.zeros((program.n_planes, n_rows if is_few else VECTOR_ROWS), np.uint8)
    slots = np.empty((_TREES_AT_ONCE, VECTOR_ROWS), np.uint8)
    ranks = np.empty(VECTOR_ROWS, np.int64)
    jumps = np.empty((3, len(program.first_jumps)), np.int64)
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
    for source in range(len(found)):
        for category in found[source][start:stop]:
            prefetch(program.ranks, category)
    for number in program.numbers:
        values = features[0][:0]  # none to check for NaN, as no encoding is missing
        if number.feature < len(features):
            values = features[number.feature][start:stop]
            count_all_below(program.thresholds[number.first :][: number.size], values, ranks)
        else:
            source, statistic = divmod(number.feature - len(features), program.ranks.shape[1])
            categories, unseen = found[source][start:stop], program.unseen_ranks[source, statistic]
            for row in range(len(ranks)):
                rank = program.ranks[categories[row], np.uint64(statistic)]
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
        codes = features[column.feature][start:stop]
        for row in range(len(codes)):
            bit = program.bits[column.first + int(codes[row])] if codes[row] < column.size else -1
            if bit >= 0:
                planes[column.first_plane + (bit >> 3), row] = 1 << (bit & 7)


@inlined
def _follow_jumps(program: Program, planes: Array, scratch: Array, scores: Array) -> None:
    jumps, busy, still_busy = scratch[0], scratch[1], scratch[2]
    for row in range(len(scores)):
        n_busy = np.uint64(0)
        for tree in range(len(jumps)):
            jumps[tree] = jump = program.first_jumps[tree]
            busy[n_busy] = jump << _HALF_WORD | tree  # one load then gives both
            n_busy += np.uint64(jump >= 0)
        while n_busy:
            n_before, n_busy = n_busy, np.uint64(0)
            for at in range(n_before):
                step, own = program.steps[np.uint32(busy[at] >> _HALF_WORD)], np.uint32(busy[at])
                passes = planes[step.plane, row] & step.mask > step.limit
                jumps[own] = jump = step.failed + passes * (step.passed - step.failed)
                still_busy[n_busy] = jump << _HALF_WORD | own
                n_busy += np.uint64(jump >= 0)
            busy, still_busy = still_busy, busy
        for output in range(scores.shape[1]):
            score = scores[row, output]
            for jump in jumps:
                score += program.leaf_values[np.uint64(~jump), output]
            scores[row, output] = score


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
