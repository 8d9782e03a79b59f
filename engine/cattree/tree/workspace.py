"""The grower's buffers, allocated once and reused from tree to tree."""

from typing import NamedTuple

import numpy as np

from cattree.runtime.intrinsics import LANES
from cattree.runtime.jit import Array
from cattree.tree.binning import NARROW_BINS, BinnedTable
from cattree.tree.forest import NODE
from cattree.tree.histogram import BLOCK_ROWS

NO_HISTOGRAM = -1
_POOL_BYTES = 128 << 20
_POOL_SIZE = 256
_ROWS_A_POOLED_BIN = 8  # with fewer, sweeping a wide column costs more than subtraction saves

# The best split that one column offers a node.
OFFER = np.dtype(
    [
        ("kind", "i8"),  # LEAF if it has none
        ("gain", "f8"),
        ("ratio", "f8"),
        ("n_left", "i8"),  # how many of the ordered bins go to the first branch
        ("n_ordered", "i8"),
        ("missing", "i8"),
        ("default", "i8"),
        ("n_missing", "i8"),
    ]
)

# What the grower knows of a node beyond what the finished tree keeps.
BUD = np.dtype(
    [
        ("start", "i8"),  # its slice of the entries
        ("stop", "i8"),
        ("depth", "i8"),
        ("histogram", "i8"),  # its place in the pool, or NO_HISTOGRAM
        ("column", "i8"),  # the chosen one
        ("cut", "i8"),  # bins above this take the second branch, unless flipped
        ("priority", "f8"),
        ("impurity", "f8"),
    ]
)

STATE = np.dtype(
    [
        ("n_nodes", "i8"),
        ("n_leaves", "i8"),
        ("n_open", "i8"),
        ("n_listed", "i8"),
        ("n_entries", "i8"),
        ("n_free", "i8"),
        ("copies_left", "i8"),  # how many more entries sharing may add
        ("min_fraction", "f8"),  # smaller pieces of a row join its heaviest branch
        ("nodes_needed", "i8"),
        ("listed_needed", "i8"),
        ("entries_needed", "i8"),
    ]
)


# What the columns before a given one add up to. The first three count only pooled columns.
TALLY = np.dtype([("bins", "i8"), ("narrow", "i8"), ("wide", "i8"), ("work", "i8")])


class Scratch(NamedTuple):
    """For searching one column."""

    bins: Array  # float64 [bins, lanes], kept zeroed
    marks: Array
    order: Array
    spare: Array
    keys: Array
    on_left: Array
    trial: Array
    left: Array
    known: Array
    loose: Array
    axes: Array
    gathered: Array


class Pool(NamedTuple):
    """Histograms of all but the widest columns, kept so that a node's child can subtract."""

    histograms: Array  # float64 [places, bins, lanes]
    free: Array
    most_bins: int  # of a column in the pool
    before: Array  # TALLY [columns + 1]
    narrow: Array  # int64 [columns, 2]: the slot and the place of each pooled narrow column
    wide: Array


class Sapling(NamedTuple):
    """A tree while it grows."""

    state: Array  # STATE [1]
    nodes: Array
    buds: Array
    totals: Array  # float64 [nodes, lanes]
    open: Array  # the nodes that wait to be split
    listed: Array


class Entries(NamedTuple):
    """The rows of every node, each node's a slice."""

    rows: Array  # uint32
    fractions: Array  # float64, or empty if no row can be shared
    spare_rows: Array
    spare_fractions: Array
    flips: Array  # uint8 [bins], kept zeroed


def aligned(*shape: int) -> Array:
    """Uninitialised floats that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    raw = np.empty(size + 8)
    skip = -raw.ctypes.data % 64 // 8
    return raw[skip : skip + size].reshape(shape)


def new_scratch(n_bins: int, lanes: int) -> Scratch:
    bins = aligned(n_bins, lanes)
    bins[:] = 0
    return Scratch(
        bins=bins,
        marks=np.zeros((2, n_bins // 64 + 1), np.uint64),
        order=np.empty(n_bins, np.uint32),
        spare=np.empty(3 * n_bins + 1, np.uint32),
        keys=np.empty(n_bins),
        on_left=np.zeros(n_bins, np.uint8),
        trial=np.zeros(n_bins, np.uint8),
        left=np.empty(lanes),
        known=np.empty(lanes),
        loose=np.empty(lanes),
        axes=np.empty((2, lanes)),
        gathered=aligned(BLOCK_ROWS, LANES),
    )


def new_pool(table: BinnedTable, most_used: int, lanes: int, max_leaves: int) -> Pool:
    most_bins = max(NARROW_BINS, table.narrow.shape[1] // _ROWS_A_POOLED_BIN // lanes)
    sizes = table.columns["n_bins"]
    n_bins = max(int(np.sort(sizes[sizes <= most_bins])[::-1][:most_used].sum()), 1)
    size = min(max_leaves + 1, _POOL_SIZE, max(2, _POOL_BYTES // (8 * n_bins * lanes)))
    return Pool(
        aligned(size, n_bins, lanes),
        np.empty(size, np.int64),
        most_bins,
        np.zeros(most_used + 1, TALLY),
        np.empty((most_used, 2), np.int64),
        np.empty((most_used, 2), np.int64),
    )


def new_sapling(n_nodes: int, lanes: int) -> Sapling:
    return Sapling(
        np.zeros(1, STATE),
        np.zeros(n_nodes, NODE),
        np.zeros(n_nodes, BUD),
        np.zeros((n_nodes, lanes)),
        np.zeros(n_nodes, np.int64),
        np.zeros(n_nodes, np.int32),
    )


def new_entries(n_rows: int, n_bins: int, *, shared: bool) -> Entries:
    n_fractions = n_rows if shared else 0
    return Entries(
        np.empty(n_rows, np.uint32),
        np.empty(n_fractions),
        np.empty(n_rows, np.uint32),
        np.empty(n_fractions),
        np.zeros(n_bins, np.uint8),
    )


def enlarged(sapling: Sapling, entries: Entries) -> tuple[Sapling, Entries]:
    """The same contents, with the room that the grower stopped to ask for."""
    state, nodes, buds, totals, waiting, listed = sapling
    by_node = (_at_least(a, state["nodes_needed"][0]) for a in (nodes, buds, totals, waiting))
    sapling = Sapling._make([state, *by_node, _at_least(listed, state["listed_needed"][0])])
    by_entry = (_at_least(a, state["entries_needed"][0]) for a in entries[:-1])
    return sapling, Entries._make([*by_entry, entries.flips])


def _at_least(array: Array, size: int) -> Array:
    if len(array) >= size:
        return array
    larger = np.empty((2 * size, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
