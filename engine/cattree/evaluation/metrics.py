"""Scores of predictions against the truth."""

from typing import cast

import numpy as np

from cattree.data.reading import Examples
from cattree.data.target import Target
from cattree.results import AtThreshold, EvaluationScores, Scores
from cattree.runtime.jit import Array
from cattree.scoring.classes import likeliest

_EPSILON = float(np.finfo(np.float64).eps)
_THRESHOLDS = np.arange(101) / 100


def chosen_classes(probabilities: Array, positive: int | None, threshold: float | None) -> Array:
    if threshold is None or positive is None:
        return likeliest(probabilities)
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)


def evaluation_scores(
    target: Target, examples: Examples, predicted: Array, threshold: float | None
) -> EvaluationScores:
    scores = cast(EvaluationScores, scores_of(target, examples, predicted, threshold))
    if (positive := target.positive) is not None:
        is_positive = examples.y == positive
        scores["by_threshold"] = _by_threshold(
            is_positive, predicted[:, positive], examples.weights
        )
    return scores


def scores_of(
    target: Target, examples: Examples, predicted: Array, threshold: float | None = None
) -> Scores:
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
            "r2": float(1 - squared / spread) if np.ptp(y) and spread else None,
        }
    labels, n_classes = y.astype(np.int64), len(target.classes)
    of_truth = predicted[np.arange(len(y)), labels]
    cells = labels * n_classes + chosen_classes(predicted, target.positive, threshold)
    confusion: Array = np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)
    present = np.unique(labels)
    ranked = present if target.positive is None else [target.positive]
    areas = [_auc(labels == c, predicted[:, c], weights) for c in ranked]
    scores: Scores = {
        "rows": len(y),
        "accuracy": float(confusion.trace() / confusion.sum()),
        "log_loss": float(np.average(-np.log(of_truth.clip(_EPSILON, 1)), weights=weights)),
        "brier": float(np.average((predicted**2).sum(axis=1) - 2 * of_truth + 1, weights=weights)),
        "auc": float(np.mean(areas)) if len(present) > 1 else None,
        "confusion": confusion.tolist(),
    }
    if (positive := target.positive) is not None:
        hits = confusion[positive, positive]
        scores["precision"] = _ratio(hits, confusion[:, positive].sum())
        scores["recall"] = _ratio(hits, confusion[positive].sum())
    return scores


def _by_threshold(is_positive: Array, scores: Array, weights: Array) -> list[AtThreshold]:
    highest_passed = np.searchsorted(_THRESHOLDS, scores, "right") - 1
    flagged, hits = (
        np.bincount(highest_passed, counted, len(_THRESHOLDS))[::-1].cumsum()[::-1]
        for counted in (weights, weights * is_positive)
    )
    return [
        {"threshold": cut, "precision": _ratio(hit, total), "recall": _ratio(hit, hits[0])}
        for cut, hit, total in zip(_THRESHOLDS.tolist(), hits, flagged, strict=True)
    ]


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _auc(is_positive: Array, scores: Array, weights: Array) -> float:
    rank = np.unique(scores, return_inverse=True)[1]
    positives = np.bincount(rank, weights * is_positive)
    negatives = np.bincount(rank, weights * ~is_positive)
    ordered_pairs = (positives * (np.cumsum(negatives) - negatives / 2)).sum()
    return _ratio(ordered_pairs, positives.sum() * negatives.sum()) or 0.0
