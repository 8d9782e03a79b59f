"""The best split of a node on each column, and the choice among columns."""

import math

import numpy as np

from cattree.runtime.intrinsics import clear, uniform
from cattree.runtime.jit import Array, Record, inlined, inner_kernel
from cattree.runtime.lanes import LANES
from cattree.tree.cuts import best_cut, best_newton_cut, order_by_mean
from cattree.tree.forest import CATEGORICAL, LEAF, MULTIWAY, NUMERIC, PRESENCE, SHARED
from cattree.tree.subsets import best_subset, order_by_component
from cattree.tree.sums import (
    COUNT,
    GAIN_RATIO,
    NEWTON,
    OUTPUTS,
    WEIGHT,
    Rules,
    add_scaled,
    copy,
    information,
    score,
    score_unit,
    split_score,
)
from cattree.tree.workspace import Scratch

_AVERAGE_GAIN_SLACK = 0.001  # C4.5's
_LEAD_OF_RARE_CATEGORIES = 2.0  # their split must gain this many times more, as it is often noise
_ROUNDING = 1 - 1e-12  # fractional weights that should add up to the minimum may fall just short


@inlined
def find_best_split(
    split: Record,
    bins: Array,
    n_filled: int,
    column: Record,
    is_root: bool,
    total: Array,
    tie: float,
    rules: Rules,
    scratch: Scratch,
) -> None:
    """Find a column's best split of a node, from its histogram and `scratch.order[:n_filled]`.

    That list is left in the order that the split cuts. Gains within `tie` are equal.
    """
    split.kind, split.gain, split.n_missing = LEAF, -math.inf, bins[0, COUNT]
    to_gain = score_unit(rules) / total[WEIGHT]
    order = scratch.order[:n_filled]
    if n_filled > 1 and rules.criterion == NEWTON:
        _split_directing_missing(split, bins, order, column, is_root, total, rules, scratch)
    elif n_filled > 1:
        _split_sharing_missing(split, bins, order, column, total, tie / to_gain, rules, scratch)
    split.gain *= to_gain

    missing_weight = bins[0, WEIGHT]
    if not (rules.presence_splits and n_filled > 0 and split.n_missing > 0):
        return
    if min(missing_weight, total[WEIGHT] - missing_weight) >= rules.min_leaf * _ROUNDING:
        gain = (split_score(bins[0], total, rules) - score(total, rules)) * to_gain
        if gain > split.gain + tie:
            split.kind, split.gain, split.missing = PRESENCE, gain, 0
            branches = information(missing_weight) + information(total[WEIGHT] - missing_weight)
            split.ratio = gain * total[WEIGHT] / (information(total[WEIGHT]) - branches)


@inlined
def _split_sharing_missing(
    split: Record,
    bins: Array,
    order: Array,
    column: Record,
    total: Array,
    tie: float,
    rules: Rules,
    scratch: Scratch,
) -> None:
    """A single tree scores the rows that have a value, and shares the others out."""
    known, categorical = scratch.known, column.categorical != 0
    copy(known, total)
    if split.n_missing > 0:
        add_scaled(known, bins[0], -1.0)
    # A branch will also get its share of the missing rows.
    min_weight = rules.min_leaf * _ROUNDING * known[WEIGHT] / total[WEIGHT]
    branches = 0.0
    if categorical and rules.multiway:
        kind, best, n_left, n_heavy = MULTIWAY, 0.0, 0, 0
        for at in order:
            best += score(bins[at], rules)
            branches += information(bins[at, WEIGHT])
            n_heavy += bins[at, WEIGHT] >= min_weight
        if n_heavy < 2:
            return
    else:
        kind = CATEGORICAL if categorical else NUMERIC
        if categorical and rules.outputs > 1:
            best, n_left, left = best_subset(bins, order, known, min_weight, tie, rules, scratch)
        else:
            if categorical:
                smoothing = rules.order_smoothing
                order_by_mean(bins, order, known, OUTPUTS, smoothing, scratch.keys, scratch.spare)
            clear(scratch.left)
            best, n_left, left = best_cut(
                bins, order, scratch.left, known, min_weight, tie, column.trend, rules
            )
        if best == -math.inf:
            return
        split.default = 2 * left < known[WEIGHT]
        if rules.criterion == GAIN_RATIO:
            branches = information(left) + information(known[WEIGHT] - left)
    split.kind, split.gain, split.missing = kind, best - score(known, rules), SHARED
    split.n_left, split.n_ordered = n_left, len(order)
    if rules.criterion == GAIN_RATIO:
        branches += information(total[WEIGHT] - known[WEIGHT])
        split.ratio = split.gain / (information(total[WEIGHT]) - branches)


@inlined
def _split_directing_missing(
    split: Record,
    bins: Array,
    order: Array,
    column: Record,
    is_root: bool,
    total: Array,
    rules: Rules,
    scratch: Scratch,
) -> None:
    """Boosting tries the rows that are missing or of a rare category on each side, and alone."""
    missing_or_rare, categorical = scratch.missing_or_rare, column.categorical != 0
    clear(missing_or_rare)
    if split.n_missing > 0:
        copy(missing_or_rare, bins[0])
    if categorical:
        n_common = 0
        for position in range(len(order)):
            # Swapping every time spares a branch, and keeps the common categories in order.
            at, front = order[position], np.uint64(n_common)
            order[position], order[front] = order[front], at
            n_common += bins[at, WEIGHT] >= rules.min_category
        if n_common < len(order):
            copy(missing_or_rare, total)
            _add_listed(missing_or_rare, bins, order[:n_common], -1.0)
        order = order[:n_common]
        if rules.outputs > 1 and n_common > 2:
            order_by_component(bins, order, total, rules, scratch)
        else:
            smoothing = rules.order_smoothing
            order_by_mean(bins, order, total, OUTPUTS, smoothing, scratch.keys, scratch.spare)

    min_weight, trend = rules.min_leaf * _ROUNDING, column.trend
    clear(scratch.left)
    best, n_left = best_newton_cut(bins, order, scratch.left, total, min_weight, trend, rules)
    direction = 1
    if missing_or_rare[COUNT] > 0:
        copy(scratch.left, missing_or_rare)
        other, other_left = best_newton_cut(
            bins, order, scratch.left, total, min_weight, trend, rules
        )
        if other > best:
            best, n_left, direction = other, other_left, 0
    # Together, the rare categories may weigh enough to be judged as one. Below the root, common
    # categories also have few rows, so the pool would say nothing of rarity.
    pooled = missing_or_rare[WEIGHT]
    is_judged = is_root and 0 < rules.min_category <= pooled - bins[0, WEIGHT]
    if is_judged and len(order) > 0 and min(pooled, total[WEIGHT] - pooled) >= min_weight:
        alone, unsplit = split_score(missing_or_rare, total, rules), score(total, rules)
        if alone - unsplit > _LEAD_OF_RARE_CATEGORIES * max(best - unsplit, 0.0):
            best, n_left, direction = alone, len(order), 1
    if best > -math.inf:
        split.kind, split.gain = CATEGORICAL if categorical else NUMERIC, best - score(total, rules)
        split.n_left, split.n_ordered = n_left, len(order)
        split.missing = split.default = direction


@inlined
def finish_split(split: Record, bins: Array, total: Array, scratch: Scratch) -> None:
    """For the chosen split, if it shares no row: sum its first branch into `scratch.left`."""
    if split.kind == PRESENCE:
        copy(scratch.left, bins[0])
        return
    clear(scratch.left)
    if split.missing == 0:
        copy(scratch.left, scratch.missing_or_rare)
    _add_listed(scratch.left, bins, scratch.order[: split.n_left], 1.0)
    if split.missing != SHARED and scratch.missing_or_rare[COUNT] == 0:
        # Where training had no missing or rare values, later ones take the heavier side.
        split.missing = split.default = 2 * scratch.left[WEIGHT] < total[WEIGHT]


@inner_kernel
def _add_listed(sums: Array, bins: Array, listed: Array, sign: float) -> None:
    for lane in range(0, len(sums), LANES):
        a = b = c = d = 0.0
        for at in listed:
            own = bins[at][lane:]
            a, b, c, d = a + own[0], b + own[1], c + own[2], d + own[3]
        for offset, found in enumerate((a, b, c, d)):
            sums[lane + offset] += sign * found


@inner_kernel
def choose_column(splits: Array, node: int, tie: float, rules: Rules) -> int:
    """The position of the best of `splits`, or -1. Of equals, the earliest wins."""
    least = -math.inf
    if rules.criterion == GAIN_RATIO:
        gains, n_splits = 0.0, 0
        for split in splits:
            if split.kind != LEAF:
                gains, n_splits = gains + split.gain, n_splits + 1
        least = gains / max(n_splits, 1) - _AVERAGE_GAIN_SLACK
    best, winner = -math.inf, -1
    for column in range(len(splits)):
        split = splits[column]
        if split.kind == LEAF or split.gain < least or not split.gain > rules.min_gain + tie:
            continue
        rank = split.ratio if rules.criterion == GAIN_RATIO else split.gain
        if rules.noise > 0:
            rank *= math.exp(rules.noise * uniform(rules.seed, node * len(splits) + column))
        if rank > best + tie:
            best, winner = rank, column
    return winner
