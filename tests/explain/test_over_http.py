import json

import numpy as np
import pytest
from pydantic import TypeAdapter

from cattree_service.api.explain import EvaluateAnswer, ExplainAnswer
from cattree_service.api.trees import TreeAnswer
from tests.explain.helpers import FEATURES, KINDS, answers_of, customers, model_of
from tests.support.server import Server

ROWS = customers(40, 6, unseen=True)
MODELS = [("encoded", "left"), ("boosted_encoded", "tier"), ("binary", "spend")]


@pytest.fixture(scope="module")
def http(server):
    for kind, target in MODELS:
        server.train(
            f"why-{target}", customers(400, 0), target, features=FEATURES, params=KINDS[kind]
        )
    return server.http


def post(http, route, target, **fields):
    return http.post(route, json={"model": f"why-{target}", **fields})


@pytest.mark.parametrize(("kind", "target"), MODELS)
class TestSameAsInPython:
    def test_explain(self, http, kind, target):
        answer, plain = (post(http, r, target, rows=ROWS).json() for r in ("/explain", "/predict"))
        assert plain.items() <= answer.items()
        expected = model_of(kind, target).explain(ROWS)
        assert (answer["columns"], answer.get("paths")) == (expected.columns, expected.paths)
        assert answer["reasons"] == expected.reasons
        total = np.array(answer["base_value"]) + np.sum(answer["contributions"], axis=2)
        wanted = answer.get("probabilities") or np.reshape(answer["predictions"], (-1, 1))
        np.testing.assert_allclose(answers_of(total, answer["scale"]), wanted, atol=1e-9)

    def test_evaluate_rows_or_a_dataset(self, http, kind, target):
        headers = {"Content-Type": "application/json"}
        dataset = http.post("/datasets", content=json.dumps(ROWS), headers=headers).json()["id"]
        expected = model_of(kind, target).evaluate(ROWS).metrics
        for source in ({"rows": ROWS}, {"dataset": dataset}):
            assert post(http, "/evaluate", target, **source).json()["metrics"] == expected

    def test_answers_have_their_documented_shapes(self, http, kind, target):
        answers = {
            ExplainAnswer: post(http, "/explain", target, rows=ROWS),
            EvaluateAnswer: post(http, "/evaluate", target, rows=ROWS),
            TreeAnswer: http.get(f"/models/why-{target}/versions/1/tree"),
        }
        for shape, answer in answers.items():
            TypeAdapter(shape).validate_json(answer.content, strict=True, extra="forbid")

    def test_effects(self, http, kind, target):
        effects = http.get(f"/models/why-{target}/versions/1").json()["effects"]
        assert effects == model_of(kind, target).effects != []

    def test_tree(self, http, kind, target):
        model, path = model_of(kind, target), f"/models/why-{target}/versions/latest/tree"
        index = model.tree()["n_trees"] - 1
        expected = {"model": f"why-{target}", "version": 1, **model.tree(index)}
        assert http.get(path, params={"index": index}).json() == expected
        types = {"text": "text/plain", "dot": "text/vnd.graphviz", "svg": "image/svg+xml"}
        for format, media_type in types.items():
            answer = http.get(path, params={"format": format, "index": index, "node": 1})
            assert answer.headers["content-type"].startswith(media_type)
            assert "default-src 'none'" in answer.headers["content-security-policy"]
            assert answer.text == model.tree(index, format=format, node=1)


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("why-left/versions/1/tree?index=1", 422, "one tree"),
        ("why-left/versions/1/tree?format=png", 422, "format"),
        ("why-left/versions/1/tree?formt=svg", 422, "formt"),
        ("why-left/versions/2/tree", 404, "no version"),
        ("why-left/versions/1/report?node=9999", 422, "has nodes"),
        ("why-not/versions/1/report", 404, "why-not"),
    ],
)
def test_bad_addresses_name_the_cause(http, path, status, cause):
    answer = http.get(f"/models/{path}")
    assert answer.status_code == status
    assert cause in answer.json()["detail"]


@pytest.mark.parametrize(
    ("route", "fields", "code"),
    [
        ("/evaluate", {}, "no_rows"),
        ("/evaluate", {"rows": [{"age": 3}]}, "unknown_column"),
        ("/evaluate", {"rows": ROWS, "dataset": "d"}, "invalid_request"),
        ("/evaluate", {"dataset": "absent"}, "unknown_dataset"),
        ("/explain", {"rows": [{"age": "old"}]}, "invalid_value"),
        ("/explain", {"rows": ROWS, "strict": True}, "strict_violation"),
    ],
)
def test_bad_bodies_name_the_cause(http, route, fields, code):
    assert post(http, route, "left", **fields).json()["code"] == code


def test_answers_past_the_limit_are_refused(tmp_path):
    with Server(tmp_path / "data", max_answer_numbers=300) as server:
        server.train(
            "why-spend", customers(400, 0), "spend", features=FEATURES, params=KINDS["binary"]
        )
        http, whole = server.http, next(row for row in customers(20, 0) if None not in row.values())
        assert post(http, "/explain", "spend", rows=[whole] * 5).status_code == 200
        refused = [
            post(http, "/explain", "spend", rows=[whole] * 51),
            post(http, "/explain", "spend", rows=[{}] * 20),  # Each reaches many leaves.
            http.get("/models/why-spend/versions/1/tree"),
        ]
        for answer in refused:
            assert answer.status_code == 422
            assert "CATTREE_MAX_ANSWER_NUMBERS" in answer.json()["detail"]
        assert http.get("/models/why-spend/versions/1/tree?format=text").status_code == 200
