"""What the overview shows of a version's live drift."""

from typing import Any

from cattree_service.serving.loaded import Loaded

_LEAST_DRAWN, _MOST_DRAWN = 3, 7
_MOST_LISTED = 50


def drift_of(loaded: Loaded, counts: Any) -> dict[str, Any]:
    """The prediction and the worst columns are drawn, and the next worst are listed."""
    report = loaded.model.baseline.report(counts)
    by_column, of_prediction = loaded.model.baseline.bins(counts)
    n_drifted = sum(bool(column["drifted"]) for column in report.columns)
    n_drawn = min(max(n_drifted, _LEAST_DRAWN), _MOST_DRAWN)
    others = report.columns[n_drawn:]
    return {
        "version": loaded.version,
        "report": report,
        "n_drifted": n_drifted,
        "drawn": [(column, by_column[column["name"]]) for column in report.columns[:n_drawn]],
        "of_prediction": of_prediction,
        "listed": others[:_MOST_LISTED],
        "n_unlisted": len(others[_MOST_LISTED:]),
    }
