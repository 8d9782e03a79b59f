"""Monotone constraints hold for any row, and are refused where they mean nothing."""

import itertools

import numpy as np
import pytest
from pytest import approx

import cattree
from cattree.errors import InputError
from cattree.learning.monotone_leaves import make_monotone, ordered_pairs
from cattree.scoring.walk import add_leaf_values
from cattree.sklearn import CatTreeClassifier, CatTreeRegressor
from cattree.tree.forest import LEAF, NUMERIC
from tests.engine.helpers import (
    ALGORITHMS,
    FEW_TREES,
    NATIVE,
    WHOLE_TREE,
    labels,
    make_table,
    with_holes,
)
from tests.engine.monotone_sweeps import VARIANTS, random_case, wrong_steps


@pytest.mark.kernel
@pytest.mark.parametrize("variant", range(len(VARIANTS)))
def test_no_sweep_of_a_constrained_column_steps_the_wrong_way(variant):
    n_right = 0
    for seed in (variant, variant + len(VARIANTS)):
        table, options = random_case(seed)
        model = cattree.train(table, **options)
        wrong, right = wrong_steps(model, table, options["params"]["monotone"], seed)
        assert wrong == 0
        n_right += right
    assert n_right > 0  # A pruned tree may not use the columns, but not both trees.


@pytest.mark.parametrize("seed", [0, 6])
def test_the_sweeps_find_wrong_steps_in_a_model_without_constraints(seed):
    table, options = random_case(seed)
    monotone = options["params"].pop("monotone")
    assert wrong_steps(cattree.train(table, **options), table, monotone, seed)[0] > 0


def small_tree(seed):
    """A boosted tree on two categorical and two numeric columns, all with missing values."""
    table = make_table(seed, 300, 0, levels=(3, 4), numbers=(5, 6), missing=0.2)
    params = FEW_TREES | {"n_trees": 1, "max_leaves": 24, "colsample": 1, "encoding": NATIVE}
    return cattree.train(table, target="y", ignore=["w"], params=params)._trained.predictor.forest


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(6))
def test_the_ordered_pairs_are_the_leaves_between_which_a_row_can_step(seed):
    tree, trends = small_tree(seed), np.array([0, 0, 1, -1])
    nodes = tree.nodes
    cuts = [
        nodes["threshold"][(nodes["kind"] == NUMERIC) & (nodes["feature"] == f)] for f in (2, 3)
    ]
    axes = [range(4), range(5), *([*np.unique(own), 1e9] for own in cuts)]
    axes = [[*axis, np.nan] for axis in axes]
    grid = np.array(list(itertools.product(*axes))).T.copy()
    leaves = np.zeros((grid.shape[1], 1))
    add_leaf_values(*tree[:3], np.arange(len(nodes), dtype=float)[:, None], grid, leaves)
    expected = set()
    for feature in (2, 3):
        swept = np.moveaxis(leaves.reshape([len(axis) for axis in axes]), feature, 0)
        swept = swept[:-1][:: trends[feature]].astype(int)
        expected |= set(zip(swept[:-1].flat, swept[1:].flat, strict=True))
    expected = {pair for pair in expected if pair[0] != pair[1]}
    assert expected
    assert set(map(tuple, ordered_pairs(tree, trends))) == expected


@pytest.mark.kernel
@pytest.mark.parametrize("seed", range(6))
def test_pooling_orders_the_leaves_and_gives_each_pool_its_mean(seed):
    tree, trends, random = small_tree(seed), np.array([0, 0, 1, -1]), np.random.default_rng(seed)
    before, weights = (
        random.normal(size=(len(tree.nodes), 2)),
        random.lognormal(0, 3, len(tree.nodes)),
    )
    make_monotone(pooled := tree._replace(values=before.copy()), weights, trends)
    lower, upper = ordered_pairs(tree, trends).T
    assert (pooled.values[lower] <= pooled.values[upper]).all()
    for old, new in zip(before.T, pooled.values.T, strict=True):
        means = [np.average(old[new == value], weights=weights[new == value]) for value in new]
        assert new == approx(means)
    make_monotone(again := tree._replace(values=pooled.values.copy()), weights, trends)
    assert (again.values == pooled.values).all()


@pytest.mark.parametrize("seed", range(12))
def test_a_tree_is_monotone_for_every_row_that_it_shares(seed):
    """For half of c0, y ignores x0 but falls with columns that go with it: Simpson's paradox."""
    random, names = np.random.default_rng(seed), ["x0", "x1", "x2", "c0", "c1"]
    codes = (random.random(300) * 3 + random.random((5, 300)) * 3).astype(int)
    codes[3] = random.integers(6, size=300)
    y = 6 * (codes[0] - 2.5) * (codes[3] % 2) - codes[2] - codes[4] + random.normal(size=300)
    columns = [*codes[:3].tolist(), *map(labels, codes[3:])]
    axes = [[*range(6), None]] * 3 + [[*labels(range(6)), "unseen", None]] * 2
    rate = 0.15 * (seed % 2)
    table = {name: with_holes(random, own, rate) for name, own in zip(names, columns, strict=True)}
    monotone = {"x0": "increasing"} | ({"x1": "increasing"} if seed % 3 else {})
    params = WHOLE_TREE | {"monotone": monotone, "max_leaves": 60, "missing": "auto"}
    params |= [{}, {"split": "multiway"}, {"encoding": {"columns": ["c1"]}}][seed // 4]
    model = cattree.train(table | {"y": y}, target="y", params=params)
    grid = dict(zip(names, map(list, zip(*itertools.product(*axes), strict=True)), strict=True))
    answers = np.reshape(model.predict(grid).predictions, [len(axis) for axis in axes])
    for axis in range(len(monotone)):
        assert np.diff(answers.take(range(6), axis), axis=axis).min() > -1e-12


def simpsons_rows():
    """y rises with x in each kind, but the kind with the higher y gets rarer."""
    cells = [(0, "a", 10.0, 90), (0, "b", 0.0, 10), (1, "a", 11.0, 10), (1, "b", 1.0, 90)]
    cells += [(2, "a", 200.0, 90), (2, "b", 10.0, 10), (3, "a", 900.0, 10), (3, "b", 890.0, 90)]
    return [{"x": x, "kind": kind, "y": y} for x, kind, y, count in cells for _ in range(count)]


def test_a_true_constraint_leaves_known_rows_alone_and_still_holds_for_shared_ones():
    rows, params = simpsons_rows(), WHOLE_TREE | {"monotone": {"x": "increasing"}}
    model = cattree.train(rows, target="y", task="regression", params=params)
    assert model.predict(rows).predictions == approx([row["y"] for row in rows])
    for kind in (None, "unseen"):
        answers = model.predict([{"x": x, "kind": kind} for x in range(4)]).predictions
        assert answers == approx([5, 6, 105, 895])


def test_true_constraints_cost_a_tree_under_one_percent_among_many_smooth_effects():
    random = np.random.default_rng(0)
    table = dict(zip("abcde", random.random((5, 8000)), strict=True))
    a, b, c, d, e = table.values()
    table["y"] = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d - 5 * e
    table["y"] += random.normal(size=8000)
    train = {name: values[:2000] for name, values in table.items()}
    test = {name: values[2000:] for name, values in table.items()}

    def rmse(monotone):
        params = {"monotone": monotone, "validation_fraction": 0}
        return cattree.train(train, target="y", params=params).evaluate(test).metrics["rmse"]

    assert rmse({"d": "increasing", "e": "decreasing"}) < 1.01 * rmse({})


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_column_that_only_goes_the_wrong_way_is_not_split_on(algorithm):
    table = {"x": np.arange(200.0), "y": -np.arange(200.0)}
    params = {"algorithm": algorithm, "monotone": {"x": "increasing"}}
    params |= {"n_trees": 1} if algorithm == "boosting" else {}
    model = cattree.train(table, target="y", params=params)
    assert (model._trained.predictor.forest.nodes["kind"] == LEAF).all()


@pytest.mark.parametrize(
    ("monotone", "kept"),
    [
        ({"end": "increasing"}, True),
        ({"end": "increasing", "start": "decreasing"}, True),
        ({"end": "increasing", "start": "increasing"}, False),
    ],
)
def test_a_gap_stays_unless_its_two_dates_pull_it_both_ways(monotone, kept):
    random = np.random.default_rng(0)
    start, days = (
        np.datetime64("2020-01-01") + random.integers(900, size=300),
        random.integers(9, size=300),
    )
    table = {"start": start, "end": start + days, "y": days + 0.5}
    model = cattree.train(table, target="y", params={"monotone": monotone})
    assert (model.metrics["held_out"]["rmse"] < 0.5) == kept


@pytest.mark.parametrize(
    ("options", "params", "cause"),
    [
        ({}, {"monotone": {"x9": "increasing"}}, 'names "x9", which is not a feature'),
        ({"weight": "w"}, {"monotone": {"w": "increasing"}}, "not a feature"),
        ({}, {"monotone": {"c0": "increasing"}}, "which is categorical.*declare it so in types"),
        ({}, {"monotone": {"x0": 1}}, "monotone.x0: .*'increasing' or 'decreasing'"),
        ({}, {"monotone_constraints": [1, 0]}, "use params.monotone"),
        ({"target": "c0"}, {"monotone": {"x0": "increasing"}}, '"c0" has 3 classes'),
        (
            {},
            {"monotone": {"x0": "increasing"}, "encoding": {"combinations": [["c0", "x0"]]}},
            "'x0' is in both monotone and encoding",
        ),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused_by_its_cause(options, params, cause):
    with pytest.raises(InputError, match=cause):
        cattree.train(make_table(0, 40), **{"target": "y"} | options, params=params)


def test_the_estimators_take_constraints_by_column_name():
    x = np.linspace(0, 9, 300)[:, None]
    params = {"monotone": {"x0": "decreasing"}}
    y = np.cos(x[:, 0]) - x[:, 0] / 4
    values = CatTreeRegressor(params=params).fit(x, y).predict(x)
    classifier = CatTreeClassifier(params=params).fit(x, np.where(y > -1, "yes", "no"))
    for answers in (values, classifier.predict_proba(x)[:, 1]):
        assert np.diff(answers).max() <= 0 < answers[0] - answers[-1]
