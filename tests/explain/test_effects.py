"""Effects, against predicting edited rows through the public interface."""

import json
from datetime import UTC, datetime, timedelta
from functools import cache

import joblib
import numpy as np
import pytest
from pytest import approx

import cattree
from cattree.data.reading import read_training
from cattree.learning.folds import held_out_folds
from cattree.limits import Limits
from cattree.params import TrainOptions
from cattree.training import make_problem
from tests.engine.make_stored_models import FOLDER
from tests.explain.helpers import BOOSTING, FEATURES, KINDS, RAW_TREE, TARGETS, customers, predicted
from tests.explain.orders import COLUMNS, orders

PLAIN = ["age", "city", "plan", "region"]  # Nothing is derived from these.
ORDERS = orders(400, 0)


def row_changes(model, rows, effect, edit=lambda value: value):
    """The change [classes, values, rows] when every row gets each value."""
    before, changes = predicted(model.predict(rows)), []
    for value in effect["values"]:
        edited = [row | {effect["column"]: edit(value)} for row in rows]
        changes.append(predicted(model.predict(edited)) - before)
    outputs = [model.classes.index(label) for label in effect["classes"] or ()] or [0]
    return np.moveaxis(changes, 2, 0)[outputs]


def dependence(*arguments, weights=None):
    return np.average(row_changes(*arguments), axis=2, weights=weights)


def held_out(rows, **options):
    options = TrainOptions.model_validate(options)
    table = read_training(rows, options, Limits())
    params = options.params if table.target.classes else options.regression_params()
    (fold,) = held_out_folds(make_problem(table, params), table.examples)
    return [rows[at] for at in fold.test]


def effect_of(model, feature):
    (effect,) = (each for each in model.effects if each["feature"] == feature)
    return effect


def changes_of(model, feature):
    effect = effect_of(model, feature)
    return dict(zip(effect["values"], effect["changes"][0], strict=True))


@cache
def model_of_orders(target):
    params = BOOSTING | {"n_trees": 30, "validation_fraction": 0.15}
    return cattree.train(ORDERS, target=target, features=COLUMNS, params=params)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", ["multiway", "encoded", "boosted_encoded"])
def test_effects_are_the_partial_dependence_of_the_held_out_rows(kind, target):
    rows, params = customers(300, 0), KINDS[kind] | {"validation_fraction": 0.2}
    options = {"target": target, "features": PLAIN, "params": params}
    model, tested = cattree.train(rows, **options), held_out(rows, **options)
    ranked = sorted(filter(model.importances.get, PLAIN), key=model.importances.get, reverse=True)
    assert [effect["column"] for effect in model.effects] == ranked
    for effect in model.effects:
        assert effect["rows"] == len(tested) == model.metrics["held_out"]["rows"]
        assert effect["values"][-1] is None
        assert effect["changes"] == approx(dependence(model, tested, effect), abs=1e-9)


def test_without_held_out_rows_the_training_rows_count_by_their_weights():
    rows = [row | {"w": 1 + at % 5} for at, row in enumerate(customers(24, 0))]
    model = cattree.train(rows, target="spend", features=PLAIN, weight="w", params=RAW_TREE)
    assert len(model.effects) > 1
    for effect in model.effects:
        expected = dependence(model, rows, effect, weights=[row["w"] for row in rows])
        assert (effect["rows"], effect["changes"]) == (24, approx(expected, abs=1e-9))


def test_a_sample_stands_for_a_long_table():
    rows = customers(3000, 0)
    params = BOOSTING | {"n_trees": 20, "validation_fraction": 0.2}
    model = cattree.train(rows, target="spend", features=PLAIN, params=params)
    for effect in model.effects:
        assert effect["rows"] == 64
        changes = row_changes(model, rows, effect)
        standard_errors = changes.std(axis=2) / np.sqrt(effect["rows"])
        assert (abs(effect["changes"] - changes.mean(axis=2)) < 3 * standard_errors).all()


def test_a_date_moves_what_is_derived_from_it():
    start = datetime(2025, 3, 1, tzinfo=UTC)
    minutes = range(0, 24 * 50, 50)
    rows = [{"at": str(start + timedelta(minutes=it)), "y": it // 240 + 0.5} for it in minutes]
    model = cattree.train(rows, target="y", params=RAW_TREE)
    (effect,) = model.effects
    assert (effect["kind"], effect["values"][0]) == ("datetime", start.timestamp())
    expected = dependence(model, rows, effect, lambda it: str(datetime.fromtimestamp(it, UTC)))
    assert effect["changes"] == approx(expected, abs=1e-9)


def test_a_duration_is_in_seconds():
    rows = [{"call": f"PT{minutes}M", "y": minutes / 7} for minutes in range(1, 21)]
    model = cattree.train(rows, target="y", params=RAW_TREE)
    (effect,) = model.effects
    assert (effect["kind"], effect["values"]) == ("duration", list(range(60, 1260, 60)))
    assert effect["changes"] == approx(dependence(model, rows, effect, "PT{:.0f}S".format))


def test_a_weekday_has_bars_and_a_gap_has_a_curve():
    days = changes_of(model_of_orders("friday"), "weekday of ordered")
    assert days.pop("Friday") > 0.6
    assert list(days.values()) == approx([-1 / 7] * 6, abs=0.1)

    (gap,) = (each for each in model_of_orders("late").effects[:2] if each["kind"] == "duration")
    assert gap["values"] == [day * 86_400 for day in range(15)]
    assert np.sign(gap["changes"][0]).tolist() == [-1] * 8 + [1] * 7


@pytest.mark.parametrize(("has_score", "tolerance"), [(False, 1e-9), (True, 0.3)])
def test_a_tag_has_the_change_from_lacking_it_to_having_it(has_score, tolerance):
    """It is only an estimate where the trees also read the tag through a score."""
    params = RAW_TREE | {"max_depth": 1, "smoothing": 50}
    stump = cattree.train(ORDERS, target="vip", features=["tags"], params=params)
    model = model_of_orders("vip") if has_score else stump
    effect = effect_of(model, "tags")
    assert (effect["kind"], effect["values"][0]) == ("words", "<b>vip")
    expected = np.ptp(dependence(model, ORDERS, effect | {"values": [[], ["<b>vip"]]}))
    assert effect["changes"][0][0] == approx(expected, rel=tolerance)


def test_the_strongest_words_point_to_their_classes():
    effect = effect_of(model_of_orders("team"), "note")
    assert (effect["kind"], set(effect["values"][:2])) == ("words", {"broken", "invoice"})
    for word, team in (("broken", "repairs"), ("invoice", "billing")):
        changes = np.array(effect["changes"])[:, effect["values"].index(word)]
        assert effect["classes"][changes.argmax()] == team
        assert changes.max() > 0.2


def test_a_rate_and_a_median_are_what_changes():
    rows = [{"car": at % 3, "years": 1 + at % 2, "y": at % 3 * 4 + at % 2} for at in range(24)]
    small = BOOSTING | {"min_samples_leaf": 2}
    rates = cattree.train(rows, target="y", exposure="years", params=small | {"loss": "poisson"})
    cars, years = [{"car": row["car"]} for row in rows], [row["years"] for row in rows]
    (effect,) = rates.effects
    assert effect["changes"] == approx(dependence(rates, cars, effect, weights=years))

    params = small | {"quantiles": [0.1, 0.9]}
    quantiles = cattree.train(rows, target="y", features=["car"], params=params)
    (effect,) = quantiles.effects
    assert effect["changes"] == approx(dependence(quantiles, cars, effect))
    assert np.ptp(effect["changes"]) > 1


def test_effects_stay_small_whatever_the_table():
    random = np.random.default_rng(0)
    table = {f"x{at}": random.normal(size=2000) for at in range(12)}
    shops = np.minimum(random.geometric(0.1, 2000), 40)
    y = (sum(table.values()) + shops % 2 * 6).round().clip(0, 7)
    rows = [
        {name: own[at] for name, own in table.items()} | {"shop": f"s{shop}", "y": f"c{y[at]}"}
        for at, shop in enumerate(shops)
    ]
    model = cattree.train(rows, target="y", params=BOOSTING | {"validation_fraction": 0.2})
    assert len(model.effects) == 6
    for effect in model.effects:
        assert np.shape(effect["changes"]) == (3, 16 if effect["kind"] == "numeric" else 10)
    assert {"s1", "s2", "s3"} < set(effect_of(model, "shop")["values"])


@pytest.mark.parametrize(
    "values",
    [[1e308, -1e308], [5e-324, 0.0], [True, False], [None, 1.5], [None, "a"], [[], ["a", "b"]]],
    ids=str,
)
def test_odd_columns_have_effects_that_are_plain_json(values):
    rows = [{"x": value, "y": at == 0} for at, value in enumerate(values)] * 30
    (effect,) = cattree.train(rows, target="y").effects
    assert json.loads(json.dumps(effect, allow_nan=False)) == effect
    assert np.abs(effect["changes"]).max() > 0.3


def test_a_model_without_splits_has_no_effects():
    assert cattree.train([{"x": 1, "y": at % 2} for at in range(20)], target="y").effects == []


def test_threads_change_no_effect():
    options = {"target": "left", "features": FEATURES}
    one, two = (cattree.train(customers(400, 0), **options, params={"threads": n}) for n in (1, 2))
    assert one.effects == two.effects != []


def test_effects_are_saved_and_cannot_be_changed(tmp_path):
    model = model_of_orders("team")
    model.effects[0]["values"].clear()
    model.save(tmp_path / "model")
    assert cattree.load(tmp_path / "model").effects == model.effects
    assert model.effects[0]["values"]


@pytest.mark.parametrize(
    "damage",
    [{"column": "absent"}, {"kind": "new"}, {"classes": None}, {"changes": [[0.0]]}, {"rows": 0}],
    ids=str,
)
def test_a_damaged_effect_is_refused(tmp_path, damage):
    model_of_orders("team").save(path := tmp_path / "model")
    plain = joblib.load(path)
    plain["effects"][0] |= damage
    joblib.dump(plain, path)
    with pytest.raises(cattree.CattreeError, match="effect"):
        cattree.load(path)


def test_a_model_of_the_first_release_has_none():
    assert cattree.load(FOLDER / "format-1-tree.joblib").effects is None
