"""Squared error and log loss: their values, and the sums that a Newton step needs."""

import math

import numpy as np

from cattree.runtime.jit import Array, allocating_kernel, inlined, inner_kernel, kernel
from cattree.scoring.links import IDENTITY, SIGMOID, softmax
from cattree.tree.sums import COUNT, HESSIAN, OUTPUTS, WEIGHT

_MIN_HESSIAN = 1e-12  # keeps a step finite where the model is certain
_BLOCK_ROWS = 256
_TAYLOR_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


def starting_scores(link: int, outputs: int, y: Array, weights: Array) -> Array:
    """The best constant. A class that the rows lack gets a hundredth of a row."""
    if link == IDENTITY:
        return np.array([np.average(y, weights=weights)])
    totals = np.bincount(y.astype(np.int64), weights, 2 if link == SIGMOID else outputs)
    logs = np.log(np.where(totals > 0, totals, weights.mean() / 100) / totals.sum())
    return np.asarray(logs[1:] - logs[0] if link == SIGMOID else logs)


@allocating_kernel
def fill_sums(link: int, scores: Array, y: Array, weights: Array, rows: Array, sums: Array) -> None:
    """Write the rows' weighted hessians and negative gradients. Classes share the mean hessian."""
    outputs, probabilities = scores.shape[1], np.empty(_BLOCK_ROWS)
    for start in range(0, len(rows), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        if link == SIGMOID:
            for at in range(len(block)):
                probabilities[at] = scores[block[at], 0]
            for at in range(len(block)):
                probabilities[at] = 1 / (1 + _exp(-probabilities[at]))
        for at in range(len(block)):
            row = block[at]
            weight = weights[row]
            if link == IDENTITY:
                hessian = 1.0
                sums[row, OUTPUTS] = weight * (y[row] - scores[row, 0])
            elif link == SIGMOID:
                hessian = probabilities[at] * (1 - probabilities[at])
                sums[row, OUTPUTS] = weight * (y[row] - probabilities[at])
            else:
                own, hessian = sums[row, OUTPUTS : OUTPUTS + outputs], 0.0
                softmax(scores[row], own)
                for output in range(outputs):
                    hessian += own[output] * (1 - own[output]) / outputs
                    own[output] = weight * ((y[row] == output) - own[output])
            sums[row, COUNT], sums[row, WEIGHT] = 1.0, weight
            sums[row, HESSIAN] = weight * max(hessian, _MIN_HESSIAN)


@inlined
def _exp(logit: float) -> float:
    """exp to 12 digits from -40 to 40. Unlike the library's, it vectorises."""
    small, power = min(max(logit, -40.0), 40.0) / 2**7, 0.0
    for coefficient in _TAYLOR_SERIES:
        power = power * small + coefficient
    for _ in range(7):
        power *= power
    return power


@inner_kernel
def add_class_hessians(y: Array, rows: Array, sums: Array, hessians: Array) -> None:
    """Add each class's own hessian over the rows, recovered from their gradients."""
    for row in rows:
        weight = sums[row, WEIGHT]
        for output in range(len(hessians)):
            probability = (y[row] == output) - sums[row, OUTPUTS + output] / weight
            hessians[output] += weight * max(probability * (1 - probability), _MIN_HESSIAN)


@kernel
def total_loss(link: int, scores: Array, y: Array, weights: Array) -> float:
    """The weighted sum of half the squared error, or of the log loss."""
    total = 0.0
    for row in range(len(y)):
        if link == IDENTITY:
            loss = (scores[row, 0] - y[row]) ** 2 / 2
        elif link == SIGMOID:
            margin = scores[row, 0] * (1 - 2 * y[row])
            loss = max(margin, 0.0) + math.log(1 + math.exp(-abs(margin)))
        else:
            largest, exponentials = scores[row, 0], 0.0
            for score in scores[row]:
                largest = max(largest, score)
            for score in scores[row]:
                exponentials += math.exp(score - largest)
            loss = largest + math.log(exponentials) - scores[row, int(y[row])]
        total += weights[row] * loss
    return total
