"""POST /compare, and the warning about a version that is unlike the one being served."""

import json

import pytest
from pydantic import TypeAdapter

from cattree_service.api.compare import CompareAnswer
from cattree_service.client import Client, Comparison
from cattree_service.jobs.succession import unlike_served
from tests.support.churn import churn_rows
from tests.support.command import cattree, error_of, output_of

TRAINING, ROWS = churn_rows(600), churn_rows(300, seed=1)
BOOSTED = {"algorithm": "boosting", "n_trees": 40}


@pytest.fixture(scope="module")
def client(server):
    """Version 1 is being served, 2 is far better, and 3 predicts something else."""
    server.train("rivals", TRAINING, features=["age"], params=BOOSTED)
    with Client(server.url) as client:
        client.set_alias("rivals", "production", 1, threshold=0.7)
        server.train("rivals", TRAINING, params=BOOSTED)
        server.train("rivals", TRAINING, "age", params=BOOSTED)
        yield client


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "rows.json").write_text(json.dumps(ROWS))
    return path


def test_rows_a_large_body_and_a_dataset_get_one_answer(server, client, file):
    body = json.dumps({"model": "rivals", "versions": ["production", 2], "rows": ROWS})
    headers = {"Content-Type": "application/json"}
    light, heavy = (
        server.http.post("/compare", content=text, headers=headers)
        for text in (body, body.ljust(2**21))
    )
    for shape in (CompareAnswer, Comparison):
        assert light.json().keys() == shape.__annotations__.keys()
    TypeAdapter(CompareAnswer).validate_json(light.content, strict=True, extra="forbid")
    answer = client.compare("rivals", versions=("production", 2), dataset=client.upload(file)["id"])
    assert light.json() == heavy.json() == answer
    assert (answer["better"], answer["rows"], answer["warnings"]) == (2, 300, [])
    assert client.compare("rivals", ROWS, versions=[2, 1])["better"] == 2


@pytest.mark.parametrize(("own", "used"), [(None, [0.7, None]), (0.2, [0.2, 0.2])])
def test_each_version_answers_as_it_would_alone(client, own, used):
    versions = ["production", 2]
    answer = client.compare("rivals", ROWS, versions=versions, threshold=own)
    assert [side.get("threshold") for side in answer["versions"]] == used
    for side, version in zip(answer["versions"], versions, strict=True):
        alone = client.evaluate("rivals", ROWS, version=version, threshold=own)
        assert (side["version"], side["metrics"]) == (alone["version"], alone["metrics"])
    old, new = (client.predict("rivals", ROWS, version=v, threshold=own) for v in versions)
    pairs = zip(old["predictions"], new["predictions"], strict=True)
    assert answer["changed"] == sum(before != after for before, after in pairs)


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"versions": [1, "latest"]}, 422, "not_comparable"),
        ({"versions": [1, 9]}, 404, "unknown_version"),
        ({"versions": [1]}, 422, "invalid_request"),
        ({"versions": [1, 2, 2]}, 422, "invalid_request"),
        ({"version": 1}, 422, "invalid_request"),
        ({"versions": [3, 3], "threshold": 0.5}, 422, "invalid_params"),
        ({"rows": []}, 422, "no_rows"),
        ({"rows": [{"age": 3}]}, 422, "unknown_column"),
        ({"rows": None, "dataset": "absent"}, 404, "unknown_dataset"),
    ],
)
def test_refusals(server, client, fields, status, code):
    body = {"model": "rivals", "versions": [1, 2], "rows": ROWS} | fields
    answer = server.http.post("/compare", json=body)
    assert (answer.status_code, answer.json()["code"]) == (status, code)


def test_the_limits_and_keys_of_an_evaluation_hold(guarded):
    body = {"model": "churn", "versions": [1, 1], "rows": ROWS[:100]}
    assert guarded.http.post("/compare", json=body).json()["changed"] == 0
    answer = guarded.http.post("/compare", json=body | {"rows": ROWS[:101]})
    assert answer.json()["code"] == "limit_exceeded"
    answer = guarded.http.post("/compare", json=body, headers={"X-API-Key": "the-predict-key"})
    assert answer.status_code == 403


def test_the_command(server, client, file):
    def run(*flags):
        return cattree("compare", file, "--model", "rivals", "--url", server.url, *flags)

    expected = client.compare("rivals", ROWS, versions=["production", 2])
    assert json.loads(output_of(run("--versions", "production", 2, "--json"))) == expected
    printed = output_of(run("--versions", "production", 2))
    assert f"{expected['changed']} of 300 predictions changed." in printed
    assert printed.endswith("Version 2 is better.\n")
    assert "cannot tell" in output_of(run("--versions", 2, 2))
    assert 'version 3 predicts "age"' in error_of(run())


def unlike(job):
    found = [each for each in job["warnings"] if each["code"] == "unlike_previous_version"]
    return {each["column"]: each["message"] for each in found}


def test_a_job_warns_of_what_differs_from_the_version_being_served(server):
    def train(rows=TRAINING, **fields):
        return server.train("successors", rows, params=BOOSTED, **fields)

    assert unlike(train()) == {}
    assert unlike(train(churn_rows(600, seed=2))) == {}
    server.http.put("/models/successors/aliases/production", json={"version": 1})

    job = train(ignore=["plan"], types={"age": "categorical"})
    found = unlike(job)
    assert found.keys() == {"plan", "age", None}
    assert "categorical here, but numeric in version 1" in found["age"]
    assert "clearly worse than that of version 1" in found[None]
    assert unlike(server.http.get("/models/successors/versions/latest").json()) == found

    found = unlike(train([row | {"y": "gone" if row["y"] else False} for row in TRAINING]))
    assert found.keys() == {"y"}
    assert found["y"].endswith('New: "gone". Gone: true.')
    assert "positive class is false here" in unlike(train(positive_class=False))["y"]


def test_a_job_warns_of_another_exposure(server):
    rows = [{"x": n % 17, "years": 1 + n % 3, "y": (n * 7) % 23} for n in range(100)]

    def train(**fields):
        options = {"features": ["x"], "params": {"loss": "poisson"}}
        return unlike(server.train("exposed", rows, **options, **fields))

    train(exposure="years")
    assert train(exposure="years") == {}
    assert 'is none here, but column "years" in version 2' in train()["years"]
    assert 'is column "years" here, but none in version 3' in train(exposure="years")["years"]


def summary(rmse, margin=1.1, mae=1.0, n_columns=0, **params):
    """With no `margin`, that of a version of release 0.1.0."""
    scores = {"rows": 100, "rmse": rmse, "mae": mae}
    if margin:
        intervals = {name: [scores[name] / margin, scores[name] * margin] for name in scores}
        scores |= {"split": "random", "intervals": intervals, "baseline": {"rmse": 9, "mae": 9}}
    return {
        "target": "y",
        "task": "regression",
        "classes": None,
        "positive_class": None,
        "columns": [{"name": f"x{at}", "type": "numeric"} for at in range(n_columns)],
        "params": params,
        "metrics": {"held_out": scores},
    }


@pytest.mark.parametrize(
    ("new", "served", "n_warnings"),
    [
        (summary(2.6), summary(2), 1),
        (summary(2.3), summary(2), 0),
        (summary(2), summary(4), 0),
        (summary(2.6), summary(2, margin=None), 1),
        (summary(2.3), summary(2, margin=None), 0),
        (summary(0.002), summary(0.001), 0),
        (summary(4, loss="absolute"), summary(2), 0),
        (summary(4, mae=2, loss="absolute"), summary(2), 1),
        (summary(4), summary(2) | {"metrics": {"held_out": None}}, 0),
        (summary(4), summary(2) | {"target": "z"}, 1),
        (summary(2, n_columns=3), summary(2), 0),
        (summary(2), summary(2, n_columns=500), 21),
    ],
)
def test_what_counts_as_unlike(new, served, n_warnings):
    assert len(unlike_served(new, served, 1)) == n_warnings
