"""POST /predict and POST /encode."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.helpers import (
    ENDLESS,
    assert_problem,
    churn_rows,
    job_of,
    noise_rows,
    start_job,
)
from tests.support.server import wait_until
from tests.support.textbook import read_expected

MODES = ("SkipTest", "PrefixTest", "FullTest")
WHOLE_TREE = {"pruning": "none", "smoothing": 0, "min_samples_leaf": 0, "validation_fraction": 0}


@pytest.fixture(scope="module")
def churn(server):
    server.train("predicting", churn_rows(300))
    return "predicting"


def encoded_by(*encoders, columns=("c",)):
    encoding = {"columns": list(columns), "encoders": list(encoders), "combinations": []}
    return {**WHOLE_TREE, "encoding": encoding}


def encode(server, model, rows, **fields):
    answer = server.http.post("/encode", json={"model": model, "rows": rows, **fields})
    assert answer.status_code == 200, answer.text
    return answer.json()


def test_a_classification_answers_in_the_rows_order_with_typed_labels(server, churn):
    rows = [{"plan": "team", "age": 60, "note": ["unused"]}, {"plan": "free", "age": 20}]
    answer = server.predict(churn, rows)
    probabilities = answer.pop("probabilities")
    assert json.dumps(answer, sort_keys=True) == json.dumps(
        {
            "classes": [False, True],
            "model": churn,
            "predictions": [False, True],
            "version": 1,
            "warnings": [],
        }
    )
    assert [sum(row) for row in probabilities] == pytest.approx([1, 1])
    assert server.predict(churn, rows, threshold=0)["predictions"] == [True, True]


@pytest.mark.parametrize("route", ["/predict", "/explain", "/evaluate"])
@pytest.mark.parametrize("odd", [{}, {"plan": "TEAM"}, {"plan": "new"}, {"age": "old"}])
def test_a_batch_gets_one_answer_however_its_rows_are_written(server, churn, route, odd):
    alike = [{**row, **odd} if at % 97 == 5 else row for at, row in enumerate(churn_rows(900))]
    unlike = [*alike[:-1], dict(reversed(alike[-1].items()))]
    first, second = (
        server.http.post(route, json={"model": churn, "rows": rows}) for rows in (alike, unlike)
    )
    assert first.status_code == (422 if "age" in odd else 200)
    assert {**first.json(), "request_id": None} == {**second.json(), "request_id": None}


def test_a_regression_has_no_classes(server):
    server.train("prices", [{"c": c, "y": y} for c, y in [("a", 1.5), ("b", 9.5)] * 30])
    answer = server.predict("prices", [{"c": "b"}])
    assert answer.keys() == {"model", "version", "predictions", "warnings"}
    assert answer["predictions"] == pytest.approx([9.5], abs=0.5)


def test_an_unseen_category_warns_or_under_strict_is_refused(server, churn):
    rows = [{"plan": "pro", "age": 30}, {"plan": "gold", "age": 30}]
    (warning,) = server.predict(churn, rows)["warnings"]
    assert warning.pop("message")
    assert warning == {"code": "unseen_category", "column": "plan", "rows": [1], "count": 1}
    strict = server.http.post("/predict", json={"model": churn, "rows": rows, "strict": True})
    assert_problem(strict, 422, "strict_violation", "gold")


def test_a_bare_nan_is_missing_and_a_byte_order_mark_is_skipped(server, churn):
    text = json.dumps({"model": churn, "rows": [{"plan": "pro", "age": float("nan")}]})
    answer = server.http.post("/predict", content=text.encode("utf-8-sig"))
    assert answer.json() == server.predict(churn, [{"plan": "pro", "age": None}])


def test_text_in_a_numeric_column_names_the_row_the_column_and_the_value(server, churn):
    answer = server.http.post("/predict", json={"model": churn, "rows": [{}, {"age": "old"}]})
    (fault,) = assert_problem(answer, 422, "invalid_value", "old")["errors"]
    assert (fault["row"], fault["column"]) == (1, "age")


@pytest.mark.parametrize("route", ["/predict", "/encode"])
@pytest.mark.parametrize(
    ("change", "status", "code", "word"),
    [
        ({"model": "nobody"}, 404, "unknown_model", "nobody"),
        ({"version": 9}, 404, "unknown_version", "9"),
        ({"version": "staging"}, 404, "unknown_version", "staging"),
        ({"version": True}, 422, "invalid_request", "version"),
        ({"counter_mode": "Full"}, 422, "invalid_request", "FullTest"),
        ({"threshold": 2}, 422, "invalid_request", "threshold"),
        ({"treshold": 0.5}, 422, "invalid_request", "the nearest is threshold"),
        ({"max_depth": 3}, 422, "invalid_request", "in training, use params.max_depth"),
        ({"rows": []}, 422, "no_rows", "rows"),
        ({"rows": [None]}, 422, "invalid_data", "Row 0"),
    ],
)
def test_a_bad_request_names_its_cause(server, churn, route, change, status, code, word):
    answer = server.http.post(route, json={"model": churn, "rows": [{}], **change})
    assert_problem(answer, status, code, word)


def test_an_option_in_the_url_is_not_ignored(server, churn):
    answer = server.http.post("/predict?version=2", json={"model": churn, "rows": [{}]})
    assert_problem(answer, 422, "invalid_request", "body")


def test_an_unknown_route_or_method_is_a_problem_too(server):
    assert_problem(server.http.get("/prediction"), 404, "not_found")
    answer = server.http.patch("/models/any")
    assert_problem(answer, 405, "method_not_allowed")
    assert answer.headers["allow"] == "DELETE, GET, HEAD"


def test_an_unknown_parameter_of_a_url_gets_a_suggestion(server):
    assert_problem(server.http.get("/jobs?limt=3"), 422, "invalid_request", "the nearest is limit")


@pytest.mark.parametrize(
    "path", ["/health/live", "/health/ready", "/v2/health/ready", "/docs", "/models/absent"]
)
def test_head_answers_as_get_does_without_the_body(server, path):
    head, get = server.http.head(path), server.http.get(path)
    assert (head.status_code, head.content) == (get.status_code, b"")
    for name in ("content-type", "content-length"):
        assert head.headers[name] == get.headers[name]


def test_a_large_batch_answers_as_its_rows_do_alone(server, churn):
    rows = churn_rows(40, seed=3)
    alone = [server.predict(churn, [row])["probabilities"][0] for row in rows]
    assert server.predict(churn, rows * 1000)["probabilities"] == alone * 1000


def test_the_counter_modes_differ_where_they_should_and_change_nothing(server):
    trained = ["common"] * 12 + ["rare"] * 2
    params = encoded_by({"type": "Counter", "prior": 0.5})
    server.train("counted", [{"c": c, "y": c} for c in trained], params=params)
    asked = ["rare"] * 12 + ["new"]
    rows = [{"c": c} for c in asked]

    def by_definition(position, mode):
        seen = {"SkipTest": [], "PrefixTest": asked[: position + 1], "FullTest": asked}[mode]
        counts = Counter(trained + seen)
        return (counts[asked[position]] + 0.5) / (max(counts.values()) + 1)

    before = server.predict("counted", rows)
    for mode in MODES:
        encoding = encode(server, "counted", rows, counter_mode=mode)
        assert [(f["columns"], f["type"]) for f in encoding["features"]] == [(["c"], "Counter")]
        expected = [by_definition(position, mode) for position in range(len(rows))]
        assert [value for (value,) in encoding["values"]] == pytest.approx(expected)

    skip, prefix, full = (
        server.predict("counted", rows, counter_mode=mode)["predictions"][:12] for mode in MODES
    )
    assert skip == ["rare"] * 12
    assert (prefix[0], prefix[-1]) == ("rare", "common")
    assert full == ["common"] * 12
    assert server.predict("counted", rows) == before


def test_the_textbook_encodings_are_reproduced(server):
    examples = read_expected()["ctr"]

    def columns(example, targets, encoder, **fields):
        rows = [{"c": c, "y": y} for c, y in zip(example["x"], targets, strict=True)]
        params = encoded_by({"type": encoder, "prior": example["prior"]})
        server.train("textbook-encodings", rows, task="classification", params=params)
        asked = [{"c": c} for c in example["test_x"]]
        values = encode(server, "textbook-encodings", asked, **fields)["values"]
        return [pytest.approx(list(column), abs=1e-6) for column in zip(*values, strict=True)]

    two, three = examples["two_class_example"], examples["three_class_example"]
    assert columns(two, two["y"], "Borders") == [two["test"]]
    for encoder in ("Borders", "Buckets"):
        expected = [feature["test"] for feature in three[encoder].values()]
        assert columns(three, three["class"], encoder) == expected
    mean = "BinarizedTargetMeanValue"
    assert columns(three, three["class"], mean) == [three[mean]["test"]]
    counter = examples["counter_example"]
    for mode in MODES:
        assert columns(counter, two["y"], "Counter", counter_mode=mode) == [counter[mode]["test"]]


def test_32_predictions_at_once_during_a_job_equal_the_serial_answers(server):
    params = {"algorithm": "boosting", "n_trees": 20, "encoding": {"columns": ["c"]}}
    server.train("concurrent", noise_rows(500), params=params)

    def ask(seed):
        rows = noise_rows(1 + seed * 20, seed)
        return server.predict("concurrent", rows, counter_mode=MODES[seed % 3])

    serial = [ask(seed) for seed in range(32)]
    job_id = start_job(server, "concurrent", noise_rows(10_000), params=ENDLESS)
    try:
        wait_until(lambda: job_of(server, job_id)["progress"] > 0)
        with ThreadPoolExecutor(32) as pool:
            assert list(pool.map(ask, range(32))) == serial
        assert job_of(server, job_id)["status"] == "running"
    finally:
        server.http.post(f"/jobs/{job_id}/cancel")
