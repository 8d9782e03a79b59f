"""Log loss with an output for each class."""

import math

import numpy as np

from cattree.losses.links import SOFTMAX, softmax
from cattree.losses.loss import MIN_HESSIAN, Gradients, Leaves, Loss, Scored, newton_step
from cattree.runtime.jit import Array, allocating_kernel, kernel

LONGEST_LOGIT_STEP = 4.0  # a Newton step is far too long where the model is confident and wrong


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

    def fill_gradients(self, scored: Scored, rows: Array, gradients: Gradients) -> None:
        _fill(*scored, rows, *gradients)

    def total(self, scored: Scored) -> float:
        return _total(*scored)

    def leaf_values(self, scored: Scored, leaves: Leaves, l2: float) -> Array:
        """Newton steps, with each class's own hessian."""
        by_row, steps = (scored.y, scored.weights, leaves.gradients.descents), leaves.sums.descents
        _newton_steps(*by_row, leaves.rows, leaves.bounds, l2, steps)
        return steps


@allocating_kernel
def _fill(
    y: Array, weights: Array, scores: Array, rows: Array, descents: Array, hessians: Array
) -> None:
    outputs = scores.shape[1]
    probabilities = np.empty(outputs)
    for row in rows:
        softmax(scores[row], probabilities)
        weight, hessian = weights[row], 0.0
        for output in range(outputs):
            hessian += probabilities[output] * (1 - probabilities[output]) / outputs
            descents[row, output] = weight * ((y[row] == output) - probabilities[output])
        hessians[row] = weight * max(hessian, MIN_HESSIAN)


@allocating_kernel
def _newton_steps(
    y: Array, weights: Array, descents: Array, rows: Array, bounds: Array, l2: float, sums: Array
) -> None:
    """Turn the nodes' summed descents into steps. Probabilities are recovered from descents."""
    hessians = np.empty(sums.shape[1])
    for node in range(len(bounds)):
        hessians[:] = 0.0
        for row in rows[bounds[node, 0] : bounds[node, 1]]:
            weight = weights[row]
            for output in range(len(hessians)):
                probability = (y[row] == output) - descents[row, output] / weight
                hessians[output] += weight * max(probability * (1 - probability), MIN_HESSIAN)
        for output, hessian in enumerate(hessians):
            sums[node, output] = newton_step(sums[node, output], hessian, l2, LONGEST_LOGIT_STEP)


@kernel
def _total(y: Array, weights: Array, scores: Array) -> float:
    total = 0.0
    for row in range(len(y)):
        largest, exponentials = scores[row, 0], 0.0
        for score in scores[row]:
            largest = max(largest, score)
        for score in scores[row]:
            exponentials += math.exp(score - largest)
        total += weights[row] * (largest + math.log(exponentials) - scores[row, int(y[row])])
    return total
