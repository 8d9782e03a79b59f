"""The textbook tables and their worked results, which `tests/textbook` holds and credits."""

import csv
import json
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "textbook"
ID3 = {
    "criterion": "entropy",
    "split": "multiway",
    "missing": "weighted",
    "smoothing": 0,
    "min_samples_leaf": 0,
    "min_gain": 0,
    "max_depth": None,
    "max_leaves": None,
    "pruning": "none",
    "validation_fraction": 0,
    "derive": False,
    "encoding": {"columns": [], "combinations": []},
}


def read_expected():
    return json.loads((FOLDER / "expected.json").read_text("utf-8"))


def read_rows(name):
    """Cells are text, or None where they are empty. The first column is an id."""
    with (FOLDER / f"{name}.csv").open(encoding="utf-8") as stream:
        return [{key: cell or None for key, cell in row.items()} for row in csv.DictReader(stream)]
