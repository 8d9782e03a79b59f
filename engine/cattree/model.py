"""A trained model."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from os import PathLike
from typing import Any, BinaryIO, Literal, get_args, overload

import numpy as np

from cattree.data.exposure import ExposureReader
from cattree.data.reading import read_examples
from cattree.data.schema import Codes
from cattree.drift.baseline import Baseline
from cattree.encoders.counter import RequestCounts
from cattree.errors import InputError, Notice
from cattree.evaluation.metrics import chosen_classes, evaluation_scores
from cattree.explain import views
from cattree.explain.contributions import importances_of
from cattree.explain.explanation import Explainer
from cattree.explain.tree_json import encoded_feature
from cattree.export import export
from cattree.params import CounterMode, ExportFormat, Label, SqlDialect, Task
from cattree.results import (
    ColumnInfo,
    Drift,
    Effect,
    Encoding,
    Evaluation,
    Explanation,
    Prediction,
    TrainingMetrics,
    Tree,
    TreeFormat,
)
from cattree.runtime.jit import Array
from cattree.scoring.intervals import Calibration
from cattree.storage import model_file
from cattree.storage.trained import Trained

_COUNTER_MODES = (None, *get_args(CounterMode))


@dataclass(slots=True)
class ReadRows:
    """A request's rows, as a model has read them."""

    codes: Codes
    exposure: Array | None  # float64 [rows]
    warnings: list[Notice]
    counts: Sequence[RequestCounts] = ()  # if the rows are only a piece of their request


class Model:
    """Made by `cattree.train` or `cattree.load`. It never changes, so threads may share it.

    Rows are a list of dicts, a dict of columns, or a pandas, Polars or Arrow table. Names with an
    underscore are private, and may change in any release.
    """

    def __init__(self, trained: Trained) -> None:
        self._trained = trained
        self._schema = trained.schema
        self._classes = list(trained.target.classes or ())
        self._labels = np.array(self._classes, object)
        exposure = trained.target.exposure
        self._exposure = ExposureReader(exposure, trained.schema) if exposure else None

    @property
    def task(self) -> Task:
        return self._trained.target.task

    @property
    def target(self) -> str:
        return self._trained.target.name

    @property
    def exposure(self) -> str | None:
        """The column that each row's predicted rate is multiplied by, if there is one."""
        column = self._trained.target.exposure
        return column.name if column else None

    @property
    def time(self) -> str | None:
        """The column that ordered the training rows, if the model is to predict later ones."""
        return self._trained.time

    @property
    def group(self) -> str | None:
        """The column that grouped the training rows, if the model is to predict new groups."""
        return self._trained.group

    @property
    def columns(self) -> list[ColumnInfo]:
        return [{"name": column.name, "type": column.type} for column in self._schema.columns]

    @property
    def classes(self) -> list[Label] | None:
        return self._classes.copy() or None

    @property
    def positive_class(self) -> Label | None:
        positive = self._trained.target.positive
        return None if positive is None else self._classes[positive]

    @property
    def params(self) -> dict[str, Any]:
        """The options as they were used, with every default filled in."""
        return deepcopy(self._trained.params)

    @property
    def metrics(self) -> TrainingMetrics:
        return deepcopy(self._trained.metrics)

    @property
    def warnings(self) -> list[Notice]:
        return list(self._trained.warnings)

    @property
    def importances(self) -> dict[str, float]:
        """Each column's share of the splits' gains. A combination's is divided among its parts."""
        return importances_of(self._trained)

    @property
    def effects(self) -> list[Effect] | None:
        """How the most important columns move the answer. None if release 0.1.0 trained it."""
        return deepcopy(self._trained.effects)

    def predict(
        self,
        rows: Any,
        *,
        counter_mode: CounterMode | None = None,
        threshold: float | None = None,
        interval: float | None = None,
        strict: bool = False,
        threads: int | None = None,
    ) -> Prediction:
        """Each row's class with its probabilities, or its value.

        With an `interval` such as 0.9, a regression adds ranges that hold that share of targets.
        """
        read = self._read(rows, strict=strict)
        return self._score(read, counter_mode, threshold, threads, interval)

    def explain(
        self,
        rows: Any,
        *,
        counter_mode: CounterMode | None = None,
        threshold: float | None = None,
        interval: float | None = None,
        strict: bool = False,
        threads: int | None = None,
    ) -> Explanation:
        """`predict`, with the main reasons, every Shapley value, and a single tree's paths."""
        table = self._schema.open(rows)
        read = self._read(table, strict=strict)
        prediction = self._score(read, counter_mode, threshold, threads, interval)
        return self._explainer.explain(
            table, read.codes, read.exposure, prediction, counter_mode, threads
        )

    def evaluate(
        self,
        rows: Any,
        *,
        counter_mode: CounterMode | None = None,
        threshold: float | None = None,
        strict: bool = False,
        threads: int | None = None,
    ) -> Evaluation:
        """Score rows that hold the target. The training's weight column is used if they have it."""
        self._check(counter_mode, threshold, threads)
        target = self._trained.target
        examples, warnings = read_examples(rows, self._schema, target, strict=strict)
        answers = self._trained.predictor.predict(examples.codes, counter_mode, threads)
        metrics = evaluation_scores(target, examples, answers, threshold)
        return Evaluation(metrics, self.classes, warnings)

    def drift(
        self,
        rows: Any,
        *,
        counter_mode: CounterMode | None = None,
        strict: bool = False,
        threads: int | None = None,
    ) -> Drift:
        """How the rows, and the answers to them, differ from those of training."""
        self._check(counter_mode, None, threads)
        baseline = self._baseline
        read, counts = self._read(rows, strict=strict), baseline.no_counts()
        if not read.codes.shape[1]:
            raise InputError("no_rows", "There are no rows to compare with those of training.")
        self._answers(read, counter_mode, threads, counts)
        return replace(baseline.report(counts), warnings=read.warnings)

    def encode(
        self, rows: Any, *, counter_mode: CounterMode | None = None, strict: bool = False
    ) -> Encoding:
        """The values that the stored encoders give the rows."""
        self._check(counter_mode, None, None)
        codes, warnings = self._schema.read(rows, strict=strict)
        encoders = self._trained.predictor.encoders
        encoded = range(encoders.n_columns, encoders.n_features)
        features = [encoded_feature(self._trained, feature) for feature in encoded]
        values = encoders.features(codes, counter_mode)[encoders.n_columns :]
        return Encoding(features, np.ascontiguousarray(values.T), warnings)

    @overload
    def tree(self, index: int = 0, *, format: Literal["json"] = "json") -> Tree: ...

    @overload
    def tree(
        self,
        index: int = 0,
        *,
        format: Literal["text", "dot", "svg"],
        node: int = 0,
        max_nodes: int | None = None,
    ) -> str: ...

    def tree(
        self,
        index: int = 0,
        *,
        format: TreeFormat = "json",
        node: int = 0,
        max_nodes: int | None = None,
    ) -> Tree | str:
        """A whole tree as plain data, or a drawing of its heaviest nodes from `node` down."""
        return views.view_tree(self._trained, format, index, node, max_nodes)

    def describe(self) -> str:
        """A summary to print: metrics, importances, warnings and the top of the tree."""
        return views.describe(self._trained)

    @overload
    def export(
        self,
        format: Literal["sql"] = "sql",
        *,
        dialect: SqlDialect | None = None,
        table: str | None = None,
        threshold: float | None = None,
    ) -> str: ...

    @overload
    def export(self, format: Literal["onnx"], *, threshold: float | None = None) -> bytes: ...

    @overload
    def export(
        self,
        format: ExportFormat,
        *,
        dialect: SqlDialect | None = None,
        table: str | None = None,
        threshold: float | None = None,
    ) -> str | bytes: ...

    def export(
        self,
        format: ExportFormat = "sql",
        *,
        dialect: SqlDialect | None = None,
        table: str | None = None,
        threshold: float | None = None,
    ) -> str | bytes:
        """The text of an SQL query, or the bytes of an ONNX file, that answers as `predict` does.

        The query reads `table`, by default `data`, in `dialect`, by default `duckdb`.
        """
        self._check(None, threshold, None)
        return export(self._trained, format, dialect, table, threshold)

    def save(self, file: str | PathLike[str] | BinaryIO) -> None:
        model_file.write(self._trained, file)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the model's file, which later releases open, and no private class."""
        self.save(file := BytesIO())
        return load, (BytesIO(file.getvalue()),)

    def __repr__(self) -> str:
        return f"<cattree.Model: {views.headline(self._trained)}>"

    def _repr_html_(self) -> str:
        return views.notebook_html(self._trained)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._trained)

    @cached_property
    def _baseline(self) -> Baseline:
        return Baseline(self._trained)

    def _read(self, rows: Any, *, strict: bool) -> ReadRows:
        if self._exposure is None:
            codes, warnings = self._schema.read(rows, strict=strict)
            return ReadRows(codes, None, warnings)
        rows = rows if type(rows) is list else self._schema.open(rows)
        codes, warnings = self._schema.read(rows, strict=strict)
        exposure, more = self._exposure.read(rows, strict=strict)
        return ReadRows(codes, exposure, warnings + more)

    def _answers(
        self, rows: ReadRows, mode: CounterMode | None, threads: int | None, into: Array | None
    ) -> Array:
        """[rows, outputs]. They and the rows are added to `into`, a vector of counts for drift."""
        answers = self._trained.predictor.predict(rows.codes, mode, threads, rows.counts)
        if rows.exposure is not None:
            answers *= rows.exposure[:, None]
        if into is not None and (profile := self._trained.profile):
            profile.count(rows.codes, answers, into)
        return answers

    def _score(
        self,
        rows: ReadRows,
        counter_mode: CounterMode | None = None,
        threshold: float | None = None,
        threads: int | None = None,
        interval: float | None = None,
        into: Array | None = None,
    ) -> Prediction:
        """`predict`, for rows that have been read."""
        self._check(counter_mode, threshold, threads)
        calibration = None if interval is None else self._calibration_for(interval)
        answers, warnings = self._answers(rows, counter_mode, threads, into), rows.warnings
        if not self._classes:
            values, loss = answers[:, 0], self._trained.target.loss
            prediction = Prediction(values.tolist(), None, None, warnings)
            if loss.levels:
                prediction.quantile_levels = list(loss.levels)
                prediction.quantiles = loss.quantiles(answers)
            if calibration and interval:
                prediction.intervals = calibration.intervals(rows.codes, values, interval)
            return prediction
        chosen = chosen_classes(answers, self._trained.target.positive, threshold)
        return Prediction(self._labels[chosen].tolist(), self._classes.copy(), answers, warnings)

    def _check(
        self, mode: CounterMode | None, threshold: float | None, threads: int | None
    ) -> None:
        if mode not in _COUNTER_MODES:
            fault = "counter_mode must be SkipTest, PrefixTest or FullTest."
        elif threads is not None and threads < 1:
            fault = "threads must be at least 1."
        elif threshold is not None and (len(self._classes) != 2 or not 0 <= threshold <= 1):
            fault = "threshold must be from 0 to 1, and needs a model of two classes."
        else:
            return
        raise InputError("invalid_params", fault)

    def _calibration_for(self, level: float) -> Calibration:
        calibration = self._trained.calibration
        if not isinstance(level, float | np.floating) or not 0 < level < 1:
            fault = "interval must be a number between 0 and 1, such as 0.9."
        elif self._classes:
            fault = "interval needs a regression. For classes, see the probabilities."
        elif calibration is None:
            fault = "Release 0.1.0 trained this model, and kept nothing to make an interval from. "
            fault += "Train it again."
        elif not (fault := calibration.shortfall(level)):
            return calibration
        raise InputError("invalid_params", fault)


def load(file: str | PathLike[str] | BinaryIO) -> Model:
    """Open a saved model. The file is a pickle, so load only what you trust."""
    return Model(model_file.read(file))
