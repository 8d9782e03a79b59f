"""The drift of what a version is asked to predict: every lane, replicas, outages and metrics."""

import pytest

from cattree_service.bodies.sizes import SMALL_BODY
from tests.service.helpers import assert_problem, churn_rows, scrape
from tests.service.test_batches import dataset_of, scored
from tests.support.server import Server, wait_until

MOST_SECONDS_BEHIND = 15
TRAINING = churn_rows(400)


def aged(n, seed):
    """Rows that no two calls share, whose ages are far from the training rows'."""
    return [{"plan": row["plan"], "age": row["age"] * 24} for row in churn_rows(n, seed)]


def live(server, model, version=1, **parameters):
    answer = server.http.get(f"/models/{model}/versions/{version}/drift", params=parameters)
    assert answer.status_code == 200, answer.text
    return answer.json()


def assert_counted(server, model, rows, version=1):
    sent = server.http.post("/drift", json={"model": model, "version": version, "rows": rows})
    found = live(server, model, version)
    assert found["rows"] == len(rows)
    assert found | {"warnings": []} == sent.json() | {"warnings": []}


def wait_for_rows(server, model, n_rows):
    wait_until(lambda: live(server, model)["rows"] >= n_rows, MOST_SECONDS_BEHIND, interval=0.25)


def infer(server, model, rows):
    inputs = [
        {"name": name, "datatype": kind, "shape": [len(rows)], "data": [row[name] for row in rows]}
        for name, kind in (("plan", "BYTES"), ("age", "FP64"))
    ]
    assert server.http.post(f"/v2/models/{model}/infer", json={"inputs": inputs}).is_success


def test_every_way_to_predict_is_counted_once_and_nothing_else(server):
    name = "live-lanes"
    server.train(name, TRAINING)
    assert (live(server, name)["rows"], live(server, name)["prediction"]["drifted"]) == (0, None)
    on_the_loop = [[{"plan": "new"}], [{"age": None}], aged(20, 1)]
    in_a_thread, in_a_child = aged(17_000, 2), [*aged(30, 3), {"unused": "x" * SMALL_BODY}]
    for rows in (*on_the_loop, in_a_thread, in_a_child):
        server.predict(name, rows, threshold=0.99)
    infer(server, name, tensors := aged(40, 4))
    batch = aged(50, 5)
    dataset = dataset_of(server, [*batch, {"plan": "skipped", "age": 1}])
    assert scored(server, name, dataset, strict=True, on_error="skip")["skipped_rows"] == 1
    scored(server, name, dataset_of(server, batch), reasons=1)

    for route in ("/explain", "/evaluate", "/encode", "/drift"):
        assert server.http.post(route, json={"model": name, "rows": TRAINING[:9]}).is_success
    page = server.http.post(f"/models/{name}/versions/1/report/row", data={"0": "free"})
    assert page.status_code == 200
    for refused in ({"strict": True}, {"interval": 0.9}):
        body = {"model": name, "rows": [{"plan": "new"}], **refused}
        assert server.http.post("/predict", json=body).status_code == 422

    sent = [*on_the_loop, in_a_thread, in_a_child, tensors, batch, batch]
    assert_counted(server, name, [row for rows in sent for row in rows])
    assert [each["name"] for each in live(server, name)["columns"] if each["drifted"]] == ["age"]


def test_each_version_has_its_own_counts(server):
    name = "live-versions"
    for _ in range(2):
        server.train(name, TRAINING)
    server.http.put(f"/models/{name}/aliases/production", json={"version": 1})
    server.predict(name, aged(3, 1))
    server.predict(name, aged(5, 2), version=2)
    found = [live(server, name, ref, hours=1) for ref in ("production", "latest")]
    assert [(each["version"], each["rows"]) for each in found] == [(1, 3), (2, 5)]
    route = f"/models/{name}/versions"
    assert_problem(server.http.get(f"{route}/3/drift"), 404, "unknown_version")
    for query in ("hours=0", "hours=1.5", "hours=99999999999", "hour=1"):
        assert_problem(server.http.get(f"{route}/1/drift?{query}"), 422, "invalid_request", "hour")


def test_metrics_have_the_worst_columns_under_safe_labels(server):
    odd, long = 'a"b\\\n\r} 1', "é" * 300
    names = [odd, f"{long}1", f"{long}2", *(f"c{n}" for n in range(12))]
    rows = [dict.fromkeys(names, row["age"] + 0.5) | {"y": row["y"]} for row in TRAINING]
    server.train("live-metrics", rows)
    # A batch's counts are stored with its result, so the scrape need not wait for them.
    moved = [row | dict.fromkeys(names[:3], 1000.5) for row in rows] * 10
    scored(server, "live-metrics", dataset_of(server, moved))
    report = live(server, "live-metrics")
    window = ("24", "live-metrics", "1")
    found = wait_until(lambda: (s := scrape(server)).get(("cattree_drift_rows", *window)) and s)
    assert found["cattree_drift_rows", *window] == len(moved)
    assert found["cattree_drift_columns", "1", "live-metrics", "1"] == 3
    assert found["cattree_drift_prediction_score", *window] == report["prediction"]["score"]
    assert found["cattree_drift_prediction_drifted", *window] == report["prediction"]["drifted"]
    scores = {k[1]: v for k, v in found.items() if (k[0], k[2:]) == ("cattree_drift_score", window)}
    assert len(scores) == 9  # Of the ten worst, two share a label.
    assert scores['a"b\\??} 1'] == scores[long[:100]] == report["columns"][0]["score"]
    server.http.delete("/models/live-metrics")
    assert ("cattree_drift_rows", *window) not in scrape(server)


@pytest.fixture(scope="module")
def replica(tmp_path_factory, postgres):
    """Makes an API process of one installation, in which two models have been trained."""
    folder, url = tmp_path_factory.mktemp("live") / "data", postgres.create_database()
    with Server(folder, database_url=url) as trainer:
        for name in ("shared", "patient", "other", "uncounted"):
            trainer.train(name, TRAINING)
    return lambda *words, **settings: Server(
        folder, *(words or ("serve", "--no-worker")), database_url=url, **settings
    )


def test_replicas_add_up_and_neither_a_kill_nor_a_stop_loses_what_it_should_not(replica):
    with replica() as first, replica() as second:
        rows = aged(300, 1)
        first.predict("shared", rows[:100])
        infer(second, "shared", rows[100:200])
        for row in rows[200:]:
            second.predict("shared", [row])
        for each in (first, second):
            wait_for_rows(each, "shared", len(rows))
            assert_counted(each, "shared", rows)

        # Its first rows are in the database, so what it had yet to save is all that can be lost.
        second.predict("shared", aged(7, 2))
        second.kill()
        assert live(first, "shared")["rows"] in (300, 307)
        rows += aged(7, 2)[: live(first, "shared")["rows"] - 300]

        first.predict("shared", last := aged(11, 3))
        assert first.stop() == 0
        assert_counted(second.start(), "shared", rows + last)
        wait_until(lambda: scrape(second).get(("cattree_drift_columns", "24", "shared", "1")) == 1)
        second.predict("other", [{}])
        assert scrape(second)[("cattree_cache_models",)] == 2


def test_counts_outlast_an_outage_and_their_models_eviction(replica, postgres):
    with replica(model_cache_bytes=1, store_timeout=2) as busy, replica() as watcher:
        rows = aged(120, 1)
        busy.predict("patient", rows[:40])
        postgres.stop()
        try:
            busy.predict("patient", rows[40:80])
            busy.predict("other", [{}])
            assert scrape(busy)[("cattree_cache_evictions_total",)] == 1
            answer = busy.http.get("/models/patient/versions/1/drift")
            assert_problem(answer, 503, "database_unavailable")
            wait_until(lambda: "The drift counts are kept in memory" in busy.log)
            busy.predict("patient", rows[80:])
        finally:
            postgres.start()
        wait_until(lambda: watcher.http.get("/models").is_success)
        wait_for_rows(watcher, "patient", len(rows))
        assert busy.stop() == 0
        assert_counted(watcher, "patient", rows)


def test_counting_can_be_switched_off(replica):
    with replica("serve", live_drift=False) as off, replica() as on:
        off.predict("uncounted", aged(10, 1))
        scored(off, "uncounted", dataset_of(off, aged(10, 1)))
        answer = off.http.get("/models/uncounted/versions/1/drift")
        assert_problem(answer, 409, "counting_off", "CATTREE_LIVE_DRIFT")
        assert not [key for key in scrape(off) if key[0] == "cattree_drift_rows"]
        assert off.stop() == 0
        assert live(on, "uncounted")["rows"] == 0
