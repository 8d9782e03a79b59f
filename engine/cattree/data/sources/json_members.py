"""The kernels that arrange the members of many JSON objects by key.

They check the punctuation between members. Keys and values are left to the JSON library, which
gets each of them once.
"""

from typing import Any

import numpy as np

from cattree.data.sources.json_scan import end_of_value
from cattree.runtime.intrinsics import scramble, word_at
from cattree.runtime.jit import Array, allocating_kernel, as_int, inlined, inner_kernel, kernel

MOST_KEYS = 2**12
KEY = np.dtype(
    [
        ("start", "i8"),  # of the key where it first came, with its quotes
        ("stop", "i8"),
        ("follower", "i8"),  # the key that came after it last time
        ("last_row", "i8"),
        ("n_rows", "i8"),
        ("n_objects", "i8"),  # among its values
    ]
)
MEMBER = np.dtype([("key", "u4"), ("row", "u4"), ("start", "u4"), ("stop", "u4")])
NO_KEY = 0  # the first entry of `keys`, which stands before a row's first key

_QUOTE, _COLON, _COMMA, _OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b'":,[]{}'
_IS_SPACE = np.array([byte in b" \t\n\r" for byte in range(256)])
_ROOM_A_COLUMN = len(b"[null,{}],")  # what its list may hold beyond the rows' own text
_FAILED = (0, 0, 0, 0)


@kernel
def find_members(
    text: Array,
    starts: Array,  # int64 [rows]: where each row's value starts, which need not be an object
    at: int,  # or, with no `starts`, where the first object of a list does
    seed: int,
    slots: Array,  # uint16 [2 * MOST_KEYS], zeroed: a hash table of `keys`
    keys: Array,  # KEY, filled here
    members: Array,  # MEMBER, filled here
) -> tuple[int, int, int, int]:
    """Count rows, keys and members, and say where the last row stops.

    All are 0 if the text is not JSON, a row repeats a key, or an array is too short.
    """
    row, n_keys, n_members = as_int(0), as_int(1), as_int(0)
    keys[NO_KEY].follower = NO_KEY
    while True:
        at = starts[row] if len(starts) else at
        if _byte(text, at) == _OPEN_OBJECT:
            at, before = _after_space(text, at + 1), keys[NO_KEY]
            has_more = _byte(text, at) != _CLOSE_OBJECT
            while has_more:
                # Programs mostly keep to one order, so the key need only be compared.
                number = before.follower
                key = keys[np.uint64(number)]
                if number == NO_KEY or not _repeats(text, at, key.start, key.stop):
                    before.follower = number = _number_of_key(text, at, seed, slots, keys, n_keys)
                    key, n_keys = keys[np.uint64(number)], max(n_keys, number + 1)
                if number == NO_KEY or key.last_row == row or n_members == len(members):
                    return _FAILED
                colon = _after_space(text, at + key.stop - key.start)
                if _byte(text, colon) != _COLON:
                    return _FAILED
                start = _after_space(text, colon + 1)
                stop = end_of_value(text, start)
                at = _after_space(text, stop)
                has_more = _byte(text, at) == _COMMA
                if stop == start or not (has_more or _byte(text, at) == _CLOSE_OBJECT):
                    return _FAILED
                member = members[np.uint64(n_members)]
                member.key, member.row, member.start, member.stop = number, row, start, stop
                key.last_row, before, n_members = row, key, n_members + 1
                key.n_rows += 1
                key.n_objects += _byte(text, start) == _OPEN_OBJECT
                if has_more:
                    at = _after_space(text, at + 1)
            at = _after_space(text, at + 1)
        elif len(starts) == 0:
            return _FAILED
        row += 1
        if row == len(starts) or (len(starts) == 0 and _byte(text, at) != _COMMA):
            return row, n_keys - 1, n_members, at
        at = _after_space(text, at + 1)


@inner_kernel
def _number_of_key(text: Array, at: int, seed: int, slots: Array, keys: Array, n_keys: int) -> int:
    """A new key is added to `keys`. NO_KEY if none starts at `at`, or if there is no room."""
    stop = end_of_value(text, at)
    if _byte(text, at) != _QUOTE or stop == at:
        return NO_KEY
    last = np.uint64(len(slots) - 1)
    slot = _digest(text, at, stop, seed) & last
    while slots[slot] != NO_KEY:
        if _repeats(text, at, keys[slots[slot]].start, keys[slots[slot]].stop):
            return as_int(slots[slot])
        slot = (slot + np.uint64(1)) & last
    if n_keys == len(keys):
        return NO_KEY
    slots[slot], key = n_keys, keys[n_keys]
    key.start, key.stop, key.follower, key.last_row = at, stop, NO_KEY, -1
    key.n_rows = key.n_objects = 0
    return n_keys


@kernel
def arrange_members(members: Array, starts: Array, stops: Array) -> None:
    """Put the span of each member's value in `starts` and `stops`, uint32 [keys, rows]."""
    for member in members:
        column = np.uint32(member.key - 1)
        starts[column, member.row], stops[column, member.row] = member.start, member.stop


@allocating_kernel
def list_distinct(text: Array, starts: Array, stops: Array, seed: int) -> tuple[Array, Array]:
    """Each cell's place among its column's distinct values, and those as JSON lists, in a row."""
    index, size = np.empty(starts.shape, np.intp), as_int(0)
    listed = np.empty(len(text) + _ROOM_A_COLUMN * len(starts), np.uint8)
    n_slots = 4
    while n_slots < 4 * starts.shape[1]:
        n_slots *= 2
    first_rows, last = np.empty(n_slots, np.int32), np.uint64(n_slots - 1)
    for column in range(len(starts)):
        own_starts, own_stops, n_distinct = starts[column], stops[column], 0
        first_rows[:] = -1
        for row in range(len(own_starts)):
            start, stop = as_int(own_starts[row]), as_int(own_stops[row])
            slot = _digest(text, start, stop, seed) & last
            while first_rows[slot] >= 0:
                first = np.uint64(first_rows[slot])
                is_as_long = as_int(own_stops[first]) - as_int(own_starts[first]) == stop - start
                if is_as_long and _repeats(text, as_int(own_starts[first]), start, stop):
                    index[column, row] = index[column, first]
                    break
                slot = (slot + np.uint64(1)) & last
            else:
                first_rows[slot], index[column, row] = row, n_distinct
                listed[size] = _COMMA if n_distinct else _OPEN_LIST
                for at in range(start, stop):
                    listed[np.uint64(size + 1 + at - start)] = _byte(text, at)
                size, n_distinct = size + 1 + stop - start, n_distinct + 1
        listed[size], listed[size + 1] = _CLOSE_LIST, _COMMA
        size += 2
    return index, listed[: size - 1]


@inlined
def _byte(text: Array, at: int) -> Any:
    return text[np.uint64(at)]


@inlined
def _after_space(text: Array, at: int) -> int:
    while _byte(text, at) <= ord(" ") and _IS_SPACE[_byte(text, at)]:
        at += 1
    return at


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


@inlined
def _digest(text: Array, start: int, stop: int, seed: int) -> Any:
    digest = np.uint64(seed)
    while start < stop:
        digest = scramble(digest ^ _bytes_at(text, start, stop))
        start += 8
    return digest
