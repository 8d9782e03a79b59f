"""What each column offers a node, and which offer wins."""

import math

from cattree.runtime.intrinsics import uniform
from cattree.runtime.jit import Array, Record, expanded, inner_kernel
from cattree.tree.cuts import best_cut, order_by_mean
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
_ROUNDING = 1 - 1e-12  # fractional weights that should add up to the minimum may fall just short


@expanded
def make_offer(
    offer: Record,
    bins: Array,
    n_filled: int,
    categorical: bool,
    total: Array,
    tie: float,
    rules: Rules,
    scratch: Scratch,
) -> None:
    """Find a column's best split of a node, from its histogram and `scratch.order[:n_filled]`.

    That list is left in the order that the offer cuts. Gains within `tie` are equal.
    """
    offer.kind, offer.gain, offer.n_missing = LEAF, -math.inf, bins[0, COUNT]
    to_gain = score_unit(rules) / total[WEIGHT]
    order = scratch.order[:n_filled]
    if n_filled > 1 and rules.criterion == NEWTON:
        _offer_with_direction(offer, bins, order, categorical, total, rules, scratch)
    elif n_filled > 1:
        _offer_with_sharing(offer, bins, order, categorical, total, tie / to_gain, rules, scratch)
    offer.gain *= to_gain

    missing_weight = bins[0, WEIGHT]
    if not (rules.presence_splits and n_filled > 0 and offer.n_missing > 0):
        return
    if min(missing_weight, total[WEIGHT] - missing_weight) >= rules.min_leaf * _ROUNDING:
        gain = (split_score(bins[0], total, rules) - score(total, rules)) * to_gain
        if gain > offer.gain + tie:
            offer.kind, offer.gain, offer.missing = PRESENCE, gain, 0
            branches = information(missing_weight) + information(total[WEIGHT] - missing_weight)
            offer.ratio = gain * total[WEIGHT] / (information(total[WEIGHT]) - branches)


@expanded
def _offer_with_sharing(
    offer: Record,
    bins: Array,
    order: Array,
    categorical: bool,
    total: Array,
    tie: float,
    rules: Rules,
    scratch: Scratch,
) -> None:
    """A single tree scores the rows that have a value, and shares the others out."""
    known = scratch.known
    copy(known, total)
    if offer.n_missing > 0:
        add_scaled(known, bins[0], -1.0)
    # A branch will also get its share of the missing rows.
    floor = rules.min_leaf * _ROUNDING * known[WEIGHT] / total[WEIGHT]
    branches = 0.0
    if categorical and rules.multiway:
        kind, best, n_left, n_heavy = MULTIWAY, 0.0, 0, 0
        for at in order:
            best += score(bins[at], rules)
            branches += information(bins[at, WEIGHT])
            n_heavy += bins[at, WEIGHT] >= floor
        if n_heavy < 2:
            return
    else:
        kind = CATEGORICAL if categorical else NUMERIC
        if categorical and rules.outputs > 1:
            best, n_left, left = best_subset(bins, order, known, floor, tie, rules, scratch)
        else:
            if categorical:
                smoothing = rules.order_smoothing
                order_by_mean(bins, order, known, OUTPUTS, smoothing, scratch.keys, scratch.spare)
            scratch.left[:] = 0.0
            best, n_left, left = best_cut(bins, order, scratch.left, known, floor, tie, rules)
        if best == -math.inf:
            return
        offer.default = 2 * left < known[WEIGHT]
        if rules.criterion == GAIN_RATIO:
            branches = information(left) + information(known[WEIGHT] - left)
    offer.kind, offer.gain, offer.missing = kind, best - score(known, rules), SHARED
    offer.n_left, offer.n_ordered = n_left, len(order)
    if rules.criterion == GAIN_RATIO:
        branches += information(total[WEIGHT] - known[WEIGHT])
        offer.ratio = offer.gain / (information(total[WEIGHT]) - branches)


@expanded
def _offer_with_direction(
    offer: Record,
    bins: Array,
    order: Array,
    categorical: bool,
    total: Array,
    rules: Rules,
    scratch: Scratch,
) -> None:
    """Boosting tries the loose rows, those that are missing or of a rare category, on each side."""
    loose = scratch.loose
    loose[:] = 0.0
    if offer.n_missing > 0:
        copy(loose, bins[0])
    if categorical:
        n_common = 0
        for position in range(len(order)):
            at = order[position]
            if bins[at, WEIGHT] >= rules.min_category:
                order[position], order[n_common] = order[n_common], at
                n_common += 1
            else:
                add_scaled(loose, bins[at], 1.0)
        order = order[:n_common]
        if rules.outputs > 1 and n_common > 2:
            order_by_component(bins, order, total, rules, scratch)
        else:
            smoothing = rules.order_smoothing
            order_by_mean(bins, order, total, OUTPUTS, smoothing, scratch.keys, scratch.spare)

    floor, tie = rules.min_leaf * _ROUNDING, 0.0
    scratch.left[:] = 0.0
    best, n_left, left = best_cut(bins, order, scratch.left, total, floor, tie, rules)
    direction = int(loose[COUNT] > 0 or 2 * left < total[WEIGHT])  # with none, the heavier side
    if loose[COUNT] > 0:
        copy(scratch.left, loose)
        other, other_left, _ = best_cut(bins, order, scratch.left, total, floor, tie, rules)
        if other > best:
            best, n_left, direction = other, other_left, 0
    if best > -math.inf:
        offer.kind, offer.gain = CATEGORICAL if categorical else NUMERIC, best - score(total, rules)
        offer.n_left, offer.n_ordered = n_left, len(order)
        offer.missing = offer.default = direction


@inner_kernel
def choose_offer(offers: Array, node: int, tie: float, rules: Rules) -> int:
    """The position of the winning offer, or -1. Of equals, the earliest wins."""
    least = -math.inf
    if rules.criterion == GAIN_RATIO:
        gains, n_offers = 0.0, 0
        for offer in offers:
            if offer.kind != LEAF:
                gains, n_offers = gains + offer.gain, n_offers + 1
        least = gains / max(n_offers, 1) - _AVERAGE_GAIN_SLACK
    best, winner = -math.inf, -1
    for column in range(len(offers)):
        offer = offers[column]
        if offer.kind == LEAF or offer.gain < least or not offer.gain > rules.min_gain + tie:
            continue
        merit = offer.ratio if rules.criterion == GAIN_RATIO else offer.gain
        if rules.noise > 0:
            merit *= math.exp(rules.noise * uniform(rules.seed, node * len(offers) + column))
        if merit > best + tie:
            best, winner = merit, column
    return winner
