"""A quantile of weighted values, found by quickselect.

Of n values with equal weights, the k-th least is the quantile k / (n + 1), as a new value falls
below it with that chance. numpy's default would pull the outer quantiles of a small leaf inward.
"""

import math
from collections.abc import Iterable

import numpy as np

from cattree.runtime.intrinsics import scramble
from cattree.runtime.jit import Array, inner_kernel, kernel


def weighted_quantiles(values: Array, weights: Array, levels: Iterable[float]) -> Array:
    spare = np.empty((2, len(values)))
    values, weights = (np.require(each, float, ["C", "W"]) for each in (values, weights))
    return np.array([_of_all(values, weights, float(level), spare) for level in levels])


@kernel
def _of_all(values: Array, weights: Array, level: float, spare: Array) -> float:
    return weighted_quantile(values, weights, level, spare)


@inner_kernel
def weighted_quantile(values: Array, weights: Array, level: float, spare: Array) -> float:
    """Between two values it interpolates. `spare` is float64 [2, at least the values]."""
    total = 0.0
    for at in range(len(values)):
        spare[0, at], spare[1, at] = values[at], weights[at]
        total += weights[at]
    row_weight = total / len(values)
    position = level * (total + row_weight) - row_weight / 2
    found, start, stop = _select(spare[0], spare[1], len(values), position)

    lower, higher = -math.inf, math.inf
    for value in values:
        lower = max(lower, value if value < found else -math.inf)
        higher = min(higher, value if value > found else math.inf)
    # A window of one row's weight lies around the position. Its neighbours get what sticks out.
    quantile = found
    if lower > -math.inf:
        quantile += (lower - found) * max(0.5 - (position - start) / row_weight, 0.0)
    if higher < math.inf:
        quantile += (higher - found) * max(0.5 - (stop - position) / row_weight, 0.0)
    return quantile


@inner_kernel
def _select(
    values: Array, weights: Array, size: int, position: float
) -> tuple[float, float, float]:
    """The value at a position in the cumulative weight, and where its own weight starts and stops.

    It overwrites the arrays. The loops have no branches, which would be mispredicted.
    """
    passed = 0.0
    while True:
        pivot = values[scramble(size) % np.uint64(size)]
        below, equal, n_below, n_above = 0.0, 0.0, 0, 0
        for at in range(size):
            below += weights[at] * (values[at] < pivot)
            equal += weights[at] * (values[at] == pivot)
            n_below += values[at] < pivot
            n_above += values[at] > pivot
        start, stop = passed + below, passed + below + equal
        if n_below and position < start:
            side = -1.0
        elif n_above and position > stop:
            side, passed = 1.0, stop
        else:
            return pivot, start, stop
        n_kept = np.uint64(0)
        for at in range(size):
            value = values[at]
            values[n_kept], weights[n_kept] = value, weights[at]
            n_kept += np.uint64(side * value > side * pivot)
        size = int(np.int64(n_kept))
