"""A request's explanation: contributions, reasons, words, and for a single tree the paths."""

from collections.abc import Callable

import numpy as np

from cattree.data.sources.table import Table
from cattree.explain.contributions import Contributions, players_of
from cattree.explain.outputs import scale_of, subject_outputs, towards
from cattree.explain.paths import leaves_reached, paths_of
from cattree.explain.reasons import reasons_of
from cattree.explain.wording import joint_name
from cattree.explain.words import MOST_WORDS, Words
from cattree.losses.links import LOG
from cattree.params import CounterMode
from cattree.results import Explanation, Prediction, Reason
from cattree.runtime.jit import Array
from cattree.runtime.threads import threads_for
from cattree.storage.trained import Trained

_MOST_REASONS = 5
_NUMBERS_PER_PATH = 2  # beside its conditions: the leaf and the weight


class Explainer:
    def __init__(self, trained: Trained) -> None:
        self._trained, columns = trained, trained.schema.columns
        self._players, of_feature = players_of(trained)
        self._contributions = Contributions(trained, of_feature, len(self._players))
        self._names = [[columns[column].name for column in player] for player in self._players]
        self._columns = [column.name for column in columns]
        if exposure := trained.target.exposure:  # It follows the other single columns.
            self._players.insert(len(columns), (len(columns),))
            self._names.insert(len(columns), [exposure.name])
            self._columns.append(exposure.name)
        self._words = Words(trained)

    def numbers_for(self, n_rows: int) -> int:
        """The size of an answer, before its paths. Reasons only repeat a few contributions."""
        n_contributions = len(self._contributions.base_value) * (len(self._names) + 1)
        n_quantiles = len(self._trained.target.loss.levels)
        return n_rows * (n_contributions + n_quantiles + MOST_WORDS * len(self._words.columns))

    def explain(
        self,
        table: Table,
        codes: Array,
        exposure: Array | None,
        prediction: Prediction,
        mode: CounterMode | None,
        threads: int | None,
        check_size: Callable[[int], None] = lambda _: None,
    ) -> Explanation:
        """`check_size` is told how many numbers and conditions there are so far, and may raise."""
        trained, contributions = self._trained, self._contributions
        features, paths = trained.predictor.encoders.features(codes, mode), None
        if not trained.predictor.boosted:
            reached = leaves_reached(
                trained.predictor.forest,
                features,
                contributions.players_above + _NUMBERS_PER_PATH,
                lambda size: check_size(self.numbers_for(codes.shape[1]) + size),
            )
            paths = paths_of(trained, codes, reached, mode)
        threads = threads_for(threads)
        amounts = self.amounts(features, exposure, threads)
        outputs = subject_outputs(trained, prediction)
        reasons = self.reasons(table, amounts, prediction, _MOST_REASONS)
        return Explanation(
            prediction.predictions,
            prediction.classes,
            prediction.probabilities,
            prediction.warnings,
            scale_of(trained),
            [joint_name(names) for names in self._names],
            [list(names) for names in self._names if len(names) > 1],
            contributions.base_value.copy(),
            amounts,
            paths,
            reasons,
            self._words.of_rows(table, features, outputs, threads) if self._words.columns else None,
            intervals=prediction.intervals,
            quantile_levels=prediction.quantile_levels,
            quantiles=prediction.quantiles,
        )

    def amounts(self, features: Array, exposure: Array | None, threads: int) -> Array:
        """The contributions [rows, outputs, players]."""
        amounts = self._contributions.of_rows(features, threads)
        return amounts if exposure is None else self._with_exposure(amounts, exposure)

    def reasons(
        self, table: Table, amounts: Array, prediction: Prediction, most: int
    ) -> list[list[Reason]]:
        outputs = subject_outputs(self._trained, prediction)
        own, base = towards(self._trained, amounts, outputs), self._contributions.base_value
        return reasons_of(self._columns, table, self._players, own, base[outputs], most)

    def _with_exposure(self, amounts: Array, exposure: Array) -> Array:
        """Add the exposure's part: all that lies between the rate and the total."""
        if self._trained.predictor.link == LOG:
            part = np.log(exposure)[:, None]
        else:
            part = (self._contributions.base_value + amounts.sum(axis=2)) * (exposure[:, None] - 1)
        return np.insert(amounts, len(self._columns) - 1, part, axis=2)
