"""A node's figures are those of the training rows that its condition describes."""

import re

import numpy as np
import pytest
from pytest import approx

import cattree
from tests.engine.make_stored_models import FOLDER
from tests.explain.helpers import (
    BOOSTING,
    ENCODED,
    FEATURES,
    KINDS,
    RAW_TREE,
    TARGETS,
    customers,
    model_of,
    next_node,
    trees_of,
)

ROWS = customers(400, 0)


def assert_figures_are_the_rows(model, rows, weights):
    """Filter the table by each split, knowing only the JSON."""
    targets = np.array([row[model.target] for row in rows])
    for tree in trees_of(model):
        parts = {0: np.array(weights, float)}
        for node in tree["nodes"]:
            own = parts[node["id"]]
            assert node["weight"] == approx(own.sum(), abs=1e-9)
            if tree["scale"] == "probability":
                counts = [own[targets == label].sum() for label in model.classes]
                assert node["counts"] == approx(counts, abs=1e-9)
            elif node["prediction"] is not None:
                assert node["mean"] == (approx(own @ targets / own.sum()) if own.any() else None)
            if not (split := node["split"]):
                continue
            ways = np.array([next_node(split, row) for row in rows], object)
            with_value = own[ways != "shared"].sum()
            for branch in split["branches"]:
                whole = own * (ways == branch["node"])
                assert not with_value or branch["share"] == approx(whole.sum() / with_value)
                parts[branch["node"]] = whole + own * (ways == "shared") * branch["share"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", KINDS)
def test_filtering_the_table_by_each_condition_finds_the_nodes_figures(kind, target):
    assert_figures_are_the_rows(model_of(kind, target), ROWS, np.ones(len(ROWS)))


@pytest.mark.parametrize("params", [KINDS["encoded"], KINDS["boosted_encoded"]])
@pytest.mark.kernel
def test_rows_count_by_their_weights(params):
    weights = np.random.default_rng(0).uniform(0.5, 3, len(ROWS))
    rows = [row | {"w": weight} for row, weight in zip(ROWS, weights, strict=True)]
    model = cattree.train(rows, target="spend", features=FEATURES, weight="w", params=params)
    assert_figures_are_the_rows(model, rows, weights)
    assert "counted by their weights" in model.tree(format="text")


@pytest.mark.kernel
def test_boosted_trees_too_large_for_the_batch_scorer():
    large = {"n_trees": 2, "max_leaves": 300, "min_samples_leaf": 0, "colsample": 1, "l2": 0}
    params = {**BOOSTING, **large, "encoding": ENCODED}
    model = cattree.train(ROWS, target="spend", features=FEATURES, params=params)
    assert len(model.tree()["nodes"]) > 2 * 256
    assert_figures_are_the_rows(model, ROWS, np.ones(len(ROWS)))


@pytest.mark.parametrize("kind", ["encoded", "boosted_encoded"])
def test_the_base_value_is_the_mean_answer_of_the_training_rows(kind):
    found = model_of(kind, "spend").explain(ROWS)
    assert found.base_value[0] == approx(np.mean(found.predictions))


@pytest.mark.parametrize("target", TARGETS)
def test_a_value_is_called_guarded_where_it_is_not_the_rows_own(target):
    assert not any("guarded" in node for node in model_of("binary", target).tree()["nodes"])
    assert "guarded" not in model_of("binary", target).tree(format="text")
    nodes = model_of("encoded", target).tree()["nodes"]
    for node in (node for node in nodes if node["weight"]):
        own = np.divide(node["counts"], node["weight"]) if node["counts"] else [node["mean"]]
        assert node.get("guarded", False) == (node["value"] != approx(own, abs=1e-9))
    assert any(node.get("guarded") for node in nodes)


def test_every_drawing_gives_the_rows_beside_a_guarded_answer():
    params = {"pruning": "none", "smoothing": 4, "validation_fraction": 0}
    table = {"c": ["a", "a", "a", "b"], "y": ["no", "no", "no", "yes"]}
    model = cattree.train(table, target="y", params=params)
    assert model.tree(format="text").splitlines()[:3] == [
        "all rows: no (75%) [#0, 4 rows]",
        "|   c is a -> no (88%), guarded [#1, 3 rows, 100% no]",
        "|   c is b -> yes (62%), guarded [#2, 1 row, 100% yes]",
    ]
    for drawn in (model.tree(format="dot"), model.tree(format="svg")):
        assert re.search(r"yes \(62%\), guarded.*1 row, 100% yes", drawn)
        assert "against overfitting" in drawn
    prices = cattree.train({**table, "y": [1.5, 1.5, 1.5, 9.5]}, target="y", params=params)
    assert "c is b -> 6.5, guarded [#2, 1 row, mean 9.5]" in prices.tree(format="text")


def test_below_an_encoded_split_new_rows_bear_out_the_guarded_value():
    random = np.random.default_rng(0)
    rates = random.uniform(0.2, 0.8, 1000)
    known, new = (
        {"shop": [f"s{shop}" for shop in shops], "y": random.random(3000) < rates[shops]}
        for shops in random.integers(1000, size=(2, 3000))
    )
    model = cattree.train(known, target="y", params={**RAW_TREE, "max_depth": 1})
    leaves = np.array([paths[0]["leaf"] for paths in model.explain(new).paths])
    for node in model.tree()["nodes"][1:]:
        true_rate = new["y"][leaves == node["id"]].mean()
        assert node["value"][1] == approx(true_rate, abs=0.05)
        assert node["counts"][1] / node["weight"] != approx(true_rate, abs=0.1)
    assert "learned from these same rows" in model.tree(format="text")


def test_figures_below_a_word_score_are_of_the_stored_score_and_an_empty_node_is_explained():
    random = np.random.default_rng(0)
    words = random.integers(60, size=(300, 8))
    table = {
        "note": [" ".join(f"word{word}" for word in own) for own in words],
        "t": random.permutation(300),
        "y": (words < 10).sum(axis=1) + random.normal(size=300),
    }
    model = cattree.train(table, target="y", time="t", ignore=["t"], params=RAW_TREE)
    reached = np.array([path["leaf"] for (path,) in model.explain(table).paths])
    leaves = [node for node in model.tree()["nodes"] if not node["split"]]
    for node in leaves:
        own = table["y"][reached == node["id"]]
        assert node["weight"] == len(own)
        assert node["mean"] == (approx(own.mean()) if len(own) else None)
    assert any(node["weight"] == 0 for node in leaves)
    assert "A node of 0 rows grew from" in model.tree(format="text")
    assert "node of 0 rows" not in model.tree(format="text", max_nodes=3)


def test_a_model_of_format_1_says_that_its_figures_may_be_off(tmp_path):
    cattree.load(FOLDER / "format-1-boosted-regression.joblib").save(tmp_path / "old")
    model_of("boosted_encoded", "spend").save(tmp_path / "new")
    for name, is_exact in (("old", False), ("new", True)):
        model = cattree.load(tmp_path / name)
        assert model.tree()["exact_counts"] == is_exact
        assert ("Train the model again" in model.tree(format="text")) != is_exact
