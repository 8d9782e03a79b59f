"""The absolute error, whose best prediction is the median. Outliers hardly move it."""

import numpy as np

from cattree.losses.pinball import Pinball
from cattree.runtime.jit import Array


class Absolute(Pinball):
    """It is fitted as the pinball loss of the median alone, which is half the error."""

    metric = "deviance"
    curve_name = "MAE"

    def __init__(self) -> None:
        super().__init__([])

    def curve(self, mean_losses: Array) -> Array:
        return 2 * mean_losses

    def row_metrics(self, y: Array, answers: Array) -> Array:
        return np.asarray(np.abs(y - answers[:, 0]))
