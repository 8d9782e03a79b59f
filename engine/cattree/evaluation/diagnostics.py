"""The few points that a report's charts need, stored with the model as plain lists."""

from typing import Any

import numpy as np

from cattree.data.reading import Examples
from cattree.data.target import Target
from cattree.losses.weighted_quantile import weighted_quantiles
from cattree.runtime.jit import Array
from cattree.scoring.classes import likeliest

_ROC_POINTS = 100
_ROC_CLASSES = 6
_CALIBRATION_BINS = 10
_ROWS_A_BIN = 15
_SCATTER_POINTS = 500

Scored = tuple[Examples, Array]


def diagnose(target: Target, held_out: Scored | None, validation: Scored | None) -> dict[str, Any]:
    """`rows` names the metrics that the charts go with, and is None if no rows were scored."""
    scored = held_out or validation
    if scored is None:
        return {"rows": None}
    (y, weights), answers = (scored[0].y, scored[0].weights), scored[1]
    rows = {"rows": "held_out" if held_out else "validation"}
    if target.classes is None:
        picked = np.unique(np.linspace(0, len(y) - 1, _SCATTER_POINTS).astype(int))
        given, predicted = scored[0].as_totals(answers)
        return rows | {
            "predicted": predicted[picked, 0].tolist(),
            "actual": given.y[picked].tolist(),
            "tenths": _by_tenths(answers[:, 0], y, weights, target.loss.average).tolist(),
        }

    if target.positive is None:
        totals = np.bincount(y.astype(int), weights)
        drawn = np.argsort(-totals, kind="stable")[:_ROC_CLASSES].tolist()
        claimed, came_true = answers.max(axis=1), likeliest(answers) == y
    else:
        drawn = [target.positive]
        claimed, came_true = answers[:, target.positive], y == target.positive
    drawn = [c for c in drawn if 0 < (y == c).sum() < len(y)]
    return rows | {
        "roc": [{"class": c, "points": _roc(y == c, answers[:, c], weights)} for c in drawn],
        "calibration": _by_tenths(claimed, came_true, weights, "mean").round(4).tolist(),
    }


def _roc(is_positive: Array, scores: Array, weights: Array) -> Any:
    """[false positive rate, true positive rate], at even steps along the curve."""
    rank = np.unique(-scores, return_inverse=True)[1]
    totals = [
        np.bincount(rank + 1, weights * side).cumsum() for side in (~is_positive, is_positive)
    ]
    points = np.column_stack([total / total[-1] for total in totals])
    ends = np.searchsorted(points.sum(axis=1), np.linspace(0, 2, _ROC_POINTS))
    return points[np.union1d(ends, (ends - 1).clip(0))].round(4).tolist()


def _by_tenths(claimed: Array, came_true: Array, weights: Array, average: str) -> Array:
    """[average prediction, average outcome, share of the weight], by tenths of the prediction.

    Few rows get fewer bins, and equal predictions share one.
    """
    n_bins = int(np.clip(len(claimed) // _ROWS_A_BIN, 2, _CALIBRATION_BINS))
    bins = np.searchsorted(np.quantile(claimed, np.arange(1, n_bins) / n_bins), claimed)
    bins = np.unique(bins, return_inverse=True)[1]
    totals = np.bincount(bins, weights)

    def by_bin(values: Array) -> Array:
        if average == "mean":
            return np.bincount(bins, weights * values) / totals
        each = (bins == at for at in range(len(totals)))
        return np.concatenate([weighted_quantiles(values[at], weights[at], [0.5]) for at in each])

    return np.column_stack([by_bin(claimed), by_bin(came_true), totals / totals.sum()])
