"""The Spark dialect, and the `mapInArrow` recipe as docs/export.md gives it, on a local Spark.

    python -m benchmarks.spark [TABLE] [--rows N]

It needs pyspark and Java. The table is `adult` by default. The exit status is 1 if a class differs
from the model's own, or a number by more than 1e-9.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import chdir
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

import cattree
from benchmarks import tables
from benchmarks.export import disturbed_rows
from tests.engine.helpers import fit, make_table
from tests.export.test_sql import AWKWARD, BOOSTING, TREE, new_rows
from tests.support.sql_engines import largest_difference
from tests.test_readme import ROOT, blocks

MOST_DIFFERENCE = 1e-9


def local_spark(folder):
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.log.level": "ERROR",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": folder,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def numbered(spark, rows):
    return spark.createDataFrame(rows.append_column("row number", pa.array(range(len(rows)))))


def added_columns(frame, rows):
    result = frame.toArrow().sort_by("row number")
    assert result["row number"].to_pylist() == list(range(len(rows)))
    return result.select(range(rows.num_columns + 1, result.num_columns)).to_pydict()


def by_dialect(spark, model, rows, table="data"):
    numbered(spark, rows).createOrReplaceTempView("`" + table.replace("`", "``") + "`")
    result = spark.sql(model.export("sql", dialect="spark", table=table))
    return largest_difference(added_columns(result, rows), model.predict(rows))


def by_recipe(spark, model, rows):
    page = (ROOT / "docs" / "export.md").read_text("utf-8")
    (recipe,) = (block for block in blocks("python", page) if "mapInArrow" in block)
    names = {"customers": numbered(spark, rows)}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        model.save(Path("churn.joblib"))
        exec(recipe, names)
    expected = model.predict(rows).probabilities[:, model.classes.index(model.positive_class)]
    return float(np.abs(added_columns(names["scored"], rows)["probability"] - expected).max())


def awkward_case(params):
    """A model and rows whose names, categories and classes need quoting."""
    texts, table = [*AWKWARD, "${env:HOME}"], make_table(0, 600, 3, (4, 12, 30), missing=0.1)
    del table["w"]
    for name, first in (("c0", 4), ("c1", 0), ("c2", len(texts) - 30), ("y", 0)):
        table[name] = [it and texts[first + int(it[1:])] for it in table[name]]
    names = ["`tick`", "ends\\", "/* it's", "青绿 a.b", "_row"]
    table = dict(zip([*names, "y"], table.values(), strict=True))
    encoding = {"columns": [names[2]], "combinations": [names[:2], [names[0], names[3]]]}
    model = fit(table, {**params, "encoding": encoding, "derive": False})
    return model, pa.table(new_rows(table)), "-- `my` table"


def calendar_case():
    """Quantiles from calendar parts, a gap, and dates with and without a time."""
    random, start = np.random.default_rng(0), datetime(2024, 1, 1)
    hours, waits = (random.integers(it, size=600).tolist() for it in (20_000, 9))
    moments = [start + timedelta(hours=it) for it in hours]
    pairs = list(zip(moments, waits, strict=True))
    table = {
        "ordered": moments,
        "sent": [it.date() + timedelta(wait) for it, wait in pairs],
        "y": [(it.weekday() == 6) + (it.hour > 9) + it.month % 2 + wait / 3 for it, wait in pairs],
    }
    params = {**BOOSTING, "max_leaves": 30, "derive": ["datetime"], "quantiles": [0.1, 0.9]}
    return fit(table, params), pa.table(new_rows(table))


def cases(table, n_rows):
    rows = disturbed_rows(table, n_rows)
    tree, boosted = (
        cattree.train(table.fold()[0], **table.options, params={"algorithm": algorithm})
        for algorithm in ("tree", "boosting")
    )
    yield f"Recipe, boosting on {table.name}", by_recipe, (boosted, rows)
    yield "SQL, an awkward tree", by_dialect, awkward_case(TREE)
    yield "SQL, awkward boosting", by_dialect, awkward_case(BOOSTING)
    yield f"SQL, a tree on {table.name}", by_dialect, (tree, rows)
    yield f"SQL, boosting on {table.name}", by_dialect, (boosted, rows)
    yield "SQL, quantiles from dates", by_dialect, calendar_case()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", nargs="?", default="adult", help="one with two classes")
    parser.add_argument("--rows", type=int, default=2000)
    arguments, agreed = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder, local_spark(folder) as spark:
        print(f"Spark {spark.version}")
        for name, run, given in cases(tables.load(arguments.table), arguments.rows):
            start, difference = time.perf_counter(), run(spark, *given)
            seconds = time.perf_counter() - start
            print(f"{name}: differs by {difference:.1e}, in {seconds:.0f} s", flush=True)
            agreed.append(difference <= MOST_DIFFERENCE)
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
