"""Finding the combinations of columns that say something that their parts do not.

A candidate is scored by how much of the residual its ordered statistics explain. Those never see a
row's own label, so a combination cannot win by memorising.
"""

import heapq
import math
from collections.abc import Container, Iterable

import numpy as np

from cattree.encoders.category_ids import CategoryIds, CategoryNumbering, combine
from cattree.runtime.jit import Array, allocating_kernel, inner_kernel

Combination = tuple[int, ...]

_MOST_COLUMNS = 20  # the strongest take part, as pairs grow with the square
_BEAM = 6
_PRIOR_ROWS = 5.0
_SIGNALS = 4
_PRODUCT, _SPREAD = _SIGNALS, _SIGNALS + 1  # the columns of `moments` after the Gram matrix
_SIGNIFICANCE = 4.5  # standard deviations above what noise explains


class _Residuals:
    """What is left of the targets [outputs, rows] after the categories that were absorbed."""

    def __init__(self, targets: Array) -> None:
        centred = np.ascontiguousarray(targets - targets.mean(axis=1, keepdims=True))
        self._targets = centred / (centred.std() or 1.0)
        self._residuals = self._targets.copy()
        self._signals = np.empty((_SIGNALS, targets.shape[1]))

    def explained(self, categories: CategoryIds, *, absorb: bool = False) -> float:
        """How far the explained variance is above noise, in standard deviations."""
        rows = self._targets, self._residuals, self._signals
        explained = _explained(*categories, *rows, absorb)
        freedom = (_SIGNALS - 1) * len(self._targets)
        return (explained - freedom) / math.sqrt(2 * freedom)


def find_combinations(
    numbering: CategoryNumbering,
    targets: Array,
    max_size: int,
    most_per_size: int,
    barred: Container[int] = (),
) -> list[Combination]:
    """The best combinations of each size. The rows must be in the order that encoders would use."""
    left = _Residuals(targets)
    strength = {c: left.explained(numbering.of_column(c)) for c in range(len(numbering.columns))}
    ranked = sorted(strength, key=lambda column: -strength[column])
    columns = [c for c in ranked if np.ptp(numbering.of_column(c).ids) > 0][:_MOST_COLUMNS]
    for column in columns:
        left.explained(numbering.of_column(column), absorb=True)
    columns = [column for column in columns if column not in barred]

    chosen: list[Combination] = []
    beam: list[Combination] = [(column,) for column in columns]
    for _ in range(2, max_size + 1):
        scores = _extend(numbering, left, beam, columns)
        picked = _pick(numbering, left, scores, most_per_size)
        chosen += picked
        runners_up = sorted(scores.keys() - picked, key=lambda found: (-scores[found], found))
        beam = (picked + runners_up)[:_BEAM]
    return chosen


def _extend(
    numbering: CategoryNumbering, left: _Residuals, bases: Iterable[Combination], columns: list[int]
) -> dict[Combination, float]:
    scores: dict[Combination, float] = {}
    for base in bases:
        categories = numbering.of_columns(base)
        for column in columns:
            candidate = tuple(sorted((*base, column)))
            if column not in base and candidate not in scores:
                finer = combine(categories, numbering.of_column(column))
                if finer.size > categories.size:
                    scores[candidate] = left.explained(finer)
    return scores


def _pick(
    numbering: CategoryNumbering, left: _Residuals, scores: dict[Combination, float], most: int
) -> list[Combination]:
    """Greedily, scoring the leader again after each pick so that near-copies drop out."""
    queue = [(-score, candidate) for candidate, score in scores.items() if score > _SIGNIFICANCE]
    heapq.heapify(queue)
    picked: list[Combination] = []
    while queue and len(picked) < most:
        candidate = heapq.heappop(queue)[1]
        categories = numbering.of_columns(candidate)
        score = left.explained(categories)
        if score <= _SIGNIFICANCE:
            continue
        if queue and score < -queue[0][0]:
            heapq.heappush(queue, (-score, candidate))
        else:
            left.explained(categories, absorb=True)
            picked.append(candidate)
    return picked


@allocating_kernel
def _explained(
    ids: Array, size: int, targets: Array, residuals: Array, signals: Array, absorb: bool
) -> float:
    """Regress each residual on the categories' signals, and sum the squared z-scores."""
    rarity, explained = np.zeros(size), 0.0
    for category in ids:
        rarity[category] += 1
    for category in range(size):
        rarity[category] = 1 / math.sqrt(max(rarity[category], 1.0))
    for output in range(len(targets)):
        residual, moments = residuals[output], np.zeros((_SIGNALS, _SIGNALS + 2))
        _correlate(ids, rarity, targets[output], residual, np.zeros((size, 3)), signals, moments)
        # Rows differ in variance, so it is taken where the strongest signal is.
        variance = 1e-300
        for signal in range(_SIGNALS):
            moments[signal, signal] += 1
            variance = max(variance, moments[signal, _SPREAD] / moments[signal, signal])
            moments[signal, _SPREAD] = moments[signal, _PRODUCT]  # kept, as solving overwrites it
        _solve(moments)
        for signal in range(_SIGNALS):
            slope = moments[signal, _PRODUCT]
            explained += slope * moments[signal, _SPREAD] / variance
            for row in range(len(ids) if absorb else 0):
                residual[row] -= slope * signals[signal, row]
    return explained


@inner_kernel
def _correlate(
    ids: Array,
    rarity: Array,
    target: Array,
    residual: Array,
    tallies: Array,
    signals: Array,
    moments: Array,
) -> None:
    """Fill `signals`, and `moments` with their products with each other and with the residual."""
    for row in range(len(ids)):
        own, error = tallies[ids[row]], residual[row]
        shrink = 1 / (own[0] + _PRIOR_ROWS)
        found = (own[1] * shrink, own[2] * shrink, rarity[ids[row]], 1.0)
        own[0], own[1], own[2] = own[0] + 1, own[1] + error, own[2] + target[row]
        for first in range(_SIGNALS):
            signals[first, row] = found[first]
            for second in range(first + 1):
                moments[first, second] += found[first] * found[second]
            moments[first, _PRODUCT] += found[first] * error
            moments[first, _SPREAD] += (found[first] * error) ** 2
    for first in range(_SIGNALS):
        for second in range(first):
            moments[second, first] = moments[first, second]


@inner_kernel
def _solve(moments: Array) -> None:
    """Turn the products into slopes by Gauss-Jordan elimination. A ridge needs no pivoting."""
    for pivot in range(_SIGNALS):
        for column in range(_PRODUCT, pivot - 1, -1):
            moments[pivot, column] /= moments[pivot, pivot]
        for other in range(_SIGNALS):
            factor = moments[other, pivot] * (other != pivot)
            for column in range(_PRODUCT + 1):
                moments[other, column] -= factor * moments[pivot, column]
