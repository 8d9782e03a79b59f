"""A full-depth tree on a table with half its cells missing, against the same with none.

    python -m benchmarks.missing_values

A row that lacks a split's column goes down every branch, so its copies multiply unless they are
bounded. The exit status is 1 if the gaps cost over 10 times the time, or the process over 1 GiB.
"""

import numpy as np
import pandas as pd

import cattree
from benchmarks.isolated import cost_of, in_fresh_process

ROWS, COLUMNS = 100_000, 30
MOST_RATIO, MOST_MIB = 10, 1024
FULL_DEPTH = {
    "max_depth": None,
    "min_samples_leaf": 0,
    "pruning": "none",
    "smoothing": 0,
    "validation_fraction": 0,
    "encoding": {"columns": [], "combinations": []},
    "threads": 1,
}
CASES = [("binary", "weighted"), ("binary", "auto"), ("multiway", "weighted")]


def make_table(missing_rate):
    """Half the columns are categories and half are numbers. Each says a little of two classes."""
    random = np.random.default_rng(0)
    table, signal = {}, random.logistic(size=ROWS)
    for at in range(COLUMNS // 2):
        codes, numbers = random.integers(3 + at, size=ROWS), random.normal(size=ROWS)
        signal += random.normal(0, 0.4, 3 + at)[codes] + 0.4 * numbers
        gaps = random.random((2, ROWS)) < missing_rate
        names = [f"level {code}" for code in range(3 + at)]
        table[f"c{at}"] = pd.Categorical.from_codes(np.where(gaps[0], -1, codes), names)
        table[f"x{at}"] = np.where(gaps[1], np.nan, numbers)
    return pd.DataFrame({**table, "y": signal > 0})


def measure(missing_rate, split, missing):
    table, params = make_table(missing_rate), {**FULL_DEPTH, "split": split, "missing": missing}
    cattree.train(table[:200], target="y", params=params)  # loads the kernels
    return cost_of(lambda: cattree.train(table, target="y", params=params))[1]


def main():
    print("| `split` | `missing` | None missing, s | Half missing, s | Ratio | Peak memory, MiB |")
    print("|---|---|---|---|---|---|")
    missed = False
    for split, missing in CASES:
        whole, gappy = (in_fresh_process(measure, rate, split, missing) for rate in (0, 0.5))
        ratio = gappy.seconds / whole.seconds
        figures = f"{whole.seconds:.2f} | {gappy.seconds:.2f} | {ratio:.1f} | {gappy.peak_mib:.0f}"
        print(f"| {split} | {missing} | {figures} |", flush=True)
        missed |= ratio > MOST_RATIO or gappy.peak_mib > MOST_MIB
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
