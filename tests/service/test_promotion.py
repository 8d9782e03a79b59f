"""An alias's threshold, a version's metadata and source, and a model's history."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from importlib.metadata import version as release_of

import pytest

from cattree_service.client import Client, ServiceError
from tests.service.helpers import assert_problem, submit, upload
from tests.support import onnx_runtime, sql_engines
from tests.support.churn import churn_rows
from tests.support.command import cattree, error_of, output_of

ROWS = churn_rows(200)


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        for _ in range(2):
            client.train("cut", ROWS, target="y", params={"algorithm": "boosting", "n_trees": 5})
        yield client


@pytest.fixture(scope="module")
def cut(client):
    """A threshold that changes some answers, with the answers that it gives."""
    plain = client.predict("cut", ROWS, version=1)
    chances = [row[1] for row in plain["probabilities"]]
    threshold = (min(chances) + min(each for each in chances if each > min(chances))) / 2
    expected = [chance >= threshold for chance in chances]
    assert expected != plain["predictions"]
    assert "threshold" not in plain
    client.set_alias("cut", "production", 1, threshold=threshold)
    return threshold, expected


def put_alias(server, model, alias, request_id="move", **body):
    path = f"/models/{model}/aliases/{alias}"
    return server.http.put(path, json=body, headers={"X-Request-ID": request_id})


@pytest.mark.parametrize("version", [None, "production"])
def test_every_route_that_answers_through_an_alias_uses_its_threshold(server, client, cut, version):
    threshold, expected = cut
    for ask in (client.predict, client.explain):
        answer = ask("cut", ROWS, version=version)
        assert (answer["threshold"], answer["predictions"]) == cut

    scores = client.evaluate("cut", ROWS, version=version)
    right = sum(row["y"] == each for row, each in zip(ROWS, expected, strict=True)) / len(ROWS)
    assert (scores["threshold"], scores["metrics"]["accuracy"]) == (threshold, pytest.approx(right))

    inputs = [
        {"name": name, "shape": [len(ROWS)], "datatype": kind, "data": [row[name] for row in ROWS]}
        for name, kind in {"plan": "BYTES", "zip": "BYTES", "age": "FP64"}.items()
    ]
    path = "/v2/models/cut" + (f"/versions/{version}" if version else "")
    inferred = server.http.post(f"{path}/infer", json={"inputs": inputs}).json()
    assert (float(inferred["parameters"]["threshold"]), inferred["outputs"][0]["data"]) == cut

    dataset = upload(server, json.dumps(ROWS), "application/json").json()["id"]
    batch = client.wait_batch(client.submit_batch("cut", dataset, version=version)["id"])
    client.download_batch(batch["id"], result := io.BytesIO(), format="jsonl")
    scored = [json.loads(line)["prediction"] for line in result.getvalue().splitlines()]
    assert (batch["threshold"], scored) == cut


def test_a_body_too_large_for_the_api_process_uses_it_too(client, cut):
    answer = client.predict("cut", [ROWS[0] | {"note": "x" * 2**20}, *ROWS[1:]])
    assert (answer["threshold"], answer["predictions"]) == cut


def test_the_command_keeps_it_though_it_pins_the_version(server, cut, tmp_path):
    (file := tmp_path / "rows.json").write_text(json.dumps(ROWS))
    for as_batch in ([], ["--on-error", "skip"]):
        result = cattree("predict", file, "--model", "cut", "--url", server.url, *as_batch)
        written = csv.DictReader(output_of(result).splitlines())
        assert [row["prediction"] == "true" for row in written] == cut[1]
        assert f"threshold {cut[0]}" in result.stderr


def test_a_request_overrides_it_and_a_number_or_latest_has_none(client, cut):
    own = client.predict("cut", ROWS, threshold=0)
    assert (own["threshold"], set(own["predictions"])) == (0, {True})
    for version in (1, "1", "latest"):
        answer = client.predict("cut", ROWS, version=version)
        assert "threshold" not in answer
        assert answer["predictions"] == [row[1] >= 0.5 for row in answer["probabilities"]]


@pytest.mark.parametrize("positive", [True, False])
def test_exports_through_an_alias_answer_as_it_does(client, positive):
    name = f"cut-exported-{positive}"
    client.train(name, ROWS, target="y", positive_class=positive, features=["plan", "age"])
    client.set_alias(name, "production", 1, threshold=0.99)
    expected = client.predict(name, ROWS)["predictions"]
    assert expected != client.predict(name, ROWS, version=1)["predictions"]

    columns = {column: [row[column] for row in ROWS] for column in ("plan", "age")}
    added = sql_engines.run("sqlite", client.export(name, dialect="sqlite"), columns, None)
    assert list(map(bool, added["prediction"])) == expected
    assert list(onnx_runtime.run(client.export(name, "onnx"), columns)["predictions"]) == expected


def test_a_threshold_moves_with_its_version(server, client):
    for _ in range(2):
        server.train("moving", ROWS)

    def served():
        answer = client.predict("moving", ROWS[:1])
        return answer["version"], answer.get("threshold")

    client.promote("moving", 1, threshold=0)
    client.promote("moving", 2, alias="staging", threshold=0.7)
    assert served() == (1, 0)
    listing = server.http.get("/models/moving").json()
    assert listing["thresholds"] == {"production": 0, "staging": 0.7}

    moved = client.promote("moving", "staging", expected_version=1)
    assert served() == (moved["version"], moved["threshold"]) == (2, 0.7)
    client.promote("moving", moved["previous_version"], threshold=moved["previous_threshold"])
    assert served() == (1, 0)
    client.promote("moving", 2)
    assert served() == (2, None)
    put_alias(server, "moving", "production", version="staging", threshold=None)
    assert served() == (2, None)


def test_a_threshold_that_cannot_apply_moves_nothing(server):
    server.train("uncut", ROWS, target="age")
    answer = put_alias(server, "uncut", "production", version=1, threshold=0.5)
    assert_problem(answer, 422, "invalid_params", "two classes")
    for threshold in (-0.1, 1.1, "high"):
        answer = put_alias(server, "uncut", "production", version=1, threshold=threshold)
        assert_problem(answer, 422, "invalid_request", "threshold")
    assert server.http.get("/models/uncut").json()["aliases"] == {}


def test_a_version_that_stands_in_keeps_its_own_threshold(server, client):
    for seed in range(2):
        server.train("standing", churn_rows(seed=seed))
    client.promote("standing", 1, threshold=0.2)
    client.predict("standing", ROWS[:1], version=1)
    with closing(sqlite3.connect(server.data_dir / "cattree.db", timeout=60)) as db, db:
        db.execute("UPDATE versions SET file_key = 'gone' WHERE model = 'standing' AND number = 2")
        db.execute("UPDATE aliases SET version = 2, threshold = 0.8 WHERE model = 'standing'")
        db.execute("UPDATE installation SET revision = revision + 1")
    server.http.get("/models/standing")

    answer = client.predict("standing", ROWS[:1])
    assert answer["warnings"][0]["code"] == "version_not_loaded"
    assert (answer["version"], answer["threshold"]) == (1, 0.2)
    assert server.http.delete("/models/standing").status_code == 204


def test_a_version_returns_its_metadata_as_sent_beside_its_source(server, client):
    metadata = {"z": [1, 1.0, None, {"\0<b>": "é😀"}], "a": 2**64 - 1, "ok": True}
    dataset = upload(server, json.dumps(ROWS[:150]), "application/json").json()["id"]
    first = server.train("sourced", ROWS, metadata=metadata)
    second = server.train("sourced", dataset=dataset)

    latest, earlier = client.versions("sourced")
    assert (json.dumps(earlier["metadata"]), latest["metadata"]) == (json.dumps(metadata), {})
    release = {"release": release_of("cattree")}
    assert earlier["source"] == {"job": first["id"], "dataset": None, "rows": 200} | release
    assert latest["source"] == {"job": second["id"], "dataset": dataset, "rows": 150} | release


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ('["list"]', "metadata"),
        (json.dumps({"long": "x" * 2**14}), "16,384 bytes"),
        ('{"a":' * 17 + "1" + "}" * 17, "nested"),
        ('{"loss": NaN}', "NaN"),
        (json.dumps({"id": [2**64]}), "64 bits"),
    ],
    ids=["list", "long", "deep", "nan", "huge"],
)
def test_metadata_that_could_not_be_returned_is_refused_at_once(server, metadata, cause):
    body = f'{{"model": "unsourced", "target": "y", "rows": [{{"y": 1}}], "metadata": {metadata}}}'
    assert_problem(server.http.post("/train", content=body), 422, "invalid_request", cause)


def test_the_history_has_each_change_and_outlives_the_model(server, client):
    headers = {"X-Request-ID": "nightly", "Idempotency-Key": "a-secret-key"}
    job = server.finished(submit(server, "lived", headers=headers).json()["id"])
    server.train("lived", ROWS)
    put_alias(server, "lived", "production", "first", version=1, threshold=0.3)
    put_alias(server, "lived", "production", "unchanged", version=1, threshold=0.3)
    put_alias(server, "lived", "production", "refused", version=2, expected_version=2)
    put_alias(server, "lived", "production", "second", version=2)
    server.http.delete("/models/lived/versions/2", headers={"X-Request-ID": "refused"})
    server.http.delete("/models/lived/versions/1", headers={"X-Request-ID": "tidy"})
    server.http.delete("/models/lived", headers={"X-Request-ID": "end"})

    events = list(client.history("lived"))
    fields = ("type", "alias", "previous_version", "previous_threshold", "version", "threshold")
    assert [tuple(event[field] for field in fields) for event in events] == [
        ("version_deleted", None, None, None, 2, None),
        ("alias_deleted", "production", 2, None, None, None),
        ("version_deleted", None, None, None, 1, None),
        ("alias_moved", "production", 1, 0.3, 2, None),
        ("alias_moved", "production", None, None, 1, 0.3),
        ("version_created", None, None, None, 2, None),
        ("version_created", None, None, None, 1, None),
    ]
    assert [event["request_id"] for event in events[:5]] == [
        "end",
        "end",
        "tidy",
        "second",
        "first",
    ]
    assert (events[-1]["request_id"], events[-1]["job"]) == ("nightly", job["id"])
    assert "secret" not in json.dumps(events)

    first = server.http.get("/models/lived/history", params={"limit": 4}).json()
    rest = server.http.get("/models/lived/history", params={"cursor": first["next_cursor"]}).json()
    assert (len(first["items"]), first["items"] + rest["items"]) == (4, events)
    with pytest.raises(ServiceError, match="no model named"):
        next(client.history("never-lived"))


def test_a_change_whose_event_cannot_be_written_does_not_happen(server):
    server.train("unrecorded", ROWS)
    with closing(sqlite3.connect(server.data_dir / "cattree.db", timeout=60)) as db, db:
        db.execute(
            "CREATE TRIGGER refuse BEFORE INSERT ON events WHEN NEW.model = 'unrecorded' "
            "BEGIN SELECT RAISE(ABORT, 'refused'); END"
        )
    for method, path in (("PUT", "aliases/production"), ("DELETE", "versions/1")):
        # uvicorn closes the connection after such an answer.
        options = {"json": {"version": 1}, "headers": {"Connection": "close"}}
        assert server.http.request(method, f"/models/unrecorded/{path}", **options).is_server_error
    listing = server.http.get("/models/unrecorded").json()
    assert (listing["versions"], listing["aliases"]) == ([1], {})


def test_the_way_back_names_the_service_and_a_repeat_offers_none(server, client):
    server.train("repeated", ROWS)
    client.promote("repeated", 1, threshold=0.4)
    url = server.url.replace("//", "//user:secret@")
    flags = ["--model", "repeated", "--version", 1, "--url", url]
    first, again = (output_of(cattree("promote", *flags)) for _ in range(2))
    assert "was already version 1" in again and "roll back" not in again
    assert "secret" not in first
    output_of(cattree(*first.partition("To roll back: cattree ")[2].split()))
    assert client.predict("repeated", ROWS[:1])["threshold"] == 0.4


def test_the_commands_train_promote_roll_back_and_move_a_version(server, client, tmp_path):
    (file := tmp_path / "rows.json").write_text(json.dumps(ROWS))
    env = {"CATTREE_URL": server.url, "CATTREE_DATA_DIR": server.data_dir}

    def run(*arguments, model="commanded"):
        return output_of(cattree(*arguments, "--model", model, env=env))

    run("train", file, "--target", "y", "--metadata", '{"ticket": "ML-7\\u001b"}')
    server.train("commanded", ROWS)
    assert "version 1 with threshold 0.3" in run("promote", "--version", 1, "--threshold", 0.3)
    way_back = run("promote", "--version", "latest").partition("To roll back: cattree ")[2]
    output_of(cattree(*way_back.split(), env=env))
    assert "production=1 (threshold 0.3)" in output_of(cattree("models", env=env))
    assert '{"ticket": "ML-7\\u001b"}' in run("versions")
    assert "version 1 with threshold 0.3" in run("history", "--limit", 1)
    assert list(map(json.loads, run("history", "--json").splitlines())) == [
        *client.history("commanded")
    ]

    run("export", archive := tmp_path / "model.zip")
    assert "--version 1 --threshold 0.3" in run("import", archive, model="arrived")
    run("import", archive, "--alias", "production", model="arrived")
    original, arrived = client.version("commanded", 1), client.version("arrived")
    assert (arrived["metadata"], arrived["source"]) == (original["metadata"], original["source"])
    answer = client.predict("arrived", ROWS[:1])
    assert (answer["version"], answer["threshold"]) == (2, 0.3)
    types = [event["type"] for event in client.history("arrived")]
    assert types == ["alias_moved", "version_imported", "version_imported"]

    flags = ["--target", "y", "--model", "commanded", "--metadata", "[]"]
    assert "JSON object" in error_of(cattree("train", file, *flags, env=env))
    assert "latest" in error_of(cattree("import", archive, "--alias", "latest", env=env))
