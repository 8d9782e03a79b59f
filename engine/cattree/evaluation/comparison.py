"""Two models' answers to the same labelled rows: which has the lower loss, beyond chance."""

import math
from typing import NamedTuple

import numpy as np

from cattree.data.reading import Examples
from cattree.data.target import Target
from cattree.evaluation import jackknife
from cattree.evaluation.metrics import Errors, Metrics, errors_of, evaluation_from
from cattree.losses.loss import Loss
from cattree.results import EvaluationScores, LossDifference
from cattree.runtime.jit import Array

_FEWEST_ROWS = 10  # a few equal differences would seem to have no spread
_ROUNDING = 1e-9  # models that answer alike may differ by this share of their loss


class Answered(NamedTuple):
    """One model's answers, in the classes that the two models have between them."""

    target: Target
    answers: Array  # [rows, outputs], as totals if there is an exposure
    chosen: Array | None  # int64 [rows]: the predicted class

    def errors(self, rows: Examples) -> Errors:
        return errors_of(self.target, rows, self.answers, self.chosen)


class Comparison(NamedTuple):
    metrics: list[EvaluationScores]
    difference: LossDifference
    changed: int
    mean_change: float
    better: int | None  # 0 for the first model, and 1 for the second


def is_same_loss(first: Loss, second: Loss) -> bool:
    def settings(loss: Loss) -> object:
        return type(loss), loss.levels, getattr(loss, "power", None)

    return settings(first) == settings(second)


def judging_metric(first: Target, second: Target) -> str:
    """The Brier score stays finite for a class that one model rules out, as log loss does not."""
    if first.classes is not None:
        return "brier"
    if is_same_loss(first.loss, second.loss):
        return first.loss.metric or "rmse"
    return "mae" if first.loss.average == second.loss.average == "median" else "rmse"


def compare_answers(rows: Examples, first: Answered, second: Answered) -> Comparison:
    """`rows` need no codes. With groups or times, they are resampled by those."""
    sides, metric = (first, second), judging_metric(first.target, second.target)
    errors = [side.errors(rows) for side in sides]
    before, after = (float(each.metric(metric, rows.weights[None])[0]) for each in errors)

    def difference(weights: Array) -> Metrics:
        return {metric: errors[1].metric(metric, weights) - errors[0].metric(metric, weights)}

    # A fixed seed, so that the same request gets the same answer.
    resamplings = jackknife.of_table(rows, np.random.default_rng(0))
    margins = [each.t * each.standard_errors(difference)[metric] for each in resamplings]
    value, interval, better = after - before, None, None
    if len(rows.y) >= _FEWEST_ROWS and margins and all(map(math.isfinite, margins)):
        margin = max(margins)
        interval = [value - margin, value + margin]
        if abs(value) > margin + _ROUNDING * before:
            better = int(value < 0)
    blocks = jackknife.split_method(rows)
    return Comparison(
        [evaluation_from(s.target, rows, s.answers, e) for s, e in zip(sides, errors, strict=True)],
        {"metric": metric, "value": value, "interval": interval, "blocks": blocks},
        *_changes(first, second),
        better,
    )


def _changes(first: Answered, second: Answered) -> tuple[int, float]:
    """How many predictions differ, and the mean distance between values or probabilities."""
    if first.chosen is None:
        old, new = first.answers[:, 0], second.answers[:, 0]
        is_changed, distances = ~np.isclose(old, new, _ROUNDING, 0), np.abs(new - old)
    else:
        is_changed = first.chosen != second.chosen
        distances = np.abs(second.answers - first.answers).sum(axis=1) / 2
    return int(np.count_nonzero(is_changed)), float(distances.mean())
