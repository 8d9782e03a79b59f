"""Tables with every kind of value, small models of them, and a plain reader of the JSON tree."""

from datetime import UTC, date, datetime, timedelta
from functools import cache

import numpy as np

import cattree

NATIVE = {"columns": [], "combinations": []}
ENCODED = {
    "columns": ["city"],
    "combinations": [["plan", "region"], ["region", "age"]],
    "encoders": [{"type": "Buckets"}, {"type": "Counter"}],
}
RAW_TREE = {"pruning": "none", "smoothing": 0, "min_samples_leaf": 0, "validation_fraction": 0}
BOOSTING = {"algorithm": "boosting", "n_trees": 4, "learning_rate": 0.4, "validation_fraction": 0}
KINDS = {
    "binary": {**RAW_TREE, "max_depth": 6, "encoding": NATIVE},
    "multiway": {**RAW_TREE, "max_depth": 4, "split": "multiway", "encoding": NATIVE},
    "encoded": {**RAW_TREE, "max_depth": 6, "smoothing": 3, "encoding": ENCODED},
    "pruned": {"pruning": "post", "prune_on_tie": False, "max_depth": 6, "encoding": ENCODED},
    "boosted": {**BOOSTING, "max_leaves": 12, "min_samples_leaf": 2, "encoding": NATIVE},
    "boosted_encoded": {**BOOSTING, "max_leaves": 12, "min_samples_leaf": 2, "encoding": ENCODED},
}
TARGETS = ("left", "tier", "spend")
FEATURES = ["age", "city", "joined", "plan", "region"]

# Names and values that would be markup, or would break out of a string, if they were not escaped.
AWKWARD_COLUMNS = ["weight, kg", 'a["b"]', "城市"]
AWKWARD_CATEGORIES = ["O'Neil <b>", "<script>alert(1)</script>", "城市", 'x\\"]; &amp; \\N']


def customers(n_rows, seed, *, unseen=False):
    random, rows = np.random.default_rng(seed), []
    for _ in range(n_rows):
        plan, region, city = (int(random.integers(n + unseen)) for n in (4, 3, 25))
        age, days = int(random.integers(18, 70)), int(random.integers(400))
        row = {
            "plan": ["free", "pro", "team", "trial", "new"][plan],
            "region": ["north", "south", "west", "east"][region],
            "city": f"city{city}",
            "age": age,
            "joined": str(date(2024, 1, 1) + timedelta(days)),
        }
        row = {name: None if random.random() < 0.12 else value for name, value in row.items()}
        score = (plan + region) % 2 + city % 3 / 2 + age / 50 + days / 400 + random.normal(0, 0.3)
        score += row["age"] is None
        targets = bool(score > 2.5), ["low", "mid", "top"][int(score > 2) + int(score > 3)], score
        rows.append(row | dict(zip(TARGETS, targets, strict=True)))
    return rows


@cache
def model_of(kind, target):
    return cattree.train(customers(400, 0), target=target, features=FEATURES, params=KINDS[kind])


def awkward_rows():
    """Each column decides part of the class, so that the tree must name them all."""
    kilos, other, city = AWKWARD_COLUMNS
    return 6 * [
        {kilos: weight, other: flag, city: name, "<i>y</i>": f"<u>{at}{weight}{flag}</u>"}
        for at, name in enumerate(AWKWARD_CATEGORIES)
        for weight in (1, 2)
        for flag in ("p", "q")
    ]


def seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def holds(category, value):
    if isinstance(category, list):
        return all(map(holds, category, value))
    if isinstance(category, dict):
        low, high = category["above"], category["up_to"]
        return (
            value is not None and (low is None or value > low) and (high is None or value <= high)
        )
    return category == value


def calendar_part(name, text):
    day = date.fromisoformat(text)
    parts = {"weekday": f"{day:%A}", "day": day.day, "month": day.month}
    return (parts | {"day of year": day.timetuple().tm_yday})[name]


def next_node(split, row):
    """Where the JSON says that a row goes: a node's id, or "shared"."""
    columns = split["encoding"]["columns"] if split["encoding"] else [split["feature"]]
    values, branches = [row[name] for name in split.get("columns", columns)], split["branches"]
    if values == [None] * len(values):
        return split["missing"]
    value = values if len(values) > 1 else values[0]
    if split["kind"] == "presence":
        return branches[1]["node"]
    if split["kind"] == "derived":
        value = calendar_part(split["feature"].removesuffix(" of joined"), value)
    if split["kind"] != "encoded" and split["threshold"] is not None:
        number = seconds(value) if split["kind"] == "datetime" else value
        return branches[number > split["threshold"]]["node"]
    taken = [b["node"] for b in branches if any(holds(c, value) for c in b["categories"])]
    assert len(taken) <= 1
    return taken[0] if taken else split["unseen"]


def leaves_of(nodes, choose, at=0):
    """Each leaf that is reached, with its weight, when `choose(split)` gives the next node."""
    split = nodes[at]["split"]
    if split is None:
        return {at: 1.0}
    if (chosen := choose(split)) != "shared":
        return leaves_of(nodes, choose, chosen)
    return {
        leaf: branch["share"] * weight
        for branch in split["branches"]
        if branch["share"] > 0
        for leaf, weight in leaves_of(nodes, choose, branch["node"]).items()
    }


def trees_of(model):
    return [model.tree(index) for index in range(model.tree()["n_trees"])]


def score_of(trees, choose):
    return np.array(trees[0]["offset"]) + sum(
        weight * np.array(tree["nodes"][leaf]["value"])
        for tree in trees
        for leaf, weight in leaves_of(tree["nodes"], choose).items()
    )


def answers_of(scores, scale):
    """Probabilities, or a column of values."""
    return (
        np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True) if scale == "logit" else scores
    )


def predicted(result):
    return np.array(result.predictions)[:, None] if result.classes is None else result.probabilities
