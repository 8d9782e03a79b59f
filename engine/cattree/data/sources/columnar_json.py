"""JSON rows, read by column with no object made for each cell.

Rows may lack keys, or have them in any order. The JSON library parses each column's distinct values
once. A column's objects are read in the same way, as rows of their own, and a list is one value.
Nothing is refused here: what does not fit is left to the library.
"""

import re
import secrets
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from cattree.data.cells import RawColumn, Written
from cattree.data.sources.columns import Frame, Structs
from cattree.data.sources.json_members import (
    KEY,
    MEMBER,
    MOST_KEYS,
    arrange_members,
    find_members,
    list_distinct,
)
from cattree.data.sources.json_scan import PADDING, find_end, padded
from cattree.data.sources.table import Columns
from cattree.runtime.jit import Array

_SPACE = rb"[ \t\n\r]*+"


def _marks(*marks: bytes) -> re.Pattern[bytes]:
    return re.compile(_SPACE + _SPACE.join(marks) + _SPACE)


_BODY_START, _AFTER_KEY, _AFTER_VALUE = _marks(rb"\{"), _marks(b":"), _marks(b"[,}]")
_ROWS_START = _marks(rb"\[")
_MOST_FIELDS_BEFORE_ROWS = 16
_LONGEST_BODY = 2**31  # as positions are kept in 32 bits
_SHORTEST_MEMBER = len(b'"":0,')
_DEPTH_OF_ROWS = 3  # the body, its list and the row lie around a value
_MOST_OPENED = 32  # columns of objects. Each costs a pass over the rows; the rest stay whole values
_NULL, _EMPTY = b"null", b"{}"
_IN_A_LIST = np.empty(0, np.int64)
_SEED = secrets.randbits(63)  # so that no sender can choose values that collide


class ColumnarRows(NamedTuple):
    table: Columns
    rest: bytes  # the same body with one empty row, which is valid if the whole was


class _Members(NamedTuple):
    """Some objects' values by key, and where the last object stops."""

    keys: Array  # KEY [keys]
    starts: Array  # uint32 [keys, rows]
    stops: Array
    end: int


def read_columnar(
    body: bytes, max_rows: int, max_columns: int, max_cells: int
) -> ColumnarRows | None:
    """The `rows` of a JSON object, if they are several objects and within the limits."""
    reader = _Reader(body)
    opening = _find_rows(body, reader.text) if len(body) < _LONGEST_BODY else None
    members = opening and reader.find(_IN_A_LIST, opening.end(), max_columns, max_cells)
    if not opening or not members or not 1 < members.starts.shape[1] <= max_rows:
        return None
    ending = body[members.end :]
    if not ending.startswith(b"]") or b"[" in ending:  # a second "rows" would replace the first
        return None
    try:
        table = Columns(*reader.frame(members, _DEPTH_OF_ROWS))
    except ValueError:
        return None
    return ColumnarRows(table, body[: opening.end()] + _EMPTY + ending)


class _Reader:
    """Its work and memory are bounded by the body's length, however sparse the rows are."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        # After the body come the texts that stand for an absent value and for an opened object.
        self.text = padded(body, _NULL, _EMPTY)
        self._null_at = len(body) + len(PADDING)
        self._empty_at = self._null_at + len(_NULL) + len(PADDING)
        self._cells_left, self._openings_left = len(body), _MOST_OPENED

    def find(self, starts: Array, at: int, max_keys: int, max_cells: int) -> _Members | None:
        """`starts` and `at` are those of `find_members`."""
        slots, keys = (
            np.zeros(2 * MOST_KEYS, np.uint16),
            np.empty(1 + min(max_keys, MOST_KEYS), KEY),
        )
        max_cells = min(max_cells, self._cells_left)
        members = np.empty(min(max_cells, len(self._body) // _SHORTEST_MEMBER), MEMBER)
        found = find_members(self.text, starts, at, _SEED, slots, keys, members)
        n_rows, n_keys, n_members, end = found
        if not 0 < n_keys * n_rows <= max_cells:
            return None
        self._cells_left -= n_keys * n_rows
        starts = np.full((n_keys, n_rows), self._null_at, np.uint32)
        stops = np.full((n_keys, n_rows), self._null_at + len(_NULL), np.uint32)
        arrange_members(members[:n_members], starts, stops)
        return _Members(keys[1 : 1 + n_keys], starts, stops, end)

    def frame(self, members: _Members, depth: int) -> Frame:
        """Raises ValueError if the library would refuse a value, or keep only one of two."""
        keys, starts, stops, _ = members
        spans = keys[["start", "stop"]].tolist()
        names = from_json(b"[%b]" % b",".join([self._body[start:stop] for start, stop in spans]))
        if len(set(names)) < len(names):
            raise ValueError("a key is written in two ways")
        nesting = keys["n_objects"].nonzero()[0].tolist()
        fields = {at: self._open(starts[at], stops[at], depth + 1) for at in nesting}
        index, listed = list_distinct(self.text, starts, stops, _SEED)
        values = _parse_at_depth(listed, depth)

        # As in a list of dicts: the first row's keys, and then the others by name.
        n_first = np.count_nonzero(starts[:, 0] != self._null_at)
        order = [*range(n_first), *sorted(range(n_first, len(names)), key=names.__getitem__)]
        n_rows, counts = starts.shape[1], keys["n_rows"].tolist()
        absent = {
            position: starts[at] == self._null_at
            for position, at in enumerate(order)
            if counts[at] < n_rows
        }

        def fetch(position: int) -> RawColumn:
            at = order[position]
            if opened := fields.get(at):
                return Structs(values[at], index[at], opened)
            return Written(values[at], index[at])

        return Frame([names[at] for at in order], n_rows, fetch, range(len(names)), absent)

    def _open(self, starts: Array, stops: Array, depth: int) -> Frame | None:
        """The fields of a column's objects, whose spans then become that of an empty one."""
        self._openings_left -= 1
        if self._openings_left < 0:
            return None
        if not (members := self.find(starts.astype(np.int64), 0, MOST_KEYS, self._cells_left)):
            return None
        is_object = self.text[starts] == _EMPTY[0]
        starts[is_object], stops[is_object] = self._empty_at, self._empty_at + len(_EMPTY)
        return self.frame(members, depth)


def _parse_at_depth(lists: Array, depth: int) -> list[list[Any]]:
    """The values lie as deep as they did in the body, since the library has a limit on that."""
    text = b"".join([b"[" * (depth - 1), lists.data, b"]" * (depth - 1)])
    parsed: list[Any] = from_json(text, allow_inf_nan=True, cache_strings=False)
    for _ in range(depth - 2):
        parsed = parsed[0]
    return parsed


def _find_rows(body: bytes, text: Array) -> re.Match[bytes] | None:
    """The bracket that opens the list of rows."""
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
