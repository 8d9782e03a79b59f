"""Half the squared error, whose best prediction is the mean."""

import numpy as np

from cattree.losses.loss import Gradients, Loss, Scored
from cattree.runtime.jit import Array, kernel


class Squared(Loss):
    curve_name = "RMSE"

    def start(self, y: Array, weights: Array) -> Array:
        return np.array([np.average(y, weights=weights)])

    def fill_gradients(self, scored: Scored, gradients: Gradients) -> None:
        _fill(*scored, *gradients)

    def total(self, scored: Scored) -> float:
        return _total(*scored)

    def curve(self, mean_losses: Array) -> Array:
        return np.asarray(np.sqrt(2 * mean_losses))


@kernel
def _fill(y: Array, weights: Array, scores: Array, descents: Array, hessians: Array) -> None:
    for row in range(len(y)):
        descents[row, 0], hessians[row] = weights[row] * (y[row] - scores[row, 0]), weights[row]


@kernel
def _total(y: Array, weights: Array, scores: Array) -> float:
    total = 0.0
    for row in range(len(y)):
        total += weights[row] * ((scores[row, 0] - y[row]) ** 2 / 2)
    return total
