"""Numbering an Arrow column of a few short texts, which is what most categories are.

Such a text fits in four words, so it is hashed and compared with no branch on its length.
"""

from typing import Any

import numpy as np

from cattree.data.cells import Distinct
from cattree.runtime.intrinsics import word_at
from cattree.runtime.jit import Array, as_int, inlined, kernel

_LONGEST, _MOST_TEXTS, _MOST_PROBES = 32, 1024, 16
_SLOT_BITS = 12
_NONE = np.uint64(0)
_ODD = np.uint64(0x9E3779B97F4A7C15)
# For each length, the bits of each word that belong to the text.
_MASKS = np.array(
    [
        [256 ** min(max(size - at, 0), 8) - 1 for at in range(0, _LONGEST, 8)]
        for size in range(_LONGEST + 1)
    ],
    np.uint64,
)


def number_short_texts(array: Any) -> Distinct | None:
    """What `dictionary_encode` finds, or None if the texts are too long or too many."""
    array = array.cast("large_string")
    validity, offsets, data = (np.frombuffer(own or b"", np.uint8) for own in array.buffers())
    offsets = offsets[8 * array.offset :][: 8 * (len(array) + 1)].view(np.int64)
    if (found := number_bytes(validity, array.offset, offsets, data)) is None:
        return None
    return Distinct([array[row].as_py() for row in found[0].tolist()], found[1])


def number_bytes(
    validity: Array, first_bit: int, offsets: Array, data: Array
) -> tuple[Array, Array] | None:
    """From Arrow's buffers: each distinct text's first row, and each row's text or -1."""
    # The last texts are read from a copy with room after them.
    tail = np.concatenate([data[-_LONGEST:], np.zeros(_LONGEST, np.uint8)])
    for own in (validity, offsets, data, tail):
        own.flags.writeable = False  # or numba would compile for each mixture
    slots, keys = np.zeros(2**_SLOT_BITS, np.uint16), np.empty((_MOST_TEXTS + 1, 6), np.uint64)
    index = np.empty(len(offsets) - 1, np.intp)
    n_texts = _number(validity, first_bit, offsets, data, tail, slots, keys, index)
    return None if n_texts < 0 else (keys[1 : n_texts + 1, 5], index)


@kernel
def _number(
    validity: Array,  # uint8: a bit for each row from `first_bit` on, or empty
    first_bit: int,
    offsets: Array,  # int64 [rows + 1]
    data: Array,
    tail: Array,
    slots: Array,  # uint16, zeroed: a hash table of `keys`
    keys: Array,  # uint64 [texts + 1, 6]: from 1 on, a text's words, its length and its first row
    index: Array,  # filled here
) -> int:
    """Count the distinct texts, or give -1."""
    n_texts, tail_start = 0, max(len(data) - _LONGEST, 0)
    for row in range(len(index)):
        bit = np.uint64(first_bit + row)
        if len(validity) and not validity[bit >> np.uint64(3)] >> (bit & np.uint64(7)) & 1:
            index[row] = -1
            continue
        start, size = offsets[row], np.uint64(offsets[row + 1] - offsets[row])
        if size > _LONGEST or np.uint64(start) > np.uint64(len(data)):
            return -1
        if start < tail_start:
            a, b, c, d = _words(data, start, size)
        else:
            a, b, c, d = _words(tail, start - tail_start, size)
        slot = _mixed(_mixed(a, b), _mixed(c, d)) * _ODD >> np.uint64(64 - _SLOT_BITS)
        for _ in range(_MOST_PROBES):
            if slots[slot] == 0:
                if n_texts == _MOST_TEXTS:
                    return -1
                slots[slot] = n_texts = n_texts + 1
                for at, word in enumerate((a, b, c, d, size, np.uint64(row))):
                    keys[n_texts, at] = word
            key = keys[slots[slot]]
            if (key[0] ^ a) | (key[1] ^ b) | (key[2] ^ c) | (key[3] ^ d) | (key[4] ^ size) == _NONE:
                index[row] = as_int(slots[slot]) - 1
                break
            slot = (slot + np.uint64(1)) % np.uint64(2**_SLOT_BITS)
        else:
            return -1
    return n_texts


@inlined
def _words(data: Array, start: int, size: Any) -> tuple[Any, Any, Any, Any]:
    return (
        word_at(data, start) & _MASKS[size, 0],
        word_at(data, start + 8) & _MASKS[size, 1],
        word_at(data, start + 16) & _MASKS[size, 2],
        word_at(data, start + 24) & _MASKS[size, 3],
    )


@inlined
def _mixed(first: Any, second: Any) -> Any:
    product = first * _ODD
    return product ^ (product >> np.uint64(32)) ^ second
