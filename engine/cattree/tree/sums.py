"""The sums that describe a set of rows, and the scores made from them.

Every criterion reads the same vector of sums, so one histogram and one scan serve them all:

    COUNT   WEIGHT   HESSIAN         OUTPUTS...
    rows    Σ w      Σ w             Σ w y                  regression
    rows    Σ w      Σ w             weight of class 1      two classes
    rows    Σ w      Σ w             weight of each class   more classes
    rows    Σ w      Σ w hessian     -Σ w gradient          boosting
"""

import math
from typing import NamedTuple

import numpy as np

from cattree.runtime.intrinsics import move
from cattree.runtime.jit import Array, inlined
from cattree.runtime.lanes import LANES

COUNT, WEIGHT, HESSIAN, OUTPUTS = range(4)

MSE, NEWTON, GINI, ENTROPY, GAIN_RATIO, POISSON = range(6)

TIE = 1e-9  # gains this close, relative to the node's impurity, are equal
MANY_CLASSES = 12  # above this, a search that is exact or dense costs too much
UNLIMITED = 2**31 - 1
# A table of w log₂ w, since without weights most sums are small counts.
_INFORMATION = np.array([count * math.log2(count or 1) for count in range(4096)])


class Rules(NamedTuple):
    """What the grower may do. Keep each field's type, or numba compiles everything anew."""

    criterion: int
    outputs: int
    max_depth: int = UNLIMITED
    max_leaves: int = UNLIMITED
    min_leaf: float = 0.0
    min_gain: float = 0.0
    multiway: bool = False
    presence_splits: bool = False
    l2: float = 0.0
    order_smoothing: float = 0.0  # pulls the means of light categories to the node's
    min_category: float = 0.0  # boosting: lighter categories are pooled with the missing values
    defer_above: float = math.inf  # heavier nodes put off their splits on columns with a trend
    noise: float = 0.0  # boosting: the log of the largest random factor on a column's gain
    seed: int = 0


class Targets(NamedTuple):
    """What each row adds. There are either sums and perhaps labels, or words and their units."""

    sums: Array  # float64 [rows, LANES]
    labels: Array = np.empty(0, np.int32)  # int32 [rows]: of three or more classes, for their lanes
    words: Array = np.empty((0, 0), np.int64)  # int64 [words, rows]: see `packing`
    units: Array = np.empty(0)  # float64 [lanes]


def lanes_for(outputs: int) -> int:
    return -(-(OUTPUTS + outputs) // LANES) * LANES


@inlined
def uses_entropy(rules: Rules) -> bool:
    """Poisson deviance is an entropy too. The other criteria are sums of squares."""
    criterion = rules.criterion
    return (criterion == ENTROPY) | (criterion == GAIN_RATIO) | (criterion == POISSON)


@inlined
def information(weight: float) -> float:
    """w log₂ w"""
    if 0 <= weight < len(_INFORMATION) and weight == int(weight):
        return float(_INFORMATION[np.uint64(weight)])
    return weight * math.log2(weight) if weight > 0 else 0.0


@inlined
def term(output: float, rules: Rules) -> float:
    """One output's part in a score."""
    return information(output) if uses_entropy(rules) else output * output


@inlined
def score_from(weight: float, hessian: float, first: float, rest: float, rules: Rules) -> float:
    """Minus weight times impurity, up to a part that no split changes.

    `first` is the first output's sum, and `rest` the terms of the others.
    """
    if not uses_entropy(rules):
        return (first * first + rest) / max(hessian + rules.l2, 1e-300)
    if rules.criterion == POISSON:
        return 2 * first * math.log(first / weight) if min(first, weight) > 0 else 0.0
    if rules.outputs == 1:
        rest = information(weight - first)
    return information(first) + rest - information(weight)


@inlined
def score(sums: Array, rules: Rules) -> float:
    rest = 0.0
    for lane in range(OUTPUTS + 1, OUTPUTS + rules.outputs):
        rest += term(sums[lane], rules)
    return score_from(sums[WEIGHT], sums[HESSIAN], sums[OUTPUTS], rest, rules)


@inlined
def split_score(left: Array, total: Array, rules: Rules) -> float:
    """The scores of `left` and of the remainder of `total`, added."""
    rest = 0.0
    for lane in range(OUTPUTS + 1, OUTPUTS + rules.outputs):
        rest += term(total[lane] - left[lane], rules)
    weight, hessian = total[WEIGHT] - left[WEIGHT], total[HESSIAN] - left[HESSIAN]
    right = score_from(weight, hessian, total[OUTPUTS] - left[OUTPUTS], rest, rules)
    return score(left, rules) + right


@inlined
def score_unit(rules: Rules) -> float:
    """Two classes keep one output, whose variance is half their Gini impurity."""
    return 2.0 if rules.criterion == GINI and rules.outputs == 1 else 1.0


@inlined
def add_scaled(target: Array, source: Array, factor: float) -> None:
    for lane in range(len(target)):
        target[lane] += factor * source[lane]


@inlined
def copy(target: Array, source: Array) -> None:
    move(target, 0, source, 0, len(source))
