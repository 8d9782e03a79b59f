"""The pinball loss, whose best predictions are quantiles. All its levels share each tree."""

import math
from collections.abc import Sequence

import numpy as np

from cattree.losses.loss import Gradients, Leaves, Loss, Scored
from cattree.losses.weighted_quantile import weighted_quantile, weighted_quantiles
from cattree.runtime.jit import Array, allocating_kernel, kernel

_MEDIAN = 0.5
# Splits are chosen as if the loss's corner were rounded, which makes them less noisy. It is rounded
# over these shares of the target's scale, and of the range of a row's own quantiles.
_ROUNDING_BY_SCALE = 0.15
_ROUNDING_BY_RANGE = 0.5


class Pinball(Loss):
    """The first output is the median, and the other levels follow in ascending order."""

    average = "median"
    metric = "pinball"
    curve_name = "Pinball loss"

    def __init__(self, levels: Sequence[float]) -> None:
        self.levels = tuple(sorted(levels))
        fitted = [_MEDIAN, *(level for level in self.levels if level != _MEDIAN)]
        self.outputs, self.fitted_levels = len(fitted), np.array(fitted)
        self._asked = [fitted.index(level) for level in self.levels]
        self._n_below = sum(level < _MEDIAN for level in fitted)
        self._centre, self._scale = 0.0, 1.0

    def start(self, y: Array, weights: Array) -> Array:
        """It also notes the target's median and its scale, which outliers hardly move."""
        quantiles = weighted_quantiles(y, weights, self.fitted_levels)
        self._centre = float(quantiles[0])
        if (differs := y != self._centre).any():
            deviations = np.abs(y[differs] - self._centre)
            self._scale = float(weighted_quantiles(deviations, weights[differs], [_MEDIAN])[0])
        return quantiles

    def fill_gradients(self, scored: Scored, gradients: Gradients) -> None:
        _fill(*scored, self.fitted_levels, self._scale, *gradients)

    def leaf_values(self, scored: Scored, leaves: Leaves, l2: float) -> Array:
        """Quantiles of each leaf's residuals, since the loss has no curvature for a Newton step."""
        rows, bounds = leaves.rows, leaves.bounds
        return _steps(*scored, rows, bounds, self.fitted_levels, l2, self._centre, self._scale)

    def total(self, scored: Scored) -> float:
        quantiles = self._uncrossed(scored.scores[: len(scored.y)])
        return _total(scored.y, scored.weights, quantiles, self.fitted_levels)

    def row_metrics(self, y: Array, answers: Array) -> Array:
        residuals, levels = y[:, None] - self.quantiles(answers), np.array(self.levels)
        return np.asarray(np.maximum(levels * residuals, (levels - 1) * residuals).mean(axis=1))

    def quantiles(self, answers: Array) -> Array:
        return self._uncrossed(answers).take(self._asked, axis=1)

    def outputs_of(self, level: float) -> tuple[int, ...]:
        low, high = sorted((level, _MEDIAN))
        return tuple(at for at, each in enumerate(self.fitted_levels) if low <= each <= high)

    def working_target(self, y: Array, weights: Array) -> Array:
        """Ranks from 0 to 1, in which an outlier is only the largest value."""
        ordered = np.sort(y)
        return (np.searchsorted(ordered, y) + np.searchsorted(ordered, y, "right")) / (2 * len(y))

    def _uncrossed(self, scores: Array) -> Array:
        """Going outward from the median, each level is held back by the one before it.

        Unlike sorting, this leaves the median the sum of its trees, so its contributions add up.
        """
        quantiles, inner = scores.copy(), 0
        for output in range(self._n_below, 0, -1):
            np.minimum(scores[:, output], quantiles[:, inner], out=quantiles[:, output])
            inner = output
        inner = 0
        for output in range(self._n_below + 1, self.outputs):
            np.maximum(scores[:, output], quantiles[:, inner], out=quantiles[:, output])
            inner = output
        return quantiles


@kernel
def _fill(
    y: Array,
    weights: Array,
    scores: Array,
    levels: Array,
    scale: float,
    descents: Array,
    hessians: Array,
) -> None:
    for row in range(len(y)):
        least, greatest = math.inf, -math.inf
        for output in range(len(levels)):
            least, greatest = min(least, scores[row, output]), max(greatest, scores[row, output])
        slope = 1 / (_ROUNDING_BY_SCALE * scale + _ROUNDING_BY_RANGE * (greatest - least))
        for output in range(len(levels)):
            side = min(max((y[row] - scores[row, output]) * slope, -0.5), 0.5)
            descents[row, output] = weights[row] * (levels[output] - 0.5 + side)
        hessians[row] = weights[row]


@allocating_kernel
def _steps(
    y: Array,
    weights: Array,
    scores: Array,
    rows: Array,
    bounds: Array,
    levels: Array,
    l2: float,
    centre: float,
    scale: float,
) -> Array:
    steps, largest = np.zeros((len(bounds), len(levels))), 0
    for node in range(len(bounds)):
        largest = max(largest, bounds[node, 1] - bounds[node, 0])
    residuals, own_weights, spare = np.empty(largest), np.empty(largest), np.empty((2, largest))
    for node in range(len(bounds)):
        own = rows[bounds[node, 0] : bounds[node, 1]]
        size, weight, distance = len(own), 0.0, 0.0
        if not size:
            continue
        for at in range(size):
            own_weights[at] = weights[own[at]]
            weight += own_weights[at]
            distance += abs(scores[own[at], 0] - centre) / size
        for output in range(len(levels)):
            level = levels[output]
            for at in range(size):
                residuals[at] = y[own[at]] - scores[own[at], output]
            step = weighted_quantile(residuals[:size], own_weights[:size], level, spare)
            # The fewer rows lie beyond a quantile, the likelier that they are all outliers.
            longest = (scale + distance) * math.sqrt(1 + size * min(level, 1 - level))
            steps[node, output] = min(max(step, -longest), longest) * weight / (weight + l2)
    return steps


@kernel
def _total(y: Array, weights: Array, quantiles: Array, levels: Array) -> float:
    total = 0.0
    for row in range(len(y)):
        for output in range(len(levels)):
            residual = y[row] - quantiles[row, output]
            total += weights[row] * residual * (levels[output] - (residual < 0))
    return total / len(levels)
