"""POST /drift, and drift through the client and the command line."""

import json

import pytest
from pydantic import TypeAdapter

from cattree_service.client import Client, Drift
from cattree_service.serving.drift_answer import DriftAnswer
from tests.support.churn import churn_rows
from tests.support.command import cattree, error_of, output_of

ROWS = [
    {**{key: row[key] for key in row.keys() - {"left"}}, "age": 24 * row["age"]}
    for row in churn_rows(200, seed=1)
]


@pytest.fixture(scope="module")
def client(server):
    server.train("stale", churn_rows(600))
    with Client(server.url) as client:
        yield client


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "rows.json").write_text(json.dumps(ROWS))
    return path


def test_rows_a_large_body_and_a_dataset_get_one_answer(server, client, file):
    body = json.dumps({"model": "stale", "rows": ROWS, "threshold": 0.3})
    light, heavy = (
        server.http.post("/drift", content=text, headers={"Content-Type": "application/json"})
        for text in (body, body.ljust(2**21))
    )
    for shape in (DriftAnswer, Drift):
        assert light.json().keys() == shape.__annotations__.keys()
    TypeAdapter(DriftAnswer).validate_json(light.content, strict=True, extra="forbid")
    answer = client.drift("stale", dataset=client.upload(file)["id"])
    assert light.json() == heavy.json() == answer
    assert answer["rows"] == 200
    assert [column["name"] for column in answer["columns"] if column["drifted"]] == ["age"]


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"version": 9}, 404, "unknown_version"),
        ({"rows": []}, 422, "no_rows"),
        ({"rows": [{"age": "old"}]}, 422, "invalid_value"),
        ({"rows": [{"age": 3}], "strict": True}, 422, "strict_violation"),
        ({"rows": None, "dataset": "absent"}, 404, "unknown_dataset"),
    ],
)
def test_refusals(server, client, fields, status, code):
    answer = server.http.post("/drift", json={"model": "stale", "rows": ROWS} | fields)
    assert (answer.status_code, answer.json()["code"]) == (status, code)


def test_the_limits_and_keys_of_an_evaluation_hold(guarded):
    body = {"model": "churn", "rows": ROWS[:100]}
    assert guarded.http.post("/drift", json=body).json()["rows"] == 100
    answer = guarded.http.post("/drift", json=body | {"rows": ROWS[:101]})
    assert answer.json()["code"] == "limit_exceeded"
    answer = guarded.http.post("/drift", json=body, headers={"X-API-Key": "the-predict-key"})
    assert answer.status_code == 403


def test_the_command_takes_a_file_or_live_traffic(server, client, file):
    def run(*arguments):
        return cattree("drift", *arguments, "--model", "stale", "--url", server.url)

    expected = client.drift("stale", ROWS)
    assert json.loads(output_of(run(file, "--json"))) == expected
    first = output_of(run(file)).splitlines()[2]
    assert first.split()[:3] == ["age", f"{expected['columns'][0]['score']:.3f}", "yes"]
    assert expected["columns"][0]["message"] in first
    assert "not both" in error_of(run(file, "--hours", 2))

    assert "too few: 0" in output_of(run())
    client.predict("stale", ROWS)
    assert client.live_drift("stale") == expected
    assert json.loads(output_of(run("--version", 1, "--hours", 2, "--json"))) == expected
