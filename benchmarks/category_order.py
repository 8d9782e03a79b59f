"""Splitting categories in two: every partition, against the cuts of their mean-target order.

    python -m benchmarks.category_order [--plot docs/category_order.png]

Each size has 100 tables of 100 rows a category. Both searches are compiled, and start from the
same sums by category. The gain of a trained one-split tree is compared too, so the exit status is
1 if cattree ever misses the best partition.
"""

import argparse
import math
import time

import numba
import numpy as np

import cattree

SIZES = range(2, 21, 2)
TABLES = 100
ROWS_A_CATEGORY = 100
REPEATS = 1 << 19  # a short search is repeated, or the call from Python would be all its time
STUMP = {
    "max_depth": 1,
    "min_samples_leaf": 0,
    "pruning": "none",
    "smoothing": 0,
    "validation_fraction": 0,
    "encoding": {"columns": [], "combinations": []},
}


@numba.njit
def variance_gain(left_rows, left_sum, rows, total):
    sides = left_sum**2 / left_rows + (total - left_sum) ** 2 / (rows - left_rows)
    return (sides - total**2 / rows) / rows


@numba.njit
def every_partition(counts, sums):
    """In Gray-code order, so that each partition costs one move of a category."""
    rows, total = counts.sum(), sums.sum()
    best = left_rows = left_sum = 0.0
    members = 0
    for step in range(1, 1 << (len(counts) - 1)):
        moved = 0
        while not step >> moved & 1:
            moved += 1
        members ^= 1 << moved
        sign = 1.0 if members >> moved & 1 else -1.0
        left_rows, left_sum = left_rows + sign * counts[moved], left_sum + sign * sums[moved]
        best = max(best, variance_gain(left_rows, left_sum, rows, total))
    return best


@numba.njit
def cuts_in_order(counts, sums):
    rows, total = counts.sum(), sums.sum()
    best = left_rows = left_sum = 0.0
    for category in np.argsort(sums / counts)[:-1]:
        left_rows, left_sum = left_rows + counts[category], left_sum + sums[category]
        best = max(best, variance_gain(left_rows, left_sum, rows, total))
    return best


@numba.njit
def repeated(search, counts, sums, times):
    best = 0.0
    for _ in range(times):
        best = max(best, search(counts, sums))
    return best


def timed(search, counts, sums, times):
    repeated(search, counts[:2], sums[:2], 1)
    start = time.process_time()
    gain = repeated(search, counts, sums, times)
    return gain, (time.process_time() - start) / times


def measure(criterion, size):
    """Mean seconds of each search, and on how many tables all three gains agree."""
    random = np.random.default_rng(size)
    codes = np.repeat(np.arange(size), ROWS_A_CATEGORY)
    names = [f"category {code}" for code in codes]
    counts, seconds, n_equal = np.full(size, float(ROWS_A_CATEGORY)), np.zeros(2), 0
    for _ in range(TABLES):
        y = random.normal(size=size)[codes] + random.normal(size=len(codes))
        # The Gini impurity of two classes is twice the variance of their indicator.
        task, y, unit = ("regression", y, 1) if criterion == "mse" else ("classification", y > 0, 2)
        sums = np.bincount(codes, y)
        best, exhaustive_time = timed(every_partition, counts, sums, max(REPEATS >> size, 1))
        ordered, ordered_time = timed(cuts_in_order, counts, sums, REPEATS >> 7)
        params = {**STUMP, "criterion": criterion}
        model = cattree.train({"x": names, "y": y.tolist()}, target="y", task=task, params=params)
        split = model.tree()["nodes"][0]["split"]
        gains = ordered, split["gain"] / unit if split else 0.0
        n_equal += all(math.isclose(gain, best, rel_tol=1e-9, abs_tol=1e-9) for gain in gains)
        seconds += exhaustive_time, ordered_time
    return *(seconds / TABLES), n_equal


def plot(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (criterion, rows) in zip(panels, results.items(), strict=True):
        exhaustive, ordered, _ = np.array(rows).T
        axes.semilogy(SIZES, 1e6 * exhaustive, "s--", color="#d55e00", label="Every partition")
        axes.semilogy(SIZES, 1e6 * ordered, "o-", color="#0072b2", label="Mean-target order")
        axes.set(title=criterion, xlabel="Categories", xticks=SIZES)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Microseconds a search")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", help="Where to save a picture of the times.")
    path = parser.parse_args().plot
    results = {name: [measure(name, size) for size in SIZES] for name in ("gini", "mse")}
    print("| Criterion | Categories | Every partition, µs | In order, µs | Equal best gains |")
    print("|---|---|---|---|---|")
    for criterion, rows in results.items():
        for size, (exhaustive, ordered, n_equal) in zip(SIZES, rows, strict=True):
            times = f"{1e6 * exhaustive:.2f} | {1e6 * ordered:.2f}"
            print(f"| {criterion} | {size} | {times} | {n_equal} of {TABLES} |")
    if path:
        plot(results, path)
    raise SystemExit(any(row[2] < TABLES for rows in results.values() for row in rows))


if __name__ == "__main__":
    main()
