"""Splitting categories in two when there are several outputs, where no one order is exact.

Each search rearranges `order` so that the left side comes first, and returns what `best_cut` does.
"""

import math

from cattree.runtime.intrinsics import clear, lowest_bit, uniform
from cattree.runtime.jit import Array, inlined, inner_kernel
from cattree.tree.cuts import best_cut, order_by_mean, sort_by_key
from cattree.tree.sums import (
    HESSIAN,
    MANY_CLASSES,
    OUTPUTS,
    WEIGHT,
    Rules,
    add_scaled,
    copy,
    split_score,
)
from cattree.tree.workspace import Scratch

MAX_EXHAUSTIVE = 10
_EXHAUSTIVE_TERMS = 2048  # with many classes, the most partitions times classes to try
_POWER_STEPS = 8
_MAX_SWEEPS = 20


@inner_kernel
def best_subset(
    bins: Array,
    order: Array,
    total: Array,
    min_weight: float,
    tie: float,
    rules: Rules,
    scratch: Scratch,
) -> tuple[float, int, float]:
    if len(order) <= MAX_EXHAUSTIVE and (
        rules.outputs <= MANY_CLASSES or rules.outputs << (len(order) - 1) <= _EXHAUSTIVE_TERMS
    ):
        best = _try_all(bins, order, total, min_weight, tie, rules, scratch)
    else:
        best = _try_orders(bins, order, total, min_weight, tie, rules, scratch)
    n_left, weight = 0, 0.0
    for at in order:
        scratch.keys[at] = 1 - scratch.on_left[at]
        n_left += scratch.on_left[at]
        weight += scratch.on_left[at] * bins[at, WEIGHT]
    sort_by_key(order, scratch.keys, scratch.spare)
    return best, n_left, weight


@inlined
def _allowed_score(left: Array, total: Array, min_weight: float, rules: Rules) -> float:
    if min(left[WEIGHT], total[WEIGHT] - left[WEIGHT]) < min_weight:
        return -math.inf
    return split_score(left, total, rules)


@inlined
def _try_all(
    bins: Array,
    order: Array,
    total: Array,
    min_weight: float,
    tie: float,
    rules: Rules,
    scratch: Scratch,
) -> float:
    """Every partition, in Gray-code order so that each differs from the last by one category."""
    left = scratch.left
    clear(left)
    best, best_members, members = -math.inf, 0, 0
    for step in range(1, 1 << (len(order) - 1)):
        moved = lowest_bit(step)
        members ^= 1 << moved
        add_scaled(left, bins[order[moved]], 1.0 if members >> moved & 1 else -1.0)
        found = _allowed_score(left, total, min_weight, rules)
        if found > best + tie:
            best, best_members = found, members
    for position in range(len(order)):
        scratch.on_left[order[position]] = best_members >> position & 1
    return best


@inlined
def _try_orders(
    bins: Array,
    order: Array,
    total: Array,
    min_weight: float,
    tie: float,
    rules: Rules,
    scratch: Scratch,
) -> float:
    """Cut several orders, and improve each: the first principal component's, and each class's.

    With many classes the component's is the only one.
    """
    best = -math.inf
    for output in range(rules.outputs if rules.outputs > MANY_CLASSES else 0, rules.outputs + 1):
        if output == rules.outputs:
            order_by_component(bins, order, total, rules, scratch)
        elif total[OUTPUTS + output] > 0:
            lane, smoothing = OUTPUTS + output, rules.order_smoothing
            order_by_mean(bins, order, total, lane, smoothing, scratch.keys, scratch.spare)
        else:
            continue
        clear(scratch.left)
        found, n_left, _ = best_cut(bins, order, scratch.left, total, min_weight, tie, 0, rules)
        if found == -math.inf:
            continue
        for position in range(len(order)):
            scratch.trial[order[position]] = position < n_left
        found = _move_singles(bins, order, total, min_weight, tie, rules, scratch, found)
        if found > best + tie:
            best = found
            for at in order:
                scratch.on_left[at] = scratch.trial[at]
    return best


@inlined
def _move_singles(
    bins: Array,
    order: Array,
    total: Array,
    min_weight: float,
    tie: float,
    rules: Rules,
    scratch: Scratch,
    best: float,
) -> float:
    """Move categories across the partition in `scratch.trial`, one by one, while that helps."""
    left, on_left = scratch.left, scratch.trial
    clear(left)
    n_left = 0
    for at in order:
        add_scaled(left, bins[at], float(on_left[at]))
        n_left += on_left[at]
    for _ in range(_MAX_SWEEPS):
        before = best
        for at in order:
            change = -1 if on_left[at] else 1
            if not 0 < n_left + change < len(order):
                continue
            add_scaled(left, bins[at], float(change))
            found = _allowed_score(left, total, min_weight, rules)
            if found > best + tie:
                best, n_left, on_left[at] = found, n_left + change, change > 0
            else:
                add_scaled(left, bins[at], -float(change))
        if best == before:
            break
    return best


@inner_kernel
def order_by_component(
    bins: Array, order: Array, total: Array, rules: Rules, scratch: Scratch
) -> None:
    """Sort categories along the first principal component of their means, by power iteration."""
    axis, next_axis = scratch.axes[0, : rules.outputs], scratch.axes[1, : rules.outputs]
    for output in range(rules.outputs):
        axis[output] = uniform(rules.outputs, output) - 0.5
    for _ in range(_POWER_STEPS):
        clear(next_axis)
        for at in order:
            part = bins[at, HESSIAN] / total[HESSIAN]
            projection = 0.0
            for output in range(rules.outputs):
                projection += axis[output] * (
                    bins[at, OUTPUTS + output] - part * total[OUTPUTS + output]
                )
            projection /= bins[at, HESSIAN] + rules.order_smoothing
            scratch.keys[at] = projection
            for output in range(rules.outputs):
                next_axis[output] += projection * (
                    bins[at, OUTPUTS + output] - part * total[OUTPUTS + output]
                )
        largest = 0.0
        for output in range(rules.outputs):
            largest = max(largest, abs(next_axis[output]))
        if largest == 0:
            break
        copy(axis, next_axis)
        for output in range(rules.outputs):
            axis[output] /= largest
    sort_by_key(order, scratch.keys, scratch.spare)
