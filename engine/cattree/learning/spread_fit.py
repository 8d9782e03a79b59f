"""Learning from unseen rows' errors which rows have large ones.

Factors are added one at a time, each from the feature that helps most. They are fitted to the
square roots of the errors' sizes, on which a few huge errors weigh little. A row's own spread comes
from the other folds, so its error is no closer to it than a new row's will be.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np

from cattree.learning.spread_steps import N_SLOTS, Steps, of_predictions
from cattree.runtime.jit import Array
from cattree.scoring.spread import CONSTANT, Factor, Spread

N_FOLDS = 10
_PRIOR_ROWS = 30.0  # pull a factor towards 1
_FEWEST_FOR_FEATURES = 100  # rows
_MOST_FACTORS = 6
_LEAST_BEND = 0.3


def fit_spread(
    predictions: Array, errors: Array, folds: Array, features: Iterable[Steps], *, grows: bool
) -> tuple[Spread, Array]:
    """The spread, and these rows' own. If `grows`, errors may be in proportion to predictions."""
    roots = np.sqrt(np.abs(errors))
    if not roots.any():
        return CONSTANT, np.ones(len(roots))
    by_prediction = of_predictions(predictions)
    spread = _power_law(by_prediction, predictions, roots) if grows else CONSTANT
    fitted = np.sqrt(spread.growth(predictions))
    bend = _bend(by_prediction, _excess(roots, fitted))
    fitted *= bend[by_prediction.of_rows]
    factors = [by_prediction.factor(bend**2)]

    if len(roots) >= _FEWEST_FOR_FEATURES:
        factors += _chosen_factors([by_prediction, *features], folds, roots, fitted)
    return spread._replace(factors=factors), fitted**2


def _chosen_factors(
    candidates: list[Steps], folds: Array, roots: Array, fitted: Array
) -> Iterator[Factor]:
    """Each is multiplied into `fitted`. A feature that once fails to help is dropped."""
    # In standard errors. The more features there are, the likelier one is to help by chance.
    margin = math.sqrt(math.log(len(candidates) + 1))
    counts = _totals(candidates, folds)
    for _ in range(_MOST_FACTORS):
        sums = _totals(candidates, folds, _excess(roots, fitted))
        all_counts, all_sums = counts.sum(axis=1) + _PRIOR_ROWS, sums.sum(axis=1)
        changes = (all_sums[:, None] - sums) / (all_counts[:, None] - counts)
        by_fold = np.einsum("cfs,cfs->cf", changes, 2 * sums - counts * changes)
        gains = by_fold.sum(axis=1)  # the fall in squared error
        is_clear = gains > margin * by_fold.std(axis=1) * math.sqrt(N_FOLDS)
        if not is_clear.any():
            return
        best = candidates[at := int(np.argmax(gains * is_clear))]
        fitted *= 1 + changes[at, folds, best.of_rows]
        yield best.factor((1 + all_sums[at] / all_counts[at]) ** 2)
        candidates, counts = list(compress(candidates, gains > 0)), counts[gains > 0]


def _excess(roots: Array, fitted: Array) -> Array:
    """The share by which each root is above what has been fitted so far. Its mean is 0."""
    ratios = roots / fitted
    return np.asarray(ratios / ratios.mean() - 1)


def _totals(candidates: list[Steps], folds: Array, added: Array | None = None) -> Array:
    """The number of rows, or the sum of `added`: float64 [candidates, folds, slots]."""
    totals, firsts = np.empty((len(candidates), N_FOLDS * N_SLOTS)), folds * N_SLOTS
    for at, candidate in enumerate(candidates):
        totals[at] = np.bincount(firsts + candidate.of_rows, added, N_FOLDS * N_SLOTS)
    return totals.reshape(-1, N_FOLDS, N_SLOTS)


def _bend(by_prediction: Steps, excess: Array) -> Array:
    """A parabola over the steps. Extreme predictions err most, which few rows show only so."""
    counts, sums = (np.bincount(by_prediction.of_rows, own, N_SLOTS) for own in (None, excess))
    ranks = (2 * np.cumsum(counts) - counts) / len(excess) - 1
    terms = np.stack([np.ones(N_SLOTS), ranks, ranks**2 - 1 / 3])
    weights = np.linalg.solve((terms * counts) @ terms.T + _PRIOR_ROWS * np.eye(3), terms @ sums)
    return np.asarray(np.maximum(1 + weights @ terms, _LEAST_BEND))


def _power_law(by_prediction: Steps, predictions: Array, roots: Array) -> Spread:
    """Errors of amounts and counts grow as a power of the prediction, also past those seen."""
    counts = np.maximum(np.bincount(by_prediction.of_rows), 1)
    x, y = (np.bincount(by_prediction.of_rows, values) / counts for values in (predictions, roots))
    is_positive = (x > 0) & (y > 0)
    x, y = np.log(x[is_positive]), 2 * np.log(y[is_positive])
    if len(x) < 2 or x[0] >= x[-1]:
        return CONSTANT
    centred = x - x.mean()
    slope = (centred * y).sum() / (centred**2).sum()
    return Spread(float(np.clip(slope, 0, 1)), float(np.exp(x[0]) / 2), [])
