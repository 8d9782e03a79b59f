"""Random constrained models, on tables that tempt them the wrong way, and sweeps of their rows."""

import numpy as np

from tests.engine.helpers import FEW_TREES, NATIVE, WHOLE_TREE, labels, with_holes

_DEEP = {"pruning": "none", "min_samples_leaf": 2, "smoothing": 0}
_COMBINED = {"combinations": [["wide", "other"]]}
# An odd number of them, so that two rounds of seeds give each both tasks.
VARIANTS = [
    WHOLE_TREE,
    {"validation_fraction": 0},
    _DEEP | {"smoothing": 8, "encoding": _COMBINED},
    _DEEP | {"split": "multiway", "encoding": NATIVE, "derive": ["datetime"]},
    {"pruning": "post", "prune_on_tie": False, "smoothing": 2, "max_bins": 16},
    _DEEP
    | {
        "pruning": "pessimistic",
        "max_leaves": 40,
        "criterion": "gain_ratio",
        "class_weight": "balanced",
    },
    FEW_TREES | {"max_leaves": 40, "encoding": NATIVE, "derive": ["datetime"]},
    FEW_TREES | {"learning_rate": 0.05, "n_trees": 16, "max_leaves": 30, "encoding": _COMBINED},
    {"algorithm": "boosting", "n_trees": 30, "learning_rate": 0.2, "early_stopping_rounds": 10},
    _DEEP | {"loss": "poisson"},
    FEW_TREES | {"loss": "poisson"},
    FEW_TREES | {"loss": "gamma"},
    FEW_TREES | {"loss": "tweedie"},
    FEW_TREES | {"loss": "absolute"},
    FEW_TREES | {"quantiles": [0.1, 0.4, 0.9]},
]
_ORDERED = ("x", "count", "start", "end", "wait")
_SPANS = {"x": 12, "count": 8, "start": 500, "end": 900, "wait": 500}
_SWEPT_ROWS, _STEPS = 40, 40


def _written(name, numbers):
    if name in ("start", "end"):
        return [str(day) for day in np.datetime64("2021-01-01") + numbers.astype(int)]
    if name == "wait":
        return [f"PT{minutes:.0f}M" for minutes in numbers]
    return (numbers.round() if name == "count" else numbers).tolist()


def random_case(seed, n_rows=400, variants=VARIANTS):
    """A table, and the keywords of `cattree.train`."""
    random, params = np.random.default_rng(seed), variants[seed % len(variants)]
    numbers = {name: random.uniform(0, span, n_rows) for name, span in _SPANS.items()}
    numbers["end"] = numbers["start"] + random.uniform(0, 400, n_rows)
    names = random.choice(_ORDERED, random.integers(1, 4), replace=False).tolist()
    signs = dict(zip(names, random.choice([-1, 1], len(names)), strict=True))
    # The other columns go with a constrained one, as Simpson's paradox needs.
    lean = numbers[names[0]] / _SPANS[names[0]]
    other = lean * 3 + random.normal(size=n_rows)
    narrow, wide = ((lean + random.random(n_rows)) * size // 2 for size in (5, 40))
    signal = np.sin(2 * other) + np.cos(2 * narrow) + np.sin(wide) + random.normal(0, 0.3, n_rows)
    signal += (numbers["start"].astype(int) % 7 > 4) + np.sin(
        (numbers["end"] - numbers["start"]) / 30
    )
    for name, values in numbers.items():
        share = values / _SPANS[name]
        signal += 5 * signs.get(name, 0) * share + np.sin(12 * share) * (narrow % 3 - 0.5)

    table = {name: _written(name, values) for name, values in numbers.items()}
    table |= {"narrow": labels(narrow.astype(int)), "wide": labels(wide.astype(int))}
    table["other"] = other.tolist()
    rate = random.choice([0, 0.1, 0.25])
    table = {name: with_holes(random, values, rate) for name, values in table.items()}
    signal += [rate and 1.0 * (value is None) for value in table["other"]]
    table["w"] = random.lognormal(size=n_rows).tolist()

    options = {"target": "y", "weight": "w"}
    if "loss" in params or "quantiles" in params:
        table["y"] = np.exp((signal - signal.mean()) / 3).tolist()
        if seed % 2 and params.get("loss", "absolute") != "absolute":
            table["years"], options["exposure"] = random.uniform(0.5, 2, n_rows).tolist(), "years"
    elif seed % 2 or "class_weight" in params:
        table["y"] = np.where(signal > np.median(signal), "high", "low").tolist()
        options["positive_class"] = "high"
        if random.random() < 0.5:
            options["positive_class"], signs = "low", {name: -signs[name] for name in signs}
    else:
        table["y"] = signal.tolist()
    monotone = {name: "increasing" if sign > 0 else "decreasing" for name, sign in signs.items()}
    return table, options | {"params": params | {"monotone": monotone, "seed": seed}}


def wrong_steps(model, table, monotone, seed):
    """How many steps of the sweeps go against their constraint, and how many with it."""
    random, wrong, right = np.random.default_rng(seed), 0, 0
    rows = {}
    for name in [*_ORDERED, "narrow", "wide", "other"]:
        values = [table[name][at] for at in random.integers(len(table[name]), size=_SWEPT_ROWS)]
        if name in ("narrow", "wide"):
            values = [value if random.random() < 0.8 else "unseen" for value in values]
        rows[name] = np.repeat(np.array(with_holes(random, values, 0.25), object), _STEPS).tolist()
    for name, trend in monotone.items():
        steps = np.sort(random.uniform(0, 1.1 * _SPANS[name], (_SWEPT_ROWS, _STEPS)))
        answer = model.predict(rows | {name: _written(name, steps.ravel())})
        if model.classes:
            values = np.array(answer.probabilities)[:, model.classes.index(model.positive_class)]
        else:
            values = np.array(answer.predictions if answer.quantiles is None else answer.quantiles)
        changes = np.diff(values.reshape(_SWEPT_ROWS, _STEPS, -1), axis=1)
        changes *= 1 if trend == "increasing" else -1
        rounding = 1e-13 * np.abs(values).max()
        wrong, right = wrong + (changes < -rounding).sum(), right + (changes > rounding).sum()
    return wrong, right
