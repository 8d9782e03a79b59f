"""How a monotone tree shares the rows that lack a value.

Suppose that each side of a constrained split then splits on a column that a row lacks. If the two
sides shared the row by their own weights, its answer could fall although every pair of leaves
rises: Simpson's paradox. So all splits below a constrained one share by one distribution of the
column, that of the rows at the topmost. The answer is then a fixed mean of monotone answers.
"""

from functools import cache

import numpy as np

from cattree.learning.monotone_leaves import constrained_splits
from cattree.runtime.jit import Array
from cattree.scoring.walk import branches_of
from cattree.tree.forest import LEAF, NUMERIC, PRESENCE, Forest, parents_of


class CommonShares:
    """Sets the shares of a tree's nodes, in place. `features` are the training rows'."""

    def __init__(self, tree: Forest, features: Array, trends: Array) -> None:
        self._nodes, self._listed, self._features = tree.nodes, tree.listed, features
        self._parents = parents_of(tree.nodes)
        self._is_constrained = constrained_splits(tree.nodes, trends) != 0
        kind, feature = tree.nodes["kind"], tree.nodes["feature"]
        self._by_value = (kind != LEAF) & (kind != PRESENCE)
        # An encoding is never missing, and neither is the only constrained feature while it varies.
        self._may_lack = self._by_value & (feature < len(trends))
        if len(np.unique(feature[self._is_constrained])) == 1:
            self._may_lack &= ~self._is_constrained
        self._is_below = np.zeros(len(kind), bool)
        self._probes = cache(self._probes_of)

    def settle(self, node: int, rows: Array, weights: Array) -> bool:
        """Whether a split's shares are set here. Call it top down, with the split's rows."""
        if self._is_constrained[node] and not self._is_below[node]:
            self._share_below(node, rows, weights)
        return bool(self._is_below[node] and self._may_lack[node])

    def _share_below(self, top: int, rows: Array, weights: Array) -> None:
        nodes = self._nodes
        distribution = cache(lambda feature: self._distribution(top, feature, rows, weights))
        # Each node, with the part of a feature's distribution that its splits have left.
        pending: list[tuple[int, dict[int, tuple[Array, Array]]]] = [(top, {})]
        while pending:
            at, narrowed = pending.pop()
            self._is_below[at] = True
            first, size = int(nodes["first_child"][at]), int(nodes["n_children"][at])
            if not self._may_lack[at]:
                pending += [(first + branch, narrowed) for branch in range(size)]
                continue
            feature = int(nodes["feature"][at])
            probes, masses = narrowed.get(feature) or distribution(feature)
            masses = masses if masses.any() else np.ones(len(masses))
            branches = self._branches(at, probes)
            nodes["share"][first : first + size] = (
                np.bincount(branches, masses, size) / masses.sum()
            )
            for branch in range(size):
                own = branches == branch
                pending.append((first + branch, narrowed | {feature: (probes[own], masses[own])}))

    def _distribution(
        self, top: int, feature: int, rows: Array, weights: Array
    ) -> tuple[Array, Array]:
        """The probes that reach a node, and the weight of its rows that each stands for."""
        nodes, probes, values = self._nodes, self._probes(feature), self._features[feature, rows]
        masses = np.bincount(np.searchsorted(probes, values), weights, len(probes) + 1)[:-1]
        at = top
        while at:
            at, child = self._parents[at], at
            if self._by_value[at] and nodes["feature"][at] == feature:
                reaches = nodes["first_child"][at] + self._branches(at, probes) == child
                probes, masses = probes[reaches], masses[reaches]
        return probes, masses

    def _probes_of(self, feature: int) -> Array:
        """A value for each range or category that the tree can tell apart."""
        splits = self._nodes[self._by_value & (self._nodes["feature"] == feature)]
        if splits["kind"][0] == NUMERIC:
            return np.append(np.unique(splits["threshold"]), np.inf)
        return np.arange(splits["threshold"][0])

    def _branches(self, at: int, probes: Array) -> Array:
        return branches_of(self._nodes, at, self._listed, probes)
