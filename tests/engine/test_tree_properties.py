"""What holds of every single tree."""

import numpy as np
import pytest
from pytest import approx

from tests.engine.helpers import (
    WHOLE_TREE,
    answers,
    children_of,
    fit,
    make_table,
    nodes_of,
    split_table,
    take,
    whole_tree,
)

pytestmark = pytest.mark.kernel

every_task = pytest.mark.parametrize("n_classes", [0, 2, 4])
both_splits = pytest.mark.parametrize("split", ["binary", "multiway"])


def assert_adds_up(model):
    nodes = nodes_of(model)
    for node in nodes:
        if model.classes:
            assert sum(node["value"]) == approx(1)
            assert min(node["value"] + node["counts"]) >= 0
            assert sum(node["counts"]) == approx(node["weight"])
        if children := children_of(nodes, node):
            assert sum(child["weight"] for child in children) == approx(node["weight"])
            assert sum(branch["share"] for branch in node["split"]["branches"]) == approx(1)


@both_splits
@pytest.mark.parametrize("pruning", ["none", "pre", "post", "pessimistic", "cost_complexity"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_weights_and_probabilities_add_up(split, pruning, n_classes):
    table, new = split_table(make_table(1, 400, n_classes, levels=(3, 6, 60), missing=0.15), 300)
    model = fit(table, {"split": split, "pruning": pruning}, validation_rows=new)
    assert nodes_of(model)[0]["weight"] == approx(sum(table["w"]))
    assert_adds_up(model)
    assert answers(model, new).sum(axis=1) == approx(1)


@every_task
@both_splits
@pytest.mark.parametrize("extra", [{}, {"smoothing": 4, "min_samples_leaf": 5, "missing": "auto"}])
def test_an_integer_weight_equals_repeating_the_row(n_classes, split, extra):
    for seed in range(4):
        table, new = split_table(make_table(seed, 200, n_classes, missing=0.1), 120)
        table["w"] = np.random.default_rng(seed).integers(4, size=120).tolist()
        repeated = take(table, np.repeat(np.arange(120), table["w"]))
        del repeated["w"]
        weighted, plain = (whole_tree(t, split=split, **extra) for t in (table, repeated))
        assert answers(weighted, new) == approx(answers(plain, new), abs=1e-9)


@every_task
@pytest.mark.parametrize("params", [{"split": "binary"}, {"split": "multiway"}, {"encoding": {}}])
def test_renaming_categories_changes_nothing(n_classes, params):
    table = make_table(2, 600, n_classes, levels=(3, 9, 80), missing=0.1)
    if "split" in params:
        # Past ten categories, the search among many classes depends on where it starts.
        del table["c2"]
    renamed = {
        name: [value and value[::-1] for value in values] if name[0] == "c" else values
        for name, values in table.items()
    }
    first, second = (
        answers(whole_tree(known, max_depth=5, **params), new)
        for known, new in (split_table(table, 500), split_table(renamed, 500))
    )
    assert first == approx(second, abs=1e-9)


@every_task
def test_smoothing_shrinks_each_step_by_its_parents_weight(n_classes):
    table = make_table(3, 200, n_classes, missing=0.1)
    raw, smoothed = (nodes_of(whole_tree(table, smoothing=s, split="multiway")) for s in (0, 7.5))
    assert smoothed[0]["value"] == approx(raw[0]["value"])
    for parent in raw:
        for child in children_of(raw, parent):
            step = np.subtract(child["value"], parent["value"]) / (1 + 7.5 / parent["weight"])
            expected = smoothed[parent["id"]]["value"] + step
            assert smoothed[child["id"]]["value"] == approx(expected, abs=1e-9)
            assert smoothed[child["id"]]["counts"] == child["counts"]


def test_balanced_classes_are_row_weights():
    table = make_table(4, 300, 3)
    y, weights = np.unique(table["y"], return_inverse=True)[1], np.array(table["w"])
    by_hand = {**table, "w": (weights * weights.sum() / 3 / np.bincount(y, weights)[y]).tolist()}
    balanced = whole_tree(table, class_weight="balanced", max_depth=4)
    assert nodes_of(balanced)[0]["value"] == approx([1 / 3] * 3)
    assert answers(balanced, table) == approx(answers(whole_tree(by_hand, max_depth=4), table))


def test_a_regression_tree_moves_with_its_target():
    table = make_table(5, 300, 0)
    plain = answers(whole_tree(table, max_depth=5), table)
    for scale, shift in ((1e-30, 0), (1e30, 0), (1, 1e9)):
        moved = {**table, "y": [value * scale + shift for value in table["y"]]}
        found = answers(whole_tree(moved, max_depth=5), table)
        assert (found - shift) / scale == approx(plain, abs=1e-5)


def test_sharing_is_bounded_and_loses_no_weight():
    """Sharing these rows exactly would make millions of nodes."""
    table = make_table(6, 1500, 0, levels=(), numbers=(1000,) * 20, missing=0.6)
    forest = fit(table, WHOLE_TREE)._trained.predictor.forest
    is_leaf = forest.nodes["n_children"] == 0
    weights = forest.nodes["weight"][is_leaf]
    assert 1500 < is_leaf.sum() < 600_000
    assert weights.sum() == approx(sum(table["w"]))
    assert weights @ forest.values[is_leaf, 0] == approx(np.dot(table["w"], table["y"]))
