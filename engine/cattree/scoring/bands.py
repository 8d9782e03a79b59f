"""How far an interval reaches, for each band of the prediction.

Errors are compared within bands, so that neither low nor high predictions get most of the misses.
The bands are the same for every level, so a higher level's interval holds a lower one's.
"""

from bisect import bisect
from itertools import pairwise

import numpy as np

from cattree.runtime.jit import Array
from cattree.scoring.spread import cuts_near, edges_before

_MOST_BANDS = 5
_USUAL_ROWS, _FEWEST_ROWS = 300, 60  # of a band
_USUAL_MISS = 0.1  # the share of targets outside their intervals, for which the bands are cut
_LEAST_FACTOR, _MOST_FACTOR = 0.25, 2.0  # on that share, in any one band
_CHANCE = 12.0  # over the root of a band's rows: about 3 standard errors of its factor
_CLIPPING_ROUNDS = 10  # each clipping moves the factors' mean a little less
_ROUNDING = 1e-9


class _Tail:
    """The low side of some errors. The high side is that of their negatives."""

    def __init__(self, errors: Array, weights: Array) -> None:
        order = np.argsort(errors, kind="stable")
        self._errors = errors[order]
        # A new error is less than the k-th least of n at most k times in n + 1.
        self._misses = np.cumsum(weights[order]) / (weights.sum() + weights.mean()) - _ROUNDING
        self.at_limit = float(weights[errors == -np.inf].sum() / weights.sum())

    def resolves(self, miss: float) -> bool:
        return bool(self._misses[0] <= miss)

    def end(self, miss: float) -> float:
        return float(self._errors[max(int(self._misses.searchsorted(miss, "right")) - 1, 0)])


def _tails(errors: Array, weights: Array) -> tuple[_Tail, _Tail]:
    return _Tail(errors, weights), _Tail(-errors, weights)


class Bands:
    """The arguments are those of `Calibration`, and each row's `Spread.growth`."""

    def __init__(
        self, predictions: Array, errors: Array, weights: Array, growth: Array, *, clustered: bool
    ) -> None:
        n_bands = 1 if clustered else min(len(errors) // _USUAL_ROWS, _MOST_BANDS)
        starts = _starts(predictions, errors, n_bands)
        self.edges = edges_before(predictions, starts[1:-1])
        self._factors = _miss_factors(growth, errors, weights, starts)
        self._all, self._tails, self._mirrors = _tails(errors, weights), [], []
        for start, stop in pairwise(starts):
            own, own_weights = errors[start:stop], weights[start:stop]
            self._tails.append(_tails(own, own_weights))
            if clustered:
                # Either end reaches as far as the other would, were no target at a limit.
                self._mirrors.append(_tails(np.where(np.isinf(own), 0, -own), own_weights))

    def reaches(self, level: float) -> Array:
        """From the prediction to each end, in spreads: float64 [bands, 2]."""
        misses = 1 - level + min(1 - level, _USUAL_MISS) * (self._factors - 1)
        return np.array(
            [(self._end(at, 0, own), -self._end(at, 1, own)) for at, own in enumerate(misses)]
        )

    def _end(self, band: int, side: int, miss: float) -> float:
        tail, other = self._tails[band][side], self._tails[band][1 - side]
        # An end at a limit never misses, which leaves its half to the other.
        own = max(miss / 2, min(miss, other.at_limit))
        ends = [tail.end(own)]
        if not tail.resolves(own):
            ends.append(self._all[side].end(own))
        if self._mirrors:
            ends.append(self._mirrors[band][side].end(miss / 2))
        return min(ends)


def _starts(predictions: Array, errors: Array, n_bands: int) -> Array:
    """Each band's first row, and then the number of rows."""
    n_rows = len(errors)
    # A band ends first where targets at a limit stop being common enough to fill a tail.
    wanted = [
        int(np.cumsum((errors == -np.inf) - _USUAL_MISS / 2).argmax()) + 1,
        n_rows - 1 - int(np.cumsum((errors[::-1] == np.inf) - _USUAL_MISS / 2).argmax()),
        *(n_rows * band // n_bands for band in range(1, n_bands)),
    ]
    starts = [0, n_rows]
    for start in cuts_near(predictions, np.array(wanted)).tolist():
        at = bisect(starts, start)
        if min(start - starts[at - 1], starts[at] - start) >= _FEWEST_ROWS:
            starts.insert(at, start)
    return np.array(starts)


def _miss_factors(growth: Array, errors: Array, weights: Array, starts: Array) -> Array:
    """How often each band misses, over how often all do.

    Intervals are narrowest on average if the wide ones miss more often. That fails where many
    targets are at a limit: a rare count would get a wider interval than a common one.
    """
    if np.isinf(errors).mean() > _USUAL_MISS:
        return np.ones(len(starts) - 1)
    factors, weights = (
        growth[(starts[:-1] + starts[1:]) // 2],
        np.add.reduceat(weights, starts[:-1]),
    )
    most = np.maximum(_MOST_FACTOR - _CHANCE / np.sqrt(np.diff(starts)), 1)
    for _ in range(_CLIPPING_ROUNDS):
        factors = np.clip(factors / np.average(factors, weights=weights), _LEAST_FACTOR, most)
    return np.asarray(factors / np.average(factors, weights=weights))
