"""Log loss with an output for each class."""

import math

import numpy as np

from cattree.losses.links import SOFTMAX, quick_exp
from cattree.losses.loss import MIN_HESSIAN, Gradients, Leaves, Loss, Scored, newton_step
from cattree.runtime.jit import Array, allocating_kernel, inner_kernel

LONGEST_LOGIT_STEP = 4.0  # a Newton step is far too long where the model is confident and wrong
_BLOCK_SCORES = 1024


def log_shares(y: Array, weights: Array, n_classes: int) -> Array:
    """A class that the rows lack gets a hundredth of a row."""
    totals = np.bincount(y.astype(np.int64), weights, n_classes)
    return np.asarray(np.log(np.where(totals > 0, totals, weights.mean() / 100) / totals.sum()))


class Softmax(Loss):
    link = SOFTMAX
    longest_step = LONGEST_LOGIT_STEP
    curve_name = "Log loss"

    def __init__(self, n_classes: int) -> None:
        self.outputs = n_classes

    def start(self, y: Array, weights: Array) -> Array:
        return log_shares(y, weights, self.outputs)

    def fill_gradients(self, scored: Scored, gradients: Gradients) -> None:
        _fill(*scored, *gradients)

    def total(self, scored: Scored) -> float:
        return _total(*scored)

    def leaf_values(self, scored: Scored, leaves: Leaves, l2: float) -> Array:
        """Newton steps, with each class's own hessian."""
        by_row, steps = (scored.weights, leaves.gradients.descents), leaves.sums.descents
        _newton_steps(*by_row, leaves.rows, leaves.bounds, l2, steps)
        return steps


@inner_kernel
def _fill_odds(y: Array, scores: Array, rows: range, odds: Array) -> None:
    """Each class's probability over that of the row's own class, row after row."""
    outputs = scores.shape[1]
    for at, row in enumerate(rows):
        own, of_target = odds[at * outputs :], scores[row, int(y[row])]
        for output in range(outputs):
            own[output] = scores[row, output] - of_target
    for at in range(len(rows) * outputs):
        odds[at] = quick_exp(odds[at])


@allocating_kernel
def _fill(y: Array, weights: Array, scores: Array, descents: Array, hessians: Array) -> None:
    outputs = scores.shape[1]
    n_rows = _BLOCK_SCORES // outputs + 1
    odds = np.empty(n_rows * outputs)
    for start in range(0, len(y), n_rows):
        block = range(start, min(start + n_rows, len(y)))
        _fill_odds(y, scores, block, odds)
        for at, row in enumerate(block):
            own, total, squares = odds[at * outputs :], 0.0, 0.0
            for output in range(outputs):
                total, squares = total + own[output], squares + own[output] * own[output]
            factor = -weights[row] / total
            for output in range(outputs):
                descents[row, output] = factor * own[output]
            descents[row, int(y[row])] += weights[row]
            hessians[row] = weights[row] * max((1 - squares / total**2) / outputs, MIN_HESSIAN)


@allocating_kernel
def _newton_steps(
    weights: Array, descents: Array, rows: Array, bounds: Array, l2: float, sums: Array
) -> None:
    """Turn the nodes' summed descents into steps. Probabilities are recovered from descents."""
    hessians = np.empty(sums.shape[1])
    for node in range(len(bounds)):
        hessians[:] = 0.0
        for row in rows[bounds[node, 0] : bounds[node, 1]]:
            weight, inverse = weights[row], 1 / weights[row]
            for output in range(len(hessians)):
                error = abs(descents[row, output]) * inverse  # the probability, or 1 less it
                hessians[output] += weight * max(error * (1 - error), MIN_HESSIAN)
        for output, hessian in enumerate(hessians):
            sums[node, output] = newton_step(sums[node, output], hessian, l2, LONGEST_LOGIT_STEP)


@allocating_kernel
def _total(y: Array, weights: Array, scores: Array) -> float:
    total, odds = 0.0, np.empty(scores.shape[1])
    for row in range(len(y)):
        of_target, against = scores[row, int(y[row])], 0.0
        for output in range(len(odds)):
            odds[output] = quick_exp(scores[row, output] - of_target)
        for value in odds:
            against += value
        total += weights[row] * math.log(against)
    return total
