"""How often 90% intervals hold the test rows' targets, how wide they are, and what they cost.

python -m benchmarks.intervals [--only tree|boosting] [NAME ...]

A name is a regression table or a case of `uses/`. Without names it runs the tables that have
targets, and fails if one is missed. A small table's five folds are pooled.
"""

import argparse
import time
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import cattree
from benchmarks import uses
from benchmarks.tables import folder, load, read_json
from cattree import training
from cattree.warmup import warm_training

LEVEL = 0.9
COVERAGE, LEAST_IN_A_FIFTH, MOST_COST = (0.87, 0.94), 0.8, 0.15
MOST_WIDTH = {"diamonds": 0.8}
FITS = {
    "tree": {},
    "boosting": {"algorithm": "boosting"},
    "untuned tree": {"max_depth": 6, "pruning": "none", "smoothing": 0},
}


class Figures(NamedTuple):
    coverage: float
    fifths: list  # the coverage in each fifth of the predictions
    width: float  # the mean, over that of a constant interval with the same coverage
    cost: float  # the CPU time that calibration adds to training, as a share

    def meets_targets(self, name):
        is_covered = COVERAGE[0] <= self.coverage <= COVERAGE[1]
        is_even, is_cheap = min(self.fifths) >= LEAST_IN_A_FIFTH, self.cost <= MOST_COST
        return is_covered and is_even and is_cheap and self.width <= MOST_WIDTH.get(name, np.inf)


def splits_of(name):
    """The training rows, the test rows and the keywords of `cattree.train`, for each fold."""
    if name in read_json("uses/uses.json"):
        case = uses.load_case(name)
        return [(case.train, case.test, case.options | {"params": case.params})]
    table = load(name)
    return [(*table.fold(fold), table.options) for fold in table.scored_folds]


def timed(function, seconds):
    def call(*arguments, **keywords):
        start = time.process_time()
        result = function(*arguments, **keywords)
        seconds.append(time.process_time() - start)
        return result

    return call


def measure(splits, params):
    whole, calibrating, rows = [], [], []
    for train, test, options in splits:
        options = options | {"params": options.get("params", {}) | params}
        with patch.object(training, "calibrate", timed(training.calibrate, calibrating)):
            model = timed(cattree.train, whole)(train, **options)
        answer = model.predict(test, interval=LEVEL)
        rows.append(np.column_stack([test[model.target], answer.predictions, answer.intervals]))
    y, predictions, low, high = np.concatenate(rows).T
    is_held = (low <= y) & (y <= high)
    fifths = np.array_split(is_held[np.argsort(predictions, kind="stable")], 5)
    constant = 2 * np.quantile(np.abs(y - predictions), is_held.mean())
    return Figures(
        is_held.mean(),
        [fifth.mean() for fifth in fifths],
        (high - low).mean() / constant,
        sum(calibrating) / (sum(whole) - sum(calibrating)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--only", choices=FITS)
    arguments = parser.parse_args()
    usual = ["ames", "diamonds", "employee_salaries"] if folder() else ["ames_housing", "diamonds"]
    warm_training()
    print("| Table | Fit | Covered | By fifths, from the lowest | Width | Training time |")
    print("|---|---|---|---|---|---|")
    missed = False
    for name in arguments.names or usual:
        splits = splits_of(name)
        for fit in [arguments.only] if arguments.only else FITS:
            try:
                found = measure(splits, FITS[fit])
            except cattree.InputError as refusal:
                print(f"| {name} | {fit} | {refusal} | | | |")
                missed |= name in usual
                continue
            fifths = ", ".join(f"{share:.0%}" for share in found.fifths)
            figures = f"{found.coverage:.1%} | {fifths} | {found.width:.2f} | +{found.cost:.1%}"
            print(f"| {name} | {fit} | {figures} |", flush=True)
            is_met = found.cost <= MOST_COST if fit == "untuned tree" else found.meets_targets(name)
            missed |= name in usual and not is_met
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
