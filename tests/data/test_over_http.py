"""Inputs that trip up other tools, sent to a real server."""

import gzip
import io
import json
import uuid

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cattree
from tests.support.server import PATIENCE, Server

CATEGORICAL = {"c": "categorical"}


def rows_of(*pairs):
    return [{"c": value, "y": label} for value, label in pairs] * 30


def asking(*values):
    return [{"c": value} for value in values]


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]


def train(server, rows, types=CATEGORICAL, **fields):
    return server.train(f"m-{uuid.uuid4().hex}", rows, types=types, **fields)


def post_text(server, route, body):
    headers = {"Content-Type": "application/json"}
    return server.http.post(
        route, params={"wait": PATIENCE} if route == "/train" else {}, content=body, headers=headers
    )


def upload(server, content, content_type="text/csv", **headers):
    return server.http.post(
        "/datasets", content=content, headers={"Content-Type": content_type, **headers}
    )


def test_a_number_is_one_category_however_it_is_written(server):
    job = train(server, rows_of((1, "a"), (2, "b")))
    answer = server.predict(job["model"], asking(2, 2.0, "2"))
    assert (answer["predictions"], answer["warnings"]) == (["b"] * 3, [])
    assert answer["probabilities"] == answer["probabilities"][:1] * 3


@pytest.mark.parametrize(
    ("trained", "asked", "types"),
    [
        (["00731", "731"], ["00731", 731], {}),
        (["NA", None, "None"], ["NA", None, "None"], CATEGORICAL),
        ([2**53, 2**53 + 1], [2**53, 2**53 + 1], CATEGORICAL),
        ([10**30, 10**30 + 1], [10**30, 10**30 + 1], {}),
        ([True, 1, "a\0"], ["TRUE", 1.0, "a\0"], {}),
    ],
)
def test_values_that_look_alike_stay_apart(server, trained, asked, types):
    labels = list("abc")[: len(trained)]
    job = train(server, rows_of(*zip(trained, labels, strict=True)), types)
    assert server.predict(job["model"], asking(*asked))["predictions"] == labels


def test_answers_and_label_types_do_not_depend_on_other_rows_or_a_restart(tmp_path):
    label_sets = [[False, True], [2, 10], ["01", "1"]]

    def answers(server):
        alone = server.predict("animals", asking("cow"))
        together = server.predict("animals", asking("cow", "ant"))
        assert alone["probabilities"][0] == together["probabilities"][0]
        assert (alone["predictions"], together["predictions"]) == ([2], [2, 0])
        typed = [server.predict(f"labels-{n}", asking("x", "z")) for n in range(len(label_sets))]
        for answer, labels in zip(typed, label_sets, strict=True):
            assert repr(answer["predictions"]) == repr(answer["classes"]) == repr(labels)
        return alone, typed

    with Server(tmp_path / "data") as server:
        server.train("animals", rows_of(("ant", 0), ("bee", 1), ("cow", 2)))
        for number, labels in enumerate(label_sets):
            server.train(f"labels-{number}", rows_of(*zip("xz", labels, strict=True)))
        before = answers(server)
    with Server(tmp_path / "data", "serve", "--no-worker") as server:
        assert answers(server) == before


def test_an_absent_key_is_null_with_a_warning(server):
    model = train(server, rows_of(("x", "a"), (None, "b")))["model"]
    null, absent = server.predict(model, [{"c": None}]), server.predict(model, [{}])
    assert (null["predictions"], codes(null)) == (["b"], [])
    assert (absent["predictions"], codes(absent)) == (["b"], ["absent_column"])


@pytest.mark.parametrize("others", [{}, {"d": "x"}])
def test_a_column_that_was_always_null_takes_anything(server, others):
    job = train(server, [row | others for row in rows_of((None, "a"), (None, "b"))])
    assert "unused_column" in codes(job)
    assert server.predict(job["model"], [{"c": "text", **others}])["warnings"] == []


def test_an_unseen_category_warns_or_is_refused_under_strict(server):
    model = train(server, rows_of(("red", "a"), ("blue", "b")))["model"]
    [warning] = server.predict(model, asking("red", "teal"))["warnings"]
    assert (warning["code"], warning["column"], warning["rows"]) == ("unseen_category", "c", [1])
    body = {"model": model, "rows": asking("red", "teal"), "strict": True}
    assert server.http.post("/predict", json=body).status_code == 422


def test_a_numeric_column_takes_missing_values_and_refuses_the_rest(server):
    rows = [{"age": 20, "y": "a"}, {"age": 60, "y": "b"}] * 30
    model = train(server, rows, {})["model"]

    def send(route, literal):
        body = {"model": model, "rows": [rows[0], {"age": "HERE", "y": "a"}, *rows]}
        body |= {"target": "y", "types": {"age": "numeric"}} if route == "/train" else {}
        return post_text(server, route, json.dumps(body).replace('"HERE"', literal))

    missing = send("/predict", "null").json()
    assert send("/predict", "NaN").json() == send("/predict", '""').json() == missing
    assert [send("/train", literal).status_code for literal in ("NaN", '""')] == [200, 200]
    for route in ("/predict", "/train"):
        for literal in ("1e999", '"old"'):
            answer = send(route, literal)
            assert answer.status_code == 422
            assert [(e["row"], e["column"]) for e in answer.json()["errors"]] == [(1, "age")]
        assert '"old"' in answer.json()["detail"]


def test_the_order_of_keys_changes_nothing(server):
    rows = [{"c": value, "d": value, "y": value} for value in "xz"] * 30
    reverse = [dict(reversed(row.items())) for row in rows]
    first, second = train(server, rows)["model"], train(server, reverse)["model"]
    versions = [server.http.get(f"/models/{name}/versions/1").json() for name in (first, second)]
    assert versions[0]["sha256"] == versions[1]["sha256"]
    assert (
        server.predict(first, [{"c": "x", "d": "z"}])["probabilities"]
        == server.predict(second, [{"d": "z", "c": "x"}])["probabilities"]
    )


def test_awkward_names_stay_intact(server):
    names, labels = ['a["b"]', "weight, kg", "城市"], ["=1+1", "O'Neil <b>"]
    rows = [dict.fromkeys([*names, "y"], label) for label in labels] * 30
    dataset = upload(server, pd.DataFrame(rows).to_csv(index=False)).json()["id"]
    for job in (train(server, rows, {}), train(server, None, {}, dataset=dataset)):
        assert [column["name"] for column in job["columns"]] == names
        answer = server.predict(job["model"], rows[:2])
        assert (answer["predictions"], answer["warnings"]) == (labels, [])


@pytest.mark.parametrize("algorithm", ["tree", "boosting"])
@pytest.mark.parametrize(
    ("rows", "warnings"),
    [
        (rows_of(("x", "ok"), ("z", "ok")), ["single_class"]),
        (
            [{"c": "xz"[n % 2], "y": "ok" if n else "fraud"} for n in range(100)],
            ["no_better_than_constant"],
        ),
        (rows_of(("x", "ok"), ("x", "ok"), ("x", "fraud")), ["constant_columns"]),
    ],
)
def test_degenerate_tables_give_a_working_model(server, rows, warnings, algorithm):
    job = train(server, rows, params={"algorithm": algorithm})
    assert codes(job) == warnings
    assert server.predict(job["model"], asking("x"))["predictions"] == ["ok"]


@pytest.mark.parametrize("encoded", [[], ["c"]])
def test_seventy_thousand_categories_do_not_wrap_around(server, encoded):
    # Codes that are 256 or 65,536 apart have different labels.
    pairs = [(f"k{code:05}", code % 3 == 0) for code in range(70_000)]
    rows = [{"c": value, "y": label} for value, label in pairs] * 3
    params = {"encoding": {"columns": encoded, "combinations": []}, "validation_fraction": 0}
    params |= {"pruning": "none", "smoothing": 0, "min_samples_leaf": 0, "max_depth": 3}
    job = train(server, rows, params=params)
    answer = server.predict(job["model"], asking(*(value for value, _ in pairs)))
    assert answer["predictions"] == [label for _, label in pairs]


def test_one_table_gives_one_model_however_it_arrives(server):
    rows = [
        {
            "zip": ("00731", "731", "10001")[n % 3],
            "plan": ("pro", "NA", None, "équipe")[n % 4],
            "age": None if n % 11 == 0 else 18 + n * 7 % 60,
            "spend": n * 37 % 101 / 10,
            "member": n % 5 < 2,
            "joined": f"2024-{1 + n % 12:02}-{1 + n % 28:02}",
            "y": (n % 3 == 0) != (n * 37 % 101 > 70),
        }
        for n in range(300)
    ]
    frame, parquet = pd.DataFrame(rows), io.BytesIO()
    dated = frame.assign(joined=pd.to_datetime(frame["joined"]))
    dated.to_parquet(parquet)
    files = {
        "text/csv": frame.to_csv(index=False).encode(),
        "text/csv; charset=cp1252": frame.to_csv(sep=";", decimal=",").encode("cp1252"),
        "text/tab-separated-values": frame.to_csv(index=False, sep="\t").encode(),
        "application/x-ndjson": "\n".join(map(json.dumps, rows)).encode(),
        "application/json": json.dumps(rows).encode(),
        "application/vnd.apache.parquet": parquet.getvalue(),
    }
    uploads = [upload(server, content, kind) for kind, content in files.items()]
    uploads.append(upload(server, gzip.compress(files["text/csv"]), **{"Content-Encoding": "gzip"}))

    def served(job):
        answer = server.predict(job["model"], rows)
        return repr(answer["predictions"]), answer["probabilities"]

    expected = served(train(server, rows, {}))
    assert len(set(map(tuple, expected[1]))) > 2
    for answer in uploads:
        assert served(train(server, None, {}, dataset=answer.json()["id"])) == expected
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    for data in (rows, columns, frame, dated, pl.DataFrame(rows), pa.table(columns)):
        result = cattree.train(data, target="y").predict(data)
        assert (repr(result.predictions), result.probabilities.tolist()) == expected


def test_published_files(server, test_data):
    def send(name, content_type="text/csv"):
        return upload(server, (test_data / "files" / name).read_bytes(), content_type)

    bank = send("bank-semicolons.csv").json()
    assert (bank["rows"], len(bank["columns"])) == (4521, 17)
    assert train(server, None, {}, dataset=bank["id"])["task"] == "classification"

    air = send("air-quality-decimal-commas.csv").json()
    types = {column["name"]: column["type"] for column in air["columns"]}
    assert (air["rows"], len(types), types["CO(GT)"], types["Date"]) == (
        9357,
        15,
        "numeric",
        "datetime",
    )

    marked = send("watermelon-utf8-bom.csv").json()
    assert (marked["rows"], marked["columns"][0]["name"]) == (17, "色泽")
    assert send("watermelon-gbk.csv", "text/csv; charset=gbk").json()["rows"] == 17
    refused = send("watermelon-gbk.csv")
    assert (refused.status_code, "encoding" in refused.json()["detail"]) == (422, True)

    body = {
        "model": "headless",
        "target": "income",
        "dataset": send("adult-no-header.data").json()["id"],
    }
    refused = post_text(server, "/train", json.dumps(body))
    assert (refused.status_code, '"39", "State-gov"' in refused.json()["detail"]) == (422, True)
