"""What every file reader yields: a run of rows, by column, small enough to hold in memory."""

from typing import NamedTuple

from cattree.errors import Fault, InputError
from cattree.internal.tables import RawColumn

LONGEST_ROW = 16 * 2**20
"""In characters. Without a bound, a file with no line break would be held whole."""

BATCH_BYTES = 16 * 2**20
"""Of the file, where a cell may hold a list or an object and so a count of cells says little."""

_BATCH_CELLS = 500_000
_LEAST_BATCH_ROWS = 500


class Batch(NamedTuple):
    columns: dict[str, RawColumn]
    n_rows: int
    arrow_schema: bytes = b""
    """A Parquet file's, serialised."""


def batch_rows(n_columns: int) -> int:
    return max(_LEAST_BATCH_ROWS, _BATCH_CELLS // max(n_columns, 1))


def unreadable(message: str) -> InputError:
    return InputError("invalid_data", message, [Fault(None, None, message)])


def check_columns(n_columns: int, max_columns: int) -> None:
    if n_columns > max_columns:
        raise InputError(
            "limit_exceeded",
            f"The file has at least {n_columns:,} columns, but max_columns is {max_columns:,}.",
        )
