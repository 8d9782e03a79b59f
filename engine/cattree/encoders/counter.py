"""Counter's counts when the rows of a request add to the training rows'."""

from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array


class RequestCounts(NamedTuple):
    """What a source's Counter is computed from, with the request's rows added."""

    counts: Array  # float64 [rows]
    most: Array  # float64 [rows]: maxCount


def counts_with_request(
    keys: Array, trained: Array, trained_max: float, *, prefix: bool
) -> RequestCounts:
    """Each row's count and maxCount, with the request's rows so far (`prefix`) or with all.

    `keys` tells categories apart, unseen ones too. `trained` is each row's count in training.
    """
    if prefix:
        return prefix_counts(trained + running_sums(keys, np.ones(len(keys))), trained_max)
    _, category, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    totals = trained + sizes[category]
    return RequestCounts(totals, np.full(len(keys), totals.max(initial=trained_max)))


def prefix_counts(counts: Array, earlier_max: float) -> RequestCounts:
    return RequestCounts(counts, np.maximum(np.maximum.accumulate(counts), earlier_max))


def running_sums(keys: Array, amounts: Array) -> Array:
    """For each entry, the sum of the amounts that have its key, up to and with its own."""
    order = np.argsort(keys, kind="stable")
    keys, amounts = keys[order], amounts[order]
    through = np.cumsum(amounts)
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    sums = np.empty(len(keys))
    sums[order] = through - np.maximum.accumulate(np.where(is_first, through - amounts, 0))
    return sums
