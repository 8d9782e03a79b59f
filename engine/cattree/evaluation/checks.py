"""Warnings that a score may not hold where the model is used. None of them changes the model."""

import numpy as np

from cattree.data.reading import TrainingSet
from cattree.data.report import notice
from cattree.errors import Notice
from cattree.evaluation.association import TargetSample
from cattree.evaluation.column_checks import ColumnChecks
from cattree.evaluation.held_out import Measurement
from cattree.params import TrainOptions

_FEWEST_ROWS = 30
_LEAST_GAIN = 0.001  # over the baseline, that the message calls one
_NAMES = {"pinball": "pinball loss"}
_UNITS = {"random": "rows", "time": "times", "group": "groups", "time_and_group": "times or groups"}


def score_warnings(
    table: TrainingSet,
    options: TrainOptions,
    importances: dict[str, float],
    measurement: Measurement | None,
    random: np.random.Generator,
) -> list[Notice]:
    y = table.examples.y
    has_nothing_to_learn = any(found.code == "constant_columns" for found in table.warnings)
    if len(y) < _FEWEST_ROWS or has_nothing_to_learn or not np.ptp(y):
        return []
    sample = TargetSample.draw(y, random, is_classes=table.target.classes is not None)
    checks = ColumnChecks(table, options, importances, sample)
    if measurement is None:
        return checks.warnings(None)
    return checks.warnings(measurement.explained) + _no_better_than_constant(
        table, measurement, options
    )


def _no_better_than_constant(
    table: TrainingSet, measurement: Measurement, options: TrainOptions
) -> list[Notice]:
    scores = measurement.scores
    # Balanced class weights shift the probabilities on purpose, so only their order is judged.
    if options.params.class_weight is None:
        name, key = ("RMSE", "rmse") if "rmse" in scores else ("Brier score", "brier")
        if loss_metric := table.target.loss.metric:
            name, key = _NAMES.get(loss_metric, loss_metric), loss_metric
        is_better, is_ahead = measurement.beats_baseline, measurement.explained > _LEAST_GAIN
    else:
        name, key, interval = "AUC", "auc", scores["intervals"]["auc"]
        is_better = interval is None or interval[0] > 0.5
        is_ahead = (scores["auc"] or 0) > 0.5 + _LEAST_GAIN
    own, of_baseline = scores.get(key), scores["baseline"].get(key)
    if is_better or own is None or of_baseline is None:  # A deviance can overflow.
        return []
    units = _UNITS[scores["split"]]
    verdict = (
        f"The model is ahead, but with so few {units} held out that could be chance."
        if is_ahead
        else f"The columns may say little about the target, or there may be too few {units}."
    )
    message = (
        f"On {scores['rows']:,} held-out rows the model's {name} is {own:.4g}, which is not "
        f"clearly better than the {of_baseline:.4g} of giving every row the same answer. {verdict}"
    )
    return [notice("no_better_than_constant", None, message)]
