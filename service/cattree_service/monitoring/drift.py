"""Drift reports as metrics. A column's name is a user's text, and a model may have thousands."""

from collections.abc import Mapping
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric

from cattree.results import Drift

MOST_COLUMNS = 10
_LONGEST_NAME = 100


class Window(NamedTuple):
    model: str
    version: int
    hours: int


def drift_families(reports: Mapping[Window, Drift]) -> list[Metric]:
    rows = _gauge("rows", "Rows predicted in the window, by all replicas.")
    columns = _gauge("columns", "Columns that have drifted.")
    score = _gauge("score", "Population stability index of the worst columns.", "column")
    prediction = _gauge("prediction_score", "Population stability index of the predictions.")
    moved = _gauge("prediction_drifted", "1 if the predictions have drifted.")
    for window, report in reports.items():
        labels = list(map(str, window))
        rows.add_metric(labels, report.rows)
        # Too few rows for a verdict give scores that are mostly chance.
        if judged := [each for each in report.columns if each["drifted"] is not None]:
            columns.add_metric(labels, sum(bool(each["drifted"]) for each in judged))
        # Of two names that are cut to the same label, the worse stays.
        worst = {_label(each["name"]): each["score"] for each in judged[:MOST_COLUMNS][::-1]}
        for name, value in worst.items():
            score.add_metric([*labels, name], value or 0)
        if (has_drifted := report.prediction["drifted"]) is not None:
            prediction.add_metric(labels, report.prediction["score"] or 0)
            moved.add_metric(labels, has_drifted)
    return [rows, columns, score, prediction, moved]


def _gauge(name: str, meaning: str, *more_labels: str) -> GaugeMetricFamily:
    labels = [*Window._fields, *more_labels]
    return GaugeMetricFamily(f"cattree_drift_{name}", meaning, labels=labels)


def _label(name: str) -> str:
    """The format escapes a line feed, but no other control character, and needs valid UTF-8."""
    return "".join(c if c.isprintable() else "?" for c in name[:_LONGEST_NAME])
