"""Store small models of the current file format, with their answers.

`python -m tests.make_fixtures` runs this. Never replace the files of a released format.
"""

import json
import pickle
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import cattree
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
WORDS = ["parcel", "came", "broken", "late", "Thanks!", "box", "was", "fine", "08712", "again"]
WORDS += ["届いた商品が故障", "キャンセル", "größer", "please", "call"]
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
BY_SHOP = {**FEW_TREES, "encoding": {"columns": ["shop"]}}
WITH_EXPOSURE = {
    "rates": BY_SHOP,
    "rate-tree": {},
    "quantiles": {**BY_SHOP, "quantiles": [0.1, 0.3, 0.9]},
}


def store_estimators():
    X = [["pro", 41], ["free", 23], ["team", 35], ["free", 52]] * 25
    y = [False, True, False, True] * 25
    classifier, encoder = CatTreeClassifier().fit(X, y), CatTreeEncoder().fit(X, y)
    rows = [*X[:4], ["never seen", None]]
    expected = classifier.predict_proba(rows).tolist(), encoder.transform(rows).tolist()
    stored = pickle.dumps((classifier, encoder, rows, *expected))
    (FOLDER / f"format-{FORMAT}-estimators.pickle").write_bytes(stored)


def orders(count, seed):
    """Rows with every kind of column, each of which moves y."""
    chance, rows = random.Random(seed), []
    for _ in range(count):
        ordered = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=chance.randrange(9_000))
        plan, wait = chance.choice(["free", "pro"]), chance.randrange(9)
        tags, total = chance.sample(["vip", "web", "gift", "new"], 2), chance.randrange(900)
        note, reply = (chance.sample(WORDS, 6) for _ in range(2))
        effects = plan == "pro", wait > 4, "vip" in tags, total > 400, ordered.weekday() == 4
        rows.append(
            {
                "user": {"plan": plan},
                "tags": tags,
                "note": " ".join(note),
                "reply": " ".join(reply),
                "ordered": ordered.isoformat(),
                "sent": str(ordered.date() + timedelta(wait)),
                "total": f"€{total}.50",
                "call": f"PT{wait + total % 7}M",
                "y": sum(effects)
                + chance.random() / 4
                + 2.0 * ("broken" in note)
                + ("届いた商品が故障" in reply),
            }
        )
    return rows


def visits(count, seed):
    chance = random.Random(seed)
    shops = [(chance.randrange(12), chance.uniform(0.5, 3)) for _ in range(count)]
    return [{"shop": f"s{at}", "days": days, "y": int(at * days / 4)} for at, days in shops]


def store(name, model, rows):
    stored = {
        "rows": rows,
        "predictions": model.predict(rows).predictions,
        "answers": {mode: answers(model, rows, counter_mode=mode).tolist() for mode in MODES},
    }
    if model.classes is None and model.metrics["held_out"]:
        stored["intervals"] = model.predict(rows, interval=0.8).intervals.tolist()
    if (quantiles := model.predict(rows).quantiles) is not None:
        stored["quantiles"] = quantiles.tolist()
    path = FOLDER / f"format-{FORMAT}-{name}.joblib"
    model.save(path)
    path.with_suffix(".json").write_text(json.dumps(stored) + "\n")


def main():
    store_estimators()
    params = {**FEW_TREES, "n_trees": 20, "max_leaves": 6, "colsample": 0.7}
    params["validation_fraction"] = 0.5  # held-out rows, for its intervals
    rows = [row | {"note": f"{row['note']} Unbroken, ＮＥＷ! 0871"} for row in orders(6, 1)]
    store(
        "every-kind", cattree.train(orders(200, 0), target="y", params=params), rows + orders(6, 2)
    )
    for name, params in WITH_EXPOSURE.items():
        model = cattree.train(visits(200, 0), target="y", exposure="days", params=params)
        store(name, model, visits(12, 1))
    for name, (n_classes, params) in MODELS.items():
        table = make_table(0, 212, n_classes, levels=(3, 5, 12), numbers=(4, 100), missing=0.15)
        known, new = split_table(table, 200)
        new["c1"][0] = new["c2"][1] = new["c2"][2] = "never seen"
        del new["w"], new["y"]
        store(name, fit(known, params), records(new))


if __name__ == "__main__":
    main()
