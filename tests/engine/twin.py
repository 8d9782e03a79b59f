"""A slow, obvious tree grower and walker, written from the definitions."""

from dataclasses import dataclass, field
from itertools import combinations, pairwise

import numpy as np

TIE = 1e-9


def entropy(weights):
    shares = np.array([weight for weight in weights if weight > 0]) / sum(weights)
    return float(-(shares * np.log2(shares)).sum())


def impurity(criterion, y, weights):
    """`y` is [rows, outputs]: indicators of the classes, or the one target."""
    mean = weights @ y / weights.sum()
    if criterion == "mse":
        return float(weights @ (y[:, 0] - mean[0]) ** 2 / weights.sum())
    return float(1 - mean @ mean) if criterion == "gini" else entropy(mean)


def gain(criterion, y, weights, sides):
    """`sides` are masks of rows. A row on no side is missing."""
    known = np.any(sides, axis=0)
    before = weights[known].sum() * impurity(criterion, y[known], weights[known])
    after = sum(weights[s].sum() * impurity(criterion, y[s], weights[s]) for s in sides if s.any())
    return (before - after) / weights.sum()


def partitions(categories):
    """One side of every way to split `categories` in two."""
    for size in range(1, len(categories)):
        yield from combinations(categories[1:], size)


def outputs_of(y):
    if isinstance(y[0], str):
        return np.equal.outer(np.array(y), np.unique(y)).astype(float)
    return np.array(y)[:, None]


def as_numbers(values):
    """A column as floats with NaN for missing, and its categories if it is text."""
    categories = sorted({value for value in values if isinstance(value, str)})
    codes = {category: code for code, category in enumerate(categories)}
    return np.array([codes.get(value, value) for value in values], float), categories


@dataclass
class Candidate:
    feature: str
    kind: str
    sides: list
    threshold: float | None = None
    categories: list | None = None  # of each side
    gain: float = 0.0
    merit: float = 0.0  # the gain, or the gain ratio


@dataclass
class Node:
    rows: np.ndarray
    weights: np.ndarray
    value: np.ndarray
    depth: int
    split: Candidate | None = None
    children: list = field(default_factory=list)


class Twin:
    def __init__(self, table, params):
        self.params, self.criterion = params, params["criterion"]
        self.y = outputs_of(table["y"])
        self.columns = {
            name: as_numbers(table[name]) for name in sorted(table) if name not in ("y", "w")
        }
        weights = np.array(table.get("w", np.ones(len(self.y))))
        self.root = self._node(np.arange(len(self.y)), weights, None)
        self._grow()

    def _node(self, rows, weights, parent):
        value = weights @ self.y[rows] / weights.sum() if len(rows) else parent.value
        return Node(rows, weights, value, parent.depth + 1 if parent else 0)

    def _grow(self):
        room = (self.params["max_leaves"] or np.inf) - 1
        waiting = [(self.root, self._choose(self.root, room))]
        while waiting := [(node, split) for node, split in waiting if split]:
            first = np.argmax([split.gain * node.weights.sum() for node, split in waiting])
            node, split = waiting.pop(first)
            if len(split.sides) - 1 > room:
                waiting.append((node, self._choose(node, room)))
                continue
            room -= len(split.sides) - 1
            node.split, known = split, np.any(split.sides, axis=0)
            for side in split.sides:
                share = node.weights[side].sum() / node.weights[known].sum()
                weights = node.weights * np.where(known, side, share)
                child = self._node(node.rows[weights > 0], weights[weights > 0], node)
                node.children.append(child)
                waiting.append((child, self._choose(child, room)))

    def _choose(self, node, room):
        y = self.y[node.rows]
        if len(y) == 0 or (y == y[0]).all() or node.depth == self.params["max_depth"]:
            return None
        tie = TIE * impurity(self.criterion, y, node.weights)
        candidates = [self._best_split(node, name, tie) for name in self.columns]
        candidates = [split for split in candidates if split and len(split.sides) - 1 <= room]
        if candidates and self.criterion == "gain_ratio":
            average = np.mean([split.gain for split in candidates])
            candidates = [split for split in candidates if split.gain >= average - 0.001]
        candidates = [split for split in candidates if split.gain > self.params["min_gain"] + tie]
        best = max((split.merit for split in candidates), default=0)
        return next((split for split in candidates if split.merit >= best - tie), None)

    def _best_split(self, node, name, tie):
        best, weights = None, node.weights
        for split in self._candidates(node, name):
            known = np.any(split.sides, axis=0)
            sizes = np.array([weights[side].sum() for side in split.sides])
            with_shared = sizes * weights.sum() / sizes.sum()
            if ((sizes > 0) & (with_shared >= self.params["min_samples_leaf"] - TIE)).sum() < 2:
                continue
            split.merit = split.gain = gain(self.criterion, self.y[node.rows], weights, split.sides)
            if self.criterion == "gain_ratio":
                split.merit /= entropy([*sizes, weights[~known].sum()])
            if best is None or split.gain > best.gain + tie:
                best = split
        return best

    def _candidates(self, node, name):
        values, categories = self.columns[name][0][node.rows], self.columns[name][1]
        known = ~np.isnan(values)
        present = np.unique(values[known])
        if not categories:
            for low, high in pairwise(present):
                yield Candidate(name, "numeric", [values <= low, values >= high], (low + high) / 2)
        elif len(present) > 1:
            for groups in self._groupings(node, values, present.astype(int), len(categories)):
                names = [{categories[code] for code in group} for group in groups]
                yield Candidate(
                    name, "categorical", [np.isin(values, g) for g in groups], None, names
                )
        if self.params["missing"] == "auto":
            yield Candidate(name, "presence", [~known, known])

    def _groupings(self, node, values, present, n_categories):
        if self.params.get("split") == "multiway":
            return [[[code] for code in range(n_categories)]]
        if self.y.shape[1] > 2:
            return [[side, np.setdiff1d(present, side)] for side in partitions(present)]
        y, weights = self.y[node.rows, -1], node.weights
        order = sorted(present, key=lambda c: np.average(y, weights=weights * (values == c)))
        return [[order[:cut], order[cut:]] for cut in range(1, len(order))]


def walk(nodes, row, at=0, fraction=1.0):
    """Each node of a tree's JSON that a row reaches, with how much of the row does."""
    node, split = nodes[at], nodes[at]["split"]
    yield node, fraction
    if split is None:
        return
    value, branches = row.get(split["feature"]), split["branches"]
    if value is None:
        to = split["missing"]
    elif split["kind"] == "presence":
        to = branches[1]["node"]
    elif split["kind"] == "numeric":
        to = branches[value > split["threshold"]]["node"]
    else:
        to = next((b["node"] for b in branches if value in b["categories"]), split["unseen"])
    for branch in branches:
        if to == branch["node"] or (to == "shared" and branch["share"] > 0):
            part = branch["share"] if to == "shared" else 1.0
            yield from walk(nodes, row, branch["node"], fraction * part)


def mix_of_leaves(nodes, row):
    reached = walk(nodes, row)
    return sum(part * np.array(node["value"]) for node, part in reached if node["split"] is None)
