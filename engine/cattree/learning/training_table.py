"""The table that trees are grown on: binned columns, beside encodings in each row order.

It is filled by blocks of rows, so that building it takes little more memory than it does.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cattree.data.code_table import CodeTable
from cattree.data.heap import frugal_threads, release_freed_memory
from cattree.data.narrow import blocks
from cattree.data.reading import Examples
from cattree.encoders.stored import Encoders
from cattree.learning.ordered_encoders import OrderedEncoders
from cattree.learning.problem import Problem
from cattree.learning.row_orders import follows_time
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.runtime.threads import map_in_threads
from cattree.tree.binning import BinnedTable
from cattree.tree.table_builder import PlannedColumn, TableBuilder, bin_bounds

# All later rows fall into the last bin of a time axis. A narrow one would hand them its own luck.
_BINS_OF_TIME = 12
_USUAL_BINS = 255  # a caller who asks for more gets them on that axis too
_SAMPLED_ROWS = 100_000  # from twice as many on, about so many set an encoding's bins
_VALIDATION_ROWS = 4096  # a block, whose features are all held as float64


class TrainingTable(NamedTuple):
    encoders: Encoders
    table: BinnedTable
    views: list[Array]  # the table's columns for each row order, in tie-break order


class _Encodings(NamedTuple):
    """Columns of the table that are made together: some statistics of one source."""

    source: int
    orders: Sequence[int]  # the rows are repeated for each
    statistics: list[int]


def table_for_boosting(
    problem: Problem, params: Params, examples: Examples, validation: Examples | None
) -> TrainingTable:
    """For boosting: each tree picks an order's columns. Validation rows follow the fitted."""
    ordered = OrderedEncoders(problem, params, examples)
    encoders, n_orders = ordered.encoders, max(len(ordered.orders), 1)
    every = list(range(len(encoders.statistics)))
    varying = [at for at in every if encoders.statistics[at].type != "Counter"]
    encodings = [
        _Encodings(source, [order], varying if order else every)
        for source in range(len(encoders.sources))
        for order in range(n_orders if varying else 1)
    ]
    table = _build(problem, params, examples, ordered, encodings, validation)
    del ordered
    release_freed_memory(examples.codes.n_stored_rows)
    variants: dict[int, list[int]] = {}
    for column, feature in enumerate(table.columns["feature"].tolist()):
        variants.setdefault(feature, []).append(column)
    views = [
        table.columns[[own[order % len(own)] for own in variants.values()]]
        for order in range(n_orders)
    ]
    return TrainingTable(encoders, table, [_as_searched(problem, encoders, view) for view in views])


def table_for_single_tree(problem: Problem, params: Params, examples: Examples) -> TrainingTable:
    """For one tree, which must see every order at once: the rows are repeated for each."""
    ordered = OrderedEncoders(problem, params, examples)
    encoders, orders = ordered.encoders, range(len(ordered.orders))
    every = list(range(len(encoders.statistics)))
    encodings = [_Encodings(source, orders, every) for source in range(len(encoders.sources))]
    table = _build(problem, params, examples, ordered, encodings, None)
    return TrainingTable(encoders, table, [_as_searched(problem, encoders, table.columns)])


def _build(
    problem: Problem,
    params: Params,
    examples: Examples,
    ordered: OrderedEncoders,
    encodings: list[_Encodings],
    validation: Examples | None,
) -> BinnedTable:
    encoders, max_bins, n_rows = ordered.encoders, params.max_bins or 0, len(examples.y)
    planned = [_plan_native(problem, examples, feature, max_bins) for feature in ordered.native]
    firsts = []
    for source, _, statistics in encodings:
        firsts.append(len(planned))
        first = encoders.n_columns + source * len(encoders.statistics)
        planned += [PlannedColumn(first + at, False, max_bins) for at in statistics]
    n_fitted = n_rows * (len(encodings[0].orders) if encodings else 1)
    release_freed_memory(examples.codes.n_stored_rows)
    builder = TableBuilder(planned, n_fitted + (len(validation.y) if validation else 0))

    def bin_native(column: int) -> None:
        feature, is_categorical, size = planned[column]
        if not is_categorical:
            builder.set_bounds(column, examples.codes.summarised(feature, bin_bounds, size))
        for rows in blocks(n_rows):
            builder.fill(column, rows, examples.codes.block(feature, rows))
        bins = builder.bins(column)
        bins[n_rows:n_fitted].reshape(-1, n_rows)[:] = bins[:n_rows]

    def bin_encodings(at: int) -> None:
        _bin_encodings(builder, firsts[at], ordered, encodings[at], max_bins)

    threads = frugal_threads(problem.threads, examples.codes.n_stored_rows)
    map_in_threads(bin_native, range(len(ordered.native)), threads)
    map_in_threads(bin_encodings, range(len(encodings)), threads)
    if validation:
        for start, features in feature_blocks(encoders, validation.codes):
            rows = slice(n_fitted + start, n_fitted + start + features.shape[1])
            for column, own in enumerate(planned):
                builder.fill(column, rows, features[own.feature])
    return builder.table()


def _plan_native(
    problem: Problem, examples: Examples, feature: int, max_bins: int
) -> PlannedColumn:
    if problem.columns[feature].is_categorical:
        return PlannedColumn(feature, True, len(problem.columns[feature].categories))
    if _BINS_OF_TIME < max_bins <= _USUAL_BINS < len(examples.y) and follows_time(
        examples, feature
    ):
        max_bins = _BINS_OF_TIME
    return PlannedColumn(feature, False, max_bins)


def _bin_encodings(
    builder: TableBuilder, first: int, ordered: OrderedEncoders, own: _Encodings, max_bins: int
) -> None:
    """A long table's values are not held, but made twice: for a sample, and then to bin them."""
    statistics = [ordered.encoders.statistics[at] for at in own.statistics]
    by_order = [ordered.in_order(own.source, order, statistics) for order in own.orders]
    n_rows = len(ordered.orders[0].rows)

    def each_block() -> Iterator[tuple[Array, Array]]:
        for repeat, in_order in enumerate(by_order):
            for rows, values in in_order:
                yield rows + np.intp(repeat * n_rows), values

    made: Iterable[tuple[Array, Array]]
    if (spacing := n_rows * len(by_order) // _SAMPLED_ROWS) < 2:
        made = list(each_block())
        samples = [values for _, values in made]
    else:
        # At random, as rows in the order of time may repeat a pattern.
        made, draw = each_block(), np.random.default_rng(0).integers
        samples = [found[:, draw(len(at), size=len(at) // spacing)] for at, found in each_block()]
    for at in range(len(statistics)):
        sample = np.concatenate([values[at] for values in samples])
        sample.sort()
        builder.set_bounds(first + at, bin_bounds(sample, max_bins))
    for rows, values in made:
        for at in range(len(statistics)):
            builder.fill(first + at, rows, values[at])


def feature_blocks(encoders: Encoders, codes: CodeTable) -> Iterator[tuple[int, Array]]:
    """`Encoders.features` of one run of rows after another, each with its first row."""
    size = codes.n_rows if encoders.rows_interact(None) else _VALIDATION_ROWS
    for start in range(0, codes.n_rows, size):
        yield start, encoders.features(codes.matrix(start, start + size))


def _as_searched(problem: Problem, encoders: Encoders, columns: Array) -> Array:
    """With their trends, in tie-break order: an encoding with its column, and combinations last."""
    if (trends := problem.trends) is not None:
        columns["trend"] = np.pad(trends, (0, encoders.n_features))[columns["feature"]]
    made_of = [encoders.columns_of(feature) for feature in columns["feature"].tolist()]
    places = [parts[0] if len(parts) == 1 else encoders.n_columns for parts in made_of]
    return columns[np.argsort(places, kind="stable")]
