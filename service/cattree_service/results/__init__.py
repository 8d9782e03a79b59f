"""Predictions as a table, and that table as a file. Batches and `cattree predict` share them.

The modules import pyarrow, which is slow to load, so import them where they are used.
"""

from pathlib import Path
from typing import Literal

ResultFormat = Literal["csv", "jsonl", "parquet"]

_BY_SUFFIX: dict[str, ResultFormat] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}


def format_of(path: Path) -> ResultFormat:
    return _BY_SUFFIX.get(path.suffix.lower(), "csv")
