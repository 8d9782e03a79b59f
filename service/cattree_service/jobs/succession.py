"""Warnings about a new version that is unlike the one being served. It reads only summaries."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from cattree.errors import Notice
from cattree.internal.scores import METRIC_NAMES, number_text
from cattree.internal.tables import quote, quote_all

Summary = dict[str, Any]
_Finding = tuple[str | None, str]  # a column, and a sentence

_MOST_COLUMNS = 20
# Of the baseline's loss. Two nearly perfect models can differ by many times their errors.
_LEAST_WORSENING = 0.01


def unlike_served(new: Summary, served: Summary, version: int) -> list[dict[str, Any]]:
    """`served` is the summary of `version`, which answers requests that name no version."""
    subject = f"version {version}, which was being served"
    findings = list(_columns(new, served, subject))
    if len(findings) > _MOST_COLUMNS:
        rest = len(findings) - _MOST_COLUMNS
        more = f"Of the columns of {subject}, {rest:,} more have gone or changed their type."
        findings[_MOST_COLUMNS:] = [(None, more)]
    findings += _exposure(new, served, subject)
    findings += _target(new, served, subject) or [
        *_positive_class(new, served, subject),
        *_score(new, served, subject),
    ]
    return [asdict(Notice("unlike_previous_version", c, [], 0, text)) for c, text in findings]


def _columns(new: Summary, served: Summary, subject: str) -> Iterator[_Finding]:
    types = {column["name"]: column["type"] for column in new["columns"]}
    for column in served["columns"]:
        name, kind = column["name"], column["type"]
        if name not in types:
            yield name, f"Column {quote(name)} is no input here, but is one of {subject}."
        elif types[name] != kind:
            yield name, f"Column {quote(name)} is {types[name]} here, but {kind} in {subject}."


def _exposure(new: Summary, served: Summary, subject: str) -> Iterator[_Finding]:
    """Requests send it as they do an input, and it scales every prediction."""
    names = new.get("exposure"), served.get("exposure")  # Release 0.1.0 had none.
    if names[0] != names[1]:
        here, there = ("none" if name is None else f"column {quote(name)}" for name in names)
        column = names[0] if names[1] is None else names[1]
        yield column, f"The exposure is {here} here, but {there} in {subject}."


def _target(new: Summary, served: Summary, subject: str) -> list[_Finding]:
    """With any of these changes, the two scores cannot be compared."""
    name = new["target"]
    if (name, new["task"]) != (served["target"], served["task"]):
        here, there = (f"{quote(each['target'])} by {each['task']}" for each in (new, served))
        return [(name, f"This version predicts {here}, but {subject}, predicts {there}.")]
    # As JSON, so that true, 1 and "true" differ, as they would in a caller's answers.
    classes, before = ({json.dumps(c): c for c in each["classes"] or ()} for each in (new, served))
    changes = [
        f"{change}: {quote_all([labels[key] for key in labels if key not in others])}."
        for change, labels, others in (("New", classes, before), ("Gone", before, classes))
        if labels.keys() - others.keys()
    ]
    if changes:
        return [(name, f"The classes differ from those of {subject}. {' '.join(changes)}")]
    return []


def _positive_class(new: Summary, served: Summary, subject: str) -> Iterator[_Finding]:
    here, there = new["positive_class"], served["positive_class"]
    if here != there:
        message = f"The positive class is {quote(here)} here, but {quote(there)} in {subject}, "
        yield new["target"], message + "so a threshold has the opposite meaning."


def _score(new: Summary, served: Summary, subject: str) -> Iterator[_Finding]:
    scores, before = new["metrics"]["held_out"], served["metrics"]["held_out"]
    if not scores or not before:
        return
    if new["classes"]:
        metrics = ["brier"]
    elif _loss_of(new) == _loss_of(served):
        metrics = [next(name for name in ("deviance", "pinball", "rmse") if name in scores)]
    else:
        metrics = ["rmse", "mae"]  # A change of loss may fairly trade one for the other.
    if not all(_is_clearly_worse(metric, scores, before) for metric in metrics):
        return
    now, then = (number_text(each[metrics[0]], 3) for each in (scores, before))
    message = (
        f"The held-out score is clearly worse than that of {subject}: "
        f"{METRIC_NAMES[metrics[0]]} is {now}, against {then}."
    )
    if scores["split"] != (split := before.get("split", "random")):
        message += f" Its split was {split} and is now {scores['split']}, which may be the cause."
    yield None, f"{message} POST /compare scores both versions on the same rows."


def _loss_of(summary: Summary) -> tuple[Any, ...]:
    params = summary["params"]
    levels = sorted(params.get("quantiles") or ())
    return (levels,) if levels else (params.get("loss") or "squared", params.get("tweedie_power"))


def _is_clearly_worse(metric: str, scores: Summary, before: Summary) -> bool:
    """By more than both scores' 95% margins together, as they were measured on different rows."""
    margin, earlier_margin = _margin(metric, scores), _margin(metric, before)
    if margin is None or before.get(metric) is None:
        return False
    if earlier_margin is None:  # Release 0.1.0 kept no intervals.
        earlier_margin = margin * math.sqrt(scores["rows"] / before["rows"])
    least = max(margin + earlier_margin, _LEAST_WORSENING * scores["baseline"][metric])
    return bool(scores[metric] - before[metric] > least)


def _margin(metric: str, scores: Summary) -> float | None:
    """Student's t times the standard error. A loss's interval spreads that on a log scale."""
    if not (interval := scores.get("intervals", {}).get(metric)):
        return None
    return float(scores[metric] * math.log(scores[metric] / interval[0])) if interval[0] else 0.0
