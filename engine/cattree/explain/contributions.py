"""How much each column, or combination of columns, adds to a prediction and to the whole model."""

import numpy as np

from cattree.explain.outputs import by_output
from cattree.explain.shap import explain_rows, make_scratch, node_statistics
from cattree.runtime.jit import Array
from cattree.runtime.threads import map_in_threads
from cattree.storage.trained import Trained
from cattree.tree.forest import LEAF

_LANES = 128  # enough to amortise the work per node, few enough to stay in the CPU's cache
_SCRATCH_NUMBERS = 2**22
_CHUNK_ROWS = 256


def feature_gains(trained: Trained) -> Array:
    """Gain times weight, summed over each feature's splits. It stops at the last that has any."""
    nodes = trained.predictor.forest.nodes
    is_split = nodes["kind"] != LEAF
    return np.bincount(nodes["feature"][is_split], (nodes["gain"] * nodes["weight"])[is_split])


def importances_of(trained: Trained) -> dict[str, float]:
    columns, gains = trained.schema.columns, feature_gains(trained)
    totals = np.zeros(len(columns))
    for feature in np.flatnonzero(gains).tolist():
        sources = list(sources_of(trained, feature))
        totals[sources] += gains[feature] / len(sources)
    shares = (totals / (totals.sum() or 1.0)).tolist()
    return dict(zip((column.name for column in columns), shares, strict=True))


def sources_of(trained: Trained, feature: int) -> tuple[int, ...]:
    """The user's columns that a feature is derived or encoded from, or the column that it is."""
    schema = trained.schema
    if len(schema.columns) <= feature < len(schema.features):
        return schema.derived[feature - len(schema.columns)].sources
    return trained.predictor.encoders.columns_of(feature)


def split_features(trained: Trained) -> list[int]:
    """The features that some split tests."""
    nodes = trained.predictor.forest.nodes
    return list(np.unique(nodes["feature"][nodes["kind"] != LEAF]).tolist())


def players_of(trained: Trained) -> tuple[list[tuple[int, ...]], Array]:
    """The columns of each player in the Shapley game, and the player of each tested feature.

    Every column alone comes first, then the combinations. A feature that is derived from several
    columns belongs to their combination.
    """
    encoders = trained.predictor.encoders
    alone = [(column,) for column in range(len(trained.schema.columns))]
    players = dict.fromkeys([*alone, *(source.columns for source in encoders.sources)])
    place = {columns: at for at, columns in enumerate(players)}
    same_columns = {frozenset(columns): columns for columns in players}
    of_feature = np.zeros(encoders.n_features, np.int64)
    for feature in split_features(trained):
        sources = sources_of(trained, feature)
        # A gap joins a combination that has the same columns in another order.
        columns = sources if sources in place else same_columns.get(frozenset(sources), sources)
        of_feature[feature] = place.setdefault(columns, len(place))
    return list(place), of_feature


class Contributions:
    """What TreeSHAP needs to know of a model, whatever the rows."""

    def __init__(self, trained: Trained, of_feature: Array, n_players: int) -> None:
        forest = trained.predictor.forest
        if trained.target.classes is None:  # Of quantiles, only the median is explained.
            forest = forest._replace(values=np.ascontiguousarray(by_output(trained, forest.values)))
        self._forest, self._n_players = forest, n_players
        is_leaf = forest.nodes["kind"] == LEAF
        # The kernel numbers only the players that some split tests.
        self._active = np.unique(of_feature[forest.nodes["feature"][~is_leaf]])
        self._of_feature = np.searchsorted(self._active, of_feature)

        depths, self.players_above, covers = node_statistics(forest.nodes, self._of_feature)
        self._depth = int(depths.max())
        points, weights = np.polynomial.legendre.leggauss(
            max((self.players_above.max() + 1) // 2, 1)
        )
        self._points, self._weights = (points + 1) / 2, weights / 2
        expected = (covers[is_leaf, None] * forest.values[is_leaf]).sum(axis=0)
        self.base_value = by_output(trained, trained.predictor.base + expected)

    def of_rows(self, features: Array, threads: int) -> Array:
        """float64 [rows, outputs, players]"""
        forest, n_rows = self._forest, features.shape[1]
        n_outputs, n_active = forest.values.shape[1], len(self._active)
        n_lanes = min(_LANES, _SCRATCH_NUMBERS // (n_outputs * (self._depth + n_active + 1)))
        block = max(min(n_lanes // len(self._points), n_rows), 1)
        contributions = np.zeros((n_rows, len(self.base_value), self._n_players))

        def explain(start: int) -> None:
            rows = slice(start, start + _CHUNK_ROWS)
            chunk = np.ascontiguousarray(features[:, rows])
            found = np.empty((chunk.shape[1], n_outputs, n_active))
            scratch = make_scratch(self._depth, n_active, n_outputs, self._points, block)
            explain_rows(forest, self._of_feature, chunk, self._weights, scratch, found)
            contributions[rows, -n_outputs:, self._active] = found

        map_in_threads(explain, range(0, n_rows, _CHUNK_ROWS), threads)
        return contributions
