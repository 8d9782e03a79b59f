"""What the training rows at each node show, beside what the node answers."""

from typing import NamedTuple

import numpy as np

from cattree.explain.outputs import node_answers
from cattree.runtime.jit import Array
from cattree.storage.trained import Trained
from cattree.tree.forest import LEAF

_ROUNDING = 1e-9


class NodeFigures(NamedTuple):
    means: Array  # float64 [nodes, outputs]: the classes' shares or the mean. NaN without rows
    is_guarded: Array  # bool [nodes]: the node's value is not that mean


def node_figures(trained: Trained) -> NodeFigures | None:
    """None for boosting, and for a smoothed regression tree of format 1, which kept no means."""
    forest = trained.predictor.forest
    if trained.predictor.boosted:
        return None
    weights, values = forest.nodes["weight"][:, None], node_answers(trained, forest.values)
    if forest.counts.size:
        means = forest.counts / np.where(weights > 0, weights, np.nan)
    elif trained.params["smoothing"]:
        return None
    else:
        means = np.where(weights > 0, values, np.nan)
    is_same = np.isclose(values, means, rtol=0, atol=_ROUNDING * np.abs(values).max())
    return NodeFigures(means, np.asarray(~is_same.all(axis=1)))


def has_exact_counts(trained: Trained) -> bool:
    """Whether the nodes' figures are those of the rows that their conditions describe."""
    nodes, encoders = trained.predictor.forest.nodes, trained.predictor.encoders
    if trained.recounted:
        return True
    is_encoded = nodes["feature"][nodes["kind"] != LEAF] >= encoders.n_columns
    return not (trained.predictor.boosted or is_encoded.any())
