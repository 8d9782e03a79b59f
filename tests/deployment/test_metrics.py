import json

import numpy as np
from prometheus_client import REGISTRY

from cattree_service.monitoring.predictions import MAX_MODELS, count_prediction
from tests.service.helpers import scrape


def test_a_prediction_counts_its_request_and_its_missing_and_unseen_values(guarded):
    rows = [{"plan": "gold", "zip": "00731", "age": None}, {"plan": "pro", "age": 30}]
    guarded.predict("churn", rows)
    before = scrape(guarded)
    guarded.predict("churn", rows)
    after = scrape(guarded)

    for series, growth in {
        ("cattree_requests_total", "POST", "/predict", "200"): 1,
        ("cattree_request_duration_seconds_count", "POST", "/predict"): 1,
        ("cattree_predicted_rows_total", "churn"): 2,
        ("cattree_input_values_total", "churn"): 6,
        ("cattree_missing_values_total", "churn"): 2,
        ("cattree_unseen_values_total", "churn"): 1,
        ("cattree_cache_hits_total",): 1,
    }.items():
        assert after[series] - before[series] == growth, series
    assert after["cattree_jobs", "succeeded"] >= 1
    assert after["cattree_cache_bytes",] > 0
    assert after["cattree_database_up",] == after["cattree_ready",] == 1


def test_a_prediction_in_a_child_process_is_counted_too(guarded):
    body = json.dumps({"model": "churn", "rows": [{"plan": "gold"}] * 3}).ljust(2**20 + 1)
    guarded.predict("churn", [{}])
    before = scrape(guarded)
    assert guarded.http.post("/predict", content=body).status_code == 200
    after = scrape(guarded)
    for name in ("cattree_predicted_rows_total", "cattree_unseen_values_total"):
        assert after[name, "churn"] - before[name, "churn"] == 3


def test_nothing_that_a_caller_makes_up_becomes_a_label(guarded):
    guarded.http.get("/made-up")
    guarded.http.get("/models/made-up/versions/1")
    guarded.http.request("PROPFIND", "/models")
    guarded.http.post("/predict", json={"model": "made-up", "rows": [{}]})
    series = scrape(guarded)
    assert series["cattree_requests_total", "GET", "/models/{name}/versions/{version}", "404"] >= 1
    assert "made-up" not in str(series)
    assert "PROPFIND" not in str(series)


def test_models_past_the_bound_share_one_label():
    for number in range(MAX_MODELS + 50):
        count_prediction(f"model-{number}", np.zeros((1, 1)), [])
    (family,) = (each for each in REGISTRY.collect() if each.name == "cattree_predicted_rows")
    assert len({sample.labels["model"] for sample in family.samples}) == MAX_MODELS + 1
    assert REGISTRY.get_sample_value("cattree_predicted_rows_total", {"model": "_other"}) >= 50
