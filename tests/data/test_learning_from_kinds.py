"""Targets with no noise that only a derived feature can learn."""

import io
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

import cattree

TAGS = [f"tag{number}" for number in range(60)]
ZONES = [timezone(timedelta(hours=hours)) for hours in (-8, 9)]


def moment(chance):
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.randrange(500 * 86_400))


def nested_field(chance):
    user = {"plan": chance.choice(["free", "pro", "team"]), "age": chance.randrange(18, 80)}
    return {"user": user, "y": user["plan"] == "pro"}


def one_tag(chance):
    tags = chance.sample(TAGS, chance.randrange(20))
    return {"tags": tags, "y": "tag41" in tags}


def office_hours(chance):
    local = moment(chance).astimezone(chance.choice(ZONES))
    return {"at": local.isoformat(), "y": 9 <= local.hour < 17}


def weekday(chance):
    day = moment(chance).date()
    return {"ordered": day.isoformat(), "y": day.weekday() == 4}


def long_wait(chance):
    ordered, days = moment(chance).date(), chance.randrange(15)
    return {"ordered": str(ordered), "sent": str(ordered + timedelta(days)), "y": days > 7}


def rows_of(make, count, seed):
    chance = random.Random(seed)
    return [make(chance) | {"noise": chance.random()} for _ in range(count)]


@pytest.mark.parametrize("algorithm", ["tree", "boosting"])
@pytest.mark.parametrize("make", [nested_field, one_tag, office_hours, weekday, long_wait])
def test_default_options_learn_the_target(make, algorithm):
    model = cattree.train(rows_of(make, 700, 0), target="y", params={"algorithm": algorithm})
    later = rows_of(make, 500, 1)
    answers = model.predict(later)
    assert np.mean(np.equal(answers.predictions, [row["y"] for row in later])) >= 0.97
    assert answers.warnings == []
    assert set(model.importances) == {column["name"] for column in model.columns}

    model.save(file := io.BytesIO())
    alone = cattree.load(io.BytesIO(file.getvalue())).predict(later[:3])
    np.testing.assert_allclose(alone.probabilities, answers.probabilities[:3], rtol=1e-6)


@pytest.mark.parametrize(
    ("params", "reported", "is_learned"),
    [
        ({}, ["datetime"], True),
        ({"derive": False}, False, False),
        ({"derive": ["tags"]}, [], False),
        ({"encoding": {"columns": []}}, [], False),
        ({"encoding": {"columns": []}, "derive": ["datetime", "text"]}, ["datetime"], True),
    ],
)
def test_derive_chooses_the_kinds_and_the_params_show_those_used(params, reported, is_learned):
    model = cattree.train(rows_of(weekday, 100, 0), target="y", params=params)
    assert model.params["derive"] == reported
    assert (model.evaluate(rows_of(weekday, 200, 1)).metrics["accuracy"] == 1) == is_learned


def test_in_a_tie_a_columns_own_value_beats_a_derived_one():
    rows = [row | {"z": row["y"]} for row in rows_of(weekday, 100, 0)]
    assert cattree.train(rows, target="y").importances["z"] == 1


def test_a_column_of_ids_that_teaches_nothing_gets_a_warning():
    rows = [row | {"id": f"a{7919 * at % 1000}"} for at, row in enumerate(rows_of(weekday, 100, 0))]
    warnings = cattree.train(rows, target="y").warnings
    assert [found.column for found in warnings if found.code == "mostly_distinct"] == ["id"]
