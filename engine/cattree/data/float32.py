"""What a float32 means: the float64 that prints the same, so that 0.1 stays 0.1.

The kernel is imported when it is needed, as the client reads tables without numba.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def widen(narrow: NDArray[Any]) -> NDArray[np.float64]:
    """Floats of any width, in one dimension."""
    if narrow.itemsize >= 8:
        return narrow.astype(np.float64, copy=False)
    from cattree.data.shortest_digits import shorten

    with np.errstate(invalid="ignore"):
        wide = narrow.astype(np.float64)
        if narrow.itemsize < 4:
            pending = np.isfinite(wide)
        elif shorten(wide):
            pending = needs_printing(narrow)
        else:
            return wide
    wide[pending] = narrow[pending].astype(str).astype(np.float64)
    return wide


def needs_printing(narrow: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The values that `widen` must print and parse, which takes a hundred times as long."""
    from cattree.data.shortest_digits import GREATEST, LEAST

    size = np.abs(narrow).astype(np.float64)
    return np.asarray(((size > 0) & (size < LEAST)) | ((size >= GREATEST) & (size < np.inf)))
