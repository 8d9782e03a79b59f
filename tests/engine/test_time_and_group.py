"""No split and no training feature looks ahead in time, or within a group."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from cattree import InputError
from cattree.data.reading import read_training
from cattree.learning.folds import cross_validation, holdout
from cattree.learning.ordered_encoders import OrderedEncoders
from cattree.learning.row_orders import in_time_order
from cattree.limits import Limits
from cattree.params import TrainOptions
from cattree.sklearn import CatTreeClassifier, CatTreeEncoder, CatTreeRegressor
from cattree.training import make_problem
from tests.engine.helpers import ALGORITHMS, answers, fit, labels, make_table, take

ROLES = [{"time": "t"}, {"group": "g"}, {"time": "t", "group": "g"}]
every_role = pytest.mark.parametrize("roles", ROLES, ids=["time", "group", "both"])


def dated_table(seed, n_rows=240, n_classes=2):
    """Rows in no order, with tied times and groups of very different sizes."""
    random = np.random.default_rng(seed)
    table = make_table(seed, n_rows, n_classes, levels=(4, 12))
    table["t"] = random.integers(random.integers(8, 200), size=n_rows).tolist()
    table["g"] = labels((random.random(n_rows) ** 2 * random.integers(12, 80)).astype(int), "g")
    return table


def posed(table, roles, params=None):
    options = TrainOptions.model_validate({"target": "y", **roles, "params": params or {}})
    read = read_training(table, options, Limits())
    return make_problem(read, options.params), in_time_order(read.examples, options.params)


def may_teach(examples):
    """[learner, teacher]: whether a row's features may depend on another's label."""
    allowed = ~np.eye(len(examples.y), dtype=bool)
    if examples.times is not None:
        allowed &= examples.times[None, :] < examples.times[:, None]
    if examples.groups is not None:
        allowed &= examples.groups[None, :] != examples.groups[:, None]
    return allowed


@every_role
@pytest.mark.parametrize("seed", range(12))
def test_no_split_shares_a_group_or_looks_ahead(roles, seed):
    problem, examples = posed(dated_table(seed), roles, {"seed": seed})
    folds = [holdout(problem, examples, "test"), *cross_validation(problem, examples, 10_000)]
    assert len(folds) >= 3
    for train, test in folds:
        assert len(train) and len(test)
        assert may_teach(examples)[np.ix_(test, train)].all()
        if len(roles) == 1 and "time" in roles:
            tied = np.isin(examples.times, examples.times[test])
            assert np.flatnonzero(tied).tolist() == test.tolist()


@pytest.mark.kernel
@every_role
@pytest.mark.parametrize("seed", range(4))
def test_an_encoding_takes_no_label_of_a_later_row_or_of_the_same_group(roles, seed):
    encoding = {
        "columns": ["c1"],
        "combinations": [["c0", "c1"]],
        "encoders": [{"type": "Borders"}],
    }
    problem, examples = posed(dated_table(seed), roles, {"encoding": encoding})

    def encodings(y):
        ordered = OrderedEncoders(problem, problem.params, replace(examples, y=y))
        return np.vstack([*ordered.values(0, 0), *ordered.values(1, 0)])

    before, allowed, n_moved = encodings(examples.y), may_teach(examples), 0
    for teacher in range(0, len(examples.y), 7):
        y = examples.y.copy()
        y[teacher] = 1 - y[teacher]
        moved = (encodings(y) != before).any(axis=0)
        assert not (moved & ~allowed[:, teacher]).any()
        n_moved += moved.sum()
    assert n_moved > 0


@pytest.mark.kernel
@pytest.mark.parametrize("roles", [ROLES[0], ROLES[2]])
def test_encodings_by_time_count_every_row_that_they_may(roles):
    encoding = {"columns": ["c0"], "combinations": [], "encoders": [{"type": "Borders"}]}
    problem, examples = posed(dated_table(5), roles, {"encoding": encoding})
    (found,) = OrderedEncoders(problem, problem.params, examples).values(0, 0)
    category = examples.codes[0]
    counted = may_teach(examples) & (category[None, :] == category[:, None])
    assert found == approx((counted @ examples.y + 0.5) / (counted.sum(axis=1) + 1))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_rows_with_times_may_arrive_in_any_order(algorithm):
    table = {**make_table(1, 300, levels=(4, 70)), "t": list(range(300))}
    shuffled = take(table, np.random.default_rng(0).permutation(300))
    first, second = (fit(rows, ALGORITHMS[algorithm], time="t") for rows in (table, shuffled))
    assert (answers(first, table) == answers(second, table)).all()
    assert first.metrics == second.metrics


@pytest.mark.parametrize("algorithm", ["tree", "boosting"])
def test_the_final_model_has_learned_from_the_latest_rows(algorithm):
    noise = np.random.default_rng(0).normal(size=600)
    table = {"t": list(range(600)), "y": (noise + 10 * (np.arange(600) // 110)).tolist()}
    model = fit(table, {"algorithm": algorithm}, time="t")
    assert model.predict([{"t": 700}]).predictions[0] == approx(50, abs=3)


@pytest.mark.parametrize("algorithm", ["tree", "boosting"])
def test_the_score_is_that_of_new_groups_and_the_group_is_no_feature(algorithm):
    random = np.random.default_rng(2)
    group = np.repeat(np.arange(60), 12)
    trait, level = random.normal(size=(2, 60))[:, group]
    table = {"g": labels(group), "trait": trait.tolist(), "y": level.tolist()}
    shuffled = fit(table, {"algorithm": algorithm}, ignore=["g"])
    grouped = fit(table, {"algorithm": algorithm}, group="g")
    assert shuffled.metrics["held_out"]["rmse"] < 0.4 < 0.8 < grouped.metrics["held_out"]["rmse"]
    assert [column["name"] for column in grouped.columns] == ["trait"]
    assert grouped.predict([{"trait": 0.5}]).warnings == []


def test_with_few_groups_each_is_held_out_in_turn():
    table = {**make_table(0, 200), "g": labels(np.arange(200) % 20)}
    pooled, single = (
        fit(table, params, group="g").metrics["held_out"]
        for params in ({}, {"validation_fraction": 0.15})
    )
    assert (pooled["rows"], single["rows"]) == (200, 30)


@pytest.mark.parametrize("params", [{"algorithm": "boosting"}, {"pruning": "post"}])
def test_one_huge_group_beside_small_ones_is_learned_from(params):
    groups = np.r_[np.zeros(370, int), np.arange(30) % 10 + 1]
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    table = {"g": labels(groups), "x": x.tolist(), "y": (np.sin(3 * x) + noise / 10).tolist()}
    model = fit(table, params, group="g")
    assert 10 <= model.metrics["held_out"]["rows"] <= 30
    assert model.metrics["held_out"]["r2"] > 0.8
    assert model.evaluate(table).metrics["r2"] > 0.8


@pytest.mark.parametrize(("sizes", "n_held_out"), [([70, 70, 70, 2], 72), ([105, 105, 2], None)])
def test_a_last_time_of_very_few_rows_is_not_the_whole_score(sizes, n_held_out):
    table = {**make_table(0, 212), "t": np.arange(len(sizes)).repeat(sizes).tolist()}
    held_out = fit(table, time="t").metrics["held_out"]
    assert (held_out and held_out["rows"]) == n_held_out


def test_the_final_model_takes_no_choices_from_a_fit_on_few_of_the_rows():
    table = {**make_table(0, 120), "t": list(range(120))}
    params = {"algorithm": "boosting", "learning_rate": 0.3, "validation_fraction": 0.8}
    model = fit(table, params, time="t")
    # The measured fit had too few rows to stop early, and so took a fixed number of trees.
    assert model.metrics["held_out"]["rows"] == 96
    assert model.params["early_stopping_rounds"] > 0


@pytest.mark.parametrize(
    ("n_days", "effect", "parts"),
    [
        (300, lambda days: np.zeros(len(days)), set()),
        (300, lambda days: 4 * ((days - days.astype("M8[M]")).astype(int) < 5), {"day"}),
        (1100, lambda days: 4 * (days.astype("M8[M]").astype(int) % 12 == 11), {"month"}),
    ],
    ids=["none", "payday", "december"],
)
def test_a_forecast_uses_only_the_calendar_parts_that_hold_later(n_days, effect, parts):
    days = np.datetime64("2021-01-01") + np.arange(n_days).repeat(2)
    luck = np.random.default_rng(0).normal(size=n_days).repeat(2)
    y = luck + effect(days) + 3 * np.is_busday(days)
    model = fit({"t": days.astype(str).tolist(), "y": y.tolist()}, ALGORITHMS["boosting"], time="t")
    used = {feature.part for feature in model._trained.schema.derived}
    assert used - {"day_of_year"} == {"weekday", *parts}


def test_the_estimators_take_groups():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 5)
    X, y = np.array(labels(groups))[:, None], random.normal(size=40)[groups]
    for estimator, target in ((CatTreeRegressor(), y), (CatTreeClassifier(), y > 0)):
        model = estimator.fit(X, target, groups=groups).model_
        assert model.metrics["held_out"]["split"] == "group"
        assert len(model.columns) == estimator.n_features_in_ == 1
    assert np.ptp(CatTreeEncoder().fit_transform(X, y, groups=groups)) == 0
    assert np.ptp(CatTreeEncoder().fit_transform(X, y)) > 0


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"t": [None, *range(39)]}, {"time": "t"}, "Row 0, column .t.: the time is missing"),
        ({"g": [*range(39), ""]}, {"group": "g"}, "Row 39, column .g.: the group is missing"),
        ({"t": [1, 2] * 20}, {"time": "t"}, "too few different values.*leave out time"),
        ({"g": ["a"] * 40}, {"group": "g"}, "too few different values.*leave out group"),
        ({}, {"time": "g"}, "does not hold dates or numbers"),
        ({}, {"time": "t", "group": "t"}, "cannot be both time and group"),
        ({}, {"group": "g", "features": ["g", "c0"]}, "is the group"),
        ({}, {"time": "when"}, "time names the column .when."),
        ({}, {"time": "t", "params": {"encoding": {"permutations": 2}}}, "must be 1"),
    ],
)
def test_an_unusable_time_or_group_is_refused_with_its_cause(change, options, message):
    with pytest.raises(InputError, match=message):
        fit({**dated_table(0, 40), **change}, **options)


@every_role
@pytest.mark.parametrize("algorithm", ["tree", "boosting"])
@pytest.mark.parametrize("n_rows", [9, 150])
def test_three_times_and_groups_are_enough(roles, algorithm, n_rows):
    thirds = np.arange(n_rows) * 3 // n_rows
    table = {**make_table(3, n_rows), "t": thirds.tolist(), "g": labels(thirds)}
    assert len(answers(fit(table, {"algorithm": algorithm}, **roles), table)) == n_rows
