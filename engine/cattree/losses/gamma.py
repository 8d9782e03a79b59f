"""Gamma deviance, for positive amounts whose errors grow in proportion to them."""

import numpy as np

from cattree.losses.loss import Loss
from cattree.losses.tweedie import Tweedie
from cattree.params import Params
from cattree.runtime.jit import Array


class Gamma(Tweedie):
    target_range = "above 0"

    @classmethod
    def of(cls, params: Params) -> Loss:
        return cls(2.0)

    def out_of_range(self, y: Array) -> Array:
        return y <= 0

    def row_metrics(self, y: Array, answers: Array) -> Array:
        ratios = y / answers[:, 0]
        return np.asarray(2 * (ratios - 1 - np.log(ratios)).clip(0))

    def working_target(self, y: Array, weights: Array) -> Array:
        return np.asarray(np.log(y))
