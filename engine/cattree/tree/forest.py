"""Trees as flat arrays: the form in which they are stored, walked and explained."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array

# Kinds of node, and their branches in order.
LEAF = 0
NUMERIC = 1  # at most the threshold; above it
CATEGORICAL = 2  # two branches: the listed categories take the one that is not `default`
MULTIWAY = 3  # one branch a category, in the order of their codes
PRESENCE = 4  # missing; present, which includes unseen

SHARED = -1  # in place of a branch: the row goes down all of them, by their shares

NODE = np.dtype(
    [
        ("kind", "i4"),
        ("feature", "i4"),  # a row of the feature matrix: the columns, then their encodings
        ("first_child", "i4"),  # children are adjacent, and come after their parent
        ("n_children", "i4"),
        ("missing", "i4"),  # the branch of missing values and unseen categories, or SHARED
        ("default", "i4"),  # the branch of known categories that are not listed
        ("first_listed", "i4"),  # a sorted slice of `Forest.listed`
        ("n_listed", "i4"),
        ("threshold", "f8"),  # for a split on categories, the first code that is unseen
        ("weight", "f8"),
        ("share", "f8"),  # of the parent's weight that had a value; siblings' shares sum to 1
        ("gain", "f8"),
    ]
)


class Forest(NamedTuple):
    """One tree or many. A row's score is the sum over trees of the values of its leaves."""

    roots: Array  # int32 [trees + 1]: tree t is nodes[roots[t]:roots[t + 1]]
    nodes: Array  # NODE [nodes]
    listed: Array  # int32: category codes
    values: Array  # float64 [nodes, outputs]
    # float64 [nodes, classes]: class weights. No columns in boosting or regression, except that
    # `recount` gives a single regression tree one, with the weighted sum of the target.
    counts: Array

    @property
    def n_trees(self) -> int:
        return len(self.roots) - 1


def copy_nodes(nodes: Array) -> Array:
    """numpy's `copy` goes field by field, which is many times slower."""
    return nodes.take(np.arange(len(nodes)))


def single_tree(nodes: Array, listed: Array, values: Array, counts: Array | None = None) -> Forest:
    roots = np.array([0, len(nodes)], np.int32)
    return Forest(
        roots, nodes, listed, values, np.empty((len(nodes), 0)) if counts is None else counts
    )


def join(trees: Sequence[Forest]) -> Forest:
    """Single trees, one after another."""
    sizes = [len(tree.nodes) for tree in trees]
    roots = np.cumsum([0, *sizes]).astype(np.int32)
    listed_starts = np.cumsum([0, *(len(tree.listed) for tree in trees[:-1])])
    # As bytes, since numpy compares the fields of every pair of structured arrays that it joins.
    nodes = np.concatenate([tree.nodes.view(np.uint8) for tree in trees]).view(NODE)
    nodes["first_child"] += np.repeat(roots[:-1], sizes) * (nodes["kind"] != LEAF)
    nodes["first_listed"] += np.repeat(listed_starts, sizes) * (nodes["kind"] == CATEGORICAL)
    return Forest(
        roots,
        nodes,
        np.concatenate([tree.listed for tree in trees]),
        np.concatenate([tree.values for tree in trees]),
        np.concatenate([tree.counts for tree in trees]),
    )


def spans(starts: Array, lengths: Array) -> Array:
    """The ranges `start .. start + length`, end to end."""
    offsets = np.cumsum(lengths) - lengths
    return np.asarray(np.repeat(starts - offsets, lengths) + np.arange(lengths.sum()))


def parents_of(nodes: Array) -> Array:
    """Each node's parent. A root is its own."""
    parents = np.arange(len(nodes))
    children = spans(nodes["first_child"], nodes["n_children"])
    parents[children] = np.repeat(np.arange(len(nodes)), nodes["n_children"])
    return parents


def cut_back(tree: Forest, to_leaves: Array) -> Forest:
    """A single tree with the flagged nodes made leaves, in breadth-first order."""
    nodes = copy_nodes(tree.nodes)
    for field in set(NODE.names or ()) - {"weight", "share"}:
        nodes[field][to_leaves] = 0
    levels = [np.zeros(1, np.int64)]
    while len(level := nodes.take(levels[-1])):
        levels.append(spans(level["first_child"], level["n_children"]))
    kept = np.concatenate(levels)
    nodes = nodes.take(kept)
    listed = tree.listed[spans(nodes["first_listed"], nodes["n_listed"])]
    for first, count, start in (("first_child", "n_children", 1), ("first_listed", "n_listed", 0)):
        nodes[first] = (start + np.cumsum(nodes[count]) - nodes[count]) * (nodes[count] > 0)
    return single_tree(nodes, listed, tree.values[kept], tree.counts[kept])
