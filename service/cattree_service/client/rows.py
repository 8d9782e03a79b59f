"""Turns any table that the engine reads into JSON rows that mean the same."""

import json
from collections.abc import Sequence
from typing import Any

from cattree.internal.tables import Table, as_table, to_cells
from cattree_service.tables.sources import json_value


def to_rows(data: Any) -> Sequence[Any]:
    if isinstance(data, list | tuple):
        return data
    table = as_table(data)
    columns = [_values(table, name) for name in table.names]
    return [dict(zip(table.names, row, strict=True)) for row in zip(*columns, strict=True)]


def to_json(body: dict[str, Any]) -> bytes:
    # Not orjson, which writes an infinity as null and so would turn an error into a missing value.
    return json.dumps(body, default=json_value, separators=(",", ":")).encode()


def _values(table: Table, name: str) -> list[Any]:
    column = to_cells(table.column(name)).distinct()
    values = [*map(json_value, column.values), None]  # A missing value's index is -1.
    return [values[position] for position in column.index.tolist()]
