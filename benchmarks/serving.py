"""Requests a second on one core: POST /predict against a hand-written route around CatBoost.

python -m benchmarks.serving [--seconds 5] [TABLE ...]

Both serve 300 boosted trees, with no access log. Needs wrk, and a second core for it.
Beside regular rows, it sends rows that each lack a tenth of their keys, rows with their keys in any
order, and rows with every other column inside an object. The peer gets those last rows flat.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import httpx

from benchmarks import serving_peer
from benchmarks.tables import folder as larger_set
from benchmarks.tables import load
from tests.support.server import Server, free_port, wait_until

TABLES = ("adult" if larger_set() else "diamonds", "nyc_flights")
BOOSTING = {"algorithm": "boosting", "n_trees": 300, "max_leaves": 63, "early_stopping_rounds": 0}
ROUNDS = 3
FORMS = ("regular", "absent keys", "shuffled keys", "nested")
# wrk takes these in turn, so that no row's path through the trees stays in the processor's cache.
DISTINCT_ROWS = 10_000

WRK_SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
"""


@dataclass(frozen=True)
class Throughput:
    table: str
    form: str
    rows: int
    ours: float
    peer: float

    @property
    def ratio(self):
        return self.ours / self.peer


def with_absent_keys(row, chance):
    return {key: value for key, value in row.items() if chance.random() >= 0.1}


def with_shuffled_keys(row, chance):
    return dict(chance.sample(list(row.items()), len(row)))


def nested(row, inner):
    outer = {key: value for key, value in row.items() if key not in inner}
    return {**outer, "details": {key: row[key] for key in inner}}


def nested_training_body(body, inner):
    types = {f"details.{k}" if k in inner else k: kind for k, kind in body["types"].items()}
    rows = [nested(row, inner) for row in body["rows"]]
    return {**body, "model": "nested", "rows": rows, "types": types}


def on_core(position):
    return ["taskset", "--cpu-list", str(sorted(os.sched_getaffinity(0))[position])]


def write_bodies(path, model, rows, size):
    starts = range(0, min(len(rows), DISTINCT_ROWS) - size + 1, size)
    bodies = ({"model": model, "rows": rows[start : start + size]} for start in starts)
    path.write_text("\n".join(json.dumps(body, separators=(",", ":")) for body in bodies))


def run_wrk(url, bodies, seconds):
    """The number of requests that were answered, every one of them with success."""
    script = bodies.with_name("post.lua")
    script.write_text(WRK_SCRIPT)
    command = ["wrk", "-t1", "-c8", f"-d{seconds}s", "--timeout=30s", f"--script={script}"]
    report = subprocess.run(
        [*on_core(-1), *command, f"{url}/predict", "--", bodies],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"Requests failed:\n{report}")
    return int(re.search(r"(\d+) requests in", report)[1])


def training_body(name):
    """A /train body for the table's training fold, and the test fold's rows."""
    table = load(name)
    train, test = table.fold()
    body = {"model": name, "rows": json.loads(train.to_json(orient="records")), **table.options}
    return table, body, json.loads(test.drop(columns=table.target).to_json(orient="records"))


@contextmanager
def running_peer(model_file):
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def answers():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/openapi.json", trust_env=False).is_success

    command = [*on_core(0), sys.executable, "-m", serving_peer.__name__, model_file, str(port)]
    with subprocess.Popen(command) as process:
        try:
            wait_until(answers)
            yield url
        finally:
            process.kill()


def measure_table(name, folder, seconds, forms):
    table, body, rows = training_body(name)
    rows, inner, chance = rows[:DISTINCT_ROWS], list(rows[0])[::2], random.Random(0)
    with Server(folder / name) as trainer:
        trainer.train(**body, params=BOOSTING)
        if "nested" in forms:
            trainer.train(**nested_training_body(body, inner), params=BOOSTING)
    peer_file = folder / "peer.cbm"
    serving_peer.fit(body["rows"], table.target, table.categorical, table.task, peer_file)
    # For each form, the model and rows that cattree is sent, and those that the peer is.
    sent = {
        "regular": [(name, rows)] * 2,
        "absent keys": [(name, [with_absent_keys(row, chance) for row in rows])] * 2,
        "shuffled keys": [(name, [with_shuffled_keys(row, chance) for row in rows])] * 2,
        "nested": [("nested", [nested(row, inner) for row in rows]), (name, rows)],
    }

    ours = Server(folder / name, "serve", "--no-worker", launcher=on_core(0), access_log=False)
    with ours, running_peer(peer_file) as peer_url:
        sides = [(ours.url, folder / "our bodies"), (peer_url, folder / "peer's bodies")]
        for form, size in product(forms, (1, 1000)):
            for (url, bodies), (model, own_rows) in zip(sides, sent[form], strict=True):
                write_bodies(bodies, model, own_rows, size)
                run_wrk(url, bodies, 1)
            rounds = [[run_wrk(*side, seconds) for side in sides] for _ in range(ROUNDS)]
            rates = (statistics.median(counts) / seconds for counts in zip(*rounds, strict=True))
            yield Throughput(name, form, size, *rates)


def measure(tables=TABLES, seconds=5, forms=FORMS[:1]):
    """A `Throughput` for each table and form, with 1 row and with 1,000 rows in a request."""
    with tempfile.TemporaryDirectory() as folder:
        return [x for name in tables for x in measure_table(name, Path(folder), seconds, forms)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    parser.add_argument("--seconds", type=int, default=5)
    arguments = parser.parse_args()
    print("| Table | Form | Rows | cattree | FastAPI and CatBoost | Times as fast |")
    print("|---" * 6 + "|")
    for r in measure(arguments.tables, arguments.seconds, FORMS):
        rates = f"{r.ours:,.0f} | {r.peer:,.0f} | {r.ratio:.1f}"
        print(f"| {r.table} | {r.form} | {r.rows:,} | {rates} |")


if __name__ == "__main__":
    main()
