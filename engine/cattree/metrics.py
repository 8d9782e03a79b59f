"""Scores of predictions against the truth."""

import numpy as np

from cattree.data.reading import Examples
from cattree.data.target import Target
from cattree.jit import Array
from cattree.predictor import likeliest
from cattree.results import Scores

_EPSILON = float(np.finfo(np.float64).eps)


def scores_of(target: Target, examples: Examples, predicted: Array) -> Scores:
    """`predicted` is what `Predictor.predict` gives."""
    y, weights = examples.y, examples.weights
    if target.classes is None:
        errors = predicted[:, 0] - y
        squared = np.average(errors**2, weights=weights)
        spread = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        return {
            "rows": len(y),
            "rmse": float(np.sqrt(squared)),
            "mae": float(np.average(np.abs(errors), weights=weights)),
            "r2": float(1 - squared / spread) if np.ptp(y) else None,
        }
    labels, n_classes = y.astype(np.int64), len(target.classes)
    of_truth = predicted[np.arange(len(y)), labels]
    cells = labels * n_classes + likeliest(predicted)
    confusion = np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)
    areas = [_auc(labels == c, predicted[:, c], weights) for c in np.unique(labels)]
    scores: Scores = {
        "rows": len(y),
        "accuracy": float(confusion.trace() / confusion.sum()),
        "log_loss": float(np.average(-np.log(of_truth.clip(_EPSILON, 1)), weights=weights)),
        "brier": float(np.average((predicted**2).sum(axis=1) - 2 * of_truth + 1, weights=weights)),
        "auc": float(np.mean(areas)) if len(areas) > 1 else None,
        "confusion": confusion.tolist(),
    }
    if (positive := target.positive) is not None:
        hits = confusion[positive, positive]
        scores["precision"] = _ratio(hits, confusion[:, positive].sum())
        scores["recall"] = _ratio(hits, confusion[positive].sum())
    return scores


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _auc(is_positive: Array, scores: Array, weights: Array) -> float:
    rank = np.unique(scores, return_inverse=True)[1]
    positives = np.bincount(rank, weights * is_positive)
    negatives = np.bincount(rank, weights * ~is_positive)
    ordered_pairs = (positives * (np.cumsum(negatives) - negatives / 2)).sum()
    return _ratio(ordered_pairs, positives.sum() * negatives.sum()) or 0.0
