"""Requests that send rows to a model, and their scoring. Any thread or process may run this."""

from collections.abc import Callable
from threading import current_thread, main_thread
from typing import Any, TypeVar

from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from cattree.errors import Notice
from cattree.internal.serving import ServedModel
from cattree.internal.tables import Table
from cattree.params import CounterMode, Options
from cattree.results import Prediction
from cattree_service.bodies.fields import (
    IntervalLevel,
    ModelName,
    Rows,
    Threshold,
    VersionNumber,
    VersionText,
)
from cattree_service.bodies.sizes import TableLimits
from cattree_service.bodies.writing import dumps
from cattree_service.monitoring import fresh_counts
from cattree_service.monitoring.predictions import count_prediction
from cattree_service.problems import past_limit
from cattree_service.serving.loaded import Asked, Loaded
from cattree_service.settings import Settings


class RowsRequest(Options):
    """Names a model and says how to read rows. Subclasses say where the rows are."""

    model: ModelName
    counter_mode: CounterMode | None = Field(None, description="Overrides the model's default.")
    threshold: Threshold | None = Field(
        None,
        description="Two classes: predict the positive one from this probability up. "
        "Default: the alias's, if it has one.",
    )
    strict: bool = Field(
        False, description="Refuse unseen categories, absent columns and loose matches."
    )


class ModelRequest(RowsRequest):
    """For one version."""

    version: VersionNumber | VersionText | None = Field(
        None, description="Default: the alias `production` if there is one, else `latest`."
    )


class PredictRequest(ModelRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "churn", "rows": [{"plan": "team", "age": 29}]}]}
    )

    rows: Rows
    interval: IntervalLevel | None = Field(
        None, description="Regression: add `intervals`, which hold this share of the targets."
    )


class ModelAnswer(TypedDict):
    model: str
    version: int
    warnings: list[Notice]


Request = TypeVar("Request", bound=RowsRequest)
# Rows stay a list, which the engine reads fastest when there are few.
Data = list[dict[str, Any]] | Table
# Gives the fields of an answer, beside `model` and `version`.
Answerer = Callable[[Settings, Asked, Data, Request], dict[str, Any]]


def answer_json(
    settings: Settings,
    loaded: Asked,
    data: Data,
    request: Request,
    answerer: Answerer[Asked, Request],
) -> bytes:
    for model in loaded.models:
        check_table(settings, model, count_rows(data))
    return dumps(loaded.answer(answerer(settings, loaded, data, request)))


def predict_rows(
    settings: Settings, loaded: Loaded, data: Data, request: PredictRequest
) -> dict[str, Any]:
    threshold = loaded.threshold_for(request.threshold)
    prediction = score(
        settings,
        loaded,
        data,
        strict=request.strict,
        counter_mode=request.counter_mode,
        threshold=threshold,
        interval=request.interval,
    )
    return prediction_fields(prediction, threshold)


def prediction_fields(prediction: Prediction, threshold: float | None) -> dict[str, Any]:
    if prediction.classes is None:
        fields: dict[str, Any] = {"predictions": prediction.predictions}
        if prediction.quantiles is not None:
            fields["quantile_levels"] = prediction.quantile_levels
            fields["quantiles"] = prediction.quantiles
        if prediction.intervals is not None:
            fields["intervals"] = prediction.intervals
        return fields | {"warnings": prediction.warnings}
    fields = {
        "predictions": prediction.predictions,
        "classes": prediction.classes,
        "probabilities": prediction.probabilities,
        "warnings": prediction.warnings,
    }
    if threshold is not None:
        fields["threshold"] = threshold
    return fields


def score(
    settings: Settings,
    loaded: Loaded,
    data: Data,
    *,
    strict: bool = False,
    counter_mode: CounterMode | None = None,
    threshold: float | None = None,
    interval: float | None = None,
) -> Prediction:
    """`Model.predict`, within the limit on answers, and counted in the metrics and for drift."""
    model = loaded.model
    check_answer(settings, count_rows(data) * (model.n_outputs + (2 if interval else 0)))
    rows = model.read(data, strict=strict)
    count_prediction(loaded.name, rows.codes[: model.n_columns], rows.warnings)
    if not (settings.live_drift and model.has_profile):
        return model.score(rows, counter_mode, threshold, interval)
    version = loaded.name, loaded.version
    if current_thread() is main_thread():
        counts = fresh_counts.to_count_into(version, model.no_counts)
        return model.score(rows, counter_mode, threshold, interval, counts)
    prediction = model.score(rows, counter_mode, threshold, interval, counts := model.no_counts())
    fresh_counts.add({version: counts})
    return prediction


def count_rows(data: Data) -> int:
    return len(data) if isinstance(data, list) else data.n_rows


def check_table(settings: Settings, model: ServedModel, n_rows: int, n_columns: int = 0) -> None:
    """Derived features are counted apart, so that they leave the columns their whole limit."""
    limits = TableLimits.for_prediction(settings)
    limits.check(n_rows, max(n_columns, model.n_columns))
    n_derived = model.n_features - model.n_columns
    if n_rows * n_derived > limits.max_cells:
        found = (
            f"{n_rows:,} rows times the model's {n_derived:,} derived features make "
            f"{n_rows * n_derived:,} cells"
        )
        raise past_limit(found, limits.cells_setting, limits.max_cells, "Send smaller batches.")


def check_answer(settings: Settings, numbers: int) -> None:
    if numbers > settings.max_answer_numbers:
        found = f"The answer would hold {numbers:,} numbers"
        remedy = "Send smaller batches."
        raise past_limit(found, "MAX_ANSWER_NUMBERS", settings.max_answer_numbers, remedy)
