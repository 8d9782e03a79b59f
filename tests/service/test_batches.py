"""Scoring a dataset on the workers: the answers, the files, and a batch's life."""

import csv
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from cattree_service.client import Client
from tests.service.helpers import assert_problem, churn_rows, upload
from tests.support.command import cattree, output_of
from tests.support.server import PATIENCE, Server, wait_until

COUNTED = {"columns": ["shop"], "combinations": [["shop", "plan"]]}
COUNTED |= {"encoders": [{"type": "Counter", "prior": 0.5}]}


def shop_rows(n, n_shops, seed):
    """The target follows how common a shop is. Other rows may have other shops in common."""
    draw = np.random.default_rng(seed)
    shops = (n_shops * draw.random(n) ** 2).astype(int).tolist()
    plans = draw.choice(["a", "b", f"c{seed}"], n).tolist()
    pairs = enumerate(zip(shops, plans, strict=True))
    return [{"id": f"{i:07}", "shop": f"s{s}", "plan": p, "y": -s} for i, (s, p) in pairs]


def dataset_of(server, rows):
    text = "".join(json.dumps(row) + "\n" for row in rows)
    return upload(server, text, "application/x-ndjson").json()["id"]


def start(server, model, dataset, wait=PATIENCE, headers=None, **fields):
    body = {"model": model, "dataset": dataset, **fields}
    return server.http.post("/batches", params={"wait": wait}, json=body, headers=headers)


def scored(server, model, dataset, **fields):
    answer = start(server, model, dataset, **fields)
    assert answer.json()["status"] == "succeeded", f"{answer.text}\n{server.log[-3000:]}"
    return answer.json()


def result(server, batch, kind="jsonl"):
    answer = server.http.get(f"/batches/{batch['id']}/result", params={"format": kind})
    assert answer.status_code == 200, answer.text
    if kind == "parquet":
        return pyarrow.parquet.read_table(pa.BufferReader(answer.content))
    if kind == "csv":
        return list(csv.DictReader(io.StringIO(answer.text, newline="")))
    return [json.loads(line) for line in answer.content.splitlines()]


@pytest.fixture(scope="module")
def churn(server):
    server.train("batch-churn", churn_rows())
    return "batch-churn"


@pytest.fixture(scope="module")
def shops(server):
    params = {"algorithm": "boosting", "n_trees": 30, "encoding": COUNTED}
    server.train("batch-shops", shop_rows(3000, 300, 0), ignore=["id"], params=params)
    rows = shop_rows(200_000, 90_000, 1)
    for row in rows[::50]:  # Late in the file, an unseen shop becomes the commonest.
        row["shop"] = "s1" if row["id"] < "0080000" else "new"
    text = "id,shop,plan\n" + "".join("{id},{shop},{plan}\n".format(**row) for row in rows)
    return rows, upload(server, text).json()["id"]


def test_200_000_rows_in_parts_equal_one_predict_in_every_counter_mode(server, shops):
    rows, dataset = shops
    seen = set()
    for mode in ("SkipTest", "PrefixTest", "FullTest"):
        batch = scored(server, "batch-shops", dataset, counter_mode=mode, keep=["id"])
        expected = server.predict("batch-shops", rows, counter_mode=mode)
        table = result(server, batch, "parquet")
        assert np.array_equal(table["prediction"], expected["predictions"])
        assert table["id"].to_pylist() == [row["id"] for row in rows]
        assert f"{batch['id']}-score-3 started" in server.log
        found, wanted = (
            [(w["code"], w["column"], w["count"], w["rows"]) for w in answer["warnings"]]
            for answer in (batch, expected)
        )
        assert (batch["rows"], batch["skipped_rows"], found) == (200_000, 0, wanted)
        seen.add(sum(expected["predictions"]))
    assert len(seen) == 3


def test_kept_values_come_back_as_they_were_sent_and_csv_holds_no_formula(server, churn):
    ids = ["0000012", "=1+1", ' a,"b"\n\\ 城', None]
    mixed = [2**70, True, [1, {"a": "=b"}], "7"]
    pairs = zip(ids, mixed, [1, 2.5, None, -3], strict=True)
    sent = [{"id": i, "any": m, "n": n, "user": {"id": 2**60 + 1}} for i, m, n in pairs]
    dataset = dataset_of(server, [row | {"plan": "pro", "age": 20} for row in sent])
    batch = scored(server, churn, dataset, keep=[*sent[0], "user.id"])

    records = result(server, batch)
    assert json.dumps([{k: row[k] for k in sent[0]} for row in records]) == json.dumps(sent)
    assert list(records[0])[4:] == [
        *("user.id", "prediction", "probability_false", "probability_true")
    ]
    cells = result(server, batch, "csv")
    assert [row["id"] for row in cells] == ["0000012", "'=1+1", ids[2], ""]
    assert [row["any"] for row in cells] == [str(2**70), "true", '[1, {"a": "=b"}]', "7"]
    table = result(server, batch, "parquet").to_pydict()
    assert (table["id"], table["n"]) == (ids, [1, 2.5, None, -3])
    assert (table["user.id"], table["prediction"]) == ([2**60 + 1] * 4, [True] * 4)


def test_json_lines_are_valid_json_whatever_numbers_are_kept(server, churn):
    inf, nan = float("inf"), float("nan")
    numbers, mixed = [inf, -inf, nan, 1.5], [[inf, nan], {"Infinity": -inf}, '\\" Infinity', inf]
    rows = [{"n": n, "any": m, "age": 20} for n, m in zip(numbers, mixed, strict=True)]
    batch = scored(server, churn, dataset_of(server, rows), keep=["n", "any"])
    lines = server.http.get(f"/batches/{batch['id']}/result?format=jsonl").content.splitlines()
    records = [json.loads(line, parse_constant=pytest.fail) for line in lines]
    assert [row["n"] for row in records] == [inf, -inf, None, 1.5]
    assert [row["any"] for row in records] == [[inf, None], *mixed[1:]]
    assert result(server, batch, "csv")[0]["n"] == "Infinity"


def test_a_parquet_files_columns_keep_their_types(server, churn):
    moment = datetime(2026, 7, 1, 9, 30, tzinfo=UTC)
    columns = {
        "small": pa.array([7, None], pa.int16()),
        "large": pa.array([2**63 - 1, 1]),
        "whole": pa.array([1.0, 2.0]),
        "single": pa.array([0.1, None], pa.float32()),
        "day": pa.array([date(2026, 1, 2), None]),
        "zoned": pa.array([moment, None], pa.timestamp("us", "Europe/Paris")),
        "money": pa.array([Decimal("12345678901234567.10"), None]),
        "tags": pa.array([["a", "b"], None]),
    }
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO())
    dataset = upload(server, file.getvalue(), "application/parquet").json()["id"]
    batch = scored(server, churn, dataset, keep=list(columns))
    assert result(server, batch, "parquet").select(columns) == pa.table(columns)
    assert [result(server, batch, "csv")[0][name] for name in columns] == [
        *("7", str(2**63 - 1), "1", "0.1", "2026-01-02", "2026-07-01T11:30:00+02:00"),
        *("12345678901234567.10", '["a", "b"]'),
    ]


def test_a_bad_row_fails_the_batch_or_keeps_its_place(server, churn):
    rows = churn_rows(7000)
    bad = {6400: "old", **{row: f"x{row}" for row in range(6500, 6600, 2)}}
    dataset = dataset_of(server, [r | {"age": bad.get(i, r["age"])} for i, r in enumerate(rows)])
    failed = assert_problem(start(server, churn, dataset, reasons=2), 422, "invalid_value")
    assert failed["detail"].startswith("Row 6400,") and failed["errors"][0]["row"] == 6400
    assert_problem(server.http.get(f"/batches/{failed['batch']}/result"), 409, "no_result")

    batch = scored(server, churn, dataset, on_error="skip", reasons=2)
    records = result(server, batch)
    assert (batch["rows"], batch["skipped_rows"]) == (7000, len(bad))
    assert [i for i, row in enumerate(records) if row["prediction"] is None] == list(bad)
    assert all(f'"{value}"' in records[row]["error"] for row, value in bad.items())
    explained = server.http.post("/explain", json={"model": churn, "rows": rows[6601:]}).json()
    for record, reasons in zip(records[6601:], explained["reasons"], strict=True):
        assert record["error"] is None
        assert {field: record[f"reason_1_{field}"] for field in reasons[0]} == reasons[0]


def test_strict_skips_each_row_for_its_own_value_even_if_none_is_left(server, churn):
    dataset = dataset_of(server, [{"plan": plan, "age": 30} for plan in ("gold", "iron")])
    batch = scored(server, churn, dataset, strict=True, on_error="skip", reasons=1)
    errors = result(server, batch, "parquet")["error"].to_pylist()
    assert [("gold" in e, "iron" in e) for e in errors] == [(True, False), (False, True)]


def test_intervals_quantiles_and_exposure_are_those_of_predict(server):
    rows = [{"x": n % 17, "years": 1 + n % 3, "y": (n * 7) % 23} for n in range(400)]
    dataset = dataset_of(server, rows)
    server.train("batch-rate", rows, exposure="years", params={"loss": "poisson"})
    server.train(
        "batch-levels",
        rows,
        params={"algorithm": "boosting", "quantiles": [0.1, 0.9], "n_trees": 10},
    )
    for model in ("batch-rate", "batch-levels"):
        expected = server.predict(model, rows, interval=0.8)
        records = result(server, scored(server, model, dataset, interval=0.8))
        levels = expected.get("quantiles", [[]] * len(rows))
        parts = zip(expected["predictions"], levels, expected["intervals"], strict=True)
        assert [list(row.values()) for row in records] == [[p, *q, *i] for p, q, i in parts]


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        ({"keep": ["ID"]}, 422, "unknown_column"),
        ({"keep": ["prediction"]}, 422, "invalid_params"),
        ({"keep": ["probability_true"]}, 422, "invalid_params"),
        ({"keep": ["error"], "on_error": "skip"}, 422, "invalid_params"),
        ({"keep": ["reason_1_value"], "reasons": 1}, 422, "invalid_params"),
        ({"interval": 0.9}, 422, "invalid_params"),
        ({"on_error": "ignore"}, 422, "invalid_request"),
        ({"version": 9}, 404, "unknown_version"),
    ],
)
def test_what_is_sure_to_fail_is_refused_at_once(server, churn, fields, status, code):
    names = ["id", "prediction", "probability_true", "error", "reason_1_value"]
    dataset = dataset_of(server, [dict.fromkeys(names, 1)])
    assert_problem(start(server, churn, dataset, wait=0, **fields), status, code)


def test_a_live_batch_holds_its_version_and_dataset_and_an_ended_one_expires(tmp_path):
    data = tmp_path / "data"
    with Server(data) as server:
        server.train("m", churn_rows())
    with Server(data, "serve", "--no-worker") as api:
        http, dataset = api.http, dataset_of(api, churn_rows())
        key = {"Idempotency-Key": "k"}
        first, again = (start(api, "m", dataset, 0, key) for _ in range(2))
        assert (first.status_code, first.json()) == (202, again.json())
        assert_problem(start(api, "m", dataset, 0, key, reasons=1), 422, "idempotency_key_reused")
        path = first.headers["Location"]
        for held in (path, "/models/m", "/models/m/versions/1", f"/datasets/{dataset}"):
            assert_problem(http.delete(held), 409, "in_use", first.json()["id"])
        assert http.post(f"{path}/cancel").json()["status"] == "cancelled"
        assert http.delete(path).status_code == 204
        assert_problem(http.get(path), 404, "unknown_batch")

        with Server(data, "worker", batch_retention=1.5):
            batch = scored(api, "m", dataset)
            assert http.get("/batches").json()["items"] == [batch]
            assert len(http.get("/jobs").json()["items"]) == 1
            assert_problem(http.post(f"/batches/{batch['id']}/cancel"), 409, "job_finished")
            assert http.delete(f"/datasets/{dataset}").status_code == 204
            assert len(result(api, batch)) == 120
            wait_until(lambda: not list(data.glob("files/results/*")))
            assert http.get("/batches").json()["items"] == []


def test_the_client_and_the_command_use_batches_where_the_key_allows(guarded, tmp_path):
    file, url = tmp_path / "rows.csv", f"{guarded.url}/ml/trees"
    file.write_text("id,plan,age\n" + "".join(f"{n:07},pro,{n % 70}\n" for n in range(150)))
    with Client(url, api_key="first-api-key") as client:
        dataset = client.upload(file)["id"]
        batch = client.wait_batch(client.submit_batch("churn", dataset, keep=["id"])["id"])
        client.download_batch(batch["id"], tmp_path / "batch.csv")
        client.delete_batch(batch["id"])
        client.delete_dataset(dataset)

        def predict(key, *flags):
            flags = "--model", "churn", "--keep", "id", "--url", url, "--api-key", key, *flags
            return cattree("predict", file, *flags)

        assert output_of(predict("the-predict-key")) == (tmp_path / "batch.csv").read_text()
        assert "/batches" in predict("the-predict-key", "--reasons", 1).stderr
        tables = []
        for key in ("the-predict-key", "first-api-key"):
            output_of(predict(key, "--output", tmp_path / "out.parquet"))
            tables.append(pyarrow.parquet.read_table(tmp_path / "out.parquet"))
        assert tables[0] == tables[1] and tables[0]["id"][12].as_py() == "0000012"
        assert "reason_1_column" in output_of(predict("first-api-key", "--reasons", 1))
        assert list(client.batches()) == []
