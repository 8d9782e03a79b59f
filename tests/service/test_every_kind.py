"""Nested objects, tags, text, dates, durations and amounts, by every way into a prediction."""

import json
import random
from datetime import date, timedelta

import numpy as np
import pytest
import tritonclient.http as triton

from cattree.internal.serving import read_columnar
from tests.service.helpers import scrape

MODEL = "every-way-in"
INFER = f"/v2/models/{MODEL}/infer"
TYPES = {
    "user.plan": "categorical",
    "user.age": "numeric",
    "tags": "tags",
    "note": "text",
    "ordered": "datetime",
    "wait": "duration",
    "total": "numeric",
}
WORDS = ["parcel", "came", "broken", "late", "fine", "box", "été", "箱", 'a "gift"', "}]"]


def orders(count, seed):
    draw, rows = random.Random(seed), []
    for _ in range(count):
        user = {"plan": draw.choice(["free", "pro"]), "age": draw.randrange(18, 70)}
        tags = draw.sample(["vip", "mobile", "new"], draw.randrange(3))
        words = draw.choices(WORDS, k=draw.randrange(7, 12))
        day = date(2026, 1, 1) + timedelta(draw.randrange(300))
        hours, euros = draw.randrange(1, 40), draw.randrange(100, 999)
        signs = [user["plan"] == "pro", user["age"] > 40, "vip" in tags, len(words) > 9]
        signs += [day.weekday() > 3, hours > 20, euros > 500]
        rows.append(
            {
                "user": user,
                "tags": tags,
                "note": " ".join(words),
                "ordered": f"{day}T18:40:00+01:00",
                "wait": f"PT{hours}H",
                "total": f"€1.{euros},50",
                "y": sum(signs),
            }
        )
    return rows


ROWS = orders(150, seed=1)
ROWS[3] |= {"user": None, "tags": None, "note": None, "wait": None}


def value_of(row, name):
    outer, _, inner = name.partition(".")
    return row[outer] and row[outer][inner] if inner else row[outer]


@pytest.fixture(scope="module")
def expected(server):
    """Each row's answer when it is sent alone."""
    params = {"algorithm": "boosting", "n_trees": 40, "early_stopping_rounds": 0}
    server.train(MODEL, orders(500, seed=0), task="regression", params=params)
    importances = server.http.get(f"/models/{MODEL}/versions/1").json()["importances"]
    assert all(importances[name] > 0 for name in TYPES)
    return [server.predict(MODEL, [row])["predictions"][0] for row in ROWS]


def test_a_large_body_gives_the_same_answers_whether_or_not_it_is_read_by_column(server, expected):
    alike = ROWS * 40
    unlike = [{key: value for key, value in row.items() if value is not None} for row in alike]
    bodies = [json.dumps({"model": MODEL, "rows": rows}).encode() for rows in (alike, unlike)]
    escaped = bodies[0].replace(b'"rows"', rb'"r\u006fws"', 1)
    for body, is_by_column in zip([*bodies, escaped], (True, True, False), strict=True):
        assert len(body) > 2**20
        assert bool(read_columnar(body, len(alike), 100, 10**6)) == is_by_column
        assert server.http.post("/predict", content=body).json()["predictions"] == expected * 40


def test_derived_features_are_not_counted_as_input_values(server, expected):
    series = ("cattree_input_values_total", MODEL)
    before = scrape(server)[series]
    assert server.predict(MODEL, ROWS)["predictions"] == expected
    assert scrape(server)[series] - before == len(ROWS) * len(TYPES)


@pytest.mark.parametrize("binary", [False, True], ids=["json", "binary"])
def test_tritonclient_sends_each_kind_under_its_name_in_the_metadata(server, expected, binary):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        metadata = client.get_model_metadata(MODEL)
        assert json.loads(metadata["parameters"]["types"]) == TYPES
        datatypes = {tensor["name"]: tensor["datatype"] for tensor in metadata["inputs"]}
        assert datatypes == dict.fromkeys(TYPES, "BYTES") | {"user.age": "FP64", "total": "FP64"}
        inputs = []
        for name, datatype in (datatypes | {"total": "BYTES"}).items():
            values = [value_of(row, name) for row in ROWS]
            values = [json.dumps(value) if type(value) is list else value for value in values]
            array = np.array(values, float if datatype == "FP64" else object)
            inputs.append(triton.InferInput(name, [len(ROWS)], datatype))
            inputs[-1].set_data_from_numpy(array, binary_data=binary)
        result = client.infer(MODEL, inputs, parameters={"missing_value": "None", "strict": True})
    assert result.as_numpy("predictions").tolist() == expected


def tensors_of(rows):
    return [
        {"name": name, "shape": [len(rows)], "datatype": "BYTES", "data": [r[name] for r in rows]}
        for name in rows[0]
    ]


def test_json_tensors_may_hold_the_objects_and_lists_themselves(server, expected):
    answer = server.http.post(INFER, json={"inputs": tensors_of(ROWS)})
    assert answer.json()["outputs"][0]["data"] == expected


def test_the_tags_in_a_large_tensor_are_not_counted_as_rows(server, expected):
    rows = [{"tags": ["vip"] * 100}] * 2100
    answer = server.http.post(INFER, json={"inputs": tensors_of(rows)})
    assert answer.json()["outputs"][0]["data"] == server.predict(MODEL, rows)["predictions"]
