from functools import partial
from itertools import combinations
from math import comb

import numpy as np
import pytest

import cattree
from tests.explain.helpers import (
    BOOSTING,
    FEATURES,
    KINDS,
    NATIVE,
    RAW_TREE,
    TARGETS,
    answers_of,
    customers,
    model_of,
    next_node,
    predicted,
    score_of,
    trees_of,
)

pytestmark = pytest.mark.kernel
ROWS = [*customers(300, 1, unseen=True), dict.fromkeys(FEATURES)]


def assert_adds_up(model, rows, **options):
    found = model.explain(rows, **options)
    total = found.base_value + found.contributions.sum(axis=2)
    expected = predicted(model.predict(rows, **options))
    np.testing.assert_allclose(answers_of(total, found.scale), expected, rtol=0, atol=1e-9)
    np.testing.assert_array_equal(predicted(found), expected)
    return found


def brute_force(model, row, players):
    """Shapley's formula over every coalition. Outside it, a split shares the row out."""
    trees, encoding = trees_of(model), model.encode([row])

    def choose(coalition, split):
        if split.get("columns", [split["feature"]])[0] not in coalition:
            return "shared"
        if split["kind"] != "encoded":
            return next_node(split, row)
        value = encoding.values[0, encoding.features.index(split["encoding"])]
        return split["branches"][int(value > split["threshold"])]["node"]

    n = len(players)
    coalitions = [frozenset(c) for size in range(n + 1) for c in combinations(players, size)]
    worth = {c: score_of(trees, partial(choose, c)) for c in coalitions}
    values = [
        sum((worth[c | {p}] - worth[c]) / (n * comb(n - 1, len(c))) for c in worth if p not in c)
        for p in players
    ]
    return worth[frozenset()], np.transpose(values)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", KINDS)
class TestEveryModel:
    @pytest.mark.parametrize("mode", ["SkipTest", "PrefixTest", "FullTest"])
    def test_base_plus_contributions_is_the_prediction(self, kind, target, mode):
        assert_adds_up(model_of(kind, target), ROWS, counter_mode=mode)

    def test_contributions_are_the_shapley_values(self, kind, target):
        model, rows = model_of(kind, target), ROWS[-6:]
        found = model.explain(rows)
        for row, contributions in zip(rows, found.contributions, strict=True):
            base, expected = brute_force(model, row, found.columns)
            np.testing.assert_allclose(found.base_value, base, atol=1e-10)
            np.testing.assert_allclose(contributions, expected, atol=1e-10)


def test_the_players_are_columns_and_combinations():
    found = model_of("encoded", "tier").explain(ROWS[:2])
    assert found.columns[:5] == FEATURES
    assert found.columns[5:] == [" × ".join(names) for names in found.combinations]
    assert sorted(map(sorted, found.combinations)) == [["age", "region"], ["plan", "region"]]
    assert found.contributions.shape == (2, 3, 7)


def test_the_scales_and_the_first_of_two_logits():
    assert model_of("binary", "left").explain(ROWS[:1]).scale == "probability"
    assert model_of("boosted", "spend").explain(ROWS[:1]).scale == "target"
    found = model_of("boosted", "left").explain(ROWS)
    assert (found.scale, found.paths, found.base_value[0]) == ("logit", None, 0)
    assert not found.contributions[:, 0].any()


def test_a_row_is_explained_alike_alone_in_a_batch_and_on_any_number_of_threads():
    model = model_of("boosted_encoded", "tier")
    together = model.explain(ROWS, threads=2).contributions
    np.testing.assert_array_equal(model.explain(ROWS, threads=1).contributions, together)
    np.testing.assert_array_equal(model.explain([ROWS[280]]).contributions[0], together[280])


@pytest.mark.parametrize("params", [{}, BOOSTING])
@pytest.mark.parametrize("labels", [["a"] * 6, ["a", "b"] * 3, [0.5, 1.5] * 3])
def test_a_model_without_splits(params, labels):
    model = cattree.train({"c": ["x"] * 6, "y": labels}, target="y", params=params)
    assert not assert_adds_up(model, [{"c": "x"}, {}]).contributions.any()
    assert model.importances == {"c": 0}
    assert model.explain([]).contributions.shape[0] == 0


def test_a_path_through_hundreds_of_columns():
    """Each split can set only one row apart, so the tree is a chain."""
    n = 300
    table = {f"c{at:03}": np.arange(n) == at for at in range(n)} | {"y": 1.01 ** np.arange(n)}
    params = {**RAW_TREE, "max_depth": None, "max_leaves": None, "encoding": NATIVE}
    model = cattree.train(table, target="y", params=params)
    rows = [{name: bool(values[at]) for name, values in table.items()} for at in (0, 150)] + [{}]
    found = assert_adds_up(model, rows)
    assert max(len(path["conditions"]) for path in found.paths[2]) > 250


def test_importances_follow_the_gains_and_divide_a_combination_among_its_columns():
    model = model_of("encoded", "left")
    expected = dict.fromkeys(FEATURES, 0.0)
    for node in model.tree()["nodes"]:
        if split := node["split"]:
            for name in (names := split.get("columns") or split["feature"].split(" × ")):
                expected[name] += node["weight"] * split["gain"] / len(names)
    total = sum(expected.values())
    assert model.importances == pytest.approx({name: v / total for name, v in expected.items()})
