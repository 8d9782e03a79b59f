"""Histograms of integers, filled as packed words and unpacked after each segment of the rows."""

from cattree.runtime.jit import Array, inner_kernel
from cattree.runtime.lanes import add_by_column
from cattree.tree.packing import segment_end, unpack, word_numbers
from cattree.tree.workspace import COLUMNS_AT_ONCE, PACKED_STRIDE, Workspace, count_at_once

_BINS_AT_ONCE = 2048
_add_words = add_by_column(COLUMNS_AT_ONCE, PACKED_STRIDE)


@inner_kernel
def fill_packed(work: Workspace, bins: Array, narrow: Array, wide: Array, rows: Array) -> None:
    """Add the sorted rows to the histograms of some of the pool's columns."""
    targets, packed, start = work.targets, work.scratch.packed, 0
    while start < len(rows):
        stop = segment_end(rows, start)
        for word in word_numbers(targets):
            words, left = targets.words[word], narrow
            while len(left):
                count = count_at_once(left, COLUMNS_AT_ONCE, _BINS_AT_ONCE)
                columns, left = left[:count], left[count:]
                _add_narrow(packed, work.table.narrow, columns, rows[start:stop], words)
                for at in range(len(columns)):
                    own = bins[columns[at, 1] : columns[at, 2]]
                    unpack(own, packed[at * PACKED_STRIDE :], word, targets.units)
            for at in range(len(wide)):
                codes = work.table.wide[wide[at, 0]]
                for row in rows[start:stop]:
                    packed[codes[row]] += words[row]
                unpack(bins[wide[at, 1] : wide[at, 2]], packed, word, targets.units)
        start = stop


@inner_kernel
def _add_narrow(packed: Array, matrix: Array, columns: Array, rows: Array, words: Array) -> None:
    _add_words(packed, matrix, columns, rows, words)


@inner_kernel
def add_packed_total(work: Workspace, node: int, rows: Array) -> None:
    targets, packed, start = work.targets, work.scratch.packed, 0
    while start < len(rows):
        stop = segment_end(rows, start)
        for word in word_numbers(targets):
            words, total = targets.words[word], 0
            for row in rows[start:stop]:
                total += words[row]
            packed[0] = total
            unpack(work.tree.totals[node : node + 1], packed, word, targets.units)
        start = stop
