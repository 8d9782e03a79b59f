"""The held-out scores of versions, side by side."""

from cattree.results import Scores


def main_metric(scores: Scores | None) -> str | None:
    """The one that the report compares with the baseline's."""
    names = ("accuracy", "deviance", "pinball", "rmse")
    return next((name for name in names if name in (scores or {})), None)
