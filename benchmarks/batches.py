"""A batch's time beside the engine's and pyarrow's own, its memory, and a second worker's gain.

    python -m benchmarks.batches [--rows 10000000]

Each worker has one core, as the engine and pyarrow have. The upload is timed apart.
"""

import argparse
import os
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import cattree
from cattree_service.client import Client
from tests.support.server import Server

GROUP_ROWS = 500_000
PARAMS = {"algorithm": "boosting", "n_trees": 300, "early_stopping_rounds": 0}


def make_rows(first, n_rows):
    draw = np.random.default_rng(first)
    ids = pa.array(np.arange(first, first + n_rows)).cast(pa.string())
    columns, signal = {"id": pc.utf8_lpad(ids, 9, "0")}, draw.logistic(size=n_rows)
    for size in (3, 12, 100, 2000):
        codes = draw.integers(size, size=n_rows)
        columns[f"c{size}"] = pa.array([f"v{n}" for n in range(size)]).take(codes)
        signal += np.sin(codes)
    for n in range(4):
        columns[f"x{n}"] = draw.normal(size=n_rows).round(3)
        signal += np.sin(2 * columns[f"x{n}"])
    return pa.table(columns | {"y": signal > 0})


def write_rows(path, n_rows):
    with pq.ParquetWriter(path, make_rows(0, 1).schema) as writer:
        for first in range(0, n_rows, GROUP_ROWS):
            writer.write_table(make_rows(first, min(GROUP_ROWS, n_rows - first)))
    return path


def own_seconds(model, source, destination):
    """The engine's and pyarrow's, a row group at a time."""
    model.predict(make_rows(0, 5000), threads=1)
    file, engine, writer = pq.ParquetFile(source), 0.0, None
    started = time.perf_counter()
    for group in range(file.num_row_groups):
        rows = file.read_row_group(group, use_threads=False)
        before = time.perf_counter()
        answer = model.predict(rows, threads=1)
        engine += time.perf_counter() - before
        columns = [rows["id"], answer.predictions, *answer.probabilities.T]
        table = pa.table(columns, ["id", "prediction", "false", "true"])
        writer = writer or pq.ParquetWriter(destination, table.schema)
        writer.write_table(table)
    writer.close()
    return engine, time.perf_counter() - started - engine


@contextmanager
def peak_memory(servers):
    """Yields a list that holds the most MiB that the servers' processes have held together."""
    peak, done = [0.0], threading.Event()
    processes = [psutil.Process(server.process.pid) for server in servers]

    def watch():
        while not done.wait(0.1):
            with suppress(psutil.NoSuchProcess):
                every = [*processes, *(child for p in processes for child in p.children())]
                peak[0] = max(peak[0], sum(p.memory_info().rss for p in every) / 2**20)

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    done.set()


def start_worker(data, core):
    return Server(data, "worker", launcher=("taskset", "-c", str(core)))


def run_batch(client, dataset, output=None):
    """The seconds until it has succeeded, and those of its download."""
    started = time.perf_counter()
    batch = client.wait_batch(client.submit_batch("m", dataset, keep=["id"])["id"])["id"]
    scored = time.perf_counter()
    if output:
        client.download_batch(batch, output)
    seconds = scored - started, time.perf_counter() - scored
    client.delete_batch(batch)
    return seconds


def main(n_rows):
    cores, sizes = sorted(os.sched_getaffinity(0)), (n_rows // 10, n_rows)
    with tempfile.TemporaryDirectory() as name, ExitStack() as running:
        folder, data = Path(name), Path(name, "data")
        api = running.enter_context(Server(data, "serve", "--no-worker"))
        worker = running.enter_context(start_worker(data, cores[0]))
        client = running.enter_context(Client(api.url))
        small = client.upload(write_rows(folder / "small.parquet", 30_000))["id"]
        client.train("m", target="y", dataset=small, ignore=["id"], params=PARAMS)
        datasets = []
        for size in sizes:
            file, started = write_rows(folder / "rows.parquet", size), time.perf_counter()
            datasets.append(client.upload(file)["id"])
        print(f"Uploading {n_rows:,} rows: {time.perf_counter() - started:.1f} s", flush=True)
        for process in api.descendants():  # What an upload leaves is no part of a batch's memory.
            process.kill()
        (model_file,) = data.glob("files/models/*")
        engine, arrow = own_seconds(cattree.load(model_file), file, folder / "own.parquet")
        print(f"The engine: {engine:.1f} s. pyarrow: {arrow:.1f} s", flush=True)

        output = folder / "result.parquet"
        run_batch(client, small, output)
        for size, dataset in zip(sizes, datasets, strict=True):
            with peak_memory([api, worker]) as peak:
                alone, download = run_batch(client, dataset, output)
            print(
                f"{size:,} rows, one worker: {alone:.1f} s, and {download:.1f} s to download. "
                f"Peak memory of the server and the worker: {peak[0]:.0f} MiB",
                flush=True,
            )
        assert pq.read_metadata(output).num_rows == n_rows
        print(f"Over the engine and pyarrow: {(alone + download) / (engine + arrow):.2f}")

        running.enter_context(start_worker(data, cores[-1]))
        for _ in range(3):  # Until the new worker has loaded its kernels.
            run_batch(client, datasets[0])
        both, _ = run_batch(client, datasets[-1])
        print(f"Two workers: {both:.1f} s, which is {alone / both:.2f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    main(parser.parse_args().rows)
