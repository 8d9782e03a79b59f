"""POST /explain and POST /evaluate."""

from typing import Any, NotRequired

from fastapi import APIRouter, Request
from pydantic import ConfigDict, Field

from cattree.params import Label
from cattree.results import EvaluationScores, Path, Reason, Scale, Word
from cattree_service.api.predict import PredictAnswer
from cattree_service.bodies.fields import Id, Rows
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.json import JsonAnswer
from cattree_service.http.openapi import example, json_body, problems
from cattree_service.serving import costs
from cattree_service.serving.answering import RowsRoute, answer_rows
from cattree_service.serving.explaining import explain_within_limits
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.scoring import (
    Data,
    ModelAnswer,
    ModelRequest,
    PredictRequest,
    check_answer,
    count_rows,
    prediction_fields,
)
from cattree_service.settings import Settings

router = APIRouter(tags=["Predict"], responses=problems(400, 404, 409, 413, 415, 422, 429))


@example(
    model="churn",
    version=3,
    predictions=[False],
    classes=[False, True],
    probabilities=[[0.83, 0.17]],
    reasons=[
        [
            {"column": "plan", "value": "team", "contribution": -0.15},
            {"column": "age", "value": 29, "contribution": 0.02},
        ]
    ],
    scale="probability",
    columns=["age", "plan"],
    combinations=[],
    base_value=[0.7, 0.3],
    contributions=[[[-0.02, 0.15], [0.02, -0.15]]],
    paths=[[{"leaf": 5, "weight": 1.0, "conditions": ["plan is pro or team", "age <= 32.5"]}]],
    warnings=[],
)
class ExplainAnswer(PredictAnswer):
    """`base_value[output]` plus `contributions[row][output]` is the answer on its `scale`.

    `columns` ends with the names of the `combinations`. Only a single tree has `paths`. Each
    row's `reasons` speak of the positive class, or else of the predicted one. So do its `words`,
    which a model with text or tags gives for each such column.
    """

    reasons: list[list[Reason]]
    words: NotRequired[list[dict[str, list[Word]]]]
    scale: Scale
    columns: list[str]
    combinations: list[list[str]]
    base_value: list[float]
    contributions: list[list[list[float]]]
    paths: NotRequired[list[list[Path]]]


class EvaluateRequest(ModelRequest):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"model": "churn", "rows": [{"plan": "team", "age": 29, "left": False}]}]
        }
    )

    rows: Rows | None = Field(None, description="They include the target.")
    dataset: Id | None = Field(None, description="In place of `rows`.")


@example(
    model="prices",
    version=1,
    metrics={"rows": 200, "rmse": 21.4, "mae": 15.2, "r2": 0.88},
    warnings=[],
)
class EvaluateAnswer(ModelAnswer):
    """`classes` orders the confusion matrix, whose rows are the true classes."""

    metrics: EvaluationScores
    classes: NotRequired[list[Label]]
    threshold: NotRequired[float]


@router.post("/explain", response_model=ExplainAnswer, openapi_extra=json_body(PredictRequest))
async def explain(request: Request, services: ServicesDep) -> JsonAnswer:
    """Predict rows, with their main reasons, exact Shapley values, and a single tree's paths."""
    route = RowsRoute(
        PredictRequest, _explanations, costs.is_light_explanation, costs.is_long_explanation
    )
    return JsonAnswer(await answer_rows(services, request.scope, request.receive, route))


@router.post("/evaluate", response_model=EvaluateAnswer, openapi_extra=json_body(EvaluateRequest))
async def evaluate(request: Request, services: ServicesDep) -> JsonAnswer:
    """Score the model on rows whose target is known."""
    route = RowsRoute(EvaluateRequest, _evaluation)
    return JsonAnswer(await answer_rows(services, request.scope, request.receive, route))


def _explanations(
    settings: Settings, loaded: Loaded, data: Data, request: PredictRequest
) -> dict[str, Any]:
    explanation = explain_within_limits(settings, loaded, data, request)
    fields = prediction_fields(explanation, loaded.threshold_for(request.threshold)) | {
        "reasons": explanation.reasons,
        "scale": explanation.scale,
        "columns": explanation.columns,
        "combinations": explanation.combinations,
        "base_value": explanation.base_value,
        "contributions": explanation.contributions,
    }
    optional = {"words": explanation.words, "paths": explanation.paths}
    return fields | {name: value for name, value in optional.items() if value is not None}


def _evaluation(
    settings: Settings, loaded: Loaded, data: Data, request: EvaluateRequest
) -> dict[str, Any]:
    # The probabilities are not sent, but all of them are held at once.
    check_answer(settings, count_rows(data) * len(loaded.model.classes or [None]))
    threshold = loaded.threshold_for(request.threshold)
    evaluation = loaded.model.evaluate(
        data, counter_mode=request.counter_mode, threshold=threshold, strict=request.strict
    )
    fields = {"metrics": evaluation.metrics, "warnings": evaluation.warnings}
    optional = {"classes": evaluation.classes, "threshold": threshold}
    return fields | {name: value for name, value in optional.items() if value is not None}
