"""Finding where JSON values end, and counting them, without building any.

Nothing here validates: that is left to the JSON library.
"""

from typing import Any, NamedTuple

import numpy as np

from cattree.runtime.intrinsics import lowest_bit, word_at
from cattree.runtime.jit import Array, as_int, inlined, inner_kernel, kernel

_QUOTE, _BACKSLASH, _COMMA, _COLON = b'"\\,:'
_IS_BARE = np.array([bytes([byte]).isalnum() or byte in b".+-" for byte in range(256)])
_DEPTH_CHANGE = np.array([(byte in b"{[") - (byte in b"}]") for byte in range(256)], np.int8)
_EACH_BYTE = np.uint64(0x0101010101010101)
PADDING = bytes(16)  # Words of eight bytes are read past the end of a value.
_IN_ROWS, _IN_A_ROW = 2, 3


class Outline(NamedTuple):
    """The size of an object that holds a list of rows."""

    rows: int
    cells: int  # the keys of the rows
    nested: int  # the lists and objects within rows
    values: int  # the commas in the list of rows, at any depth


def padded(*texts: bytes) -> Array:
    """The form of a text that the kernels take: uint8 [bytes]. Each text is followed by zeros."""
    return np.frombuffer(PADDING.join([*texts, b""]), np.uint8)


def outline_of(body: bytes) -> Outline:
    return Outline(*_count_punctuation(padded(body)))


@kernel
def _count_punctuation(text: Array) -> tuple[int, int, int, int]:
    rows, cells, nested, values, depth, at = 1, 0, 0, 0, 0, as_int(0)
    while at < len(text):
        byte, stop = text[np.uint64(at)], at + 1
        if byte == _QUOTE:
            stop = _end_of_string(text, at)
            if stop == at:
                break
        elif byte == _COMMA:
            rows += depth == _IN_ROWS
            values += depth >= _IN_ROWS
        elif byte == _COLON:
            cells += depth == _IN_A_ROW
        elif _DEPTH_CHANGE[byte]:
            depth += _DEPTH_CHANGE[byte]
            nested += (_DEPTH_CHANGE[byte] > 0) & (depth > _IN_A_ROW)
        at = stop
    return rows, cells, nested, values


@kernel
def find_end(text: Array, start: int) -> int:
    """`end_of_value`, for calls from Python."""
    return end_of_value(text, start)


@inlined
def end_of_value(text: Array, start: int) -> int:
    """`start` if no value begins there, or if it never ends."""
    at, first = start, text[np.uint64(start)]
    if first == _QUOTE:
        return _end_of_string(text, start)
    while _IS_BARE[text[np.uint64(at)]]:
        at += 1
    return _end_of_container(text, start) if _DEPTH_CHANGE[first] > 0 else at


@inner_kernel
def _end_of_container(text: Array, start: int) -> int:
    at, depth = start, 0
    while at < len(text):
        byte = text[np.uint64(at)]
        stop = _end_of_string(text, at) if byte == _QUOTE else at + 1
        if stop == at:
            break
        at, depth = stop, depth + _DEPTH_CHANGE[byte]
        if depth == 0:
            return at
    return start


@inlined
def _end_of_string(text: Array, start: int) -> int:
    at = start + 1
    while at < len(text) - 8:
        word = word_at(text, at)
        marks = _marks_of(word, _QUOTE) | _marks_of(word, _BACKSLASH)
        if marks == 0:
            at += 8
            continue
        at += as_int(lowest_bit(marks) >> 3)
        if text[np.uint64(at)] == _QUOTE:
            return at + 1
        at += 2
    return start


@inlined
def _marks_of(word: Any, byte: int) -> Any:
    """A word whose lowest set bit is in the first byte of `word` that equals `byte`."""
    differences = word ^ (_EACH_BYTE * np.uint64(byte))
    return (differences - _EACH_BYTE) & ~differences & (_EACH_BYTE << np.uint64(7))
