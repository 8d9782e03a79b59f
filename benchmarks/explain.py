"""Time TreeSHAP beside LightGBM's `pred_contrib`, on trees of the same number and size.

    python -m benchmarks.explain [TABLE ...]

Both use one thread and native splits. cattree starts from raw strings, and LightGBM is spared that:
it is given a matrix of codes.
"""

import sys
import time
from functools import partial

import lightgbm
import numpy as np

import cattree
from benchmarks import tables

# Each has one output, since for many classes LightGBM grows a tree for each.
TABLES = ("adult", "ames", "kick") if tables.folder() else ("credit", "ames_housing", "diamonds")
TREES, LEAVES, LEAF_ROWS, RATE = 100, 63, 5, 0.05
BATCH = 200


def cpu_seconds(call, repeats):
    call()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def fit_ours(table, rows):
    params = {
        "algorithm": "boosting",
        "n_trees": TREES,
        "max_leaves": LEAVES,
        "max_depth": None,
        "min_samples_leaf": LEAF_ROWS,
        "learning_rate": RATE,
        "early_stopping_rounds": 0,
        "validation_fraction": 0,
        "subsample": 1,
        "colsample": 1,
        "encoding": {"columns": [], "combinations": []},
    }
    return cattree.train(rows, **table.options, params=params)


def as_codes(table, rows):
    """The features and the target, as numbers."""
    texts = rows.select_dtypes(exclude="number").columns
    coded = rows.assign(**{name: rows[name].astype("category").cat.codes for name in texts})
    return coded.drop(columns=table.target), coded[table.target]


def fit_lightgbm(table, features, target):
    params = {
        "objective": "regression" if table.task == "regression" else "binary",
        "num_leaves": LEAVES,
        "min_data_in_leaf": LEAF_ROWS,
        "learning_rate": RATE,
        "num_threads": 1,
        "verbose": -1,
    }
    categorical = [features.columns.get_loc(name) for name in table.categorical]
    data = lightgbm.Dataset(features.to_numpy(float), target, categorical_feature=categorical)
    return lightgbm.train(params, data, TREES)


def compare(name):
    table = tables.load(name)
    rows = table.fold()[0]
    features, target = as_codes(table, rows)
    ours, theirs = fit_ours(table, rows), fit_lightgbm(table, features, target)
    our_leaves = sum(
        node["split"] is None for at in range(TREES) for node in ours.tree(at)["nodes"]
    )
    their_leaves = sum(tree["num_leaves"] for tree in theirs.dump_model()["tree_info"])
    for size, repeats in ((1, 30), (BATCH, 3)):
        records = rows[:size].to_dict("records")
        codes = np.ascontiguousarray(features[:size], float)
        mine = cpu_seconds(partial(ours.explain, records, threads=1), repeats)
        peer = cpu_seconds(
            partial(theirs.predict, codes, pred_contrib=True, num_threads=1), repeats
        )
        print(
            f"| {name} | {our_leaves:,} | {their_leaves:,} | {size} "
            f"| {1e3 * mine / size:.3f} | {1e3 * peer / size:.3f} | {peer / mine:.1f} |"
        )


if __name__ == "__main__":
    print("| Table | Leaves | LightGBM's | Rows | ms a row | LightGBM's | Times as fast |")
    print("|---|---|---|---|---|---|---|")
    for name in sys.argv[1:] or TABLES:
        compare(name)
