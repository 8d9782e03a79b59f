"""The best way to cut an ordered list of bins in two."""

import math

from cattree.jit import Array, inlined, inner_kernel
from cattree.tree.sums import CURVATURE, OUTPUTS, WEIGHT, Rules, score_from, term

_INSERTION_RUN = 8


@inner_kernel
def best_cut(
    bins: Array, order: Array, left: Array, total: Array, floor: float, tie: float, rules: Rules
) -> tuple[float, int, float]:
    """The best score of two sides that each weigh `floor`, with the left one's bins and weight.

    `left` holds what is on the left before any bin, and is used up. Of cuts within `tie` of each
    other the first wins. With no allowed cut the score is minus infinity.
    """
    weight, curvature, first = left[WEIGHT], left[CURVATURE], left[OUTPUTS]
    all_weight, all_curvature, all_first = total[WEIGHT], total[CURVATURE], total[OUTPUTS]
    best, best_count, best_weight = -math.inf, 0, 0.0
    for position in range(len(order) - 1):
        at = order[position]
        weight += bins[at, WEIGHT]
        curvature += bins[at, CURVATURE]
        first += bins[at, OUTPUTS]
        left_rest = right_rest = 0.0
        for lane in range(OUTPUTS + 1, OUTPUTS + rules.outputs):
            left[lane] += bins[at, lane]
            left_rest += term(left[lane], rules)
            right_rest += term(total[lane] - left[lane], rules)
        if weight < floor:
            continue
        if all_weight - weight < floor:
            break
        found = score_from(weight, curvature, first, left_rest, rules) + score_from(
            all_weight - weight, all_curvature - curvature, all_first - first, right_rest, rules
        )
        if found > best + tie:
            best, best_count, best_weight = found, position + 1, weight
    return best, best_count, best_weight


@inlined
def order_by_mean(
    bins: Array, order: Array, total: Array, lane: int, smoothing: float, keys: Array, spare: Array
) -> None:
    """Sort categories by their mean target: the MTE order."""
    centre = total[lane] / total[CURVATURE] if smoothing > 0 else 0.0
    for position in range(len(order)):
        at = order[position]
        keys[at] = (bins[at, lane] + smoothing * centre) / (bins[at, CURVATURE] + smoothing)
    sort_by_key(order, keys, spare)


@inner_kernel
def sort_by_key(order: Array, keys: Array, spare: Array) -> None:
    """A stable merge sort of `order` by `keys[order]`. numba's own sorts allocate."""
    size = len(order)
    for position in range(1, size):
        item, at = order[position], position
        while at % _INSERTION_RUN and keys[order[at - 1]] > keys[item]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = item
    width = _INSERTION_RUN
    while width < size:
        for start in range(0, size - width, 2 * width):
            pair = order[start : start + 2 * width]
            for position in range(width):
                spare[position] = pair[position]
            low, high = 0, width
            while low < width and high < len(pair):
                take_high = keys[pair[high]] < keys[spare[low]]
                pair[low + high - width] = pair[high] if take_high else spare[low]
                low, high = low + 1 - take_high, high + take_high
            for position in range(low, width):
                pair[position + high - width] = spare[position]
        width *= 2
