"""How the server starts, how it answers during a large job, and whether its memory grows.

python -m benchmarks.serving_health [start] [latency] [memory]
"""

import http.client
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import httpx
import psutil

from benchmarks.serving import BOOSTING, TABLES, run_wrk, training_body, write_bodies
from cattree_service.settings import Settings
from tests.support.server import PATIENCE, Server

TABLE = TABLES[0]
MB = 10**6
PREDICTIONS = 10**6
NICENESS = Settings.model_fields["job_niceness"].default
PAUSE_BETWEEN_PREDICTIONS = 0.002


def default_server(folder, **settings):
    return Server(folder / "data", job_niceness=NICENESS, **settings)


def seconds_of(call, *arguments, **keywords):
    started = time.perf_counter()
    call(*arguments, **keywords)
    return time.perf_counter() - started


def start(folder):
    _, body, _ = training_body(TABLE)
    body["rows"] = body["rows"][:100]
    server = default_server(folder, cache_dir=folder / "kernels")
    for when in ("very first start", "start with kernels cached"):
        try:
            yield f"Ready, {when}", f"{seconds_of(server.start):.1f} s"
            yield "Then a 100-row job, at once", f"{seconds_of(server.train, **body):.1f} s"
            later = statistics.median(seconds_of(server.train, **body) for _ in range(5))
            yield "Later 100-row jobs, median", f"{later:.2f} s"
        finally:
            server.stop()


def train_from_file(url, path):
    with path.open("rb") as file:
        answer = httpx.post(
            f"{url}/train?wait={PATIENCE}", content=file, timeout=None, trust_env=False
        )
    return answer.json()["status"]


def latencies(server, body, is_done):
    """The 99th percentile and the maximum of one-row predictions, until `is_done()`."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def predict():
        connection.request("POST", "/predict", body)
        with connection.getresponse() as answer:
            assert answer.status == 200 and answer.read()

    times = []
    while not is_done():
        times.append(1000 * seconds_of(predict))
        time.sleep(PAUSE_BETWEEN_PREDICTIONS)
    connection.close()
    return f"p99 {statistics.quantiles(times, n=100)[-1]:.1f} ms, worst {max(times):.0f} ms"


def latency(folder):
    _, body, rows = training_body(TABLE)
    one_row = json.dumps({"model": TABLE, "rows": rows[:1]}).encode()
    copies = 100 * MB // len(json.dumps(body)) + 1
    large = folder / "large.json"
    large.write_text(json.dumps(body | {"model": "large", "rows": body["rows"] * copies}))
    # The upload has a process of its own, or it would delay the client that is timed.
    with default_server(folder) as server, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        server.train(**body, params=BOOSTING)
        server.predict(TABLE, rows[:1])
        pool.submit(default_server, folder).result()  # Its imports are no part of the load.
        end = time.monotonic() + 10
        yield "One row, idle", latencies(server, one_row, lambda: time.monotonic() > end)
        job = pool.submit(train_from_file, server.url, large)
        label = f"One row, while a {large.stat().st_size // MB} MB /train is received and fitted"
        yield label, latencies(server, one_row, job.done)
        assert job.result() == "succeeded"


def memory(folder):
    _, body, rows = training_body(TABLE)
    bodies = folder / "bodies"
    write_bodies(bodies, TABLE, rows, 1)

    def size(processes):
        return sum(process.memory_info().rss for process in processes) // MB

    with default_server(folder, access_log=False) as server:
        api = psutil.Process(server.process.pid)
        server.train(**body, params=BOOSTING)
        run_wrk(server.url, bodies, 3)
        before, count = size([api]), 0
        while count < PREDICTIONS:
            count += run_wrk(server.url, bodies, 10)
        yield f"API process, over {count:,} predictions", f"{before} MB, then {size([api])} MB"

        sizes = []
        for jobs in (10, 100):
            for _ in range(jobs):
                server.train(**body | {"rows": body["rows"][:2000]})
            sizes.append(size([api, *server.descendants()]))
        yield "All processes, over 100 jobs", f"{sizes[0]} MB, then {sizes[1]} MB"


MEASURES = {measure.__name__: measure for measure in (start, latency, memory)}

if __name__ == "__main__":
    print("| What | Measured |\n|---|---|")
    for name in sys.argv[1:] or MEASURES:
        with tempfile.TemporaryDirectory() as scratch:
            for label, figure in MEASURES[name](Path(scratch)):
                print(f"| {label} | {figure} |", flush=True)
