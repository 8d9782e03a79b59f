"""Choosing `ccp_alpha` and `smoothing` together, by cross-validated squared error or deviance.

Each fold's tree is grown once. An answer is the root's mean plus a step for each node that the row
reaches, so one walk scores every pair of candidates: smoothing scales the steps, and pruning drops
the later ones.
"""

from typing import NamedTuple

import numpy as np

from cattree.learning.folds import Fold
from cattree.learning.problem import Problem
from cattree.params import Params
from cattree.runtime.jit import Array, allocating_kernel
from cattree.scoring.walk import visit
from cattree.single_tree.pruning import weakest_links
from cattree.single_tree.row_losses import CLASSES, judged_by, row_loss
from cattree.single_tree.unpruned import UnprunedTree
from cattree.tree.forest import parents_of

_ALPHAS = np.concatenate([[0.0], np.geomspace(1e-7, 1.0, 57)])  # times the root's impurity
_SMOOTHINGS = np.concatenate([[0.0], 2.0 ** np.arange(13)])  # times a row's mean weight
_TOLERANCE = 0.003  # a smaller tree may have this much more loss


class Grid(NamedTuple):
    alphas: Array  # ascending
    smoothings: Array


def grid_for(params: Params, impurity: float, mean_weight: float) -> Grid:
    alphas = np.array([params.ccp_alpha or 0.0])
    if params.pruning == "cost_complexity" and params.ccp_alpha is None:
        alphas = _ALPHAS * impurity
    is_free = params.smoothing is None
    return Grid(alphas, _SMOOTHINGS * mean_weight if is_free else np.array([params.smoothing]))


def try_grid(problem: Problem, unpruned: UnprunedTree, fold: Fold, grid: Grid) -> Array:
    """The weighted loss of the fold's test rows: [smoothings, alphas]."""
    tree, test = unpruned.tree, fold.test
    parents = parents_of(tree.nodes)
    # Larger alphas only prune more, so a node lives for the first so many of them.
    stays_split = np.zeros(len(parents), np.int64)
    for alpha in grid.alphas:
        stays_split += ~weakest_links(tree.nodes, unpruned.risks, alpha)
    lives = _lifetimes(parents, stays_split, len(grid.alphas))
    features = unpruned.encoders.features(test.codes.matrix())
    weights = problem.weights(test, fold.train)
    walked = tree.nodes, tree.listed, tree.values, parents, lives
    return _grid_losses(*walked, features, test.y, weights, judged_by(problem), grid.smoothings)


def choose(losses: Array, grid: Grid) -> tuple[float, float, float]:
    """The alpha and smoothing of the smallest tree that is about as good as any, and its loss."""
    best = losses.min(axis=0)
    alpha = np.flatnonzero(best <= best.min() * (1 + _TOLERANCE))[-1]
    return float(grid.alphas[alpha]), float(grid.smoothings[losses[:, alpha].argmin()]), best[alpha]


@allocating_kernel
def _lifetimes(parents: Array, stays_split: Array, n_alphas: int) -> Array:
    lives = np.full(len(parents), n_alphas)
    for node in range(1, len(parents)):
        lives[node] = min(lives[parents[node]], stays_split[parents[node]])
    return lives


@allocating_kernel
def _grid_losses(
    nodes: Array,
    listed: Array,
    means: Array,
    parents: Array,
    lives: Array,
    features: Array,
    y: Array,
    weights: Array,
    judged_by: int,
    smoothings: Array,
) -> Array:
    n_alphas = lives[0]
    losses = np.zeros((len(smoothings), n_alphas))
    path, parts = np.empty(len(nodes), np.int32), np.empty(len(nodes))
    first_output = 1 if means.shape[1] == 2 else 0  # two classes have the same error
    answers, truths = np.empty(means.shape[1] - first_output), np.empty(means.shape[1])
    # Linked lists of a row's steps, by their lifetimes. Step 0 ends a list.
    first_steps, next_steps = np.empty(n_alphas + 1, np.int32), np.empty(len(nodes), np.int32)
    for row in range(len(y)):
        first_steps[:] = 0
        for step in range(visit(nodes, listed, features, row, 0, path, parts) - 1, 0, -1):
            next_steps[step], first_steps[lives[path[step]]] = first_steps[lives[path[step]]], step
        for output in range(len(answers)):
            is_own = y[row] == first_output + output
            truths[output] = 1.0 * is_own if judged_by == CLASSES else y[row]
        for at in range(len(smoothings)):
            loss = 0.0
            for output in range(len(answers)):
                answers[output] = means[0, first_output + output]
                loss += row_loss(answers[output], truths[output], judged_by)
            for alpha in range(n_alphas - 1, -1, -1):
                step = first_steps[alpha + 1]
                while step:
                    node, parent = path[step], parents[path[step]]
                    own, above = means[node][first_output:], means[parent][first_output:]
                    weight, loss = nodes[parent].weight, 0.0
                    scale = parts[step] * weight / (weight + smoothings[at])
                    for output in range(len(answers)):
                        answers[output] += scale * (own[output] - above[output])
                        loss += row_loss(answers[output], truths[output], judged_by)
                    step = next_steps[step]
                losses[at, alpha] += weights[row] * loss
    return losses
