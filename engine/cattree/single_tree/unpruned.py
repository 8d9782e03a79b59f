"""One tree, grown in full, with the means from which pruning and smoothing make its values."""

from typing import NamedTuple

import numpy as np

from cattree.data.reading import Examples
from cattree.encoders.stored import Encoders
from cattree.learning.problem import Problem
from cattree.learning.training_table import table_for_single_tree
from cattree.params import Params
from cattree.runtime.jit import Array, allocating_kernel
from cattree.single_tree.pessimistic import prune_pessimistically
from cattree.single_tree.row_losses import LEAST_RATE
from cattree.tree.forest import Forest, parents_of, single_tree
from cattree.tree.grower import Grower, rules_of
from cattree.tree.packing import packed_labels
from cattree.tree.sums import (
    COUNT,
    ENTROPY,
    GAIN_RATIO,
    GINI,
    MSE,
    OUTPUTS,
    POISSON,
    WEIGHT,
    Targets,
)
from cattree.tree.workspace import aligned

_CRITERIA = {"mse": MSE, "gini": GINI, "entropy": ENTROPY, "gain_ratio": GAIN_RATIO, None: GINI}
FEW_BINS = 48
_SMALL_NODE = 100  # rows


class UnprunedTree(NamedTuple):
    encoders: Encoders
    tree: Forest  # its values are plain means
    risks: Array  # each node's impurity times its share of the root's weight

    def smoothed(self, smoothing: float) -> Forest:
        values = shrink(self.tree.nodes, self.tree.values, smoothing)
        return self.tree._replace(values=values.clip(0, 1) if self.tree.counts.size else values)


def grow_unpruned(problem: Problem, params: Params, examples: Examples) -> UnprunedTree:
    """Pessimistic pruning happens here too, as it needs the rows that the tree was grown on."""
    encoders, table, (columns,) = table_for_single_tree(problem, params, examples)
    repeats = table.narrow.shape[1] // len(examples.y)
    y, weights = examples.y, problem.weights(examples)
    if repeats > 1:
        y, weights = np.tile(y, repeats), np.tile(weights / repeats, repeats)
    # Centring keeps the squares of large targets from swallowing their differences.
    criterion = POISSON if params.loss == "poisson" else _CRITERIA[params.criterion]
    centre = 0.0 if criterion != MSE else float(np.median(examples.y[:1000]))
    shared, is_binary = examples.codes.count_missing() > 0, params.split != "multiway"
    packed = problem.n_classes == 2 and is_binary and not shared and bool((weights == 1).all())
    targets = packed_labels(y) if packed else _float_targets(y - centre, weights, problem.outputs)

    rules = rules_of(params, criterion, problem.outputs)._replace(
        multiway=params.split == "multiway", presence_splits=params.missing == "auto"
    )
    if params.monotone and (params.max_bins or 0) <= FEW_BINS:
        # Leaves are pooled only below a constrained split, and with few bins it can come late.
        rules = rules._replace(defer_above=_SMALL_NODE * float(weights.mean()) * repeats)
    grower = Grower(table, rules, len(columns), problem.threads, shared=shared, packed=packed)
    with grower.team:
        grower.grow(columns, targets, np.arange(len(y), dtype=np.uint32), rules)
    nodes, listed, totals = grower.result()
    risks = grower.tree.node_states["impurity"][: len(nodes)] * nodes["weight"] / nodes["weight"][0]

    outputs = totals[:, OUTPUTS : OUTPUTS + problem.outputs]
    if not problem.n_classes:
        means = _rates(nodes, outputs) if criterion == POISSON else _means(nodes, outputs) + centre
        return UnprunedTree(encoders, single_tree(nodes, listed, means), risks)
    if problem.outputs == 1:
        outputs = np.column_stack([nodes["weight"] - outputs[:, 0], outputs])[
            :, : problem.n_classes
        ]
    counts = np.ascontiguousarray(outputs)
    tree = single_tree(nodes, listed, counts, counts)
    if params.pruning == "pessimistic":
        min_fraction = grower.tree.state["min_fraction"][0]
        tree = prune_pessimistically(tree, table, y, weights, params.confidence, min_fraction)
        risks = np.zeros(len(tree.nodes))
    return UnprunedTree(encoders, tree._replace(values=_means(tree.nodes, tree.counts)), risks)


def _float_targets(y: Array, weights: Array, outputs: int) -> Targets:
    sums = aligned(len(y), 4)
    sums[:, COUNT], sums[:, WEIGHT:OUTPUTS] = 1.0, weights[:, None]
    sums[:, OUTPUTS] = weights * y if outputs == 1 else 0.0
    return Targets(sums, y.astype(np.int32)) if outputs > 1 else Targets(sums)


def _means(nodes: Array, sums: Array) -> Array:
    """A branch with no rows takes its parent's."""
    source = np.where(nodes["weight"] > 0, np.arange(len(nodes)), parents_of(nodes))
    return np.asarray(sums[source] / nodes["weight"][source, None])


def _rates(nodes: Array, totals: Array) -> Array:
    """Means, but never 0. A leaf with no case gets its parent's rate, over 1 + the cases due."""
    rates = _means(nodes, totals)
    above = rates[parents_of(nodes)].clip(LEAST_RATE)  # A fold may have no case at all.
    return np.where(rates > 0, rates, above / (1 + above * nodes["weight"][:, None]))


@allocating_kernel
def shrink(nodes: Array, means: Array, smoothing: float) -> Array:
    """Hierarchical shrinkage: each step down counts for less the lighter its parent is."""
    values = means.copy()
    for parent in range(len(nodes) if smoothing > 0 else 0):
        node = nodes[parent]
        for child in range(node.first_child, node.first_child + node.n_children):
            for output in range(means.shape[1]):
                step = (means[child, output] - means[parent, output]) / (
                    1 + smoothing / node.weight
                )
                values[child, output] = values[parent, output] + step
    return values
