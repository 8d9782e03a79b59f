"""How much of each model's input is missing or unseen: the first sign that its data has drifted."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from prometheus_client import Counter

from cattree.errors import Notice

MAX_MODELS = 100
OTHER_MODELS = "_other"  # No model can have this name.


class _Counters(NamedTuple):
    rows: Counter
    values: Counter
    missing: Counter
    unseen: Counter


_FAMILIES = _Counters(
    Counter("cattree_predicted_rows", "Rows predicted.", ["model"]),
    Counter("cattree_input_values", "Rows predicted, times the model's columns.", ["model"]),
    Counter("cattree_missing_values", "Input values that were missing.", ["model"]),
    Counter("cattree_unseen_values", "Input values that were unseen categories.", ["model"]),
)
_by_model: dict[str, _Counters] = {}
_adding = threading.Lock()


def count_prediction(model: str, codes: NDArray[np.float64], warnings: Sequence[Notice]) -> None:
    """`codes` is columns by rows, with NaN for a missing value."""
    counters = _by_model.get(model) or _counters_of_new(model)
    counters.rows.inc(codes.shape[1])
    counters.values.inc(codes.size)
    if missing := np.count_nonzero(np.isnan(codes)):
        counters.missing.inc(int(missing))
    for warning in warnings:
        if warning.code == "unseen_category":
            counters.unseen.inc(warning.count)


def _counters_of_new(model: str) -> _Counters:
    with _adding:
        label = model if len(_by_model) < MAX_MODELS else OTHER_MODELS
        if label not in _by_model:
            _by_model[label] = _Counters(*(family.labels(label) for family in _FAMILIES))
        return _by_model[label]
