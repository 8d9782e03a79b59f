"""A trained model."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import Any, BinaryIO, get_args

import numpy as np

from cattree import persistence
from cattree.data.schema import Codes
from cattree.errors import InputError, Notice
from cattree.params import CounterMode, Label, Task
from cattree.predictor import likeliest
from cattree.results import ColumnInfo, EncodedFeature, Encoding, Prediction, TrainingMetrics
from cattree.trained import Trained
from cattree.tree.forest import LEAF

_COUNTER_MODES = (None, *get_args(CounterMode))


class Model:
    """Made by `cattree.train` or `cattree.load`. It never changes, so threads may share it."""

    def __init__(self, trained: Trained) -> None:
        self._trained = trained
        self.schema = trained.schema
        self._labels = np.array(trained.target.classes or [], dtype=object)

    @property
    def task(self) -> Task:
        return self._trained.target.task

    @property
    def target(self) -> str:
        return self._trained.target.name

    @property
    def columns(self) -> list[ColumnInfo]:
        return [{"name": column.name, "type": column.type} for column in self.schema.columns]

    @property
    def classes(self) -> list[Label] | None:
        return self._labels.tolist() or None

    @property
    def positive_class(self) -> Label | None:
        positive = self._trained.target.positive
        return None if positive is None else self._labels[positive]

    @property
    def params(self) -> dict[str, Any]:
        """The options as they were used, with every default filled in."""
        return self._trained.params

    @property
    def metrics(self) -> TrainingMetrics:
        return self._trained.metrics

    @property
    def warnings(self) -> list[Notice]:
        return list(self._trained.warnings)

    @property
    def data_sha256(self) -> str:
        return self._trained.data_sha256

    @property
    def nbytes(self) -> int:
        """About how much memory the model holds while it serves."""
        return self._trained.nbytes

    @cached_property
    def importances(self) -> dict[str, float]:
        """Each column's share of the splits' gains. A combination's is divided among its columns."""
        predictor = self._trained.predictor
        splits = predictor.forest.nodes[predictor.forest.nodes["kind"] != LEAF]
        totals = np.zeros(len(self.schema.columns))
        for feature, gain in enumerate(
            np.bincount(splits["feature"], splits["gain"] * splits["weight"])
        ):
            columns = list(predictor.encoders.columns_of(feature))
            totals[columns] += gain / len(columns)
        shares = totals / (totals.sum() or 1.0)
        return {c.name: s for c, s in zip(self.schema.columns, shares.tolist(), strict=True)}

    def predict(
        self,
        rows: Any,
        *,
        counter_mode: CounterMode | None = None,
        threshold: float | None = None,
        strict: bool = False,
        threads: int | None = None,
    ) -> Prediction:
        """Answer a list of dicts, a dict of columns, or a pandas, Polars or Arrow table."""
        codes, warnings = self.schema.read(rows, strict=strict)
        return self.score(
            codes, warnings, counter_mode=counter_mode, threshold=threshold, threads=threads
        )

    def score(
        self,
        codes: Codes,
        warnings: Sequence[Notice] = (),
        *,
        counter_mode: CounterMode | None = None,
        threshold: float | None = None,
        threads: int | None = None,
    ) -> Prediction:
        """`predict`, for rows that `schema.read` has read."""
        _check_mode(counter_mode)
        if threads is not None and threads < 1:
            raise InputError("invalid_params", "threads must be at least 1.")
        positive = self._trained.target.positive
        if threshold is not None and (positive is None or not 0 <= threshold <= 1):
            raise InputError(
                "invalid_params", "threshold must be from 0 to 1, and needs a model of two classes."
            )
        answers = self._trained.predictor.predict(codes, counter_mode, threads)
        if not len(self._labels):
            return Prediction(answers.ravel().tolist(), None, None, list(warnings))
        if threshold is None or positive is None:
            chosen = likeliest(answers)
        else:
            chosen = np.where(answers[:, positive] >= threshold, positive, 1 - positive)
        return Prediction(
            self._labels[chosen].tolist(), self._labels.tolist(), answers, list(warnings)
        )

    def encode(
        self, rows: Any, *, counter_mode: CounterMode | None = None, strict: bool = False
    ) -> Encoding:
        """The values that the stored encoders give the rows."""
        _check_mode(counter_mode)
        codes, warnings = self.schema.read(rows, strict=strict)
        encoders = self._trained.predictor.encoders
        values = encoders.features(codes, counter_mode)[encoders.n_columns :]
        return Encoding(self._encoded_features(), np.ascontiguousarray(values.T), warnings)

    def _encoded_features(self) -> list[EncodedFeature]:
        encoders = self._trained.predictor.encoders
        return [
            {
                "columns": [self.schema.columns[column].name for column in source.columns],
                "type": statistic.type,
                "prior": statistic.prior,
                "prior_weight": statistic.prior_weight,
                "index": statistic.level,
            }
            for source in encoders.sources
            for statistic in encoders.statistics
        ]

    def save(self, file: str | PathLike[str] | BinaryIO) -> None:
        persistence.write(self._trained, file)


def load(file: str | PathLike[str] | BinaryIO) -> Model:
    """Open a saved model. The file is a pickle, so load only what you trust."""
    return Model(persistence.read(file))


def _check_mode(mode: CounterMode | None) -> None:
    if mode not in _COUNTER_MODES:
        raise InputError("invalid_params", "counter_mode must be SkipTest, PrefixTest or FullTest.")
