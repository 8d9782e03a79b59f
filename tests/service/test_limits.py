"""Each limit at its value and just past it, on a server whose memory is capped."""

import gzip
import json
import resource
import zlib
from pathlib import Path

import psutil
import pytest

from cattree_service.problems import Problem
from cattree_service.serving.loaded import PortableModel
from cattree_service.serving.scoring import check_table
from cattree_service.settings import Settings
from tests.service.helpers import announced, assert_problem, churn_rows, scrape, submit, upload
from tests.support.server import Server, wait_until

MIB = 2**20
GZIP = {"Content-Encoding": "gzip"}
DEFLATE = {"Content-Encoding": "deflate"}
ROUTES = {
    "/train": ("MAX_TRAIN_BYTES", 3 * MIB),
    "/datasets": ("MAX_DATASET_BYTES", 4 * MIB),
    "/predict": ("MAX_REQUEST_BYTES", 64 * MIB),
    "/encode": ("MAX_REQUEST_BYTES", 64 * MIB),
}


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    """Limits on prediction keep their defaults, so that they meet bodies of a dangerous size."""
    with Server(
        tmp_path_factory.mktemp("limited"),
        fresh=True,
        max_train_bytes="3MiB",
        max_dataset_bytes="4MiB",
        max_bytes_in_flight="3MiB",
        max_training_cells=100_000,
        max_classes=60,
        model_cache_bytes=1,
    ) as server:
        server.train("two", churn_rows())
        server.train("sixty", [{"c": i % 60, "y": f"class {i % 60}"} for i in range(600)])
        server.predict("two", [{}] * 1000)
        process = psutil.Process(server.process.pid)
        cap = process.memory_info().data + 768 * MIB
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        yield server


@pytest.fixture(autouse=True)
def keeps_serving(limited):
    yield
    assert limited.predict("two", [{"plan": "free", "age": 30}])["predictions"] == [True]


def predict_text(server, rows, model="two", route="/predict"):
    return server.http.post(route, content=f'{{"model": "{model}", "rows": [{rows}]}}')


def repeated(row, times):
    return ",".join([row] * times)


@pytest.mark.parametrize("route", ROUTES)
def test_a_body_is_refused_by_its_length_before_it_is_sent(limited, route):
    with announced(limited, route, ROUTES[route][1] + 1) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("route", ROUTES)
def test_a_compressed_and_a_chunked_body_stop_at_the_limit(limited, route):
    setting, limit = ROUTES[route]
    headers = {"Content-Type": "application/json"}
    bomb = gzip.compress(b" " * 16 * MIB) * 256  # 4 GiB
    answer = limited.http.post(route, content=bomb, headers=headers | GZIP)
    assert_problem(answer, 413, "body_too_large", setting)
    deflated = zlib.compress(b" " * (limit + 1), 1)
    answer = limited.http.post(route, content=deflated, headers=headers | DEFLATE)
    assert_problem(answer, 413, "body_too_large", setting)
    chunks = iter([b" " * limit, b" "])
    answer = limited.http.post(route, content=chunks, headers=headers)
    assert_problem(answer, 413, "body_too_large", setting)


def test_a_body_at_its_limit_is_accepted(limited):
    text = json.dumps({"model": "exact", "target": "y", "rows": churn_rows()}).ljust(3 * MIB)
    assert limited.http.post("/train", content=text).status_code == 202


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("depth", [1000, 1_000_000])
def test_deep_nesting_is_refused(limited, route, depth):
    nested = '[{"a": ' + "[" * depth + "]" * depth + "}]"
    text = nested if route == "/datasets" else f'{{"model": "two", "rows": {nested}}}'
    answer = limited.http.post(route, content=text, headers={"Content-Type": "application/json"})
    assert answer.status_code in (400, 422), answer.text


def test_rows_in_a_prediction(limited):
    assert len(predict_text(limited, repeated("{}", 200_000)).json()["predictions"]) == 200_000
    for rows in (200_001, 20_000_000):  # The last would take 1.4 GB once parsed.
        answer = predict_text(limited, repeated("{}", rows))
        assert_problem(answer, 422, "limit_exceeded", "MAX_PREDICTION_ROWS", f"{rows:,}")


def test_lists_inside_a_row_count_as_cells(limited):
    answer = predict_text(limited, '{"unused": [' + repeated("[]", 19_000_000) + "]}")
    assert_problem(answer, 422, "limit_exceeded", "MAX_PREDICTION_CELLS")


def test_columns(limited):
    def row(columns):
        return {"y": 1} | {f"c{i}": 1 for i in range(columns - 1)}

    assert predict_text(limited, json.dumps(row(10_000))).status_code == 200
    too_wide = row(10_001)
    for answer in (
        predict_text(limited, json.dumps(too_wide)),
        predict_text(limited, json.dumps(row(1_000_000))),
        submit(limited, "wide", [too_wide]),
    ):
        assert_problem(answer, 422, "limit_exceeded", "MAX_COLUMNS")
    file = ",".join(too_wide) + "\n" + repeated("1", 10_001) + "\n"
    assert_problem(upload(limited, file), 422, "limit_exceeded", "10,000")


def test_distinct_keys_make_cells(limited):
    def sparse(rows, columns):
        return [{f"c{i % columns}": 1} for i in range(rows)]

    assert limited.predict("two", sparse(4000, 5000) + sparse(1000, 1))["version"] == 1
    answer = limited.http.post("/predict", json={"model": "two", "rows": sparse(5001, 4000)})
    assert_problem(answer, 422, "limit_exceeded", "MAX_PREDICTION_CELLS")
    answer = submit(limited, "sparse", sparse(1001, 100))
    assert_problem(answer, 422, "limit_exceeded", "MAX_TRAINING_CELLS")


def test_derived_features_have_the_limit_on_cells_to_themselves():
    path = Path(__file__).parents[1] / "engine/models/format-2-every-kind.joblib"
    model = PortableModel(path.read_bytes())
    n_derived = model.n_features - model.n_columns
    assert n_derived > model.n_columns
    settings = Settings(max_prediction_cells=10 * n_derived)
    check_table(settings, model, 10)
    with pytest.raises(Problem, match=f"{n_derived} derived features.*MAX_PREDICTION_CELLS"):
        check_table(settings, model, 11)


def test_classes(limited):
    job = submit(limited, "classes", [{"c": i, "y": f"class {i}"} for i in range(61)]).json()
    error = limited.finished(job["id"])["error"]
    assert (error["status"], error["code"]) == (422, "limit_exceeded")
    assert "60" in error["detail"]


def test_numbers_in_an_answer(limited):
    answer = predict_text(limited, repeated("{}", 10_000_000 // 60 + 1), model="sixty")
    assert_problem(answer, 422, "limit_exceeded", "MAX_ANSWER_NUMBERS")


def predict_large(server):
    return predict_text(server, "{}".ljust(2 * MIB))


def wait_for_bytes_in_flight(server, size):
    wait_until(lambda: scrape(server)["cattree_bytes_in_flight",] == size)


def test_only_bytes_that_have_arrived_hold_back_other_large_bodies(limited):
    with announced(limited, "/train", 3 * MIB) as connection:
        connection.sendall(b" ")
        assert predict_large(limited).status_code == 200
        connection.sendall(b" " * (2 * MIB - 1))
        wait_for_bytes_in_flight(limited, 2 * MIB)
        assert_problem(predict_large(limited), 429, "server_busy", "MAX_BYTES_IN_FLIGHT")
        limited.predict("two", [{}])
    wait_for_bytes_in_flight(limited, 0)
    assert predict_large(limited).status_code == 200


def test_of_two_bodies_that_outgrow_the_budget_the_older_gets_through(limited):
    text = b'{"model": "two", "rows": [{}]}'.ljust(5 * MIB // 2)
    part = 5 * MIB // 4
    with announced(limited, "/predict", len(text)) as older:
        with announced(limited, "/predict", len(text)) as younger:
            limited.predict("two", [{}])  # By now both have been let in.
            for count, connection in enumerate((older, younger), start=1):
                connection.sendall(text[:part])
                wait_for_bytes_in_flight(limited, count * part)
            older.sendall(text[part:-1])
            wait_for_bytes_in_flight(limited, len(text) - 1 + part)
            younger.sendall(b" ")
            assert younger.recv(12) == b"HTTP/1.1 429"
        older.sendall(b" ")
        assert older.recv(12) == b"HTTP/1.1 200"


def test_the_cache_drops_models_to_stay_in_its_bounds_and_loads_them_again(limited):
    first = limited.predict("sixty", [{"c": 7}])
    limited.predict("two", [{}])
    assert "\ncattree_cache_models 1.0\n" in limited.http.get("/metrics").text
    assert limited.predict("sixty", [{"c": 7}]) == first
