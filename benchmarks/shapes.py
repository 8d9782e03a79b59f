"""What tables of awkward shapes cost to train, over a plain table of 1,000 rows and 40 columns.

    python -m benchmarks.shapes [--only tree|boosting|leaves] [--rows 300000]

Options are the defaults, and times are CPU seconds on one thread. A limit on leaves that is never
reached is also timed, on a tree grown to single rows. The exit status is 1 if either algorithm
passes one of its bounds.
"""

import argparse
import time

import numpy as np
import pandas as pd

import cattree
from cattree.warmup import warm_training

# Each shape's keywords of `make_table`, and the most that it may cost over the plain one.
SHAPES = {
    "plain": ({}, None),
    "50% missing": ({"missing": 0.5}, 5),
    "80% missing": ({"missing": 0.8}, 5),
    "95% missing": ({"missing": 0.95}, 5),
    "20 classes": ({"n_classes": 20}, 5),
    "100 classes": ({"n_classes": 100}, 10),
    "200 classes": ({"n_classes": 200}, 10),
    "300 categories a column": ({"sizes": (300,)}, None),
    "300 categories, 20 classes": ({"sizes": (300,), "n_classes": 20}, None),
    "300 categories, 100 classes": ({"sizes": (300,), "n_classes": 100}, None),
    "ten times the columns": ({"n_columns": 400}, None),
}
MOST_FOR_A_LIMIT = 2
WHOLE_TREE = {"pruning": "none", "smoothing": 0, "min_samples_leaf": 1, "validation_fraction": 0}


def make_table(n_rows=1000, n_columns=40, n_classes=2, missing=0.0, sizes=(3, 5, 10, 20)):
    """Half the columns are numbers, and half have `sizes` categories. Eight bear on y."""
    random = np.random.default_rng(0)
    table, scores = {}, random.gumbel(size=(n_rows, n_classes))
    for at in range(n_columns):
        if at % 2:
            values = random.normal(size=n_rows)
            effects = values[:, None] * random.normal(size=n_classes)
        else:
            size = sizes[at // 2 % len(sizes)]
            codes = random.integers(size, size=n_rows)
            values, effects = (
                np.char.add("v", codes.astype(str)),
                random.normal(size=(size, n_classes))[codes],
            )
        scores += effects * (at < 8)
        table[f"x{at}"] = pd.Series(values).mask(random.random(n_rows) < missing)
    return pd.DataFrame({**table, "y": np.char.add("k", scores.argmax(axis=1).astype(str))})


def seconds_of(table, params, rounds):
    times = []
    for _ in range(rounds):
        start = time.process_time()
        cattree.train(table, target="y", params={**params, "threads": 1})
        times.append(time.process_time() - start)
    return min(times)


def report(algorithm, name, seconds, plain, most):
    """Print a row, and tell whether it passes its bound."""
    ratio = seconds / plain
    print(f"| {algorithm} | {name} | {seconds:.2f} | {ratio:.1f} | {most or ''} |", flush=True)
    return most is not None and ratio > most


def time_shapes(algorithm):
    missed, plain = False, None
    for name, (shape, most) in SHAPES.items():
        seconds = seconds_of(
            make_table(**shape), {"algorithm": algorithm}, 3 if most or not plain else 1
        )
        plain = plain or seconds
        missed |= report(algorithm, name, seconds, plain, most)
    return missed


def time_limit_on_leaves(n_rows):
    table = make_table(n_rows, n_columns=4).assign(y=np.random.default_rng(1).normal(size=n_rows))
    free = seconds_of(table, WHOLE_TREE, 2)
    limited = seconds_of(table, {**WHOLE_TREE, "max_leaves": 1_000_000}, 2)
    report("tree", f"{n_rows:,} leaves", free, free, None)
    return report("tree", "the same, with max_leaves", limited, free, MOST_FOR_A_LIMIT)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["tree", "boosting", "leaves"])
    parser.add_argument(
        "--rows", type=int, default=300_000, help="Of the tree that is grown whole."
    )
    arguments = parser.parse_args()
    warm_training()
    print("| Model | Table | Seconds | Ratio | At most |\n|---|---|---|---|---|")
    missed = [
        time_limit_on_leaves(arguments.rows) if part == "leaves" else time_shapes(part)
        for part in ([arguments.only] if arguments.only else ["tree", "leaves", "boosting"])
    ]
    raise SystemExit(any(missed))


if __name__ == "__main__":
    main()
