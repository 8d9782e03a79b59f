"""The drift of the rows that a version has been asked to predict."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from cattree_service.bodies.fields import ModelName, VersionText
from cattree_service.http.dependencies import ServicesDep
from cattree_service.http.json import JsonAnswer
from cattree_service.http.openapi import problems
from cattree_service.http.parameters import Parameters
from cattree_service.serving.drift_answer import DriftAnswer, drift_fields
from cattree_service.serving.live_drift import DEFAULT_HOURS

router = APIRouter(tags=["Models"], responses=problems(404, 409, 422))


class Period(Parameters):
    hours: int = Field(
        DEFAULT_HOURS,
        ge=1,
        le=100_000,
        description="How far to look back. The hour in which that falls is counted whole.",
    )


@router.get("/models/{name}/versions/{version}/drift", response_model=DriftAnswer)
async def live_drift(
    name: ModelName, version: VersionText, period: Annotated[Period, Query()], services: ServicesDep
) -> JsonAnswer:
    """Compare the training rows with those of /predict, /v2 and batches, on all replicas."""
    await services.refresh()
    loaded = await services.model(name, version)
    report = await services.drift.report(loaded, period.hours)
    return JsonAnswer({"model": name, "version": loaded.version, **drift_fields(report)})
