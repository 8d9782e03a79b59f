"""Prediction intervals, from the errors of rows that a fit did not see.

This is split conformal prediction. An error is measured in its row's spread, and an interval
reaches as far as all but a share `1 - level` of those errors did.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from cattree.runtime.jit import Array
from cattree.scoring.bands import Bands
from cattree.scoring.spread import Spread

MOST_ROWS = 5_000  # that a model keeps: more would hardly change an interval
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Calibration:
    """Unseen rows, in order of their predictions.

    Many targets may equal the least or the greatest one, as the zeros of a count do. Those rows'
    errors are infinite, which stands for "as far as the target goes".
    """

    spread: Spread
    predictions: Array  # float64 [rows]
    errors: Array  # float64 [rows]: the target less the prediction, over the spread
    weights: Array  # float64 [rows]
    least: float  # of the training rows' targets
    greatest: float
    # The rows are of one period or of few groups, so new rows may err another way than they did.
    clustered: bool

    def shortfall(self, level: float) -> str:
        """Why there are too few rows for this level, if there are."""
        # On fewer, even the least and the greatest error make too narrow an interval.
        needed, n_rows = math.ceil(2 / (1 - level) - 1 - _ROUNDING), len(self.errors)
        if n_rows >= needed:
            return ""
        remedies = []
        if n_rows:
            highest = math.floor(10_000 * (n_rows - 1) / (n_rows + 1) + _ROUNDING) / 10_000
            remedies.append(f"Ask for an interval of at most {highest}.")
        if needed <= MOST_ROWS:
            start = "Or train" if remedies else "Train"
            remedies.append(f"{start} on more rows, or with a larger params.validation_fraction.")
        return (
            f"An interval of {level} needs {needed:,} rows that were held out of training, and "
            f"this model kept {n_rows:,}. {' '.join(remedies)}"
        ).strip()

    def intervals(self, codes: Array, predictions: Array, level: float) -> Array:
        """float64 [rows, 2]. Each holds its prediction."""
        reaches = self._reaches(level)[self._bands.edges.searchsorted(predictions)]
        ends = predictions[:, None] + reaches * self.spread.of(codes, predictions)[:, None]
        low, high = ends.clip(*self._limits, out=ends).T
        if self.least >= 0:  # The low end keeps the targets' sign, with room for smaller ones.
            np.maximum(low, np.minimum(predictions, self.least) / 2, out=low)
        np.minimum(low, predictions, out=low)
        np.maximum(high, predictions, out=high)
        return np.asarray(ends)

    @cached_property
    def _limits(self) -> tuple[float, float]:
        return (
            self.least if self.errors.min() == -np.inf else -np.inf,
            self.greatest if self.errors.max() == np.inf else np.inf,
        )

    @cached_property
    def _bands(self) -> Bands:
        growth = self.spread.growth(self.predictions)
        return Bands(self.predictions, self.errors, self.weights, growth, clustered=self.clustered)

    @cached_property
    def _reaches(self) -> Callable[[float], Array]:
        return lru_cache(maxsize=16)(self._bands.reaches)
