"""Poisson deviance, for counts."""

import numpy as np

from cattree.losses.loss import Loss
from cattree.losses.tweedie import Tweedie
from cattree.params import Params
from cattree.runtime.jit import Array


class Poisson(Tweedie):
    @classmethod
    def of(cls, params: Params) -> Loss:
        return cls(1.0)

    def row_metrics(self, y: Array, answers: Array) -> Array:
        means = answers[:, 0]
        logs = np.log(np.where(y > 0, y / means, 1.0))
        return np.asarray(2 * (y * logs - y + means).clip(0))
