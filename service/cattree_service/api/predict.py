"""POST /predict and POST /encode."""

import logging
from typing import Any, NotRequired

from fastapi import APIRouter, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from cattree.errors import CattreeError
from cattree.params import Label
from cattree.results import EncodedFeature
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.errors import internal_error, problem_response, route_path
from cattree_service.http.json import JsonAnswer
from cattree_service.http.openapi import example, json_body, problems
from cattree_service.problems import Problem
from cattree_service.serving import costs
from cattree_service.serving.answering import RowsRoute, answer_rows
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.scoring import (
    Data,
    ModelAnswer,
    PredictRequest,
    check_answer,
    count_rows,
    predict_rows,
)
from cattree_service.serving.services import Services
from cattree_service.settings import Settings

logger = logging.getLogger(__name__)
router = APIRouter(tags=["Predict"], responses=problems(400, 404, 409, 413, 415, 422, 429))

_PREDICT = RowsRoute(PredictRequest, predict_rows, is_prediction=True)


@example(
    model="churn",
    version=3,
    predictions=[False],
    classes=[False, True],
    probabilities=[[0.83, 0.17]],
    warnings=[],
)
class PredictAnswer(ModelAnswer):
    """A regression has no `classes` or `probabilities`.

    `threshold` is the request's or else the alias's. Without one, the likeliest class is predicted.

    `intervals` has a `[low, high]` for each row, if `interval` was sent. A model of quantiles has
    `quantiles`, with a value for each row and each of `quantile_levels`, and predicts the median.
    """

    predictions: list[Label]
    classes: NotRequired[list[Label]]
    probabilities: NotRequired[list[list[float]]]
    threshold: NotRequired[float]
    intervals: NotRequired[list[list[float]]]
    quantile_levels: NotRequired[list[float]]
    quantiles: NotRequired[list[list[float]]]


@example(
    model="churn",
    version=3,
    features=[
        {"columns": ["plan"], "type": "Counter", "prior": 0.5, "prior_weight": 1, "index": None}
    ],
    values=[[0.375]],
    warnings=[],
)
class EncodeAnswer(ModelAnswer):
    """`values` has a list for each row, with a number for each feature."""

    features: list[EncodedFeature]
    values: list[list[float]]


@router.post("/predict", response_model=PredictAnswer, openapi_extra=json_body(PredictRequest))
async def predict(request: Request, services: ServicesDep) -> JsonAnswer:
    """Predict rows, in their order. Columns that the model does not use are ignored."""
    return JsonAnswer(await answer_rows(services, request.scope, request.receive, _PREDICT))


@router.post("/encode", response_model=EncodeAnswer, openapi_extra=json_body(PredictRequest))
async def encode(request: Request, services: ServicesDep) -> JsonAnswer:
    """Show the numbers that the model's encoders make of these rows."""
    route = RowsRoute(PredictRequest, _encodings, costs.is_light_encoding)
    return JsonAnswer(await answer_rows(services, request.scope, request.receive, route))


class PredictShortcut:
    """Answers POST /predict ahead of FastAPI, whose routing costs more than a small prediction."""

    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app = app
        self._services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or route_path(scope) != "/predict":
            await self._app(scope, receive, send)
            return
        try:
            body = await answer_rows(self._services, scope, receive, _PREDICT)
        except (Problem, CattreeError) as error:
            await problem_response(error, "/predict")(scope, receive, send)
        except Exception:
            logger.exception("A prediction failed")
            await problem_response(internal_error(), "/predict")(scope, receive, send)
        else:
            length = b"%d" % len(body)
            headers = [(b"content-type", b"application/json"), (b"content-length", length)]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": body})


def _encodings(
    settings: Settings, loaded: Loaded, data: Data, request: PredictRequest
) -> dict[str, Any]:
    model = loaded.model
    check_answer(settings, count_rows(data) * len(model.encode([{}]).features))
    encoding = model.encode(data, counter_mode=request.counter_mode, strict=request.strict)
    return {"features": encoding.features, "values": encoding.values, "warnings": encoding.warnings}
