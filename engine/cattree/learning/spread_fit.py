"""Learning from unseen rows' errors which rows have large ones.

Factors are added one at a time, each from the feature that helps most. They are fitted to the
square roots of the errors' sizes, on which a few huge errors weigh little. A row's own spread comes
from the other folds, so its error is no closer to it than a new row's will be.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array
from cattree.scoring.spread import PREDICTION, Factor, Spread, cuts_near, edges_before, steps_of

N_FOLDS = 10
_STEPS = 8  # of a number
_SLOTS = 32  # the commonest categories, all the others, and missing values
_PRIOR_ROWS = 15.0  # pull a step's factor towards 1
_MOST_FACTORS = 8
_STANDARD_ERRORS = 2.0  # by which a factor must help


class Candidate(NamedTuple):
    """A feature, with its rows divided among the slots that each get one value of a factor."""

    feature: int
    edges: Array  # as in `Factor`
    slots: Array  # int64 [steps + 1]: the slot of each of the factor's values
    of_rows: Array  # int64 [rows]: each row's slot


def of_numbers(feature: int, values: Array) -> Candidate:
    ordered = np.sort(values)
    ordered = ordered[: ordered.searchsorted(np.nan)]
    edges = edges_before(ordered, cuts_near(ordered, len(ordered) * np.arange(1, _STEPS) // _STEPS))
    return Candidate(feature, edges, np.arange(len(edges) + 2), steps_of(edges, values))


def of_categories(feature: int, codes: Array) -> Candidate:
    """Rare categories share slot 0, which unseen ones get too."""
    found, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    common = np.sort(found[np.argsort(-counts, kind="stable")[: _SLOTS - 2]])
    edges = (common[:, None] + (-0.5, 0.5)).ravel()
    slots = np.zeros(len(edges) + 2, np.int64)
    slots[1::2] = np.arange(1, len(common) + 2)
    return Candidate(feature, edges, slots, slots[steps_of(edges, codes)])


def fit_spread(
    predictions: Array, errors: Array, folds: Array, features: Iterable[Candidate], *, grows: bool
) -> tuple[Spread, Array]:
    """The spread, and these rows' own. `predictions` ascend; if `grows`, errors may with them."""
    roots = np.sqrt(np.abs(errors))
    spread = Spread(*(_power_law(predictions, roots) if grows else (0.0, 1.0)), [])
    fitted = np.sqrt(spread.growth(predictions))
    candidates = [of_numbers(PREDICTION, predictions), *features] if roots.any() else []
    while candidates and len(spread.factors) < _MOST_FACTORS:
        ratios = roots / fitted
        excess = ratios / ratios.mean() - 1
        cells = [folds * _SLOTS + each.of_rows for each in candidates]
        shape = len(cells), N_FOLDS, _SLOTS
        counts, sums = (
            np.reshape([np.bincount(own, added, N_FOLDS * _SLOTS) for own in cells], shape)
            for added in (None, excess)
        )
        all_counts, all_sums = counts.sum(1, keepdims=True), sums.sum(1, keepdims=True)
        changes = (all_sums - sums) / (all_counts - counts + _PRIOR_ROWS)
        savings = (changes * (2 * sums - counts * changes)).sum(2)  # of squared error, by fold
        gains = savings.sum(1)
        is_clear = gains > _STANDARD_ERRORS * savings.std(1) * N_FOLDS**0.5
        if not is_clear.any():
            break
        best = int(np.argmax(gains * is_clear))
        feature, edges, slots, _ = candidates[best]
        values = 1 + all_sums[best, 0] / (all_counts[best, 0] + _PRIOR_ROWS)
        spread.factors.append(Factor(feature, edges, values[slots] ** 2))
        fitted *= 1 + changes[best].ravel()[cells[best]]
        candidates = [each for each, gain in zip(candidates, gains, strict=True) if gain > 0]
    return spread, fitted**2


def _power_law(predictions: Array, roots: Array) -> tuple[float, float]:
    """Errors of amounts and counts grow as a power of the prediction, also past those seen."""
    starts = len(roots) * np.arange(_STEPS) // _STEPS
    sizes = np.diff(starts, append=len(roots))
    x, y = (np.add.reduceat(values, starts) / sizes for values in (predictions, roots))
    is_positive = (x > 0) & (y > 0)
    x, y = np.log(x[is_positive]), 2 * np.log(y[is_positive])
    if len(x) < 2 or x[0] >= x[-1]:
        return 0.0, 1.0
    centred = x - x.mean()
    slope = (centred * y).sum() / (centred**2).sum()
    return float(np.clip(slope, 0, 1)), float(np.exp(x[0]) / 2)
