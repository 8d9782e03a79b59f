"""Tables of awkward shapes: rare categories, many classes and many missing values."""

import numpy as np
import pytest

from tests.engine.helpers import (
    FEW_TREES,
    NATIVE,
    WHOLE_TREE,
    answers,
    children_of,
    count_leaves,
    fit,
    labels,
    make_table,
    nodes_of,
    with_holes,
)
from tests.engine.twin import Twin

QUICK = {"validation_fraction": 0, "encoding": NATIVE}


@pytest.mark.parametrize("algorithm", ["tree", "boosting"])
@pytest.mark.parametrize(("n_common", "n_rare"), [(1, 25), (3, 25), (1, 60)])
def test_rare_categories_are_told_from_common_ones(algorithm, n_common, n_rare):
    shops = labels(np.arange(3000) % n_common, "common") + labels(range(n_rare), "rare") * 6
    table = {"shop": shops, "y": ["honest"] * 3000 + ["theft"] * 6 * n_rare}
    theft = answers(fit(table, {"algorithm": algorithm}), table)[:, 1]
    assert theft[:3000].max() < 0.1
    assert theft[3000:].min() > 0.5


@pytest.mark.kernel
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_many_classes_are_cut_as_the_twin_cuts_them(criterion):
    table = make_table(1, 150, n_classes=20, levels=(5,), numbers=(12, 30), missing=0.1)
    params = {**WHOLE_TREE, "criterion": criterion, "max_depth": 3}
    nodes = nodes_of(fit(table, params))
    pending = [(nodes[0], Twin(table, params).root)]
    for node, twin in pending:
        if twin.split:
            assert node["split"]["feature"] == twin.split.feature
            assert node["split"]["gain"] == pytest.approx(twin.split.gain)
            children = sorted(children_of(nodes, node), key=lambda child: child["weight"])
            twins = sorted(twin.children, key=lambda child: child.weights.sum())
            pending += zip(children, twins, strict=True)
    assert len(pending) == len(nodes) > 7


@pytest.mark.kernel
def test_many_classes_and_categories_are_split_between_their_clusters():
    random = np.random.default_rng(0)
    codes = random.integers(30, size=2000)
    table = {"c": labels(codes), "y": labels(codes % 2 * 20 + random.integers(20, size=2000), "k")}
    split = nodes_of(fit(table, {**WHOLE_TREE, "max_depth": 1}))[0]["split"]
    sides = sorted(sorted(branch["categories"]) for branch in split["branches"])
    assert sides == [labels(range(0, 30, 2)), labels(range(1, 30, 2))]


@pytest.mark.kernel
def test_boosting_on_a_sketch_gives_each_class_its_own_newton_step():
    x = np.arange(400) % 20
    table = {"x": (x + 0.5).tolist(), "y": labels(x, "k")}
    plain = {**FEW_TREES, "subsample": 1, "colsample": 1, "l2": 1, "encoding": NATIVE}
    stump = answers(fit(table, {**plain, "n_trees": 1, "max_leaves": 2}), table)
    is_left = (stump == stump[0]).all(axis=1)
    assert 0 < is_left.sum() < len(x)
    gradients = np.bincount(x[is_left], minlength=20) - is_left.sum() / 20
    odds = np.exp(0.3 * np.clip(gradients / (is_left.sum() * 19 / 400 + 1), -4, 4))
    assert stump[0] == pytest.approx(odds / odds.sum())
    assert (answers(fit(table, plain), table).argmax(axis=1) == x).all()


def test_a_mostly_empty_table_gets_a_limit_on_leaves_unless_the_caller_lifts_it():
    table = make_table(0, 200, missing=0.8)
    assert fit(table, QUICK).params["max_leaves"] == 14
    assert fit(table, {**QUICK, "max_leaves": None}).params["max_leaves"] is None
    assert fit(make_table(0, 200, missing=0.1), QUICK).params["max_leaves"] is None


def test_the_limit_on_leaves_is_lifted_for_a_table_that_needs_more():
    random, x = np.random.default_rng(0), np.arange(1500) % 250
    table = {"x": (x + 0.5).tolist(), "y": random.normal(size=250)[x].tolist()}
    table["gaps"] = with_holes(random, random.random(len(x)).tolist(), 0.9)
    model = fit(table, QUICK)
    assert model.params["max_leaves"] is None
    assert count_leaves(model) > 4 * len(x) ** 0.5
