"""How often `model.drift` raises a false alarm on real tables, and whether it finds faults.

    python -m benchmarks.drift [--algorithm boosting] [TABLE ...]

A model with default options is trained on up to 20,000 rows of fold 0. Each of 100 samples has 200
of that fold's test rows. A false alarm is a sample in which any column, or the prediction, has
drifted. Each fault is then put into every sample, and is found if its column alone has drifted.
The exit status is 1 if a table has over 5 false alarms, or a fault is found in under 95 samples.
"""

import argparse
import sys
from typing import NamedTuple

import pandas as pd

import cattree
from benchmarks import tables

SAMPLES, ROWS, TRAINING_ROWS = 100, 200, 20_000
MOST_WRONG = 5


class Faults(NamedTuple):
    """Mostly filled columns. `renamed` has a category that holds about a fifth of the rows."""

    multiplied: str
    emptied: str
    renamed: str


FAULTS = {
    "adult": Faults("hours-per-week", "occupation", "relationship"),
    "bank_marketing": Faults("age", "balance", "job"),
    "diamonds": Faults("carat", "clarity", "color"),
    "kick": Faults("VehOdo", "Make", "Color"),
    "telco_churn": Faults("tenure", "MonthlyCharges", "PaymentMethod"),
}


def drifted(report):
    return [column["name"] for column in report.columns if column["drifted"]]


class Trial:
    def __init__(self, name, algorithm="tree"):
        table = tables.load(name)
        self._known, unseen = table.fold()
        if len(unseen) < ROWS:
            raise SystemExit(f"{name} has fewer than {ROWS} test rows.")
        params = {"algorithm": algorithm}
        self._model = cattree.train(self._known[:TRAINING_ROWS], **table.options, params=params)
        self._samples = [unseen.sample(ROWS, random_state=seed) for seed in range(SAMPLES)]

    def false_alarms(self):
        reports = map(self._model.drift, self._samples)
        return sum(bool(drifted(each) or each.prediction["drifted"]) for each in reports)

    def found(self, faults, n_samples=SAMPLES):
        """For each of the three faults, in how many samples its column alone has drifted."""
        shares = self._known[faults.renamed].value_counts(normalize=True)
        category = (shares - 0.2).abs().idxmin()
        assert 0.15 < shares[category] < 0.27
        changes = (
            lambda values: values * 24,
            lambda values: pd.Series(None, values.index, object),
            lambda values: values.replace(category, "renamed"),
        )
        return [
            sum(
                drifted(self._model.drift(rows.assign(**{name: change(rows[name])}))) == [name]
                for rows in self._samples[:n_samples]
            )
            for name, change in zip(faults, changes, strict=True)
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(FAULTS))
    parser.add_argument("--algorithm", choices=["tree", "boosting"], default="tree")
    arguments = parser.parse_args()
    print("| Table | False alarms | Found: times 24 | Found: emptied | Found: renamed |")
    print("|---" * 5 + "|")
    worst = 0
    for name in arguments.tables:
        trial = Trial(name, arguments.algorithm)
        alarms, found = trial.false_alarms(), trial.found(FAULTS[name]) if name in FAULTS else []
        cells = [f"`{name}`", alarms, *(found or [""] * 3)]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        worst = max(worst, alarms, *(SAMPLES - each for each in found))
    sys.exit(worst > MOST_WRONG)


if __name__ == "__main__":
    main()
