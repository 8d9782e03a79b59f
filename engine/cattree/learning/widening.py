"""Moving quantiles away from the median, as far as held-out rows say that they should be.

Trees fit their own rows too well, so a level of 0.9 may hold only 85% of new targets. Each level
gets one shift, in its starting score, which leaves monotone constraints as they are.
"""

from dataclasses import replace

import numpy as np

from cattree.evaluation.held_out import HeldOut
from cattree.learning.problem import Fit, Problem
from cattree.losses.pinball import Pinball
from cattree.losses.weighted_quantile import weighted_quantiles
from cattree.runtime.jit import Array

_LONGEST_SHIFT = 3.0  # in typical errors of the median, against outliers
_ROWS_BEYOND = 2.0  # with so few expected beyond a level, half of its shift is believed


def widened(problem: Problem, fit: Fit, held_out: HeldOut) -> tuple[Fit, HeldOut]:
    """Each half of the held-out rows gets the other's shifts, so their scores stay honest."""
    loss = problem.loss
    if not isinstance(loss, Pinball) or loss.outputs == 1:
        return fit, held_out
    weights, answers = held_out.examples.weights, held_out.answers
    errors = held_out.examples.y[:, None] - answers

    def shifts_from(rows: slice) -> Array:
        return _shifts(errors[rows], weights[rows], loss.fitted_levels)

    first, second = slice(len(answers) // 2), slice(len(answers) // 2, None)
    halves = answers[first] + shifts_from(second), answers[second] + shifts_from(first)
    shifts = shifts_from(slice(None))
    fit = fit._replace(
        predictor=replace(fit.predictor, base=fit.predictor.base + shifts),
        validation=fit.validation and (fit.validation[0], fit.validation[1] + shifts),
    )
    return fit, held_out._replace(answers=np.concatenate(halves))


def _shifts(errors: Array, weights: Array, levels: Array) -> Array:
    """Each level's own quantile of its errors, if that points outward. The median's is 0."""
    by_level = zip(errors.T, levels, strict=True)
    best = np.concatenate([weighted_quantiles(own, weights, [level]) for own, level in by_level])
    (typical,) = weighted_quantiles(np.abs(errors[:, 0]), weights, [0.5])
    sides, n_beyond = np.sign(levels - 0.5), len(errors) * np.minimum(levels, 1 - levels)
    outward = (sides * best).clip(0, _LONGEST_SHIFT * typical)
    return np.asarray(sides * outward * n_beyond / (n_beyond + _ROWS_BEYOND))
