"""The table that trees are grown on: binned columns, beside encodings in each row order."""

from typing import NamedTuple

import numpy as np

from cattree.data.reading import Examples
from cattree.encoders.category_ids import CategoryIds, CategoryNumbering
from cattree.encoders.statistics import (
    expand,
    ordered_values,
    target_classes,
    total_tallies,
    with_amounts,
)
from cattree.encoders.stored import EncodedSource, Encoders
from cattree.learning.problem import Problem
from cattree.learning.row_orders import follows_time, row_orders
from cattree.params import Params
from cattree.runtime.jit import Array
from cattree.runtime.threads import map_in_threads
from cattree.tree.binning import BinnedColumn, BinnedTable, bin_categories, bin_numbers, stack

# All later rows fall into the last bin of a time axis. A narrow one would hand them its own luck.
_BINS_OF_TIME = 12
_USUAL_BINS = 255  # a caller who asks for more gets them on that axis too


class TrainingTable(NamedTuple):
    encoders: Encoders
    table: BinnedTable
    views: list[Array]  # the table's columns for each row order, in tie-break order


class OrderedEncoders:
    """Encoders fitted to some rows, and the values that those rows get while training."""

    def __init__(self, problem: Problem, params: Params, examples: Examples) -> None:
        encoding, n_rows = params.encoding, len(examples.y)
        position = {column.name: at for at, column in enumerate(problem.own_columns)}
        replaced = {position[name] for name in encoding.columns}
        self.native = [at for at in range(len(problem.columns)) if at not in replaced]
        wanted: list[tuple[int, ...]] = [(column,) for column in sorted(replaced)]
        wanted += [tuple(position[name] for name in names) for names in encoding.combinations]
        last_class = encoding.target_borders or max(problem.n_classes - 1, 1)
        statistics, self._additions = expand(encoding.encoders or [], last_class)
        self._ids: list[CategoryIds] = []
        self.orders = row_orders(problem, examples, (encoding.permutations or 1) if wanted else 1)
        numbering, sources = CategoryNumbering(problem.own_columns, examples.codes), []
        if wanted:
            self._classes = target_classes(examples.y, encoding.target_borders)
            if encoding.has("FloatTargetMeanValue"):
                by_row = self._classes, self._additions, examples.y, examples.weights
                self._classes, self._additions = with_amounts(*by_row)
        for columns in wanted:
            self._ids.append(categories := numbering.of_columns(columns))
            a_row_of_each = np.empty(categories.size, np.int64)
            a_row_of_each[categories.ids] = np.arange(n_rows)
            parts = np.stack([numbering.of_column(column).ids[a_row_of_each] for column in columns])
            sources.append(
                EncodedSource(
                    columns, parts, total_tallies(categories, self._classes, self._additions)
                )
            )
        modes = encoding.counter_mode, encoding.full_test_max == "train"
        self.encoders = Encoders(len(problem.columns), sources, statistics, numbering.edges, *modes)

    def values(self, source: int, order: int) -> list[Array]:
        """A source's statistics for every row, from the rows before it in one order."""
        tallied = self._ids[source], self._classes, self._additions, self.orders[order]
        return list(ordered_values(self.encoders.statistics, *tallied))


def table_for_boosting(
    problem: Problem, params: Params, examples: Examples, validation: Examples | None
) -> TrainingTable:
    """For boosting: each tree picks an order's columns. Validation rows follow the fitted."""
    ordered, n_fitted = OrderedEncoders(problem, params, examples), len(examples.y)
    encoders, max_bins = ordered.encoders, params.max_bins or 0
    appended = (
        encoders.features(validation.codes.matrix())
        if validation
        else np.empty((encoders.n_features, 0))
    )

    def bin_source(source: int) -> list[list[BinnedColumn]]:
        """For each statistic, a column an order. Counter is the same in all."""
        first = encoders.n_columns + source * len(encoders.statistics)
        binned: list[list[BinnedColumn]] = [[] for _ in encoders.statistics]
        for order in range(len(ordered.orders)):
            for at, fitted in enumerate(ordered.values(source, order)):
                if order == 0 or encoders.statistics[at].type != "Counter":
                    values = np.concatenate([fitted, appended[first + at]])
                    binned[at].append(bin_numbers(first + at, values, max_bins, n_fitted))
        return binned

    def bin_column(column: int) -> list[BinnedColumn]:
        values = np.concatenate([examples.codes[column], appended[column]])
        return [_bin_native(problem, examples, column, values, max_bins)]

    variants = map_in_threads(bin_column, ordered.native, problem.threads)
    for binned in map_in_threads(bin_source, range(len(encoders.sources)), problem.threads):
        variants += binned
    table = stack([column for own in variants for column in own], n_fitted + appended.shape[1])
    sizes = np.array([len(own) for own in variants])
    firsts = np.cumsum(sizes) - sizes
    views = [table.columns[firsts + order % sizes] for order in range(len(ordered.orders))]
    return TrainingTable(encoders, table, [_as_searched(problem, encoders, view) for view in views])


def table_for_single_tree(problem: Problem, params: Params, examples: Examples) -> TrainingTable:
    """For one tree, which must see every order at once: the rows are repeated for each."""
    ordered = OrderedEncoders(problem, params, examples)
    encoders, max_bins, n_orders = ordered.encoders, params.max_bins or 0, len(ordered.orders)
    n_rows = len(examples.y) * n_orders

    def bin_source(source: int) -> list[BinnedColumn]:
        first = encoders.n_columns + source * len(encoders.statistics)
        by_order = [ordered.values(source, order) for order in range(n_orders)]
        return [
            bin_numbers(first + at, np.concatenate(values), max_bins, n_rows)
            for at, values in enumerate(zip(*by_order, strict=True))
        ]

    def bin_column(column: int) -> BinnedColumn:
        once = _bin_native(problem, examples, column, examples.codes[column], max_bins)
        return once._replace(bins=np.tile(once.bins, n_orders))

    columns = map_in_threads(bin_column, ordered.native, problem.threads)
    for binned in map_in_threads(bin_source, range(len(encoders.sources)), problem.threads):
        columns += binned
    table = stack(columns, n_rows)
    return TrainingTable(encoders, table, [_as_searched(problem, encoders, table.columns)])


def _bin_native(
    problem: Problem, examples: Examples, column: int, values: Array, max_bins: int
) -> BinnedColumn:
    """`values` start with those of `examples`, which set the bins."""
    n_fitted = len(examples.y)
    if problem.columns[column].is_categorical:
        return bin_categories(column, values, len(problem.columns[column].categories))
    if _BINS_OF_TIME < max_bins <= _USUAL_BINS < n_fitted and follows_time(examples, column):
        max_bins = _BINS_OF_TIME
    return bin_numbers(column, values, max_bins, n_fitted)


def _as_searched(problem: Problem, encoders: Encoders, columns: Array) -> Array:
    """With their trends, in tie-break order: an encoding with its column, and combinations last."""
    if (trends := problem.trends) is not None:
        columns["trend"] = np.pad(trends, (0, encoders.n_features))[columns["feature"]]
    made_of = [encoders.columns_of(feature) for feature in columns["feature"].tolist()]
    places = [parts[0] if len(parts) == 1 else encoders.n_columns for parts in made_of]
    return columns[np.argsort(places, kind="stable")]
