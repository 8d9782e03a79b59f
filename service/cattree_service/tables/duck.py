"""A DuckDB connection that stays small, local and quiet."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb


@contextmanager
def connect() -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """A connection, and a scratch folder that lasts as long as it does."""
    with tempfile.TemporaryDirectory(prefix="cattree-") as folder:
        config: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "threads": 1,
            "memory_limit": "1GiB",
            "temp_directory": folder,
            "max_temp_directory_size": "4GiB",
        }
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            yield connection, Path(folder)
