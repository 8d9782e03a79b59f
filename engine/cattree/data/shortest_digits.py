"""The kernel of `float32.widen`."""

import numpy as np

from cattree.runtime.jit import Array, kernel

# In this range the powers of ten that `shorten` uses are exact, so its division rounds correctly.
LEAST, GREATEST = 1e-12, 1e6


@kernel
def shorten(values: Array) -> int:
    """Round each float32 to the fewest digits that identify it. Counts those out of range."""
    n_left = 0
    for at in range(len(values)):
        exact = shortest = values[at]
        size, scale = abs(exact), 1.0
        # Written out and free of branches, so that the loop vectorises.
        scale *= 1e16 if size * 1e16 < GREATEST else 1.0
        scale *= 1e8 if size * scale * 1e8 < GREATEST else 1.0
        scale *= 1e4 if size * scale * 1e4 < GREATEST else 1.0
        scale *= 1e2 if size * scale * 1e2 < GREATEST else 1.0
        scale *= 1e1 if size * scale * 1e1 < GREATEST else 1.0
        for more in (1e3, 1e2, 1e1, 1e0):  # from nine digits down to six
            rounded = np.rint(exact * (scale * more)) / (scale * more)
            shortest = rounded if np.float32(rounded) == exact else shortest
        in_range = (size >= LEAST) & (size < GREATEST)
        values[at] = shortest if in_range else exact
        n_left += (size > 0) & ~in_range
    return n_left
