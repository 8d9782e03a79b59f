"""The grower's buffers, allocated once and reused from tree to tree."""

import math
from typing import NamedTuple

import numpy as np

from cattree.runtime.jit import Array, inlined
from cattree.runtime.lanes import LANES
from cattree.tree.binning import NARROW_BINS, BinnedTable
from cattree.tree.forest import NODE
from cattree.tree.sums import Rules, Targets

NO_HISTOGRAM = -1
BLOCK_ROWS = 1024  # their gathered sums stay in the processor's nearest caches
COLUMNS_AT_ONCE = 16
PACKED_STRIDE = NARROW_BINS + 8  # at a power of two, columns would compete for the same cache sets
_POOL_BYTES = 128 << 20
_POOL_SIZE = 256
_ROWS_PER_POOLED_BIN = 8  # with fewer, scanning a wide column costs more than subtraction saves

# The best split of a node on one column.
SPLIT_INFO = np.dtype(
    [
        ("kind", "i8"),  # LEAF if it has none
        ("gain", "f8"),
        ("ratio", "f8"),  # the gain ratio
        ("n_left", "i8"),  # how many of the ordered bins go to the first branch
        ("n_ordered", "i8"),  # the length of the order of bins that was cut
        ("missing", "i8"),  # this and `default` are as in NODE
        ("default", "i8"),
        ("n_missing", "i8"),  # entries
    ]
)

# What the grower knows of a node beyond what the finished tree keeps.
NODE_STATE = np.dtype(
    [
        ("start", "i8"),  # its slice of the entries
        ("stop", "i8"),
        ("depth", "i8"),
        ("histogram", "i8"),  # its place in the pool, or NO_HISTOGRAM
        ("column", "i8"),  # the chosen one
        ("cut", "i8"),  # bins above this take the second branch, unless flipped
        ("priority", "f8"),  # gain times weight
        ("impurity", "f8"),
    ]
)

TREE_STATE = np.dtype(
    [
        ("n_nodes", "i8"),
        ("n_leaves", "i8"),
        ("n_open", "i8"),
        ("n_listed", "i8"),
        ("n_entries", "i8"),
        ("n_free", "i8"),  # histograms in the pool
        ("copies_left", "i8"),  # how many more entries sharing may add
        ("min_fraction", "f8"),  # smaller pieces of a row join its heaviest branch
        ("nodes_needed", "i8"),  # the sizes that the next split needs of the buffers
        ("listed_needed", "i8"),
        ("entries_needed", "i8"),
    ]
)


# Sums over the columns before a given one. The first three count only pooled columns.
COLUMN_OFFSETS = np.dtype([("bins", "i8"), ("narrow", "i8"), ("wide", "i8"), ("work", "i8")])


class Scratch(NamedTuple):
    """One thread's buffers for searching one column."""

    bins: Array  # float64 [bins, lanes]: a histogram, kept zeroed
    marks: Array  # uint64 [2, words], kept zeroed: see `fill_sparse`
    order: Array  # uint32 [bins]: the bins that hold rows, in the order that is cut
    spare: Array  # uint32 [3 * bins + 1], for sorting
    keys: Array  # float64 [bins], for sorting
    on_left: Array  # uint8 [bins]: the best partition of categories so far
    trial: Array  # uint8 [bins]: the partition being tried
    left: Array  # float64 [lanes]: the sums of a split's left side
    known: Array  # float64 [lanes]: the sums of the rows that have a value
    missing_or_rare: Array  # float64 [lanes]
    axes: Array  # float64 [2, lanes], for power iteration
    gathered: Array  # float64 [BLOCK_ROWS, lanes]: the sums of a block of entries, but for labels
    codes: Array  # uint32 [BLOCK_ROWS]: their bins in one column
    packed: Array  # int64, kept zeroed: the packed histograms of the columns being filled


class HistogramPool(NamedTuple):
    """Histograms of all but the widest columns, kept so that a node's child can subtract."""

    histograms: Array  # float64 [places, bins, lanes]
    partial: Array  # float64 [threads, bins, lanes]: each of a part of one node's rows
    free: Array  # int64 [places]: a stack of the unused places
    max_column_bins: int  # a column with more is not pooled
    offsets: Array  # COLUMN_OFFSETS [columns + 1]
    narrow: Array  # int64 [columns, 3]: each pooled narrow column's matrix row, first bin and end
    wide: Array  # the same, for the pooled wide columns


class TreeBuffers(NamedTuple):
    """A tree while it grows."""

    state: Array  # TREE_STATE [1]
    nodes: Array  # NODE [nodes]
    node_states: Array  # NODE_STATE [nodes]
    totals: Array  # float64 [nodes, lanes]
    open: Array  # int64 [nodes]: see `open_nodes`
    listed: Array  # int32: as in Forest


class Entries(NamedTuple):
    """The rows of every node, each node's a slice. An entry is a row, or a fraction of one."""

    rows: Array  # uint32 [entries]
    fractions: Array  # float64 [entries], or empty if no row can be shared
    spare_rows: Array  # like `rows`, for partitioning
    spare_fractions: Array
    flips: Array  # uint8 [bins], kept zeroed: see `partition`


class Workspace(NamedTuple):
    """All that growing one tree reads and writes."""

    table: BinnedTable
    columns: Array  # COLUMN_INFO [columns]: those that this tree may use, in tie-break order
    targets: Targets
    rules: Rules
    tree: TreeBuffers
    entries: Entries
    pool: HistogramPool
    scratch: Scratch
    splits: Array  # SPLIT_INFO [2, columns]: of a task's node, and of its sibling
    n_left: Array  # int64 [threads]: how many of each part of a node's entries go left
    queue: Array  # see `task_queue`


@inlined
def is_packed(work: Workspace) -> bool:
    """Whether the sums are integers, which add up and subtract exactly in any order."""
    return len(work.targets.words) > 0


@inlined
def count_at_once(columns: Array, most_columns: int, most_bins: int) -> int:
    """How many of the pool's `columns`, from the first on, to fill in one pass over the rows.

    With many, an add seldom waits for the last one to the same bin. But their bins must fit in the
    processor's nearest cache.
    """
    count = min(len(columns), most_columns)
    while columns[count - 1, 2] - columns[0, 1] > most_bins and count > 1:
        count -= 1
    return count


def aligned(*shape: int) -> Array:
    """Uninitialised floats that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    raw = np.empty(size + 8)
    skip = -raw.ctypes.data % 64 // 8
    return raw[skip : skip + size].reshape(shape)


def new_scratch(n_bins: int, lanes: int, *, packed: bool) -> Scratch:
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
        missing_or_rare=np.empty(lanes),
        axes=np.empty((2, lanes)),
        gathered=aligned(BLOCK_ROWS, lanes if packed else LANES),
        codes=np.empty(BLOCK_ROWS, np.uint32),
        packed=np.zeros(max(COLUMNS_AT_ONCE * PACKED_STRIDE, 2 * n_bins) * packed, np.int64),
    )


def new_pool(
    table: BinnedTable, max_columns: int, lanes: int, max_leaves: int, threads: int
) -> HistogramPool:
    max_column_bins = max(NARROW_BINS, table.narrow.shape[1] // _ROWS_PER_POOLED_BIN // lanes)
    sizes = table.columns["n_bins"]
    n_bins = max(int(np.sort(sizes[sizes <= max_column_bins])[::-1][:max_columns].sum()), 1)
    size = min(max_leaves + 1, _POOL_SIZE, max(2, _POOL_BYTES // (8 * n_bins * lanes)))
    return HistogramPool(
        aligned(size, n_bins, lanes),
        aligned(threads if threads > 1 else 0, n_bins, lanes),
        np.empty(size, np.int64),
        max_column_bins,
        np.zeros(max_columns + 1, COLUMN_OFFSETS),
        np.empty((max_columns, 3), np.int64),
        np.empty((max_columns, 3), np.int64),
    )


def new_tree_buffers(n_nodes: int, lanes: int) -> TreeBuffers:
    return TreeBuffers(
        np.zeros(1, TREE_STATE),
        np.zeros(n_nodes, NODE),
        np.zeros(n_nodes, NODE_STATE),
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


def enlarged(tree: TreeBuffers, entries: Entries) -> tuple[TreeBuffers, Entries]:
    """The same contents, in buffers of the sizes that the next split needs."""
    state, *by_node, listed = tree
    by_node = [_at_least(array, state["nodes_needed"][0]) for array in by_node]
    tree = TreeBuffers._make([state, *by_node, _at_least(listed, state["listed_needed"][0])])
    by_entry = (_at_least(a, state["entries_needed"][0]) for a in entries[:-1])
    return tree, Entries._make([*by_entry, entries.flips])


def _at_least(array: Array, size: int) -> Array:
    if len(array) >= size:
        return array
    larger = np.empty((2 * size, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
