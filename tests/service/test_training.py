"""POST /train and the job that it answers with."""

import gzip
import json

import pytest

from tests.service.helpers import (
    ENDLESS,
    assert_problem,
    churn_rows,
    fitting_process,
    has_ended,
    job_of,
    noise_rows,
    start_job,
    submit,
    upload,
)
from tests.support.server import PATIENCE, wait_until

ROWS = churn_rows()


def test_a_waiting_request_gets_the_finished_job(server):
    body = {"model": "waited", "target": "y", "rows": ROWS, "params": {"max_depth": 3}}
    answer = server.http.post("/train", params={"wait": PATIENCE}, json=body)
    job = answer.json()

    assert answer.status_code == 200
    assert answer.headers["location"] == f"/jobs/{job['id']}"
    assert (job["status"], job["progress"], job["version"]) == ("succeeded", 1.0, 1)
    assert (job["task"], job["error"]) == ("classification", None)
    assert job["columns"] == [
        {"name": "age", "type": "numeric"},
        {"name": "plan", "type": "categorical"},
    ]
    assert job["metrics"].keys() == {"held_out", "validation"}
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert server.http.get(answer.headers["location"]).json() == job
    assert server.http.get("/models/waited/versions/1").json()["params"]["max_depth"] == 3


def test_without_waiting_the_answer_is_202_and_the_job_can_be_followed(server):
    answer = submit(server, "followed")
    assert (answer.status_code, answer.json()["version"]) == (202, None)
    assert server.finished(answer.json()["id"])["version"] == 1


@pytest.mark.parametrize(
    ("change", "code", "word"),
    [
        ({"paramz": {}}, "invalid_request", "paramz"),
        ({"params": {"max_dept": 3}}, "invalid_params", "the nearest is max_depth"),
        ({"params": {"n_estimators": 3}}, "invalid_params", "use params.n_trees"),
        ({"params": {"max_depth": "3"}}, "invalid_params", "max_depth"),
        ({"params": {"n_trees": 5}}, "invalid_params", "n_trees"),
        ({"params": {"pruning": "post", "validation_fraction": 0}}, "invalid_params", "validation"),
        ({"model": "../up"}, "invalid_request", "model"),
        ({"model": "line\n"}, "invalid_request", "model"),
        ({"target": None}, "invalid_request", "target"),
        ({"rows": []}, "no_rows", "rows"),
        ({"rows": None}, "no_rows", "rows"),
        ({"rows": {"y": [1]}}, "invalid_request", "list of objects"),
        ({"rows": [{"y": 1}, [1]]}, "invalid_data", "Row 1"),
        ({"validation_rows": []}, "no_rows", "validation_rows"),
        ({"dataset": "abc"}, "invalid_request", "not both"),
    ],
)
def test_a_bad_envelope_is_refused_at_once(server, change, code, word):
    body = {"model": "refused", "target": "y", "rows": ROWS, **change}
    assert_problem(server.http.post("/train", json=body), 422, code, word)
    assert server.http.get("/jobs", params={"model": "refused"}).json()["items"] == []


@pytest.mark.parametrize("route", ["/train", "/predict", "/encode"])
@pytest.mark.parametrize("body", [b"", b'{"model": "m", "rows": [', b'{"model": "\xff"}'])
def test_broken_json_is_named(server, route, body):
    assert_problem(server.http.post(route, content=body), 400, "invalid_json", "JSON")


@pytest.mark.parametrize("query", ["wait=-1", "wait=nan", "wait=soon", "wiat=5"])
def test_a_bad_wait_is_refused(server, query):
    body = {"model": "refused", "target": "y", "rows": ROWS}
    answer = server.http.post(f"/train?{query}", json=body)
    assert_problem(answer, 422, "invalid_request", query[:4])


@pytest.mark.parametrize(
    ("fields", "code", "word"),
    [
        ({"target": "left"}, "unknown_column", "left"),
        (
            {"types": {"age": "numeric"}, "rows": [*ROWS, {"age": "old", "y": True}]},
            "invalid_value",
            "old",
        ),
    ],
)
def test_a_fault_in_the_data_fails_the_job_and_leaves_no_version(server, fields, code, word):
    body = {"model": "faulty", "target": "y", "rows": ROWS, **fields}
    answer = server.http.post("/train", params={"wait": PATIENCE}, json=body)
    problem = assert_problem(answer, 422, code, word)

    job = server.http.get(answer.headers["location"]).json()
    assert (job["id"], job["status"], job["version"]) == (problem["job"], "failed", None)
    assert job["error"]["detail"] == problem["detail"]
    assert server.http.get("/models/faulty").status_code == 404


def test_an_idempotency_key_repeats_the_job_but_not_for_another_body(server):
    headers = {"Idempotency-Key": "order 17"}
    first = submit(server, "once", headers=headers).json()
    server.finished(first["id"])

    again = submit(server, "once", headers=headers)
    assert (again.status_code, again.json()["id"]) == (200, first["id"])
    other = submit(server, "once", churn_rows(seed=1), headers=headers)
    assert_problem(other, 422, "idempotency_key_reused", first["id"])
    assert server.http.get("/models/once").json()["versions"] == [1]


def test_a_large_gzipped_body_is_checked_and_trained_like_a_small_one(server):
    def post(**change):
        text = json.dumps({"model": "large", "target": "y", "rows": ROWS * 300, **change})
        assert len(text) > 2**20
        return server.http.post(
            "/train", content=gzip.compress(text.encode()), headers={"Content-Encoding": "gzip"}
        )

    assert_problem(post(params={"depth": 1}), 422, "invalid_params", "depth")
    assert server.finished(post().json()["id"])["status"] == "succeeded"


def test_validation_rows_and_datasets_reach_the_fit(server):
    def uploaded(rows):
        return upload(server, json.dumps(rows), "application/json").json()["id"]

    held = churn_rows(33, seed=5)
    params = {"pruning": "post"}
    by_rows = server.train("validated", ROWS, validation_rows=held, params=params)
    by_ids = server.train(
        "validated", dataset=uploaded(ROWS), validation_dataset=uploaded(held), params=params
    )
    assert by_rows["metrics"]["validation"]["rows"] == 33
    assert by_ids["metrics"] == by_rows["metrics"]


def test_a_running_job_shows_progress_holds_what_it_needs_and_stops_when_cancelled(server):
    dataset = upload(server, json.dumps(noise_rows(20_000)), "application/json").json()["id"]
    running = start_job(server, "cancelled", dataset=dataset, params=ENDLESS)
    queued = start_job(server, "cancelled")
    wait_until(lambda: job_of(server, running)["progress"] > 0)
    fit = fitting_process(server)

    assert server.http.get(f"/jobs/{running}", params={"wait": 0.1}).status_code == 202
    assert_problem(server.http.delete(f"/datasets/{dataset}"), 409, "in_use", running)
    assert_problem(server.http.delete("/models/cancelled"), 409, "in_use")
    for job_id in (queued, running, running):
        assert server.http.post(f"/jobs/{job_id}/cancel").json()["status"] == "cancelled"
    wait_until(lambda: has_ended(fit))

    after = server.train("cancelled", ROWS)
    assert after["version"] == 1
    assert_problem(server.http.post(f"/jobs/{after['id']}/cancel"), 409, "job_finished")
    assert server.http.delete(f"/datasets/{dataset}").status_code == 204


def test_jobs_are_listed_newest_first_by_model_and_status(server):
    ids = [server.train("listed", ROWS)["id"] for _ in range(3)]
    failed = server.finished(start_job(server, "listed", target="absent"))["id"]

    def page(**parameters):
        found = server.http.get("/jobs", params={"model": "listed", **parameters}).json()
        return [job["id"] for job in found["items"]], found["next_cursor"]

    first, cursor = page(limit=2)
    assert first == [failed, ids[2]]
    assert page(limit=2, cursor=cursor) == ([ids[1], ids[0]], None)
    assert page(status="failed") == ([failed], None)
    assert_problem(server.http.get("/jobs/none"), 404, "unknown_job")
