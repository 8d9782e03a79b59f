"""A model as the service holds it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cattree.drift.baseline import Baseline
from cattree.explain.views import view_tree
from cattree.model import Model, ReadRows
from cattree.params import CounterMode
from cattree.results import Explanation, Prediction, Reason, Tree, TreeFormat
from cattree.runtime.jit import Array
from cattree.runtime.threads import threads_for

# Called with the size of an answer as it grows, and raises to refuse it.
SizeCheck = Callable[[int], None]


class ServedModel(Model):
    """Adds the sizes that limits need, and the steps of a prediction one at a time."""

    def __init__(self, model: Model) -> None:
        super().__init__(model._trained)
        self.trained = self._trained  # for the functions of `internal.pages`
        self.n_columns = len(self._schema.columns)
        self.quantile_levels = self._trained.target.loss.levels
        self.n_outputs = len(self._classes) or 1 + len(self.quantile_levels)
        self.n_features = len(self._schema.features)  # the columns, and what is derived from them
        self.reads_words = any(column.lends_words for column in self._schema.columns)
        forest, encoders = self._trained.predictor.forest, self._trained.predictor.encoders
        self.n_encodings = encoders.n_features - encoders.n_columns
        self.n_tree_values: int = forest.values.size
        self.largest_tree = int(np.diff(forest.roots).max(initial=0))  # in nodes
        self.n_categories = sum(len(column.categories) for column in self._schema.columns) + sum(
            len(source.tallies) for source in encoders.sources if len(source.columns) > 1
        )
        self.data_sha256 = self._trained.data_sha256
        self._nbytes = self._trained.nbytes
        self.has_profile = self._trained.profile is not None

    @property
    def baseline(self) -> Baseline:
        """Turns counts into a report on drift. Without a profile, it raises `no_profile`."""
        return self._baseline

    def no_counts(self) -> Array:
        """The baseline's, without the time that building it takes."""
        profile = self._trained.profile
        return np.zeros(profile.size, np.int64) if profile else self._baseline.no_counts()

    @property
    def nbytes(self) -> int:
        """About how much memory the model holds while it serves."""
        return self._nbytes

    def warm_up(self) -> None:
        """Build the lookup tables and load the kernels that this model's predictions need."""
        row = {column.name: "a word" for column in self._schema.columns if column.lends_words}
        counts = self.no_counts() if self.has_profile else None
        self.score(self.read([row], strict=False), None, None, into=counts)
        if row:  # A table's texts are scored by other code than a few rows' are.
            self.predict({name: [text] for name, text in row.items()})

    def read(self, rows: Any, *, strict: bool) -> ReadRows:
        return self._read(rows, strict=strict)

    def score(
        self,
        rows: ReadRows,
        counter_mode: CounterMode | None,
        threshold: float | None,
        interval: float | None = None,
        into: Array | None = None,
    ) -> Prediction:
        """`predict`, for rows that `read` has coded.

        They and their answers are added to `into`, a vector from `no_counts`, which no
        other thread may be adding to.
        """
        return self._score(rows, counter_mode, threshold, None, interval, into)

    def has_interval(self, level: float) -> bool:
        calibration = self._trained.calibration
        return calibration is not None and not calibration.shortfall(level)

    def explanation_size(self, n_rows: int) -> int:
        return self._explainer.numbers_for(n_rows)

    def explain_scored(
        self,
        rows: Any,
        read: ReadRows,
        prediction: Prediction,
        counter_mode: CounterMode | None,
        check_size: SizeCheck,
    ) -> Explanation:
        """`explain`, on one thread, for rows that `score` has predicted."""
        table = self._schema.open(rows)
        return self._explainer.explain(
            table, read.codes, read.exposure, prediction, counter_mode, 1, check_size
        )

    def reasons(
        self,
        rows: Any,
        read: ReadRows,
        prediction: Prediction,
        counter_mode: CounterMode | None,
        most: int,
    ) -> list[list[Reason]]:
        """Of an explanation, only the reasons."""
        features = self._trained.predictor.encoders.features(read.codes, counter_mode, read.counts)
        amounts = self._explainer.amounts(features, read.exposure, threads_for(None))
        return self._explainer.reasons(self._schema.open(rows), amounts, prediction, most)

    def counting_mode(self, asked: CounterMode | None) -> CounterMode:
        """The mode in effect. It is SkipTest if the model has no Counter."""
        encoders = self._trained.predictor.encoders
        return (asked or encoders.mode) if encoders.rows_interact(asked) else "SkipTest"

    def view_tree(
        self,
        format: TreeFormat,
        index: int,
        node: int,
        max_nodes: int | None,
        check_size: SizeCheck,
    ) -> Tree | str:
        return view_tree(self._trained, format, index, node, max_nodes, check_size)
