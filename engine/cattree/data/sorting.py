"""A column's numbers in order."""

import numpy as np

from cattree.data.cells import Floats, Indices


def sorted_present(values: Floats) -> Floats:
    """A sorted copy, without the missing values."""
    ordered = np.sort(values)
    return ordered[: ordered.searchsorted(np.nan)]


def count_values(values: Floats) -> tuple[Floats, Indices]:
    """The distinct values in order, without the missing ones, and the number of rows of each."""
    ordered = sorted_present(values)
    is_edge = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    return ordered[edges[:-1]], np.diff(edges)
