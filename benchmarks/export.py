"""Exported SQL and ONNX against `/predict`, on real tables with unseen and missing values mixed in.

    python -m benchmarks.export [TABLE...] [--rows N] [--algorithms ...] [--engines ...]

Each table's default models are trained by a server, which then predicts and exports. The queries
run in DuckDB, SQLite and PostgreSQL, and the graph in onnxruntime, on one core. Times include
loading the rows and planning.
The exit status is 1 if a class differs, or a number by more than 1e-9 (relative, above 1).
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from benchmarks import shipped, tables
from benchmarks.printing import print_table
from cattree_service.client import Client, ServiceError
from tests.support import onnx_runtime, sql_engines
from tests.support.postgres import running_postgres
from tests.support.server import Server

MOST_DIFFERENCE = 1e-9
ALGORITHMS = ("tree", "boosting")
DISTURBED_SHARE = 0.05  # of the cells are made missing, and as many of the categories unseen


def disturbed_rows(table, count):
    rows = table.fold()[1].drop(columns=table.target)[:count]
    random = np.random.default_rng(0)
    for name in rows:
        draws = random.random(len(rows)) / DISTURBED_SHARE
        if name in table.categorical:
            rows[name] = rows[name].astype("str").mask(draws < 2, "never seen")
        rows[name] = rows[name].mask(draws < 1)
    return pa.Table.from_pandas(rows)


def train_exportable(client, name, table, algorithm):
    """With the defaults or, if the export refuses that model's text scores, as it advises."""
    for derive in ("auto", ["datetime"]):
        params = {"algorithm": algorithm, "derive": derive}
        client.train(name, table.fold()[0], **table.options, params=params)
        try:
            client.export(name)
        except ServiceError as error:
            if error.code != "not_exportable" or derive != "auto":
                raise
            print(f"{name}: {error}", flush=True)
        else:
            return


def compare(client, name, rows, engines, url):
    answer = {"classes": None, "quantile_levels": None, **client.predict(name, rows.to_pylist())}
    expected, figures, differences = SimpleNamespace(**answer), {"Rows": len(rows)}, []
    for engine in engines:
        if engine == "onnx":
            graph, start = client.export(name, "onnx"), time.perf_counter()
            outputs = onnx_runtime.run(graph, rows)
            differences.append(onnx_runtime.largest_difference(outputs, expected))
            figures["Graph, kB"] = round(len(graph) / 1000)
        else:
            query, start = client.export(name, dialect=engine), time.perf_counter()
            added = sql_engines.run(engine, query, rows, url)
            differences.append(sql_engines.largest_difference(added, expected))
            figures["Query, kB"] = round(len(query.encode()) / 1000)
        figures[f"{engine}, s"] = round(time.perf_counter() - start, 1)
    return {**figures, "Largest difference": float(np.max(differences))}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--algorithms", nargs="+", choices=ALGORITHMS, default=ALGORITHMS)
    engines = (*sql_engines.DIALECTS, "onnx")
    parser.add_argument("--engines", nargs="+", choices=engines, default=engines)
    arguments, results = parser.parse_args(), {}
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder)) as server,
        Client(server.url) as client,
        running_postgres() as postgres,
    ):
        url = postgres.create_database()
        for each in arguments.tables or tables.read_json("datasets.json") or shipped.TABLES:
            table = tables.load(each)
            rows = disturbed_rows(table, arguments.rows)
            for algorithm in arguments.algorithms:
                train_exportable(client, name := f"{each}-{algorithm}", table, algorithm)
                results[name] = compare(client, name, rows, arguments.engines, url)
                print(name, results[name], flush=True)
    print_table(results, "Model")
    sys.exit(not all(row["Largest difference"] <= MOST_DIFFERENCE for row in results.values()))


if __name__ == "__main__":
    main()
