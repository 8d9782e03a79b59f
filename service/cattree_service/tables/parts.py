"""A run of one column's rows, as entries of a stored dataset. By their suffixes, one of:

    f8                 numbers, as float64 with NaN for missing
    seconds            durations, likewise
    moments, offsets   datetime64[us] in UTC; for zoned times, also int32 seconds east of UTC
    json, index        the distinct values; each row's position among them, as unsigned integers
    json               each row's value, where some are lists or objects

Arrays are little-endian. `tagged` takes the place of `json` where some value is of a type that
JSON lacks, and is written as an object with one of the keys in `_FROM_TAG`.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cattree.internal.tables import (
    Distinct,
    Durations,
    Moments,
    Numbers,
    RawColumn,
    by_row,
    factorize,
    from_dictionary,
    to_cells,
)
from cattree_service.tables.batches import unreadable
from cattree_service.tables.json_values import is_zoned, json_value

_UNIQUE_SHARE = 0.98
_FROM_TAG: dict[str, Callable[[Any], Any]] = {
    "\0duration": lambda seconds: timedelta(seconds=seconds),
    "\0zoned": datetime.fromisoformat,
    "\0bytes": bytes.fromhex,
    "\0decimal": Decimal,
}


def containers_in(column: RawColumn) -> set[type]:
    """Which of `list` and `dict` the column holds."""
    if isinstance(column, Distinct):
        column = column.values
    return set(map(type, column)) & {list, dict} if isinstance(column, list) else set()


def encode(column: RawColumn, *, is_nested: bool) -> dict[str, bytes]:
    if is_nested:
        return _as_json(by_row(column))
    cells = to_cells(column)
    if isinstance(cells, Numbers):
        suffix = "seconds" if isinstance(cells, Durations) else "f8"
        return {suffix: cells.array.astype("<f8").tobytes()}
    if isinstance(cells, Moments):
        offsets = (
            {} if cells.offsets is None else {"offsets": cells.offsets.astype("<i4").tobytes()}
        )
        return {"moments": cells.array.astype("<M8[us]").tobytes(), **offsets}
    values, index = cells.values, cells.index
    if (index < 0).any():
        values, index = [*values, None], np.where(index < 0, len(values), index)
    narrow = np.min_scalar_type(len(values)).newbyteorder("<")
    return _as_json(values) | {"index": index.astype(narrow).tobytes()}


def _as_json(values: list[Any]) -> dict[str, bytes]:
    suffix = "json"

    def spell(value: Any) -> Any:
        nonlocal suffix
        if (tagged := _tagged(value)) is None:
            return json_value(value)
        suffix = "tagged"
        return tagged

    with _nesting():
        text = json.dumps(values, separators=(",", ":"), default=spell)
    return {suffix: text.encode()}


def _tagged(value: Any) -> dict[str, Any] | None:
    if isinstance(value, timedelta):
        return {"\0duration": value.total_seconds()}
    if isinstance(value, Decimal):
        return {"\0decimal": str(value)}
    if isinstance(value, bytes):
        return {"\0bytes": value.hex()}
    return {"\0zoned": value.isoformat()} if is_zoned(value) else None


def _untagged(found: dict[str, Any]) -> Any:
    key = next(iter(found), "")
    return _FROM_TAG[key](found[key]) if key in _FROM_TAG else found


@contextmanager
def _nesting() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise unreadable("A value in the file is nested too deeply.") from None


def decode(entries: dict[str, bytes], n_rows: int, texts: dict[Any, Any]) -> RawColumn:
    """`texts` are those of the column's earlier parts, so that one that repeats is held once."""
    if not entries:
        return Numbers(np.full(n_rows, np.nan))
    if "f8" in entries:
        return Numbers(np.frombuffer(entries["f8"], "<f8"))
    if "seconds" in entries:
        return Durations(np.frombuffer(entries["seconds"], "<f8"))
    if "moments" in entries:
        offsets = np.frombuffer(entries["offsets"], "<i4") if "offsets" in entries else None
        return Moments(np.frombuffer(entries["moments"], "<M8[us]"), offsets)
    with _nesting():
        if "tagged" in entries:
            values: list[Any] = json.loads(entries["tagged"], object_hook=_untagged)
        else:
            values = json.loads(entries["json"])
    if (index := entries.get("index")) is None:
        return values
    if len(values) <= _UNIQUE_SHARE * n_rows and set(map(type, values)) <= {str, type(None)}:
        values = list(map(texts.setdefault, values, values))
    return Distinct(values, np.frombuffer(index, f"<u{len(index) // n_rows}").astype(np.intp))


def take(column: RawColumn, rows: NDArray[np.intp]) -> RawColumn:
    """Some rows of a decoded column."""
    if isinstance(column, list):
        return list(map(column.__getitem__, rows.tolist()))
    if isinstance(column, Distinct):
        return from_dictionary(column.values, column.index[rows])
    if isinstance(column, Moments):
        return Moments(column.array[rows], None if column.offsets is None else column.offsets[rows])
    return type(column)(column.array[rows])


def join(parts: list[RawColumn]) -> RawColumn:
    """The parts of one column, as one."""
    kinds = set(map(type, parts))
    alike: list[Any] = parts
    if list in kinds:
        return list(chain.from_iterable(map(by_row, parts)))
    if kinds == {Numbers} or kinds == {Durations}:
        array = np.concatenate([part.array for part in alike])
        return Durations(array) if Durations in kinds else Numbers(array)
    if kinds == {Moments}:
        return _join_moments(alike)
    return _join_distinct([part.distinct() for part in alike])


def _join_moments(parts: list[Moments]) -> Moments:
    offsets = np.concatenate(
        [np.zeros(len(p.array), np.int32) if p.offsets is None else p.offsets for p in parts]
    )
    return Moments(np.concatenate([p.array for p in parts]), offsets if offsets.any() else None)


def _join_distinct(parts: list[Distinct]) -> Distinct:
    values: list[Any] = [value for part in parts for value in part.values]
    n_rows = sum(len(part.index) for part in parts)
    # Values need not be distinct, and where they hardly repeat, merging them would gain nothing.
    is_unique = len(values) > _UNIQUE_SHARE * n_rows and len(parts) > 1
    merged = Distinct(values, np.arange(len(values))) if is_unique else factorize(values)
    index = np.empty(n_rows, dtype=np.intp)
    row = first = 0
    for part in parts:
        moved = np.append(merged.index[first : first + len(part.values)], -1)
        index[row : row + len(part.index)] = moved[part.index]
        row, first = row + len(part.index), first + len(part.values)
    return Distinct(merged.values, index)
