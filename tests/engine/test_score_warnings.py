"""Each warning fires on a table made for it, in any order, and not on that table's near misses."""

import json
import re
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import cattree
from benchmarks import uses
from tests.engine.helpers import ALGORITHMS, answers, fit, labels, make_table, take

CODES = {
    "maybe_time_ordered",
    "maybe_grouped",
    "maybe_leak",
    "maybe_identifier",
    "no_better_than_constant",
}
N = 600


def doubts(model):
    return {(found.code, found.column) for found in model.warnings if found.code in CODES}


def dates(days):
    return [str(date(2020, 1, 1) + timedelta(int(day))) for day in days]


def with_target(random, signal, n_classes=0, **columns):
    """The target is `signal`, an honest column x and noise. No column's name gives a hint."""
    x, noise = random.normal(size=(2, N))
    y = signal + x + 0.5 * noise
    return {**columns, "x": x.tolist(), "y": labels(y > 0) if n_classes else y.tolist()}


def drifting(random):
    days = np.arange(N) // 2
    return with_target(random, 2 * np.sin(days / 20), a=dates(days))


def drifting_with_busy_fridays(random):
    days = np.arange(N) // 3
    return with_target(random, 2 * np.sin(days / 20) + 5 * (days % 7 == 2), a=dates(days))


def customers(random, n_classes=0):
    ids = np.arange(N) // 6
    return with_target(random, 2 * random.normal(size=N)[ids], n_classes, a=labels(ids))


def numbered_patients(random):
    """Few patients, with numbers for ids, and each with a date of birth and a height."""
    ids = np.arange(N) // 20
    born, height, level = random.normal(size=(3, N))[:, ids]
    columns = {"a": ids.tolist(), "b": dates(born * 3000), "c": height.tolist()}
    return with_target(random, 2 * level, **columns)


def leaked_label(random):
    table = with_target(random, 0, 2)
    return table | {"a": [f"{y}-{random.integers(3)}" for y in ["c00000"] * 6 + table["y"][6:]]}


def leaked_by_missing(random):
    table = with_target(random, -1, 2)
    days = dates(random.integers(900, size=N))
    return table | {
        "a": [d if y > "c00000" else None for d, y in zip(days, table["y"], strict=True)]
    }


def leaked_amount(random):
    table = with_target(random, 0)
    return table | {"a": (np.exp(table["y"]) * random.normal(1, 0.02, N)).tolist()}


def leaked_by_a_tag(random):
    table = with_target(random, 0, 2)
    return table | {"a": [["web", "closed"] if y > "c00000" else ["web"] for y in table["y"]]}


def row_numbers(random):
    table = with_target(random, 0, 2)
    return take(table, np.argsort(table["y"])) | {"a": list(range(N))}


def ids_with_gaps(random):
    ids = 70_000 + np.cumsum(random.integers(1, 6, N))
    return with_target(random, np.arange(N) / 150, a=ids.tolist())


def coin_flips(random):
    return with_target(random, 0, 2) | {"x": random.random(N).tolist()}


FAULTY = {
    drifting: "maybe_time_ordered",
    drifting_with_busy_fridays: "maybe_time_ordered",
    customers: "maybe_grouped",
    numbered_patients: "maybe_grouped",
    leaked_label: "maybe_leak",
    leaked_by_missing: "maybe_leak",
    leaked_amount: "maybe_leak",
    leaked_by_a_tag: "maybe_leak",
    row_numbers: "maybe_identifier",
    ids_with_gaps: "maybe_identifier",
}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("make", [*FAULTY, coin_flips])
def test_each_warning_fires_alone_on_its_table(make, is_shuffled, algorithm):
    table = make(random := np.random.default_rng(0))
    table = take(table, random.permutation(N)) if is_shuffled else table
    expected = (FAULTY[make], "a") if make in FAULTY else ("no_better_than_constant", None)
    assert doubts(fit(table, ALGORITHMS[algorithm])) == {expected}


@pytest.mark.parametrize("make", [drifting, customers, leaked_label, row_numbers])
def test_the_field_in_the_message_ends_the_warning(make):
    table = make(np.random.default_rng(1)) | {"b": [0] * N}
    (warning,) = [found for found in fit(table, ignore=["b"]).warnings if found.code in CODES]
    field = json.loads("{" + re.search(r'set ("\w+": .*?["\]])\.', warning.message)[1] + "}")
    model = fit(table, **{"ignore": ["b"]} | field)
    assert doubts(model) <= {("no_better_than_constant", None)}
    assert "b" not in model.importances


def test_the_advice_suits_a_list_of_features():
    table = customers(np.random.default_rng(1))
    assert 'remove it from "features"' in fit(table, features=["a", "x"]).warnings[-1].message
    table = leaked_label(np.random.default_rng(1))
    assert 'remove "a" from "features"' in fit(table, features=["A", "x"]).warnings[-1].message
    nested = {"o": [{"a": a} for a in table["a"]], "x": table["x"], "y": table["y"]}
    assert '"ignore": ["o.a"]' in fit(nested, features=["o", "x"]).warnings[-1].message
    assert list(fit(nested, features=["o", "x"], ignore=["o.a"]).importances) == ["x"]


def test_a_gain_that_could_be_chance_is_not_blamed_on_the_columns():
    random = np.random.default_rng(0)
    x, groups = random.normal(size=N), np.arange(N) % 3
    table = {"x": x.tolist(), "g": labels(groups), "y": (x * (groups + 0.5)).tolist()}
    (warning,) = fit(table, group="g").warnings
    assert warning.code == "no_better_than_constant"
    assert "is ahead, but with so few groups" in warning.message
    assert "may say little" in fit(coin_flips(random)).warnings[-1].message


ORDINARY = {
    "six summers": lambda r: with_target(
        r, 2 * np.sin((days := r.integers(2200, size=N)) / 365.25 * 2 * np.pi), on=dates(days)
    ),
    "dates that say nothing": lambda r: with_target(r, 0, date=dates(np.arange(N))),
    "a time of day": lambda r: with_target(
        r, np.arange(N) / 150, at=[f"{at // 30:02}:{at % 30:02}:00" for at in range(N)]
    ),
    "busy Fridays": lambda r: with_target(
        r, 5 * (np.arange(N) // 3 % 7 == 2), on=dates(np.arange(N) // 3)
    ),
    "customers who are all alike": lambda r: with_target(r, 0, customer_id=labels(range(100)) * 6),
    "a few regions": lambda r: with_target(r, np.arange(N) % 8, region_id=labels(np.arange(N) % 8)),
    "an age": lambda r: with_target(r, np.arange(N) % 70 / 20, age=(np.arange(N) % 70).tolist()),
    "an id that says nothing": lambda r: with_target(r, 0, id=list(range(N))),
    "prices that all differ": lambda r: with_target(
        r, size := r.normal(size=N), price=(np.exp(size + 14)).astype(int).tolist()
    ),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_a_name_or_a_shape_alone_gives_no_warning(name):
    assert doubts(fit(ORDINARY[name](np.random.default_rng(2)))) == set()


@pytest.mark.parametrize("n_classes", [0, 2])
def test_balanced_or_not_a_model_that_has_learned_gets_no_warning(n_classes):
    params = {"class_weight": "balanced"} if n_classes else {}
    assert doubts(fit(make_table(0, 1500, n_classes), params)) == set()


def test_a_good_measurement_of_a_few_flowers_is_no_leak():
    flowers = load_iris(as_frame=True).frame
    assert doubts(cattree.train(flowers, target="target", task="classification")) == set()


def test_with_balanced_weights_the_order_of_the_answers_is_judged():
    model = fit(coin_flips(np.random.default_rng(3)), {"class_weight": "balanced"})
    assert "AUC" in model.warnings[-1].message
    assert doubts(model) == {("no_better_than_constant", None)}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_checks_change_no_model(algorithm, monkeypatch):
    table = customers(np.random.default_rng(4), 2)
    checked = fit(table, ALGORITHMS[algorithm])
    monkeypatch.setattr("cattree.training.score_warnings", lambda *given: [])
    unchecked = fit(table, ALGORITHMS[algorithm])
    assert doubts(checked) != doubts(unchecked)
    assert (answers(checked, table) == answers(unchecked, table)).all()
    assert checked.metrics == unchecked.metrics


@pytest.mark.parametrize("scale", [1e-100, 1, 1e99])
@pytest.mark.parametrize("n_classes", [0, 2, 40])
def test_empty_columns_and_extreme_numbers_give_finite_figures(n_classes, scale):
    random = np.random.default_rng(5)
    y = labels(random.integers(n_classes, size=90)) if n_classes else random.random(90) * scale
    table = {"day": [None] * 90, "n": [None] * 89 + [1], "big": random.normal(size=90) * 1e300}
    table |= {"w": random.random(90) ** 20 * scale, "y": y}
    model = fit(table, {"pruning": "none"}, types={"day": "datetime"})
    json.dumps(model.metrics, allow_nan=False)
    assert doubts(model) == {("no_better_than_constant", None)}


def test_a_saved_row_index_is_an_identifier(test_data):
    frame = pd.read_csv(test_data / "faults" / "row_number_sorted.csv")
    for rows in (frame, frame.sample(frac=1, random_state=0)):
        assert doubts(cattree.train(rows, target="y")) == {("maybe_identifier", "Unnamed: 0")}


@pytest.mark.parametrize(
    ("name", "role", "code"),
    [("seoul_bikes", "time", "maybe_time_ordered"), ("parkinsons", "group", "maybe_grouped")],
)
def test_a_real_table_without_its_time_or_group_is_warned_of(test_data, name, role, code):
    case = uses.load_case(name)
    column = case.options.pop(role)
    assert doubts(cattree.train(case.train, **case.options)) == {(code, column)}
