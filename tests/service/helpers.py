"""Small tables and checks that the service's tests share."""

import random
import socket
from contextlib import contextmanager, suppress

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import PATIENCE, wait_until

# Boosting that would run for minutes.
ENDLESS = {
    "algorithm": "boosting",
    "n_trees": 100_000,
    "early_stopping_rounds": 0,
    "learning_rate": 1e-4,
}


def churn_rows(n=120, seed=0):
    """Customers on the free plan leave, and so do the young ones on the pro plan."""
    draw = random.Random(seed)
    rows = []
    for _ in range(n):
        plan, age = draw.choice(["free", "pro", "team"]), draw.randrange(18, 70)
        rows.append({"plan": plan, "age": age, "y": plan == "free" or (plan == "pro" and age < 30)})
    return rows


def noise_rows(n, seed=0):
    draw = random.Random(seed)
    return [
        {"c": f"c{draw.randrange(50)}", "x": draw.random(), "y": draw.random()} for _ in range(n)
    ]


def submit(server, model, rows=None, headers=None, **fields):
    """Start a job without waiting for it, and return the answer."""
    source = {} if "dataset" in fields else {"rows": rows or churn_rows()}
    body = {"model": model, "target": "y", **source, **fields}
    return server.http.post("/train", json=body, headers=headers)


def start_job(server, model, rows=None, **fields):
    answer = submit(server, model, rows, **fields)
    assert answer.status_code == 202, answer.text
    return answer.json()["id"]


def job_of(server, job_id):
    return server.http.get(f"/jobs/{job_id}").json()


def wait_for_status(server, job_id, status):
    wait_until(lambda: job_of(server, job_id)["status"] == status)


def upload(server, text="plan,y\nfree,true\npro,false\n", content_type="text/csv", **headers):
    return server.http.post(
        "/datasets", content=text, headers={"Content-Type": content_type, **headers}
    )


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=PATIENCE)


@contextmanager
def announced(server, route, length, method="POST"):
    """A request whose headers have been sent, and none of its body."""
    with connect(server) as connection:
        connection.sendall(
            f"{method} {route} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: text/csv\r\n"
            f"Content-Length: {length}\r\n\r\n".encode()
        )
        yield connection


def scrape(server):
    """Each series of /metrics, by its name and its labels' values."""
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {
        (sample.name, *(sample.labels[key] for key in sorted(sample.labels))): sample.value
        for family in families
        for sample in family.samples
    }


def assert_problem(answer, status, code, *words):
    assert (answer.status_code, answer.json().get("code")) == (status, code), answer.text
    assert answer.headers["content-type"] == "application/problem+json"
    problem = answer.json()
    assert problem["status"] == status
    assert {"type", "title", "detail", "errors"} <= problem.keys()
    for word in words:
        assert word in problem["detail"]
    if status in (429, 503):
        assert int(answer.headers["retry-after"]) > 0
    return problem


def process_running(server, *words):
    """The server's descendant whose command line has these words."""

    def find():
        for process in server.descendants():
            with suppress(psutil.NoSuchProcess):
                if set(words) <= set(process.cmdline()):
                    return process
        return None

    return wait_until(find)


def fitting_process(server):
    return process_running(server, "cattree_service.jobs.child_main")


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def suspended(*processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def model_files(server):
    return sorted(server.data_dir.glob("files/models/*"))
