"""Models, versions, aliases and datasets."""

import gzip
import hashlib
import io
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import joblib
import pytest

from tests.service.helpers import assert_problem, churn_rows, model_files, scrape, submit, upload
from tests.support.server import wait_until

ROWS = churn_rows()


def set_alias(server, model, alias, **body):
    return server.http.put(f"/models/{model}/aliases/{alias}", json=body)


def served_version(server, model, **fields):
    return server.predict(model, [{}], **fields)["version"]


def file_of(server, model):
    digest = server.http.get(f"/models/{model}/versions/latest").json()["sha256"]
    newest_first = sorted(model_files(server), key=lambda path: -path.stat().st_mtime_ns)
    return next(p for p in newest_first if hashlib.sha256(p.read_bytes()).hexdigest() == digest)


def test_a_version_describes_itself(server):
    job = server.train("described", ROWS)
    version = server.http.get("/models/described/versions/latest").json()

    assert (version["version"], version["job"], version["target"]) == (1, job["id"], "y")
    assert (version["classes"], version["positive_class"]) == ([False, True], True)
    assert all(version[key] == job[key] for key in ("task", "columns", "metrics", "warnings"))
    assert sum(version["importances"].values()) == pytest.approx(1)
    assert len(version["data_sha256"]) == 64
    assert file_of(server, "described").exists()


def test_production_is_the_default_so_an_experiment_replaces_nothing(server):
    for _ in range(2):
        server.train("promoted", ROWS)
    assert served_version(server, "promoted") == 2

    assert set_alias(server, "promoted", "production", version=1).json() == {
        "model": "promoted",
        "alias": "production",
        "version": 1,
        "previous_version": None,
    }
    server.train("promoted", ROWS)
    asked = [{}, {"version": "latest"}, {"version": 2}, {"version": "2"}, {"version": "production"}]
    assert [served_version(server, "promoted", **fields) for fields in asked] == [1, 3, 2, 2, 1]

    stale = set_alias(server, "promoted", "production", version=3, expected_version=2)
    assert_problem(stale, 409, "alias_moved", "version 1")
    moved = set_alias(server, "promoted", "production", version=2, expected_version=1)
    assert (moved.json()["previous_version"], served_version(server, "promoted")) == (1, 2)
    assert server.http.get("/models/promoted").json() == {
        "name": "promoted",
        "versions": [1, 2, 3],
        "latest": 3,
        "aliases": {"production": 2},
    }

    assert server.http.delete("/models/promoted/aliases/production").status_code == 204
    assert served_version(server, "promoted") == 3
    assert_problem(server.http.delete("/models/promoted/aliases/production"), 404, "unknown_alias")


def test_an_alias_needs_a_proper_name_and_a_version_that_exists(server):
    server.train("aliased", ROWS)
    for alias in ("latest", "Production", "3"):
        assert_problem(set_alias(server, "aliased", alias, version=1), 422, "invalid_request")
    assert_problem(set_alias(server, "aliased", "next", version=2), 404, "unknown_version")
    assert_problem(set_alias(server, "nobody", "next", version=1), 404, "unknown_model")


def test_deleting_spares_what_is_in_use_and_never_frees_a_number(server):
    for seed in (101, 102):
        server.train("deleted", churn_rows(seed=seed))
    second_file = file_of(server, "deleted")
    set_alias(server, "deleted", "staging", version=1)
    assert served_version(server, "deleted") == 2

    assert_problem(server.http.delete("/models/deleted/versions/1"), 409, "in_use", "staging")
    assert server.http.delete("/models/deleted/versions/2").status_code == 204
    assert not second_file.exists()
    assert served_version(server, "deleted") == 1

    assert server.http.delete("/models/deleted").status_code == 204
    gone = server.http.post("/predict", json={"model": "deleted", "rows": [{}]})
    assert_problem(gone, 404, "unknown_model")
    assert server.train("deleted", ROWS)["version"] == 3
    assert server.http.get("/models/deleted").json()["aliases"] == {}


def test_pages_of_models_add_up_to_the_whole_list(server):
    for name in ("paged-a", "paged-b", "paged-c"):
        server.train(name, ROWS)
    paged, parameters = [], {"limit": 2}
    while True:
        page = server.http.get("/models", params=parameters).json()
        paged += page["items"]
        if page["next_cursor"] is None:
            break
        parameters["cursor"] = page["next_cursor"]
    assert paged == server.http.get("/models", params={"limit": 1000}).json()["items"]
    assert {"paged-a", "paged-b", "paged-c"} <= {model["name"] for model in paged}


def test_a_damaged_or_future_model_gets_a_clear_error_and_others_keep_serving(server):
    for seed, name in enumerate(("truncated", "missing", "future", "sound"), start=200):
        server.train(name, churn_rows(seed=seed))

    def predict(name):
        return server.http.post("/predict", json={"model": name, "rows": [{}]})

    path = file_of(server, "truncated")
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert_problem(predict("truncated"), 409, "damaged_file", "SHA-256")
    path.write_bytes(whole)
    assert predict("truncated").status_code == 200

    file_of(server, "missing").unlink()
    assert_problem(predict("missing"), 409, "damaged_file", "missing")
    assert_problem(set_alias(server, "missing", "production", version=1), 409, "damaged_file")

    # As a later release would have stored it: intact, with the right checksum.
    path, future = file_of(server, "future"), io.BytesIO()
    joblib.dump(joblib.load(path) | {"format": 999}, future)
    path.write_bytes(future.getvalue())
    with closing(sqlite3.connect(server.data_dir / "cattree.db", timeout=60)) as db, db:
        digest = hashlib.sha256(future.getvalue()).hexdigest()
        db.execute("UPDATE versions SET file_sha256 = ? WHERE model = 'future'", [digest])
        db.execute("UPDATE installation SET revision = revision + 1")
    assert_problem(predict("future"), 409, "unreadable_model", "999")

    assert predict("sound").status_code == 200
    for name in ("missing", "future"):
        assert server.http.delete(f"/models/{name}").status_code == 204


def test_a_default_that_cannot_be_loaded_fails_no_request_without_a_version(server):
    server.train("unsound", churn_rows(seed=300))
    set_alias(server, "unsound", "production", version=1)
    server.train("unsound", churn_rows(seed=301))
    path = file_of(server, "unsound")
    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    metric, done = ("cattree_version_not_loaded", "unsound", "2"), threading.Event()

    def keep_predicting():
        seen = set()
        while not done.wait(0.002):
            answer = server.predict("unsound", ROWS[:1])
            seen.add((answer["version"], *(warning["code"] for warning in answer["warnings"])))
        return seen

    def post(route, **body):
        return server.http.post(route, json=body)

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(keep_predicting) for _ in range(3)]
        try:
            # As another replica would, which has the version in memory. This one would refuse.
            with closing(sqlite3.connect(server.data_dir / "cattree.db", timeout=60)) as db, db:
                db.execute("UPDATE aliases SET version = 2 WHERE model = 'unsound'")
                db.execute("UPDATE installation SET revision = revision + 1")
            wait_until(lambda: scrape(server).get(metric) == 1)
            for version in (2, "production", "latest"):
                answer = post("/predict", model="unsound", rows=ROWS, version=version)
                assert_problem(answer, 409, "damaged_file")
            explained = post("/explain", model="unsound", rows=ROWS * 100).json()
            assert explained["warnings"][0]["code"] == "version_not_loaded"
            age = {"name": "age", "shape": [1], "datatype": "FP64", "data": [30]}
            inferred = post("/v2/models/unsound/infer", inputs=[age]).json()
            assert inferred["model_version"] == "1"
            assert "version_not_loaded" in inferred["parameters"]["warnings"]
        finally:
            done.set()
    seen = set().union(*(caller.result() for caller in callers))
    assert seen - {(1,)} == {(1, "version_not_loaded")}

    path.write_bytes(whole)
    wait_until(lambda: metric not in scrape(server), interval=0.5)  # It tries again unasked.
    assert served_version(server, "unsound") == 2


def test_a_dataset_is_uploaded_listed_trained_on_and_deleted(server):
    text = "plan;age;y\n" + "free;23;a\npro;41;b\n" * 30
    answer = upload(server, gzip.compress(text.encode()), **{"Content-Encoding": "gzip"})
    dataset = answer.json()

    assert (answer.status_code, dataset["rows"]) == (201, 60)
    assert dataset["columns"][:2] == [
        {"name": "plan", "type": "categorical"},
        {"name": "age", "type": "numeric"},
    ]
    assert server.http.get(answer.headers["location"]).json() == dataset
    assert server.http.get("/datasets", params={"limit": 1}).json()["items"] == [dataset]
    server.train("uploaded", dataset=dataset["id"])
    assert server.predict("uploaded", [{"plan": "pro", "age": 41}])["predictions"] == ["b"]

    assert server.http.delete(answer.headers["location"]).status_code == 204
    assert_problem(server.http.get(answer.headers["location"]), 404, "unknown_dataset")
    assert_problem(submit(server, "uploaded", dataset=dataset["id"]), 404, "unknown_dataset")


def test_a_file_that_cannot_be_read_is_refused_and_leaves_nothing(server):
    before = set(server.data_dir.glob("files/datasets/*"))
    assert_problem(upload(server, content_type="image/png"), 415, "unsupported_media_type", "csv")
    assert_problem(upload(server, **{"Content-Encoding": "br"}), 415, "unsupported_media_type")
    assert_problem(upload(server, **{"Content-Encoding": "gzip"}), 400, "invalid_encoding")
    cut_short = gzip.compress(b"a,b\n1,2\n")[:-4]
    assert_problem(
        upload(server, cut_short, **{"Content-Encoding": "gzip"}), 400, "invalid_encoding"
    )
    assert_problem(upload(server, "a,a\n1,2\n"), 422, "invalid_data", "a")
    assert set(server.data_dir.glob("files/datasets/*")) == before
