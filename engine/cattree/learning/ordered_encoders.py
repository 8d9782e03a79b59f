"""Encoders fitted to some rows, and the values that those rows get while training."""

from collections.abc import Sequence

import numpy as np

from cattree.data.narrow import blocks
from cattree.data.reading import Examples
from cattree.encoders.category_ids import CategoryIds, CategoryNumbering
from cattree.encoders.statistics import (
    COUNT,
    OrderedValues,
    Statistic,
    expand,
    target_classes,
    total_tallies,
    with_amounts,
)
from cattree.encoders.stored import EncodedSource, Encoders
from cattree.learning.problem import Fit, Problem
from cattree.learning.row_orders import row_orders
from cattree.params import Params
from cattree.runtime.jit import Array


class OrderedEncoders:
    def __init__(self, problem: Problem, params: Params, examples: Examples) -> None:
        encoding = params.encoding
        position = {column.name: at for at, column in enumerate(problem.own_columns)}
        replaced = {position[name] for name in encoding.columns}
        self.native = [at for at in range(len(problem.columns)) if at not in replaced]
        wanted: list[tuple[int, ...]] = [(column,) for column in sorted(replaced)]
        wanted += [tuple(position[name] for name in names) for names in encoding.combinations]
        statistics, self._additions = _expand(params, problem.n_classes)
        self.orders = row_orders(problem, examples, encoding.permutations or 1) if wanted else []
        if wanted:
            classes = target_classes(examples.y, encoding.target_borders)
            if encoding.has("FloatTargetMeanValue"):
                by_row = classes, self._additions, examples.y, examples.weights
                classes, self._additions = with_amounts(*by_row)
            self._classes = [classes[order.rows] for order in self.orders]
        self._ids: list[CategoryIds] = []
        numbering, sources = CategoryNumbering(problem.own_columns, examples.codes), []
        for columns in wanted:
            categories = numbering.of_columns(columns)
            a_row_of_each = np.empty(categories.size, np.int64)
            for rows in blocks(len(examples.y)):
                a_row_of_each[categories.ids[rows]] = np.arange(rows.start, rows.stop)
            cells = np.stack([numbering.cells_at(column, a_row_of_each) for column in columns])
            tallies = total_tallies(categories, classes, self._additions)
            sources.append(EncodedSource(columns, cells, tallies))
            self._ids.append(categories.narrowed())
        modes = encoding.counter_mode, encoding.full_test_max == "train"
        self.encoders = Encoders(len(problem.columns), sources, statistics, numbering.edges, *modes)

    def in_order(self, source: int, order: int, statistics: Sequence[Statistic]) -> OrderedValues:
        """Some statistics of a source for every row, from the rows before it in one order."""
        tallied = self._ids[source], self._classes[order], self._additions, self.orders[order]
        return OrderedValues(statistics, self.encoders.sources[source].tallies, *tallied)

    def values(self, source: int, order: int) -> Array:
        """All of them at once: float64 [statistics, rows]."""
        statistics = self.encoders.statistics
        values = np.empty((len(statistics), len(self.orders[order].rows)))
        for rows, found in self.in_order(source, order, statistics):
            values[:, rows] = found
        return values


def _expand(params: Params, n_classes: int) -> tuple[list[Statistic], Array]:
    encoding = params.encoding
    return expand(encoding.encoders or [], encoding.target_borders or max(n_classes - 1, 1))


def left_out_features(
    fit: Fit, n_classes: int, examples: Examples, rows: Array, codes: Array
) -> Array:
    """`Encoders.features` of some of the fitted rows, as if each had not been counted."""
    encoders, encoding = fit.predictor.encoders, fit.params.encoding
    if not encoders.sources:
        return codes
    classes = target_classes(examples.y, encoding.target_borders)[rows]
    additions = _expand(fit.params, n_classes)[1]
    if encoding.has("FloatTargetMeanValue"):
        by_row = classes, additions, examples.y[rows], examples.weights[rows]
        classes, additions = with_amounts(*by_row)
    lookup, own, features = encoders.lookup, additions.take(classes, 0), [*codes]
    for found, most in zip(encoders.identify(codes)[1], lookup.sources["max_count"], strict=True):
        tallies = lookup.tallies.take(found.astype(np.intp), 0)
        tallies -= own * (tallies[:, COUNT, None] > 0)
        for each in encoders.statistics:
            total = most if each.tally == COUNT else np.maximum(tallies[:, each.total], 0)
            features.append(each.value(tallies[:, each.tally], total))
    return np.array(features)
