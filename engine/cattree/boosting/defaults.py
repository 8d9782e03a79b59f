"""Boosting's defaults, from the table's shape."""

import numpy as np

from cattree.boosting.booster import most_chains
from cattree.data.reading import Examples
from cattree.learning.encoding_plan import EncodingDefaults, plan_encoding
from cattree.learning.problem import Problem
from cattree.params import Params

ENCODING = EncodingDefaults(
    encode_above=32, prior_weights=(0.3, 3.0), counter=True, permutations=4, combinations_per_size=6
)
FEWEST_TO_STOP = 30  # rows, unless the caller asks for early stopping

_RATE = 0.03
# More classes make each tree dearer, and leave each class less hessian, so `l2` damps it more.
_FEW_CLASSES = 10
_ROWS_FOR_ONE_ORDER = 500_000  # each order takes memory, and its noise matters less on many rows
_MOST_TREES = 3000
_TREES_WITHOUT_STOPPING = 300


def fill_defaults(problem: Problem, examples: Examples, *, has_validation: bool) -> Params:
    asked, n_rows, mean_weight = problem.params, len(examples.y), float(examples.weights.mean())
    # A caller who names a number of trees and sends no validation rows gets that many.
    stops = has_validation or (
        problem.validation_fraction > 0 and n_rows >= FEWEST_TO_STOP and asked.n_trees is None
    )
    if asked.early_stopping_rounds is not None:
        stops = asked.early_stopping_rounds > 0
    # Fewer trees need a higher rate.
    least = round(_RATE * float(np.clip(problem.n_classes / _FEW_CLASSES, 1, 25)) ** 0.5, 3)
    rate = asked.learning_rate or float(np.clip(5 / (asked.n_trees or _MOST_TREES), least, 0.5))
    defaults = {
        "n_trees": _MOST_TREES if stops else _TREES_WITHOUT_STOPPING,
        "learning_rate": rate,
        "early_stopping_rounds": patience_at(rate) if stops else 0,
        "l2": problem.loss.default_l2(examples.y, examples.weights),
        "subsample": 0.8,
        "colsample": 0.5,
        "min_samples_leaf": int(np.clip(n_rows // 100, 1, 10)) * mean_weight,
        "max_bins": 255,
    }
    update: dict[str, object] = {
        name: value for name, value in defaults.items() if getattr(asked, name) is None
    }
    if "max_leaves" not in asked.model_fields_set:
        update["max_leaves"] = int(np.clip(n_rows**0.5 / 4, 6, 64))
    orders = min(ENCODING.permutations, most_chains(rate)) if n_rows < _ROWS_FOR_ONE_ORDER else 1
    encoding = ENCODING._replace(permutations=orders)
    return asked.model_copy(
        update={**update, "encoding": plan_encoding(problem, examples, encoding)}
    )


def patience_at(learning_rate: float) -> int:
    return int(np.clip(3 / learning_rate, 20, 200))
