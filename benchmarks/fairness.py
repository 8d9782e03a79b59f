"""What one caller can do to the others' predictions.

python -m benchmarks.fairness [--seconds 10] [--trees 900] [CASE ...]

Each case runs beside predictions of 1 and of 200 rows. These follow a timetable and are timed from
when they were due, so a stall counts for every prediction that it holds up. A case passes if none
fails, and their 99th percentile is within 5 times its idle value, or 25 ms if that is more.
"""

import argparse
import http.client
import json
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from cattree_service.settings import Settings
from tests.service.helpers import ENDLESS, announced, connect, start_job, submit, wait_for_status
from tests.support.server import Server

MB = 10**6
SIZES = (1, 200)
# Several callers share each stream. One alone could not keep its timetable at an allowed latency.
CALLERS, PERIOD = 5, 0.1
GIVE_UP = 10
CLIENT_TIMEOUT = 5
ALLOWED_RATIO, ALLOWED_MS = 5, 25


def make_rows(count, seed=0):
    draw = random.Random(seed)
    rows = []
    for _ in range(count):
        numbers = {f"number_{at}": round(draw.gauss(0, 1), 4) for at in range(12)}
        kinds = {f"kind_{at}": f"value {draw.randrange(4 + 5 * at)}" for at in range(6)}
        signal = numbers["number_0"] * numbers["number_1"] + (kinds["kind_0"] == "value 1")
        rows.append(numbers | kinds | {"y": signal + draw.gauss(0, 1) > 0})
    return rows


def body_of(rows):
    return json.dumps({"model": "served", "rows": rows}).encode()


ROWS = make_rows(5000)


def keep_calling(port, size, caller, stop):
    """Each prediction's milliseconds, or None for one that failed."""
    body, times = body_of(ROWS[:size]), []
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=GIVE_UP)
    due = time.monotonic() + PERIOD * (caller + SIZES.index(size) / len(SIZES)) / CALLERS
    while not stop.is_set():
        time.sleep(max(due - time.monotonic(), 0))
        try:
            connection.request("POST", "/predict", body)
            with connection.getresponse() as answer:
                is_answered = bool(answer.read()) and answer.status == 200
        except OSError:
            is_answered = False
            connection.close()
        times.append(1000 * (time.monotonic() - due) if is_answered else None)
        due += PERIOD
    return times


def run_streams(port, stop, pipe):
    pipe.send("started")
    with ThreadPoolExecutor(CALLERS * len(SIZES)) as pool:
        streams = [
            [pool.submit(keep_calling, port, size, caller, stop) for caller in range(CALLERS)]
            for size in SIZES
        ]
        pipe.send([[each for caller in stream for each in caller.result()] for stream in streams])


@contextmanager
def streaming(server, seconds):
    """The streams have a process of their own, or the case's own client would delay them."""
    context = multiprocessing.get_context("spawn")
    stop, (ours, theirs), found = context.Event(), context.Pipe(), []
    process = context.Process(target=run_streams, args=(server.port, stop, theirs), daemon=True)
    process.start()
    ours.recv()
    end = time.monotonic() + seconds
    yield found
    time.sleep(max(end - time.monotonic(), 0))
    stop.set()
    found += ours.recv()
    process.join()


def cores_in_use(server, seconds=1):
    processes = [psutil.Process(server.process.pid), *server.descendants()]

    def used():
        times = {}
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                times[process] = sum(process.cpu_times()[:2])
        return times

    before = used()
    time.sleep(seconds)
    return sum(total - before[process] for process, total in used().items()) / seconds


def status_of(connection):
    """The answer's status, once the server has answered or closed the connection."""
    connection.settimeout(CLIENT_TIMEOUT + GIVE_UP)
    try:
        return connection.recv(12)[9:].decode() or "closed"
    except ConnectionResetError:
        return "closed"
    except TimeoutError:
        return "still open"


@contextmanager
def long_job(server):
    job = start_job(server, "long", ROWS, params=ENDLESS)
    wait_for_status(server, job, "running")
    yield job
    server.http.post(f"/jobs/{job}/cancel")


def idle(server, seconds):
    return f"{cores_in_use(server):.2f} cores for the predictions"


def explanations(server, seconds):
    body = body_of(ROWS * 4)
    with ExitStack() as callers:
        for _ in range(3):
            callers.enter_context(announced(server, "/explain", len(body))).sendall(body)
        time.sleep(0.7 * seconds)
    time.sleep(1)
    return f"{cores_in_use(server):.2f} cores in use, a second after the callers left"


def absent_keys(server, seconds):
    draw = random.Random(0)
    rows = [{key: value for key, value in row.items() if draw.random() > 0.1} for row in ROWS]
    part = json.dumps(rows)[1:-1].encode()
    body = b'{"model": "served", "rows": [%b]}' % b",".join([part] * (58 * MB // len(part) + 1))
    times, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        times.append(server.http.post("/predict", content=body).raise_for_status().elapsed)
    return f"{len(body) // MB} MB answered in {min(times).total_seconds():.1f} s"


def declared_body(server, seconds):
    with announced(server, "/train", 300 * MB) as connection:
        connection.sendall(b"{")
        time.sleep(0.5)
        other = server.http.post("/predict", content=body_of(ROWS)).status_code
        return f"Another large body: {other}. The sender: {status_of(connection)}"


def stalled_clients(server, seconds):
    with ExitStack() as stack:
        in_headers = [stack.enter_context(connect(server)) for _ in range(100)]
        in_body = [stack.enter_context(announced(server, "/predict", 100)) for _ in range(100)]
        for connection in in_headers + in_body:
            connection.sendall(b"POST /pre")
        started = time.monotonic()
        headers, body = status_of(in_headers[-1]), status_of(in_body[-1])
        return f"After {time.monotonic() - started:.0f} s: {headers} in headers, {body} in a body"


def job_waiters(server, seconds):
    with ExitStack() as stack:
        route = f"/jobs/{stack.enter_context(long_job(server))}?wait=300"
        for _ in range(500):
            stack.enter_context(announced(server, route, 0, "GET"))
            # Holding them is the case, so they come and go at 200 a second and not all at once.
            time.sleep(0.005)
            stack.callback(time.sleep, 0.005)
        time.sleep(seconds / 2)
        times = [server.http.get("/models").raise_for_status().elapsed for _ in range(9)]
        return f"GET /models takes {1000 * statistics.median(times).total_seconds():.0f} ms"


def small_job(server, seconds):
    with long_job(server):
        started = time.monotonic()
        job = submit(server, "small", ROWS[:100]).json()["id"]
        status = server.http.get(f"/jobs/{job}", params={"wait": 3 * GIVE_UP}).json()["status"]
        return f"The small job: {status} after {time.monotonic() - started:.1f} s"


CASES = {
    case.__name__: case
    for case in (absent_keys, declared_body, stalled_clients, job_waiters, small_job, explanations)
}


def percentile_99(times):
    answered = sorted(each for each in times if each is not None)
    return answered[int(0.99 * len(answered))] if answered else float("inf")


def measure(server, cases, seconds):
    """Print a row for each case, and say whether all of them passed."""
    headings = [f"{size}-row p99, ms" for size in SIZES]
    print(f"| Case | {' | '.join(headings)} | Worst, ms | Failed | Passes | Seen |")
    print("|---" * (len(SIZES) + 5) + "|")
    allowed, all_pass = None, True
    for case in (idle, *cases):
        with streaming(server, seconds) as streams:
            seen = case(server, seconds)
        tails = list(map(percentile_99, streams))
        allowed = allowed or [max(ALLOWED_RATIO * tail, ALLOWED_MS) for tail in tails]
        failed = sum(times.count(None) for times in streams)
        worst = max((each or 0 for times in streams for each in times), default=0)
        passes = not failed and all(t <= most for t, most in zip(tails, allowed, strict=True))
        all_pass &= passes
        figures = " | ".join(f"{figure:.1f}" for figure in (*tails, worst))
        verdict = "yes" if passes else "no"
        print(f"| {case.__name__} | {figures} | {failed} | {verdict} | {seen} |", flush=True)
    return all_pass


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=10, help="The least time for a case.")
    parser.add_argument("--trees", type=int, default=900)
    arguments = parser.parse_args()
    cases = [CASES[name] for name in arguments.cases]
    settings = {
        "job_niceness": Settings.model_fields["job_niceness"].default,
        "max_bytes_in_flight": "256MiB",
        "client_timeout": CLIENT_TIMEOUT,
    }
    boosting = {"algorithm": "boosting", "n_trees": arguments.trees, "early_stopping_rounds": 0}
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder, "data"), **settings) as server,
    ):
        server.train("served", ROWS, params=boosting | {"validation_fraction": 0})
        for size in SIZES:
            server.predict("served", ROWS[:size])
        time.sleep(arguments.seconds / 2)  # The server loads what larger bodies need.
        sys.exit(not measure(server, cases, arguments.seconds))


if __name__ == "__main__":
    main()
