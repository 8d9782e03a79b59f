"""Each kind of pruning against a plain recursion, and the grid that cross-validation searches."""

import numpy as np
import pytest
from pytest import approx
from scipy.stats import beta

from cattree.data.reading import read_training
from cattree.learning.folds import Fold, holdout
from cattree.limits import Limits
from cattree.params import TrainOptions
from cattree.scoring.predictor import Predictor
from cattree.single_tree.pessimistic import estimated_errors
from cattree.single_tree.pruning import weakest_links
from cattree.single_tree.tuning import Grid, try_grid
from cattree.single_tree.unpruned import grow_unpruned
from cattree.training import make_problem
from cattree.tree.forest import cut_back
from tests.engine.helpers import (
    NATIVE,
    WHOLE_TREE,
    answers,
    children_of,
    count_leaves,
    fit,
    make_table,
    nodes_of,
    records,
    split_table,
    whole_tree,
)
from tests.engine.twin import walk

pytestmark = pytest.mark.kernel

both_splits = pytest.mark.parametrize("split", ["binary", "multiway"])


def outline(nodes, node, stops=lambda node: False):
    """A tree as nested lists of its nodes' weights."""
    below = [] if stops(node) else children_of(nodes, node)
    return [round(node["weight"], 6), *(outline(nodes, child, stops) for child in below)]


def losses_as_leaves(nodes, rows):
    losses = np.zeros(len(nodes))
    for row in records(rows):
        for node, part in walk(nodes, row):
            answer, truth = node["prediction"], row["y"]
            loss = answer != truth if isinstance(truth, str) else (answer - truth) ** 2
            losses[node["id"]] += row["w"] * part * loss
    return losses


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(("split", "missing"), [("binary", 0), ("multiway", 0), ("multiway", 0.2)])
@pytest.mark.parametrize("rule", ["pre", "post", "post, keeping ties"])
def test_pruning_on_validation_rows(n_classes, split, missing, rule):
    table, rows = split_table(make_table(1, 400, n_classes, missing=missing), 280)
    grown = nodes_of(whole_tree(table, split=split, max_depth=5))
    losses = losses_as_leaves(grown, rows)

    def best(node):
        below = children_of(grown, node)
        return min(losses[node["id"]], sum(map(best, below)) if below else np.inf)

    def stops(node):
        below = children_of(grown, node)
        split_loss = sum(losses[child["id"]] if rule == "pre" else best(child) for child in below)
        return losses[node["id"]] < split_loss + (-1e-9 if "keeping" in rule else 1e-9)

    pruning = {"pruning": "post", "prune_on_tie": False} if "keeping" in rule else {"pruning": rule}
    pruned = nodes_of(whole_tree(table, rows, split=split, max_depth=5, **pruning))
    assert len(pruned) < len(grown)
    assert outline(pruned, pruned[0]) == outline(grown, grown[0], stops)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@both_splits
def test_post_pruning_never_lowers_the_validation_score(n_classes, split):
    key, sign = ("accuracy", 1) if n_classes else ("rmse", -1)
    for seed in range(10):
        table, rows = split_table(make_table(seed, 200, n_classes), 150)
        before, after = (
            whole_tree(table, rows, split=split, pruning=pruning).metrics["validation"][key]
            for pruning in ("none", "post")
        )
        assert sign * after >= sign * before - 1e-12


@pytest.mark.parametrize("confidence", [0.05, 0.25, 0.5])
def test_the_pessimistic_bound_follows_the_binomial_one(confidence):
    assert estimated_errors(8, 0, confidence) == approx(8 * (1 - confidence ** (1 / 8)))
    for weight, errors in ((30, 4), (100, 10), (1000, 400)):
        exact = weight * beta.ppf(1 - confidence, errors + 1, weight - errors)
        assert estimated_errors(weight, errors, confidence) == approx(exact, rel=0.04)


class C45:
    """Pruning of a multiway tree held as (feature, {category: subtree}), or None for a leaf."""

    def __init__(self):
        self.raised = 0

    def read(self, nodes, node):
        if not (split := node["split"]):
            return None
        below = {b["categories"][0]: self.read(nodes, nodes[b["node"]]) for b in split["branches"]}
        return split["feature"], below

    def partition(self, tree, rows):
        return {c: [row for row in rows if row[tree[0]] == c] for c in tree[1]}

    def wrong(self, rows):
        by_class = [sum(r["w"] for r in rows if r["y"] == y) for y in {r["y"] for r in rows}]
        return sum(by_class) - max(by_class, default=0)

    def bound(self, rows):
        return estimated_errors(sum(row["w"] for row in rows), self.wrong(rows), 0.25)

    def total(self, cost, tree, rows):
        if tree is None:
            return cost(rows)
        return sum(
            self.total(cost, tree[1][c], own) for c, own in self.partition(tree, rows).items()
        )

    def collapse(self, tree, rows):
        if tree is None or self.total(self.wrong, tree, rows) >= self.wrong(rows) - 1e-3:
            return None
        parts = self.partition(tree, rows).items()
        return tree[0], {c: self.collapse(tree[1][c], own) for c, own in parts}

    def prune(self, tree, rows):
        if tree is None or not rows:
            return None
        parts = self.partition(tree, rows)
        tree = tree[0], {c: self.prune(tree[1][c], own) for c, own in parts.items()}
        largest = tree[1][max(parts, key=lambda c: sum(row["w"] for row in parts[c]))]
        as_tree, as_branch = (self.total(self.bound, t, rows) for t in (tree, largest))
        if self.bound(rows) <= min(as_tree, as_branch) + 0.1:
            return None
        if as_branch <= as_tree + 0.1:
            self.raised += 1
            return self.prune(largest, rows)
        return tree


def test_pessimistic_pruning_raises_subtrees_as_c45_does():
    twin = C45()
    for seed in range(15):
        table = make_table(seed, 150, 2 + seed % 2, levels=(2, 2, 2, 2, 3, 3), numbers=())
        # Lopsided splits on noise are what raising undoes.
        for at, flags in enumerate(np.random.default_rng(seed).random((6, 150)) < 0.04):
            table[f"rare{at}"] = np.where(flags, "set", "clear").tolist()
        grown, pruned = (
            nodes_of(whole_tree(table, split="multiway", criterion="gain_ratio", pruning=pruning))
            for pruning in ("none", "pessimistic")
        )
        rows = records(table)
        expected = twin.prune(twin.collapse(twin.read(grown, grown[0]), rows), rows)
        assert twin.read(pruned, pruned[0]) == expected
    assert twin.raised > 5


@both_splits
@pytest.mark.parametrize("missing", ["weighted", "auto"])
def test_after_raising_each_node_counts_the_rows_that_reach_it(split, missing):
    for seed in range(5):
        table = make_table(seed, 200, 3, levels=(2, 3, 5), missing=0.15)
        model = whole_tree(table, split=split, missing=missing, pruning="pessimistic")
        nodes = nodes_of(model)
        counts = np.zeros((len(nodes), 3))
        for row in records(table):
            for node, part in walk(nodes, row):
                counts[node["id"], model.classes.index(row["y"])] += row["w"] * part
        assert np.array([node["counts"] for node in nodes]) == approx(counts, abs=1e-9)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@both_splits
def test_the_grid_scores_what_pruning_and_smoothing_really_give(n_classes, split):
    encoding = {**NATIVE, "permutations": 1}
    params = {**WHOLE_TREE, "split": split, "max_depth": 6, "encoding": encoding}
    params["validation_fraction"] = 0.2
    params["criterion"] = "gini" if n_classes else "mse"
    options = TrainOptions.model_validate({"target": "y", "weight": "w", "params": params})
    table = read_training(make_table(2, 300, n_classes, missing=0.15), options, Limits())
    problem = make_problem(table, options.params)
    rows = Fold.of(problem, table.examples, holdout(problem, table.examples, "test"))
    grown = grow_unpruned(problem, options.params, rows.train)
    grid = Grid(np.array([0, 1e-4, 1e-3, 4e-3, 0.02, 0.1, 9]), np.array([0, 2.0, 50]))
    truth = np.eye(n_classes)[rows.test.y.astype(int)] if n_classes else rows.test.y[:, None]

    def loss(alpha, smoothing):
        tree = cut_back(
            grown.smoothed(smoothing), weakest_links(grown.tree.nodes, grown.risks, alpha)
        )
        found = Predictor(grown.encoders, tree, np.zeros(truth.shape[1])).predict(rows.test.codes)
        return rows.test.weights @ ((found - truth) ** 2).sum(axis=1)

    expected = np.array([[loss(alpha, s) for alpha in grid.alphas] for s in grid.smoothings])
    found = try_grid(problem, grown, rows, grid)
    assert found / found[0, 0] == approx(expected / expected[0, 0])


def test_cross_validation_keeps_a_signal_and_prunes_noise():
    random = np.random.default_rng(3)
    x, noise = random.integers(2, size=(2, 2000)), random.random((3, 2000))
    chance = np.where(x[0] == 0, 0.1, np.where(x[1] == 0, 0.5, 0.9))
    table = {f"x{at}": values.tolist() for at, values in enumerate([*x, *noise])}
    table["y"] = np.where(random.random(2000) < chance, "yes", "no").tolist()
    model = fit(table, {"pruning": "cost_complexity", "ccp_alpha": None, "smoothing": None})
    assert 3 <= count_leaves(model) <= 6
    assert np.abs(answers(model, table)[:, 1] - chance).mean() < 0.04
