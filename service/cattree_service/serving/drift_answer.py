"""The answer of both routes that measure drift."""

from typing import Any

from cattree.results import ColumnDrift, Drift
from cattree_service.serving.scoring import ModelAnswer


class DriftAnswer(ModelAnswer):
    """`columns` has each input column, the worst first. `prediction` is named after the target."""

    rows: int
    columns: list[ColumnDrift]
    prediction: ColumnDrift


def drift_fields(report: Drift) -> dict[str, Any]:
    """Those beside `model` and `version`."""
    return {
        "rows": report.rows,
        "columns": report.columns,
        "prediction": report.prediction,
        "warnings": report.warnings,
    }
