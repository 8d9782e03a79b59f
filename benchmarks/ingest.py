"""A generated file, from its upload to a trained model, at two sizes.

    python -m benchmarks.ingest [csv | parquet] [--rows N]

| Case | Rows | Model | Memory |
|---|---|---|---|
| `csv` | 3 million, of 12 columns | A default tree | 3 GiB |
| `parquet` | 30 million, as in `benchmarks.memory` | 20 boosted trees | 4 GiB |

That memory is the server's `JOB_MEMORY`. It also bounds the peak of the resident sizes of all the
server's processes, added up. The exit status is 1 if the larger file takes more, or over 13 times
as long as one a tenth of its size. The `parquet` case needs 10 GB of free disk.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import pandas as pd
import psutil
import pyarrow
import pyarrow.parquet

from benchmarks.memory import make_frame

ROW_GROUP = 1_000_000
MOST_RATIO = 13
CATEGORIES = {"plan": 4, "device": 12, "country": 150, "product": 3_000, "shop": 20_000}


@dataclass
class Run:
    upload_seconds: float
    train_seconds: float
    peak_gib: float
    auc: float

    @property
    def seconds(self) -> float:
        return self.upload_seconds + self.train_seconds


def write_csv(path: Path, rows: int) -> None:
    """Twelve columns: categories from few to many, numbers, a date, gaps, and a noisy target."""
    random = np.random.default_rng(0)
    table: dict[str, object] = {}
    signal = random.logistic(size=rows)
    for name, count in CATEGORIES.items():
        effects, codes = (
            random.normal(0, 0.7, count),
            (random.random(rows) ** 2 * count).astype(int),
        )
        table[name] = pd.Categorical.from_codes(codes, [f"{name}-{n}" for n in range(count)])
        signal += effects[codes]
    table["member"] = random.random(rows) < 0.3
    table["age"] = age = random.integers(18, 90, rows)
    table["visits"] = random.poisson(4, rows)
    table["spend"] = np.where(
        random.random(rows) < 0.1, np.nan, random.lognormal(4, 1, rows).round(2)
    )
    table["score"] = score = random.random(rows).round(8)
    table["joined"] = np.datetime64("2015-01-01") + random.integers(0, 3650, rows)
    table["y"] = np.where(signal + (age - 54) / 30 + score > 0.5, "yes", "no")
    pd.DataFrame(table).to_csv(path, index=False)


def write_parquet(path: Path, rows: int) -> None:
    schema = pyarrow.Schema.from_pandas(make_frame(1, "str"), preserve_index=False)
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for start in range(0, rows, ROW_GROUP):
            frame = make_frame(min(ROW_GROUP, rows - start), "str", seed=start)
            writer.write_table(pyarrow.Table.from_pandas(frame, schema))


class Case(NamedTuple):
    write: Callable[[Path, int], None]
    media_type: str
    rows: int
    params: dict[str, Any]
    most_gib: int


BOOSTING = {"algorithm": "boosting", "n_trees": 20}
CASES = {
    "csv": Case(write_csv, "text/csv", 3_000_000, {}, 3),
    "parquet": Case(write_parquet, "application/vnd.apache.parquet", 30_000_000, BOOSTING, 4),
}


@contextmanager
def serving(folder: Path, job_gib: int) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [str(Path(sys.executable).with_name("cattree")), "serve", "--port", str(port)]
    env = {
        **os.environ,
        "CATTREE_DATA_DIR": str(folder / "data"),
        "CATTREE_JOB_MEMORY": f"{job_gib}GiB",
    }
    with (
        (folder / "server.log").open("wb") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=3600, trust_env=False) as http,
    ):
        try:
            while not is_ready(http):
                if server.poll() is not None:
                    sys.exit((folder / "server.log").read_text())
                time.sleep(0.1)
            yield http, psutil.Process(server.pid)
        finally:
            server.terminate()


def is_ready(http: httpx.Client) -> bool:
    try:
        return http.get("/health/ready").is_success
    except httpx.TransportError:
        return False


def resident_gib(server: psutil.Process) -> float:
    total = 0
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**30


def measure(http: httpx.Client, server: psutil.Process, case: Case, path: Path) -> Run:
    sizes, done = [resident_gib(server)], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            sizes.append(resident_gib(server))

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    with path.open("rb") as file:
        dataset = http.post("/datasets", content=file, headers={"Content-Type": case.media_type})
    uploaded = time.perf_counter()
    body = {"model": "ingest", "target": "y", "dataset": dataset.raise_for_status().json()["id"]}
    job = http.post("/train", json=body | {"params": case.params}).raise_for_status().json()
    while job["status"] in ("queued", "running"):
        job = http.get(f"/jobs/{job['id']}", params={"wait": 60}).json()
    finished = time.perf_counter()
    done.set()
    if job["status"] != "succeeded":
        sys.exit(f"The job did not succeed: {job['error']}")
    auc = job["metrics"]["held_out"]["auc"]
    return Run(uploaded - started, finished - uploaded, max(sizes), auc)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", nargs="?", choices=CASES, default="csv")
    parser.add_argument("--rows", type=int, help="rows of the larger file")
    asked = parser.parse_args()
    case, runs = CASES[asked.case], []
    rows = asked.rows or case.rows
    with (
        tempfile.TemporaryDirectory() as name,
        serving(Path(name), case.most_gib) as (http, server),
    ):
        path = Path(name, "table")
        case.write(path, 5000)
        measure(http, server, case, path)  # Compiles the kernels, if they are not cached.
        print("| Rows | File, MiB | Upload, s | Training, s | Peak memory, GiB | Held-out AUC |")
        print("|---|---|---|---|---|---|")
        for count in (rows // 10, rows):
            case.write(path, count)
            runs.append(run := measure(http, server, case, path))
            print(
                f"| {count:,} | {path.stat().st_size / 2**20:.0f} | {run.upload_seconds:.1f} "
                f"| {run.train_seconds:.1f} | {run.peak_gib:.2f} | {run.auc:.3f} |",
                flush=True,
            )
    ratio = runs[1].seconds / runs[0].seconds
    print(f"\nTen times the rows took {ratio:.1f} times as long (at most {MOST_RATIO} is the aim).")
    return int(ratio > MOST_RATIO or runs[1].peak_gib > case.most_gib)


if __name__ == "__main__":
    sys.exit(main())
