"""What a float32 means: the float64 that prints the same, so that 0.1 stays 0.1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cattree.runtime.jit import Array, kernel

# In this range the powers of ten that `_shorten` uses are exact, so its division rounds correctly.
_LEAST, _GREATEST = 1e-12, 1e6


def widen(narrow: NDArray[Any]) -> NDArray[np.float64]:
    """Floats of any width, in one dimension."""
    if narrow.itemsize >= 8:
        return narrow.astype(np.float64, copy=False)
    with np.errstate(invalid="ignore"):
        wide = narrow.astype(np.float64)
        if narrow.itemsize < 4:
            pending = np.isfinite(wide)
        elif _shorten(wide):
            pending = needs_printing(narrow)
        else:
            return wide
    wide[pending] = narrow[pending].astype(str).astype(np.float64)
    return wide


def needs_printing(narrow: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The values that `widen` must print and parse, which takes a hundred times as long."""
    size = np.abs(narrow).astype(np.float64)
    return np.asarray(((size > 0) & (size < _LEAST)) | ((size >= _GREATEST) & (size < np.inf)))


@kernel
def _shorten(values: Array) -> int:
    """Round each float32 to the fewest digits that identify it. Counts those out of range."""
    n_left = 0
    for at in range(len(values)):
        exact = shortest = values[at]
        size, scale = abs(exact), 1.0
        # Written out and free of branches, so that the loop vectorises.
        scale *= 1e16 if size * 1e16 < _GREATEST else 1.0
        scale *= 1e8 if size * scale * 1e8 < _GREATEST else 1.0
        scale *= 1e4 if size * scale * 1e4 < _GREATEST else 1.0
        scale *= 1e2 if size * scale * 1e2 < _GREATEST else 1.0
        scale *= 1e1 if size * scale * 1e1 < _GREATEST else 1.0
        for more in (1e3, 1e2, 1e1, 1e0):  # from nine digits down to six
            rounded = np.rint(exact * (scale * more)) / (scale * more)
            shortest = rounded if np.float32(rounded) == exact else shortest
        in_range = (size >= _LEAST) & (size < _GREATEST)
        values[at] = shortest if in_range else exact
        n_left += (size > 0) & ~in_range
    return n_left
