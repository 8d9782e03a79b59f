"""What an idle server costs, and how soon it then starts a job.

python -m benchmarks.idle [--postgres] [--seconds 30]
"""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import psutil

from tests.support.churn import churn_rows
from tests.support.postgres import running_postgres
from tests.support.server import Server

LAYOUTS = {
    "`serve`": [["serve"]],
    "`serve --no-worker` and `worker`": [["serve", "--no-worker"], ["worker"]],
}
JOBS = 20


def cpu_seconds(server):
    processes = [psutil.Process(server.process.pid), *server.descendants()]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def shares_of_a_core(servers, seconds):
    before = list(map(cpu_seconds, servers))
    time.sleep(seconds)
    return [(cpu_seconds(s) - start) / seconds for s, start in zip(servers, before, strict=True)]


def seconds_to_start(api):
    time.sleep(random.uniform(0.2, 0.4))  # Out of step with any polling.
    job = api.train("idle", churn_rows(100))
    created, started = (datetime.fromisoformat(job[key]) for key in ("created_at", "started_at"))
    return (started - created).total_seconds()


def measure(commands, seconds, postgres):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()), "data")
        settings = {"database_url": postgres.create_database()} if postgres else {}
        servers = [stack.enter_context(Server(folder, *words, **settings)) for words in commands]
        servers[0].train("idle", churn_rows(100))
        while sum(shares_of_a_core(servers, 2)) > 0.2:
            pass  # The worker is still warming up.
        shares = shares_of_a_core(servers, seconds)
        starts = [1000 * seconds_to_start(servers[0]) for _ in range(JOBS)]
    idle = " and ".join(f"{share:.2%}" for share in shares)
    return f"{idle} | {statistics.median(starts):.0f} | {max(starts):.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="in place of SQLite")
    parser.add_argument("--seconds", type=float, default=30, help="how long to watch each layout")
    options = parser.parse_args()
    print("| Processes | Idle, of a core | Median ms to a job's start | Worst |\n|---|---|---|---|")
    with ExitStack() as stack:
        postgres = stack.enter_context(running_postgres()) if options.postgres else None
        for name, commands in LAYOUTS.items():
            print(f"| {name} | {measure(commands, options.seconds, postgres)} |", flush=True)


if __name__ == "__main__":
    main()
