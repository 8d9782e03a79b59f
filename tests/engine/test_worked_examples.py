"""Published examples of the encoders, and J48's error bound."""

import numpy as np
import pytest
from pytest import approx

from cattree.single_tree.pessimistic import estimated_errors
from tests.engine.helpers import MODES, labels, training_values, whole_tree
from tests.support.textbook import read_expected


@pytest.fixture(scope="module")
def expected():
    return read_expected()


def assert_reproduced(example, classes, encoder, features, mode=None):
    table = {"x": example["x"], "y": labels(classes)}
    encoders = [{"type": encoder, "prior": example["prior"]}]
    encoding = {"columns": ["x"], "combinations": [], "encoders": encoders, "shuffle": False}
    ((_, training),) = training_values(table, encoding)
    test = whole_tree(table, encoding=encoding).encode({"x": example["test_x"]}, counter_mode=mode)
    assert approx(np.array([feature["train"] for feature in features]), abs=1e-6) == training.T
    assert approx(np.array([feature["test"] for feature in features]), abs=1e-6) == test.values.T


@pytest.mark.parametrize("encoder", ["Borders", "BinarizedTargetMeanValue"])
def test_two_classes(expected, encoder):
    example = expected["ctr"]["two_class_example"]
    assert_reproduced(example, example["y"], encoder, [example])


@pytest.mark.parametrize("encoder", ["Borders", "Buckets", "BinarizedTargetMeanValue"])
def test_three_classes(expected, encoder):
    example = expected["ctr"]["three_class_example"]
    features = [example[encoder]] if "train" in example[encoder] else example[encoder].values()
    assert_reproduced(example, example["class"], encoder, features)


@pytest.mark.parametrize("mode", MODES)
def test_counter_modes(expected, mode):
    example = expected["ctr"]["counter_example"]
    assert_reproduced(example, [0, 1, 0, 1, 0, 1, 0], "Counter", [example[mode]], mode)


def test_the_pessimistic_bound_is_j48s(expected):
    for case in expected["j48"]["estimated_errors"]:
        assert estimated_errors(case["n"], case["errors"], 0.25) == approx(case["weka"], abs=2e-6)


def test_a_minimum_leaf_can_rule_out_every_ordered_cut(expected):
    example = expected["mte_optimality"]["min_leaf_counterexample"]
    rows = [
        (category, label)
        for category, counts in example["counts_neg_pos"].items()
        for label, count in zip(("no", "yes"), counts, strict=True)
        for _ in range(int(count))
    ]
    table = dict(zip("xy", map(list, zip(*rows, strict=True)), strict=True))
    nodes = whole_tree(table, min_samples_leaf=example["min_samples_leaf"]).tree()["nodes"]
    assert len(nodes) == 1
