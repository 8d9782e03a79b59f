"""What is recorded of a scored part, and of a whole batch."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

from cattree.errors import Notice
from cattree.internal.tables import LISTED_ROWS
from cattree_service.results.files import common_schema


def summary_of(rows: int, skipped: int, warnings: Iterable[Notice], schema: str) -> dict[str, Any]:
    listed = list(map(asdict, warnings))
    return {"rows": rows, "skipped_rows": skipped, "warnings": listed, "schema": schema}


def summarise_parts(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return summary_of(
        sum(part["rows"] for part in parts),
        sum(part["skipped_rows"] for part in parts),
        merge_warnings(Notice(**each) for part in parts for each in part["warnings"]),
        common_schema(part["schema"] for part in parts),
    )


def merge_warnings(warnings: Iterable[Notice]) -> list[Notice]:
    """One for each code and column, with the first one's message."""
    merged: dict[tuple[str, str | None], Notice] = {}
    for each in warnings:
        known = merged.setdefault((each.code, each.column), each)
        if known is not each:
            rows, count = [*known.rows, *each.rows][:LISTED_ROWS], known.count + each.count
            merged[each.code, each.column] = replace(known, rows=rows, count=count)
    return list(merged.values())
