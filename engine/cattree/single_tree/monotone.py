"""Making a single tree monotone, after its smoothing and pruning."""

import numpy as np

from cattree.learning.folds import Fold
from cattree.learning.monotone_leaves import make_monotone
from cattree.learning.problem import Problem
from cattree.runtime.jit import Array
from cattree.single_tree.pruning import weakest_links
from cattree.single_tree.tuning import Grid, try_grid
from cattree.single_tree.unpruned import UnprunedTree
from cattree.tree.forest import LEAF, Forest, cut_back


def monotone_tree(tree: Forest, trends: Array) -> Forest:
    """`tree` has means, or two classes' shares. It must then be recounted, for `CommonShares`."""
    values = tree.values.copy()
    make_monotone(tree._replace(values=values[:, -1:]), tree.nodes["weight"], trends)
    values[:, :-1] = 1 - values[:, -1:]
    return _without_idle_splits(tree._replace(values=values))


def monotone_loss(
    problem: Problem, unpruned: UnprunedTree, fold: Fold, alpha: float, smoothing: float
) -> float:
    """What `try_grid` would give one pair of candidates, if it pooled the leaves too."""
    assert problem.trends is not None
    pruned = weakest_links(unpruned.tree.nodes, unpruned.risks, alpha)
    tree = cut_back(unpruned.smoothed(smoothing), pruned)
    tree = monotone_tree(tree, problem.trends)
    finished = UnprunedTree(unpruned.encoders, tree, np.zeros(len(tree.nodes)))
    return float(try_grid(problem, finished, fold, Grid(np.zeros(1), np.zeros(1)))[0, 0])


def _without_idle_splits(tree: Forest) -> Forest:
    """Cut back each subtree whose leaves were all pooled into one."""
    nodes, values = tree.nodes, tree.values
    is_level = nodes["kind"] == LEAF
    for at in np.flatnonzero(~is_level)[::-1].tolist():
        first = nodes["first_child"][at]
        children = slice(first, first + nodes["n_children"][at])
        if is_level[children].all() and (values[children] == values[first]).all():
            is_level[at], values[at] = True, values[first]
    return cut_back(tree, is_level)
