"""Long requests run apart, wait in a short queue, and stop if their caller leaves.

A suspended child process stands for work that would take minutes.
"""

import json
from contextlib import ExitStack, contextmanager

import pytest

from tests.service.helpers import (
    announced,
    assert_problem,
    churn_rows,
    has_ended,
    noise_rows,
    process_running,
    scrape,
    suspended,
)
from tests.support.server import Server, wait_until

LARGE = 2**20 + 1
CHILD = "cattree_service.serving.compute_child"
ROWS = churn_rows(200, seed=5)
TENSORS = {"inputs": [{"name": "age", "shape": [2], "datatype": "FP64", "data": [20, 60]}]}
WHOLE_TREE = {"pruning": "none", "smoothing": 0, "min_samples_leaf": 0, "validation_fraction": 0}
DEEP = "/models/deep/versions/1"


def rows_body(rows=ROWS, model="churn"):
    return json.dumps({"model": model, "rows": rows})


# Each lane's requests, as (method, route, body).
HEAVY = {
    "predictions": [
        ("POST", "/predict", rows_body().ljust(LARGE)),
        ("POST", "/predict", rows_body([{}] * 100_000)),
        ("POST", "/v2/models/churn/infer", json.dumps(TENSORS).ljust(LARGE)),
    ],
    "analyses": [
        ("POST", "/explain", rows_body(ROWS * 30)),
        ("POST", "/evaluate", rows_body().ljust(LARGE)),
        ("POST", "/encode", rows_body().ljust(LARGE)),
        ("GET", f"{DEEP}/tree?format=text", ""),
        ("GET", f"{DEEP}/report", ""),
        ("POST", "/models/churn/versions/1/report/row", "unused=" + "a" * LARGE),
    ],
    "uploads": [("POST", "/datasets", "plan,y\nfree,true\n")],
}
LONG_EXPLANATION = ("POST", "/explain", rows_body(ROWS * 30).ljust(LARGE))


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("narrow"), heavy_processes=1, max_waiting_heavy=1) as it:
        it.train("churn", churn_rows())
        it.train("deep", noise_rows(1500), features=["x"], params=WHOLE_TREE | {"max_bins": 2000})
        yield it


@pytest.fixture(autouse=True)
def starts_with_no_child(narrow):
    for process in narrow.descendants():
        if not has_ended(process) and CHILD in process.cmdline():
            process.kill()
            wait_until(lambda process=process: has_ended(process))


def send(server, method, route, body):
    return server.http.request(method, route, content=body, headers={"Content-Type": "text/csv"})


@contextmanager
def unanswered(server, method, route, body):
    with announced(server, route, len(body), method) as connection:
        connection.sendall(body.encode())
        yield connection


def wait_for_count(server, lane, count):
    wait_until(lambda: scrape(server)["cattree_heavy_requests", lane] == count)


@pytest.mark.parametrize(
    ("lane", "request_"),
    [pytest.param(lane, each, id=each[1]) for lane in HEAVY for each in HEAVY[lane]],
)
def test_heavy_work_runs_in_a_child_that_ends_when_the_caller_leaves(narrow, lane, request_):
    assert send(narrow, *request_).is_success
    child = process_running(narrow, CHILD)
    with suspended(child):
        with unanswered(narrow, *request_):
            wait_for_count(narrow, lane, 1)
            narrow.predict("churn", ROWS)
        wait_until(lambda: has_ended(child), timeout=30)
        wait_for_count(narrow, lane, 0)


def test_a_short_queue_refuses_long_explanations_and_nothing_else(narrow):
    explain = LONG_EXPLANATION
    expected = send(narrow, *explain).json()
    with ExitStack() as stack:
        stack.enter_context(suspended(process_running(narrow, CHILD)))
        running = stack.enter_context(unanswered(narrow, *explain))
        wait_for_count(narrow, "analyses", 1)
        with unanswered(narrow, *explain):
            wait_for_count(narrow, "analyses", 2)
            for each in (explain, ("POST", "/explain", rows_body([{}] * 100_000, "deep"))):
                assert_problem(send(narrow, *each), 429, "server_busy", "MAX_WAITING_HEAVY")
            for each in (*HEAVY["predictions"], ("POST", "/explain", rows_body(ROWS[:1]))):
                assert send(narrow, *each).status_code == 200
        wait_for_count(narrow, "analyses", 1)

        waiting = stack.enter_context(unanswered(narrow, *explain))
        wait_for_count(narrow, "analyses", 2)
        running.close()
        assert waiting.recv(12) == b"HTTP/1.1 200"
    assert send(narrow, *explain).json() == expected


def test_a_burst_of_shorter_analyses_waits_in_a_longer_queue(narrow):
    shorter = [("POST", "/explain", rows_body().ljust(2**17)), *HEAVY["analyses"][1:]]
    send(narrow, *shorter[0])
    with ExitStack() as stack:
        with suspended(process_running(narrow, CHILD)):
            burst = [*shorter, *[shorter[0]] * (1 + 16 - len(shorter))]
            connections = [stack.enter_context(unanswered(narrow, *each)) for each in burst]
            wait_for_count(narrow, "analyses", len(burst))
            for each in shorter:
                assert_problem(send(narrow, *each), 429, "server_busy", "MAX_WAITING_HEAVY")
        assert {connection.recv(12) for connection in connections} == {b"HTTP/1.1 200"}


@pytest.mark.parametrize("route", ["/predict", "/explain", "/evaluate", "/encode"])
def test_a_child_gives_the_same_answers_and_refusals(narrow, route):
    odd = [{"plan": "gold", "y": True}, {"age": 20, "y": False}]
    for body in (rows_body(ROWS + odd), rows_body([{"age": "old", "y": 1}]), rows_body(model="no")):
        light, heavy = (narrow.http.post(route, content=b) for b in (body, body.ljust(LARGE)))
        assert (heavy.status_code, heavy.json()) == (light.status_code, light.json())


def test_a_child_that_dies_fails_only_its_own_request(narrow):
    predict = HEAVY["predictions"][0]
    send(narrow, *predict)
    child = process_running(narrow, CHILD)
    with suspended(child), unanswered(narrow, *predict) as connection:
        wait_for_count(narrow, "predictions", 1)
        child.kill()
        assert connection.recv(12) == b"HTTP/1.1 422"
    assert send(narrow, *predict).status_code == 200
