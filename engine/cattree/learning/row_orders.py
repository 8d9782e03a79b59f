"""Which rows' labels a training row's encodings may be made from."""

from dataclasses import replace

import numpy as np

from cattree.data.reading import Examples
from cattree.encoders.category_ids import CategoryIds
from cattree.encoders.statistics import RowOrder
from cattree.learning.problem import Problem
from cattree.params import Params
from cattree.runtime.jit import Array

_CLOCK_CORRELATION = 0.999


def in_time_order(examples: Examples, params: Params) -> Examples:
    """Sorted by time. Without shuffling, a row's position stands for a time that is not given."""
    if examples.times is not None:
        return examples.take(np.argsort(examples.times, kind="stable"))
    if not params.encoding.shuffle:
        return replace(examples, times=np.arange(len(examples.y), dtype=float))
    return examples


def follows_time(examples: Examples, feature: int) -> bool:
    """Whether a feature says little but when a row was, as the time column does."""
    if examples.times is None:
        return False
    values, times = examples.codes[feature], examples.times
    with np.errstate(all="ignore"):  # It is NaN if a value is missing, or if none varies.
        return len(times) > 1 and bool(np.corrcoef(values, times)[0, 1] > _CLOCK_CORRELATION)


def row_orders(problem: Problem, examples: Examples, count: int) -> list[RowOrder]:
    """The order of time, or else `count` random orders, in which each group stays together."""
    times, groups, random = examples.times, examples.groups, problem.random("orders")
    if times is not None:
        own = None if groups is None else CategoryIds(groups.astype(np.uint32), groups.max() + 1)
        return [_by_key(times)._replace(groups=own)]
    if groups is not None:
        return [_by_key(random.permutation(groups.max() + 1)[groups]) for _ in range(count)]
    positions = np.arange(len(examples.y), dtype=np.uint32)
    return [RowOrder(random.permutation(positions)) for _ in range(count)]


def _by_key(keys: Array) -> RowOrder:
    """Each row learns from those with a lower key."""
    rows = np.argsort(keys, kind="stable")
    ordered = keys[rows]
    return RowOrder(rows.astype(np.uint32), np.searchsorted(ordered, ordered).astype(np.uint32))
