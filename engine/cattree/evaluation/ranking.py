"""The metrics that depend only on how scores order the rows: AUC and average precision."""

import numpy as np

from cattree.runtime.jit import Array


class Ranking:
    """One class against the rest, sorted once from the highest score down."""

    def __init__(self, is_positive: Array, scores: Array) -> None:
        keys = -scores
        order = np.argsort(keys, kind="stable")
        self._positives, self._negatives = order[is_positive[order]], order[~is_positive[order]]
        of_positives, of_negatives = keys[self._positives], keys[self._negatives]
        # For each positive row, how many rows score higher, or at least as high.
        self._negatives_above = np.searchsorted(of_negatives, of_positives, "left")
        self._negatives_reached = np.searchsorted(of_negatives, of_positives, "right")
        self._positives_reached = np.searchsorted(of_positives, of_positives, "right")

    def metrics(self, weights: Array) -> tuple[Array, Array]:
        """AUC and average precision for each row of `weights` [weightings, rows], or NaN."""
        of_positives = weights[:, self._positives]
        false_positives = _running_totals(weights[:, self._negatives])
        hits = _running_totals(of_positives)[:, self._positives_reached]
        above = false_positives[:, self._negatives_above]
        reached = false_positives[:, self._negatives_reached]
        with np.errstate(invalid="ignore"):
            outranked = 1 - (above + reached) / (2 * false_positives[:, -1:])  # a tie counts half
            precision = np.where(of_positives > 0, hits / (hits + reached), 0)
            total = of_positives.sum(axis=1)
            return (
                (of_positives * outranked).sum(axis=1) / total,
                (of_positives * precision).sum(axis=1) / total,
            )


def _running_totals(weights: Array) -> Array:
    """Column i is the sum of the first i columns."""
    totals = np.zeros((len(weights), weights.shape[1] + 1))
    np.cumsum(weights, axis=1, out=totals[:, 1:])
    return totals
