"""What a monotone constraint costs where it is true of the data.

    python -m benchmarks.monotone [TABLE...]

Each figure is the test loss with the constraints over that without: log loss or RMSE. Generated
tables are monotone by construction, and real ones by common sense. The exit status is 1 if an
algorithm's geometric mean is above 1.01.
"""

import statistics
import sys

import numpy as np
import pandas as pd

import cattree
from benchmarks import tables
from benchmarks.printing import print_table

MOST_RATIO = 1.01
UP, DOWN = "increasing", "decreasing"
REAL = {
    "diamonds": {"carat": UP},
    "ames": {"Gr Liv Area": UP, "Total Bsmt SF": UP, "Garage Area": UP, "Year Built": UP},
    "telco_churn": {"tenure": DOWN},
    "titanic": {"age": DOWN},
    "german_credit": {"duration": DOWN},
    "adult": {"education-num": UP},
}
# The task, and the share of the cells that are missing.
GENERATED = {
    "price": ("regression", 0.0),
    "price_with_gaps": ("regression", 0.15),
    "default": ("classification", 0.0),
    "default_with_gaps": ("classification", 0.15),
}
TRUE_TRENDS = {"income": UP, "debt": DOWN}
GENERATED_ROWS, TEST_ROWS = 8_000, 20_000


def generate(name):
    """Income and debt act beside, and together with, columns that go with them."""
    (task, missing_rate), n_rows = GENERATED[name], GENERATED_ROWS + TEST_ROWS
    random = np.random.default_rng(0)
    wealth = random.normal(size=n_rows)
    income, debt, age = (0.5 * wealth + random.normal(size=n_rows) for _ in range(3))
    job, town = random.integers(6, size=n_rows), random.integers(80, size=n_rows)
    signal = np.tanh(income) * (1 + job / 3) - np.logaddexp(0, 2 * debt) / 2 + np.sin(2 * age)
    signal += random.normal(0, 0.7, 6)[job] + random.normal(0, 0.5, 80)[town]
    frame = pd.DataFrame({"income": np.exp(income), "debt": debt, "age": age})
    frame["job"], frame["town"] = (
        np.char.add("j", job.astype(str)),
        np.char.add("t", town.astype(str)),
    )
    frame = frame.mask(random.random(frame.shape) < missing_rate)
    noisy = signal + random.logistic(size=n_rows) * (0.5 if task == "regression" else 1)
    frame["y"] = noisy if task == "regression" else noisy > 0
    return [(frame[:GENERATED_ROWS], frame[GENERATED_ROWS:])], {"target": "y", "task": task}


def friedman():
    """Friedman's first function: smooth effects and little noise, the worst case for a tree."""
    random, n_rows = np.random.default_rng(0), GENERATED_ROWS + TEST_ROWS
    frame = pd.DataFrame(random.random((n_rows, 5)), columns=["a", "b", "c", *TRUE_TRENDS])
    signal = 10 * np.sin(np.pi * frame.a * frame.b) + 20 * (frame.c - 0.5) ** 2
    frame["y"] = signal + 10 * frame.income - 5 * frame.debt + random.normal(size=n_rows)
    return [(frame[:GENERATED_ROWS], frame[GENERATED_ROWS:])], {"target": "y"}


def loss_of(folds, options, params):
    found = []
    for train, test in folds:
        model = cattree.train(train, **options, params=params)
        answer = model.predict(test)
        answers = np.array(answer.probabilities if model.classes else answer.predictions)
        scores = tables.losses(test[options["target"]], answers, model.classes)
        found.append(scores["logloss" if model.classes else "rmse"])
    return statistics.mean(found)


def compare(name, algorithm):
    if name not in REAL:
        folds, options = generate(name) if name in GENERATED else friedman()
        monotone = TRUE_TRENDS
    else:
        table, monotone = tables.load(name), REAL[name]
        folds, options = [table.fold(at) for at in table.scored_folds], table.options
    free = loss_of(folds, options, {"algorithm": algorithm})
    constrained = loss_of(folds, options, {"algorithm": algorithm, "monotone": monotone})
    return {f"{algorithm}: free": free, f"{algorithm}: constrained over free": constrained / free}


def main():
    names = sys.argv[1:] or [*GENERATED, "friedman", *(REAL if tables.folder() else ())]
    if unknown := set(names) - {*GENERATED, "friedman", *REAL}:
        raise SystemExit(f"No constraints are listed for {', '.join(sorted(unknown))}.")
    rows = {name: compare(name, "tree") | compare(name, "boosting") for name in names}
    print_table(rows)
    ratios = [heading for heading in rows[names[0]] if "over" in heading]
    means = [statistics.geometric_mean(row[each] for row in rows.values()) for each in ratios]
    raise SystemExit(max(means) > MOST_RATIO)


if __name__ == "__main__":
    main()
