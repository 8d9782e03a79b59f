"""C4.5's pruning: a subtree becomes a leaf, or its largest branch, if a bound on errors allows."""

import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array, allocating_kernel
from cattree.scoring.walk import branch_of
from cattree.tree.binning import NARROW_BINS, BinnedTable
from cattree.tree.forest import LEAF, SHARED, Forest, copy_nodes, cut_back

_PREFER_SIMPLER = 0.1  # errors that C4.5 concedes to the smaller tree
_NO_FEWER_ERRORS = 1e-3


def estimated_errors(weight: float, errors: float, confidence: float) -> float:
    """The upper confidence limit of the errors among `weight` rows, as C4.5 approximates it."""
    if weight <= 0:
        return 0.0
    if errors < 1:
        at_none = weight * (1 - math.pow(confidence, 1 / weight))
        at_one = max(estimated_errors(weight, 1, confidence) - 1, 0)
        return errors + at_none + errors * (at_one - at_none)
    if errors + 0.5 >= weight:
        return max(weight, errors)
    z, rate = NormalDist().inv_cdf(1 - max(confidence, 1e-15)), (errors + 0.5) / weight
    spread = z * math.sqrt(rate * (1 - rate) / weight + (z / weight) ** 2 / 4)
    return weight * (rate + z * z / (2 * weight) + spread) / (1 + z * z / weight)


class _Reach(NamedTuple):
    """The pieces of rows that reach a node."""

    node: int
    rows: Array
    fractions: Array
    share: float = 1.0


class _Pruner:
    def __init__(
        self,
        tree: Forest,
        table: BinnedTable,
        y: Array,
        weights: Array,
        confidence: float,
        min_fraction: float,
    ) -> None:
        self.nodes, self.counts, self._listed = (
            copy_nodes(tree.nodes),
            tree.counts.copy(),
            tree.listed,
        )
        self._table, self._labels, self._weights = table, y.astype(np.int64), weights
        self._confidence, self._min_fraction = confidence, min_fraction
        self._columns = {int(column["feature"]): column for column in table.columns}
        self._errors = np.zeros(len(self.nodes))  # of each subtree that has been pruned

    def collapse(self) -> None:
        """Drop subtrees that get no more training rows right than a leaf would."""
        as_leaf = self.counts.sum(axis=1) - self.counts.max(axis=1)
        below = as_leaf.copy()
        for node in np.flatnonzero(self.nodes["kind"] != LEAF)[::-1]:
            below[node] = below[self._children(node)].sum()
        idle = below >= as_leaf - _NO_FEWER_ERRORS
        self.nodes["kind"][idle], self.nodes["n_children"][idle] = LEAF, 0

    def prune(self) -> None:
        n_rows = len(self._labels)
        pending = [(_Reach(0, np.arange(n_rows), np.ones(n_rows)), False)]
        while pending:
            reach, children_are_done = pending.pop()
            node = reach.node
            if children_are_done:
                pending += [(reach, False)] if self._simplify(reach) else []
                continue
            self.counts[node] = self._class_weights(reach)
            self.nodes["weight"][node], self.nodes["share"][node] = (
                self.counts[node].sum(),
                reach.share,
            )
            if self.nodes["kind"][node] == LEAF or len(reach.rows) == 0:
                self._make_leaf(node)
                continue
            pending.append((reach, True))
            children = self._children(node)
            self.counts[children] = self._errors[children] = 0
            self.nodes["weight"][children] = self.nodes["share"][children] = 0
            pending += [(child, False) for child in self._partition(reach)]

    def _simplify(self, reach: _Reach) -> bool:
        """Make a leaf of a node whose children are pruned, or raise a branch. True if raised."""
        node, children = reach.node, self._children(reach.node)
        largest = children.start + int(np.argmax(self.nodes["weight"][children]))
        as_tree = self._errors[node] = self._errors[children].sum()
        as_branch = self._errors_from(reach._replace(node=largest))
        if self._bound(self.counts[node]) <= min(as_tree, as_branch) + _PREFER_SIMPLER:
            self._make_leaf(node)
        elif as_branch <= as_tree + _PREFER_SIMPLER:
            self.nodes[node] = self.nodes[largest]
            return True
        return False

    def _errors_from(self, start: _Reach) -> float:
        errors, pending = 0.0, [start]
        while pending:
            reach = pending.pop()
            if self.nodes["kind"][reach.node] == LEAF:
                errors += self._bound(self._class_weights(reach))
            else:
                pending += self._partition(reach)
        return errors

    def _partition(self, reach: _Reach) -> Iterator[_Reach]:
        """The children that get rows. Shares follow these rows, not those that grew the split."""
        node, rows, fractions, _ = reach
        children = self._children(node)
        branches = _branches(self.nodes, node, self._listed, self._values(node, rows))
        lacking = branches == SHARED
        known = (self._weights[rows] * fractions)[~lacking]
        shares = np.bincount(branches[~lacking], known, children.stop - children.start)
        shares = shares / shares.sum() if len(known) else self.nodes["share"][children]
        used, heaviest = np.flatnonzero(shares), np.argmax(shares)
        remainders = fractions[lacking]
        for branch in [*used[used != heaviest], heaviest]:
            pieces = fractions[lacking] * shares[branch] if branch != heaviest else remainders
            kept = (pieces >= self._min_fraction) | (branch == heaviest)
            remainders = remainders - pieces * kept
            own = branches == branch
            yield _Reach(
                children.start + int(branch),
                np.concatenate([rows[own], rows[lacking][kept]]),
                np.concatenate([fractions[own], pieces[kept]]),
                shares[branch],
            )

    def _values(self, node: int, rows: Array) -> Array:
        """Values that fall in the rows' bins, which is all that a split can tell of them."""
        column, table = self._columns[int(self.nodes["feature"][node])], self._table
        home = table.narrow if column["n_bins"] <= NARROW_BINS else table.wide
        bins = home[column["matrix_row"], rows].astype(np.int64)
        values = (
            bins - 1.0 if column["categorical"] else table.bounds[column["first_bound"] + bins, 1]
        )
        return np.where(bins == 0, np.nan, values)

    def _children(self, node: int) -> slice:
        first = int(self.nodes["first_child"][node])
        return slice(first, first + int(self.nodes["n_children"][node]))

    def _class_weights(self, reach: _Reach) -> Array:
        weights = self._weights[reach.rows] * reach.fractions
        return np.bincount(self._labels[reach.rows], weights, self.counts.shape[1])

    def _bound(self, counts: Array) -> float:
        weight = float(counts.sum())
        return estimated_errors(weight, weight - float(counts.max()), self._confidence)

    def _make_leaf(self, node: int) -> None:
        self.nodes["kind"][node], self.nodes["n_children"][node] = LEAF, 0
        self._errors[node] = self._bound(self.counts[node])


def prune_pessimistically(
    tree: Forest,
    table: BinnedTable,
    y: Array,
    weights: Array,
    confidence: float,
    min_fraction: float,
) -> Forest:
    """The pruned tree. Raising moves rows, so its `counts` are new and its `values` are stale."""
    pruner = _Pruner(tree, table, y, weights, confidence, min_fraction)
    pruner.collapse()
    pruner.prune()
    nodes = pruner.nodes
    pruned = tree._replace(nodes=nodes, counts=pruner.counts)
    return cut_back(pruned, (nodes["kind"] == LEAF) | (nodes["weight"] == 0))


@allocating_kernel
def _branches(nodes: Array, node: int, listed: Array, values: Array) -> Array:
    branches = np.empty(len(values), np.int64)
    for at in range(len(values)):
        branches[at] = branch_of(nodes[node], listed, values[at])
    return branches
