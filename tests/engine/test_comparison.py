"""Comparing two versions of a model on the same rows."""

import json
from pathlib import Path

import numpy as np
import pytest

import cattree
from benchmarks import tables
from cattree.errors import InputError
from cattree.internal.comparing import Contender, compare
from cattree.internal.serving import ServedModel

STORED = Path(__file__).with_name("models")
TREE = {"algorithm": "tree", "validation_fraction": 0}
STUMP = TREE | {"max_depth": 1}
BOOSTED = {"algorithm": "boosting", "n_trees": 30, "validation_fraction": 0}


def table(n, seed, n_shops=None):
    """`a` and `b` say equally much. With `n_shops`, a shop's rows share their inputs and luck."""
    random = np.random.default_rng(seed)
    shop = np.arange(n) % (n_shops or n)
    a, b, luck = random.normal(size=(3, n_shops or n))[:, shop]
    amount = a + b + 0.5 * luck + 0.1 * random.normal(size=n)
    return {
        "a": a,
        "b": b,
        "shop": [f"shop {each}" for each in shop],
        "day": np.arange(n) // 5,
        "amount": amount,
        "sold": np.where(amount > 0, "yes", "no").tolist(),
        "size": np.select([amount > 1, amount > 0], ["big", "yes"], "no").tolist(),
        "count": random.poisson(np.exp(amount / 2)),
        "w": random.uniform(0.5, 2, n),
    }


TRAINING, ROWS = table(600, 0), table(300, 1)


def trained(target="amount", features=("a", "b"), params=TREE, rows=TRAINING, **fields):
    return cattree.train(rows, target=target, features=list(features), params=params, **fields)


def compared(first, second, rows=ROWS, thresholds=(None, None), **fields):
    pair = map(Contender, (1, 2), map(ServedModel, (first, second)), thresholds)
    return compare(*pair, rows, **fields)


def codes_of(warnings):
    return [(each.code, each.column) for each in warnings]


def mirrored(target, seed, **fields):
    """Two models that are exactly as good: one is to `a` what the other is to `b`."""
    rows = table(200, seed)
    rows["b"] = rows["a"]
    return [trained(target, [name], BOOSTED, rows, **fields) for name in "ab"]


@pytest.mark.parametrize("target", ["amount", "sold"])
def test_equally_good_models_seldom_get_a_verdict(target):
    found = [compared(*mirrored(target, s), table(200, 1000 + s)).comparison for s in range(100)]
    assert all(each.changed > 0 for each in found)
    assert sum(each.better is None for each in found) >= 90


def test_whole_groups_are_resampled():
    samples = [table(300, seed, n_shops=15) for seed in range(100)]
    verdicts = {}
    for blocks, fields in {"group": {"group": "shop"}, "random": {}}.items():
        pair = mirrored("amount", 100, **fields)
        found = [compared(*pair, rows).comparison for rows in samples]
        assert {each.difference["blocks"] for each in found} == {blocks}
        verdicts[blocks] = sum(each.better is not None for each in found)
    assert verdicts["group"] <= 10
    assert verdicts["random"] > 40


def test_a_stump_is_told_from_a_boosted_model_on_telco_churn(test_data):
    churn = tables.load("telco_churn")
    training, rows = churn.fold()
    stump, boosted = (
        cattree.train(training, **churn.options, params=params) for params in (STUMP, BOOSTED)
    )
    assert compared(stump, boosted, rows).comparison.better == 1
    assert compared(boosted, stump, rows).comparison.better == 0


@pytest.mark.parametrize(
    ("target", "params", "fields", "metric"),
    [
        ("sold", {}, {"weight": "w"}, "brier"),
        ("size", {}, {}, "brier"),
        ("amount", {}, {"weight": "w"}, "rmse"),
        ("amount", {"quantiles": [0.1, 0.9]}, {}, "pinball"),
        ("count", {"loss": "poisson"}, {"exposure": "w"}, "deviance"),
    ],
)
def test_figures_are_those_of_an_evaluation(target, params, fields, metric):
    weak = trained(target, ["a"], BOOSTED | params, **fields)
    strong = trained(target, params=BOOSTED | params, **fields)
    found, classes, warnings = compared(weak, strong)
    before, after = (model.evaluate(ROWS).metrics for model in (weak, strong))
    for got, expected in zip(found.metrics, (before, after), strict=True):
        assert got == (pytest.approx(expected) if "exposure" in fields else expected)
    low, high = found.difference["interval"]
    assert found.difference["metric"] == metric
    assert found.difference["value"] == pytest.approx(after[metric] - before[metric])
    assert low < found.difference["value"] < high < 0
    assert (found.better, classes, warnings) == (1, strong.classes, [])
    old, new = (np.array(model.predict(ROWS).predictions) for model in (weak, strong))
    assert found.changed == np.count_nonzero(old != new)
    if classes is None:
        assert found.mean_change == pytest.approx(np.abs(new - old).mean())


def test_a_threshold_changes_answers_but_not_the_loss():
    model = trained("sold", params=BOOSTED)
    found = compared(model, model, thresholds=(None, 0.9)).comparison
    shares = model.predict(ROWS).probabilities[:, 1]
    assert found.changed == np.count_nonzero((shares >= 0.5) & (shares < 0.9)) > 0
    assert found.metrics[1] == model.evaluate(ROWS, threshold=0.9).metrics
    assert (found.difference["interval"], found.mean_change, found.better) == ([0, 0], 0, None)


def test_classes_that_only_one_version_has():
    three = trained("size")
    two = trained("size", rows=TRAINING | {"size": [each.upper() for each in TRAINING["sold"]]})
    for pair, at, thresholds in (((two, three), 0, (0.9, None)), ((three, two), 1, (None, 0.9))):
        found, classes, warnings = compared(*pair, thresholds=thresholds)
        assert sorted(map(str.lower, classes)) == ["big", "no", "yes"]
        assert found.better == 1 - at
        assert found.metrics[1 - at]["brier"] == pytest.approx(
            three.evaluate(ROWS).metrics["brier"]
        )
        said = np.char.lower(two.predict(ROWS, threshold=0.9).predictions)
        assert found.metrics[at]["accuracy"] == pytest.approx(np.mean(said == ROWS["size"]))
        assert f'Version {at + 1} lacks classes that version {2 - at} has: "big"' in str(warnings)
    with pytest.raises(InputError, match='"huge" is no class'):
        compared(two, three, ROWS | {"size": ["huge"] * 300})


def test_another_positive_class():
    first, second = trained("sold"), trained("sold", positive_class="no")
    found, _, (warning,) = compared(first, second)
    assert found.metrics == [each.evaluate(ROWS).metrics for each in (first, second)]
    assert 'is "yes" in version 1, and "no" in version 2' in warning.message


@pytest.mark.parametrize(
    ("first", "second", "metric"),
    [
        ({}, {"loss": "poisson"}, "rmse"),
        ({"loss": "absolute"}, {}, "rmse"),
        ({"loss": "tweedie"}, {"loss": "tweedie", "tweedie_power": 1.2}, "rmse"),
        ({"quantiles": [0.1]}, {"quantiles": [0.9]}, "mae"),
    ],
)
def test_different_losses_are_judged_by_one_metric(first, second, metric):
    pair = [trained("count", params=BOOSTED | each, task="regression") for each in (first, second)]
    found, _, (warning,) = compared(*pair)
    before, after = (each.evaluate(ROWS).metrics[metric] for each in pair)
    assert found.difference["value"] == pytest.approx(after - before)
    assert f"judged by {metric}" in warning.message
    assert ("favours version 2" in warning.message) == (first == {"loss": "absolute"})


def test_one_versions_weights_count_for_both_but_not_its_exposure():
    plain, weighted = trained(), trained(weight="w")
    rows = ROWS | {"w": np.where(ROWS["a"] > 1, 0, ROWS["w"])}
    found, _, warnings = compared(weighted, plain, rows)
    errors = plain.predict(rows).predictions - rows["amount"]
    assert found.metrics[1]["mae"] == pytest.approx(np.average(abs(errors), weights=rows["w"]))
    assert found.metrics[0] == weighted.evaluate(rows).metrics
    assert codes_of(warnings) == [("versions_differ", "w")]

    params = BOOSTED | {"loss": "poisson"}
    pair = trained("count", params=params, exposure="w"), trained("count", params=params)
    for metrics, model in zip(compared(*pair).comparison.metrics, pair, strict=True):
        assert metrics == pytest.approx(model.evaluate(ROWS).metrics)


def test_warnings_name_the_version_that_read_the_column():
    pair = trained(features=["a"]), trained()
    rows = {"a": ROWS["a"], "amount": [None, *ROWS["amount"][1:]]}
    found, _, warnings = compared(*pair, rows)
    assert codes_of(warnings) == [("missing_target", "amount"), ("absent_column", "b")]
    assert warnings[1].message.startswith("Version 2: ")
    assert found.metrics[0]["rows"] == 299
    with pytest.raises(InputError, match=r"absent_column.*version 2"):
        compared(*pair, rows, strict=True)


@pytest.mark.parametrize(("role", "column"), [("group", "shop"), ("time", "day")])
def test_rows_without_their_group_or_time(role, column):
    pair = trained(features=["a"]), trained(**{role: column})
    assert compared(*pair).comparison.difference["blocks"] == role
    rows = {name: ROWS[name] for name in ("a", "b", "amount")}
    found, _, warnings = compared(*pair, rows)
    assert (found.difference["blocks"], found.better) == ("random", 1)
    assert codes_of(warnings) == [("absent_column", column)]
    with pytest.raises(InputError, match="absent_column"):
        compared(*pair, rows, strict=True)


def test_few_rows_or_one_group_give_no_verdict():
    pair = trained(params=STUMP), trained(group="shop")
    alike = [{"a": 2.0, "b": 2.0, "amount": 4.0, "shop": at} for at in range(50)]
    assert compared(*pair, alike).comparison.better == 1
    for rows in (alike[:1], alike[:9], [row | {"shop": 0} for row in alike]):
        found = compared(*pair, rows).comparison
        assert (found.difference["interval"], found.better) == (None, None)


@pytest.mark.parametrize("other", [{"target": "amount"}, {"task": "classification"}])
def test_another_target_or_task_is_refused(other):
    first, second = trained("count", task="regression"), trained(**{"target": "count"} | other)
    with pytest.raises(InputError, match='Version 1 predicts "count" by regression') as refusal:
        compared(first, second)
    assert refusal.value.code == "not_comparable"


@pytest.mark.parametrize("name", ["boosted-two-classes", "boosted-regression", "multiway-tree"])
def test_a_model_of_the_first_release(name):
    old, new = (cattree.load(STORED / f"format-{n}-{name}.joblib") for n in (1, 2))
    rows = json.loads((STORED / f"format-1-{name}.json").read_text())["rows"]
    answers = old.predict(rows).predictions
    rows = [row | {old.target: answer} for row, answer in zip(rows, answers, strict=True)]
    found = compared(old, new, rows).comparison
    assert found.metrics == [each.evaluate(rows).metrics for each in (old, new)]
