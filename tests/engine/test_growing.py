"""The grower against its slow twin, and against scikit-learn."""

import numpy as np
import pytest
from pytest import approx
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.engine.helpers import (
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
from tests.engine.twin import Twin, mix_of_leaves

pytestmark = pytest.mark.kernel

CRITERIA = [("mse", 0), *((c, n) for c in ("gini", "entropy", "gain_ratio") for n in (2, 3))]
every_criterion = pytest.mark.parametrize(("criterion", "n_classes"), CRITERIA)
both_splits = pytest.mark.parametrize("split", ["binary", "multiway"])


def assert_same_tree(nodes, node, twin):
    assert node["weight"] == approx(twin.weights.sum(), abs=1e-9)
    assert node["value"] == approx(twin.value, abs=1e-9)
    split, expected = node["split"], twin.split
    assert (split is None) == (expected is None)
    if split is None:
        return
    assert (split["feature"], split["kind"]) == (expected.feature, expected.kind)
    assert split["gain"] == approx(expected.merit, abs=1e-9)
    assert split["threshold"] == approx(expected.threshold)
    children = children_of(nodes, node)
    is_binary = expected.categories and len(children) == 2
    if is_binary and expected.categories[1] & set(split["branches"][0]["categories"]):
        children.reverse()
    for child, twin_child in zip(children, twin.children, strict=True):
        assert_same_tree(nodes, child, twin_child)


def grown_as_twin(table, **params):
    params = {**WHOLE_TREE, **params}
    model = fit(table, params)
    nodes = nodes_of(model)
    assert len(nodes) > 3
    assert_same_tree(nodes, nodes[0], Twin(table, params).root)
    return model


@every_criterion
@both_splits
def test_a_whole_tree(criterion, n_classes, split):
    grown_as_twin(make_table(1, 60, n_classes), criterion=criterion, split=split)


@every_criterion
@both_splits
@pytest.mark.parametrize("missing", ["weighted", "auto"])
def test_missing_values(criterion, n_classes, split, missing):
    table = make_table(2, 60, n_classes, levels=(3, 5), numbers=(4, 20), missing=0.2)
    grown_as_twin(table, criterion=criterion, split=split, missing=missing, max_depth=4)


@pytest.mark.parametrize(("criterion", "n_classes"), [("mse", 0), ("gain_ratio", 4)])
@both_splits
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("rule", [{"max_leaves": 11}, {"min_samples_leaf": 9}, {"min_gain": 0.2}])
def test_stopping_rules(criterion, n_classes, split, missing, rule):
    table = make_table(3, 150, n_classes, numbers=(5, 20), missing=missing)
    params = {"criterion": criterion, "split": split, "missing": "auto", "max_depth": 5}
    model = grown_as_twin(table, **params, **rule)
    assert count_leaves(model) < count_leaves(whole_tree(table, **params))


@pytest.mark.parametrize(("criterion", "n_classes"), [("mse", 0), ("gini", 2), ("entropy", 6)])
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("limit", [{"max_depth": 4}, {"max_leaves": 12}])
def test_nodes_large_enough_to_subtract_histograms(criterion, n_classes, missing, limit):
    table = make_table(4, 3000, n_classes, levels=(2, 3, 4), numbers=(3, 5, 9), missing=missing)
    grown_as_twin(table, criterion=criterion, missing="auto", **limit)


@pytest.mark.parametrize(("criterion", "n_classes"), [("mse", 0), ("entropy", 2)])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_columns_of_more_than_256_values(criterion, n_classes, missing):
    table = make_table(5, 700, n_classes, levels=(4, 400), numbers=(600,), missing=missing)
    assert min(len(set(table["c1"])), len(set(table["x0"]))) > 256
    grown_as_twin(table, criterion=criterion, max_depth=3)


@pytest.mark.parametrize("size", [254, 255, 256, 257])
@both_splits
def test_every_value_is_told_apart_around_the_size_of_a_byte(size, split):
    y = np.random.default_rng(size).normal(size=size).tolist()
    for values in (list(range(size)), [f"v{at}" for at in range(size)]):
        table = {"x": values, "y": y}
        assert answers(whole_tree(table, split=split), table)[:, 0] == approx(y)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@both_splits
@pytest.mark.parametrize("missing", ["weighted", "auto"])
def test_an_answer_is_the_mix_of_the_leaves_reached(n_classes, split, missing):
    known, new = split_table(make_table(6, 300, n_classes, missing=0.2), 200)
    new["c1"][::7] = ["never seen"] * len(new["c1"][::7])
    model = whole_tree(known, split=split, missing=missing, max_depth=6, smoothing=3)
    nodes = nodes_of(model)
    expected = [mix_of_leaves(nodes, row) for row in records(new)]
    assert answers(model, new) == approx(np.array(expected))


def test_a_known_category_that_a_node_never_met_takes_the_heavier_branch():
    for n_a, expected in ((2, 3.0), (6, 1.0)):
        table = {
            "a": [0] * (n_a + 4) + [1] * 4,
            "c": ["a"] * n_a + ["b"] * 4 + ["a", "b", "far", "far"],
            "y": [1.0] * n_a + [3.0] * 4 + [100.0] * 4,
        }
        model = whole_tree(table)
        rows = [{"a": 0, "c": "far"}, {"a": 0, "c": "unseen"}]
        assert model.predict(rows).predictions == approx([expected, (n_a + 12) / (n_a + 4)])


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("mse", 0), ("gini", 2), ("gini", 4), ("entropy", 3)]
)
def test_the_tree_and_its_cost_complexity_path_are_scikit_learns(criterion, n_classes):
    table, new = split_table(make_table(7, 900, n_classes, levels=(), numbers=(2**10,) * 3), 600)
    x, new_x = (np.array([t["x0"], t["x1"], t["x2"]]).T for t in (table, new))
    # Equal weights, or leaves of a few rows, would let two columns tie.
    limits, weights = {"max_depth": 4, "min_samples_leaf": 15}, np.array(table["w"])
    peer = DecisionTreeClassifier(criterion=criterion) if n_classes else DecisionTreeRegressor()
    peer.set_params(max_depth=4, min_weight_fraction_leaf=15 / weights.sum())
    path = peer.cost_complexity_pruning_path(x, table["y"], weights).ccp_alphas
    assert len(path) > 8
    for alpha in [0.0, *(path[1:] * (1 - 1e-6)), *(path[1:] * (1 + 1e-6))]:
        peer.set_params(ccp_alpha=alpha).fit(x, table["y"], weights)
        model = whole_tree(
            table, criterion=criterion, pruning="cost_complexity", ccp_alpha=alpha, **limits
        )
        assert count_leaves(model) == peer.get_n_leaves()
        expected = peer.predict_proba(new_x) if n_classes else peer.predict(new_x)[:, None]
        assert answers(model, new) == approx(expected)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "gain_ratio"])
@pytest.mark.parametrize("limit", [{"max_depth": 4}, {"max_leaves": 12}])
def test_two_classes_without_weights_are_counted_in_packed_words(criterion, limit):
    table = make_table(8, 1500, 2, levels=(2, 3, 4), numbers=(3, 5, 9))
    grown_as_twin({**table, "w": [1.0] * 1500}, criterion=criterion, **limit)
