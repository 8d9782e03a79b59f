"""Parquet files."""

import struct
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

from cattree.errors import InputError
from cattree.internal import Limits
from cattree.internal.tables import Moments, RawColumn, as_table, check_size
from cattree_service.tables.batches import BATCH_BYTES, LONGEST_ROW, Batch, unreadable

_READ_BYTES = 2**20
_BYTES_A_VALUE = 8
_INTERVAL = struct.Struct("<iiI")  # months, days and milliseconds


def read_parquet(path: Path, limits: Limits) -> Iterator[Batch]:
    with path.open("rb") as source:
        try:
            file = _open(source)
            _check_size(file, limits)
            are_intervals = [leaf.converted_type == "INTERVAL" for leaf in file.schema]
            schema = file.schema_arrow.remove_metadata().serialize().to_pybytes()
            for records in file.iter_batches(_rows_a_batch(file.metadata), use_threads=False):
                if any(are_intervals):
                    leaves = iter(are_intervals)
                    arrays = [_with_intervals(array, leaves) for array in records.columns]
                    records = pyarrow.record_batch(arrays, records.column_names)
                table = as_table(records)
                columns = {name: _within_calendar(table.column(name)) for name in table.names}
                yield Batch(columns, table.n_rows, schema)
        except MemoryError:
            raise
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise unreadable(f"The file cannot be read as Parquet: {reason}") from None


def _open(source: Any) -> Any:
    schema = pyarrow.parquet.read_schema(source)
    return pyarrow.parquet.ParquetFile(
        source,
        # A text that many rows share is then held once.
        read_dictionary=[field.name for field in schema if field.type in ("utf8", "large_utf8")],
        buffer_size=_READ_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",  # Nanoseconds end in the year 2262.
    )


def _row_groups(metadata: Any) -> Iterator[tuple[int, int, int]]:
    """Each one's rows, its values with those in lists, and its bytes when decompressed."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        values = sum(group.column(leaf).num_values for leaf in range(group.num_columns))
        yield group.num_rows, values, group.total_byte_size


def _check_size(file: Any, limits: Limits) -> None:
    """From the footer alone, since a few bytes can stand for billions of values."""
    n_columns = len(as_table(file.schema_arrow.empty_table()).names)
    check_size(file.metadata.num_rows, n_columns, limits)
    groups = list(_row_groups(file.metadata))
    index_values = file.metadata.num_rows * (len(file.schema_arrow) - n_columns)
    if (n_values := sum(group[1] for group in groups) - index_values) > limits.max_training_cells:
        raise InputError(
            "limit_exceeded",
            f"With those in its lists and objects, the file has {n_values:,} values, which is "
            f"more than max_training_cells, {limits.max_training_cells:,}.",
        )
    if any(values > rows * LONGEST_ROW for rows, values, _ in groups):
        raise InputError("limit_exceeded", f"A row of the file has over {LONGEST_ROW:,} values.")


def _rows_a_batch(metadata: Any) -> int:
    """As many as its bytes allow, since each batch lists its columns' texts anew."""
    fitting = (
        rows * BATCH_BYTES // max(size, values * _BYTES_A_VALUE, 1) + 1
        for rows, values, size in _row_groups(metadata)
        if rows
    )
    return min(fitting, default=1)


def _within_calendar(column: RawColumn) -> RawColumn:
    """Databases write an infinite date as the largest number that its type holds."""
    if not isinstance(column, Moments):
        return column
    return Moments(
        column.array.clip(*np.array([datetime.min, datetime.max], "M8[us]")), column.offsets
    )


def _with_intervals(array: Any, are_intervals: Iterator[bool]) -> Any:
    """pyarrow leaves Parquet's INTERVAL as bytes. `are_intervals` follows the leaves in order."""
    kind, nulls = array.type, array.is_null()
    if pyarrow.types.is_struct(kind):
        fields = [_with_intervals(field, are_intervals) for field in array.flatten()]
        return pyarrow.StructArray.from_arrays(fields, kind.names, mask=nulls)
    if pyarrow.types.is_map(kind):
        keys, items = (_with_intervals(each, are_intervals) for each in (array.keys, array.items))
        return pyarrow.MapArray.from_arrays(array.offsets, keys, items, mask=nulls)
    if pyarrow.types.is_list(kind):
        items = _with_intervals(array.values, are_intervals)
        return pyarrow.ListArray.from_arrays(array.offsets, items, mask=nulls)
    if not next(are_intervals):
        return array
    parts = (each and _INTERVAL.unpack(each) for each in array.to_pylist())
    intervals = [each and (each[0], each[1], each[2] * 10**6) for each in parts]
    return pyarrow.array(intervals, pyarrow.month_day_nano_interval())
