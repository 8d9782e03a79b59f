"""How much of each model's input is missing or unseen: the first sign that its data has drifted."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from prometheus_client import Counter

from cattree.errors import Notice

MAX_MODELS = 100
OTHER_MODELS = "_other"  # No model can have this name.

# A model's name, and then what one prediction adds to each of its counters.
Tally = tuple[str, int, int, int, int]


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
_collected: list[Tally] | None = None


def count_prediction(model: str, codes: NDArray[np.float64], warnings: Sequence[Notice]) -> None:
    """`codes` is columns by rows, with NaN for a missing value."""
    missing = int(np.count_nonzero(np.isnan(codes)))
    unseen = sum([each.count for each in warnings if each.code == "unseen_category"])
    tally = (model, codes.shape[1], codes.size, missing, unseen)
    if _collected is None:
        add_tally(tally)
    else:
        _collected.append(tally)


def add_tally(tally: Tally) -> None:
    model, rows, values, missing, unseen = tally
    counters = _by_model.get(model) or _counters_of_new(model)
    counters.rows.inc(rows)
    counters.values.inc(values)
    if missing:
        counters.missing.inc(missing)
    if unseen:
        counters.unseen.inc(unseen)


@contextmanager
def collecting_tallies() -> Iterator[list[Tally]]:
    """For a child process, which nobody scrapes. Its parent adds the tallies."""
    global _collected
    _collected = []
    try:
        yield _collected
    finally:
        _collected = None


def _counters_of_new(model: str) -> _Counters:
    with _adding:
        label = model if len(_by_model) < MAX_MODELS else OTHER_MODELS
        if label not in _by_model:
            _by_model[label] = _Counters(*(family.labels(label) for family in _FAMILIES))
        return _by_model[label]
