import re

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from cattree_service.app import create_api
from cattree_service.gateway.access import Access
from cattree_service.settings import Settings

ROUTES = sorted(
    (method, route.path)
    for route in iter_route_contexts(create_api().routes)
    for method in (route.methods or {"GET"}) - {"HEAD"}
)
HEALTH = {"/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready"}


@pytest.fixture(scope="module")
def stranger(guarded):
    with httpx.Client(base_url=guarded.url, timeout=60, trust_env=False) as client:
        yield client


def test_the_walk_covers_pages_and_metrics_too():
    assert {"/docs", "/openapi.json", "/metrics", "/train"} < {path for _, path in ROUTES}


@pytest.mark.parametrize("prefix", ["", "/ml/trees"])
def test_every_route_with_no_key_a_wrong_key_and_a_predict_key(stranger, prefix):
    def outcome(method, path, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        url = prefix + re.sub(r"\{.*?\}", "absent", path)
        status = stranger.request(method, url, headers=headers).status_code
        return status if status in (401, 403) else "let in"

    for method, path in ROUTES:
        if path in HEALTH:
            expected = ["let in", "let in", "let in", "let in"]
        elif path == "/predict" or path.startswith("/v2"):
            expected = [401, 401, "let in", "let in"]
        else:
            expected = [401, 401, 403, "let in"]
        keys = [None, "first-api-ke", "the-predict-key", "second-api-key"]
        assert [outcome(method, path, key) for key in keys] == expected, (method, path)


@pytest.mark.parametrize(
    "credentials",
    [
        {"headers": {"Authorization": "bearer first-api-key"}},
        {"headers": {"X-API-Key": "first-api-key"}},
        {"headers": {"X-API-Key": "first-api-key", "Authorization": "Bearer the-gateways-own"}},
        {"auth": ("anyone", "first-api-key")},
    ],
)
def test_a_key_comes_in_any_of_three_ways(stranger, credentials):
    assert stranger.get("/models", **credentials).status_code == 200


@pytest.mark.parametrize("value", [b"Bearer", b"Basic", b"Basic !!x", b"Basic \xff", b"Digest a"])
def test_malformed_credentials_are_refused_and_a_browser_is_asked(stranger, value):
    answer = stranger.get("/models", headers={"Authorization": value})
    assert (answer.status_code, answer.json()["code"]) == (401, "unauthorized")
    assert answer.headers["WWW-Authenticate"].startswith("Basic ")


def test_a_refusal_under_v2_has_that_protocols_form(stranger):
    assert list(stranger.get("/v2/models/churn").json()) == ["error"]


@pytest.mark.parametrize("origin", ["http://other.example", "null", "http://127.0.0.1:1", ""])
def test_a_write_from_a_foreign_origin_is_refused_with_or_without_keys(server, guarded, origin):
    for each in (server, guarded):
        assert each.http.delete("/models/churn", headers={"Origin": origin}).status_code == 403
        assert each.http.get("/models", headers={"Origin": origin}).status_code == 200


def test_a_write_from_the_services_own_pages_passes(server):
    for headers in (
        {"Origin": server.url},
        {"Origin": "https://ml.example", "X-Forwarded-Host": "ml.example:443"},
        {"Origin": "https://ml.example", "Sec-Fetch-Site": "same-origin"},
    ):
        assert server.http.delete("/models/absent", headers=headers).status_code == 404


def test_a_keyless_loopback_server_answers_only_to_local_names(server, guarded):
    def status(each, host):
        return each.http.get("/models", headers={"Host": host}).status_code

    for host in ("localhost:8000", "LOCALHOST", "127.0.0.1", "[::1]:80"):
        assert status(server, host) == 200
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", "[", ""):
        assert status(server, host) == 403
    assert status(guarded, "other.example") == 200


def test_any_host_passes_on_a_public_address_and_a_listed_one_on_loopback():
    headers = {b"host": b"ML.example:8443"}
    assert Access(Settings(), "127.0.0.1").refusal("GET", "/", headers).code == "forbidden"
    assert Access(Settings(), "0.0.0.0").refusal("GET", "/", headers) is None
    listed = Settings(allowed_hosts="ml.example")
    assert Access(listed, "127.0.0.1").refusal("GET", "/", headers) is None
