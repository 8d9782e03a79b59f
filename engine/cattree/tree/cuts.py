"""The best way to cut an ordered list of bins in two."""

import math

import numpy as np

from cattree.runtime.intrinsics import select
from cattree.runtime.jit import Array, inlined, inner_kernel
from cattree.runtime.lanes import LANES, shift_lanes
from cattree.tree.sums import (
    HESSIAN,
    MANY_CLASSES,
    NEWTON,
    OUTPUTS,
    POISSON,
    WEIGHT,
    Rules,
    score,
    score_from,
    term,
    uses_entropy,
)

_INSERTION_RUN = 16
_FEW_TO_SORT = 24
_NEARLY = 1 - 1e-12
_SAFE_FACTOR = 1e30  # products of hessians then neither vanish nor overflow


@inner_kernel
def best_newton_cut(
    bins: Array,
    order: Array,
    left: Array,
    total: Array,
    min_weight: float,
    trend: int,
    rules: Rules,
) -> tuple[float, int]:
    """`best_cut`'s score and left bins for boosting, by a shorter loop if there is no trend."""
    weight, hessian, first, l2 = left[WEIGHT], left[HESSIAN], left[OUTPUTS], rules.l2
    max_weight, all_hessian, all_first = total[WEIGHT] - min_weight, total[HESSIAN], total[OUTPUTS]
    if trend != 0 or l2 < 1 / _SAFE_FACTOR or all_hessian + l2 > _SAFE_FACTOR:
        return best_cut(bins, order, left, total, min_weight, 0.0, trend, rules)[:2]
    best, best_count = -math.inf, 0
    for position in range(len(order) - 1):
        at = order[position]
        weight += bins[at, WEIGHT]
        hessian += bins[at, HESSIAN]
        first += bins[at, OUTPUTS]
        on_left, on_right = first**2, (all_first - first) ** 2
        if len(left) > LANES:
            rest = shift_lanes(left, total, bins, at)
            on_left, on_right = on_left + rest[0], on_right + rest[1]
        below, above = hessian + l2, all_hessian - hessian + l2
        found = (on_left * above + on_right * below) / (below * above)
        # A branch on a new best would often be guessed wrongly.
        found = select((weight >= min_weight) & (weight <= max_weight), found, -math.inf)
        best_count = select(found > best, position + 1, best_count)
        best = select(found > best, found, best)
    return best, best_count


@inner_kernel
def best_cut(
    bins: Array,
    order: Array,
    left: Array,
    total: Array,
    min_weight: float,
    tie: float,
    trend: int,
    rules: Rules,
) -> tuple[float, int, float]:
    """The best cut with `min_weight` a side: its score, and its left bins and weight.

    `left` holds what is on the left before any bin, and is overwritten. Of cuts within `tie` of
    each other the first wins. With no allowed cut the score is minus infinity. A `trend` of 1 or
    -1 allows only cuts whose right side has the higher, or the lower, first output.
    """
    weight, hessian, first = left[WEIGHT], left[HESSIAN], left[OUTPUTS]
    all_weight, all_hessian, all_first = total[WEIGHT], total[HESSIAN], total[OUTPUTS]
    best, best_count, best_weight = -math.inf, 0, 0.0
    is_quadratic = not uses_entropy(rules) and all_hessian + rules.l2 < _SAFE_FACTOR
    # A bin holds few of many classes, so only the terms of those are updated.
    is_sparse = rules.outputs > MANY_CLASSES and rules.criterion != NEWTON
    left_rest = right_rest = 0.0
    is_binary_entropy = uses_entropy(rules) and rules.criterion != POISSON and rules.outputs == 1
    rate, unsplit = all_first / all_weight, score(total, rules) if is_binary_entropy else 0.0
    spread = rate * (1 - rate) * math.log(2) / all_weight
    for position in range(len(order) - 1):
        at = order[position]
        weight += bins[at, WEIGHT]
        hessian += bins[at, HESSIAN]
        first += bins[at, OUTPUTS]
        if is_sparse and position > 0:
            added = bins[at]
            for lane in range(np.uint64(OUTPUTS + 1), np.uint64(OUTPUTS + rules.outputs)):
                if added[lane] != 0:
                    before, after = left[lane], left[lane] + added[lane]
                    left[lane], whole = after, total[lane]
                    left_rest += term(after, rules) - term(before, rules)
                    right_rest += term(whole - after, rules) - term(whole - before, rules)
        else:
            left_rest = right_rest = 0.0
            for lane in range(OUTPUTS + 1, OUTPUTS + rules.outputs):
                left[lane] += bins[at, lane]
                left_rest += term(left[lane], rules)
                right_rest += term(total[lane] - left[lane], rules)
        if weight < min_weight:
            continue
        if all_weight - weight < min_weight:
            break
        if is_quadratic:
            # Comparing cross products rejects most cuts without the cost of a division.
            below, above = hessian + rules.l2, all_hessian - hessian + rules.l2
            squares = first**2 + left_rest, (all_first - first) ** 2 + right_rest
            is_short = squares[0] * above + squares[1] * below < _NEARLY * best * (below * above)
            if is_short & (min(below, above) > 1 / _SAFE_FACTOR):
                continue
        elif is_binary_entropy:
            # A gain in nats is at most χ², which rejects many cuts without their logarithms.
            least = (best - unsplit) * spread * (weight * (all_weight - weight))
            if (first - rate * weight) ** 2 < least:
                continue
        found = score_from(weight, hessian, first, left_rest, rules) + score_from(
            all_weight - weight, all_hessian - hessian, all_first - first, right_rest, rules
        )
        if found > best + tie:
            if trend != 0:
                on_right = (all_first - first) / max(all_hessian - hessian + rules.l2, 1e-300)
                if trend * (on_right - first / max(hessian + rules.l2, 1e-300)) <= 0:
                    continue
            best, best_count, best_weight = found, position + 1, weight
    return best, best_count, best_weight


@inlined
def order_by_mean(
    bins: Array, order: Array, total: Array, lane: int, smoothing: float, keys: Array, spare: Array
) -> None:
    """Sort categories by their mean target."""
    centre = total[lane] / total[HESSIAN] if smoothing > 0 else 0.0
    for position in range(len(order)):
        at = order[position]
        weight = max(bins[at, HESSIAN] + smoothing, 1e-100)  # subtraction may leave 0
        keys[at] = (bins[at, lane] + smoothing * centre) / weight
    sort_by_key(order, keys, spare)


@inner_kernel
def sort_by_key(order: Array, keys: Array, spare: Array) -> None:
    """A stable sort of `order` by `keys[order]`, as numba's own sorts allocate.

    Long lists are first sorted into buckets, which leaves the merge sort little to do.
    """
    size = len(order)
    if size > _FEW_TO_SORT:
        _bucket_sort(order, keys, spare[:size], spare[size : 3 * size + 1])
    for position in range(1, size):
        item, at = order[position], position
        while at % _INSERTION_RUN and keys[order[at - 1]] > keys[item]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = item
    width = _INSERTION_RUN
    while width < size:
        for middle in range(width, size, 2 * width):
            low, high, stop = middle, middle, min(middle + width, size)
            while low > middle - width and keys[order[low - 1]] > keys[order[middle]]:
                low -= 1
                spare[low] = order[low]
            while low < middle:
                take_high = high < stop and keys[order[high]] < keys[spare[low]]
                order[low + high - middle] = order[high] if take_high else spare[low]
                low, high = low + 1 - take_high, high + take_high
        width *= 2


@inlined
def _bucket_sort(order: Array, keys: Array, items: Array, starts: Array) -> None:
    least, greatest, total = math.inf, -math.inf, 0.0
    for item in order:
        least, greatest = min(least, keys[item]), max(greatest, keys[item])
        total += keys[item]
    scale = (len(starts) - 2) / (greatest - least)
    if math.isnan(total) or not 0 < scale < math.inf:
        return
    for bucket in range(len(starts)):
        starts[bucket] = 0
    for position in range(len(order)):
        items[position] = order[position]
        starts[np.uint32((keys[order[position]] - least) * scale + 1)] += 1
    before = np.uint32(0)
    for bucket in range(len(starts)):
        before += starts[bucket]
        starts[bucket] = before
    for item in items:
        own = np.uint32((keys[item] - least) * scale + 1) - np.uint32(1)
        order[starts[own]] = item
        starts[own] += 1
