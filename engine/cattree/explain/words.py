"""For each row, the few words or tags that counted most in each column that has them.

Shapley values are found once more, with each tag and each text score as a player of its own. A
tag has its own value. A score's is divided among its words by the sizes of their parts in it.
"""

from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest

import numpy as np

from cattree.data.column import Cell, Reading
from cattree.data.kinds.tags import HasTag
from cattree.data.sources.table import Table
from cattree.explain.contributions import Contributions, players_of, split_features
from cattree.explain.outputs import towards
from cattree.results import Word
from cattree.runtime.jit import Array
from cattree.storage.trained import Trained
from cattree.text.score import TextScore

MOST_WORDS = 5
_CHUNK_ROWS = 1024  # bounds the memory, as there may be hundreds of players
_ROUNDING = 1e-12  # of the row's largest contribution


class Words:
    def __init__(self, trained: Trained) -> None:
        self._trained, schema = trained, trained.schema
        self._features = {
            at: feature
            for at in split_features(trained)
            if at < len(schema.features)
            and isinstance(feature := schema.features[at], HasTag | TextScore)
        }
        self._sources = {at for feature in self._features.values() for at in feature.sources}
        self.columns = {
            at: column.name
            for at, column in enumerate(schema.columns)
            if column.type in ("text", "tags") or at in self._sources
        }
        players, of_feature = players_of(trained)
        self._n_others = len(players)
        of_feature[list(self._features)] = len(players) + np.arange(len(self._features))
        n_players = len(players) + len(self._features)
        self._contributions = (
            Contributions(trained, of_feature, n_players) if self._features else None
        )

    def of_rows(
        self, table: Table, features: Array, outputs: Array, threads: int
    ) -> list[dict[str, list[Word]]]:
        """`outputs` has the output that each row's words speak of."""
        if self._contributions is None:
            return [{name: [] for name in self.columns.values()} for _ in outputs]
        readings, found = self._trained.schema.read_sources(table, self._sources), []
        for start in range(0, len(outputs), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            by_output = self._contributions.of_rows(features[:, rows], threads)
            for row, amounts in enumerate(towards(self._trained, by_output, outputs[rows]), start):
                cells = {at: _cell(reading, row) for at, reading in readings.items()}
                found.append(self._of_row(cells, amounts, int(outputs[row])))
        return found

    def _of_row(self, cells: dict[int, Cell], amounts: Array, output: int) -> dict[str, list[Word]]:
        weights: dict[int, dict[str, float]] = {at: defaultdict(float) for at in self.columns}
        own = amounts[self._n_others :].tolist()
        for feature, amount in zip(self._features.values(), own, strict=True):
            for column, word, weight in self._divide(feature, amount, cells, output):
                weights[column][word] += weight
        floor = _ROUNDING * float(np.abs(amounts).max())
        return {name: _heaviest(weights[at], floor) for at, name in self.columns.items()}

    def _divide(
        self, feature: HasTag | TextScore, amount: float, cells: dict[int, Cell], output: int
    ) -> Iterator[tuple[int, str, float]]:
        """The row's own words or tags in a feature, each with its column and signed weight."""
        if isinstance(feature, HasTag):
            if feature.compute_row(cells) == 1:
                yield feature.sources[0], feature.tag, amount
            return
        by_column = feature.words(cells)
        if total := sum(abs(part) for parts in by_column.values() for _, part in parts):
            # The intercept stands for the words that the row lacks, and takes their share.
            # A word for another class counts against this one.
            scale = (
                abs(amount)
                / (total + abs(feature.intercept))
                * (1 if feature.output == output else -1)
            )
            for column, parts in by_column.items():
                yield from ((column, word, part * scale) for word, part in parts)


def _cell(reading: Reading, row: int) -> Cell:
    assert reading.content is not None
    at = reading.content.index[row]
    return reading.codes[row], None if at < 0 else reading.content.values[at]


def _heaviest(weights: dict[str, float], floor: float) -> list[Word]:
    return [
        Word(word=word, direction="up" if weight > 0 else "down", weight=abs(weight))
        for word, weight in nlargest(MOST_WORDS, weights.items(), key=lambda item: abs(item[1]))
        if abs(weight) > floor
    ]
