"""A held-out score in words, for the report, the command line and `describe`."""

from collections.abc import Sequence

from cattree.explain.wording import counted, number_text
from cattree.results import HeldOutScores, Scores, SplitMethod

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "precision": "Precision",
    "recall": "Recall",
    "deviance": "Deviance",
    "pinball": "Pinball loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}

_SPLITS: dict[SplitMethod, str] = {
    "random": "They were chosen at random, so the score holds for more rows like these.",
    "time": "They are later than the rows that it learned from, so the score is a forecast's.",
    "group": "They are of other groups than it learned from, so the score holds for new groups.",
    "time_and_group": (
        "They are later than the rows that it learned from, and of other groups, so the score is "
        "that of a forecast for new groups."
    ),
}


def interval_text(scores: HeldOutScores, metric: str, digits: int = 3) -> str | None:
    interval = scores.get("intervals", {}).get(metric)
    return " to ".join(number_text(end, digits) for end in interval) if interval else None


def coverage_text(scores: Scores, levels: Sequence[float]) -> str:
    by_level = zip(levels, scores["coverage"], strict=True)
    shares = ", ".join(f"{share:.1%} at level {level}" for level, share in by_level)
    return f"The share of targets at or below the quantile is {shares}."


def held_out_text(scores: HeldOutScores) -> str:
    """Which rows were scored, and how the main metric compares with the baseline's."""
    rows = counted(scores["rows"], "held-out row")
    measured = f"Measured on {rows}, which the measured fit never saw."
    if "split" not in scores:  # as in a model of release 0.1.0
        return measured
    baseline = scores["baseline"]
    if "deviance" in scores:
        metric, constant = "deviance", "best constant"
        pair = scores["deviance"], baseline["deviance"]
    elif "pinball" in scores:
        metric, constant = "pinball", "quantiles of all the rows"
        pair = scores["pinball"], baseline["pinball"]
    elif "rmse" in scores:
        metric, constant, pair = "rmse", "mean", (scores["rmse"], baseline["rmse"])
    else:
        metric, constant = "accuracy", "commonest class"
        pair = scores["accuracy"], baseline["accuracy"]
    own, of_baseline = (number_text(value, 3) for value in pair)
    if interval := interval_text(scores, metric):
        own += f" (95% interval {interval})"
    return (
        f"{measured} {_SPLITS[scores['split']]} {METRIC_NAMES[metric]} is {own}, against a "
        f"baseline of {of_baseline} from always answering the {constant}."
    )
