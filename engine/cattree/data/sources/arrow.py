"""Arrow arrays as columns. Only a caller that holds one has pyarrow imported."""

import json
import sys
from datetime import UTC, tzinfo
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from cattree.data.cells import Distinct, Durations, Moments, RawColumn, from_array, to_cells
from cattree.data.sources.columns import (
    Frame,
    Structs,
    by_row,
    decode_dictionary,
    with_nulls,
    with_offsets,
)
from cattree.data.sources.periods import period_texts
from cattree.errors import InputError

_FEWEST_FOR_KERNEL = 5_000
_DAY = 86_400
_MONTH = 30 * _DAY  # as databases count it in an interval
_ZONED_YEARS = np.array(["0002", "9998"], "datetime64[s]")  # so that no local time overflows
_BRACKETS = {"right": "({}, {}]", "left": "[{}, {})", "both": "[{}, {}]", "neither": "({}, {})"}


def open_arrow(table: Any) -> Frame:
    """A Table or a RecordBatch."""
    index = _pandas_index_columns(table.schema)
    kept = [position for position, name in enumerate(table.column_names) if name not in index]
    table = table.select(kept)
    return _frame(list(table.schema), table.columns, table.num_rows)


def _pandas_index_columns(schema: Any) -> set[str]:
    """The columns in which pandas stored an unnamed index. They are not part of the table."""
    try:
        names = list(schema.pandas_metadata["index_columns"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return set()
    return {name for name in names if isinstance(name, str) and name.startswith("__index_level_")}


def _frame(fields: list[Any], arrays: list[Any], n_rows: int) -> Frame:
    return Frame(
        [field.name for field in fields],
        n_rows,
        lambda position: from_arrow(arrays[position], fields[position]),
        [position for position, field in enumerate(fields) if may_nest(field.type)],
    )


def may_nest(kind: Any) -> bool:
    import pyarrow

    kind = getattr(kind, "storage_type", kind)
    return isinstance(kind, pyarrow.StructType | pyarrow.MapType)


def from_arrow(array: Any, field: Any = None) -> RawColumn:
    """`field` names the array's extension type, if the library that defines it is not loaded."""
    import pyarrow

    try:
        return _read(array, field)
    except MemoryError:
        raise
    except (pyarrow.ArrowException, ValueError, KeyError, OverflowError) as error:
        message = f"A column of the type {array.type} cannot be read: {error}"
        raise InputError("invalid_data", message) from None


def _read(array: Any, field: Any) -> RawColumn:
    import pyarrow
    from pyarrow import types

    kind = array.type
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    if is_text:
        if (cells := _short_texts(array)) is not None:
            return cells
        array = array.dictionary_encode()
    if isinstance(array, pyarrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if is_text:
        return Distinct(array.dictionary.to_pylist(), _positions(array).astype(np.intp))
    if types.is_dictionary(kind):
        return _decode(array)
    if (column := _pandas_extension(array, field)) is not None:
        return column
    if types.is_integer(kind):
        return with_nulls(array.fill_null(0).to_numpy(), _is_null(array))
    if types.is_timestamp(kind) and kind.tz not in (None, "UTC"):
        return _zoned(_numpy(array), pyarrow.lib.string_to_tzinfo(kind.tz))
    numpy_has = (types.is_floating, types.is_timestamp, types.is_date, types.is_duration)
    if any(test(kind) for test in numpy_has):
        return from_array(_numpy(array))
    if types.is_time64(kind):
        array = array.cast(pyarrow.time64("us"), safe=False)
    if types.is_interval(kind):
        return _interval_seconds(array)
    if types.is_struct(kind):
        present = np.where(_is_null(array), -1, 0)
        values: list[Any] = [{}] if array.null_count < len(array) else []
        return Structs(values, present, _frame(list(kind), array.flatten(), len(array)))
    if types.is_map(kind):
        entries = pyarrow.list_(pyarrow.struct([kind.key_field, kind.item_field]))
        return [_as_object(each) for each in _lists(array.cast(entries))]
    if hasattr(kind, "value_field"):
        return _lists(array)
    return array.to_pylist()  # type: ignore[no-any-return]


def _short_texts(array: Any) -> Distinct | None:
    """Quicker than Arrow's own encoding, but not worth loading numba for, as the client would."""
    chunks = getattr(array, "chunks", [array])
    if len(array) < _FEWEST_FOR_KERNEL or len(chunks) > 1 or "numba" not in sys.modules:
        return None
    from cattree.data.sources.short_texts import number_short_texts

    return number_short_texts(chunks[0])


def _zoned(in_utc: Any, zone: tzinfo) -> Moments:
    """By Python's rules, as pyarrow's own know no summer time after 2037."""
    # Zones change their offset only on a quarter of an hour.
    quarters, index = np.unique(in_utc.astype("datetime64[15m]"), return_inverse=True)
    starts = quarters.astype("datetime64[s]").clip(*_ZONED_YEARS).tolist()
    offsets = [start and start.replace(tzinfo=UTC).astimezone(zone).utcoffset() for start in starts]
    return with_offsets(in_utc, in_utc + np.array(offsets, "timedelta64[s]")[index])


def _interval_seconds(intervals: Any) -> Durations:
    parts = [each or (np.nan,) * 3 for each in intervals.to_pylist()]
    months, days, nanoseconds = np.array(parts, np.float64).reshape(-1, 3).T
    return Durations(months * _MONTH + days * _DAY + nanoseconds / 1e9)


def _numpy(array: Any) -> Any:
    return array.to_numpy(zero_copy_only=False)


def _is_null(array: Any) -> Any:
    return _numpy(array.is_null())


def _positions(encoded: Any) -> Any:
    index = encoded.indices
    return (index.cast("int64").fill_null(-1) if index.null_count else index).to_numpy()


def _decode(encoded: Any) -> Distinct:
    dictionary, index = encoded.dictionary, _positions(encoded)
    if len(dictionary) > len(index):  # A slice carries the dictionary of the whole.
        used = np.unique(index[index >= 0])
        dictionary, index = dictionary.take(used), np.where(index < 0, -1, used.searchsorted(index))
    is_text = dictionary.type in ("string", "large_string")
    return decode_dictionary(dictionary.to_pylist() if is_text else _read(dictionary, None), index)


def _lists(array: Any) -> list[Any]:
    """The items are read as one column, so that they mean what they would outside a list."""
    import pyarrow.compute

    items = by_row(_read(array.flatten(), array.type.value_field))
    lengths = pyarrow.compute.list_value_length(array).to_pylist()
    bounds = pairwise(accumulate((length or 0 for length in lengths), initial=0))
    return [
        None if length is None else items[start:stop]
        for length, (start, stop) in zip(lengths, bounds, strict=True)
    ]


def _as_object(entries: list[dict[str, Any]] | None) -> dict[str, Any] | None:
    if entries is None:
        return None
    return {str(key): value for key, value in map(dict.values, entries)}


def _pandas_extension(array: Any, field: Any) -> RawColumn | None:
    """Periods and intervals, as the texts that they are in a pandas frame."""
    if hasattr(array.type, "__arrow_ext_serialize__"):
        name, details = array.type.extension_name, array.type.__arrow_ext_serialize__()
        array = array.storage
    else:
        metadata = (field is not None and field.metadata) or {}
        name = metadata.get(b"ARROW:extension:name", b"").decode()
        details = metadata.get(b"ARROW:extension:metadata")
    if name == "pandas.period":
        cells = to_cells(_read(array, None)).distinct()
        return Distinct(period_texts(cells.values, json.loads(details)["freq"]), cells.index)
    if name == "pandas.interval":
        brackets = _BRACKETS[json.loads(details)["closed"]]
        return [ends and brackets.format(ends["left"], ends["right"]) for ends in array.to_pylist()]
    return None
