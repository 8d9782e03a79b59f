import json
import subprocess
import sys
import uuid

import pytest

from cattree_service.gateway.forwarding import Forwarding
from cattree_service.settings import Settings
from tests.support.churn import churn_rows
from tests.support.server import wait_until


def logged(server, request_id):
    lines = wait_until(lambda: [line for line in server.log.splitlines() if request_id in line])
    return json.loads(lines[0])


def location_of_a_job(server, path="/train", **options):
    body = {"model": "gateway", "target": "y", "rows": churn_rows(20)}
    answer = server.http.post(path, json=body, **options)
    return answer.headers["Location"].removesuffix(answer.json()["id"])


@pytest.mark.parametrize("sent_prefix", ["", "/ml/trees"])
def test_links_carry_the_prefix_whether_or_not_the_gateway_strips_it(guarded, sent_prefix):
    assert location_of_a_job(guarded, f"{sent_prefix}/train") == "/ml/trees/jobs/"
    assert "/ml/trees/openapi.json" in guarded.http.get(f"{sent_prefix}/docs").text
    assert guarded.http.get(f"{sent_prefix}/openapi.json").json()["servers"] == [
        {"url": "/ml/trees"}
    ]


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [("/a/b/", "/a/b/jobs/"), ("//other.example", "/jobs/"), ('/"><b>', "/jobs/")],
)
def test_a_forwarded_prefix_is_used_if_it_is_a_plain_path(server, prefix, expected):
    assert location_of_a_job(server, headers={"X-Forwarded-Prefix": prefix}) == expected


@pytest.mark.parametrize(
    ("peer", "expected"),
    [("10.0.0.1", ("192.0.2.7", "https", "/ml")), ("192.0.2.1", ("192.0.2.1", "http", ""))],
)
def test_forwarded_headers_count_only_from_a_trusted_proxy(peer, expected):
    scope = {"client": (peer, 1), "scheme": "http", "path": "/models", "root_path": ""}
    headers = {
        b"x-forwarded-for": b"made-up, 192.0.2.7, 10.0.0.2",
        b"x-forwarded-proto": b"https",
        b"x-forwarded-prefix": b"/ml",
    }
    assert Forwarding(Settings(trusted_proxies="10.0.0.0/8")).apply(scope, headers) == "/models"
    assert (scope["client"][0], scope["scheme"], scope["root_path"]) == expected


def test_a_request_id_is_kept_or_made_and_is_logged(guarded):
    given = str(uuid.uuid4())
    answer = guarded.http.get("/models/absent", headers={"X-Request-ID": given})
    assert answer.headers["X-Request-ID"] == given
    expected = {"method": "GET", "path": "/models/absent", "status": 404, "client": "127.0.0.1"}
    assert logged(guarded, given).items() >= expected.items()

    unfit = {"X-Request-ID": 'a "b"'}
    made = {guarded.http.get("/models", headers=unfit).headers["X-Request-ID"] for _ in range(3)}
    assert len(made - {'a "b"'}) == 3


def test_the_log_is_json_and_holds_no_values_or_keys(guarded):
    secret = "a-private-value"
    rows = [{"age": secret, "y": True}, {"age": 1, "y": False}]
    body = {"model": "private", "target": "y", "rows": rows, "types": {"age": "numeric"}}
    assert secret in guarded.http.post("/train?wait=300", json=body).text
    assert secret in guarded.http.post("/predict", json={"model": "churn", "rows": rows}).text
    last = guarded.http.get(f"/models?key={secret}", headers={"X-API-Key": secret})
    logged(guarded, last.headers["X-Request-ID"])

    log = guarded.log
    assert secret not in log
    assert "api-key" not in log
    for line in log.splitlines():
        assert json.loads(line).keys() >= {"time", "level", "message"}


def test_an_exception_is_logged_by_type_and_place_without_its_message():
    program = """
import logging
from cattree_service.logs import configure_logging
configure_logging()
try:
    float("a-private" + "-value")
except ValueError:
    logging.getLogger("cattree_service").exception("It failed")
"""
    log = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    entry = json.loads(log)
    assert entry["exception"] == "builtins.ValueError"
    assert entry["stack"] == ["<string>:6 in <module>"]
    assert "a-private-value" not in log
