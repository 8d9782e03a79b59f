"""Tweedie deviance with a log link, for amounts that are often zero and never negative.

A target's variance is taken to be its mean to some power: 1 for counts, and 2 for positive amounts.
"""

import math

import numpy as np

from cattree.losses.links import LOG, quick_exp
from cattree.losses.loss import MIN_HESSIAN, Gradients, Loss, Scored
from cattree.params import TWEEDIE_POWER, Params
from cattree.runtime.jit import Array, kernel

_PRIOR_CASES = 50
_MOST_PRIOR = 0.02  # of all the weight
_CASES_WHEN_NONE = 0.01  # rows that are all zero start from this total, which has a logarithm
_LEAST_MEAN = 1e-300  # which has a finite inverse


class Tweedie(Loss):
    link = LOG
    lowest = 0.0
    longest_step = 2.0
    metric = "deviance"
    curve_name = "Deviance"
    target_range = "0 or more"

    def __init__(self, power: float) -> None:
        self.power = power
        self._mean = 1.0

    @classmethod
    def of(cls, params: Params) -> Loss:
        return cls(params.tweedie_power or TWEEDIE_POWER)

    def out_of_range(self, y: Array) -> Array:
        return y < 0

    def start(self, y: Array, weights: Array) -> Array:
        """From here on, gradients are those of the target over its mean.

        A row's hessian is then near its weight, so `l2` means the same in any currency.
        """
        total = (y * weights).sum() or _CASES_WHEN_NONE
        self._mean = max(float(total / weights.sum()), _LEAST_MEAN)
        return np.log([self._mean])

    def fill_gradients(self, scored: Scored, gradients: Gradients) -> None:
        _fill(*scored, self.power, self._mean, *gradients)

    def total(self, scored: Scored) -> float:
        """Half the deviance."""
        deviances = self.row_metrics(scored.y, np.exp(scored.scores[: len(scored.y)]))
        return float((scored.weights * deviances).sum() / 2)

    def stopping_total(self, scored: Scored) -> float:
        """With the predictions scaled by the factor that suits these rows best.

        Their level drifts down as trees are added, which would stop the fit too soon. The
        finished model is scaled anyway.
        """
        means = np.exp(scored.scores[: len(scored.y), 0])
        weights = scored.weights * means ** (1 - self.power)
        factor = (weights * scored.y).sum() / (weights * means).sum() or 1.0
        return self.total(scored._replace(scores=scored.scores + np.log(factor)))

    def default_l2(self, y: Array, weights: Array) -> float:
        """Where most targets are 0, a leaf is known by its cases and not by its rows."""
        zeros_a_case = weights[y == 0].sum() / max(np.count_nonzero(y), 1)
        return float(weights.mean() + min(_PRIOR_CASES * zeros_a_case, _MOST_PRIOR * weights.sum()))

    def curve(self, mean_losses: Array) -> Array:
        return 2 * mean_losses

    def row_metrics(self, y: Array, answers: Array) -> Array:
        means, below, above = answers[:, 0], 2 - self.power, self.power - 1
        ratios = y / means
        relative = 1 / below + ratios / above - ratios**below / (below * above)
        return np.asarray(2 * means**below * relative.clip(0))

    def working_target(self, y: Array, weights: Array) -> Array:
        """A power that evens out the variance, so that a few large amounts do not decide."""
        return np.asarray(y ** (2 - self.power))


@kernel
def _fill(
    y: Array,
    weights: Array,
    scores: Array,
    power: float,
    mean: float,
    descents: Array,
    hessians: Array,
) -> None:
    centre = math.log(mean)
    for row in range(len(y)):
        score = scores[row, 0] - centre
        actual = y[row] * (quick_exp((1 - power) * score) / mean)
        expected = quick_exp((2 - power) * score)
        hessian = (power - 1) * actual + (2 - power) * expected
        descents[row, 0] = weights[row] * (actual - expected)
        hessians[row] = weights[row] * max(hessian, MIN_HESSIAN)
