"""What ten times the rows cost, and ten times the categories, in training and in prediction.

    python -m benchmarks.scaling [--rows 30000]

The tree has default options. Boosting has a fixed number and size of trees, as its defaults grow
with the table. Each figure comes from a fresh process with one thread, and memory is what the work
adds to it. The exit status is 1 if time grows over 13 times, or memory over 11 times.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import cattree
from benchmarks.isolated import cost_of, in_fresh_process
from cattree.warmup import warm_training

MOST_TIME, MOST_MEMORY = 13, 11
CATEGORIES = 1_000
MANY_CATEGORIES = 20_000  # the smaller of the two sizes, on the larger number of rows
ROUNDS = 3  # the sizes take turns, so that noise hits both, and the quickest round counts
PREDICTIONS = 5  # the quickest counts, and the memory of the first
PREDICTED_A_ROW = 3  # prediction is too quick to time on fewer
PARAMS = {
    "tree": {},
    "boosting": {"algorithm": "boosting", "n_trees": 100, "max_leaves": 31},
}


def make_table(n_rows, n_categories):
    """Five columns of text, three of which follow `n_categories`, and three of numbers."""
    random = np.random.default_rng(0)
    table, signal = {}, random.logistic(size=n_rows)
    for at, size in enumerate([4, 12, n_categories // 10, n_categories // 2, n_categories]):
        codes = random.integers(size, size=n_rows)
        names = pd.array([f"level {code}" for code in range(size)], dtype="str")
        table[f"c{at}"] = names.take(codes)
        signal += np.random.default_rng(at).normal(0, 0.7, size)[codes]
    for at in range(3):
        numbers = random.normal(size=n_rows)
        table[f"x{at}"] = np.where(random.random(n_rows) < 0.05 * at, np.nan, numbers)
        signal += 0.5 * numbers
    return pd.DataFrame({**table, "y": signal > 0})


def training(algorithm, n_rows, n_categories, path):
    table, params = make_table(n_rows, n_categories), {**PARAMS[algorithm], "threads": 1}
    warm_training()
    cattree.train(table[:500], target="y", params=params)
    model, cost = cost_of(lambda: cattree.train(table, target="y", params=params))
    model.save(path)
    return cost


def prediction(n_rows, n_categories, path):
    table, model = make_table(PREDICTED_A_ROW * n_rows, n_categories), cattree.load(path)
    model.predict(table[:500])
    costs = [cost_of(lambda: model.predict(table, threads=1))[1] for _ in range(PREDICTIONS)]
    return costs[0]._replace(seconds=min(cost.seconds for cost in costs))


def measure(algorithm, n_rows, n_categories):
    with tempfile.TemporaryDirectory() as folder:
        sizes = n_rows, n_categories, Path(folder, "model.joblib")
        return in_fresh_process(training, algorithm, *sizes), in_fresh_process(prediction, *sizes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=30_000, help="Of the smaller table.")
    n_rows = parser.parse_args().rows
    print("| Model | Ten times the | Work | Seconds | Ratio | MiB | Ratio |")
    print("|---|---|---|---|---|---|---|")
    steps = {
        "rows": [(n_rows, CATEGORIES), (10 * n_rows, CATEGORIES)],
        "categories": [(10 * n_rows, MANY_CATEGORIES), (10 * n_rows, 10 * MANY_CATEGORIES)],
    }
    missed = False
    for algorithm in PARAMS:
        for grown, sizes in steps.items():
            rounds = [[measure(algorithm, *size) for size in sizes] for _ in range(ROUNDS)]
            costs = [map(min, *of_size) for of_size in zip(*rounds, strict=True)]
            pairs = zip(("train", "predict"), *costs, strict=True)
            for work, small, large in pairs:
                time, memory = large.seconds / small.seconds, large.added_mib / small.added_mib
                print(
                    f"| {algorithm} | {grown} | {work} "
                    f"| {small.seconds:.3f} to {large.seconds:.3f} | {time:.1f} "
                    f"| {small.added_mib:.0f} to {large.added_mib:.0f} | {memory:.1f} |",
                    flush=True,
                )
                missed |= time > MOST_TIME or memory > MOST_MEMORY
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
