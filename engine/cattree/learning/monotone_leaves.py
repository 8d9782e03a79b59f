"""Making a grown tree monotone, by pooling the leaves that are out of order.

A row changes its leaf when a constrained feature crosses a threshold. So a tree is monotone if
each two leaves that meet at such a threshold, and that one row can reach, are in order. This asks
much less than bounds on whole subtrees do: a small fine diamond may cost more than a large poor
one, as no row is both.
"""

import math

import numpy as np

from cattree.errors import InputError
from cattree.runtime.jit import Array, allocating_kernel, as_int, inlined, inner_kernel
from cattree.scoring.walk import branch_of
from cattree.tree.forest import CATEGORICAL, LEAF, MULTIWAY, NUMERIC, PRESENCE, SHARED, Forest

_MOST_PAIRS = 30_000_000
_LIGHTEST = 1e-12  # of the heaviest node, for leaves without rows

# What a row at a node can hold in the feature that the node's parent splits on.
_REGION = np.dtype(
    [
        ("parent", "i8"),
        ("low", "f8"),  # low < number <= high
        ("high", "f8"),
        ("present", "?"),
        ("missing", "?"),
    ],
    align=True,
)


def make_monotone(tree: Forest, weights: Array, trends: Array) -> None:
    """Change a single tree's leaf values in place, each output on its own.

    Pooled leaves get their mean by `weights` [nodes]. `trends` is `Problem.trends`. A tree that
    shares rows among branches needs `CommonShares` too.
    """
    pairs = ordered_pairs(tree, trends)
    if len(pairs):
        weights = np.maximum(weights / weights.max(), _LIGHTEST)
        for values in tree.values.T:
            values[:] = _pooled(values.copy(), weights, pairs)


def constrained_splits(nodes: Array, trends: Array) -> Array:
    """int64 [nodes]: each split's trend. Encodings, which follow the columns, have none."""
    is_column = (nodes["kind"] == NUMERIC) & (nodes["feature"] < len(trends))
    return np.asarray(trends.take(nodes["feature"], mode="clip") * is_column)


def ordered_pairs(tree: Forest, trends: Array) -> Array:
    """int32 [pairs, 2]: leaves, of which the first may not have the greater value."""
    nodes, pairs = tree.nodes, np.empty((16 * len(tree.nodes), 2), np.int32)
    by_node = constrained_splits(nodes, trends)
    if not by_node.any():
        return pairs[:0]
    regions, codes = _regions(nodes, tree.listed)
    while (count := _find_pairs(nodes, by_node, regions, codes, pairs)) > len(pairs):
        if count > _MOST_PAIRS:
            raise InputError(
                "limit_exceeded",
                f"A tree of {np.count_nonzero(nodes['kind'] == LEAF):,} leaves is too large to "
                "be made monotone. Set max_leaves, or a larger min_samples_leaf.",
            )
        pairs = np.empty((count, 2), np.int32)
    return pairs[:count]


@allocating_kernel
def _regions(nodes: Array, listed: Array) -> tuple[Array, Array]:
    """Each node's region, and a bit for each category in it. The root's stand for any value.

    A row that is shared counts as if it had a value, but an unknown one: see `CommonShares`.
    """
    n_words = 1
    for node in nodes:
        if node.kind in (CATEGORICAL, MULTIWAY):
            n_words = max(n_words, int(node.threshold) // 64 + 1)
    regions, codes = np.empty(len(nodes), _REGION), np.full((len(nodes), n_words), -1, np.int64)
    root = regions[0]
    root.parent, root.low, root.high, root.present, root.missing = 0, -math.inf, math.inf, 1, 1
    for at in range(len(nodes)):
        node, last = nodes[at], as_int(at)
        while last and nodes[regions[last].parent].feature != node.feature:
            last = regions[last].parent
        for branch in range(node.n_children):
            child = node.first_child + branch
            own, above = regions[child], regions[last]
            own.parent, own.low, own.high = at, above.low, above.high
            own.present = above.present and (node.kind != PRESENCE or branch == 1)
            own.missing = above.missing and (node.missing == SHARED or node.missing == branch)
            if node.kind == NUMERIC and branch == 0:
                own.high = min(own.high, node.threshold)
            elif node.kind == NUMERIC:
                own.low = max(own.low, node.threshold)
            for word in range(n_words):
                codes[child, word] = codes[last, word] if node.kind in (NUMERIC, PRESENCE) else 0
        if node.kind in (CATEGORICAL, MULTIWAY):
            for code in range(int(node.threshold) + 1):  # The last stands for unseen categories.
                word, branch = code >> 6, branch_of(node, listed, float(code))
                if branch != SHARED:
                    codes[node.first_child + branch, word] |= codes[last, word] & 1 << (code & 63)
    return regions, codes


@inlined
def _overlap(regions: Array, codes: Array, first: int, second: int, is_shared: bool) -> bool:
    one, other, common = regions[first], regions[second], 0
    for word in range(codes.shape[1]):
        common |= codes[first, word] & codes[second, word]
    has_value = common != 0 and max(one.low, other.low) < min(one.high, other.high)
    if one.missing and other.missing:
        return bool(has_value or not is_shared)
    return bool(has_value and one.present and other.present)


@allocating_kernel
def _find_pairs(nodes: Array, trends: Array, regions: Array, codes: Array, pairs: Array) -> int:
    """Count the pairs, and write as many as fit. `trends` is by node."""
    count, n_features, is_shared = 0, 0, False
    for node in nodes:
        n_features = max(n_features, node.feature + 1)
        is_shared |= node.missing == SHARED
    narrowest, stack = np.zeros(n_features, np.int64), np.empty(len(nodes), np.int64)
    for leaf in range(len(nodes)):
        if nodes[leaf].kind != LEAF or count > _MOST_PAIRS:
            continue
        narrowest[:] = 0  # for each feature, the node that has the leaf's region
        at = as_int(leaf)
        while at:
            feature = nodes[regions[at].parent].feature
            narrowest[feature], at = narrowest[feature] or at, regions[at].parent
        at = as_int(leaf)
        while at:
            at = regions[at].parent
            own, side = regions[narrowest[nodes[at].feature]], int(trends[at] < 0)
            if trends[at] == 0 or not own.present or own.high != nodes[at].threshold:
                continue
            # The leaf ends at this split's threshold. Find those that begin there.
            stack[0], size = nodes[at].first_child + 1, 1
            while size:
                size -= 1
                other = nodes[stack[size]]
                if other.kind == LEAF:
                    if count < len(pairs):
                        pairs[count, side], pairs[count, 1 - side] = leaf, stack[size]
                    count += 1
                for child in range(other.first_child, other.first_child + other.n_children):
                    stack[size] = child
                    if other.feature == nodes[at].feature:
                        size += regions[child].present and regions[child].low == own.high
                    else:
                        size += _overlap(regions, codes, narrowest[other.feature], child, is_shared)
    return count


@allocating_kernel
def _pooled(values: Array, weights: Array, pairs: Array) -> Array:
    """Isotonic regression, to a close approximation: pool the worst violators until none is left.

    In each round, two pools merge if neither is further out of order with another.
    """
    pools, weights = np.arange(len(values)), weights.copy()
    worst, partners = np.empty(len(values)), np.empty(len(values), np.int64)
    while _find_violators(values, pools, pairs, worst, partners):
        for own in range(len(values)):
            other = partners[own]
            if own < other and partners[other] == own:
                weights[own] += weights[other]
                values[own] += (values[other] - values[own]) * (weights[other] / weights[own])
                pools[other] = own
        for at in range(len(values)):
            pools[at] = pools[pools[at]]
    for at in range(len(values)):
        values[at] = values[pools[at]]
    return values


@inner_kernel
def _find_violators(
    values: Array, pools: Array, pairs: Array, worst: Array, partners: Array
) -> bool:
    """Give each pool its worst partner, or -1. False if all are in order."""
    worst[:], partners[:], is_found = 0.0, -1, False
    for at in range(len(pairs)):
        lower, upper = pools[pairs[at, 0]], pools[pairs[at, 1]]
        excess = values[lower] - values[upper]
        for own, other in ((lower, upper), (upper, lower)):
            if excess > worst[own]:
                worst[own], partners[own], is_found = excess, other, True
    return is_found
