"""Losses against finite differences, Newton trees against a twin, and the scorer against a walk."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from pytest import approx
from scipy.special import softmax

from cattree.losses.links import IDENTITY
from cattree.scoring.walk import add_leaf_values
from tests.engine.helpers import (
    FEW_TREES,
    MODES,
    NATIVE,
    answers,
    children_of,
    count_leaves,
    fit,
    labels,
    make_table,
    nodes_of,
    records,
    split_table,
)
from tests.engine.twin import mix_of_leaves, outputs_of, walk

pytestmark = pytest.mark.kernel

PLAIN = {**FEW_TREES, "subsample": 1, "colsample": 1, "max_bins": 10_000, "encoding": NATIVE}
every_task = pytest.mark.parametrize("n_classes", [0, 2, 5])


def newton_gain(left, descents, hessians, weights, l2):
    def score(rows):
        return descents[rows].sum() ** 2 / (hessians[rows].sum() + l2)

    return (score(left) + score(~left) - score(slice(None))) / weights.sum()


def best_newton_gain(x, descents, hessians, weights, l2, floor):
    lacking = np.isnan(x)
    cuts = [x <= low for low in np.unique(x[~lacking])[:-1]]
    lefts = [lacking, *cuts, *(cut | lacking for cut in cuts)]
    allowed = [left for left in lefts if min(weights[left].sum(), weights[~left].sum()) >= floor]
    return max(newton_gain(left, descents, hessians, weights, l2) for left in allowed)


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("missing", [0, 0.2])
def test_each_tree_takes_the_best_newton_splits_and_steps(n_classes, missing):
    table = make_table(1, 600, n_classes, levels=(), numbers=(40,), missing=missing)
    limits = {"max_depth": 3, "max_leaves": None, "min_samples_leaf": 8}
    model = fit(table, {**PLAIN, **limits, "n_trees": 4, "l2": 2})
    x, weights = np.array(table["x0"], float), np.array(table["w"])
    y, scores = outputs_of(table["y"])[:, -1], np.full(600, model.tree()["offset"][-1])
    for nodes in (nodes_of(model, index) for index in range(4)):
        fitted = 1 / (1 + np.exp(-scores)) if n_classes else scores.copy()
        descents = weights * (y - fitted)
        hessians = weights * (fitted * (1 - fitted) if n_classes else 1)
        reached = np.zeros((len(nodes), 600), bool)
        for at, row in enumerate(records(table)):
            reached[[node["id"] for node, _ in walk(nodes, row)], at] = True
        assert len(nodes) > 5
        for node, own in zip(nodes, reached, strict=True):
            sums = descents[own], hessians[own], weights[own]
            assert node["weight"] == approx(weights[own].sum())
            if node["split"]:
                best = best_newton_gain(x[own], *sums, 2, 8)
                left = reached[children_of(nodes, node)[0]["id"], own]
                assert newton_gain(left, *sums, 2) == approx(best, 1e-4)
                # The gain that is reported comes from the rounded gradients.
                assert node["split"]["gain"] == approx(best, rel=3e-3, abs=1e-5)
            else:
                step = 0.3 * sums[0].sum() / (sums[1].sum() + 2)
                assert node["value"][-1] == approx(step, abs=1e-6)
                scores[own] += step


@pytest.mark.parametrize("like", ["low", "high"])
@pytest.mark.parametrize("values", [(1, 2), ("a", "b")])
def test_missing_values_learn_a_direction(like, values):
    table = {"x": [*values, None] * 50, "y": ["low", "high", like] * 50}
    model = fit(table, {**PLAIN, "max_leaves": 2})
    assert model.predict({"x": [*values, None]}).predictions == ["low", "high", like]


@every_task
@pytest.mark.parametrize("max_leaves", [2, 30, 300])
def test_the_scorer_equals_a_plain_walk_of_the_trees(n_classes, max_leaves):
    shape = {"levels": (3, 20, 300), "numbers": (5, 5000), "missing": 0.1}
    table, new = split_table(make_table(2, 2300, n_classes, **shape), 2000)
    new["c1"][::9] = ["never seen"] * len(new["c1"][::9])
    limits = {"max_leaves": max_leaves, "max_depth": None, "min_samples_leaf": 1}
    model = fit(table, {**PLAIN, **limits, "subsample": 0.7})
    trees = [nodes_of(model, index) for index in range(8)]
    walked = [sum(mix_of_leaves(nodes, row) for nodes in trees) for row in records(new)]
    scores = np.array(walked) + model.tree()["offset"]
    assert answers(model, new) == approx(softmax(scores, axis=1) if n_classes else scores)
    by_jumps = [answers(model, records(new)[start : start + 10]) for start in range(0, 300, 10)]
    assert np.array_equal(np.concatenate(by_jumps), answers(model, new))


@every_task
@pytest.mark.parametrize("mode", MODES)
def test_ranks_looked_up_by_category_give_exactly_what_the_encodings_do(n_classes, mode):
    table, new = split_table(make_table(6, 1800, n_classes, (3, 20, 300), missing=0.1), 1500)
    new["c2"][::7] = ["never seen"] * len(new["c2"][::7])
    encoding = {"columns": ["c1", "c2"], "combinations": [["c0", "c2"], ["c1", "x0"]]}
    model = fit(table, {**FEW_TREES, "n_trees": 11, "encoding": encoding})
    predictor = replace(model._trained.predictor, link=IDENTITY)
    for n_rows in (1, 3, 300):
        codes, _ = model._schema.read(records(new)[:n_rows])
        walked = np.tile(predictor.base, (n_rows, 1))
        add_leaf_values(*predictor.forest[:4], predictor.encoders.features(codes, mode), walked)
        assert (predictor.predict(codes, mode) == walked).all()


def test_the_scorer_handles_more_thresholds_than_a_byte_holds():
    table = make_table(3, 3000, 0, levels=(), numbers=(10**6,), missing=0.05)
    model = fit(table, {**PLAIN, "n_trees": 60, "max_leaves": 40, "min_samples_leaf": 1})
    splits = [node["split"] for index in range(60) for node in nodes_of(model, index)]
    thresholds = {split["threshold"] for split in splits if split}
    assert len(thresholds) > 600
    rows = [{"x0": value} for value in [None, -1e9, 1e9, *thresholds, *table["x0"][:500]]]
    assert (answers(model, rows) == np.vstack([answers(model, [row]) for row in rows])).all()


@every_task
def test_each_tree_lowers_the_training_loss(n_classes):
    table, key = make_table(4, 500, n_classes), "log_loss" if n_classes else "rmse"
    models = [fit(table, {**PLAIN, "n_trees": n_trees}) for n_trees in range(1, 7)]
    losses = [model.evaluate(table).metrics[key] for model in models]
    assert all(later < earlier for earlier, later in pairwise(losses))


@every_task
@pytest.mark.parametrize("mode", ["SkipTest", "FullTest"])
def test_early_stopping_keeps_the_best_number_of_trees(n_classes, mode):
    table, rows = split_table(make_table(5, 700, n_classes, (4, 9, 60), missing=0.1), 400)
    encoding = {"columns": ["c2"], "combinations": [["c0", "c1"]], "counter_mode": mode}
    params = {**FEW_TREES, "n_trees": 500, "early_stopping_rounds": 7, "encoding": encoding}
    model = fit(table, params, validation_rows=rows)
    key, curve = "log_loss" if n_classes else "rmse", model._trained.diagnostics["curve"]
    n_trees = model.tree()["n_trees"]
    assert model.params["n_trees"] == n_trees == np.argmin(curve) + 1 < 100
    assert len(curve) >= n_trees + 7
    assert model.metrics["validation"][key] == approx(model.evaluate(rows).metrics[key])
    # While boosting, the validation rows are binned, so one within a gap may take the other side.
    assert model.metrics["validation"][key] == approx(min(curve), rel=0.02)


def test_limits_on_each_tree_hold(monkeypatch):
    # The limits are on the sample that a tree grows on, whose weights the recount replaces.
    monkeypatch.setattr("cattree.fitting.recount", lambda problem, fit, examples: fit)
    table = make_table(6, 1000, 2, levels=(5,) * 4, numbers=(50,) * 4)
    limits = {"max_leaves": 7, "min_samples_leaf": 40, "subsample": 0.5, "colsample": 0.25}
    model = fit(table, {**PLAIN, **limits})
    assert max(count_leaves(model, index) for index in range(8)) == 7
    for nodes in (nodes_of(model, index) for index in range(8)):
        assert min(node["weight"] for node in nodes) >= 40
        assert nodes[0]["weight"] == approx(sum(table["w"]) / 2, rel=0.15)
        assert len({node["split"]["feature"] for node in nodes if node["split"]}) <= 2


def test_balanced_classes_lift_a_rare_one():
    table = {"x": [0, 1] * 200, "y": labels([0] * 360 + [1] * 40)}
    assert answers(fit(table, PLAIN), table)[:, 1] == approx(0.1)
    assert answers(fit(table, {**PLAIN, "class_weight": "balanced"}), table)[:, 1] == approx(0.5)
