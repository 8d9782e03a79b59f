"""Turns any table that the engine reads into JSON rows that mean the same."""

import json
from collections.abc import Sequence
from typing import Any

from cattree.internal.tables import as_table, by_row
from cattree_service.tables.json_values import json_value


def to_rows(data: Any) -> Sequence[Any]:
    if isinstance(data, list | tuple):
        return data
    table = as_table(data)
    columns = [by_row(table.column(name)) for name in table.names]
    return [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]


def to_json(body: dict[str, Any]) -> bytes:
    # Not orjson, which writes an infinity as null and so would turn an error into a missing value.
    return json.dumps(body, default=json_value, separators=(",", ":")).encode()
