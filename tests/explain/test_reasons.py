import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import cattree
from tests.explain.helpers import (
    BOOSTING,
    FEATURES,
    KINDS,
    RAW_TREE,
    TARGETS,
    customers,
    model_of,
)

ROWS = customers(60, 4, unseen=True)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", ["encoded", "boosted_encoded"])
def test_reasons_are_the_contributions_with_combinations_divided(kind, target):
    model = model_of(kind, target)
    found = model.explain(ROWS)
    parts = [[name] for name in FEATURES] + found.combinations
    for at, (row, reasons) in enumerate(zip(ROWS, found.reasons, strict=True)):
        subject = found.predictions[at] if target == "tier" else model.positive_class
        expected = dict.fromkeys(FEATURES, 0.0)
        amounts = found.contributions[at, found.classes.index(subject) if found.classes else 0]
        for names, amount in zip(parts, amounts, strict=True):
            for name in names:
                expected[name] += amount / len(names)
        ranked = sorted(expected, key=lambda name: -abs(expected[name]))
        assert reasons == [
            {"column": name, "value": row[name], "contribution": approx(expected[name])}
            for name in ranked
            if abs(expected[name]) > 1e-12
        ]


@pytest.mark.parametrize("kind", ["binary", "boosted"])
def test_reasons_speak_of_the_positive_class(kind):
    options = {"target": "left", "features": FEATURES, "params": KINDS[kind]}
    flipped = cattree.train(customers(400, 0), positive_class=False, **options)
    usual = model_of(kind, "left").explain(ROWS).reasons
    assert flipped.explain(ROWS).reasons == [
        [reason | {"contribution": approx(-reason["contribution"])} for reason in reasons]
        for reasons in usual
    ]


def test_only_the_five_largest_are_given():
    values = np.random.default_rng(0).integers(2, size=(8, 400))
    table = {f"c{at}": own for at, own in enumerate(values)} | {"y": 1.5 ** np.arange(8) @ values}
    model = cattree.train(table, target="y", params=RAW_TREE)
    (reasons,) = model.explain([{f"c{at}": 1 for at in range(8)}]).reasons
    assert [reason["column"] for reason in reasons] == ["c7", "c6", "c5", "c4", "c3"]


def test_values_are_plain_json_whatever_they_were_sent_as():
    rows = [
        {"user": {"plan": plan}, "day": f"2024-03-0{day}", "y": (plan == "pro") + day * 0.7}
        for plan in ("free", "pro")
        for day in (1, 2)
    ]
    model = cattree.train(rows * 10, target="y", params={**BOOSTING, "colsample": 1})

    def values(data):
        (reasons,) = json.loads(json.dumps(model.explain(data).reasons, allow_nan=False))
        return {reason["column"]: reason["value"] for reason in reasons}

    sent = {"user": {"plan": np.str_("pro")}, "day": date(2024, 3, 2)}
    assert values([sent]) == {"user.plan": "pro", "day": "2024-03-02"}
    assert values([{"user": {"plan": 2**70}}]) == {"user.plan": str(2**70), "day": None}
    frame = pd.DataFrame({"user.plan": [np.nan], "day": pd.to_datetime(["2024-03-02 10:30"])})
    assert values(frame) == {"user.plan": None, "day": "2024-03-02T10:30:00"}
