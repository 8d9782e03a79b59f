"""Prediction intervals, from the errors of rows that a fit did not see.

This is split conformal prediction. An error is measured in its row's spread, and an interval
reaches as far as all but a share `1 - level` of those errors did. Rows are compared within bands of
the prediction, so that neither low nor high predictions get most of the misses.
"""

import math
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array
from cattree.scoring.spread import Spread, cuts_near, edges_before

MOST_ROWS = 5_000  # that a model keeps: more would hardly change an interval
_MOST_BANDS = 10
_USUAL_MISSES = 30  # among a band's rows
_FEWEST_MISSES = 6
_MISS_FACTORS = 1 / 3, 1.5  # the least and the most that a band misses, over what all do
_ROUNDING = 1e-9


class Bands(NamedTuple):
    """The intervals of one level."""

    edges: Array  # float64 [bands - 1]: the predictions that divide them
    reaches: Array  # float64 [bands, 2]: from the prediction to each end, in spreads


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
        edges, reaches = self._bands_by_level(level)
        own = reaches[edges.searchsorted(predictions)]
        ends = predictions[:, None] + own * self.spread.of(codes, predictions)[:, None]
        ends = np.where(np.isinf(own), np.where(own < 0, self.least, self.greatest), ends)
        low, high = ends.T
        if self.least >= 0:  # The low end keeps the targets' sign, with room for smaller ones.
            np.maximum(low, np.minimum(predictions, self.least) / 2, out=low)
        np.minimum(low, predictions, out=low)
        np.maximum(high, predictions, out=high)
        return np.asarray(ends)

    @cached_property
    def _bands_by_level(self) -> Callable[[float], Bands]:
        return lru_cache(maxsize=16)(self._bands)

    def _bands(self, level: float) -> Bands:
        starts = self._band_starts(1 - level)
        misses = (1 - level) * self._miss_factors(starts)
        reaches = np.array(
            [
                _reach(self.errors[start:stop], self.weights[start:stop], miss)
                for (start, stop), miss in zip(pairwise(starts), misses, strict=True)
            ]
        )
        if self.clustered:
            is_finite = np.isfinite(reaches)
            longer = np.abs(np.where(is_finite, reaches, 0)).max(axis=1, keepdims=True)
            reaches = np.where(is_finite, longer * (-1, 1), reaches)
        return Bands(edges_before(self.predictions, starts[1:-1]), reaches)

    def _band_starts(self, miss: float) -> Array:
        """Each band's first row, and then the number of rows."""
        errors, n_rows = self.errors, len(self.errors)
        n_bands = 1 if self.clustered else min(int(n_rows * miss / _USUAL_MISSES), _MOST_BANDS)
        # A band ends first where targets at a limit stop being common enough to fill a tail.
        wanted = [
            int(np.cumsum((errors == -np.inf) - miss / 2).argmax()) + 1,
            n_rows - 1 - int(np.cumsum((errors[::-1] == np.inf) - miss / 2).argmax()),
            *(n_rows * band // n_bands for band in range(1, n_bands)),
        ]
        starts = [0, n_rows]
        for start in cuts_near(self.predictions, np.array(wanted)).tolist():
            at = bisect(starts, start)
            if min(start - starts[at - 1], starts[at] - start) * miss >= _FEWEST_MISSES:
                starts.insert(at, start)
        return np.array(starts)

    def _miss_factors(self, starts: Array) -> Array:
        """Their mean is 1. Intervals are narrowest on average if wide ones miss more often."""
        factors = self.spread.growth(self.predictions[(starts[:-1] + starts[1:]) // 2])
        weights = np.add.reduceat(self.weights, starts[:-1])
        for _ in range(_MOST_BANDS):
            factors = np.clip(factors / np.average(factors, weights=weights), *_MISS_FACTORS)
        return np.asarray(factors / np.average(factors, weights=weights))


def _reach(errors: Array, weights: Array, miss: float) -> tuple[float, float]:
    """Each end misses as often as the other, unless that one lies at a limit and never does."""
    low, high = _low_end(errors, weights, miss / 2), -_low_end(-errors, weights, miss / 2)
    if low == -np.inf and high != np.inf:
        high = -_low_end(-errors, weights, miss)
    elif high == np.inf and low != -np.inf:
        low = _low_end(errors, weights, miss)
    return low, high


def _low_end(errors: Array, weights: Array, miss: float) -> float:
    """A new error is less than the k-th least of n at most k times in n + 1."""
    order = np.argsort(errors, kind="stable")
    ranks = np.cumsum(weights[order]) / weights.mean()
    count = ranks.searchsorted(miss * (len(errors) + 1) + _ROUNDING, "right")
    return float(errors[order[max(count - 1, 0)]])
