"""Sending rows down trees."""

import math

import numpy as np

from cattree.runtime.jit import Array, Record, allocating_kernel, as_int, inlined
from cattree.tree.forest import CATEGORICAL, LEAF, NUMERIC, PRESENCE, SHARED


@inlined
def branch_of(node: Record, listed: Array, value: float) -> int:
    """The branch that a feature's value takes at a split, or SHARED."""
    if math.isnan(value):
        return int(node.missing)
    if node.kind == NUMERIC:
        return int(value > node.threshold)
    if node.kind == PRESENCE:
        return 1
    if value >= node.threshold:
        return int(node.missing)
    code = int(value)
    if node.kind != CATEGORICAL:
        return code
    at, span = np.int64(node.first_listed), np.int64(node.n_listed)
    while span > 1:
        half = span >> 1
        at += half * (listed[at + half] <= code)
        span -= half
    return int(node.default ^ (listed[at] == code))


@allocating_kernel
def branches_of(nodes: Array, at: int, listed: Array, values: Array) -> Array:
    """`branch_of` for each value."""
    node, branches = nodes[at], np.empty(len(values), np.int64)
    for position in range(len(values)):
        branches[position] = branch_of(node, listed, values[position])
    return branches


@inlined
def visit(
    nodes: Array, listed: Array, features: Array, row: int, start: int, path: Array, weights: Array
) -> int:
    """Fill `path` and `weights` with each node that a row reaches from `start`; count them."""
    path[0], weights[0] = start, 1.0
    done, found = 0, 1
    while done < found:
        node = nodes[path[done]]
        if node.kind != LEAF:
            branch = branch_of(node, listed, features[node.feature, row])
            if branch != SHARED:
                path[found], weights[found] = node.first_child + branch, weights[done]
                found += 1
            else:
                for child in range(node.first_child, node.first_child + node.n_children):
                    if nodes[child].share > 0:
                        path[found], weights[found] = child, weights[done] * nodes[child].share
                        found += 1
        done += 1
    return found


@allocating_kernel
def add_leaf_values(
    roots: Array, nodes: Array, listed: Array, values: Array, features: Array, scores: Array
) -> None:
    """Add to `scores` [rows, outputs] what each tree gives `features` [features, rows]."""
    path, weights = np.empty(0, np.int32), np.empty(0)
    for tree in range(len(roots) - 1):
        for row in range(features.shape[1]):
            at, branch = as_int(roots[tree]), 0
            while nodes[at].kind != LEAF:
                branch = branch_of(nodes[at], listed, features[nodes[at].feature, row])
                if branch == SHARED:
                    break
                at = nodes[at].first_child + branch
            if branch != SHARED:
                for output in range(values.shape[1]):
                    scores[row, output] += values[at, output]
                continue
            if len(path) == 0:
                path, weights = np.empty(len(nodes), np.int32), np.empty(len(nodes))
            for step in range(visit(nodes, listed, features, row, at, path, weights)):
                if nodes[path[step]].kind == LEAF:
                    for output in range(values.shape[1]):
                        scores[row, output] += weights[step] * values[path[step], output]
