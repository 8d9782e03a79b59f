"""Compiling the kernels, or loading them from their cache, before anyone waits on them.

`python -m cattree.warmup` fills the cache.
"""

import argparse
import multiprocessing
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import cattree
from cattree.data.float32 import widen
from cattree.data.sources.columnar_json import read_columnar
from cattree.data.sources.json_scan import outline_of
from cattree.data.sources.short_texts import number_bytes
from cattree.encoders.statistics import Statistic
from cattree.encoders.stored import EncodedSource, Encoders
from cattree.losses.links import SIGMOID
from cattree.runtime.threads import available_threads
from cattree.scoring.classes import likeliest
from cattree.scoring.predictor import Predictor
from cattree.scoring.profile import Histogram, Profile
from cattree.tree.forest import NODE, NUMERIC, join, single_tree
from cattree.tree.grower import Grower
from cattree.tree.sums import MSE, Rules, Targets, lanes_for
from cattree.tree.table_builder import PlannedColumn, TableBuilder

Step = Callable[[], object]


def warm_prediction() -> None:
    """The model is made by hand, since training's kernels take far longer to compile."""
    nodes = np.zeros(3, NODE)
    nodes["kind"][0], nodes["first_child"][0], nodes["n_children"][0] = NUMERIC, 1, 2
    stump = single_tree(nodes, np.empty(0, np.int32), np.zeros((3, 1)))
    source = EncodedSource((0,), np.ones((1, 1), np.uint32), np.ones((1, 1)))
    encoders = Encoders(1, [source], [Statistic("Counter", 0.0, 1.0, None, 0, 1)], {})
    likeliest(Predictor(encoders, stump, np.zeros(1)).predict(np.zeros((1, 1))))
    predictor = Predictor(encoders, join([stump, stump]), np.zeros(1), SIGMOID, boosted=True)
    predictor.predict(np.zeros((1, 1)), "FullTest")
    profile = Profile((), (Histogram(0),))
    profile.count(np.zeros((1, 1)), np.zeros((1, 1)), np.zeros(profile.size, np.int64))
    widen(np.ones(1, np.float32))


def warm_json() -> None:
    read_columnar(b'{"rows": [{"a": 1}, {"a": 2}]}', 9, 1, 9)


def warm_training() -> None:
    _run(TRAINING_STEPS)


def _warm_grower() -> None:
    """Every job needs this kernel, and it takes by far the longest."""
    builder = TableBuilder([PlannedColumn(0, True, 1)], 2)
    builder.bins(0)[:] = 1
    table = builder.table()
    targets = Targets(np.ones((2, lanes_for(1))), np.empty(0, np.int32))
    grower = Grower(table, rules := Rules(MSE, 1), 1, 1, shared=False)
    with grower.team:
        grower.grow(table.columns, targets, np.arange(2, dtype=np.uint32), rules)


def _table(n_rows: int) -> dict[str, Any]:
    rows = np.arange(n_rows)
    return {
        "wide": [f"w{row % 300}" for row in rows],
        "narrow": [f"n{row % 3}" for row in rows],
        "size": rows * 7 % n_rows,
        "label": rows % 3 > 0,
    }


def _train(n_rows: int, **params: Any) -> "cattree.Model":
    return cattree.train(_table(n_rows), target="label", params=params)


def _warm_outline() -> None:
    outline_of(b"{}")


def _warm_arrow_texts() -> None:
    number_bytes(np.empty(0, np.uint8), 0, np.zeros(2, np.int64), np.empty(0, np.uint8))


def _warm_explanations() -> None:
    _train(6).explain(_table(6))


def _warm_losses() -> None:
    """Each loss has kernels of its own."""
    params = {"algorithm": "boosting", "n_trees": 2, "early_stopping_rounds": 1}
    cattree.train(_table(60), target="narrow", params=params)
    for loss in ("squared", "poisson"):
        cattree.train(_table(60), target="size", params={**params, "loss": loss})
    levels = np.linspace(0.1, 0.9, 17)  # so many outputs are searched through a sketch
    cattree.train(_table(60), target="size", params={**params, "quantiles": levels})


def _warm_text() -> None:
    table = {"note": [f"{row} is {'odd' if row % 2 else 'even'}" for row in range(60)]}
    cattree.train({**table, "label": np.arange(60) % 2 > 0}, target="label").explain(table)


def _warm_monotone() -> None:
    table = {"size": np.arange(8), "label": np.arange(8) / 3}
    params = {"monotone": {"size": "increasing"}, "pruning": "none"}
    cattree.train(table, target="label", params=params)


# The likeliest first, so that a worker can take a job between two steps.
TRAINING_STEPS: tuple[Step, ...] = (
    partial(_train, 6),
    partial(_train, 600),
    partial(_train, 600, algorithm="boosting", n_trees=2, early_stopping_rounds=1),
    partial(_train, 600, encoding={"columns": []}, max_bins=300, pruning="none", smoothing=0),
    partial(_train, 30, pruning="post", smoothing=0),
    partial(_train, 30, pruning="pessimistic", smoothing=0),
)
# What few need. A server compiles these when they are first used.
OPTIONAL_STEPS: tuple[Step, ...] = (
    warm_json,
    _warm_outline,
    _warm_arrow_texts,
    _warm_explanations,
    _warm_losses,
    _warm_text,
    _warm_monotone,
)


def _run(steps: Iterable[Step]) -> None:
    for step in steps:
        step()


def _warm_all() -> None:
    """A second process starts on the other kernels. Each loads what the other has compiled."""
    steps = [_warm_grower, *OPTIONAL_STEPS, *reversed(TRAINING_STEPS), warm_prediction]
    if available_threads() == 1:
        _run(steps)
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        helping = pool.submit(_run, [warm_prediction, warm_json, *TRAINING_STEPS])
        _run(steps)
        helping.result()


def main() -> None:
    parser = argparse.ArgumentParser(description="Compile cattree's kernels into their cache.")
    parser.add_argument("--grower", action="store_true", help="only the one that takes longest")
    if parser.parse_args().grower:
        _warm_grower()
    else:
        _warm_all()


if __name__ == "__main__":
    main()
