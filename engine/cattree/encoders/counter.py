"""Counter's counts when the rows of a request add to the training rows'."""

import numpy as np

from cattree.runtime.jit import Array


def counts_with_request(
    keys: Array, trained: Array, trained_max: float, *, prefix: bool
) -> tuple[Array, Array]:
    """Each row's count and maxCount, with the request's rows so far (`prefix`) or with all.

    `keys` tells categories apart, unseen ones too. `trained` is each row's count in training.
    """
    _, category, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if not prefix:
        totals = trained + sizes[category]
        return totals, np.full(len(keys), totals.max(initial=trained_max))
    so_far = np.empty(len(keys))
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    so_far[np.argsort(category, kind="stable")] = np.arange(1, len(keys) + 1) - starts
    counts = trained + so_far
    return counts, np.maximum(np.maximum.accumulate(counts), trained_max)
