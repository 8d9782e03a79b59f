"""The held-out scores of versions, side by side."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from cattree.internal.scores import METRIC_NAMES
from cattree_service.store.models import Version
from cattree_service.web.charts import Axis

# In this order, a version's first metric is the one that its report compares with the baseline's.
_METRICS = ("accuracy", "log_loss", "deviance", "pinball", "rmse", "mae")
_SIDE_BY_SIDE = 2


class Mark(NamedTuple):
    """A score in words, and where it and its interval lie, as shares of the column's width."""

    value: str
    interval: str | None
    at: float
    low: float
    high: float


def main_metric(scores: dict[str, Any] | None) -> str | None:
    return next((name for name in _METRICS if name in (scores or {})), None)


def compare_scores(versions: Sequence[Version], serving: int) -> dict[str, dict[int, Mark]]:
    """By a metric's name and a version's number. Only scores of one target share a scale."""
    measured = [each for each in versions if _scores(each)]
    if not measured:
        return {}
    first = next((each for each in measured if each.number == serving), measured[0])
    alike = {each.number: _scores(each) for each in measured if _goal(each) == _goal(first)}
    metrics = [name for name in _METRICS if name in _scores(first)][:_SIDE_BY_SIDE]
    return {METRIC_NAMES[metric]: _marks(metric, alike) for metric in metrics}


def _scores(version: Version) -> dict[str, Any]:
    return version.summary["metrics"]["held_out"] or {}


def _goal(version: Version) -> tuple[Any, ...]:
    """Deviance and pinball loss mean something else under another loss."""
    summary, scores = version.summary, _scores(version)
    params = summary["params"]
    loss = [params.get(name) for name in ("loss", "tweedie_power", "quantiles")]
    is_by_loss = "deviance" in scores or "pinball" in scores
    return summary["target"], summary["task"], loss if is_by_loss else None


def _marks(metric: str, by_version: dict[int, dict[str, Any]]) -> dict[int, Mark]:
    """Release 0.1.0 stored no intervals."""
    figures = {
        number: [scores[metric], *(scores.get("intervals", {}).get(metric) or ())]
        for number, scores in by_version.items()
        if scores.get(metric) is not None
    }
    if not figures:
        return {}
    everything = [each for own in figures.values() for each in own]
    axis, largest = Axis.around(metric, everything), max(map(abs, everything))
    places = max(0, 2 - math.floor(math.log10(largest or 1)))
    form = f",.{places}f" if 1e-6 < largest < 1e12 else ".3g"
    return {
        number: Mark(
            format(value, form),
            " to ".join(format(end, form) for end in ends) or None,
            *map(axis.share, [value, *(ends or [value, value])]),
        )
        for number, (value, *ends) in figures.items()
    }
