"""Finding new rows' categories among the stored ones, for all encoders in one call.

A category is known here by a 64-bit hash of its cells. Among ten million stored categories, the
chance that a new one is mistaken for any of them is under one in a million million.
"""

from typing import Any, NamedTuple

import numpy as np

from cattree.encoders.category_ids import cell_of
from cattree.encoders.statistics import COUNT
from cattree.runtime.intrinsics import prefetch, scramble
from cattree.runtime.jit import Array, allocating_kernel, as_int, inlined, kernel

SOURCE = np.dtype(
    [
        ("first_part", "i8"),  # its slice of `parts`
        ("n_parts", "i8"),
        ("first_slot", "i8"),  # its slice of `slots`, whose length is a power of two
        ("n_slots", "i8"),
        ("max_count", "f8"),
    ]
)
COLUMN = np.dtype([("used", "i8"), ("ranged", "i8"), ("first_edge", "i8"), ("n_edges", "i8")])
FORMULA = np.dtype(
    [("tally", "i8"), ("total", "i8"), ("divisor", "f8"), ("prior", "f8"), ("prior_weight", "f8")]
)
SLOT = np.dtype([("hash", "u8"), ("category", "u8")])
UNSEEN = 0  # the first row of `tallies` is all zeros, and empty slots point at it
_LOOK_AHEAD = 24  # rows whose slots are prefetched


class Lookup(NamedTuple):
    sources: Array
    parts: Array  # int64: the columns of each source
    columns: Array
    edges: Array
    slots: Array
    tallies: Array  # float64 [1 + categories, tallies]
    formulas: Array


@inlined
def _extend(digest: Any, cell: int) -> Any:
    return scramble(np.uint64(digest) + np.uint64(cell))


@inlined
def _find_slot(slots: Array, digest: Any) -> int:
    last = np.uint64(len(slots) - 1)
    at = np.uint64(digest) & last
    # One test, as whether a category is seen or not cannot be predicted. UNSEEN is 0.
    while min(slots[at].hash ^ digest, slots[at].category) != 0:
        at = (at + np.uint64(1)) & last
    return as_int(at)


@kernel
def store_categories(cells: Array, first_category: int, slots: Array) -> None:
    """Enter the categories whose cells are `cells` [parts, categories] in empty `slots`."""
    for category in range(cells.shape[1]):
        digest = np.uint64(0)
        for part in range(len(cells)):
            digest = _extend(digest, cells[part, category])
        slot = slots[_find_slot(slots, digest)]
        slot.hash, slot.category = digest, first_category + category


@allocating_kernel
def identify(lookup: Lookup, codes: Array) -> Array:
    """Each row's hash, and then its row of `tallies`: uint64 [2, sources, rows]."""
    n_rows = codes.shape[1]
    cells = np.empty(codes.shape, np.uint32)
    for at in range(len(codes)):
        column = lookup.columns[at]
        if column.used:
            edges = lookup.edges[column.first_edge : column.first_edge + column.n_edges]
            for row in range(n_rows):
                cells[at, row] = cell_of(codes[at, row], column.ranged != 0, edges)
    both = np.zeros((2, len(lookup.sources), n_rows), np.uint64)
    digests, found = both[0], both[1]
    for at in range(len(lookup.sources)):
        source = lookup.sources[at]
        for part in lookup.parts[source.first_part : source.first_part + source.n_parts]:
            for row in range(n_rows):
                digests[at, row] = _extend(digests[at, row], cells[part, row])
        slots = lookup.slots[source.first_slot : source.first_slot + source.n_slots]
        for row in range(min(_LOOK_AHEAD, n_rows)):
            prefetch(slots, digests[at, row] & np.uint64(len(slots) - 1))
    for at in range(len(lookup.sources)):
        source = lookup.sources[at]
        slots = lookup.slots[source.first_slot : source.first_slot + source.n_slots]
        for row in range(n_rows):
            ahead = digests[at, min(row + _LOOK_AHEAD, n_rows - 1)]
            prefetch(slots, ahead & np.uint64(len(slots) - 1))
            found[at, row] = slots[_find_slot(slots, digests[at, row])].category
    return both


@allocating_kernel
def features_of(lookup: Lookup, codes: Array, found: Array) -> Array:
    """The columns, then each source's statistics under SkipTest: float64 [features, rows].

    The formula is a compiled copy of `Statistic.value`, and a test holds it to that.
    """
    features = np.empty((len(codes) + len(found) * len(lookup.formulas), codes.shape[1]))
    for at in range(len(codes)):
        for row in range(codes.shape[1]):
            features[at, row] = codes[at, row]
    at, all_tallies = len(codes), lookup.tallies
    for source in range(len(found)):
        for formula in lookup.formulas:
            tally, prior_weight, divisor = formula.tally, formula.prior_weight, formula.divisor
            prior, max_count = formula.prior * prior_weight, lookup.sources[source].max_count
            for row in range(codes.shape[1]):
                tallies = all_tallies[found[source, row]]
                total = max_count if tally == COUNT else tallies[formula.total]
                features[at, row] = (tallies[tally] / divisor + prior) / (total + prior_weight)
            at += 1
    return features
