"""Parquet files."""

import glob
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import duckdb

from cattree.internal.tables import pandas_index_columns, refuse_repeats
from cattree_service.tables import duck
from cattree_service.tables.batches import Batch, batch_rows, check_columns, unreadable

# How a value is selected, where DuckDB's own conversion to Python would change it or fail.
_SELECTIONS = {
    "FLOAT": "{}::VARCHAR::DOUBLE",  # A float32 that prints as 0.1 means 0.1.
    "TIMESTAMP WITH TIME ZONE": "{}::TIMESTAMP",
    "TIMESTAMPTZ_NS": "{}::TIMESTAMP_NS",
    "TIME WITH TIME ZONE": "{}::TIME",
}


def read_parquet(path: Path, max_columns: int) -> Iterator[Batch]:
    pattern = glob.escape(str(path.resolve()))
    with duck.connect() as (connection, _):
        try:
            names = _column_names(connection, pattern)
            check_columns(len(names), max_columns)
            refuse_repeats(names)
            index = _pandas_index(connection, pattern)
            file = "FROM read_parquet(?, hive_partitioning = false)"
            kinds = [row[1] for row in connection.execute(f"DESCRIBE {file}", [pattern]).fetchall()]
            selected = {
                name: _SELECTIONS.get(kind, "{}").format(f"#{position}")
                for position, (name, kind) in enumerate(zip(names, kinds, strict=True), 1)
                if name not in index
            }
            result = connection.execute(f"SELECT {', '.join(selected.values())} {file}", [pattern])
            while rows := result.fetchmany(batch_rows(len(names))):
                yield dict(zip(selected, map(list, zip(*rows, strict=True)), strict=True))
        except duckdb.OutOfMemoryException:
            raise unreadable(
                "A row group of the Parquet file is too large to read. Write smaller row groups."
            ) from None
        except (duckdb.Error, UnicodeError) as error:
            reason = str(error).splitlines()[0].replace(str(path.resolve()), "the file")
            raise unreadable(f"The file cannot be read as Parquet: {reason}") from None


def _column_names(connection: duckdb.DuckDBPyConnection, pattern: str) -> list[str]:
    """The names as written. DuckDB would rename those that differ only in letter case."""
    query = "SELECT name, coalesce(num_children, 0) FROM parquet_schema(?)"
    names, nested = [], 0
    for name, children in connection.execute(query, [pattern]).fetchall()[1:]:
        if nested:
            nested -= 1
        else:
            names.append(name)
        nested += children
    return names


def _pandas_index(connection: duckdb.DuckDBPyConnection, pattern: str) -> set[str]:
    query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'::BLOB"
    metadata: Any = None
    for (value,) in connection.execute(query, [pattern]).fetchall():
        with suppress(ValueError, RecursionError):
            metadata = json.loads(value)
    return pandas_index_columns(SimpleNamespace(pandas_metadata=metadata))
