"""Real tables and their folds: those that a package ships, or the set in CATTREE_TEST_DATA."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import shipped

LARGE = 5_000  # tables of this many rows are scored on one fold, smaller ones on all five


def folder():
    """The folder of the larger set, or None."""
    named = os.environ.get("CATTREE_TEST_DATA")
    return Path(named) if named else None


def read_json(name):
    """A file of the larger set, or an empty mapping without that set."""
    return json.loads((folder() / name).read_text("utf-8")) if folder() else {}


@dataclass(frozen=True)
class Table:
    name: str
    frame: pd.DataFrame  # categories are raw strings
    target: str
    task: str
    categorical: list

    @property
    def options(self):
        """The keywords of `cattree.train`."""
        types = dict.fromkeys(self.categorical, "categorical")
        return {"target": self.target, "task": self.task, "types": types}

    @property
    def scored_folds(self):
        return range(1 if len(self.frame) >= LARGE else 5)

    def fold(self, index=0):
        """The training rows and the test rows."""
        order = np.random.RandomState(0).permutation(len(self.frame))
        is_test = np.arange(len(order)) % 5 == index
        return tuple(
            self.frame.iloc[order[rows]].reset_index(drop=True) for rows in (~is_test, is_test)
        )


def load(name):
    if about := read_json("datasets.json").get(name):
        return _load_from_folder(name, about)
    if name not in shipped.TABLES:
        known = ", ".join(sorted({*read_json("datasets.json"), *shipped.TABLES}))
        raise SystemExit(f"There is no table {name}. Choose from {known}.")
    about, frame = shipped.TABLES[name], shipped.read(name)
    categorical = list(frame.drop(columns=about.target).select_dtypes(exclude="number"))
    return Table(name, frame, about.target, about.task, categorical)


def _load_from_folder(name, about):
    task = "regression" if about["task"] == "regression" else "classification"
    texts = about["categorical"] + ([about["target"]] if task == "classification" else [])
    frame = pd.read_csv(
        folder() / f"{name}.csv.gz",
        dtype=dict.fromkeys(texts, str),
        keep_default_na=False,
        na_values=[""],
    )
    return Table(name, frame, about["target"], task, about["categorical"])


def losses(truth, answers, classes=None):
    """RMSE of values, or with `classes` the log loss and Brier score of probabilities."""
    if classes is None:
        return {"rmse": float(np.sqrt(np.mean((np.asarray(answers) - truth.to_numpy()) ** 2)))}
    is_true = truth.to_numpy(str)[:, None] == np.array(classes, str)
    of_truth = (answers * is_true).sum(axis=1)
    return {
        "logloss": float(-np.log(of_truth.clip(1e-15, 1)).mean()),
        "brier": float(((answers**2).sum(axis=1) - 2 * of_truth + 1).mean()),
    }
