"""Exact TreeSHAP, in time proportional to nodes times depth.

Take a leaf, and a player on its path. Let `one` be the fraction of the row that passes that
player's splits, and `zero` the fraction of the training weight that does: TreeSHAP's one and zero
fractions. The Shapley weights are a Beta integral, so the leaf gives the player

    value * integral over t in [0, 1] of  slope * product
    product = the product over the path's players of  factor = zero + t (one - zero)
    slope = (one - zero) / factor

For d players the integrand is a polynomial of degree d - 1, which Gauss-Legendre quadrature on
d / 2 points integrates exactly. The product is built on the way down. On the way up, each branch
credits its player with the sum over the leaves below, times the change that it made to that
player's slope. This is the walk of Linear TreeShap, with quadrature in place of its polynomials.

A lane is one row at one point t. Lanes never mix, so their loops vectorise even for a single row.
"""

from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array, allocating_kernel, expanded, kernel
from cattree.scoring.walk import branch_of
from cattree.tree.forest import LEAF, SHARED, Forest

_TINY = 1e-200  # keeps a factor above zero in a branch that neither the row nor any weight takes

LEVEL = np.dtype(
    [
        ("node", "i8"),
        ("next_branch", "i8"),
        ("previous", "i8"),  # the last level entered through the same player, else the root's
        ("zero_fraction", "f8"),
    ]
)
_BRANCH, _ONE_FRACTION, _INVERSE, _SLOPE, _PRODUCT = range(5)


class Scratch(NamedTuple):
    """The state of the path being walked. Level 0 is the root."""

    levels: Array  # LEVEL [levels]
    latest: Array  # int64 [players]: the last level entered through each
    points: Array  # [lanes]: each lane's t
    lanes: Array  # [levels, 5, lanes]
    below: Array  # [levels, outputs, lanes]: value * product, summed over the leaves seen so far
    totals: Array  # [players, outputs, lanes]


@allocating_kernel
def node_statistics(nodes: Array, players: Array) -> tuple[Array, Array, Array]:
    """Each node's depth, number of distinct players above it, and share of its root's weight."""
    depths, n_players = np.zeros(len(nodes), np.int64), np.zeros(len(nodes), np.int64)
    covers, parents = np.ones(len(nodes)), np.full(len(nodes), -1)
    for at in range(len(nodes)):
        node, above = nodes[at], parents[at]
        if node.kind == LEAF:
            continue
        while above >= 0 and players[nodes[above].feature] != players[node.feature]:
            above = parents[above]
        for child in range(node.first_child, node.first_child + node.n_children):
            parents[child], depths[child] = at, depths[at] + 1
            n_players[child] = n_players[at] + (above < 0)
            covers[child] = covers[at] * nodes[child].share
    return depths, n_players, covers


def make_scratch(depth: int, n_players: int, n_outputs: int, points: Array, n_rows: int) -> Scratch:
    n_lanes = n_rows * len(points)
    levels, lanes = np.zeros(depth + 1, LEVEL), np.zeros((depth + 1, 5, n_lanes))
    levels["zero_fraction"][0] = lanes[0, [_ONE_FRACTION, _INVERSE, _PRODUCT]] = 1.0
    below, totals = (np.zeros((n, n_outputs, n_lanes)) for n in (depth + 1, n_players))
    latest = np.zeros(n_players, np.int64)
    return Scratch(levels, latest, np.tile(points, n_rows), lanes, below, totals)


@kernel
def explain_rows(
    forest: Forest,
    players: Array,
    features: Array,
    weights: Array,
    scratch: Scratch,
    contributions: Array,
) -> None:
    """Fill `contributions` [rows, outputs, players]. `weights` are the quadrature's."""
    totals, n_points = scratch.totals, len(weights)
    block = len(scratch.points) // n_points
    for start in range(0, len(contributions), block):
        stop = min(start + block, len(contributions))
        for tree in range(len(forest.roots) - 1):
            _walk(forest, forest.roots[tree], players, features, start, stop, n_points, scratch)
        for player in range(totals.shape[0]):
            for output in range(totals.shape[1]):
                for row in range(start, stop):
                    total, first = 0.0, (row - start) * n_points
                    for point in range(n_points):
                        total += weights[point] * totals[player, output, first + point]
                        totals[player, output, first + point] = 0.0
                    contributions[row, output, player] = total


@expanded
def _walk(
    forest: Forest,
    root: int,
    players: Array,
    features: Array,
    start: int,
    stop: int,
    n_points: int,
    scratch: Scratch,
) -> None:
    nodes, levels, latest, lanes = forest.nodes, scratch.levels, scratch.latest, scratch.lanes
    n_lanes, depth = (stop - start) * n_points, 0
    levels[0].node, levels[0].next_branch = root, 0
    while True:
        level = levels[depth]
        node = nodes[level.node]
        if level.next_branch == 0 and node.kind != LEAF:
            for row in range(start, stop):
                branch = branch_of(node, forest.listed, features[node.feature, row])
                for point in range(n_points):
                    lanes[depth, _BRANCH, np.uint64((row - start) * n_points + point)] = branch
            for output in range(scratch.below.shape[1]):
                for lane in range(n_lanes):
                    scratch.below[depth, output, lane] = 0.0
        if level.next_branch < node.n_children:
            child, player = levels[depth + 1], players[node.feature]
            child.node, child.next_branch = node.first_child + level.next_branch, 0
            child.previous, latest[player] = latest[player], depth + 1
            share = nodes[child.node].share
            child.zero_fraction = levels[child.previous].zero_fraction * share
            _descend(scratch, depth, level.next_branch, share, n_lanes)
            level.next_branch += 1
            depth += 1
        elif depth > 0:
            player = players[nodes[levels[depth - 1].node].feature]
            _ascend(scratch, depth, player, node.kind == LEAF, forest.values[level.node], n_lanes)
            latest[player] = level.previous
            depth -= 1
        else:
            return


@expanded
def _descend(scratch: Scratch, depth: int, branch: int, share: float, n_lanes: int) -> None:
    level, points = scratch.levels[depth + 1], scratch.points
    parent, child = scratch.lanes[depth], scratch.lanes[depth + 1]
    previous, zero_fraction = scratch.lanes[level.previous], level.zero_fraction
    for lane in range(n_lanes):
        taken = parent[_BRANCH, lane]
        child[_ONE_FRACTION, lane] = previous[_ONE_FRACTION, lane] * (
            (taken == branch) + (taken == SHARED) * share
        )
    for lane in range(n_lanes):
        change = child[_ONE_FRACTION, lane] - zero_fraction
        factor = zero_fraction + points[lane] * change + _TINY
        inverse = 1.0 / factor
        child[_PRODUCT, lane] = parent[_PRODUCT, lane] * (factor * previous[_INVERSE, lane])
        child[_INVERSE, lane], child[_SLOPE, lane] = inverse, change * inverse


@expanded
def _ascend(
    scratch: Scratch, depth: int, player: int, is_leaf: bool, values: Array, n_lanes: int
) -> None:
    current, previous = scratch.lanes[depth], scratch.lanes[scratch.levels[depth].previous]
    for output in range(len(values)):
        sums = current[_PRODUCT] if is_leaf else scratch.below[depth, output]
        scale = values[output] if is_leaf else 1.0
        parent, totals = scratch.below[depth - 1, output], scratch.totals[player, output]
        for lane in range(n_lanes):
            total = scale * sums[lane]
            parent[lane] += total
            totals[lane] += total * (current[_SLOPE, lane] - previous[_SLOPE, lane])
