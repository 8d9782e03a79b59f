"""JSON rows that are all written alike, read by column with no object made for each cell.

A program writes every row with the same keys, order and spacing. So the text between values is
learnt from the first row and only compared in the others, and the JSON library parses each
column's distinct values once. A list or an object within a row is one such value. Nothing is
refused here: what does not fit is left to the library.
"""

import re
import secrets
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from cattree.data.cells import Distinct, Numbers, RawColumn, to_cells
from cattree.data.sources.json_scan import end_of_value, find_end, padded
from cattree.data.sources.table import Columns
from cattree.errors import InputError
from cattree.runtime.intrinsics import scramble, word_at
from cattree.runtime.jit import Array, allocating_kernel, as_int, inlined, kernel

_SPACE = rb"[ \t\n\r]*+"


def _marks(*marks: bytes) -> re.Pattern[bytes]:
    return re.compile(_SPACE + _SPACE.join(marks) + _SPACE)


_BODY_START, _AFTER_KEY, _AFTER_VALUE = _marks(rb"\{"), _marks(b":"), _marks(b"([,}])")
_ROWS_START, _NEXT_ROW, _ROWS_END = _marks(rb"\[", rb"\{"), _marks(b",", rb"\{"), _marks(b"}", b"]")
_MOST_FIELDS_BEFORE_ROWS = 16
_COMMA, _OPEN, _CLOSE = b",[]"
_SEED = secrets.randbits(63)  # so that no sender can choose values that collide


class ColumnarRows(NamedTuple):
    table: Columns
    rest: bytes  # the same body with only its first row, which is valid if the whole was


class _Cell(NamedTuple):
    key: bytes  # as it is written
    start: int  # of the value
    stop: int


def read_columnar(
    body: bytes, max_rows: int, max_columns: int, max_cells: int
) -> ColumnarRows | None:
    """The `rows` of a JSON object, if they are written alike and within the limits."""
    text = padded(body)
    cells, first_row_end = _first_row(body, text, max_columns)
    between = cells and _NEXT_ROW.match(body, first_row_end)
    second = between and _key_at(body, text, between.end())
    if not second or second[0] != cells[0].key:
        return None
    starts = [cell.start for cell in cells]
    gaps = np.array([[cell.stop for cell in cells], [*starts[1:], second[1]]], np.int64)
    shortest_row = int((gaps[1] - gaps[0]).sum()) + len(cells)
    max_rows = min(max_rows, len(body) // shortest_row + 1, max_cells // len(cells))
    spans = np.empty((len(cells), max_rows, 2), np.int64)
    n_rows = _find_values(text, starts[0], gaps, spans)
    ending = body[spans[-1, n_rows - 1, 1] :] if n_rows else b""
    if not _ROWS_END.match(ending) or b"[" in ending:  # a second "rows" would replace the first
        return None
    index, distinct = _list_distinct(text, spans, n_rows, _SEED)
    try:
        names = from_json(b"[%b]" % b",".join(cell.key for cell in cells))
        values = from_json(distinct.tobytes(), allow_inf_nan=True, cache_strings=False)
        table = Columns(names, n_rows, lambda at: _column(values[at], index[at]), range(len(names)))
    except (ValueError, InputError):
        return None
    return ColumnarRows(table, body[: cells[-1].stop] + ending)


def _first_row(body: bytes, text: Array, max_columns: int) -> tuple[list[_Cell], int]:
    """Its cells and where it ends, or no cells."""
    cells: list[_Cell] = []
    marks = _find_rows(body, text)
    while marks and len(cells) < max_columns and (found := _key_at(body, text, marks.end())):
        key, start = found
        cells.append(_Cell(key, start, find_end(text, start)))
        marks = _AFTER_VALUE.match(body, cells[-1].stop)
        if marks and marks[1] == b"}":
            return cells, marks.end()
    return [], 0


def _find_rows(body: bytes, text: Array) -> re.Match[bytes] | None:
    """The brackets that open the list of rows and the first row."""
    marks = _BODY_START.match(body)
    for _ in range(_MOST_FIELDS_BEFORE_ROWS + 1):
        if not marks or not (found := _key_at(body, text, marks.end())):
            break
        key, start = found
        if key == b'"rows"':
            return _ROWS_START.match(body, start)
        marks = _AFTER_VALUE.match(body, find_end(text, start))
    return None


def _key_at(body: bytes, text: Array, at: int) -> tuple[bytes, int] | None:
    """A key as it is written, and where its value starts."""
    stop = find_end(text, at)
    colon = body.startswith(b'"', at) and _AFTER_KEY.match(body, stop)
    return (body[at:stop], colon.end()) if colon else None


def _column(values: list[Any], index: Array) -> RawColumn:
    if not {list, dict}.isdisjoint(map(type, values)):
        return Distinct(values, index)
    if type(values[0]) is str and len(set(values)) == len(values):
        return Distinct(values, index)
    cells = to_cells(values)  # 1 and 1.0 are written differently, but are one value
    if isinstance(cells, Numbers):
        return Numbers(cells.array.take(index))
    cells = cells.distinct()
    is_merged = len(cells.values) < len(values)
    return Distinct(cells.values, cells.index.take(index) if is_merged else index)


@inlined
def _bytes_at(text: Array, start: int, stop: int) -> Any:
    """Up to eight bytes of a span that is not empty, as one word."""
    return word_at(text, start) << np.uint64(8 * max(start + 8 - stop, 0))


@inlined
def _repeats(text: Array, at: int, start: int, stop: int) -> bool:
    """Whether the text of a span stands at `at` too."""
    shift, differences = at - start, np.uint64(0)
    if stop + shift > len(text) - 8:
        return False
    while start < stop:
        differences |= _bytes_at(text, start, stop) ^ _bytes_at(text, start + shift, stop + shift)
        start += 8
    return bool(differences == 0)


@kernel
def _find_values(text: Array, at: int, gaps: Array, spans: Array) -> int:
    """Fill `spans` [columns, rows, 2] and count the rows, or give 0 if one breaks the pattern.

    `gaps` [2, columns] is the span of the text that follows each column's first value.
    """
    for row in range(spans.shape[1]):
        for column in range(len(spans)):
            stop = end_of_value(text, at)
            if stop == at:
                return 0
            spans[column, row, 0], spans[column, row, 1] = at, stop
            if not _repeats(text, stop, gaps[0, column], gaps[1, column]):
                return row + 1 if column == len(spans) - 1 else 0
            at = stop + gaps[1, column] - gaps[0, column]
    return 0


@allocating_kernel
def _list_distinct(text: Array, spans: Array, n_rows: int, seed: int) -> tuple[Array, Array]:
    """Each cell's place among its column's distinct values, and those as a JSON list of lists."""
    index = np.empty((len(spans), n_rows), np.intp)
    listed, size = np.empty(len(text), np.uint8), 1
    listed[0] = _OPEN
    n_slots = 4
    while n_slots < 4 * n_rows:
        n_slots *= 2
    first_rows, last = np.empty(n_slots, np.int32), np.uint64(n_slots - 1)
    for column in range(len(spans)):
        own, n_distinct = spans[column], 0
        first_rows[:] = -1
        for row in range(n_rows):
            start, stop = own[row, 0], own[row, 1]
            slot = _digest(text, start, stop, seed) & last
            while first_rows[slot] >= 0:
                first = np.uint64(first_rows[slot])
                is_as_long = own[first, 1] - own[first, 0] == stop - start
                if is_as_long and _repeats(text, own[first, 0], start, stop):
                    index[column, row] = index[column, first]
                    break
                slot = (slot + np.uint64(1)) & last
            else:
                first_rows[slot], index[column, row] = row, n_distinct
                listed[size] = _COMMA if n_distinct else _OPEN
                for at in range(start, stop):
                    listed[np.uint64(size + 1 + at - start)] = text[np.uint64(at)]
                size, n_distinct = size + 1 + as_int(stop - start), n_distinct + 1
        listed[size], listed[size + 1] = _CLOSE, _COMMA
        size += 2
    listed[size - 1] = _CLOSE
    return index, listed[:size]


@inlined
def _digest(text: Array, start: int, stop: int, seed: int) -> Any:
    digest = np.uint64(seed)
    while start < stop:
        digest = scramble(digest ^ _bytes_at(text, start, stop))
        start += 8
    return digest
