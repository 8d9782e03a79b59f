"""POST /compare."""

from typing import Annotated, Any, NotRequired

from fastapi import APIRouter, Request
from pydantic import ConfigDict, Field
from typing_extensions import TypedDict

from cattree.errors import Notice
from cattree.internal import comparing
from cattree.params import Label
from cattree.results import EvaluationScores, LossDifference
from cattree_service.bodies.fields import Id, Rows, VersionNumber, VersionText
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.json import JsonAnswer
from cattree_service.http.openapi import example, json_body, problems
from cattree_service.serving import costs
from cattree_service.serving.answering import RowsRoute, answer_rows
from cattree_service.serving.loaded import LoadedPair
from cattree_service.serving.scoring import Data, RowsRequest, check_answer, count_rows
from cattree_service.serving.services import Services
from cattree_service.settings import Settings

router = APIRouter(tags=["Predict"], responses=problems(400, 404, 409, 413, 415, 422, 429))

_EXAMPLE_ROW: dict[str, Any] = {"plan": "team", "age": 29, "left": False}


class CompareRequest(RowsRequest):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"model": "churn", "versions": [1, "latest"], "rows": [_EXAMPLE_ROW]}]
        }
    )

    versions: Annotated[list[VersionNumber | VersionText], Field(min_length=2, max_length=2)]
    rows: Rows | None = Field(None, description="They include the target.")
    dataset: Id | None = Field(None, description="In place of `rows`.")


class ComparedVersion(TypedDict):
    version: int
    metrics: EvaluationScores
    threshold: NotRequired[float]


@example(
    model="prices",
    versions=[
        {"version": 1, "metrics": {"rows": 200, "rmse": 21.4, "mae": 15.2, "r2": 0.88}},
        {"version": 2, "metrics": {"rows": 200, "rmse": 19.1, "mae": 13.6, "r2": 0.9}},
    ],
    rows=200,
    difference={"metric": "rmse", "value": -2.3, "interval": [-3.4, -1.2], "blocks": "random"},
    changed=200,
    mean_change=5.8,
    better=2,
    warnings=[],
)
class CompareAnswer(TypedDict):
    """`better` is the version with the lower loss, or null if the `rows` cannot tell.

    `changed` counts the rows whose prediction differs. `mean_change` is how far a value moved, or
    how much probability moved between classes. `classes` are those of either version.
    """

    model: str
    versions: list[ComparedVersion]
    rows: int
    difference: LossDifference
    changed: int
    mean_change: float
    better: int | None
    classes: NotRequired[list[Label]]
    warnings: list[Notice]


@router.post("/compare", response_model=CompareAnswer, openapi_extra=json_body(CompareRequest))
async def compare(request: Request, services: ServicesDep) -> JsonAnswer:
    """Score two versions on the same labelled rows, and say whether one is better."""
    route = RowsRoute(CompareRequest, _comparison, costs.is_light_comparison, load=_load_both)
    return JsonAnswer(await answer_rows(services, request.scope, request.receive, route))


async def _load_both(services: Services, request: CompareRequest) -> LoadedPair:
    pair = LoadedPair(*[await services.model(request.model, ref) for ref in request.versions])
    comparing.check_comparable(*_contenders(pair, request))  # before a dataset is fetched
    return pair


def _contenders(pair: LoadedPair, request: CompareRequest) -> list[comparing.Contender]:
    return [
        comparing.Contender(each.version, each.model, each.threshold_for(request.threshold))
        for each in pair
    ]


def _comparison(
    settings: Settings, pair: LoadedPair, data: Data, request: CompareRequest
) -> dict[str, Any]:
    # The probabilities are not sent, but all of them are held at once.
    check_answer(settings, count_rows(data) * sum(each.model.n_outputs for each in pair))
    first, second = both = _contenders(pair, request)
    found, classes, warnings = comparing.compare(
        first, second, data, counter_mode=request.counter_mode, strict=request.strict
    )
    versions = [
        {"version": each.version, "metrics": metrics} | _given(threshold=each.threshold)
        for each, metrics in zip(both, found.metrics, strict=True)
    ]
    return {
        "versions": versions,
        "rows": found.metrics[0]["rows"],
        "difference": found.difference,
        "changed": found.changed,
        "mean_change": found.mean_change,
        "better": None if found.better is None else both[found.better].version,
        **_given(classes=classes),
        "warnings": warnings,
    }


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
