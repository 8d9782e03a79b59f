"""A tree as plain data: a flat list of nodes, with every category spelt out."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from cattree.data.derived import Derived
from cattree.encoders.stored import Encoders
from cattree.errors import InputError
from cattree.explain.conditions import ConditionWriter
from cattree.explain.node_figures import has_exact_counts, node_figures
from cattree.explain.outputs import by_output, node_answers, scale_of
from cattree.explain.regions import Regions, RegionSplit, Variable
from cattree.explain.wording import joint_name
from cattree.results import Branch, EncodedFeature, Split, SplitKind, Tree, TreeNode
from cattree.runtime.jit import Array
from cattree.scoring.classes import likeliest
from cattree.storage.trained import Trained
from cattree.tree.forest import NUMERIC, PRESENCE, SHARED

_NUMBERS_PER_NODE = 6


def bounds_of_tree(trained: Trained, index: int) -> tuple[int, int]:
    """Where a tree's nodes start and stop in the forest."""
    forest = trained.predictor.forest
    if not 0 <= index < forest.n_trees:
        has = "one tree, 0" if forest.n_trees == 1 else f"trees 0 to {forest.n_trees - 1}"
        raise InputError("invalid_params", f"index is {index}, but the model has {has}.")
    return int(forest.roots[index]), int(forest.roots[index + 1])


def encoded_feature(trained: Trained, feature: int) -> EncodedFeature:
    source, statistic = trained.predictor.encoders.describe(feature)
    return {
        "columns": [trained.schema.columns[column].name for column in source.columns],
        "type": statistic.type,
        "prior": statistic.prior,
        "prior_weight": statistic.prior_weight,
        "index": statistic.level,
    }


def tree_as_json(
    trained: Trained, index: int, check_size: Callable[[int], None] = lambda _: None
) -> Tree:
    """`check_size` is told how many numbers and categories there are so far, and may raise."""
    start, stop = bounds_of_tree(trained, index)
    forest, classes = trained.predictor.forest, trained.target.classes
    n_counts = forest.counts.shape[1] if classes else 0
    size = (stop - start) * (_NUMBERS_PER_NODE + forest.values.shape[1] + n_counts)
    check_size(size)
    nodes = _nodes(trained, start, stop)
    splits = _SplitWriter(trained, start)
    for context in splits.regions.walk(start):
        if split := context.split:
            if split.incoming.categories is not None:
                size += len(split.incoming.categories) * len(split.variable.columns)
                check_size(size)
            nodes[context.at - start]["split"] = splits.describe(split)
    return {
        "index": index,
        "n_trees": forest.n_trees,
        "classes": classes and list(classes),
        "scale": scale_of(trained),
        "offset": by_output(trained, trained.predictor.base).tolist(),
        "exact_counts": has_exact_counts(trained),
        "nodes": nodes,
    }


def _nodes(trained: Trained, start: int, stop: int) -> list[TreeNode]:
    forest, classes = trained.predictor.forest, trained.target.classes
    values, nothing = forest.values[start:stop], [None] * (stop - start)
    predictions: list[Any]
    if trained.predictor.boosted:
        predictions = nothing
    elif classes is None:
        predictions = node_answers(trained, values)[:, 0].tolist()
    else:
        predictions = [classes[at] for at in likeliest(values)]
    fields = zip(
        forest.nodes["weight"][start:stop].tolist(),
        forest.counts[start:stop].tolist() if classes and forest.counts.size else nothing,
        by_output(trained, values).tolist(),
        predictions,
        strict=True,
    )
    nodes = [
        TreeNode(id=at, weight=weight, counts=counts, value=value, prediction=label, split=None)
        for at, (weight, counts, value, label) in enumerate(fields)
    ]
    if figures := node_figures(trained):
        for at in np.flatnonzero(figures.is_guarded).tolist():
            nodes[at]["guarded"] = True
        if classes is None:
            for node, mean in zip(nodes, figures.means[:, 0].tolist(), strict=True):
                node["mean"] = None if math.isnan(mean) else mean
    return nodes


class _SplitWriter:
    def __init__(self, trained: Trained, root: int) -> None:
        self.regions = Regions(trained)
        self._trained, self._root = trained, root
        self._encoders: Encoders = trained.predictor.encoders
        self._writer = ConditionWriter(self.regions)
        self._cell_labels: dict[int, Array] = {}

    def describe(self, split: RegionSplit) -> Split:
        node, kind = split.node, self._kind(split)
        first = int(node["first_child"]) - self._root
        names = [self.regions.columns[at].name for at in split.variable.columns]
        derived = self.regions.derived(split.variable)
        has_unseen = split.incoming.categories is not None and not derived
        encoding = None
        if kind == "encoded":
            encoding = encoded_feature(self._trained, int(node["feature"]))

        def child(branch: int) -> int | Literal["shared"]:
            return "shared" if branch == SHARED else first + branch

        described: Split = {
            "kind": kind,
            "feature": joint_name(names),
            "gain": float(node["gain"]),
            "threshold": float(node["threshold"]) if node["kind"] == NUMERIC else None,
            "encoding": encoding,
            "missing": child(split.missing),
            "unseen": child(split.unseen) if has_unseen else None,
            "branches": [self._branch(split, at, kind) for at in range(node["n_children"])],
        }
        if derived:
            described["columns"] = [self.regions.columns[at].name for at in derived.sources]
        return described

    def _kind(self, split: RegionSplit) -> SplitKind:
        if split.node["feature"] >= self._encoders.n_columns:
            return "encoded"
        if split.node["kind"] == PRESENCE:
            return "presence"
        column = self.regions.columns[split.variable.columns[0]]
        if isinstance(column, Derived):
            return "derived"
        if column.type == "datetime" or column.type == "duration":
            return column.type
        return "categorical" if column.is_categorical else "numeric"

    def _branch(self, split: RegionSplit, branch: int, kind: SplitKind) -> Branch:
        child = int(split.node["first_child"]) + branch
        described: Branch = {
            "node": child - self._root,
            "share": float(self.regions.forest.nodes["share"][child]),
            "condition": self._writer.branch(split, branch),
        }
        if kind != "presence" and (categories := split.part(branch).categories) is not None:
            described["categories"] = self._categories(split.variable, categories)
        return described

    def _categories(self, variable: Variable, categories: Array) -> list[Any]:
        if len(variable.columns) == 1:
            return list(self._labels(variable.columns[0])[categories + 1])
        cells = self.regions.sources[variable.columns].cells[:, categories]
        parts = [self._labels(at)[own] for at, own in zip(variable.columns, cells, strict=True)]
        return list(np.stack(parts, axis=1).tolist())

    def _labels(self, at: int) -> Array:
        """The JSON value of each of a column's cells: null, then its categories or ranges."""
        if at not in self._cell_labels:
            labels: list[Any] = list(self.regions.columns[at].categories)
            if not self.regions.columns[at].is_categorical:
                ends = [
                    None if math.isinf(end) else end for end in self.regions.bounds(at).tolist()
                ]
                labels = [{"above": low, "up_to": high} for low, high in pairwise(ends)]
            self._cell_labels[at] = np.array([None, *labels], object)
        return self._cell_labels[at]
