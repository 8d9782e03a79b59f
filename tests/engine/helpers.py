"""Generated tables, and options that switch off everything that is tuned."""

import io

import numpy as np

import cattree
from cattree.data.reading import read_training
from cattree.learning.ordered_encoders import OrderedEncoders
from cattree.learning.row_orders import in_time_order
from cattree.limits import Limits
from cattree.params import TrainOptions
from cattree.training import make_problem
from cattree.tree.table_builder import PlannedColumn, TableBuilder, bin_bounds

NATIVE = {"columns": [], "combinations": []}
WHOLE_TREE = {
    "pruning": "none",
    "missing": "weighted",
    "smoothing": 0,
    "min_samples_leaf": 0,
    "min_gain": 0,
    "max_depth": None,
    "max_leaves": None,
    "max_bins": 100_000,
    "validation_fraction": 0,
    "encoding": NATIVE,
}
FEW_TREES = {
    "algorithm": "boosting",
    "n_trees": 8,
    "learning_rate": 0.3,
    "early_stopping_rounds": 0,
    "validation_fraction": 0,
}
# The defaults of each algorithm, but for the number of trees.
ALGORITHMS = {
    "tree": {},
    "boosting": {"algorithm": "boosting", "n_trees": 12, "learning_rate": 0.3},
}
MODES = ("SkipTest", "PrefixTest", "FullTest")


def labels(codes, prefix="c"):
    return [f"{prefix}{code:05}" for code in codes]


def with_holes(random, values, rate):
    lacking = random.random(len(values)) < rate
    return [None if lacks else value for value, lacks in zip(values, lacking, strict=True)]


def make_table(seed, n_rows, n_classes=2, levels=(3, 6), numbers=(12, 1000), missing=0.0):
    """Columns c0.. of so many `levels`, x0.. of so many `numbers`, weights w and a target y.

    Every column says something of y, which is a number if `n_classes` is 0.
    """
    random = np.random.default_rng(seed)
    table, signal = {}, random.normal(size=(n_rows, max(n_classes, 1)))
    for at, size in enumerate(levels):
        codes = random.integers(size, size=n_rows)
        signal += random.normal(size=(size, signal.shape[1]))[codes]
        table[f"c{at}"] = with_holes(random, labels(codes), missing)
    for at, size in enumerate(numbers):
        values = random.integers(size, size=n_rows) / size
        signal += np.sin(5 * values[:, None] + 6 * random.random(signal.shape[1]))
        table[f"x{at}"] = with_holes(random, (values + 0.25).tolist(), missing)
    table["w"] = random.uniform(0.5, 2, n_rows).tolist()
    table["y"] = labels(signal.argmax(axis=1), "k") if n_classes else signal[:, 0].tolist()
    return table


def take(table, rows):
    return {name: [values[row] for row in rows] for name, values in table.items()}


def split_table(table, n_first):
    return take(table, range(n_first)), take(table, range(n_first, len(table["y"])))


def records(table):
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def fit(table, params=None, **options):
    """Train on y, weighted by w if it is there. Text makes y classes."""
    options = {
        "task": "classification" if isinstance(table["y"][0], str) else "regression",
        "weight": "w" if "w" in table else None,
        **options,
    }
    return cattree.train(table, target="y", params=params, **options)


def whole_tree(table, validation_rows=None, **params):
    return fit(table, {**WHOLE_TREE, **params}, validation_rows=validation_rows)


def answers(model, rows, **options):
    """Probabilities, or values as one column."""
    result = model.predict(rows, **options)
    return np.array(result.predictions)[:, None] if model.classes is None else result.probabilities


def nodes_of(model, index=0):
    return model.tree(index)["nodes"]


def children_of(nodes, node):
    return [nodes[branch["node"]] for branch in node["split"]["branches"]] if node["split"] else []


def count_leaves(model, index=0):
    return sum(node["split"] is None for node in nodes_of(model, index))


def file_of(model):
    model.save(stream := io.BytesIO())
    return stream.getvalue()


def binned_table(columns, max_bins):
    """Columns of numbers, as the grower reads them."""
    planned = [PlannedColumn(at, False, max_bins) for at in range(len(columns))]
    builder = TableBuilder(planned, len(columns[0]))
    for at, values in enumerate(np.array(columns, float)):
        builder.set_bounds(at, bin_bounds(np.sort(values[~np.isnan(values)]), max_bins))
        builder.fill(at, slice(None), values)
    return builder.table()


def training_values(table, encoding):
    """For each row order: the order, and the encodings that the grower sees, [rows, features]."""
    task = "classification" if isinstance(table["y"][0], str) else "regression"
    params = {"encoding": encoding}
    options = TrainOptions.model_validate({"target": "y", "task": task, "params": params})
    read = read_training(table, options, Limits())
    examples = in_time_order(read.examples, options.params)
    ordered = OrderedEncoders(make_problem(read, options.params), options.params, examples)
    sources = range(len(ordered.encoders.sources))
    return [
        (order.rows, np.vstack([ordered.values(source, at) for source in sources]).T)
        for at, order in enumerate(ordered.orders)
    ]
