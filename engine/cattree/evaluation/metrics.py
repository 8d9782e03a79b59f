"""Scores of predictions against the truth."""

from typing import cast

import numpy as np

from cattree.data.reading import Examples
from cattree.data.target import Target
from cattree.evaluation.ranking import Ranking
from cattree.losses.loss import Loss
from cattree.results import AtThreshold, EvaluationScores, Scores
from cattree.runtime.jit import Array
from cattree.scoring.classes import likeliest

_EPSILON = float(np.finfo(np.float64).eps)
_THRESHOLDS = np.arange(101) / 100

Metrics = dict[str, Array]
"""Each metric's value under each weighting of the rows. NaN or infinite where it is undefined."""


def chosen_classes(probabilities: Array, positive: int | None, threshold: float | None) -> Array:
    if threshold is None or positive is None:
        return likeliest(probabilities)
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)


class RegressionErrors:
    def __init__(self, loss: Loss, examples: Examples, predicted: Array) -> None:
        y, errors = examples.y, predicted[:, 0] - examples.y
        self._squared, self._metric = errors**2, loss.metric
        self.judged = loss.row_metrics(y, predicted)
        self._absolute = np.abs(errors)
        self.covered = y <= loss.quantiles(predicted).T  # [levels, rows]
        # Centred, so that a variance loses no digits to a large mean.
        self._centred = y - (np.average(y, weights=examples.weights) if np.ptp(y) else y)

    def metrics(self, weights: Array) -> Metrics:
        """`weights` is [weightings, rows]."""
        by_row = (self._squared, self._absolute, self._centred, self._centred**2)
        squared, absolute, centre, spread = weighted_means(weights, *by_row)
        with np.errstate(divide="ignore", invalid="ignore"):
            r2 = 1 - squared / (spread - centre**2)
        own = {self._metric: weighted_means(weights, self.judged)[0]} if self._metric else {}
        return own | {"rmse": np.sqrt(squared), "mae": absolute, "r2": r2}

    def metric(self, name: str, weights: Array) -> Array:
        """One of the losses among `metrics`."""
        by_row = {"rmse": self._squared, "mae": self._absolute}.get(name, self.judged)
        (mean,) = weighted_means(weights, by_row)
        return np.sqrt(mean) if name == "rmse" else mean


class ClassificationErrors:
    def __init__(
        self, target: Target, examples: Examples, predicted: Array, chosen: Array | None
    ) -> None:
        self.labels = labels = examples.y.astype(np.int64)
        self.chosen = likeliest(predicted) if chosen is None else chosen
        of_truth = predicted[np.arange(len(labels)), labels]
        self.judged = (predicted**2).sum(axis=1) - 2 * of_truth + 1
        self._log_losses = -np.log(of_truth.clip(_EPSILON, 1))
        self._positive = target.positive
        ranked = np.unique(labels) if target.positive is None else [target.positive]
        self._rankings = [Ranking(labels == c, predicted[:, c]) for c in ranked]

    def metrics(self, weights: Array) -> Metrics:
        """`weights` is [weightings, rows]."""
        by_row = (self.chosen == self.labels, self._log_losses, self.judged)
        accuracy, log_loss, brier = weighted_means(weights, *by_row)
        areas, precisions = zip(*(each.metrics(weights) for each in self._rankings), strict=True)
        metrics = {"accuracy": accuracy, "log_loss": log_loss, "brier": brier}
        metrics["auc"] = _mean_where_defined(np.array(areas))
        if self._positive is not None:
            is_flagged, is_positive = self.chosen == self._positive, self.labels == self._positive
            by_row = (is_flagged & is_positive, is_flagged, is_positive)
            hits, flagged, positives = weighted_means(weights, *by_row)
            with np.errstate(invalid="ignore"):
                metrics |= {"precision": hits / flagged, "recall": hits / positives}
            metrics["average_precision"] = precisions[0]
        return metrics

    def metric(self, name: str, weights: Array) -> Array:
        """One of the losses among `metrics`."""
        return weighted_means(weights, self._log_losses if name == "log_loss" else self.judged)[0]

    def rows_behind(self, metric: str) -> Array:
        """Flags the rows whose number limits how well a share such as recall is known."""
        if metric == "accuracy" or self._positive is None:
            return np.ones(len(self.labels), bool)
        is_positive = (self.chosen if metric == "precision" else self.labels) == self._positive
        is_rarer = metric != "auc" or is_positive.mean() <= 0.5
        return np.asarray(is_positive if is_rarer else ~is_positive)


Errors = RegressionErrors | ClassificationErrors
"""What the metrics need of each row, so that the rows can be weighted in many ways.

`judged` is the error by which a fit is compared with a constant.
"""


def errors_of(
    target: Target, examples: Examples, predicted: Array, chosen: Array | None = None
) -> Errors:
    """`predicted` is what `Predictor.predict` gives, as totals if there is an exposure.

    `chosen` has the predicted classes, which by default are the likeliest.
    """
    if target.classes is None:
        return RegressionErrors(target.loss, examples, predicted)
    return ClassificationErrors(target, examples, predicted, chosen)


def scores_of(target: Target, examples: Examples, predicted: Array) -> Scores:
    examples, predicted = examples.as_totals(predicted)
    return scores_from(target, examples, errors_of(target, examples, predicted))


def scores_from(target: Target, examples: Examples, errors: Errors) -> Scores:
    metrics = errors.metrics(examples.weights[None])
    figures = {name: float(x) if np.isfinite(x) else None for name, (x,) in metrics.items()}
    scores = cast(Scores, {"rows": len(examples.y), **figures})
    if isinstance(errors, ClassificationErrors):
        n_classes = len(target.classes or ())
        cells = errors.labels * n_classes + errors.chosen
        confusion: Array = np.bincount(cells, examples.weights, n_classes**2)
        scores["confusion"] = confusion.reshape(n_classes, n_classes).tolist()
    elif len(errors.covered):
        scores["coverage"] = np.average(errors.covered, 1, examples.weights).tolist()
    return scores


def evaluation_scores(
    target: Target, examples: Examples, predicted: Array, threshold: float | None
) -> EvaluationScores:
    examples, predicted = examples.as_totals(predicted)
    chosen = None if threshold is None else chosen_classes(predicted, target.positive, threshold)
    errors = errors_of(target, examples, predicted, chosen)
    return evaluation_from(target, examples, predicted, errors)


def evaluation_from(
    target: Target, examples: Examples, predicted: Array, errors: Errors
) -> EvaluationScores:
    scores = cast(EvaluationScores, scores_from(target, examples, errors))
    if (positive := target.positive) is not None:
        is_positive = examples.y == positive
        scores["by_threshold"] = _by_threshold(
            is_positive, predicted[:, positive], examples.weights
        )
    return scores


def weighted_means(weights: Array, *by_row: Array) -> list[Array]:
    # Not a matrix product, whose rounding would depend on the number of BLAS threads.
    totals = weights.sum(axis=1)
    return [(weights * values).sum(axis=1) / totals for values in by_row]


def _mean_where_defined(by_class: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(by_class, axis=0) / np.isfinite(by_class).sum(axis=0))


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
