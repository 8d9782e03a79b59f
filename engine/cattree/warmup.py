"""Compiling the kernels, or loading them from their cache, before anyone waits on them."""

import numpy as np

from cattree.data.sources.columnar_json import read_like_rows
from cattree.encoders.statistics import Statistic
from cattree.encoders.stored import EncodedSource, Encoders
from cattree.scoring.classes import likeliest
from cattree.scoring.links import SIGMOID
from cattree.scoring.predictor import Predictor
from cattree.training import train
from cattree.tree.forest import NODE, NUMERIC, join, single_tree


def warm_prediction() -> None:
    """The model is made by hand, since training's kernels take far longer to compile."""
    nodes = np.zeros(3, NODE)
    nodes["kind"][0], nodes["first_child"][0], nodes["n_children"][0] = NUMERIC, 1, 2
    stump = single_tree(nodes, np.empty(0, np.int32), np.zeros((3, 1)))
    source = EncodedSource((0,), np.ones((1, 1), np.uint32), np.ones((1, 1)))
    encoders = Encoders(1, [source], [Statistic("Counter", 0.0, 1.0, None, 0, 1)], {})
    predictor = Predictor(encoders, join([stump, stump]), np.zeros(1), SIGMOID, boosted=True)
    likeliest(predictor.predict(np.zeros((1, 1)), "FullTest"))
    Predictor(encoders, stump, np.zeros(1)).predict(np.zeros((1, 1)))
    read_like_rows(b'{"rows": [{"a": 1}, {"a": 2}]}', 9, 1, 9)


def warm_training() -> None:
    rows = np.arange(300)
    table = {
        "wide": [f"w{row}" for row in rows],
        "narrow": [f"n{row % 3}" for row in rows],
        "size": rows,
        "label": rows % 3 > 0,
    }
    for params in (
        {"validation_fraction": 0},
        {"encoding": {"columns": []}, "max_bins": 300, "pruning": "none", "smoothing": 0},
        {"pruning": "post", "smoothing": 0},
        {"pruning": "pessimistic", "smoothing": 0},
        {"algorithm": "boosting", "n_trees": 2, "early_stopping_rounds": 1},
    ):
        train(table, target="label", params=params)
