"""Log loss for two classes. The one output is the second class's logit."""

import math

import numpy as np

from cattree.losses.links import SIGMOID, quick_exp
from cattree.losses.loss import MIN_HESSIAN, Gradients, Loss, Scored
from cattree.losses.softmax import LONGEST_LOGIT_STEP, log_shares
from cattree.runtime.jit import Array, kernel


class Logistic(Loss):
    link = SIGMOID
    longest_step = LONGEST_LOGIT_STEP
    curve_name = "Log loss"

    def start(self, y: Array, weights: Array) -> Array:
        return np.diff(log_shares(y, weights, 2))

    def fill_gradients(self, scored: Scored, gradients: Gradients) -> None:
        _fill(*scored, *gradients)

    def total(self, scored: Scored) -> float:
        return _total(*scored)


@kernel
def _fill(y: Array, weights: Array, scores: Array, descents: Array, hessians: Array) -> None:
    for row in range(len(y)):  # In a loop of their own, more rows' exponentials overlap.
        hessians[row] = quick_exp(-scores[row, 0])
    for row in range(len(y)):
        probability = 1 / (1 + hessians[row])
        descents[row, 0] = weights[row] * (y[row] - probability)
        hessians[row] = weights[row] * max(probability * (1 - probability), MIN_HESSIAN)


@kernel
def _total(y: Array, weights: Array, scores: Array) -> float:
    total = 0.0
    for row in range(len(y)):
        margin = scores[row, 0] * (1 - 2 * y[row])
        total += weights[row] * (max(margin, 0.0) + math.log(1 + math.exp(-abs(margin))))
    return total
