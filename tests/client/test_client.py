import gzip
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cattree_service.client import Client, ServiceError, answers
from tests.support.churn import churn_rows
from tests.support.server import free_port

ROWS = churn_rows()
ENDLESS = {"algorithm": "boosting", "n_trees": 100_000, "early_stopping_rounds": 0}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        client.train("client", ROWS, target="y")
        yield client


@contextmanager
def faulty_gateway(server, faults):
    """Passes requests on, and then loses each answer as `faults` says: by status, or by None."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = dict(self.headers)
            answer = server.http.request(self.command, self.path, content=body, headers=headers)
            status, content = (
                (faults.pop(0), b"") if faults else (answer.status_code, answer.read())
            )
            if status:
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as gateway:
        threading.Thread(target=gateway.serve_forever, args=(0.01,)).start()
        try:
            with Client(f"http://127.0.0.1:{gateway.server_port}") as client:
                yield client
        finally:
            gateway.shutdown()


def test_importing_the_client_or_the_command_loads_no_kernels_and_no_server():
    program = "import sys, cattree_service.client, cattree_service.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numba", "fastapi", "uvicorn", "sqlalchemy", "pyarrow", "openpyxl", "pandas"} & set(
        loaded
    )


def test_the_types_of_answers_have_the_fields_that_the_service_documents(server):
    schemas = server.http.get("/openapi.json").json()["components"]["schemas"]
    for name, shape in {
        "AliasAnswer": answers.Promotion,
        "EventAnswer": answers.Event,
        "DatasetAnswer": answers.Dataset,
        "EvaluateAnswer": answers.Evaluation,
        "ExplainAnswer": answers.Explanation,
        "JobAnswer": answers.Job,
        "ModelListing": answers.ModelListing,
        "PredictAnswer": answers.Prediction,
        "VersionAnswer": answers.ModelVersion,
    }.items():
        assert shape.__annotations__.keys() == schemas[name]["properties"].keys(), name


def test_a_models_life(client, server):
    seen = []
    job = client.submit("client-life", ROWS, target="y", params={"max_depth": 1})
    assert client.wait(job["id"], on_progress=seen.append) == seen[-1]
    client.train("client-life", ROWS, target="y", validation_rows=pd.DataFrame(ROWS[:50]))
    assert client.set_alias("client-life", "production", 1) is None

    assert client.predict("client-life", ROWS) == server.predict("client-life", ROWS, version=1)
    assert client.version("client-life", "production")["params"]["max_depth"] == 1
    assert client.version("client-life")["metrics"]["validation"]["rows"] == 50
    assert client.evaluate("client-life", ROWS, version=2)["metrics"]["rows"] == len(ROWS)
    assert len(client.explain("client-life", ROWS[:3])["contributions"]) == 3
    assert [job["version"] for job in client.jobs(model="client-life")] == [2, 1]
    assert {"production": 1} in [model["aliases"] for model in client.models()]


def test_lists_follow_the_cursor_to_their_end(client):
    jobs = [client.submit("client-pages", [{"y": 1}], target="y")["id"] for _ in range(3)]
    pages = client._items("/jobs", {"model": "client-pages", "limit": 2})
    assert [job["id"] for job in pages] == jobs[::-1]


def test_frames_give_the_answers_of_their_rows(client):
    rows = [
        {"id": 2**53 + n % 2, "day": date(2024, 1, 1) + timedelta(n), "dose": 0.1 * (n % 2 + 1)}
        for n in range(80)
    ]
    labelled = [row | {"y": f"{n % 2}{n < 40}"} for n, row in enumerate(rows)]
    client.train("client-frames", labelled, target="y", types={"dose": "categorical"})
    rows.append(dict.fromkeys(rows[0]))
    expected = client.predict("client-frames", rows, strict=True)
    assert len(set(expected["predictions"])) == 4

    arrow = pa.Table.from_pylist(rows)
    narrow = pl.DataFrame(rows).cast({"dose": pl.Float32})
    for frame in (arrow, narrow, arrow.to_pandas(types_mapper=pd.ArrowDtype), arrow.to_pydict()):
        assert client.predict("client-frames", frame, strict=True) == expected


@pytest.mark.parametrize("value", [float("inf"), np.float32("inf"), "old", object()])
def test_a_bad_value_is_refused_by_row_and_column(client, value):
    with pytest.raises(ServiceError) as caught:
        client.predict("client", [{"age": np.int64(30)}, {"age": value}])
    assert (caught.value.status, caught.value.code) == (422, "invalid_value")
    assert (caught.value.errors[0]["row"], caught.value.errors[0]["column"]) == (1, "age")


def test_a_file_is_uploaded_with_its_format_and_charset(client, tmp_path):
    file = tmp_path / "table.TSV.gz"
    file.write_bytes(gzip.compress("城市\ty\n北京\t1\n".encode("gbk")))
    dataset = client.upload(file, charset="gbk")
    assert [column["name"] for column in dataset["columns"]] == ["城市", "y"]
    client.delete_dataset(dataset["id"])
    with pytest.raises(ServiceError, match=dataset["id"]):
        client.train("client-gone", target="y", dataset=dataset["id"])


def test_a_failed_job_raises_its_problem(client):
    with pytest.raises(ServiceError, match="absent") as caught:
        client.train("client-fails", ROWS, target="absent")
    assert caught.value.code == "unknown_column"


def test_waiting_ends_at_a_timeout_or_a_cancellation(client):
    job = client.submit("client-endless", churn_rows(5000), target="y", params=ENDLESS)["id"]
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0)
    assert client.cancel(job)["status"] == "cancelled"
    with pytest.raises(ServiceError) as caught:
        client.wait(job)
    assert (caught.value.code, caught.value.job) == ("job_cancelled", job)


def test_lost_answers_to_train_make_one_job(server):
    with faulty_gateway(server, [None, 502, 429]) as client:
        assert client.train("client-retried", ROWS, target="y")["version"] == 1
        assert len(list(client.jobs(model="client-retried"))) == 1


def test_an_upload_is_repeated_only_if_it_was_turned_away(server, tmp_path):
    file = tmp_path / "table.csv"
    file.write_text("x,y\n1,2\n")
    with faulty_gateway(server, [503]) as client:
        assert client.upload(file)["rows"] == 1
    with faulty_gateway(server, [504]) as client, pytest.raises(ServiceError, match="504"):
        client.upload(file)


def test_a_name_cannot_reach_another_route(client):
    for name in ("..", "../jobs", "a?b"):
        with pytest.raises(ServiceError) as caught:
            client.version("client", name)
        assert caught.value.status in (404, 422)


def test_an_absent_service_is_named_without_its_password():
    address = f"127.0.0.1:{free_port()}"
    with Client(f"http://me:secret@{address}", retries=1) as client:
        with pytest.raises(ServiceError, match=f"http://{address}") as caught:
            client.predict("client", [{}])
        assert caught.value.code == "unreachable"
