"""What default boosting adds to the peak resident memory of a process that holds a data frame.

    python -m benchmarks.memory [--rows 1000000] [--trees N]

The frame has ten float32 columns, and ten categorical ones of 3 to 50,000 categories. Each form
of those is measured in a fresh process whose kernels are loaded. Mapped pages count. The exit
status is 1 if any adds over 8 bytes a cell.
"""

import argparse

import numpy as np
import pandas as pd

import cattree
from benchmarks.isolated import cost_of, in_fresh_process
from cattree.data.heap import LONG_TABLE, release_freed_memory

MOST_BYTES = 8
CATEGORIES = np.geomspace(3, 50_000, 10).round().astype(int).tolist()
N_NUMBERS = 10
N_COLUMNS = len(CATEGORIES) + N_NUMBERS
FORMS = ("category", "str", "object")


def make_frame(n_rows, form="category", seed=0):
    """Every column has an effect on `y`, and so has one pair. Only the rows depend on `seed`."""
    random, effects = np.random.default_rng([1, seed]), np.random.default_rng(0)
    table, signal, codes = {}, random.logistic(size=n_rows), []
    for at, count in enumerate(CATEGORIES):
        codes.append(random.integers(count, size=n_rows))
        names = pd.Series([f"c{code}" for code in range(count)], dtype=form)
        table[f"c{at}"] = names.take(codes[-1]).reset_index(drop=True)
        signal += effects.normal(0, 0.4, count)[codes[-1]]
    signal += effects.normal(0, 0.7, CATEGORIES[2:4])[codes[2], codes[3]]
    for at in range(N_NUMBERS):
        table[f"x{at}"] = numbers = random.standard_normal(n_rows, np.float32)
        signal += np.sin(numbers * (1 + at / 5)) * 0.4
    return pd.DataFrame({**table, "y": signal > 0})


def training(n_rows, form, params):
    frame = make_frame(n_rows, form)
    cattree.train(make_frame(600, form), target="y", params={**params, "n_trees": 2})
    release_freed_memory(LONG_TABLE)  # or training would reuse, uncounted, what making it freed
    model, cost = cost_of(lambda: cattree.train(frame, target="y", params=params))
    return cost, model.params["n_trees"], model.metrics["held_out"]["auc"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--trees", type=int, help="By default, as many as early stopping finds.")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    asked = parser.parse_args()
    params = {"algorithm": "boosting"} | ({"n_trees": asked.trees} if asked.trees else {})
    print("| Categories as | Trees | Held-out AUC | CPU, s | Added, MiB | Bytes a cell |")
    print("|---|---|---|---|---|---|")
    missed = False
    for form in asked.forms:
        cost, n_trees, auc = in_fresh_process(training, asked.rows, form, params)
        a_cell = cost.added_mib * 2**20 / (asked.rows * N_COLUMNS)
        print(
            f"| `{form}` | {n_trees} | {auc:.3f} | {cost.seconds:.0f} | {cost.added_mib:.0f} "
            f"| {a_cell:.1f} |",
            flush=True,
        )
        missed |= a_cell > MOST_BYTES
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
