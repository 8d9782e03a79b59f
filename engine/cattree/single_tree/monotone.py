"""Making a single tree monotone, after its smoothing and pruning."""

import numpy as np

from cattree.encoders.statistics import COUNT
from cattree.encoders.stored import Encoders
from cattree.learning.folds import Fold
from cattree.learning.monotone_leaves import make_monotone
from cattree.learning.problem import Problem
from cattree.runtime.jit import Array
from cattree.single_tree.pruning import weakest_links
from cattree.single_tree.tuning import Grid, try_grid
from cattree.single_tree.unpruned import UnprunedTree
from cattree.tree.forest import CATEGORICAL, LEAF, NUMERIC, Forest, cut_back


def monotone_tree(tree: Forest, encoders: Encoders, trends: Array) -> Forest:
    """`tree` has means, or two classes' shares. It must then be recounted, for `CommonShares`."""
    values = tree.values.copy()
    pooled = _on_categories(tree, encoders)._replace(values=values[:, -1:])
    make_monotone(pooled, tree.nodes["weight"], trends)
    values[:, :-1] = 1 - values[:, -1:]
    return _without_idle_splits(tree._replace(values=values))


def monotone_loss(
    problem: Problem, unpruned: UnprunedTree, fold: Fold, alpha: float, smoothing: float
) -> float:
    """What `try_grid` would give one pair of candidates, if it pooled the leaves too."""
    assert problem.trends is not None
    pruned = weakest_links(unpruned.tree.nodes, unpruned.risks, alpha)
    tree = cut_back(unpruned.smoothed(smoothing), pruned)
    tree = monotone_tree(tree, unpruned.encoders, problem.trends)
    finished = UnprunedTree(unpruned.encoders, tree, np.zeros(len(tree.nodes)))
    return float(try_grid(problem, finished, fold, Grid(np.zeros(1), np.zeros(1)))[0, 0])


def _on_categories(tree: Forest, encoders: Encoders) -> Forest:
    """The tree with its splits on encodings as splits on categories.

    A column's encodings go together, so fewer leaves can meet than their ranges alone would say.
    Counter is left as it is, since a request can change it.
    """
    nodes, listed, width = tree.nodes.copy(), [tree.listed], len(encoders.statistics)
    n_listed = len(tree.listed)
    for at, source in enumerate(encoders.sources):
        first = encoders.n_columns + at * width
        tallies = np.vstack([source.tallies, np.zeros(source.tallies.shape[1])])  # and the unseen
        splits, ranges = [], []
        for feature, statistic in enumerate(encoders.statistics, first):
            own = np.flatnonzero((nodes["kind"] == NUMERIC) & (nodes["feature"] == feature))
            if len(own) and statistic.type != "Counter":
                thresholds, ranks = np.unique(nodes["threshold"][own], return_inverse=True)
                values = statistic.value(tallies[:, statistic.tally], tallies[:, COUNT])
                splits.append((own, ranks))
                ranges.append(np.searchsorted(thresholds, values))
        if not splits:
            continue
        # Categories that fall in the same ranges count as one.
        for (own, ranks), distinct in zip(splits, np.unique(ranges, axis=1), strict=True):
            for node, rank in zip(own, ranks, strict=True):
                listed.append(np.append(np.flatnonzero(distinct > rank), len(distinct)))
                nodes["first_listed"][node], nodes["n_listed"][node] = n_listed, len(listed[-1])
                n_listed += len(listed[-1])
            nodes["kind"][own], nodes["default"][own] = CATEGORICAL, 0
            nodes["feature"][own], nodes["threshold"][own] = encoders.n_features + at, len(distinct)
    return tree._replace(nodes=nodes, listed=np.concatenate(listed).astype(np.int32))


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
