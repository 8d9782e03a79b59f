"""Store small models of the current file format, with their answers.

    python -m tests.engine.make_stored_models

Run it once for each new format. Never replace the files of a format that has been released.
"""

import json
import pickle
from pathlib import Path

from cattree.sklearn import CatTreeClassifier, CatTreeEncoder
from cattree.storage.formats import FORMAT
from tests.engine.helpers import (
    FEW_TREES,
    MODES,
    WHOLE_TREE,
    answers,
    fit,
    make_table,
    records,
    split_table,
)

FOLDER = Path(__file__).with_name("models")
TYPES = ("Borders", "Buckets", "BinarizedTargetMeanValue", "Counter")
ENCODING = {
    "columns": ["c2"],
    "combinations": [["c0", "c1"], ["c0", "x0"]],
    "encoders": [{"type": name} for name in TYPES],
}
TREE = {**WHOLE_TREE, "missing": "auto", "smoothing": 2, "max_leaves": 30}
BOOSTING = {**FEW_TREES, "max_leaves": 6, "encoding": ENCODING}
MODELS = {
    "tree": (2, {**TREE, "encoding": ENCODING}),
    "multiway-tree": (3, {**TREE, "split": "multiway", "criterion": "gain_ratio"}),
    "regression-tree": (0, TREE),
    "boosted-two-classes": (2, BOOSTING),
    "boosted-three-classes": (3, BOOSTING),
    "boosted-regression": (0, {**BOOSTING, "encoding": {**ENCODING, "target_borders": 2}}),
}


def store_estimators():
    X = [["pro", 41], ["free", 23], ["team", 35], ["free", 52]] * 25
    y = [False, True, False, True] * 25
    classifier, encoder = CatTreeClassifier().fit(X, y), CatTreeEncoder().fit(X, y)
    rows = [*X[:4], ["never seen", None]]
    expected = classifier.predict_proba(rows).tolist(), encoder.transform(rows).tolist()
    stored = pickle.dumps((classifier, encoder, rows, *expected))
    (FOLDER / f"format-{FORMAT}-estimators.pickle").write_bytes(stored)


def main():
    store_estimators()
    for name, (n_classes, params) in MODELS.items():
        table = make_table(0, 212, n_classes, levels=(3, 5, 12), numbers=(4, 100), missing=0.15)
        known, new = split_table(table, 200)
        new["c1"][0] = new["c2"][1] = new["c2"][2] = "never seen"
        del new["w"], new["y"]
        model = fit(known, params)
        stored = {
            "rows": records(new),
            "predictions": model.predict(new).predictions,
            "answers": {mode: answers(model, new, counter_mode=mode).tolist() for mode in MODES},
        }
        path = FOLDER / f"format-{FORMAT}-{name}.joblib"
        model.save(path)
        path.with_suffix(".json").write_text(json.dumps(stored) + "\n")


if __name__ == "__main__":
    main()
