"""The codes of many texts at once, in a column with too many categories for the processor's cache.

A dict follows four pointers for each text, and waits for each in turn. Here a text costs one load,
and the loads overlap. As with encoded categories, a text is known by its 64-bit hash.

That holds for ASCII alone: Python hashes a text's memory, which is the same for "Ng" and "李".
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cattree.data.cells import Floats

_SLOT = np.dtype([("hash", np.int64), ("code", np.float64)])
_NO_HASH = -1  # Python never gives it


def are_ascii(values: list[Any]) -> bool:
    """Whether all are ASCII texts, apart from None and other false values."""
    try:
        return "".join(filter(None, values)).isascii()
    except (TypeError, ValueError):
        return False


class HashedCodes:
    """A slot keeps only one of the texts that fall in it, so about a sixth are not found."""

    def __init__(self, codes: Mapping[Any, float]) -> None:
        # "" has the hash of 0.
        texts = [key for key in codes if type(key) is str and key and key.isascii()]
        self._slots = np.zeros(2 << len(texts).bit_length(), _SLOT)
        self._slots["hash"] = _NO_HASH
        hashes = np.fromiter(map(hash, texts), np.int64, len(texts))
        places, kept = np.unique(hashes & (len(self._slots) - 1), return_index=True)
        self._slots["hash"][places] = hashes[kept]
        self._slots["code"][places] = np.fromiter(map(codes.get, texts), float, len(texts))[kept]

    def look_up(self, values: list[Any], default: float) -> Floats:
        """For values that `are_ascii`. Raises TypeError for one that has no hash."""
        hashes = np.fromiter(map(hash, values), np.int64, len(values))
        slots = self._slots.take(hashes & (len(self._slots) - 1))
        return np.where(slots["hash"] == hashes, slots["code"], default)
