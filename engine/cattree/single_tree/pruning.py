"""Pruning on validation rows, and by cost and complexity."""

import numpy as np

from cattree.runtime.jit import Array, allocating_kernel
from cattree.scoring.classes import likeliest
from cattree.scoring.walk import visit
from cattree.single_tree.row_losses import CLASSES, row_loss
from cattree.tree.forest import LEAF, Forest, cut_back, spans
from cattree.tree.sums import TIE


def prune_on_validation(
    tree: Forest,
    features: Array,
    y: Array,
    weights: Array,
    judged_by: int,
    *,
    top_down: bool,
    on_tie: bool,
) -> Forest:
    """`pre` (top down) or `post` pruning. A shared row is scored piece by piece."""
    nodes, is_classifier = tree.nodes, judged_by == CLASSES
    answers = likeliest(tree.values).astype(float) if is_classifier else tree.values[:, 0].copy()
    losses = _losses_as_leaves(nodes, tree.listed, answers, judged_by, features, y, weights)
    if not top_down:
        return cut_back(tree, _best_as_leaves(nodes, losses, TIE if on_tie else -TIE, 0.0))
    parents = np.repeat(np.arange(len(nodes)), nodes["n_children"])
    children = spans(nodes["first_child"], nodes["n_children"])
    of_children = np.bincount(parents, losses[children], len(nodes))
    return cut_back(tree, of_children >= losses * (1 - TIE))


def weakest_links(nodes: Array, risks: Array, alpha: float) -> Array:
    """Flags the nodes that are best as leaves when each leaf costs `alpha`."""
    if alpha == 0:
        return np.asarray(nodes["kind"] == LEAF)
    return _best_as_leaves(nodes, risks, TIE, alpha)


@allocating_kernel
def _losses_as_leaves(
    nodes: Array,
    listed: Array,
    answers: Array,
    judged_by: int,
    features: Array,
    y: Array,
    weights: Array,
) -> Array:
    """Each node's weight of wrong rows, or its loss, were it a leaf."""
    losses, path, parts = np.zeros(len(nodes)), np.empty(len(nodes), np.int32), np.empty(len(nodes))
    for row in range(len(y)):
        for step in range(visit(nodes, listed, features, row, 0, path, parts)):
            answer = answers[path[step]]
            loss = (
                1.0 * (answer != y[row])
                if judged_by == CLASSES
                else row_loss(answer, y[row], judged_by)
            )
            losses[path[step]] += weights[row] * parts[step] * loss
    return losses


@allocating_kernel
def _best_as_leaves(nodes: Array, losses: Array, slack: float, leaf_cost: float) -> Array:
    """Bottom up, flag each node that as a leaf costs no more than the best subtree under it.

    `slack` is relative. A positive one prunes on a tie, and a negative one keeps the subtree.
    """
    best, as_leaf = np.empty(len(nodes)), np.ones(len(nodes), np.bool_)
    for at in range(len(nodes) - 1, -1, -1):
        node, best[at] = nodes[at], losses[at] + leaf_cost
        if node.kind != LEAF:
            below = 0.0
            for child in range(node.first_child, node.first_child + node.n_children):
                below += best[child]
            limit = below * (1 + slack)
            as_leaf[at] = best[at] <= limit if slack > 0 else best[at] < limit
            if not as_leaf[at]:
                best[at] = below
    return as_leaf
