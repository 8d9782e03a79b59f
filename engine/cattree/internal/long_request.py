"""The counter modes for a request that is too long to hold, and is scored in parts.

Each part is tallied, `add_up` joins the tallies, and each part is then scored with its `Standing`.
A category is known by a 64-bit key that is the same in every part and every process.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from cattree.data.sources.table import Table
from cattree.data.values import key_of
from cattree.encoders.counter import RequestCounts, prefix_counts, running_sums
from cattree.encoders.statistics import COUNT
from cattree.internal.served_model import ServedModel
from cattree.runtime.jit import Array

# A tally lists categories by key. `rows` counts the request's, and `trained` the training rows.
TALLY = np.dtype([("key", "<u8"), ("source", "<u4"), ("trained", "<f8"), ("rows", "<f8")])

_ENTRIES_AT_ONCE = 2**17
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Standing(NamedTuple):
    """What the other parts add to one part's counts."""

    keys: Array  # uint64 [categories of the part], in order
    rows: Array  # float64 [categories]: in the earlier parts, or under FullTest in all
    most: Array  # float64 [sources]: maxCount, likewise


class Categories(NamedTuple):
    keys: Array  # uint64 [sources, rows]
    trained: Array  # float64 [sources, rows]


def categories_of(model: ServedModel, table: Table, codes: Array) -> Categories:
    """An unseen category's code holds only within its table, so its text stands in for it."""
    schema, encoders = model.trained.schema, model.trained.predictor.encoders
    table, codes, texts = schema.open(table), codes.copy(), {}
    for at in {at for source in encoders.sources for at in source.columns}:
        if at >= len(schema.columns) or not (column := schema.columns[at]).is_categorical:
            continue
        if len(unseen := np.flatnonzero(codes[at] >= len(column.categories))):
            cells = column.cells_of(table.find(column.name, schema.names).column).distinct()
            positions, index = np.unique(cells.index[unseen], return_inverse=True)
            texts[at] = unseen, _hashes(at, map(cells.values.__getitem__, positions))[index]
            codes[at, unseen] = len(column.categories)
    keys, found = encoders.identify(codes)
    for number, (source, own) in enumerate(zip(encoders.sources, keys, strict=True)):
        own += np.array([number], np.uint64) * _ODD
        for at in texts.keys() & source.columns:
            rows, hashes = texts[at]
            own[rows] += hashes
    return Categories(keys, encoders.lookup.tallies[found, COUNT])


def _hashes(column: int, values: Iterable[object]) -> Array:
    salt = b"%d" % column
    digests = (blake2b(key_of(each).encode(), digest_size=8, salt=salt) for each in values)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8")


def tally(pieces: Iterable[Categories]) -> Array:
    """The `TALLY` of one part, from its rows' categories."""
    total = np.zeros(0, TALLY)
    for keys, trained in pieces:
        more = np.empty(keys.size, TALLY)
        more["key"], more["trained"], more["rows"] = keys.ravel(), trained.ravel(), 1
        more["source"] = np.repeat(np.arange(len(keys)), keys.shape[1])
        both = np.concatenate([total, more])
        _, first, index = np.unique(both["key"], return_index=True, return_inverse=True)
        total = both[first]
        total["rows"] = np.bincount(index, both["rows"], len(first))
    return total


def add_up(
    model: ServedModel, tallies: Sequence[Callable[[], Array]], *, prefix: bool
) -> Iterator[Standing]:
    """Each part's standing. `tallies` map the parts' files for writing, and are overwritten.

    One range of keys is held at a time, so memory does not grow with the number of categories.
    """
    trained_max = model.trained.predictor.encoders.lookup.sources["max_count"]
    most = np.tile(trained_max, (len(tallies), 1))
    n_ranges = sum(len(mapped()) for mapped in tallies) // _ENTRIES_AT_ONCE + 1
    edges = np.array([2**64 * n // n_ranges for n in range(n_ranges)], np.uint64)
    bounds = [[*mapped()["key"].searchsorted(edges), None] for mapped in tallies]
    for n in range(n_ranges):
        spans = [slice(*own[n : n + 2]) for own in bounds]
        runs = [np.array(mapped()[span]) for mapped, span in zip(tallies, spans, strict=True)]
        entries, part = np.concatenate(runs), np.repeat(range(len(runs)), list(map(len, runs)))
        keys, rows = entries["key"], entries["rows"]
        through = running_sums(keys, rows)
        np.maximum.at(most, (part, entries["source"]), entries["trained"] + through)
        added = through - rows
        if not prefix:
            added += running_sums(keys[::-1], rows[::-1])[::-1]
        ends = np.cumsum(list(map(len, runs)))
        for mapped, span, own in zip(tallies, spans, np.split(added, ends[:-1]), strict=True):
            mapped()["rows"][span] = own
    so_far = np.maximum.accumulate([trained_max, *most])
    for number, mapped in enumerate(tallies):
        yield Standing(mapped()["key"], mapped()["rows"], so_far[number if prefix else -1])


def next_counts(standing: Standing, piece: Categories, *, prefix: bool) -> list[RequestCounts]:
    """The counts of a part's next rows, by source. With `prefix`, they join the standing."""
    by_source = []
    for source, (keys, trained) in enumerate(zip(*piece, strict=True)):
        at, most = standing.keys.searchsorted(keys), standing.most[source]
        if prefix:
            rows = standing.rows[at] + running_sums(keys, np.ones(len(keys)))
            np.maximum.at(standing.rows, at, rows)
            counts = prefix_counts(trained + rows, most)
            standing.most[source] = counts.most.max(initial=most)
        else:
            counts = RequestCounts(trained + standing.rows[at], np.full(len(keys), most))
        by_source.append(counts)
    return by_source
