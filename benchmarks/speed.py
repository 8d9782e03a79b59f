"""How many times as fast as its peers cattree trains, predicts and serves. Run it alone.

python -m benchmarks.speed [--only train|predict|serve] [TABLE ...]

Serving includes what counting for live drift costs, from `counting.py`.
"""

import argparse
import json
import shutil
import time
from functools import partial

import cattree
from benchmarks import counting, peers, serving
from benchmarks.tables import load
from cattree.runtime.threads import available_threads

NATIVE = {
    "encoding": {"columns": [], "combinations": []},
    "min_samples_leaf": 20,
    "validation_fraction": 0,
}
ONE_TREE = {**NATIVE, "max_depth": 12, "pruning": "none", "smoothing": 0}
MANY_TREES = {**NATIVE, **serving.BOOSTING, "learning_rate": 0.1, "subsample": 1, "colsample": 1}
SINGLE_ROWS = 2_000

# The work, its peer, the ratio that must hold, and the aim.
TARGETS = {
    "tree": ("Train one tree, depth 12, 20 rows a leaf, native splits", "LightGBM", 2, 3),
    "trees": ("Train 300 trees of 63 leaves, native splits", "LightGBM", 1.5, 2.5),
    "batch": ("Predict a batch with 300 trees and default encoding, one thread", "CatBoost", 3, 6),
    "row": ("Predict one row in Python", "CatBoost", 7, 30),
    "http 1": ("`/predict`, 1 row, one core", "FastAPI and CatBoost", 2.3, 3.8),
    "http 1000": ("`/predict`, 1,000 rows, one core", "FastAPI and CatBoost", 5, 8),
}


def race(ours, theirs, rounds):
    """Each side's least seconds over its ways of running. They take turns, so noise hits both."""
    times = {way: [] for way in (*ours, *theirs)}
    for _ in range(rounds):
        for way, taken in times.items():
            start = time.perf_counter()
            way()
            taken.append(time.perf_counter() - start)
    return tuple(min(min(times[way]) for way in side) for side in (ours, theirs))


def training(table):
    """Each side is taken at its better of one thread and all."""
    train, _ = table.fold()
    counts = sorted({1, available_threads()})
    for work, params, n_trees, shape, rounds in (
        ("tree", ONE_TREE, 1, {"max_depth": 12, "num_leaves": 2**12}, 7),
        ("trees", MANY_TREES, 300, {"num_leaves": 63}, 2),
    ):
        ours = [
            partial(cattree.train, train, **table.options, params={**params, "threads": threads})
            for threads in counts
        ]
        theirs = [
            partial(
                peers.fit_lightgbm, table, train, threads, n_trees, min_data_in_leaf=20, **shape
            )
            for threads in counts
        ]
        yield work, *race(ours, theirs, rounds)


def prediction(table):
    train, test = table.fold()
    model = cattree.train(train, **table.options, params=serving.BOOSTING)
    peer = peers.fit_catboost(table, train, available_threads(), iterations=300)
    frame, peer_frame = test.drop(columns=table.target), peers.catboost_features(table, test)
    peer_predict = peer.predict if table.task == "regression" else peer.predict_proba
    ours, theirs = partial(model.predict, threads=1), partial(peer_predict, thread_count=1)
    seconds = race([partial(ours, frame)], [partial(theirs, peer_frame)], 7)
    yield "batch", *(taken / len(test) for taken in seconds)

    # Each side gets the form of a single row that it answers fastest.
    rows = json.loads(frame[:SINGLE_ROWS].to_json(orient="records"))
    lists = peer_frame[:SINGLE_ROWS].to_numpy().tolist()
    seconds = race([lambda: [ours([row]) for row in rows]], [lambda: list(map(theirs, lists))], 5)
    yield "row", *(taken / len(rows) for taken in seconds)


def over_http(table):
    for found in serving.measure([table.name]):
        yield f"http {found.rows}", 1 / found.ours, 1 / found.peer


def spell(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def main():
    parts = {"train": training, "predict": prediction, "serve": over_http}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=serving.TABLES)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    if arguments.only:
        parts = {arguments.only: parts[arguments.only]}
    if "serve" in parts and not shutil.which("wrk"):
        if arguments.only:
            raise SystemExit("Timing /predict needs the program wrk.")
        print("/predict is left out, as the program wrk is not installed.\n")
        del parts["serve"]
    tables = [load(name) for name in arguments.tables]
    print(f"| Work | Peer | Must | Aim | {' | '.join(arguments.tables)} |")
    print("|---" * (4 + len(tables)) + "|")
    missed = []
    for part in parts.values():
        for found in zip(*[list(part(table)) for table in tables], strict=True):
            title, peer, must, aim = TARGETS[found[0][0]]
            cells = [f"**{b / a:.1f}** ({spell(a)}; {spell(b)})" for _, a, b in found]
            print(f"| {title} | {peer} | {must} | {aim} | {' | '.join(cells)} |", flush=True)
            missed += [title] * any(b / a < must for _, a, b in found)
    if "serve" in parts:
        print()
        missed += counting.report(arguments.tables)
    if missed:
        raise SystemExit(f"Short of what must hold: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
