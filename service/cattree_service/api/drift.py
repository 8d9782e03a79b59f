"""POST /drift."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import ConfigDict, Field

from cattree_service.bodies.fields import Id, Rows, Threshold
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.json import JsonAnswer
from cattree_service.http.openapi import example, json_body, problems
from cattree_service.serving.answering import RowsRoute, answer_rows
from cattree_service.serving.drift_answer import DriftAnswer, drift_fields
from cattree_service.serving.loaded import Loaded
from cattree_service.serving.scoring import Data, ModelRequest, check_answer, count_rows
from cattree_service.settings import Settings

router = APIRouter(tags=["Predict"], responses=problems(400, 404, 409, 413, 415, 422, 429))

example(
    model="churn",
    version=3,
    rows=200,
    columns=[
        {
            "name": "age",
            "score": 4.1,
            "drifted": True,
            "missing": {"then": 0.02, "now": 0.6},
            "unseen": None,
            "message": "It is missing in 60% of the rows, against 2.0% in training.",
        }
    ],
    prediction={
        "name": "left",
        "score": 0.06,
        "drifted": False,
        "missing": {"then": 0.0, "now": 0.0},
        "unseen": None,
        "message": "It has changed little since training.",
    },
    warnings=[],
)(DriftAnswer)


class DriftRequest(ModelRequest):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"model": "churn", "rows": [{"plan": "team", "age": 29}]}]}
    )

    threshold: Threshold | None = Field(
        None, description="Taken as by `/evaluate`, but it changes nothing here."
    )
    rows: Rows | None = Field(None, description="They need no target.")
    dataset: Id | None = Field(None, description="In place of `rows`.")


@router.post("/drift", response_model=DriftAnswer, openapi_extra=json_body(DriftRequest))
async def drift(request: Request, services: ServicesDep) -> JsonAnswer:
    """Compare rows, and the model's answers to them, with those that it was trained on."""
    route = RowsRoute(DriftRequest, _drift)
    return JsonAnswer(await answer_rows(services, request.scope, request.receive, route))


def _drift(settings: Settings, loaded: Loaded, data: Data, request: DriftRequest) -> dict[str, Any]:
    # The answers are not sent, but all of them are held at once.
    check_answer(settings, count_rows(data) * loaded.model.n_outputs)
    report = loaded.model.drift(data, counter_mode=request.counter_mode, strict=request.strict)
    return drift_fields(report)
